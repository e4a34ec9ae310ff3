"""Callbacks that jump: right however that is written, or refused if the place moves and no test says how."""

import bisect
import heapq
import math

import numpy as np
import pytest
from checking import check, slope
from numpy.testing import assert_allclose
from scipy import interpolate, linalg, optimize, special
from scipy.integrate import odeint, quad, solve_ivp

import adjoint
from adjoint import grad, hessian, jacfwd

HELD = interpolate.interp1d([-5, 0, 5], [0, 1.0, 1], kind="previous")
CUT_OFF = interpolate.interp1d([0, 5], [1.0, 2], bounds_error=False, fill_value=0.0)


def by_assignment(t, a):
    cell = np.zeros(1, int)
    cell[0] = t / a
    return 1.0 * cell[0]


def by_counting(t, a):
    count = 0
    while t > a:
        t, count = t - a, count + 1
    return 1.0 * count


def by_an_exception(t, a):
    try:
        return 1 + math.sqrt(t - a)
    except ValueError:
        return 0.0


STEPS = {
    "bisect": lambda t, a: [0.0, 1.0][bisect.bisect([a], t)],
    "astype": lambda t, a: np.array([0.0, 1.0])[np.asarray(t / a).astype(int)],
    "assignment": by_assignment,
    "loop": by_counting,
    "exception": by_an_exception,
    "truth": lambda t, a: 1.0 if max(t - a, 0) else 0.0,
    "or": lambda t, a: np.maximum(t - a, 0) or 1.0,
    "equality": lambda t, a: 1.0 if np.clip(t, 0, a) == t else 0.0,
    "isnan": lambda t, a: np.nan_to_num(1 + np.sqrt(t - a)),
    "modf": lambda t, a: math.modf(t / a)[0],
    "divmod": lambda t, a: divmod(t, a)[0],
    "round": lambda t, a: np.round(t - a, 1),
    "key": lambda t, a: min([(abs(t - a - 1), 0.0), (abs(t - a + 1), 1.0)])[1],
    "argsort": lambda t, a: 1.0 * np.argsort(np.array([t, a]))[0],
    "mask": lambda t, a: np.ones(2)[np.array([t, 2 * t]) > a].sum(),
    "piecewise": lambda t, a: np.select([t > a], [1.0], 0.0) + 0.0,
    "branch cut": lambda t, a: np.log(-1 + 1j * (t - a)).imag,
    "root": lambda t, a: (t - a) / np.sqrt((t - a) ** 2),
    "power": lambda t, a: (t - a) * ((t - a) ** 2) ** -0.5,
    "hypot": lambda t, a: math.hypot(t - a, 0) / (t - a),
    "arctan": lambda t, a: np.arctan(1 / (t - a)),
    "interp": lambda t, a: np.interp(t, [a, 2], [1.0, 2], left=0),
    "held": lambda t, a: HELD(t - a) + 0.0,
    "cut off": lambda t, a: CUT_OFF(t - a) + 0.0,
    "small": lambda t, a: 1e4 + (t > a),
    "pulse": lambda t, a: ((t - a) ** 2 < 1e-4) + np.sin(30 * t) ** 2,
    "heap": lambda t, a: heapq.nsmallest(1, [(t, 1.0), (a, 2.0)])[0][1],
    "histogram": lambda t, a: 1.0 * np.histogram([t], [0, a, 3])[0][0],
    "loggamma": lambda t, a: special.loggamma(-1.5 + 1j * (t - a)).imag,
    "slogdet": lambda t, a: np.linalg.slogdet(np.array([[t, 1], [a, 1]]))[0],
    "qr": lambda t, a: np.linalg.qr(np.array([[t - a], [1]]))[1][0, 0],
    "levels": lambda t, a: np.prod(np.linalg.eigh(np.array([[0, t - a], [t - a, 0]]))[1][:, 0]),
    "force": lambda t, a: grad(lambda x: abs(x - a))(t),
}


UNTOLD = ["isnan", "branch cut", "root", "power", "hypot", "arctan", "loggamma", "slogdet", "qr", "levels"]
SLOPES = {
    "equality": 1.0,
    "modf": 1 - 0.5 / 0.62**2,
    "mask": -1.5,
    "interp": -1 - 0.38 / 1.38 + 0.38**2 / 2 / 1.38**2,
    "pulse": 0.0,
}


