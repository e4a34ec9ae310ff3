"""`solve_bvp`, against solutions in closed form."""

import numpy as np
import pytest
from scipy.integrate import solve_bvp

import adjoint

X = np.linspace(0, 1, 5)


def fin(p):
    k, length = p
    found = solve_bvp(
        lambda x, y: np.vstack([y[1], k * k * y[0]]),
        lambda a, b: [a[0] - 1, b[1]],
        length * X,
        np.ones((2, 5)),
        tol=1e-5,
    )
    return found.sol(0.4)[0] + found.y[0, -1] + found.yp[0, 0]


def exact_fin(p):
    k, length = p
    return (np.cosh(k * (length - 0.4)) + 1) / np.cosh(k * length) - k * np.tanh(k * length)


@pytest.mark.parametrize("operator", [adjoint.jacfwd, adjoint.hessian])
def test_a_coefficient_and_the_length(operator):
    p = np.array([1.3, 0.9])
    np.testing.assert_allclose(operator(fin)(p), operator(exact_fin)(p), 1e-4)


def test_an_unknown_parameter_and_a_singular_term():
    def lowest_mode(c):
        """That of a sphere is pi times the speed of its waves."""
        return solve_bvp(
            lambda x, y, p: np.vstack([y[1], -((p[0] / c) ** 2) * y[0]]),
            lambda a, b, p: np.array([a[0] - 1, a[1], b[0]]),
            X,
            np.array([1 - X * X, -2 * X]),
            [3.0],
            np.diag([0, -2]),
        ).p[0]

    assert adjoint.grad(lowest_mode)(1.1) == pytest.approx(np.pi, 1e-4)


def test_the_singular_term_itself():
    def centre(m):
        """Of a heated body in m + 1 dimensions. It is 1 / (2 * (m + 1))."""
        rate, ends = lambda x, y: np.vstack([y[1], -np.ones_like(x)]), lambda a, b: [a[1], b[0]]
        return solve_bvp(rate, ends, X, np.zeros((2, 5)), S=[[0, 0], [0, -m]]).y[0, 0]

    assert adjoint.grad(centre)(1.0) == pytest.approx(-1 / 8, 1e-4)


def forced(load, a):
    return solve_bvp(
        lambda x, y: np.vstack([y[1], load(x, y, a)]), lambda a, b: [a[0], b[0]], X, np.zeros((2, 5))
    )


def test_a_derivative_that_needs_a_finer_mesh_than_the_solution():
    def f(a):
        return forced(lambda x, y, a: a * np.sin(7 * np.pi * x), a).sol(0.07)[0]

    assert adjoint.grad(f)(0.0) == pytest.approx(-np.sin(0.49 * np.pi) / (7 * np.pi) ** 2, 2e-3)


@pytest.mark.parametrize(
    ("load", "cause"),
    [
        (lambda x, y, a: -9 * a * np.exp(y[0]) - 9, "did not converge"),
        (lambda x, y, a: 1e-4 * (x > a), "jumps"),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_refusals(load, cause):
    with pytest.raises(adjoint.AdjointError, match=cause):
        adjoint.grad(lambda a: forced(load, a).y[1, 0])(0.3)
