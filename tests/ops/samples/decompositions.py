import numpy as np
import numpy.linalg as la
from ops.matrices import dominant
from ops.table import sample

from adjoint.ops.numpy.decompositions import pullback_by_blocks

sample(la.cholesky, lambda a: la.cholesky(a), dominant(2, 3, 3), complex=True)
sample(la.cholesky, lambda a: la.cholesky(a, upper=True), dominant(3, 3), complex=True)
sample(pullback_by_blocks, lambda d, a: pullback_by_blocks(d, np.tril(a)), (3, 3), dominant(3, 3))
sample(la.qr, lambda a: la.qr(a), dominant(2, 4, 2), complex=True)
sample(la.qr, lambda a: la.qr(a), dominant(2, 4), complex=True)
sample(la.qr, lambda a: la.qr(a, mode="r"), dominant(3, 3))
sample(la.qr, lambda a: la.qr(a, "complete"), dominant(3, 2))
