"""Specialises arithmetic on the columns of a table that exists before the call. A column is an array like any other.

Anything else gives up, and pandas then computes it at run time.
"""

from __future__ import annotations

import operator
from typing import Any, TypeGuard

import numpy as np
import pandas as pd

from adjoint.adapters.protocols import Function
from adjoint.ir.guards import Apply, Constant, Holds
from adjoint.ir.nodes import Const, Effect, Var
from adjoint.ops.registry import decline
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import Array, Box, External, Value, table
from adjoint.specialize.data.attributes import get_attribute
from adjoint.specialize.data.operands import call_prelude, static_key
from adjoint.specialize.data.queries import class_of, members_of, number_type
from adjoint.specialize.interpreter.calls import handles
from adjoint.specialize.prelude.stand_ins import StandIn

ARITHMETIC = (operator.add, operator.sub, operator.mul, operator.truediv, operator.pow)
REDUCTIONS = {np.sum: "sum", np.mean: "mean"}
"""NumPy leaves these to the Series."""
AT_RUN_TIME = "`{}` of pandas is followed only at run time"


class Column(StandIn):
    """A Series with the index of `rows`, which is a table from outside."""

    values: np.ndarray
    rows: object

    def override(self, f: Function, *args: object) -> Any:
        """An operator or a function of NumPy is given this column. The specialiser has a handler for it."""

    def __neg__(self) -> Any:
        return np.negative(self)  # type: ignore[call-overload]

    def abs(self) -> Any:
        return np.abs(self)  # type: ignore[call-overload]

    __abs__ = abs

    def __len__(self) -> int:
        return len(self.values)

    def __bool__(self, *args: object) -> Any:
        decline("a Series is changed in place, or taken for a truth value")

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ipow__ = __bool__

    def to_numpy(self) -> np.ndarray:
        return self.values

    def present(self) -> np.ndarray:
        """What a reduction takes in."""
        gaps = np.isnan(self.values)
        return self.values[~gaps] if gaps.any() else self.values

    def sum(self) -> Any:
        return np.sum(self.present())

    def mean(self) -> Any:
        return np.mean(self.present())

    def var(self, *, ddof: int = 1) -> Any:
        return np.var(self.present(), ddof=ddof)

    def std(self, *, ddof: int = 1) -> Any:
        return np.std(self.present(), ddof=ddof)


def values_in(x: pd.DataFrame | pd.Series, label: str | None) -> np.ndarray | None:
    """Those of one column, if they are plain numbers."""
    column = x if label is None else x.get(label)
    is_plain = (
        type(column) is pd.Series and isinstance(column.dtype, np.dtype) and column.dtype in (float, int)
    )
    return column.values if is_plain else None


def have_one_index(a: pd.DataFrame | pd.Series, b: pd.DataFrame | pd.Series) -> bool:
    return bool(a.index.equals(b.index))


def quiet_arithmetic(op: Function, a: object, b: object) -> Any:
    with np.errstate(all="ignore"):
        return op(a, b)


def _column(s: Specialiser, x: External, label: str | None) -> Box:
    externals = s.externals
    if (key := (label, Column)) not in x.parts:
        x.is_measured = True
        x.parts[key] = externals.load(
            values_in(x.value, label),
            s.guard.compute(values_in, x.source, Constant(label)),
            lambda typ: externals.on_entry(Var(typ), values_in, x.var(), Const(label), effect=Effect.VIEW),
        )
    if not isinstance(values := x.parts[key], Array):
        s.give_up("a column of pandas is missing, or does not hold plain numbers")
    return Box(table({"values": values, "rows": x}), Column)


def _is_outside(x: Value, cls: type, s: Specialiser) -> TypeGuard[External]:
    """A dynamic call would need the Series itself, and an exported module has no guard that could read it."""
    is_excluded = s.externals.is_standalone or (s.speculation is not None and s.speculation.may_call)
    return isinstance(x, External) and type(x.value) is cls and not is_excluded


def _as_column(s: Specialiser, x: Value) -> Value:
    return _column(s, x, None) if _is_outside(x, pd.Series, s) else x


def method(s: Specialiser, name: str, owner: Value, *args: Value) -> Value:
    if _is_outside(owner, pd.DataFrame, s):
        if name in ("__getitem__", "__getattr__") and type(label := static_key(s, args[0])) is str:
            return _column(s, owner, label)
    elif (column := _as_column(s, owner)) is not owner and (name == "values" or name in vars(Column)):
        found = get_attribute(s, column, name)
        return found if name == "values" else s.call(found, list(args), {})
    s.give_up(AT_RUN_TIME.format(f"{(class_of(s, owner) or object).__name__}.{name}"))


def binary(s: Specialiser, op: Function, left: Value, right: Value) -> Value:
    return _override(s, None, left, Const(op), left, right)


@handles(Column.override)
def _override(s: Specialiser, _: object, owner: Value, function: Const, *args: Value) -> Value:
    f, operands = function.value, [_as_column(s, x) for x in args]
    if f in REDUCTIONS and len(args) == 1:
        return s.call(get_attribute(s, owner, REDUCTIONS[f]), [], {})
    is_elementwise = isinstance(f, np.ufunc) and f.signature is None and (f.nin, f.nout) == (len(args), 1)
    rows = None
    for k, x in enumerate(operands):
        if isinstance(x, Box) and x.cls is Column:
            operands[k], other = members_of(s, x)["values"], members_of(s, x)["rows"]
            if not isinstance(other, External):
                s.give_up("the index of a Series is known only at run time")
            if other is not (rows := rows or other):
                is_aligned = have_one_index(rows.value, other.value)
                s.guard.require(Holds(Apply(have_one_index, rows.source, other.source), is_aligned))
                if not is_aligned:
                    s.give_up("the labels of two Series are aligned at run time")
    ranks = {getattr(number_type(s, x), "rank", None) for x in operands}
    if rows is not None and ranks <= {0, 1} and (is_elementwise or f in ARITHMETIC):
        result = (
            call_prelude(s, f, *operands)
            if is_elementwise
            else call_prelude(s, quiet_arithmetic, function, *operands)
        )
        if (typ := number_type(s, result)) and typ.scalars <= {np.float64, np.int64}:
            return Box(table({"values": result, "rows": rows}), Column)
    s.give_up(AT_RUN_TIME.format(getattr(function.value, "__name__", "a function")))
