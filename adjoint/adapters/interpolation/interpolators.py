"""scipy.interpolate. An interpolator is SciPy's own object, whose knots and coefficients are active.

Each result is compared with SciPy's, so an option that these definitions do not know is refused.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import interpolate

from adjoint.adapters.common import checked_against, named, plain, take, varies
from adjoint.adapters.interpolation import fitpack, grids, scattered, splines  # noqa: F401 (they add to the table)
from adjoint.adapters.interpolation.operations import OPERATIONS, defines, floats, size_of
from adjoint.adapters.protocols import Args, BSpline, Function, Kwargs, Piecewise
from adjoint.dynamic.calls import Calls
from adjoint.ops.hooks import DECLINED

WAY_OUT = "use `CubicSpline`, `PchipInterpolator`, `make_interp_spline`, `interp1d` or `np.interp`."
CONDITIONS = {"natural": (2, 0.0), "clamped": (1, 0.0)}


def adapt(calls: Calls, f: Function, args: Args, kwargs: Kwargs) -> Any:
    name = f.__name__
    if name in ("c", "x", "t", "tck") and not kwargs:
        return f(*args)  # properties
    if name == "__new__":
        return f(*args, **kwargs)
    owners = [cls.__name__ for cls in type(args[0]).__mro__] if args and "." in f.__qualname__ else []
    candidates = [f.__qualname__] if name == "__init__" else [*(f"{cls}.{name}" for cls in owners), name]
    operation = next(filter(None, map(OPERATIONS.get, candidates)), None)
    if operation is None:
        return DECLINED
    if name in ("__init__", "make_interp_spline"):  # the result may keep an argument's memory
        real = f(*args, **kwargs)
    else:
        real = f(*plain(args), **{key: plain(x) for key, x in kwargs.items()})
    return operation(calls, real, **named(f, args, kwargs))  # type: ignore[misc]


def compiled(calls: Calls, f: Function, args: Args, kwargs: Kwargs) -> Any:
    """The classes that triangulate have compiled methods."""
    if not hasattr(f, "__qualname__"):
        f, args = type(f).__call__, (f, *args)
    return adapt(calls, f, args, kwargs) if f.__name__ in ("__init__", "__call__") else DECLINED


def term_sizes(polynomial: Piecewise) -> np.ndarray:
    """For each coefficient, the size at which its term would match the largest. Rounding is relative to that."""
    c = np.nan_to_num(np.abs(polynomial.c), posinf=0)
    powers = np.abs(np.diff(polynomial.x)) ** np.arange(len(c))[::-1, None]
    powers = np.where(powers > 0, powers, 1).reshape(powers.shape + (1,) * (c.ndim - 2))
    return np.max(c * powers, initial=0) / powers


def adopt(calls: Calls, owner: object, **values: np.ndarray) -> Any:
    """What is active already is a view of the user's array, and stays one, so that later writes reach it."""
    for name, value in values.items():
        if varies(calls, value) and not varies(calls, getattr(owner, name)):
            scale = term_sizes(owner) if name == "c" and isinstance(owner, interpolate.PPoly) else 0
            value = checked_against(calls, value, getattr(owner, name), type(owner).__name__, scale)
            setattr(owner, name, calls.apply(np.ascontiguousarray, value))
            if not varies(calls, getattr(owner, name)):
                calls.refuse(f"this version of SciPy copies the `{name}` of an interpolator", WAY_OUT)
    return owner


def shaped(
    calls: Calls, values: np.ndarray, points: ArrayLike, axis: int, real: np.ndarray, name: str, scale: float
) -> Any:
    """`values` has one row for each point. SciPy puts the points' axes at `axis`."""
    values, rank = calls.apply(np.reshape, values, np.shape(points) + values.shape[1:]), np.ndim(points)
    values = calls.apply(np.moveaxis, values, tuple(range(rank)), tuple(range(axis, axis + rank)))
    if np.isnan(real).any():  # outside the range
        values = calls.apply(np.where, np.isnan(real), np.nan, values)
    return checked_against(calls, values, real, name, scale)


# Piecewise polynomials


