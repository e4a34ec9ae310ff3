import numpy as np
from ops.table import sample

MASK = np.array([True, False, True, True])


def holed(x):
    return np.where(np.arange(x.size).reshape(x.shape) % 5 == 1, np.nan, x)


def over_axes(f, prepare=np.asarray, complex=False):
    def reduce(x):
        x = prepare(x)
        return f(x), f(x, -1), f(x, axis=(2, 0)), f(x, 1, keepdims=True), f(x, axis=None, keepdims=True)

    sample(f, reduce, (2, 3, 4), complex=complex)


for f in (np.sum, np.prod, np.mean, np.add.reduce, np.multiply.reduce):
    over_axes(f, complex=True)
for f in (np.max, np.min, np.ptp, np.maximum.reduce, np.minimum.reduce, np.logaddexp.reduce):
    over_axes(f)
for f in (np.nansum, np.nanprod, np.nanmean, np.nanmax, np.nanmin, np.fmax.reduce, np.fmin.reduce):
    over_axes(f, holed)

sample(np.sum, lambda x: (x.sum(0), x.prod(1), x.mean(), x.max(axis=0), x.min(-1)), (3, 4))
sample(np.sum, lambda x: (np.sum([x, x * x]), np.prod([x, 2.0, x]), np.prod(x), np.max((x, 0.1))), float)
sample(np.sum, lambda x: (np.sum(x, 1, np.float64), np.mean(x, dtype=np.float64), np.prod(x, ())), (3, 4))
sample(
    np.sum,
    lambda x, y: (np.sum(x, 1, where=MASK, initial=y), x.prod(1, where=MASK, initial=y)),
    (3, 4),
    float,
)
sample(np.mean, lambda x: (np.mean(x, 1, where=MASK), np.mean(x, where=MASK, keepdims=True)), (3, 4))
sample(np.max, lambda x: (np.max(x, 0, where=MASK, initial=0.6), np.min(x, 1, initial=0.4)), (3, 4))
sample(np.nanmean, lambda x: (np.nanmean(holed(x), 1, where=MASK), np.nansum(holed(x), initial=1)), (3, 4))
sample(
    np.subtract.reduce, lambda x: (np.subtract.reduce(x), np.subtract.reduce(x, -1, keepdims=True)), (3, 4)
)
sample(np.divide.reduce, lambda x: (np.divide.reduce(x), np.divide.reduce(x[0], None)), (3, 4), complex=True)
sample(
    np.add.reduceat, lambda x: (np.add.reduceat(x, [0, 2]), np.add.reduceat(x, [1, 3, 0, 0], axis=1)), (3, 4)
)
