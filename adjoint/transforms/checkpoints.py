"""Pullbacks that compute again what they need, for `checkpoint` and `checkpointed`.

A checkpointed loop keeps its snapshots on tapes. For each pass, last first, the pullback pops the latest
snapshot, runs from there up to that pass while it takes new ones, and then differentiates that one pass.
"""

from __future__ import annotations

import operator
from dataclasses import replace
from typing import Any

from adjoint.analysis.activity import active_variables
from adjoint.analysis.aliasing import Aliasing, has_memory
from adjoint.errors import Position
from adjoint.ir import ops
from adjoint.ir.cloning import Cloner
from adjoint.ir.kinds import BOOL, INT, Number, Seq, forget_sizes, with_sizes
from adjoint.ir.nodes import (
    Atom,
    Block,
    Const,
    Effect,
    Function,
    If,
    Loop,
    Op,
    Pack,
    Remark,
    Stmt,
    Var,
    blocks_of,
    free_variables,
    substitute,
    variables,
    walk,
)
from adjoint.optimize.common import merge_common
from adjoint.optimize.dead_code import remove_dead_code
from adjoint.runtime import arrays, schedule
from adjoint.transforms.formulas import carrier
from adjoint.transforms.logs import Rewinding
from adjoint.transforms.saving import Saver

STRUCTURE = (ops.enter, ops.leave, *ops.CHECKPOINTS)
NOT_REPLAYED = "nothing is recomputed here, since that would repeat a random draw or another effect"


def pullback_of(
    region: Block,
    inputs: list[Var],
    outputs: list[Atom],
    seeds: list[Atom],
    remarks: list[Remark],
    so_far: dict[Var, Atom] | None = None,
) -> Block:
    """Its outs are the cotangents of the inputs, added to any `so_far`. The region gains what it must save."""
    reverse = Checkpointing(active_variables(region, inputs, variables(outputs)), remarks)
    reverse.cotangents.update(so_far or {})
    pullback = reverse.pull(region, inputs, outputs, seeds)
    remove_dead_code(pullback)
    merge_common(Function("pullback", [], pullback))
    remove_dead_code(pullback)
    saver = Saver(region, reverse.mirrors)
    saver.tapes += reverse.tapes
    for op in walk(Block(region.stmts + pullback.stmts)) if reverse.tapes else ():
        if isinstance(op, Op) and op.fn in (ops.append, ops.pop):
            op.effect = Effect.WRITE
    saver.save(pullback, variables([*seeds, *(so_far or {}).values()]))
    return pullback


def remove_marks(block: Block) -> None:
    block.stmts = [stmt for stmt in block.stmts if getattr(stmt, "fn", None) not in ops.CHECKPOINTS]
    for stmt in block.stmts:
        for inner in blocks_of(stmt):
            remove_marks(inner)


def _without_effects(block: Block) -> Block:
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
            _without_effects(inner)
    return block


def _prune(block: Block, copies: list[Stmt]) -> bool:
    """Removes every copied operation that is not needed. Says whether the rest is free of effects."""
    before = {op: (op.derived, op.effect) for op in copies if isinstance(op, Op) and op.results}
    for op in before:
        op.derived, op.effect = True, Effect.PURE if op.effect is Effect.OPAQUE else op.effect
    remove_dead_code(block)
    for op in before:
        op.derived, op.effect = before[op]
    return not any(op.effect is Effect.OPAQUE for op in before.keys() & set(walk(block)))


