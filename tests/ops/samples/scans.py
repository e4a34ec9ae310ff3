import numpy as np
from ops.table import sample

MASK = np.array([True, False, True, True])
KNOTS = np.array([0.35, 0.5, 0.65, 0.8])


def scan(f, complex=False):
    sample(f, lambda x: (f(x), f(x, 0), f(x, axis=-1)), (3, 4), complex=complex)


def cumulative(f):
    sample(f, lambda x: (f(x[0]), f(x, axis=-1, include_initial=True)), (3, 4), complex=True)


def sliding(f, n, m):
    sample(
        f, lambda a, v: (f(a, v, "full"), f(a, v, "same"), f(a, v, mode="valid")), (n,), (m,), complex=True
    )


for f in (np.cumsum, np.cumprod, np.add.accumulate, np.multiply.accumulate, np.subtract.accumulate):
    scan(f, complex=True)
for f in (np.maximum.accumulate, np.minimum.accumulate, np.logaddexp.accumulate):
    scan(f)
if hasattr(np, "cumulative_sum"):
    cumulative(np.cumulative_sum)
    cumulative(np.cumulative_prod)
for f in (np.convolve, np.correlate):
    for n, m in [(5, 2), (4, 7), (3, 4), (4, 4)]:
        sliding(f, n, m)

sample(np.cumprod, lambda x: ((x * MASK).cumprod(1), x.cumsum(0), np.cumprod(x[0, 0])), (2, 4))
sample(
    [np.nancumsum, np.nancumprod],
    lambda x: (np.nancumsum(np.where(MASK, x, np.nan), 1), np.nancumprod(np.where(MASK, x, np.nan))),
    (2, 4),
)
sample(np.diff, lambda x: (np.diff(x), np.diff(x, 2, 0), np.diff(x, 0)), (3, 4), complex=True)
sample(
    np.diff, lambda x, y: (np.diff(x, prepend=y), np.diff(x, axis=0, prepend=0, append=x[:1])), (3, 4), float
)
sample(np.ediff1d, lambda x, y: (np.ediff1d(x), np.ediff1d(x, y, to_begin=[y, 1.0])), (2, 3), float)
sample(
    np.gradient, lambda f: (*np.gradient(f), np.gradient(f, 0.5, axis=-1, edge_order=2)), (3, 4), complex=True
)
sample(np.gradient, lambda f, h, x: np.gradient(f, h, np.cumsum(x)), (2, 4), float, (4,))
sample(np.gradient, lambda f, x: np.gradient(f, np.cumsum(x), axis=0, edge_order=2), (4, 2), (4,))
sample(
    np.trapezoid, lambda y, h: (np.trapezoid(y), np.trapezoid(y, dx=h, axis=0)), (3, 4), float, complex=True
)
sample(np.trapezoid, lambda y, x: (np.trapezoid(y, x), np.trapezoid(y, x[:, 0], axis=0)), (3, 4), (3, 4))
sample(np.interp, lambda x, xp, fp: np.interp(x, KNOTS + xp / 100, fp), (3, 4), (4,), (4,))
sample(np.interp, lambda x, a, b: np.interp(x, KNOTS, [a, 1.0, b * 1j, 0.0], a, right=b), (12,), float, float)
sample(
    np.interp, lambda x, fp: (np.interp(x, KNOTS, fp, period=0.4), np.interp(x, [0.5], fp[:1])), float, (4,)
)
sample(np.convolve, lambda a, v: (np.convolve(a, [v, 1.0]), np.convolve(a, v)), (4,), float)
sample(np.bincount, lambda w: (np.bincount([0, 2, 2, 1], w), np.bincount(MASK, weights=w, minlength=3)), (4,))
