"""Tables on a rectangular grid: `RegularGridInterpolator`, `interpn`, and the splines of two variables.

The value is SciPy's own. The derivative is that of a tensor product of the splines in `splines`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import interpolate

from adjoint.adapters.common import checked_against, varies
from adjoint.adapters.interpolation import splines
from adjoint.adapters.interpolation.operations import defines, floats, size_of
from adjoint.dynamic.calls import Calls
from adjoint.ops.scipy.precision import own_value
from adjoint.ops.scipy.tables import tensor_product

DEGREES = {"linear": 1, "slinear": 1, "cubic": 3, "quintic": 5}
SOLVED = ("slinear", "cubic", "quintic")
"""The methods for which SciPy solves for coefficients, by iteration unless it is given a solver."""
FOLLOWED = "_followed_spline"
"""The attribute in which an interpolator keeps its spline's knots and coefficients, with their derivatives."""
Arrays = Sequence[np.ndarray]


def as_scipys(
    calls: Calls, values: np.ndarray, real: np.ndarray, name: str, table: ArrayLike, gain: float = 1
) -> Any:
    """`gain` is by how much a derivative of the spline may exceed the table."""
    if np.shape(values) != real.shape or not np.allclose(values, real, 1e-10, 0):
        values = calls.apply(np.where, np.isnan(real), np.nan, values)
        checked_against(calls, values, real, name, gain * size_of(table))
    return calls.apply(np.asarray, calls.apply(own_value, real, values))


def gain_of(knots: Arrays, orders: Sequence[int]) -> float:
    return float(np.prod([size_of(1.0, t, order) for t, order in zip(knots, orders) if order]))


# Formulas


def coefficients(knots: Arrays, degrees: Sequence[int], grid: Arrays, table: np.ndarray) -> Any:
    for axis in range(len(grid)):
        rows = splines.interpolating(knots[axis], degrees[axis], grid[axis], np.moveaxis(table, axis, 0))
        table = np.moveaxis(rows, 0, axis)
    return table


def spline_at(knots: Arrays, c: np.ndarray, degrees: Sequence[int], at: Arrays, orders: Sequence[int]) -> Any:
    axes = [splines.basis(knots[k], degrees[k], at[k], orders[k]) for k in range(len(knots))]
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


def points_of(xi: Any, rank: int) -> Any:
    """A row for each coordinate."""
    if isinstance(xi, tuple) and len(xi) == 1:
        xi = xi[0]
    if isinstance(xi, tuple):
        xi = np.stack(np.broadcast_arrays(*xi), -1)
    return np.reshape(np.asarray(xi, np.float64), (-1, rank)).T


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
        rows = splines.b_spline(tx, c, kx, clamped(x, tx, kx), orders[0])
        return splines.b_spline(ty, rows.T, ky, clamped(y, ty, ky), orders[1]).T
    x, y = np.broadcast_arrays(x, y)
    return np.reshape(
        spline_at((tx, ty), c, degrees, (clamped(x, tx, kx), clamped(y, ty, ky)), orders), x.shape
    )


# RegularGridInterpolator and interpn


def stored(self: interpolate.RegularGridInterpolator, name: str) -> str:
    """SciPy 1.17 has made these attributes private."""
    return name if name in vars(self) else f"_{name}"


def fitted(calls: Calls, grid: Arrays, table: np.ndarray, degree: int) -> tuple[Arrays, Any]:
    knots = tuple(calls.apply(splines.knots, x, degree) for x in grid)
    return knots, calls.apply(coefficients, knots, (degree,) * len(grid), grid, floats(calls, table))


def solved(calls: Calls, spline: Any, grid: Arrays, table: np.ndarray) -> tuple[Arrays, Any]:
    """SciPy's coefficients, with the derivative of the exact ones."""
    if not varies(calls, grid, table):
        return tuple(spline.t), spline.c
    knots, c = fitted(calls, grid, table, int(spline.k[0]))
    if not np.max(np.abs(c - spline.c), initial=0) <= 1e-3 * size_of(c):
        cause = "the iterative solver of `RegularGridInterpolator` has not found the spline of these values"
        calls.refuse(cause, "pass `solver=scipy.sparse.linalg.spsolve`.")
    return knots, calls.apply(own_value, spline.c, c)


