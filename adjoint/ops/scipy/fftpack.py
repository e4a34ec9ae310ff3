"""scipy.fftpack, in terms of scipy.fft."""

from typing import Any

import numpy as np
from scipy import fft, fftpack

from adjoint.ops import type_rules
from adjoint.ops.numpy.fft import fitted
from adjoint.ops.numpy.shape import with_length
from adjoint.ops.registry import available, composite, linear
from adjoint.ops.scipy.fft import listed
from adjoint.ops.traits import Trait


def checked_shape(x: Any, shape: Any, axes: Any) -> Any:
    if shape is not None and axes is None and len(listed(shape)) != np.ndim(x):
        raise ValueError("when given, axes and shape arguments have to be of the same length")
    return shape


def fourier(name: str) -> None:
    along_one, over_axes = getattr(fft, name), getattr(fft, f"{name}n")

    @composite(getattr(fftpack, name))
    def one(x: Any, n: Any = None, axis: Any = -1, overwrite_x: Any = False) -> Any:
        return along_one(x, n, axis)

    @composite(getattr(fftpack, f"{name}2"))
    def two(x: Any, shape: Any = None, axes: Any = (-2, -1), overwrite_x: Any = False) -> Any:
        return over_axes(x, checked_shape(x, shape, axes), axes)

    @composite(getattr(fftpack, f"{name}n"))
    def every(x: Any, shape: Any = None, axes: Any = None, overwrite_x: Any = False) -> Any:
        return over_axes(x, checked_shape(x, shape, axes), axes)


def trigonometric(name: str, is_inverse: bool) -> None:
    """An inverse is the transform of the other type, which is not normalised."""
    along_one, over_axes = getattr(fft, name), getattr(fft, f"{name}n")
    name = "i" * is_inverse + name

    @composite(getattr(fftpack, name))
    def one(
        x: Any, type: Any = 2, n: Any = None, axis: Any = -1, norm: Any = None, overwrite_x: Any = False
    ) -> Any:
        return along_one(x, 5 - type if is_inverse and type in (2, 3) else type, n, axis, norm)

    @composite(getattr(fftpack, f"{name}n"))
    def every(
        x: Any, type: Any = 2, shape: Any = None, axes: Any = None, norm: Any = None, overwrite_x: Any = False
    ) -> Any:
        kind = 5 - type if is_inverse and type in (2, 3) else type
        return over_axes(x, kind, checked_shape(x, shape, axes), axes, norm)


fourier("fft")
fourier("ifft")
for is_inverse in (False, True):
    trigonometric("dct", is_inverse)
    trigonometric("dst", is_inverse)

# The real transform packs real and imaginary parts in turn. Its rows are orthogonal, so its inverse is its
# transpose but for their lengths.


def squared_lengths(d: Any, axis: Any) -> Any:
    n = np.shape(d)[axis]
    k = np.arange(n)
    lengths = np.where((k == 0) | ((k == n - 1) & (n % 2 == 0)), n, n / 2)
    return np.reshape(np.asarray(lengths, np.result_type(d)), with_length((1,) * np.ndim(d), axis, -1))


def rfft_transpose(d: Any, ans: Any, x: Any, n: Any = None, axis: Any = -1) -> Any:
    return fitted(fftpack.irfft(d * squared_lengths(d, axis), None, axis), x, n, axis)


def irfft_transpose(d: Any, ans: Any, x: Any, n: Any = None, axis: Any = -1) -> Any:
    return fitted(fftpack.rfft(d, None, axis) / squared_lengths(d, axis), x, n, axis)


linear(fftpack.rfft, rfft_transpose, traits=Trait.PLAIN)
linear(fftpack.irfft, irfft_transpose, traits=Trait.PLAIN)


def circulant(operator: Any) -> None:
    """A pseudo-differential operator is a circular convolution, so its transpose is its mirror image."""

    def transpose(d: Any, ans: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
        return np.flip(operator(np.flip(d), *args, **kwargs))

    linear(operator, transpose, traits=Trait.STATIC | Trait.DENSE, type=type_rules.shape_kept)


for operator in available(
    fftpack, "diff hilbert ihilbert tilbert itilbert cs_diff sc_diff ss_diff cc_diff shift"
):
    circulant(operator)
