"""Takes a call's arguments apart into operands and the structure around them, and does the same for its result."""

from __future__ import annotations

import operator
import types
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from functools import partial

from adjoint.analysis.aliasing import holds_arrays
from adjoint.ir.guards import Apply, Same
from adjoint.ir.nodes import Atom, Const, Pack, Var
from adjoint.ir.types import Number, Seq, Shape, Type
from adjoint.specialize.core.opening import read_state
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import (
    Array,
    Box,
    Choice,
    Closure,
    External,
    Held,
    Kind,
    Layout,
    Marker,
    Method,
    Partial,
    Phi,
    Ref,
    Row,
    Shared,
    Template,
    Value,
    View,
    serials,
)

MOST_OPERANDS = 100


class Signature:
    """`visit` gives the callee's own copy of a value, which it must not change."""

    def __init__(self, s: Specialiser, stand_in: Callable[[int, Var | Const], Atom] = lambda _, x: x) -> None:
        """`stand_in` gives what the callee has for the operand at a position."""
        self.s, self.stand_in = s, stand_in
        self.structure: list[object] = []
        self.operands: list[Var | Const] = []
        self.names: list[str | None] = []
        self.boxes: dict[Box, Box] = {}
        """Each container, object or cell, and its copy."""
        self.pinned: set[Value] = set()
        self.holders: dict[int, tuple[Box, Box]] = {}
        """By operand: the array, list or variable that holds it and that the caller may change, and the copy."""

    def operand(self, x: Var | Const, name: str | None) -> Value:
        if len(self.operands) >= MOST_OPERANDS:
            self.s.give_up("a call has too many operands")
        self.structure.append(Var)
        self.operands.append(x)
        self.names.append(name or getattr(x, "name", None))
        own = self.stand_in(len(self.operands) - 1, x)
        is_array = isinstance(own, Var) and isinstance(own.type, Number) and own.type.array is not False
        return Array(own, frozen=True) if isinstance(own, Var) and is_array else own

    def note_holder(self, x: Box | View, copy: Value) -> Value:
        """For the latest operand."""
        if isinstance(x, Box) and isinstance(copy, Box) and not (x.frozen or x.is_outside):
            if x.state is self.operands[-1] and not holds_arrays(self.operands[-1]):
                self.holders[len(self.operands) - 1] = x, copy
        return copy

    def visit(self, x: Value, name: str | None = None) -> Value:
        s, note = self.s, self.structure.append
        if isinstance(x, (Array, View)):
            return self.note_holder(x, self.operand(s.contents(x), name))
        if isinstance(x, Var) or (isinstance(x, Const) and _is_quantity(x)):
            return self.operand(x, name)
        if isinstance(x, Pack):
            note((x.cls, len(x.items)))
            if x.cls is not dict:
                return Pack(x.cls, tuple(self.visit(item, name) for item in x.items))
            items: list[Value] = []
            for key, item in zip(x.items[::2], x.items[1::2]):
                note((type(key.value), key.value))
                items += key, self.visit(item, key.value if isinstance(key.value, str) else name)
            return Pack(dict, tuple(items))
        if type(x) is Box:
            return self.box(x, name)
        if isinstance(x, Ref) and x.draft is None:
            note(x.pool)
            self.pin(x.pool.shared.values())
            return Ref(x.pool, self.atom(x.index, name))
        if isinstance(x, Row):
            note((Row, x.depth))
            self.pin([x.table])
            return Row(x.table, x.depth, self.atom(x.start, None), self.atom(x.length, None))
        if isinstance(x, Choice):
            self.visit(Const(x.kinds))
            return Choice(x.kinds, self.atom(x.tag, name and f"{name}_tag"), self.atom(x.index, name))
        if isinstance(x, Const) and type(x.value) is tuple and all(isinstance(k, Kind) for k in x.value):
            note(x.value)
            self.pin(kind.value for kind in x.value if isinstance(kind, Shared))
            return x
        if isinstance(x, Const):
            note((type(x.value), x.value) if isinstance(x.value, (str, Layout)) else _Identity(x.value))
            return x
        if isinstance(x, (External, Marker)):
            note(x := _canonical(s, x) if isinstance(x, External) else x)
            return x
        if isinstance(x, Closure):
            note((x.code, id(x.scope)))
            defaults = [self.visit(x.defaults(k)) for k in range(x.default_count)]
            keywords = {key: partial(_same, self.visit(get())) for key, get in x.keyword_defaults.items()}
            return replace(self.closure(x), defaults=defaults.__getitem__, keyword_defaults=keywords)
        if isinstance(x, Partial):
            note((Partial, len(x.args), *x.kwargs))
            function, args = self.visit(x.function), [*map(self.visit, x.args)]
            return Partial(function, args, {key: self.visit(item, key) for key, item in x.kwargs.items()})
        if isinstance(x, Method):
            note((Method, x.name))
            return Method(self.visit(x.owner, name), x.name)
        s.give_up("an iterator is passed to a function that is not inlined")

    def atom(self, x: Atom, name: str | None) -> Atom:
        own = self.visit(x, name)
        assert isinstance(own, (Var, Const))
        return own

    def pin(self, values: Iterable[Value]) -> None:
        """For what a callee reaches other than through a copy. It reads that as it was when it was compiled."""
        for x in values:
            if x not in self.pinned:
                self.pinned.add(x)
                inner = Signature(self.s)
                inner.pinned = self.pinned
                inner.visit(x)
                atoms = (a if isinstance(a, Var) else (type(a.value), repr(a.value)) for a in inner.operands)
                self.structure += *inner.structure, *atoms

    def closure(self, f: Closure) -> Closure:
        return replace(f, cells=[*map(self.visit, f.cells, f.code.co_freevars)], is_lasting=False)

    def box(self, x: Box, name: str | None) -> Box:
        if x in self.boxes:
            self.structure.append(list(self.boxes).index(x))
            return self.boxes[x]
        self.structure.append((Box, x.cls))
        copy = self.boxes[x] = replace(x, frozen=True, serial=next(serials), is_lasting=False)
        count, copy.state = len(self.operands), self.visit(read_state(self.s, x), name)
        if len(self.operands) > count:
            self.note_holder(x, copy)
        return copy


