"""Making, viewing and joining arrays."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from adjoint.backends.kernel.library.indices import count_of, same_shape
from adjoint.backends.kernel.library.list_stacks import Stack
from adjoint.backends.kernel.library.table import Call, axes_of, lowers, static
from adjoint.backends.kernel.loop_ir.builder import Builder
from adjoint.backends.kernel.loop_ir.nodes import Array, Dims, Numeric, dims_of, literal, packed
from adjoint.backends.kernel.loop_ir.operations import BOOL, FLOAT, Opcode, W, X, Y, Z
from adjoint.backends.kernel.unsupported import Unsupported
from adjoint.ir.polynomials import ONE, ZERO, Poly, is_nonnegative, poly, product
from adjoint.runtime import arrays, batches, language, sequences, special

FILLS = {np.zeros: 0, np.zeros_like: 0, arrays.zeros_for: 0, np.ones: 1, np.ones_like: 1}


def permuted(array: Array, order: Sequence[int]) -> Array:
    dims, strides = (tuple(part[k] for k in order) for part in (array.dims, array.strides))
    return Array(array.pointer, array.offset, dims, strides)


def window(array: Array, axis: int, start: Poly, count: Poly) -> Array:
    dims = (*array.dims[:axis], count, *array.dims[axis + 1 :])
    return Array(array.pointer, array.offset + start * array.strides[axis], dims, array.strides)


def with_axes(array: Array, axes: list[int]) -> Array:
    """Inserts axes of length 1, at these positions of the result."""
    dims, strides = list(array.dims), list(array.strides)
    for k in sorted(axes):
        dims.insert(k, ONE)
        strides.insert(k, ZERO)
    return Array(array.pointer, array.offset, tuple(dims), tuple(strides))


def flat(b: Builder, array: Array) -> Array:
    if len(array.dims) == 1:
        return array
    array = b.contiguous(array)
    return Array(array.pointer, array.offset, (array.size,), (ONE,))


def new_shape(call: Call, shape: object) -> Dims:
    dims, size = call.shape(shape), ONE
    for n in dims:
        call.b.require(n, Opcode.CHECK_VALUE)
    if len(dims) > 1 and any(name.low is None for n in dims for name in n.names):
        for n in dims:
            size = call.b.integer(Opcode.CHECKED_PRODUCT, size, n)
    return dims


# Measures


@lowers(np.shape)
def _shape(call: Call, a: object) -> Dims:
    return dims_of(call.number(a))


@lowers(np.size)
def _size(call: Call, a: object, axis: object = None) -> Poly:
    dims = dims_of(call.number(a))
    return product(dims[k] for k in axes_of(axis, len(dims)))


@lowers(len)
def _len(call: Call, a: object) -> Poly:
    if isinstance(a, (tuple, list)):
        return poly(len(a))
    if isinstance(a, Stack):
        return a.count(call.b)
    if not dims_of(a):
        raise Unsupported("it takes the length of something that is not an array")
    return dims_of(a)[0]


@lowers(np.broadcast_shapes)
def _broadcast_shapes(call: Call, *shapes: object) -> Dims:
    return call.b.broadcast(*map(call.shape, shapes))


@lowers(language.check_length)
def _check_length(call: Call, found: object, count: object) -> None:
    call.b.same(call.integer(found), call.integer(count), Opcode.CHECK_VALUE)


@lowers(batches.check_shape)
def _check_shape(call: Call, found: object, wanted: object, what: object) -> None:
    same_shape(call.b, call.shape(found), call.shape(wanted))


@lowers(language.check_not_empty)
def _check_not_empty(call: Call, length: object, function: object) -> None:
    call.b.require(call.integer(length) - 1, Opcode.CHECK_VALUE)


@lowers(language.check_bound)
def _check_bound(call: Call, is_bound: object, name: object) -> None:
    call.b.check(call.scalar(is_bound, BOOL))


@lowers(special.passes_on_order)
def _passes_on_order(call: Call, a: object) -> Numeric:
    return literal(False, BOOL)


# New arrays


@lowers(np.zeros, np.ones, np.empty)
def _filled(call: Call, shape: object, dtype: object = None) -> Array:
    return call.b.full(new_shape(call, shape), literal(FILLS.get(call.op.fn, 0), call.dtype))


@lowers(np.zeros_like, np.ones_like, np.empty_like, arrays.zeros_for)
def _filled_like(call: Call, a: object, dtype: object = None) -> Array:
    return call.b.full(dims_of(call.number(a)), literal(FILLS.get(call.op.fn, 0), call.dtype))


@lowers(np.full)
def _full(call: Call, shape: object, fill_value: object, dtype: object = None) -> Array:
    call.b.assign(result := call.b.empty(new_shape(call, shape), call.dtype), call.number(fill_value))
    return result


@lowers(np.full_like)
def _full_like(call: Call, a: object, fill_value: object, dtype: object = None) -> Array:
    return _full(call, dims_of(call.number(a)), fill_value)


@lowers(np.array, np.copy, np.ndarray.copy, arrays.snapshot, arrays.own)
def _copy(call: Call, a: object, dtype: object = None, *, order: object = None) -> Numeric:
    """No operation that is specialised depends on the layout in memory, so the order is always C's."""
    return call.b.copy(call.number(a), call.dtype)


