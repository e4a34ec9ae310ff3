"""The Numba back end compiles what it can, and keeps NumPy's meaning."""

import contextlib
import gc
import itertools
import math
import pickle
import sys
import warnings

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

from adjoint import AdjointError, checkpointed, grad, jacfwd, jvp, source, value_and_grad, vjp

pytestmark = pytest.mark.filterwarnings("error::adjoint.errors.SlowLoopWarning")


def kernels(df):
    """The kernels of the latest version that have run natively."""
    return [x for x in df.latest.pullback.__globals__.values() if getattr(x, "variants", None) and x.latest]


def relax(k, source_term, sweeps):
    u = np.zeros(source_term.shape)
    for _ in range(sweeps):
        for i in range(1, len(u) - 1, 2):
            for j in reversed(range(1, u.shape[1] - 1)):
                if source_term[i, j] > 0.3:
                    u[i, j] = (u[i - 1, j] + u[i, j + 1] + source_term[i, j]) / (2.0 + k * u[i, j] ** 2)
    return np.sum(u**2)


def recurrent(W, h, xs):
    for x in xs:
        h = np.tanh(W @ h + x)
    return np.sum(h)


def overlapping(x):
    a = x * 1.0
    for _ in range(2):
        a[1:] += a[:-1]
        a *= a[::-1]
    return np.sum(a)


def until_small(z, c):
    z = z + 0j
    while abs(z) > 0.1:
        z = z * z * 0.5 + c * 0.01j
    return z.real


RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("f", "args"),
    [
        (relax, (0.5, RNG.random((7, 6)), 3)),
        (recurrent, (RNG.random((3, 3)), RNG.random(3), RNG.random((300, 3)))),
        (overlapping, (RNG.random(4),)),
        (until_small, (1.5, 2.0)),
    ],
)
def test_loops_and_their_pullbacks_become_one_kernel(f, args):
    argnums = (0, 1)[: len(args)]
    native = value_and_grad(f, argnums, backend="numba")
    (value, gradients), (want, wanted) = native(*args), value_and_grad(f, argnums)(*args)
    assert len(kernels(native)) == 1 and "stays in Python" not in source(native)
    assert value == pytest.approx(want)
    for got, expected in zip(gradients, wanted):
        assert_allclose(got, expected)


def test_forward_mode_second_derivatives_and_repeated_pullbacks():
    args = 0.5, np.full((5, 5), 0.7), 3
    df, along = grad(relax), (1.0, None, None)
    assert jvp(relax, args, along, backend="numba")[1] == pytest.approx(df(*args))
    assert jvp(df, args, along, backend="numba")[1] == pytest.approx(grad(df)(*args))
    assert grad(df, backend="numba")(*args) == pytest.approx(grad(df)(*args))
    pullback = vjp(relax, *args, argnums=0, backend="numba")[1]
    assert pullback(1.0) == pullback(1.0) == pytest.approx((df(*args),))


def test_an_index_out_of_range_raises():
    def f(x, n):
        total = 0.0
        for i in range(n):
            total += x[i] * x[-1]
        return total

    df = grad(f, backend="numba")
    assert df(np.ones(2), 2).tolist() == [1, 3] and kernels(df)
    with pytest.raises(IndexError):
        df(np.ones(2), 3)


def test_integers_that_overflow_send_a_loop_back_to_python():
    def series(x):
        total, factorial = 1.0, 1
        for k in range(1, 40):
            factorial *= k
            total += x**k / factorial
        return total

    df = grad(series, backend="numba")
    with pytest.warns(RuntimeWarning, match="ran in Python: an integer outgrows 64 bits"):
        assert df(9.0) == pytest.approx(math.exp(9.0))


def test_an_inner_loop_is_compiled_where_the_outer_one_cannot_be(capsys):
    def f(x):
        for step in range(2):
            print(step)
            for _ in range(3):
                x = math.sin(x)
        return x

    df = grad(f, backend="numba")
    assert df(1.0) == pytest.approx(grad(f)(1.0))
    assert kernels(df) and capsys.readouterr().out == "0\n1\n" * 2


@numba.njit
def jitted(x):
    total = 0.0
    for i in numba.prange(len(x)):
        total += x[i] ** 3
    return total


def test_a_numba_function_defaults_to_numba():
    df = grad(jitted)
    assert df(np.array([1.0, 2.0])).tolist() == [3, 12] and kernels(df)


def scaled(x, y, n):
    for _ in range(n):
        x[0] += 1.0
        x *= y
    return np.sum(x)


def test_a_length_of_one_broadcasts_and_a_mismatch_raises_after_the_same_writes():
    df = grad(scaled, 1, backend="numba")
    for y in (np.array([2.0, 3.0]), np.array([2.0])):
        x, same = np.ones(2), np.ones(2)
        assert_allclose(df(x, y, 2), grad(scaled, 1)(same, y, 2))
        assert x.tolist() == same.tolist()
    with pytest.raises(ValueError, match="broadcast"):
        df(x := np.ones(2), np.ones(3), 2)
    assert x.tolist() == [2, 1]


