"""scipy.spatial.distance. As in SciPy, distances are float64. Each has derivative 0 where it is 0."""

from typing import Any

import numpy as np
from scipy.spatial import distance

from adjoint.errors import refuse
from adjoint.ops.registry import composite, primitive
from adjoint.ops.scipy.precision import fixed
from adjoint.ops.traits import Trait

METRICS = {
    **dict.fromkeys("euclidean sqeuclidean cityblock cosine correlation braycurtis canberra".split(), ("w",)),
    "chebyshev": (),
    "minkowski": ("p", "w"),
    "seuclidean": ("V",),
    "mahalanobis": ("VI",),
}
"""With the options of each."""


def points(x: Any) -> Any:
    if np.iscomplexobj(x):
        refuse("distances between complex points are not supported", "pass the parts as separate columns.")
    x = np.asarray(x, np.float64)
    if x.ndim != 2:
        raise ValueError("The points must be a 2-dimensional array.")
    return x


def total(x: Any, w: Any) -> Any:
    return np.sum(x if w is None else x * w, -1)


def prepared(x: Any, metric: Any, w: Any) -> Any:
    if metric == "correlation":
        x = x - np.average(x, 1, w, keepdims=True)
    if metric not in ("cosine", "correlation"):
        return x
    length = np.linalg.norm(x, axis=1, keepdims=True) if w is None else np.sqrt(total(x * x, w))[:, None]
    return x / np.where((0 < length) & (length < np.inf), length, np.nan)  # SciPy's NaN comes with no warning


def root(squares: Any, gaps: Any) -> Any:
    """It is 0, with no infinite slope, between a point and itself."""
    is_same = np.linalg.norm(gaps, axis=-1) == 0
    return np.where(is_same, 0, np.sqrt(np.where(is_same, 1, squares)))


def lengths(a: Any, b: Any, sample: Any, metric: Any, p: Any, w: Any, V: Any, VI: Any) -> Any:
    """`sample` has all the points, whose spread is the default scale."""
    if metric not in METRICS:
        refuse(f"the metric {metric!r} has no derivative rule", f"use one of {', '.join(METRICS)}.")
    for name, option in (("p", p), ("w", w), ("V", V), ("VI", VI)):
        if option is not None and name not in METRICS[metric]:
            refuse(f"the rule for the metric {metric!r} takes no `{name}`", "leave it out.")
    if w is not None and np.any(fixed(w) < 0):
        raise ValueError("Input weights should be all non-negative")
    gaps = a - b
    V = None if V is None else np.asarray(V, np.float64)
    if metric == "sqeuclidean":
        return total(gaps * gaps, w)
    if metric in (
        "cosine",
        "correlation",
    ):  # for unit vectors this is `1 - u @ v`, which could round to below 0
        return 0.5 * total(gaps * gaps, w)
    if metric == "braycurtis":
        return total(np.abs(gaps), w) / total(np.abs(a + b), w)
    if metric == "canberra":
        size = np.abs(a) + np.abs(b)
        return total(np.abs(gaps) / np.where(size == 0, 1, size), w)
    if metric == "seuclidean":
        return np.linalg.norm(
            gaps / np.sqrt(np.var(np.vstack(sample), 0, ddof=1) if V is None else V), axis=-1
        )
    if metric == "mahalanobis":
        if VI is None and sum([len(x) for x in sample]) <= gaps.shape[-1]:
            raise ValueError("The number of observations is too small; the covariance matrix is singular.")
        VI = np.linalg.inv(np.atleast_2d(np.cov(np.vstack(sample).T))) if VI is None else np.asarray(VI)
        return root(np.sum(gaps @ VI * gaps, -1), gaps)
    if p is not None and p <= 0:
        raise ValueError("p must be greater than 0")
    order = 1 if metric == "cityblock" else np.inf if metric == "chebyshev" else p
    if w is None:
        return np.linalg.norm(gaps, order, -1)
    if order == np.inf:
        return np.linalg.norm(gaps * (fixed(w) > 0), order, -1)
    return np.linalg.norm(
        gaps * np.asarray(w, np.float64) ** (1 / (2 if order is None else order)), order, -1
    )


@composite(distance.cdist)
def cdist(
    XA: Any,
    XB: Any,
    metric: Any = "euclidean",
    *,
    p: Any = None,
    w: Any = None,
    V: Any = None,
    VI: Any = None,
) -> Any:
    a, b = points(XA), points(XB)
    if a.shape[1] != b.shape[1]:
        raise ValueError("XA and XB must have the same number of columns (i.e. feature dimension.)")
    return lengths(prepared(a, metric, w)[:, None], prepared(b, metric, w), [a, b], metric, p, w, V, VI)


@composite(distance.pdist)
def pdist(
    X: Any, metric: Any = "euclidean", *, p: Any = None, w: Any = None, V: Any = None, VI: Any = None
) -> Any:
    x = prepared(points(X), metric, w)
    first, second = np.triu_indices(len(x), 1)
    return lengths(x[first], x[second], [x], metric, p, w, V, VI)


def squareform_transpose(d: Any, ans: Any, X: Any, force: Any = "no", checks: Any = True) -> Any:
    if np.ndim(X) == 1:
        return distance.squareform(d + d.T, checks=False)
    return np.triu(distance.squareform(d))[: len(X), : len(X)]  # only the upper triangle is read


# It is linear, but a tangent need not pass the check for symmetry.
primitive(
    distance.squareform,
    [squareform_transpose],
    [lambda t, ans, X, force="no", checks=True: distance.squareform(t, force, False)],
    tie=None,
    traits=Trait.STATIC | Trait.FRESH | Trait.DENSE,
)
