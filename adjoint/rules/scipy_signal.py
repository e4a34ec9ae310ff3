"""scipy.signal."""

from typing import Any

import numpy as np
from scipy import signal

from adjoint.rules.products import conjugate
from adjoint.rules.registry import composite, primitive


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
)


@composite(signal.fftconvolve, signal.oaconvolve)
def fftconvolve(in1: Any, in2: Any, mode: Any = "full") -> Any:
    return signal.convolve(in1, in2, mode, "fft")


@composite(signal.correlate)
def correlate(in1: Any, in2: Any, mode: Any = "full", method: Any = "auto") -> Any:
    return signal.convolve(in1, conjugate(np.flip(in2)), mode, method)


@composite(signal.correlate2d)
def correlate2d(in1: Any, in2: Any, mode: Any = "full") -> Any:
    if mode == "same":  # for a kernel of even length, its centre is not that of `convolve2d`
        return np.flip(signal.convolve2d(np.flip(in1), conjugate(in2), mode))
    return signal.convolve2d(in1, conjugate(np.flip(in2)), mode)