def test_a_slice_that_is_left_with_a_length_of_one_broadcasts():
    def f(a, b, k, n):
        for _ in range(n):
            b = np.sin(a[:, 5:] * b + a[:, k:6])
        return b.sum()

    native, rng = grad(f, backend="numba"), np.random.default_rng(0)
    for rows in (7, 9):
        args = rng.random((rows, 6)), rng.random((rows, 5)), 5, 2
        assert_allclose(native(*args), grad(f)(*args))
    assert [len(kernel.variants) for kernel in kernels(native)] == [2]


def test_a_matrix_times_a_batch_of_tangents_calls_blas():
    def f(x, a, n):
        for _ in range(n):
            x = np.tanh(a @ x)
        return x

    args, native = (np.full((3, 2), 0.3), np.arange(9.0).reshape(3, 3) / 9, 2), jacfwd(f, backend="numba")
    assert_allclose(native(*args), jacfwd(f)(*args))
    assert source(native, *args).count("gemm(") == 2


def test_small_products_do_not_split_a_kernel():
    def f(x):
        turn = np.array([[np.cos(x[0]), -x[1]], [x[1], np.cos(x[0])]])
        return np.sum(np.sin(turn @ turn @ x[:2]))

    assert source(grad(f, backend="numba"), np.ones(2)).count("= Kernel(") == 1


def test_a_warning_quotes_the_user_and_names_no_helper_of_ours():
    def f(x, keys):
        table = {}
        for k in range(len(x)):
            table[keys[k]] = x[k]
        return table[1]

    with pytest.warns(RuntimeWarning, match=r"`table\[keys\[k\]\] = x\[k\]` has no native form"):
        grad(f, backend="numba")(np.ones(3), [1, 5, 1])


def test_a_loop_that_stays_in_python_warns_once_with_its_line_and_reason():
    def f(x, n):
        for _ in range(n):
            x = np.fft.irfft(np.fft.rfft(x) * 0.5)
        return x[0]

    df = grad(f, backend="numba")
    with pytest.warns(RuntimeWarning, match="`rfft` has no native form") as caught:
        df(np.ones(4), 20), df(np.ones(4), 20)
    assert [warning.lineno for warning in caught] == [f.__code__.co_firstlineno + 1]
    assert {remark.topic for remark in df.latest.remarks} == {"python"}


def forever(x):
    return itertools.chain.from_iterable(itertools.repeat(iter([x] * 100)))


def test_so_does_a_loop_in_a_function_that_is_not_specialised():
    def f(x, n):
        for item in forever(x):
            if (n := n - 1) == 0:
                return item

    with pytest.warns(RuntimeWarning, match="`f` is not specialised") as caught:
        assert grad(f, backend="numba")(1.0, 20) == 1
    assert [warning.lineno for warning in caught] == [f.__code__.co_firstlineno + 1]


WEIGHTS = np.array([1.0, 2.0])


def decayed(x, n):
    for _ in range(n):
        x = np.sin(x) * WEIGHTS
    return x[1]


def test_a_numba_function_can_call_a_derivative():
    df, noisy = value_and_grad(decayed), grad(lambda x: print(x) or x)

    @numba.njit
    def step(x, n):
        value, gradient = df(x, n)
        return value, gradient

    for n in (3, 10_000):  # the second outgrows the first workspace
        assert_allclose(np.hstack(step(np.ones(2), n)), np.hstack(df(np.ones(2), n)), atol=1e-300)
    with pytest.raises(ValueError, match="lengths differ"):
        step(np.ones(3), 1)
    with pytest.raises(numba.TypingError, match="only if all of it compiles, but `print`"):
        numba.njit(lambda x: noisy(x))(1.0)


def test_threads_need_numba_and_survive_pickling():
    with pytest.raises(AdjointError, match="parallel"):
        grad(decayed, backend="numpy", parallel=True)
    assert pickle.loads(pickle.dumps(grad(decayed, backend="numba", parallel=True))).settings.parallel


def test_a_checkpointed_loop_is_one_kernel():
    def f(x, n):
        for _ in checkpointed(range(n), snapshots=3):
            x = np.sin(x) * x[0]
        return np.sum(x)

    df = grad(f, backend="numba")
    assert_allclose(df(np.array([1.5, 1.0]), 30), grad(f)(np.array([1.5, 1.0]), 30))
    assert kernels(df) and "stays in Python" not in source(df)


def test_a_kernel_that_gives_up_keeps_no_reference_to_its_arguments():
    def f(x, n):
        total = 0.0
        for i in range(n):
            total += x[i * i % 7]
        return total

    df, x = grad(f, backend="numba"), np.ones(3)
    df(x, 2)
    gc.collect()
    before = sys.getrefcount(x)
    with contextlib.suppress(IndexError):
        df(x, 3)
    gc.collect()
    assert sys.getrefcount(x) == before


def test_a_list_that_is_only_copied_keeps_its_own_items():
    def f(x, items, n):
        for _ in range(n):
            items = items + [x * items[-1]]
        return items[-1]

    items = [1.5, 2.5]
    first = items[0]
    assert grad(f, backend="numba")(2.0, items, 2) == 10
    assert items == [1.5, 2.5] and items[0] is first


