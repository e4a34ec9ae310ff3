"""Takes the rows of a matrix several at a time, where a user's loop multiplies it by a vector: unroll and jam.

    for i in range(m):                    for i in range(0, m, 2):
        for j in range(n):        ->          for j in range(n):
            y[j] += x[i] * a[i, j]                y[j] += x[i] * a[i, j]; y[j] += x[i + 1] * a[i + 1, j]

The vector is then loaded and stored less often, and fewer loops are started.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from adjoint.backends.kernel.loop_ir.nodes import (
    Assign,
    For,
    Let,
    Load,
    Memory,
    Name,
    Role,
    Scalar,
    Statement,
    Store,
    variable_of,
)
from adjoint.backends.kernel.loop_ir.operations import INT, X
from adjoint.backends.kernel.loop_ir.traversal import (
    clone,
    is_axis_loop,
    reads,
    walk,
    with_loops_changed,
)
from adjoint.backends.kernel.passes.blocking import is_apart, is_plain
from adjoint.backends.kernel.passes.fusion import Slab, slabs
from adjoint.backends.kernel.passes.parallel.work import defined_in
from adjoint.ir.polynomials import poly

LONGEST_JAMMED, MOST_ADDED = 20, 200
"""In statements: of one nest, and in all the copies. They would otherwise add much to the compile time."""


def with_rows_jammed(stmts: list[Statement]) -> list[Statement]:
    """It leaves the statements that it is given as they are."""
    allowed = MOST_ADDED

    def jammed(outer: For) -> list[Statement]:
        nonlocal allowed
        if (inner := _loop_over_row(outer)) is None:
            return [outer]
        # LLVM must test at run time that the rows which are written do not overlap, for each pair.
        writes_rows = any(isinstance(s, Store) and outer.index in s.index.names for s in inner.body)
        factor = 2 if writes_rows or inner.carried else 4
        if (added := factor * len([*walk(outer.body)])) > allowed:
            return [outer]
        allowed -= added
        return _jammed(outer, inner, factor)

    def in_users_loop(loop: For) -> list[Statement]:
        return [replace(loop, body=with_loops_changed(loop.body, jammed)) if loop.where else loop]

    return with_loops_changed(stmts, in_users_loop)


def _loop_over_row(outer: For) -> For | None:
    """The one inner loop, if it goes over some vector for every row, and rows depend on each other only by sums."""
    stmts = [*walk(outer.body)]
    if (
        not is_axis_loop(outer)
        or outer.carried
        or len(stmts) > LONGEST_JAMMED
        or not all(map(is_plain, stmts))
    ):
        return None
    inner, *others = [s for s in stmts if isinstance(s, For)] or [outer]
    if others or inner is outer or inner.stop.constant or not defined_in(outer).isdisjoint(reads(inner)):
        return None
    started = {x for s in outer.body if isinstance(s, Assign) and s.starts for x in s.targets}
    if not all(started.issuperset(s.targets) for s in stmts if isinstance(s, Assign)):
        return None
    if all(outer.index in s.index.names for s in inner.body if isinstance(s, (Load, Store))):
        return None
    uses: dict[Memory, list[tuple[Load | Store, Slab | None]]] = defaultdict(list)
    for access, slab in slabs(outer):
        for memory in access.pointer.memories:
            uses[memory].append((access, slab))
    for (first, slab), *rest in uses.values():
        if not any(isinstance(access, Store) for access, _ in [(first, slab), *rest]):
            continue
        is_sum = (
            not rest and isinstance(first, Store) and first.adds and first.index.split(inner.index)[0] == 1
        )
        is_sum = is_sum and defined_in(outer).isdisjoint({*first.index.names} - {inner.index})
        if not (is_sum or (is_apart(slab) and all(other == slab for _, other in rest))):
            return None
    return inner


def _jammed(outer: For, inner: For, factor: int) -> list[Statement]:
    groups, group, column = (Name(INT, outer.index.scope, hint) for hint in ("groups", "i", "i"))
    place, before, within, after = (
        outer.body.index(inner),
        list[Statement](),
        list[Statement](),
        list[Statement](),
    )
    totals: list[Name] = []
    for k in range(factor):
        values: dict[Name, Scalar] = {outer.index: poly(group) * factor + k, inner.index: poly(column)}
        before += clone(outer.body[:place], values)
        within += clone(inner.body, values)
        after += clone(outer.body[place + 1 :], values)
        totals += [variable_of(values[name]) for name in inner.carried]
    return [
        Let.of(groups, X // factor, outer.stop),
        replace(
            outer,
            index=group,
            stop=poly(groups),
            body=[*before, replace(inner, index=column, body=within, carried=totals), *after],
        ),
        replace(outer, role=Role.COUNTED, start=poly(groups) * factor),
    ]
