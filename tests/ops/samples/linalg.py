import numpy as np
import numpy.linalg as la
from ops.matrices import dominant, signed
from ops.table import sample

from adjoint.ops.numpy.linalg import LOOPS, cofactors

sample(la.diagonal, lambda a: la.diagonal(a, offset=1), (2, 3, 3))
sample(la.matrix_transpose, lambda a: la.matrix_transpose(a), (2, 3, 4))
sample(la.solve, lambda a, b: la.solve(a, b), dominant(3, 3), (3,), complex=True)
sample(la.solve, lambda a, b: la.solve(a, b), dominant(3, 3, 3), (3,))
sample(la.solve, lambda a, b: la.solve(a, b), dominant(2, 1, 3, 3), (2, 3, 2), complex=True)
sample(la.solve, lambda a, b: la.solve(a, b), dominant(3, 3), (2, 3, 2))
sample(la.inv, lambda a: la.inv(a), dominant(2, 3, 3), complex=True)
sample(la.tensorinv, lambda a: la.tensorinv(a.reshape(4, 2, 2), 1), dominant(4, 4))
sample(la.tensorsolve, lambda a, b: la.tensorsolve(a.reshape(2, 2, 4), b), dominant(4, 4), (2, 2))
sample(la.tensorsolve, lambda a, b: la.tensorsolve(a.reshape(4, 2, 2), b, (0,)), dominant(4, 4), (2, 2))
sample(la.matrix_power, lambda a: [la.matrix_power(a, n) for n in (-2, 0, 1, 5)], dominant(2, 2, 2))
sample([la.det, cofactors], lambda a: la.det(a), dominant(2, 3, 3), complex=True)
sample(la.det, lambda a: la.det(a), lambda rng: np.arange(9.0).reshape(3, 3))
sample(la.det, lambda a: la.det(a), lambda rng: np.ones((2, 3, 3)))
sample(la.det, lambda a: la.det(a[[0, 1, 1]] + 1e-7 * a), (3, 3), complex=True)
sample(la.slogdet, lambda a: la.slogdet(a), signed(3, 3), complex=True)
sample(la.slogdet, lambda a: la.slogdet(a).logabsdet, dominant(2, 3, 3))
sample(la.pinv, lambda a: la.pinv(a), dominant(2, 4, 2), complex=True)
sample(la.pinv, lambda a: la.pinv(a), dominant(2, 3), complex=True)
sample(la.pinv, lambda a, b: la.pinv(a @ b, rcond=1e-5), dominant(4, 2), dominant(2, 3), complex=True)
sample(la.lstsq, lambda a, b: la.lstsq(a, b), dominant(4, 2), (4,), complex=True)
sample(la.lstsq, lambda a, b: la.lstsq(a, b, rcond=None)[0], dominant(2, 3), (2, 2))
sample(
    [LOOPS.solve, LOOPS.solve1],
    lambda a, b: [LOOPS.solve(a, b[0, :, None], signature="dd->d"), LOOPS.solve1(a, b, signature="dd->d")],
    dominant(3, 3),
    (2, 3),
    thorough=True,
)
sample(la.pinv, lambda a: la.pinv(a, hermitian=True), dominant(3, 3), complex=True, thorough=True)
