"""Keeps in a variable the element that one iteration stores and the next one loads, as in `d[i - 1] += a * d[i]`.

A load that follows a store takes longer than the arithmetic between them. LLVM sees only the simplest of these.
"""

from __future__ import annotations

from dataclasses import replace

from adjoint.backends.kernel.loop_ir.nodes import (
    Assign,
    Branch,
    For,
    Let,
    Load,
    Name,
    Statement,
    Store,
    literal,
)
from adjoint.backends.kernel.loop_ir.operations import BOOL, Opcode, X
from adjoint.backends.kernel.loop_ir.traversal import is_check, walk
from adjoint.backends.kernel.passes.parallel.work import defined_in
from adjoint.ir.polynomials import Poly, is_nonnegative


def with_recurrences_carried(loop: For) -> tuple[list[Statement], For]:
    """The statements to run before an innermost loop, and what it becomes."""
    local, body = defined_in(loop) - {loop.index}, [*loop.body]
    starts, first_loads, carried = list[Statement](), list[Statement](), [*loop.carried]
    for load in loop.body:
        if is_check(load):
            break
        if not isinstance(load, Load) or load.result.dtype.kind != "f":
            continue
        if not local.isdisjoint([load.pointer, *load.index.names]) or not (
            store := _source(load, body, loop)
        ):
            continue
        element, first, latest = (Name(load.result.dtype, loop.index.scope, "element") for _ in range(3))
        slope, rest = load.index.split(loop.index)
        starts.append(Assign([element], [literal(0, element.dtype)]))
        first_loads += [
            Load(first, load.pointer, slope * (loop.stop - 1 if loop.backwards else loop.start) + rest),
            Assign([element], [first]),
        ]
        body[body.index(load)] = Let.of(load.result, Opcode.COPY, element)
        place = body.index(store)
        body[place : place + 1] = _keeping(store, latest)
        body.append(Assign([element], [latest]))
        carried.append(element)
    if not starts:
        return [], loop
    runs = Let.of(cond := Name(BOOL, loop.index.scope), X > 0, loop.stop - loop.start)
    return [*starts, runs, Branch(cond, first_loads, [])], replace(loop, body=body, carried=carried)


def _keeping(store: Store, latest: Name) -> list[Statement]:
    stmts: list[Statement] = [Let.of(latest, Opcode.COPY, store.value)]
    if store.adds:
        old = Name(latest.dtype, latest.scope)
        stmts = [Load(old, store.pointer, store.index), Let.of(latest, Opcode.ADD, old, store.value)]
    return [*stmts, Store(store.pointer, store.index, latest)]


def _source(load: Load, body: list[Statement], loop: For) -> Store | None:
    """The store whose value the next iteration's load is sure to get."""
    slope, _ = load.index.split(loop.index)
    if not slope.constant:
        return None
    following = load.index + (-slope if loop.backwards else slope)
    stores = [s for s in body if isinstance(s, Store) and (s.pointer, s.index) == (load.pointer, following)]
    if not stores:
        return None
    classes = {memory.alias_class for memory in load.pointer.memories}
    local, spare = defined_in(loop), loop.stop - loop.start - 1

    def may_write(stmt: Statement, index: Poly) -> bool:
        written = stmt.pointer.memories if isinstance(stmt, Store) else getattr(stmt, "writes", ())
        if classes.isdisjoint(memory.alias_class for memory in written):
            return False
        if not isinstance(stmt, Store) or stmt.pointer is not load.pointer:
            return True
        gap = stmt.index - index
        gaps = [side - 1 - known for side in (gap, -gap) for known in (0, spare)]  # the loop is not empty
        return not (local.isdisjoint(gap.names) and any(map(is_nonnegative, gaps)))

    after, before = body[body.index(stores[-1]) + 1 :], body[: body.index(load)]
    if any(may_write(s, following) for s in walk(after)) or any(
        may_write(s, load.index) for s in walk(before)
    ):
        return None
    return stores[-1]
