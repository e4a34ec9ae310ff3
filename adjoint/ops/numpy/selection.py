"""Choosing elements. Subscripts themselves belong to the language, not to this table."""

from typing import Any

import numpy as np

from adjoint.ops.numpy.creation import common_type
from adjoint.ops.numpy.shape import along
from adjoint.ops.registry import composite, linear, method, methods, primitive
from adjoint.runtime.arrays import scatter, unbroadcast


def chosen(d: Any, ans: Any, condition: Any, x: Any = None, y: Any = None) -> Any:
    return np.where(condition, d, 0)


def not_chosen(d: Any, ans: Any, condition: Any, x: Any = None, y: Any = None) -> Any:
    return np.where(condition, 0, d)


def no_effect(d: Any, ans: Any, condition: Any, x: Any = None, y: Any = None) -> Any:
    return np.zeros_like(d)


primitive(np.where, [no_effect, chosen, not_chosen], [no_effect, chosen, not_chosen], broadcasts=True)


@composite(np.select)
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


linear(np.take, take_transpose)
linear(np.take_along_axis, take_along_axis_transpose)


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


linear(np.diagonal, diagonal_transpose, view=True)
linear(np.diag, diag_transpose, view=True)
linear(np.diagflat, lambda d, ans, v, k=0: np.reshape(np.diag(d, k), np.shape(v)))
# A vector is repeated as the rows of a matrix.
linear(
    np.tril,
    lambda d, ans, m, k=0: np.tril(d, k) if np.ndim(m) > 1 else unbroadcast(np.tril(d, k), np.shape(m)),
)
linear(
    np.triu,
    lambda d, ans, m, k=0: np.triu(d, k) if np.ndim(m) > 1 else unbroadcast(np.triu(d, k), np.shape(m)),
)
methods("take", "diagonal")
