"""`Rotation`, at the identity and where it has no derivative."""

import copy
import os

import numpy as np
import pytest
import scipy
from checking import check
from scipy.spatial.transform import Rotation, Slerp

import adjoint

ALL = bool(os.environ.get("ADJOINT_ALL_TESTS"))
IS_COMPILED = np.lib.NumpyVersion(scipy.__version__) < "1.17.0"
FIXED = Rotation.from_rotvec([0.3, -0.2, 0.9])
POINTS = np.random.default_rng(1).normal(size=(3, 3))
PROGRAMS = {
    "there and back": lambda x: (FIXED * Rotation.from_rotvec(x[:3]) * FIXED.inv()).as_rotvec(),
    "off the manifold": lambda x: Rotation.from_matrix(np.eye(3) + 0.3 * x.reshape(3, 3)).as_euler("ZYX"),
    "apply": lambda x: Rotation.from_euler("xyz", x[:3]).apply(POINTS + x[3:6]),
    "one angle": lambda x: Rotation.from_euler("y", 30 * x[0], degrees=True).as_matrix(),
    "squared angle": lambda x: Rotation.from_mrp(x[:3]).magnitude() ** 2 + x[0],
    "power": lambda x: (Rotation.from_rotvec(x[:3]) ** (1 + x[3])).as_matrix(),
    "align": lambda x: Rotation.align_vectors(POINTS + x.reshape(3, 3), POINTS)[0].as_rotvec(),
    "shortest turn": lambda x: Rotation.align_vectors(POINTS[0] + x[:3], POINTS[0])[0].as_matrix(),
    "iterated": lambda x: sum(r.as_quat() for r in copy.deepcopy(Rotation.from_rotvec(x.reshape(3, 3)))),
    "slerp": lambda x: Slerp([0, 1, 2], Rotation.from_rotvec(x.reshape(3, 3)))(
        [0.3 + x[0] / 9, 1.6]
    ).as_matrix(),
}


@pytest.mark.parametrize("name", list(PROGRAMS)[: None if ALL else 2])
def test_at_the_identity_and_away_from_it(name):
    if IS_COMPILED and name in ("power", "slerp"):
        pytest.skip("the exponent is rounded to single precision, and `Slerp` has no source")
    x = np.random.default_rng(0).uniform(-0.9, 0.9, 9)
    check(PROGRAMS[name], 0 * x, order=2 if ALL else 1)
    check(PROGRAMS[name], x, order=1)
    assert np.array_equal(adjoint.vjp(PROGRAMS[name], x)[0], PROGRAMS[name](x))


@pytest.mark.parametrize("is_symmetric", [True, False][: None if ALL else 1])
def test_the_sensitivity_of_an_alignment(is_symmetric):
    """With the axes for points, the singular values from which SciPy finds it are all equal."""
    points = np.eye(3) if is_symmetric else POINTS

    def f(x):
        moved = FIXED.apply(points) + x[:9].reshape(3, 3)
        return Rotation.align_vectors(moved, points, 2 + x[9:], return_sensitivity=True)[2]

    check(f, np.zeros(12) if is_symmetric else np.cos(np.arange(12)), order=2 if ALL else 1)


def test_an_alignment_with_an_infinite_weight():
    """The exact pair starts out opposite, so no shortest turn joins them."""
    if not np.allclose(Rotation.align_vectors(-POINTS[1], POINTS[1])[0].apply(POINTS[1]), -POINTS[1]):
        pytest.skip("this SciPy does not turn a vector to its opposite")

    def f(x):
        moved = POINTS * [[1], [-1], [2]] + x[:9].reshape(3, 3)
        best, distance = Rotation.align_vectors(moved, POINTS, [1 + x[9], np.inf, 2])
        return np.append(best.as_matrix(), distance)

    check(f, np.zeros(10), order=2 if ALL else 1, tolerance=1e-5)


@pytest.mark.parametrize("size", [1, 1.7][: None if ALL else 1])
def test_a_quaternion_that_is_not_normalised(size):
    def f(q):
        r = Rotation(q, normalize=False)
        powers = [each.as_quat() for each in (r**2, r**1, r**-1, r.inv())]
        return np.hstack([r.as_rotvec(), r.as_mrp(), r.magnitude(), r.apply(POINTS[0]), *powers])

    check(f, size * FIXED.as_quat(), order=1)


def test_a_rotation_that_outlives_the_derivative_still_works():
    def f(v):
        r = Rotation.from_rotvec(v)
        return r.as_quat()[0], r

    r = adjoint.grad(f, has_aux=True)(FIXED.as_rotvec())[1]
    assert isinstance(r, Rotation) and r.approx_equal(FIXED)
    assert (FIXED.inv() * r).magnitude() == pytest.approx(0)


def assigned(v):
    stack = Rotation.identity(2)
    stack[0] = Rotation.from_rotvec(v)
    return stack.as_quat()


@pytest.mark.filterwarnings("ignore:Gimbal lock")
@pytest.mark.parametrize(
    ("f", "cause"),
    [
        (lambda v: Rotation.from_rotvec(v).as_euler("zxz"), "gimbal lock"),
        (lambda v: Rotation.align_vectors(v + [1, 0, 0], [-1, 0, 0])[0].as_quat(), "not unique"),
        (lambda v: Rotation.align_vectors([v + 1] * 2, POINTS[:2], [np.inf, 1])[0].as_quat(), "not unique"),
        (assigned, "no derivative rule" if IS_COMPILED else "constant stack"),
    ],
)
def test_refusals(f, cause):
    with pytest.raises(adjoint.AdjointError, match=cause):
        adjoint.grad(lambda v: f(v).sum())(np.zeros(3))
