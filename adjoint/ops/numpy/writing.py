"""Functions that write into an array."""

from typing import Any

import numpy as np

from adjoint.errors import refuse
from adjoint.ops.numpy.creation import check_cast
from adjoint.ops.numpy.selection import in_range, positions
from adjoint.ops.registry import composite, method
from adjoint.runtime.arrays import scatter


@method("fill")
def fill(a: Any, value: Any) -> None:
    a[...] = np.reshape(value, ()) if np.ndim(value) else value


@composite(np.copyto, writes=True)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    is_weak = isinstance(src, (int, float, complex)) and not isinstance(src, np.generic)
    check_cast(np.result_type(dst, src) if is_weak else np.asarray(src).dtype, dst.dtype, casting)
    dst[...] = src if where is True else np.where(where, src, dst)


def cycled(values: Any, index: Any) -> Any:
    """These elements of `values`, which repeats as often as it must."""
    return values if np.ndim(values) == 0 else np.take(values, index, mode="wrap")


def put_flat(a: Any, slots: Any, values: Any) -> None:
    target = a if np.ndim(a) else a[None]
    target[slots if np.ndim(target) == 1 else np.unravel_index(slots, np.shape(target))] = values


@composite(np.put, writes=True)
def put(a: Any, ind: Any, v: Any, mode: Any = "raise") -> None:
    index = np.ravel(in_range(ind, np.size(a), mode))
    if np.any((index < -np.size(a)) | (index >= np.size(a))):
        raise IndexError(f"index is out of bounds for axis 0 with size {np.size(a)}")
    if np.size(v):
        put_flat(a, index % np.size(a), cycled(v, np.arange(np.size(index))))


@method("put")
def put_into(a: Any, indices: Any, values: Any, mode: Any = "raise") -> None:
    np.put(a, indices, values, mode)


@composite(np.put_along_axis, writes=True)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    put_flat(arr, np.take_along_axis(positions(arr), indices, axis), values)


@composite(np.putmask, writes=True)
def putmask(a: Any, /, mask: Any, values: Any) -> None:
    if np.size(values):
        a[np.reshape(np.asarray(mask, bool), np.shape(a))] = cycled(values, np.flatnonzero(mask))


@composite(np.place, writes=True)
def place(arr: Any, mask: Any, vals: Any) -> None:
    count = np.count_nonzero(mask)
    if count and not np.size(vals):
        raise ValueError("Cannot insert from an empty array!")
    arr[np.reshape(np.asarray(mask, bool), np.shape(arr))] = cycled(vals, np.arange(count))


@composite(np.fill_diagonal, writes=True)
def fill_diagonal(a: Any, val: Any, wrap: Any = False) -> None:
    shape = np.shape(a)
    if len(shape) < 2:
        raise ValueError("array must be at least 2-d")
    if len(shape) > 2 and min(shape) != max(shape):
        raise ValueError("All dimensions of input must be of equal length")
    if wrap and len(shape) == 2:
        index = np.unravel_index(np.arange(0, np.size(a), shape[1] + 1), shape)
    else:
        index = (np.arange(min(shape)),) * len(shape)
    if np.size(val):
        a[index] = cycled(val, np.arange(np.size(index[0])))


def scattered(a: Any, indices: Any, b: Any) -> Any:
    if a.dtype.kind in "biu":
        refuse(
            "`at` adds floats to an array of integers, which drops their fractions", "give it a float dtype."
        )
    return scatter(np.asarray(b) if isinstance(b, (list, tuple)) else b, indices, np.shape(a))


@composite(np.add.at, writes=True)
def add_at(a: Any, indices: Any, b: Any) -> None:
    a += scattered(a, indices, b)


@composite(np.subtract.at, writes=True)
def subtract_at(a: Any, indices: Any, b: Any) -> None:
    a -= scattered(a, indices, b)


def operands_by_slot(a: Any, indices: Any, b: Any) -> Any:
    """All that `ufunc.at` combines, and the flat index of each: first what `a` holds there, then `b`."""
    slots = positions(a)[indices]
    touched = np.unique(slots)
    values = np.concatenate([np.take(a, touched), np.broadcast_to(b, np.shape(slots))], None)
    return touched, np.concatenate([touched, slots], None), values


@composite(np.multiply.at, writes=True)
def multiply_at(a: Any, indices: Any, b: Any) -> None:
    """A running product within each slot, by doubling. It never divides, so zeros are no special case."""
    touched, slots, values = operands_by_slot(a, indices, b)
    order = np.argsort(slots, kind="stable")
    slots, values, step = slots[order], values[order], 1
    while np.any(same := slots[step:] == slots[:-step]):
        values = np.concatenate([values[:step], values[step:] * np.where(same, values[:-step], 1)])
        step *= 2
    put_flat(a, touched, values[np.searchsorted(slots, touched, "right") - 1])


def extreme_at(a: Any, indices: Any, b: Any, largest: bool) -> None:
    touched, slots, values = operands_by_slot(a, indices, b)
    order = np.lexsort((values if largest else -values, slots))  # NaN sorts last, and so wins
    best = values[order[np.searchsorted(slots[order], touched, "right") - 1]]
    # Ties share evenly: their mean distance from the best is zero, and has that derivative.
    group = np.searchsorted(touched, slots)
    tied = np.flatnonzero((values == best[group]) & np.isfinite(values))
    distance = scatter(values[tied] - best[group[tied]], group[tied], np.shape(best))
    ties = scatter(1.0, group[tied], np.shape(best))
    put_flat(a, touched, best + distance / np.maximum(ties, 1))


@composite(np.maximum.at, writes=True)
def maximum_at(a: Any, indices: Any, b: Any) -> None:
    extreme_at(a, indices, b, True)


@composite(np.minimum.at, writes=True)
def minimum_at(a: Any, indices: Any, b: Any) -> None:
    extreme_at(a, indices, b, False)
