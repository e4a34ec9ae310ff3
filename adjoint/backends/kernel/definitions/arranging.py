"""Joining, repeating, padding and choosing elements, and the arrays of indices that do so."""

from typing import Any

import numpy as np

from adjoint.backends.kernel.definitions.table import defines
from adjoint.ops.numpy import resizing
from adjoint.ops.numpy.selection import in_range
from adjoint.ops.numpy.shape import along, as_tuple, with_length
from adjoint.specialize.prelude.declining import decline


def integers(x: Any) -> Any:
    x = np.asarray(x)
    if not np.issubdtype(x.dtype, np.integer):
        decline("integers are needed")
    return x


@defines(np.hstack)
def hstack(tup: Any) -> Any:
    parts = [np.atleast_1d(x) for x in tup]
    return np.concatenate(parts, 0 if np.ndim(parts[0]) == 1 else 1)


@defines(np.vstack)
def vstack(tup: Any) -> Any:
    return np.concatenate([np.atleast_2d(x) for x in tup], 0)


@defines(np.dstack)
def dstack(tup: Any) -> Any:
    return np.concatenate([np.atleast_3d(x) for x in tup], 2)


@defines(np.column_stack)
def column_stack(tup: Any) -> Any:
    return np.concatenate([np.transpose(np.atleast_2d(x)) if np.ndim(x) < 2 else x for x in tup], 1)


@defines(np.fliplr)
def fliplr(m: Any) -> Any:
    return np.flip(m, 1)


@defines(np.flipud)
def flipud(m: Any) -> Any:
    return np.flip(m, 0)


@defines(np.tile)
def tile(A: Any, reps: Any) -> Any:
    counts = as_tuple(reps)
    shape = (1,) * (len(counts) - np.ndim(A)) + np.shape(A)
    counts, axes = (1,) * (len(shape) - len(counts)) + counts, range(len(shape))
    one = np.reshape(A, tuple([n for k in axes for n in (1, shape[k])]))
    tiles = np.broadcast_to(one, tuple([n for k in axes for n in (counts[k], shape[k])]))
    return np.reshape(tiles, tuple([counts[k] * shape[k] for k in axes]))


@defines(np.repeat)
def repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    a = np.ravel(a) if axis is None else np.atleast_1d(a)
    k = 0 if axis is None else axis % a.ndim
    shape, length = a.shape, a.shape[k]
    if np.ndim(repeats) == 0:
        copies = np.broadcast_to(np.expand_dims(a, k + 1), with_length(shape, k, length, repeats))
        return np.reshape(copies, with_length(shape, k, length * repeats))
    counts = np.broadcast_to(integers(repeats), (length,))
    if np.any(counts < 0):
        raise ValueError
    sources, filled = np.zeros(np.sum(counts), np.intp), 0
    for i in range(length):
        for _ in range(counts[i]):
            sources[filled] = i
            filled += 1
    return np.take(a, sources, k)


def folded(places: Any, length: Any, mode: Any) -> Any:
    """The elements that padding shows at these places beyond the ends."""
    if mode == "edge":
        return np.minimum(np.maximum(places, 0), length - 1)
    if mode == "wrap":
        return places % length
    if mode == "reflect":
        period = max(2 * length - 2, 1)
        return np.minimum(places % period, period - places % period)
    return np.minimum(places % (2 * length), 2 * length - 1 - places % (2 * length))


@defines(np.pad)
def pad(array: Any, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> Any:
    """The rule pads each axis by padding a vector of its indices, which is the case that is added here."""
    if (
        mode not in ("constant", "edge", "wrap", "reflect", "symmetric")
        or kwargs.get("reflect_type") == "odd"
    ):
        decline("the rule rounds integers in its own way")
    if np.ndim(array) != 1 or mode == "constant":
        return resizing.pad(array, pad_width, mode, **kwargs)
    array = np.asarray(array)
    length, (before, after) = len(array), resizing.pairs(pad_width, 1)[0]
    if before < 0 or after < 0 or length == 0:
        raise ValueError
    first, last = (
        folded(np.arange(before) - before, length, mode),
        folded(np.arange(after) + length, length, mode),
    )
    return np.concatenate([array[first], array, array[last]])


@defines(np.delete)
def delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    arr = np.ravel(arr) if axis is None else np.asarray(arr)
    k = 0 if axis is None else axis
    is_kept = np.ones(arr.shape[k], bool)
    is_kept[obj if isinstance(obj, slice) else integers(obj)] = False
    return arr[along(arr, k, is_kept)]


@defines(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    if np.ndim(arr) != 1 or np.ndim(integers(obj)) != 0 or np.ndim(values) > 1:
        decline("only one place in a vector is taken")
    arr = np.asarray(arr)
    if abs(obj) > len(arr):
        raise IndexError
    place = obj + len(arr) if obj < 0 else obj
    return np.concatenate([arr[:place], np.asarray(np.ravel(values), arr.dtype), arr[place:]])


@defines(np.take)
def take(a: Any, indices: Any, axis: Any = None, *, mode: Any = "raise") -> Any:
    a = np.ravel(a) if axis is None else np.asarray(a)
    k = 0 if axis is None else axis
    return a[along(a, k, in_range(integers(indices), a.shape[k], mode))]


def on_axis(x: Any, axis: int, rank: int) -> Any:
    return x[(None,) * axis + (slice(None),) + (None,) * (rank - 1 - axis)]


@defines(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    if axis is None:
        return np.ravel(arr)[indices]
    rank = np.ndim(arr)
    if np.ndim(indices) != rank:
        raise ValueError
    index = [indices if k == axis % rank else on_axis(np.arange(arr.shape[k]), k, rank) for k in range(rank)]
    return arr[tuple(index)]


@defines(np.ix_)
def ix(*args: Any) -> Any:
    parts = [np.asarray(x) for x in args]
    parts = [np.flatnonzero(x) if x.dtype == np.bool_ else x for x in parts]
    return tuple([on_axis(parts[k], k, len(parts)) for k in range(len(parts))])


@defines(np.where)
def where(condition: Any) -> Any:
    return np.nonzero(condition)


@defines(np.argwhere)
def argwhere(a: Any) -> Any:
    return np.stack(np.nonzero(a), 1)


@defines(np.diag_indices)
def diag_indices(n: Any, ndim: Any = 2) -> Any:
    return (np.arange(n),) * ndim


@defines(np.tril_indices)
def tril_indices(n: Any, k: Any = 0, m: Any = None) -> Any:
    return np.nonzero(np.arange(n)[:, None] + k >= np.arange(n if m is None else m))


@defines(np.triu_indices)
def triu_indices(n: Any, k: Any = 0, m: Any = None) -> Any:
    return np.nonzero(np.arange(n)[:, None] + k <= np.arange(n if m is None else m))


@defines(np.sort)
def sort(a: Any, axis: Any = -1, typ: Any = None, *, stable: Any = None) -> Any:
    return np.take_along_axis(np.asarray(a), np.argsort(a, axis, "stable"), axis)


@defines(np.digitize)
def digitize(x: Any, bins: Any, right: Any = False) -> Any:
    bins = np.asarray(bins)
    if not np.all(bins[1:] >= bins[:-1]):
        raise ValueError
    return np.searchsorted(bins, x, "left" if right else "right")


@defines(np.bincount)
def bincount(x: Any, weights: Any = None, minlength: Any = 0) -> Any:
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
