"""Sums, extremes, scans and products."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adjoint.backends.kernel.library import elementwise
from adjoint.backends.kernel.library.indexing import count_of
from adjoint.backends.kernel.library.shapes import diagonal, flat, permuted, window, with_axes
from adjoint.backends.kernel.library.table import LOWERINGS, Call, axes_of, lowers, static
from adjoint.backends.kernel.loop_ir.builder import VALUE, Builder, Dims, dims_of, literal
from adjoint.backends.kernel.loop_ir.names import BOOL, FLOAT, INT
from adjoint.backends.kernel.loop_ir.nodes import Array, Assign, Let, Unsupported, scalar_of
from adjoint.ir.polynomials import ONE, ZERO, Poly, poly, product
from adjoint.runtime import arrays, products, sequences

LARGEST_ANGLE = 1e6


def total(
    b: Builder, dims: Dims, axes: Sequence[int], dtype: np.dtype[Any], term: Callable[[Dims], Any]
) -> Any:
    """Sums terms over some axes of a shape. The loops run in the order of the axes."""
    kept = [k for k in range(len(dims)) if k not in axes]
    if dtype == BOOL:
        raise Unsupported("it multiplies matrices of booleans")
    if any(dims[k] != 1 and dims[j] != 1 for k in kept for j in axes if j < k):
        result = b.full([dims[k] for k in kept], literal(0, dtype))
        with b.nest(dims) as index:
            b.store(result, [index[k] for k in kept], term(index), adds=True)
        return result
    wide = np.result_type(dtype, FLOAT if dtype.kind in "fc" else INT)  # in place of NumPy's pairwise sums
    template = "running_sum({}, {})" if wide == FLOAT else "{} + {}"
    return fold(b, dims, axes, dtype, term, literal(0, wide), template)


def fold(
    b: Builder, dims: Dims, axes: Sequence[int], dtype: Any, term: Any, start: Any, template: str
) -> Any:
    kept = [k for k in range(len(dims)) if k not in axes]

    def element(outer: Dims) -> Any:
        running = b.variable(start)
        with b.nest([dims[k] for k in axes], running) as inner:
            places = dict(zip([*kept, *axes], outer + inner))
            b.update(running, template, b.cast(term(tuple(places[k] for k in range(len(dims)))), start.dtype))
        return b.cast(b.current(running), dtype)

    return b.build([dims[k] for k in kept], dtype, element) if kept else element(())


def reduction(*functions: Any) -> Any:
    """Registers `reduce(call, array, axes)`, and deals with the options."""

    def register(reduce: Callable[..., Any]) -> Any:
        @lowers(*functions)
        def lower(call: Call, a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False) -> Any:
            if dtype is not None and reduce not in (_sum, _mean):
                raise Unsupported(f"`{call.op.fn.__name__}` is not compiled with these arguments")
            a = call.array(a)
            axes = sorted(axes_of(axis, len(a.dims)))
            result = reduce(call, a, axes)
            return with_axes(call.array(result), axes) if static(keepdims) else result

        return reduce

    return register


@reduction(np.sum, np.ndarray.sum, np.count_nonzero)
def _sum(call: Call, a: Array, axes: list[int]) -> Any:
    b, through = call.b, BOOL if call.op.fn is np.count_nonzero else call.dtype
    return total(b, a.dims, axes, call.dtype, lambda index: b.cast(b.load(a, index), through))


@lowers(np.add.reduce)
def _add_reduce(call: Call, a: Any, axis: Any = 0, *, keepdims: Any = False) -> Any:
    return LOWERINGS[np.sum](call, a, axis, keepdims=keepdims)


@reduction(np.mean, np.ndarray.mean)
def _mean(call: Call, a: Array, axes: list[int]) -> Any:
    b, dtype = call.b, call.dtype
    count = b.cast(product(a.dims[k] for k in axes), dtype)
    return b.map(dtype, lambda x: b.let(dtype, "{} / {}", x, count), _sum(call, a, axes))


@reduction(np.var, np.std)
def _spread(call: Call, a: Array, axes: list[int]) -> Any:
    b, dtype = call.b, call.dtype
    mean = with_axes(call.array(_mean(call, a, axes)), axes)
    squares = b.map(
        dtype, lambda x, m: b.let(dtype, "({0} - {1}) * ({0} - {1})", b.cast(x, dtype), m), a, mean
    )
    variance = _mean(call, call.array(squares), axes)
    return (
        variance
        if call.op.fn is np.var
        else b.map(dtype, lambda x: b.let(dtype, "math.sqrt({})", x), variance)
    )


@reduction(np.prod, np.any, np.all)
def _prod(call: Call, a: Array, axes: list[int]) -> Any:
    start, symbol = {np.prod: (1, "*"), np.any: (0, "|"), np.all: (1, "&")}[call.op.fn]
    b, dtype = call.b, call.dtype
    return fold(b, a.dims, axes, dtype, lambda i: b.load(a, i), literal(start, dtype), f"{{}} {symbol} {{}}")


@reduction(np.max, np.amax, np.ndarray.max, np.min, np.amin, np.ndarray.min)
def _extreme(call: Call, a: Array, axes: list[int]) -> Any:
    return extreme(call.b, a, axes, call.op.fn.__name__.endswith("max"))


def extreme(b: Builder, a: Array, axes: list[int], is_max: bool) -> Any:
    for k in axes:
        b.require(a.dims[k] - 1, VALUE)
    if a.dtype.kind == "f":
        start, name = literal(-np.inf if is_max else np.inf, a.dtype), f"running_{'max' if is_max else 'min'}"
    elif a.dtype.kind in "iu":
        start, name = poly((2**63 - 1) * (-1 if is_max else 1)), "max" if is_max else "min"
    else:
        raise Unsupported(f"it takes an extreme of numbers of type {a.dtype}")
    return fold(b, a.dims, axes, a.dtype, lambda i: b.load(a, i), start, name + "({}, {})")


def _periodic(plain: Any) -> Any:
    """Polynomials are exact only for moderate angles, so a kernel that meets others gives up that guess."""

    def lower(call: Call, x: Any) -> Any:
        b, x, dtype = call.b, call.number(x), call.dtype
        if not (b.guesses and dims_of(x) and dtype.kind == "f"):
            return plain(call, x)
        x = b.settled(x)

        def is_wild(index: Dims) -> Any:
            return b.cast(b.let(BOOL, f"abs({{}}) > {LARGEST_ANGLE}", b.cast(b.load(x, index), dtype)), FLOAT)

        b.add(
            Let(None, "doubt({} == 0)", (total(b, x.dims, range(len(x.dims)), FLOAT, is_wild),), fails=True)
        )
        return b.map(
            dtype, lambda v: b.let(dtype, f"vector_{call.op.fn.__name__}({{}})", b.cast(v, dtype)), x
        )

    return lower


LOWERINGS.update({function: _periodic(LOWERINGS[function]) for function in (np.sin, np.cos)})


@lowers(np.argmax, np.argmin)
def _position_of_extreme(call: Call, a: Any, axis: Any = None) -> Array:
    b, a = call.b, call.array(a)
    a = flat(b, a) if axis is None else a
    (axis,) = axes_of(axis, len(a.dims))
    a = permuted(a, [*(k for k in range(len(a.dims)) if k != axis), axis])
    b.require(a.dims[-1] - 1, VALUE)
    if a.dtype.kind == "c":
        raise Unsupported("it orders complex numbers")
    test = f"(({{0}} {'>' if call.op.fn is np.argmax else '<'} {{1}}) | ({{0}} != {{0}})) & ({{1}} == {{1}})"

    def element(outer: Dims) -> Any:
        best, where = b.variable(b.load(a, (*outer, ZERO))), b.variable(ZERO)
        with b.nest(a.dims[-1:], best, where) as inner:
            wins = b.now(BOOL, test, x := b.load(a, outer + inner), scalar_of(best))
            b.update(best, "choose({1}, {2}, {0})", wins, x)
            b.update(where, "choose({1}, {2}, {0})", wins, inner[0])
        return b.current(where)

    return b.build(a.dims[:-1], INT, element)


@lowers(np.linalg.norm)
def _norm(call: Call, x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    b, x, dtype = call.b, call.array(x), call.dtype
    axes = sorted(axes_of(axis, len(x.dims)))
    if len(axes) == 1 and static(ord) in (1, np.inf):
        sizes = b.map(
            dtype, lambda value: b.cast(b.let(np.abs(x.dtype.type(0)).dtype, "abs({})", value), dtype), x
        )
        result = _sum(call, sizes, axes) if static(ord) == 1 else extreme(b, sizes, axes, is_max=True)
        return with_axes(call.array(result), axes) if static(keepdims) else result
    if static(ord) not in (None, 2 if len(axes) == 1 else "fro"):
        raise Unsupported("`norm` is not compiled for this order")

    def square(index: Dims) -> Any:
        if x.dtype.kind == "c":
            return b.let(dtype, "({0}).real * ({0}).real + ({0}).imag * ({0}).imag", b.load(x, index))
        return b.let(dtype, "{0} * {0}", b.cast(b.load(x, index), dtype))

    result = b.map(dtype, lambda s: b.let(dtype, "math.sqrt({})", s), total(b, x.dims, axes, dtype, square))
    return with_axes(call.array(result), axes) if static(keepdims) else result


@lowers(np.trace)
def _trace(call: Call, a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Any:
    line = diagonal(call, call.array(a), offset, axis1, axis2)
    return _sum(call, line, [len(line.dims) - 1])


@lowers(arrays.unbroadcast)
def _unbroadcast(call: Call, d: Any, shape: Any) -> Any:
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


def scan(b: Builder, like: Array, axis: int, start: Any, step: Any, backwards: bool = False) -> Array:
    """`step(previous, index)` gives each element along an axis."""
    result = b.empty(like.dims, start.dtype)
    with b.nest([n for k, n in enumerate(like.dims) if k != axis]) as outer:
        running = b.variable(start)
        with b.nest([like.dims[axis]], running) as (i,):
            index = (*outer[:axis], like.dims[axis] - 1 - i if backwards else i, *outer[axis:])
            b.store(result, index, value := step(b.current(running), index))
            b.add(Assign([running], [value]))
    return result


@lowers(np.cumsum, np.cumprod)
def _cumulative(call: Call, a: Any, axis: Any = None) -> Array:
    b, dtype, a = call.b, call.dtype, call.array(a)
    a = flat(b, a) if axis is None else a
    start, template = (0, "{} + {}") if call.op.fn is np.cumsum else (1, "{} * {}")

    def step(previous: Any, index: Dims) -> Any:
        return b.let(dtype, template, previous, b.cast(b.load(a, index), dtype))

    return scan(b, a, axes_of(axis, len(a.dims))[0], literal(start, dtype), step)


@lowers(sequences.recur)
def _recur(call: Call, a: Any, source: Any, axis: Any, backwards: Any = False) -> Array:
    b, dtype, source, backwards = call.b, call.dtype, call.array(source), static(backwards)
    a, (k,) = b.stretch(call.array(a), source.dims), axes_of(axis, len(source.dims))

    def step(previous: Any, index: Dims) -> Any:
        i = b.let(INT, "min({}, {})", index[k] + 1, a.dims[k] - 1) if backwards else index[k]
        factor = b.cast(b.load(a, (*index[:k], i, *index[k + 1 :])), dtype)
        carried = elementwise.times(b, dtype, factor, previous)
        return b.let(dtype, "{} + {}", b.cast(b.load(source, index), dtype), carried)

    return scan(b, source, k, literal(0, dtype), step, backwards)


@lowers(np.diff)
def _diff(call: Call, a: Any, n: Any = 1, axis: Any = -1) -> Array:
    b, a = call.b, call.array(a)
    (k,) = axes_of(axis, len(a.dims))
    if static(n) < 1 or (a.dtype != INT and a.dtype.kind not in "fc"):
        raise Unsupported("`diff` is not compiled in this form")
    for _ in range(static(n)):
        if b.guesses:
            b.require(count := a.dims[k] - 1, "check_guess")
        else:
            count = count_of(b, ONE, a.dims[k], ONE)
        sides = window(a, k, ONE, count), window(a, k, ZERO, count)
        a = b.map(call.dtype, lambda x, y: b.let(call.dtype, "{} - {}", x, y), *sides)
    return a


@lowers(np.searchsorted)
def _searchsorted(call: Call, a: Any, v: Any, side: Any = "left") -> Any:
    b, v = call.b, call.number(v)
    a = b.contiguous(call.array(a), dtype := np.result_type(call.array(a).dtype, v.dtype))
    if dtype.kind not in "if" or side not in ("left", "right") or len(a.dims) != 1:
        raise Unsupported("`searchsorted` is not compiled in this form")
    start, template = b.address(a), f"search({{}}, {{}}, {{}}, {side == 'right'})"
    return b.map(
        INT, lambda x: b.now(INT, template, start, a.size, b.cast(x, dtype), reads=start.memories), v
    )


# Products


def contract(
    call: Call, operands: list[tuple[Array, list[Any]]], output: list[Any], exact: bool = False
) -> Any:
    """Einstein's sum. A label that is a number belongs to a stack, and may be broadcast."""
    b, dtype = call.b, call.dtype
    lengths: dict[Any, Poly] = {}
    for array, labels in operands:
        for n, label in zip(array.dims, labels):
            known = lengths.setdefault(label, n)
            lengths[label] = b.broadcast((known,), (n,))[0] if isinstance(label, int) else b.same(known, n)
    operands = [(b.settled(array), labels) for array, labels in operands]
    lengths = {label: b.resolve(n) for label, n in lengths.items()}
    summed = [label for label in lengths if label not in output]

    def cost(label: Any) -> int:
        """How many operands an innermost loop over this label would read with gaps."""
        steps = [s for array, labels in operands for s, own in zip(array.strides, labels) if own == label]
        return sum(step not in (0, 1) for step in steps)

    order = [*output, *summed]
    if output and summed and lengths[output[-1]] != 1 and cost(output[-1]) < cost(summed[-1]):
        order = [*output[:-1], *summed, output[-1]]

    def term(index: Dims) -> Any:
        at, rule = dict(zip(order, index)), elementwise.times if exact else elementwise.multiply
        within = INT if dtype.kind in "iu" else dtype  # the last cast wraps a narrow integer around
        result, *others = [
            b.cast(b.load(x, [at[label] for label in labels]), within) for x, labels in operands
        ]
        for factor in others:
            result = rule(b, within, result, factor)
        return b.cast(result, dtype)

    dims = tuple(lengths[label] for label in order)
    if not summed:
        return b.build(dims, dtype, term)
    return total(b, dims, [order.index(label) for label in summed], dtype, term)


