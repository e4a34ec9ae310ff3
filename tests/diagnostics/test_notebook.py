"""The tour, and some cells of our own after it, in a real kernel."""

import html
import os
import re
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from adjoint import explain, grad, source

TOUR = Path(__file__).parents[2] / "examples" / "tour.ipynb"
CELLS = {
    "defined": "def f(x):\n    return 2 * x\ndf = adjoint.grad(f)\nprint(df(1.0))",
    "redefined": "def f(x):\n    return x * x * x\nprint(df(1.0), adjoint.grad(f)(1.0))",
    "with magics": "%pwd\ndef g(x):\n    return np.sin(x)\nprint(adjoint.grad(g)(0.0))",
    "timed": "%%time\ndef h(x):\n    return 5 * x\nprint(adjoint.grad(h)(0.0))",
    "timed line": "%time print(adjoint.grad(lambda x: 6 * x)(0.0))",
    "awaits": "import asyncio\nawait asyncio.sleep(0)\nprint(adjoint.grad(lambda x: 7 * x)(0.0))",
    "plain": "%adjoint f",
    "explained": "%adjoint --explain f, {'a': 2.0}['a']",
    "misspelt": "%adjoint nothing",
    "raises": "def k(x):\n    return x[5] + 1\nadjoint.grad(k)(np.ones(2))",
    "refused": "adjoint.grad(round_trip)(1.0)",
}


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    """By each cell's name, or for the tour by its text."""
    notebook, home = nbformat.read(TOUR, 4), str(tmp_path_factory.mktemp("ipython"))
    assert not any(cell.get("outputs") for cell in notebook.cells)
    for name, text in CELLS.items():
        tags = ["raises-exception"] if name in ("misspelt", "raises", "refused") else []
        notebook.cells.append(nbformat.v4.new_code_cell(text, metadata={"name": name, "tags": tags}))
    environment = {name: value for name, value in os.environ.items() if name != "ADJOINT_STRICT"}
    environment |= {
        "IPYTHONDIR": home,
        "PATH": os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"],
    }
    NotebookClient(notebook, timeout=300).execute(env=environment)
    return {cell.metadata.get("name", cell.source): cell.get("outputs") for cell in notebook.cells}


def printed(outputs):
    return "".join(output.get("text", "") for output in outputs)


def text_in(markup):
    return html.unescape(re.sub(r"(?s)<style>.*?</style>|<[^>]*>", "", markup))


def test_a_real_kernel(outputs):
    """One test, so that parallel workers do not each start a kernel."""
    shown = outputs["d_heat"][0].data
    assert shown["text/plain"] == "<grad of heat>"
    assert "def heat(kappa, u0, steps):" in text_in(shown["text/html"])
    assert "def heat_pullback(" in text_in(shown["text/html"])
    assert "38.4 kB" in outputs["adjoint.explain(d_heat, 0.1, u0, 100)"][0].data["text/html"]
    everything = "".join(printed(found or ()) for found in outputs.values())
    assert "the derivative of `sqrt` gives inf at [0, 0]" in everything
    assert "[[-0.3 -0.4]\n [ 0.3  0.4]]" in everything

    assert [printed(outputs[name]) for name in ("defined", "redefined", "with magics")] == [
        "2.0\n",
        "2.0 3.0\n",
        "1.0\n",
    ]
    assert [printed(outputs[name])[:3] for name in ("timed", "timed line", "awaits")] == ["5.0", "6.0", "7.0"]
    assert all("def f_pullback" in text for text in map(text_in, outputs["plain"][0].data.values()))
    assert "differentiated" in outputs["explained"][0].data["text/html"]
    assert "name 'nothing' is not defined" in printed(outputs["misspelt"])

    raised, refused = (
        re.sub(r"\x1b\[[\d;]*m", "", "\n".join(outputs[k][0].traceback)) for k in ("raises", "refused")
    )
    assert re.search(r"-> 2 +return x\[5\] \+ 1", raised)
    assert re.search(r"Cell In\[\d+\], line 2, in round_trip", refused)
    assert "^^^^^^^^^^^^^^^" in refused and f"adjoint{os.sep}api" not in raised + refused


def hostile(x):
    label = "</pre></span><script>alert(1)</script> $a$ &amp;"  # <img src=x onerror=alert(2)>
    return x * x * len(label) if x < 2 else x


@pytest.mark.parametrize("has_pygments", [True, False])
def test_text_stays_text(monkeypatch, has_pygments, analyses):
    if not has_pygments:
        monkeypatch.setitem(sys.modules, "pygments.lexers.python", None)
    monkeypatch.setattr(hostile, "__name__", "<b>hostile</b>")
    df = grad(hostile)
    df(1.0)
    pages = [df._repr_html_(), explain(df, 1.0)._repr_html_(), source(df)._repr_html_()]
    for page in pages:
        assert not re.search("<script|<img|<b>hostile", page)
        assert ('class="adjoint-t' in page) == has_pygments
    assert all("<script>alert(1)</script> $a$ &amp;" in text_in(page) for page in pages[:2])
    assert text_in(pages[2]) == source(df)


def test_lines_are_linked_to_what_came_of_them(module_from):
    program = module_from(
        "import math\ndef g(y):\n    return math.sin(y)\ndef f(x):\n    return math.exp(g(x))\n"
    )
    df = grad(program.f)
    df(1.0)
    linked = {}
    for link, number, line in re.findall(
        r'(?s)(adjoint-k\d+)" [^>]*data-line="(\d+)">(.*?)\n', df._repr_html_()
    ):
        linked.setdefault((link, number), []).append(text_in(line).strip())
    by_original = {lines[0]: " ".join(lines[1:]) for lines in linked.values()}
    assert "cos(" in by_original["return math.sin(y)"] and "exp(" in by_original["return math.exp(g(x))"]


def test_bookkeeping_is_linked_to_no_line_and_a_comment_to_its_own(module_from):
    program = module_from(
        "import numpy as np\ndef f(x):\n    y = np.sin(x)\n    return np.sum(np.exp(y) * y)\n"
    )
    df = grad(program.f)
    df(program.np.ones(10**5))
    found = re.findall(r'(?s)data-line="(\d*)">(.*?)\n', df._repr_html_().split("grad of f")[1])
    numbers = {text_in(line).strip(): number for number, line in found}
    assert numbers["# line 3: y = np.sin(x)"] == "3"
    assert not any(number for line, number in numbers.items() if re.match(r"def |del |.* = saved$", line))


def test_a_derivative_with_no_source_is_shown_plainly():
    assert grad(eval("lambda x: x if x > 0 else -x"))._repr_html_() is None
