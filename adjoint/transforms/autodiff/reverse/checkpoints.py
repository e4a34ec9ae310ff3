"""Reverse mode that runs checkpointed calls and loops again, rather than save what they computed.

For each iteration of a loop, last first, the pullback pops the latest snapshot, runs from there up to that
iteration while it takes new ones, and then differentiates that one iteration.
"""

from __future__ import annotations

import operator
from typing import Any

from adjoint.analysis.activity import active_variables
from adjoint.analysis.aliasing import Aliasing
from adjoint.errors import Position
from adjoint.ir import ops
from adjoint.ir.cloning import Cloner
from adjoint.ir.nodes import (
    Atom,
    Block,
    Const,
    Effect,
    Function,
    Loop,
    Op,
    Pack,
    Remark,
    Stmt,
    Var,
    free_variables,
    pack_items,
    substitute,
    variables,
    walk,
)
from adjoint.ir.types import INT, with_sizes
from adjoint.optimize.cse import merge_common
from adjoint.optimize.dead_code import remove_dead_code
from adjoint.runtime import arrays
from adjoint.specialize.formulas import Inliner
from adjoint.transforms.autodiff.callees import CalleeDerivatives
from adjoint.transforms.autodiff.reverse.masks import compare_in_primal
from adjoint.transforms.autodiff.reverse.replays import prune, remove_checkpoints, without_effects
from adjoint.transforms.autodiff.reverse.rng_replay import draw_from, draws_in
from adjoint.transforms.autodiff.reverse.saving import Saver
from adjoint.transforms.autodiff.reverse.snapshots import GENERATOR, Snapshots, integer
from adjoint.transforms.autodiff.reverse.undo_log import ReverseWithUndoLogs

NOT_REPLAYED = "nothing is recomputed here, since that would repeat a random draw or another effect"


class Checkpointing(ReverseWithUndoLogs):
    def __init__(self, inliner: Inliner, active: set[Var], remarks: list[Remark]) -> None:
        super().__init__(inliner, active)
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
        saver = Saver(region, reverse.mirrors)
        saver.tapes += reverse.tapes
        for op in walk(Block(region.stmts + pullback.stmts)) if reverse.tapes else ():
            if isinstance(op, Op) and op.fn in (ops.append, ops.pop):
                op.effect = Effect.WRITE
        saver.save(pullback, variables([*seeds, *(so_far or {}).values()]))
        return pullback

    def decline(self, where: Position | None) -> None:
        self.remarks.append(Remark(where, "memory", NOT_REPLAYED))

    # Checkpointed calls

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
            self.decline(where)
            return False
        self.builder.stmts += pullback.stmts
        for var in outputs:
            del self.cotangents[var]
        self.cotangents.update(zip(inputs, pullback.outs))
        return True

    # Checkpointed loops

    def undo_loop(self, loop: Loop) -> None:
        requests = [s for s in loop.body.stmts if isinstance(s, Op) and s.fn is ops.checkpoint_iteration]
        loop.body.stmts = [stmt for stmt in loop.body.stmts if stmt not in requests]
        is_counted = isinstance(loop.over, Pack) and len(loop.over.items) == 1 and not loop.backwards
        if not (
            requests
            and is_counted
            and loop.over
            and self.undo_checkpointed(loop, loop.over, requests[0].args[0])
        ):
            super().undo_loop(loop)

    def one_iteration(self, loop: Loop, number: Var) -> tuple[Block, list[Var], list[Stmt]]:
        """A copy of the body for this iteration; its state; and the statements that it may not need.

        The state is the loop's parameters, and then a generator, which only a loop that draws reads.
        """
        assert loop.item is not None
        number.name = loop.item.name or number.name
        cloner, generator = Cloner({loop.item: number}), Var(GENERATOR, "rng")
        state = [*cloner.fresh(loop.params), generator]
        copy = cloner.block(loop.body)
        _, draws = draws_in(copy)
        draw_from(generator, draws, copy)
        optional = [stmt for stmt in walk(without_effects(copy)) if stmt not in draws]
        return Block(copy.stmts, [*copy.outs, generator]), state, optional

    def undo_checkpointed(self, loop: Loop, over: Atom, limit: Atom) -> bool:
        carried = [k for k, param in enumerate(loop.params) if param in self.active]
        outer = self.outer_variables(loop)
        params, number = self.carriers(loop, carried, outer), Var(with_sizes(INT), "step")
        back = Loop([], params, [], Block(), number, where=self.builder.where)
        step, state, optional = self.one_iteration(loop, number)
        inputs, outputs, step.outs = [state[k] for k in carried] + outer, [step.outs[k] for k in carried], []
        seeds, so_far = back.params[: len(carried)], dict(zip(outer, back.params[len(carried) :]))
        pullback = self.pullback_of(step, inputs, outputs, [*seeds], self.remarks, {**so_far})
        back.body = Block(step.stmts + pullback.stmts, pullback.outs)
        is_replayable = prune(back.body, optional)
        needed = [k for k, var in enumerate(state) if var in free_variables(back.body)]
        advance = self.advancing(loop, needed) if is_replayable else None
        if advance is None:
            self.decline(loop.where)
            return False

        back.inits = [self.take(loop.results[k]) for k in carried] + [self.take(var) for var in outer]
        back.results = self.carriers(loop, carried, outer)
        results, first_state = list(back.results), [*loop.params, draws_in(loop.body)[0]]
        count = Var(INT, "passes")
        with self.builder.block(loop.body):
            iterations = loop.carry(count, Const(0), integer(self.builder, operator.add, count, Const(1)))
        back.over, back.backwards = Pack(range, (iterations,)), True
        if needed:
            advance.results = [state[k] for k in needed]
            snapshots = Snapshots(self.builder, advance.results, limit)
            self.tapes += snapshots.tapes
            first, (end,) = [first_state[k] for k in needed], pack_items(over)
            snapshots.restore(back, advance, snapshots.take(loop, count, first, Const(0), Const(0), end))
        self.builder.stmts.append(back)
        self.cotangents.update(zip(outer, results[len(carried) :]))
        for k, d in zip(carried, results):
            self.accumulate(loop.inits[k], d)
        return True

    def advancing(self, loop: Loop, needed: list[int]) -> Loop | None:
        """A loop that only moves the state on. `needed` grows by the parts of the state that this takes."""
        while True:
            body, state, optional = self.one_iteration(loop, number := Var(with_sizes(INT), "step"))
            remove_checkpoints(body)
            body.outs = [body.outs[k] for k in needed]
            if not prune(body, optional):
                return None
            read = set(free_variables(body))
            if not (more := [k for k, var in enumerate(state) if var in read and k not in needed]):
                return Loop([], [state[k] for k in needed], [], body, number, where=self.builder.where)
            needed += more
