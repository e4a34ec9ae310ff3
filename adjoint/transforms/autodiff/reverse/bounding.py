"""Chooses the loops that must be checkpointed for a call to stay within its budget.

The guard decides where the sizes are known before the call. Any other loop is watched as it runs: if its tapes
outgrow their share, the call starts again with more loops checkpointed.
"""

from __future__ import annotations

import functools
import operator
from dataclasses import dataclass, field

from adjoint.analysis.aliasing import Aliasing
from adjoint.errors import Position
from adjoint.ir import ops
from adjoint.ir.guards import Apply, Equal, Guard, Holds, Term, either, present_value
from adjoint.ir.nodes import Block, Const, Effect, Function, Loop, Op, Watch, walk
from adjoint.ir.polynomials import ZERO, Poly
from adjoint.runtime import budgets
from adjoint.runtime.budgets import Budget, Depth, refuse_for_memory
from adjoint.runtime.schedule import FEWEST_SNAPSHOTS
from adjoint.transforms.autodiff.reverse.loop_tapes import Tapes, is_opaque, weights
from adjoint.transforms.autodiff.reverse.segments import Share, replays_for, request_in
from adjoint.transforms.autodiff.reverse.tape_sizes import TapeSizes

SMALL = 2**24
"""The bytes that fit any default budget, so that a guard need not ask for it."""
MINOR = 8
"""Loops stay as they are if together they take this many times less than the budget."""
FIRST_LOOK = 8
"""A default budget has room above it, so a loop of so few iterations is spared the time of measuring it."""
ABOUT = "whether what it saves fits in memory"


@dataclass
class Bounds:
    """What has been decided."""

    budget: Budget
    depth: Depth
    has_deeper: bool = False
    """Whether more loops could be checkpointed."""
    checkpointed: list[Loop] = field(default_factory=list)
    watches: dict[Loop, Watch] = field(default_factory=dict)

    @property
    def limit(self) -> int:
        return self.budget.bytes if self.has_deeper else self.budget.ceiling


