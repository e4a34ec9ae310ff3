"""scipy.fft. The Fourier transforms are NumPy's, so they ignore `workers` and `overwrite_x`."""

from typing import Any

import numpy as np
from scipy import fft

from adjoint.errors import refuse
from adjoint.ops.numpy.fft import fitted, passes
from adjoint.ops.numpy.shape import as_tuple, with_length
from adjoint.ops.registry import composite, constant, linear
from adjoint.ops.traits import Trait


def listed(x: Any) -> Any:
    """SciPy takes one length or axis in place of a sequence of them."""
    return None if x is None else as_tuple(x)


def like_numpy(name: str) -> None:
    transform = getattr(np.fft, name)

    @composite(getattr(fft, name))
    def along_one(
        x: Any,
        n: Any = None,
        axis: Any = -1,
        norm: Any = None,
        *,
        overwrite_x: Any = False,
        workers: Any = None,
    ) -> Any:
        return transform(x, n, axis, norm)


def like_numpy_over_axes(name: str) -> None:
    transform = getattr(np.fft, f"{name}n")

    @composite(getattr(fft, f"{name}2"))
    def along_two(
        x: Any,
        s: Any = None,
        axes: Any = (-2, -1),
        norm: Any = None,
        *,
        overwrite_x: Any = False,
        workers: Any = None,
    ) -> Any:
        return transform(x, listed(s), listed(axes), norm)

    @composite(getattr(fft, f"{name}n"))
    def along_all(
        x: Any,
        s: Any = None,
        axes: Any = None,
        norm: Any = None,
        *,
        overwrite_x: Any = False,
        workers: Any = None,
    ) -> Any:
        if axes is None and s is not None:  # NumPy warns of that
            axes = tuple(range(-len(listed(s)), 0))
        return transform(x, listed(s), listed(axes), norm)


for name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"):
    like_numpy(name)
for name in ("fft", "ifft", "rfft", "irfft"):
    like_numpy_over_axes(name)
constant(fft.next_fast_len, tie=None, traits=Trait.STATIC_TYPE | Trait.DENSE)


@composite(fft.fftshift)
def fftshift(x: Any, axes: Any = None) -> Any:
    return np.fft.fftshift(x, axes)


@composite(fft.ifftshift)
def ifftshift(x: Any, axes: Any = None) -> Any:
    return np.fft.ifftshift(x, axes)


@composite(fft.fftfreq)
def fftfreq(n: Any, d: Any = 1.0) -> Any:
    return np.fft.fftfreq(n, d)


@composite(fft.rfftfreq)
def rfftfreq(n: Any, d: Any = 1.0) -> Any:
    return np.fft.rfftfreq(n, d)


# Cosine and sine transforms. Types 2 and 3 are each other's transposes, and types 1 and 4 their own, except that
# a term at an end may count half as much as the others.


def end_weights(d: Any, axis: Any, is_cosine: bool, kind: Any) -> Any:
    """2 for each end that the forward transform of this type counts half in its input, and 1 elsewhere."""
    last = np.shape(d)[axis] - 1
    k = np.arange(last + 1)
    first_halved = is_cosine and kind in (1, 3)
    last_halved = kind == (1 if is_cosine else 3)
    weights = 1 + (((k == 0) & first_halved) | ((k == last) & last_halved))
    return np.reshape(
        np.asarray(weights, np.result_type(np.real(d))), with_length((1,) * np.ndim(d), axis, -1)
    )


def trigonometric(transform: Any, over_axes: Any, is_cosine: bool, is_inverse: bool) -> None:
    def transpose(
        d: Any,
        ans: Any,
        x: Any,
        type: Any = 2,
        n: Any = None,
        axis: Any = -1,
        norm: Any = None,
        *,
        workers: Any = None,
        orthogonalize: Any = None,
    ) -> Any:
        if orthogonalize is not None and np.iscomplexobj(x):  # SciPy then ignores it, against its own manual
            refuse(
                "`orthogonalize` is given with complex values",
                "transform the real and imaginary parts apart.",
            )
        other = 5 - type if type in (2, 3) else type
        if norm == "ortho" if orthogonalize is None else orthogonalize:
            return fitted(transform(d, other, None, axis, norm, orthogonalize=True), x, n, axis)
        d = d * end_weights(d, axis, is_cosine, type if is_inverse else other)
        d = transform(d, other, None, axis, norm, orthogonalize=False)
        return fitted(d / end_weights(d, axis, is_cosine, other if is_inverse else type), x, n, axis)

    linear(transform, transpose, traits=Trait.PLAIN)

    @composite(over_axes)
    def along_all(
        x: Any,
        type: Any = 2,
        s: Any = None,
        axes: Any = None,
        norm: Any = None,
        *,
        workers: Any = None,
        orthogonalize: Any = None,
    ) -> Any:
        for n, axis in passes(x, listed(s), listed(axes)):
            x = transform(x, type, n, axis, norm, workers=workers, orthogonalize=orthogonalize)
        return x


trigonometric(fft.dct, fft.dctn, True, False)
trigonometric(fft.idct, fft.idctn, True, True)
trigonometric(fft.dst, fft.dstn, False, False)
trigonometric(fft.idst, fft.idstn, False, True)
