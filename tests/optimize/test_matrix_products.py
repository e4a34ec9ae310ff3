"""Products that leave their loops, and products of a matrix and its own transpose."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adjoint

RNG = np.random.default_rng(0)
X, W = RNG.normal(size=(2, 130, 130)) / 10


def covariance(x, w):
    c = np.zeros((x.shape[1], x.shape[1]))
    for i in range(x.shape[1]):
        c[i:, i] = c[i, i:] = x[:, i] @ x[:, i:]
    return np.sum(c * w)


def recurrence(x, w):
    h = np.zeros(len(w))
    for i in range(len(x)):
        y = np.dot(w, x[i, :])
        y += h  # the next iteration must not see this
        h = np.tanh(y)
    return np.sum(h) + np.sum(y)


def leading_rows(x, w):
    total = 0.0
    for i in range(1, len(x)):
        total += np.sum(np.sin(w[:i] @ x[:, i]))
    return total


def band(x, w):
    total = 0.0
    for i in range(len(x)):
        total += np.sum(np.sin(x[i] @ w[:, i : i + 2]))
    return total


def overwritten(x, w):
    w = w.copy()
    for i in range(len(x)):
        w[i] = np.tanh(x[i] @ w)
    return np.sum(w)


def loop_of(df, *args):
    """The first loop of its source, and what follows in that function."""
    return adjoint.source(df, *args).partition("\n    for ")[2].partition("\n    return")[0]


@pytest.mark.parametrize(
    ("f", "is_hoisted"),
    [(covariance, True), (recurrence, True), (leading_rows, True), (band, False), (overwritten, False)],
)
def test_a_product_leaves_its_loop_where_that_is_right_and_pays(f, is_hoisted, monkeypatch):
    df = adjoint.value_and_grad(f, (0, 1), backend="numpy")
    value, gradients = df(X, W)
    code = [line for line in loop_of(df, X, W).splitlines() if not line.strip().startswith("#")]
    assert any("@" in line or "dot(" in line for line in code) != is_hoisted
    monkeypatch.setenv("ADJOINT_SKIP_PASSES", "enlarge-products")
    assert_allclose(value, f(X, W), 1e-12)
    assert_allclose(gradients, adjoint.grad(f, (0, 1), backend="numpy")(X, W), 1e-10, 1e-12)


def test_products_that_the_loop_does_not_use_spoil_nothing():
    w = W.copy()
    w[-1] = np.nan  # no iteration reads the last row
    gradients = adjoint.grad(leading_rows, (0, 1))(X, w)
    assert_allclose(gradients, adjoint.grad(leading_rows, (0, 1))(X, W), 1e-12, 1e-14)


def test_a_loop_that_does_not_run_raises_nothing():
    def f(x, w, first):
        total = np.sum(x)
        for i in range(first, len(x)):
            total += np.sum(x[i] @ w)
        return total

    df = adjoint.grad(f)
    assert_allclose(df(X, W, 0), 1 + W.sum(1) + 0 * X)
    assert_allclose(df(X, W[1:], len(X)), 1)


def test_a_matrix_times_its_transpose():
    def f(x):
        return np.sum(x @ x.T * W)

    df = adjoint.value_and_grad(f, backend="numpy")
    assert "gram(" in adjoint.source(df, X) and df(X)[0] == f(X)
    assert_allclose(df(X)[1], (W + W.T) @ X, 1e-10, 1e-14)
    assert_allclose(adjoint.hvp(f)(X, W), (W + W.T) @ W, 1e-10, 1e-14)