@lowers(np.ndarray.astype)
def _astype(call: Call, a: object, dtype: object, copy: object = True) -> Numeric:
    return _copy(call, a) if static(copy) else _asarray(call, a)


@lowers(np.asarray, np.asanyarray)
def _asarray(call: Call, a: object, dtype: object = None, *, order: object = None) -> Numeric:
    a = call.number(a)
    return a if a.dtype == call.dtype else call.b.copy(a, call.dtype)


@lowers(np.arange)
def _arange(
    call: Call, first: object, second: object = None, step: object = ONE, dtype: object = None
) -> Array:
    start, stop, step = call.shape((ZERO, first, step) if second is None else (first, second, step))
    return call.b.build([count_of(call.b, start, stop, step)], call.dtype, lambda i: start + i[0] * step)


@lowers(np.eye, np.identity)
def _eye(call: Call, n: object, m: object = None, k: object = ZERO, dtype: object = None) -> Array:
    if call.op.fn is np.identity:
        m = None
    b, dims, k = call.b, new_shape(call, (n, n if m is None else m)), call.integer(k)
    return b.build(dims, call.dtype, lambda i: b.let(BOOL, Opcode.EQUAL, i[0] + k, i[1]))


@lowers(np.tril, np.triu)
def _triangle(call: Call, m: object, k: object = ZERO) -> Array:
    b, m, k = call.b, call.array(m), call.integer(k)
    if len(m.dims) < 2:
        raise Unsupported("it takes the triangle of a vector")
    masked = Opcode.SELECT(X >= Y if call.op.fn is np.tril else X <= Y, Z, W)
    zero = literal(0, m.dtype)
    return b.build(m.dims, m.dtype, lambda i: b.let(m.dtype, masked, i[-2] + k, i[-1], b.load(m, i), zero))


@lowers(np.linspace)
def _linspace(call: Call, start: object, stop: object, num: object = ONE * 50) -> Array:
    b, count = call.b, call.integer(num)
    if dims_of(start) or dims_of(stop) or call.dtype != FLOAT:
        raise Unsupported("`linspace` is not compiled in this form")
    b.require(count - 2, Opcode.CHECK_VALUE)
    ends = [call.scalar(x, FLOAT) for x in (start, stop)]
    point = Opcode.SELECT(X.eq(Y), W, X * ((W - Z) / Y) + Z)
    return b.build([count], FLOAT, lambda i: b.let(FLOAT, point, i[0], count - 1, *ends))


# Views


@lowers(np.transpose)
def _transpose(call: Call, a: object, axes: object = None) -> Array:
    a = call.array(a)
    order = axes_of(axes, len(a.dims))
    return permuted(a, order[::-1] if axes is None else order)


