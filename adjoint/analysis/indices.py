"""Proves that two subscripts of an array are the same element, or different ones, from the bounds of loops."""

from __future__ import annotations

import operator
from typing import TypeAlias

from adjoint.analysis.inference import is_integer, is_slice, parts_of
from adjoint.ir.nodes import Atom, Block, Const, Loop, Op, Pack, Var, walk
from adjoint.ir.types import Shape

Form: TypeAlias = dict[Var | None, int]
"""A sum of integer variables, each with its factor. None stands for 1."""
ONE: Form = {None: 1}


def plus(a: Form, b: Form, factor: int = 1) -> Form:
    total = {var: a.get(var, 0) + factor * b.get(var, 0) for var in (*a, *b)}
    return {var: count for var, count in total.items() if count}


def range_of(loop: Loop) -> tuple[Atom, Atom, int] | None:
    """The start, stop and step of a loop over a range whose step is known."""
    if not (isinstance(loop.over, Pack) and loop.over.cls is range):
        return None
    items = loop.over.items
    start, stop, step = (Const(0), *items, Const(1)) if len(items) == 1 else (*items, Const(1))[:3]
    return (start, stop, step.value) if isinstance(step, Const) and step.value else None


class Indices:
    def __init__(self, block: Block) -> None:
        self.forms: dict[Var, Form] = {}
        self.bounds: dict[Var, tuple[Form | None, Form | None]] = {}
        """The least and greatest value of each counter and length, in terms of earlier ones."""
        for stmt in walk(block):
            if isinstance(stmt, Loop) and stmt.item is not None and (span := range_of(stmt)):
                first, stop = self.form(span[0]), self.form(span[1])
                is_rising = span[2] > 0
                self.bounds[stmt.item] = (
                    (first, plus(stop, ONE, -1)) if is_rising else (plus(stop, ONE), first)
                )
            elif isinstance(stmt, Op) and len(stmt.results) == 1:
                if getattr(stmt.results[0].type, "scalars", None) == {int}:  # NumPy's integers wrap around
                    self.note(stmt, stmt.results[0])
        self.order = {var: k for k, var in enumerate(self.bounds)}

    def note(self, op: Op, result: Var) -> None:
        if op.fn is len or (op.fn is operator.getitem and isinstance(op.args[0].type, Shape)):
            self.bounds[result] = {}, None
        elif op.fn in (operator.add, operator.sub, operator.mul) and all(map(is_integer, op.args)):
            a, b = map(self.form, op.args)
            if op.fn is not operator.mul:
                self.forms[result] = plus(a, b, 1 if op.fn is operator.add else -1)
            elif set(a) <= {None} or set(b) <= {None}:
                constant, other = (a, b) if set(a) <= {None} else (b, a)
                self.forms[result] = plus({}, other, constant.get(None, 0))

    def form(self, atom: Atom) -> Form:
        if isinstance(atom, Const):
            return plus({}, ONE, int(atom.value))
        assert isinstance(atom, Var)
        return self.forms.get(atom, {atom: 1})

    def is_natural(self, form: Form) -> bool:
        """Whether it is proved to be at least 0."""
        while bounded := [var for var in form if var is not None and var in self.order]:
            latest = max(bounded, key=self.order.__getitem__)
            bound = self.bounds[latest][form[latest] < 0]
            if bound is None:
                return False
            form = plus(plus(form, {latest: 1}, -form[latest]), bound, form[latest])
        return set(form) <= {None} and form.get(None, 0) >= 0

    def same(self, a: Atom, b: Atom) -> bool:
        first, second = parts_of(a), parts_of(b)
        return len(first) == len(second) and all(map(self.same_part, first, second))

    def same_part(self, a: Atom, b: Atom) -> bool:
        if isinstance(a, Pack) and isinstance(b, Pack):
            return is_slice(a) and is_slice(b) and all(map(self.same_part, a.items, b.items))
        if is_integer(a) and is_integer(b):
            return self.form(a) == self.form(b)
        return isinstance(a, Const) and isinstance(b, Const) and a.value is b.value

    def apart(self, a: Atom, b: Atom) -> bool:
        """Whether they share no element. A negative index could be any element, so it proves nothing."""
        for x, y in zip(parts_of(a), parts_of(b)):
            if not all(is_integer(part) or is_slice(part) for part in (x, y)):
                return False
            for (_, end), (start, _) in [(self.extent(x), self.extent(y)), (self.extent(y), self.extent(x))]:
                if end is not None and start is not None and self.is_natural(plus(start, end, -1)):
                    return True
        return False

    def extent(self, part: Atom) -> tuple[Form | None, Form | None]:
        """No element is before the first of these, or at or after the second."""
        if not isinstance(part, Pack):
            form = self.form(part)
            return (form, plus(form, ONE)) if self.is_natural(form) else (None, None)
        if (
            len(part.items) != 3
            or not isinstance(step := part.items[2], Const)
            or step.value not in (None, 1)
        ):
            return None, None
        start, stop = (self.form(x) if is_integer(x) else None for x in part.items[:2])
        return (
            start if start is not None and self.is_natural(start) else None,
            stop if stop is not None and self.is_natural(stop) else None,
        )
