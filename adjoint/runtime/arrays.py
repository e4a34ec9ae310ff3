"""Shapes, gathers and scatters for derivatives."""

from __future__ import annotations

import math
from typing import Any

import numpy as np


def unbroadcast(d: Any, shape: tuple[int, ...]) -> Any:
    """Sums `d` over the axes along which a value of this shape was broadcast."""
    found = getattr(d, "shape", ())
    if found == shape:
        return d
    if not shape:
        return np.add.reduce(d, None)
    extra = len(found) - len(shape)
    if extra < 0:  # assignment drops leading axes of length 1
        return np.reshape(unbroadcast(d, shape[-extra:]), shape)
    if found[extra:] == shape and d.size > 4096 and d.dtype == float and d.flags.c_contiguous:
        rows = d.reshape(-1, math.prod(shape))  # a product adds up short rows several times faster
        return np.ones(len(rows)).dot(rows).reshape(shape)
    axes = (*range(extra), *(extra + k for k, n in enumerate(shape) if n == 1))
    return np.add.reduce(d, axes).reshape(shape)


def unbroadcast_product(a: Any, b: Any, shape: tuple[int, ...]) -> Any:
    """`unbroadcast(a * b, shape)`. A large array of products is not made."""
    extra = a.ndim - len(shape)
    if extra > 0 and a.size > 4096 and a.shape == b.shape and a.shape[extra:] == shape:
        return np.einsum(a, [*range(a.ndim)], b, [*range(a.ndim)], [*range(extra, a.ndim)])
    return unbroadcast(a * b, shape)


def expand(t: Any, shape: tuple[int, ...]) -> Any:
    """Broadcasts `t` to a shape, without copying much. The transpose of `unbroadcast`."""
    found = getattr(t, "shape", ())
    if found == shape:
        return t
    if len(found) > len(shape):
        t = np.reshape(t, found[len(found) - len(shape) :])
    if math.prod(shape) <= 1024 and isinstance(t, (float, np.ndarray)):  # filling so few is the quicker
        result = np.empty(shape, getattr(t, "dtype", float))
        result[...] = t
        return result
    return np.broadcast_to(t, shape)


def unreduce(d: Any, shape: tuple[int, ...], axis: Any, keepdims: bool = False) -> Any:
    """Repeats the result of a reduction over `axis` back to the shape that was reduced."""
    if axis is not None and not keepdims and shape:
        d = np.expand_dims(d, axis)
    return expand(d, shape)


def roll(x: np.ndarray, shift: int, axis: int) -> np.ndarray:
    """`np.roll` along one axis, which takes longer over its arguments than over a few thousand elements."""
    result = np.empty_like(x)
    source, target = x.swapaxes(0, axis), result.swapaxes(0, axis)
    cut = -shift % (len(source) or 1)
    target[: len(source) - cut] = source[cut:]
    target[len(source) - cut :] = source[:cut]
    return result


def push_shape(tape: list[Any], shape: Any) -> None:
    """The tape holds each shape or length, and then how many times in a row it came."""
    if tape and tape[-2] == shape:
        tape[-1] += 1
    else:
        tape += shape, 1


def pop_shape(tape: list[Any]) -> Any:
    if tape[-1] > 1:
        tape[-1] -= 1
        return tape[-2]
    tape.pop()
    return tape.pop()


def cast(d: Any, dtype: Any) -> Any:
    """`d` in this dtype. Only the real part of a complex derivative reaches a real value."""
    if dtype is np.float64 and isinstance(d, (float, complex)):
        return dtype(d.real)
    if np.iscomplexobj(d) and np.dtype(dtype).kind != "c":
        d = d.real
    return d.astype(dtype, copy=False) if isinstance(d, np.ndarray) else np.dtype(dtype).type(d)


def is_basic(index: Any) -> bool:
    """Whether an index selects each element at most once, and without gathering."""
    for part in index if type(index) is tuple else (index,):
        if not (type(part) in (int, slice) or part is None or part is ... or isinstance(part, np.integer)):
            return False
    return True


def _never_repeats(index: Any) -> bool:
    """Whether it is basic but for at most one mask."""
    masks = 0
    for part in index if type(index) is tuple else (index,):
        if type(part) is np.ndarray and part.dtype.kind == "b":
            masks += 1
        elif type(part) is np.ndarray or not (type(part) is int or is_basic((part,))):
            return False
    return masks < 2


