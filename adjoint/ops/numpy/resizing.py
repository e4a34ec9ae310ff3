"""Repeating, padding, inserting and deleting."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from adjoint.errors import refuse
from adjoint.ops import batching
from adjoint.ops.batching import aligned, as_lengths, first_only
from adjoint.ops.numpy.selection import integers, positions, put_back
from adjoint.ops.numpy.shape import along, as_tuple, with_length
from adjoint.ops.registry import composite, decline, linear, methods
from adjoint.ops.traits import Trait
from adjoint.runtime.special import passes_on_order


def tile_transpose(d: Any, ans: Any, A: Any, reps: Any) -> Any:
    rank, counts = np.ndim(d), as_tuple(reps)
    counts, shape = (1,) * (rank - len(counts)) + counts, (1,) * (rank - np.ndim(A)) + np.shape(A)
    tiles = np.reshape(d, tuple([n for k in range(rank) for n in (counts[k], shape[k])]))
    return np.reshape(np.sum(tiles, tuple(range(0, 2 * rank, 2))), np.shape(A))


def repeat_transpose(d: Any, ans: Any, a: Any, repeats: Any, axis: Any = None) -> Any:
    flat = axis is None or np.ndim(a) == 0
    length = np.size(a) if flat else np.shape(a)[axis]
    if np.ndim(repeats) > 0:
        return put_back(d, a, np.repeat(np.arange(length), repeats), axis)
    if flat:
        return np.sum(np.reshape(d, (*np.shape(a), int(repeats))), -1)
    return np.sum(np.reshape(d, with_length(np.shape(a), axis, length, int(repeats))), axis % np.ndim(a) + 1)


def resize_transpose(d: Any, ans: Any, a: Any, new_shape: Any) -> Any:
    if np.size(a) == 0:
        return np.zeros(np.shape(a), np.result_type(d))
    return put_back(d, a, np.arange(np.size(d)) % np.size(a), None)


def delete_transpose(d: Any, ans: Any, arr: Any, obj: Any, axis: Any = None) -> Any:
    length = np.size(arr) if axis is None else np.shape(arr)[axis]
    return put_back(d, arr, np.delete(np.arange(length), obj), axis)


def batched_tile(f: Any, stacked: Any, x: Any, reps: Any) -> Any:
    first_only(stacked)
    reps = as_lengths(reps)
    return f(aligned(x, len(reps)), reps)


def tile_in_kernel(A: Any, reps: Any) -> Any:
    counts = as_tuple(reps)
    shape = (1,) * (len(counts) - np.ndim(A)) + np.shape(A)
    counts, axes = (1,) * (len(shape) - len(counts)) + counts, range(len(shape))
    one = np.reshape(A, tuple([n for k in axes for n in (1, shape[k])]))
    tiles = np.broadcast_to(one, tuple([n for k in axes for n in (counts[k], shape[k])]))
    return np.reshape(tiles, tuple([counts[k] * shape[k] for k in axes]))


def repeat_in_kernel(a: Any, repeats: Any, axis: Any = None) -> Any:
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


def delete_in_kernel(arr: Any, obj: Any, axis: Any = None) -> Any:
    arr = np.ravel(arr) if axis is None else np.asarray(arr)
    k = 0 if axis is None else axis
    is_kept = np.ones(arr.shape[k], bool)
    is_kept[obj if isinstance(obj, slice) else integers(obj)] = False
    return arr[along(arr, k, is_kept)]


linear(np.tile, tile_transpose, traits=Trait.PLAIN, batch=batched_tile, kernel=tile_in_kernel)
linear(np.repeat, repeat_transpose, traits=Trait.PLAIN, batch=batching.rearranged, kernel=repeat_in_kernel)
linear(np.resize, resize_transpose, traits=Trait.STATIC | Trait.FRESH)
linear(np.delete, delete_transpose, traits=Trait.PLAIN, kernel=delete_in_kernel)
methods("repeat")


def laid_out(result: Any, like: Any) -> Any:
    """NumPy keeps Fortran order here, and that decides what a later `ravel` or `reshape` does."""
    return np.array(result, order="F") if np.ndim(like) > 1 and passes_on_order(like) else result


def insert_in_kernel(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    if np.ndim(arr) != 1 or np.ndim(integers(obj)) != 0 or np.ndim(values) > 1:
        decline("only one place in a vector is taken")
    arr = np.asarray(arr)
    if abs(obj) > len(arr):
        raise IndexError
    place = obj + len(arr) if obj < 0 else obj
    return np.concatenate([arr[:place], np.asarray(np.ravel(values), arr.dtype), arr[place:]])


@composite(np.insert, kernel=insert_in_kernel)
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    arr = np.asarray(arr)
    values = np.asarray(values, arr.dtype)
    sources = np.insert(positions(arr), obj, positions(values) + np.size(arr), axis)
    return laid_out(np.concatenate([arr, values], None)[sources], arr)


@composite(np.trim_zeros)
def trim_zeros(filt: Any, trim: Any = "fb", axis: Any = None) -> Any:
    rank, found = np.ndim(filt), np.nonzero(filt)
    index = [slice(None)] * rank
    for k in range(rank) if axis is None else normalize_axis_tuple(axis, rank):
        if np.size(found[k]) == 0:
            index[k] = slice(0, 0)
        else:
            start = np.min(found[k]) if "f" in trim.lower() else None
            index[k] = slice(start, np.max(found[k]) + 1 if "b" in trim.lower() else None)
    return filt[index[0]] if rank == 1 else filt[tuple(index)]  # a list stays a list


PAD_OPTIONS = {
    "constant": "constant_values",
    "linear_ramp": "end_values",
    "reflect": "reflect_type",
    "symmetric": "reflect_type",
    "maximum": "stat_length",
    "minimum": "stat_length",
    "mean": "stat_length",
    "median": "stat_length",
    "edge": None,
    "wrap": None,
    "empty": None,
}


def pairs(x: Any, rank: int) -> Any:
    """An option of `pad`, as a value before and a value after for each axis."""
    if isinstance(x, dict):
        return [pairs(x.get(k, x.get(k - rank, 0)), 1)[0] for k in range(rank)]
    if np.ndim(x) == 0:
        return [(x, x)] * rank
    if np.shape(x) == (2,):
        return [(x[0], x[1])] * rank
    table = x if np.shape(x) == (rank, 2) else np.broadcast_to(x, (rank, 2))
    return [(table[k][0], table[k][1]) for k in range(rank)]


def pad_constant(array: Any, widths: Any, values: Any) -> Any:
    rank, shape = np.ndim(array), np.shape(array)
    padded = tuple([widths[k][0] + shape[k] + widths[k][1] for k in range(rank)])
    inner = tuple([slice(widths[k][0], widths[k][0] + shape[k]) for k in range(rank)])
    if np.ndim(values) == 0:
        result = np.full(padded, values, array.dtype)
    else:
        result = np.zeros(padded, array.dtype)
        for k, (before, after) in enumerate(pairs(values, rank)):  # the last axis gets the corners
            result[along(result, k, slice(None, inner[k].start))] = before
            result[along(result, k, slice(inner[k].stop, None))] = after
    result[inner] = array
    return result


def pad_even(array: Any, axis: int, width: Any, mode: Any) -> Any:
    return np.take(array, np.pad(np.arange(np.shape(array)[axis]), width, mode), axis)


def pad_odd(array: Any, axis: int, width: Any, mode: Any) -> Any:
    """Two reflections through the end points are a shift by twice their difference."""
    rank, length = np.ndim(array), np.shape(array)[axis]
    even = pad_even(array, axis, width, mode)
    first, last = np.take(array, [0], axis), np.take(array, [-1], axis)
    place = np.reshape(np.arange(-width[0], length + width[1]), with_length((1,) * rank, axis, -1))
    period = max(2 * length - 2, 1) if mode == "reflect" else 2 * length
    shifted = np.where(place % period < length, even, 2 * last - even)
    shifted = shifted + np.asarray(2 * (place // period), array.dtype) * (last - first)
    return np.where((place >= 0) & (place < length), even, shifted)


def margin(inward: Any, axis: int, width: Any, mode: Any, option: Any) -> Any:
    """What is put before the start of one axis."""
    if mode == "linear_ramp":
        edge = np.take(inward, 0, axis)
        return np.linspace(0 if option is None else option, edge, width, False, dtype=inward.dtype, axis=axis)
    near = inward[along(inward, axis, slice(None, option))]
    if mode == "maximum" or mode == "minimum":
        value = np.max(near, axis, keepdims=True) if mode == "maximum" else np.min(near, axis, keepdims=True)
    else:
        value = np.mean(near, axis, keepdims=True) if mode == "mean" else np.median(near, axis, keepdims=True)
    return np.repeat(value, width, axis)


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


def pad_in_kernel(array: Any, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> Any:
    """The rule pads each axis by padding a vector of its indices, which is the case that is added here."""
    if (
        mode not in ("constant", "edge", "wrap", "reflect", "symmetric")
        or kwargs.get("reflect_type") == "odd"
    ):
        decline("the rule rounds integers in its own way")
    if np.ndim(array) != 1 or mode == "constant":
        return pad(array, pad_width, mode, **kwargs)
    array = np.asarray(array)
    length, (before, after) = len(array), pairs(pad_width, 1)[0]
    if before < 0 or after < 0 or length == 0:
        raise ValueError
    first, last = (
        folded(np.arange(before) - before, length, mode),
        folded(np.arange(after) + length, length, mode),
    )
    return np.concatenate([array[first], array, array[last]])


@composite(np.pad, traits=Trait.STATIC_SHAPE, kernel=pad_in_kernel)
def pad(array: Any, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> Any:
    if not isinstance(mode, str):
        refuse("`pad` is given a function as its mode", "pad with zeros, and assign to the margins.")
    if mode not in PAD_OPTIONS:
        raise ValueError(f"mode {mode!r} is not supported")
    for name in kwargs:
        if name != PAD_OPTIONS[mode]:
            raise ValueError(f"unsupported keyword arguments for mode {mode!r}: {name!r}")
    array = given = np.asarray(array)
    rank, option = np.ndim(array), kwargs.get(PAD_OPTIONS[mode] or "")
    widths = pairs(pad_width, rank)
    for width in widths:
        if width[0] < 0 or width[1] < 0:
            raise ValueError("index can't contain negative values")
    if mode == "constant" or mode == "empty" or rank == 0:
        return laid_out(pad_constant(array, widths, 0 if option is None or rank == 0 else option), given)
    for axis in range(rank):
        if mode in ("reflect", "symmetric") and option == "odd":
            array = pad_odd(array, axis, widths[axis], mode)
        elif mode in ("edge", "wrap", "reflect", "symmetric"):
            array = pad_even(array, axis, widths[axis], mode)
        else:
            options = pairs(option, rank)[axis]
            before = margin(array, axis, widths[axis][0], mode, options[0])
            after = margin(np.flip(array, axis), axis, widths[axis][1], mode, options[1])
            array = np.concatenate([before, array, np.flip(after, axis)], axis)
    return laid_out(array, given)
