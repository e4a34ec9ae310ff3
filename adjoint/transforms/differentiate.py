"""Expands what the specialiser has marked, innermost first. A second derivative is the same pass again."""

from __future__ import annotations

from typing import Any

from adjoint.analysis.activity import active_variables
from adjoint.ir import ops
from adjoint.ir.nodes import (
    Atom,
    Block,
    Effect,
    Function,
    Op,
    Stmt,
    Var,
    blocks_of,
    substitute,
    variables,
    walk,
)
from adjoint.optimize.common import merge_common
from adjoint.optimize.dead_code import remove_dead_code
from adjoint.transforms.batch import Batch
from adjoint.transforms.forward import Forward
from adjoint.transforms.reverse import Reverse
from adjoint.transforms.saving import Saver

ENDS = (ops.end_reverse, ops.end_forward, ops.end_batch)


def _first_end(block: Block) -> tuple[Block, int] | None:
    """The first one to end has no other inside it."""
    for position, stmt in enumerate(block.stmts):
        if isinstance(stmt, Op) and stmt.fn in ENDS:
            return block, position
        for inner in blocks_of(stmt):
            if found := _first_end(inner):
                return found
    return None


def differentiate(function: Function, outermost: Op | None) -> Op:
    """Returns the statement at which the outermost pullback starts."""
    boundary, is_inside = Op([], ops.boundary, [], effect=Effect.OPAQUE), True
    while found := _first_end(function.body):
        block, position = found
        end: Any = block.stmts[position]
        inputs, outputs = (list(arg.items) for arg in end.args[:2])
        start = 0 if end is outermost else _start_of(block, position, inputs)
        region = Block(block.stmts[start:position])
        if end.fn is ops.end_batch:
            start -= 1
            stacks = dict(zip(inputs, block.stmts[start].args))  # type: ignore[union-attr]
            results = Batch(end.args[2]).map(region, stacks, outputs)
        else:
            results = _derive(region, end, [boundary] * (end is outermost))
        block.stmts[start : position + 1] = region.stmts
        substitute(function.body, dict(zip(end.results, results)))
        is_inside &= end is not outermost
        if is_inside:
            _dissolve_begin(function, inputs)
            merge_common(function)
            remove_dead_code(function.body)
    return boundary


def _derive(region: Block, end: Any, between: list[Stmt]) -> list[Atom]:
    inputs, outputs, seeds = (list(arg.items) for arg in end.args)
    active = active_variables(region, inputs, variables(outputs))
    if end.fn is ops.end_forward:
        return Forward(active).push(region, inputs, outputs, seeds)
    pullback = _pullback(region, active, inputs, outputs, seeds)
    region.stmts += between + pullback.stmts
    return pullback.outs


def _start_of(block: Block, position: int, inputs: list[Var]) -> int:
    """Inputs that no statement begins are the function's own."""
    begins = (
        k for k in range(position) if getattr(block.stmts[k], "fn", None) in (ops.begin, ops.begin_batch)
    )
    return next((k + 1 for k in begins if any(var in inputs for var in block.stmts[k].results)), 0)


def _pullback(
    region: Block, active: set[Var], inputs: list[Var], outputs: list[Atom], seeds: list[Atom]
) -> Block:
    reverse = Reverse(active)
    pullback = reverse.pull(region, inputs, outputs, seeds)
    remove_dead_code(pullback)
    merge_common(Function("pullback", [], pullback))
    remove_dead_code(pullback)
    Saver(region, reverse.mirrors).save(pullback, variables(seeds))
    return pullback


def _dissolve_begin(function: Function, inputs: list[Var]) -> None:
    operations = [op for op in walk(function.body) if isinstance(op, Op)]
    if any(op.fn in ENDS and {*variables(op.args[:1])} & {*inputs} for op in operations):
        return  # a pullback is called again
    for op in operations:
        if op.fn is ops.begin and op.results[0] in inputs:
            substitute(function.body, dict(zip(op.results, op.args)))