def slope_of_step(name):
    """By 0.62, of the integral from 0 to 1. Most steps are functions of `t - a`."""
    return SLOPES.get(name, STEPS[name](0.0, 0.62) - STEPS[name](1.0, 0.62))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", STEPS)
def test_a_jump_that_moves(name, analyses):
    tolerance = 1e-7 if name in ("small", "pulse", "levels", "exception") else 0.1
    derivative = grad(lambda a: quad(STEPS[name], 0, 1, (a,), epsabs=tolerance, limit=500)[0])
    if name not in UNTOLD:
        assert derivative(0.62) == pytest.approx(slope_of_step(name), abs=1e-7)
        return
    with pytest.raises(adjoint.AdjointError, match="jumps") as caught:
        derivative(0.62)
    assert __file__ in str(caught.value)


@pytest.mark.parametrize("unit", [1e-12, 1e12])
@pytest.mark.parametrize("name", ["bisect", "root", "pulse"])
def test_one_in_an_ode(name, unit):
    def f(a):
        def rate(t, y):
            return STEPS[name](t / unit, a) - y / unit

        return solve_ivp(rate, (0, unit), [1000 * unit], rtol=1e-8, atol=1e-9 * unit).y[0, -1]

    if name in UNTOLD:
        with pytest.raises(adjoint.AdjointError, match="jumps"):
            jacfwd(f)(0.62)
    else:
        want = -np.exp(-0.38) if name == "bisect" else np.exp(-0.37) - np.exp(-0.39)
        assert jacfwd(f)(0.62) / unit == pytest.approx(want, 1e-5)


def steps_down(t, a):
    count = 0
    while t > a:
        t, count = t - 1.0, count + 1
    return count


def halvings(t, least):
    count = 0
    while t > least:
        t, count = t / 2, count + 1
    return count


SMALL = {
    "loop that looks converged": lambda t, p: 1e9 * p[0] + halvings(1 + t, p[1] / 300),
    "loop": lambda t, p: 1e5 + steps_down(t, p[1]),
    "loop beside a large term": lambda t, p: 1e9 * p[0] + steps_down(t, p[1]),
    "fast": lambda t, p: p[0] * t + 1e-8 * (t < 0.3 + 1e8 * (p[0] - 1)),
    "faster": lambda t, p: p[0] * t + 1e-13 * (t < 0.3 + 1e13 * (p[0] - 1)),
    "offset": lambda t, p: 1e9 + (1.0 if t > p[1] else 0.0),
    "elementwise": lambda t, p: 1e9 + p[0] + np.sum(np.array([t, -t]) > p[1]),
    "divisor": lambda t, p: 1e9 + (t - p[1]) / np.sqrt((t - p[1]) ** 2),
    "staircase": lambda t, p: 1e6 * t + np.round(t + p[1], 10),
}


@pytest.mark.parametrize("name", SMALL)
def test_a_jump_below_the_tolerance_counts_by_its_share_of_the_derivative(name):
    def area(p):
        return quad(SMALL[name], 0, 1, (p,), limit=200)[0]

    def end(p):
        return solve_ivp(lambda t, y: [SMALL[name](t, p)], (0, 1), [0.0]).y[0, -1]

    for f in (area, end):
        with pytest.raises(adjoint.AdjointError, match="jumps"):
            grad(f)(np.array([1.0, 0.3]))


def test_so_it_does_where_a_state_crosses_zero():
    with pytest.raises(adjoint.AdjointError, match="jumps"):
        grad(lambda a: solve_ivp(lambda t, y: [1e9 + (y[1] > 0), a], (0, 1), [0, -0.1]).y[0, -1])(0.3)


def test_a_jump_whose_share_is_negligible():
    def decay(a):
        return solve_ivp(lambda t, y: -a * y * (y > 1e-12), (0, 100), [1.0], t_eval=[1], atol=1e-10).y[0, 0]

    assert grad(lambda a: quad(lambda t: a * t + 1e-12 * (t > a), 0, 1)[0])(0.3) == pytest.approx(0.5)
    assert grad(lambda a: quad(lambda t: 1e9 + max(t - a, 0), 0, 1)[0])(0.3) == pytest.approx(-0.7)
    tail = grad(lambda a: quad(lambda t: np.exp(-a * t * t) if a * t * t < 25 else 0.0, 0, np.inf)[0])
    assert tail(1.0) == pytest.approx(-np.sqrt(np.pi) / 4)
    assert grad(decay)(0.6) == pytest.approx(-np.exp(-0.6), 1e-2)


