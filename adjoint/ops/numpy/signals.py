"""Sampled functions: differences, integrals, interpolation and convolution."""

from typing import Any

import numpy as np

from adjoint.errors import refuse
from adjoint.ops.numpy.arithmetic import nonzero
from adjoint.ops.numpy.scans import cut, slab
from adjoint.ops.registry import available, composite, constant, decline, like, primitive
from adjoint.ops.traits import Trait
from adjoint.runtime.arrays import scatter
from adjoint.runtime.products import times
from adjoint.runtime.sequences import convolve_times, knot_before


@composite(np.diff, traits=Trait.TAKES_INTEGERS | Trait.STATIC_SHAPE | Trait.DENSE)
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


@composite(np.gradient, traits=Trait.TAKES_INTEGERS)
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


constant(knot_before, tie=None, traits=Trait.STATIC_TYPE | Trait.DENSE)


@composite(np.interp, traits=Trait.TAKES_INTEGERS)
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
    below, above = x < xp[0], x > xp[-1]  # if the knots fall, both hold, and NumPy tests `above` first
    knot = knot_before(np.searchsorted(xp, x, "right") - 1, xp, x)
    knot = np.where(above, len(xp) - 1, np.maximum(knot, 0) * ~below)
    upper = np.minimum(knot + 1, len(xp) - 1)
    lower = np.maximum(upper - 1, 0)
    slope = (fp[upper] - fp[lower]) / nonzero(xp[upper] - xp[lower])
    y = fp[knot] + times(slope, np.where(below | above, 0, x - xp[knot]))
    y = y + np.where(np.isnan(x) & (len(xp) > 1), np.nan, 0.0)  # a slope of zero would hide it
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
    is_full = mode == "valid" and n >= m  # two calls, since a mode must be known while compiling
    share = convolve_times(d, kernel, "full") if is_full else convolve_times(d, kernel, "valid")
    return np.reshape(share, np.shape(a))


def convolution(a: Any, v: Any, mode: Any, product: Any) -> Any:
    """Adds up shifted multiples of the longer operand, since that inner loop can be vectorised."""
    dtype = np.result_type(np.asarray(a), np.asarray(v))
    a, v = np.atleast_1d(np.asarray(a, dtype)), np.atleast_1d(np.asarray(v, dtype))
    if mode not in ("full", "same", "valid"):
        decline("the mode is abbreviated")
    longer, shorter = (a, v) if len(a) >= len(v) else (v, a)
    n, m = len(longer), len(shorter)
    if m == 0:
        raise ValueError
    start = 0 if mode == "full" else (m - 1) // 2 if mode == "same" else m - 1
    count = n + m - 1 if mode == "full" else n if mode == "same" else n - m + 1
    result = np.zeros(count, dtype)
    for j in range(m):
        factor, shift = shorter[j], start - j
        low, high = max(-shift, 0), min(count, n - shift)
        result[low:high] += product(factor, longer[low + shift : high + shift])
    return result


def convolve_in_kernel(a: Any, v: Any, mode: Any = "full") -> Any:
    return convolution(a, v, mode, np.multiply)


def convolve_times_in_kernel(a: Any, v: Any, mode: Any = "full") -> Any:
    return convolution(a, v, mode, times)


primitive(
    np.convolve,
    [
        lambda d, ans, a, v, mode="full": convolve_transpose(d, a, v, mode),
        lambda d, ans, a, v, mode="full": convolve_transpose(d, v, a, mode),
    ],
    [
        lambda t, ans, a, v, mode="full": convolve_times(t, v, mode),
        lambda t, ans, a, v, mode="full": convolve_times(a, t, mode),
    ],
    tie=None,
    traits=Trait.PLAIN,
    linear_in=({0}, {1}),
    kernel=convolve_in_kernel,
)
like(np.convolve, convolve_times, kernel=convolve_times_in_kernel)


@composite(np.correlate, traits=Trait.TAKES_INTEGERS)
def correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    a, v = np.asarray(a), np.conj(v) if np.iscomplexobj(v) else np.asarray(v)
    if mode != "valid" and mode != "full" and len(v) > len(a):  # NumPy swaps them, which moves the centre
        return np.convolve(a[::-1], v, mode)[::-1]
    return np.convolve(a, v[::-1], mode)
