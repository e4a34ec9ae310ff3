"""Whether a loop can be cut into chunks, and what each chunk must then have for itself."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from adjoint.backends.kernel.loop_ir.nodes import (
    Allocate,
    For,
    Let,
    Name,
    Pointer,
    Program,
    Role,
    Statement,
    Store,
)
from adjoint.backends.kernel.loop_ir.operations import Opcode
from adjoint.backends.kernel.loop_ir.traversal import defines, names_in, reads, walk
from adjoint.backends.kernel.passes.parallel.accesses import (
    Access,
    Conditions,
    Iterations,
    Use,
    shared_accesses,
)
from adjoint.backends.kernel.passes.parallel.tapes import Stacks, breaks, stacks_of
from adjoint.backends.kernel.passes.parallel.totals import Dependent, Total, is_plain_sum, total_of
from adjoint.backends.kernel.passes.parallel.work import Sizes, defined_in, product_size, tally
from adjoint.ir.polynomials import ZERO, Poly

REACHES, EDGE = (0, 1, 2, 4, 8), 8
"""The widths of stencil that are tried, in iterations."""
WORK_PER_COPY, WORK_PER_TERM = 64, 80
"""The least work for each element of an accumulator, and for each logged term, since one thread adds those up."""
MOST_TERMS = 2**20
"""That one iteration may log, and about as many as are logged before they are added."""
LARGEST_PRODUCT = 64**3
"""BLAS uses its own threads for a larger one."""


@dataclass
class Plan:
    loop: For
    work: Poly
    is_guess: bool
    """Whether the work depends on the data."""
    stacks: Stacks
    totals: list[Total] = field(default_factory=list)
    """Each chunk has its own, and those are combined."""
    accumulators: list[Allocate] = field(default_factory=list)
    """The same, for arrays."""
    ordered_totals: list[Total] = field(default_factory=list)
    """The user's own sums must round as they do in f. Chunks log their terms, which are then added in order."""
    ordered_arrays: list[Pointer] = field(default_factory=list)
    terms: Poly = ZERO
    """About how many are logged."""
    rows: list[Allocate] = field(default_factory=list)
    """Arrays that each iteration fills and reads, and that nothing else uses."""
    reach: int = 0
    """Iterations up to this far apart add to the same elements, as in a stencil's pullback."""
    has_edges: bool = False
    """The first and the last `EDGE` iterations may add to any element."""
    conditions: Conditions = field(default_factory=list)
    """If one is negative, there is a single chunk."""


def mentions_in(stmts: Sequence[Statement]) -> Counter[Name]:
    return Counter(name for stmt in walk(stmts) for name in (*reads(stmt), *defines(stmt)))


def _keep_apart(
    plan: Plan, added: list[Poly], iterations: Iterations, reaches: Sequence[int], needs: Conditions
) -> bool:
    """Whether only iterations within one of these distances add to the same element. If so, the plan notes that."""
    for reach in reaches:
        if (conditions := iterations.apart(added, added, reach + 1)) is not None:
            plan.conditions += needs + conditions
            plan.reach = max(plan.reach, reach)
            return True
    return False


