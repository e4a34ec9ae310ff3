import numpy as np
import numpy.linalg as la
from ops.matrices import dominant, signed
from ops.table import sample

VECTOR = (None, 0, 1, 2, 3, 0.5, -1, np.inf, -np.inf)
MATRIX = (None, "fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf)

sample(la.norm, lambda x: la.norm(x), (2, 3, 2), complex=True)
sample(la.norm, lambda x: [la.norm(x, p) for p in VECTOR], signed(4), complex=True)
sample(la.norm, lambda x: [la.norm(x, p, axis=-2) for p in VECTOR], signed(3, 2))
sample(la.norm, lambda x: [la.norm(x, p) for p in MATRIX], signed(3, 2), complex=True)
sample(la.norm, lambda x: [la.norm(x, p, (2, 0), keepdims=True) for p in MATRIX], signed(3, 2, 2))
sample(la.vector_norm, lambda x: [la.vector_norm(x, ord=p, axis=(0, 2)) for p in VECTOR[1:]], signed(2, 3, 2))
sample(la.vector_norm, lambda x: la.vector_norm(x, keepdims=True), (2, 3))
sample(la.matrix_norm, lambda x: (la.matrix_norm(x), la.matrix_norm(x, ord=2)), signed(2, 3, 2))
sample(la.cond, lambda x: [la.cond(x, p) for p in MATRIX], dominant(2, 3, 3), complex=True)
