"""The linear filters of scipy.ndimage. As in SciPy, they sum in float64 and return the input's dtype."""

from typing import Any

import numpy as np
from scipy import ndimage

from adjoint.errors import refuse
from adjoint.ops.numpy.shape import as_tuple
from adjoint.ops.registry import composite, primitive
from adjoint.ops.scipy.precision import checked_value
from adjoint.ops.traits import Trait
from adjoint.runtime.arrays import conjugate
from adjoint.runtime.products import times
from adjoint.runtime.special import frozen

PAD_MODES: dict[str, Any] = {
    "reflect": "symmetric",
    "grid-mirror": "symmetric",
    "mirror": "reflect",
    "nearest": "edge",
    "wrap": "wrap",
    "grid-wrap": "wrap",
}
"""What `np.pad` calls each boundary mode."""


def extended(x: Any, before: Any, after: Any, mode: Any, cval: Any) -> Any:
    """`x` with margins on its last axis."""
    if mode == "constant" or mode == "grid-constant":
        rows = x.shape[:-1]
        return np.concatenate([cval * np.ones((*rows, before)), x, cval * np.ones((*rows, after))], -1)
    if mode not in PAD_MODES:
        raise RuntimeError("boundary mode not supported")
    return np.take(x, np.pad(np.arange(x.shape[-1]), (before, after), PAD_MODES[mode]), -1)


def padded(x: Any, margins: Any, mode: Any, cval: Any) -> Any:
    """With margins on every axis."""
    for before, after in margins:
        x = extended(np.moveaxis(x, 0, -1), before, after, mode, cval)
    return x


def in_doubles(x: Any) -> Any:
    return np.asarray(x, np.result_type(x, np.float64))


def delivered(result: Any, input: Any, output: Any) -> Any:
    """`output` is an array to fill, a dtype, or None for the dtype of the input."""
    dtype = (
        output.dtype
        if isinstance(output, np.ndarray)
        else np.dtype(input.dtype if output is None else output)
    )
    if np.iscomplexobj(result) and dtype.kind != "c":
        if output is not None:
            refuse("a complex filter is given a real `output`", "leave `output` out.")
        dtype = np.result_type(dtype, np.complex64)
    if dtype.kind not in "fc":
        refuse("this filter rounds its result to integers", "convert its input to floats.")
    if not isinstance(output, np.ndarray):
        return np.array(result, dtype, order="C")
    if output.shape != result.shape:
        raise RuntimeError("output shape not correct")
    output[...] = result
    return output


def filtered(input: Any, kernel: Any, before: Any, axis: Any, output: Any, mode: Any, cval: Any) -> Any:
    """The convolution with a kernel that reaches `before` samples back."""
    input = np.asarray(input)
    if kernel.ndim != 1 or len(kernel) == 0:
        raise RuntimeError("no filter weights given")
    if before < 0 or before >= len(kernel):
        raise ValueError("invalid origin")
    if input.size == 0:
        return delivered(input, input, output)
    rows = extended(np.moveaxis(input, axis, -1), before, len(kernel) - 1 - before, mode, cval)
    # The margins keep the rows apart, so one convolution serves them all.
    flat = np.convolve(np.ravel(rows), in_doubles(kernel))
    result = np.reshape(flat[len(kernel) - 1 :], rows.shape)[..., : input.shape[axis]]
    return delivered(np.moveaxis(result, -1, axis), input, output)


@composite(ndimage.convolve1d, writes=True)
def convolve1d(
    input: Any,
    weights: Any,
    axis: Any = -1,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
) -> Any:
    return filtered(
        input, np.asarray(weights), (np.size(weights) - 1) // 2 - origin, axis, output, mode, cval
    )


