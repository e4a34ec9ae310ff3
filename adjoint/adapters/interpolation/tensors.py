"""Tensor products of the splines in `splines`, in terms of functions that have rules."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from adjoint.adapters.interpolation import splines
from adjoint.ops.scipy.precision import checked_value
from adjoint.ops.scipy.tables import tensor_product

Arrays = Sequence[np.ndarray]


def coefficients(knots: Arrays, degrees: Sequence[int], grid: Arrays, table: np.ndarray) -> Any:
    for axis in range(len(grid)):
        rows = splines.interpolating(knots[axis], degrees[axis], grid[axis], np.moveaxis(table, axis, 0))
        table = np.moveaxis(rows, 0, axis)
    return table


def spline_at(knots: Arrays, c: np.ndarray, degrees: Sequence[int], at: Arrays, orders: Sequence[int]) -> Any:
    axes = [
        splines.basis(knots[k], degrees[k], at[k], orders[k], degrees[k] > orders[k] + 2)
        for k in range(len(knots))
    ]
    return tensor_product(c, [weights.T for weights, _ in axes], [index.T for _, index in axes])


def cell_of(x: np.ndarray, at: np.ndarray) -> tuple[Any, Any]:
    """Which cell each point is in, and how far along it."""
    k = np.clip(np.searchsorted(x, at, "right") - 1, 0, max(len(x) - 2, 0))
    after = np.minimum(k + 1, len(x) - 1)  # an axis may have one point
    return np.stack([k, after]), (at - x[k]) / np.where(after > k, x[after] - x[k], np.inf)


def linear_at(grid: Arrays, table: np.ndarray, at: np.ndarray) -> Any:
    cells = [cell_of(grid[k], at[k]) for k in range(len(grid))]
    return tensor_product(table, [np.stack([1 - t, t]) for _, t in cells], [ends for ends, _ in cells])


def nearest_at(grid: Arrays, table: np.ndarray, at: np.ndarray) -> Any:
    cells = [cell_of(grid[k], at[k]) for k in range(len(grid))]
    return table[tuple([np.where(t <= 0.5, ends[0], ends[1]) for ends, t in cells])]


def monotone_at(grid: Arrays, table: np.ndarray, at: np.ndarray) -> Any:
    """PCHIP is not linear in the values, so the order counts: the last axis first."""
    last = len(grid) - 1
    for k in range(last, -1, -1):
        x, y = grid[k], np.moveaxis(table, k + (k < last), 0)
        c, piece = splines.hermite(x, y, splines.monotone_slopes(x, y)), splines.piece_of(x, at[k])
        table = splines.horner(
            c[:, piece, np.arange(len(piece))] if k < last else c[:, piece], at[k] - x[piece]
        )
    return table


def stacked(xi: Any, rank: int) -> Any:
    """With the coordinates on the last axis."""
    if isinstance(xi, tuple) and len(xi) == 1:
        xi = xi[0]
    is_tuple = isinstance(xi, tuple)
    xi = np.asarray(np.stack(np.broadcast_arrays(*xi), -1) if is_tuple else xi, np.float64)
    return np.reshape(xi, (-1, rank)) if xi.ndim == 1 and not is_tuple else xi


def points_of(xi: Any, rank: int) -> Any:
    """A row for each coordinate."""
    return np.reshape(stacked(xi, rank), (-1, rank)).T


def filled(values: np.ndarray, grid: Arrays, at: np.ndarray, fill: ArrayLike) -> Any:
    is_outside = np.zeros(len(values), bool)
    for k in range(len(grid)):
        is_outside = is_outside | (at[k] < grid[k][0]) | (at[k] > grid[k][-1])
    return np.where(splines.along(is_outside, values), fill, values)


def clamped(at: ArrayLike, t: np.ndarray, k: int) -> Any:
    return np.clip(np.ravel(np.asarray(at, np.float64)), t[k], t[-k - 1])


def surface_at(
    tck: Arrays, degrees: Sequence[int], x: ArrayLike, y: ArrayLike, orders: Sequence[int], is_grid: bool
) -> Any:
    """FITPACK does not extrapolate: it takes the nearest point of the edge."""
    (tx, ty, c), (kx, ky) = tck, degrees
    c = np.reshape(c, (len(tx) - kx - 1, len(ty) - ky - 1))
    if is_grid:
        rows = spline_at((tx,), c, (kx,), (clamped(x, tx, kx),), orders[:1])
        return spline_at((ty,), rows.T, (ky,), (clamped(y, ty, ky),), orders[1:]).T
    x, y = np.broadcast_arrays(x, y)
    return np.reshape(
        spline_at((tx, ty), c, degrees, (clamped(x, tx, kx), clamped(y, ty, ky)), orders), x.shape
    )


def bounded_knots(x: np.ndarray, k: int, ends: list[float]) -> Any:
    """An end that is NaN is that of x."""
    t = splines.knots(x, k)
    given = np.concatenate(
        [np.full(k + 1, ends[0]), np.full(len(x) - k - 1, np.nan), np.full(k + 1, ends[1])]
    )
    return np.where(np.isnan(given), t, given)


# Whole calls, for the specialiser


def call_linear(own: Any, grid: Arrays, table: np.ndarray, fill: ArrayLike | None, xi: Any) -> Any:
    at = points_of(xi, len(grid))
    values = linear_at(grid, table, at)
    values = values if fill is None else filled(values, grid, at, fill)
    shape = (*stacked(xi, len(grid)).shape[:-1], *table.shape[len(grid) :])
    return np.asarray(checked_value(np.reshape(values, shape), table, own, xi))


def call_curve(own: Any, t: np.ndarray, c: np.ndarray, k: int, x: np.ndarray | float) -> Any:
    return np.asarray(checked_value(splines.de_boor(t, c, k, x, 0), c, own, x))


def call_surface(
    own: Any, tck: Arrays, degrees: Sequence[int], is_grid: bool, x: ArrayLike, y: ArrayLike
) -> Any:
    values = surface_at(tck, degrees, x, y, (0, 0), is_grid)
    return np.asarray(checked_value(values, tck[2], own, x, y, 0, 0, is_grid))
