"""Each pass gives the code that it promises, and the same derivative as the general translation."""

import copy
import os
import re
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
    assert re.search(r"L_item\w* -= ", checked_source(eliminate, A))
    assert "x[i] = x_item" in checked_source(back_substitute, A, V, argnums=(0, 1))


@pytest.mark.parametrize("case", [(reaches_itself, V, 0, 1), (reaches_itself, V, -3, 0), (wraps_around, V)])
def test_an_element_that_may_be_read_stays_in_its_array(case):
    assert " x_item" not in checked_source(*case)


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


# Writes


def overwritten(x):
    u = x.copy()
    u[1:] = np.sin(u[1:])
    u[0] = u[1] * u[2]
    u[0] = u[0] * u[0]
    return np.sum(u * u) + x[0]


def test_nothing_is_added_to_what_was_just_cleared():
    assert "d_u[1:] = 0.0" not in checked_source(overwritten, V)
    assert "d_x[1:] = " in checked_source(lambda x: np.sum(np.sin(x[1:])), V)


# Branches


def near_pairs(pos, cutoff):
    energy = 0.0
    for i in range(len(pos)):
        for j in range(i):
            d = np.sqrt(pos[i]) - pos[j]
            r2 = np.dot(d, d)
            if not r2 < cutoff:
                continue
            energy += np.exp(-r2)
    return energy


@pytest.mark.parametrize("cutoff", [0.0, 0.4, 9.0])
def test_a_zero_cotangent_is_not_scattered(cutoff):
    lines = checked_source(near_pairs, A, cutoff).splitlines()
    assert all(line.startswith(" " * 16) for line in lines if "d_pos[" in line)


@pytest.mark.filterwarnings("ignore")
def test_a_skipped_nan_contributes_nothing():
    pos = A.copy()
    pos[3, 0] = -1.0
    checked_source(near_pairs, pos, 0.4)
    assert np.isfinite(adjoint.grad(near_pairs)(pos, 0.4)).all()


def first_few(x, n):
    total = 0.0
    for i in range(n):
        y = np.sin(x * i)
        item = y[0] * y[1]
        if i > 1:
            total += item * item
    return total


@pytest.mark.parametrize("dtype", [float, np.float32])
def test_a_buffer_that_is_made_after_the_branch_exists_on_both_arms(dtype):
    checked_source(first_few, V.astype(dtype), 4)


# Python's floats


def sweep(x, y, power):
    u, best = x.copy(), 0.0
    for i in range(1, len(u)):
        u[i] = u[i - 1] / y[i] + u[i] ** 3 + np.sin(u[i]) + y[i] ** power
        best = max(best, u[i]) + ((u[i] > 1) + (y[i] > 1))
    return best * u[-1]


def test_a_scalar_loop_runs_on_floats_and_returns_numpys():
    assert "as_floats" in checked_source(sweep, V, V[::-1], 1.5, argnums=(0, 1))
    checked_source(sweep, V.astype("f4"), V, 2, argnums=(0, 1))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("y", [[1, 0.0, 1, 1], [1, -0.0, 1, 1], [1, -2.0, 1, 1], [1, 1e-300, 1e-300, 1]])
@pytest.mark.parametrize("x", [V, V * 1e200])
def test_floats_give_numpys_infinities_and_nans(x, y):
    value = adjoint.value_and_grad(sweep)(x, np.array(y), 1.5)[0]
    np.testing.assert_equal(value, sweep(x, np.array(y), 1.5))


def test_floats_read_swapped_and_unaligned_arrays():
    unaligned = np.zeros(4, "i1, f8")["f1"]
    unaligned[:] = V
    for y in (V.astype(">f8"), unaligned):
        np.testing.assert_allclose(adjoint.grad(sweep)(V, y, 2), adjoint.grad(sweep)(V, V, 2))


def running_product(x):
    total = x[0]
    for i in range(len(x)):
        total = total * x[i]
    return total


