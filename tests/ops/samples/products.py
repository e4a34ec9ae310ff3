import numpy as np
from ops.table import sample

from adjoint.runtime.matrices import gram

sample(np.matmul, lambda a, b: a @ b, (2, 3), (3, 4), complex=True)
sample(np.matmul, lambda a, b: a @ b, (5, 2, 3), (3,), complex=True)
sample(gram, lambda a: gram(a), (4, 3))
sample(np.vdot, lambda a, b: np.vdot(a, b), (2, 3), (6,), complex=True)
sample(np.matmul, lambda a, b: a @ b, (3,), (2, 3, 4))
sample(np.matmul, lambda a, b: a @ b, (2, 1, 2, 3), (4, 3, 2))
sample(np.linalg.matmul, lambda a, b: np.linalg.matmul(a, b), (3,), (3, 2))
sample([np.dot, ".dot"], lambda a, b: (a.dot(b), np.dot(2.0, b)), (2, 3), (4, 3, 2), complex=True)
sample(np.inner, lambda a, b: (np.inner(a, b), np.inner(a[0], b[0, 0])), (2, 3), (4, 2, 3), complex=True)
sample(np.outer, lambda a, b: np.outer(a, [b[0], b[1]]), (2, 2), (3,), complex=True)
sample(np.linalg.outer, lambda a, b: np.linalg.outer(a, b), (2,), (3,))
sample(np.vecdot, lambda a, b: (np.vecdot(a, b), np.linalg.vecdot(a, a, axis=0)), (2, 3), (3,), complex=True)
if hasattr(np, "matvec"):
    sample(np.matvec, lambda a, v: (np.matvec(a, v), np.matvec(a, v[0])), (2, 3), (4, 3), complex=True)
    sample(np.vecmat, lambda v, a: (np.vecmat(v, a), np.vecmat(v[0], a)), (4, 2), (2, 3), complex=True)
sample(np.tensordot, lambda a, b: np.tensordot(a, b), (2, 3, 4), (3, 4), complex=True)
sample(np.tensordot, lambda a, b: np.tensordot(a, b, ([-1, 0], [0, -1])), (2, 4, 3), (3, 5, 2))
sample(
    np.tensordot, lambda a, b: (np.tensordot(a, b, 0), np.linalg.tensordot(a, b, axes=(0, 1))), (2,), (3, 2)
)
sample(np.kron, lambda a, b: (np.kron(a, b), np.kron(b[0], a)), (2, 3), (3, 2), complex=True)
sample(np.cross, lambda a, b: np.cross(a, b), (2, 3), (3,), complex=True)
sample(np.cross, lambda a, b: np.cross(a, b, axisa=0, axisc=0), (3, 2), (2, 3))
sample(np.linalg.cross, lambda a, b: np.linalg.cross(a, b, axis=0), (3, 2), (3, 1))
sample([np.trace, ".trace"], lambda a: (np.trace(a), a.trace(1, 2, 1)), (2, 3, 4), complex=True)
sample(np.linalg.trace, lambda a: np.linalg.trace(a, offset=-1), (2, 3, 3))
sample(np.linalg.multi_dot, lambda a, b, v: np.linalg.multi_dot([a, b, a, v]), (2, 3), (3, 2), (3,))
sample(np.linalg.multi_dot, lambda a, v: np.linalg.multi_dot((v, a, v)), (3, 3), (3,))
