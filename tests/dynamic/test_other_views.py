"""The ways to see an array's memory anew: `nditer`, a new shape in place, and the parts of complex numbers."""

import numpy as np
import pytest
from checking import check

import adjoint

X = np.array([0.3, 1.4, 0.8, 2.1, 0.5, 1.1])


def fills_a_constant(x):
    z = np.zeros(3)
    for cell in np.nditer(z, op_flags=["readwrite"]):
        cell[...] = x[0] * x[1]
    return z


def allocates(x):
    with np.nditer([x.reshape(2, 3).T, x[:2], None], ["multi_index"]) as cells:
        while not cells.finished:
            cells[2] = cells[0] * cells[1] * cells.multi_index[0]
            cells.iternext()
        return cells.operands[2]


def reshaped_twice(x):
    y = x * x
    y[0] = x[1] * x[2]
    early = y[2:5] * y[3]
    y.shape = 2, 3
    y[1] *= y[0]
    early = early * y[1]
    y.shape = 3, 2
    return y * early[:, None]


def scales_parts(x):
    z = (x * x).view(complex)
    z.view(float)[::3] *= x[0]
    z.setflags(write=False)
    return (z * z).view(float)


@pytest.mark.parametrize("f", [fills_a_constant, allocates, reshaped_twice, scales_parts])
def test_the_derivative_follows_the_memory(f):
    check(f, X, order=2)


def test_a_pullback_leaves_the_new_shape():
    def f(x):
        y = np.sin(x)
        y.shape = 2, 3
        return y

    y, pullback = adjoint.vjp(f, X)
    for _ in range(2):
        np.testing.assert_allclose(pullback(np.ones((2, 3)))[0], np.cos(X))
        assert y.shape == (2, 3)


def test_a_rerun_at_a_tie_meets_the_same_shapes_and_order():
    order, rng = np.arange(6), np.random.default_rng(0)
    expected = np.random.default_rng(0).permutation(6)

    def f(x):
        rng.shuffle(order)
        y = np.zeros(6)
        y[:] = x * order
        y.shape = 2, 3
        return y if x[0] == 0.3 else y * 1

    np.testing.assert_allclose(adjoint.jvp(f, (X,), (np.ones(6),))[1].ravel(), expected)
    assert order.tolist() == expected.tolist()


def writes_to_a_buffer(x):
    z = np.zeros(3, np.float32)
    for cell in np.nditer(z, ["buffered"], ["readwrite"], [float], casting="unsafe"):
        cell[...] = x[0]
    return z


def reshapes_its_argument(x):
    x.shape = 2, 3
    return x


def as_labels(x):
    return pytest.importorskip("pandas").Index(x.tolist()).to_numpy()


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (writes_to_a_buffer, "foreign buffer"),
        (lambda x: [*np.nditer(x, ["buffered"], op_dtypes=[complex])][0].real, "to a buffer"),
        (lambda x: x.view(np.complex64).real, "another type"),
        (reshapes_its_argument, "`shape` of a differentiated argument"),
        (as_labels, "labels"),
    ],
)
def test_a_copy_that_would_lose_the_derivative_is_refused(f, message):
    with pytest.raises(adjoint.AdjointError, match=message):
        adjoint.grad(lambda x: np.sum(f(x)))(X.copy())