@lowers(operator.matmul, np.matmul, products.matrix_times, np.dot, np.ndarray.dot)
def matmul(call: Call, left: Any, right: Any) -> Any:
    left, right = call.array(left), call.array(right)
    m, n = len(left.dims), len(right.dims)
    if not (m and n) or (n > 2 and call.op.fn in (np.dot, np.ndarray.dot)):
        raise Unsupported("a product is not compiled for these ranks")
    rows, columns = ["i"][: m - 1], ["j"][: n - 1]
    operands = [(left, [*range(2 - m, 0), *rows, "k"]), (right, [*range(2 - n, 0), "k", *columns])]
    output = [*range(2 - max(m, n), 0), *rows, *columns]
    return contract(call, operands, output, call.op.fn is products.matrix_times)


@lowers(np.vdot)
def _vdot(call: Call, left: Any, right: Any) -> Any:
    b, left, right = call.b, call.array(left), call.array(right)
    if left.dtype.kind == "c":
        left = call.array(b.map(left.dtype, lambda x: elementwise.conjugate(b, x.dtype, x), left))
    if left.dims != right.dims:
        left, right = flat(b, left), flat(b, right)
    labels = [f"k{k}" for k in range(len(left.dims))]
    return contract(call, [(left, labels), (right, labels)], [])


@lowers(np.outer)
def _outer(call: Call, left: Any, right: Any) -> Any:
    left, right = (flat(call.b, call.array(x)) for x in (left, right))
    return contract(call, [(left, ["i"]), (right, ["j"])], ["i", "j"])


@lowers(np.einsum)
def _einsum(call: Call, subscripts: Any, *operands: Any) -> Any:
    if not isinstance(subscripts, str) or "." in subscripts:
        raise Unsupported("`einsum` is not compiled in this form")
    given, arrow, output = subscripts.replace(" ", "").partition("->")
    if not arrow:
        output = "".join(sorted(c for c in given if c != "," and given.count(c) == 1))
    pairs = [(call.array(x), list(labels)) for x, labels in zip(operands, given.split(","))]
    if len(pairs) != len(operands) or any(len(dims_of(x)) != len(labels) for x, labels in pairs):
        raise Unsupported("the subscripts of `einsum` do not fit its operands")
    return contract(call, pairs, list(output))
