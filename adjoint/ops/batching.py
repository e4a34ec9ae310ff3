"""How functions act on a whole batch at once. One that is not here is called for each example in turn.

A rule is `(f, stacked, *args, **kwargs)`. `stacked` says, per positional argument, whether it has the batch as
its first axis. Such an argument is an array, except as `operand_for` says: in a list, every item has the batch.
Elementwise functions and subscripts need no rule.
"""

import cmath
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from adjoint.ops.registry import F, available
from adjoint.runtime import arrays, products, ranges, sequences, special, surgery
from adjoint.runtime.batches import integers

BATCHING: dict[Any, Callable[..., Any]] = {}

ON_ARRAYS: dict[Any, Any] = {
    **{
        scalar: getattr(np, "arc" + name[1:] if name[:4] in ("asin", "acos", "atan") else name)
        for name in """
            exp expm1 log2 log10 log1p sqrt cbrt sin cos tan asin acos atan atan2 sinh cosh tanh
            asinh acosh atanh fabs copysign fmod isnan isinf isfinite radians degrees log
        """.split()
        for scalar in available(math, name)
    },
    special.real_sign: np.sign,
    cmath.phase: np.angle,
    math.pow: np.float_power,
    math.floor: np.floor,
    math.ceil: np.ceil,
    min: np.minimum,
    max: np.maximum,
    operator.not_: np.logical_not,
    products.real_power: operator.pow,
}
"""For a function of scalars, the one that does the same to each element."""

CONVERSIONS = (
    float,
    int,
    bool,
    complex,
    np.float64,
    np.float32,
    np.complex128,
    np.complex64,
    np.ndarray.item,
)
MEASURES = (len, np.shape, np.size, np.ndim, np.result_type, np.iscomplexobj, np.isrealobj)
JOINING = (np.concatenate, np.stack, np.hstack, np.vstack, np.column_stack)
RAGGED = (np.arange, np.unique, np.unique_values, np.trim_zeros, np.bincount)
"""Primitives in which the values of the operands decide the shape of the result."""


def batches(*functions: Any) -> Callable[[F], F]:
    def decorate(rule: F) -> F:
        BATCHING.update(dict.fromkeys(functions, rule))
        return rule

    return decorate


class NoShortcut(Exception):
    """A rule raises this, for arguments that are known while compiling, to have the function looped."""


def first_only(stacked: Any) -> None:
    if True in stacked[1:]:
        raise NoShortcut


def nested(items: Any) -> Any:
    if not isinstance(items, (list, tuple)):
        return items
    return np.stack([nested(item) for item in items], 1)


def operand_for(f: Any, x: Any) -> Any:
    """A batch in the form that the rule expects, whether its examples are lists or arrays."""
    if f in JOINING:
        return x if isinstance(x, (list, tuple)) else np.swapaxes(x, 0, 1)
    return x if f is np.array or f is arrays.zeros_for else nested(x)


def as_lengths(shape: Any) -> Any:
    if isinstance(shape, np.ndarray):
        raise NoShortcut
    return tuple(shape) if isinstance(shape, (tuple, list)) else (shape,)


def shifted(axis: Any, rank: int) -> Any:
    """An example's axes, as those of a batch of this rank."""
    if axis is None:
        return 1 if rank == 2 else tuple(range(1, rank))
    if isinstance(axis, tuple):
        return tuple([shifted(k, rank) for k in axis])
    if not 1 - rank <= axis < rank - 1:
        raise NoShortcut
    return axis if axis < 0 else axis + 1


def aligned(x: Any, rank: int) -> Any:
    """A batch whose examples have gained leading axes of length 1, up to this rank."""
    missing = rank + 1 - np.ndim(x)
    return x[(slice(None),) + (None,) * missing] if missing > 0 else x


def rows(x: Any) -> Any:
    """Each example, flat."""
    length = 1
    for n in np.shape(x)[1:]:
        length *= n
    return x if np.ndim(x) == 2 else np.reshape(x, (len(x), length))


