"""Points where finite differences say nothing, with the right values stated."""

import math
import warnings

import numpy as np
import pytest

import adjoint
from adjoint.runtime import special

inf, nan = np.inf, np.nan
DATA = np.array([1.0, nan, 2.0, 3.0, 4.0])


def without_nan(y):
    return np.where(np.isnan(y), 0, y)


# The gradient of the sum of f.
EDGES = {
    "x**0": (lambda x: x**0 + x**0.0 + x ** np.zeros(2), [0, 2], [0, 0]),
    "x**1": (lambda x: x**1, [0, -2], [1, 1]),
    "0**y": (lambda y: 0.0**y, [2, 0.5], [0, 0]),
    "prod, one zero": (lambda x: np.prod(x), [2, 0, 5], [0, 10, 0]),
    "prod, two zeros": (lambda x: np.prod(x), [0, 7, 0], [0, 0, 0]),
    "prod, two axes": (lambda x: np.prod(x, (0, 1)), [[2, 0], [3, 4]], [[0, 24], [0, 0]]),
    "prod underflows": (lambda x: np.prod(x), [1e-200, 1e-200], [1e-200, 1e-200]),
    "cumprod, zeros": (lambda x: np.cumprod(x), [2, 3, 0, 5, 0], [4, 2, 36, 0, 0]),
    "cumprod underflows": (lambda x: np.cumprod(x), [1, 1e-200, 1e-200, 1], [1, 1, 2e-200, 0]),
    "cumprod, unused NaN": (lambda x: np.cumprod(x)[:2], [2, 3, nan], [4, 2, 0]),
    "logaddexp, -inf": (lambda x: np.logaddexp(x, -inf), [0, -inf], [1, 0.5]),
    "logaddexp, extremes": (lambda x: np.logaddexp(x, 0), [-1000, 0, 1000, inf], [0, 0.5, 1, 1]),
    "logaddexp, huge tie": (lambda x: np.logaddexp(x[0], x[1]), [1e300, 1e300], [0.5, 0.5]),
    "logaddexp.reduce": (lambda x: np.logaddexp.reduce(x), [-inf, 1e300, 1e300], [0, 0.5, 0.5]),
    "logaddexp.accumulate": (lambda x: np.logaddexp.accumulate(x), [-inf, 0, 0], [1, 1.5, 0.5]),
    "expm1": (lambda x: np.expm1(x), [-50], [math.exp(-50)]),
    "max ties": (lambda x: np.max(x), [2, 1, 2], [0.5, 0, 0.5]),
    "max, initial": (lambda x: np.max(x, 1, initial=2), [[0, 1], [2, 1]], [[0, 0], [0.5, 0]]),
    "maximum ties": (lambda x: np.maximum(x, 1), [0, 1, 2], [0, 0.5, 1]),
    "running max ties": (lambda x: np.maximum.accumulate(x), [1, 1, 0], [2, 1, 0]),
    "fmax": (lambda x: np.fmax(x, [nan, 1, 1]), [0, nan, 1], [1, 0, 0.5]),
    "clip at its bounds": (lambda x: np.clip(x, 0, 1), [-1, 0, 1, 2], [0, 1, 1, 0]),
    "clip, bounds tie": (lambda b: np.clip([0.0, 1.0], b[0], b[1]), [0, 1], [0, 0]),
    "clip, bounds cross": (lambda b: np.clip([0.0, 1.5, 3.0], b[0], b[1]), [2, 1], [0, 3]),
    "abs at 0": (lambda x: np.abs(x) + np.abs(x * 1j), [0, -1], [0, -2]),
    "hypot at 0": (lambda x: np.hypot(x[0], x[1]) + math.hypot(*x), [0, 0], [0, 0]),
    "arctan2 at 0": (lambda x: np.arctan2(x[0], x[1]), [0, 0], [0, 0]),
    "arctan2, huge": (lambda x: np.arctan2(x[0], x[1]), [1e200, 1e200], [0.5e-200, -0.5e-200]),
    "angle at 0": (lambda x: np.angle(x[0] + 1j * x[1]), [0, 0], [0, 0]),
    "sinc at 0": (lambda x: np.sinc(x), [0, 1e-9], [0, -(np.pi**2) / 3e9]),
    "i0 at 0": (lambda x: np.i0(x), [0], [0]),
    "std of equals": (lambda x: np.std(x), [2, 2], [0, 0]),
    "nansum": (lambda x: np.nansum(x), [1, nan, 3], [1, 0, 1]),
    "nanprod": (lambda x: np.nanprod(x), [2, nan, 3], [3, 0, 2]),
    "nanmean": (lambda x: np.nanmean(x), [1, nan, 3], [0.5, 0, 0.5]),
    "nanvar": (lambda x: np.nanvar(x), [1, nan, 3], [-1, 0, 1]),
    "nanstd": (lambda x: np.nanstd(x), [1, nan, 3], [-0.5, 0, 0.5]),
    "nanmax": (lambda x: np.nanmax(x), [1, nan, 3], [0, 0, 1]),
    "nanmedian": (lambda x: np.nanmedian(x), [1, nan, 3], [0.5, 0, 0.5]),
    "nancumprod": (lambda x: np.nancumprod(x), [2, nan, 3], [5, 0, 2]),
    "nan_to_num": (lambda x: np.nan_to_num(x, posinf=1), [1, nan, inf], [1, 0, 0]),
    "unused NaN median": (lambda x: np.median(x, 1)[0], [[1, 2], [nan, 1]], [[0.5, 0.5], [0, 0]]),
    "unused NaN std": (lambda x: np.std(x, 1)[0], [[1, 3], [nan, 1]], [[-0.5, 0.5], [0, 0]]),
    "unused NaN convolution": (lambda v: without_nan(np.convolve(DATA, v, "valid")), [1, 1], [7, 5]),
    "quantile at its ends": (lambda q: np.quantile([0.0, 1.0, 4.0], q), [0, 1], [2, 6]),
    "interp at knots": (lambda x: np.interp(x, [0, 1, 2], [0, 1, 4]), [-inf, 0, 1, 2, 3], [0, 1, 3, 3, 0]),
    "interp over a jump": (lambda x: np.interp(x, [0, 1, 1], [0, 1, 4]), [0.5, 2], [1, 0]),
    "histogram counts": (lambda x: x * np.histogram(x, 2)[0][0], [0, 0.1, 1], [2, 2, 2]),
    "masked out": (lambda x: np.log(x, out=np.zeros(2), where=x > 0), [0, 2], [0, 0.5]),
}


