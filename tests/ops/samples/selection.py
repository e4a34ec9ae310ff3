import numpy as np
from ops.table import sample

MASK = np.array([[True, False, True], [False, False, True]])

sample(np.where, lambda x, y: np.where(MASK, x, y), (3,), float, complex=True)
sample(np.where, lambda x: np.where(x, x, [1, 2, 3]) * x[np.where(x)], (3,))
sample(np.select, lambda x, y: np.select([MASK, MASK[::-1]], [x, 2.0], y), (3,), float, complex=True)
sample(np.select, lambda x: np.select([x < 0.4, x < 0.7], [x * x, -x]), (5,))
sample(np.choose, lambda x, y: np.choose([[0], [2]], [x, 1.0, y]), (3,), float, complex=True)
sample(
    ".choose",
    lambda x: (np.array([3, -1, 0]).choose(x, mode="wrap"), np.choose(5, x[0], mode="clip")),
    (2, 3),
)
sample(
    np.take,
    lambda x: (np.take(x, [[0, 4], [4, -1]]), x.take(1, axis=-1), np.take(x, 2)),
    (2, 3),
    complex=True,
)
sample(np.take, lambda x: (np.take(x, [-4, 7], 1, mode="wrap"), x.take([-4, 7], mode="clip")), (2, 3))
sample(
    np.take_along_axis, lambda x: np.take_along_axis(x, np.array([[0, 0, -1, 1]]), 1), (2, 3), complex=True
)
sample(np.take_along_axis, lambda x: np.take_along_axis(x, np.array([5, 0]), axis=None), (2, 3))
sample(
    [np.compress, ".compress"],
    lambda x: (np.compress([0, 1], x), x.compress(MASK[0], axis=1)),
    (2, 3),
    complex=True,
)
sample(np.extract, lambda x: np.extract(MASK, x), (2, 3), complex=True)
sample(
    np.diagonal,
    lambda x: (x.diagonal(), np.diagonal([x, 2 * x], -1, axis1=-1, axis2=0)),
    (3, 4),
    complex=True,
)
sample(np.diag, lambda x: (np.diag(x), np.diag(x, -1), np.diag([x, 2 * x], k=1)), (3,), complex=True)
sample(np.diagflat, lambda x: np.diagflat(x, 1), (2, 2), complex=True)
sample(np.tril, lambda x: (np.tril(x), np.tril(x[0, 0], -1)), (2, 3, 4), complex=True)
sample(np.triu, lambda x: (np.triu(x, k=1), np.triu(x[0, 0])), (2, 3, 4), complex=True)
