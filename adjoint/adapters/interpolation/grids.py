"""Tables on a rectangular grid: `RegularGridInterpolator`, `interpn`, and the splines of two variables.

The value is SciPy's own. The derivative is that of a formula in `tensors`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import interpolate

from adjoint.adapters.common import checked_against, varies
from adjoint.adapters.interpolation import splines, tensors
from adjoint.adapters.interpolation.operations import defines, floats, size_of
from adjoint.adapters.interpolation.tensors import Arrays
from adjoint.dynamic.calls import Calls
from adjoint.ops.scipy.precision import own_value

DEGREES = {"linear": 1, "slinear": 1, "cubic": 3, "quintic": 5}
SOLVED = ("slinear", "cubic", "quintic")
"""The methods for which SciPy solves for coefficients, by iteration unless it is given a solver."""
FOLLOWED = "_followed_spline"
"""The attribute in which an interpolator keeps its spline's knots and coefficients, with their derivatives."""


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


# RegularGridInterpolator and interpn


def store(calls: Calls, self: interpolate.RegularGridInterpolator, name: str, value: object) -> None:
    """SciPy 1.17 has made these attributes private."""
    if (key := name if name in vars(self) else f"_{name}") not in vars(self):
        calls.refuse(f"this version of SciPy hides the `{name}` of an interpolator", "use an older one.")
    setattr(self, key, value)


def fitted(calls: Calls, grid: Arrays, table: np.ndarray, degree: int) -> tuple[Arrays, Any]:
    knots = tuple(calls.apply(splines.knots, x, degree) for x in grid)
    return knots, calls.apply(tensors.coefficients, knots, (degree,) * len(grid), grid, floats(calls, table))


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
    store(calls, self, "grid", tuple(grid))
    if varies(calls, values) and not varies(calls, self.values):
        store(calls, self, "values", calls.apply(np.flip, calls.apply(np.array, values), flipped))
    if self.method in SOLVED:
        setattr(self, FOLLOWED, solved(calls, self._spline, self.grid, self.values))


@defines("RegularGridInterpolator.__call__")
def look_up(
    calls: Calls, real: np.ndarray, self: Any, xi: Any, method: str | None, nu: ArrayLike | None
) -> Any:
    grid, table, method = self.grid, self.values, method or self.method
    at = calls.apply(tensors.points_of, xi, len(grid))
    orders = tuple(np.broadcast_to(0 if nu is None else nu, len(grid)).tolist())
    if formula := {
        "linear": tensors.linear_at,
        "nearest": tensors.nearest_at,
        "pchip": tensors.monotone_at,
    }.get(method):
        values = calls.apply(formula, grid, table, at)
    else:
        degree = DEGREES[method.removesuffix("_legacy")]
        if method not in SOLVED:
            knots, c = fitted(calls, grid, table, degree)
        elif method != self.method:
            knots, c = solved(calls, self._construct_spline(method), grid, table)
        else:
            knots, c = getattr(self, FOLLOWED, (tuple(self._spline.t), self._spline.c))
        values = calls.apply(tensors.spline_at, knots, c, (degree,) * len(grid), at, orders)
    if not self.bounds_error and self.fill_value is not None:
        values = calls.apply(tensors.filled, values, grid, at, self.fill_value)
    values = calls.apply(np.reshape, values, real.shape)
    return as_scipys(calls, values, real, "RegularGridInterpolator", table, gain_of(grid, orders))


@defines("interpn")
def interpn(
    calls: Calls, real: np.ndarray, points: Any, values: ArrayLike, xi: Any, method: str, **options: Any
) -> Any:
    if method != "splinef2d":
        table = calls.apply(interpolate.RegularGridInterpolator, points, values, method, **options)
        return look_up(calls, real, table, xi, None, None)
    grid, at = [floats(calls, x) for x in calls.iterable(points)], calls.apply(tensors.points_of, xi, 2)
    surface = calls.apply(interpolate.RectBivariateSpline, *grid, values)
    result = calls.apply(tensors.surface_at, surface.tck, surface.degrees, *calls.iterable(at), (0, 0), False)
    if not options["bounds_error"]:
        result = calls.apply(tensors.filled, result, grid, at, options["fill_value"])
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
    knots = tuple(calls.apply(tensors.bounded_knots, *axis) for axis in zip(grid, self.degrees, ends))
    c = calls.apply(np.ravel, calls.apply(tensors.coefficients, knots, self.degrees, grid, floats(calls, z)))
    self.tck = tuple(
        as_scipys(calls, ours, real, "RectBivariateSpline", real) for ours, real in zip((*knots, c), self.tck)
    )


@defines("_BivariateSplineBase.__call__")
def evaluate_surface(calls: Calls, real: np.ndarray, self: Any, **given: Any) -> Any:
    x, y, dx, dy, is_grid = given.values()  # on a sphere they have other names
    degrees, orders = tuple(map(int, self.degrees)), (int(dx), int(dy))
    values = calls.apply(tensors.surface_at, tuple(self.tck[:3]), degrees, x, y, orders, bool(is_grid))
    return as_scipys(calls, values, real, type(self).__name__, self.tck[2], gain_of(self.tck, orders))
