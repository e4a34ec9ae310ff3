import numpy as np
import numpy.linalg as la
from ops.matrices import dominant, signed
from ops.table import sample

sample(la.eigh, lambda a: la.eigh(a), dominant(2, 3, 3), complex=True)
sample(la.eigh, lambda a: la.eigh(a, UPLO="U"), dominant(3, 3), complex=True)
sample(la.eigvalsh, lambda a: la.eigvalsh(a, "U"), dominant(3, 3), complex=True)
sample(la.eig, lambda a: la.eig(a), dominant(2, 3, 3), complex=True)
sample(la.eig, lambda a: la.eig(a), lambda rng: np.array([[1, -3, 0.2], [1, 0.5, 0.1], [0.3, 0.2, 4]]))
sample(la.eigvals, lambda a: la.eigvals(a), dominant(3, 3), complex=True)
sample(la.svd, lambda a: la.svd(a), signed(3, 3), complex=True)
sample(la.svd, lambda a: la.svd(a, full_matrices=False), signed(2, 4, 2), complex=True)
sample(la.svd, lambda a: la.svd(a, False), signed(2, 5), complex=True)
sample(la.svd, lambda a: la.svd(a, False), signed(3, 4), complex=True)
sample(la.svd, lambda a: la.svd(a), signed(2, 3))
sample(la.svd, lambda a: la.svd(a).U[:, :2], signed(5, 2))
sample(la.svdvals, lambda a: la.svdvals(a), signed(2, 3, 2), complex=True)