def rounded_up(count: int) -> int:
    """So that one version serves calls of about the same size."""
    unit = 1 << max(count.bit_length() - 3, 0)
    return -(-count // unit) * unit


def outermost(loops: list[Loop], tapes: Tapes) -> list[Loop]:
    return [loop for loop in loops if not any(s in loops for _, s in tapes.places[loop][:-1])]


def taped_loops(block: Block, tapes: Tapes) -> list[Loop]:
    """The outermost that push."""
    return outermost([s for s in walk(block) if isinstance(s, Loop) and tapes.pushes(s)], tapes)


def watch_for(loop: Loop, tapes: Tapes, limit: int, budget: Budget) -> Watch:
    """A loop that pushes only scalars need not be looked at until it can have reached its limit."""
    pushes = tapes.pushes(loop)
    types = [push.args[1].type for push in pushes]
    fixed, each = (sum(part) for part in zip(*(weights(typ, False) for typ in types)))
    is_plain = not each and not any(map(is_opaque, types)) and not taped_loops(loop.body, tapes)
    first = limit // max(fixed, 1) if is_plain else 1 if budget.bytes == budget.ceiling else FIRST_LOOK
    return Watch(functools.partial(budgets.look_at_tapes, limit), first)


class Bounding:
    def __init__(self, function: Function, guard: Guard, memory: int | None, is_native: bool) -> None:
        self.function, self.guard, self.memory, self.is_native = function, guard, memory, is_native
        self.tapes = Tapes(function.body)
        self.loops = [loop for loop in taped_loops(function.body, self.tapes) if not request_in(loop)]
        self.shared: list[tuple[Loop, int]] = []
        """The loops to checkpoint, each with the number of parts of which it gets one."""
        self.left: list[tuple[Loop, int]] = []
        """Likewise, those to watch."""

    def at_most(self, amount: Poly, limit: Poly | int) -> bool:
        """For this call, and by the guard for every other."""
        excess = amount - limit
        if excess.constant is None:
            self.guard.require(Holds(Apply(operator.le, amount, limit), present_value(excess) <= 0, ABOUT))
        return present_value(excess) <= 0

    def fits(self, amount: Poly, budget: Budget) -> bool:
        """A default follows the process's limits, which may change."""
        if self.memory is not None or (amount.constant or SMALL + 1) <= SMALL or amount == 0:
            return self.at_most(amount, budget.bytes)
        limit: Term = Apply(budgets.default_bytes)
        test = Apply(either, Apply(operator.le, amount, SMALL), Apply(operator.le, amount, limit))
        self.guard.require(Holds(test, holds := present_value(amount) <= max(budget.bytes, SMALL), ABOUT))
        return holds

    def decide(self, depth: Depth, may_restart: bool) -> Bounds | None:
        """Marks the loops to checkpoint. None if everything fits."""
        if not self.loops and self.memory is None:
            return None
        body, budget = self.function.body, budgets.budget_for(self.memory)
        self.sizes = sizes = TapeSizes(body, self.tapes, self.guard.sizes, self.is_native)
        once = ZERO
        if self.memory is not None:
            once = sizes.outside_loops(body, Aliasing(self.function, set(), set()), self.function.params)
        most = {loop: size for loop in self.loops if (size := sizes.most(loop)) is not None}
        if len(most) == len(self.loops) and self.fits(sum(most.values(), once), budget):
            return None
        minor = [x for x in most if self.at_most(most[x], budget.bytes // (MINOR * len(self.loops)))]
        others = [loop for loop in self.loops if loop not in minor]
        untouched = sum((most[loop] for loop in minor), once)
        self.reserved = max(
            rounded_up(present_value(untouched)), budget.bytes // budgets.SLACK * (untouched != 0)
        )
        self.at_most(untouched, self.reserved)
        if not others and self.reserved > budget.ceiling:
            refuse_for_memory(present_value(untouched), budget.ceiling, "outside long loops", self.place())
        # A checkpointed call runs its loops in the pullback, by when it is too late to start again.
        start = next((k for k, s in enumerate(body.stmts) if getattr(s, "fn", None) is ops.boundary), None)
        may_restart &= start is None or not taped_loops(Block(body.stmts[start:]), self.tapes)
        self.bounds = bounds = Bounds(budget, max(depth, self.least_depth(once, budget, may_restart)))
        for loop in others:
            self.visit(loop, len(others))
        bounds.has_deeper &= may_restart
        self.apply(bounds)
        return bounds

    def least_depth(self, once: Poly, budget: Budget, may_restart: bool) -> Depth:
        if self.at_most(sum(map(self.sizes.least, self.loops), once), budget.bytes):
            return Depth.NONE if may_restart or self.memory is None else Depth.OUTERMOST
        if self.memory is None:
            self.guard.require(Equal(Apply(budgets.default_bytes), budget.bytes, "the limit on memory"))
        inner = [each for loop in self.loops for each in taped_loops(loop.body, self.tapes)]
        return (
            Depth.OUTERMOST
            if all(self.at_most(self.sizes.least(x), budget.bytes) for x in inner)
            else Depth.ALL
        )

    def place(self) -> Position | None:
        return next((stmt.where for stmt in self.function.body.stmts if stmt.where), None)

    def pays(self, loop: Loop) -> bool:
        """Whether it can be checkpointed, and its state is not known to be about as large as all its tapes."""
        if (found := replays_for(loop, self.tapes, self.function.body)) is None:
            return False
        state = sum((self.sizes.least_of(x) for x in found.advance.loop.params), ZERO)
        most = self.sizes.most(loop)
        return most is None or not self.at_most(most, state * (FEWEST_SNAPSHOTS + 1))

    def is_minor(self, loop: Loop, parts: int) -> bool:
        most = self.sizes.most(loop)
        return most is not None and self.at_most(most, self.bounds.budget.bytes // (MINOR * parts))

    def visit(self, loop: Loop, parts: int, is_measured: bool = False) -> None:
        """A loop `is_measured` if it is inside one that is checkpointed, whose plan counts what it pushes."""
        bounds, inner, count = self.bounds, taped_loops(loop.body, self.tapes), len(self.shared)
        if request_in(loop):
            return
        if bounds.depth and self.pays(loop):
            bounds.has_deeper |= bool(inner) and bounds.depth is not Depth.ALL
            for each in inner if bounds.depth is Depth.ALL else ():
                if not self.is_minor(each, parts * len(inner)):
                    self.visit(each, 2 * parts * len(inner), True)
            self.shared.append((loop, parts * (2 if len(self.shared) > count else 1)))
            return
        bounds.has_deeper |= not bounds.depth  # to make sure would slow the compiling of every `while` loop
        if not is_measured:
            self.left.append((loop, parts))
        for each in inner:
            if bounds.depth or self.sizes.most(each) is None:
                self.visit(each, parts * len(inner), is_measured)

    def apply(self, bounds: Bounds) -> None:
        for loop, parts in self.shared:
            bounds.checkpointed.append(loop)
            share = Share(bounds.budget.bytes, bounds.limit, parts, self.reserved, self.is_native)
            loop.body.stmts.insert(0, Op([], ops.checkpoint_iteration, [Const(share)], {}, Effect.OPAQUE))
        for loop, parts in self.left:
            limit = max(bounds.limit - self.reserved, 0) // (parts if bounds.has_deeper else 1)
            if not (bounds.has_deeper or any(map(request_in, walk(loop.body)))):
                if not self.at_most(least := self.sizes.least(loop), limit):
                    needed = present_value(least) + self.reserved
                    refuse_for_memory(needed, bounds.limit, budgets.UNREPEATABLE, loop.where)
            bounds.watches[loop] = watch_for(loop, self.tapes, limit, bounds.budget)
