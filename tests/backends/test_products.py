"""Which products kernels compute themselves, and the blocks of rows in which they do."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adjoint
from adjoint.backends.numba import launching

pytestmark = pytest.mark.filterwarnings("error::adjoint.errors.SlowLoopWarning")
RNG = np.random.default_rng(0)


def native_source(f, *args):
    """It checks the value and the gradients against the NumPy back end's."""
    argnums = tuple(range(len(args)))
    df = adjoint.value_and_grad(f, argnums, backend="numba")
    value, gradients = df(*args)
    assert_allclose(value, f(*args), 1e-12)
    for got, want in zip(gradients, adjoint.grad(f, argnums, backend="numpy")(*args), strict=True):
        assert_allclose(got, want, 1e-10, 1e-12)
    return adjoint.source(df, *args).partition("_native(")[2]


def regression(w, x, y):
    p = 1 / (1 + np.exp(-(x @ w)))
    return -np.sum(y * np.log(p) + (1 - y) * np.log(1 - p))


@pytest.mark.parametrize("rows", [1024, 1031])
def test_a_regression_reads_its_matrix_once_in_blocks(rows):
    source = native_source(regression, RNG.normal(size=7), RNG.normal(size=(rows, 7)) / 3, RNG.random(rows))
    assert "_native(" not in source and "for block" in source


def test_a_matrix_of_outer_products_is_never_stored():
    def f(u, v, w):
        return np.sum((np.outer(u, v) + np.outer(w, v * v)) ** 3)

    source = native_source(f, *RNG.normal(size=(3, 1400)))
    assert not any("scratch" in line and "k_" in line for line in source.splitlines())


def test_large_complex_products_of_a_stack_in_a_loop():
    def f(x, w):
        z = x + 1j
        for _ in range(12):
            z = z @ (w * 1j)
        return np.sum(z.real**2)

    assert "gemm(" in native_source(f, RNG.normal(size=(2, 70, 70)), RNG.normal(size=(70, 70)) / 8)


def test_a_recurrence_adds_up_large_outer_products_after_its_loop():
    def f(w, h):
        for _ in range(20):
            h = np.tanh(w @ h)
        return h @ h

    w, h = RNG.normal(size=(256, 256)) / 16, RNG.normal(size=256)
    assert native_source(f, w, h)
    df = adjoint.grad(f, backend="numba")
    assert "sum_of_outers" in adjoint.source(df, w, h)
    assert "sum_of_outers" not in adjoint.source(df, w[:9, :9], h[:9])


def test_a_matrix_in_fortran_order_is_left_to_blas(monkeypatch):
    args = RNG.normal(size=7), RNG.normal(size=(7, 1024)).T / 3, RNG.random(1024)
    monkeypatch.setattr(launching.Kernel, "variant", lambda *args: pytest.fail("it is copied for a kernel"))
    native_source(regression, *args)
