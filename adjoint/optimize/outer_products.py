"""Adds up a loop's outer products in one matrix product after it.

A recurrence gives its weights the cotangent `x[:, None] * d` in every iteration, which costs as much as the
matrix is large. Listing the vectors costs only as much as they are long.
"""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Callable

from adjoint.analysis.inference import is_doubles, parts_of
from adjoint.analysis.sizes import Sizes
from adjoint.ir import ops
from adjoint.ir.builder import PRODUCTS
from adjoint.ir.guards import Apply, Guard, Holds, present_value
from adjoint.ir.nodes import (
    Atom,
    Block,
    Const,
    Effect,
    Loop,
    Op,
    Pack,
    Stmt,
    Var,
    blocks_of,
    uses,
)
from adjoint.ir.shapes import shape_of
from adjoint.ir.types import Number, Seq, forget_sizes
from adjoint.runtime import products

LEAST_FOR_KERNELS = 2**16
"""The elements of a matrix below which it stays in the cache, where a kernel adds to it about as fast."""


def gather_outer_products(block: Block, reads: Counter[Var] | None = None) -> None:
    reads = Counter(uses(block)) if reads is None else reads
    for inner in (inner for stmt in block.stmts for inner in blocks_of(stmt)):
        gather_outer_products(inner, reads)
    _gather_loops(block, reads, lambda matrix: True)


def gather_large_outer_products(block: Block, guard: Guard) -> None:
    """For kernels. NumPy computes the matrix product, so that must not come inside another loop."""

    def is_large(matrix: Var) -> bool:
        if (size := Sizes(block, guard.sizes).elements(matrix)) is None:
            return False
        verdict = present_value(size) >= LEAST_FOR_KERNELS
        guard.require(
            Holds(Apply(operator.ge, size, LEAST_FOR_KERNELS), verdict, "whether a matrix is large")
        )
        return verdict

    _gather_loops(block, Counter(uses(block)), is_large)


def _gather_loops(block: Block, reads: Counter[Var], pays: Callable[[Var], bool]) -> None:
    stmts: list[Stmt] = []
    for stmt in block.stmts:
        after: list[Stmt] = []
        if isinstance(stmt, Loop) and stmt.test is None:
            defs = {var: op for op in stmt.body.stmts if isinstance(op, Op) for var in op.results}
            for k in range(len(stmt.params)):
                updates = _updates(stmt, k, defs, reads)
                pairs = {op: pair for op in updates if (pair := _vectors(op.args[1], defs, reads))}
                if pairs and len(pairs) == len(updates) and pays(stmt.params[k]):
                    _gather(stmt, k, pairs, stmts, after)
        stmts += [stmt, *after]
    block.stmts = stmts


def _updates(loop: Loop, k: int, defs: dict[Var, Op], reads: Counter[Var]) -> list[Op]:
    """The additions to a carried matrix, if the loop does nothing else with it."""
    found: list[Op] = []
    var = loop.body.outs[k]
    while isinstance(var, Var) and reads[var] == 1 and is_doubles(var):
        if var is loop.params[k]:
            return found
        if (op := defs.get(var)) is None or op.fn is not operator.iadd or not op.generated:
            break
        found.append(op)
        var = op.args[0]
    return []


def _vectors(product: Atom, defs: dict[Var, Op], reads: Counter[Var]) -> tuple[Atom, Atom] | None:
    op = defs.get(product)  # type: ignore[arg-type]
    if op is None or op.fn not in PRODUCTS or not op.generated or reads[op.results[0]] != 1:
        return None
    for a, b in (op.args, op.args[::-1]):
        column, row = _spread(a, defs, -1), b if _is_vector(b) else _spread(b, defs, -2)
        if column is not None and row is not None:
            return column, row
    return None


def _is_vector(atom: Atom) -> bool:
    return is_doubles(atom) and len(shape_of(atom) or ()) == 1


def _spread(atom: Atom, defs: dict[Var, Op], new_axis: int) -> Atom | None:
    """The vector of which this is the same elements with one more axis."""
    op = defs.get(atom)  # type: ignore[arg-type]
    if op is None or op.fn is not operator.getitem or not _is_vector(op.args[0]):
        return None
    marks = [_mark(part) for part in parts_of(op.args[1])]
    is_plain = marks in (
        [[":", None], [..., None]] if new_axis == -1 else [[None, ":"], [..., None, ":"], [None]]
    )
    return op.args[0] if is_plain else None


def _mark(part: Atom) -> object:
    if isinstance(part, Pack) and part.cls is slice:
        return ":" if all(isinstance(x, Const) and x.value is None for x in part.items) else "part"
    return part.value if isinstance(part, Const) and (part.value is None or part.value is ...) else "index"


def _gather(
    loop: Loop, k: int, pairs: dict[Op, tuple[Atom, Atom]], before: list[Stmt], after: list[Stmt]
) -> None:
    total, first = loop.results[k], next(iter(pairs))
    vector = forget_sizes(pairs[first][0].type)
    assert isinstance(vector, Number)
    typ, stem = Seq(vector), total.name or "d"
    names = f"{stem}_columns", f"{stem}_rows"
    starts, params, results = ([Var(typ, name) for name in names] for _ in range(3))
    before += (Op([start], ops.bind, [Pack(list, ())], generated=True) for start in starts)
    lists, stmts = list(params), []
    for stmt in loop.body.stmts:
        if stmt not in pairs:
            stmts.append(stmt)
            continue
        for side, item in enumerate(pairs[stmt]):  # type: ignore[index]
            grown = Var(typ, names[side])
            stmts.append(Op([grown], ops.append, [lists[side], item], {}, Effect.WRITE, stmt.where, True))  # type: ignore[arg-type]
            lists[side] = grown
    loop.body.stmts, loop.body.outs[k] = stmts, loop.params[k]
    loop.results[k] = Var(total.type, total.name)
    loop.inits += starts
    loop.params += params
    loop.body.outs += lists
    loop.results += results
    part = Var(
        Number(vector.scalars | {int}, None, None, vector.maybe_active)
    )  # it broadcasts, and may be a plain 0
    summed = Op([part], products.sum_of_outers, [*results], where=first.where, generated=True)
    after += [
        summed,
        Op([total], operator.iadd, [loop.inits[k], *summed.results], {}, Effect.WRITE, first.where, True),
    ]
