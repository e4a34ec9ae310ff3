"""Edges of the rules that build, rearrange, select and write arrays."""

import itertools

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import adjoint
from adjoint.ops import registry
from adjoint.ops.numpy import shape

pytestmark = [pytest.mark.usefixtures("analyses"), pytest.mark.filterwarnings("error")]


def check_gradient(f, x, want):
    """In both modes."""
    x = np.array(x, float)
    value, gradient = adjoint.value_and_grad(f)(x.copy())
    assert_allclose(value, f(x.copy()))
    assert_allclose(gradient, want, atol=1e-12)
    direction = np.arange(1.0, x.size + 1).reshape(x.shape)
    assert_allclose(adjoint.jvp(f, (x.copy(),), (direction,))[1], np.sum(direction * want), atol=1e-12)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.concatenate([x, np.ones((1, 3))]),
        lambda x: np.vstack([x, x]),
        lambda x: np.stack([x, x], -1),
        lambda x: np.tile(x, (2, 2)),
        lambda x: np.repeat(x, 2, 0),
        lambda x: np.resize(x, 4),
        lambda x: np.pad(x, 1),
        lambda x: np.roll(x, 1),
        lambda x: np.take(x, [], 0),
        lambda x: np.diag(x),
        lambda x: np.tril(x),
        lambda x: np.sort(x, 0),
        lambda x: np.unique(x),
        lambda x: np.insert(x, 0, 1.0, 0),
        lambda x: np.delete(x, 1, 1),
        lambda x: np.ravel(x, "K"),
        lambda x: np.array_split(x, 2)[1],
        lambda x: np.vander(x[:, 0], 2),
        lambda x: np.real(np.fft.rfft(x)),
    ],
)
def test_empty_arrays(f):
    check_gradient(lambda x: np.sum(f(x)), np.zeros((0, 3)), np.zeros((0, 3)))


def test_repeated_reads_add_up():
    check_gradient(lambda x: np.sum(np.take(x, [0, 0, -3, 2])), [1, 2, 3], [3, 0, 1])
    check_gradient(lambda x: np.sum(np.pad(x, 2, "edge")), [1, 2, 3], [3, 1, 3])
    check_gradient(lambda x: np.sum(sliding_window_view(x, 2)), [1, 2, 3], [1, 2, 1])


@pytest.mark.parametrize(
    ("write", "start", "x", "want"),
    [
        (np.put, 0.0, [1, 2, 3], [0, 1, 1]),
        (np.add.at, 0.0, [1, 2, 3], [1, 1, 1]),
        (np.subtract.at, 0.0, [1, 2, 3], [-1, -1, -1]),
        (np.multiply.at, 2.0, [0, 5, 3], [10, 0, 2]),
        (np.maximum.at, -np.inf, [2, 2, 3], [0.5, 0.5, 1]),
        (np.maximum.at, 2.0, [2, 2, 1], [1 / 3, 1 / 3, 0]),
        (np.minimum.at, np.inf, [1, 2, 3], [1, 0, 1]),
    ],
)
def test_repeated_writes(write, start, x, want):
    def f(x):
        a = np.full(2, start)
        write(a, [0, 0, 1], x)
        return np.sum(a)

    check_gradient(f, x, want)


@pytest.mark.parametrize("write", [np.put, np.add.at, np.multiply.at, np.maximum.at])
def test_writing_nowhere(write):
    def f(x):
        write(x, np.zeros(0, int), x[:0])
        return np.sum(x)

    check_gradient(f, [1, 2], [1, 1])


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.ravel(x),
        lambda x: np.ravel(x.T),
        lambda x: np.ravel(x[:, 0]),
        lambda x: np.ravel(x, "F"),
        lambda x: np.ravel(x.T, "F"),
        lambda x: np.ravel(x.T, "A"),
        lambda x: np.ravel(x.T, "K"),
        lambda x: np.ravel(x[::-1], "K"),
        lambda x: x.flatten(),
        lambda x: x.T.reshape(-1),
        lambda x: x.T.reshape(-1, order="A"),
        lambda x: x[:, 0].reshape(2, 1),
        lambda x: np.squeeze(x[:, :1], 1),
        lambda x: np.atleast_3d(x[:, 0]),
        lambda x: np.array(x, copy=None),
        lambda x: np.ascontiguousarray(x),
        lambda x: np.asfortranarray(x),
        lambda x: x.astype(float),
        lambda x: x.astype(float, copy=False),
        lambda x: x.view(),
        lambda x: np.rot90(x),
        lambda x: np.roll(x, 0),
        lambda x: np.split(x, [1], 1)[1],
        lambda x: np.broadcast_arrays(x, x)[0],
        lambda x: np.meshgrid(x[0], x[1])[0],
        lambda x: np.meshgrid(x[0], x[1], copy=False, sparse=True)[0],
        lambda x: np.trim_zeros(x[0]),
        lambda x: np.take(x, 0, 0),
        lambda x: np.tile(x, 1),
        lambda x: np.pad(x, 0),
        lambda x: np.pad(x, 0, "edge"),
        lambda x: np.block(x),
        lambda x: np.r_[x],
    ],
)
def test_a_write_to_the_result_reaches_the_operand_as_in_numpy(f):
    def loss(x):
        x = x.copy()
        y = f(x)
        y *= 3
        return np.sum(x * np.arange(1, 7).reshape(2, 3)) + np.sum(np.ravel(y) * np.arange(y.size))

    x = np.arange(1.0, 7).reshape(2, 3)
    check_gradient(
        loss, x, np.reshape([loss(x + step.reshape(2, 3)) - loss(x) for step in np.eye(6)], (2, 3))
    )


