"""Subscripts and writes. A basic index costs nothing but integer arithmetic."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from adjoint.backends.kernel.library.arithmetic import negative
from adjoint.backends.kernel.library.indices import count_of, position
from adjoint.backends.kernel.library.table import Call, axes_of, lowers, static
from adjoint.backends.kernel.loop_ir.builder import Builder
from adjoint.backends.kernel.loop_ir.nodes import (
    Array,
    Branch,
    Dims,
    Numeric,
    Store,
    as_integer,
    dims_of,
    literal,
    variable_of,
)
from adjoint.backends.kernel.loop_ir.operations import BOOL, INT, Opcode, W, X, Y, Z
from adjoint.backends.kernel.unsupported import Unsupported
from adjoint.ir.polynomials import ONE, ZERO, Poly, is_nonnegative, poly
from adjoint.runtime import arrays


def _bounds(call: Call, part: slice, length: Poly) -> tuple[Poly, Poly, Poly]:
    """The first index of a slice, its length and its step."""
    b, step = call.b, ONE if part.step is None else call.integer(part.step)
    if step == 0:
        raise Unsupported("a slice has a step of zero")
    sign = -1 if all(factor < 0 for factor in step.terms.values()) else 1
    b.require(step * sign - 1, Opcode.CHECK_STEP)
    given = [None if x is None else call.integer(x) for x in (part.start, part.stop)]
    if all(x is None or x.constant is not None for x in (length, step, *given)):
        taken = range(length.offset)[slice(*static((*given, step)))]
        return poly(taken.start), poly(len(taken)), step
    low, high = (ZERO, length) if sign > 0 else (-ONE, length - 1)
    ends = (low, high) if sign > 0 else (high, low)
    width = None if given[0] is None or given[1] is None else given[1] - given[0]
    # The last of a series of batches is often cut short, so that is not guessed to be within bounds.
    is_batch = width is not None and width.constant is None and any(n.scope.depth for n in given[0].names)  # type: ignore[union-attr]
    guesses = (b.guesses and not is_batch) or width == 1

    def bound(x: Poly | None, default: Poly) -> Poly:
        if x is None:
            return default
        if all(factor < 0 for factor in x.terms.values()) and x != 0 and (guesses or is_nonnegative(-x - 1)):
            b.require(-x - 1, Opcode.CHECK_GUESS)
            x += length
            if not guesses:
                return x if is_nonnegative(x - low) else b.integer(Opcode.MAX, x, low)
        if guesses:
            b.require(x, Opcode.CHECK_GUESS)
            b.require(high - x, Opcode.CHECK_GUESS)
        elif not (is_nonnegative(x) and is_nonnegative(high - x)):
            return b.integer(Opcode.MIN(Opcode.MAX(X + Y * (X < 0), Z), W), x, length, low, high)
        return x

    start, stop = map(bound, given, ends)
    if guesses and step == sign:
        b.require((stop - start) * step, Opcode.CHECK_GUESS)
        return start, (stop - start) * step, step
    return start, count_of(b, start, stop, step), step


def nonzero(b: Builder, mask: Array) -> list[Array]:
    total = b.variable(ZERO)
    with b.loops_over(mask.dims, total) as index:
        b.update(total, Opcode.ADD, b.cast(b.cast(b.load(mask, index), BOOL), INT))
    count = as_integer(b.current(total))
    variable_of(count).low = ZERO
    found, filled = [b.empty([count], INT) for _ in mask.dims], b.variable(ZERO)
    with b.loops_over(mask.dims, filled) as index:
        is_set, k = b.cast(b.load(mask, index), BOOL), as_integer(b.current(filled))
        b.add(Branch(is_set, [Store(array.pointer, k, i) for array, i in zip(found, index)], []))
        b.update(filled, Opcode.ADD, b.cast(is_set, INT))
    return found


@dataclass
class Selection:
    """What an index picks: a view, to whose places each index array adds its share."""

    view: Array
    gathered: list[tuple[Array, Poly, Poly]]
    """Each index array at the view's shape, with the length and the stride of the axis that it indexes."""

    @contextmanager
    def places(self, b: Builder) -> Iterator[tuple[Dims, Poly]]:
        with b.loops_over(self.view.dims) as index:
            place = self.view.at(index)
            for indices, length, stride in self.gathered:
                place += position(b, as_integer(b.cast(b.load(indices, index), INT)), length) * stride
            yield index, place


