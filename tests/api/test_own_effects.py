"""What a call leaves behind, and what it makes of unusual arguments, is as f has it."""

import pickle
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from adjoint import AdjointError, grad, hessian, hvp, jacfwd, jacrev, jvp, source, value_and_grad, vjp


def product(p):
    return p[0] * p[1]


def test_the_tangent_of_an_integer_is_not_dropped(analyses):
    calls = [
        lambda t: jvp(product, ([1, 2.5],), ([t, 1.0],))[1],
        lambda t: hvp(product)([1, 2.5], [t, 1.0])[1] + 1,
        lambda t: grad(lambda x: jvp(product, ([1, x],), ([t, x],))[1])(2.5),
        lambda t: jvp(
            lambda p: p["k"][0] * p["x"], ({"k": np.arange(1, 2), "x": 2.5},), ({"k": [t], "x": 1},)
        )[1],
    ]
    for call in calls:
        assert call(0.0) == call(None) == 1
        with pytest.raises(AdjointError, match="is not zero, but belongs to"):
            call(1.0)


def test_a_tangent_may_keep_the_indices_of_its_argument():
    def stretch(springs):
        return sum(k * (j - i) for i, j, k in springs)

    assert jvp(stretch, ([(0, 1, 2.0), (1, 3, 5.0)],), ([(0, 1, 1.0), (1, 3, 0.5)],))[1] == 2
    for primal, tangent in [([1, 2.5], [1, 0.5]), ((1, 2.5), (1, 0)), ((3, 2.5), (1, 0.5))]:
        with pytest.raises(AdjointError, match="is not zero, but belongs to"):
            jvp(lambda p: p[0] * p[1], (primal,), (tangent,))


def test_an_inner_tangent_of_a_whole_integer_argument(analyses):
    assert grad(lambda x: jvp(lambda a, b: a * b * b, (2, x), (1.0, 0.0))[1])(3.0) == 6


@pytest.mark.parametrize("count", [3, 4, 5, 30])
def test_interp_among_unsorted_knots(count, analyses):
    rng = np.random.default_rng(count)

    def f(x, knots, values):
        return np.sum(np.interp(x, knots, values) ** 2)

    for _ in range(5):
        x, knots, values = rng.random(20), rng.random(count), rng.random(count)
        knots[[0, -1]] = 0.1, 0.9
        value, gradient = value_and_grad(f)(x, knots, values)
        slopes = [(f(x + h, knots, values) - f(x - h, knots, values)) / 2e-7 for h in 1e-7 * np.eye(20)]
        assert_allclose(value, f(x, knots, values))
        assert_allclose(gradient, slopes, 1e-5, 1e-6)


def test_a_recursion_limit_that_f_sets_is_kept(request):
    before = sys.getrecursionlimit()
    request.addfinalizer(lambda: sys.setrecursionlimit(before))

    def power(x, n):
        return x if n < x - 0.5 else x * power(x, n - 1)

    def f(x):
        sys.setrecursionlimit(sys.getrecursionlimit() + 100)
        return power(x, 600)

    assert grad(f)(1.0) == 601
    assert sys.getrecursionlimit() == before + 100


def in_two_branches(x, out):
    a = x * 2
    if x[0] > 0:
        out.first = a
    if x[1] > 0:
        out.second = a
    return x * 1


def in_every_pass(x, out):
    a = x * 2
    for _ in range(len(x)):
        out.kept.append(a)
    return x * 1


def chosen_input(x, out):
    out.first = out.second if x[0] > 0 else x * 2
    return x * 1


def two_reshapes(x, out):
    a = x * 2
    out.first, out.second = a.reshape(1, 2), a.reshape(2, 1)
    return x * 1


def also_returned(x, out):
    for _ in range(len(x)):
        x = x * 2
        out.kept.append(x)
    return x


def first_is_the_input(x, out):
    for _ in range(len(x)):
        out.kept.append(x)
        x = x * 2
    return x


@pytest.mark.parametrize(
    "f", [in_two_branches, in_every_pass, chosen_input, two_reshapes, also_returned, first_is_the_input]
)
def test_arrays_stored_outside_share_memory_as_in_f(f):
    def sharing(call):
        x, out = np.ones(2), SimpleNamespace(first=np.ones(2), second=np.ones(2), kept=[])
        result = call(x, out)
        arrays = [x, result, out.first, out.second, *out.kept]
        return [[np.shares_memory(a, b) for a in arrays] for b in arrays]

    assert sharing(lambda x, out: vjp(f, x, out, argnums=0)[0]) == sharing(f)


def test_a_history_of_new_arrays_is_still_specialised():
    def f(x, history):
        u = x * 1
        for _ in range(len(x)):
            history.append(u)
            u = np.sin(u)
        return np.sum(u)

    (df := grad(f))(np.ones(3), [])
    assert df.latest.reason is None, source(df)


