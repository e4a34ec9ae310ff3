"""Solvers that report success where the derivative of an isolated solution would be the wrong one."""

import numpy as np
import pytest
from checking import check
from scipy import integrate, optimize

import adjoint

T = np.arange(1.0, 4)
BOUNDED = {
    "minimize": lambda p: optimize.minimize(lambda x: 1e8 * (x[0] - p) ** 2, [1e-3], bounds=[(0, None)]).x[0],
    "Bounds": lambda p: optimize.minimize(
        lambda x: 1e8 * (x[0] - p) ** 2, [1e-3], bounds=optimize.Bounds(0, 1)
    ).x[0],
    "minimize_scalar": lambda p: (
        optimize.minimize_scalar(lambda x: (x - p) ** 2, bounds=(0, 1e-3), options={"xatol": 1e-8}).x
    ),
    "curve_fit": lambda p: optimize.curve_fit(
        lambda t, a: 1e4 * a * t, T, 1e4 * p * T, [1e-4], bounds=(0, 1)
    )[0][0],
}


def refused(f, x, cause):
    for operator in (adjoint.jacrev, adjoint.jacfwd):
        with pytest.raises(adjoint.AdjointError, match=cause) as caught:
            operator(f)(x)
        assert __file__ in str(caught.value)


@pytest.mark.parametrize("name", BOUNDED)
def test_a_small_unknown_on_a_bound(name):
    assert adjoint.grad(BOUNDED[name])(2e-4) == pytest.approx(1)
    assert adjoint.grad(BOUNDED[name])(-2e-4) == pytest.approx(0, abs=1e-12)
    refused(BOUNDED[name], 0.0, "only just active")


def test_a_valley_of_minima():
    def f(p, units=None):
        def cost(x):
            return (0.1 * x[0] + 0.37 * x[1] - p) ** 2 + (0 if units is None else (units * x[1]) ** 2)

        return optimize.minimize(cost, [10 * p, 0.0], method="Nelder-Mead").x[0]

    refused(f, 0.3, "singular")
    assert adjoint.grad(f)(0.3, 1e9) == pytest.approx(10)


@pytest.mark.parametrize("coupling", [0, 0.2])
def test_newton_with_equations_that_mix(coupling):
    def f(p):
        return optimize.newton(
            lambda x: x**3 + x + coupling * x[::-1] - p, np.ones(3), lambda x: 3 * x * x + 1, tol=1e-13
        )

    check(f, [0.3, 0.8, 1.5])


def test_a_pulse_that_only_the_users_solve_meets():
    def f(dose, hmax=0.0):
        def rate(y, t):
            return -0.1 * y + np.sum(dose) * (7 <= t <= 7.01)

        return integrate.odeint(rate, 1.0, [0, 7, 7.01, 10], tcrit=[7, 7.01], hmax=hmax, mxstep=5000)[-1, 0]

    for dose in (np.array([20.0]), np.ones(20)):
        np.testing.assert_allclose(adjoint.grad(f)(dose), 0.01 * np.exp(-0.2995), 1e-5)
    assert adjoint.grad(f)(20.0, 0.009) == pytest.approx(0.01 * np.exp(-0.2995), 1e-4)


def test_a_state_that_comes_back_to_zero():
    def f(a):
        return integrate.solve_ivp(
            lambda t, y: [a * np.cos(t)], (0, 2 * np.pi), [0], t_eval=[2 * np.pi], rtol=1e-7, atol=1e-14
        ).y[0, 0]

    assert adjoint.grad(f)(3.0) == pytest.approx(0, abs=1e-5)


@pytest.mark.parametrize("options", [{"tol": None}, {"max_iter": 1e3}])
def test_bad_limits_of_a_fixed_point(options):
    with pytest.raises(adjoint.AdjointError, match="tol must be a number"):
        adjoint.fixed_point(np.cos, 1.0, **options)


def test_a_fixed_point_that_depends_on_its_start():
    def orthogonal(a):
        return adjoint.fixed_point(lambda x: 1.5 * x - 0.5 * x @ x.T @ x, a)

    def root(a):
        return adjoint.fixed_point(lambda x: (x + a / x) / 2, a) + adjoint.fixed_point(np.cos, a)

    refused(orthogonal, np.array([[0.6, 0.2], [-0.1, 0.7]]), "depends on its start")
    assert adjoint.grad(root)(4.0) == pytest.approx(0.25)
    assert adjoint.hessian(root)(4.0) == pytest.approx(-1 / 32)


def growth(k, t):
    return t if k == 0 else np.expm1(k * t) / k


def quotient(solve):
    """Its slope at 0 is half the second derivative of the solution, which is 1."""
    return lambda k: 1.0 if k == 0 else (solve(k) - 1) / k


TIES = {
    "in a root": (lambda k: optimize.brentq(lambda t: growth(k, t) - 1, 0, 2), -0.5),
    "in an ODE": (lambda k: integrate.odeint(lambda y, t: growth(k, t), 0, [0, 1])[-1, 0], 1 / 6),
    "in an integral": (lambda k: integrate.quad(lambda t: growth(k, t), 0, 1)[0], 1 / 6),
    "of a root": (quotient(lambda k: optimize.brentq(lambda x: np.log(x) - k, 0.5, 2, xtol=1e-15)), 0.5),
    "of an ODE": (quotient(lambda k: integrate.odeint(lambda y, t: k * y, 1, [0, 1])[-1, 0]), 0.5),
    "of a fixed point": (quotient(lambda k: adjoint.fixed_point(lambda x: x + k - np.log(x), 1.0)), 0.5),
}


@pytest.mark.parametrize("name", TIES)
def test_a_tie_beside_a_solver_is_right_or_refused(name):
    f, want = TIES[name]
    for operator in (adjoint.grad, adjoint.jacfwd):
        try:
            assert operator(f)(0.0) == pytest.approx(want, 1e-4)
        except adjoint.AdjointError as error:
            assert "equality" in str(error) and name != "in a root"
