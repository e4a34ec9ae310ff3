import numpy as np
from rules.table import sample

sample(np.matmul, lambda a, b: a @ b, (2, 3), (3, 4), complex=True)
sample(np.matmul, lambda a, b: a @ b, (5, 2, 3), (3,), complex=True)
sample(np.vdot, lambda a, b: np.vdot(a, b), (2, 3), (6,), complex=True)
