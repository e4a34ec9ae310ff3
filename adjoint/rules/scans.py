"""Running sums and products, differences and signals."""

from typing import Any

import numpy as np

from adjoint.errors import refuse
from adjoint.rules.arithmetic import nonzero, share
from adjoint.rules.reductions import along
from adjoint.rules.registry import available, composite, linear, methods, primitive
from adjoint.runtime.arrays import scatter
from adjoint.runtime.products import times
from adjoint.runtime.sequences import convolve_times, recur, shift
from adjoint.runtime.special import exp_share


def cut(a: Any, axis: Any, start: Any, stop: Any, step: Any = None) -> Any:
    return a[along(a, axis, slice(start, stop, step))]


def cumsum_transpose(d: Any, ans: Any, a: Any, axis: Any = None, dtype: Any = None) -> Any:
    if axis is None or np.ndim(a) == 0:
        return np.reshape(np.cumsum(d[::-1])[::-1], np.shape(a))
    return cut(np.cumsum(cut(d, axis, None, None, -1), axis), axis, None, None, -1)


def cumprod_vjp(d: Any, ans: Any, a: Any, axis: Any = None, dtype: Any = None) -> Any:
    if axis is None or np.ndim(a) == 0:
        return np.reshape(times(recur(np.ravel(a), d, 0, True), shift(ans, 1, 0, 1)), np.shape(a))
    return times(recur(a, d, axis, True), shift(ans, 1, axis, 1))


def cumprod_jvp(t: Any, ans: Any, a: Any, axis: Any = None, dtype: Any = None) -> Any:
    if axis is None or np.ndim(a) == 0:
        t, a, axis = np.ravel(t), np.ravel(a), 0
    return recur(a, times(t, shift(ans, 1, axis, 1)), axis)


linear(np.cumsum, cumsum_transpose)
primitive(np.cumprod, [cumprod_vjp], [cumprod_jvp])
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
)
primitive(
    np.logaddexp.accumulate,
    [lambda d, ans, array, axis=0: steps_vjp(d, logaddexp_steps(ans, array, axis), axis)],
    [lambda t, ans, array, axis=0: steps_jvp(t, logaddexp_steps(ans, array, axis), axis)],
)


@composite(np.diff)
def diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Any:
    if n == 0:
        return a
    if n < 0:
        raise ValueError(f"order must be non-negative but got {n!r}")
    a = np.asarray(a)
    if prepend is not None:
        a = np.concatenate([slab(prepend, a, axis) if np.ndim(prepend) == 0 else prepend, a], axis)
    if append is not None:
        a = np.concatenate([a, slab(append, a, axis) if np.ndim(append) == 0 else append], axis)
    for _ in range(n):
        a = cut(a, axis, 1, None) - cut(a, axis, None, -1)
    return a


@composite(np.ediff1d)
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    y = np.diff(np.ravel(ary))
    if to_begin is not None:
        y = np.concatenate([np.ravel(to_begin), y], dtype=y.dtype)
    if to_end is not None:
        y = np.concatenate([y, np.ravel(to_end)], dtype=y.dtype)
    return y


def gradient_along(f: Any, spacing: Any, axis: Any, edge_order: Any) -> Any:
    """The slopes of the parabolas through each three neighbours."""
    f = np.swapaxes(f, 0, axis)
    if len(f) <= edge_order:
        raise ValueError("Shape of array too small to calculate a numerical gradient.")
    if np.ndim(spacing) == 0 and edge_order == 1:
        pieces = [(f[1:2] - f[:1]) / spacing, (f[2:] - f[:-2]) / (2 * spacing), (f[-1:] - f[-2:-1]) / spacing]
    else:
        if np.ndim(spacing) > 0 and np.shape(spacing) != (len(f),):
            raise ValueError("when 1d, distances must match the length of the corresponding dimension")
        h = (
            np.diff(np.asarray(spacing) * 1.0)
            if np.ndim(spacing)
            else np.broadcast_to(spacing, (len(f) - 1,))
        )
        h = np.reshape(h, (len(f) - 1,) + (1,) * (np.ndim(f) - 1))
        slope = (f[1:] - f[:-1]) / h
        bend = (slope[1:] - slope[:-1]) / (h[1:] + h[:-1])
        first = slope[:1] if edge_order == 1 else slope[:1] - bend[:1] * h[:1]
        last = slope[-1:] if edge_order == 1 else slope[-1:] + bend[-1:] * h[-1:]
        pieces = [first, slope[:-1] + bend * h[:-1], last]
    return np.swapaxes(np.concatenate(pieces, dtype=np.result_type(f, 1.0)), 0, axis)


