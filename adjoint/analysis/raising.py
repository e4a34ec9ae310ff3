"""Which operations raise on Python's numbers, where NumPy gives an infinity or NaN."""

from __future__ import annotations

import math
import operator

from adjoint.ir.kinds import PYTHON_NUMBERS, Number, is_inexact
from adjoint.ir.nodes import Atom, Const, Op, Stmt
from adjoint.runtime import products
from adjoint.runtime.homes import home_of

DIVISIONS = (operator.truediv, operator.floordiv, operator.mod)
POWERS = (operator.pow, pow, products.real_power)
NEVER_RAISING = (
    *(math.atan, math.atan2, math.tanh, math.asinh, math.erf, math.erfc, math.cbrt, math.fabs),
    *(math.copysign, math.radians, math.degrees),
)


def may_be_pythons(atom: Atom) -> bool:
    return isinstance(kind := atom.kind, Number) and not kind.array and bool(kind.types & PYTHON_NUMBERS)


def is_either(atom: Atom) -> bool:
    """Whether it is Python's number on some paths and NumPy's on others, as a total that starts as `0.0` is."""
    return may_be_pythons(atom) and not atom.kind.types <= PYTHON_NUMBERS  # type: ignore[union-attr]


def _may_raise(op: Op) -> bool:
    if op.derived or not all(map(may_be_pythons, op.args)):
        return False
    if op.fn in DIVISIONS:
        return not (isinstance(op.args[1], Const) and op.args[1].value)
    return op.fn in POWERS


def raises_in_python(op: Op) -> bool:
    """Whichever path has led to it."""
    if home_of(op.fn) in ("math", "cmath"):
        return not op.derived and op.fn not in NEVER_RAISING and is_inexact(op.results[0].kind)
    return _may_raise(op) and not any(map(is_either, op.args))


def raises_on_some_paths(op: Stmt) -> bool:
    return isinstance(op, Op) and _may_raise(op) and any(map(is_either, op.args))
