"""NumPy and SciPy treat some exact values apart. The derivative there is that of the points around."""

import numpy as np
import pytest
from numpy.polynomial import Chebyshev, Hermite, Legendre, Polynomial, chebyshev
from scipy import integrate, interpolate, linalg, signal, special, stats

import adjoint

T, Y = np.linspace(0, 1, 3), np.array([1.0, 2.0, 5.0])
SYSTEM = [[-1.0]], [[1.0]], [[1.0]], [[0.0]]


def total(p):
    return np.sum(p.coef)


def total_in_a_loop(c):
    p, result = Polynomial(c) + 1, 0.0
    for k in range(3):
        result = result + np.sum(p.coef) * k
    return result


def users_own_test(x):
    return np.apply_along_axis(lambda row: row[1] if row[0] == 0 else row[1] + row[0] ** 2, 0, x) ** 2


RIGHT = {
    "poly1d": (lambda c: np.poly1d(c)(2.0), [0, 1, 2]),
    "poly1d arithmetic": (lambda c: (np.poly1d(c) ** 2 + np.poly1d(c) * 3).deriv()(0.5), [0, 0, 0]),
    "poly1d item": (lambda c: np.poly1d(c)[2], [0, 1, 2]),
    "sum": (lambda c: (Polynomial(c) + 1)(2.0), [0, 0, 0]),
    "product": (lambda c: (Hermite(c) * Hermite(c + 1) / 2 - Hermite(c))(0.3), [0, 0, 0]),
    "convert": (lambda c: Legendre(c).convert(kind=Polynomial)(0.3), [1, 2, 0]),
    "cast": (lambda c: Polynomial.cast(Chebyshev(c))(0.3), [0, 0, 0]),
    "integ": (lambda c: Polynomial(c).integ()(2.0), [0]),
    "lagrange": (lambda y: interpolate.lagrange(np.arange(3.0), y)(0.5), [1, 2, 3]),
    "cancelling terms": (lambda r: total(Polynomial.fromroots(r) - Polynomial.fromroots(2 * r)), [1, 3]),
    "equal domains": (lambda d: (Polynomial(Y, d) + Polynomial(Y, d))(0.3), [0, 2]),
    "constant zeros": (lambda x: np.sum(np.trim_zeros(x * [0, 1, 0]) ** 2), [1, 2, 3]),
    "round trip": (lambda x: np.real_if_close(np.fft.ifft(np.fft.fft(x))) @ Y, [0.3, 0.7, 1.9]),
    "padded filter": (lambda p: signal.tf2ss([0, p[0]], [0, 1, 0, p[1]])[2].sum(), [1, 2]),
    "some input": (lambda u: signal.lsim(SYSTEM, u, T)[1].sum(), [0, 0, 1]),
    "conjugate poles": (lambda w: signal.butter(2, w[0])[1][1], [0.3]),
    "tied data": (lambda x: stats.pearsonr(x, [1, 2, 5, 3])[0], [1, 1, 3, 4]),
    "validation": (lambda a: signal.normalize([1.0], a)[1].sum(), [2, 0, 1]),
    "chebmul": (lambda c: chebyshev.chebval(0.3, chebyshev.chebmul(c, [1, 2.0])), [1, 2, 0]),
    "trim": (lambda c: Polynomial(c).trim()(2.0), [0]),
    "coefficients": (lambda c: np.sum((Polynomial(c) + 1).coef[1:]), [0, 0, 0]),
    "coefficients in a helper": (lambda c: total(Polynomial(c) + 1), [0, 0, 0]),
    "coefficients in a loop": (total_in_a_loop, [0, 0, 0]),
    "poly1d coefficients": (lambda c: np.poly1d(c).coeffs.sum(), [0, 1, 2]),
    "into a solver": (lambda c: integrate.quad(Polynomial(c) + 1, 0, 1)[0], [0, 0, 0]),
    "bilinear": (lambda b: signal.bilinear(b, [1, 2, 3.0])[0][0], [0, 1, 2]),
    "tf2ss": (lambda b: signal.tf2ss(b, [1, 2, 3.0])[2].sum(), [0, 1, 2]),
    "lsim": (lambda u: signal.lsim(SYSTEM, u, T)[1].sum(), [0, 0, 0]),
    "yeojohnson": (lambda p: stats.yeojohnson(Y, p[0]).sum(), [0]),
    "yeojohnson_llf": (lambda p: stats.yeojohnson_llf(p[0], Y), [0]),
    "pmean": (lambda p: stats.pmean(Y, p[0]), [0]),
    "barycentric": (lambda x: interpolate.BarycentricInterpolator(T, Y)(x[0]), [0.5]),
    "real_if_close": (lambda x: np.real_if_close(np.exp(1j * x)).imag.sum(), [0]),
    "trim_zeros": (lambda x: np.trim_zeros(x).sum(), [0, 1]),
}


def differences(f, x, h=1e-3):
    steps = h * np.eye(len(x))
    return np.array([(8 * (f(x + s) - f(x - s)) - f(x + 2 * s) + f(x - 2 * s)) / (12 * h) for s in steps])


