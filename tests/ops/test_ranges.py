"""Derivatives that are in range, although squares or products on the way to them are not."""

import math
from fractions import Fraction

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose
from scipy import stats
from scipy.spatial import distance

import adjoint

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
X = np.array([3.0, -4.0, 12.0, 1.0])


def check(f, x, want, rtol=1e-12):
    assert_allclose(adjoint.grad(f)(x), want, rtol)
    assert_allclose([adjoint.jvp(f, (x,), (t,))[1] for t in np.eye(len(x), dtype=x.dtype)], want, rtol)


@pytest.mark.parametrize(
    "f",
    [
        np.linalg.norm,
        scipy.linalg.norm,
        lambda x: np.linalg.norm(x, 3),
        lambda x: np.linalg.norm(x, -3),
        lambda x: np.linalg.norm(x * (1 + 2j)),
        lambda x: np.sum(np.linalg.norm(np.stack([x, 2 * x, np.zeros_like(x)], 1), axis=0)),
        lambda x: np.std(x, ddof=1),
        lambda x: np.sum(np.nanstd(np.stack([x, 3 * x]), 1, where=X > 0)),
        lambda x: np.sum(distance.pdist(x.reshape(2, 2))),
    ],
)
def test_the_slope_of_a_length_has_no_units(f, analyses):
    want = adjoint.grad(f)(X)
    for scale in (1e-170, 1e-160, 1e160):
        check(f, X * scale, want)


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_lengths_in_single_precision(scale):
    for f in (np.linalg.norm, np.std):
        check(f, np.float32(X * scale), adjoint.grad(f)(X), 1e-5)


def test_lengths_of_a_batch():
    found = adjoint.vmap(adjoint.grad(np.linalg.norm))(np.outer([1e-170, 0, 1, 1e160], [3, 4]))
    assert_allclose(found, np.outer([1, 0, 1, 1], [0.6, 0.8]))


@pytest.mark.parametrize("f", [np.prod, lambda x: np.cumprod(x)[-1]])
def test_products_of_the_other_factors(f, analyses):
    for x in (
        [1e-200, 1e-100, 1e200, 1e-100, 1e200],
        [1e200, 1e100, 1e-200, -1e-200, 1e100],
        [1e-200, 1e200, 1e-200, 1e200],
        [1e-100, 1e-100, 1e200, 1e200, 1e-150],
        [1e-200, 0, 1e200, 1e200],
        [1e200, 0, 1e-200, 1e-200],
    ):
        check(f, np.array(x), [float(math.prod(map(Fraction, x[:k] + x[k + 1 :]))) for k in range(len(x))])


@pytest.mark.filterwarnings("ignore::adjoint.errors.SlowLoopWarning")
def test_a_kernel_leaves_them_to_numpy():
    def f(rows):
        total = 0.0
        for row in rows:
            total += np.linalg.norm(row[:2]) + np.cumprod(row[2:])[-1]
        return total

    df = adjoint.grad(f, backend="numba")
    assert_allclose(df(np.array([[3e-170, 4e-170, 1, 1, 1, 2]])), [[0.6, 0.8, 2, 2, 2, 1]])
    assert_allclose(df(np.array([[3, 4, 1e-200, 1e-100, 1e200, 1e200]]))[0, 3], 1e200)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_kernel_notices_that_the_other_factors_of_a_zero_underflow():
    pytest.importorskip("numba")

    def f(x):
        total = 0.0
        for i in range(len(x)):
            total += np.prod(x[i])
        return total

    gradient = adjoint.grad(f, backend="numba")(np.array([[1e-200, 1e-200, 0, 1e300]]))
    np.testing.assert_allclose(gradient[0, 2], 1e-100)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.corrcoef(x, X[::-1])[0, 1],
        lambda x: stats.zscore(x, ddof=1)[0],
        lambda x: stats.zmap(x[:2], x)[0],
        lambda x: np.log(np.linalg.norm(x)),
        lambda x: adjoint.grad(np.linalg.norm)(x)[0],
    ],
)
def test_a_ratio_of_tiny_numbers(f, analyses):
    check(f, X * 1e-158, adjoint.grad(f)(X) * 1e158, 1e-7)  # f itself has eight digits there
