"""Checkpoints a loop that has been differentiated: its pullback is the same, but gets its tapes a segment at a time.

The primal's loop pushes nothing but snapshots. For each segment, last first, the pullback pops the latest snapshot,
runs from there up to the segment while it takes new ones, runs the segment with its pushes, and reverses it.
"""

from __future__ import annotations

import operator
from dataclasses import dataclass, replace
from typing import NamedTuple

from adjoint.errors import Position
from adjoint.ir import ops
from adjoint.ir.builder import Builder, is_const
from adjoint.ir.nodes import (
    Atom,
    Block,
    Const,
    Effect,
    Loop,
    Op,
    Pack,
    Stmt,
    Var,
    definitions,
    free_variables,
    is_tape,
    remove_statements,
    substitute,
    walk,
)
from adjoint.ir.types import BOOL, INT
from adjoint.runtime import budgets, schedule
from adjoint.transforms.autodiff.reverse import replays, snapshots
from adjoint.transforms.autodiff.reverse.histories import histories
from adjoint.transforms.autodiff.reverse.loop_tapes import Meter, Tapes, integer, is_push
from adjoint.transforms.autodiff.reverse.replays import Replay, portion, replay_of, sliced
from adjoint.transforms.autodiff.reverse.rng_replay import Generators
from adjoint.transforms.autodiff.reverse.saving import thread
from adjoint.transforms.autodiff.reverse.snapshots import Snapshots, count_passes, when


@dataclass(frozen=True)
class Share:
    """What a loop gets of a budget, which is split evenly among so many `parts` once some bytes are `reserved`."""

    budget: int
    ceiling: int
    parts: int
    reserved: int
    is_native: bool

    @property
    def bytes(self) -> int:
        return max(self.budget - self.reserved, 0) // self.parts


class Replays(NamedTuple):
    back: Loop
    taped: Replay
    """It makes the pushes."""
    advance: Replay
    """It only moves the state on."""
    generators: Generators


def request_in(stmt: Stmt) -> Op | None:
    """The mark of a loop that is to be checkpointed. Its operand is the most snapshots, or a `Share`."""
    marks = (op for op in stmt.body.stmts if isinstance(op, Op)) if isinstance(stmt, Loop) else ()
    return next((op for op in marks if op.fn is ops.checkpoint_iteration), None)


def replays_for(loop: Loop, tapes: Tapes, body: Block) -> Replays | None:
    """None if the loop cannot be checkpointed."""
    if (back := tapes.reversal(loop)) is None or not isinstance(back.over, Pack):
        return None
    filled, generators = {tapes.origins[op.args[0]] for op in tapes.pushes(loop)}, Generators(body)
    pushed = [k for k, param in enumerate(loop.params) if tapes.origins.get(param) in filled]
    finished = histories(loop, body)
    if (taped := replay_of(loop, pushed, generators, finished, True)) is None:
        return None
    state = [k for k in taped.carried if k not in pushed]
    if any(is_tape(loop.params[k]) for k in state):  # it is itself a pullback, and a tape cannot be copied
        return None
    advance = replay_of(loop, state, generators, finished, False)
    return None if advance is None else Replays(back, taped, advance, generators)


def checkpoint_loops(body: Block) -> list[Position | None]:
    """Those that are marked, outermost first. Gives the places of any that cannot be."""
    declined = []
    while loop := next((s for s in walk(body) if isinstance(s, Loop) and request_in(s)), None):
        request, tapes = request_in(loop), Tapes(body)
        assert request is not None
        loop.body.stmts = [s for s in loop.body.stmts if getattr(s, "fn", None) is not request.fn]
        if found := replays_for(loop, tapes, body):
            Segmenting(loop, found, tapes, request.args[0]).apply()
            replays.prune(body, found.taped.optional)
        elif tapes.pushes(loop):
            declined.append(loop.where)
    replays.remove_checkpoints(body)
    return declined


