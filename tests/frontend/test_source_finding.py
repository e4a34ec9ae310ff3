"""The text that is differentiated is the code that runs, however it was saved."""

import ast
import linecache
import subprocess
import sys
from pathlib import Path

import pytest

from adjoint import AdjointError, grad

PROGRAM = 'def f(x):\n\tnote = """é\nb"""\n\treturn x * x * len(note)'


def test_a_file_edited_after_import_is_not_trusted(module_from):
    program = module_from("def f(x):\n    return 2 * x\n\ndef g(x):\n    return x * x\n")
    Path(program.__file__).write_text("def f(x):\n    return 3 * x\n\ndef g(x):\n    return x * x\n")
    with pytest.raises(AdjointError, match="has changed since it was imported"):
        grad(program.f)(1.0)
    assert grad(program.g)(3.0) == 6.0


def test_a_reloaded_module_is_followed(module_from):
    assert grad(module_from("def f(x):\n    return 2 * x\n").f)(1.0) == 2
    assert grad(module_from("def f(x):\n    return 35 * x\n").f)(1.0) == 35


def test_asserts_that_pytest_has_rewritten():
    def f(x):
        assert x > 0, "positive"
        return x * x

    assert grad(f)(3.0) == 6.0
    with pytest.raises(AssertionError, match="positive"):
        grad(f)(-3.0)


def test_a_notebook_cell_is_compiled_a_statement_at_a_time():
    cell, name, scope = (
        "import numpy as np\ndef f(x):\n    return np.sin(x)\n",
        "<cell 1>",
        {"__name__": "__main__"},
    )
    linecache.cache[name] = len(cell), None, cell.splitlines(True), name
    for statement in ast.parse(cell).body:
        exec(compile(ast.Module([statement], []), name, "exec"), scope)
    assert grad(scope["f"])(0.0) == 1.0


@pytest.mark.parametrize(
    "saved",
    [
        PROGRAM.encode(),
        PROGRAM.replace("\n", "\r\n").encode(),
        PROGRAM.encode("utf-8-sig"),
        f"# coding: latin-1\n{PROGRAM}".encode("latin-1"),
        f"\x0c\nfrom __future__ import annotations\n{PROGRAM}\n".encode(),
    ],
)
def test_source_as_people_save_it(module_from, saved):
    assert grad(module_from(saved).f)(2.0) == 12.0


def test_lambdas_on_one_line_and_inside_each_other(analyses):
    double, square, cube = lambda x: 2 * x, lambda x: x * x, lambda x: (lambda y: y * y)(x) * x
    assert [grad(f)(3.0) for f in (double, square, cube)] == [2, 6, 27]


def test_importing_is_silent_and_leaves_the_optional_libraries_alone(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys, adjoint, numpy as np\n"
        "assert adjoint.grad(lambda x: np.sin(x))(0.0) == 1\n"
        "print([name for name in ('scipy', 'numba') if name in sys.modules])\n"
    )
    done = subprocess.run([sys.executable, "-W", "error", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("[]\n", "")


def test_lambdas_on_one_line_that_return_constants():
    one, two, same = (lambda x: 1.0), (lambda x: 2.0), (lambda x: x)
    assert grad(lambda x: one(x) * x + two(x) * same(x))(3.0) == 3


def test_definitions_on_one_line_without_columns(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import adjoint, numpy as np\n"
        "def f(x): return sum(v * v for v in x) + sum(v * x[0] for v in (w for w in x)) + sum(v * v for v in x)\n"
        "square, cube = lambda x: x * x, lambda x: (lambda y: y * x)(x) * x\n"
        "print(adjoint.grad(f)(np.arange(2.0)), adjoint.grad(square)(3.0), adjoint.grad(cube)(3.0))\n"
    )
    done = subprocess.run([sys.executable, "-X", "no_debug_ranges", script], capture_output=True, text=True)
    assert done.stdout == "[1. 4.] 6.0 27.0\n", done.stderr
