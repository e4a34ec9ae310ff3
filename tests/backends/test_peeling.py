"""A total that starts as a number and becomes an array keeps its loop native."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from adjoint import checkpointed, source, value_and_grad
from adjoint.errors import SlowLoopWarning

pytestmark = pytest.mark.filterwarnings("error::adjoint.errors.SlowLoopWarning")
TABLEAU = [[], [0.5], [-1.0, 2.0]]


def rows(count):
    return np.sin(np.arange(3.0 * count)).reshape(count, 3)


def backwards_until_large(x):
    total = 0
    for i in reversed(range(1, len(x))):
        total = 0.5 * total + i * x[i] ** 2
        if np.sum(total) > 40:
            break
    return np.sum(total * total)


def nested(x):
    y = np.ones(3)
    for _ in range(12):
        y = y + 0.01 * sum(np.sin(row * y) for row in x)
    return y @ y


def while_loop(x):
    state, t = {"mean": 0.0}, 0
    while t < len(x):
        state["mean"] += x[t] * x[0]
        t += 1
    return np.sum(np.cos(state["mean"]))


def stages(x):
    y = np.ones(3)
    for row in x:
        slopes = []
        for weights in TABLEAU:
            slopes.append(np.sin(row * (y + 0.1 * sum(a * k for a, k in zip(weights, slopes)))))
        y = y + 0.1 * slopes[-1]
    return y @ y


@pytest.mark.parametrize("f", [backwards_until_large, nested, while_loop, stages])
def test_such_a_loop_is_native_and_right_at_every_length(f):
    df = value_and_grad(f, backend="numba")
    for count in (40, 20, 2, 1, 0):
        value, gradient = df(x := rows(count))
        assert_allclose(value, f(x))
        assert_allclose(gradient, value_and_grad(f)(x)[1], atol=1e-12)
        assert count < 20 or "Kernel(" in source(df)


def test_a_new_length_does_not_compile_again():
    df = value_and_grad(nested, backend="numba")
    df(rows(40))
    version = df.latest
    df(rows(41))
    assert df.latest is version


def test_a_checkpointed_loop_stays_whole():
    def f(x):
        total = 0
        for i in checkpointed(range(len(x)), snapshots=3):
            total = np.sin(total + x[i])
        return np.sum(total)

    df = value_and_grad(f, backend="numba")
    with pytest.warns(SlowLoopWarning, match="rank"):
        assert_allclose(df(rows(20))[1], value_and_grad(f)(rows(20))[1])
    assert "next_snapshot" in source(df)


def test_a_total_that_only_some_passes_add_to_is_explained():
    def f(x):
        total = 0
        for row in x:
            if row[0] > 0:
                total = total + row * row
        return np.sum(total)

    with pytest.warns(SlowLoopWarning, match="np.zeros"):
        assert_allclose(value_and_grad(f, backend="numba")(rows(20))[1], 2 * rows(20) * (rows(20)[:, :1] > 0))
