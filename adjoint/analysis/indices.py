"""The integers and subscripts of the IR as polynomials, with the bounds that loops give their counters."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import cache, partial

from adjoint.analysis.dependence import may_overlap
from adjoint.analysis.inference import is_integer, is_slice, parts_of
from adjoint.ir.nodes import Atom, Block, Const, Loop, Op, Pack, Var, walk
from adjoint.ir.polynomials import ONE, ZERO, Poly, Symbol, call, is_nonnegative, poly
from adjoint.ir.types import Shape

MOST_TERMS, HIGHEST_DEGREE = 32, 6
"""A larger product is not multiplied out."""


def polynomial_of(x: Atom | Op, meaning: Callable[[Var], Poly | Op | None]) -> Poly | None:
    """An integer, or an operation's result, if it does not wrap around as NumPy's integers may.

    `meaning` gives a variable's polynomial, or the operation to find that from.
    """
    if isinstance(x, Var):
        found = meaning(x)
        return polynomial_of(found, meaning) if isinstance(found, Op) else found
    if not isinstance(x, Op):
        return poly(x.value) if isinstance(x, Const) and is_integer(x) else None
    fn, operands = x.fn, x.args
    if fn is len and isinstance(span := operands[0], Pack) and span.cls is range:
        fn, operands = range, [*span.items]
    if fn not in ARITHMETIC or x.kwargs or not operands or not all(map(is_integer, operands)):
        return None
    args = [arg for operand in operands if (arg := polynomial_of(operand, meaning))]
    return ARITHMETIC[fn](*args) if len(args) == len(operands) else None


def _product(a: Poly, b: Poly) -> Poly:
    degree = sum(max(map(len, x.terms), default=0) for x in (a, b))
    is_small = len(a.terms) * len(b.terms) <= MOST_TERMS and degree <= HIGHEST_DEGREE
    return a * b if is_small else call(operator.mul, a, b)


def _quotient(a: Poly, b: Poly) -> Poly | None:
    if b == 0:
        return None
    return (a.over(b) if b.constant else None) or call(operator.floordiv, a, b)


def _range_length(*bounds: Poly) -> Poly | None:
    start, stop, step = (ZERO, *bounds, ONE) if len(bounds) == 1 else (*bounds, ONE)[:3]
    negated = _quotient(start - stop, step)  # so that it rounds up
    return negated and call(max, -negated, ZERO)


ARITHMETIC: dict[object, Callable[..., Poly | None]] = {
    **{fn: fn for fn in (operator.add, operator.sub, operator.neg)},
    operator.mul: _product,
    operator.floordiv: _quotient,
    min: partial(call, min),
    max: partial(call, max),
    int: poly,
    range: _range_length,
}


def range_of(loop: Loop) -> tuple[Atom, Atom, int] | None:
    """The start, stop and step of a loop over a range whose step is known."""
    if not (isinstance(loop.over, Pack) and loop.over.cls is range):
        return None
    items = loop.over.items
    start, stop, step = (Const(0), *items, Const(1)) if len(items) == 1 else (*items, Const(1))[:3]
    return (start, stop, step.value) if isinstance(step, Const) and step.value else None


class Variable(Symbol):
    """An integer of the IR that is not computed from others."""

    def __init__(self, atom: Atom, low: Poly | None = None, high: Poly | None = None) -> None:
        super().__init__(low, high)
        self.atom = atom


class Indices:
    def __init__(self, block: Block) -> None:
        self.known: dict[Atom, Poly] = {}
        self.is_nonnegative = cache(is_nonnegative)
        for stmt in walk(block):
            if isinstance(stmt, Loop) and stmt.item is not None and (span := range_of(stmt)):
                first, stop = self.polynomial(span[0]), self.polynomial(span[1])
                bounds = (first, stop - 1) if span[2] > 0 else (stop + 1, first)
                self.known[stmt.item] = poly(Variable(stmt.item, *bounds))
            elif isinstance(stmt, Op) and len(stmt.results) == 1:
                if getattr(stmt.results[0].type, "scalars", None) == {int}:  # NumPy's integers wrap around
                    self.note(stmt, stmt.results[0])

    def note(self, op: Op, result: Var) -> None:
        if found := polynomial_of(op, self.polynomial):
            self.known[result] = found
        elif op.fn is len or (op.fn is operator.getitem and isinstance(op.args[0].type, Shape)):
            self.known[result] = poly(Variable(result, ZERO))

    def polynomial(self, atom: Atom) -> Poly:
        if atom not in self.known:
            self.known[atom] = polynomial_of(atom, lambda var: None) or poly(Variable(atom))
        return self.known[atom]

    def same(self, a: Atom, b: Atom) -> bool:
        """Whether two subscripts are proved to pick the same elements."""
        first, second = parts_of(a), parts_of(b)
        return len(first) == len(second) and all(map(self.same_part, first, second))

    def same_part(self, a: Atom, b: Atom) -> bool:
        if isinstance(a, Pack) and isinstance(b, Pack):
            return is_slice(a) and is_slice(b) and all(map(self.same_part, a.items, b.items))
        if is_integer(a) and is_integer(b):
            return self.polynomial(a) == self.polynomial(b)
        return isinstance(a, Const) and isinstance(b, Const) and a.value is b.value

    def apart(self, a: Atom, b: Atom) -> bool:
        """Whether they are proved to share no element."""
        return not may_overlap(self.subscripts(a), self.subscripts(b))

    def subscripts(self, index: Atom) -> list[Poly | None]:
        """The place along each of the first axes. That of a slice is a new symbol, which ranges over it."""
        found: list[Poly | None] = []
        for part in parts_of(index):
            if is_integer(part):
                found.append(self.from_the_start(part))
            elif isinstance(part, Pack) and is_slice(part):
                found.append(self.within(*part.items) if len(part.items) == 3 else None)
            else:
                break
        return found

    def within(self, start: Atom, stop: Atom, step: Atom) -> Poly | None:
        if not (isinstance(step, Const) and step.value in (None, 1)):
            return None
        low, end = self.from_the_start(start), self.from_the_start(stop)
        return poly(Symbol(low, end and end - 1)) if low or end else None

    def from_the_start(self, index: Atom) -> Poly | None:
        """None if it may be negative, since it could then be any element."""
        return place if is_integer(index) and self.is_nonnegative(place := self.polynomial(index)) else None
