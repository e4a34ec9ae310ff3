"""The orders and boundary modes of scipy.ndimage, by values and by points."""

import itertools
import os

import numpy as np
import pytest
from checking import check
from scipy import ndimage

import adjoint

ALL = bool(os.environ.get("ADJOINT_ALL_TESTS"))
MODES = "constant nearest reflect mirror wrap grid-constant grid-wrap grid-mirror".split()
RNG = np.random.default_rng(0)
IMAGE, POINTS = RNG.normal(size=(3, 34)), RNG.uniform((-7, -40), (9, 70), (60, 2)).T
POINTS[:, :20] = RNG.uniform((-1, -1), (3, 34), (20, 2)).T
X = np.r_[IMAGE.ravel(), 0.7, 0.1, -0.2]


@pytest.mark.parametrize(("mode", "order"), list(itertools.product(MODES, range(6)))[3 :: 1 if ALL else 30])
def test_map_coordinates(mode, order):
    def warped(x):
        return ndimage.map_coordinates(x[:-3].reshape(3, 34), POINTS + x[-2:, None], None, order, mode, x[-3])

    check(warped, X, order=1)
    assert np.array_equal(adjoint.vjp(warped, X)[0], warped(X))


@pytest.mark.parametrize("mode", MODES[: None if ALL else 1])
def test_a_kernel_larger_than_the_image(mode):
    check(
        lambda x: ndimage.correlate(x[:6].reshape(2, 3), x[6:26].reshape(5, 4), None, mode, x[-1], (1, -2)),
        X,
        1,
    )


def test_tiny_tangents_of_the_weights_are_not_dropped():
    weights = np.ones((2, 2))
    tangent = adjoint.jvp(lambda w: ndimage.convolve(IMAGE, w), (weights,), (1e-20 * weights,))[1]
    np.testing.assert_allclose(1e20 * tangent, ndimage.convolve(IMAGE, weights))


def test_weights_that_scipy_drops_are_refused():
    with pytest.raises(adjoint.AdjointError, match="does not cover"):
        adjoint.grad(lambda x: ndimage.convolve(x, np.full((2, 2), 1e-17)).sum())(IMAGE)


BUILT_ON_THESE = {
    "no shift": lambda x: ndimage.shift(IMAGE, x[-2:] - X[-2:], mode="nearest"),
    "rotate": lambda x: ndimage.rotate(x[:20].reshape(4, 5), 30 * x[-3], reshape=False, mode="mirror"),
    "zoom": lambda x: ndimage.zoom(x[:20].reshape(4, 5), (2, 0.6), mode="grid-constant", grid_mode=True),
    "unfiltered": lambda x: ndimage.map_coordinates(
        ndimage.spline_filter(x[:9]), [x[9:] + 4], prefilter=False
    ),
}


@pytest.mark.parametrize("name", list(BUILT_ON_THESE)[: None if ALL else 1])
def test_transforms(name):
    check(BUILT_ON_THESE[name], X, order=1)
