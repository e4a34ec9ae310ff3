"""Lists and tapes. Each is a stack of elements, with a stack of lengths beside it if its items are arrays."""

from __future__ import annotations

from adjoint.backends.kernel.library.dtypes import dtype_of
from adjoint.backends.kernel.library.indices import position, same_shape
from adjoint.backends.kernel.library.list_groups import ListGroup
from adjoint.backends.kernel.loop_ir.builder import Builder
from adjoint.backends.kernel.loop_ir.nodes import (
    Array,
    Dims,
    Let,
    Memory,
    Numeric,
    Pointer,
    as_length,
    dims_of,
    literal,
    packed,
)
from adjoint.backends.kernel.loop_ir.operations import INT, Opcode, X
from adjoint.backends.kernel.unsupported import Unsupported
from adjoint.ir.polynomials import ONE, ZERO, Poly, poly, product
from adjoint.ir.types import PYTHON_NUMBERS, Number, Shape


class Stack:
    """A list while compiling."""

    def __init__(self, b: Builder, group: ListGroup, is_private: bool) -> None:
        """A private list is made in this kernel and never leaves it."""
        item = group.item
        self.group, self.is_shape = group, isinstance(item, Shape)
        self.dtype = INT if self.is_shape else dtype_of(item)
        self.rank = len((item.dims if isinstance(item, Shape) else item.shape) or ())
        self.holds_python_numbers = isinstance(item, Number) and item.scalars <= PYTHON_NUMBERS
        self.may_settle = is_private and b.guesses
        self.dims: Dims | None = None
        """The shape of every item, if that is known before any loop starts."""
        self.elements, self.lengths = (Pointer(dtype, b.scope, Memory(True)) for dtype in (self.dtype, INT))
        if self.is_shape and not self.rank:
            raise Unsupported("a loop saves the shape of a scalar")

    def open(self, b: Builder) -> Stack:
        for part in (self.elements, self.lengths):
            b.add(Let.of(part, Opcode.NEW_TAPE if self.group.is_tape else Opcode.NEW_STACK))
        return self

    def height(self, b: Builder, part: Pointer) -> Poly:
        return as_length(b.emit(INT, Opcode.HEIGHT, part))

    def block(self, b: Builder, part: Pointer, opcode: Opcode, *args: Poly) -> Pointer:
        b.add(Let.of(pointer := Pointer(part.dtype, b.scope, *part.memories), opcode, part, *args))
        return pointer

    def contents(self, b: Builder, part: Pointer) -> Array:
        return Array(self.block(b, part, Opcode.BOTTOM), ZERO, (self.height(b, part),), (ONE,))

    def count(self, b: Builder) -> Poly:
        if self.rank > 1:
            return b.length(X // self.rank, self.height(b, self.lengths))
        return self.height(b, self.lengths if self.rank else self.elements)

    def item_dims(self, b: Builder) -> Dims:
        """The shape of the items of a list that is not a tape, and not empty. They all have the same."""
        if self.dims is not None or not self.rank:
            return self.dims or ()
        first = self.block(b, self.lengths, Opcode.BOTTOM)
        return tuple(as_length(b.fetch(first, poly(k))) for k in range(self.rank))

    def push(self, b: Builder, value: Numeric | Dims) -> None:
        dims = tuple(map(b.resolve, value if isinstance(value, tuple) else dims_of(value)))
        if len(dims) != self.rank or isinstance(value, tuple) != self.is_shape:
            raise Unsupported("a list holds arrays of different ranks")
        if not (isinstance(value, tuple) or self.rank):
            b.perform(Opcode.PUSH, self.elements, b.cast(b.load(value), self.dtype))
            return
        if self.may_settle and all(name.scope is b.top for n in dims for name in n.names):
            self.dims = dims
        self.may_settle = False
        if self.dims is None or not self.group.is_tape:
            for n in dims:
                b.perform(Opcode.PUSH, self.lengths, n)
        if self.dims is not None or not self.group.is_tape:
            for n, first in zip(dims, self.item_dims(b)):
                b.same(n, first, Opcode.CHECK_GUESS if self.dims else Opcode.CHECK_EVEN)
        if isinstance(value, Array):
            value = b.copy(value) if self.elements.memories[0] in value.pointer.memories else value
            b.assign(
                Array(self.block(b, self.elements, Opcode.EXTEND, product(dims)), ZERO, dims, packed(dims)),
                value,
            )

    def pop(self, b: Builder) -> Numeric | Dims:
        self.may_settle = False
        if not self.group.is_tape:
            b.require(self.count(b) - 1, Opcode.CHECK_INDEX)
        if not self.rank:
            return b.emit(self.dtype, Opcode.POP, self.elements)
        dims = self.dims or ()
        if self.dims is None or not self.group.is_tape:
            popped = [as_length(b.emit(INT, Opcode.POP, self.lengths)) for _ in range(self.rank)]
            dims = dims or tuple(popped[::-1])
        if self.is_shape:
            return dims
        item = Array(self.block(b, self.elements, Opcode.RETRACT, product(dims)), ZERO, dims, packed(dims))
        return b.copy(item) if self.group.is_refilled else item

    def as_array(self, b: Builder) -> Array:
        """A copy, since the list may change."""
        return b.copy_array(self.view(b))

    def view(self, b: Builder) -> Array:
        self.may_settle, count = False, self.count(b)
        if self.is_shape:
            raise Unsupported("it reads a list of shapes")
        if self.rank:
            b.require(count - 1, Opcode.CHECK_VALUE)
        dims = (count, *self.item_dims(b))
        return Array(self.block(b, self.elements, Opcode.BOTTOM), ZERO, dims, packed(dims))

    def item(self, b: Builder, index: Poly) -> Array:
        whole = self.view(b)
        start = position(b, index, whole.dims[0]) * whole.strides[0]
        return Array(whole.pointer, start, whole.dims[1:], whole.strides[1:])

    def replace(self, b: Builder, index: Poly, value: Numeric) -> None:
        item = self.item(b, index)
        same_shape(b, item.dims, dims_of(value))
        b.assign(item, value)

    def fill(self, b: Builder, source: Stack, with_zeros: bool = False) -> None:
        """Makes it a copy of another list."""
        if source is self:
            return
        if source.group.is_tape and source.dims is not None or source.is_shape != self.is_shape:
            raise Unsupported("a tape is copied")
        self.may_settle = False
        if source.rank != self.rank:  # only an empty list can be of either rank
            b.same(source.count(b), ZERO, Opcode.CHECK_VALUE)
        for mine, theirs in [(self.elements, source.elements), (self.lengths, source.lengths)][
            : 1 + bool(self.rank)
        ]:
            values = source.contents(b, theirs)
            b.perform(Opcode.CLEAR, mine)
            target = Array(self.block(b, mine, Opcode.EXTEND, values.size), ZERO, values.dims, values.strides)
            b.assign(target, literal(0, mine.dtype) if with_zeros and mine is self.elements else values)
