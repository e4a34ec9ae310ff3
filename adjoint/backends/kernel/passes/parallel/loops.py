"""Chooses the loops to run in threads: in each nest, the outermost that may be, if it has enough work."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from adjoint.backends.kernel.loop_ir.nodes import (
    Allocate,
    Assign,
    Branch,
    For,
    Name,
    Program,
    Role,
    Statement,
)
from adjoint.backends.kernel.loop_ir.operations import INT
from adjoint.backends.kernel.loop_ir.traversal import expand, names_in, outermost, walk
from adjoint.backends.kernel.passes.parallel.chunks import FEWEST_CHUNKS, Chunking
from adjoint.backends.kernel.passes.parallel.independence import Plan, Planner, mentions_in
from adjoint.backends.kernel.passes.parallel.tapes import Window, add_index
from adjoint.backends.kernel.passes.parallel.totals import Dependent, write_as_additions
from adjoint.backends.kernel.passes.parallel.work import (
    LEAST_KERNEL,
    LEAST_SHARED,
    UNKNOWN,
    Gain,
    Sizes,
    work_of,
)
from adjoint.ir.polynomials import ONE

MARGIN = 8
"""A loop with this many times too little work is included, so that a somewhat larger call needs no compiling."""
USUAL_LENGTH = 10_000


class Threaded(NamedTuple):
    program: Program
    loops: frozenset[int]
    """The positions, among the statements of the original, of the loops that it has cut into chunks."""
    needed: frozenset[int]
    """Those of them that have enough work at the given sizes."""


def for_sizes(program: Program, given: Mapping[Name, int]) -> Threaded:
    """`given` has the values of integer arguments and lengths. The result is right for any others too."""
    sizes = Sizes(program, given)
    if sum(sizes(work_of(loop)) for loop in outermost(program.body)) < LEAST_KERNEL:
        return Threaded(program, frozenset(), frozenset())
    return Chooser(program, sizes, is_forced=False).result()


def forced(program: Program) -> Program:
    """It takes every length to be large, and a loop that is in no other to have enough work."""
    given = {name: UNKNOWN for name in program.params if name.dtype == INT}
    given |= {let.result: USUAL_LENGTH for let in program.prologue if let.result is not None}
    return replace(
        Chooser(program, Sizes(program, given), is_forced=True).result().program, has_large_tapes=True
    )


def _copied(stmt: Statement) -> Statement:
    """It has the same variables."""
    if isinstance(stmt, For):
        return replace(stmt, body=[*map(_copied, stmt.body)], carried=[*stmt.carried])
    if isinstance(stmt, Branch):
        return Branch(stmt.cond, [*map(_copied, stmt.then)], [*map(_copied, stmt.orelse)])
    return replace(stmt, targets=[*stmt.targets]) if isinstance(stmt, Assign) else replace(stmt)


class Chooser:
    def __init__(self, original: Program, sizes: Sizes, is_forced: bool) -> None:
        self.program = program = replace(original, body=[*map(_copied, original.body)])
        self.positions = {stmt: k for k, stmt in enumerate(walk(program.body))}
        self.sizes, self.is_forced = sizes, is_forced
        write_as_additions(program.body, mentions_in(program.body) + Counter(names_in(program.returned)))
        self.planner = Planner(program, sizes)
        self.chosen: dict[Statement, tuple[Plan, Gain, int]] = {}
        """For each loop, its plan, its gain, and the least gain at which it has several chunks."""

    def result(self) -> Threaded:
        self.visit(self.program.body, is_nested=False)
        plans = [plan for plan, _, _ in self.chosen.values()]
        rows = {made.result for plan in plans for made in plan.rows}
        expand(self.program.body, lambda s: [] if isinstance(s, Allocate) and s.result in rows else [s])
        expand(
            self.program.body, lambda s: Chunking(*self.chosen[s]).statements() if s in self.chosen else [s]
        )
        needed = [plan.loop for plan, gain, _ in self.chosen.values() if gain.at(self.sizes) >= LEAST_SHARED]
        return Threaded(
            self.program, *(frozenset(self.positions[x] for x in xs) for xs in (self.chosen, needed))
        )

    def visit(self, stmts: list[Statement], is_nested: bool) -> None:
        for loop in outermost(stmts):
            work, count = work_of(loop), loop.stop - loop.start
            amount, iterations = self.sizes(work), self.sizes(count)
            gain = Gain.of(loop, work, is_nested)
            if max(amount, gain.at(self.sizes)) * MARGIN < LEAST_SHARED and not (
                self.is_forced and work.constant is None
            ):
                continue
            # A short axis has too few iterations to go round, and the next one may do better.
            is_short = (
                loop.role is Role.AXIS and iterations < FEWEST_CHUNKS and amount > iterations * LEAST_SHARED
            )
            with contextlib.suppress(Dependent):
                if iterations > 1 and not is_short:
                    self.choose(self.planner.plan(loop, work), gain, is_nested)
            if loop not in self.chosen:
                self.visit(loop.body, is_nested=True)

    def choose(self, plan: Plan, gain: Gain, is_nested: bool) -> None:
        """Its mirror image comes later, so is planned with the indices in place."""
        for tape, mirror in plan.stacks.segments.items():
            plan.stacks.windows[add_index(plan.loop, tape, mirror, self.program)] = Window(False, ONE)
        self.chosen[plan.loop] = plan, gain, 1 if self.is_forced and not is_nested else LEAST_SHARED
