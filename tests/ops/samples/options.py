import numpy as np
from ops.table import sample

MASK = np.array([True, False, True])

sample(np.multiply, lambda x, y: np.multiply(x, y, out=x * 2), (2, 3), (3,), complex=True)
sample(np.divide, lambda x, y: np.divide(x, y * MASK, out=x * x, where=MASK), (2, 3), (3,))
sample(np.divide, lambda x: np.divide(1.0, x, np.zeros_like(x), where=MASK), (3,))
sample(np.arctanh, lambda x: np.arctanh(x, out=np.zeros_like(x), where=MASK), (3,))
sample(np.add, lambda x: np.add(x, [1, 2, 3], dtype=np.float64), (3,))
sample(np.greater, lambda x: x * np.greater(x, 0.5, dtype=bool), (3,))
sample(np.ldexp, lambda x: np.ldexp(x, 2, dtype=np.float64), (3,))
sample(np.sum, lambda x, y: np.sum(x, 0, out=np.zeros_like(x[0]), initial=y), (2, 3), float)
