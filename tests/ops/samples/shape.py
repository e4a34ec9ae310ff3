import numpy as np
from ops.table import sample

sample(np.reshape, lambda x: np.reshape(x, (3, -1)), (2, 3), complex=True)
sample(np.reshape, lambda x: np.reshape(x, (3, 2), order="F"), (2, 3))
sample(np.reshape, lambda x: np.reshape([x, x], 6), (3,))
sample(".reshape", lambda x: x.T.reshape(2, 3) * x.T.reshape((2, 3), order="A"), (2, 3))
sample([np.ravel, np.ndarray.ravel], lambda x: np.ravel(x.T) * x.ravel(), (2, 3), complex=True)
sample(np.ravel, lambda x: (x.ravel("F"), x.T.ravel("A"), np.ravel([x, x])), (2, 3))
sample(np.ravel, lambda x: np.ravel(x.transpose(1, 2, 0)[::-1, ::2], order="K"), (2, 3, 4))
sample(".flatten", lambda x: x.T.flatten() * x.flatten(order="F") * x[0, 0].flatten(), (2, 3), complex=True)
sample(np.expand_dims, lambda x: np.expand_dims([x, x], (0, -1)), (3,), complex=True)
sample([np.squeeze, np.ndarray.squeeze], lambda x: np.squeeze([x, x]), (1, 3, 1), complex=True)
sample(np.squeeze, lambda x: (x.squeeze(-1), np.squeeze(x, axis=(0, 2))), (1, 3, 1))
sample(np.transpose, lambda x: np.transpose([x, 2 * x], (1, -1, 0)), (3, 4), complex=True)
sample(".transpose", lambda x: (x.transpose(), x.transpose(2, 0, 1), x[0, 0].transpose(0), x.T), (2, 3, 4))
sample(np.matrix_transpose, lambda x: np.matrix_transpose([x, 2 * x]) * x.mT, (2, 3), complex=True)
sample(np.swapaxes, lambda x: (np.swapaxes([x, 2 * x], 0, -1), x.swapaxes(0, 1)), (3, 4), complex=True)
sample(np.moveaxis, lambda x: (np.moveaxis([x, 2 * x], 0, -1), np.moveaxis([x], (0, 1), (2, 0))), (3, 4))
sample(np.rollaxis, lambda x: (np.rollaxis(x, 2), np.rollaxis(x, 0, 3)), (2, 3, 4))
sample(np.broadcast_to, lambda x: np.broadcast_to(x, (2, 3, 4)), (3, 1), complex=True)
sample(np.broadcast_to, lambda x: np.broadcast_to(x, 3), float)
sample(np.broadcast_arrays, lambda x, y: np.broadcast_arrays(x, y, 1.0), (2, 1), (2, 3), complex=True)
sample(np.atleast_1d, lambda x, y: (np.atleast_1d(x), *np.atleast_1d(x, y)), float, (2, 3), complex=True)
sample(np.atleast_2d, lambda x, y: (np.atleast_2d(x), *np.atleast_2d(x, y)), float, (3,), complex=True)
sample(np.atleast_3d, lambda x, y: (np.atleast_3d(x), *np.atleast_3d(y[0], y)), float, (2, 3), complex=True)
sample(np.flip, lambda x: (np.flip(x), np.flip([x, 2 * x], (0, -1))), (2, 3), complex=True)
sample(np.fliplr, lambda x: np.fliplr([x, 2 * x]), (3,), complex=True)
sample(np.flipud, lambda x: np.flipud([x, 2 * x]), (3,), complex=True)
sample(np.rot90, lambda x: (np.rot90(x), np.rot90([x, 2 * x], 3, axes=(2, 0))), (2, 3), complex=True)
sample(
    np.roll,
    lambda x: (np.roll(x, 2), np.roll(x, -1, axis=1), np.roll(x, (1, 2), (0, 1))),
    (3, 4),
    complex=True,
)

windows = np.lib.stride_tricks.sliding_window_view
sample(windows, lambda x: (windows(x, (2, 3)), windows(x, 2, axis=-1)), (3, 4), complex=True)
sample(windows, lambda x: (windows([x, 2 * x], (2, 4)), windows([x], (2, 3), (1, -1))), (5,))
