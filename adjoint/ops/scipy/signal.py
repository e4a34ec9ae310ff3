"""scipy.signal."""

from typing import Any

import numpy as np
from scipy import signal

from adjoint.errors import refuse
from adjoint.ops.numpy.shape import as_tuple
from adjoint.ops.registry import composite, linear, primitive
from adjoint.ops.traits import Trait
from adjoint.ops.type_rules import Outcome
from adjoint.runtime.arrays import conjugate, unbroadcast
from adjoint.runtime.products import times
from adjoint.runtime.special import frozen


def convolve_transpose(d: Any, x: Any, other: Any, method: Any) -> Any:
    """Every mode keeps the centre of the full convolution, so `d` is padded back to that."""
    if np.ndim(x) == 0:
        return d * other
    cut = [np.shape(x)[k] + np.shape(other)[k] - 1 - np.shape(d)[k] for k in range(np.ndim(x))]
    full = np.pad(d, [(n // 2, n - n // 2) for n in cut])
    return signal.convolve(full, np.flip(other), "valid", method)


primitive(
    signal.convolve,
    [
        lambda d, ans, in1, in2, mode="full", method="auto": convolve_transpose(d, in1, in2, method),
        lambda d, ans, in1, in2, mode="full", method="auto": convolve_transpose(d, in2, in1, method),
    ],
    [
        lambda t, ans, in1, in2, mode="full", method="auto": signal.convolve(t, in2, mode, method),
        lambda t, ans, in1, in2, mode="full", method="auto": signal.convolve(in1, t, mode, method),
    ],
    tie=None,
    traits=Trait.PLAIN,
    linear_in=({0}, {1}),
)


def fft_transpose(d: Any, x: Any, other: Any, axes: Any) -> Any:
    """The axes that are not convolved are broadcast."""
    if axes is None:
        return convolve_transpose(d, x, other, "fft")
    chosen = [k % x.ndim for k in as_tuple(axes)]
    whole = [n + m - 1 if k in chosen else max(n, m) for k, (n, m) in enumerate(zip(x.shape, other.shape))]
    full = np.pad(d, [((n - m) // 2, (n - m + 1) // 2) for n, m in zip(whole, d.shape)])
    return unbroadcast(signal.fftconvolve(full, np.flip(other, axes), "valid", axes), x.shape)


primitive(  # not a case of `convolve`, which may reject an axis of length 1 in the valid mode
    [signal.fftconvolve, signal.oaconvolve],
    [
        lambda d, ans, in1, in2, mode="full", axes=None: fft_transpose(d, in1, in2, axes),
        lambda d, ans, in1, in2, mode="full", axes=None: fft_transpose(d, in2, in1, axes),
    ],
    [
        lambda t, ans, in1, in2, mode="full", axes=None: signal.fftconvolve(t, in2, mode, axes),
        lambda t, ans, in1, in2, mode="full", axes=None: signal.fftconvolve(in1, t, mode, axes),
    ],
    tie=None,
    traits=Trait.PLAIN,
)


def convolved2d(x: Any, kernel: Any, mode: Any) -> Any:
    """With zeros beyond the edges."""
    return signal.convolve2d(x, kernel, mode)


primitive(
    convolved2d,
    [
        lambda d, ans, x, kernel, mode: convolve_transpose(d, x, kernel, "auto"),
        lambda d, ans, x, kernel, mode: convolve_transpose(d, kernel, x, "auto"),
    ],
    [
        lambda t, ans, x, kernel, mode: convolved2d(t, kernel, mode),
        lambda t, ans, x, kernel, mode: convolved2d(x, t, mode),
    ],
    tie=None,
    traits=Trait.PLAIN,
    linear_in=({0}, {1}),
)
BOUNDARIES: dict[str, Any] = {
    "wrap": "wrap",
    "circular": "wrap",
    "symm": "symmetric",
    "symmetric": "symmetric",
}


@composite(signal.convolve2d)
def convolve2d(in1: Any, in2: Any, mode: Any = "full", boundary: Any = "fill", fillvalue: Any = 0) -> Any:
    is_filled = boundary in ("fill", "pad")
    if not is_filled and boundary not in BOUNDARIES:
        raise ValueError("Acceptable boundary flags are 'fill', 'circular' (or 'wrap'), and 'symmetric'.")
    if mode not in ("full", "same") or (is_filled and isinstance(fillvalue, int) and fillvalue == 0):
        return convolved2d(in1, in2, mode)
    margins = [(m - 1, m - 1) if mode == "full" else (m // 2, (m - 1) // 2) for m in np.shape(in2)]
    if is_filled:
        x = np.pad(np.asarray(in1, np.result_type(in1, in2)), margins, constant_values=fillvalue)
    else:
        x = np.pad(in1, margins, BOUNDARIES[boundary])
    return convolved2d(x, in2, "valid")


@composite(signal.correlate)
def correlate(in1: Any, in2: Any, mode: Any = "full", method: Any = "auto") -> Any:
    return signal.convolve(in1, conjugate(np.flip(in2)), mode, method)


@composite(signal.correlate2d)
def correlate2d(in1: Any, in2: Any, mode: Any = "full", boundary: Any = "fill", fillvalue: Any = 0) -> Any:
    if mode == "same":  # for a kernel of even length, its centre is not that of `convolve2d`
        return np.flip(signal.convolve2d(np.flip(in1), conjugate(in2), mode, boundary, fillvalue))
    return signal.convolve2d(in1, conjugate(np.flip(in2)), mode, boundary, fillvalue)


# Recursive filters


def filtered(b: Any, a: Any, x: Any, axis: Any) -> Any:
    """The y for which a * y = b * x, with `*` for convolution."""
    return signal.lfilter(b, a, x, axis)


def filtered_from(b: Any, a: Any, x: Any, start: Any, axis: Any) -> Any:
    """The y for which a * y = b * x + start. x has the dtype of y."""
    return signal.lfilter(b, a, x, axis, start / np.ravel(a)[0])[0]


def filter_transpose(b: Any, a: Any, d: Any, axis: Any) -> Any:
    """The same filter, run backwards in time."""
    return np.flip(filtered(b, a, np.flip(d, axis), axis), axis)


def taps_transpose(d: Any, taps: Any, a: Any, source: Any, axis: Any) -> Any:
    """The transpose of `filtered(taps, a, source)` in `taps`, of which the kth delays the source by k."""
    late = np.moveaxis(filter_transpose(np.ones(1, d.dtype), a, d, axis), axis, 0)
    early = np.moveaxis(source, axis, 0)
    sums = [np.sum(times(late[k:], early[: max(len(early) - k, 0)])) for k in range(np.size(taps))]
    return np.reshape(np.array(sums), np.shape(taps))


def stretch(x: Any, first: Any, count: Any, axis: Any) -> Any:
    """`count` samples from the `first`, with zeros past the end."""
    part = np.moveaxis(x, axis, 0)[first : first + count]
    zeros = np.zeros((count - len(part), *part.shape[1:]), part.dtype)
    return np.moveaxis(np.concatenate([part, zeros]), 0, axis)


# In both, a * dy = db * x + b * dx - da * y + dstart.
primitive(
    filtered,
    [
        lambda d, ans, b, a, x, axis: taps_transpose(d, b, a, x, axis),
        lambda d, ans, b, a, x, axis: -taps_transpose(d, a, a, ans, axis),
        lambda d, ans, b, a, x, axis: filter_transpose(b, a, d, axis),
    ],
    [
        lambda t, ans, b, a, x, axis: filtered(t, a, x, axis),
        lambda t, ans, b, a, x, axis: -filtered(t, a, ans, axis),
        lambda t, ans, b, a, x, axis: filtered(b, a, t, axis),
    ],
    tie=None,
    traits=Trait.PLAIN,
)
primitive(
    filtered_from,
    [
        lambda d, ans, b, a, x, start, axis: taps_transpose(d, b, a, x, axis),
        lambda d, ans, b, a, x, start, axis: -taps_transpose(d, a, a, ans, axis),
        lambda d, ans, b, a, x, start, axis: filter_transpose(b, a, d, axis),
        lambda d, ans, b, a, x, start, axis: stretch(
            filter_transpose(np.ones(1, d.dtype), a, d, axis), 0, start.shape[axis], axis
        ),
    ],
    [
        lambda t, ans, b, a, x, start, axis: filtered(t, a, x, axis),
        lambda t, ans, b, a, x, start, axis: -filtered(t, a, ans, axis),
        lambda t, ans, b, a, x, start, axis: filtered(b, a, t, axis),
        lambda t, ans, b, a, x, start, axis: filtered(
            np.ones(1, ans.dtype), a, stretch(t, 0, x.shape[axis], axis), axis
        ),
    ],
    tie=None,
    traits=Trait.STATIC | Trait.FRESH,
    type=lambda trial, args, kwargs: Outcome(args[2].type, False),
)


def overhang(taps: Any, x: Any, order: Any, axis: Any) -> Any:
    """The `order` samples of `taps * x` that lie past the end of x."""
    n = x.shape[axis]
    last = min(n, order)
    padded = stretch(x, n - last, last + order + 1, axis)
    return stretch(filtered(taps, np.array([1, 0], taps.dtype), padded, axis), last, order, axis)


@composite(signal.lfilter)
def lfilter(b: Any, a: Any, x: Any, axis: Any = -1, zi: Any = None) -> Any:
    if zi is None:
        return filtered(b, a, x, axis)
    b, a, x, zi = np.atleast_1d(b), np.atleast_1d(a), np.asarray(x), np.asarray(zi)
    if zi.ndim != x.ndim or zi.shape[axis] != max(len(a), len(b)) - 1:
        raise ValueError("Unexpected shape for zi")
    order, shape = zi.shape[axis], list(x.shape)
    shape[axis] = order
    start = np.broadcast_to(zi * a[0], shape)
    x = np.asarray(x, np.result_type(b, a, x, start / a[0]))
    y = filtered_from(b, a, x, start, axis)
    # The final state is what the next samples would still have to balance.
    rest = stretch(start, x.shape[axis], order, axis) + overhang(b, x, order, axis)
    return y, np.asarray((rest - overhang(a, y, order, axis)) / a[0], y.dtype)


@composite(signal.sosfilt)
def sosfilt(sos: Any, x: Any, axis: Any = -1, zi: Any = None) -> Any:
    sos, y, states = np.atleast_2d(sos), np.asarray(x), []
    if sos.ndim != 2 or sos.shape[1] != 6 or np.any(frozen(sos)[:, 3] != 1):
        raise ValueError("sos array must be shape (n_sections, 6), and sos[:, 3] should be all ones")
    shape = list(y.shape)
    shape[axis] = 2
    if zi is not None and np.shape(zi) != (len(sos), *shape):
        raise ValueError("Invalid zi shape")
    for k in range(len(sos)):
        b, a = sos[k, :3], np.concatenate([np.ones(1, sos.dtype), sos[k, 4:]])  # SciPy never reads the one
        if zi is None:
            y = filtered(b, a, y, axis)
        else:
            y, state = lfilter(b, a, y, axis, zi[k])
            states.append(state)
    return y if zi is None else (y, np.stack(states))


# Changing the rate


def resampled(h: Any, x: Any, up: Any, down: Any, axis: Any) -> Any:
    """The mth sample is the sum over n of x[n] * h[m * down - n * up]."""
    return signal.upfirdn(h, x, up, down, axis)


def spaced(x: Any, step: Any, axis: Any) -> Any:
    return resampled(np.ones(1, x.dtype), x, step, 1, axis)


def rate_by_taps(d: Any, ans: Any, h: Any, x: Any, up: Any, down: Any, axis: Any) -> Any:
    late = spaced(d, down, axis)
    early = stretch(spaced(x, up, axis), 0, late.shape[axis], axis)
    return taps_transpose(late, h, np.array([1, 0], d.dtype), early, axis)


def rate_by_signal(d: Any, ans: Any, h: Any, x: Any, up: Any, down: Any, axis: Any) -> Any:
    """The reversed filter is delayed to a whole number of the samples of x."""
    delay = (1 - len(h)) % up
    back = resampled(np.pad(h[::-1], (delay, 0)), d, down, up, axis)
    return stretch(back, (len(h) - 1 + delay) // up, x.shape[axis], axis)


primitive(
    resampled,
    [rate_by_taps, rate_by_signal],
    [
        lambda t, ans, h, x, up, down, axis: resampled(t, x, up, down, axis),
        lambda t, ans, h, x, up, down, axis: resampled(h, t, up, down, axis),
    ],
    tie=None,
    traits=Trait.STATIC | Trait.FRESH,
    linear_in=({0}, {1}),
)


@composite(signal.upfirdn)
def upfirdn(
    h: Any, x: Any, up: Any = 1, down: Any = 1, axis: Any = -1, mode: Any = "constant", cval: Any = 0
) -> Any:
    if mode != "constant" or not isinstance(cval, int) or cval != 0:
        refuse("the rule for `upfirdn` extends a signal only with zeros", "extend it with `np.pad` first.")
    return resampled(h, x, int(up), int(down), axis)


@composite(signal.medfilt2d)
def medfilt2d(input: Any, kernel_size: Any = 3) -> Any:
    return signal.medfilt(input, kernel_size)


# An orthogonal projection is its own transpose.
linear(
    signal.detrend,
    lambda d, ans, data, axis=-1, type="linear", bp=0: signal.detrend(d, axis, type, bp),
    traits=Trait.PLAIN,
)
