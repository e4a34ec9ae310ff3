"""Source as people save it and run it gives the same gradient, in place and exported."""

import importlib
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from adjoint import explain, grad, source

PROGRAM = '''\
import numpy as np

if True:
    class Model:
        """Größe, in µm."""

        def loss(self, x):
            note = """é
at the margin
                and far in"""
            def inner(größe):  # naïve
                return größe * \\
                    größe
            twice, cube = lambda é: 2 * é, lambda é: inner(é) * é
            total = 0.0
            for k in range(2): total += np.sum(
                cube(x) + twice(x),  # between arguments
            ); total *= 1.0
            return total * len(note.split("\\n"))

loss = Model().loss
'''
X = np.array([0.5, -2.0])
WANT = 6 * (3 * X**2 + 2)

SAVED = {
    "plain": PROGRAM.encode(),
    "crlf": PROGRAM.replace("\n", "\r\n").encode(),
    "cr": PROGRAM.replace("\n", "\r").encode(),
    "mixed line ends": PROGRAM.replace(":\n", ":\r\n").encode(),
    "byte-order mark": PROGRAM.replace("\n", "\r\n").encode("utf-8-sig"),
    "latin-1": f"#!/usr/bin/env python\n# -*- coding: latin-1 -*-\n{PROGRAM}".encode("latin-1"),
    "cp1252": f"# vim: set fileencoding=cp1252 :\n# 5 €\n{PROGRAM}".encode("cp1252"),
    "tabs": PROGRAM.replace("    ", "\t").encode(),
    "form feeds": PROGRAM.replace("            total = ", "\f\n            total = ")
    .replace("if", "\fif")
    .encode(),
    "separators in a comment": PROGRAM.replace("naïve", "a\u2028b\x85c\x0bd\x1ce").encode(),
    "names that normalise": PROGRAM.replace("total", "µﬁ").encode(),
    "trailing spaces": PROGRAM.replace(":\n", ":  \t\n\n").encode(),
    "no final newline": PROGRAM.rstrip().encode(),
    "future annotations": (
        "from __future__ import annotations\n" + PROGRAM.replace("(größe)", "(größe: Missing) -> Missing")
    ).encode(),
}


@pytest.mark.parametrize("form", SAVED)
def test_the_gradient_is_the_same(module_from, analyses, form):
    df = grad(module_from(SAVED[form]).loss)
    assert_allclose(df(X), WANT)
    assert "np.sum(" in (source(df) if analyses else str(explain(df)))  # each quotes f's lines


@pytest.mark.parametrize("form", SAVED)
def test_the_export_is_the_same(command, form):
    path = Path("données d'été", "modèle 1.py")
    path.parent.mkdir()
    path.write_bytes(SAVED[form])
    assert command("export", f"{path}:loss", "-o", "dérivée.py", "--example", "np.ones(2)")[0] == 0
    assert_allclose(importlib.import_module("dérivée").loss_grad(X), WANT)


def test_asserts_and_docstrings_that_python_has_dropped(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import adjoint\n"
        "def f(x):\n"
        '    """Squares."""\n'
        "    assert x > 0\n"
        "    return 0.0 if __debug__ else x * x\n"
        "print(adjoint.grad(f)(-3.0))\n"
    )
    done = subprocess.run([sys.executable, "-B", "-OO", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("-6.0\n", "")


def test_under_a_tracer_such_as_coverage(module_from, analyses):
    df, names, before = grad(module_from(PROGRAM.encode()).loss), set(), sys.gettrace()

    def tracer(frame, event, _):
        if frame.f_code.co_filename.startswith("<adjoint"):
            names.update(frame.f_locals)  # debuggers read these, which some Pythons then write back
            return tracer

    sys.settrace(tracer)
    try:
        assert_allclose(df(X), WANT)
    finally:
        sys.settrace(before)
    assert "x" in names
