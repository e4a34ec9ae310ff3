"""Pullbacks that run a function again rather than save what it computed, for `checkpoint`."""

from __future__ import annotations

from typing import Any

from adjoint.analysis.activity import active_variables
from adjoint.analysis.aliasing import Aliasing
from adjoint.errors import Position
from adjoint.ir import ops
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
    free_variables,
    substitute,
    variables,
    walk,
)
from adjoint.optimize.cse import merge_common
from adjoint.optimize.dead_code import remove_dead_code
from adjoint.runtime import arrays
from adjoint.transforms.autodiff.reverse.masks import compare_in_primal
from adjoint.transforms.autodiff.reverse.saving import Saver
from adjoint.transforms.autodiff.reverse.undo_log import Rewinding

STRUCTURE = (ops.enter, ops.leave, *ops.CHECKPOINTS)
NOT_REPLAYED = "nothing is recomputed here, since that would repeat a random draw or another effect"


def remove_marks(block: Block) -> None:
    block.stmts = [stmt for stmt in block.stmts if getattr(stmt, "fn", None) not in ops.CHECKPOINTS]
    for stmt in block.stmts:
        for inner in blocks_of(stmt):
            remove_marks(inner)


def without_effects(block: Block) -> Block:
    """Drops the prints and checks of a copy: the original has done them."""
    block.stmts = [
        stmt
        for stmt in block.stmts
        if stmt.results
        or not isinstance(stmt, Op)
        or stmt.effect is not Effect.OPAQUE
        or stmt.fn in STRUCTURE
    ]
    for stmt in block.stmts:
        for inner in blocks_of(stmt):
            without_effects(inner)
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


class Recomputing(Rewinding):
    def __init__(self, active: set[Var], remarks: list[Remark]) -> None:
        super().__init__(active)
        self.remarks = remarks
        self.tapes: list[Var] = []

    @classmethod
    def pullback_of(
        cls,
        region: Block,
        inputs: list[Var],
        outputs: list[Atom],
        seeds: list[Atom],
        remarks: list[Remark],
        so_far: dict[Var, Atom] | None = None,
    ) -> Block:
        """Its outs are the cotangents of the inputs, added to any `so_far`. The region gains what it must save."""
        reverse = cls(active_variables(region, inputs, variables(outputs)), remarks)
        reverse.cotangents.update(so_far or {})
        pullback = reverse.pull(region, inputs, outputs, seeds)
        remove_dead_code(pullback)
        merge_common(Function("pullback", [], pullback))
        remove_dead_code(pullback)
        compare_in_primal(pullback, reverse.mirrors)
        saver = Saver(region, reverse.mirrors)
        saver.tapes += reverse.tapes
        for op in walk(Block(region.stmts + pullback.stmts)) if reverse.tapes else ():
            if isinstance(op, Op) and op.fn in (ops.append, ops.pop):
                op.effect = Effect.WRITE
        saver.save(pullback, variables([*seeds, *(so_far or {}).values()]))
        return pullback

    def decline(self, where: Position | None) -> None:
        self.remarks.append(Remark(where, "memory", NOT_REPLAYED))

    def backwards(self, block: Block) -> None:
        stmts = list(block.stmts)
        while ends := [k for k, s in enumerate(stmts) if isinstance(s, Op) and s.fn is ops.recompute_to]:
            end: Any = stmts[ends[-1]]
            start = max(k for k in range(ends[-1]) if getattr(stmts[k], "args", [])[:1] == end.args)
            super().backwards(Block(stmts[ends[-1] + 1 :]))
            inside, stmts = stmts[start + 1 : ends[-1]], stmts[:start]
            if not self.recompute(inside, end.where):
                stmts += inside
        super().backwards(Block(stmts))

    def recompute(self, stmts: list[Stmt], where: Position | None) -> bool:
        """The results of its own draws are saved, and not drawn again."""
        outputs = [var for stmt in stmts for var in stmt.results if var in self.cotangents]
        if not outputs:
            return True
        cloner = Cloner()
        repeated = [s for s in stmts if not (isinstance(s, Op) and s.effect is Effect.OPAQUE and s.results)]
        region = without_effects(cloner.block(Block(repeated)))
        copies, free = list(walk(region)), free_variables(region)
        consumed = Aliasing(Function("", [], region), set(), set()).consumed
        with self.block() as copying:
            own: Any = {var: self.emit(arrays.snapshot, [var], var.type) for var in free if var in consumed}
        substitute(region, own)
        region.stmts[:0] = copying.stmts
        inputs = [var for var in free if var in self.active]
        so_far = {var: self.cotangents[var] for var in inputs if var in self.cotangents}
        seeds = [self.cotangents[var] for var in outputs]
        pullback = self.pullback_of(region, inputs, [*map(cloner.atom, outputs)], seeds, self.remarks, so_far)
        pullback.stmts[:0] = region.stmts
        if not prune(pullback, copies):
            self.decline(where)
            return False
        self.stmts += pullback.stmts
        for var in outputs:
            del self.cotangents[var]
        self.cotangents.update(zip(inputs, pullback.outs))
        return True
