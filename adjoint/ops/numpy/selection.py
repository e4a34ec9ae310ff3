"""Choosing elements. The transforms themselves differentiate subscripts."""

import operator
from typing import Any

import numpy as np

from adjoint.ops import batching, type_rules
from adjoint.ops.batching import NoShortcut, first_only, shifted
from adjoint.ops.numpy.creation import common_type
from adjoint.ops.numpy.shape import along
from adjoint.ops.registry import composite, decline, linear, method, methods, primitive, without_rule
from adjoint.ops.ties import FIRST, ZERO_TEST
from adjoint.ops.traits import Trait
from adjoint.runtime.arrays import scatter, unbroadcast


def chosen(d: Any, ans: Any, condition: Any, x: Any = None, y: Any = None) -> Any:
    return np.where(condition, d, 0)


def not_chosen(d: Any, ans: Any, condition: Any, x: Any = None, y: Any = None) -> Any:
    return np.where(condition, 0, d)


def no_effect(d: Any, ans: Any, condition: Any, x: Any = None, y: Any = None) -> Any:
    return np.zeros_like(d)


def where_in_kernel(condition: Any) -> Any:
    return np.nonzero(condition)


primitive(
    np.where,
    [no_effect, chosen, not_chosen],
    [no_effect, chosen, not_chosen],
    broadcasts=True,
    tie=ZERO_TEST._replace(operands=FIRST),
    traits=Trait.STATIC_TYPE | Trait.FRESH | Trait.FIXED_JACOBIAN,
    linear_in=({1, 2},),
    type=type_rules.broadcasting,
    kernel=where_in_kernel,
)
without_rule(operator.getitem, traits=Trait.DENSE | Trait.LINEAR | Trait.KEEPS_SIGN | Trait.KEEPS_ZERO)


@composite(np.select, traits=Trait.TAKES_INTEGERS)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    if len(condlist) != len(choicelist):
        raise ValueError("list of cases must be same length as list of conditions")
    dtype = common_type(*choicelist, default)
    result = np.asarray(default, dtype)
    for k in range(len(condlist) - 1, -1, -1):  # the first condition that holds wins
        result = np.where(condlist[k], np.asarray(choicelist[k], dtype), result)
    return result


@composite(np.choose)
def choose(a: Any, choices: Any, *, mode: Any = "raise") -> Any:
    index = np.choose(a, np.arange(len(choices)), mode=mode)
    result = np.select([index == k for k in range(len(choices))], choices)
    return result if np.ndim(result) else result[()]


@method("choose")
def choose_by(a: Any, *choices: Any, **options: Any) -> Any:
    return np.choose(a, choices[0] if len(choices) == 1 else choices, **options)


def positions(a: Any) -> Any:
    """Each element's flat index. Rearranging this shows where a rearrangement of `a` took its elements."""
    return np.reshape(np.arange(np.size(a)), np.shape(a))


def put_back(d: Any, a: Any, index: Any, axis: Any) -> Any:
    """The transpose of taking `index` along an axis of `a`, or from all of it."""
    if axis is None or np.ndim(a) == 0:
        return np.reshape(scatter(np.ravel(d), np.ravel(index), (np.size(a),)), np.shape(a))
    return scatter(d, along(a, axis, index), np.shape(a))


def in_range(indices: Any, length: Any, mode: Any) -> Any:
    index = np.asarray(indices, np.intp)
    if mode == "wrap":
        return index % length
    return np.minimum(np.maximum(index, 0), length - 1) if mode == "clip" else index


def take_transpose(d: Any, ans: Any, a: Any, indices: Any, axis: Any = None, *, mode: Any = "raise") -> Any:
    length = np.size(a) if axis is None or np.ndim(a) == 0 else np.shape(a)[axis]
    return put_back(d, a, in_range(indices, length, mode), axis)


def take_along_axis_transpose(d: Any, ans: Any, arr: Any, indices: Any, axis: Any = -1) -> Any:
    return put_back(d, arr, np.take_along_axis(positions(arr), indices, axis), None)


def integers(x: Any) -> Any:
    x = np.asarray(x)
    if not np.issubdtype(x.dtype, np.integer):
        decline("integers are needed")
    return x


def take_in_kernel(a: Any, indices: Any, axis: Any = None, *, mode: Any = "raise") -> Any:
    a = np.ravel(a) if axis is None else np.asarray(a)
    k = 0 if axis is None else axis
    return a[along(a, k, in_range(integers(indices), a.shape[k], mode))]


