"""Reductions in their tails, and densities at the ends of their supports."""

import math

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from ops import exact
from scipy import special, stats

import adjoint

inf = np.inf
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def log_sum(*x):
    return max(x) + mp.log1p(sum(mp.exp(y - max(x)) for y in sorted(x)[:-1]))


SCORES = [(40.0, 0.0, -3.0), (-30.0, 2.0, -9.0), (1e6, 1e6 - 1, 1e6 - 20), (0.5, 0.25, -1.0)]
REDUCTIONS = {
    "softmax": (lambda x: special.softmax(x)[0], lambda *x: mp.exp(x[0] - log_sum(*x)), SCORES),
    "log_softmax": (lambda x: special.log_softmax(x)[0], lambda *x: -log_sum(*(y - x[0] for y in x)), SCORES),
    "logsumexp": (lambda x: special.logsumexp(x), log_sum, SCORES),
    "weighted logsumexp": (
        lambda x: special.logsumexp(x, b=np.array([2.0, 1.0, 0.5], x.dtype)),
        lambda x, y, z: log_sum(x + mp.ln2, y, z - mp.ln2),
        SCORES,
    ),
    "logaddexp.reduce": (lambda x: np.logaddexp.reduce(x), log_sum, SCORES),
    "logaddexp.accumulate": (lambda x: np.logaddexp.accumulate(x)[-1], log_sum, SCORES[:2]),
    "norm": (
        lambda x: np.linalg.norm(x),
        lambda *x: mp.norm(x),
        [(3 * s, -s, 2 * s) for s in (2.0**-60, 2.0**60)],
    ),
    "3-norm": (
        lambda x: np.linalg.norm(x, 3),
        lambda *x: mp.norm(x, 3),
        [(3 * s, -s, 2 * s) for s in (2.0**-40, 2.0**40)],
    ),
    "std": (
        lambda x: np.std(x),
        lambda *x: mp.sqrt(sum((y - sum(x) / 3) ** 2 for y in x) / 3),
        [(3 * s, -s, 7 * s + s / 2) for s in (2.0**-60, 2.0**60)],
    ),
}


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("name", REDUCTIONS)
def test_every_entry_keeps_its_digits(name, dtype):
    f, reference, points = REDUCTIONS[name]
    rtol = 1e-10 if dtype is np.float64 else 1e-3
    for point in points:
        x = np.array(point, dtype)
        slopes = [exact.derivative(reference, point, (j,)).real for j in range(3)]
        curvatures = [[exact.derivative(reference, point, (j, k)).real for j in range(3)] for k in range(3)]
        for jacobian in (adjoint.jacrev, adjoint.jacfwd):
            assert_allclose(jacobian(f)(x), slopes, rtol)
            assert_allclose(jacobian(adjoint.grad(f))(x), curvatures, rtol, np.finfo(dtype).tiny)


EDGES = {
    "logsumexp, huge tie": (lambda x: special.logsumexp(x), [1e20, 1e20], [0.5, 0.5]),
    "logsumexp, infinities": (lambda x: special.logsumexp(x), [-inf, 1, inf], [0, 0, 1]),
    "logsumexp, no terms": (lambda x: special.logsumexp(x), [-inf, -inf], [0, 0]),
    "softmax, masked": (lambda x: special.softmax(x)[1], [-inf, 0, 0], [0, 0.25, -0.25]),
    "log_softmax, masked": (lambda x: special.log_softmax(x)[1], [-inf, 0, 0], [0, 0.5, -0.5]),
    "prod, overflows backwards": (lambda x: np.prod(x), [1e-200, 1, 1e200, 1e200], [inf, 1e200, 1, 1]),
    "prod, underflows backwards": (lambda x: np.prod(x), [1e200, 1, 1e-200, 1e-200], [0, 1e-200, 1, 1]),
    "arctan2, infinite": (lambda x: np.arctan2(x[0], x[1]), [1, inf], [0, 0]),
    "gamma.pdf from 0": (lambda p: stats.gamma.pdf(0.0, p[0], scale=p[1]), [2.5, 2], [0, 0]),
    "gamma.cdf from 0": (lambda p: stats.gamma.cdf(0.0, 0.5, scale=p[0]), [2], [0]),
    "beta.pdf at its ends": (lambda p: np.sum(stats.beta.pdf([0.0, 1.0], p[0], p[1])), [2, 3], [0, 0]),
    "beta.cdf at its ends": (lambda p: np.sum(stats.beta.cdf([0.0, 2.0], 0.5, 0.5, scale=p[0])), [1], [0]),
    "lognorm from 0": (lambda p: stats.lognorm.cdf(0.0, p[0]) + stats.lognorm.pdf(0.0, p[0]), [2], [0]),
    "t.pdf, normal": (lambda p: stats.t.logpdf(p[0], p[1]), [1.5, inf], [-1.5, 0]),
    "voigt, no Gaussian": (lambda p: special.voigt_profile(*p), [1, 0, 1], [-0.5 / np.pi, 0, 0]),
}


