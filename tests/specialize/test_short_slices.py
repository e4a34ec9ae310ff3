"""Slices with constant bounds, as of a camera's or a body's parameters, have known lengths."""

import numpy as np
import pytest
from checking import slope

from adjoint import grad, jacobian, source, vmap

RNG = np.random.default_rng(0)


def project(camera, point):
    turn, point = camera[:3], point - camera[-3:]
    if turn @ turn > 1:
        point = point + np.cross(turn, point)
    return point[:2] / point[2]


def test_a_cross_product_of_slices_keeps_its_rank():
    camera, point = RNG.uniform(1, 2, 6), RNG.uniform(3, 4, 3)
    assert "range(batch)" not in source(jacobian(project), camera, point)
    along = slope(lambda x: project(x, point), camera, camera)
    np.testing.assert_allclose(jacobian(project)(camera, point) @ camera, along, rtol=1e-7)


def windows(x):
    return np.sum(x[..., 2:5] * x[None, 0, :1]) * x[:, -4:].size + np.mean(x[:, -5:-2]) * len(x[:3])


def test_a_shorter_array_cuts_them_short():
    derivative = grad(windows)
    for shape in [(4, 6), (4, 5), (2, 4), (1, 3), (4, 6)]:
        x = RNG.random(shape)
        assert np.vdot(derivative(x), x * x) == pytest.approx(slope(windows, x, x * x))


def test_many_small_jacobians_are_one_kernel():
    pytest.importorskip("numba")
    cameras, points = RNG.uniform(0, 1.2, (8, 6)), RNG.uniform(3, 4, (8, 3))
    native = vmap(jacobian(project), backend="numba")
    assert "stays in Python" not in source(native, cameras, points)
    np.testing.assert_allclose(native(cameras, points), [*map(jacobian(project), cameras, points)])


def momentum(x, width, report=lambda: None):
    total = 0.0
    report()
    for i in range(0, len(x) - width, width):
        total += np.sum(np.cross(x[i : i + width], np.sin(x[i + width : i + 2 * width])) ** 2)
    return total


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_vectors_of_unknown_length_are_taken_to_be_in_space():
    x, derivative = RNG.random(12), grad(momentum)
    for width in (3, 2, 2, 3) if np.lib.NumpyVersion(np.__version__) < "2.5.0" else (3,):
        assert derivative(x, width) @ x == pytest.approx(slope(lambda x, n=width: momentum(x, n), x, x))
    assert derivative.latest.reason is None
    with pytest.raises(ValueError, match="incompatible dimensions"):
        derivative(x, 4)


def test_so_a_loop_of_cross_products_is_native():
    pytest.importorskip("numba")
    assert "stays in Python" not in source(grad(lambda x: momentum(x, 3), backend="numba"), RNG.random(12))


def test_after_output_nothing_is_guessed(capsys):
    x, derivative = RNG.random(12), grad(lambda x: momentum(x, 3, lambda: print("started")))
    np.testing.assert_allclose(derivative(x), grad(momentum)(x, 3))
    assert derivative.latest.reason is None and capsys.readouterr().out == "started\n"
