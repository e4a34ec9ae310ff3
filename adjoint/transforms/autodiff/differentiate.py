"""Expands each `begin`/`end` region, innermost first. A second derivative differentiates the first one's code."""

from __future__ import annotations

from typing import Any

from adjoint.analysis.activity import active_variables
from adjoint.ir import ops
from adjoint.ir.calls import returned_by, returning
from adjoint.ir.cloning import Cloner
from adjoint.ir.nodes import (
    Atom,
    Block,
    Effect,
    Function,
    Op,
    Remark,
    Stmt,
    Var,
    blocks_of,
    operands_of,
    pack,
    pack_items,
    static_value,
    substitute,
    variables,
    walk,
)
from adjoint.ir.types import Type, forget_sizes
from adjoint.optimize.cse import merge_common
from adjoint.optimize.dead_code import remove_dead_code
from adjoint.optimize.number_origins import check_for_batches
from adjoint.specialize.formulas import Inliner
from adjoint.transforms.autodiff.callees import CalleeDerivatives, Derived, handed_over
from adjoint.transforms.autodiff.derivatives import carrier
from adjoint.transforms.autodiff.dynamic_calls import drop_orders
from adjoint.transforms.autodiff.forward import Forward
from adjoint.transforms.autodiff.inlining import inline_parts
from adjoint.transforms.autodiff.reverse.checkpoints import Checkpointing
from adjoint.transforms.autodiff.reverse.replays import remove_checkpoints
from adjoint.transforms.autodiff.rule_operations import check_rule_operations, remove_rule_operations
from adjoint.transforms.batch.operations import Batch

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


def differentiate(
    function: Function, outermost: Op | None, remarks: list[Remark]
) -> tuple[Op, list[Derived]]:
    """Returns the statement at which the outermost pullback starts, and the derivatives of the callees."""
    callees = CalleeDerivatives()
    boundary, is_inside = Op([], ops.boundary, [], effect=Effect.OPAQUE), True
    while found := _first_end(function.body):
        block, position = found
        end: Any = block.stmts[position]
        inputs, outputs = (list(arg.items) for arg in end.args[:2])
        start = 0 if end is outermost else _start_of(block, position, inputs)
        region = Block(block.stmts[start:position])
        if end.fn is ops.end_batch:
            start -= 1
            stacks = dict(zip(inputs, operands_of(block.stmts[start])))
            check_for_batches(region)
            results = Batch(Inliner(), end.args[2]).map(region, stacks, outputs)
        else:
            results = _derive(region, end, [boundary] * (end is outermost), remarks, callees)
            for derived in callees.asked:  # it grows meanwhile
                _derive_callee(derived, end.fn is ops.end_forward, remarks, callees)
        block.stmts[start : position + 1] = region.stmts
        substitute(function.body, dict(zip(end.results, results)))
        is_inside &= end is not outermost
        if end.fn is not ops.end_batch:
            _close(function, inputs, end.args[3].value)
        if is_inside:
            merge_common(function)
            remove_dead_code(function.body)
    remove_rule_operations(function.body, None)
    remove_checkpoints(function.body, (ops.recompute_from, ops.recompute_to))
    drop_orders(function.body)
    inline_parts(function.body)
    return boundary, callees.asked


def needs_loops_for_calls(operations: list[Op]) -> bool:
    """A callee is differentiated only once, and only by the rules of its operations."""
    others = (ops.begin, ops.end_batch, ops.hand_over, *ops.CHECKPOINTS, *ops.RULE_OPERATIONS)
    return sum(op.fn in ENDS for op in operations) > 1 or any(op.fn in others for op in operations)


def _derive(
    region: Block, end: Op, between: list[Stmt], remarks: list[Remark], callees: CalleeDerivatives
) -> list[Atom]:
    inputs, outputs, seeds = (list(pack_items(arg)) for arg in end.args[:3])
    check_rule_operations(region, inputs, static_value(end.args[3]))
    if end.fn is ops.end_forward:
        return _push(region, inputs, outputs, seeds, callees)
    pullback = Checkpointing.pullback_of(region, inputs, outputs, seeds, remarks, callees=callees)
    region.stmts += between + pullback.stmts
    return pullback.outs


def _push(
    region: Block, inputs: list[Var], outputs: list[Atom], seeds: list[Atom], callees: CalleeDerivatives
) -> list[Atom]:
    forward = Forward(Inliner(), active_variables(region, inputs, variables(outputs)))
    forward.callees = callees
    return forward.push(region, inputs, outputs, seeds)


def _derive_callee(
    derived: Derived, is_forward: bool, remarks: list[Remark], callees: CalleeDerivatives
) -> None:
    cloner, function = Cloner(), derived.function
    params = cloner.fresh(derived.original.params)
    function.body = body = cloner.block(derived.original.body)
    values, body.outs = returned_by(function), []
    inputs, outputs = [params[k] for k in derived.inputs], [values[k] for k in derived.outputs]
    if is_forward:
        derived.seeds = [*map(carrier, inputs)]
        found = list(_push(body, inputs, outputs, [*derived.seeds], callees))
    else:
        seeds = [_seed(values[k], derived.result_types[k]) for k in derived.outputs]
        so_far = {params[k]: carrier(params[k]) for k in derived.accumulated}
        pullback = Checkpointing.pullback_of(body, inputs, outputs, [*seeds], remarks, {**so_far}, callees)
        body.stmts += [derived.boundary, *pullback.stmts]
        derived.seeds, found = [*seeds, *so_far.values()], pullback.outs
    derivatives = [handed_over(body.stmts, d) for d in found]
    function.params = params + derived.seeds
    body.outs = returning(values + derivatives) if is_forward else [pack(pack(*values), pack(*derivatives))]
    inline_parts(body)


def _seed(value: Atom, given: Type) -> Var:
    """Callers know only the type that they are `given`, which may be wider than the value's."""
    is_same = isinstance(value, Var) and forget_sizes(value.type) == given
    return carrier(Var(value.type if is_same else given, getattr(value, "name", None) or "result"))


def _start_of(block: Block, position: int, inputs: list[Var]) -> int:
    """The position after the `begin` of these inputs; or 0, if they are the function's parameters."""
    begins = (
        k for k in range(position) if getattr(block.stmts[k], "fn", None) in (ops.begin, ops.begin_batch)
    )
    return next((k + 1 for k in begins if any(var in inputs for var in block.stmts[k].results)), 0)


def _close(function: Function, inputs: list[Var], level: ops.Level) -> None:
    operations = [op for op in walk(function.body) if isinstance(op, Op)]
    if any(op.fn is ops.end_reverse and getattr(op.args[3], "value", None) is level for op in operations):
        return  # a pullback is called again
    remove_rule_operations(function.body, level)
    for op in operations:
        if op.fn is ops.begin and op.results[0] in inputs:
            substitute(function.body, dict(zip(op.results, op.args)))
