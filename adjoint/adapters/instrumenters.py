"""The tools that add checks to a function's tree, and compile that under the name of its file.

The front end repeats the rewriting, to prove that the text is the function's. It then differentiates the text.
"""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable, Collection
from dataclasses import dataclass

Rewrite = Callable[[ast.Module, str, str], None]
"""Changes the tree of a file, given the file's text and name."""


def _rewrite_asserts(tree: ast.Module, text: str, file: str) -> None:
    pytest = sys.modules["_pytest.assertion.rewrite"]
    config = getattr(pytest.util, "_config", None)  # one of its options changes the rewriting
    pytest.rewrite_asserts(tree, text.encode(), file, config)


@dataclass(frozen=True)
class _CheckTypes:
    """Of one function, as `typechecked` does; or of all, as typeguard's import hook does."""

    path: tuple[str, ...] | None = None
    line: int | None = None

    def __call__(self, tree: ast.Module, text: str, file: str) -> None:
        sys.modules["typeguard._transformer"].TypeguardTransformer(self.path, self.line).visit(tree)
        ast.fix_missing_locations(tree)


def rewrites_for(names: Collection[str], qualified_name: str, line: int) -> list[tuple[Rewrite, ...]]:
    """Each way in which a function may have been rewritten, going by the names in its code."""
    is_tested = "_pytest.assertion.rewrite" in sys.modules and any("@py" in name for name in names)
    ways: list[tuple[Rewrite, ...]] = [(_rewrite_asserts,) if is_tested else ()]
    if "typeguard._transformer" in sys.modules and "TypeCheckMemo" in names:
        path = tuple(name for name in qualified_name.split(".") if name != "<locals>")
        ways += [(_CheckTypes(path, line),), (_CheckTypes(),)]
    return ways
