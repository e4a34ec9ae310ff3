"""Arguments that change what a call does, however they are passed."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, special, stats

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


def needs_numpy(version):
    return pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < version, reason=f"new in NumPy {version}")


@needs_numpy("2.3.0")
def test_out_is_an_ellipsis():
    assert grad(lambda x: np.multiply(x, x, out=...)[...])(3.0) == 6


@needs_numpy("2.4.0")
def test_a_cast_that_must_keep_values():
    slope = grad(lambda x: np.sum(x.astype(np.float32, casting="same_value") ** 2))
    assert_allclose(slope(np.array([0.5, 2.0])), [1, 4])
    with pytest.raises(ValueError, match="same_value"):
        slope(np.array([0.1, 2.0]))


@needs_numpy("2.1.0")
def test_clip_takes_differentiated_bounds_by_name():
    x = np.array([0.5, 1.0, 3.0, 2.0])
    assert_allclose(grad(lambda x: np.sum(np.clip(x[:3], min=x[3] - 1.25, max=x[3])))(x), [0, 1, 0, 2])
    assert_allclose(grad(lambda x: np.sum(np.clip(x[:3], max=x[3])))(x), [1, 1, 0, 1])


def test_only_some_functions_cast_to_an_integer_out():
    def counted(reduce):
        def f(x):
            count = np.zeros((), int)
            reduce(x, out=count)
            return count * x[0]

        return value_and_grad(f)(np.array([0.75, 3.5]))

    value, slope = counted(np.sum)
    assert (value, slope.tolist()) == (3, [4, 0])
    with pytest.raises(TypeError):
        grad(lambda x: np.concatenate([x, x], out=np.zeros(2, int))[0] * x[0])(np.ones(1))


def test_one_unknown_divides_a_right_hand_side_of_any_length():
    slope = grad(lambda x: np.sum(linalg.solve(x[:1].reshape(1, 1), x[1:])))
    assert_allclose(slope(np.array([2.0, 1.0, 3.0])), [-1, 0.5, 0.5])


@pytest.mark.parametrize("turn", [0.0, 0.6])
def test_a_covariance_is_singular_where_scipy_says_so(turn):
    axes = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])

    def f(small):
        return stats.multivariate_normal.logpdf(np.zeros(2), cov=axes @ np.diag([1.0, small]) @ axes.T)

    assert grad(f)(3e-10) == pytest.approx(-0.5 / 3e-10, rel=1e-5)
    for function in (f, grad(f)):
        with pytest.raises(np.linalg.LinAlgError):
            function(2e-10)
