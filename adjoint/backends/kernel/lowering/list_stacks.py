"""Lists and tapes. Each is a stack of elements, with a stack of lengths beside it if its items are arrays."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from adjoint.analysis.activity import joins, reachable
from adjoint.backends.kernel.library.indexing import position, same_shape
from adjoint.backends.kernel.library.table import dtype_of
from adjoint.backends.kernel.loop_ir.builder import GUESS, INDEX, VALUE, Builder, Dims, dims_of, literal
from adjoint.backends.kernel.loop_ir.names import INT
from adjoint.backends.kernel.loop_ir.nodes import (
    VARYING_RANK,
    Array,
    Let,
    Memory,
    Pointer,
    Tag,
    Unsupported,
    packed,
)
from adjoint.ir import ops
from adjoint.ir.nodes import Block, Function, Loop, Op, Var, definitions, operands_of, variables, walk
from adjoint.ir.polynomials import ONE, ZERO, Poly, poly, product
from adjoint.ir.types import PYTHON_NUMBERS, Number, Seq, Shape, Type, join


@dataclass(eq=False)
class ListGroup:
    """The variables that are one list at different times."""

    members: set[Var]
    types: list[Type] = field(default_factory=list)
    is_tape: bool = False
    """It starts empty in one place, and is only pushed to and popped from."""
    is_refilled: bool = False
    """It may be pushed to while an item that was popped is still in use."""

    @property
    def item(self) -> Type:
        typ: Type | None = self.types[0] if self.types else Number(frozenset({float}))
        for other in self.types:
            typ = typ and join(typ, other)
        if not isinstance(typ, (Number, Shape)):
            raise Unsupported("a list holds items that are neither numbers nor arrays")
        if (typ.dims if isinstance(typ, Shape) else typ.shape) is None:
            raise Unsupported(VARYING_RANK)
        return typ


def group_lists(functions: list[Function]) -> dict[Var, ListGroup]:
    links: dict[Var, list[Var]] = defaultdict(list)
    stmts = [stmt for function in functions for stmt in walk(function.body)]
    for stmt in stmts:
        is_write = isinstance(stmt, Op) and stmt.effect.name == "WRITE"
        for a, b in [(stmt.args[0], stmt.results[0])] if is_write else joins(stmt):  # type: ignore[union-attr]
            if isinstance(a, Var) and isinstance(b.type, Seq):
                links[a].append(b)
                links[b].append(a)
    families: dict[Var, ListGroup] = {}
    for var in (var for function in functions for var in (*function.params, *definitions(function.body))):
        if isinstance(var.type, Seq):
            if var not in families:
                family = ListGroup(reachable([var], links))
                families.update(dict.fromkeys(family.members, family))
            families[var].types += [var.type.item] if var.type.item else []
    starts: dict[ListGroup, int] = defaultdict(int)
    spoilt, popped = set[Any](), set[Any]()
    for stmt in stmts:
        if isinstance(stmt, Loop):
            popped |= _subjects(stmt, ops.pop, families) & _subjects(stmt, ops.append, families)
        elif not isinstance(stmt, Op):
            continue
        elif stmt.fn in (ops.append, ops.pop) and stmt.results[0] in families:
            family = families[stmt.results[0]]
            family.types.append((stmt.args if stmt.fn is ops.append else stmt.results)[1].type)
            family.is_refilled |= stmt.fn is ops.append and family in popped
            popped |= {family} if stmt.fn is ops.pop else set()
        elif stmt.fn is ops.bind and getattr(stmt.results[0].type, "is_tape", False):
            starts[families[stmt.results[0]]] += 1
        else:
            made = [] if stmt.fn is ops.project else stmt.results
            spoilt.update(families.get(var) for var in (*variables(operands_of(stmt)), *made))
    for family, count in starts.items():
        family.is_tape = count == 1 and family not in spoilt
    return families


def _subjects(loop: Loop, fn: Any, families: dict[Var, ListGroup]) -> set[ListGroup | None]:
    return {families.get(op.results[0]) for op in walk(Block([loop])) if getattr(op, "fn", None) is fn}


class Stack:
    """A list while compiling."""

    def __init__(self, b: Builder, family: ListGroup, is_private: bool) -> None:
        """A private list is made in this kernel and never leaves it."""
        item = family.item
        self.family, self.is_shape = family, isinstance(item, Shape)
        self.dtype = INT if self.is_shape else dtype_of(item)
        self.rank = len((item.dims if isinstance(item, Shape) else item.shape) or ())  # type: ignore[union-attr]
        self.holds_python_numbers = isinstance(item, Number) and item.scalars <= PYTHON_NUMBERS
        self.may_settle = is_private and b.guesses
        self.dims: Dims | None = None
        """The shape of every item, if that is known before any loop starts."""
        self.elements, self.lengths = (Pointer(dtype, b.scope, Memory(True)) for dtype in (self.dtype, INT))
        if self.is_shape and not self.rank:
            raise Unsupported("a loop saves the shape of a scalar")

    def open(self, b: Builder) -> Stack:
        for part in (self.elements, self.lengths):
            template = f"new_stack(work, np.{'bool_' if part.dtype == bool else part.dtype.name}, {{}})"
            b.add(Let(part, template, (Tag(part.memories[0]),)))
        return self

    def height(self, b: Builder, part: Pointer) -> Poly:
        height = b.now(INT, "height({})", part, reads=part.memories)
        height.name.low, height.name.is_bounded = ZERO, True
        return height

    def block(self, b: Builder, part: Pointer, action: str, *args: Poly) -> Pointer:
        pointer, effect = Pointer(part.dtype, b.scope, *part.memories), "reads" if not args else "writes"
        b.add(Let(pointer, f"{action}({{}}{', {}' * len(args)})", (part, *args), action == "extend"))
        setattr(b.scope.stmts[-1], effect, part.memories)
        return pointer

    def contents(self, b: Builder, part: Pointer) -> Array:
        return Array(self.block(b, part, "bottom"), ZERO, (self.height(b, part),), (ONE,))

    def count(self, b: Builder) -> Poly:
        if self.rank > 1:
            return b.length(f"{{}} // {self.rank}", self.height(b, self.lengths))
        return self.height(b, self.lengths if self.rank else self.elements)

    def item_dims(self, b: Builder) -> Dims:
        """The shape of the items of a list that is not a tape, and not empty. They all have the same."""
        if self.dims is not None or not self.rank:
            return self.dims or ()
        first = self.block(b, self.lengths, "bottom")
        return tuple(_as_length(b.fetch(first, poly(k))) for k in range(self.rank))

    def push(self, b: Builder, value: Any) -> None:
        dims = tuple(map(b.resolve, value if self.is_shape else dims_of(value)))
        if len(dims) != self.rank:
            raise Unsupported("a list holds arrays of different ranks")
        if not self.rank:
            _push(b, self.elements, b.cast(b.load(value), self.dtype))
            return
        if self.may_settle and all(name.scope is b.top for n in dims for name in n.names):
            self.dims = dims
        self.may_settle = False
        if self.dims is None or not self.family.is_tape:
            for n in dims:
                _push(b, self.lengths, n)
        if self.dims is not None or not self.family.is_tape:
            for n, first in zip(dims, self.item_dims(b)):
                b.same(n, first, GUESS if self.dims else "check_even")
        if not self.is_shape:
            value = b.copy(value) if self.elements.memories[0] in value.pointer.memories else value
            b.assign(
                Array(self.block(b, self.elements, "extend", product(dims)), ZERO, dims, packed(dims)), value
            )

    def pop(self, b: Builder) -> Any:
        self.may_settle = False
        if not self.family.is_tape:
            b.require(self.count(b) - 1, INDEX)
        if not self.rank:
            return _pop(b, self.elements)
        dims = self.dims or ()
        if self.dims is None or not self.family.is_tape:
            popped = [_as_length(_pop(b, self.lengths)) for _ in range(self.rank)]
            dims = dims or tuple(popped[::-1])
        if self.is_shape:
            return dims
        item = Array(self.block(b, self.elements, "retract", product(dims)), ZERO, dims, packed(dims))
        return b.copy(item) if self.family.is_refilled else item

    def as_array(self, b: Builder) -> Array:
        """A copy, since the list may change."""
        return b.copy(self.view(b))

    def view(self, b: Builder) -> Array:
        self.may_settle, count = False, self.count(b)
        if self.is_shape:
            raise Unsupported("it reads a list of shapes")
        if self.rank:
            b.require(count - 1, VALUE)
        dims = (count, *self.item_dims(b))
        return Array(self.block(b, self.elements, "bottom"), ZERO, dims, packed(dims))

    def item(self, b: Builder, index: Poly) -> Array:
        whole = self.view(b)
        start = position(b, index, whole.dims[0]) * whole.strides[0]
        return Array(whole.pointer, start, whole.dims[1:], whole.strides[1:])

    def replace(self, b: Builder, index: Poly, value: Any) -> None:
        item = self.item(b, index)
        same_shape(b, item.dims, dims_of(value))
        b.assign(item, value)

    def fill(self, b: Builder, source: Stack, with_zeros: bool = False) -> None:
        """Makes it a copy of another list."""
        if source is self:
            return
        if source.family.is_tape and source.dims is not None or source.is_shape != self.is_shape:
            raise Unsupported("a tape is copied")
        self.may_settle = False
        if source.rank != self.rank:  # only an empty list can be of either rank
            b.same(source.count(b), ZERO, VALUE)
        for mine, theirs in [(self.elements, source.elements), (self.lengths, source.lengths)][
            : 1 + bool(self.rank)
        ]:
            values = source.contents(b, theirs)
            b.add(Let(None, "clear({})", (mine,), writes=mine.memories))
            target = Array(self.block(b, mine, "extend", values.size), ZERO, values.dims, values.strides)
            b.assign(target, literal(0, mine.dtype) if with_zeros and mine is self.elements else values)


def _as_length(value: Any) -> Poly:
    value.name.low, value.name.is_bounded = ZERO, True
    return value


def _push(b: Builder, part: Pointer, value: Any) -> None:
    b.add(Let(None, "push({}, {})", (part, value), fails=True, writes=part.memories))


def _pop(b: Builder, part: Pointer) -> Any:
    return b.now(np.dtype(part.dtype), "pop({})", part, writes=part.memories)
