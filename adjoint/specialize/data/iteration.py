"""Iteration. Known lengths of unlike items unroll; everything else becomes a loop over a range."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import replace

from adjoint.ir.nodes import FALSE, TRUE, Atom, Block, Const, Pack, Var, is_static, static_value, walk
from adjoint.ir.types import BOOL, INT, Shape
from adjoint.runtime import language
from adjoint.specialize.core.peeling import changes_rank
from adjoint.specialize.core.values import (
    CONFLICT,
    Array,
    Box,
    External,
    Generator,
    Indexed,
    Nullable,
    Value,
    View,
    is_pack,
    lift,
    list_of,
)
from adjoint.specialize.data.attributes import Attributes
from adjoint.specialize.data.operands import LONGEST_UNROLLED

LONGEST_RETRIED = 32
"""A loop of known length, up to this, unrolls if it cannot be followed as a loop."""
LONGEST_PINNED = 16
"""So does one whose length the arguments decide, up to this. The length is then part of the version."""
LONGEST_IN_RULE = 16
"""A rule's loop of known length always unrolls, up to this."""


class Iteration(Attributes):
    unrolling = 0
    """How many of the open loops are being unrolled, and are past their first pass."""
    prefers_unrolling = False
    """Whether to unroll the short loops that fill containers, so that those keep a known length."""
    could_unroll = False
    """Whether there has been such a loop, so that a second try is worth making."""

    def truth(self, x: Value) -> Atom:
        """An operand that is as true as x."""
        if is_pack(x, Nullable):
            answer = Box(FALSE)
            self.branch(x.items[0], lambda: self.put(answer, self.truth(x.items[1])), lambda: None)
            return answer.state
        if isinstance(x, Const):
            return Const(bool(x.value))
        if self.number_type(x) is not None or (isinstance(x, Var) and not isinstance(x.type, Shape)):
            return self.atom(x)
        if (cls := self.class_of(x)) is None:
            self.give_up("a condition is known only at run time")
        if (method := self.named_method(x, "__bool__")) is not None:
            return self.truth(self.call(method, [], {}))
        if hasattr(cls, "__bool__") and cls is not range:
            self.give_up("a condition is known only at run time")
        return self.truth(self.length_of(x)) if hasattr(cls, "__len__") else TRUE

    def negate(self, x: Value) -> Atom:
        cond = self.truth(x)
        if isinstance(cond, Const):
            return Const(not cond.value)
        return self.emit(operator.not_, [cond], BOOL, generated=True)

    def length_of(self, x: Value) -> Value:
        if (method := self.named_method(x, "__len__")) is not None:
            return self.call(method, [], {})
        if is_pack(x, range):
            if is_static(x):
                return Const(len(static_value(x)))
            return self.emit(len, [x], INT, generated=True)
        if isinstance(x, External) and type(x.value) in (list, dict) and x.opened is None:
            return self.emit(len, [self.externals.measured(x)], INT, generated=True)
        if (items := self.items(x)) is not None or (items := self.mapping(x)) is not None:  # type: ignore[assignment]
            return Const(len(items))
        if isinstance(x, Const) and isinstance(x.value, str):
            return Const(len(x.value))
        atom = self.atom(x)
        return self.emit(len, [atom], INT) if isinstance(atom.type, Shape) else self.length(atom)

    def arithmetic(self, function: Callable[..., int], a: Value, b: Value) -> Value:
        """Arithmetic on the integers that drive a loop."""
        if isinstance(a, Const) and isinstance(b, Const):
            return Const(function(a.value, b.value))
        for identity, functions in ((0, (operator.add, operator.sub)), (1, (operator.mul,))):
            if function in functions and isinstance(b, Const) and b.value == identity:
                return a
        if function is operator.add and isinstance(a, Const) and a.value == 0:
            return b
        return self.emit(function, [a, b], INT, generated=True)

    def fixed(self, items: tuple[Value, ...] | list[Value]) -> Indexed:
        """An iterator over these."""
        return Indexed(Const(len(items)), lambda k: items[k.value], len(items))

    def iterator(self, x: Value) -> Indexed | Generator:
        if isinstance(x, (Indexed, Generator)):
            return x
        if self.class_of(x) is range:
            x = self.opened(x)
            start, _, step = x.items
            return Indexed(
                self.length_of(x),
                lambda k: self.arithmetic(operator.add, start, self.arithmetic(operator.mul, k, step)),
                span=x,
            )
        if (method := self.named_method(x, "__iter__")) is not None:
            if self.named_method(x, "__next__") is not None:
                self.give_up("an object is its own iterator")
            return self.iterator(self.call(method, [], {}))
        if isinstance(x, Const) and isinstance(x.value, str) and len(x.value) <= LONGEST_UNROLLED:
            return self.fixed([*map(Const, x.value)])
        x = self.opened(x)
        if isinstance(x, Pack) and issubclass(x.cls, tuple):
            return self.fixed(x.items)
        if isinstance(x, (Array, View)):
            return Indexed(self.length_of(x), lambda k: self.get_item(x, k))
        if isinstance(x, Box) and x.cls is dict:
            return self.unchanging(x, self.fixed([*map(lift, self.mapping(x) or ())]))
        if isinstance(x, Box) and x.cls is list:
            items, iterator = self.items(x), Indexed(self.length_of(x), lambda k: self.get_item(x, k))
            return self.unchanging(x, replace(iterator, unroll=None if items is None else len(items)))
        self.give_up("this iterates over something that is known only at run time")

    def unchanging(self, box: Box, iterator: Indexed) -> Indexed:
        """A container that grows or shrinks while it is iterated over is left to the general translation."""
        resizes, fetch = box.resizes, iterator.item

        def check() -> None:
            if box.resizes != resizes:
                self.give_up("a container changes while it is iterated over")

        iterator.item = lambda k: check() or fetch(k)  # type: ignore[func-returns-value]
        iterator.checks.append(check)
        return iterator

    def consume(self, iterator: Indexed | Generator) -> None:
        if not (isinstance(iterator.unused.state, Const) and iterator.unused.state.value):
            self.give_up("an iterator is used more than once")
        self.put(iterator.unused, FALSE)

    def each(self, x: Value, visit: Callable[[Value], Atom | None]) -> None:
        """`visit` may return whether to stop."""
        iterator = self.iterator(x)
        self.consume(iterator)
        if isinstance(iterator, Generator):
            iterator.run(visit)
            return
        known = iterator.length.value if isinstance(iterator.length, Const) else None
        if iterator.unroll is not None or known == 0:
            self.unrolled(iterator, visit, iterator.unroll if known is None else known)
        elif known is not None and known <= LONGEST_IN_RULE and self.in_rule:
            self.unrolled(iterator, visit, known)  # a rule's short loops run over axes
        else:
            self.repeat(iterator, visit, known)
        for check in iterator.checks:
            check()

    def repeat(self, iterator: Indexed, visit: Callable[[Value], Atom | None], known: int | None) -> None:
        """A loop if that works, or else, if it is short, its passes one after another."""
        count = self.example_of(iterator.length, {}) if known is None else known
        if count is None or count > (LONGEST_PINNED if known is None else LONGEST_RETRIED):
            return self.rolled(iterator, visit)

        def roll() -> None:
            start, before = self.now(), len(self.stmts)
            self.unrollable += 1
            try:
                self.rolled(iterator, visit)
            finally:
                self.unrollable -= 1
            if any(map(has_lost_length, self.changed_since(start))):
                self.could_unroll = True
                if self.prefers_unrolling or (
                    self.peels and any(map(changes_rank, walk(Block(self.stmts[before:]))))
                ):
                    self.give_up("a container is filled")

        if self.attempt(roll):
            return None
        length, span = self.pinned(iterator.length), iterator.span
        if span is not None and all(parts := [self.pinned(part) for part in span.items]):
            steps = range(*(part.value for part in parts))[:: -1 if iterator.backwards else 1]  # type: ignore[union-attr]
            return self.unrolled(self.fixed([*map(Const, steps)]), visit, count)
        return self.unrolled(replace(iterator, length=length), visit, count)

    def rolled(self, iterator: Indexed, visit: Callable[[Value], Atom | None]) -> None:
        def one_pass(k: Value) -> Atom:
            return visit(iterator.item(k)) or FALSE

        def whole() -> None:
            if iterator.span is not None:
                self.loop(lambda item: visit(item) or FALSE, shortest(iterator.span), iterator.backwards)
            else:
                self.loop(one_pass, Pack(range, (iterator.length,)))

        self.loop_or_peel(
            whole,
            runs=lambda: self.has_pass(0, iterator.length),
            first=lambda: one_pass(Const(0)),
            rest=lambda: self.loop(one_pass, Pack(range, (Const(1), iterator.length))),
        )

    def unrolled(self, iterator: Indexed, visit: Callable[[Value], Atom | None], count: int | None) -> None:
        stopped = Box(FALSE, name="done")

        def step(k: int) -> None:
            inside = self.has_pass(k, iterator.length)
            self.branch(
                inside, lambda: self.put(stopped, visit(iterator.item(Const(k))) or FALSE), lambda: None
            )

        for k in range(count or 0):
            self.unrolling += k > 0
            try:
                self.branch(stopped.state, lambda: None, lambda: step(k))  # noqa: B023
            finally:
                self.unrolling -= k > 0

    def counted(self, x: Value) -> tuple[Value, ...] | None:
        """Like `items`, for anything iterable. It compiles for the present length of what is short."""
        if (items := self.items(x)) is not None:
            return items
        iterator = self.iterator(x)
        if isinstance(iterator, Generator):
            return self.counted(self.listed(iterator))
        count = self.example_of(iterator.length, {})
        if count is None or count > LONGEST_UNROLLED:
            return None
        self.pinned(iterator.length)
        self.consume(iterator)
        return tuple(iterator.item(Const(k)) for k in range(count))

    def listed(self, x: Value) -> Box:
        """`list(x)`."""
        result = list_of(())
        source = self.opened(x)
        if isinstance(source, Box) and source.cls is list and isinstance(source.state, Var):
            result.state = self.emit(list, [source.state], source.state.type)
        else:
            self.each(x, lambda item: self.append(result, item))
        return result

    def append(self, box: Box, item: Value) -> None:
        raise NotImplementedError

    def unpack(self, x: Value, count: int) -> list[Value]:
        if (items := self.items(x)) is None:
            if isinstance(x, Var) and x.type == Shape(None):
                self.check_length(x, count)
                return [self.get_item(x, Const(k)) for k in range(count)]
            iterator = self.iterator(x)
            if isinstance(iterator, Generator):
                return self.unpack(self.listed(iterator), count)
            self.consume(iterator)
            if not isinstance(iterator.length, Const):
                self.check_length(iterator.length, count)
            elif iterator.length.value != count:
                self.give_up("there are too many or too few values to unpack")
            items = tuple(iterator.item(Const(k)) for k in range(count))
        if len(items) != count:
            self.give_up("there are too many or too few values to unpack")
        return list(items)

    def check_length(self, length: Atom, count: int) -> None:
        if isinstance(length.type, Shape):
            length = self.emit(len, [length], INT)
        self.do(language.check_length, length, Const(count))


def has_lost_length(box: Box) -> bool:
    if box.cls is list:
        return not is_pack(box.state, list)
    return box.cls is not None and box.state is CONFLICT


def shortest(span: Pack) -> Pack:
    """`range(n)` rather than `range(0, n, 1)`."""
    start, stop, step = span.items
    if not (isinstance(step, Const) and step.value == 1):
        return span
    return Pack(range, (stop,) if isinstance(start, Const) and start.value == 0 else (start, stop))
