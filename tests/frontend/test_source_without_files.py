"""Functions that are in no file on disk."""

import doctest
import importlib
import os
import py_compile
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from adjoint import AdjointError, grad

SCRIPT = """\
import dataclasses
from adjoint import grad
@dataclasses.dataclass
class Scaled:
    x: float
    def __init__(self, x):
        self.x = 2 * x

def f(x):
    return Scaled(x).x * x

print("slopes", grad(f)(3.0), grad(lambda é: é * é * é)(1.0))
"""


def python(*args, **options):
    done = subprocess.run([sys.executable, *args], capture_output=True, text=True, timeout=120, **options)
    return done.stdout + done.stderr


def test_a_command():
    assert python("-Bc", SCRIPT, "-c", "an argument") == "slopes 12.0 3.0\n"


@pytest.mark.parametrize("options", [[], ["-i"]])
def test_a_script_on_standard_input(tmp_path, options):
    (script := tmp_path / "script").write_text(SCRIPT, encoding="utf-8")
    with script.open() as file:
        assert "slopes 12.0 3.0\n" in python(*options, stdin=file)


def test_a_piped_script_is_told_what_to_do():
    assert "Way out: run it as `python script.py`" in python(input=SCRIPT)


def test_the_prompt(tmp_path):
    pty = pytest.importorskip("pty")
    pytest.importorskip("readline")
    typed = [
        *("from adjoint import grad", "def f(x):", "    return 2 * x", "", "old = f"),
        *(
            "def f(x):",
            "    x = x * x",
            "    x = x * x",
            "    return (x +",
            "1)",
            "",
        ),  # the history drops a line
        *("class A:", "    def g(self, x):", "        return sum(k * x for k in range(4))", ""),
        "print('slopes', *(grad(g)(2.0) for g in (old, f, A().g, lambda x: 7 * x)))",
        "exit()",
    ]
    keyboard, terminal = pty.openpty()
    environment = {**os.environ, "HOME": str(tmp_path), "TERM": "dumb", "PYTHON_BASIC_REPL": "1"}
    environment["PYTHONPATH"] = os.pathsep.join(sys.path)
    shown = b""
    with subprocess.Popen(
        [sys.executable], stdin=terminal, stdout=terminal, stderr=terminal, env=environment
    ):
        os.close(terminal)
        for line in typed:
            start = len(shown)
            while not shown[start:].endswith((b">>> ", b"... ")):
                shown += os.read(keyboard, 4096)
            os.write(keyboard, f"{line}\n".encode())
    os.close(keyboard)
    assert b"slopes 2.0 32.0 6.0 7.0" in shown


def test_a_doctest():
    text = """
    >>> def f(x):
    ...     return scale * x * x
    >>> scale = 2
    >>> float(grad(f)(3.0)), float(grad(lambda x: f(x) + x)(3.0))
    (12.0, 13.0)
    """
    test = doctest.DocTestParser().get_doctest(text, {"grad": grad}, "example", None, 0)
    assert doctest.DocTestRunner().run(test) == (0, 3)


@pytest.mark.parametrize("options", [{}, {"modules": "math"}, {"modules": "numpy", "cse": True}])
def test_lambdify(options, analyses):
    sympy = pytest.importorskip("sympy")
    x, y = sympy.symbols("x y")
    formula = (
        sympy.sin(x * y) ** 2 + sympy.exp(x * y) / sympy.sqrt(x) + sympy.Piecewise((x, x > 1), (y * x, True))
    )
    expected = [float(formula.diff(v).subs({x: 0.5, y: 2})) for v in (x, y)]
    np.testing.assert_allclose(grad(sympy.lambdify((x, y), formula, **options), (0, 1))(0.5, 2.0), expected)


@pytest.fixture
def imported_from(monkeypatch):
    def load(place, name):
        monkeypatch.syspath_prepend(place)
        module = importlib.import_module(name)
        del sys.modules[name]
        return module

    return load


def test_a_module_in_a_zip(tmp_path, imported_from):
    with zipfile.ZipFile(tmp_path / "library.zip", "w") as archive:
        archive.writestr("zipped.py", "def f(x):\n    return x * x\n")
    assert grad(imported_from(tmp_path / "library.zip", "zipped").f)(3.0) == 6.0


def test_bytecode_alone_is_told_what_to_do(tmp_path, imported_from):
    (text := tmp_path / "bare.py").write_text("def f(x):\n    return x * x\n")
    py_compile.compile(str(text), str(tmp_path / "bare.pyc"))
    text.unlink()
    with pytest.raises(AdjointError, match=r"(?s)bare\.py cannot be read.*put the \.py file back"):
        grad(imported_from(tmp_path, "bare").f)(3.0)