def test_a_trapped_overflow_still_raises():
    df = adjoint.grad(running_product)
    df(V)
    with np.errstate(over="raise"), pytest.raises(FloatingPointError):
        df(V * 1e200)


# Spellings


def test_ties_still_share_evenly():
    def f(x):
        return np.sum(np.maximum(x, 1.0) * x)

    assert "winnings" in checked_source(f, np.array([0.0, 1.0, 2.0]))
    checked_source(f, np.array([0.0, 3.0, 2.0]))


def test_both_operands_of_a_maximum_share_ties():
    text = checked_source(lambda x, y: np.sum(np.maximum(x, y) * V), V, np.sort(V), argnums=(0, 1))
    assert text.count("winnings(") == 2


def test_a_sum_of_products_makes_no_array_of_them():
    def f(x):
        return np.sum(np.sin(x / np.sum(x, axis=1, keepdims=True)))

    assert "vecdot" in checked_source(f, A)


def test_a_large_broadcast_is_undone():
    checked_source(lambda b, x: np.sum(np.sin(x + b)), V, RANDOM.normal(size=(50, 30, 4)))


def recurrence(W, U, xs):
    h = np.zeros(len(U))
    for x in xs:
        h = np.tanh(W @ x + h @ U)
        h = np.sin(h @ U)
    return np.sum(h * h)


@pytest.mark.parametrize("steps", [0, 1, 3])
def test_outer_products_are_added_up_after_the_loop(steps):
    assert checked_source(recurrence, A[:, :3], A, A[:steps, 1:], argnums=(0, 1)).count("sum_of_outers(") == 2


def test_repeated_rows_each_count():
    index = RANDOM.integers(-4, 4, 100)
    checked_source(lambda x, index: np.sum(np.sin(x[index]) * index[:, None]), A, index)
    expected = np.bincount(index % 4)[:, None] * np.ones(4)
    np.testing.assert_array_equal(adjoint.grad(lambda x: np.sum(x[index]))(A), expected)


@pytest.mark.parametrize("index", [np.s_[:, None], np.s_[None], np.s_[..., None], np.s_[None, ..., None, :]])
def test_a_new_axis_is_undone_without_zeros(index, module_from):
    text = f"import numpy as np\ndef f(x):\n    return np.sum(np.sin(x[{index!r}]))\n"
    f = module_from(text.replace("Ellipsis", "...")).f
    assert "zeros" not in checked_source(f, A)


def test_a_scalar_may_get_a_new_axis():
    checked_source(lambda x: np.sum(np.sin(x - np.max(x)[..., None])), V)


@pytest.mark.parametrize(("rows", "columns"), [(5, 3), (3000, 3), (3000, 1)])
def test_a_product_is_summed_over_broadcast_axes_without_being_made(rows, columns):
    def f(gain, x):
        return -np.sum(np.sin(gain * x))

    df, gain = adjoint.grad(f), np.arange(1.0, 1 + columns)
    x = np.random.default_rng(0).normal(size=(rows, 3))
    wanted = -np.sum(np.cos(gain * x) * x, axis=None if columns == 1 else 0)
    np.testing.assert_allclose(df(gain, x), wanted)
    assert "unbroadcast_product(" in adjoint.source(df)


def test_constants_that_cancel_and_signs_take_no_pass_over_an_array():
    def f(x):
        length, bump = np.sqrt(1.0 + x**2), np.exp(-0.5 * np.tan(x) ** 2)
        return np.sum(np.sin(length + bump))

    pullback = checked_source(f, V).split("_pullback")[-1]
    assert [constant for constant in ("0.5", "2 *", "-1") if constant in pullback] == []


def test_the_slope_of_tanh_is_one_division():
    text = checked_source(lambda x: np.sum(np.sin(np.tanh(x))), np.array([0.0, 1.0, -20.0, 800.0]))
    assert "np.cosh(x)" in text and "sech_squared" not in text