@defines("PPoly.__init__", "_PPolyBase.__init__")
def make_polynomial(
    calls: Calls,
    _: None,
    self: Piecewise,
    c: ArrayLike,
    x: ArrayLike,
    extrapolate: bool | str | None,
    axis: int,
) -> None:
    c = calls.apply(np.moveaxis, floats(calls, c), (self.axis, self.axis + 1), (0, 1))
    adopt(calls, self, c=c, x=floats(calls, x))


@defines("CubicHermiteSpline.__init__")
def make_hermite(
    calls: Calls,
    _: None,
    self: Piecewise,
    x: ArrayLike,
    y: ArrayLike,
    dydx: ArrayLike,
    axis: int,
    **__: object,
) -> None:
    x, y, slopes = floats(calls, x), floats(calls, y, axis), floats(calls, dydx, axis)
    adopt(calls, self, c=calls.apply(splines.hermite, x, y, slopes), x=x)


@defines("PchipInterpolator.__init__")
def make_monotone(
    calls: Calls, _: None, self: Piecewise, x: ArrayLike, y: ArrayLike, axis: int, **__: object
) -> None:
    x, y = floats(calls, x), floats(calls, y, axis)
    adopt(calls, self, c=calls.apply(splines.hermite, x, y, calls.apply(splines.monotone_slopes, x, y)), x=x)


@defines("CubicSpline.__init__")
def make_cubic(
    calls: Calls, _: None, self: Piecewise, x: ArrayLike, y: ArrayLike, axis: int, bc_type: Any, **__: object
) -> None:
    x, y = floats(calls, x), floats(calls, y, axis)
    ends = [
        CONDITIONS.get(end, end) if isinstance(end, str) else (int(end[0]), floats(calls, end[1]))
        for end in ([bc_type] * 2 if isinstance(bc_type, str) else bc_type)
    ]
    if ends[0] == "periodic":
        slopes = calls.apply(splines.periodic_slopes, x, y)
    else:
        slopes = calls.apply(splines.cubic_slopes, x, y, *ends)
    adopt(calls, self, c=calls.apply(splines.hermite, x, y, slopes), x=x)


@defines("PPoly.__call__")
def evaluate(
    calls: Calls, real: np.ndarray, self: Piecewise, x: ArrayLike, nu: int, extrapolate: bool | str | None
) -> Any:
    points = calls.apply(np.ravel, floats(calls, x))
    if (self.extrapolate if extrapolate is None else extrapolate) == "periodic":
        points = calls.apply(splines.wrapped, points, take(calls, self.x, 0), take(calls, self.x, -1))
    c = calls.apply(splines.differentiated, self.c, self.x, nu) if nu else self.c
    values = calls.apply(splines.piecewise, c, self.x, points)
    return shaped(
        calls, values, x, self.axis, real, type(self).__name__, size_of(term_sizes(self)[-1], self.x, nu)
    )


@defines("PPoly.derivative")
def derivative(calls: Calls, real: Piecewise, self: Piecewise, nu: int) -> Any:
    return adopt(calls, real, c=calls.apply(splines.differentiated, self.c, self.x, nu), x=self.x)


@defines("PPoly.antiderivative")
def antiderivative(calls: Calls, real: Piecewise, self: Piecewise, nu: int) -> Any:
    return derivative(calls, real, self, -nu)


@defines("PPoly.integrate")
def integrate(
    calls: Calls,
    real: np.ndarray,
    self: Piecewise,
    a: ArrayLike,
    b: ArrayLike,
    extrapolate: bool | str | None,
) -> Any:
    is_periodic = (self.extrapolate if extrapolate is None else extrapolate) == "periodic"
    area = calls.apply(_area, self.c, self.x, floats(calls, [a, b]), is_periodic)
    return checked_against(calls, area, real, "integrate", size_of(term_sizes(self)[-1]) * np.ptp(self.x))


