"""Specialises the calls that the right side of an ODE makes: of a curve at constant points, and of a table at any."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import interpolate

from adjoint.adapters.interpolation import splines, tensors
from adjoint.ir import guards, ops
from adjoint.ir.nodes import Const, Effect, pack
from adjoint.ir.types import Number
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import External, Value
from adjoint.specialize.data.operands import are_fixed, as_atom
from adjoint.specialize.data.queries import class_of, number_type

POLYNOMIALS = ("PPoly", "CubicSpline", "CubicHermiteSpline", "PchipInterpolator", "Akima1DInterpolator")
ARRAYS = {**dict.fromkeys(POLYNOMIALS, ("c", 2, "x")), "BSpline": ("c", 1, "t"), "interp1d": ("y", 1, "x")}
"""By class: the array of values, how many of its axes a call uses up, and the array of knots."""
CURVES = (
    interpolate.UnivariateSpline,
    interpolate.InterpolatedUnivariateSpline,
    interpolate.LSQUnivariateSpline,
)


def setting(s: Specialiser, owner: External, name: str) -> Any:
    s.guard.require(guards.Equal(guards.attribute(owner.source, name), value := getattr(owner.value, name)))
    return value


def table_call(s: Specialiser, name: str, owner: External, args: tuple[Value, ...]) -> Value | None:
    cls, state = type(owner.value), vars(owner.value)

    def part(key: str) -> Value:
        return s.externals.part(owner, key if key in state else f"_{key}", True)

    if cls is interpolate.RegularGridInterpolator and name == "__call__" and len(args) == 1:
        if (
            setting(s, owner, "method") == "linear"
            and getattr(owner.value.values, "dtype", None) == np.float64
        ):
            fill = Const(None) if setting(s, owner, "bounds_error") else part("fill_value")
            return s.call(
                Const(tensors.call_linear), [owner.var(), part("grid"), part("values"), fill, *args], {}
            )
    elif cls is interpolate.RectBivariateSpline and name in ("__call__", "ev") and len(args) == 2:
        degrees = pack(*map(Const, setting(s, owner, "degrees")))
        return s.call(
            Const(tensors.call_surface), [owner.var(), part("tck"), degrees, Const(name != "ev"), *args], {}
        )
    elif cls in CURVES and name == "__call__" and len(args) == 1:
        return curve_call(s, owner, part("eval_args"), args[0])
    return None


def curve_call(s: Specialiser, owner: External, tck: Value, x: Value) -> Value | None:
    points = number_type(s, x)
    if not (points and points.scalars <= {float, np.float64} and isinstance(tck, External)):
        return None
    is_smooth = splines.is_smooth_curve(tck.value)
    s.guard.require(guards.Holds(guards.Apply(splines.is_smooth_curve, tck.source), is_smooth))
    if not is_smooth or setting(s, owner, "ext") not in (0, 2):  # it extrapolates, or raises
        return None
    s.guard.require(guards.Equal(s.guard.read(tck.source, 2, False), degree := tck.value[2]))
    t, c = (s.externals.part(tck, k, False) for k in range(2))
    return s.call(Const(tensors.call_curve), [owner.var(), t, c, Const(int(degree)), x], {})


def method(s: Specialiser, name: str, owner: Value, *args: Value) -> Value:
    cls: Any = class_of(s, owner)
    if isinstance(owner, External) and (result := table_call(s, name, owner, args)) is not None:
        return result
    if name == "__call__" and isinstance(owner, External) and cls.__name__ in ARRAYS and len(args) == 1:
        values, used, knots = ARRAYS[cls.__name__]
        parts = [s.externals.part(owner, key, True) for key in (values, knots)]
        if cls.__name__ == "interp1d":
            s.guard.require(
                guards.Same(guards.attribute(owner.source, "_extrapolate"), owner.value._extrapolate)
            )
            fills = () if owner.value._extrapolate else ("_fill_value_below", "_fill_value_above")
            parts += [s.externals.part(owner, key, True) for key in fills]
        table, points = number_type(s, parts[0]), number_type(s, args[0])
        if table and points and table.scalars == {np.float64} and None not in (table.rank, points.rank):
            if are_fixed(s, [*parts, *args]):
                typ = Number(table.scalars, (None,) * (points.rank + table.rank - used), True)  # type: ignore[operator]
                return s.wrap(s.emit(ops.call, [owner.var(), as_atom(s, args[0])], typ, Effect.OPAQUE))
    s.give_up("an interpolator is made or differentiated, which is followed only at run time")
