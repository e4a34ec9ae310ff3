"""Takes each derivative that the specialiser has marked. A second derivative is the same pass, run again."""

from __future__ import annotations

from adjoint.analysis.activity import active_variables
from adjoint.ir import ops
from adjoint.ir.nodes import (
    Atom,
    Block,
    Effect,
    Function,
    Op,
    Pack,
    Stmt,
    Var,
    blocks_of,
    substitute,
    variables,
    walk,
)
from adjoint.optimize.common import merge_common
from adjoint.optimize.dead_code import remove_dead_code
from adjoint.transforms.forward import Forward
from adjoint.transforms.reverse import Reverse
from adjoint.transforms.saving import Saver

ENDS = (ops.end_reverse, ops.end_forward)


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
    boundary = Op([], ops.boundary, [], effect=Effect.OPAQUE)
    while found := _first_end(function.body):
        block, position = found
        end = block.stmts[position]
        assert isinstance(end, Op)
        inputs, outputs, seeds = (list(arg.items) for arg in end.args if isinstance(arg, Pack))
        start = 0 if end is outermost else _start_of(block, position, inputs)
        region = Block(block.stmts[start:position])
        active = active_variables(region, inputs, variables(outputs))
        after: list[Stmt] = []
        if end.fn is ops.end_forward:
            results = Forward(active).push(region, inputs, outputs, seeds)
        else:
            pullback = _pullback(region, active, inputs, outputs, seeds)
            after, results = [boundary] * (end is outermost) + pullback.stmts, pullback.outs
        block.stmts[start : position + 1] = region.stmts + after
        substitute(function.body, dict(zip(end.results, results)))
        if end is not outermost:
            _dissolve_begin(function, inputs)
            merge_common(function)
            remove_dead_code(function.body)
    return boundary


def _start_of(block: Block, position: int, inputs: list[Var]) -> int:
    return next(k + 1 for k in range(position) if any(var in inputs for var in block.stmts[k].results))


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
    for op in walk(function.body):
        if isinstance(op, Op) and op.fn is ops.begin and op.results[0] in inputs:
            substitute(function.body, dict(zip(op.results, op.args)))
