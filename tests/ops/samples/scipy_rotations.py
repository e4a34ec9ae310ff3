import numpy as np
from ops.table import sample
from scipy.spatial.transform import Rotation

from adjoint.ops.scipy.quaternions import angles_of, leading

FIXED, STACK = Rotation.from_rotvec([0.3, -0.2, 0.9]), Rotation.from_rotvec([[0, 0, 0], [-1, 2, 0.4]])
POINTS = np.random.default_rng(1).normal(size=(4, 3))
AXES = [[0, 0, 1], [0, 1, 0], [1, 0, 0.3]]


def assigned(v):
    stack = Rotation.from_rotvec(v)
    stack[0] = stack[1] * FIXED
    return stack.as_quat()


def case(covers, f, *inputs):
    sample(covers, f, *inputs, single=False, thorough=True)


case(Rotation.from_rotvec, lambda v: Rotation.from_rotvec(90 * v, degrees=True).as_matrix(), (2, 3))
case(Rotation.from_mrp, lambda p: Rotation.from_mrp(p).inv().as_rotvec(degrees=True), (2, 3))
case([Rotation, Rotation.from_quat, angles_of], lambda q: Rotation(q).as_euler("ZYX"), (2, 4))
case(Rotation.from_euler, lambda a: Rotation.from_euler("zxz", 4 * a)[1:].as_quat(canonical=True), (3, 3))
case(Rotation.from_davenport, lambda a: Rotation.from_davenport(AXES, "e", a).as_davenport(AXES, "i"), (3,))
case([Rotation.from_matrix, leading], lambda m: Rotation.from_matrix(np.eye(3) + m / 3).as_mrp(), (2, 3, 3))
case(Rotation.apply, lambda x: (FIXED.apply(x), STACK.apply(x, inverse=True)), (2, 3))
case(Rotation.__mul__, lambda v: (STACK * Rotation.from_rotvec(v) * FIXED).magnitude(), (3,))
case(Rotation.__pow__, lambda v, n: (Rotation.from_rotvec(v) ** n * FIXED**n).apply(v), (3,), float)
case(Rotation.__setitem__, assigned, (2, 3))
case(Rotation.mean, lambda w: STACK.mean(w).as_quat(), (2,))
case(
    Rotation.concatenate,
    lambda v: Rotation.concatenate([Rotation.from_rotvec(v), FIXED]).mean().as_quat(),
    (3,),
)
case(Rotation.approx_equal, lambda v: v * FIXED.approx_equal(Rotation.from_rotvec(v), 3.0), (3,))
case(Rotation.align_vectors, lambda a, w: Rotation.align_vectors(a, POINTS, w)[1], (4, 3), (4,))
