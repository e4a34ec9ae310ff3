"""Which elements of shared arrays a loop's iterations use, and how far apart two must be never to use the same.

A proof would often need facts that are only checked at run time. So each answer comes with *conditions*: integers,
known before the loop, that must not be negative. They hold for the sizes at hand, and the kernel tests them.
"""

from __future__ import annotations

import enum
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

from adjoint.backends.kernel.loop_ir.nodes import (
    Assign,
    For,
    Let,
    Load,
    Name,
    Pointer,
    Role,
    Statement,
    Store,
    as_integer,
)
from adjoint.backends.kernel.loop_ir.operations import INT, Opcode, formula_of
from adjoint.backends.kernel.loop_ir.traversal import defines, walk
from adjoint.backends.kernel.passes.parallel.tapes import ON_STACKS
from adjoint.backends.kernel.passes.parallel.work import Sizes
from adjoint.ir.polynomials import ZERO, Poly, is_nonnegative, poly

Conditions: TypeAlias = list[Poly]
TRANSPARENT: dict[Opcode, Callable[[Poly, Poly], list[Poly]]] = {
    Opcode.CHECKED_SUM: lambda x, y: [x + y],
    Opcode.CHECKED_PRODUCT: lambda x, y: [x * y],
    Opcode.CHECKED_INDEX: lambda x, length: [x, x],
    Opcode.INT_REMAINDER: lambda x, length: [x, x, length - 1 - x],
}
"""What each gives, and then what must not be negative for that to be so."""


class Use(enum.Enum):
    READ, WRITE, ADD = range(3)


class Access(NamedTuple):
    use: Use
    place: Poly | None
    """None if it could be any element."""


class Span(NamedTuple):
    """The first and the last element that an iteration may use, in terms of the loop's counter."""

    low: Poly
    high: Poly


def shared_accesses(loop: For, local: set[Name]) -> dict[Pointer, list[Access]]:
    """By the pointer or the stack from outside. What the loop allocates, pushes or pops is an iteration's own."""
    sources: dict[Name, list[Pointer]] = defaultdict(list)
    bottoms: dict[Name, Pointer] = {}
    for stmt in walk(loop.body):
        if isinstance(stmt, Assign):
            for target, value in zip(stmt.targets, stmt.values):
                sources[target] += [value] if isinstance(value, Pointer) else []
        elif isinstance(stmt, Let) and isinstance(stmt.result, Pointer):
            if stmt.formula.opcode not in (Opcode.EXTEND, Opcode.RETRACT):
                sources[stmt.result] = [x for x in stmt.args if isinstance(x, Pointer)]
            if stmt.formula.opcode is Opcode.BOTTOM:
                bottoms[stmt.result] = sources[stmt.result][0]
    found: dict[Pointer, dict[Access, None]] = defaultdict(dict)
    for pointer, use, index in itertools.chain.from_iterable(map(_accesses, walk(loop.body))):
        origins = [pointer]
        for origin in origins:
            origins += [x for x in sources[origin] if x not in origins]
            if origin not in local:
                is_exact = origin is bottoms.get(pointer, pointer)
                found[origin][Access(use, index) if is_exact else Access(_blind(use), None)] = None
    return {pointer: list(accesses) for pointer, accesses in found.items()}


def _blind(use: Use) -> Use:
    return Use.WRITE if use is Use.ADD else use


def _accesses(stmt: Statement) -> Iterator[tuple[Pointer, Use, Poly | None]]:
    if isinstance(stmt, Load):
        yield stmt.pointer, Use.READ, stmt.index
    elif isinstance(stmt, Store):
        yield stmt.pointer, Use.ADD if stmt.adds else Use.WRITE, stmt.index
    elif isinstance(stmt, Let) and stmt.formula.opcode not in ON_STACKS:
        for use, positions in ((Use.READ, stmt.traits.reads), (Use.WRITE, stmt.traits.writes)):
            yield from ((x, use, None) for k in positions if isinstance(x := stmt.args[k], Pointer))


