"""scipy.ndimage: `map_coordinates`, and the transforms that are special cases of it."""

from typing import Any

import numpy as np
from scipy import ndimage

from adjoint.ops import type_rules
from adjoint.ops.numpy.shape import with_length
from adjoint.ops.registry import composite, linear
from adjoint.ops.scipy.ndimage import delivered, in_doubles, padded, per_axis
from adjoint.ops.scipy.precision import checked_value, library_value
from adjoint.ops.scipy.tables import tensor_product
from adjoint.ops.traits import Trait
from adjoint.runtime.special import frozen

MARGIN = 12
"""By which SciPy pads an image, in the modes for which it has no exact prefilter."""
REFLECTED = ("reflect", "grid-mirror")

# The prefilter, which turns samples into the coefficients of a spline


def prefiltered(x: Any, order: int, axis: int, mode: str, is_transposed: bool) -> Any:
    """Its matrix is symmetric, but for the mirror's ends, and for a slip in SciPy that shows on a short axis."""
    if not is_transposed:
        return ndimage.spline_filter1d(x, order, axis, x.dtype, mode)
    if (n := x.shape[axis]) < 32:
        matrix = ndimage.spline_filter1d(np.eye(n), order, 0, mode=mode)
        return np.moveaxis(np.moveaxis(x, axis, -1) @ matrix, -1, axis)
    ends = np.ones(n)
    ends[[0, -1]] = 1 if mode in (*REFLECTED, "nearest", "grid-wrap") else 2
    ends = ends.reshape(with_length((1,) * x.ndim, axis, -1))
    return ndimage.spline_filter1d(x * ends, order, axis, x.dtype, mode) / ends


linear(
    prefiltered,
    lambda d, ans, x, order, axis, mode, is_transposed: prefiltered(d, order, axis, mode, not is_transposed),
    traits=Trait.PLAIN,
    type=type_rules.shape_kept,
)


@composite(ndimage.spline_filter1d, writes=True)
def spline_filter1d(
    input: Any, order: Any = 3, axis: Any = -1, output: Any = np.float64, mode: Any = "mirror"
) -> Any:
    input = np.asarray(input)
    return delivered(prefiltered(in_doubles(input), order, axis, mode, False), input, output)


# Evaluating the spline


def pieces(order: int) -> np.ndarray:
    """The polynomials of a uniform B-spline, as a column of coefficients for each power, highest first."""
    t = np.polynomial.Polynomial([0, 1])
    splines: list[Any] = [t**0]
    for degree in range(1, order + 1):
        pairs: Any = enumerate(zip([0, *splines], [*splines, 0]))
        splines = [((t + degree - j) * a + (j + 1 - t) * b) / degree for j, (a, b) in pairs]
    return np.array([spline.coef[::-1] for spline in splines]).T[..., None]


PIECES = tuple(pieces(order) for order in range(6))


def folded(index: Any, n: Any, mode: Any) -> Any:
    if mode == "nearest" or mode == "grid-constant":
        return np.clip(index, 0, n - 1)
    if mode == "grid-wrap":
        return index % n
    period = 2 * n if mode in REFLECTED else max(2 * n - 2, 1)
    index = index % period
    return np.minimum(index, period - index - (mode in REFLECTED))


