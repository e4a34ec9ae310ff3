"""Events, jumps that move and `quad_vec`, against the derivatives of closed forms."""

import os

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import odeint, quad, quad_vec, solve_ivp

import adjoint
from adjoint import grad, hessian, jacfwd, jacrev
from adjoint.adapters.solvers import sensitivities

TIGHT = {"rtol": 1e-9, "atol": 1e-11}
EVERY = bool(os.environ.get("ADJOINT_ALL_TESTS"))
slow = pytest.mark.skipif(not EVERY, reason="it runs with ADJOINT_ALL_TESTS")


def event(function, terminal=True, direction=0):
    function.terminal, function.direction = terminal, direction
    return function


def bounces(p):
    """The time and speed of the third landing."""
    height, g, restitution = p
    t, y = 0.0, [height, 0.0]
    for _ in range(3):
        ground = event(lambda t, y: y[0], direction=-1)
        flight = solve_ivp(lambda t, y: [y[1], -g], (t, t + 9), y, events=ground, **TIGHT)
        t, y = flight.t[-1], flight.y[:, -1] * np.array([1, -restitution])
    return np.array([t, y[1]])


def bounces_exactly(p):
    height, g, e = p
    return np.array([np.sqrt(2 * height / g) * (1 + 2 * e + 2 * e**2), e**3 * np.sqrt(2 * g * height)])


def passes(p):
    """An oscillator passes a level, and a clock strikes. The second function ends the solve at its second zero."""
    functions = [
        lambda t, y, w: y[0] - p[1],
        event(lambda t, y, w: np.sin(t - p[2]), 2),
        lambda t, y, w: y[0] - 9,
    ]
    found = solve_ivp(
        lambda t, y, w: [w * y[1], -w * y[0]],
        (0, 9),
        [1, 0],
        t_eval=[1, 8],
        events=functions,
        args=p[:1],
        **TIGHT,
    )
    return np.concatenate([found.t_events[0], found.y_events[0][:, 1], found.y_events[1][:, 0], found.y[0]])


def passes_exactly(p):
    w, angle = p[0], np.arccos(p[1])
    times = np.array([p[2], p[2] + np.pi, 1])
    return np.concatenate(
        [np.array([angle / w, (2 * np.pi - angle) / w, -np.sin(angle), np.sin(angle)]), np.cos(w * times)]
    )


def infusion(p):
    def rate(y, t):
        return (5 / p[1] if p[0] < t < p[0] + p[1] else 0.0) - p[2] * y

    return odeint(rate, 0.0, [0, 0.2, 1, 4], **TIGHT)[2:, 0]


def infusion_exactly(p):
    lag, length, k = p
    return (
        5 / length / k * np.array([1 - np.exp(k * (lag - 1)), np.expm1(k * length) * np.exp(k * (lag - 4))])
    )


def threshold(p):
    """It grows until it reaches a level, and then more slowly. It is also solved back from there."""

    def rate(t, y):
        return np.where(y < p[0], p[1], p[2]) * y

    ahead = solve_ivp(rate, (0, 2), [1.0], **TIGHT).y[0, -1]
    return np.array([ahead, solve_ivp(rate, (2, 0), [4.0], "DOP853", **TIGHT).y[0, -1]])


def threshold_exactly(p):
    level, fast, slow = p
    return level * np.exp(
        np.array([slow * (2 - np.log(level) / fast), fast * (np.log(4 / level) / slow - 2)])
    )


def tank(p):
    """The event is where the right-hand side jumps, and the solution would slide."""

    def rate(t, y):
        return [-p[1] if y[0] > 0 else 1.0, y[0] * p[2]]

    found = solve_ivp(rate, (0, 9), [p[0], 0], events=event(lambda t, y: y[0]), **TIGHT)
    return np.array([found.t_events[0][0], found.y_events[0][0, 1]])


def in_two_calls(p):
    def rate(t, y):
        return p[1] * (t >= p[0]) - p[2] * y

    y = solve_ivp(rate, (0, p[0]), [1.0], **TIGHT).y[:, -1]
    return np.concatenate([y, solve_ivp(rate, (p[0], 2), y, **TIGHT).y[:, -1]])


def in_two_calls_exactly(p):
    lag, gain, k = p
    return np.array([np.exp(-k * lag), np.exp(-2 * k) - gain / k * np.expm1(k * (lag - 2))])


def ramp(p):
    """Only the second derivative has a term for this kink."""
    return solve_ivp(lambda t, y: [p[1], p[2] * np.maximum(y[0] - p[0], 0)], (0, 1), [0, 0], **TIGHT).y[:, -1]


def moments(p):
    def integrand(x, scale):
        return np.array([[1.0, x], [x * x, 0.0]]) * scale * (x > p[0])

    return quad_vec(integrand, p[1], 0, args=(p[2],))[0].ravel()[:3]


def decays(p):
    return quad_vec(lambda x: np.exp(-p[0] * np.arange(1, 31) * x) * p[2], p[1], np.inf)[0]


