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
