"""Minima on bounds and constraints, robust losses, and the elementwise solvers."""

import os

import numpy as np
import pytest
from checking import check
from scipy import optimize, sparse

import adjoint

ALL = bool(os.environ.get("ADJOINT_ALL_TESTS"))
T = np.linspace(0, 1, 6)
Y = np.array([2.1, 1.5, 3.0, 0.9, 0.7, 0.6])
TIGHT = {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15}


def decay(t, a, b):
    return a * np.exp(-b * t)


def nearest_in_a_ball(p, unit=1.0):
    """The last unknown rests on its bound, and the plane is not reached."""
    constraints = [
        {"type": "ineq", "fun": lambda x, r: unit * (r * r - x @ x), "args": (p[2],)},
        optimize.LinearConstraint(np.ones(3), ub=9 * p[0]),
    ]
    target, bounds = np.array([p[0], p[1], -1.0]), [(None, None), (-5, 5), (p[3], None)]
    cost = lambda x: np.sum((x - target) ** 2)  # noqa: E731
    return optimize.minimize(cost, np.ones(3), bounds=bounds, constraints=constraints, tol=1e-12).x


def by_formula(p):
    return np.append(p[:2] * np.sqrt((p[2] ** 2 - p[3] ** 2) / (p[:2] @ p[:2])), p[3])


def test_active_and_inactive_constraints():
    p = np.array([2.0, 1.0, 1.2, 0.3])
    for operator in (adjoint.jacfwd, adjoint.jacrev):
        np.testing.assert_allclose(operator(nearest_in_a_ball)(p), operator(by_formula)(p), 0, 1e-6)
    got, want = (adjoint.hessian(lambda p, f: f(p)[0])(p, f) for f in (nearest_in_a_ball, by_formula))
    np.testing.assert_allclose(got, want, 0, 1e-5)
    np.testing.assert_allclose(
        adjoint.jacrev(nearest_in_a_ball)(p, 1e4), adjoint.jacrev(by_formula)(p), 0, 1e-5
    )


def test_a_solver_that_stops_short_of_a_vertex():
    def f(p):
        budget = optimize.NonlinearConstraint(lambda x: x[0] + p[0] * x[1], p[1], p[1])
        options = {
            "method": "trust-constr",
            "bounds": optimize.Bounds(0, 9),
            "hess": lambda x: np.zeros((2, 2)),
        }
        return optimize.minimize(lambda x: x[0] + x[1], [1.0, 1.0], constraints=budget, **options).fun

    with pytest.warns(UserWarning, match="linear"):
        np.testing.assert_allclose(adjoint.grad(f)(np.array([2.0, 3.0])), [-0.75, 0.5], 1e-5)


@pytest.mark.parametrize(
    ("constraints", "cause"),
    [
        ({"type": "ineq", "fun": lambda x: x[0] + x[1] - 1}, "only just active"),
        ([{"type": "ineq", "fun": lambda x, k=k: k * (x[0] ** 2 - 4)} for k in (1, 2)], "dependent"),
    ],
)
def test_refusals(constraints, cause):
    def f(a):
        return optimize.minimize(
            lambda x: (x[0] - a) ** 2 + x[1] ** 2, [3.0, 1.0], constraints=constraints
        ).x[0]

    for operator in (adjoint.grad, adjoint.jacfwd):
        with pytest.raises(adjoint.AdjointError, match=cause):
            operator(f)(1.0)


def portfolio(gains, most):
    budget = {"type": "eq", "fun": lambda x: x.sum() - 1}
    cost, start = lambda x: 0.05 * x @ x - gains @ x, np.full(4, 0.25)
    return optimize.minimize(cost, start, bounds=[(0, most)] * 4, constraints=budget, tol=1e-14)


