"""scipy.signal."""

from typing import Any

import numpy as np
from scipy import signal

from adjoint.ops.registry import composite, linear, primitive
from adjoint.ops.traits import Trait
from adjoint.runtime.arrays import conjugate
from adjoint.runtime.products import times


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
primitive(
    signal.convolve2d,
    [
        lambda d, ans, in1, in2, mode="full": convolve_transpose(d, in1, in2, "auto"),
        lambda d, ans, in1, in2, mode="full": convolve_transpose(d, in2, in1, "auto"),
    ],
    [
        lambda t, ans, in1, in2, mode="full": signal.convolve2d(t, in2, mode),
        lambda t, ans, in1, in2, mode="full": signal.convolve2d(in1, t, mode),
    ],
    tie=None,
    traits=Trait.PLAIN,
    linear_in=({0}, {1}),
)


primitive(  # not a case of `convolve`, which may reject an axis of length 1 in the valid mode
    [signal.fftconvolve, signal.oaconvolve],
    [
        lambda d, ans, in1, in2, mode="full": convolve_transpose(d, in1, in2, "fft"),
        lambda d, ans, in1, in2, mode="full": convolve_transpose(d, in2, in1, "fft"),
    ],
    [
        lambda t, ans, in1, in2, mode="full": signal.fftconvolve(t, in2, mode),
        lambda t, ans, in1, in2, mode="full": signal.fftconvolve(in1, t, mode),
    ],
    tie=None,
    traits=Trait.PLAIN,
)


@composite(signal.correlate)
def correlate(in1: Any, in2: Any, mode: Any = "full", method: Any = "auto") -> Any:
    return signal.convolve(in1, conjugate(np.flip(in2)), mode, method)


@composite(signal.correlate2d)
def correlate2d(in1: Any, in2: Any, mode: Any = "full") -> Any:
    if mode == "same":  # for a kernel of even length, its centre is not that of `convolve2d`
        return np.flip(signal.convolve2d(np.flip(in1), conjugate(in2), mode))
    return signal.convolve2d(in1, conjugate(np.flip(in2)), mode)


def filter_transpose(b: Any, a: Any, d: Any, axis: Any) -> Any:
    """The same filter, run backwards in time."""
    return np.flip(signal.lfilter(b, a, np.flip(d, axis), axis), axis)


def taps_transpose(d: Any, taps: Any, a: Any, source: Any, axis: Any) -> Any:
    """The transpose of `lfilter(taps, a, source)` in `taps`, of which the kth delays the source by k."""
    late = np.moveaxis(filter_transpose(np.ones(1, d.dtype), a, d, axis), axis, 0)
    early = np.moveaxis(source, axis, 0)
    sums = [np.sum(times(late[k:], early[: max(len(early) - k, 0)])) for k in range(np.size(taps))]
    return np.reshape(np.array(sums), np.shape(taps))


# With `*` for convolution, a * y = b * x, and so a * dy = db * x + b * dx - da * y.
primitive(
    signal.lfilter,
    [
        lambda d, ans, b, a, x, axis=-1: taps_transpose(d, b, a, x, axis),
        lambda d, ans, b, a, x, axis=-1: -taps_transpose(d, a, a, ans, axis),
        lambda d, ans, b, a, x, axis=-1: filter_transpose(b, a, d, axis),
    ],
    [
        lambda t, ans, b, a, x, axis=-1: signal.lfilter(t, a, x, axis),
        lambda t, ans, b, a, x, axis=-1: -signal.lfilter(t, a, ans, axis),
        lambda t, ans, b, a, x, axis=-1: signal.lfilter(b, a, t, axis),
    ],
    tie=None,
    traits=Trait.PLAIN,
)

# An orthogonal projection is its own transpose.
linear(
    signal.detrend,
    lambda d, ans, data, axis=-1, type="linear", bp=0: signal.detrend(d, axis, type, bp),
    traits=Trait.PLAIN,
)
