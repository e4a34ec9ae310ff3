"""Programs in which something looks proved and is not: a shape, a dtype, an alias or an index."""

import numpy as np
import pytest
from comparing import check
from numpy.testing import assert_allclose

import adjoint

X = np.array([0.7, -1.2, 0.4, 1.9, -0.3, 0.8, -0.6, 0.25])
WEIGHTS = np.cos(np.arange(8.0))

# Shapes that change from pass to pass


def butterflies(x):
    y = x.copy()
    for level in range(3):
        blocks = y.reshape(2**level, 2, -1)
        y[:] = np.stack([blocks[:, 0] + blocks[:, 1], np.sin(blocks[:, 0] - blocks[:, 1])], 1).ravel()
    return y @ WEIGHTS


def shuffles(x):
    y = x.copy()
    for level in range(3):
        y[:] = np.sin(y.reshape(2**level, -1).T.ravel()) * WEIGHTS
    return y @ y


def pooled(x):
    total = 0.0
    for level in range(3):
        total += np.sum(np.sin(x.reshape(-1, 2**level).mean(axis=1) * np.ones((2**level, 1))))
    return total


@pytest.mark.parametrize("f", [butterflies, shuffles, pooled])
def test_a_length_that_is_a_power_of_the_counter(f):
    assert check(f, X, second=True).latest.reason is None


def test_a_length_that_is_a_power_differs_across_a_batch():
    def f(x, level):
        return np.sum(np.tile(x, 2 ** int(level)) ** 2)

    found = adjoint.vmap(adjoint.grad(f), (None, 0))(X, np.arange(3))
    assert_allclose(found, np.outer([2, 4, 8], X))