@lowers(np.swapaxes)
def _swapaxes(call: Call, a: object, axis1: object, axis2: object) -> Array:
    a = call.array(a)
    i, j = axes_of((axis1, axis2), len(a.dims))
    return permuted(a, [j if k == i else i if k == j else k for k in range(len(a.dims))])


@lowers(np.moveaxis)
def _moveaxis(call: Call, a: object, source: object, destination: object) -> Array:
    a = call.array(a)
    sources, destinations = axes_of(source, len(a.dims)), axes_of(destination, len(a.dims))
    order = [k for k in range(len(a.dims)) if k not in sources]
    for place, k in sorted(zip(destinations, sources)):
        order.insert(place, k)
    return permuted(a, order)


@lowers(np.expand_dims)
def _expand_dims(call: Call, a: object, axis: object) -> Array:
    a = call.array(a)
    return with_axes(a, axes_of(axis, len(a.dims) + (len(axis) if isinstance(axis, (tuple, list)) else 1)))


@lowers(np.squeeze)
def _squeeze(call: Call, a: object, axis: object) -> Array:
    a = call.array(a)
    axes = axes_of(axis, len(a.dims))
    for k in axes:
        call.b.same(a.dims[k], ONE, Opcode.CHECK_VALUE)
    return permuted(a, [k for k in range(len(a.dims)) if k not in axes])


@lowers(np.flip)
def _flip(call: Call, m: object, axis: object = None) -> Array:
    m = call.array(m)
    offset, strides = m.offset, list(m.strides)
    for k in axes_of(axis, len(m.dims)):
        offset, strides[k] = offset + (m.dims[k] - 1) * strides[k], -strides[k]
    return Array(m.pointer, offset, m.dims, tuple(strides))


@lowers(np.ravel, np.ndarray.ravel)
def _ravel(call: Call, a: object) -> Array:
    return flat(call.b, call.b.contiguous(call.array(a)))


@lowers(np.ndarray.flatten)
def _flatten(call: Call, a: object) -> Array:
    return flat(call.b, call.array(call.b.copy(call.array(a))))


@lowers(np.reshape)
def _reshape(call: Call, a: object, shape: object) -> Array:
    b, a, dims = call.b, call.array(a), list(call.shape(shape))
    known = product(n for n in dims if n != -1)
    for n in dims:
        if n != -1:
            b.require(n, Opcode.CHECK_VALUE)
    if -1 in dims:
        b.require(known - 1, Opcode.CHECK_VALUE)
        dims[dims.index(-ONE)] = a.size.over(known) or b.length(Opcode.INT_DIVIDE, a.size, known)
    if [n for n in dims if n != 1] == [n for n in a.dims if n != 1]:
        bare = permuted(a, [k for k, n in enumerate(a.dims) if n != 1])
        return with_axes(bare, [k for k, n in enumerate(dims) if n == 1])
    b.same(a.size, product(dims), Opcode.CHECK_VALUE)
    a = b.contiguous(a)
    return Array(a.pointer, a.offset, tuple(dims), packed(tuple(dims)))


@lowers(np.broadcast_to, arrays.expand)
def _broadcast_to(call: Call, array: object, shape: object) -> Array:
    return call.b.stretch(call.number(array), new_shape(call, shape))


@lowers(arrays.unreduce)
def _unreduce(call: Call, d: object, shape: object, axis: object, keepdims: object = False) -> Array:
    d, dims = call.array(d), call.shape(shape)
    if axis is not None and not static(keepdims) and dims:
        d = with_axes(d, axes_of(axis, len(dims)))
    return call.b.stretch(d, dims)