class Iterations:
    def __init__(self, loop: For, counters: set[Name], sizes: Sizes, edge: int = 0) -> None:
        """`counters` are those of all the kernel's loops. It leaves out `edge` iterations at each end."""
        self.loop, self.counters, self.sizes = loop, counters, sizes
        self.last = loop.stop - 1 - edge
        self.later = Name(INT, loop.index.scope)
        """The counter in a later iteration."""
        self.bounds: dict[Name, Span | None] = {
            loop.index: Span(loop.start + edge, self.last),
            self.later: None,
        }
        """Those of the loop's integers, each in terms of the ones before."""
        self.exact: dict[Name, tuple[Poly, Conditions]] = {}
        """The integers that are polynomials in the others, and on what conditions."""
        for stmt in walk(loop.body):
            self.bounds.update(dict.fromkeys([x for x in defines(stmt) if x.dtype == INT], _bounds(stmt)))
            if isinstance(stmt, Let) and stmt.formula in map(formula_of, TRANSPARENT):
                self._see_through(stmt)
        sizes.known[self.later] = sizes(poly(loop.index))

    def _see_through(self, check: Let) -> None:
        conditions: Conditions = []
        x, y = (self.expanded(as_integer(arg), conditions) for arg in check.args)
        value, *needs = TRANSPARENT[check.formula.opcode](x, y)
        if all(self._holds(need, conditions) for need in needs):
            self.exact.update(dict.fromkeys(defines(check), (value, conditions)))

    def expanded(self, index: Poly, conditions: Conditions) -> Poly:
        for name in filter(self.exact.__contains__, index.names):
            index = index.replace({name: self.exact[name][0]})
            conditions += self.exact[name][1]
        return index

    def apart(self, first: list[Poly], second: list[Poly], distance: int) -> Conditions | None:
        """That no index of the first is one of the second, in iterations at least so far apart. None if one is."""
        self.bounds[self.later] = Span(poly(self.loop.index) + distance, self.last)
        moduli = dict.fromkeys(
            index.split(name)[0] for index in first + second for name in index.names if name in self.counters
        )
        for modulus in [
            None,
            *(m for m in moduli if self.sizes(m) > 1 and self.bounds.keys().isdisjoint(m.names)),
        ]:
            conditions: Conditions = []
            ours, theirs = (self._spans(indices, modulus, conditions) for indices in (first, second))
            if ours is not None and theirs is not None:
                pairs = dict.fromkeys([*itertools.product(ours, theirs), *itertools.product(theirs, ours)])
                if all(self._is_clear(*pair, conditions) for pair in pairs):
                    return conditions
        return None

    def _spans(self, indices: list[Poly], modulus: Poly | None, conditions: Conditions) -> list[Span] | None:
        """With a modulus they are of columns: elements that are equal leave equal remainders."""
        offsets: dict[Poly, list[int]] = defaultdict(list)
        for index in indices:
            index = index if modulus is None else _remainder(index, modulus)
            offsets[index - index.offset].append(index.offset)
        spans = []
        for core, found in offsets.items():
            low, high = (self._least(x, conditions, self.loop.index) for x in (core, -core))
            if low is None or high is None:
                return None
            spans.append(span := Span(low + min(found), -high + max(found)))
            if modulus is not None and not all(
                self._holds(x, conditions) for x in (span.low, modulus - 1 - span.high)
            ):
                return None
        return spans

    def _is_clear(self, earlier: Span, other: Span, conditions: Conditions) -> bool:
        low, high = (x.replace({self.loop.index: poly(self.later)}) for x in other)
        return self._holds(low - earlier.high - 1, conditions) or self._holds(
            earlier.low - high - 1, conditions
        )

    def _holds(self, value: Poly, conditions: Conditions) -> bool:
        """Whether it is never negative in the loop. If so, this adds the conditions for that."""
        own: Conditions = []
        least = self._least(value, own)
        if least is None or self.sizes(least) < 0:
            return False
        conditions += own if is_nonnegative(least) else [*own, least]
        return True

    def _least(self, value: Poly, conditions: Conditions, kept: Name | None = None) -> Poly | None:
        """Each of the loop's integers in turn, the innermost first, takes its worst value."""
        for name, span in reversed(self.bounds.items()):
            while name is not kept and name in value.names:
                slope, rest = value.split(name)
                if span is None:
                    return None
                if self._holds(slope, conditions):
                    value = slope * span.low + rest
                elif self._holds(-slope, conditions):
                    value = slope * span.high + rest
                else:
                    return None
        return value if all(name is kept or name not in self.bounds for name in value.names) else None


def _bounds(stmt: Statement) -> Span | None:
    if isinstance(stmt, For):
        return None if stmt.role is Role.WHILE else Span(stmt.start, stmt.stop - 1)
    if isinstance(stmt, Let) and stmt.result is not None:
        is_remainder = stmt.formula == formula_of(Opcode.INT_REMAINDER) and stmt.result.low is not None
        if is_remainder or stmt.formula == formula_of(Opcode.CHECKED_INDEX):
            return Span(ZERO, as_integer(stmt.args[1]) - 1)
    return None


def _remainder(value: Poly, modulus: Poly) -> Poly:
    """It differs from the value by a multiple of the modulus."""
    lead, factor = max(modulus.terms.items(), key=lambda item: len(item[0]))
    quotient = value
    for name in lead:
        quotient = quotient.split(name)[0]
    return value - Poly({term: round(x / factor) for term, x in quotient.terms.items()}) * modulus