class Checkpointing(Rewinding):
    def __init__(self, active: set[Var], remarks: list[Remark]) -> None:
        super().__init__(active)
        self.remarks = remarks
        self.tapes: list[Var] = []

    def decline(self, where: Position | None) -> None:
        self.remarks.append(Remark(where, "memory", NOT_REPLAYED))

    # Functions

    def backwards(self, block: Block) -> None:
        stmts = list(block.stmts)
        while ends := [k for k, s in enumerate(stmts) if isinstance(s, Op) and s.fn is ops.recompute_to]:
            end: Any = stmts[ends[-1]]
            start = max(k for k in range(ends[-1]) if getattr(stmts[k], "args", [])[:1] == end.args)
            super().backwards(Block(stmts[ends[-1] + 1 :]))
            inside, stmts = stmts[start + 1 : ends[-1]], stmts[:start]
            if any(log.writers.intersection(inside) for log in self.logs) or not self.recompute(
                inside, end.where
            ):
                stmts += inside
        super().backwards(Block(stmts))

    def recompute(self, stmts: list[Stmt], where: Position | None) -> bool:
        """The results of its own draws are saved, and not drawn again."""
        outputs = [var for stmt in stmts for var in stmt.results if var in self.cotangents]
        if not outputs:
            return True
        cloner = Cloner()
        repeated = [s for s in stmts if not (isinstance(s, Op) and s.effect is Effect.OPAQUE and s.results)]
        region = _without_effects(cloner.block(Block(repeated)))
        copies, free = list(walk(region)), free_variables(region)
        consumed = Aliasing(Function("", [], region), set(), set()).consumed
        with self.block() as copying:
            own: Any = {var: self.emit(arrays.snapshot, [var], var.kind) for var in free if var in consumed}
        substitute(region, own)
        region.stmts[:0] = copying.stmts
        inputs = [var for var in free if var in self.active]
        so_far = {var: self.cotangents[var] for var in inputs if var in self.cotangents}
        seeds = [self.cotangents[var] for var in outputs]
        pullback = pullback_of(region, inputs, [*map(cloner.atom, outputs)], seeds, self.remarks, so_far)
        pullback.stmts[:0] = region.stmts
        if not _prune(pullback, copies):
            self.decline(where)
            return False
        self.stmts += pullback.stmts
        for var in outputs:
            del self.cotangents[var]
        self.cotangents.update(zip(inputs, pullback.outs))
        return True

    # Loops

    def undo_loop(self, loop: Loop) -> None:
        marks = [s for s in loop.body.stmts if isinstance(s, Op) and s.fn is ops.checkpoint_pass]
        loop.body.stmts = [stmt for stmt in loop.body.stmts if stmt not in marks]
        is_counted = isinstance(loop.over, Pack) and not any(loop in log.writers for log in self.logs)
        if not (marks and is_counted and self.undo_checkpointed(loop, marks[0].args[0])):
            super().undo_loop(loop)

    def integer(self, fn: Any, *args: Atom) -> Atom:
        return self.emit(fn, list(args), BOOL if fn is operator.eq else with_sizes(INT))

    def one_pass(self, loop: Loop, number: Var) -> tuple[Block, list[Var], list[Stmt]]:
        """A copy of the body for the pass of this number; its parameters; and the copied statements."""
        assert isinstance(loop.over, Pack) and loop.item is not None
        bounds, item = loop.over.items, number
        with self.block() as body:
            if loop.backwards:
                item = self.integer(
                    operator.sub, self.integer(operator.sub, self.integer(len, loop.over), Const(1)), item
                )  # type: ignore[assignment]
            if len(bounds) == 3:
                item = self.integer(operator.mul, item, bounds[2])  # type: ignore[assignment]
            if len(bounds) > 1:
                item = self.integer(operator.add, bounds[0], item)  # type: ignore[assignment]
        item.name = loop.item.name
        cloner = Cloner({loop.item: item})
        params = cloner.fresh(loop.params)
        copy = _without_effects(cloner.block(loop.body))
        return Block(body.stmts + copy.stmts, copy.outs), params, list(walk(copy))

    def undo_checkpointed(self, loop: Loop, limit: Atom) -> bool:
        carried = [k for k, param in enumerate(loop.params) if param in self.active]
        outer = self.outer_variables(loop)

        def carriers() -> list[Var]:
            return [carrier(loop.params[k], unlike=loop.results[k]) for k in carried] + [*map(carrier, outer)]

        back = Loop([], carriers(), [], Block(), number := Var(with_sizes(INT), "step"), where=self.where)
        step, state, copies = self.one_pass(loop, number)
        outputs, step.outs = [step.outs[k] for k in carried], []
        seeds, so_far = back.params[: len(carried)], dict(zip(outer, back.params[len(carried) :]))
        pullback = pullback_of(
            step, [state[k] for k in carried] + outer, outputs, [*seeds], self.remarks, {**so_far}
        )
        back.body = Block(step.stmts + pullback.stmts, pullback.outs)
        is_replayable = _prune(back.body, copies)
        needed = [k for k, var in enumerate(state) if var in free_variables(back.body)]
        advance = self.advancing(loop, needed) if is_replayable else None
        if advance is None:
            self.decline(loop.where)
            return False

        back.inits = [self.take(loop.results[k]) for k in carried] + [self.take(var) for var in outer]
        back.results = carriers()
        results = list(back.results)
        passes = self.count_passes(loop)
        back.over, back.backwards = Pack(range, (passes,)), True
        if needed:
            self.restore_before(back, loop, advance, [state[k] for k in needed], needed, limit)
        self.stmts.append(back)
        self.cotangents.update(zip(outer, results[len(carried) :]))
        for k, d in zip(carried, results):
            self.accumulate(loop.inits[k], d)
        return True

    def advancing(self, loop: Loop, needed: list[int]) -> Loop | None:
        """A loop that only moves the state on. `needed` grows by the parameters that this takes."""
        while True:
            body, params, copies = self.one_pass(loop, number := Var(with_sizes(INT), "step"))
            remove_marks(body)
            body.outs = [body.outs[k] for k in needed]
            if not _prune(body, copies):
                return None
            read = set(free_variables(body))
            if not (more := [k for k, var in enumerate(params) if var in read and k not in needed]):
                return Loop([], [params[k] for k in needed], [], body, number, where=self.where)
            needed += more

    def count_passes(self, loop: Loop) -> Var:
        """Leaves the number of the pass as the loop's last parameter."""
        count = Var(INT, "passes")
        with self.block(loop.body):
            return _carry(loop, count, Const(0), self.integer(operator.add, count, Const(1)))

    def restore_before(
        self, back: Loop, loop: Loop, advance: Loop, state: list[Var], needed: list[int], limit: Atom
    ) -> None:
        """Has the primal take the first snapshots, and each pass of the pullback begin by finding its state."""
        kinds: list[Any] = [forget_sizes(var.kind) for var in state]
        tapes = [Var(Seq(INT, True), "snapshot_steps")]
        for var, kind in zip(state, kinds):
            tapes.append(
                Var(Seq(kind if isinstance(kind, Number) else None, True), f"{var.name or 'state'}_snapshots")
            )
        self.tapes += tapes
        first_state = [loop.params[k] for k in needed]
        taken = self.take_snapshots(
            loop, tapes, loop.params[-1], first_state, Const(0), Const(0), loop.over, limit
        )

        held = Var(INT, "held")
        with self.block() as before:
            start, *popped_state = (
                self.emit_several(ops.pop, [tape], {}, [tape.kind, kind], Effect.OPAQUE)[1]
                for tape, kind in zip(tapes, [INT, *kinds])
            )
            advance.inits = [*popped_state]
            for popped, var in zip([start, *popped_state], [Var(name="start"), *state]):
                popped.name = var.name  # type: ignore[union-attr]
            assert advance.item is not None and back.item is not None
            advance.over, advance.results = Pack(range, (start, back.item)), state
            remaining, end = (
                self.integer(operator.sub, held, Const(1)),
                self.integer(operator.add, back.item, Const(1)),
            )
            still_held = self.take_snapshots(
                advance, tapes, advance.item, advance.params[:], start, remaining, end, limit
            )
            self.stmts.append(advance)
        back.body.stmts[:0] = before.stmts
        _carry(back, held, taken, still_held)

    def take_snapshots(
        self,
        loop: Loop,
        tapes: list[Var],
        number: Var,
        state: list[Var],
        first: Atom,
        held: Atom,
        end: Any,
        limit: Atom,
    ) -> Var:
        """Makes a loop push its state whenever a snapshot is due. Returns how many are held after it."""
        due, count = Var(INT, "due"), Var(INT, "held")
        with self.block() as before:
            is_due = self.integer(operator.eq, number, due)
            with self.block() as taking:
                for tape, var in zip(tapes, [number, *state]):
                    kept = self.emit(ops.keep, [var], var.kind, Effect.VIEW) if has_memory(var) else var
                    kept.name = var.name
                    self.emit(ops.append, [tape, kept], tape.kind, Effect.OPAQUE)
                more = self.integer(operator.add, count, Const(1))
                end = self.integer(len, end) if isinstance(end, Pack) else end
                spare = self.integer(operator.sub, limit, more)
                taking.outs = [self.integer(schedule.next_snapshot, number, end, spare), more]
            after = [replace(due), replace(count)]
            self.stmts.append(If(after, is_due, taking, Block([], [due, count]), self.where))
        loop.body.stmts[:0] = before.stmts
        _carry(loop, due, first, after[0])
        return _carry(loop, count, held, after[1])


def _carry(loop: Loop, param: Var, init: Atom, out: Atom) -> Var:
    loop.params.append(param)
    loop.inits.append(init)
    loop.body.outs.append(out)
    loop.results.append(result := replace(param))
    return result
