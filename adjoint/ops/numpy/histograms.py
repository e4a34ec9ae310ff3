"""Histograms. Counts are piecewise constant, but weights and edges have derivatives."""

from typing import Any

import numpy as np

from adjoint.ops.numpy.selection import integers
from adjoint.ops.registry import composite, primitive
from adjoint.ops.traits import Trait
from adjoint.runtime.arrays import scatter
from adjoint.runtime.sequences import bin_counts, grid_counts
from adjoint.runtime.special import frozen


def bincount_in_kernel(x: Any, weights: Any = None, minlength: Any = 0) -> Any:
    x = np.asarray(integers(x), np.intp)
    if minlength < 0 or np.any(x < 0) or (weights is not None and len(weights) != len(x)):
        raise ValueError
    length = minlength
    for i in range(len(x)):
        length = max(length, int(x[i]) + 1)
    counts = np.zeros(length, np.intp if weights is None else float)
    for i in range(len(x)):
        counts[x[i]] += 1 if weights is None else weights[i]
    return counts


primitive(
    np.bincount,
    [None, lambda d, ans, x, weights=None, minlength=0: d[np.asarray(x, np.intp)]],
    [None, lambda t, ans, x, weights=None, minlength=0: np.bincount(x, t, minlength)],
    tie=None,
    traits=Trait.STATIC_TYPE | Trait.FRESH,
    linear_in=({1},),
    kernel=bincount_in_kernel,
)


def moving(edges: Any, a: Any, bins: Any, limits: Any) -> Any:
    """A histogram's counts are piecewise constant, but its edges follow whatever set them."""
    if np.ndim(bins) == 1:
        return np.asarray(bins)
    if limits is None and np.size(a) == 0:
        return edges
    low, high = (np.min(a), np.max(a)) if limits is None else limits
    even = low + (high - low) * np.linspace(0, 1, len(edges), dtype=edges.dtype)
    return edges + np.asarray(even - frozen(even), edges.dtype)


@composite(np.histogram_bin_edges)
def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None) -> Any:
    return moving(bin_counts(a, bins, range)[1], a, bins, range)


@composite(np.histogram)
def histogram(a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    counts, edges = bin_counts(a, bins, range)
    if weights is not None:
        if np.shape(weights) != np.shape(a):
            raise ValueError("weights should have the same shape as a.")
        # The last bin includes its right edge. Outer edges that follow the data are no ties, so they are not searched.
        if range is None and np.ndim(bins) == 0:
            place = np.searchsorted(edges[1:-1], np.ravel(a), "right") + 1
        else:
            place = np.searchsorted(edges, np.ravel(a), "right") - (np.ravel(a) == edges[-1])
        totals = scatter(np.ravel(weights), place, (len(edges) + 1,))  # the ends collect what lies outside
        counts = np.asarray(totals[1:-1], np.asarray(weights).dtype)
    edges = moving(edges, a, bins, range)
    return (counts / np.diff(edges) / np.sum(counts) if density else counts), edges


@composite(np.histogramdd)
def histogramdd(sample: Any, bins: Any = 10, range: Any = None) -> Any:
    counts, edges = grid_counts(sample, bins, range)
    points = sample if isinstance(sample, np.ndarray) else np.transpose(np.array(sample))
    columns = np.transpose(np.reshape(points, (len(points), len(edges))))
    bins = bins if np.iterable(bins) else [bins] * len(edges)
    limits = [None] * len(edges) if range is None else range
    return counts, [moving(e, x, b, r) for e, x, b, r in zip(edges, columns, bins, limits)]


@composite(np.histogram2d)
def histogram2d(x: Any, y: Any, bins: Any = 10, range: Any = None) -> Any:
    is_shared = not isinstance(bins, (int, np.integer)) and len(bins) > 2
    counts, edges = np.histogramdd([x, y], [bins, bins] if is_shared else bins, range)
    return counts, edges[0], edges[1]
