"""Arguments that change what a call does, however they are passed."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from adjoint import grad, value_and_grad

pytestmark = pytest.mark.usefixtures("analyses")
ONES = np.ones((4, 4))
BYTES = np.array([255, 1, 0, 250], np.uint8)
AXIS = -1


@pytest.mark.parametrize(
    ("write", "want"),
    [
        (lambda v, y: np.dot(ONES, v, y), 4),
        (lambda v, y: ONES.dot(v, y), 4),
        (lambda v, y: np.clip(v, 0, 2, y), 1),
        (lambda v, y: np.cumsum(v, 0, None, y), [4, 3, 2, 1]),
        (lambda v, y: np.add.reduce(ONES * v, 0, None, y), 4),
        (lambda v, y: np.concatenate([v[:1], 2 * v[1:]], 0, y), [1, 2, 2, 2]),
        (lambda v, y: np.sum(v[:, None], 1, None, y), 1),
        (lambda v, y: np.take(v, [0, 0, 1, 2], 0, y), [2, 1, 1, 0]),
        (lambda v, y: np.round(y, 1, y), 0),
        (lambda v, y: np.dot(ONES, ONES[0], y), 0),
        (lambda v, y: v.sum(0, None, None, True), 3),
    ],
)
def test_out_by_position(write, want):
    def f(v):
        y = 3 * v
        write(v, y)
        return y.sum()

    assert_allclose(grad(f)(np.ones(4)), want)


@pytest.mark.parametrize(
    "f",
    [
        lambda v: np.sum(BYTES**v),
        lambda v: np.einsum("i,i,i", BYTES, BYTES, v),
        lambda v: stats.norm.logpdf(BYTES, 3, 100 * v).sum(),
        lambda v: stats.poisson.logpmf(BYTES, 100 * v).sum(),
        lambda v: special.iv(BYTES % 4, v).sum(),
    ],
)
def test_narrow_integer_constants_do_not_wrap(f):
    x = np.array([0.6, 0.4, 0.7, 0.9])
    value, gradient = value_and_grad(f)(x)
    assert value == pytest.approx(f(x))
    assert_allclose(gradient, [(f(x + h) - f(x - h)) / 2e-5 for h in 1e-5 * np.eye(4)], rtol=1e-6, atol=1e-6)


def test_joining_the_rows_of_an_array_along_an_axis_that_is_a_global():
    gradient = grad(lambda t: np.concatenate(t.T, axis=AXIS).sum())(np.ones((2, 3, 4)))
    assert isinstance(gradient, np.ndarray) and gradient.tolist() == np.ones((2, 3, 4)).tolist()
