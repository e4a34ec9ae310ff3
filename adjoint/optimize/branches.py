"""Does nothing with a derivative on the arm of a branch where it is zero.

A pair beyond a cutoff, or an item that a `continue` skipped, has a zero cotangent. The statements that
follow the branch would multiply and scatter those zeros, so they move into the other arm.
"""

from __future__ import annotations

import operator
from collections import Counter
from typing import Any

import numpy as np

from adjoint.analysis.aliasing import has_memory
from adjoint.ir import ops
from adjoint.ir.builder import is_ordinary
from adjoint.ir.nodes import (
    Block,
    Const,
    Effect,
    If,
    Loop,
    Op,
    Stmt,
    Var,
    blocks_of,
    map_operands,
    operands_of,
    uses,
    variables,
)
from adjoint.ir.shapes import shape_of
from adjoint.ir.types import Number, same_shape
from adjoint.ops.registry import has
from adjoint.ops.traits import Trait
from adjoint.optimize.zero_safe_products import UPDATES, is_zero
from adjoint.runtime import products

LONGEST_RUN = 200


def skip_zeros(block: Block, reads: Counter[Var] | None = None, in_loop: bool = False) -> None:
    """Only in loops, where it is worth the longer branch."""
    reads = Counter(uses(block)) if reads is None else reads
    for stmt in list(block.stmts):
        for inner in blocks_of(stmt):
            skip_zeros(inner, reads, in_loop or isinstance(stmt, Loop))
        if in_loop and isinstance(stmt, If):
            for busy, idle in [(stmt.then, stmt.orelse), (stmt.orelse, stmt.then)]:
                if _sink(block, stmt, busy, idle, reads):
                    break


def _gives_zero(op: Op, zeros: set[Var]) -> bool:
    if op.fn in (products.times, products.matrix_times):
        return not zeros.isdisjoint(variables(op.args))
    if op.fn is operator.mul:
        return any(a in zeros and is_ordinary(b) for a, b in (op.args, op.args[::-1]))
    if op.fn in ops.SUMS:
        return zeros.issuperset(op.args)
    return has(op.fn, Trait.KEEPS_ZERO) and op.args[0] in zeros


def _changes_nothing(op: Op, zeros: set[Var]) -> bool:
    if not (op.fn in (*UPDATES, *ops.SUMS) and op.args[-1] in zeros and op.args[0] not in zeros):
        return False
    before, after = op.args[0].type, op.results[0].type
    is_alike = isinstance(before, Number) and isinstance(after, Number) and before.dtypes == after.dtypes
    return op.effect is Effect.WRITE or (
        is_alike and same_shape(shape_of(op.args[0]), ()) and not has_memory(op.results[0])
    )


def _sink(block: Block, branch: If, busy: Block, idle: Block, reads: Counter[Var]) -> bool:
    made_zero = {
        stmt.results[0]
        for stmt in idle.stmts
        if getattr(stmt, "fn", None) is np.zeros and reads[stmt.results[0]] == 1
    }
    zeros = {
        r
        for r, out in zip(branch.results, idle.outs)
        if r.is_derivative and (is_zero(out) or out in made_zero)
    }
    if not zeros:
        return False
    position = block.stmts.index(branch)
    dependent, unread = set(branch.results), Counter[Var]()
    run: list[Op] = []
    length = 0  # of the longest run from which no array of zeros escapes
    for op in block.stmts[position + 1 : position + LONGEST_RUN]:
        if not (isinstance(op, Op) and op.generated and len(op.results) == 1):
            break
        operands, result = variables(operands_of(op)), op.results[0]
        if _gives_zero(op, zeros):
            zeros.add(result)
            unread[result] = reads[result] if has_memory(result) else 0
        elif not _changes_nothing(op, zeros):
            if (
                op.effect not in (Effect.PURE, Effect.VIEW)
                or op.fn is ops.keep
                or dependent.intersection(operands)
            ):
                break
        run.append(op)
        if not dependent.isdisjoint(operands):
            dependent.add(result)
            unread.subtract(var for var in operands if unread[var])
            length = length if any(unread.values()) else len(run)
    if length:
        _move(block, branch, busy, idle, run[:length], dependent, zeros, reads)
    return bool(length)


def _zero(var: Var) -> Const:
    """In NumPy's type where the type has no other, since Python's zero would raise as a divisor."""
    types: Any = getattr(var.type, "scalars", {float})
    return Const(0.0 if float in types else np.result_type(*types).type(0))


def _move(
    block: Block,
    branch: If,
    busy: Block,
    idle: Block,
    run: list[Op],
    dependent: set[Var],
    zeros: set[Var],
    reads: Counter[Var],
) -> None:
    inside = Counter[Var]()
    before: list[Stmt] = []
    moved: list[Op] = []
    totals = {op.args[0] for op in run if op.results[0] in dependent and op.results[0] not in zeros}
    for op in reversed(run):  # what only the moved statements read goes with them, unless both arms need it
        (result,) = op.results
        if result in dependent or (inside[result] == reads[result] and result not in totals):
            moved.insert(0, op)
            inside.update(variables(operands_of(op)))
        else:
            before.insert(0, op)
    if_busy, if_idle = dict(zip(branch.results, busy.outs)), dict(zip(branch.results, idle.outs))
    for op in moved:
        (result,) = op.results
        if result in dependent:
            if_idle[result] = _zero(result) if result in zeros else if_idle.get(op.args[0], op.args[0])  # type: ignore[arg-type]
        map_operands(op, lambda var: if_busy.get(var, var))
        op.results = [if_busy.setdefault(result, Var(result.type, result.name))]  # type: ignore[list-item]
        reads[op.results[0]] = inside[result] + 1
        if inside[result] < reads[result]:
            result.is_derivative = True
            branch.results.append(result)
            busy.outs.append(if_busy[result])
            idle.outs.append(if_idle[result])
    busy.stmts += moved
    position = block.stmts.index(branch)
    block.stmts[position : position + 1 + len(run)] = [*before, branch]
