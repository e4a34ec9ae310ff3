import numpy as np
from ops.table import sample

sample(
    np.concatenate,
    lambda x, y: np.concatenate([x, y, np.ones((2, 1))], axis=-1),
    (2, 3),
    (2, 2),
    complex=True,
)
sample(np.concatenate, lambda x, y: np.concatenate((x, y, [y, 1]), None), (2, 3), float)
sample(np.concatenate, lambda x: np.concatenate(x, dtype=complex, casting="safe"), (2, 3))
sample(np.stack, lambda x, y: np.stack([x, y, x], axis=-1), (2, 3), (2, 3), complex=True)
sample(np.stack, lambda x: (np.stack([x[0, 0], 1.0]), np.stack(x, 1)), (2, 3))
sample(np.hstack, lambda x, y: np.hstack([x, y, [1, y]]), (3,), float, complex=True)
sample(np.hstack, lambda x, y: np.hstack((x, y), dtype=float), (2, 3), (2, 1))
sample(np.vstack, lambda x, y: (np.vstack([x, y]), np.vstack([y[0], 1])), (2, 3), (3,), complex=True)
sample(np.dstack, lambda x, y: np.dstack([x, y, x[0]]), (1, 3), (1, 3, 2), complex=True)
sample(np.column_stack, lambda x, y: np.column_stack([x, y]), (2,), (2, 3), complex=True)
sample(np.append, lambda x, y: (np.append(x, y), np.append(x, [[y, 1]], axis=0)), (2, 2), float, complex=True)
sample(np.block, lambda a, b, c: np.block([[a, b], [b.T, c]]), (2, 2), (2, 1), float, complex=True)
sample(np.block, lambda a: (np.block([a, 1, a[0]]), np.block(a), np.block([[[a]], [[a]]])), (2,))

entries = type(np.r_).__getitem__
sample(entries, lambda x, y: np.r_[0, x, y, 1.5], (3,), float, complex=True)
sample(entries, lambda x, y: np.r_[x, 0:2, y:2:3j, y:3, [y, 1]], (3,), float)
sample(entries, lambda x, y: (np.c_[x, y, 0:2], np.c_[x], np.c_[x[0], 1]), (2,), (2, 3), complex=True)
sample(entries, lambda x: (np.r_["0,2", x, x], np.r_["1,2,0", x, x], np.r_["-1", x, x]), (3,))
grid = type(np.mgrid).__getitem__
sample(grid, lambda x: (np.mgrid[x:4:3j, :2], np.mgrid[x : 2 * x : 1j], np.mgrid[0.5:1:2j] * x), float)
sample(grid, lambda x: (*np.ogrid[x : x + 2.5, 0:x:2j], np.ogrid[x : x + 1.5]), float)

sample(np.split, lambda x: np.split(x, 2, axis=-1) + np.split(x, [1, 5]), (3, 4), complex=True)
sample(np.array_split, lambda x: np.array_split(x, 3) + np.array_split(x, np.array([-2])), (5,), complex=True)
sample(np.hsplit, lambda x: np.hsplit(x, 2) + np.hsplit(x[0], [1]), (3, 4))
sample(np.vsplit, lambda x: np.vsplit(x, [1]), (3, 4))
sample(np.dsplit, lambda x: np.dsplit(x, 2), (2, 3, 4))
if hasattr(np, "unstack"):
    sample(np.unstack, lambda x: np.unstack(x, axis=-1) + np.unstack(x[0]), (2, 3), complex=True)
