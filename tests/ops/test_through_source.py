"""Installed functions that have no rule are differentiated through their source."""

import numpy as np
import pytest
from scipy import integrate, optimize
from scipy.spatial import distance

import adjoint
from adjoint.ops.registry import rule_for

X = np.array([0.3, 0.9, 1.4, 2.2, 2.5, 3.1, 3.4])
Y = np.array([1.2, -0.4, 0.7, 0.1, 1.9, -1.1, 0.6])

CALLS = {
    "simpson": lambda y: integrate.simpson(y * y, dx=0.3),
    "simpson-even": lambda y: integrate.simpson(y[1:] ** 2, x=X[1:]),
    "simpson-points": lambda x: integrate.simpson(Y, x=x),
    "cosine": lambda u: distance.cosine(u, Y),
    "cosine-both": lambda u: distance.cosine(u, u * Y),
    "cosine-weights": lambda w: distance.cosine(X, Y, w),
}


def gradient(f, mode):
    if mode == "reverse":
        return adjoint.grad(f)(X)
    return np.array([adjoint.jvp(f, (X,), (step,))[1] for step in np.eye(len(X))])


@pytest.mark.parametrize("function", [optimize.rosen, integrate.simpson, distance.cosine])
def test_there_is_no_rule(function):
    assert rule_for(function) is None


@pytest.mark.parametrize("mode", ["reverse", "forward"])
def test_rosen(mode):
    np.testing.assert_allclose(gradient(optimize.rosen, mode), optimize.rosen_der(X), rtol=1e-12)


@pytest.mark.parametrize("mode", ["reverse", "forward"])
@pytest.mark.parametrize("name", CALLS)
def test_against_finite_differences(name, mode):
    f = CALLS[name]
    want = [(f(X + step) - f(X - step)) / 2e-6 for step in 1e-6 * np.eye(len(X))]
    np.testing.assert_allclose(gradient(f, mode), want, rtol=1e-6, atol=1e-8)
