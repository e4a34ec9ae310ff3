"""The examples on these pages run, one after another as a reader would type them."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("page", ["README.md", "docs/usage.md", "docs/jacobians.md", "docs/custom.md"])
def test_its_examples_run(page, module_from):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert examples
    module_from("\n".join(examples))
