"""Which operations raise on Python's numbers, where NumPy gives an infinity or NaN."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from adjoint.ir import ops
from adjoint.ir.nodes import Atom, Const, Op, Stmt
from adjoint.ir.ops import DIVISIONS
from adjoint.ir.types import PYTHON_NUMBERS, Number, is_inexact
from adjoint.ops.registry import has
from adjoint.ops.traits import Trait
from adjoint.runtime import products
from adjoint.runtime.modules import defining_module

POWERS = (operator.pow, pow, products.real_power)
"""Python's own `**`."""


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


def checks_its_range(function: object) -> bool:
    """Whether it is a function of `math` or `cmath` that raises outside its domain, or where it overflows."""
    module = defining_module(function)
    return module == "cmath" or (module == "math" and not has(function, Trait.TOTAL))


def raises_in_python(op: Op) -> bool:
    """Whichever path has led to it."""
    if defining_module(op.fn) in ("math", "cmath"):
        return not op.generated and checks_its_range(op.fn) and is_inexact(op.results[0].type)
    return _may_raise(op) and not any(map(is_either, op.args))


def raises_on_some_paths(op: Stmt) -> bool:
    return isinstance(op, Op) and _may_raise(op) and any(map(is_either, op.args))


def tells_bools_apart(op: Stmt) -> bool:
    """`True + True` is 2 in Python and True in NumPy. Whether it computes so with a value that may be either."""
    if not isinstance(op, Op) or not op.args:
        return False
    if op.fn in (operator.and_, operator.or_, ops.bind) or has(op.fn, Trait.TAKES_EITHER):
        return False
    types: list[Any] = [getattr(x.type, "scalars", ()) for x in op.args]
    are_bools = all(np.bool_ in found or bool in found for found in types)
    return are_bools and any(np.bool_ in found and len(found) > 1 for found in types)
