"""Running sums, products and extremes."""

from typing import Any

import numpy as np

from adjoint.ops import batching, expansions
from adjoint.ops.numpy.piecewise import share
from adjoint.ops.numpy.shape import along
from adjoint.ops.registry import available, composite, linear, methods, primitive
from adjoint.ops.ties import Role, Site
from adjoint.ops.traits import Trait
from adjoint.runtime.products import times
from adjoint.runtime.ranges import cumprod_derivative
from adjoint.runtime.sequences import recur, shift
from adjoint.runtime.special import exp_share


def cut(a: Any, axis: Any, start: Any, stop: Any, step: Any = None) -> Any:
    """`a[start:stop:step]`, along one axis."""
    return a[along(a, axis, slice(start, stop, step))]


def cumsum_transpose(d: Any, ans: Any, a: Any, axis: Any = None, dtype: Any = None) -> Any:
    if axis is None or np.ndim(a) == 0:
        return np.reshape(np.cumsum(d[::-1])[::-1], np.shape(a))
    return cut(np.cumsum(cut(d, axis, None, None, -1), axis), axis, None, None, -1)


def cumprod_pullback(d: Any, ans: Any, a: Any, axis: Any) -> Any:
    return cumprod_derivative(times(recur(a, d, axis, True), shift(ans, 1, axis, 1)), d, a, ans, axis, True)


def cumprod_vjp(d: Any, ans: Any, a: Any, axis: Any = None, dtype: Any = None) -> Any:
    if axis is None or np.ndim(a) == 0:
        return np.reshape(cumprod_pullback(d, ans, np.ravel(a), 0), np.shape(a))
    return cumprod_pullback(d, ans, a, axis)


def cumprod_jvp(t: Any, ans: Any, a: Any, axis: Any = None, dtype: Any = None) -> Any:
    if axis is None or np.ndim(a) == 0:
        t, a, axis = np.ravel(t), np.ravel(a), 0
    return cumprod_derivative(recur(a, times(t, shift(ans, 1, axis, 1)), axis), t, a, ans, axis, False)


linear(
    np.cumsum,
    cumsum_transpose,
    traits=Trait.PLAIN | Trait.CALLS_METHOD,
    batch=batching.along_axis,
    series=expansions.SUM,
)
primitive(np.cumprod, [cumprod_vjp], [cumprod_jvp], tie=None, traits=Trait.PLAIN, batch=batching.along_axis)
methods("cumsum", "cumprod")


@composite(np.nancumsum)
def nancumsum(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    return np.cumsum(np.where(np.isnan(a), 0, a), axis, dtype)


@composite(np.nancumprod)
def nancumprod(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    return np.cumprod(np.where(np.isnan(a), 1, a), axis, dtype)


def slab(value: Any, a: Any, axis: Any) -> Any:
    """A scalar, repeated so that it can be joined to `a` along an axis."""
    shape = list(np.shape(a))
    shape[axis] = 1
    return np.broadcast_to(value, tuple(shape))


def only_axis(x: Any, axis: Any) -> Any:
    if axis is None and np.ndim(x) > 1:
        raise ValueError("For arrays which have more than one dimension ``axis`` argument is required.")
    return 0 if axis is None else axis


@composite(*available(np, "cumulative_sum"))
def cumulative_sum(x: Any, /, *, axis: Any = None, dtype: Any = None, include_initial: Any = False) -> Any:
    axis = only_axis(x, axis)
    y = np.cumsum(x, axis, dtype)
    return np.concatenate([slab(np.zeros((), y.dtype), y, axis), y], axis) if include_initial else y


@composite(*available(np, "cumulative_prod"))
def cumulative_prod(x: Any, /, *, axis: Any = None, dtype: Any = None, include_initial: Any = False) -> Any:
    axis = only_axis(x, axis)
    y = np.cumprod(x, axis, dtype)
    return np.concatenate([slab(np.ones((), y.dtype), y, axis), y], axis) if include_initial else y


@composite(np.add.accumulate)
def add_accumulate(array: Any, axis: Any = 0, dtype: Any = None) -> Any:
    return np.cumsum(array, axis, dtype)


@composite(np.multiply.accumulate)
def multiply_accumulate(array: Any, axis: Any = 0, dtype: Any = None) -> Any:
    return np.cumprod(array, axis, dtype)


@composite(np.subtract.accumulate)
def subtract_accumulate(array: Any, axis: Any = 0, dtype: Any = None) -> Any:
    a = np.asarray(array)
    return np.cumsum(np.concatenate([cut(a, axis, None, 1), -cut(a, axis, 1, None)], axis), axis, dtype)


def extreme_steps(ans: Any, a: Any, axis: Any) -> Any:
    """The partials of a running extreme, by the one before and by the new element."""
    before = shift(ans, 1, axis, np.nan)
    ties = a == before
    return share((ans == before) & ~ties, ties), share((ans == a) & ~ties, ties)


def logaddexp_steps(ans: Any, a: Any, axis: Any) -> Any:
    before = shift(ans, 1, axis, -np.inf)
    is_first = shift(np.zeros(np.shape(a), bool), 1, axis, True)
    return exp_share(before, a), np.where(is_first, 1, exp_share(a, before))


def steps_vjp(d: Any, steps: Any, axis: Any) -> Any:
    return times(recur(steps[0], d, axis, True), steps[1])


def steps_jvp(t: Any, steps: Any, axis: Any) -> Any:
    return recur(steps[0], times(t, steps[1]), axis)


primitive(
    [np.maximum.accumulate, np.minimum.accumulate, np.fmax.accumulate, np.fmin.accumulate],
    [lambda d, ans, array, axis=0: steps_vjp(d, extreme_steps(ans, array, axis), axis)],
    [lambda t, ans, array, axis=0: steps_jvp(t, extreme_steps(ans, array, axis), axis)],
    tie=Site(lambda ans, array, axis=0: array == shift(ans, 1, axis, np.nan), Role.KINK),
    traits=Trait.PLAIN,
)
primitive(
    np.logaddexp.accumulate,
    [lambda d, ans, array, axis=0: steps_vjp(d, logaddexp_steps(ans, array, axis), axis)],
    [lambda t, ans, array, axis=0: steps_jvp(t, logaddexp_steps(ans, array, axis), axis)],
    tie=None,
    traits=Trait.PLAIN,
)