def check(f, x, want):
    def total(x):
        return np.sum(f(x))

    x, want = np.array(x, float), np.array(want, float)
    np.testing.assert_allclose(adjoint.grad(total)(x), want, rtol=1e-12, strict=True)
    for k, direction in enumerate(np.eye(x.size)):
        tangent = adjoint.jvp(total, (x,), (direction.reshape(x.shape),))[1]
        np.testing.assert_allclose(tangent, want.flat[k], rtol=1e-12)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", EDGES)
def test_edge(name, analyses):
    check(*EDGES[name])


@pytest.mark.parametrize("f", [np.nanmean, np.nanvar, np.nanstd, np.nanmax, np.nanmedian])
def test_a_slice_of_nan_gets_zeros_and_no_new_warning(f, analyses):
    x = np.array([[1.0, 3.0], [nan, nan]])
    with warnings.catch_warnings(record=True) as expected:
        warnings.simplefilter("always")
        f(x, 1)
    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always")
        gradient = adjoint.grad(lambda x: np.sum(f(x, 1)))(x)
    assert [str(w.message) for w in raised] == [str(w.message) for w in expected]
    assert np.all(np.isfinite(gradient[0])) and not np.any(gradient[1])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("axis", [0, 1, None])
@pytest.mark.parametrize(
    "f", [np.sum, np.prod, np.mean, np.var, np.std, np.median, np.cumsum, np.cumprod, np.nansum, np.nanmean]
)
def test_empty(f, axis, analyses):
    x = np.zeros((0, 3))
    assert adjoint.grad(lambda x: np.sum(f(x, axis)))(x).shape == x.shape
    value, tangent = adjoint.jvp(lambda x: f(x, axis), (x,), (x,))
    assert np.shape(tangent) == np.shape(value)


