"""Reverse mode that runs checkpointed calls again, rather than save what they computed."""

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
    free_variables,
    substitute,
    variables,
    walk,
)
from adjoint.optimize.cse import merge_common
from adjoint.optimize.dead_code import remove_dead_code
from adjoint.runtime import arrays
from adjoint.specialize.formulas import Inliner
from adjoint.transforms.autodiff.callees import CalleeDerivatives
from adjoint.transforms.autodiff.reverse.masks import compare_in_primal
from adjoint.transforms.autodiff.reverse.replays import prune, without_effects
from adjoint.transforms.autodiff.reverse.saving import Saver
from adjoint.transforms.autodiff.reverse.undo_log import ReverseWithUndoLogs

NOT_REPLAYED = "nothing is recomputed here, since that would repeat a random draw or another effect"


class Checkpointing(ReverseWithUndoLogs):
    def __init__(self, inliner: Inliner, active: set[Var], remarks: list[Remark]) -> None:
        super().__init__(inliner, active)
        self.remarks = remarks

    @classmethod
    def pullback_of(
        cls,
        region: Block,
        inputs: list[Var],
        outputs: list[Atom],
        seeds: list[Atom],
        remarks: list[Remark],
        so_far: dict[Var, Atom] | None = None,
        callees: CalleeDerivatives | None = None,
    ) -> Block:
        """Its outs are the cotangents of the inputs, added to any `so_far`. The region gains what it must save."""
        reverse = cls(Inliner(), active_variables(region, inputs, variables(outputs)), remarks)
        reverse.cotangents.update(so_far or {})
        reverse.callees = callees or reverse.callees
        pullback = reverse.pull(region, inputs, outputs, seeds)
        remove_dead_code(pullback)
        merge_common(Function("pullback", [], pullback))
        remove_dead_code(pullback)
        compare_in_primal(pullback, reverse.mirrors)
        Saver(region, reverse.mirrors).save(pullback, variables([*seeds, *(so_far or {}).values()]))
        return pullback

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
        """Differentiates a fresh copy of the statements, if it can. Their random draws are saved, not repeated."""
        outputs = [var for stmt in stmts for var in stmt.results if var in self.cotangents]
        if not outputs:
            return True
        cloner = Cloner()
        repeated = [s for s in stmts if not (isinstance(s, Op) and s.effect is Effect.OPAQUE and s.results)]
        region = without_effects(cloner.block(Block(repeated)))
        copies, free = list(walk(region)), free_variables(region)
        consumed = Aliasing(Function("", [], region), set(), set()).consumed
        with self.builder.block() as copying:
            own: Any = {
                var: self.builder.emit(arrays.snapshot, [var], var.type) for var in free if var in consumed
            }
        substitute(region, own)
        region.stmts[:0] = copying.stmts
        inputs = [var for var in free if var in self.active]
        so_far = {var: self.cotangents[var] for var in inputs if var in self.cotangents}
        seeds = [self.cotangents[var] for var in outputs]
        pullback = self.pullback_of(region, inputs, [*map(cloner.atom, outputs)], seeds, self.remarks, so_far)
        pullback.stmts[:0] = region.stmts
        if not prune(pullback, copies):
            self.remarks.append(Remark(where, "memory", NOT_REPLAYED))
            return False
        self.builder.stmts += pullback.stmts
        for var in outputs:
            del self.cotangents[var]
        self.cotangents.update(zip(inputs, pullback.outs))
        return True
