"""Checkpointed loops, which keep their snapshots on tapes.

For each pass, last first, the pullback pops the latest snapshot, runs from there up to that pass while it
takes new ones, and then differentiates that one pass.
"""

from __future__ import annotations

import operator
from dataclasses import replace
from typing import Any

import numpy as np

from adjoint.analysis.aliasing import has_memory
from adjoint.ir import ops
from adjoint.ir.cloning import Cloner
from adjoint.ir.nodes import (
    Atom,
    Block,
    Const,
    Effect,
    If,
    Loop,
    Op,
    Pack,
    Stmt,
    Var,
    free_variables,
    walk,
)
from adjoint.ir.types import BOOL, INT, Number, Other, Seq, forget_sizes, with_sizes
from adjoint.runtime import schedule
from adjoint.transforms.autodiff.reverse.recomputing import Recomputing, prune, remove_marks, without_effects
from adjoint.transforms.autodiff.reverse.rng_replay import draw_from, draws_in

GENERATOR = Other(np.random.Generator)


class Checkpointing(Recomputing):
    def undo_loop(self, loop: Loop) -> None:
        marks = [s for s in loop.body.stmts if isinstance(s, Op) and s.fn is ops.checkpoint_pass]
        loop.body.stmts = [stmt for stmt in loop.body.stmts if stmt not in marks]
        is_counted = isinstance(loop.over, Pack) and len(loop.over.items) == 1 and not loop.backwards
        if not (marks and is_counted and self.undo_checkpointed(loop, marks[0].args[0])):
            super().undo_loop(loop)

    def integer(self, fn: Any, *args: Atom, name: str | None = None) -> Var:
        result = self.emit(fn, list(args), BOOL if fn is operator.eq else with_sizes(INT))
        result.name = name
        return result

    def one_pass(self, loop: Loop, number: Var) -> tuple[Block, list[Var], list[Stmt]]:
        """A copy of the body for the pass of this number; its state; and the statements that it may not need.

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

    def undo_checkpointed(self, loop: Loop, limit: Atom) -> bool:
        carried = [k for k, param in enumerate(loop.params) if param in self.active]
        outer = self.outer_variables(loop)
        back = Loop(
            [],
            self.carriers(loop, carried, outer),
            [],
            Block(),
            number := Var(with_sizes(INT), "step"),
            where=self.where,
        )
        step, state, optional = self.one_pass(loop, number)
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
        with self.block(loop.body):
            passes = loop.carry(count, Const(0), self.integer(operator.add, count, Const(1)))
        back.over, back.backwards = Pack(range, (passes,)), True
        if needed:
            advance.results = [state[k] for k in needed]
            snapshots = Snapshots(self, advance.results, limit)
            first, (end,) = [first_state[k] for k in needed], loop.over.items  # type: ignore[union-attr]
            snapshots.restore(back, advance, snapshots.take(loop, count, first, Const(0), Const(0), end))
        self.stmts.append(back)
        self.cotangents.update(zip(outer, results[len(carried) :]))
        for k, d in zip(carried, results):
            self.accumulate(loop.inits[k], d)
        return True

    def advancing(self, loop: Loop, needed: list[int]) -> Loop | None:
        """A loop that only moves the state on. `needed` grows by the parts of the state that this takes."""
        while True:
            body, state, optional = self.one_pass(loop, number := Var(with_sizes(INT), "step"))
            remove_marks(body)
            body.outs = [body.outs[k] for k in needed]
            if not prune(body, optional):
                return None
            read = set(free_variables(body))
            if not (more := [k for k, var in enumerate(state) if var in read and k not in needed]):
                return Loop([], [state[k] for k in needed], [], body, number, where=self.where)
            needed += more


class Snapshots:
    """One loop's: a tape for each part of the state, and one for the numbers of the passes.

    Its pushes and pops count as effects until `saving` threads the tapes through them.
    """

    def __init__(self, out: Checkpointing, state: list[Var], limit: Atom) -> None:
        self.out, self.limit = out, limit
        self.parts = [Var(INT, "start"), *(Var(forget_sizes(var.type), var.name) for var in state)]
        self.tapes = [
            Var(
                Seq(part.type if isinstance(part.type, Number) else None, True),
                f"{part.name or 'state'}_snapshots",
            )
            for part in self.parts
        ]
        out.tapes += self.tapes

    def copied(self, x: Any, part: Var, is_pushed: bool) -> Var:
        if part.type is GENERATOR:
            x = self.out.emit(schedule.own_generator, [x], part.type, Effect.OPAQUE)
        elif is_pushed and has_memory(x):
            x = self.out.emit(ops.keep, [x], x.type, Effect.VIEW)
        x.name = x.name or part.name
        return x

    def take(self, loop: Loop, number: Var, state: Any, first: Atom, held: Atom, end: Atom) -> Var:
        """Makes a loop push its state whenever a snapshot is due. Returns how many are held after it."""
        out, due, count = self.out, Var(INT, "due"), Var(INT, "held")
        with out.block() as before:
            is_due = out.integer(operator.eq, number, due)
            with out.block() as taking:
                for tape, part, x in zip(self.tapes, self.parts, [number, *state]):
                    out.emit(ops.append, [tape, self.copied(x, part, True)], tape.type, Effect.OPAQUE)
                more = out.integer(operator.add, count, Const(1), name="held")
                spare = out.integer(operator.sub, self.limit, more)
                taking.outs = [out.integer(schedule.next_snapshot, number, end, spare), more]
            after = [replace(due), replace(count)]
            out.stmts.append(If(after, is_due, taking, Block([], [due, count]), out.where))
        loop.body.stmts[:0] = before.stmts
        loop.carry(due, first, after[0])
        return loop.carry(count, held, after[1])

    def restore(self, back: Loop, advance: Loop, taken: Var) -> None:
        """Has each pass of the pullback begin by finding its state."""
        assert advance.item is not None and back.item is not None
        out, held, popped = self.out, Var(INT, "held"), []
        with out.block() as before:
            for tape, part in zip(self.tapes, self.parts):
                _, x = out.emit_several(ops.pop, [tape], {}, [tape.type, part.type], Effect.OPAQUE)
                popped.append(self.copied(x, part, False))
            advance.inits, advance.over = [*popped[1:]], Pack(range, (popped[0], back.item))
            remaining, end = (
                out.integer(operator.sub, held, Const(1)),
                out.integer(operator.add, back.item, Const(1)),
            )
            still_held = self.take(advance, advance.item, advance.params[:], popped[0], remaining, end)
            out.stmts.append(advance)
        back.body.stmts[:0] = before.stmts
        back.carry(held, taken, still_held)
