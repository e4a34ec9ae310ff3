import numpy as np
from ops.table import sample

sample(np.tile, lambda x: (np.tile(x, 2), np.tile(x, [2, 1, 3]), np.tile(x[0, 0], 2)), (2, 3), complex=True)
sample(
    np.repeat, lambda x: (np.repeat(x, 2), x.repeat(3, axis=-2), np.repeat(x[0, 0], 2)), (2, 3), complex=True
)
sample(np.repeat, lambda x: (np.repeat(x, [2, 0, 1], 1), np.repeat(x[0], [2])), (2, 3))
sample(np.resize, lambda x: (np.resize(x, (3, 5)), np.resize(x, 4)), (2, 3), complex=True)
sample(np.delete, lambda x: (np.delete(x, 1), np.delete(x, [0, -1], axis=1)), (2, 3), complex=True)
sample(np.delete, lambda x: (np.delete(x, slice(1, 3)), np.delete(x, [True, False], 0)), (2, 3))
sample(np.insert, lambda x, y: np.insert(x, 1, y), (2, 3), float, complex=True)
sample(np.insert, lambda x, y: (np.insert(x, 1, y, axis=1), np.insert(x, [0, 2], y, 1)), (2, 3), (2,))
sample(
    np.trim_zeros,
    lambda x: (np.trim_zeros(x * [0, 1, 0, 1, 0]), np.trim_zeros(x * [0, 1, 1, 0, 0], "b")),
    (5,),
)
sample(np.pad, lambda x: (np.pad(x, 1), np.pad(x, ((0, 1), (2, 0)), constant_values=3)), (2, 3), complex=True)
sample(np.pad, lambda x, c: np.pad(x, (1, 2), constant_values=c), (2, 3), float)
sample(np.pad, lambda x, c: np.pad(x, [[1], [2]], "constant", constant_values=c), (2, 3), (2, 2))
sample(
    np.pad,
    lambda x: [np.pad(x, (1, 5), m) for m in ("edge", "wrap", "reflect", "symmetric")],
    (2, 3),
    complex=True,
)
sample(np.pad, lambda x: np.pad(x, (7, 5), "reflect", reflect_type="odd"), (1, 3), complex=True)
sample(np.pad, lambda x: np.pad(x, (7, 5), "symmetric", reflect_type="odd"), (1, 3))
sample(np.pad, lambda x, c: np.pad(x, (2, 3), "linear_ramp", end_values=(c, 1)), (2, 3), float)
sample(np.pad, lambda x: np.pad(x, (2, 0), mode="linear_ramp"), (3,))
sample(
    np.pad,
    lambda x: (np.pad(x, 1, "mean"), np.pad(x, 2, "maximum", stat_length=2), np.pad(x, 1, "minimum")),
    (2, 3),
)
sample(np.pad, lambda x: np.pad(x, 1, "median", stat_length=(3, 2)), (4,))
