"""Averages, spreads and quantiles."""

from typing import Any

import numpy as np

from adjoint.ops import batching, type_rules
from adjoint.ops.numpy.reductions import count_where, only, present
from adjoint.ops.registry import composite, methods, primitive
from adjoint.ops.ties import KINK_AT_ZERO, Site, repeats
from adjoint.ops.traits import Trait
from adjoint.runtime.arrays import conjugate, scatter, unreduce
from adjoint.runtime.products import times
from adjoint.runtime.ranges import norm_divisor
from adjoint.runtime.sequences import quantile_sources
from adjoint.runtime.special import frozen


@composite(np.average)
def average(
    a: Any, axis: Any = None, weights: Any = None, returned: Any = False, *, keepdims: Any = False
) -> Any:
    a = np.asarray(a)
    if weights is None:
        mean = np.mean(a, axis, keepdims=keepdims)
        total: Any = np.asarray(a.size / np.size(mean), mean.dtype)[()] if returned else None
    else:
        w = np.asarray(weights)
        w = np.asarray(
            w, np.result_type(a, w) if np.issubdtype(a.dtype, np.inexact) else np.result_type(w, float)
        )
        if w.shape != a.shape:
            if axis is None:
                raise TypeError("Axis must be specified when shapes of a and weights differ.")
            axes = [k % a.ndim for k in (axis if isinstance(axis, tuple) else (axis,))]
            if w.shape != tuple([a.shape[k] for k in axes]):
                raise ValueError("Shape of weights must be consistent with shape of a along specified axis.")
            w = np.transpose(w, tuple([axes.index(k) for k in range(a.ndim) if k in axes]))
            w = w[tuple([slice(None) if k in axes else None for k in range(a.ndim)])]
        total = np.sum(w, axis, keepdims=keepdims)
        if np.any(total == 0):
            raise ZeroDivisionError("Weights sum to zero, can't be normalized")
        mean = np.sum(a * w, axis, keepdims=keepdims) / total
    return (mean, np.array(np.broadcast_to(total, np.shape(mean)))[()]) if returned else mean


def register_spread(function: Any, is_root: bool, skips_nan: bool) -> None:
    def slopes(ans: Any, a: Any, axis: Any, ddof: Any, keepdims: Any, where: Any, mean: Any) -> Any:
        where = present(a, where) if skips_nan else where
        n = count_where(a, axis, where)
        if mean is None:
            mean = np.sum(only(where, a), axis, keepdims=True) / n
        deviations = a - mean
        if is_root:  # like a norm, it has derivative 0 at 0
            size = norm_divisor(ans, only(where, deviations), axis, 2, n - ddof)
            divisor = unreduce(size, np.shape(a), axis, keepdims) * (n - ddof)
        else:
            divisor = (n - ddof) / 2
        return only(where, conjugate(deviations) / divisor)

    def vjp(
        d: Any,
        ans: Any,
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        *,
        ddof: Any = 0,
        keepdims: Any = False,
        where: Any = True,
        mean: Any = None,
        correction: Any = 0,
    ) -> Any:
        partials = slopes(ans, a, axis, ddof + correction, keepdims, where, mean)
        return times(unreduce(d, np.shape(a), axis, keepdims), partials)

    def jvp(
        t: Any,
        ans: Any,
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        *,
        ddof: Any = 0,
        keepdims: Any = False,
        where: Any = True,
        mean: Any = None,
        correction: Any = 0,
    ) -> Any:
        partials = slopes(ans, a, axis, ddof + correction, keepdims, where, mean)
        return np.sum(times(t, partials), axis, keepdims=keepdims)

    tie = KINK_AT_ZERO if is_root else None
    primitive(
        function,
        [vjp],
        [jvp],
        tie=tie,
        traits=Trait.PLAIN,
        type=type_rules.reduction,
        batch=batching.over_axes,
    )


register_spread(np.var, is_root=False, skips_nan=False)
register_spread(np.std, is_root=True, skips_nan=False)
register_spread(np.nanvar, is_root=False, skips_nan=True)
register_spread(np.nanstd, is_root=True, skips_nan=True)
methods("var", "std")


def as_rows(x: Any, rowvar: Any, dtype: Any) -> Any:
    """One row per variable."""
    if np.ndim(x) > 2:
        raise ValueError("m has more than 2 dimensions")
    x = np.asarray(x, dtype)
    return np.reshape(x, (1, x.size)) if x.ndim < 2 else x if rowvar else x.T


# Before 2.2, NumPy took a single row for one variable whatever `rowvar` said. It still does so for `y`.
ONE_ROW_IS_A_VARIABLE = np.lib.NumpyVersion(np.__version__) < "2.2.0"


def variables_of(m: Any, y: Any, rowvar: Any, dtype: Any) -> Any:
    x = as_rows(m, rowvar or (ONE_ROW_IS_A_VARIABLE and len(m) == 1), dtype)
    return x if y is None else np.concatenate([x, as_rows(y, rowvar or len(y) == 1, dtype)])


