"""Numba's `vectorize`, `guvectorize` and `stencil`."""

import os
import subprocess
import sys

import numpy as np
import pytest
from checking import check

from adjoint import AdjointError, grad

numba = pytest.importorskip("numba")
X = np.array([0.3, -1.1, 2.5, 0.7, -0.2, 1.6])
wider = pytest.mark.skipif(not os.environ.get("ADJOINT_ALL_TESTS"), reason="it compiles much")


@numba.vectorize
def soft(x, k):
    return x / (1 + k * x * x) if x > 0 else k * x * x


@numba.stencil(neighborhood=((-1, 1), (0, 1)), standard_indexing=("weights",), cval=2.0)
def blur(u, weights):
    return weights[0] * np.sum(u[-1:2, 0]) + weights[1] * u[-1, 1] ** 2


def test_vectorize():
    check(lambda x: soft(x[:, None], np.arange(2)), X, order=1)


def test_guvectorize():
    @numba.guvectorize(["(f8[:], f8, f8[:], f8[:])"], "(n),()->(n),()")
    def running(x, power, totals, last):
        total = 0.0
        for k in range(len(x)):
            total += x[k] * x[k] * power
            totals[k] = total
        last[0] = total

    check(lambda x: np.column_stack(running(x.reshape(2, 3), x[0])), X, order=1)


def test_stencil():
    slope = numba.stencil(lambda u: u[1] * u[0] - u[-1])
    assert grad(lambda x: slope(x).sum())(np.arange(4.0)).tolist() == [-1, 1, 4, 2]


@wider
def test_a_stencil_with_options():
    check(lambda x: blur(np.outer(x[:4], x[3:]), x), X, order=1)


@wider
def test_they_are_called_from_jitted_code(analyses):
    slope = numba.stencil(lambda u: u[1] * u[0] - u[-1])

    @numba.njit
    def f(x):
        for _ in range(2):
            x = soft(slope(x), 2) + soft(x[0], 1)
        return x

    check(f, X)


@wider
def test_outputs_that_are_passed_in():
    @numba.guvectorize("(n)->(n)")
    def add_squares(x, out):
        for k in range(len(x)):
            out[k] += x[k] ** 2

    def f(x):
        add_squares(x, out := np.sin(x))
        soft(out, 2, out=out)
        blur(np.outer(x, x), x, out=(grid := np.ones((6, 6))))
        return out + grid

    check(f, X)


@wider
@pytest.mark.parametrize("decorate", ["vectorize", "stencil"])
def test_a_constant_that_has_changed_is_refused(decorate):
    """At 0 the values agree, and only the derivatives differ."""
    scale = 2.0
    f = (
        numba.vectorize(lambda x: scale * x)
        if decorate == "vectorize"
        else numba.stencil(lambda x: scale * x[0])
    )
    assert grad(lambda x: f(x).sum())(np.zeros(1)) == 2
    scale = 3.0
    with pytest.raises(AdjointError, match="has changed since Numba"):
        grad(lambda x: f(x).sum())(np.zeros(1))


SETTINGS = np.array([2.0])


@wider
def test_an_array_that_has_changed_is_refused(monkeypatch):
    monkeypatch.setitem(globals(), "SETTINGS", np.array([2.0]))
    f = numba.vectorize(lambda x: SETTINGS[0] * x)
    assert grad(lambda x: f(x))(0.0) == 2
    SETTINGS[0] = 3
    with pytest.raises(AdjointError, match="has changed since Numba"):
        grad(lambda x: f(x))(0.0)


def test_the_methods_of_a_ufunc():
    def f(x):
        rows = x.reshape(2, 3) ** 2
        return soft.reduce(rows, 1)[:, None] + soft.accumulate(rows) + soft.outer(x[:2], rows[0])

    soft(X, X)  # Numba's own `reduce` compiles no loop
    check(f, X, order=1)


IN_THREADS = """
import numba

SCALE = 2.0

@numba.vectorize(["f8(f8, f8)"], target="parallel")
def f(a, b):
    return SCALE * a * b
"""


@wider
@pytest.mark.parametrize("has_changed", [False, True])
def test_a_ufunc_in_threads(tmp_path, has_changed):
    """In a process of its own, since Numba's threads are not safe after a fork."""
    (tmp_path / "model.py").write_text(IN_THREADS)
    change = "model.SCALE = 3.0" if has_changed else "pass"
    script = f"import adjoint, model; {change}; print(adjoint.grad(lambda x: model.f(x, 5.0))(0.0))"
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert "or a global has changed" in run.stderr if has_changed else run.stdout == "10.0\n"