@composite(np.gradient)
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: Any = 1) -> Any:
    f = np.asarray(f)
    f = f if np.issubdtype(f.dtype, np.inexact) else np.asarray(f, float)
    axes = tuple(range(f.ndim)) if axis is None else tuple(axis) if np.ndim(axis) else (axis,)
    if len(varargs) == 0:
        varargs = (1.0,) * len(axes)
    elif len(varargs) == 1 and np.ndim(varargs[0]) == 0:
        varargs = varargs * len(axes)
    if len(varargs) != len(axes):
        raise TypeError("invalid number of arguments")
    if edge_order > 2:
        raise ValueError("'edge_order' greater than 2 not supported")
    slopes = [gradient_along(f, varargs[k], axes[k], edge_order) for k in range(len(axes))]
    return slopes[0] if len(axes) == 1 else tuple(slopes)


@composite(*available(np, "trapezoid trapz"))
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    y = np.asarray(y)
    if x is not None and np.ndim(x) == 1:
        dx = np.diff(x)[(slice(None),) + (None,) * (y.ndim - 1 - axis % y.ndim)]
    elif x is not None:
        dx = np.diff(x, axis=axis)
    return np.sum(dx * (cut(y, axis, 1, None) + cut(y, axis, None, -1)) / 2.0, axis)


@composite(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Any:
    """At a knot the slope is that of the segment to its right, and at the last knot that of the last."""
    x, xp = np.asarray(x, float), np.asarray(xp, float)
    fp = np.asarray(fp, complex if np.iscomplexobj(fp) else float)
    if xp.ndim != 1 or xp.shape != fp.shape or len(xp) == 0:
        raise ValueError("fp and xp must be 1-D sequences of the same length, and not empty")
    if period is not None:
        if period == 0:
            raise ValueError("period must be a non-zero value")
        period, left, right = abs(period), None, None
        x, xp = x % period, xp % period
        order = np.argsort(xp)
        xp, fp = xp[order], fp[order]
        xp, fp = (
            np.concatenate([xp[-1:] - period, xp, xp[:1] + period]),
            np.concatenate([fp[-1:], fp, fp[:1]]),
        )
    knot = np.maximum(np.searchsorted(xp, x, "right") - 1, 0)
    upper = np.minimum(knot + 1, len(xp) - 1)
    lower = np.maximum(upper - 1, 0)
    slope = (fp[upper] - fp[lower]) / nonzero(xp[upper] - xp[lower])
    below, above = x < xp[0], x > xp[-1]
    y = fp[knot] + times(slope, np.where(below | above, 0, x - xp[knot]))
    if left is not None:
        y = np.where(below, left, y)[()]
    if right is not None:
        y = np.where(above, right, y)[()]
    return y


def convolve_transpose(d: Any, a: Any, v: Any, mode: Any) -> Any:
    """The cotangent of `a`. Convolution commutes, so this serves both operands."""
    n, m, kernel = np.size(a), np.size(v), np.ravel(v)[::-1]
    if mode == "same":
        start = (min(n, m) - 1) // 2
        d = scatter(d, slice(start, start + max(n, m)), (n + m - 1,))
    elif mode != "full" and mode != "valid":
        refuse(f"the mode {mode!r} of a convolution is not supported", "say 'full', 'same' or 'valid'.")
    return np.reshape(
        convolve_times(d, kernel, "full" if mode == "valid" and n >= m else "valid"), np.shape(a)
    )


primitive(
    [np.convolve, convolve_times],
    [
        lambda d, ans, a, v, mode="full": convolve_transpose(d, a, v, mode),
        lambda d, ans, a, v, mode="full": convolve_transpose(d, v, a, mode),
    ],
    [
        lambda t, ans, a, v, mode="full": convolve_times(t, v, mode),
        lambda t, ans, a, v, mode="full": convolve_times(a, t, mode),
    ],
)


@composite(np.correlate)
def correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    a, v = np.asarray(a), np.conj(v) if np.iscomplexobj(v) else np.asarray(v)
    if mode != "valid" and mode != "full" and len(v) > len(a):  # NumPy swaps them, which moves the centre
        return np.convolve(a[::-1], v, mode)[::-1]
    return np.convolve(a, v[::-1], mode)


primitive(
    np.bincount,
    [None, lambda d, ans, x, weights=None, minlength=0: d[np.asarray(x, np.intp)]],
    [None, lambda t, ans, x, weights=None, minlength=0: np.bincount(x, t, minlength)],
)