class Segmenting:
    def __init__(self, loop: Loop, found: Replays, tapes: Tapes, request: Atom) -> None:
        self.loop, self.tapes, self.request = loop, tapes, request
        self.back, self.taped, self.advance, self.generators = found
        self.share = request.value if isinstance(request, Const) and type(request.value) is Share else None
        self.builder = builder = Builder()
        builder.generated, builder.where = True, loop.where
        self.snapshots = Snapshots(builder, self.advance.loop.params, self.generators)
        self.pushes = tapes.pushes(loop)
        inner = {s for each in walk(loop.body) if request_in(each) for s in walk(Block([each]))}
        self.own_pushes = {op for op in self.pushes if op not in inner}
        self.has_inner = len(self.own_pushes) < len(self.pushes)
        """Whether a loop in it is checkpointed too. Each segment is then one iteration."""
        self.is_online = loop.over is None or (loop.stop is not None and self.share is not None)

    def apply(self) -> None:
        already = set(free_variables(Block([self.back])))
        known = self.in_primal()
        segments, unused = self.in_pullback(*known)
        places = [self.tapes.places[loop] for loop in (self.loop, self.back)]
        common, first = next(here for here, there in zip(*places) if here[1] is not there[1])
        block, new_tapes = places[1][-1][0], self.snapshots.tapes
        block.stmts[block.stmts.index(self.back)] = segments
        read = [x for x in free_variables(Block([segments])) if x not in already and x not in new_tapes]
        new_tapes = new_tapes + self.hand_over(read, common, first, segments)
        substitute(common, unused)
        starts = [Op([replace(tape)], ops.bind, [Pack(list, ())], generated=True) for tape in new_tapes]
        _insert(common, common.stmts.index(first), [*starts])
        thread(common, {tape: start.results[0] for tape, start in zip(new_tapes, starts)})

    def hand_over(self, read: list[Var], common: Block, first: Stmt, segments: Loop) -> list[Var]:
        """Gives the pullback what the replays read, as it was when the loop ran. Returns the tapes for that."""
        builder, same, tapes = self.builder, dict[Var, Atom](), []
        inside = set(definitions(Block([first]))) if first is not self.loop else set()
        here, there = (self.tapes.places[loop][-1][0] for loop in (self.loop, self.back))
        outside, before, after, popping = Block(), Block(), Block(), Block()
        for var in read:
            if var not in inside:
                with builder.block(after if var in self.loop.results else outside):
                    same[var] = snapshots.kept(builder, var)
                continue
            tapes.append(tape := snapshots.new_tape(var, "tape"))
            with builder.block(after if var in self.loop.results else before):
                snapshots.push(builder, tape, var)
            with builder.block(popping):
                same[var] = snapshots.pop(builder, tape, replace(var))
        substitute(Block([segments]), same)
        _insert(common, common.stmts.index(first), outside.stmts)
        _insert(here, here.stmts.index(self.loop), before.stmts)
        _insert(here, here.stmts.index(self.loop) + 1, after.stmts)
        _insert(there, there.stmts.index(segments), popping.stmts)
        return tapes

    # The schedule

    def plan(self, sizes: list[Atom], passes: Atom) -> tuple[Atom, Atom]:
        """The length of a segment and the most snapshots. `sizes` are the bytes of a state and of an iteration."""
        if self.share is None:
            return Const(1), self.request
        if self.is_online:  # this spaces them as widely, on the whole, as if the end had been known
            passes = integer(self.builder, operator.mul, Const(4), passes)
        args = [Const(self.share.bytes), *sizes, Const(0) if self.has_inner else passes]
        length, most = self.builder.emit_several(schedule.plan, args, {}, [INT, INT], Effect.PURE)
        length.name, most.name = "length", "snapshots"
        return Const(1) if self.has_inner else length, most

    def due_after(self, position: Atom, end: Atom, length: Atom, most: Atom, held: Atom) -> Atom:
        free = integer(self.builder, operator.sub, most, held)
        return integer(self.builder, schedule.next_snapshot, position, end, length, free, name="due")

    def check_room(self, state: Atom, iteration: Atom) -> None:
        assert self.share is not None
        figures = self.share.parts, self.share.reserved, self.share.ceiling
        self.builder.do(budgets.check_room, state, iteration, *map(Const, figures))

    # The primal

    def in_primal(self) -> tuple[Atom, Atom, list[Atom]]:
        """Has it take snapshots in place of its pushes. Gives its passes, the snapshots held, and the `sizes`."""
        builder, loop, share = self.builder, self.loop, self.share
        position, due, held = Var(INT, "position"), Var(INT, "due"), Var(INT, "held")
        state, generators = (
            [loop.params[k] for k in self.advance.carried],
            [*self.generators.originals.values()],
        )
        sizes = [Var(INT, "state_bytes"), Var(INT, "tape_bytes")] if share else []
        with builder.block() as start:
            is_due = integer(builder, operator.eq, position, due)
            (more,) = when(
                builder, is_due, [held], lambda: [self.snapshots.take(position, state, generators, held)]
            )
        if share is not None:
            meter = Meter(builder, share.is_native)
            pushed = meter.block(loop.body, self.own_pushes)
        _drop(loop.body, self.pushes)
        loop.body.stmts[:0] = start.stmts

        def decide() -> list[Atom]:
            """Only after an iteration is it known what one saves."""
            now: list[Atom] = []
            if share is not None:
                parts = [position, *(loop.body.outs[k] for k in self.advance.carried)]
                amounts = [x for part in parts for x in meter.amounts(part)]
                now = [integer(builder, max, sizes[0], meter.total(amounts)), largest]
                self.check_room(*now)
            if self.is_online:
                end = passes = integer(builder, operator.add, position, Const(1))
            else:
                end = passes = integer(builder, len, loop.over or Const(()))
            return [self.due_after(position, end, *self.plan(now, passes), more), *now[:1]]

        with builder.block(loop.body):
            if share is not None:
                largest = integer(builder, max, sizes[1], pushed, name="tape_bytes")
            later, *measured = when(builder, is_due, [due, *sizes[:1]], decide)
        loop.carry(due, Const(0), later)
        found = [
            loop.carry(var, Const(1), out) for var, out in zip(sizes, [*measured, largest] if share else [])
        ]
        passes = count_passes(builder, loop, position, Const(0))
        passes.name = "passes"
        if share is not None:  # a later iteration may have saved more
            with builder.block() as after:
                self.check_room(*found)
            block = self.tapes.places[loop][-1][0]
            _insert(block, block.stmts.index(loop) + 1, after.stmts)
        return passes, loop.carry(held, Const(0), more), [*found]

    # The pullback

    def in_pullback(self, passes: Atom, taken: Atom, sizes: list[Atom]) -> tuple[Loop, dict[Var, Atom]]:
        """The loop over the segments; and, for each tape that the pullback's loop no longer pops, its earlier state."""
        builder, back = self.builder, self.back
        filled = {self.tapes.origins[op.args[0]] for op in self.pushes}
        popped = {k: tape for k, x in enumerate(back.params) if (tape := self.tapes.origins.get(x)) in filled}
        others = [k for k in range(len(back.params)) if k not in popped]
        unused: dict[Var, Atom] = {back.results[k]: back.inits[k] for k in popped}
        params = [replays.between(back.params[k], back.results[k]) for k in others]
        results, inits = [back.results[k] for k in others], [back.inits[k] for k in others]
        segments = Loop(results, [*params], inits, Block(), test=Block(), where=back.where)
        back.results = [*map(replays.between, back.params, back.results)]
        end, held = Var(INT, "end"), Var(INT, "held")
        with builder.block(segments.test) as test:
            test.outs = [integer(builder, operator.gt, end, Const(0))]
        with builder.block(segments.body):
            first, length, still_held, state = self.advance_to_segment(end, held, passes, sizes)
            made = self.tape_segment(first, end, state)
            for k, x in [*zip(others, params), *((k, made[tape]) for k, tape in popped.items())]:
                back.inits[k] = x
            bounds = (
                (first, end)
                if back.backwards
                else (integer(builder, operator.sub, passes, k) for k in (end, first))
            )
            back.over = sliced(builder, back, *bounds)
            builder.stmts.append(back)
        segments.body.outs = [back.results[k] for k in others]
        segments.carry(end, passes, first)
        segments.carry(held, taken, still_held)
        if is_const(length, 1) and self.share is None:
            _straighten(segments.body, self.taped, back)
        return segments, unused

    def advance_to_segment(
        self, end: Var, held: Var, passes: Atom, sizes: list[Atom]
    ) -> tuple[Atom, Atom, Atom, list[Atom]]:
        """Gives the first iteration of the last segment before `end`, its length, the snapshots held, and its state."""
        builder, advance = self.builder, self.advance.loop
        length, most = self.plan(sizes, passes)
        start, advance.inits = self.snapshots.restore()
        rest = integer(builder, operator.sub, held, Const(1), name="held")
        first = target = integer(builder, operator.sub, end, Const(1), name="first")
        if self.share is not None:
            excess = integer(builder, operator.mod, integer(builder, operator.sub, first, start), length)
            last = integer(builder, operator.sub, first, excess)
            gap, free = integer(builder, operator.sub, end, start), integer(builder, operator.sub, most, rest)
            is_useful = builder.emit(schedule.is_in_reach, [gap, free, passes, most, length], BOOL)
            # A snapshot that is of no use makes way for better ones: nothing is run, and the next one is popped.
            target, first = when(builder, is_useful, [start, end], lambda: [last, last])
            target.name, first.name = "target", "first"
        advance.over, state = portion(builder, self.loop, start, target), list(advance.results)
        still_held = self.snapshots.while_advancing(
            advance,
            start,
            rest,
            lambda position, count: self.due_after(position, end, length, most, count),
        )
        builder.stmts.append(advance)
        return first, length, still_held, [*state]

    def tape_segment(self, first: Atom, end: Atom, state: list[Atom]) -> dict[Var, Var]:
        """Gives the tape that it fills in place of each of the primal's."""
        builder, taped, made = self.builder, self.taped.loop, {}
        restored = dict(zip(self.advance.carried, state))
        for place, k in enumerate(self.taped.carried):
            if k not in restored:
                tape = self.tapes.origins[self.loop.params[k]]
                restored[k], made[tape] = replace(tape), taped.results[place]
                builder.stmts.append(Op([restored[k]], ops.bind, [Pack(list, ())], generated=True))  # type: ignore[list-item]
            taped.inits[place] = restored[k]
        taped.over = portion(builder, self.loop, first, end)
        builder.stmts.append(taped)
        return made


def _insert(block: Block, position: int, stmts: list[Stmt]) -> None:
    block.stmts[position:position] = stmts


def _drop(block: Block, pushes: list[Op]) -> None:
    substitute(block, {op.results[0]: op.args[0] for op in pushes})
    remove_statements(block, set(pushes).__contains__)


def _straighten(body: Block, taped: Replay, back: Loop) -> None:
    """Where a segment is one iteration, its values go straight to the pullback, and the next state is not computed."""
    for loop in (taped.loop, back):
        stmts, results = replays.one_iteration(loop)
        position = body.stmts.index(loop)
        body.stmts[position : position + 1] = stmts
        substitute(body, results)
    pushes = {op.results[0]: op for op in body.stmts if isinstance(op, Op) and is_push(op)}
    pops = (op for op in body.stmts if isinstance(op, Op) and op.fn is ops.pop)
    substitute(body, {op.results[1]: pushes[op.args[0]].args[1] for op in pops if op.args[0] in pushes})  # type: ignore[index]
