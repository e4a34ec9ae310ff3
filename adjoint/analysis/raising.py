"""Which operations raise on Python's numbers, where NumPy gives an infinity or NaN."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from adjoint.ir import ops
from adjoint.ir.nodes import Atom, Const, Op, Stmt
from adjoint.ir.types import PYTHON_NUMBERS, Number, is_inexact
from adjoint.runtime import floats, products, special
from adjoint.runtime.modules import defining_module

DIVISIONS = (operator.truediv, operator.floordiv, operator.mod)
POWERS = (operator.pow, pow, products.real_power)
TAKE_EITHER = (float, int, bool, operator.not_, special.sech_squared, floats.as_it_was)
LOGIC = (*TAKE_EITHER, operator.and_, operator.or_, ops.bind)
NEVER_RAISING = (
    *(math.atan, math.atan2, math.tanh, math.asinh, math.erf, math.erfc, math.cbrt, math.fabs),
    *(math.copysign, math.radians, math.degrees),
)


def may_be_pythons(atom: Atom) -> bool:
    return isinstance(typ := atom.type, Number) and not typ.array and bool(typ.scalars & PYTHON_NUMBERS)


def is_either(atom: Atom) -> bool:
    """Whether it is Python's number on some paths and NumPy's on others, as a total that starts as `0.0` is."""
    return may_be_pythons(atom) and not atom.type.scalars <= PYTHON_NUMBERS  # type: ignore[union-attr]


def _may_raise(op: Op) -> bool:
    if op.generated or not all(map(may_be_pythons, op.args)):
        return False
    if op.fn in DIVISIONS:
        return not (isinstance(op.args[1], Const) and op.args[1].value)
    return op.fn in POWERS


def raises_in_python(op: Op) -> bool:
    """Whichever path has led to it."""
    if defining_module(op.fn) in ("math", "cmath"):
        return not op.generated and op.fn not in NEVER_RAISING and is_inexact(op.results[0].type)
    return _may_raise(op) and not any(map(is_either, op.args))


def raises_on_some_paths(op: Stmt) -> bool:
    return isinstance(op, Op) and _may_raise(op) and any(map(is_either, op.args))


def tells_bools_apart(op: Stmt) -> bool:
    """`True + True` is 2 in Python and True in NumPy. Whether it computes so with a value that may be either."""
    if not isinstance(op, Op) or op.fn in LOGIC or not op.args:
        return False
    types: list[Any] = [getattr(x.type, "scalars", ()) for x in op.args]
    are_bools = all(np.bool_ in found or bool in found for found in types)
    return are_bools and any(np.bool_ in found and len(found) > 1 for found in types)
