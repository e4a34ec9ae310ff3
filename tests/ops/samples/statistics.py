import numpy as np
from ops.samples.reductions import MASK, holed
from ops.table import sample


def spread(f, prepare):
    def spreads(x):
        x = prepare(x)
        return (
            f(x),
            f(x, -1, ddof=1),
            f(x, (0, 2), keepdims=True),
            f(x, 2, where=MASK),
            f(x, correction=1),
            f(x, mean=0.5),
        )

    sample(f, spreads, (2, 3, 4), complex=True)


def middle(f, prepare):
    sample(
        f, lambda x: (f(prepare(x)), f(prepare(x), 1), f(prepare(x), axis=(0, -1), keepdims=True)), (2, 3, 4)
    )


def quantiles(f, prepare, whole):
    sample(
        f,
        lambda x, q: (f(prepare(x), q * whole), f(prepare(x), q[0] * whole, -1, keepdims=True)),
        (3, 4),
        (2,),
    )
    sample(f, lambda x: (f(prepare(x), [0, whole], axis=(2, 0)), f(prepare(x), whole / 3, 1)), (2, 3, 4))


def by_method(method):
    sample(np.quantile, lambda x, q: np.quantile(x, q, axis=1, method=method), (2, 5), (3,))


for f, prepare in [(np.var, np.asarray), (np.std, np.asarray), (np.nanvar, holed), (np.nanstd, holed)]:
    spread(f, prepare)
middle(np.median, np.asarray)
middle(np.nanmedian, holed)
quantiles(np.quantile, np.asarray, 1)
quantiles(np.percentile, np.asarray, 100)
quantiles(np.nanquantile, holed, 1)
quantiles(np.nanpercentile, holed, 100)
for (
    method
) in "lower nearest midpoint hazen weibull median_unbiased normal_unbiased interpolated_inverted_cdf".split():
    by_method(method)

sample(np.std, lambda x: (x.std(0, ddof=1), x.var(), np.std([x[0, 0], x[1, 1], 1.0])), (3, 4))
sample(np.average, lambda x: (np.average(x), *np.average(x, 0, returned=True)), (3, 4), complex=True)
sample(np.average, lambda x, w: (np.average(x, weights=w), *np.average(x, 0, w[:, 0], True)), (3, 4), (3, 4))
sample(np.average, lambda x, w: np.average(x, (2, 0), w, keepdims=True), (2, 3, 4), (4, 2))
sample(np.cov, lambda x: (np.cov(x), np.cov(x[0]), np.cov(x, rowvar=False, bias=True)), (3, 4), complex=True)
sample(np.cov, lambda x, y, w: np.cov(x, y, ddof=2, fweights=[1, 2, 3, 1], aweights=w), (2, 4), (4,), (4,))
sample(
    np.corrcoef,
    lambda x: (np.corrcoef(x), np.corrcoef(x[0], x[1]), np.corrcoef(x, rowvar=False)),
    (3, 4),
    complex=True,
)
sample(np.histogram, lambda x: (*np.histogram(x, 3), *np.histogram(x, 2, density=True)), (9,))
sample(np.histogram, lambda x, w: np.histogram(x, [0.4, 0.6, 0.8], weights=w), (9,), (9,))
sample(np.histogram_bin_edges, lambda x, high: np.histogram_bin_edges(x, 3, (0, high)), (9,), float)
sample([np.histogram2d, np.histogramdd], lambda x, y: np.histogram2d(x, y, (2, 3)), (9,), (9,))
