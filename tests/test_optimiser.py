"""Each pass gives the code that it promises, and the same derivative as the general translation."""

import copy
import os
from unittest import mock

import numpy as np
import pytest

import adjoint

RANDOM = np.random.default_rng(0)
A, V = RANDOM.uniform(0.5, 1.5, (4, 4)), RANDOM.uniform(0.5, 1.5, 4)


def checked_source(f, *args, argnums=(0,)):
    with mock.patch.dict(os.environ, ADJOINT_ANALYSES="0"):
        expected = adjoint.value_and_grad(f, argnums)(*copy.deepcopy(args))
    df = adjoint.value_and_grad(f, argnums)
    value, gradients = df(*copy.deepcopy(args))
    assert df.latest.reason is None
    assert type(value) is type(expected[0])
    np.testing.assert_allclose(value, expected[0], rtol=1e-12)
    for found, wanted in zip(gradients, expected[1]):
        assert type(found) is type(wanted) and np.result_type(found) == np.result_type(wanted)
        np.testing.assert_allclose(found, wanted, rtol=1e-6 if np.result_type(found) == "f4" else 1e-11)
    return "".join(line for line in adjoint.source(df).splitlines(True) if not line.lstrip().startswith("#"))


# Elements kept in scalars


def eliminate(a):
    L = a.copy()
    for j in range(len(L)):
        for i in range(j + 1, len(L)):
            for k in range(j):
                L[i, j] -= L[i, k] * L[j, k]
            L[i, j] /= L[j, j]
    return np.sum(L * L)


def back_substitute(a, b):
    x = b.copy()
    for i in range(len(x) - 1, -1, -1):
        for k in range(i + 1, len(x)):
            if a[i, k] > 0.7:
                x[i] = x[i] - a[i, k] * x[k]
    return np.sum(x * x)


def reaches_itself(b, first, last):
    x = b.copy()
    for i in range(len(x)):
        for k in range(first, i + last):
            x[i] += np.sin(x[k])
    return np.sum(x * x)


def wraps_around(b):
    x = b.copy()
    for i in range(len(x)):
        for k in range(-2, i):
            x[i] += np.sin(x[k])
    return np.sum(x * x)


def beyond_the_end(b, at, passes):
    x, y = b.copy(), b * 2
    for k in range(passes):
        x[at] += b[k] ** 2
        y[at] *= b[k]
    return np.sum(x * y)


def test_an_accumulated_element_becomes_a_scalar():
    assert "L_item -= " in checked_source(eliminate, A)
    assert "x_item -= " in checked_source(back_substitute, A, V, argnums=(0, 1))


@pytest.mark.parametrize("case", [(reaches_itself, V, 0, 1), (reaches_itself, V, -3, 0), (wraps_around, V)])
def test_an_element_that_may_be_read_stays_in_its_array(case):
    assert "x_item " not in checked_source(*case)


def test_a_loop_that_makes_no_pass_does_not_use_its_index():
    assert "x_item" in checked_source(beyond_the_end, V, 99, 0)
    checked_source(beyond_the_end, V, -1, 3)
    with pytest.raises(IndexError):
        adjoint.grad(beyond_the_end)(V, 99, 1)


# Hoisting


def relax(x, rate, other, steps):
    for _ in range(steps):
        x = x - 0.5 * rate * x * x + (rate + other)[0] + 1 / steps
    return np.sum(x)


def test_only_what_cannot_raise_leaves_a_loop():
    text = checked_source(relax, V, V, V, 3, argnums=(0, 1))
    assert text.index("0.5 * rate") < text.index("for _")
    checked_source(relax, V, V, np.ones(3), 0, argnums=(0, 1))
