"""Finds the loops that can run in threads."""

from __future__ import annotations

import itertools

from adjoint.analysis.dependence import may_meet_across
from adjoint.backends.kernel.loop_ir.nodes import (
    Allocate,
    Assign,
    Branch,
    For,
    Let,
    Load,
    Role,
    Statement,
    Store,
)
from adjoint.backends.kernel.loop_ir.traversal import (
    bodies,
    defines,
    is_axis_loop,
    reads,
    walk,
)
from adjoint.backends.kernel.passes.fusion import slabs
from adjoint.ir.polynomials import Poly, Symbol, poly, substitute


def mark_parallel(stmts: list[Statement]) -> None:
    """Marks the outermost loops over axes whose iterations are independent, but for sums."""
    for stmt in stmts:
        if isinstance(stmt, For) and is_axis_loop(stmt):
            if stmt.stop.constant is None and _is_independent(stmt):
                stmt.role = Role.PARALLEL
        else:
            for body in bodies(stmt):
                mark_parallel(body)


def _is_independent(loop: For) -> bool:
    inner = list(walk(loop.body))
    if any(
        isinstance(s, (Allocate, Branch)) or (isinstance(s, Let) and (s.traits.may_fail or s.writes))
        for s in inner
    ):
        return False
    sums = {s.result for s in inner if isinstance(s, Let) and s.traits.is_reduction}
    for total in loop.carried:
        updates = [s for s in inner if isinstance(s, Assign) and total in s.targets]
        if any(s.values[0] not in sums for s in updates) or sum(total in reads(s) for s in inner) > len(
            updates
        ):
            return False
    return not _carries_dependence(loop)


def _carries_dependence(loop: For) -> bool:
    """Whether an iteration may use an element that another one writes."""
    local: dict[Symbol, Poly | None] = {}

    def meaning(name: Symbol) -> Poly | None:
        return local.get(name, poly(name))

    for stmt in walk([loop]):
        local.update(dict.fromkeys(defines(stmt)))
        if isinstance(stmt, For):  # its own bounds are from before loops were merged
            local[stmt.index] = poly(
                Symbol(substitute(stmt.start, meaning), substitute(stmt.stop - 1, meaning))
            )
    counters = [value.names[0] for value in local.values() if value]

    def may_meet(a: Load | Store, b: Load | Store) -> bool:
        if a.pointer is not b.pointer or a.pointer in local:
            return True
        # A view that is written to has no element twice, whatever its strides, so its own index can be compared.
        is_one_view = views[a] is not None and views[a] == views[b]
        first, second = ([poly(counters[0]) if is_one_view else substitute(x.index, meaning)] for x in (a, b))
        return may_meet_across(first, second, counters[0], counters.__contains__)

    views = dict(slabs(loop))
    return any(
        not set(store.pointer.memories).isdisjoint(other.pointer.memories) and may_meet(store, other)
        for store, other in itertools.product(views, views)
        if isinstance(store, Store)
    )
