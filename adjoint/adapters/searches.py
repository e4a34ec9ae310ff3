"""Compiled code that gives indices: neighbour searches, triangulations, peaks and clusters.

It keeps nothing but in its results, so it may run on differentiated values. A tree's distances and a hull's
measures are computed again from the indices. Any other float that comes out is refused if it comes to matter.
"""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from adjoint.adapters.common import checked_against, take, varies
from adjoint.adapters.protocols import Args, Function, Kwargs
from adjoint.dynamic.calls import Calls, describe
from adjoint.dynamic.indices import FROM_INDICES, checked, withhold_attributes
from adjoint.dynamic.workspaces import call_unseen
from adjoint.ops.hooks import DECLINED
from adjoint.runtime.sparse import PADDED
from adjoint.runtime.special import frozen


def adapt(calls: Calls, f: Function, args: Args, kwargs: Kwargs) -> Any:
    """For the Python functions around the compiled ones."""
    if f.__name__ == "tree":
        calls.refuse("the nodes of a tree of differentiated points have no derivative", FROM_INDICES)
    return DECLINED


def attribute(calls: Calls, owner: object, name: str) -> Any:
    """One that compiled code computes, or keeps out of sight."""
    return checked(calls, getattr(owner, name), f"`{name}`")


def compiled(calls: Calls, f: Function, args: Args, kwargs: Kwargs) -> Any:
    if any(hasattr(x, PADDED) for x in (*args, *kwargs.values())):
        cause = (
            f"{describe(f)} is given a sparse matrix from which SciPy would have dropped differentiated zeros"
        )
        calls.refuse(cause, "give it a dense array.")
    result = call_unseen(calls, f, args, kwargs)
    if isinstance(f, type):
        return _built(calls, result, args, kwargs)
    if f.__name__ == "__init__":
        _built(calls, args[0], args[1:], kwargs)
        return None
    if result is None and "." in f.__qualname__ and f.__name__ != "close":
        calls.refuse(f"{describe(f)} changes an object that holds differentiated values", "build a new one.")
    if f.__name__ == "query":
        owner = getattr(f, "__self__", None)
        operands = args if owner is not None else args[1:]
        return _distances(calls, owner or args[0], *result, *operands, **kwargs), result[1]
    if f.__name__ == "_peak_prominences":
        return _prominences(calls, result, *args[:2])
    if f.__name__ == "_peak_widths":
        return _widths(calls, result, *args[:4])
    return checked(calls, result, describe(f))


def _built(calls: Calls, made: Any, args: Args, kwargs: Kwargs) -> Any:
    """A tree or a triangulation keeps its points, perhaps as a copy."""
    name = next((name for name in ("data", "points") if hasattr(made, name)), "")
    points, *options = [*args, *kwargs.values()] if args else [kwargs.get(name), kwargs | {name: None}]
    if not name or varies(calls, options):
        calls.refuse(f"`{type(made).__name__}` has a rule only for differentiated points", FROM_INDICES)
    if not varies(calls, kept := getattr(made, name)):
        was_writeable, kept.flags.writeable = kept.flags.writeable, True  # SciPy 1.18 locks its copy
        calls.apply(operator.setitem, kept, ..., points)
        kept.flags.writeable = was_writeable
    if type(made).__name__ == "ConvexHull":
        _measure(calls, made)
    withhold_attributes(calls, made)
    return made


def hull_measures(corners: np.ndarray, inside: np.ndarray) -> Any:
    """The volume and the area, from the corners of each facet. Those that have no area are left out."""
    edges, rank = corners[:, 1:] - corners[:, :1], corners.shape[-1]
    is_kept = np.linalg.matrix_rank(frozen(edges)) == rank - 1
    cones = np.abs(np.linalg.det(corners[is_kept] - inside))
    sides = np.abs(np.diagonal(np.linalg.qr(edges[is_kept].mT, "r"), 0, 1, 2))
    return np.sum(cones) / math.factorial(rank), np.sum(np.prod(sides, 1)) / math.factorial(rank - 1)


def _measure(calls: Calls, hull: Any) -> None:
    """Qhull's facets may overlap, or be of joggled points. Its measures then stay without a derivative."""
    inside = hull.points[np.unique(hull.simplices)].mean(0)
    found = calls.apply(hull_measures, take(calls, hull.points, hull.simplices), inside)
    if np.allclose(found, (hull.volume, hull.area), 1e-10, 0):
        hull.volume, hull.area = (calls.apply(float, x) for x in found)


def _distances(
    calls: Calls,
    tree: Any,
    real: Any,
    found: Any,
    /,
    x: object,
    k: object = 1,
    eps: float = 0,
    p: float = 2,
    *_: object,
    **__: object,
) -> Any:
    if varies(calls, p):
        calls.refuse("the `p` of a neighbour search is differentiated", FROM_INDICES)
    points, is_found = calls.apply(np.asarray, x, float), np.asarray(found) < tree.n
    if np.ndim(found) == points.ndim:
        points = take(calls, points, (..., None, slice(None)))
    points = take(calls, calls.apply(np.broadcast_to, points, (*is_found.shape, tree.m)), is_found)
    gaps = calls.apply(np.subtract, points, take(calls, tree.data, np.asarray(found)[is_found]))
    if tree.boxsize is not None:
        box = tree.boxsize
        gaps = calls.apply(np.subtract, gaps, box * np.round(gaps / np.where(box > 0, box, np.inf)))
    distances = np.full(is_found.shape, np.inf)
    calls.apply(operator.setitem, distances, is_found, calls.apply(np.linalg.norm, gaps, p, -1))
    distances = checked_against(calls, distances, real, "query", 0.0)
    return calls.apply(float, distances) if type(real) is float else distances


def prominence(x: Any, peaks: Any, left: Any, right: Any) -> Any:
    return x[peaks] - np.maximum(x[left], x[right])


def _prominences(calls: Calls, real: Any, x: object, peaks: object) -> Any:
    values = calls.apply(prominence, x, peaks, *real[1:])
    return checked_against(calls, values, real[0], "peak_prominences", 0.0), *real[1:]


def crossing(x: Any, height: Any, near: Any, inwards: int) -> Any:
    """Where the line from the sample `near` reaches the height. A side that ends above it stays at its base."""
    is_below = x[near] < height
    rise = x[np.where(is_below, near + inwards, near)] - x[near]
    return near + inwards * np.where(is_below, height - x[near], 0) / np.where(is_below, rise, 1)


def widths(x: Any, peaks: Any, share: Any, prominences: Any, first: Any, last: Any) -> Any:
    height = x[peaks] - prominences * share
    left, right = crossing(x, height, first, 1), crossing(x, height, last, -1)
    return right - left, height, left, right


def _widths(calls: Calls, real: Any, *args: object) -> Any:
    found = calls.apply(widths, *args, np.floor(real[2]).astype(np.intp), np.ceil(real[3]).astype(np.intp))
    return tuple(checked_against(calls, x, own, "peak_widths", 0.0) for x, own in zip(found, real))