def on_axis(x: Any, axis: int, rank: int) -> Any:
    return x[(None,) * axis + (slice(None),) + (None,) * (rank - 1 - axis)]


def take_along_axis_in_kernel(arr: Any, indices: Any, axis: Any = -1) -> Any:
    if axis is None:
        return np.ravel(arr)[indices]
    rank = np.ndim(arr)
    if np.ndim(indices) != rank:
        raise ValueError
    index = [indices if k == axis % rank else on_axis(np.arange(arr.shape[k]), k, rank) for k in range(rank)]
    return arr[tuple(index)]


def batched_take_along_axis(f: Any, stacked: Any, x: Any, indices: Any, axis: Any = -1) -> Any:
    if axis is None:
        raise NoShortcut
    x = x if stacked[0] else x[None]
    return f(x, indices if stacked[1] else indices[None], shifted(axis, np.ndim(x)))


linear(np.take, take_transpose, traits=Trait.PLAIN, batch=batching.rearranged, kernel=take_in_kernel)
linear(
    np.take_along_axis,
    take_along_axis_transpose,
    traits=Trait.PLAIN,
    batch=batched_take_along_axis,
    kernel=take_along_axis_in_kernel,
)


@composite(np.compress)
def compress(condition: Any, a: Any, axis: Any = None) -> Any:
    if np.ndim(condition) != 1:
        raise ValueError("condition must be a 1-d array")
    return np.take(a, np.flatnonzero(condition), axis)


@method("compress")
def compressed(a: Any, condition: Any, axis: Any = None, **options: Any) -> Any:
    return np.compress(condition, a, axis, **options)


@composite(np.extract)
def extract(condition: Any, arr: Any) -> Any:
    return np.take(arr, np.flatnonzero(condition))


def diagonal_transpose(d: Any, ans: Any, a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Any:
    k = np.arange(np.shape(d)[-1])
    shape = (*np.shape(d)[:-1], np.shape(a)[axis1], np.shape(a)[axis2])
    matrices = np.zeros(shape, np.result_type(d))
    matrices[..., k + max(-offset, 0), k + max(offset, 0)] = d
    return matrices if len(shape) == 2 and axis1 == 0 else np.moveaxis(matrices, (-2, -1), (axis1, axis2))


def diag_transpose(d: Any, ans: Any, v: Any, k: Any = 0) -> Any:
    return np.diag(d, k) if np.ndim(v) == 1 else diagonal_transpose(d, ans, v, k)


def batched_diagonal(f: Any, stacked: Any, a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Any:
    first_only(stacked)
    return f(a, offset, shifted(axis1, np.ndim(a)), shifted(axis2, np.ndim(a)))


def batched_diag(f: Any, stacked: Any, v: Any, k: Any = 0) -> Any:
    if np.ndim(v) == 3:
        return np.diagonal(v, k, 1, 2)
    if np.ndim(v) != 2 or k != 0:
        raise NoShortcut
    return np.where(np.eye(np.shape(v)[1], dtype=bool), v[:, None, :], 0)


linear(np.diagonal, diagonal_transpose, traits=Trait.STATIC | Trait.DENSE, batch=batched_diagonal)
linear(np.diag, diag_transpose, traits=Trait.STATIC | Trait.HAS_DEFAULTS, batch=batched_diag)
linear(
    np.diagflat,
    lambda d, ans, v, k=0: np.reshape(np.diag(d, k), np.shape(v)),
    traits=Trait.STATIC | Trait.FRESH,
)
# A vector is repeated as the rows of a matrix.
linear(
    np.tril,
    lambda d, ans, m, k=0: np.tril(d, k) if np.ndim(m) > 1 else unbroadcast(np.tril(d, k), np.shape(m)),
    traits=Trait.STATIC | Trait.FRESH | Trait.HAS_DEFAULTS,
    type=type_rules.shape_kept,
    batch=batching.of_matrices,
)
linear(
    np.triu,
    lambda d, ans, m, k=0: np.triu(d, k) if np.ndim(m) > 1 else unbroadcast(np.triu(d, k), np.shape(m)),
    traits=Trait.STATIC | Trait.FRESH | Trait.HAS_DEFAULTS,
    type=type_rules.shape_kept,
    batch=batching.of_matrices,
)
methods("take", "diagonal")