@defines("RegularGridInterpolator.__init__")
def make_table(
    calls: Calls, _: None, self: Any, points: Sequence[ArrayLike], values: ArrayLike, **__: object
) -> None:
    flipped, grid = self._descending_dimensions, list(self.grid)
    for k, x in enumerate(calls.iterable(points)):
        if varies(calls, x) and not varies(calls, grid[k]):
            grid[k] = floats(calls, calls.apply(np.flip, x) if k in flipped else x)
    setattr(self, stored(self, "grid"), tuple(grid))
    if varies(calls, values) and not varies(calls, self.values):
        setattr(self, stored(self, "values"), calls.apply(np.flip, calls.apply(np.array, values), flipped))
    if self.method in SOLVED:
        setattr(self, FOLLOWED, solved(calls, self._spline, self.grid, self.values))


@defines("RegularGridInterpolator.__call__")
def look_up(
    calls: Calls, real: np.ndarray, self: Any, xi: Any, method: str | None, nu: ArrayLike | None
) -> Any:
    grid, table, method = self.grid, self.values, method or self.method
    at = calls.apply(points_of, xi, len(grid))
    orders = tuple(np.broadcast_to(0 if nu is None else nu, len(grid)).tolist())
    if formula := {"linear": linear_at, "nearest": nearest_at, "pchip": monotone_at}.get(method):
        values = calls.apply(formula, grid, table, at)
    else:
        degree = DEGREES[method.removesuffix("_legacy")]
        if method not in SOLVED:
            knots, c = fitted(calls, grid, table, degree)
        elif method != self.method:
            knots, c = solved(calls, self._construct_spline(method), grid, table)
        else:
            knots, c = getattr(self, FOLLOWED, (tuple(self._spline.t), self._spline.c))
        values = calls.apply(spline_at, knots, c, (degree,) * len(grid), at, orders)
    if not self.bounds_error and self.fill_value is not None:
        values = calls.apply(filled, values, grid, at, self.fill_value)
    values = calls.apply(np.reshape, values, real.shape)
    return as_scipys(calls, values, real, "RegularGridInterpolator", table, gain_of(grid, orders))


@defines("interpn")
def interpn(
    calls: Calls, real: np.ndarray, points: Any, values: ArrayLike, xi: Any, method: str, **options: Any
) -> Any:
    if method != "splinef2d":
        table = calls.apply(interpolate.RegularGridInterpolator, points, values, method, **options)
        return look_up(calls, real, table, xi, None, None)
    grid, at = [floats(calls, x) for x in calls.iterable(points)], calls.apply(points_of, xi, 2)
    surface = calls.apply(interpolate.RectBivariateSpline, *grid, values)
    result = calls.apply(surface_at, surface.tck, surface.degrees, *calls.iterable(at), (0, 0), False)
    if not options["bounds_error"]:
        result = calls.apply(filled, result, grid, at, options["fill_value"])
    return as_scipys(calls, calls.apply(np.reshape, result, real.shape), real, "interpn", values)


# The splines of FITPACK


@defines("RectBivariateSpline.__init__")
def make_surface(
    calls: Calls, _: None, self: Any, x: ArrayLike, y: ArrayLike, z: ArrayLike, **given: Any
) -> None:
    if given["s"] != 0 or varies(calls, given["bbox"]):
        cause = "a `RectBivariateSpline` of differentiated values is smoothed, or has a differentiated `bbox`"
        calls.refuse(cause, "pass `s=0`, and smooth the values first.")
    grid = tuple(calls.apply(np.ravel, floats(calls, axis)) for axis in (x, y))
    ends = np.reshape(np.array(given["bbox"], float), (2, 2)).tolist()
    knots = tuple(calls.apply(bounded_knots, *axis) for axis in zip(grid, self.degrees, ends))
    c = calls.apply(np.ravel, calls.apply(coefficients, knots, self.degrees, grid, floats(calls, z)))
    self.tck = tuple(
        as_scipys(calls, ours, real, "RectBivariateSpline", real) for ours, real in zip((*knots, c), self.tck)
    )


def bounded_knots(x: np.ndarray, k: int, ends: list[float]) -> Any:
    """An end that is NaN is that of x."""
    t = splines.knots(x, k)
    given = np.concatenate(
        [np.full(k + 1, ends[0]), np.full(len(x) - k - 1, np.nan), np.full(k + 1, ends[1])]
    )
    return np.where(np.isnan(given), t, given)


@defines("_BivariateSplineBase.__call__")
def evaluate_surface(calls: Calls, real: np.ndarray, self: Any, **given: Any) -> Any:
    x, y, dx, dy, is_grid = given.values()  # on a sphere they have other names
    degrees, orders = tuple(map(int, self.degrees)), (int(dx), int(dy))
    values = calls.apply(surface_at, tuple(self.tck[:3]), degrees, x, y, orders, bool(is_grid))
    return as_scipys(calls, values, real, type(self).__name__, self.tck[2], gain_of(self.tck, orders))
