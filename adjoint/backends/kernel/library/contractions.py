"""Products of vectors and matrices, and `einsum`, as plain loops."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from adjoint.backends.kernel.library.arithmetic import conjugate, multiply, times
from adjoint.backends.kernel.library.reductions import total
from adjoint.backends.kernel.library.shapes import flat
from adjoint.backends.kernel.library.table import Call, lowers
from adjoint.backends.kernel.loop_ir.nodes import Array, Dims, Numeric, Scalar, dims_of
from adjoint.backends.kernel.loop_ir.operations import INT
from adjoint.backends.kernel.unsupported import Unsupported
from adjoint.ir.polynomials import Poly
from adjoint.runtime import products

Label: TypeAlias = int | str


def contract(
    call: Call,
    operands: Sequence[tuple[Array, Sequence[Label]]],
    output: Sequence[Label],
    exact: bool = False,
) -> Numeric:
    """Einstein's sum. A label that is a number belongs to a stack, and may be broadcast."""
    b, dtype = call.b, call.dtype
    lengths: dict[Label, Poly] = {}
    for array, labels in operands:
        for n, label in zip(array.dims, labels):
            known = lengths.setdefault(label, n)
            lengths[label] = b.broadcast((known,), (n,))[0] if isinstance(label, int) else b.same(known, n)
    operands = [(b.settled(array), labels) for array, labels in operands]
    lengths = {label: b.resolve(n) for label, n in lengths.items()}
    summed = [label for label in lengths if label not in output]

    def cost(label: Label) -> int:
        """How many operands an innermost loop over this label would read with gaps."""
        steps = [s for array, labels in operands for s, own in zip(array.strides, labels) if own == label]
        return sum(step not in (0, 1) for step in steps)

    order = [*output, *summed]
    if output and summed and lengths[output[-1]] != 1 and cost(output[-1]) < cost(summed[-1]):
        order = [*output[:-1], *summed, output[-1]]

    def term(index: Dims) -> Scalar:
        at, rule = dict(zip(order, index)), times if exact else multiply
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
def matmul(call: Call, left: object, right: object) -> Numeric:
    left, right = call.array(left), call.array(right)
    m, n = len(left.dims), len(right.dims)
    if not (m and n) or (n > 2 and call.op.fn in (np.dot, np.ndarray.dot)):
        raise Unsupported("a product is not compiled for these ranks")
    rows, columns = ["i"][: m - 1], ["j"][: n - 1]
    operands: list[tuple[Array, list[Label]]] = [
        (left, [*range(2 - m, 0), *rows, "k"]),
        (right, [*range(2 - n, 0), "k", *columns]),
    ]
    output: list[Label] = [*range(2 - max(m, n), 0), *rows, *columns]
    return contract(call, operands, output, call.op.fn is products.matrix_times)


@lowers(np.vdot)
def _vdot(call: Call, left: object, right: object) -> Numeric:
    b, left, right = call.b, call.array(left), call.array(right)
    if left.dtype.kind == "c":
        left = call.array(b.map(left.dtype, lambda x: conjugate(b, x.dtype, x), left))
    if left.dims != right.dims:
        left, right = flat(b, left), flat(b, right)
    labels = [f"k{k}" for k in range(len(left.dims))]
    return contract(call, [(left, labels), (right, labels)], [])


@lowers(np.outer)
def _outer(call: Call, left: object, right: object) -> Numeric:
    left, right = (flat(call.b, call.array(x)) for x in (left, right))
    return contract(call, [(left, ["i"]), (right, ["j"])], ["i", "j"])


@lowers(np.einsum)
def _einsum(call: Call, subscripts: object, *operands: object) -> Numeric:
    if not isinstance(subscripts, str) or "." in subscripts:
        raise Unsupported("`einsum` is not compiled in this form")
    given, arrow, output = subscripts.replace(" ", "").partition("->")
    if not arrow:
        output = "".join(sorted(c for c in given if c != "," and given.count(c) == 1))
    pairs = [(call.array(x), list(labels)) for x, labels in zip(operands, given.split(","))]
    if len(pairs) != len(operands) or any(len(dims_of(x)) != len(labels) for x, labels in pairs):
        raise Unsupported("the subscripts of `einsum` do not fit its operands")
    return contract(call, pairs, list(output))