def test_an_iteration_whose_one_stopping_test_serves_unrelated_unknowns():
    def roots(y, a, count=None):
        x = y * 1.0
        for _ in range(count or 30):
            step = (x - a * np.sin(x) - y) / (1 - a * np.cos(x))
            if not count and np.max(np.abs(step)) < 1e-7:
                break
            x = x - step
        return x

    def end(a, count):
        return solve_ivp(lambda t, y: -roots(y, a, count), (0, 1), [1.0, 2.0], rtol=1e-4).y[0, -1]

    a = np.array([0.3, 0.6])
    assert_allclose(grad(end)(a, None), grad(end)(a, 8), 1e-4)


def test_a_fixed_switch_may_change_what_moving_tests_see():
    def height(t, a):
        return min(1 / (a + 5 * (t > 0.45)), 1.0)

    assert grad(lambda a: quad(height, 0, 1, (a,))[0])(0.5) == pytest.approx(-0.55 / 5.5**2)


def test_a_kink_that_bisect_finds():
    def area(a):
        return quad(lambda t: [0.0, t - a][bisect.bisect([a], t)], 0, 1)[0]

    assert grad(area)(0.3) == pytest.approx(-0.7)
    assert hessian(area)(0.3) == pytest.approx(1)


def kepler(t, a):
    x = t
    while abs(step := (x - a * np.sin(x) - t) / (1 - a * np.cos(x))) > 1e-6:
        x = x - step
    return x


SMOOTH = {
    "iteration": kepler,
    "series": lambda t, a: 1 - (t - a) ** 2 / 6 if abs(t - a) < 1e-2 else np.sin(t - a) / (t - a),
    "cut off": lambda t, a: np.exp(-60 * t * a) if 60 * t * a < 30 else 0.0,
    "arms": lambda t, a: max(t - a, 0.0) + 1 if t < 0.8 else min(t, 2 * a),
    "table": lambda t, a: np.interp(t - a, np.linspace(-1, 1, 9), np.cos(np.arange(9))),
    "onset": lambda t, a: max(t - a, 0.0) ** 1.5,
    "removable": lambda t, a: np.expm1(t - a) / (t - a) * np.exp(-t * a),
    "distance": lambda t, a: (t - a) / np.sqrt((t - a) ** 2 + 1e-4),
    "bands": lambda t, a: np.sum(
        np.linalg.eigh(np.kron(np.eye(2), np.array([[t - a, 0.3], [0.3, a - t]])))[0][:2]
    ),
    "text": lambda t, a: max(t, a) * len("%.1f" % t),  # noqa: UP031
    "voigt": lambda t, a: special.wofz(t - a + 0.1j).real,
}


@pytest.mark.parametrize("name", SMOOTH)
def test_what_is_continuous_is_not_refused(name):
    check(lambda a: quad(SMOOTH[name], 0, 1, (a[0],), limit=200)[0], [0.62], order=1, tolerance=1e-3)


def test_a_state_at_a_kink(analyses):
    def tank(p, rtol):
        def rate(t, y):
            return [p[0] * (t < 1) - p[1] * max(y[0] - 0.2, 0.0) - y[0] * abs(y[0]) / (1 + y[0])]

        return solve_ivp(rate, (0, 4), [0.0], rtol=rtol, atol=rtol / 100).y[0, -1]

    p = np.array([1.0, 0.7])
    assert_allclose(grad(tank)(p, 1e-6), [slope(lambda p: tank(p, 1e-13), p, v) for v in np.eye(2)], 1e-4)