def cube(x):
    return x**3


@pytest.mark.parametrize("pattern", [np.eye(3), sparse.eye_array(3)], ids=["dense", "sparse"])
def test_a_sparse_jacobian_pickles(pattern):
    again = pickle.loads(pickle.dumps(jacfwd(cube, sparsity=pattern)))
    assert_allclose(again(np.ones(3)).toarray(), 3 * np.eye(3))


@pytest.mark.parametrize("operator", [jacfwd, jacrev])
@pytest.mark.parametrize("size", [3, 40])
def test_an_omitted_entry_is_found_in_any_units(operator, size, analyses):
    def f(x, rows, columns, i, j):
        x = x * columns
        y = x**2
        y[i] += x[j]
        return y * rows

    rng = np.random.default_rng(0)
    for _ in range(4):
        args = *10.0 ** rng.choice([-12, 0, 12], (2, size)), *rng.choice(size, 2, replace=False)
        pattern = np.eye(size)
        with pytest.raises(AdjointError, match="leaves out"):
            operator(f, sparsity=pattern)(1 / args[1], *args)
        pattern[args[2:]] = 1
        found = operator(f, sparsity=pattern)(1 / args[1], *args)
        assert_allclose(found.toarray(), operator(f)(1 / args[1], *args))


def test_an_entry_that_appears_at_a_later_point():
    def f(x):
        return np.sum(1e8 * x**2) + x[0] ** 2 * x[7]

    (H := hessian(f, sparsity=np.eye(30)))(np.zeros(30))
    with pytest.raises(AdjointError, match="leaves out"):
        H(np.ones(30))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_what_rounding_leaves_of_a_zero_is_no_entry(dtype, analyses):
    def f(x):
        return np.fft.irfft(np.fft.rfft(x**2))

    x = np.linspace(1, 2, 64, dtype=dtype)
    assert_allclose(jacfwd(f, sparsity=np.eye(64))(x).diagonal(), 2 * x, 1e-5)


@pytest.mark.parametrize("operator", [jacfwd, jacrev])
@pytest.mark.parametrize(("unit", "coupling"), [(1e-12, 1.0), (1e12, 1.0), (1.0, 1e-8)])
def test_a_later_entry_corrupts_no_other(operator, unit, coupling, analyses):
    def f(x, units, coupling):
        x = x * units
        y = x**2
        y[:-1] += x[1:]
        y[4] += coupling * x[20]
        return y / units

    units = np.where(np.arange(40) % 2, 1, unit)
    derivative = operator(f, sparsity=np.eye(40) + np.eye(40, k=1))
    derivative(1 / units, units, 0.0)
    with pytest.raises(AdjointError, match="leaves out"):
        derivative(1 / units, units, coupling)


@pytest.mark.parametrize("operator", [jacfwd, jacrev])
@pytest.mark.parametrize("size", [4, 40])
def test_stored_rounding_is_no_entry(operator, size, analyses):
    rng = np.random.default_rng(0)
    matrix = 2 * np.eye(size) - np.eye(size, k=1)
    noisy = matrix + rng.normal(0, 1e-17, matrix.shape)
    derivative = operator(lambda x: noisy @ x, sparsity=matrix)
    for x in (rng.normal(size=size), np.zeros(size), np.ones(size)):
        assert_allclose(derivative(x).toarray(), matrix)


def test_an_empty_slot_that_a_property_hides():
    class Base:
        __slots__ = ("rate",)

    class Model(Base):
        rate = property(lambda self: 2.0)

        def __init__(self):
            self.x = 3.0

    assert grad(lambda model: model.rate * model.x)(Model()).x == 2


@pytest.mark.parametrize("operator", [jacfwd, jacrev])
@pytest.mark.parametrize("calls", [None, []])
def test_a_later_entry_that_is_little_more_than_rounding(operator, calls, analyses):
    def f(x, coupling):
        if calls is not None:
            calls.append(1)  # so it must run only once
        y = x**2
        y[4] += coupling * x[20]
        return y

    (derivative := operator(f, sparsity=np.eye(40)))(np.ones(40), 0.0)
    with pytest.raises(AdjointError, match="leaves out"):
        derivative(np.ones(40), 1e-12)


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.SeedSequence])
def test_a_generator_spawns_once_at_a_tie(make):
    def weights(parent):
        return np.random.default_rng(parent.spawn(1)[0]).normal(size=2)

    def f(x, parent):
        w = weights(parent)
        return w[1] * x[1] if x[0] == 0 else w @ x

    parent, twin = make(0), make(0)
    assert_allclose(grad(f)(np.array([0.0, 1.0]), parent), weights(twin))
    np.testing.assert_array_equal(weights(parent), weights(twin))
