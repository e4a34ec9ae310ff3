"""Checks a program against plain Python, and against finite differences."""

import copy

import numpy as np
from numpy.testing import assert_allclose

import adjoint

POINTS = [np.array([0.7, -1.2, 0.4, 1.9, -0.3]), np.array([-0.6, 0.2, 1.3, -1.1, 0.9, 0.5, 1.7])]


def difference(f, x, v):
    return (f(x + 1e-6 * v) - f(x - 1e-6 * v)) / 2e-6


def check(f, x, *rest, second=False):
    """The value, the effects on the other arguments, and the derivative in each mode."""

    def afresh(function):
        return lambda x: function(x.copy(), *copy.deepcopy(rest))

    v, df = np.cos(np.arange(len(x))), adjoint.value_and_grad(f)
    theirs, ours = copy.deepcopy(rest), copy.deepcopy(rest)
    value, gradient = df(x.copy(), *ours)
    assert_allclose(value, f(x.copy(), *theirs), rtol=1e-12)
    assert repr(ours) == repr(theirs)
    expected = difference(afresh(f), x, v)
    assert_allclose(gradient @ v, expected, rtol=1e-5, atol=1e-7)
    tangent = adjoint.jvp(f, (x.copy(), *copy.deepcopy(rest)), (v, *[None] * len(rest)))[1]
    assert_allclose(tangent, gradient @ v, rtol=1e-9, atol=1e-12)
    if second:
        found = adjoint.jvp(adjoint.grad(f), (x.copy(), *copy.deepcopy(rest)), (v, *[None] * len(rest)))[1]
        assert_allclose(found, difference(lambda x: afresh(df)(x)[1], x, v), rtol=1e-4, atol=1e-6)
    return df