@pytest.mark.parametrize("n", [8, 40])
@pytest.mark.parametrize("end", [10, -10])
def test_controls_that_the_users_solver_steps_over(n, end):
    def f(u):
        return solve_ivp(lambda t, y: -0.1 * y + u[min(int(t / end * n), n - 1)], (0, end), [1.0]).y[0, -1]

    want = np.diff(10 * np.exp(-0.1 * (end - np.linspace(0, end, n + 1))))
    assert_allclose(grad(f)(np.zeros(n)), want, 1e-3)
    assert adjoint.jvp(f, (np.zeros(n),), (np.eye(n)[3],))[1] == pytest.approx(want[3], 1e-3)


def test_switches_at_the_output_times_at_second_order():
    def f(u):
        rate = lambda t, y: -u[np.searchsorted([1.0, 2.0], t)] * y  # noqa: E731
        return solve_ivp(rate, (0, 3), [1.0], t_eval=[1, 2, 3], rtol=1e-7, atol=1e-9).y.sum()

    u = np.array([0.3, 0.0, 0.5])
    assert_allclose(hessian(f)(u), hessian(lambda u: np.exp(-np.cumsum(u)).sum())(u), 1e-5)


@pytest.mark.parametrize("n", [1, 20])
def test_a_small_pulse_that_the_user_has_pointed_out(n):
    def rate(t, y, dose, when):
        return -0.01 * y + np.sum(dose) * np.exp(-(((t - when) / 0.05) ** 2))

    def by_tcrit(dose):
        return odeint(rate, [100.0], [0, 50, 100], (dose, 50), tcrit=[50, 100], tfirst=True)[-1, 0]

    def by_first_step(dose):
        return solve_ivp(rate, (49, 100), [100.0], args=(dose, 50), first_step=1.0, rtol=1e-8).y[0, -1]

    for f in (by_tcrit, by_first_step):
        assert_allclose(grad(f)(np.ones(n) / n), 0.05 * np.sqrt(np.pi) * np.exp(-0.5), 1e-4)


@pytest.mark.parametrize("end", [1, np.inf])
def test_a_peak_that_only_the_value_has_led_quad_to(end):
    def area(a):
        return quad(
            lambda t: np.sin(60 * t) ** 2 * np.exp(-5 * t) + a * np.exp(-(((t - 0.32) / 1e-3) ** 2)),
            0,
            end,
            limit=500,
        )[0]

    assert grad(area)(1.0) == pytest.approx(1e-3 * np.sqrt(np.pi))


def test_the_integrand_at_a_limit_that_moves():
    assert grad(lambda b: quad(lambda t: t if t < 1.5 else 0.0, 0, b)[0])(1.5) == pytest.approx(1.5)
    assert grad(lambda b: quad(lambda t: t if t < b else 0.0, 0, b)[0])(1.5) == pytest.approx(1.5)
    undefined = grad(lambda a: quad(lambda t: math.sin(t - a) / (t - a), a, 4)[0])
    assert undefined(1.3) == pytest.approx(-math.sin(2.7) / 2.7)


def test_a_singularity_that_moves():
    for operator in (grad, jacfwd):
        with pytest.raises(adjoint.AdjointError, match="singularity"):
            operator(lambda a: quad(lambda t: np.log((t - a) ** 2), 0, 1, points=[a])[0])(0.7)


ODD_CALLS = {
    "reversed complex": lambda x: quad(lambda t: np.exp(1j * x[0] * t), 2.0, x[1], complex_func=True)[0].real,
    "empty complex": lambda x: (
        x[0] + quad(lambda t: np.exp(1j * x[0] * t), 0.0, 0.0, complex_func=True)[0].real
    ),
    "empty": lambda x: quad(lambda t: np.exp(x[0] * t), 2.0, x[1])[0],
    "cauchy": lambda x: quad(lambda t: np.exp(x[0] * t), -1, 1, weight="cauchy", wvar=0.2)[0],
    "fourier": lambda x: quad(lambda t: 1 / (x[0] + t * t), 0, np.inf, weight="cos", wvar=1, epsabs=1e-11)[0],
    "one rate": lambda x: solve_ivp(lambda t, y: x[0] * t, (0, x[1]), [1.0, 2.0]).y[:, -1],
    "list of args": lambda x: optimize.fixed_point(
        lambda z, a, b: np.sqrt(a / (z + b)), 1.0, args=[x[0], 3.0]
    ),
    "array of args": lambda x: optimize.newton(lambda z, a, b: z**3 - a * z - b, 2.0, args=x, tol=1e-13),
}


