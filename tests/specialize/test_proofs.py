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


def counted_in_an_array(x):
    n = np.array(1)
    short = np.ones(n) * x[0]
    n += 2
    return np.sum(np.sin(short * (np.ones(n) * x[1])))


def test_a_length_in_an_array_may_be_overwritten():
    assert check(counted_in_an_array, X, second=True).latest.reason is None


@pytest.mark.parametrize("rank", [1, 3, 4])
def test_a_rank_that_an_integer_decides(rank):
    def f(x, rank):
        return np.sum(np.sin(np.array(x.reshape(2, 4), ndmin=rank).sum(axis=0)))

    check(f, X, rank, second=True)


def test_a_long_loop_that_measures_a_total_which_grows():
    def f(x):
        total, weighted = np.zeros(1), 0.0
        for i in range(5000):
            weighted += len(total) * x[i % 8]
            total = total + x
        return 1e-3 * (weighted + np.sum(total))

    check(f, X)


# Lists that may be empty


def forces(x, count):
    return np.sum(np.sin(np.sum([np.sin(x * k) for k in range(count)], axis=0) + x[0]))


def neighbours(x, count):
    near = np.array([x * e for e in x if e > 2 - count])
    return near.ndim * np.sum(np.sin(near.sum(axis=0) + x))


def until_small(x, count):
    steps = []
    while len(steps) < count:
        steps.append(np.cos(x * len(steps)))
    return np.sum(np.sin(np.array(steps).T.sum(axis=-1) * x[0] + x[1]))


def whole_numbers(x, count):
    both = np.concatenate([np.array([k * k for k in range(count)]), np.arange(2)])
    both[0] = 3 * x[0]  # truncated, unless the list is empty
    return np.sum(both * x[1])


@pytest.mark.parametrize("f", [forces, neighbours, until_small, whole_numbers])
def test_an_empty_list_makes_a_vector_of_floats(f):
    for count in (2, 0, 1):
        check(f, X, count, second=True)
    product = adjoint.vjp(adjoint.grad(f), X, 0, argnums=0)[1](WEIGHTS)[0]
    assert_allclose(product, adjoint.hvp(f)(X, WEIGHTS, 0), atol=1e-12)


def test_a_filtered_list_is_still_an_index():
    def f(x):
        return np.sum(x[np.array([k for k in range(len(x)) if x[k] > 0])] ** 3)

    assert check(f, X).latest.reason is None


def test_what_would_raise_on_an_empty_list_has_its_usual_kind():
    def f(x):
        pairs = np.array([(i, j) for i in range(8) for j in range(i) if x[i] > x[j]])
        first, second = pairs.T
        return np.sum(np.sin(x[first] - x[second]) * x[pairs[:, 0]])

    df = check(f, X)
    assert df.latest.reason is None
    assert "np.shape(" not in adjoint.source(df)  # which is how a value of unknown rank is measured


# Types that differ by branch


@pytest.mark.filterwarnings("ignore:Casting complex values")
@pytest.mark.parametrize("count", [0, 2])
def test_a_write_that_may_drop_an_imaginary_part(count):
    def f(x, count):
        field = np.zeros(8) if count else np.zeros(8, complex)
        field[:] = x * (1 + 2j)
        return np.sum(np.abs(field * (1 + 1j) + 1) ** 2)

    check(f, X, count, second=True)


def test_a_real_seed_for_a_result_that_may_be_complex():
    def f(x, count):
        w = x * 1.0 if count else x * 1j
        return w, w * (2 + 1j)

    (gradient,) = adjoint.vjp(f, X, 1, argnums=0)[1]((WEIGHTS, WEIGHTS * 1j))
    assert_allclose(gradient, 2 * WEIGHTS)


def test_operands_of_one_kind_may_have_different_types():
    def f(x, count):
        a = np.arange(8) if count > 1 else np.ones(8, np.float32)
        b = np.arange(8) if count < 1 else np.ones(8, np.float32)
        return np.sum((a + b) * x**2)

    assert check(f, X, 0).latest.reason is None


def test_a_batch_has_one_type_where_its_examples_may_have_either():
    def f(x, count):
        start = np.arange(8) if count > 1 else np.ones(8)
        return start if count > 2 else x * start

    found = adjoint.vmap(f, (0, None))(np.stack([X, -X]), 3)
    assert_allclose(found, [np.arange(8)] * 2)


def test_a_tangent_is_rounded_as_its_array_is():
    def f(x, y):
        x = x * x
        x *= y
        return x

    x = X.astype(np.float32)
    value, tangent = adjoint.jvp(f, (x, WEIGHTS), (np.ones_like(x), np.ones(8)))
    assert value.dtype == tangent.dtype == np.float32
    assert_allclose(tangent, 2 * X * WEIGHTS + X**2, rtol=1e-5)


# Memory that is shared


@pytest.mark.parametrize(("rows", "length"), [(1, 8), (3, 8), (3, 2000)])
def test_the_rows_of_a_cotangent_are_views_of_it(rows, length):
    def f(x, rows):
        terms = [np.sin(x * (k + 1)) * x[k] for k in range(rows)]
        return np.sum(np.sin(np.sum(terms, axis=0) + x))

    assert check(f, np.linspace(0.1, 1, length), rows).latest.reason is None


def test_slices_of_a_broadcast_have_equal_lengths():
    def f(x, y):
        z = x + y
        return np.sum(z[1:] * z[:-1])

    df, x = adjoint.grad(f), np.arange(1.0, 4.0)
    assert df(x, np.ones(1)).tolist() == [3, 6, 3] and df(np.ones(1), x).tolist() == [12]
    assert adjoint.source(df).count("unbroadcast(") == 1


def test_the_guard_knows_whether_a_loop_with_any_step_runs():
    def f(x, n, step):
        return np.sum(np.array([x * k for k in range(0, n // 2, step)]) ** 2)

    df, x = adjoint.grad(f), np.ones(2)
    for n, step in [(80, 2), (0, 2), (-80, -2), (80, -2), (3, 1)]:
        assert df(x, n, step).tolist() == [2 * sum(k * k for k in range(0, n // 2, step))] * 2
    pytest.raises(ValueError, df, x, 80, 0)