class Planner:
    def __init__(self, program: Program, sizes: Sizes) -> None:
        self.program, self.sizes = program, sizes
        self.mentions = mentions_in(program.body) + Counter(names_in(program.returned))
        self.counters = {loop.index for loop in walk(program.body) if isinstance(loop, For)}
        self.allocations = {s.result: s for s in walk(program.body) if isinstance(s, Allocate)}
        self.arguments = {let.result for let in program.prologue}

    def plan(self, loop: For, work: Poly) -> Plan:
        """It raises `Dependent` if the loop must stay whole, or if that is quicker."""
        if loop.role is Role.WHILE or breaks(loop.body):
            raise Dependent
        local, inside = defined_in(loop), mentions_in([loop])
        counters = {inner.index: inner for inner in walk([loop]) if isinstance(inner, For)}
        is_guess = any(
            x.role is Role.WHILE or local.intersection(reads(x)) - {*counters} for x in counters.values()
        )
        plan = Plan(loop, work, is_guess, stacks_of(loop, self.program))
        visible = [name for name, count in inside.items() if name in local and self.mentions[name] > count]
        for name in visible:
            self._add_total(plan, total_of(loop, name, {*visible}))
        accesses, iterations = shared_accesses(loop, local), Iterations(loop, self.counters, self.sizes)
        for pointer, found in accesses.items():
            if any(x.use is not Use.READ for x in found):
                if any(self._may_alias(pointer, other) for other in accesses):
                    raise Dependent
                if (made := self.allocations.get(pointer)) and self._is_row(loop, made, found, inside):
                    plan.rows.append(made)
                else:
                    self._add_array(plan, pointer, found, iterations)
        for stmt in walk(loop.body):
            if isinstance(stmt, Let) and stmt.formula.opcode is Opcode.GEMM:
                plan.conditions.append(room := -product_size(stmt) + LARGEST_PRODUCT)
                if not local.isdisjoint(room.names) or self.sizes(room) < 0:
                    raise Dependent
        self._count_terms(plan)
        return plan

    def _add_total(self, plan: Plan, total: Total) -> None:
        name = total.name
        is_rounded = total.combine is Opcode.ADD and name.dtype.kind in "fc"
        if not is_rounded or plan.loop.role is Role.AXIS or name in self.program.reorderable:
            plan.totals.append(total)
        elif all(map(is_plain_sum, total.steps)):
            plan.ordered_totals.append(total)
        else:
            raise Dependent

    def _may_alias(self, written: Pointer, other: Pointer) -> bool:
        """An argument that is written to is a copy, which the launcher makes."""
        if other is written or {written, other} <= self.arguments:
            return False
        return not set(written.memories).isdisjoint(other.memories)

    def _is_row(self, loop: For, made: Allocate, found: list[Access], inside: Counter[Name]) -> bool:
        """Simplifying makes these, of arrays that had a row for each iteration."""
        if loop.role is not Role.AXIS or self.mentions[made.result] > inside[made.result] + 1:
            return False
        return all(x.place is not None and loop.index not in x.place.names for x in found)

    def _add_array(self, plan: Plan, pointer: Pointer, found: list[Access], iterations: Iterations) -> None:
        if any(x.place is None for x in found):
            raise Dependent
        read, written, added = (
            [
                iterations.expanded(x.place, plan.conditions)
                for x in found
                if x.use is use and x.place is not None
            ]
            for use in (Use.READ, Use.WRITE, Use.ADD)
        )
        for first, second in ((written, read + written + added), (added, read)):
            if (conditions := iterations.apart(first, second, 1) if first and second else []) is None:
                raise Dependent
            plan.conditions += conditions
        is_affine = all(
            x in self.counters or x not in iterations.bounds for index in added for x in index.names
        )
        is_reduction = plan.loop.role is Role.AXIS and is_affine
        is_free = is_reduction or self.program.reorderable.issuperset(pointer.memories)
        if _keep_apart(plan, added, iterations, REACHES if is_free else REACHES[:1], []):
            return
        if is_free and not is_affine:  # a periodic stencil wraps around only near its ends
            interior, needs = Iterations(plan.loop, self.counters, self.sizes, EDGE), list[Poly]()
            added = [
                interior.expanded(x.place, needs) for x in found if x.use is Use.ADD and x.place is not None
            ]
            if _keep_apart(plan, added, interior, REACHES[1:], needs):
                plan.has_edges = True
                return
        if read or written or pointer in plan.stacks.windows or pointer.dtype.kind not in "fc":
            raise Dependent
        made = self.allocations.get(pointer)
        if is_free and made and self.sizes(plan.work - made.size * 2 * WORK_PER_COPY) >= 0:
            plan.accumulators.append(made)
        else:
            plan.ordered_arrays.append(pointer)

    def _count_terms(self, plan: Plan) -> None:
        steps = {step for total in plan.ordered_totals for step in total.steps}
        if not (steps or plan.ordered_arrays):
            return

        def logged(stmt: Statement, _: For) -> int:
            return (
                2 * (stmt.pointer in plan.ordered_arrays) if isinstance(stmt, Store) else int(stmt in steps)
            )

        plan.terms = tally(plan.loop, logged)
        terms, count = self.sizes(plan.terms), self.sizes(plan.loop.stop - plan.loop.start)
        most = MOST_TERMS * (min(count, 16) if plan.stacks.segments else count)
        if plan.reach or terms > most or terms * WORK_PER_TERM > self.sizes(plan.work):
            raise Dependent
