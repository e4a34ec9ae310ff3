"""The snapshots of a checkpointed loop, which are kept on tapes, and the code that decides when one is due."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace

from adjoint.analysis.aliasing import has_memory
from adjoint.ir import ops
from adjoint.ir.builder import Builder
from adjoint.ir.nodes import Atom, Block, Const, Effect, If, Loop, Op, Var, pack
from adjoint.ir.types import INT, Number, Other, Seq, forget_sizes, with_sizes
from adjoint.runtime import schedule
from adjoint.transforms.autodiff.reverse.loop_tapes import integer
from adjoint.transforms.autodiff.reverse.rng_replay import Generators


def new_tape(like: Var, suffix: str) -> Var:
    item = forget_sizes(like.type) if isinstance(like.type, Number) else None
    return Var(
        Seq(item if isinstance(item, Number) else None, is_tape=True), f"{like.name or 'state'}_{suffix}"
    )


def kept(builder: Builder, x: Atom) -> Atom:
    if not (isinstance(x, Var) and has_memory(x)):
        return x
    builder.stmts.append(Op([copy := replace(x)], ops.keep, [x], {}, Effect.VIEW, None, True))
    return copy


def push(builder: Builder, tape: Var, x: Atom) -> None:
    """Like a pop, it names the tape itself until `saving.thread` binds its states."""
    item = kept(builder, x)
    builder.stmts.append(Op([Var()], ops.append, [tape, item], {}, Effect.WRITE, None, True))


def pop(builder: Builder, tape: Var, item: Var) -> Var:
    builder.stmts.append(Op([Var(), item], ops.pop, [tape], {}, Effect.WRITE, None, True))
    return item


def when(builder: Builder, cond: Atom, olds: Sequence[Var], then: Callable[[], list[Atom]]) -> list[Var]:
    """Some integers after a branch that may change them."""
    with builder.block() as arm:
        arm.outs = then()
    results = [Var(with_sizes(INT), old.name) for old in olds]
    builder.stmts.append(If([*results], cond, arm, Block([], [*olds]), builder.where))
    return results


class Snapshots:
    """One loop's: a tape for the numbers of the iterations, one for each part of the state, and one for generators."""

    def __init__(self, builder: Builder, state: list[Var], generators: Generators) -> None:
        self.builder, self.generators = builder, list(generators.copies.values())
        self.parts = [Var(INT, "start"), *state, *[Var(Other(tuple), "rng")] * bool(self.generators)]
        self.tapes = [new_tape(part, "snapshots") for part in self.parts]

    def copies(self, generators: Atom) -> Var:
        return self.builder.emit(schedule.own_generators, [generators], Other(tuple), Effect.OPAQUE)

    def take(self, position: Var, state: Sequence[Atom], generators: Sequence[Atom], held: Var) -> Atom:
        """Returns how many are held afterwards."""
        streams = [self.copies(pack(*generators))] if generators else []
        for tape, x in zip(self.tapes, [position, *state, *streams], strict=True):
            push(self.builder, tape, x)
        return integer(self.builder, operator.add, held, Const(1), name="held")

    def restore(self) -> tuple[Var, list[Atom]]:
        """Takes off the latest, and gives its position and its state."""
        items = (Var(with_sizes(forget_sizes(part.type)), part.name) for part in self.parts)
        start, *state = (pop(self.builder, tape, item) for tape, item in zip(self.tapes, items))
        if self.generators:  # a pullback may run again, so the snapshot must stay as it is
            copies = self.copies(state.pop())
            self.builder.stmts.append(Op([*self.generators], ops.project, [copies], generated=True))
        return start, [*state]

    def while_advancing(
        self, loop: Loop, start: Var, held: Atom, due_after: Callable[[Atom, Atom], Atom]
    ) -> Var:
        """Makes a replay take them from `start` on. `due_after(position, held)` gives the position of the next."""
        builder, state = self.builder, list(loop.params)
        position, due, count = Var(INT, "position"), Var(INT, "due"), Var(INT, "held")

        def take() -> list[Atom]:
            more = self.take(position, state, self.generators, count)
            return [due_after(position, more), more]

        with builder.block() as before:
            after = when(builder, integer(builder, operator.eq, position, due), [due, count], take)
        loop.body.stmts[:0] = before.stmts
        count_passes(builder, loop, position, start)
        loop.carry(due, start, after[0])
        return loop.carry(count, held, after[1])


def count_passes(builder: Builder, loop: Loop, position: Var, first: Atom) -> Var:
    with builder.block(loop.body):
        return loop.carry(position, first, integer(builder, operator.add, position, Const(1)))