MODELS = {
    "bounces": (bounces, bounces_exactly, [3.0, 9.8, 0.7]),
    "passes": (passes, passes_exactly, [1.7, 0.3, 0.4]),
    "infusion": (infusion, infusion_exactly, [0.5, 1.5, 0.4]),
    "threshold": (threshold, threshold_exactly, [2.0, 0.9, 0.6]),
    "tank": (tank, lambda p: np.array([p[0] / p[1], p[2] * p[0] ** 2 / p[1] / 2]), [2.0, 0.7, 1.3]),
    "two calls": (in_two_calls, in_two_calls_exactly, [0.5, 2.0, 0.4]),
    "ramp": (ramp, lambda p: np.array([p[1], p[2] * (p[1] - p[0]) ** 2 / p[1] / 2]), [0.3, 1.1, 2.0]),
    "moments": (
        moments,
        lambda p: p[2] * (p[0] ** np.r_[1:4] - p[1] ** np.r_[1:4]) / np.r_[1:4],
        [0.3, 1.2, 2.0],
    ),
    "decays": (
        decays,
        lambda p: p[2] * np.exp(-p[0] * p[1] * np.r_[1:31]) / (p[0] * np.r_[1:31]),
        [1.1, 0.1, 2.0],
    ),
}


def assert_close(got, want, tolerance=1e-6):
    assert_allclose(got, want, tolerance, tolerance * np.max(np.abs(want)))


@pytest.mark.parametrize("name", MODELS)
def test_first_and_second_derivatives(name):
    f, exact, p = MODELS[name]
    value, tangent = adjoint.jvp(f, (p := np.array(p),), (v := np.array([0.3, -1, 0.7]),))
    assert_allclose(value, f(p), 0)
    assert_close(tangent, jacfwd(exact)(p) @ v)
    assert_close(jacrev(f)(p), jacfwd(exact)(p))

    def loss(f):
        return lambda p: np.sum(f(p) ** 2)

    if EVERY or name in ("tank", "ramp"):
        assert_close(hessian(loss(f))(p), want := hessian(loss(exact))(p), 1e-5)
    if EVERY:
        assert_close(adjoint.vjp(grad(loss(f)), p)[1](v)[0], want @ v, 1e-5)


def test_a_jump_that_moves_only_for_the_outer_derivative():
    def end(k, lag):
        return solve_ivp(lambda t, y: -k * y * (t > lag), (0, 1), [1.0], **TIGHT).y[0, -1]

    assert grad(grad(end), 1)(2.0, 0.25) == pytest.approx((1 - 1.5) * np.exp(-1.5), 1e-6)


@slow
def test_a_third_derivative():
    def area(a):
        return quad(lambda t: a * np.sin(t) * (t < a * a), 0, 1)[0]

    assert grad(grad(grad(area)))(0.7) == pytest.approx(
        grad(grad(grad(lambda a: a - a * np.cos(a * a))))(0.7)
    )


def test_a_dense_solution_with_a_jump_and_an_event():
    def f(p):
        full = event(lambda t, y: y[0] - 1)
        found = solve_ivp(
            lambda t, y: [p[1] * (t > p[0])], (0, 9), [0], events=full, dense_output=True, **TIGHT
        )
        return found.sol(found.t[-1] * np.array([0.1, 0.8]))[0]

    assert_close(jacrev(f)(np.array([0.5, 2.0])), [[0, 0], [-0.4, -0.1]])


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_units(unit):
    def f(p):
        def rate(t, y):
            return unit * (t > p[0]) - y * np.where(y > p[1], 0.5, 0.0)

        return solve_ivp(
            rate, (0, 3), [0.0], events=lambda t, y: y[0] - p[2], rtol=1e-9, atol=1e-11 * unit
        ).t_events[0][0]

    assert_close(grad(f)(np.array([0.5, 0.4 * unit, unit])) * [1, unit, unit], [1, -0.25, 2])


def test_an_event_in_a_stiff_solve():
    def f(p):
        level = event(lambda t, y: y[1] - p[1])
        return solve_ivp(
            lambda t, y: [-p[0] * y[0], 1e7 * (y[0] - y[1])], (0, 9), [1, 1], "BDF", events=level, rtol=1e-6
        ).t[-1]

    assert_close(grad(f)(np.array([2.0, 0.5])), [np.log(0.5) / 4, -1], 1e-4)


@pytest.mark.parametrize("terminal", [3, pytest.param(False, marks=slow)])
def test_an_event_in_a_spike_at_the_default_tolerance(terminal):
    """The solve for the derivative reaches each spike at another time. The slope is from tight differences."""

    def third_zero(mu):
        def rate(t, y):
            return [y[1], mu * (1 - y[0] ** 2) * y[1] - y[0]]

        zero = event(lambda t, y: y[0], terminal)
        return solve_ivp(rate, (0, 90), [2, 0], "LSODA", events=zero).t_events[0][2]

    assert grad(third_zero)(30.0) == pytest.approx(2.3923, 0.02)


