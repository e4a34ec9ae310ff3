"""Chooses the cheapest spelling that is right for each product and quotient of a derivative.

`times`, `over` and `matrix_times` guard against zero times NaN. They are needed only where an operand is
*sparse*: where a mask, an index or a branch may have left it partly zero.
"""

from __future__ import annotations

import operator
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from adjoint.analysis.activity import joins
from adjoint.analysis.raising import may_be_pythons
from adjoint.ir import ops
from adjoint.ir.builder import is_ordinary
from adjoint.ir.calls import is_call
from adjoint.ir.nodes import Atom, Block, Const, Op, Var, is_tape, operands_of, uses, variables, walk
from adjoint.ir.shapes import shape_of
from adjoint.ir.types import Number, same_shape
from adjoint.ops.registry import has
from adjoint.ops.traits import Trait
from adjoint.runtime import products

PLAIN = {
    products.times: operator.mul,
    products.over: operator.truediv,
    products.matrix_times: operator.matmul,
}
EXACT_PRODUCTS = tuple(PLAIN)
UPDATES = (ops.add_item, ops.sub_item, ops.add_at)


def is_zero(atom: Atom) -> bool:
    return (
        isinstance(atom, Const) and isinstance(atom.value, (float, complex, np.inexact)) and atom.value == 0
    )


def _may_make_zeros(op: Op) -> bool:
    if isinstance(op.fn, ops.Intrinsic):
        return op.fn is ops.set_item or (op.fn is ops.append and is_tape(op.args[0]) and is_zero(op.args[1]))
    return not has(ops.IN_PLACE.get(op.fn, op.fn), Trait.DENSE)


def sparse_variables(block: Block, seeds: list[Var], passed: Sequence[tuple[Atom, Var]] = ()) -> set[Var]:
    """`passed` pairs the derivatives that go into calls, or come out of them, with what receives them."""
    sparse = set(seeds)
    readers: dict[Var, list[tuple[list[Var], list[Var]]]] = defaultdict(list)

    def follow(pairs: Iterable[tuple[Atom, Var]], may_be_zero: bool = False) -> None:
        for source, target in pairs:
            if is_zero(source) and (target.is_derivative or may_be_zero):
                sparse.add(target)
            elif isinstance(source, Var):
                readers[source].append(([target], []))

    follow(passed, True)
    for stmt in walk(block):
        if not isinstance(stmt, Op):
            follow(joins(stmt))
        elif stmt.generated and not is_call(stmt):
            if stmt.exact or _may_make_zeros(stmt):
                sparse.update(stmt.results)
            operands = stmt.args[:1] if stmt.fn in UPDATES else operands_of(stmt)
            if not (stmt.fn in ops.SUMS and any(isinstance(a, Const) and a.value for a in operands)):
                for source in variables(operands):
                    readers[source].append((stmt.results, variables(operands) if stmt.fn in ops.SUMS else []))
    work = list(sparse)
    while work:
        for results, all_of in readers[work.pop()]:
            if sparse.issuperset(all_of):
                work += (var for var in results if var not in sparse)
                sparse.update(results)
    return sparse


def respell(
    block: Block, sparse_seeds: list[Var], is_exact: bool = False, passed: Sequence[tuple[Atom, Var]] = ()
) -> None:
    sparse = sparse_variables(block, sparse_seeds, passed)
    reads, defs = Counter(uses(block)), {}
    for op in walk(block):
        if not isinstance(op, Op) or not op.generated:
            continue
        defs.update(dict.fromkeys(op.results, op))
        if op.fn in PLAIN and not (op.exact or is_exact):
            pairs = [op.args] if op.fn is products.over else [op.args, op.args[::-1]]
            if not any((a in sparse or is_zero(a)) and not is_ordinary(b) for a, b in pairs):
                op.fn = PLAIN[op.fn]
        if (
            op.fn in (operator.truediv, operator.pow)
            and all(map(may_be_pythons, op.args))
            and not op.nonzero_divisor
        ):
            if op.fn is operator.truediv and not is_ordinary(op.args[1]):
                op.fn = products.divide
            elif op.fn is operator.pow and not (isinstance(op.args[1], Const) and op.args[1].value >= 0):
                op.fn = products.power
        if op.fn is np.sum and len(op.args) == 1 and not op.kwargs and reads[op.args[0]] == 1:  # type: ignore[index]
            _fuse_inner_product(op, defs.get(op.args[0]))  # type: ignore[arg-type]


def _fuse_inner_product(total: Op, product: Op | None) -> None:
    if product is not None and product.fn is operator.mul and same_shape(*map(shape_of, product.args)):
        types = [arg.type for arg in product.args]
        if all(isinstance(k, Number) and k.array and k.dtypes == {np.dtype(float)} for k in types):
            total.fn, total.args = np.vdot, list(product.args)
