"""Callbacks with a kink that moves with the differentiated values."""

import numpy as np
import pytest
from scipy import special
from scipy.integrate import odeint, quad, solve_ivp

import adjoint

RAMPS = {
    "max": lambda t, k: max(t - k, 0.0),
    "sorted": lambda t, k: sorted([t - k, 0.0])[1],
    "maximum": lambda t, k: np.maximum(0.0, t - k),
    "abs": lambda t, k: (abs(t - k) + t - k) / 2,
    "clip": lambda t, k: np.clip(t, k, 9) - k,
    "np.max": lambda t, k: np.max(np.array([t, k])) - k,
    "interp": lambda t, k: np.interp(t - k, [-1, 0, 1], [0, 0, 1]),
    "norm": lambda t, k: (np.linalg.norm(np.array([t - k]), 1) + t - k) / 2,
    "hypot": lambda t, k: (np.hypot(t - k, 0) + t - k) / 2,
    "if": lambda t, k: t - k if t > k else 0.0,
}
SOLVERS = {
    "quad": lambda f, k: quad(f, 0, 1, (k,))[0],
    "solve_ivp": lambda f, k: solve_ivp(lambda t, y: [f(t, k)], (0, 1), [0], rtol=1e-8, atol=1e-10).y[0, -1],
    "odeint": lambda f, k: odeint(lambda y, t: f(t, k), 0, [0, 1])[-1, 0],
}


@pytest.mark.parametrize(
    ("solver", "ramp"), [*(("quad", ramp) for ramp in RAMPS), ("solve_ivp", "maximum"), ("odeint", "max")]
)
def test_two_derivatives_are_accurate(solver, ramp):
    def area(k):
        return SOLVERS[solver](RAMPS[ramp], k)

    assert adjoint.grad(area)(0.4001) == pytest.approx(-0.5999, abs=1e-10 if solver == "quad" else 1e-6)
    for second in (adjoint.hessian(area), adjoint.grad(adjoint.grad(area)))[: 1 + (ramp in ("max", "hypot"))]:
        if ramp != "hypot":
            assert second(0.4) == pytest.approx(1, 1e-6)
            continue
        with pytest.raises(adjoint.AdjointError, match="kink") as caught:
            second(0.4)
        assert __file__ in str(caught.value)


def test_kinks_in_an_infinite_or_reversed_range():
    def price(k):
        return quad(lambda x: max(x - k, 0) * np.exp(-x * x / 2), -np.inf, np.inf)[0] / np.sqrt(2 * np.pi)

    def distances(k):
        return quad(lambda t: np.sum(np.abs(t - k)), 1, 0, limit=200, epsabs=1e-4)[0]

    assert adjoint.grad(price)(0.4) == pytest.approx(-special.ndtr(-0.4), abs=1e-9)
    for k in (np.array([0.4001, 0.41]), np.r_[0.4001, np.arange(2.0, 20)]):
        np.testing.assert_allclose(adjoint.grad(distances)(k), 1 - 2 * np.minimum(k, 1), atol=1e-9)


def test_a_second_derivative_needs_only_a_continuous_first():
    assert adjoint.hessian(lambda k: quad(lambda t: max(t - k, 0) ** 2, 0, 1)[0])(0.4) == pytest.approx(1.2)
    fixed = adjoint.hessian(lambda k: quad(lambda t: abs(k * k * (t - 0.5)) + k * (t < 0.25), 0, 1)[0])
    assert fixed(0.4) == pytest.approx(0.5)


@pytest.mark.parametrize(
    "step",
    [lambda t, k: (t - k) % 1, lambda t, k: (t - k) / abs(t - k), lambda t, k: np.arctan2(t - k, -1.0)],
)
def test_jumps_that_no_comparison_makes(step):
    assert adjoint.grad(lambda k: quad(step, 0, 0.9, (k,))[0])(0.3) == pytest.approx(
        step(0, 0.3) - step(0.9, 0.3)
    )


@pytest.mark.parametrize(
    ("solver", "ramp"),
    [
        ("quad", lambda t, k: np.sqrt((t - k) ** 2)),
        ("quad", lambda t, k: np.arccos(np.cos(t - k))),
        ("odeint", lambda t, k: ((t - k) * (t - k)) ** 0.5),
    ],
)
def test_the_kink_of_a_root_stops_a_second_derivative(solver, ramp):
    with pytest.raises(adjoint.AdjointError, match="kink"):
        adjoint.hessian(lambda k: SOLVERS[solver](ramp, k))(0.3)


def test_the_pieces_between_named_points_are_searched():
    def area(k, is_hat):
        def pulse(t):
            return max(0.005 - abs(t - k - 0.005), 0) * t if is_hat else t * (k < t < k + 0.01)

        return quad(pulse, 0, 1, points=[k, k + 0.01])[0]

    assert adjoint.grad(area)(0.31, True) == pytest.approx(0.005**2)
    assert adjoint.grad(area)(0.31, False) == pytest.approx(0.01)


def test_smooth_roots_and_quotients_pass():
    curvature = adjoint.hessian(lambda k: SOLVERS["quad"](lambda t, k: np.sqrt((t - k) ** 2 + 0.01), k))
    assert curvature(0.3) == pytest.approx(0.7 / 0.5**0.5 + 0.3 / 0.1**0.5)
    slope = adjoint.grad(lambda k: SOLVERS["quad"](lambda t, k: (t - k) / (1 + abs(t - k)), k))
    assert slope(0.3) == pytest.approx(-0.7 / 1.7 - 0.3 / 1.3)
