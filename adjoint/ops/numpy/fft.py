"""Fourier transforms. Their matrices are symmetric, so the plain transpose runs in the same direction."""

from typing import Any

import numpy as np

from adjoint.ops.batching import first_only, shifted
from adjoint.ops.numpy.shape import along, with_length
from adjoint.ops.registry import composite, linear
from adjoint.ops.traits import Trait


def fitted(d: Any, a: Any, n: Any, axis: Any) -> Any:
    """Undoes the cropping or padding that brought `a` to the length of the transform."""
    if n is None:
        return d
    length = np.shape(a)[axis]
    kept = d[along(d, axis, slice(None, length))]
    missing = with_length(np.shape(d), axis, length - np.shape(kept)[axis])
    return np.concatenate([kept, np.zeros(missing, np.result_type(d))], axis)


def multiplicity(d: Any, n: Any, axis: Any) -> Any:
    """How many of the n frequencies each term of a half spectrum stands for."""
    k = np.arange(n // 2 + 1)
    counts = np.asarray(2 - (2 * k % n == 0), np.result_type(np.real(d)))
    return np.reshape(counts, with_length((1,) * np.ndim(d), axis, -1))


def fft_transpose(d: Any, ans: Any, a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Any:
    return fitted(np.fft.fft(d, None, axis, norm), a, n, axis)


def ifft_transpose(d: Any, ans: Any, a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Any:
    return fitted(np.fft.ifft(d, None, axis, norm), a, n, axis)


def rfft_transpose(d: Any, ans: Any, a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Any:
    length = np.shape(a)[axis] if n is None else n
    return fitted(np.fft.hfft(d / multiplicity(d, length, axis), length, axis, norm), a, n, axis)


def ihfft_transpose(d: Any, ans: Any, a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Any:
    length = np.shape(a)[axis] if n is None else n
    return fitted(np.fft.irfft(d / multiplicity(d, length, axis), length, axis, norm), a, n, axis)


def irfft_transpose(d: Any, ans: Any, a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Any:
    return fitted(np.fft.ihfft(d, None, axis, norm) * multiplicity(d, np.shape(d)[axis], axis), a, n, axis)


def hfft_transpose(d: Any, ans: Any, a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Any:
    return fitted(np.fft.rfft(d, None, axis, norm) * multiplicity(d, np.shape(d)[axis], axis), a, n, axis)


def batched_transform(f: Any, stacked: Any, x: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Any:
    first_only(stacked)
    return f(x, n, shifted(axis, np.ndim(x)), norm)


def batched_shift(f: Any, stacked: Any, x: Any, axes: Any = None) -> Any:
    return f(x, shifted(axes, np.ndim(x)))


linear(np.fft.fft, fft_transpose, traits=Trait.PLAIN, batch=batched_transform)
linear(np.fft.ifft, ifft_transpose, traits=Trait.PLAIN, batch=batched_transform)
linear(np.fft.rfft, rfft_transpose, traits=Trait.PLAIN, batch=batched_transform)
linear(np.fft.ihfft, ihfft_transpose, traits=Trait.PLAIN, batch=batched_transform)
linear(np.fft.irfft, irfft_transpose, traits=Trait.PLAIN, batch=batched_transform)
linear(np.fft.hfft, hfft_transpose, traits=Trait.PLAIN, batch=batched_transform)
linear(
    np.fft.fftshift,
    lambda d, ans, x, axes=None: np.fft.ifftshift(d, axes),
    traits=Trait.PLAIN,
    batch=batched_shift,
)
linear(
    np.fft.ifftshift,
    lambda d, ans, x, axes=None: np.fft.fftshift(d, axes),
    traits=Trait.PLAIN,
    batch=batched_shift,
)


def passes(a: Any, s: Any, axes: Any) -> Any:
    """The length and the axis of each one-dimensional transform."""
    if axes is None:
        axes = range(-(np.ndim(a) if s is None else len(s)), 0)
    if s is None:
        return [(None, axis) for axis in axes]
    if len(s) != len(axes):
        raise ValueError("Shape and axes have different lengths.")
    return [(np.shape(a)[axis] if n == -1 else n, axis) for n, axis in zip(s, axes)]


@composite(np.fft.fftn)
def fftn(a: Any, s: Any = None, axes: Any = None, norm: Any = None) -> Any:
    for n, axis in passes(a, s, axes)[::-1]:
        a = np.fft.fft(a, n, axis, norm)
    return a


@composite(np.fft.ifftn)
def ifftn(a: Any, s: Any = None, axes: Any = None, norm: Any = None) -> Any:
    for n, axis in passes(a, s, axes)[::-1]:
        a = np.fft.ifft(a, n, axis, norm)
    return a


@composite(np.fft.rfftn)
def rfftn(a: Any, s: Any = None, axes: Any = None, norm: Any = None) -> Any:
    steps = passes(a, s, axes)
    a = np.fft.rfft(a, steps[-1][0], steps[-1][1], norm)
    for n, axis in steps[:-1][::-1]:
        a = np.fft.fft(a, n, axis, norm)
    return a


@composite(np.fft.irfftn)
def irfftn(a: Any, s: Any = None, axes: Any = None, norm: Any = None) -> Any:
    steps = passes(a, s, axes)
    for n, axis in steps[:-1]:
        a = np.fft.ifft(a, n, axis, norm)
    return np.fft.irfft(a, steps[-1][0], steps[-1][1], norm)


@composite(np.fft.fft2)
def fft2(a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Any:
    return fftn(a, s, axes, norm)


@composite(np.fft.ifft2)
def ifft2(a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Any:
    return ifftn(a, s, axes, norm)


@composite(np.fft.rfft2)
def rfft2(a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Any:
    return rfftn(a, s, axes, norm)


@composite(np.fft.irfft2)
def irfft2(a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Any:
    return irfftn(a, s, axes, norm)
