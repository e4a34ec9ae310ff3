"""Derivatives as the `jac`, `hess` and `hessp` of SciPy's solvers."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, sparse

import adjoint

T = np.linspace(0, 2, 9)
Y = 2 * np.exp(-1.5 * T)


def valley(x, a, b):
    return np.sum(b * (x[1:] - x[:-1] ** 2) ** 2 + (a - x[:-1]) ** 2)


@pytest.mark.parametrize(
    ("method", "second"),
    [
        ("BFGS", ""),
        ("L-BFGS-B", ""),
        ("trust-exact", "hess"),
        ("Newton-CG", "hessp"),
        ("trust-krylov", "hessp"),
    ],
)
def test_minimize(method, second):
    options = {second: (adjoint.hessian if second == "hess" else adjoint.hvp)(valley)} if second else {}
    result = optimize.minimize(
        adjoint.value_and_grad(valley), [0, 0, 0], (1, 5.0), method, True, tol=1e-9, **options
    )
    np.testing.assert_allclose(result.x, 1, 1e-4)


def test_constraints():
    def radius(x, scale=1.0):
        return scale * (x @ x)

    def height(x):
        return x[0] + x[1]

    as_dict = {
        "type": "eq",
        "fun": lambda x, s: radius(x, s) - 4,
        "jac": adjoint.grad(radius),
        "args": (2.0,),
    }
    # `hess(x, v)` is the Hessian of the constraints' sum, weighted by v.
    weighted = adjoint.hessian(lambda x, v: v[0] * radius(x))
    as_object = optimize.NonlinearConstraint(radius, 2, 2, adjoint.jacobian(radius), weighted)
    for method, constraint in [("SLSQP", as_dict), ("trust-constr", as_object)]:
        options = {"hess": adjoint.hessian(height)} if method == "trust-constr" else {}
        result = optimize.minimize(
            height, [-1, 0], (), method, adjoint.grad(height), constraints=constraint, **options
        )
        np.testing.assert_allclose(result.x, -1, 1e-3)


def test_nested_parameters():
    def loss(p):
        return np.sum((p["scale"] * np.exp(p["rates"][0] * T) - Y) ** 2)

    start, unflatten = adjoint.flatten({"scale": 1.0, "rates": [np.array(-1.0)], "name": "decay"})
    result = optimize.minimize(adjoint.value_and_grad(lambda v: loss(unflatten(v))), start, jac=True)
    assert unflatten(result.x) == {
        "scale": pytest.approx(2, 1e-4),
        "rates": [pytest.approx(-1.5, 1e-4)],
        "name": "decay",
    }


def residuals(p, t, *, y):
    return p[0] * np.exp(-p[1] * t) - y


@pytest.mark.parametrize("holder", [np.array, pd.Series])
@pytest.mark.parametrize("method", ["trf", "lm"])
def test_least_squares(method, holder):
    result = optimize.least_squares(
        residuals,
        [1, 1],
        adjoint.jacobian(residuals),
        method=method,
        args=(holder(T),),
        kwargs={"y": holder(Y)},
    )
    np.testing.assert_allclose(result.x, [2, 1.5])


def test_curve_fit():
    def decay(t, scale, rate):
        return scale * np.exp(-rate * t)

    columns = adjoint.jacobian(decay, wrt=["scale", "rate"])
    found, _ = optimize.curve_fit(decay, T, Y, jac=lambda t, *p: np.column_stack(columns(t, *p)))
    np.testing.assert_allclose(found, [2, 1.5])


def test_root():
    def equations(x, a):
        return [x[0] + a * (x[0] - x[1]) ** 3 - 1, a * (x[1] - x[0]) ** 3 + x[1]]

    for solve in (
        lambda jac: optimize.root(equations, [0, 0], (0.5,), jac=jac).x,
        lambda jac: optimize.fsolve(equations, [0, 0], (0.5,), jac),
    ):
        np.testing.assert_allclose(solve(adjoint.jacobian(equations)), [0.8411639, 0.1588361], 1e-6)
    square = lambda x, a: x * x - a  # noqa: E731
    slope = adjoint.grad(square)
    assert optimize.newton(square, 1, slope, (9,), fprime2=adjoint.grad(slope)) == pytest.approx(3)


@pytest.mark.parametrize("method", ["Radau", "BDF", "LSODA"])
def test_stiff_solvers(method):
    def robertson(t, y, k):
        return [
            -0.04 * y[0] + 1e4 * y[1] * y[2],
            0.04 * y[0] - 1e4 * y[1] * y[2] - k * y[1] ** 2,
            k * y[1] ** 2,
        ]

    jac = adjoint.jacobian(robertson, wrt="y")
    result = integrate.solve_ivp(
        robertson, (0, 40), [1, 0, 0], method, args=(3e7,), jac=jac, rtol=1e-5, atol=1e-9
    )
    assert result.njev and result.y[0, -1] == pytest.approx(0.7158271, 1e-4)


def test_a_sparse_jacobian_for_a_stiff_solver():
    def diffusion(t, u):
        return 50 * np.diff(u, 2, prepend=0, append=0) - u**3

    jac = adjoint.jacobian(diffusion, 1, sparsity=sparse.diags([1.0, 1, 1], [-1, 0, 1], (20, 20)))
    got, want = (
        integrate.solve_ivp(diffusion, (0, 1), np.ones(20), "BDF", jac=j).y[:, -1] for j in (jac, None)
    )
    np.testing.assert_allclose(got, want, 1e-2)


def test_a_fit_through_a_solver():
    def misfit(p):
        return integrate.solve_ivp(lambda t, y: -p[1] * y, (0, 2), p[:1], t_eval=T, rtol=1e-8).y[0] - Y

    np.testing.assert_allclose(
        optimize.least_squares(misfit, [1, 1], adjoint.jacobian(misfit)).x, [2, 1.5], 1e-5
    )
    want = adjoint.jacobian(residuals)(np.ones(2), T, y=Y)
    np.testing.assert_allclose(adjoint.jacrev(misfit)(np.ones(2)), want, atol=1e-5)


def test_results_that_are_no_arrays():
    table = pd.DataFrame({"t": T})
    value, pullback, aux = adjoint.vjp(lambda a: (table * a, table.t * a), 2.0, has_aux=True)
    assert pullback(np.ones_like(value)) == (T.sum(),) and isinstance(aux, pd.Series)
    with pytest.raises(adjoint.AdjointError, match="csr_array"):
        adjoint.jvp(lambda a: a * sparse.csr_array(np.eye(2)), (1.0,), (1.0,))
