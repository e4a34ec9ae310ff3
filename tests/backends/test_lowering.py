"""Each family of operations, inside a loop, gives what NumPy does and never falls back on it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logsumexp

from adjoint import jvp, source, value_and_grad, vjp

pytestmark = pytest.mark.filterwarnings("error::adjoint.errors.SlowLoopWarning")
RNG = np.random.default_rng(0)
X, A = RNG.uniform(0.5, 1.5, 6), RNG.uniform(0.5, 1.5, (6, 6))


def views(a, n):
    for k in range(n):
        a = np.roll(a, k + 1, 0)[::-1] * a.T[:, :1] + np.sin(a.reshape(2, -1)[1, k : k + 12 : 2])
    return np.sum(np.concatenate([a[-1], np.diag(a)[:-n]]) ** 2)


def reductions(a, n):
    total = 0.0
    for k in range(n):
        rows = np.exp(a - a.max(axis=1, keepdims=True))
        total += (np.cumsum(rows.mean(axis=0)) @ np.log(a[k]) + logsumexp(a[:, k])) * np.argmax(a[k])
    return total


def gathers(x, n):
    order, y = np.array([0, 2, 2, -1]), x * 1.0
    for k in range(n):
        y[order] = y[order - k] ** 2
        y[y > 1.2] *= 0.5
    return np.sum(np.where(y > 0.7, y, expit(y)))


def systems(a, n):
    p, total = a @ a.T + np.eye(6), 0.0
    for _ in range(n):
        p = 0.01 * (a.T @ p @ a) + np.eye(6)
        total += np.linalg.solve(p, a[0])[1] + np.linalg.slogdet(p)[1]
    return total


def lists(x, n):
    history, states = [1.0], [x]
    for k in range(4 * n):
        history.append(history[-1] * x[k % 6] + history[k // 2])
        states.append(np.tanh(states[-1] * history[-1]))
    return np.sum(np.array(history)) + np.sum(np.stack(states) ** 2)


def growing(x, n):
    for k in range(n):
        x = np.concatenate([x[1:] * x[:-1], np.sin(x[: k + 2])])
    return np.sum(x)


def leapfrog(a, n):
    u, old = a.copy(), a * 0.5
    for _ in range(n):
        old[1:-1, 1:-1] = u[2:, 1:-1] * u[:-2, 1:-1] - old[1:-1, 1:-1]
        u, old = old, u
    return np.sum(u * old)


def batches(x, n):
    total = 0.0
    for start in range(0, len(x), n + 1):
        part = x[start : start + n + 1]
        total += np.sum(part if part[0] > 1 else part**2) / len(part)
    return total


def single_precision(x, n):
    y = x
    for _ in range(n):
        y = np.tanh(0.5 * y + x)
    return np.mean(np.abs(y * np.complex64(1 + 1j)))


def strides(x, n):
    total = 0.0
    for k in range(3 * n):
        total += np.sum(x[:: k + 1] ** 2) * np.sum(x[4 :: -k - 1]) + np.sum(x[np.arange(1, 6, k + 1)])
    return total


def shifts(x, n):
    total = 0.0
    for k in range(30 * n):
        total += x[(-12345 >> k) % 6] * x[(k >> 64) + (k << 40) % 5] * x[(k << 55) >> 59]
    return total


def monotonic_stack(x, n):
    stack, total = [x[0]], 0.0
    for k in range(4 * n):
        while stack and stack[-1] < x[k % 6]:
            total += stack.pop() * k
        stack.append(x[k % 6])
    return total


CASES = [(views, A), (reductions, A), (gathers, X), (systems, A), (lists, X), (growing, X), (leapfrog, A)]
CASES += [(strides, X), (shifts, X), (monotonic_stack, X)]


@pytest.mark.parametrize(("f", "x"), [*CASES, (batches, X), (single_precision, X.astype(np.float32))])
def test_the_gradient_is_that_of_numpy(f, x):
    native, tolerance = value_and_grad(f, backend="numba"), np.finfo(x.dtype).eps * 1e3
    for given in (x, x[::-1]):
        (value, gradient), (want, wanted) = native(given, 3), value_and_grad(f)(given, 3)
        assert type(value) is type(want) and gradient.dtype == x.dtype
        assert_allclose(value, want, tolerance)
        assert_allclose(gradient, wanted, tolerance, tolerance)
    assert "stays in Python" not in source(native)


def test_tapes_pass_between_kernels_and_python(capsys):
    def f(x):
        for k in range(len(x) - 3):
            print(k)
            for i in range(len(X) - 4):
                x = np.sin(x[i:]) * x[0]
        return x

    value, pullback = vjp(f, X, backend="numba")
    assert capsys.readouterr().out == "0\n1\n2\n"
    assert_allclose(value, f(X))
    for _ in range(2):
        assert_allclose(pullback(value), vjp(f, X)[1](value))


def test_exp_log_and_tanh_are_accurate_everywhere():
    def f(x, n):
        a = b = c = x
        for _ in range(n):
            a, b, c = np.exp(x), np.log(x), np.tanh(x)
        return a, b, c

    sizes = np.concatenate(
        [10.0 ** RNG.uniform(-320, 308, 2000), RNG.uniform(0, 750, 2000), RNG.uniform(0, 2, 2000)]
    )
    x = np.concatenate([sizes, -sizes, [0.0, 1.0, np.inf, -np.inf, np.nan]])
    with np.errstate(all="ignore"):
        for got, wanted in zip(jvp(f, (x, 1), (x, None), backend="numba")[0], f(x, 1)):
            assert_allclose(got, wanted, 1e-15, 1e-323)


def test_sin_and_cos_are_accurate_for_small_and_for_huge_angles():
    def f(x, n):
        a = b = x
        for _ in range(n):
            a, b = np.sin(x), np.cos(x)
        return a, b

    moderate = np.concatenate(
        [RNG.uniform(-1e6, 1e6, 2000), np.arange(-2000, 2000) * np.pi / 8, [1e-300, np.nan]]
    )
    for x in (moderate, moderate * 1e12):
        for got, wanted in zip(jvp(f, (x, 1), (x, None), backend="numba")[0], f(x, 1)):
            assert_allclose(got, wanted, 1e-15)


def test_a_step_of_an_unexpected_sign_is_left_to_numpy():
    def f(x, step):
        total = 0.0
        for k in range(12):
            total += x[::step][0] * k
        return total

    with pytest.warns(RuntimeWarning, match="the step of a slice"):
        assert_allclose(value_and_grad(f, backend="numba")(X, -2)[1], [0, 0, 0, 0, 0, 66])


def test_a_compensated_sum_is_not_reordered():
    def kahan(x):
        total = lost = 0.0
        for i in range(len(x)):
            term = x[i] - lost
            after = total + term
            total, lost = after, (after - total) - term
        return total

    x = np.array([1.0, *[1e-17] * 1000])
    assert value_and_grad(kahan, backend="numba")(x)[0] == kahan(x) > 1


def test_a_chain_outside_loops_is_one_pass_with_no_temporaries():
    def f(x, y):
        return np.sum(np.log(1 + np.exp(x * y)) * np.sqrt(y))

    x, y = RNG.random((2, 30_000))
    df = value_and_grad(f, backend="numba")
    assert_allclose(np.hstack(df(x, y)), np.hstack(value_and_grad(f, backend="numpy")(x, y)))
    assert source(df).count(" in range(") == 1 and "scratch" not in source(df)
