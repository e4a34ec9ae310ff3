"""Calls of ODE solvers that are compiled with the function around them, and those that must not be."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import odeint, solve_ivp

import adjoint

TIGHT = {"rtol": 1e-9, "atol": 1e-11}
P = np.array([0.7, 2.0])


def is_compiled(derivative):
    return derivative.latest.reason is None and derivative.latest.dynamic is None


def decay(t, y, rate, scale):
    return [-rate * y[0]]


def spread(p):
    found = solve_ivp(decay, (0, 1), [p[1]], args=p, **TIGHT)
    return found.y[0, -1] * found.t[-1] if found.success and found.nfev else np.nan


def in_two_legs(p):
    y, rates = p[1], p.copy()
    for _ in range(2):
        y = odeint(lambda y, t: -rates[0] * y, y, [0, 0.5], **TIGHT)[-1, 0]
    rates[:] = 0  # the pullback must not see this
    return y


def with_a_fixed_switch(p):
    times = np.array([0.25, 1, 2])
    return solve_ivp(lambda t, y: -p[0] * y * (t < 1), (0, 2), p[1:], "DOP853", times, **TIGHT).y[0, 2]


@pytest.mark.parametrize("f", [spread, in_two_legs, with_a_fixed_switch])
def test_the_value_and_the_gradient(f):
    both = adjoint.value_and_grad(f)
    value, gradient = both(P)
    assert value == f(P) and is_compiled(both)
    assert_allclose(gradient, np.exp(-0.7) * np.array([-2, 1]), 1e-7)


def test_a_pullback_reads_what_the_solve_did():
    scale = np.ones(1)

    def rate(y, t, k):
        return -k * scale * y

    pullback = adjoint.vjp(lambda k: odeint(rate, [1.0], [0, 1], (k,), **TIGHT)[-1, 0], 0.7)[1]
    scale[0] = 5
    assert_allclose([pullback(1.0)[0], pullback(2.0)[0]], -np.exp(-0.7) * np.array([1, 2]), 1e-7)


@pytest.mark.parametrize("part", ["y", "t"])
def test_the_steps_that_the_solver_has_chosen(part):
    with pytest.raises(adjoint.AdjointError, match="steps that `solve_ivp` has chosen"):
        adjoint.grad(lambda k: solve_ivp(decay, (0, 9), [1.0], args=(k, 1))[part].mean())(0.7)


def test_a_solve_that_fails_after_one_that_did_not():
    gradient = adjoint.grad(lambda k: solve_ivp(lambda t, y: k * y * y, (0, 1), [1.0], rtol=1e-6).y[0, -1])
    assert gradient(0.5) == pytest.approx(4, 1e-4) and is_compiled(gradient)
    with pytest.raises(adjoint.AdjointError, match="did not converge"):
        gradient(2.0)


def test_a_jump_with_no_test_is_still_refused():
    def f(a):
        return odeint(lambda y, t: (t - a) / np.sqrt((t - a) ** 2), 0.0, [0, 1], rtol=1e-6)[-1, 0]

    with pytest.raises(adjoint.AdjointError, match="jumps at a place"):
        adjoint.grad(f)(0.3)
