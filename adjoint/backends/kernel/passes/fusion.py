"""Merges the loops of neighbouring array operations, one axis at a time from the outside in."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from adjoint.backends.kernel.loop_ir.nodes import (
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
    Statement,
    Store,
)
from adjoint.backends.kernel.loop_ir.traversal import (
    Footprint,
    bodies,
    defines,
    is_axis_loop,
    is_check,
    names_in,
    rewrite,
    walk,
)
from adjoint.ir.polynomials import Poly, poly, solve

LONGEST_MERGED = 300
"""The statements of a merged loop. A longer one would gain little, and LLVM's time grows with its square."""


class Slab(NamedTuple):
    """What one iteration of a loop covers of an array."""

    pointer: Pointer
    start: Poly
    step: Poly
    """From one iteration to the next."""
    inner: frozenset[tuple[Poly, Poly]]
    """The stride and the count of each inner loop."""


Coverage = dict[Memory, set[tuple[Slab | None, bool]]]
"""For each memory that a loop uses: what an iteration covers of it, and whether it only adds to that."""


def fuse(stmts: list[Statement]) -> list[Statement]:
    _apply_equations(stmts, {})
    return _fuse(stmts)


def _is_barrier(stmt: Statement) -> bool:
    if isinstance(stmt, Assign):
        return not stmt.starts
    return isinstance(stmt, (For, Branch, Break)) and not is_axis_loop(stmt)


def _raise_scalars(stmts: list[Statement]) -> list[tuple[Statement, Footprint]]:
    """Moves what stands between loops up before them, and checks as far up as they can go."""
    done: list[tuple[Statement, Footprint]] = []
    # The first loop since a barrier, and a summary of the statements from there on.
    first, passed, has_check = 0, Footprint(), False
    for stmt in stmts:
        own = Footprint() if _is_barrier(stmt) else Footprint.of([stmt])
        if _is_barrier(stmt) or is_axis_loop(stmt):
            place = len(done)
        elif isinstance(stmt, Require) or _is_integral(stmt) or has_check or own.clashes(passed):
            place = _highest_place(stmt, own, done)
        else:  # most pass every loop, and to ask each in turn would take quadratic time
            place = first
        done.insert(place, (stmt, own))
        if _is_barrier(stmt):
            first, passed, has_check = len(done), Footprint(), False
        elif place <= first and not is_axis_loop(stmt):
            first += 1
        else:
            passed.add(own)
            has_check |= is_check(stmt)
    return done


def _highest_place(stmt: Statement, own: Footprint, done: list[tuple[Statement, Footprint]]) -> int:
    place, is_required = len(done), isinstance(stmt, Require)
    is_harmless, is_integral = _is_harmless(stmt), _is_integral(stmt)
    for k in reversed(range(len(done))):
        other, theirs = done[k]
        if _is_barrier(other) or own.clashes(theirs) or (not is_harmless and is_check(other)):
            break
        if is_integral or is_axis_loop(other) or (is_required and not isinstance(other, Require)):
            place = k
    return place


def _is_integral(stmt: Statement) -> bool:
    return isinstance(stmt, Let) and _is_harmless(stmt) and {type(arg) for arg in stmt.args} == {Poly}


def _is_harmless(stmt: Statement) -> bool:
    return isinstance(stmt, Require) or (isinstance(stmt, Let) and stmt.traits.is_pure and not stmt.writes)


def _apply_equations(stmts: list[Statement], equal: dict[Name, Poly]) -> None:
    """Writes each length that is checked to equal another in terms of that, from the check on."""
    if any(map(is_axis_loop, stmts)):
        stmts[:] = [stmt for stmt, _ in _raise_scalars(stmts)]
    equal = dict(equal)
    for stmt in stmts:
        rewrite(stmt, equal)
        if isinstance(stmt, Require) and stmt.is_equation and (solved := solve(stmt.value)):
            equal[solved[0]] = solved[1]
        for body in bodies(stmt):
            _apply_equations(body, equal)