def with_value(own: Any, formula: Any) -> Any:
    """The library's own result, with the derivative of a formula that differs from it only by rounding."""
    return own + (formula - frozen(formula))


@composite(np.cov)
def cov(
    m: Any,
    y: Any = None,
    rowvar: Any = True,
    bias: Any = False,
    ddof: Any = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Any:
    if dtype is None:
        dtype = np.result_type(np.asarray(m), np.float64, np.float64 if y is None else np.asarray(y))
    x = variables_of(m, y, rowvar, dtype)
    if ddof is None:
        ddof = 0 if bias else 1
    if fweights is None and aweights is None:
        x = x - np.mean(x, 1, keepdims=True)
        weighted, divisor = x, x.shape[1] - ddof
    else:
        reliability = 1.0 if aweights is None else np.asarray(aweights, float)
        w = reliability if fweights is None else np.asarray(fweights, float) * reliability
        if np.any(w < 0):
            raise ValueError("weights cannot be negative")
        x = x - np.average(x, 1, w, keepdims=True)
        weighted, divisor = x * w, np.sum(w) - ddof * np.sum(w * reliability) / np.sum(w)
    return np.squeeze(np.asarray(x @ conjugate(weighted).T / np.maximum(divisor, 0), dtype))


@composite(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: Any = True, *, dtype: Any = None) -> Any:
    """From rows of length 1, since the derivative by a tiny covariance overflows."""
    own = np.corrcoef(frozen(x), None if y is None else frozen(y), rowvar, dtype=dtype)
    rows = variables_of(x, y, rowvar, own.dtype)
    rows = rows - np.mean(rows, 1, keepdims=True)
    rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    return with_value(own, np.reshape(rows @ conjugate(rows).T, np.shape(own)))


def register_quantiles(quantile: Any, percentile: Any, median: Any, skips_nan: bool) -> None:
    def per_q(q: Any, ans: Any) -> Any:
        return np.reshape(q, np.shape(q) + (1,) * (np.ndim(ans) - np.ndim(q)))

    def sources(ans: Any, a: Any, q: Any, axis: Any, method: Any, keepdims: Any) -> Any:
        index, weights, slopes = quantile_sources(np.asarray(a), q, axis, method, keepdims, skips_nan)
        return index, weights + slopes * per_q(q - frozen(q), ans)  # adds 0, for the mixed second derivative

    def slope_in_q(a: Any, q: Any, axis: Any, method: Any, keepdims: Any) -> Any:
        index, _, slopes = quantile_sources(np.asarray(a), q, axis, method, keepdims, skips_nan)
        return np.sum(times(np.ravel(a)[index], slopes), 0)

    def register(function: Any, whole: int) -> None:
        """`whole` is the q of the largest value."""

        def by_q(d: Any, ans: Any, a: Any, q: Any, axis: Any, method: Any, keepdims: Any) -> Any:
            terms = times(d, slope_in_q(a, q / whole, axis, method, keepdims))
            return np.sum(terms, tuple(range(np.ndim(q), np.ndim(ans)))) / whole

        primitive(
            function,
            [
                lambda d, ans, a, q, axis=None, *, method="linear", keepdims=False: spread(
                    d, a, sources(ans, a, q / whole, axis, method, keepdims)
                ),
                lambda d, ans, a, q, axis=None, *, method="linear", keepdims=False: by_q(
                    d, ans, a, q, axis, method, keepdims
                ),
            ],
            [
                lambda t, ans, a, q, axis=None, *, method="linear", keepdims=False: blend(
                    t, sources(ans, a, q / whole, axis, method, keepdims)
                ),
                lambda t, ans, a, q, axis=None, *, method="linear", keepdims=False: (
                    times(per_q(t, ans), slope_in_q(a, q / whole, axis, method, keepdims)) / whole
                ),
            ],
            tie=Site(repeats),
            traits=Trait.PLAIN,
        )

    def median_vjp(d: Any, ans: Any, a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
        return spread(d, a, quantile_sources(np.asarray(a), 0.5, axis, "linear", keepdims, skips_nan))

    def median_jvp(t: Any, ans: Any, a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
        return blend(t, quantile_sources(np.asarray(a), 0.5, axis, "linear", keepdims, skips_nan))

    register(quantile, 1)
    register(percentile, 100)
    primitive(
        median, [median_vjp], [median_jvp], tie=Site(repeats), traits=Trait.PLAIN, batch=batching.over_axes
    )


def spread(d: Any, a: Any, sources: Any) -> Any:
    """The transpose of `blend`."""
    return np.reshape(scatter(times(d, sources[1]), sources[0], (np.size(a),)), np.shape(a))


def blend(t: Any, sources: Any) -> Any:
    """Each quantile, as the weighted sum of the two elements that `quantile_sources` names."""
    return np.sum(times(np.ravel(t)[sources[0]], sources[1]), 0)


register_quantiles(np.quantile, np.percentile, np.median, skips_nan=False)
register_quantiles(np.nanquantile, np.nanpercentile, np.nanmedian, skips_nan=True)