def footprint(x: Any, n: Any, order: Any, mode: Any) -> Any:
    """The weights of the coefficients around each coordinate, and their indices."""
    if mode == "wrap":  # the last sample stands on the first
        period = max(n - 1, 1)
        x = np.where(x < 0, period - -x % period, np.where(x > period, x % period, x))
    x = x if order % 2 else x + 0.5
    cell = np.floor(frozen(x) if order > 2 else x)  # from there on, pieces meet with two derivatives
    weights = np.ones(len(x)) * PIECES[order][0]
    for k in range(order):
        weights = weights * (x - cell) + PIECES[order][k + 1]
    return weights, folded(cell.astype(int) + (np.arange(order + 1)[:, None] - order // 2), n, mode)


def sampled(function: Any, input: Any, order: int, mode: str, cval: Any, prefilter: bool, *how: Any) -> Any:
    output = np.result_type(input, np.float64)
    return function(input, *how, output=output, order=order, mode=mode, cval=cval, prefilter=prefilter)


def covered(function: Any, input: Any, *how: Any) -> Any:
    """1 inside the image, and 0 outside. At its edge, that hangs on SciPy's own rounding."""
    return function(np.ones(input.shape), *how, order=0)


def resampled(function: Any, input: Any, points: Any, how: Any, output: Any, *options: Any) -> Any:
    """`function(input, *how)`, which reads the image at these points."""
    order, mode, cval, prefilter = options
    if order < 0 or order > 5:
        raise RuntimeError("spline order not supported")
    table, margin, is_inside = in_doubles(input), 0, True
    if prefilter and order > 1:
        if mode == "nearest" or mode == "grid-constant":
            table, margin = padded(table, [(MARGIN, MARGIN)] * input.ndim, mode, cval), MARGIN
        for axis in range(input.ndim):
            table = prefiltered(table, order, axis, mode, False)
    if mode == "grid-constant":
        table, margin = padded(table, [(1, 1)] * input.ndim, mode, cval), margin + 1
    if mode == "constant":
        is_inside = library_value(points[0], covered, function, input, *how) > 0.5
        points = np.where(is_inside, points, 0.5)
    axes = [footprint(np.ravel(points[k]) + margin, table.shape[k], order, mode) for k in range(input.ndim)]
    values = tensor_product(table, [weights for weights, _ in axes], [index for _, index in axes])
    values = np.reshape(values, points.shape[1:])
    values = np.where(is_inside, values, cval) if mode == "constant" else values
    return delivered(checked_value(values, table, sampled, function, input, *options, *how), input, output)


@composite(ndimage.map_coordinates, writes=True)
def map_coordinates(
    input: Any,
    coordinates: Any,
    output: Any = None,
    order: Any = 3,
    mode: Any = "constant",
    cval: Any = 0.0,
    prefilter: Any = True,
) -> Any:
    input, points = np.asarray(input), np.asarray(coordinates, np.float64)
    if input.ndim < 1 or points.ndim < 2 or len(points) != input.ndim:
        raise RuntimeError("invalid shape for coordinate array")
    return resampled(ndimage.map_coordinates, input, points, (points,), output, order, mode, cval, prefilter)


def by_axis(values: Any, points: Any) -> Any:
    return np.reshape(values, (-1,) + (1,) * (points.ndim - 1))


def vector(value: Any, input: Any) -> Any:
    return np.array(per_axis(value, input.ndim), np.float64)


@composite(ndimage.shift, writes=True)
def shift(
    input: Any,
    shift: Any,
    output: Any = None,
    order: Any = 3,
    mode: Any = "constant",
    cval: Any = 0.0,
    prefilter: Any = True,
) -> Any:
    input = np.asarray(input)
    grid, shift = np.indices(input.shape), vector(shift, input)
    return resampled(
        ndimage.shift, input, grid - by_axis(shift, grid), (shift,), output, order, mode, cval, prefilter
    )


@composite(ndimage.affine_transform, writes=True)
def affine_transform(
    input: Any,
    matrix: Any,
    offset: Any = 0.0,
    output_shape: Any = None,
    output: Any = None,
    order: Any = 3,
    mode: Any = "constant",
    cval: Any = 0.0,
    prefilter: Any = True,
) -> Any:
    input, matrix = np.asarray(input), np.asarray(matrix, np.float64)
    if output_shape is None:
        output_shape = output.shape if isinstance(output, np.ndarray) else input.shape
    grid, n = np.indices(output_shape), input.ndim
    if matrix.ndim == 2 and matrix.shape[1] == n + 1:  # homogeneous
        points = np.tensordot(matrix[:n, :n], grid, 1) + by_axis(matrix[:n, n], grid)
        how = matrix, np.zeros(n), output_shape
    else:
        how = matrix, vector(offset, input), output_shape
        points = np.tensordot(matrix if matrix.ndim == 2 else np.diag(matrix), grid, 1) + by_axis(
            how[1], grid
        )
    return resampled(ndimage.affine_transform, input, points, how, output, order, mode, cval, prefilter)


def zoomed(input: Any, factors: Any, grid_mode: bool, **options: Any) -> Any:
    return ndimage.zoom(input, factors, grid_mode=grid_mode, **options)


@composite(ndimage.zoom, writes=True)
def zoom(
    input: Any,
    zoom: Any,
    output: Any = None,
    order: Any = 3,
    mode: Any = "constant",
    cval: Any = 0.0,
    prefilter: Any = True,
    *,
    grid_mode: Any = False,
) -> Any:
    input = np.asarray(input)
    factors = vector(zoom, input)
    shape = tuple([round(input.shape[k] * float(factors[k])) for k in range(input.ndim)])
    grid, old, new = np.indices(shape), np.array(input.shape), np.array(shape)
    if grid_mode:
        points = (grid + 0.5) * by_axis(old / new, grid) - 0.5
    else:
        points = grid * by_axis((old - 1) / np.maximum(new - 1, 1), grid)
    return resampled(zoomed, input, points, (factors, grid_mode), output, order, mode, cval, prefilter)
