import numpy as np
from ops.table import sample
from scipy import sparse
from scipy.sparse import linalg

from adjoint.ops.scipy.sparse import factored_solve
from adjoint.runtime.sparse import constant_times, exponential_times, sampled, sparse_solve, sparse_times

A = sparse.csc_array([[4.0, 1, 0], [0, 3, -1], [2, 0, 5]])
FACTORS = linalg.splu(A * (1 + 1j))


def like_a(values):
    return sparse.csc_array((values, A.indices, A.indptr))


sample(constant_times, lambda x: x @ A @ (A @ x), (3, 3), complex=True)
sample([sparse_times, sampled], lambda values, x: x @ like_a(values), (6,), (2, 3), complex=True)
sample(
    exponential_times,
    lambda values, x: linalg.expm_multiply(like_a(values / 99), x),
    (6,),
    (3,),
    complex=True,
    single=False,
)
sample(
    sparse_solve,
    lambda values, b: linalg.spsolve(like_a(values + np.array([4, 0, 0, 4, 0, 4])), b),
    (6,),
    (3,),
    complex=True,
)
sample(
    [factored_solve, linalg.SuperLU.solve],
    lambda b: FACTORS.solve(b) * FACTORS.solve(b, "H"),
    (3,),
    complex=True,
)