@pytest.mark.parametrize("name", ODD_CALLS)
def test_less_usual_calls(name):
    check(ODD_CALLS[name], [1.3, 1.1 if name == "reversed complex" else 2.0], tolerance=1e-4)


@pytest.mark.parametrize("digits", [7, 14])
def test_small_steps_that_add_up(digits):
    def f(k):
        return solve_ivp(lambda t, y: -np.round(k * y, digits), (0, 0.1), [1.0]).y[0, -1]

    with pytest.raises(adjoint.AdjointError, match="jumps"):
        grad(f)(0.3)


def turning(x):
    return np.array([[4 + np.cos(x), np.sin(x), 0.1], [np.sin(x), 4 - np.cos(x), 0.2], [0.1, 0.2, 7]])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "vectors", [lambda a: np.linalg.eigh(a)[1], lambda a: np.linalg.svd(a)[0], lambda a: linalg.eigh(a)[1]]
)
def test_eigenvectors_that_change_sign(vectors):
    def area(a, power):
        return quad(lambda x: np.sum(vectors(turning(x + a))[:2] ** power), 0, 5, epsabs=1e-4)[0]

    def height(x, power):
        return np.sum(vectors(turning(x))[:2] ** power)

    assert grad(area)(0.3, 4) == pytest.approx(height(5.3, 4) - height(0.3, 4))
    try:
        assert grad(area)(0.3, 1) == pytest.approx(height(5.3, 1) - height(0.3, 1))
    except adjoint.AdjointError as error:  # whether a sign changes is up to LAPACK
        assert "jumps" in str(error)


def square(x):
    return np.array([[np.cos(x), 2 + np.sin(x)], [np.sin(x) + 0.2, np.cos(2 * x) - 3]])


FACTORISED = {
    "q": lambda x: np.linalg.qr(square(x))[0][1, 0],
    "r": lambda x: np.linalg.qr(square(x), "r")[0, 0],
    "scipy's q": lambda x: linalg.qr(square(x))[0][1, 0],
    "pivot": lambda x: linalg.lu_factor(square(x))[0][0, 0],
    "roots": lambda x: np.roots([1, np.cos(x), -1])[0].real,
    "right vector": lambda x: np.linalg.svd(np.array([[2, 0.1], [0.1, np.cos(x)]]))[2][1, 1],
    "offset": lambda x: 1e9 + np.linalg.eigh(turning(x))[1][0, 0],
    "beside steeper gaps": lambda x: (
        1e3 * np.linalg.eigh(turning(9 * x))[0][0] + linalg.qr(square(x))[0][1, 0]
    ),
}
UNAFFECTED = {
    "r": lambda x: np.linalg.qr(square(x))[1][0, 0] ** 2,
    "pivot": lambda x: linalg.lu_solve(linalg.lu_factor(square(x / 5)), np.ones(2))[0],
    "roots": lambda x: np.sum(np.roots([1, np.cos(x), -1]).real ** 2),
    "repeated": lambda x: np.linalg.eigh(np.kron(turning(x), np.eye(2)))[0][0],
}


def swept(height):
    return grad(lambda a: quad(lambda x: height(x + a), 0, 5, epsrel=1e-4, limit=200)[0])(0.3)


@pytest.mark.parametrize("name", FACTORISED)
def test_a_choice_that_a_factorisation_makes(name):
    height = FACTORISED[name]
    try:
        assert swept(height) == pytest.approx(height(5.3) - height(0.3), 1e-4)
    except adjoint.AdjointError as error:  # whether it changes is up to LAPACK
        assert "jumps" in str(error)


@pytest.mark.parametrize("name", UNAFFECTED)
def test_a_choice_that_has_no_effect(name):
    height = UNAFFECTED[name]
    assert swept(height) == pytest.approx(height(5.3) - height(0.3), 1e-4)


def test_steps_that_the_user_has_given():
    def f(x):
        result = solve_ivp(lambda t, y: -x[0] * y, (x[1], x[2]), [1.0], first_step=0.01, max_step=0.05)
        return result.y[0, 3] + result.t[4] + result.y[0, -1]

    check(f, [0.7, 0.1, 0.53], order=1)
