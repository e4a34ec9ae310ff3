"""The compiled forms of a callback's derivatives, and the ways in which their equations are solved."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, linalg
from scipy.integrate import odeint, quad, solve_ivp

import adjoint
from adjoint.adapters.solvers import compiled_rates, native_rates, sensitivities, stepping
from adjoint.adapters.solvers.integrands import Integrand
from adjoint.adapters.solvers.rates import Rate
from adjoint.driver import tiers
from adjoint.driver.settings import Settings
from adjoint.dynamic.forward import Forward
from adjoint.dynamic.reachable_state import ReachableState


def written(t, y, p):
    s, i, r = y
    dy = np.zeros_like(y)
    dy[:2] = -p[0] * s * i, p[0] * s * i
    dy[1] += max(r, 0)
    dy[-1] = p[1] * i if t < 3 else 0
    return dy


def joined(t, y, p):
    if t < 0.5:
        return np.array([y[1], -p[0] * y[0], 0])
    return np.concatenate([p * y[:2] ** 2 / np.sum(y), [math.sin(t)]])


@pytest.mark.parametrize(
    ("rate", "is_scalar"),
    [
        (written, True),
        (joined, True),
        (lambda t, y, p: (lambda t, y, a, b: [a * y[1], b * t, y[0] ** 2])(t, y, *p), True),
        (lambda t, y, p: [p[0] * y[0], np.sqrt(y[2] * y[1]), 1], True),
        (lambda t, y, p: [p[0] * y[k] * y[0] for k in range(3)], False),
    ],
)
def test_each_form_agrees_with_the_general_translation(rate, is_scalar):
    p, y, calls = np.array([0.4, 0.7]), np.array([1.0, 0.5, 0.3]), Forward(Settings(), None)
    calls.store.set_active(p)
    integrand = Integrand(rate, (p,), ReachableState(rate), 1, (3,), 3, y.dtype, (0.0, y), 1)
    callback, directions = Rate(integrand, calls).callback, np.array([[1.0, 0], [0.3, -2]])
    tangents, cotangent = np.cos(np.arange(6.0)).reshape(2, 3), np.array([1, -2, 0.5])
    by_state, by_parameters = adjoint.jacfwd(lambda y, p: np.array(rate(1.0, y, p)), (0, 1))(y, p)
    want = np.append(rate(1.0, y, p), tangents @ by_state.T + directions @ by_parameters.T)

    scalar = compiled_rates.partials(integrand, callback, directions, None)
    assert bool(scalar) == is_scalar
    for rhs in filter(None, [scalar, compiled_rates.tangents(integrand, callback, directions)]):
        assert_allclose(rhs(1.0, np.append(y, tangents)), want, 1e-13, 1e-15)
    pulled = compiled_rates.pullback(integrand, callback)(1.0, y, cotangent.copy())
    assert_allclose(pulled, np.append(cotangent @ by_state, cotangent @ by_parameters), 1e-13, 1e-15)


def test_an_infinite_slope_by_a_state_that_does_not_move():
    def f(k):
        return odeint(lambda y, t: [np.sqrt(y[1]) - k * y[0], 0], [1, 0], [0, 1])[-1, 0]

    assert adjoint.grad(f)(0.5) == pytest.approx(-np.exp(-0.5))


@pytest.mark.parametrize("is_adjoint", [False, True])
def test_a_large_stiff_system_gets_a_banded_jacobian(is_adjoint, monkeypatch):
    n, reports = 110, []
    a = 1e4 * (np.eye(n, k=1) - 3 * np.eye(n) + 2 * np.eye(n, k=-2))
    start = np.sin(np.arange(n) / 9)

    def reporting(*args, **kwargs):
        found, report = odeint(*args, **kwargs)
        reports.append((kwargs["ml"] + kwargs["mu"], report["nst"][-1]))
        return found, report

    monkeypatch.setattr(integrate, "odeint", reporting)
    monkeypatch.setattr(stepping.Stepper, "_by_method", None)
    monkeypatch.setattr(
        sensitivities.Sensitivities, "cost", lambda _, count: 1 + 99 * is_adjoint * (count == 1)
    )

    def f(k):
        return solve_ivp(
            lambda t, y: a @ y - k * y + start, (0, 1), start, "LSODA", [1], rtol=1e-6, atol=1e-12
        ).y.sum()

    inverse = linalg.inv(a - 2 * np.eye(n))
    assert adjoint.grad(f)(2.0) == pytest.approx(-np.sum(inverse @ inverse @ start), 1e-4)
    assert len(reports) > is_adjoint and all(width == 3 and steps < 2000 for width, steps in reports)


def test_a_derivative_inside_odeint_leaves_that_undisturbed():
    slope = adjoint.grad(
        lambda k: solve_ivp(lambda t, y: -k * y, (0, 1), [1.0], "DOP853", rtol=1e-9).y[0, -1]
    )
    area = odeint(lambda y, t: slope(t + 1.0), 0.0, [0, 0.01], rtol=1e-5)[-1, 0]
    assert area == pytest.approx(np.exp(-1.01) - np.exp(-1), 1e-4)


@pytest.fixture
def native_calls(monkeypatch):
    """Every right-hand side goes native at once. It gives what each native call has said of its result."""
    pytest.importorskip("numba")
    from adjoint.backends.numba.repeated import Repeated

    bind, outcomes = Repeated.bind, []

    def noting(*given):
        call = bind(*given)
        return lambda *point: outcomes.append(call(*point)) or outcomes[-1]

    monkeypatch.setattr(Repeated, "bind", noting)
    monkeypatch.setattr(native_rates.Native, "is_due", lambda *_: True)
    return outcomes


def rate_of(function, p, y):
    calls = Forward(Settings(may_go_native=True), None)
    calls.store.set_active(p)
    return Rate(
        Integrand(function, (p,), ReachableState(function), 1, y.shape, y.size, y.dtype, (0.0, y), 1), calls
    )


@pytest.mark.parametrize(
    ("rate", "count"),
    [
        (written, 2),
        (lambda t, y, p: [p[0] * y[k] * np.sum(y) + t for k in range(3)], 2),
        (lambda t, y, p: p[1] * np.roll(y, 1) / y, 1),
    ],
)
def test_native_tangents_agree_with_the_general_translation(rate, count, native_calls):
    p, y = np.array([0.4, 0.7]), np.array([1.0, 0.5, 0.3])
    directions, tangents = (
        np.array([[0.3, -2], [1, 0]])[:count],
        np.cos(np.arange(3.0 * count)).reshape(-1, 3),
    )
    by_state, by_parameters = adjoint.jacfwd(lambda y, p: np.array(rate(1.0, y, p)), (0, 1))(y, p)
    want = np.append(rate(1.0, y, p), tangents @ by_state.T + directions @ by_parameters.T)
    rhs, z = rate_of(rate, p, y).forward(directions), np.append(y, tangents)
    assert_allclose(rhs(1.0, z), want, 1e-13, 1e-15)
    assert_allclose(rhs(1.0, z.repeat(2)[::2]), want, 1e-13, 1e-15)
    assert native_calls == [True]


def test_native_code_leaves_an_infinite_slope_to_python(native_calls):
    rhs = rate_of(lambda t, y, p: [p[0] * np.sqrt(y[0])], np.array([3.0]), np.ones(1)).forward(
        np.ones((1, 1))
    )
    with np.errstate(all="ignore"):
        assert [rhs(0.0, np.array(z)).tolist() for z in ([4.0, 2], [0.0, 0])] == [[6, 3.5], [0, 0]]
    assert native_calls[:2] == [True, False]


@pytest.mark.parametrize("end", [1.0, -1.0])
def test_a_native_adjoint_equation(end, native_calls):
    a, start = np.sin(np.arange(144.0) ** 2).reshape(12, 12) / 3, np.cos(np.arange(12.0))

    def f(a):
        return solve_ivp(lambda t, y: a @ y, (0, end), start, rtol=1e-8, atol=1e-10).y[0, -1]

    want = end * linalg.expm_frechet(end * a.T, np.outer(np.eye(12)[0], start))[1]
    assert_allclose(adjoint.grad(f)(a), want, atol=1e-7)
    assert len(native_calls) > 50 and all(native_calls)


def test_a_right_hand_side_goes_native_once_its_solves_have_paid(monkeypatch):
    built = []
    monkeypatch.setattr(native_rates.Native, "build", lambda *_: built.append(len(found)))
    monkeypatch.setattr(tiers, "LEAST_PRICE", 10**6)
    monkeypatch.setattr(tiers, "PRICE_OF_AN_OPERATION", 0)
    monkeypatch.setattr(tiers, "import_numba", lambda: None)
    found, gradient = [], adjoint.grad(lambda k: odeint(lambda y, t: [-k * y[0]], [1.0], [0, 1])[-1, 0])
    for _ in range(12):
        found.append(gradient(0.5))
    assert len(built) == 1 and built[0] > 1
    assert_allclose(found, -np.exp(-0.5), 1e-6)


def bell(t, middle, width):
    return math.exp(-(((t - middle) / width) ** 2)) / width


@pytest.mark.parametrize(
    ("f", "want"),
    [
        (lambda p: quad(bell, -np.inf, p[0], (p[0] + p[1], 1.0))[0], [0, -np.exp(-0.49)]),
        (lambda p: quad(lambda t: p[0] * t + np.sin(p[1] * t), -1, 1)[0], [0, 0]),
        (lambda p: quad(lambda t: 1 / np.sqrt(p[0] + t), 0, 9)[0], [9.4**-0.5 - 0.4**-0.5, 0]),
        (lambda p: quad(lambda t, a: a * t, p[1], p[0], p[0])[0], [1.5 * 0.16 - 0.245, -0.28]),
    ],
)
def test_a_smooth_integral_is_compiled_with_its_function(f, want):
    gradient = adjoint.grad(f)
    for _ in range(3):
        assert_allclose(gradient(np.array([0.4, 0.7])), want, atol=1e-9)
    assert gradient.latest.reason is None and gradient.latest.dynamic is None


def test_a_compiled_integral_tells_a_parameter_from_a_constant_with_its_value():
    def f(a):
        constant = adjoint.stop_gradient(a)
        return quad(lambda t: a * constant**2 * t, 0, 1)[0]

    assert [adjoint.grad(f)(3.0) for _ in range(3)] == pytest.approx([4.5] * 3)