# Copies and shapes


@batches(
    np.copy,
    np.ndarray.copy,
    np.conjugate,
    arrays.own,
    surgery.distinct,
    integers,
    arrays.snapshot,
    arrays.zeros_for,
)
@batches(arrays.cast, np.ndarray.astype, np.asarray, np.round, np.ascontiguousarray, np.asfortranarray)
def unchanged(f: Any, stacked: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
    first_only(stacked)
    if (f is np.ascontiguousarray or f is np.asfortranarray) and np.ndim(x) == 1:
        raise NoShortcut
    return f(x, *args, **kwargs)


@batches(np.zeros_like, np.ones_like, np.empty_like)
def alike(f: Any, stacked: Any, x: Any, dtype: Any = None) -> Any:
    return f(x) if dtype is None else f(x, dtype)


@batches(np.array)
def assembled(f: Any, stacked: Any, items: Any, dtype: Any = None, *, order: Any = None) -> Any:
    """As with every rule, the result is then cast to the dtype of one example's."""
    return nested(items) if isinstance(items, (list, tuple)) else np.array(items)


@batches(np.reshape, np.broadcast_to, arrays.expand)
def reshaped(f: Any, stacked: Any, x: Any, shape: Any) -> Any:
    first_only(stacked)
    shape = as_lengths(shape)
    if f is not np.reshape and np.ndim(x) > len(shape) + 1:
        raise NoShortcut
    return f(x if f is np.reshape else aligned(x, len(shape)), (len(x), *shape))


@batches(np.ndarray.ravel)
def ravel(f: Any, stacked: Any, x: Any) -> Any:
    return rows(x)


@batches(surgery.checked)
def checked(
    f: Any, stacked: Any, d: Any, shape: Any, what: Any, may_broadcast: Any, batch_axes: Any = 0
) -> Any:
    return f(d, shape, what, may_broadcast, batch_axes + 1)


@batches(arrays.unbroadcast)
def unbroadcast(f: Any, stacked: Any, d: Any, shape: Any) -> Any:
    extra = np.ndim(d) - 1 - len(tuple(shape))
    if extra < 0:
        raise NoShortcut
    return f(np.sum(d, shifted(None, extra + 1)) if extra else d, (len(d), *shape))


@batches(arrays.unreduce)
def unreduce(f: Any, stacked: Any, d: Any, shape: Any, axis: Any, keepdims: Any = False) -> Any:
    rank = len(tuple(shape))
    if axis is None or keepdims or not rank:
        return arrays.expand(aligned(d, rank), (len(d), *shape))
    return f(d, (len(d), *shape), shifted(axis, rank + 1))


@batches(np.transpose)
def transpose(f: Any, stacked: Any, x: Any, axes: Any = None) -> Any:
    if np.ndim(x) < 3:
        return x
    order = tuple(range(np.ndim(x) - 1, 0, -1)) if axes is None else shifted(tuple(axes), np.ndim(x))
    return f(x, (0, *order))


@batches(np.swapaxes, np.moveaxis)
def two_axes(f: Any, stacked: Any, x: Any, first: Any, second: Any) -> Any:
    return f(x, shifted(first, np.ndim(x)), shifted(second, np.ndim(x)))


@batches(np.expand_dims)
def expand_dims(f: Any, stacked: Any, x: Any, axis: Any) -> Any:
    return f(x, shifted(axis, np.ndim(x) + (len(axis) if isinstance(axis, tuple) else 1)))


@batches(np.concatenate)
def concatenate(f: Any, stacked: Any, items: Any, axis: Any = 0, *, dtype: Any = None) -> Any:
    if axis is None:
        return f([rows(item) for item in items], 1)
    return f(items, shifted(axis, np.ndim(items[0])))


@batches(np.stack)
def stack(f: Any, stacked: Any, items: Any, axis: Any = 0, *, dtype: Any = None) -> Any:
    return f(items, shifted(axis, np.ndim(items[0]) + 1))


@batches(np.hstack)
def hstack(f: Any, stacked: Any, items: Any) -> Any:
    return np.concatenate([aligned(item, 1) for item in items], 2 if np.ndim(items[0]) > 2 else 1)


@batches(np.vstack)
def vstack(f: Any, stacked: Any, items: Any) -> Any:
    return np.concatenate([aligned(item, 2) for item in items], 1)


@batches(np.column_stack)
def column_stack(f: Any, stacked: Any, items: Any) -> Any:
    return np.concatenate([item if np.ndim(item) > 2 else aligned(item, 1)[..., None] for item in items], 2)


# Along axes


@batches(np.fft.fftshift, np.fft.ifftshift)
def centred(f: Any, stacked: Any, x: Any, axes: Any = None) -> Any:
    return f(x, shifted(axes, np.ndim(x)))


@batches(
    np.sum, np.mean, np.prod, np.max, np.min, np.amax, np.amin, np.all, np.any, np.count_nonzero, np.flip
)
@batches(np.var, np.std, np.median, np.nanmean, np.nanmax, np.nanmin, np.nanvar, np.nanstd)
def over_axes(f: Any, stacked: Any, x: Any, axis: Any = None, *args: Any, **kwargs: Any) -> Any:
    first_only(stacked)
    return f(x, shifted(axis, np.ndim(x)), *args, **kwargs)


@batches(np.cumsum, np.cumprod, np.argmax, np.argmin)
def along_axis(f: Any, stacked: Any, x: Any, axis: Any = None, **kwargs: Any) -> Any:
    if axis is None and "keepdims" in kwargs:
        raise NoShortcut
    return f(rows(x), 1, **kwargs) if axis is None else f(x, shifted(axis, np.ndim(x)), **kwargs)


@batches(np.take_along_axis)
def take_along_axis(f: Any, stacked: Any, x: Any, indices: Any, axis: Any = -1) -> Any:
    if axis is None:
        raise NoShortcut
    x = x if stacked[0] else x[None]
    return f(x, indices if stacked[1] else indices[None], shifted(axis, np.ndim(x)))


@batches(np.tile)
def tile(f: Any, stacked: Any, x: Any, reps: Any) -> Any:
    first_only(stacked)
    reps = as_lengths(reps)
    return f(aligned(x, len(reps)), reps)


@batches(np.sort, np.argsort)
def along_last_axis(f: Any, stacked: Any, x: Any, axis: Any = -1, **kwargs: Any) -> Any:
    return f(rows(x), 1, **kwargs) if axis is None else f(x, shifted(axis, np.ndim(x)), **kwargs)


@batches(sequences.recur)
def recur(f: Any, stacked: Any, a: Any, b: Any, axis: Any, backwards: Any = False) -> Any:
    shape = np.shape(a) if stacked[0] else np.shape(b)
    return f(arrays.expand(a, shape), arrays.expand(b, shape), shifted(axis, len(shape)), backwards)


@batches(ranges.cumprod_derivative)
def cumprod_derivative(
    f: Any, stacked: Any, estimate: Any, seed: Any, a: Any, ans: Any, axis: Any, backwards: Any
) -> Any:
    if not stacked[0]:
        raise NoShortcut
    shape = np.shape(estimate)
    seed = None if seed is None else arrays.expand(seed, shape)
    a, ans = arrays.expand(a, shape), arrays.expand(ans, shape)
    return f(estimate, seed, a, ans, shifted(axis, len(shape)), backwards)


@batches(ranges.norm_divisor)
def norm_divisor(f: Any, stacked: Any, norm: Any, x: Any, axis: Any, *rest: Any) -> Any:
    if not (stacked[0] and stacked[1]) or True in stacked[2:4]:
        raise NoShortcut
    return f(norm, x, shifted(axis, np.ndim(x)), *rest)


@batches(np.roll, np.take, np.repeat, sequences.shift)
def rearranged(f: Any, stacked: Any, x: Any, how: Any, axis: Any = None, *args: Any) -> Any:
    first_only(stacked)
    if axis is not None:
        return f(x, how, shifted(axis, np.ndim(x)), *args)
    result = f(rows(x), how, 1)
    return np.reshape(result, np.shape(x)) if f is np.roll and np.ndim(x) != 2 else result


@batches(np.fft.fft, np.fft.ifft, np.fft.rfft, np.fft.irfft, np.fft.hfft, np.fft.ihfft)
def transform(f: Any, stacked: Any, x: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Any:
    first_only(stacked)
    return f(x, n, shifted(axis, np.ndim(x)), norm)


@batches(np.linalg.norm)
def norm(f: Any, stacked: Any, x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    first_only(stacked)
    if axis is None and ord is None and not keepdims:
        return f(rows(x), None, 1)
    return f(x, ord, shifted(axis, np.ndim(x)), keepdims)


# Matrices


@batches(np.matmul, operator.matmul, products.matrix_times, np.dot)
def product(f: Any, stacked: Any, a: Any, b: Any) -> Any:
    left, right = np.ndim(a) - stacked[0], np.ndim(b) - stacked[1]
    if min(left, right) == 0 or (f is np.dot and right > 2):
        raise NoShortcut
    f = operator.matmul if f is np.dot else f
    if not stacked[1] and right <= 2:  # the batch is more rows of one large product
        return f(a, b)
    if not stacked[0] and right == 1 and left <= 2:
        return f(b, np.transpose(a) if left == 2 else a)
    rank = max(left, right, 2)
    a, b = a[..., None, :] if left == 1 else a, b[..., None] if right == 1 else b
    result = f(aligned(a, rank) if stacked[0] else a, aligned(b, rank) if stacked[1] else b)
    if left == 1:
        return result[..., 0, 0] if right == 1 else result[..., 0, :]
    return result[..., 0] if right == 1 else result


@batches(np.vdot)
def vdot(f: Any, stacked: Any, a: Any, b: Any) -> Any:
    a, b = rows(a) if stacked[0] else np.ravel(a), rows(b) if stacked[1] else np.ravel(b)
    return product(operator.matmul, stacked, arrays.conjugate(a), b)


@batches(
    np.linalg.inv, np.linalg.det, np.linalg.slogdet, np.linalg.cholesky, np.linalg.eigh, np.linalg.eigvalsh
)
@batches(np.linalg.svd, np.linalg.qr, np.tril, np.triu, np.matrix_transpose)
def of_matrices(f: Any, stacked: Any, a: Any, *args: Any, **kwargs: Any) -> Any:
    first_only(stacked)
    if np.ndim(a) < 3:
        raise NoShortcut
    return f(a, *args, **kwargs)


@batches(np.linalg.solve)
def solve(f: Any, stacked: Any, a: Any, b: Any) -> Any:
    left, right = np.ndim(a) - stacked[0], np.ndim(b) - stacked[1]
    if left != 2 or not 0 < right <= 2:
        raise NoShortcut
    if not stacked[0] and right == 1:  # one factorisation serves them all
        return np.transpose(f(a, np.transpose(b)))
    return f(a, b) if right == 2 else f(a, b[..., None])[..., 0]


@batches(np.diagonal)
def diagonal(f: Any, stacked: Any, a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Any:
    first_only(stacked)
    return f(a, offset, shifted(axis1, np.ndim(a)), shifted(axis2, np.ndim(a)))


@batches(np.diag)
def diag(f: Any, stacked: Any, v: Any, k: Any = 0) -> Any:
    if np.ndim(v) == 3:
        return np.diagonal(v, k, 1, 2)
    if np.ndim(v) != 2 or k != 0:
        raise NoShortcut
    return np.where(np.eye(np.shape(v)[1], dtype=bool), v[:, None, :], 0)
