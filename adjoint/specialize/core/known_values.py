"""Compiles for the present value of a length or a count, where nothing else would do.

Such an integer is *pinned*: it becomes a constant, and the guard checks it.
"""

from __future__ import annotations

import operator

from adjoint.ir.nodes import Const, Pack, Var
from adjoint.ir.types import Dim, Number, Size
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import Value

COUNTING = (operator.add, operator.sub, operator.mul, operator.floordiv, operator.neg, min, max, int)
LONGEST_PINNED = 16
"""The most iterations or items for which a version is compiled for their very number."""


def specialize_on_value(s: Specialiser, x: Value) -> Const | None:
    """An integer as a constant, if it follows from what exists before the call."""
    if isinstance(x, Const):
        return x
    needed: dict[str, int] = {}
    if (value := example_of(s, x, needed)) is None:
        return None
    s.pins |= needed
    return Const(value)


def is_unit(s: Specialiser, dim: Dim) -> bool | None:
    """Whether a length is 1, if that follows from what exists before the call."""
    needed: dict[str, int] = {}
    if (length := example_of_size(s, dim, needed)) is None:
        return None
    if isinstance(dim, Size) and not dim.minus:
        needed = {f"({expression} == 1)": value == 1 for expression, value in needed.items()}
    elif needed:
        return None
    s.pins |= needed
    return length == 1


def example_of(s: Specialiser, x: Value, needed: dict[str, int]) -> int | None:
    """What an integer is in the call at hand. `needed` gains the facts from which that follows."""
    if isinstance(x, Const):
        return x.value if type(x.value) is int else None
    if not (isinstance(x, Var) and isinstance(x.type, Number) and x.type.scalars == {int}):
        return None
    if s.guard_scope is None:
        return None
    if (value := example_of_size(s, x.type.size, needed)) is not None or x not in s.defs:
        return value
    op = s.defs[x]
    if op.fn is len and (found := s.guard_scope.sizes.get(op.args[0])) is not None:
        needed.update([found])
        return found[1]
    is_span = op.fn is len and isinstance(op.args[0], Pack) and op.args[0].cls is range
    if not (is_span or op.fn in COUNTING) or op.kwargs:
        return None
    values = [example_of(s, arg, needed) for arg in (op.args[0].items if is_span else op.args)]  # type: ignore[union-attr]
    try:
        return None if None in values else len(range(*values)) if is_span else op.fn(*values)  # type: ignore[arg-type]
    except (ArithmeticError, ValueError):
        return None


def example_of_size(s: Specialiser, dim: Dim, needed: dict[str, int]) -> int | None:
    if isinstance(dim, frozenset):
        values = {example_of_size(s, size, needed) for size in dim}
        return None if None in values else max(values - {1}, default=1)  # type: ignore[type-var]
    if not isinstance(dim, Size):
        return dim
    if s.guard_scope is None or (found := s.guard_scope.sizes.get(dim.symbol)) is None:
        return None
    needed.update([found])
    return max(found[1] - dim.minus, 0) if dim.minus else found[1]
