"""scipy.spatial.distance. As in SciPy, distances are float64. Each has derivative 0 where it is 0."""

from typing import Any

import numpy as np
from scipy.spatial import distance

from adjoint.errors import refuse
from adjoint.ops.registry import composite, primitive
from adjoint.ops.traits import Trait

METRICS = (
    "euclidean",
    "sqeuclidean",
    "cityblock",
    "chebyshev",
    "minkowski",
    "cosine",
    "correlation",
    "braycurtis",
)


def points(x: Any, metric: Any) -> Any:
    if metric not in METRICS:
        refuse(f"the metric {metric!r} has no derivative rule", f"use one of {', '.join(METRICS)}.")
    if np.iscomplexobj(x):
        refuse("distances between complex points are not supported", "pass the parts as separate columns.")
    x = np.asarray(x, np.float64)
    if x.ndim != 2:
        raise ValueError("The points must be a 2-dimensional array.")
    if metric == "correlation":
        x = x - np.mean(x, 1, keepdims=True)
    if metric in ("cosine", "correlation"):
        length = np.linalg.norm(x, axis=1, keepdims=True)
        return x / np.where(
            (0 < length) & (length < np.inf), length, np.nan
        )  # SciPy's NaN comes with no warning
    return x


def lengths(a: Any, b: Any, metric: Any, p: Any) -> Any:
    gaps = a - b
    if metric == "minkowski":
        if p is not None and p <= 0:
            raise ValueError("p must be greater than 0")
        return np.linalg.norm(gaps, p, -1)
    if p is not None:
        raise TypeError(f"the metric {metric!r} takes no `p`")
    if metric == "sqeuclidean":
        return np.sum(gaps * gaps, -1)
    if metric == "braycurtis":
        return np.linalg.norm(gaps, 1, -1) / np.linalg.norm(a + b, 1, -1)
    if metric in (
        "cosine",
        "correlation",
    ):  # for unit vectors this is `1 - u @ v`, which could round to below 0
        return 0.5 * np.sum(gaps * gaps, -1)
    return np.linalg.norm(gaps, 1 if metric == "cityblock" else np.inf if metric == "chebyshev" else None, -1)


@composite(distance.cdist)
def cdist(XA: Any, XB: Any, metric: Any = "euclidean", *, p: Any = None) -> Any:
    a, b = points(XA, metric), points(XB, metric)
    if a.shape[1] != b.shape[1]:
        raise ValueError("XA and XB must have the same number of columns (i.e. feature dimension.)")
    return lengths(a[:, None], b, metric, p)


@composite(distance.pdist)
def pdist(X: Any, metric: Any = "euclidean", *, p: Any = None) -> Any:
    x = points(X, metric)
    first, second = np.triu_indices(len(x), 1)
    return lengths(x[first], x[second], metric, p)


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
