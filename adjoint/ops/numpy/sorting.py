"""Sorting and its relatives. Each result is one of the elements, and passes its derivative to that one."""

from typing import Any

import numpy as np

from adjoint.ops.batching import rows, shifted
from adjoint.ops.numpy.selection import positions, put_back
from adjoint.ops.registry import composite, method, primitive
from adjoint.ops.ties import Site, repeats
from adjoint.ops.traits import Trait
from adjoint.runtime.arrays import zeros_for
from adjoint.runtime.ties import Tie


def in_order(a: Any, axis: Any) -> Any:
    """The flat index of each element of the sorted array. Ties keep their order."""
    return np.take_along_axis(positions(a), np.argsort(a, axis, "stable"), axis)


def batched_sort(f: Any, stacked: Any, x: Any, axis: Any = -1, **kwargs: Any) -> Any:
    return f(rows(x), 1, **kwargs) if axis is None else f(x, shifted(axis, np.ndim(x)), **kwargs)


def sort_in_kernel(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    return np.take_along_axis(np.asarray(a), np.argsort(a, axis, "stable"), axis)


primitive(
    np.sort,
    [lambda d, ans, a, axis=-1, kind=None, *, stable=None: put_back(d, a, in_order(a, axis), None)],
    [lambda t, ans, a, axis=-1, kind=None, *, stable=None: np.take(t, in_order(a, axis))],
    tie=Site(repeats),
    traits=Trait.PLAIN,
    batch=batched_sort,
    kernel=sort_in_kernel,
)


@composite(np.sort_complex)
def sort_complex(a: Any) -> Any:
    return np.sort(a) if np.iscomplexobj(a) else np.asarray(np.sort(a), complex)


def ranks(a: Any, axis: Any) -> Any:
    return np.argsort(np.argsort(a, axis, "stable"), axis)


def sources(ans: Any, a: Any, axis: Any) -> Any:
    """Matches the elements by rank, since `argpartition` need not arrange them as `partition` does."""
    return np.take_along_axis(in_order(a, axis), ranks(ans, axis), axis)


primitive(
    np.partition,
    [lambda d, ans, a, kth, axis=-1, kind="introselect": put_back(d, a, sources(ans, a, axis), None)],
    [lambda t, ans, a, kth, axis=-1, kind="introselect": np.take(t, sources(ans, a, axis))],
    tie=Site(repeats),
    traits=Trait.PLAIN,
)


@method("sort")
def sort_in_place(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> None:
    a[...] = np.sort(a, axis, kind, stable=stable)


@method("partition")
def partition_in_place(a: Any, kth: Any, axis: Any = -1, kind: Any = "introselect") -> None:
    a[...] = np.partition(a, kth, axis, kind)


def firsts(a: Any, axis: Any, equal_nan: Any) -> Any:
    """Of equal elements the first stands for all, as `return_index` has it."""
    return np.unique(a, True, axis=axis, equal_nan=equal_nan)[1]


def unique_vjp(
    d: Any,
    ans: Any,
    ar: Any,
    return_index: Any = False,
    return_inverse: Any = False,
    return_counts: Any = False,
    axis: Any = None,
    *,
    equal_nan: Any = True,
) -> Any:
    several = return_index or return_inverse or return_counts
    return put_back(d[0] if several else d, ar, firsts(ar, axis, equal_nan), axis)


def unique_jvp(
    t: Any,
    ans: Any,
    ar: Any,
    return_index: Any = False,
    return_inverse: Any = False,
    return_counts: Any = False,
    axis: Any = None,
    *,
    equal_nan: Any = True,
) -> Any:
    kept = np.take(t, firsts(ar, axis, equal_nan), axis)
    several = return_index or return_inverse or return_counts
    return (kept, *[zeros_for(x) for x in ans[1:]]) if several else kept


primitive(
    np.unique,
    [unique_vjp],
    [unique_jvp],
    tie=Site(repeats, kind=Tie.EQUAL),
    traits=Trait.STATIC_TYPE | Trait.FRESH | Trait.DENSE,
)
# It does not promise to sort.
primitive(
    np.unique_values,
    [lambda d, ans, x: put_back(d, x, firsts(x, None, False)[ranks(ans, 0)], None)],
    [lambda t, ans, x: np.take(t, firsts(x, None, False)[ranks(ans, 0)])],
    tie=Site(repeats, kind=Tie.EQUAL),
    traits=Trait.STATIC_TYPE | Trait.FRESH | Trait.DENSE,
)


# Sets. A value that is in both takes its derivative from the first.


@composite(np.union1d)
def union1d(ar1: Any, ar2: Any) -> Any:
    return np.unique(np.concatenate([np.ravel(ar1), np.ravel(ar2)]))


@composite(np.setdiff1d)
def setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    values = np.ravel(ar1) if assume_unique else np.unique(ar1)
    return values[np.isin(values, ar2, invert=True)]


@composite(np.intersect1d)
def intersect1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    values = np.asarray(np.unique(ar1), np.result_type(np.asarray(ar1), np.asarray(ar2)))
    return values[np.isin(values, ar2)]
