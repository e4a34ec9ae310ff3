"""Solvers in real units: scaling changes neither the relative accuracy of a derivative nor the work for it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import interpolate, linalg, optimize, sparse
from scipy.integrate import odeint, quad, solve_ivp
from scipy.sparse import linalg as krylov

import adjoint
from adjoint import grad, hessian, jacfwd, jacrev
from adjoint.adapters.solvers import rates, sensitivities

UNITS = [1e-12, 1e12]
SCALINGS = [{name: unit} for name in ("p", "y", "t") for unit in UNITS]


@pytest.fixture(autouse=True)
def adjoint_equation(monkeypatch):
    """Twenty parameters are then enough for it to be chosen."""
    monkeypatch.setattr(sensitivities, "ELEMENTS_PER_CALL", 1)


@pytest.fixture
def work(monkeypatch):
    """Gives how often a derivative of a callback was evaluated since it was last asked."""
    calls = []

    def counted(make):
        def made(*args):
            function = make(*args)
            return lambda *inputs: calls.append(1) or function(*inputs)

        return made

    for name in ("forward", "backward", "adjoint"):
        monkeypatch.setattr(rates.Rate, name, counted(getattr(rates.Rate, name)))
    return lambda: (len(calls), calls.clear())[0]


def decay(method, n=1, start=0.0):
    """In units of 1, the derivative by each parameter is known."""

    def scaled(p=1.0, y=1.0, t=1.0):
        def f(x):
            def rate(s, u):
                return (np.sum(x) / p * np.cos(5 * s / t) * y - u) / t

            options = {"rtol": 1e-7, "atol": 1e-9 * y}
            if method == "odeint":
                return odeint(rate, [y], [0, t], tfirst=True, **options)[-1, 0] / y
            return solve_ivp(rate, (0, t), [y], method, **options).y[0, -1] / y

        return grad(f)(np.full(n, start * p)) * p

    return scaled, (np.cos(5) + 5 * np.sin(5) - np.exp(-1)) / 26


def wave(n=1, start=2.0):
    def scaled(p=1.0, y=1.0, t=1.0):
        def f(x):
            return quad(
                lambda s: y * np.exp(-s / t) * np.sin(np.mean(x) / p * s / t), 0, 30 * t, epsabs=1e-9 * y * t
            )[0]

        return grad(f)(np.full(n, start * p)) * p / y / t * n

    return scaled, (1 - start**2) / (1 + start**2) ** 2


PROBLEMS = {
    "RK45 at zero": decay("RK45"),
    "Radau": decay("Radau", start=0.7),
    "odeint": decay("odeint", start=0.7),
    "adjoint": decay("DOP853", 20, 0.1),
    "adjoint at zero": decay("RK45", 20),
    "quad": wave(),
    "quad at zero": wave(start=0.0),
    "quad of many": wave(20, 0.5),
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_accuracy_and_work(name, work):
    scaled, want = PROBLEMS[name]
    assert_allclose(scaled(), want, 3e-6)
    usual = work()
    for scaling in SCALINGS:
        assert_allclose(scaled(**scaling), want, 3e-6, err_msg=str(scaling))
        assert usual / 1.6 < work() < 1.6 * usual, scaling


@pytest.mark.parametrize("unit", UNITS)
def test_second_derivatives(unit):
    def ode(k):
        return solve_ivp(lambda t, y: -k * y, (0, 1 / unit), [unit], rtol=1e-7, atol=1e-9 * unit).y[0, -1]

    assert hessian(ode)(unit) * unit == pytest.approx(np.exp(-1), 1e-5)
    assert hessian(lambda k: quad(lambda t: np.exp(-k * t), 0, 40 / unit, epsabs=0)[0])(
        unit
    ) * unit**3 == pytest.approx(2)


def test_a_line_width_in_hertz():
    area = grad(lambda w: quad(lambda v: 1 / (1 + ((v - 5.3e14) / w) ** 2) / w, 4e14, 8e14)[0])
    assert area(1e12) == pytest.approx(-(1 / 2.7e14 + 1 / 1.3e14), rel=1e-3, abs=0)


def test_the_adjoint_of_large_counts():
    a = np.diag(-np.linspace(0.1, 1, 20)) + 3 * np.eye(20, k=1) - 3 * np.eye(20, k=-1)
    last = grad(lambda y0: solve_ivp(lambda t, y: a @ y, (0, 3), y0, rtol=1e-8, atol=1.0).y[0, -1])
    assert_allclose(last(np.full(20, 1e9)), linalg.expm(3 * a)[0], atol=1e-7)


def test_a_stiff_problem_with_a_tiny_parameter():
    def surface(diffusivity):
        def shells(t, c):
            flux = diffusivity / 1e-12 * np.diff(c)
            return np.concatenate([flux, [-1e-3]]) - np.concatenate([[0.0], flux])

        return solve_ivp(shells, (0, 60), np.ones(4), "Radau", rtol=1e-8, atol=1e-10).y[0, -1]

    assert grad(surface)(3e-14) == pytest.approx((surface(3.003e-14) - surface(2.997e-14)) / 6e-17, 1e-4)


@pytest.mark.parametrize(("method", "n"), [("BDF", 1), ("LSODA", 1), ("BDF", 20)])
def test_robertsons_reaction(method, n, work):
    def f(k, rtol=1e-7):
        def rate(t, y):
            slow, fast = 0.04 * y[0] - 1e4 * y[1] * y[2], np.mean(k) * y[1] ** 2
            return [-slow, slow - fast, fast]

        return solve_ivp(rate, (0, 1e4), [1, 0, 0], method, rtol=rtol, atol=1e-14).y[0, -1]

    k = np.full(n, 3e7)
    assert grad(f)(k) @ k == pytest.approx((f(1.001 * k, 1e-10) - f(0.999 * k, 1e-10)) / 0.002, 1e-4)
    assert work() < 10_000


@pytest.mark.parametrize("n", [1, 20])
@pytest.mark.parametrize("offset", [1e-20, 1e-6])
def test_a_parameter_that_is_far_smaller_than_its_effect_suggests(offset, n):
    def f(a):
        return solve_ivp(lambda t, y: np.sum(a) * np.cos(20 * t), (0, 3), [1.0], rtol=1e-7, atol=1e-9).y[
            0, -1
        ]

    assert_allclose(grad(f)(np.full(n, offset)), np.sin(60) / 20, 1e-4)


def test_a_derivative_that_is_only_rounding(work):
    def rate(t, y, a):
        return -np.sin(y + t) * (a + 0.3) / (0.3 + a)

    for a in (0.0, 0.7):
        assert abs(grad(lambda a: solve_ivp(rate, (0, 1), [1.0], args=(a,), rtol=1e-9).y[0, -1])(a)) < 1e-12
        assert abs(grad(lambda a: quad(rate, 0, 1, (1.0, a))[0])(a)) < 1e-12
    assert work() < 10_000


@pytest.mark.parametrize("n", [1, 20])
def test_a_derivative_that_has_fewer_digits_than_the_tolerance(n, work):
    def f(k):
        return solve_ivp(lambda t, y: np.expm1(k[0] * t) / k[0], (0, 1), [0.0], rtol=1e-12, atol=1e-14).y[
            0, -1
        ]

    assert grad(f)(np.full(n, 1e-9))[0] == pytest.approx(1 / 6, 1e-5)
    assert work() < 20_000


def test_no_absolute_tolerance():
    def chain(k, solver):
        if solver is odeint:
            return odeint(lambda y, t: -k * y, [1.0], [0, 30], rtol=1e-9, atol=0)[-1, 0]
        return solve_ivp(lambda t, y: -k * y, (0, 30), [1.0], rtol=1e-9, atol=0).y[0, -1]

    for solver in (odeint, solve_ivp):
        assert grad(chain)(1.3, solver) == pytest.approx(-30 * np.exp(-39), rel=1e-5, abs=0)


@pytest.mark.parametrize("unit", UNITS)
def test_roots_minima_and_fits(unit):
    times, tight = np.arange(4.0), {"xtol": 1e-13 * unit}
    solvers = [
        lambda p: optimize.brentq(lambda x: (x / unit) ** 2 - p, 0, 3 * unit, **tight),
        lambda p: optimize.newton(
            lambda x: unit * ((x / unit) ** 2 - p), unit, x1=3 * unit, tol=1e-13 * unit
        ),
        lambda p: optimize.fsolve(lambda x: [(x[0] / unit) ** 2 - p, x[1] * unit - p], [unit, 1 / unit])[0],
        lambda p: (
            optimize.minimize_scalar(
                lambda x: x / unit + p * unit / x, (unit, 2.1 * unit, 9 * unit), method="golden"
            ).x
        ),
        lambda p: optimize.curve_fit(lambda t, a: (a / unit) ** 2 * t, times, p * times, [unit])[0][0],
    ]
    for solver in solvers:
        assert grad(solver)(4.0) / unit == pytest.approx(0.25, 1e-5)


@pytest.mark.parametrize("unit", [1e-12, 1e-4, 1e12])
def test_a_jump_or_a_kink_is_no_root(unit):
    def on_a_jump(a, origin=0.0):
        def residual(x):
            return (x - origin) / unit - 2 + (10 if x - origin > a * unit else 0)

        return optimize.brentq(residual, origin, origin + 1e4 * unit, xtol=1e-12 * unit)

    def on_a_kink(b):
        return optimize.minimize_scalar(
            lambda x: (x / unit - b) ** 2 + 10 * abs(x / unit),
            (-1e4 * unit, 0.1 * unit, 1e4 * unit),
            method="golden",
        ).x

    for f in (on_a_jump, on_a_kink, lambda a: on_a_jump(a, 1e9 * unit)):
        with pytest.raises(adjoint.AdjointError, match="no root"):
            grad(f)(1.0)


def test_a_minimum_that_is_zero_but_for_rounding():
    best = grad(lambda p: optimize.minimize(lambda x: (x[0] - p - np.cos(np.pi / 2)) ** 2, [0.0]).x[0])
    assert best(0.0) == pytest.approx(1)


def test_a_solver_that_its_absolute_tolerance_has_stopped():
    with pytest.raises(adjoint.AdjointError, match="tighten"):
        grad(lambda p: optimize.minimize(lambda x: 1e-12 * (x[0] - p) ** 2, [0.0]).x[0])(1.0)


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("operator", [jacrev, jacfwd])
def test_a_fixed_point_of_unlike_units(unit, operator):
    def in_a_tuple(p):
        n, t = adjoint.fixed_point(lambda s: (0.9 * s[0] + 0.1 * unit * p, p), (0.0, 0.0))
        return n / unit + t

    def in_an_array(p):
        x = adjoint.fixed_point(lambda x: np.array([0.9 * x[0] + 0.1 * unit * p * p, p]), np.zeros(2))
        return x[0] / unit + x[1]

    assert operator(in_a_tuple)(1.0) == pytest.approx(2, 1e-7)
    assert operator(in_an_array)(1.0) == pytest.approx(3, 1e-6)


def test_a_fixed_point_with_an_element_that_is_only_rounding():
    def f(p):
        def step(x):
            return np.array([np.cos(p * x[0]), (x[0] + 0.3) * 7 - 7 * x[0] - 2.1 - 0.5 * x[1], 0.5 * x[2]])

        return adjoint.fixed_point(step, np.ones(3), max_iter=300).sum()

    assert grad(f)(1.0) == pytest.approx(jacfwd(f)(1.0)) == pytest.approx(-0.2974744, 1e-6)


def test_a_fixed_point_that_is_not_isolated():
    def scaling(x, is_plan=False):
        kernel = np.exp(-((x[:3, None] - x[3:]) ** 2))
        u = adjoint.fixed_point(lambda u: 1 / (kernel @ (1 / (kernel.T @ u))), np.ones(3), max_iter=500)
        return u[0] / u[1] if is_plan else u[0]

    x = np.array([0.7, -0.4, 1.3, 0.2, 0.9, -1.1])
    assert_allclose(
        jacfwd(scaling)(x), [(scaling(x + h) - scaling(x - h)) / 2e-5 for h in 1e-5 * np.eye(6)], 1e-5
    )
    assert_allclose(jacfwd(scaling)(x, True), grad(scaling)(x, True), 1e-8)
    with pytest.raises(adjoint.AdjointError, match="not converged"):
        grad(scaling)(x)


CHAIN = sparse.diags_array([-np.ones(39), np.full(40, 2.05), -0.9 * np.ones(39)], offsets=[-1, 0, 1]).tocsr()
LOAD = np.sin(np.arange(40)) + 1


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("name", ["cg", "bicg", "bicgstab", "gmres", "lgmres", "qmr"])
def test_krylov_solvers_with_an_absolute_tolerance(name, unit):
    a, solver = (CHAIN + CHAIN.T) * unit, getattr(krylov, name)
    value, slope = adjoint.value_and_grad(lambda p: solver(a * p, 1e12 * LOAD, rtol=0, atol=1e3)[0].sum())(
        1.0
    )
    assert slope == pytest.approx(-value, rel=1e-6, abs=0)


def test_krylov_solvers_with_few_iterations():
    exact = krylov.LinearOperator(CHAIN.shape, krylov.splu(CHAIN.tocsc()).solve)

    def falling_back(p):
        x, info = krylov.cg(CHAIN * p, LOAD, maxiter=2)
        return krylov.spsolve(CHAIN * p, LOAD) if info else x

    for solve in (
        falling_back,
        lambda p: krylov.gmres(CHAIN * p, LOAD, M=exact, maxiter=1, restart=2, rtol=1e-10)[0],
        lambda p: krylov.bicgstab(CHAIN * p, LOAD, exact @ LOAD, maxiter=1)[0],
    ):
        for operator in (jacrev, jacfwd):
            assert operator(lambda p: solve(p).sum())(1.0) == pytest.approx(-np.sum(exact @ LOAD), 1e-4)  # noqa: B023


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("name", ["CubicSpline", "PchipInterpolator", "make_interp_spline", "interp1d"])
def test_interpolators(name, unit):
    def f(y, width, height):
        curve = getattr(interpolate, name)(width * np.arange(5.0) / 3, height * y)
        return curve(width * np.array([0.5])) / height, curve(width / 3) / height

    for y in (np.array([-0.3, 0, 0.3, 0.6, 0.9]), np.array([0.4, 0, -0.7, -0.8, -2])):
        for units in [(unit, 1.0), (1.0, unit)]:
            assert_allclose(np.vstack(jacrev(f)(y, *units)), np.vstack(jacrev(f)(y, 1.0, 1.0)), atol=1e-12)