@pytest.mark.parametrize("n", [0, 1, 2])
def test_an_array_that_reaches_general_code_is_still_an_alias(n):
    def shifted(u, n):
        old = u
        for _ in range(n):
            old, u = u, u * 0.5
        return old

    def f(x, n):
        u = next(forever(x)) * 1.0
        shifted(u, n)[0] = 0.0
        return np.sum(u**2)

    with warnings.catch_warnings(action="ignore"):
        assert_allclose(grad(f, backend="numba")(np.ones(2), n), [2 * (n == 2), 2])


def test_so_is_an_array_in_a_list():
    def history(u, n):
        states = []
        for _ in range(n):
            states.append(u)
            u = u * 0.5
        return states

    def f(x, n):
        u = next(forever(x)) * 1.0
        history(u, n)[0][0] = 0.0
        return np.sum(u**2)

    with warnings.catch_warnings(action="ignore"):
        assert_allclose(grad(f, backend="numba")(np.ones(2), 20), [0, 2])


def clock(x, k):
    t, dt, s = 0.0, 0.01, 0.0
    while t < 100:
        t += dt
        s += np.float64(x[0])
        if x[0] > 100:
            dt = x[1]
    return s


def counter(x, k):
    c, s = 0, 0.0
    for _ in range(300):
        c += 1
        if x[0] > 5:
            c = k[0]
        s += x[0] * c
    return s


def flags(x, k):
    c, s = 0, 0.0
    for i in range(len(x)):
        s += x[i] * (c + c)
        c = x[i] > 0
    return s


def saturating(x, k):
    s = 0.0
    for i in range(12):
        s += np.tanh(800 * x[0] + 1j).real * i + 1e12 * np.expm1(1e-12 * np.float64(x[1]) + 0j).real
    return s


@pytest.mark.parametrize("f", [clock, counter, flags, saturating])
def test_what_a_kernel_would_compute_in_another_way_stays_in_python(f):
    args = np.ones(2, np.float32), np.zeros(1, np.int8)
    with warnings.catch_warnings(action="ignore"):
        value, gradient = value_and_grad(f, backend="numba")(*args)
    assert_allclose(value, f(*args), 1e-7)
    assert_allclose(gradient, grad(f)(*args), 1e-6)


def sometimes_narrow(x, k):
    total, least = 0.0, 10**12
    for i in range(len(x)):
        weight = k[i] if x[i] > 0 else 1000
        total += x[i] * weight + 1e-9 * x[i] * least
        if k[i] < least:
            least = k[i]
    return total


def sometimes_wraps(x, k):
    total = 0.0
    for i in range(len(x)):
        total += x[i] * ((k[i] if x[i] > 0 else 100) * 2)
    return total


@pytest.mark.parametrize("dtype", [np.int8, np.int32])
def test_a_python_integer_is_not_cut_to_fit_a_narrow_one(dtype):
    x, k = np.linspace(-1, 1, 12), np.full(12, 100, dtype)
    df = value_and_grad(sometimes_narrow, backend="numba")
    value, gradient = df(x, k)
    assert kernels(df)
    assert_allclose(value, sometimes_narrow(x, k))
    assert_allclose(gradient, grad(sometimes_narrow)(x, k))


def test_arithmetic_that_wraps_in_only_one_of_its_types_is_left_to_numpy():
    x, k = np.linspace(-1, 1, 12), np.full(12, 100, np.int8)
    with pytest.warns(RuntimeWarning, match="ran in Python"):
        assert grad(sometimes_wraps, backend="numba")(x, k).tolist() == [200] * 6 + [-56] * 6


def test_short_loops_inside_one_that_stays_in_python_stay_too_and_it_warns():
    def f(rows):
        total = np.zeros((2, 2))
        for row in rows:
            weight = np.fft.rfft(row)[1].real
            for a in range(2):
                for b in range(2):
                    total[a, b] += weight * row[a] * row[b]
        return np.sum(total**2)

    df, rows = grad(f, backend="numba"), np.sin(np.arange(80.0)).reshape(20, 4)
    with pytest.warns(RuntimeWarning, match="`rfft` has no native form"):
        assert_allclose(df(rows), grad(f)(rows))
    assert "_loop_" not in source(df)


def test_products_of_narrow_integers_wrap_around():
    def f(x, counts):
        total = 0.0
        for i in range(len(x)):
            total += np.sum(np.outer(counts[i], counts[i]) @ x[i]) + (counts[i] @ counts[i]) * x[i, 0]
        return total

    x, counts = np.ones((11, 2)), np.full((11, 2), 200, np.uint8)
    assert value_and_grad(f, backend="numba")(x, counts)[0] == f(x, counts) == 11 * (256 + 128)


def test_counting_ties_does_not_make_a_kernel_copy_its_result():
    def f(x):
        return np.sum(np.where(x > 0.0, np.log(2.0 + x), x * x))

    text = source(grad(f, backend="numba"), np.ones(1000))
    assert "ties" in text and "new_array" in text and "copy_of" not in text
