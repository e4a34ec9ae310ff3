"""The filters of scipy.ndimage that call a function on each window, or that multiply a spectrum."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from adjoint.ops.registry import composite, constant
from adjoint.ops.scipy.ndimage import delivered
from adjoint.ops.scipy.precision import agreeing, fixed, own_value


def window_members(shape: tuple[int, ...], options: dict[str, Any]) -> NDArray:
    """A row of flat indices for each window, from SciPy's own filter. Outside a constant border, they are -1."""
    rows: list[NDArray] = []

    def collect(window: NDArray) -> float:
        rows.append(window.astype(np.intp))
        return 0.0

    ndimage.generic_filter(np.arange(np.prod(shape), dtype=float).reshape(shape), collect, cval=-1, **options)
    return np.array(rows, np.intp)


constant(window_members, tie=None)


@composite(ndimage.generic_filter, writes=True)
def generic_filter(
    input: ArrayLike,
    function: Callable[..., Any],
    size: Any = None,
    footprint: Any = None,
    output: Any = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    extra_arguments: tuple[Any, ...] = (),
    extra_keywords: dict[str, Any] | None = None,
    **axes: Any,
) -> NDArray:
    image = np.asarray(input)
    members = window_members(
        image.shape, dict(size=size, footprint=footprint, mode=mode, origin=origin, **axes)
    )
    values = np.append(np.asarray(image, float), cval)
    results = [float(function(values[row], *extra_arguments, **(extra_keywords or {}))) for row in members]
    return delivered(np.reshape(np.array(results), image.shape), image, output)


def in_frequency(
    function: Callable[..., NDArray], response: Callable[[NDArray], NDArray]
) -> Callable[..., Any]:
    """`response` is the factor for one axis, as a function of the frequency times that axis's parameter."""

    def filtered(input: ArrayLike, parameter: ArrayLike, n: int, axis: int, output: Any) -> NDArray:
        result = spectrum = np.asarray(input)
        own, parameters = function(fixed(spectrum), fixed(parameter), n, axis), np.ravel(parameter)
        for k, length in enumerate(spectrum.shape):
            is_half = n >= 0 and k == axis % spectrum.ndim
            frequencies = np.arange(length) / n if is_half else np.fft.fftfreq(length)
            factor = response(frequencies * parameters[k % len(parameters)])
            result = result * np.reshape(factor, (-1, *[1] * (spectrum.ndim - k - 1)))
        result = np.asarray(result, own.dtype)
        return delivered(own_value(agreeing(own, result, spectrum), result), own, output)

    return filtered


shifted = in_frequency(ndimage.fourier_shift, lambda x: np.exp(-2j * np.pi * x))
blurred = in_frequency(ndimage.fourier_gaussian, lambda x: np.exp(-2 * (np.pi * x) ** 2))
averaged = in_frequency(ndimage.fourier_uniform, np.sinc)


@composite(ndimage.fourier_shift, writes=True)
def fourier_shift(
    input: ArrayLike, shift: ArrayLike, n: int = -1, axis: int = -1, output: Any = None
) -> NDArray:
    return shifted(input, shift, n, axis, output)


@composite(ndimage.fourier_gaussian, writes=True)
def fourier_gaussian(
    input: ArrayLike, sigma: ArrayLike, n: int = -1, axis: int = -1, output: Any = None
) -> NDArray:
    return blurred(input, sigma, n, axis, output)


@composite(ndimage.fourier_uniform, writes=True)
def fourier_uniform(
    input: ArrayLike, size: ArrayLike, n: int = -1, axis: int = -1, output: Any = None
) -> NDArray:
    return averaged(input, size, n, axis, output)