@composite(ndimage.correlate1d, writes=True)
def correlate1d(
    input: Any,
    weights: Any,
    axis: Any = -1,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
) -> Any:
    kernel = conjugate(np.flip(np.asarray(weights)))
    return filtered(input, kernel, np.size(weights) // 2 + origin, axis, output, mode, cval)


@composite(ndimage.uniform_filter1d, writes=True)
def uniform_filter1d(
    input: Any,
    size: Any,
    axis: Any = -1,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
) -> Any:
    if size < 1:
        raise RuntimeError("incorrect filter size")
    return filtered(input, np.ones(size) / size, size // 2 + origin, axis, output, mode, cval)


def gaussian(sigma: Any, order: Any, radius: Any) -> Any:
    """A derivative of the bell, by the recurrence of the Hermite polynomials."""
    x, variance = np.arange(-radius, radius + 1), sigma * sigma
    bell = np.exp(-0.5 / variance * x**2)
    previous, current = np.zeros(len(x)), bell / np.sum(bell)
    for k in range(order):
        previous, current = current, -(x * current + k * previous) / variance
    return current


@composite(ndimage.gaussian_filter1d, writes=True)
def gaussian_filter1d(
    input: Any,
    sigma: Any,
    axis: Any = -1,
    order: Any = 0,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    truncate: Any = 4.0,
    *,
    radius: Any = None,
) -> Any:
    reach = int(truncate * float(sigma) + 0.5) if radius is None else radius
    if not isinstance(reach, (int, np.integer)) or reach < 0:
        raise ValueError("Radius must be a nonnegative integer.")
    if order < 0:
        raise ValueError("order must be non-negative")
    return filtered(input, gaussian(float(sigma), order, reach), reach, axis, output, mode, cval)


def per_axis(value: Any, count: Any) -> Any:
    if not isinstance(value, (list, tuple)) and np.ndim(value) == 0:
        return [value] * count
    if len(value) != count:
        raise RuntimeError("sequence argument must have length equal to input rank")
    return value


@composite(ndimage.gaussian_filter, writes=True)
def gaussian_filter(
    input: Any,
    sigma: Any,
    order: Any = 0,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    truncate: Any = 4.0,
    *,
    radius: Any = None,
    axes: Any = None,
) -> Any:
    input = np.asarray(input)
    chosen = np.arange(input.ndim) if axes is None else np.arange(input.ndim)[np.array(axes, int, ndmin=1)]
    n = len(chosen)
    if len(np.unique(chosen)) != n:
        raise ValueError("axes must be unique")
    sigmas, orders, modes, radii = (
        per_axis(sigma, n),
        per_axis(order, n),
        per_axis(mode, n),
        per_axis(radius, n),
    )
    result = input
    for k in range(n):
        if sigmas[k] > 1e-15:
            result = gaussian_filter1d(
                result,
                sigmas[k],
                int(chosen[k]),
                orders[k],
                output,
                modes[k],
                cval,
                truncate,
                radius=radii[k],
            )
    return delivered(result, input, output)


# Kernels of several axes


def slid(x: Any, weights: Any) -> Any:
    """The correlation where the weights lie within x. It loops over the weights or the result, whichever is smaller."""
    shape = tuple(n - m + 1 for n, m in zip(x.shape, weights.shape))
    result = np.zeros(shape, np.result_type(x, weights))
    is_short = weights.size <= result.size
    for corner in np.ndindex(weights.shape if is_short else shape):
        window = x[tuple(slice(k, k + n) for k, n in zip(corner, shape if is_short else weights.shape))]
        if not is_short:
            result[corner] = np.sum(times(window, weights))
        elif weights[corner] != 0:
            result += times(window, weights[corner])
    return result


def slid_transpose(d: Any, ans: Any, x: Any, weights: Any) -> Any:
    return slid(np.pad(d, [(m - 1, m - 1) for m in weights.shape]), np.flip(weights))


primitive(
    slid,
    [slid_transpose, lambda d, ans, x, weights: slid(x, d)],
    [lambda t, ans, x, weights: slid(t, weights), lambda t, ans, x, weights: slid(x, t)],
    tie=None,
    traits=Trait.STATIC | Trait.FRESH,
    linear_in=({0}, {1}),
)


def over_axes(function: Any, is_convolution: bool) -> None:
    @composite(function, writes=True)
    def definition(
        input: Any,
        weights: Any,
        output: Any = None,
        mode: Any = "reflect",
        cval: Any = 0.0,
        origin: Any = 0,
        *,
        axes: Any = None,
    ) -> Any:
        input, weights = np.asarray(input), in_doubles(np.asarray(weights))
        axes = list(range(input.ndim)) if axes is None else [k % input.ndim for k in as_tuple(axes)]
        if weights.ndim != len(axes) or weights.size == 0:
            raise RuntimeError("filter weights array has incorrect shape.")
        weights = np.expand_dims(weights, tuple([k for k in range(input.ndim) if k not in axes]))
        origins, margins = [0] * input.ndim, []
        for k, offset in zip(sorted(axes) if len(axes) == input.ndim else axes, per_axis(origin, len(axes))):
            origins[k] = offset
        for m, offset in zip(weights.shape, origins):
            before = (m - 1) // 2 - offset if is_convolution else m // 2 + offset
            if before < 0 or before >= m:
                raise ValueError("Invalid origin")
            margins.append((before, m - 1 - before))
        if input.size == 0:
            return delivered(input, input, output)
        source = padded(in_doubles(input), margins, mode, cval)
        result = slid(source, np.flip(weights) if is_convolution else conjugate(weights))
        terms = np.max(np.abs(frozen(weights))) * frozen(source)
        arguments = input, weights, result.dtype, mode, cval, tuple(origins)
        return delivered(checked_value(result, terms, function, *arguments), input, output)


over_axes(ndimage.correlate, False)
over_axes(ndimage.convolve, True)
