"""Derivatives through least-squares fits, and the iterative solvers that have none."""

import numpy as np
import pytest
from checking import check
from scipy import integrate, optimize
from scipy.optimize import curve_fit, least_squares, leastsq

import adjoint

T = np.linspace(0, 1, 4)
Y = [2.1, 1.3, 1.1, 0.6]
TIGHT = {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15}


def decay(t, a, b):
    return a * np.exp(-b * t)


def misfit(z, y, scale=1.0):
    return scale * (decay(T, *z) - y)


def slopes(t, a, b):
    return np.column_stack([decay(t, 1, b), -t * decay(t, a, b)])


def everything(y):
    fit = least_squares(misfit, [1, 1], "cs", args=(y,), kwargs={"scale": y[0]}, **TIGHT)
    return np.concatenate([fit.x, fit.fun, [fit.cost]])


def with_report(y):
    x, _, report, _, _ = leastsq(misfit, [1, 1], (y,), lambda z, y: slopes(T, *z), True, **TIGHT)
    return np.concatenate([x, report["fvec"]])


FITS = {
    "least_squares": everything,
    "leastsq": with_report,
    "curve_fit": lambda y: curve_fit(decay, T * y[0], list(y), sigma=y, jac=slopes, **TIGHT)[0],
    "covariance": lambda y: curve_fit(decay, T, Y, sigma=np.diag(y) + 0.2, jac=slopes, **TIGHT)[0],
}


@pytest.mark.parametrize("name", FITS)
def test_fits(name):
    check(
        FITS[name], Y, order=2 if name == "least_squares" else 1, tolerance=1e-3
    )  # differences of a fit are noisy


def test_a_fit_that_starts_at_its_solution():
    p = np.array([0.7, 1.3])
    gradient = adjoint.grad(lambda p: least_squares(lambda x: x * x - p, np.sqrt(p)).x.sum())(p)
    np.testing.assert_allclose(gradient, 0.5 / np.sqrt(p))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda a: least_squares(lambda z: z[0] * z[1] * T - a, [1, 2]).x[0], "do not determine"),
        (lambda a: least_squares(lambda z: np.exp(z) - a, 9, max_nfev=2).x[0], "did not converge"),
        (lambda a: least_squares(lambda z: z * z - a, 1).jac[0, 0], "`jac` in the result"),
        (lambda a: curve_fit(decay, T, a * np.array(Y))[1][0, 0], "covariance"),
        (lambda a: optimize.fmin(lambda z: (z[0] - a) ** 2, [0], maxiter=2)[0], "did not converge"),
        (lambda a: optimize.fmin_bfgs(lambda z: a * z[0] ** 2, [1], full_output=True)[3][0, 0], "by-product"),
        (lambda a: optimize.broyden1(lambda z: z - a, [1.5])[0], "`broyden1`"),
        (lambda a: integrate.RK45(lambda t, y: a * y, 0, [1], 1).y[0], "`RK45`"),
    ],
)
def test_refusals(f, message):
    for derivative in (adjoint.grad(f), lambda a: adjoint.jvp(f, (a,), (1.0,))):
        with pytest.raises(adjoint.AdjointError, match=message) as caught:
            derivative(1.5)
        assert __file__ in str(caught.value)


def bowl(z, a):
    return np.sum((z - a * a) ** 2) + a


def bowl_slope(z, a):
    return 2 * (z - a * a)


QUIET = {"disp": False, "full_output": True}
OLDER = {
    "fmin": lambda a: optimize.fmin(bowl, [0.0], (a,), 1e-8, **QUIET),
    "fmin_powell": lambda a: optimize.fmin_powell(bowl, [0.0], (a,), **QUIET),
    "fmin_bfgs": lambda a: optimize.fmin_bfgs(bowl, [0.0], bowl_slope, (a,), **QUIET),
    "fmin_cg": lambda a: optimize.fmin_cg(bowl, [0.0], bowl_slope, (a,), **QUIET),
    "fmin_ncg": lambda a: optimize.fmin_ncg(bowl, [0.0], bowl_slope, args=(a,), **QUIET),
    "fmin_l_bfgs_b": lambda a: optimize.fmin_l_bfgs_b(lambda z: (bowl(z, a), bowl_slope(z, a)), [0.0]),
    "fminbound": lambda a: optimize.fminbound(bowl, 0, 3, (a,), **QUIET),
    "fminbound, at a bound": lambda a: optimize.fminbound(
        lambda z: z - a * a + a, a * a, 3, xtol=1e-9, **QUIET
    ),
    "brent": lambda a: optimize.brent(bowl, (a,), full_output=True),
    "golden": lambda a: optimize.golden(bowl, (a,), full_output=True),
}
GLOBAL = {
    "basinhopping": lambda a: optimize.basinhopping(bowl, [0.0], 2, minimizer_kwargs={"args": (a,)}, seed=0),
    "differential_evolution": lambda a: optimize.differential_evolution(bowl, [(0, 3)], (a,), seed=0),
    "dual_annealing": lambda a: optimize.dual_annealing(bowl, [(0, 3)], (a,), maxiter=3, seed=0),
    "shgo": lambda a: optimize.shgo(bowl, [(0, 3)], (a,)),
}


@pytest.mark.parametrize("name", GLOBAL)
def test_a_global_search_ends_at_a_local_minimum(name):
    def f(a):
        found = GLOBAL[name](a)
        return found.x[0] + 10 * found.fun

    assert adjoint.grad(f)(0.75) == pytest.approx(2 * 0.75 + 10, rel=1e-4)


@pytest.mark.parametrize("name", OLDER)
def test_the_minimisers_that_return_tuples(name):
    def f(a):
        x, least, *_ = OLDER[name](a)
        return np.sum(x) + 10 * least

    assert adjoint.grad(f)(0.75) == pytest.approx(2 * 0.75 + 10, rel=1e-4)
