"""A kernel gives f's own value and exceptions, where Python's numbers and NumPy's differ."""

import cmath
import math
import tracemalloc
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

from adjoint import grad, source, value_and_grad
from adjoint.errors import SlowLoopWarning

X = np.linspace(0.5, 2, 12)
SINGLE = X.astype(np.float32)


@pytest.mark.parametrize(
    ("term", "error", "bad", "harmless"),
    [
        (lambda h: math.log(h), ValueError, [-1.0, 0.0], [math.inf, math.nan]),
        (lambda h: math.sqrt(h) + math.acos(h), ValueError, [-0.5, 2.0], [0.0, math.nan]),
        (lambda h: math.exp(h) + h**2, OverflowError, [800.0, -1e200], [-800.0, math.inf]),
        (lambda h: math.sin(h), ValueError, [math.inf], [math.nan]),
        (lambda h: 1 / h + 3 % (h - 1) + (h - 2) ** -1, ZeroDivisionError, [0.0, 1.0, 2.0], [math.inf]),
        (lambda h: cmath.log(h).real, ValueError, [0.0], [-1.0]),
    ],
)
def test_it_raises_where_python_does(term, error, bad, harmless):
    def f(x, h):
        total = 0.0
        for i in range(len(x)):
            total += min(x[i], term(h))
        return total

    df = value_and_grad(f, backend="numba")
    with warnings.catch_warnings(action="error", category=SlowLoopWarning):
        for h in [0.7, *harmless]:
            assert df(X, h)[0] == pytest.approx(f(X, h))
    for h in bad:
        with pytest.raises(error):
            df(X, h)


def test_numpys_numbers_do_not_raise_unless_told_to():
    def f(x):
        total = 0.0
        for i in range(len(x)):
            total += min(x[i], 1 / (x[i] - 0.5))
        return total

    df = value_and_grad(f, backend="numba")
    with warnings.catch_warnings(action="error"):
        value = df(X)[0]
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        df(X)
    assert df(X)[0] == value and "_native(" in source(df)


def never_replaced(x, c):
    total = 1e8 + 1.0
    for i in range(len(x)):
        if x[i] > 100:
            total = c[i]
    return (total - 1e8) * np.sum(x)


def cancels_while_pythons(x, c):
    level, total = 1e8, 0.0
    for i in range(len(x)):
        total += x[i] * (level + 1.0 - 1e8)
        if x[i] > 1:
            level = c[i]
    return total


def compared_while_pythons(x, c):
    level, total = 0.1, 0.0
    for i in range(len(x)):
        if level < 0.1 + 1e-12:
            total += x[i]
        if x[i] > 1:
            level = c[i]
    return total


def clipped(x, c):
    total = 0.0
    for i in range(len(x)):
        total += x[i] * max(c[i] - 1, 0.1)
    return total


def no_pass(x, c):
    scale = 0.1
    for i in range(int(x[0])):
        scale = scale * c[i]
    return scale * np.sum(x)


def listed(x, c):
    found = [0.1]
    for i in range(len(x)):
        found.append(c[i] * 2)
    return np.array(found)[:-1] @ x


def sometimes_double(x, c):
    total = 0.0
    for i in range(len(x)):
        level = c[i] if x[i] > 1 else x[i]
        total += x[i] * (level + 1e-9 - level)
    return total * 1e9


def large_integer(x, c):
    k, total = 2**60 + 1, 0.0
    for i in range(len(x)):
        total += x[i] * (k % 2)
        if x[i] > 100:
            k = 0.5
    return total


@pytest.mark.filterwarnings("ignore::adjoint.errors.SlowLoopWarning")
@pytest.mark.parametrize(
    "f",
    [
        *(never_replaced, cancels_while_pythons, compared_while_pythons, clipped, no_pass, listed),
        *(sometimes_double, large_integer),
    ],
)
def test_no_number_is_rounded_or_widened(f):
    value, gradient = value_and_grad(f, backend="numba")(X, SINGLE)
    assert_allclose(value, f(X, SINGLE), 1e-14)
    assert_allclose(gradient, grad(f)(X, SINGLE), 1e-14)


def distances(x):
    total = 0.0
    for i in range(len(x)):
        square = 0.0
        for j in range(len(x)):
            square += (x[i] - x[j]) ** 2
        total += np.sqrt(square)
    return total


def conditional_mean(x):
    total = 0.0
    for i in range(len(x)):
        part, best = 0.0, -np.inf
        for j in range(i):
            if x[j] > 1:
                part += x[j]
            best = max(best, x[j])
        total += x[i] * (part / 3) + max(best, x[0])
    return total


def becomes_double(x):
    u = x
    for i in range(len(X)):
        u = (u + 1e-9 != u) + u * X[i]
    return np.sum(u)


@pytest.mark.filterwarnings("error::adjoint.errors.SlowLoopWarning")
@pytest.mark.parametrize("f", [distances, conditional_mean, becomes_double])
def test_single_precision_stays_native(f):
    value, gradient = value_and_grad(f, backend="numba")(SINGLE)
    assert type(value) is type(f(SINGLE))
    assert_allclose(value, f(SINGLE), 1e-6)
    assert_allclose(gradient, grad(f)(SINGLE), 1e-4, 1e-5)


@pytest.mark.filterwarnings("ignore::adjoint.errors.SlowLoopWarning")
def test_interp_among_unsorted_knots():
    def f(x, knots):
        total = 0.0
        for i in range(len(x)):
            total += np.interp(x[i], knots, X**3)
        return total

    df = value_and_grad(f, backend="numba")
    for knots in (X, X[::-1], X[[0, 3, 1, 2, 7, 5, 6, 4, 8, 10, 9, 11]]):
        assert df(X + 0.01, knots)[0] == pytest.approx(f(X + 0.01, knots))


@pytest.mark.parametrize("table", [np.zeros((2, 3)), np.zeros((3, 2)).T], ids=["viewed", "copied"])
def test_a_write_to_a_reshaped_argument_reaches_it_only_where_numpy_gives_a_view(table):
    def f(z, table, steps):
        table.reshape(-1)[-1] = z[0] * 0.5
        for _ in range(steps):
            z = z * z
        return z.sum()

    assert grad(f, backend="numba")(np.ones(2), table, 3).tolist() == [8, 8]
    assert table[-1, -1] == (0.5 if table.flags.c_contiguous else 0)


def test_a_power_of_integers_leaves_a_kernel_as_an_integer():
    def f(x, k):
        for _ in range(k):
            x = x * x
        return x[:: 4 // (2**k if k > 0 else 2)].sum() + np.fft.rfft(x, 2**k)[0].real

    assert grad(f, backend="numba")(np.ones(4), 1).tolist() == [4, 2, 2, 0]


def test_a_kernel_that_fails_keeps_no_room_for_its_tapes():
    def f(k, steps):
        u = np.ones(10_000)
        for t in range(steps):
            u = u * np.cos(k * u)
            if t == 200:
                raise ValueError("too long")
        return u @ u

    (df := grad(f, backend="numba", parallel=False))(0.01, 3)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="too long"):
            df(0.01, 1000)
        assert tracemalloc.get_traced_memory()[0] < 5e6
    finally:
        tracemalloc.stop()
