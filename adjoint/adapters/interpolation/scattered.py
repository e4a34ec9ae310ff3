"""Scattered data: the interpolators behind `griddata`, and `RBFInterpolator`. The value is SciPy's own."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import interpolate

from adjoint.adapters.common import plain, refuse_if_used, take, varies
from adjoint.adapters.interpolation import splines, tensors
from adjoint.adapters.interpolation.grids import as_scipys
from adjoint.adapters.interpolation.operations import defines, floats
from adjoint.adapters.protocols import Args
from adjoint.dynamic.calls import Calls
from adjoint.ops.scipy.precision import own_value

MOST_WEIGHTS = 20_000_000
USE_RBF = "use `RBFInterpolator`."


def follow(calls: Calls, owner: object, name: str, given: ArrayLike) -> None:
    """Gives SciPy's copy of an argument its derivative. A view of the user's array has it already."""
    if not varies(calls, given) or varies(calls, kept := getattr(owner, name)):
        return
    if not isinstance(kept, np.ndarray):
        return setattr(owner, name, calls.apply(type(kept), given))
    if (given := floats(calls, given)).size == kept.size:
        given = calls.apply(np.reshape, given, kept.shape)
    setattr(owner, name, calls.apply(own_value, kept, given))


@defines("LinearNDInterpolator.__init__ CloughTocher2DInterpolator.__init__ NearestNDInterpolator.__init__")
def make_triangulated(calls: Calls, _: None, self: Any, **given: Any) -> None:
    points, values, *_options = given.values()
    if varies(calls, points):
        calls.refuse(f"the points of a `{type(self).__name__}` are differentiated", USE_RBF)
    follow(calls, self, "values", values)
    follow(calls, self, "fill_value", given.get("fill_value", 0))
    if hasattr(self, "grad") and varies(calls, values):
        refuse_if_used(calls, [self.grad], "the `grad` of an interpolator has no derivative rule", USE_RBF)


def query_points(calls: Calls, self: Any, args: Args) -> Any:
    """A row for each, in the units of the triangulation."""
    at = calls.apply(np.transpose, calls.apply(tensors.points_of, args, self.points.shape[1]))
    if self.scale is None:
        return at
    return calls.apply(np.divide, calls.apply(np.subtract, at, self.offset), self.scale)


def finished(calls: Calls, values: np.ndarray, is_outside: np.ndarray, self: Any, real: np.ndarray) -> Any:
    values = calls.apply(
        np.where, splines.along(is_outside, values), getattr(self, "fill_value", np.nan), values
    )
    return as_scipys(
        calls, calls.apply(np.reshape, values, real.shape), real, type(self).__name__, self.values, 10
    )


def barycentric(at: np.ndarray, maps: np.ndarray, corners: np.ndarray) -> Any:
    weights = np.einsum("pij,pj->pi", maps[:, :-1], at - maps[:, -1])
    return corners[:, -1] + np.einsum("pi,pik->pk", weights, corners[:, :-1] - corners[:, -1:])


@defines("LinearNDInterpolator.__call__")
def linear(calls: Calls, real: np.ndarray, self: Any, args: Args) -> Any:
    cells = self.tri.find_simplex(plain(at := query_points(calls, self, args)))
    corners = take(calls, self.values, self.tri.simplices[cells])
    return finished(
        calls, calls.apply(barycentric, at, self.tri.transform[cells], corners), cells < 0, self, real
    )


@defines("NearestNDInterpolator.__call__")
def nearest(calls: Calls, real: np.ndarray, self: Any, args: Args, query_options: dict[str, object]) -> Any:
    numbered = copy.copy(self)
    numbered.values = np.arange(len(self.values), dtype=float)
    rows = np.ravel(interpolate.NearestNDInterpolator.__call__(numbered, *plain(args), **query_options))
    return finished(
        calls, take(calls, self.values, np.nan_to_num(rows).astype(int)), np.isnan(rows), self, real
    )


@defines("CloughTocher2DInterpolator.__call__")
def cubic(calls: Calls, real: np.ndarray, self: Any, args: Args) -> Any:
    """It is linear in the values, so SciPy gives its weights."""
    at, count = query_points(calls, self, args), len(self.values)
    if varies(calls, args):
        calls.refuse("a `CloughTocher2DInterpolator` is called at differentiated points", USE_RBF)
    if count * max(count, len(at)) > MOST_WEIGHTS:
        cause = "a `CloughTocher2DInterpolator` of differentiated values has too many points"
        calls.refuse(cause, 'use `LinearNDInterpolator`, or `method="linear"`.')
    weights = interpolate.CloughTocher2DInterpolator(self.tri, np.eye(count), tol=1e-12)(at)
    values = calls.apply(np.matmul, np.nan_to_num(weights), self.values)
    return finished(calls, values, np.isnan(weights[:, 0]), self, real)


# Radial basis functions

KERNELS: dict[str, Callable[[np.ndarray], Any]] = {
    "linear": lambda square: -np.sqrt(square),
    "thin_plate_spline": lambda square: 0.5 * square * np.log(square),
    "cubic": lambda square: square**1.5,
    "quintic": lambda square: -(square**2.5),
    "multiquadric": lambda square: -np.sqrt(square + 1),
    "inverse_multiquadric": lambda square: 1 / np.sqrt(square + 1),
    "inverse_quadratic": lambda square: 1 / (square + 1),
    "gaussian": lambda square: np.exp(-square),
}
"""Of the squared distance."""
SINGULAR = ("linear", "thin_plate_spline", "cubic", "quintic")


def radial(x: np.ndarray, y: np.ndarray, epsilon: float, kernel: str, is_zero: np.ndarray) -> Any:
    square = np.sum((epsilon * (x[:, None] - y)) ** 2, axis=-1)
    return np.where(is_zero, 0.0, KERNELS[kernel](np.where(is_zero, 1.0, square)))


def monomials(x: np.ndarray, shift: np.ndarray, scale: np.ndarray, powers: np.ndarray) -> Any:
    terms, x = np.ones((len(x), len(powers))), (x - shift) / scale
    for k in range(np.max(powers, initial=0)):
        for axis in range(x.shape[1]):
            terms = terms * np.where(powers[:, axis] > k, x[:, axis, None], 1.0)
    return terms


def basis(calls: Calls, self: Any, x: np.ndarray) -> tuple[Any, Any]:
    """The polynomials span the same space however they are shifted and scaled, so those two stay constant."""
    is_zero = np.all(x[:, None] == self.y, axis=-1) & (self.kernel in SINGULAR)
    return (
        calls.apply(radial, x, self.y, self.epsilon, self.kernel, is_zero),
        calls.apply(monomials, x, self._shift, self._scale, self.powers),
    )


def coefficients(kernels: np.ndarray, terms: np.ndarray, smoothing: np.ndarray, d: np.ndarray) -> Any:
    count = terms.shape[1]
    system = np.block([[kernels + np.diag(smoothing), terms], [terms.T, np.zeros((count, count))]])
    return np.linalg.solve(system, np.concatenate([d, np.zeros((count, d.shape[1]))]))


def check_covered(calls: Calls, self: Any) -> None:
    if self.neighbors is not None or np.dtype(self.d_dtype).kind == "c":
        cause = "an `RBFInterpolator` with `neighbors` or with complex values is differentiated"
        calls.refuse(cause, "leave `neighbors` out, and interpolate real and imaginary parts apart.")


@defines("RBFInterpolator.__init__")
def make_radial(calls: Calls, _: None, self: Any, **given: Any) -> None:
    check_covered(calls, self)
    for name in ("y", "d", "smoothing", "epsilon"):
        follow(calls, self, name, given[name])
    solved = calls.apply(coefficients, *basis(calls, self, self.y), self.smoothing, self.d)
    self._coeffs = calls.apply(own_value, self._coeffs, solved)


@defines("RBFInterpolator.__call__")
def evaluate_radial(calls: Calls, real: np.ndarray, self: Any, x: ArrayLike) -> Any:
    check_covered(calls, self)
    values = calls.apply(
        np.matmul, calls.apply(np.hstack, basis(calls, self, floats(calls, x))), self._coeffs
    )
    return as_scipys(calls, calls.apply(np.reshape, values, real.shape), real, "RBFInterpolator", self.d)