def diagonal(call: Call, a: Array, offset: object = 0, axis1: object = 0, axis2: object = 1) -> Array:
    (i, j), above = axes_of((axis1, axis2), len(a.dims)), static(offset)
    rows, columns = a.dims[i] - max(-above, 0), a.dims[j] - max(above, 0)
    is_plain = rows == columns and is_nonnegative(rows)
    count = rows if is_plain else call.b.length(Opcode.MAX(Opcode.MIN(X, Y), 0), rows, columns)
    rest = permuted(a, [k for k in range(len(a.dims)) if k not in (i, j)])
    start = a.offset + a.strides[i] * max(-above, 0) + a.strides[j] * max(above, 0)
    return Array(a.pointer, start, (*rest.dims, count), (*rest.strides, a.strides[i] + a.strides[j]))


@lowers(np.diagonal)
def _diagonal(call: Call, a: object, offset: object = 0, axis1: object = 0, axis2: object = 1) -> Array:
    return diagonal(call, call.array(a), offset, axis1, axis2)


@lowers(np.diag)
def _diag(call: Call, v: object, k: object = 0) -> Array:
    b, v = call.b, call.array(v)
    if len(v.dims) != 1:
        return diagonal(call, v, k)
    result = b.full([v.dims[0] + abs(static(k))] * 2, literal(0, v.dtype))
    b.assign(window(diagonal(call, result, k), 0, ZERO, v.dims[0]), v)
    return result


# Joining and shifting


@lowers(np.concatenate)
def _concatenate(call: Call, parts: object, axis: object = 0, *, dtype: object = None) -> Array:
    if not isinstance(parts, (tuple, list)) or not parts:
        raise Unsupported("it joins a number of arrays that is known only at run time")
    b, parts = call.b, [*map(call.array, parts)]
    if axis is None:
        parts, axis = [flat(b, part) for part in parts], 0
    (axis,), first, start = axes_of(axis, len(parts[0].dims)), parts[0], ZERO
    for part in parts:
        same_shape(b, *((*x.dims[:axis], *x.dims[axis + 1 :]) for x in (first, part)))
    result = b.empty(
        window(first, axis, ZERO, sum((part.dims[axis] for part in parts), ZERO)).dims, call.dtype
    )
    for part in parts:
        b.assign(window(result, axis, start, part.dims[axis]), part)
        start += part.dims[axis]
    return result


@lowers(np.stack)
def _stack(call: Call, parts: object, axis: object = 0) -> Array:
    stacked = call.array(parts)
    order = list(range(1, len(stacked.dims)))
    order.insert(axes_of(axis, len(stacked.dims))[0], 0)
    return call.b.copy_array(permuted(stacked, order), call.dtype)


@lowers(np.roll)
def _roll(call: Call, a: object, shift: object, axis: object = None) -> Array:
    b, a = call.b, call.array(a)
    result, shifts = flat(b, a) if axis is None else a, call.shape(shift)
    axes = axes_of(axis, len(result.dims))
    if len(shifts) != len(axes):
        raise Unsupported("`roll` is not compiled in this form")
    for k, by in zip(axes, shifts):
        source, n = result, result.dims[k]
        result, cut = b.empty(source.dims, a.dtype), b.length(X % Opcode.MAX(Y, 1), by, n)
        b.assign(window(result, k, cut, n - cut), window(source, k, ZERO, n - cut))
        b.assign(window(result, k, ZERO, cut), window(source, k, n - cut, cut))
    return Array(result.pointer, ZERO, a.dims, packed(a.dims))


@lowers(sequences.shift)
def _shift(call: Call, x: object, by: object, axis: object, fill: object = ZERO) -> Array:
    b, x = call.b, call.array(x)
    (k,), result = axes_of(axis, len(x.dims)), b.empty(x.dims, x.dtype)
    rest = x.dims[k] - 1
    b.require(rest, Opcode.CHECK_SHAPE)
    edge, target, source = (ZERO, ONE, ZERO) if static(by) > 0 else (rest, ZERO, ONE)
    b.assign(window(result, k, edge, ONE), call.number(fill))
    b.assign(window(result, k, target, rest), window(x, k, source, rest))
    return result