@pytest.mark.parametrize(("most", "best"), [(1.0, [0, 1, 0, 0]), (0.5, [0, 0.5, 0, 0.5])])
def test_a_corner_at_which_one_constraint_is_redundant(most, best):
    gains = np.array([0.1, 0.9, 0.3, 0.6])
    slope = adjoint.grad(lambda gains: (fit := portfolio(gains, most)).x[1] - fit.fun)(gains)
    np.testing.assert_allclose(slope, best, 0, 1e-9)
    with pytest.raises(
        adjoint.AdjointError, match="dependent|only just"
    ):  # which one binds depends on the side
        adjoint.grad(lambda most: portfolio(gains, most).x[1])(most)


def test_a_constraint_that_is_given_twice():
    def f(a):
        twice = [{"type": "ineq", "fun": lambda x, k=k: k * (x[0] + x[1] - 2)} for k in (1, 2)]
        return optimize.minimize(lambda x: (x[0] - a * a) ** 2 + x[1] ** 2, [3.0, 1.0], constraints=twice).x[
            0
        ]

    assert adjoint.jacfwd(f)(0.7) == pytest.approx(0.7)
    assert adjoint.grad(adjoint.grad(f))(0.7) == pytest.approx(1)


def test_an_objective_of_one_unknown_may_return_an_array():
    def f(p):
        fit = optimize.minimize_scalar(lambda x: (x - p) ** 2 + p * x)
        return np.sum(fit.x + fit.fun)

    assert adjoint.grad(f)(np.array([2.0])) == pytest.approx([3.5])


@pytest.mark.parametrize("loss", ["huber", "soft_l1", "cauchy", "arctan"][: None if ALL else 1])
def test_robust_losses(loss):
    def f(p):
        fit = optimize.least_squares(
            lambda z: decay(T, *z) - Y ** p[0], [1, 1], "cs", (0, [p[2], 9]), loss=loss, f_scale=p[1], **TIGHT
        )
        return np.append(fit.x, fit.cost)

    check(f, [1.0, 0.3, 1.9], order=1, tolerance=1e-4)


def test_missing_observations():
    pytest.importorskip("scipy", "1.16")  # before, it kept the whole of `sigma`

    def f(y, policy="omit"):
        return optimize.curve_fit(decay, T[: len(y)], y, sigma=1 + T[: len(y)], nan_policy=policy)[0][1]

    want = np.append(adjoint.grad(f)(Y[:-1], None), 0)
    np.testing.assert_allclose(adjoint.grad(f)(np.append(Y[:-1], np.nan)), want, 1e-3)


def test_elementwise_solvers():
    elementwise = pytest.importorskip("scipy.optimize.elementwise")

    def logarithms(p):
        bracket = elementwise.bracket_root(lambda x, c: np.exp(x) - c, 0.0, args=(p,)).bracket
        root = elementwise.find_root(lambda x, c: np.exp(x) - c, bracket, args=(p,))
        least = elementwise.find_minimum(lambda x, c: np.exp(x) - c * x, (-3.0, 0.5, 3.0), args=(p,))
        return np.sum(root.x + least.x + least.f_x)

    p = np.array([1.5, 2.0])
    np.testing.assert_allclose(adjoint.grad(logarithms)(p), 2 / p - np.log(p), 1e-6)
    np.testing.assert_allclose(adjoint.hessian(logarithms)(p), np.diag(-2 / p**2 - 1 / p), 1e-6, 1e-9)


@pytest.mark.parametrize(
    "solve",
    [
        lambda a, b: optimize.nnls(a, b),
        lambda a, b: (optimize.lsq_linear(a, b, (0, np.inf)).x, 0.0),
        lambda a, b: (optimize.lsq_linear(sparse.csr_array(a), b, (0, 9 * b[0]), tol=1e-14).x, 0.0),
    ][: None if ALL else 2],
)
def test_linear_fits(solve):
    def f(p):
        x, norm = solve(np.column_stack([np.exp(-p[0] * T), T, -T * T, -np.ones(6)]), Y * p[1])
        return np.append(x, norm)

    assert 0 < np.count_nonzero(f([1.0, 1.0])[:4] < 1e-8) < 4
    check(f, [1.0, 1.0], order=1, tolerance=1e-5)
