"""Recurrences, convolutions and order statistics for derivatives."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from adjoint.runtime.products import times

EXTRA_RANKS = {
    "linear": -1,
    "interpolated_inverted_cdf": 0,
    "hazen": 0,
    "weibull": 1,
    "median_unbiased": 1 / 3,
    "normal_unbiased": 1 / 4,
}
"""As q goes from 0 to 1, a continuous method of `np.quantile` crosses as many ranks as values, plus this."""


def shift(x: Any, by: int, axis: int, fill: Any = 0) -> Any:
    """`x` moved one place along an axis: later if `by` is 1, earlier if it is -1."""
    result = np.empty_like(x)
    source, target = np.swapaxes(x, 0, axis)[::by], np.swapaxes(result, 0, axis)[::by]
    target[:1] = fill
    target[1:] = source[:-1]
    return result


def knot_before(if_sorted: Any, knots: Any, x: Any) -> Any:
    """Where `np.interp` starts the segment for each x. Among unsorted knots, only its own search can tell."""
    if not np.count_nonzero(knots[1:] < knots[:-1]):
        return if_sorted + 0
    found = np.nan_to_num(np.interp(x, knots, np.arange(len(knots)))).astype(np.intp)
    return found - (knots[found] > x)  # it may have been rounded up to the next


def recur(a: Any, b: Any, axis: int, backwards: bool = False) -> Any:
    """`y[i] = b[i] + a[i] * y[i - 1]`, or backwards its transpose, `y[i] = b[i] + a[i + 1] * y[i + 1]`."""
    step, dtype = -1 if backwards else 1, np.result_type(a, b)
    a, b = np.swapaxes(a, 0, axis), np.swapaxes(b, 0, axis)[::step]
    factors = np.ones(b.shape, dtype)
    factors[1:] = a[1:][::step]
    growth = np.cumprod(factors, 0)
    scaled = b / growth
    y = growth * np.cumsum(scaled, 0)
    tiny = np.finfo(dtype).tiny
    if not np.all(np.isfinite(y) & (np.abs(growth) >= tiny) & ((np.abs(scaled) >= tiny) | (b == 0))):
        # A zero factor, or a product out of range. Doubling the reach of each element needs no division.
        y, reach = b.astype(dtype), 1
        while reach < len(y):
            y[reach:] += times(factors[reach:], y[:-reach])
            factors[reach:] = times(factors[reach:], factors[:-reach])
            reach *= 2
    return np.swapaxes(y[::step], 0, axis)


def convolve_times(a: Any, v: Any, mode: Any = "full") -> Any:
    """`np.convolve`, where zero times anything is zero."""
    result = np.convolve(a, v, mode)
    if not np.isnan(result).any():
        return result
    finite_a, finite_v = np.isfinite(a), np.isfinite(v)
    spoilt = np.convolve(~finite_a, v != 0, mode) | np.convolve(a != 0, ~finite_v, mode)
    return np.where(spoilt, result, np.convolve(np.where(finite_a, a, 0), np.where(finite_v, v, 0), mode))


def trimmed(p: Any) -> Any:
    """A copy of the coefficients without leading zeros, as `poly1d` has them."""
    return np.array(p[np.argmax(p != 0) :] if np.any(p) else p[-1:])


def smooth_piece(knots: Any, coefficients: Any, degree: int, x: Any) -> Any:
    """Which piece of a spline holds x, where the pieces meet so smoothly that the choice is no jump and no tie.

    A solver looks for the seams between them if the knots or the coefficients are differentiated.
    """
    return knots[degree + 1 : -degree - 1].searchsorted(x, "right") + degree


def segments(indices: Any, length: int) -> tuple[Any, Any]:
    """Per term of a `ufunc.reduceat`: the result that it goes into, and the element that it is."""
    starts = np.asarray(indices, np.intp)
    sizes = np.maximum(np.diff(starts, append=length), 1)
    results = np.repeat(np.arange(len(starts)), sizes)
    return results, np.arange(len(results)) + (starts + sizes - np.cumsum(sizes))[results]


def quantile_sources(a: Any, q: Any, axis: Any, method: str, keepdims: Any, skip_nan: bool) -> Any:
    """The flat indices of the two values behind each quantile, their weights, and the weights' slopes in q.

    Each has the shape of the quantiles, after a first axis for the two values.
    """
    axes = list(range(a.ndim)) if axis is None else [k % a.ndim for k in np.atleast_1d(axis)]
    kept = [k for k in range(a.ndim) if k not in axes]
    shape = (*np.shape(q), *[a.shape[k] if k in kept else 1 for k in (range(a.ndim) if keepdims else kept)])
    if a.size == 0:
        return np.zeros((0, *shape), np.intp), np.zeros((0, *shape)), np.zeros((0, *shape))
    slots = np.arange(a.size).reshape(a.shape).transpose(kept + axes)
    slots = slots.reshape(-1, math.prod([a.shape[k] for k in axes]))
    values = np.ravel(a)[slots]
    counts = np.count_nonzero(~np.isnan(values), axis=1)
    last = np.maximum(counts - 1, 0)
    rank = np.empty((np.size(q), len(slots)))
    for n in np.unique(last):
        # Every method interpolates between neighbours, so the quantile of the ranks says which.
        rank[:, last == n] = np.quantile(np.arange(n + 1.0), np.ravel(q), method=method)[:, None]  # type: ignore[call-overload]
    lower = np.minimum(rank.astype(np.intp), np.maximum(last - 1, 0))
    ranks = np.stack([lower, np.minimum(lower + 1, last)])
    needed = np.unique(ranks)
    order = np.argpartition(values, needed, 1) if len(needed) < 8 else np.argsort(values, 1)
    rows = np.arange(len(slots))
    slope = np.zeros_like(rank)
    if method in EXTRA_RANKS:
        slope += (counts + EXTRA_RANKS[method]) * ((method == "linear") | ((rank > 0) & (rank < last)))
    valid = counts > 0 if skip_nan else np.where(counts == slots.shape[1], 1, np.nan)
    weights, slopes = np.stack([1 - (rank - lower), rank - lower]) * valid, np.stack([-slope, slope]) * valid
    index = slots[rows, order[rows, ranks]]
    return index.reshape(2, *shape), weights.reshape(2, *shape), slopes.reshape(2, *shape)


def bin_counts(a: Any, bins: Any, limits: Any) -> Any:
    """`np.histogram`, with no derivative for the edges."""
    counts, edges = np.histogram(a, bins, limits)
    return counts, edges.copy()


def grid_counts(sample: Any, bins: Any, limits: Any) -> Any:
    """`np.histogramdd`, with no derivative for the edges."""
    counts, edges = np.histogramdd(sample, bins, limits)
    return counts, [np.array(edge) for edge in edges]