def select(call: Call, array: Array, index: object) -> Selection:
    b = call.b
    parts = [
        part if part is None or part is ... or isinstance(part, slice) else call.number(part)
        for part in (index if isinstance(index, tuple) else (index,))
    ]
    widths = [0 if p is None or p is ... else len(dims_of(p)) if _is_mask(p) else 1 for p in parts]
    if (spare := len(array.dims) - sum(widths)) < 0:
        raise Unsupported("an array is given too many indices")
    axes, offset = list(zip(array.dims, array.strides)), array.offset
    kept: list[tuple[Poly, Poly]] = []
    gathered: list[tuple[Array, Poly, Poly]] = []
    advanced: list[tuple[int, int]] = []
    for k, part in enumerate(parts):
        if part is None:
            kept.append((ONE, ZERO))
        elif part is ...:
            kept, axes = kept + axes[:spare], axes[spare:]
        elif isinstance(part, slice):
            length, stride = axes.pop(0)
            start, count, step = _bounds(call, part, length)
            offset += start * stride
            kept.append((count, stride * step))
        else:
            advanced.append((k, len(kept)))
            if not isinstance(part, Array) or not part.dims:
                length, stride = axes.pop(0)
                offset += position(b, call.integer(part), length) * stride
            elif _is_mask(part):
                for n, (length, _) in zip(part.dims, axes):
                    b.same(n, length, Opcode.CHECK_INDEX)
                gathered += [(indices, *axes.pop(0)) for indices in nonzero(b, part)]
            elif part.dtype.kind in "iu":
                gathered.append((part, *axes.pop(0)))
            else:
                raise Unsupported("an index is not made of integers")
    kept += axes
    if gathered:
        shape = b.broadcast(*(indices.dims for indices, _, _ in gathered))
        first = advanced[0][1] if advanced[-1][0] - advanced[0][0] < len(advanced) else 0
        after = len(kept) - first
        kept[first:first] = [(n, ZERO) for n in shape]
        gathered = [
            (
                b.settled(Array(i.pointer, i.offset, i.dims + (ONE,) * after, i.strides + (ZERO,) * after)),
                n,
                stride,
            )
            for i, n, stride in gathered
        ]
    view = Array(array.pointer, offset, tuple(n for n, _ in kept), tuple(stride for _, stride in kept))
    return Selection(b.settled(view), gathered)


def _is_mask(part: object) -> bool:
    return getattr(part, "dtype", INT) == BOOL


def read(call: Call, array: Array, index: object) -> Array:
    b, selection = call.b, select(call, array, index)
    if not selection.gathered:
        return selection.view
    result = b.empty(selection.view.dims, array.dtype)
    with selection.places(b) as (at, place):
        b.store(result, at, b.fetch(array.pointer, place))
    return result


def write(call: Call, array: Array, index: object, value: object, sign: int = 0) -> Array:
    """Assigns, or with a sign adds or subtracts. A repeated index then counts each time."""
    b, value = call.b, call.number(value)
    selection = select(call, array, index)
    if sign:
        if array.dtype.kind not in "fc" and (array.dtype != INT or value.dtype.kind == "f"):
            raise Unsupported(f"it adds to an array of type {array.dtype} in place")
        if sign < 0:
            value = b.map(array.dtype, lambda x: negative(b, array.dtype, b.cast(x, array.dtype)), value)
    elif array.dtype.kind in "iu" and not np.can_cast(value.dtype, array.dtype) and not dims_of(value):
        whole, limits = b.cast(b.load(value), INT), np.iinfo(array.dtype)
        b.ensure((X >= limits.min + 1) & (X <= limits.max), whole)
    if not selection.gathered:
        b.assign(selection.view, value, bool(sign))
        return array
    if any(indices.overlaps(array) for indices, _, _ in selection.gathered):
        raise Unsupported("an array is written at indices that it holds itself")
    if isinstance(value, Array):
        value = b.stretch(b.copy(value) if value.overlaps(array) else value, selection.view.dims)
    with selection.places(b) as (at, place):
        b.add(Store(array.pointer, place, b.cast(b.load(value, at), array.dtype), bool(sign)))
    return array


@lowers(arrays.scatter)
def _scatter(call: Call, values: object, index: object, shape: object) -> Array:
    dtype = np.result_type(call.number(values).dtype, 0.0)
    return write(call, call.b.full(call.shape(shape), literal(0, dtype)), index, values, 1)


@lowers(arrays.last_writes)
def _last_writes(call: Call, shape: object, index: object) -> Numeric:
    b = call.b
    slots = b.empty(call.shape(shape), INT)  # only what is written is read, however large the array
    order = b.empty(select(call, slots, index).view.dims, INT)
    with b.loops_over(order.dims) as at:
        b.store(order, at, order.at(at))
    survivors = read(call, write(call, slots, index, order), index)
    return b.map(BOOL, lambda x, y: b.let(BOOL, Opcode.EQUAL, x, y), survivors, order)


@lowers(np.take)
def _take(call: Call, a: object, indices: object, axis: object = None) -> Numeric:
    array, indices = call.array(a), call.number(indices)
    if (axis is None and len(array.dims) != 1) or _is_mask(indices):
        raise Unsupported("`take` is not compiled in this form")
    return call.b.copy(read(call, array, (*[slice(None)] * axes_of(axis, len(array.dims))[0], indices)))


@lowers(np.flatnonzero)
def _flatnonzero(call: Call, a: object) -> Array:
    array = call.b.contiguous(call.array(a))
    return nonzero(call.b, Array(array.pointer, array.offset, (array.size,), (ONE,)))[0]


@lowers(np.nonzero)
def _nonzero(call: Call, a: object) -> tuple[Array, ...]:
    return tuple(nonzero(call.b, call.array(a)))