def _area(c: np.ndarray, x: np.ndarray, ends: np.ndarray, is_periodic: bool) -> Any:
    c = splines.differentiated(c, x, -1)
    if not is_periodic:
        return np.diff(splines.piecewise(c, x, ends), axis=0)[0]
    turns = np.diff((ends - x[0]) // (x[-1] - x[0]))[0]
    part = np.diff(splines.piecewise(c, x, splines.wrapped(ends, x[0], x[-1])), axis=0)[0]
    return part + turns * splines.piecewise(c, x, x[-1:])[0]


# B-splines


@defines("BSpline.__init__")
def make_b_spline(
    calls: Calls, _: None, self: BSpline, t: ArrayLike, c: ArrayLike, axis: int, **__: object
) -> None:
    adopt(calls, self, t=floats(calls, t), c=floats(calls, c, axis))


@defines("make_interp_spline")
def make_interpolating(
    calls: Calls,
    real: BSpline,
    x: ArrayLike,
    y: ArrayLike,
    k: int,
    t: ArrayLike | None,
    axis: int,
    **given: object,
) -> Any:
    if given.get("bc_type") not in (None, "not-a-knot"):
        calls.refuse("`make_interp_spline` is given a `bc_type`", "use `CubicSpline` for these conditions.")
    x = floats(calls, x)
    t = calls.apply(splines.knots, x, k) if t is None else floats(calls, t)
    return adopt(calls, real, t=t, c=calls.apply(splines.interpolating, t, k, x, floats(calls, y, axis)))


def b_spline_at(
    calls: Calls, t: np.ndarray, c: np.ndarray, k: int, x: ArrayLike, order: int, is_periodic: bool = False
) -> Any:
    points = calls.apply(np.ravel, floats(calls, x))
    if is_periodic:
        points = calls.apply(splines.wrapped, points, take(calls, t, k), take(calls, t, -k - 1))
    return calls.apply(splines.b_spline, t, c, int(k), points, order)


@defines("BSpline.__call__")
def evaluate_b_spline(
    calls: Calls, real: np.ndarray, self: BSpline, x: ArrayLike, nu: int, extrapolate: bool | str | None
) -> Any:
    is_periodic = (self.extrapolate if extrapolate is None else extrapolate) == "periodic"
    values = b_spline_at(calls, self.t, self.c, self.k, x, nu, is_periodic)
    return shaped(calls, values, x, self.axis, real, "BSpline", size_of(self.c, self.t, nu))


# interp1d. It is frozen as legacy, so its private attributes are as stable as its public ones.


@defines("interp1d.__init__")
def make_interp1d(
    calls: Calls,
    _: None,
    self: interpolate.interp1d,
    x: ArrayLike,
    y: ArrayLike,
    fill_value: ArrayLike,
    **given: object,
) -> None:
    order = np.arange(len(self.x)) if given["assume_sorted"] else np.argsort(np.asarray(x), kind="stable")
    x, y = take(calls, floats(calls, x), order), take(calls, floats(calls, y, self.axis), order)
    rows = calls.apply(np.reshape, y, (len(x), -1))
    adopt(calls, self, x=x, _y=rows, y=calls.apply(np.moveaxis, y, 0, self.axis))
    if self._kind == "spline":
        make_interpolating(calls, self._spline, x, rows, self._spline.k, None, 0)
    if varies(calls, fill_value):
        pair = fill_value if isinstance(fill_value, tuple) and len(fill_value) == 2 else [fill_value] * 2
        below, above = (calls.apply(np.broadcast_to, floats(calls, fill), y.shape[1:]) for fill in pair)
        self._fill_value_below, self._fill_value_above = (
            calls.apply(np.ravel, below),
            calls.apply(np.ravel, above),
        )


@defines("interp1d.__call__")
def evaluate_interp1d(calls: Calls, real: np.ndarray, self: interpolate.interp1d, x: ArrayLike) -> Any:
    points = calls.apply(np.ravel, floats(calls, x))
    if self._kind == "spline":
        values = b_spline_at(calls, self._spline.t, self._spline.c, self._spline.k, points, 0)
    elif self._kind == "linear":
        values = calls.apply(splines.linear, self.x, self._y, points)
    else:
        values = take(calls, self._y, calls.apply(splines.step_of, self.x, points, self._kind))
    if not self._extrapolate:
        values = calls.apply(
            splines.filled, values, points, self.x, self._fill_value_below, self._fill_value_above
        )
    values = calls.apply(np.reshape, values, (len(points), *np.delete(self.y.shape, self.axis)))
    return shaped(calls, values, x, self.axis, real, "interp1d", size_of(self._y))
