"""Sums, means and extremes."""

from typing import Any

import numpy as np

from adjoint.rules.registry import linear, methods, primitive
from adjoint.runtime.arrays import unreduce
from adjoint.runtime.products import times


def count(a: Any, axis: Any) -> Any:
    """How many elements a reduction combines."""
    if axis is None:
        return np.size(a)
    total = 1
    for k in axis if isinstance(axis, tuple) else (axis,):
        total *= np.shape(a)[k]
    return total


def sum_transpose(d: Any, ans: Any, a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False) -> Any:
    return unreduce(d, np.shape(a), axis, keepdims)


def mean_transpose(d: Any, ans: Any, a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False) -> Any:
    return unreduce(d / count(a, axis), np.shape(a), axis, keepdims)


def shares(ans: Any, a: Any, axis: Any, keepdims: Any) -> Any:
    """Each element's share of an extreme. Ties share evenly."""
    wins = a == unreduce(ans, np.shape(a), axis, keepdims)
    return wins / np.sum(wins, axis, keepdims=True)


def extreme_vjp(d: Any, ans: Any, a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return times(unreduce(d, np.shape(a), axis, keepdims), shares(ans, a, axis, keepdims))


def extreme_jvp(t: Any, ans: Any, a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.sum(times(t, shares(ans, a, axis, keepdims)), axis, keepdims=keepdims)


linear(np.sum, sum_transpose)
linear(np.mean, mean_transpose)
primitive([np.max, np.min, np.amax, np.amin], [extreme_vjp], [extreme_jvp])
methods("sum", "mean", "max", "min")