def test_a_terminal_event_stays_terminal_once_the_function_is_compiled():
    def f(speed):
        def arrival(t, y):
            return y[0] - 1

        arrival.terminal = True
        return solve_ivp(lambda t, y: [speed], (0, 9), [0], events=arrival).t[-1]

    both = adjoint.value_and_grad(f)
    assert_close([both(2.0) for _ in range(4)], [(0.5, -0.25)] * 4)


def test_a_state_that_comes_to_rest():
    def f(p):
        return solve_ivp(lambda t, y: [-p[1] * (y[0] > 0), y[0]], (0, 9), [p[0], 0], **TIGHT).y[:, -1]

    assert_close(jacrev(f)(np.array([2.0, 0.5])), [[0, 0], [4, -8]])


@slow
def test_a_jump_in_the_outer_variable_of_a_double_integral():
    area = grad(lambda a: quad(lambda x: quad(lambda y: y * (x < a), 0, 1)[0], 0, 1, epsabs=1e-3)[0])
    assert area(0.3) == pytest.approx(0.5)


def thrown(function):
    return solve_ivp(lambda t, y: [y[1], -2], (0, 2), [0, 2], events=function, max_step=0.25, first_step=0.25)


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda a: thrown(lambda t, y: y[0] - a + 1e-9).t_events[0][0], "only touches"),
        (lambda a: thrown(lambda t, y: 1.0 if t > a / 3 else -1.0).y_events[0][0, 0], "or jumps"),
        (lambda a: thrown(lambda t, y: t - a / 3 + (t > a / 4)).t_events[0][0], "or jumps"),
        (lambda a: solve_ivp(lambda t, y: -np.sign(y), (0, 1.001), [a]).y[0, -1], "slides"),
        (lambda a: quad(lambda t: 1.0 * (t > a) + (t > a * a), 0, 2)[0], "switch at once"),
        (lambda a: quad(lambda t: 1.0 * (t > a) + (t > 1), 0, 3)[0], "switch at once"),
        (lambda a: quad(lambda t: t > a, 0, 3, weight="cos", wvar=1, limit=200, epsabs=1e-3)[0], "jumps"),
        (lambda a: quad_vec(lambda t: np.sin(99 * a * t), 0, 9, limit=2)[0], "`quad_vec` did not converge"),
        (lambda a: quad_vec(lambda t: a * t, 0, 1)[1], "error estimate"),
    ],
)
def test_refusals(f, message):
    for derivative in (grad(f), lambda a: adjoint.jvp(f, (a,), (1.0,))):
        with pytest.raises(adjoint.AdjointError, match=message) as caught:
            derivative(1.0)
        assert __file__ in str(caught.value)


def test_an_event_whose_time_is_not_used_need_not_have_one():
    def f(a):
        found = solve_ivp(lambda t, y: [a], (0, 2), [0], events=lambda t, y: 1.0 if t > a else -1.0)
        return found.y[0, -1] * len(found.t_events[0])

    assert grad(f)(0.7) == pytest.approx(2)


def test_an_oscillation_that_has_drifted_in_phase(monkeypatch):
    """At the default tolerances, the solution is off by a third of its peak at the end."""

    def f(p, **tolerances):
        def rate(t, z):
            return [p[0] * z[0] - p[1] * z[0] * z[1], p[3] * z[0] * z[1] - p[2] * z[1] + p[4:].sum()]

        return np.mean(solve_ivp(rate, [0, 15], [10, 5], t_eval=np.linspace(0, 15, 100), **tolerances).y ** 2)

    p = np.array([1.5, 1, 3, 1])
    assert_allclose(forward := grad(f)(p), grad(f)(p, **TIGHT), atol=1)  # out of phase, it is off by 44
    monkeypatch.setattr(sensitivities, "CALLS_PER_RESTART", 0)  # so that the adjoint equation is the cheaper
    assert_allclose(grad(f)(np.r_[p, np.zeros(2000)])[:4], forward, rtol=0.02)
    monkeypatch.setenv("ADJOINT_ANALYSES", "0")
    assert_allclose(grad(f)(np.r_[p, np.zeros(2000)])[:4], forward, rtol=0.02)


def test_the_last_column_by_reverse_over_reverse():
    """The other columns have no derivative, and their cotangents are zeros that do not move."""

    def f(powers):
        def warming(t, y):
            return powers[np.searchsorted([1.0], t)] - y

        return solve_ivp(warming, (0, 2), [0.0], rtol=1e-9, atol=1e-10).y[0, -1] ** 2

    weights, x = (1 - np.exp(-1)) * np.array([np.exp(-1), 1]), np.array([1.0, 2.0])
    assert_allclose(grad(lambda x: grad(f)(x)[0])(x), 2 * weights[0] * weights, 1e-6)
