"""Sums, extremes and scans."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import TypeAlias

import numpy as np

from adjoint.backends.kernel.library import elementwise  # noqa: F401 (`_periodic` refines its lowerings)
from adjoint.backends.kernel.library.arithmetic import times
from adjoint.backends.kernel.library.indices import count_of
from adjoint.backends.kernel.library.shapes import diagonal, flat, permuted, window, with_axes
from adjoint.backends.kernel.library.table import LOWERINGS, Call, axes_of, lowers, static
from adjoint.backends.kernel.loop_ir.builder import Builder
from adjoint.backends.kernel.loop_ir.nodes import (
    Array,
    Assign,
    Dims,
    Let,
    Numeric,
    Scalar,
    dims_of,
    literal,
    scalar_of,
)
from adjoint.backends.kernel.loop_ir.operations import BOOL, FLOAT, INT, Formula, Opcode, X, Y, Z
from adjoint.backends.kernel.unsupported import Unsupported
from adjoint.ir.polynomials import ONE, ZERO, poly, product
from adjoint.runtime import arrays, sequences

LARGEST_ANGLE, LARGEST_EXPONENT = 1e6, 88
"""The exponential of the second is finite even in single precision."""
Reduce: TypeAlias = Callable[[Call, Array, list[int]], Numeric]


def total(
    b: Builder, dims: Dims, axes: Sequence[int], dtype: np.dtype, term: Callable[[Dims], Scalar]
) -> Numeric:
    """Sums terms over some axes of a shape. The loops run in the order of the axes."""
    kept = [k for k in range(len(dims)) if k not in axes]
    if dtype == BOOL:
        raise Unsupported("it multiplies matrices of booleans")
    if any(dims[k] != 1 and dims[j] != 1 for k in kept for j in axes if j < k):
        result = b.full([dims[k] for k in kept], literal(0, dtype))
        with b.loops_over(dims) as index:
            b.store(result, [index[k] for k in kept], term(index), adds=True)
        return result
    wide = np.result_type(dtype, FLOAT if dtype.kind in "fc" else INT)  # in place of NumPy's pairwise sums
    step = Opcode.RUNNING_SUM if wide == FLOAT else Opcode.ADD
    return fold(b, dims, axes, dtype, term, literal(0, wide), step)


def fold(
    b: Builder,
    dims: Dims,
    axes: Sequence[int],
    dtype: np.dtype,
    term: Callable[[Dims], Scalar],
    start: Scalar,
    step: Formula | Opcode,
) -> Numeric:
    kept = [k for k in range(len(dims)) if k not in axes]

    def element(outer: Dims) -> Scalar:
        running = b.variable(start)
        with b.loops_over([dims[k] for k in axes], running) as inner:
            places = dict(zip([*kept, *axes], outer + inner))
            b.update(running, step, b.cast(term(tuple(places[k] for k in range(len(dims)))), start.dtype))
        return b.cast(b.current(running), dtype)

    return b.build([dims[k] for k in kept], dtype, element) if kept else element(())


def reduction(*functions: Hashable) -> Callable[[Reduce], Reduce]:
    """Registers `reduce(call, array, axes)`, and deals with the options."""

    def register(reduce: Reduce) -> Reduce:
        @lowers(*functions)
        def lower(
            call: Call, a: object, axis: object = None, dtype: object = None, *, keepdims: object = False
        ) -> Numeric:
            if dtype is not None and reduce not in (_sum, _mean):
                raise Unsupported(f"`{call.op.fn.__name__}` is not compiled with these arguments")
            a = call.array(a)
            axes = sorted(axes_of(axis, len(a.dims)))
            result = reduce(call, a, axes)
            return with_axes(call.array(result), axes) if static(keepdims) else result

        return reduce

    return register


@reduction(np.sum, np.ndarray.sum, np.count_nonzero)
def _sum(call: Call, a: Array, axes: list[int]) -> Numeric:
    b, through = call.b, BOOL if call.op.fn is np.count_nonzero else call.dtype
    return total(b, a.dims, axes, call.dtype, lambda index: b.cast(b.load(a, index), through))


@lowers(np.add.reduce)
def _add_reduce(call: Call, a: object, axis: object = 0, *, keepdims: object = False) -> Numeric:
    return LOWERINGS[np.sum](call, a, axis, keepdims=keepdims)


@reduction(np.mean, np.ndarray.mean)
def _mean(call: Call, a: Array, axes: list[int]) -> Numeric:
    b, dtype = call.b, call.dtype
    count = b.cast(product(a.dims[k] for k in axes), dtype)
    return b.map(dtype, lambda x: b.let(dtype, Opcode.DIVIDE, x, count), _sum(call, a, axes))


@reduction(np.var, np.std)
def _spread(call: Call, a: Array, axes: list[int]) -> Numeric:
    b, dtype = call.b, call.dtype
    mean = with_axes(call.array(_mean(call, a, axes)), axes)
    squares = b.map(dtype, lambda x, m: b.let(dtype, (X - Y) * (X - Y), b.cast(x, dtype), m), a, mean)
    variance = _mean(call, call.array(squares), axes)
    return (
        variance if call.op.fn is np.var else b.map(dtype, lambda x: b.let(dtype, Opcode.SQRT, x), variance)
    )


@reduction(np.prod, np.any, np.all)
def _prod(call: Call, a: Array, axes: list[int]) -> Numeric:
    start, step = {np.prod: (1, Opcode.MULTIPLY), np.any: (0, Opcode.OR), np.all: (1, Opcode.AND)}[call.op.fn]
    b, dtype = call.b, call.dtype
    return fold(b, a.dims, axes, dtype, lambda i: b.load(a, i), literal(start, dtype), step)


@reduction(np.max, np.amax, np.ndarray.max, np.min, np.amin, np.ndarray.min)
def _extreme(call: Call, a: Array, axes: list[int]) -> Numeric:
    return extreme_along(call.b, a, axes, call.op.fn.__name__.endswith("max"))


def extreme_along(b: Builder, a: Array, axes: list[int], is_max: bool) -> Numeric:
    for k in axes:
        b.require(a.dims[k] - 1, Opcode.CHECK_VALUE)
    if a.dtype.kind == "f":
        start = literal(-np.inf if is_max else np.inf, a.dtype)
        step = Opcode.RUNNING_MAX if is_max else Opcode.RUNNING_MIN
    elif a.dtype.kind in "iu":
        start, step = poly((2**63 - 1) * (-1 if is_max else 1)), Opcode.MAX if is_max else Opcode.MIN
    else:
        raise Unsupported(f"it takes an extreme of numbers of type {a.dtype}")
    return fold(b, a.dims, axes, a.dtype, lambda i: b.load(a, i), start, step)


def _periodic(function: np.ufunc, category: str, vector: Formula, is_large: Formula) -> None:
    """Polynomials are exact only for moderate angles, so a kernel that meets others gives up that guess."""

    plain = LOWERINGS[function]

    @lowers(function)
    def lower(call: Call, x: object) -> Numeric:
        b, x, dtype = call.b, call.number(x), call.dtype
        if not (b.guesses and dims_of(x) and dtype.kind == category):
            return plain(call, x)
        angles = call.array(x)

        def doubt(index: Dims) -> Scalar:
            return b.cast(b.let(BOOL, is_large, b.cast(b.load(angles, index), dtype)), FLOAT)

        count = b.load(total(b, angles.dims, range(len(angles.dims)), FLOAT, doubt))
        b.add(Let.of(None, Opcode.CHECK_ANGLE(X.eq(0)), count))
        return b.map(dtype, lambda angle: b.let(dtype, vector, b.cast(angle, dtype)), angles)


_periodic(np.sin, "f", Opcode.VECTOR_SIN(X), abs(X) > LARGEST_ANGLE)
_periodic(np.cos, "f", Opcode.VECTOR_COS(X), abs(X) > LARGEST_ANGLE)
_GROWTH, _TURN = Opcode.REAL(X), Opcode.IMAG(X)
_periodic(
    np.exp,
    "c",
    Opcode.COMPLEX(*(Opcode.VECTOR_EXP(_GROWTH) * f(_TURN) for f in (Opcode.VECTOR_COS, Opcode.VECTOR_SIN))),
    ~((_GROWTH < LARGEST_EXPONENT) & (abs(_TURN) <= LARGEST_ANGLE)),
)


@lowers(np.argmax, np.argmin)
def _position_of_extreme(call: Call, a: object, axis: object = None) -> Array:
    b, a = call.b, call.array(a)
    a = flat(b, a) if axis is None else a
    (axis,) = axes_of(axis, len(a.dims))
    a = permuted(a, [*(k for k in range(len(a.dims)) if k != axis), axis])
    b.require(a.dims[-1] - 1, Opcode.CHECK_VALUE)
    if a.dtype.kind == "c":
        raise Unsupported("it orders complex numbers")
    test = ((X > Y if call.op.fn is np.argmax else X < Y) | X.ne(X)) & Y.eq(Y)

    def element(outer: Dims) -> Scalar:
        best, where = b.variable(b.load(a, (*outer, ZERO))), b.variable(ZERO)
        with b.loops_over(a.dims[-1:], best, where) as inner:
            wins = b.emit(BOOL, test, x := b.load(a, outer + inner), scalar_of(best))
            b.update(best, Opcode.SELECT(Y, Z, X), wins, x)
            b.update(where, Opcode.SELECT(Y, Z, X), wins, inner[0])
        return b.current(where)

    return b.build(a.dims[:-1], INT, element)


@lowers(np.linalg.norm)
def _norm(
    call: Call, x: object, ord: object = None, axis: object = None, keepdims: object = False
) -> Numeric:
    b, x, dtype = call.b, call.array(x), call.dtype
    axes = sorted(axes_of(axis, len(x.dims)))
    if len(axes) == 1 and static(ord) in (1, np.inf):
        sizes = b.map(
            dtype, lambda value: b.cast(b.let(np.abs(x.dtype.type(0)).dtype, Opcode.ABS, value), dtype), x
        )
        sizes = b.as_array(sizes)
        result = _sum(call, sizes, axes) if static(ord) == 1 else extreme_along(b, sizes, axes, is_max=True)
        return with_axes(call.array(result), axes) if static(keepdims) else result
    if static(ord) not in (None, 2 if len(axes) == 1 else "fro"):
        raise Unsupported("`norm` is not compiled for this order")

    def square(index: Dims) -> Scalar:
        if x.dtype.kind == "c":
            real, imag = Opcode.REAL(X), Opcode.IMAG(X)
            return b.let(dtype, real * real + imag * imag, b.load(x, index))
        return b.let(dtype, X * X, b.cast(b.load(x, index), dtype))

    result = b.map(dtype, lambda s: b.let(dtype, Opcode.SQRT, s), total(b, x.dims, axes, dtype, square))
    return with_axes(call.array(result), axes) if static(keepdims) else result


@lowers(np.trace)
def _trace(call: Call, a: object, offset: object = 0, axis1: object = 0, axis2: object = 1) -> Numeric:
    line = diagonal(call, call.array(a), offset, axis1, axis2)
    return _sum(call, line, [len(line.dims) - 1])


@lowers(arrays.unbroadcast)
def _unbroadcast(call: Call, d: object, shape: object) -> Numeric:
    b, d, dims = call.b, call.array(d), call.shape(shape)
    d = with_axes(d, list(range(len(dims) - len(d.dims))))
    extra = len(d.dims) - len(dims)
    ones = [k for k, n in enumerate(dims) if n == 1]
    for n, found in zip(dims, d.dims[extra:]):
        if n != 1:
            b.same(n, found)
    d, axes = b.settled(d), [*range(extra), *(extra + k for k in ones)]
    if all(d.dims[k] == 1 for k in axes):
        return permuted(d, range(extra, len(d.dims)))
    result = total(b, d.dims, axes, d.dtype, lambda index: b.load(d, index))
    return with_axes(call.array(result), ones) if dims else result


def scan(
    b: Builder,
    like: Array,
    axis: int,
    start: Scalar,
    step: Callable[[Scalar, Dims], Scalar],
    backwards: bool = False,
) -> Array:
    """`step(previous, index)` gives each element along an axis."""
    result = b.empty(like.dims, start.dtype)
    with b.loops_over([n for k, n in enumerate(like.dims) if k != axis]) as outer:
        running = b.variable(start)
        with b.loops_over([like.dims[axis]], running) as (i,):
            index = (*outer[:axis], like.dims[axis] - 1 - i if backwards else i, *outer[axis:])
            b.store(result, index, value := step(b.current(running), index))
            b.add(Assign([running], [value]))
    return result


@lowers(np.cumsum, np.cumprod)
def _cumulative(call: Call, a: object, axis: object = None) -> Array:
    b, dtype, a = call.b, call.dtype, call.array(a)
    a = flat(b, a) if axis is None else a
    start, opcode = (0, Opcode.ADD) if call.op.fn is np.cumsum else (1, Opcode.MULTIPLY)

    def step(previous: Scalar, index: Dims) -> Scalar:
        return b.let(dtype, opcode, previous, b.cast(b.load(a, index), dtype))

    return scan(b, a, axes_of(axis, len(a.dims))[0], literal(start, dtype), step)


@lowers(sequences.recur)
def _recur(call: Call, a: object, source: object, axis: object, backwards: object = False) -> Array:
    b, dtype, source, is_backwards = call.b, call.dtype, call.array(source), static(backwards)
    a, (k,) = b.stretch(call.array(a), source.dims), axes_of(axis, len(source.dims))

    def step(previous: Scalar, index: Dims) -> Scalar:
        i = b.integer(Opcode.MIN, index[k] + 1, a.dims[k] - 1) if is_backwards else index[k]
        factor = b.cast(b.load(a, (*index[:k], i, *index[k + 1 :])), dtype)
        carried = times(b, dtype, factor, previous)
        return b.let(dtype, Opcode.ADD, b.cast(b.load(source, index), dtype), carried)

    return scan(b, source, k, literal(0, dtype), step, is_backwards)


@lowers(np.diff)
def _diff(call: Call, a: object, n: object = 1, axis: object = -1) -> Array:
    b, a = call.b, call.array(a)
    (k,) = axes_of(axis, len(a.dims))
    if static(n) < 1 or (a.dtype != INT and a.dtype.kind not in "fc"):
        raise Unsupported("`diff` is not compiled in this form")
    for _ in range(static(n)):
        if b.guesses:
            b.require(count := a.dims[k] - 1, Opcode.CHECK_GUESS)
        else:
            count = count_of(b, ONE, a.dims[k], ONE)
        sides = window(a, k, ONE, count), window(a, k, ZERO, count)
        a = b.as_array(b.map(call.dtype, lambda x, y: b.let(call.dtype, Opcode.SUBTRACT, x, y), *sides))
    return a


@lowers(np.searchsorted)
def _searchsorted(call: Call, a: object, v: object, side: object = "left") -> Numeric:
    b, v = call.b, call.number(v)
    a = b.contiguous(call.array(a), dtype := np.result_type(call.array(a).dtype, v.dtype))
    if dtype.kind not in "if" or side not in ("left", "right") or len(a.dims) != 1:
        raise Unsupported("`searchsorted` is not compiled in this form")
    start, is_right = b.address(a), literal(side == "right", BOOL)
    return b.map(INT, lambda x: b.emit(INT, Opcode.SEARCH, start, a.size, b.cast(x, dtype), is_right), v)