@pytest.mark.parametrize("name", EDGES)
def test_edge(name, analyses):
    f, x, want = EDGES[name]
    for derivative in (adjoint.grad, adjoint.jacfwd):
        assert_allclose(derivative(f)(np.array(x, float)), want, 1e-12)


POLYNOMIAL_AT_ZERO = {
    "gammainc": (lambda x: special.gammainc(2, x), [0, 1, -2]),
    "betainc": (lambda x: special.betainc(2, 3, x), [0, 12, -48]),
    "poisson": (lambda mu: stats.poisson.pmf(2, mu), [0, 1, -3]),
    "binom": (lambda p: stats.binom.pmf(2, 3, p), [0, 6, -18]),
    "nbinom": (lambda q: stats.nbinom.pmf(2, 1, 1 - q), [0, 2, -6]),
    "spherical_jn": (lambda x: special.spherical_jn(1, x), [1 / 3, 0, -1 / 5]),
}


@pytest.mark.parametrize("name", POLYNOMIAL_AT_ZERO)
def test_three_derivatives_at_zero(name):
    f, slopes = POLYNOMIAL_AT_ZERO[name]
    for want in slopes:
        f = adjoint.grad(f)
        assert f(0.0) == pytest.approx(want, rel=1e-12)


@pytest.mark.parametrize("f", [np.tanh, math.tanh])
def test_saturated_tanh_in_a_loop(f, analyses):
    def total(x):
        result = 0.0
        for k in range(10):
            result += f(x + 100 * k)
        return result

    assert adjoint.grad(total)(20.0) == pytest.approx(math.cosh(20) ** -2, rel=1e-14, abs=0)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_saturated_tanh_in_a_kernel(dtype):
    x = np.array([0, 1e-20, -0.3, 5, -20, 40, 354, -355, 1e30, inf, np.nan], dtype)
    slope = adjoint.grad(lambda x: np.sum(np.tanh(2 * x / 2)), backend="numba")
    assert "vector_sech_squared(" in adjoint.source(slope, x)
    limits = np.finfo(dtype)
    assert_allclose(slope(x), np.cosh(x.astype(float)) ** -2, 10 * limits.eps, 10 * limits.tiny)


def test_a_part_of_a_formula_is_written_out():
    text = adjoint.source(adjoint.grad(lambda x: np.sum(np.arctan(x))), np.ones(2))
    assert "/ (1 + x * x)" in text and "arctan_slope" not in text


RECIPROCALS = {
    "divide": lambda y: 1 / y,
    "power": lambda y: y**-1,
    "reciprocal": lambda y: np.reciprocal(y),
}


@pytest.mark.parametrize("x", [np.float32(50), np.float64(400)])
@pytest.mark.parametrize("name", RECIPROCALS)
def test_the_slope_of_a_reciprocal_may_underflow_alone(name, x, analyses):
    reciprocal = RECIPROCALS[name]

    def log_sigmoid(x):
        return np.log(reciprocal(1 + np.exp(-x)))

    for derivative in (adjoint.grad, adjoint.jacfwd):
        assert derivative(log_sigmoid)(-x) == pytest.approx(1)
        assert derivative(adjoint.grad(log_sigmoid))(-x) == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("f", [np.log, np.log1p, np.log10, np.arcsinh, np.arccosh])
def test_the_curvature_of_a_logarithm_may_underflow_alone(f, analyses):
    slope = adjoint.grad(lambda x: f(np.exp(x)))
    for derivative in (adjoint.grad, adjoint.jacfwd):
        assert derivative(slope)(np.float32(50)) == pytest.approx(0, abs=1e-5)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n", [1000, 10**12])
def test_many_trials_give_scipys_probabilities(n, analyses):
    if n > 1000:
        pytest.importorskip("scipy", "1.17")  # 1.13 has only five digits right
    k = np.array([-1, 0, 0.75 * n, 0.75 * n + 9, n, n + 1])
    for p in (0.0, 0.75, 1.0):
        value, slope = adjoint.jvp(lambda p: stats.binom.pmf(k, n, p), (p,), (1.0,))
        assert_allclose(value, stats.binom.pmf(k, n, p), 1e-9)
        assert_allclose(slope[3], value[3] * 48, 1e-4)