def _fuse(stmts: list[Statement]) -> list[Statement]:
    if sum(map(is_axis_loop, stmts)) > 1:
        done: list[tuple[Statement, Footprint]] = []
        covered = {s: _coverage(s) for s in stmts if isinstance(s, For) and is_axis_loop(s)}
        # Among loops over rows, a merge of unrelated ones would only tie one to what the other waits for.
        is_choosy = any(is_axis_loop(inner) for loop in covered for inner in loop.body)
        for stmt, own in _raise_scalars(stmts):
            if not (
                isinstance(stmt, For) and is_axis_loop(stmt) and _merge(stmt, own, done, is_choosy, covered)
            ):
                done.append((stmt, own))
        stmts = [stmt for stmt, _ in done]
    for stmt in stmts:
        for body in bodies(stmt):
            body[:] = _fuse(body)
    return stmts


def _merge(
    loop: For,
    own: Footprint,
    done: list[tuple[Statement, Footprint]],
    is_choosy: bool,
    covered: dict[For, Coverage],
) -> bool:
    """Adds a loop's body to that of the nearest earlier loop that can take it.

    The statements between the two that it depends on move up before both. The loop that results may
    read more than it did, and so is merged in its turn.
    """
    needed, moved = Footprint(), list[int]()
    first = next((k for k, (other, _) in enumerate(done) if type(other) is For), len(done))
    for k in reversed(range(first, len(done))):
        other, theirs = done[k]
        if _is_barrier(other) or is_check(other):
            return False
        shared, is_needed = own.clashes(theirs), needed.clashes(theirs)
        if (
            isinstance(other, For)
            and other.stop == loop.stop
            and not is_needed
            and (shared or not is_choosy or any(isinstance(x, Memory) for x in own.read & theirs.read))
        ):
            if len(other.body) + len(loop.body) > LONGEST_MERGED:
                return False
            if _are_aligned(other, loop, shared, covered):
                _absorb(other, loop, covered)
                theirs.add(own)
                later = [x for j, x in enumerate(done[k + 1 :], k + 1) if j not in moved]
                done[k:] = [done[j] for j in reversed(moved)]
                if not (is_choosy and _merge(other, theirs, done, is_choosy, covered)):
                    done.append((other, theirs))
                done += later
                return True
        if shared or is_needed:
            needed.add(theirs)
            moved.append(k)
    return False


def _absorb(first: For, second: For, covered: dict[For, Coverage]) -> None:
    renamed = {second.index: poly(first.index)}
    for stmt in walk(second.body):
        rewrite(stmt, renamed)
    first.body += second.body
    first.carried = [*first.carried, *second.carried]
    for memory, accesses in covered[second].items():
        covered[first][memory] |= accesses


def slabs(loop: For) -> Iterator[tuple[Load | Store, Slab | None]]:
    """Each access to memory, with what it covers in one iteration; or with None, if iterations may overlap in it."""
    stmts = list(walk([loop]))
    counters = {stmt.index: stmt.stop for stmt in stmts if isinstance(stmt, For)}
    local = {name for stmt in stmts for name in defines(stmt)}
    for stmt in stmts:
        if isinstance(stmt, (Load, Store)):
            start, steps = stmt.index, {}
            for name in stmt.index.names:
                if name in counters:
                    steps[name], start = start.split(name)
            step = steps.pop(loop.index, None)
            if step is None or not local.isdisjoint(names_in([start, step, *steps.values()])):
                yield stmt, None
            else:
                inner = frozenset((stride, counters[name]) for name, stride in steps.items())
                yield stmt, Slab(stmt.pointer, start, step, inner)


def _coverage(loop: For) -> Coverage:
    found: Coverage = defaultdict(set)
    for access, slab in slabs(loop):
        for memory in access.pointer.memories:
            found[memory].add((slab, getattr(access, "adds", False)))
    for stmt in walk(loop.body):
        for memory in stmt.reads + stmt.writes if isinstance(stmt, Let) else ():
            found[memory].add((None, False))
    return found


def _are_aligned(first: For, second: For, shared: set[Name | Memory], covered: dict[For, Coverage]) -> bool:
    """Whether each iteration of one loop depends only on the same iteration of the other."""
    for memory in shared:
        if not isinstance(memory, Memory):
            return False
        accesses = covered[first][memory] | covered[second][memory]
        found = {slab for slab, _ in accesses}
        if None in found or len(found) > 1:
            # Additions can be made in any order. Within a row they would keep it from being vectorised.
            has_rows = all(any(map(is_axis_loop, loop.body)) for loop in (first, second))
            if not (has_rows and all(adds for _, adds in accesses)):
                return False
    return True
