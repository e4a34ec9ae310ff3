"""The faults that random programs have found, each shrunk to a few lines."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from adjoint import grad, vjp

pytestmark = pytest.mark.usefixtures("analyses")


def test_pullback_outlives_an_argument_that_was_written_and_then_read():
    def f(x):
        x[0] = 2.0 * x[1]
        return np.sum(np.sin(x))

    x = np.array([0.1, 0.2, 0.3])
    _, pullback = vjp(f, x)
    x[:] = 7.0
    assert_allclose(pullback(1.0)[0], [0, 2 * np.cos(0.4) + np.cos(0.2), np.cos(0.3)])


def test_second_derivative_of_a_branch_between_lengths_in_a_loop():
    def f(y, k):
        for _ in range(k):
            w = y
            w = w[1:] if len(w) > 1 else w
        return np.sin(np.mean(w))

    _, pullback = vjp(grad(f), np.array([0.1, 0.2]), 2, argnums=0)
    assert_allclose(pullback(np.ones(2))[0], [0, -np.sin(0.2)])


@pytest.mark.parametrize("n", [1, 3])
def test_early_return_of_an_array_that_is_not_taken(n):
    def pick(x, u):
        for e in x:
            if e > 5.0:
                return u + x
        return u * x

    def f(x, u):
        return np.sum(pick(x, u) * np.arange(1, len(x) + 1))

    assert_allclose(grad(f)(np.ones(n), np.ones(n)), np.arange(1, n + 1))


@pytest.mark.parametrize("n", [1, 3])
def test_second_derivative_of_an_early_return_that_broadcasts(n):
    def pick(y, A):
        B = np.zeros(A.shape)
        for _ in range(2):
            if len(y) > 2:
                return B + y
        return B + A

    def f(y, A):
        return np.sum(np.sin(pick(y, A)))

    y, A = np.ones(n), np.ones((3, 3))
    dy, dA = vjp(grad(f, (0, 1)), y, A)[1]((y, A))
    assert_allclose(dy, -3 * np.sin(y) * (n > 2))
    assert_allclose(dA, -np.sin(A) * (n <= 2))


def test_zero_dimensional_array_written_in_a_branch_and_a_loop():
    def f(s, k):
        cell = np.array(s * 0.5)
        if k > 1:
            cell *= np.cos(cell)
        for _ in range(k):
            cell[...] = s * s
        return np.sin(cell * 0.5)

    assert_allclose(grad(f)(0.3, 2), 0.3 * np.cos(0.045))
    _, pullback = vjp(grad(f), 0.3, 2, argnums=0)
    assert_allclose(pullback(1.0)[0], np.cos(0.045) - 0.09 * np.sin(0.045))


def test_write_to_an_array_that_a_loop_then_replaces():
    def f(x):
        v, last = np.zeros(2), 0.0
        for e in v:
            for _ in range(len(x)):
                v[1] = x[0]
                v = np.sin(v)
            last = 2 * e
        return last

    assert_allclose(grad(f)(np.ones(2)), [2, 0])


@pytest.mark.parametrize("first, dtype", [(np.float64(0.5), np.float32), (0.5j, np.float64)])
def test_item_of_a_list_that_holds_wider_numbers(first, dtype):
    def f(x):
        items = [first]
        for _ in range(len(x)):
            items.append(items[-1] * 2)
        items.append(np.mean(x))
        return (sum(items) * (3 + 1j)).real

    gradient = grad(f)(np.ones(2, dtype))
    assert gradient.dtype == dtype
    assert_allclose(gradient, [1.5, 1.5])


def test_a_long_loop_appends_an_array_that_is_written_to_later():
    def f(x, count):
        u, states = 1.0 * x, [0 * x[0]]
        for _ in range(2):
            u += u
            for k in range(count):
                states.append(u[k % 2])
        return np.sum(np.stack(states))

    assert_allclose(grad(f)(np.ones((2, 2)), 5000), np.full((2, 2), 20_000))


def test_a_result_that_is_not_yet_set_has_no_length():
    def pick(x, k):
        u, t = np.sin(x), 0
        while t < k:
            t += 1
            if u[t] < 0:
                return u
            u = np.sin(u * x)
        return u * x

    gradient = grad(lambda x, k: np.sum(pick(x, k)))
    x = np.array([0.3, -0.4, 0.5])
    assert_allclose(gradient(x, 2), np.cos(x))
    assert_allclose(gradient(x, 0), np.cos(x) * x + np.sin(x))


def test_a_python_float_of_unknown_rank_does_not_widen_an_array():
    def f(x, s, k):
        r = s * np.ones(2) if k else s
        return np.sum(r * x)

    dx, ds = grad(f, (0, 1))(np.ones(2, np.float32), 0.5, 0)
    assert dx.dtype == np.float32
    assert_allclose([*dx, ds], [0.5, 0.5, 2])


def test_a_list_of_float32_goes_into_an_array_of_float64():
    def f(x, p):
        return np.sum(np.array([np.sin(e) for e in x if e > 0.1] + [p]) ** 2)

    x = np.array([0.5, 0.0, 1.0], np.float32)
    assert_allclose(grad(f)(x, np.float64(2)), np.sin(2 * x), rtol=1e-6)


def test_a_square_that_would_overflow_is_not_moved_out_of_an_empty_loop():
    def f(x, large, count):
        total = x
        for _ in range(count):
            total = total * x + large**2
        return total

    assert grad(f)(2.0, 1e200, 0) == 1


@pytest.mark.parametrize("count", [0, 1, 2, 3])
def test_an_array_that_a_loop_carries_is_swapped_with_an_entry_of_a_dict(count):
    def f(x, count):
        u = x.copy()
        d = {"u": x * 0.6, "e": 2.0}
        for _ in range(count):
            for _ in range(count):
                d["u"], u = u, d["u"]
        for _ in range(count):
            d = {key: np.sin(item) for key, item in d.items()}
        d["u"] += u.copy()
        return d["e"] * d["u"][-1]

    x, step, gradient = np.array([0.1, 0.2, 0.3]), 1e-30j * np.eye(3), grad(f)
    for k in (count, 3, 0, 1):
        assert_allclose(gradient(x, k), [f(x + h, k).imag / 1e-30 for h in step])
