"""Compiles for the present value of a length or a count, where nothing else would do.

The integer becomes a constant, and the guard checks it.
"""

from __future__ import annotations

import operator
from functools import partial

from adjoint.analysis.indices import polynomial_of
from adjoint.analysis.inference import is_basic, is_slice, parts_of, reach_of
from adjoint.ir.guards import Apply, Guard, Holds, present_value
from adjoint.ir.nodes import WHOLE, Atom, Const, Op, Var, is_static, static_value
from adjoint.ir.polynomials import Poly, Symbol, poly, substitute
from adjoint.ir.types import Dim, Dims, Number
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


def assume_within_bounds(s: Specialiser, shape: Dims, index: Atom) -> None:
    """Gives a short slice with constant bounds, as in `state[3:6]`, a known length. The guard checks the axis."""
    if s.guard_scope is None or s.externals.is_standalone or not is_basic(index):
        return
    parts = [part for part in parts_of(index) if getattr(part, "value", 0) is not None]
    if ... in (values := [getattr(part, "value", None) for part in parts]):
        k = values.index(...)
        parts[k : k + 1] = [WHOLE] * (len(shape) - len(parts) + 1)
    for dim, part in zip(shape, parts):
        if isinstance(dim, Symbol) and dim in s.guard.sizes and is_slice(part) and is_static(part):
            reach = reach_of(bounds := static_value(part))
            if reach and len(range(reach)[bounds]) <= LARGEST_COMPILED_IN:
                _assume_at_least(s.guard, dim, reach)


def _assume_at_least(guard: Guard, dim: Symbol, least: int) -> None:
    given, before = guard.sizes[dim], 0 if dim.low is None else dim.low.offset
    if before < least <= given.value:
        weaker = Apply(operator.lt, given.term, before)
        guard.steps[:] = [step for step in guard.steps if getattr(step, "subject", None) != weaker]
        guard.require(Holds(Apply(operator.lt, given.term, least), False))
        dim.low = poly(least)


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
