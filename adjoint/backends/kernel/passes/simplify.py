"""Removes the arrays that fusion has made needless, and shrinks those that it has confined to one row."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Generic, TypeAlias, TypeVar

from adjoint.backends.kernel.loop_ir.nodes import (
    Allocate,
    Assign,
    Branch,
    Break,
    For,
    Let,
    Load,
    Memory,
    Name,
    Pointer,
    Require,
    Returned,
    Role,
    Scalar,
    Statement,
    Store,
    scalar_of,
)
from adjoint.backends.kernel.loop_ir.operations import BOOL, Opcode
from adjoint.backends.kernel.loop_ir.traversal import (
    Footprint,
    bodies,
    clone,
    defines,
    is_axis_loop,
    names_in,
    reads,
    replaced,
    rewrite,
    walk,
)
from adjoint.backends.kernel.passes.fusion import Slab, slabs
from adjoint.ir.polynomials import Poly, poly

LONGEST_UNROLLED, LARGEST_UNROLLED, LARGEST_NESTED = 4, 600, 80
"""The iterations and the statements. LLVM unrolls the rest, if it sees fit."""
MOST_COPIES = 6000
"""The statements that unrolling may add to one kernel, whose compile time they would otherwise multiply."""
Place: TypeAlias = tuple[Pointer, Poly]
T = TypeVar("T")


def simplify(stmts: list[Statement], returned: list[Returned]) -> list[Statement]:
    """It rewrites `returned` in place."""
    values: dict[Name, Scalar] = {}
    stmts = _forward(stmts, Places(), values)
    returned[:] = replaced(returned, values)
    stmts = _forward(_unroll(prune(stmts, returned)), Places(), values)
    returned[:] = replaced(returned, values)
    stmts = prune(stmts, returned)
    _shrink(stmts)
    return _collapse(stmts)


def _unroll(stmts: list[Statement]) -> list[Statement]:
    """A short array whose every index is a constant then dissolves into scalars."""
    allowed = MOST_COPIES

    def unrolled(stmt: Statement) -> list[Statement]:
        nonlocal allowed
        is_nested = any(is_axis_loop(s) for body in bodies(stmt) for s in body)
        for body in bodies(stmt):
            body[:] = [copy for inner in body for copy in unrolled(inner)]
        count = stmt.stop.constant if isinstance(stmt, For) and is_axis_loop(stmt) else None
        if count is None or count > LONGEST_UNROLLED or not isinstance(stmt, For):
            return [stmt]
        limit = min(allowed, LARGEST_NESTED if is_nested else LARGEST_UNROLLED)
        if count * len(stmt.body) > limit or any(isinstance(s, For) for s in stmt.body):
            return [stmt]
        allowed -= (count - 1) * len(stmt.body)
        return [copy for k in range(count) for copy in clone(stmt.body, {stmt.index: poly(k)})]

    return [copy for stmt in stmts for copy in unrolled(stmt)]


class Places(Generic[T]):
    """What is noted about some elements. It is filed by memory, so that a write costs only what it makes stale."""

    def __init__(self) -> None:
        self.items: dict[Place, T] = {}
        self.within: dict[Name | Memory, frozenset[Place]] = {}

    def copy(self) -> Places[T]:
        other = Places[T]()
        other.items, other.within = dict(self.items), dict(self.within)
        return other

    def note(self, place: Place, item: T) -> None:
        self.items[place] = item
        owners: list[Name | Memory] = [place[0], *place[0].memories]
        for owner in owners:
            self.within[owner] = self.within.get(owner, frozenset()) | {place}

    def forget(self, changed: Iterable[Name | Memory]) -> dict[Place, T]:
        stale = [place for owner in changed for place in self.within.pop(owner, ())]
        return {place: self.items.pop(place) for place in stale if place in self.items}


def _forward(stmts: list[Statement], known: Places[Scalar], values: dict[Name, Scalar]) -> list[Statement]:
    """Replaces a load by the value that is known to be there, and drops a store that is overwritten unread."""
    result: list[Statement] = []
    unread = Places[Store]()
    overwritten = set()
    for stmt in stmts:
        rewrite(stmt, values)
        if isinstance(stmt, Load):
            if (key := (stmt.pointer, stmt.index)) in known.items:
                values[stmt.result] = known.items[key]
                continue
            known.note(key, scalar_of(stmt.result))
            unread.forget(stmt.pointer.memories)
        elif isinstance(stmt, Store):
            key = stmt.pointer, stmt.index
            if stmt.adds and key in known.items:
                stmt.adds = False
                if getattr(known.items[key], "value", None) != 0:
                    total = Name(stmt.pointer.dtype, stmt.pointer.scope)
                    opcode = Opcode.OR if total.dtype == BOOL else Opcode.ADD
                    result.append(Let.of(total, opcode, known.items[key], stmt.value))
                    stmt.value = scalar_of(total)
            for place, value in known.forget(stmt.pointer.memories).items():
                if place[0] is stmt.pointer and (place[1] - stmt.index).constant:
                    known.note(place, value)
            if stmt.adds:
                unread.forget(stmt.pointer.memories)
            else:
                overwritten.add(unread.items.get(key))
                known.note(key, stmt.value)
                unread.note(key, stmt)
        elif isinstance(stmt, Let):
            known.forget(stmt.writes)
            unread.forget(stmt.reads + stmt.writes)
        elif isinstance(stmt, Allocate):
            known.forget(stmt.result.memories)
        elif isinstance(stmt, (For, Branch, Break)):
            changed = Footprint.of([stmt]).written
            if isinstance(stmt, For):
                known.forget(changed)
            for body in bodies(stmt):
                body[:] = _forward(body, known.copy(), values)
            known.forget(changed)
            unread = Places()
        result.append(stmt)
    return [stmt for stmt in result if stmt not in overwritten]


def prune(stmts: list[Statement], returned: list[Returned]) -> list[Statement]:
    live: set[Name | Memory | Statement] = set(names_in(returned))

    def is_needed(stmt: Statement) -> bool:
        if isinstance(stmt, Store):
            return any(memory.escapes or memory in live for memory in stmt.pointer.memories)
        if isinstance(stmt, Require):
            return stmt.value != 0
        if isinstance(stmt, Let) and (stmt.traits.may_fail or stmt.writes):
            return True
        if isinstance(stmt, (For, Branch)):
            return stmt in live or (isinstance(stmt, For) and stmt.role is Role.WHILE)
        return isinstance(stmt, Break) or not live.isdisjoint(defines(stmt))

    def find_live(block: list[Statement]) -> bool:
        found = False
        for stmt in reversed(block):
            if any([find_live(body) for body in bodies(stmt)]):
                live.add(stmt)
            if not is_needed(stmt):
                continue
            found = True
            if isinstance(stmt, Assign):
                live.update(names_in([x for name, x in zip(stmt.targets, stmt.values) if name in live]))
                continue
            live.update(used := reads(stmt))
            if not isinstance(stmt, Store):
                live.update(memory for name in used if isinstance(name, Pointer) for memory in name.memories)
        return found

    def sweep(block: list[Statement]) -> list[Statement]:
        block = [*filter(is_needed, block)]
        for stmt in block:
            if isinstance(stmt, Assign):
                pairs = [(name, x) for name, x in zip(stmt.targets, stmt.values) if name in live]
                stmt.targets, stmt.values = [name for name, _ in pairs], [x for _, x in pairs]
            elif isinstance(stmt, For):
                stmt.carried = [name for name in stmt.carried if name in live]
            for body in bodies(stmt):
                body[:] = sweep(body)
        return block

    count = -1
    while count != len(live):
        count = len(live)
        find_live(stmts)
    return sweep(stmts)


def _shrink(stmts: list[Statement]) -> None:
    """An array of which each iteration of a loop uses one row, and nothing else uses any, needs only that row."""
    uses: dict[Name, int] = defaultdict(int)
    for stmt in walk(stmts):
        for name in reads(stmt):
            uses[name] += 1
    for loop in walk(stmts):
        if not (isinstance(loop, For) and is_axis_loop(loop)):
            continue
        accesses: dict[Pointer, list[tuple[Load | Store, Slab | None]]] = defaultdict(list)
        for access, slab in slabs(loop):
            accesses[access.pointer].append((access, slab))
        for pointer, found in accesses.items():
            made, slab = pointer.allocation, found[0][1]
            if (
                made is None
                or any(m.escapes for m in pointer.memories)
                or len(found) < uses[pointer]
                or slab is None
            ):
                continue
            if (
                all(other == slab for _, other in found)
                and slab.start == 0
                and slab.step * loop.stop == made.size
            ):
                made.size = slab.step
                for access, _ in found:
                    access.index = access.index.split(loop.index)[1]


def _collapse(stmts: list[Statement]) -> list[Statement]:
    """Makes one loop of two that only walk through contiguous memory."""
    for outer in stmts:
        for body in bodies(outer):
            _collapse(body)
        if not (isinstance(outer, For) and is_axis_loop(outer) and len(outer.body) == 1):
            continue
        inner = outer.body[0]
        if isinstance(inner, For) and inner.role is not Role.WHILE:
            both = Name(inner.index.dtype, inner.index.scope, "i")
            trial = clone(inner.body, {inner.index: poly(both) - poly(outer.index) * inner.stop})
            if not any(outer.index in reads(stmt) for stmt in walk(trial)):
                outer.index, outer.stop, outer.body = both, outer.stop * inner.stop, trial
    return stmts