@pytest.mark.parametrize(
    "f", [np.sort, lambda x: np.pad(x, 1), lambda x: np.pad(x, 1, "edge"), lambda x: np.insert(x, 1, 2.0, 0)]
)
def test_a_result_is_laid_out_as_in_numpy(f):
    x = np.arange(6.0).reshape(2, 3).T
    value, _ = adjoint.vjp(lambda x: np.ravel(f(x), "K"), x)
    assert_array_equal(value, np.ravel(f(x), "K"))


def test_memory_order_is_the_one_that_ravel_uses():
    block = np.arange(24.0).reshape(2, 3, 4)
    for a in (
        block,
        block[::-1, :, ::2],
        block[:, :1],
        np.broadcast_to(block[:, :1], (2, 3, 4)),
        sliding_window_view(block[0], 2, 1),
    ):
        for axes in itertools.permutations(range(3)):
            b = a.transpose(axes)
            assert_array_equal(b.transpose(shape.memory_order(b)).ravel(), b.ravel("K"))


def test_transposes_of_views():
    """At run time a view needs no formula, and these functions take no list that would force a copy."""
    a = np.arange(24.0).reshape(2, 3, 4)
    transpose = registry.rule_for(np.rollaxis).vjps[0]
    for axis, start in itertools.product(range(-3, 3), range(-3, 4)):
        assert_array_equal(transpose(np.rollaxis(a, axis, start), None, a, axis, start), a)


@pytest.mark.parametrize(
    "f",
    [
        lambda y: np.where([True, False], y, 0),
        lambda y: np.select([np.array([True, False])], [y]),
        lambda y: np.choose([0, 1], [y, 0.0]),
        lambda y: np.take(y, [0]),
        lambda y: np.compress([True, False], y),
        lambda y: np.extract([True, False], y),
        lambda y: np.delete(y, 1),
        lambda y: np.tril(y[None]),
        lambda y: np.triu(y[::-1].reshape(2, 1)[::-1]),
        lambda y: np.diag(y[None]),
        lambda y: np.sort(y)[0],
        lambda y: np.partition(y, 0)[0],
        lambda y: np.piecewise(y, [np.array([True, False])], [lambda v: v]),
        lambda y: np.real(np.fft.fft(y, 1)),
    ],
)
def test_what_is_not_selected_contributes_nothing(f):
    with np.errstate(invalid="ignore"):
        check_gradient(lambda x: np.sum(f(np.sqrt(x))), [4, -1], [0.25, 0])


def test_partition_arranges_a_long_array_as_numpy_does():
    x = np.random.default_rng(0).permutation(1000).astype(float)
    check_gradient(
        lambda x: np.partition(x, 300) @ np.arange(1000), x, np.argsort(np.partition(x, 300))[x.astype(int)]
    )


def test_vander_at_zero():
    check_gradient(lambda x: np.sum(np.vander(x, 3)), [0, 2], [1, 5])


def test_vectorize_calls_its_function_as_numpy_does():
    seen = []

    def record(v):
        seen.append(type(v))
        return v * v

    def f(x):
        return np.sum(np.vectorize(record)(x))

    f(np.ones(2))
    want, seen[:] = list(seen), []
    adjoint.grad(f)(np.ones(2))
    assert seen == want


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x.view(np.int64),
        lambda x: np.pad(x, 1, lambda *args: None),
        lambda x: np.r_["r", x],
        lambda x: np.asarray(x, like=x),
        lambda x: sliding_window_view(x * 1, 2, writeable=True).__imul__(x[0]),
        lambda x: x.copy().resize(2),
    ],
)
def test_what_a_rule_does_not_handle_is_refused(f):
    with pytest.raises(adjoint.AdjointError):
        adjoint.grad(lambda x: np.sum(f(x)))(np.ones(3))


@pytest.mark.parametrize(
    ("f", "error"),
    [
        (lambda x: np.split(x, 2), ValueError),
        (lambda x: np.squeeze(x, 0), ValueError),
        (lambda x: np.put(x, [3], 1.0), IndexError),
        (lambda x: np.pad(x, -1), ValueError),
        (lambda x: np.pad(x, 1, "edge", constant_values=1), ValueError),
        (lambda x: np.copyto(np.zeros(3, int), x), TypeError),
        (lambda x: x.astype(np.float32, casting="safe"), TypeError),
        (lambda x: np.asarray_chkfinite(x * np.inf), ValueError),
    ],
)
def test_what_numpy_rejects_is_still_an_error(f, error):
    for function in f, adjoint.grad(lambda x: np.sum(f(x))):
        with pytest.raises(error) as caught:
            function(np.ones(3))
        assert not isinstance(caught.value, adjoint.AdjointError)