def overlaps_itself(x: np.ndarray) -> bool:
    if x.flags.c_contiguous:
        return False
    extent = x.itemsize
    for stride, n in sorted((abs(stride), n) for stride, n in zip(x.strides, x.shape) if n > 1):
        if stride < extent:
            return True
        extent += stride * (n - 1)
    return False


def add_at(a: Any, index: Any, value: Any) -> None:
    """`a[index] += value`, where a repeated index counts each time."""
    if _never_repeats(index):
        a[index] += value
    elif type(index) is tuple and len(index) == 2 and type(a) is np.ndarray and a.ndim == 2:
        _add_at_pairs(a, *index, value)
    elif _picks_rows(a, index, value):  # `add.at` is several times faster with one axis
        if a.shape[1] <= 8:
            for column, values in zip(a.T, value.T):
                np.add.at(column, index, values)
        else:
            slots = index.astype(np.intp, copy=False)[:, None] * a.shape[1] + np.arange(a.shape[1])
            np.add.at(a.reshape(-1), slots.ravel(), value.ravel())
    else:
        np.add.at(a, index, value)


def _add_at_pairs(a: np.ndarray, rows: Any, columns: Any, value: Any) -> None:
    if type(rows) is int and type(columns) is np.ndarray:
        np.add.at(a[rows], columns, value)
    elif type(columns) is int and type(rows) is np.ndarray:
        np.add.at(a[:, columns], rows, value)
    else:
        np.add.at(a, (rows, columns), value)


def _picks_rows(a: Any, index: Any, value: Any) -> bool:
    if not (type(a) is type(index) is type(value) is np.ndarray and a.ndim == 2 and index.ndim == 1):
        return False
    is_plain = a.flags.c_contiguous and not np.may_share_memory(a, value)
    return value.size > 256 and value.shape == (len(index), a.shape[1]) and is_plain


def scatter(values: Any, index: Any, shape: tuple[int, ...]) -> Any:
    """Zeros with `values` added at `index`. The transpose of a subscript."""
    result = np.zeros(shape, np.result_type(values, 0.0))
    add_at(result, index, values)
    return result


def last_writes(shape: tuple[int, ...], index: Any) -> Any:
    """Which of the values assigned at `index` survive: of a repeated index, only the last."""
    slots = np.empty(shape, np.intp)
    picked = slots[index]
    order = np.arange(picked.size).reshape(picked.shape)
    slots[index] = order
    return slots[index] == order


def zeros_for(x: Any) -> Any:
    """A zero derivative for a number, or for each number in a list."""
    if isinstance(x, list):
        return [zeros_for(item) for item in x]
    if isinstance(x, np.ndarray):
        return np.zeros(x.shape, x.dtype if x.dtype.kind in "fc" else float)
    return type(x)(0) if isinstance(x, np.inexact) else np.result_type(x, 0.0).type(0)


def add_lists(a: list[Any], b: list[Any]) -> list[Any]:
    return [x + y for x, y in zip(a, b)]


def snapshot(x: Any) -> Any:
    """`x` as it is now, whatever is written to it later."""
    return x.copy("K") if isinstance(x, np.ndarray) else x.copy() if isinstance(x, list) else x


def own(x: Any) -> Any:
    """`x` in writable memory of its own. The optimiser drops the call where it already is."""
    return x.copy() if isinstance(x, (np.ndarray, list)) else x


def conform(d: Any, x: Any) -> Any:
    """A derivative in exactly the form of its value, a number or a list of them. None stands for zero."""
    if d is None:
        return zeros_for(list(x) if isinstance(x, tuple) else x)
    if isinstance(x, (list, tuple)):
        return [conform(part, item) for part, item in zip(d, x)]
    array = cast(np.asarray(d), np.result_type(x, 0.0))
    return array if isinstance(x, np.ndarray) else array[()]


def is_narrow(dtype: Any) -> bool:
    """Whether a formula would wrap around in these integers, or take their logarithm in half precision."""
    return dtype.kind in "iu" and dtype.itemsize < 8


def is_complex(x: Any) -> bool:
    return x.dtype.kind == "c" if isinstance(x, np.ndarray) else isinstance(x, (complex, np.complexfloating))


def conjugate(x: Any) -> Any:
    return np.conj(x) if np.iscomplexobj(x) else x


def real_entries(x: Any) -> Any:
    """`x` as a real vector, in which a complex number takes two entries."""
    return np.ravel(np.stack([np.real(x), np.imag(x)], -1) if np.iscomplexobj(x) else x)