CURVATURES = {
    "prod": (lambda x: np.prod(x), [0, 7, 0], [[0, 0, 7], [0, 0, 0], [7, 0, 0]]),
    "cumprod": (lambda x: np.sum(np.cumprod(x)), [0, 0, 5], [[0, 6, 0], [6, 0, 0], [0, 0, 0]]),
    "square": (lambda x: np.sum(x**2 + x**1 + x**0), [0], [[2]]),
    "softplus": (lambda x: np.sum(np.logaddexp(x, 0)), [0, -1000], [[0.25, 0], [0, 0]]),
    "sinc": (lambda x: np.sum(np.sinc(x)), [0], [[-(np.pi**2) / 3]]),
    "i0": (lambda x: np.sum(np.i0(x)), [0], [[0.5]]),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", CURVATURES)
def test_second_derivative(name, analyses):
    f, x, want = CURVATURES[name]
    x = np.array(x, float)
    pullback = adjoint.vjp(adjoint.grad(f), x)[1]
    for direction, row in zip(np.eye(len(x)), want):
        np.testing.assert_allclose(pullback(direction)[0], row, atol=1e-12)
        np.testing.assert_allclose(adjoint.jvp(adjoint.grad(f), (x,), (direction,))[1], row, atol=1e-12)


REFUSED = {
    "casting": lambda x: np.add(x, 1, casting="no"),
    "active initial": lambda x: np.max(x, initial=x[0] * 9),
    "active period": lambda x: np.unwrap(x, period=x[0]),
    "quantile weights": lambda x: np.quantile(x, 0.5, method="inverted_cdf", weights=[1, 2, 3]),
    "polymul, leading zero": lambda x: np.polymul(x - 1, [1, 2]),
    "probabilities": lambda x: np.random.default_rng(0).choice(x, p=x / x.sum()),
    "gamma shape": lambda x: np.random.default_rng(0).gamma(x),
}


@pytest.mark.parametrize("name", REFUSED)
def test_unhandled_arguments_are_refused(name, analyses):
    f = REFUSED[name]
    with pytest.raises(adjoint.AdjointError):
        adjoint.grad(lambda x: np.sum(f(x)))(np.array([1.0, 2.0, 3.0]))


def test_clip_takes_min_and_max_by_name(analyses):
    if np.lib.NumpyVersion(np.__version__) < "2.1.0":
        pytest.skip("NumPy has no such keywords yet")
    check(lambda x: np.clip(x, min=0) + np.clip(x, max=1), [-1, 0.5, 2], [1, 2, 1])


@pytest.mark.parametrize("n", range(5))
def test_special_functions_match_scipy(n):
    reference = pytest.importorskip("scipy.special")
    x = np.array([-700, -30, -24.9, -1, 0, 1e-3, 5, 25, 100])
    np.testing.assert_allclose(special.bessel_i(x, n), reference.iv(n, x), rtol=1e-12)
    for x in (-3.3, -0.2, 1e-3, 0.7, 3, 12.5, 1e6):
        assert special.polygamma(x, n) == pytest.approx(reference.polygamma(n, x), rel=1e-11)


def test_interp_with_falling_knots_gives_numpys_value():
    def f(values):
        return np.interp([-1.0, 0.0, 0.5, 3.0], [2.0, 1.0, 0.0], values) @ np.array([1.0, 2.0, 4.0, 8.0])

    value, gradient = adjoint.value_and_grad(f)(values := np.array([3.0, 5.0, 7.0]))
    assert value == f(values) == gradient @ values


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) >= "2.4.0", reason="NumPy no longer converts it")
@pytest.mark.filterwarnings("ignore:Conversion of an array")
@pytest.mark.parametrize("f", [float, math.sin])
def test_an_array_of_one_element_as_a_number(f):
    row = np.array([[1.0, 2.0, 3.0]])
    assert adjoint.grad(lambda x: f(row @ x))(np.zeros(3)).tolist() == [1, 2, 3]
    assert adjoint.grad(lambda x: f(x))(np.zeros(1)).tolist() == [1]