class _Identity:
    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value


def _same(x: Value) -> Value:
    return x


def _is_quantity(x: Const) -> bool:
    """A truth value mostly chooses what the callee does, so each has a callee of its own."""
    return isinstance(x.type, Number) and x.type.array is False and x.type.category != "b"


def _canonical(s: Specialiser, x: External) -> External:
    """A closure that calls itself is found again in its own cell, by a longer way each time."""
    if type(x.value) not in (types.CellType, types.FunctionType) or x.slots:
        return x
    first = s.callees.canonical.setdefault(id(x.value), x)
    if first is not x:
        s.guard.require(Same(Apply(operator.is_, x.source, first.source), True))
    return first


def outside_state(s: Specialiser) -> tuple[object, ...]:
    """What has been assigned or written outside the function so far."""
    changed = Signature(s)
    boxes = list(dict.fromkeys(box for box, _ in s.log if box.is_outside))
    changed.pin(boxes)
    return *boxes, *changed.structure


def kind_of(typ: Type) -> Hashable:
    """A type without its lengths."""
    if isinstance(typ, Number):
        return typ.scalars, typ.rank, typ.array, typ.maybe_active
    if isinstance(typ, Seq):
        return Seq, typ.item and kind_of(typ.item)
    return (Shape, None if typ.dims is None else len(typ.dims)) if isinstance(typ, Shape) else typ


def result_template(s: Specialiser, x: Template, boxes: list[Box]) -> Template:
    """A held value with a `Phi` for each variable. Its containers are added to `boxes`."""
    if isinstance(x, Held) and x.cls is None:
        return result_template(s, x.state, boxes)
    if isinstance(x, Var):
        if holds_arrays(x):
            s.give_up("a list of arrays is returned, and they may have other names")
        return Phi(x.type)
    if isinstance(x, Pack):
        return Pack(x.cls, tuple(result_template(s, item, boxes) for item in x.items))
    if isinstance(x, Held) and isinstance(x.box, Box):
        boxes.append(x.box)
        return Held(None, result_template(s, x.state, boxes), x.cls)
    if isinstance(x, (Const, External, Marker)):
        return x
    s.give_up("a function or an iterator is returned")


def map_types(x: Template, change: Callable[[Type], Type]) -> Template:
    if isinstance(x, Phi):
        return Phi(change(x.type))
    if isinstance(x, Pack):
        return Pack(x.cls, tuple(map_types(item, change) for item in x.items))
    return Held(None, map_types(x.state, change), x.cls) if isinstance(x, Held) else x


def containers_in(x: Value) -> list[Box]:
    if isinstance(x, Pack):
        return [box for item in x.items for box in containers_in(item)]
    return [x, *containers_in(x.state)] if type(x) is Box else []
