"""The snapshots of a checkpointed loop, which are kept on tapes."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from adjoint.analysis.aliasing import has_memory
from adjoint.ir import ops
from adjoint.ir.builder import Builder
from adjoint.ir.nodes import Atom, Block, Const, Effect, If, Loop, Pack, Var
from adjoint.ir.types import BOOL, INT, Number, Other, Seq, forget_sizes, with_sizes
from adjoint.runtime import schedule

GENERATOR = Other(np.random.Generator)


def integer(builder: Builder, fn: object, *args: Atom, name: str | None = None) -> Var:
    result = builder.emit(fn, list(args), BOOL if fn is operator.eq else with_sizes(INT))
    result.name = name
    return result


class Snapshots:
    """One loop's: a tape for each part of the state, and one for the numbers of the iterations.

    Its pushes and pops count as effects until `saving` threads the tapes through them.
    """

    def __init__(self, builder: Builder, state: list[Var], limit: Atom) -> None:
        self.builder, self.limit = builder, limit
        self.parts = [Var(INT, "start"), *(Var(forget_sizes(var.type), var.name) for var in state)]
        items = [part.type if isinstance(part.type, Number) else None for part in self.parts]
        names = [f"{part.name or 'state'}_snapshots" for part in self.parts]
        self.tapes = [Var(Seq(item, is_tape=True), name) for item, name in zip(items, names)]

    def copied(self, x: Any, part: Var, is_pushed: bool) -> Var:
        if part.type is GENERATOR:
            x = self.builder.emit(schedule.own_generator, [x], part.type, Effect.OPAQUE)
        elif is_pushed and has_memory(x):
            x = self.builder.emit(ops.keep, [x], x.type, Effect.VIEW)
        x.name = x.name or part.name
        return x

    def take(self, loop: Loop, number: Var, state: Sequence[Any], first: Atom, held: Atom, end: Atom) -> Var:
        """Makes a loop push its state whenever a snapshot is due. Returns how many are held after it."""
        builder, due, count = self.builder, Var(INT, "due"), Var(INT, "held")
        with builder.block() as before:
            is_due = integer(builder, operator.eq, number, due)
            with builder.block() as taking:
                for tape, part, x in zip(self.tapes, self.parts, [number, *state]):
                    builder.emit(ops.append, [tape, self.copied(x, part, True)], tape.type, Effect.OPAQUE)
                more = integer(builder, operator.add, count, Const(1), name="held")
                spare = integer(builder, operator.sub, self.limit, more)
                taking.outs = [integer(builder, schedule.next_snapshot, number, end, spare), more]
            after = [replace(due), replace(count)]
            builder.stmts.append(If(after, is_due, taking, Block([], [due, count]), builder.where))
        loop.body.stmts[:0] = before.stmts
        loop.carry(due, first, after[0])
        return loop.carry(count, held, after[1])

    def restore(self, back: Loop, advance: Loop, taken: Var) -> None:
        """Has each iteration of the pullback begin by finding its state."""
        assert advance.item is not None and back.item is not None
        builder, held, popped = self.builder, Var(INT, "held"), []
        with builder.block() as before:
            for tape, part in zip(self.tapes, self.parts):
                _, x = builder.emit_several(ops.pop, [tape], {}, [tape.type, part.type], Effect.OPAQUE)
                popped.append(self.copied(x, part, False))
            advance.inits, advance.over = [*popped[1:]], Pack(range, (popped[0], back.item))
            remaining = integer(builder, operator.sub, held, Const(1))
            end = integer(builder, operator.add, back.item, Const(1))
            still_held = self.take(advance, advance.item, advance.params[:], popped[0], remaining, end)
            builder.stmts.append(advance)
        back.body.stmts[:0] = before.stmts
        back.carry(held, taken, still_held)