@pytest.mark.filterwarnings("ignore:Badly conditioned")
@pytest.mark.parametrize("name", RIGHT)
def test_right(name):
    f, x = RIGHT[name][0], np.array(RIGHT[name][1], float)
    value, gradient = adjoint.value_and_grad(f)(x)
    np.testing.assert_allclose(value, f(x), atol=1e-14)
    for got in (gradient, adjoint.jacfwd(f)(x)):
        np.testing.assert_allclose(got, differences(f, x), rtol=1e-6, atol=1e-7)


def test_a_limit_that_cannot_be_found_is_refused():
    with pytest.raises(
        adjoint.AdjointError, match=r"(?s)equality.*test_library_shortcuts.py.*morestats.py.*Way out"
    ):
        adjoint.grad(lambda p: stats.boxcox_llf(p, Y))(0.0)


def test_second_derivatives():
    powers = np.array([1.0, 2.0, 4.0])
    hessian = adjoint.hessian(lambda c: (Polynomial(c) ** 2)(2.0))(np.zeros(3))
    np.testing.assert_allclose(hessian, 2 * np.outer(powers, powers))

    def squares(c):  # what it drops has a second derivative, but no first
        return total(Polynomial(c) ** 2)

    np.testing.assert_array_equal(adjoint.grad(squares)(np.zeros(3)), 0)
    for second in (adjoint.hessian(squares), adjoint.jacfwd(adjoint.jacfwd(squares))):
        np.testing.assert_allclose(second(np.zeros(3)), 2 * np.ones((3, 3)))


def test_a_users_own_test(analyses):
    np.testing.assert_array_equal(adjoint.grad(users_own_test)(np.array([0.0, 2.0])), [0, 4])


def test_stop_gradient_is_a_way_out():
    gradient = adjoint.grad(lambda p: p * stats.pmean(Y, adjoint.stop_gradient(p)))(0.0)
    assert gradient == pytest.approx(stats.gmean(Y))


def test_a_test_of_truth_is_noticed(tmp_path):
    path = tmp_path / "site-packages" / "scipy" / "shortcut.py"
    path.parent.mkdir(parents=True)
    path.write_text(
        "def plain(a, x):\n    return x + a if a else x\n\n"
        "def negated(a, x):\n    is_zero = not a\n    return x if is_zero else x + a\n\n"
        "def checked(a, x):\n    if not a == a.T or a != a:\n        raise ValueError\n    return x + a\n"
    )
    library = {"__name__": "scipy.shortcut"}
    exec(compile(path.read_text(), str(path), "exec"), library)
    for name in ("plain", "negated", "checked"):
        function = library[name]
        derivative = adjoint.grad(lambda a, function=function: function(a, 1.0))
        assert derivative(np.float64(2)) == derivative(np.float64(0)) == 1


def test_a_broadcast_gives_its_shape_but_no_values():
    x = np.ones(3)
    assert adjoint.grad(lambda x: np.sum(x * np.ones(np.broadcast(x, x[:2, None]).shape)))(x)[0] == 2
    for use in (next, list, lambda pairs: pairs.iters[0]):
        with pytest.raises(adjoint.AdjointError, match="broadcast_arrays"):
            adjoint.grad(lambda x, use: np.sum(use(np.broadcast(x, x))))(x, use)


@pytest.mark.parametrize("norm", [linalg.norm, np.linalg.vector_norm])
def test_every_spelling_of_a_norm_at_zero(norm):
    def sinc(v):
        return 1.0 if norm(v) < 1e-8 else np.sin(norm(v)) / norm(v)

    np.testing.assert_allclose(
        adjoint.hessian(lambda r: norm(r) ** 2)(np.zeros(2)), 2 * np.eye(2), atol=1e-12
    )
    np.testing.assert_allclose(adjoint.hessian(sinc)(np.zeros(2)), -np.eye(2) / 3, atol=1e-12)


@pytest.mark.parametrize("scaled", [special.i0e, lambda x: special.ive(0, x)])
def test_the_kink_of_a_scaled_bessel_function_squared(scaled):
    np.testing.assert_allclose(adjoint.hessian(lambda x: (scaled(x) - 1) ** 2)(0.0), 2, 1e-6)


@pytest.mark.parametrize("x", [0.0, np.zeros(1)])
def test_a_zero_that_stays_does_not_hide_one_that_moves(x, analyses):
    np.testing.assert_allclose(adjoint.hessian(lambda x: np.sum(np.copysign(x, 0.0) ** 2))(x), 2)


KINKED = {
    "l1": (lambda x: np.linalg.norm(np.stack([x, 1.0]), 1) - 1, 2),
    "max": (lambda x: linalg.norm(np.stack([1 + x, 1 - x]), np.inf) - 1, 2),
    "columns": (lambda x: np.linalg.norm(np.diag([1 + x, 1 - x]), 1) - 1, 2),
    "nuclear": (lambda x: np.linalg.norm(np.diag([x, 1.0]), "nuc") - 1, 2),
    "cond": (lambda x: np.linalg.cond(np.diag([1 + x, 1 - x])) - 1, 8),
    "running": (lambda x: np.maximum.accumulate(np.stack([x, -x]))[1], 2),
}


@pytest.mark.parametrize("name", KINKED)
def test_a_kink_inside_a_function_whose_square_is_smooth(name):
    kinked, want = KINKED[name]
    np.testing.assert_allclose(adjoint.hessian(lambda x: kinked(x) ** 2)(0.0), want, 1e-6)
