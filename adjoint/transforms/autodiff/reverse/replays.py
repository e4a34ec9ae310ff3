"""Strips a copy of some statements down to what a checkpoint must run again."""

from __future__ import annotations

from adjoint.ir import ops
from adjoint.ir.nodes import Block, Effect, Op, Stmt, remove_statements, walk
from adjoint.optimize.dead_code import remove_dead_code

STRUCTURE = (ops.enter, ops.leave, *ops.CHECKPOINTS)


def remove_checkpoints(block: Block) -> None:
    remove_statements(block, lambda stmt: getattr(stmt, "fn", None) in ops.CHECKPOINTS)


def without_effects(block: Block) -> Block:
    """Drops the prints and checks of a copy: the original has done them."""

    def is_effect(op: Stmt) -> bool:
        return isinstance(op, Op) and op.effect is Effect.OPAQUE and not op.results and op.fn not in STRUCTURE

    remove_statements(block, is_effect)
    return block


def prune(block: Block, copies: list[Stmt]) -> bool:
    """Removes every copied operation that is not needed. Says whether the rest is free of effects."""
    before = {op: (op.generated, op.effect) for op in copies if isinstance(op, Op) and op.results}
    for op in before:
        op.generated, op.effect = True, Effect.PURE if op.effect is Effect.OPAQUE else op.effect
    remove_dead_code(block)
    for op in before:
        op.generated, op.effect = before[op]
    return not any(op.effect is Effect.OPAQUE for op in before.keys() & set(walk(block)))
