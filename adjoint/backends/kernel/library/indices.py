"""The integer arithmetic of indices, ranges and shapes."""

from __future__ import annotations

from adjoint.backends.kernel.loop_ir.builder import Builder
from adjoint.backends.kernel.loop_ir.nodes import Dims
from adjoint.backends.kernel.loop_ir.operations import Opcode, X, Y
from adjoint.backends.kernel.unsupported import Unsupported
from adjoint.ir.polynomials import Poly, is_nonnegative, poly


def position(b: Builder, index: Poly, length: Poly) -> Poly:
    """Checks an index, and counts a negative one from the end."""
    index, length = b.resolve(index), b.resolve(length)
    if b.outside is None and is_nonnegative(index):
        b.require(length - 1 - index, Opcode.CHECK_INDEX)
        return index
    if b.outside is None and is_nonnegative(-index - 1):
        b.require(length + index, Opcode.CHECK_INDEX)
        return length + index
    return b.integer(Opcode.CHECKED_INDEX, index, length)


def count_of(b: Builder, start: Poly, stop: Poly, step: Poly) -> Poly:
    """`len(range(start, stop, step))`."""
    if not step.constant:
        b.ensure(X.ne(0), step)
        return b.length(Opcode.MAX(-(X // Y), 0), start - stop, step)
    distance, size = b.resolve(stop - start) * (1 if step.offset > 0 else -1), abs(step.offset)
    if distance.constant is not None:
        return poly(len(range(0, distance.offset, size)))
    if size == 1:
        return distance if is_nonnegative(distance) else b.length(Opcode.MAX(X, 0), distance)
    return b.length(Opcode.MAX(X // size, 0), distance + size - 1)


def same_shape(b: Builder, first: Dims, second: Dims) -> None:
    if len(first) != len(second):
        raise Unsupported("the rank of an array changes")
    for m, n in zip(first, second):
        b.same(m, n, Opcode.CHECK_SHAPE)
