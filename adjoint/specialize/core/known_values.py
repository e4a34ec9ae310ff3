"""Compiles for the present value of a length or a count, where nothing else would do.

The integer becomes a constant, and the guard checks it.
"""

from __future__ import annotations

import operator
from functools import partial

from adjoint.analysis.indices import polynomial_of
from adjoint.ir.guards import Apply, present_value
from adjoint.ir.nodes import Const, Op, Var
from adjoint.ir.polynomials import Poly, poly, substitute
from adjoint.ir.types import Dim, Number
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import Value

LARGEST_COMPILED_IN = 16
"""The most iterations or items for which a version is compiled for their very number."""


def specialize_on_value(s: Specialiser, x: Value) -> Const | None:
    """An integer as a constant, if it follows from what exists before the call."""
    if isinstance(x, Const):
        return x
    if (integer := given_integer(s, x)) is None:
        return None
    for given in map(poly, sorted(integer.leaves)):
        s.compiled_in[given] = present_value(given)
    return Const(present_value(integer))


def is_unit(s: Specialiser, dim: Dim) -> bool | None:
    """Whether a length is 1, if that follows from what exists before the call."""
    if (length := _given_length(s, dim)) is None:
        return None
    if length.constant is None:
        s.compiled_in[Apply(operator.eq, length, 1)] = present_value(length) == 1
    return present_value(length) == 1


def example_of(s: Specialiser, x: Value) -> int | None:
    """What an integer is in the call at hand. Nothing checks that it is the same in the next."""
    integer = given_integer(s, x)
    return None if integer is None else present_value(integer)


def given_integer(s: Specialiser, x: Value | Op) -> Poly | None:
    """An integer in terms of what exists before the call, if it has a value in the call at hand."""
    if not isinstance(x, (Var, Const, Op)) or (integer := polynomial_of(x, partial(_meaning, s))) is None:
        return None
    try:
        present_value(integer)
    except ZeroDivisionError:
        return None
    return integer


def _meaning(s: Specialiser, x: Var) -> Poly | Op | None:
    if s.guard_scope is None or not (isinstance(x.type, Number) and x.type.scalars == {int}):
        return None
    op, sizes = s.defs.get(x), s.guard.sizes
    if length := _given_length(s, x.type.size):
        return length
    return poly(sizes[op.args[0]]) if op and op.fn is len and op.args[0] in sizes else op


def _given_length(s: Specialiser, dim: Dim) -> Poly | None:
    sizes = s.guard.sizes if s.guard_scope else {}
    return None if dim is None else substitute(poly(dim), lambda x: poly(sizes[x]) if x in sizes else None)
