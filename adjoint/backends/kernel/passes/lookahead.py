"""Takes divisions and square roots out of a user's loop that cannot be vectorised, into one before it that can.

    for j in range(n):                    for block in range(0, n, 64):
        r = sqrt(x[j] ** 2 + c)               for j in block: r[j] = sqrt(x[j] ** 2 + c)
        if r < cutoff:           ->           for j in block:
            total += r                            if r[j] < cutoff: total += r[j]

What moves must not depend on earlier iterations. A derivative does, but the reciprocal of its divisor seldom does.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from adjoint.backends.kernel.loop_ir.nodes import (
    Assign,
    Branch,
    For,
    Let,
    Load,
    Memory,
    Name,
    Pointer,
    Role,
    Scalar,
    Statement,
    Store,
    scalar_of,
)
from adjoint.backends.kernel.loop_ir.operations import BOOL, FLOAT, INT, Opcode, X
from adjoint.backends.kernel.loop_ir.traversal import (
    Footprint,
    bodies,
    clone,
    defines,
    is_check,
    is_innermost,
    reads,
    walk,
    with_loops_changed,
)
from adjoint.backends.kernel.passes.blocking import Blocks, operations_in
from adjoint.backends.kernel.passes.fusion import LONGEST_MERGED
from adjoint.backends.kernel.passes.parallel.work import CALLS, SHORT, defined_in
from adjoint.backends.kernel.passes.quotients import WITH_RECIPROCAL
from adjoint.backends.kernel.passes.recurrences import with_recurrences_carried
from adjoint.backends.kernel.passes.reserving import reserved
from adjoint.ir.polynomials import ZERO, poly

SLOW = {"DIVIDE", "SQRT"}
NEVER_VECTORISED = {*CALLS, "INT_DIVIDE", "INT_REMAINDER", "SERIAL_PRODUCT", "SERIAL_QUOTIENT"}
BLOCK, FEWEST, LONGEST_COPIED = 64, 8, 80
MOST_BUFFERS = 4
"""For each slow operation. More would take longer to load than it does."""


def with_lookahead(stmts: list[Statement]) -> list[Statement]:
    """It leaves the statements that it is given as they are."""
    return with_loops_changed(stmts, _tuned)


def _tuned(loop: For) -> list[Statement]:
    if loop.role is not Role.COUNTED or loop.where is None or not is_innermost(loop):
        return [loop]
    before, loop = reserved(loop)
    is_short = ((loop.stop - loop.start).constant or SHORT) < SHORT
    if is_short or len(loop.body) > 2 * LONGEST_MERGED or not _is_serial(loop):
        return [*before, loop]
    first, loop = with_recurrences_carried(replace(loop, body=_with_serial_products(loop.body)))
    tuned = _split(_with_reciprocals(loop), {let.result for let in before})
    return [*before, *first, *(_unless_short(loop, tuned) if len(tuned) > 1 else tuned)]


def _unless_short(loop: For, blocks: list[Statement]) -> list[Statement]:
    """A few iterations of a small body, as over the axes of space, take less time than starting the blocks does."""
    count, has_pointers = loop.stop - loop.start, any(isinstance(x, Pointer) for x in defined_in(loop))
    if count.constant or has_pointers or len([*walk(loop.body)]) > LONGEST_COPIED:
        return blocks
    test = Let.of(is_short := Name(BOOL, loop.index.scope), X < FEWEST, count)
    return [test, Branch(is_short, clone([replace(loop, where=None)], {}), blocks)]


def _is_serial(loop: For) -> bool:
    """Whether something is sure to keep it from being vectorised."""
    stmts = [*walk(loop.body)]
    if any(name.dtype != INT for name in loop.carried):
        return True
    if any(isinstance(s, Let) and (s.traits.may_fail or s.writes) for s in stmts):
        return True
    if any(name in CALLS for stmt in stmts for name in operations_in(stmt)):
        return True
    stored = {(s.pointer, s.index - s.index.offset): s.index for s in stmts if isinstance(s, Store)}
    return any(loop.index not in index.names for index in stored.values()) or any(
        stored.get((s.pointer, s.index - s.index.offset), s.index) != s.index
        for s in stmts
        if isinstance(s, (Load, Store)) and s.index.split(loop.index)[0] == 1
    )


def _with_serial_products(stmts: list[Statement]) -> list[Statement]:
    def changed(stmt: Statement) -> Statement:
        if isinstance(stmt, Let) and stmt.formula.opcode is Opcode.EXACT_PRODUCT:
            return replace(stmt, formula=Opcode.SERIAL_PRODUCT(*stmt.formula.terms))
        return (
            Branch(stmt.cond, *map(_with_serial_products, bodies(stmt))) if isinstance(stmt, Branch) else stmt
        )

    return [*map(changed, stmts)]


def _independent(loop: For) -> list[Statement]:
    """The statements that could be run for any iteration before the loop has begun."""
    written = {x.alias_class for x in Footprint.of(loop.body).written if isinstance(x, Memory)}
    local, found = defined_in(loop) - {loop.index}, list[Statement]()
    unknown = set(local)
    # A running total of an unrolled sum is set several times. Any other such variable belongs to the loop.
    totals = {x for s in loop.body if isinstance(s, Assign) and s.starts for x in s.targets}
    totals -= {x for s in loop.body for arm in bodies(s) for inner in walk(arm) for x in defines(inner)}
    for stmt in loop.body:
        if is_check(stmt):
            break
        if isinstance(stmt, Load):
            is_affine = local.isdisjoint(stmt.index.names)
            may_move = is_affine and written.isdisjoint(m.alias_class for m in stmt.pointer.memories)
        elif isinstance(stmt, Let):
            may_move = stmt.traits.is_pure and NEVER_VECTORISED.isdisjoint(operations_in(stmt))
        else:
            may_move = isinstance(stmt, Assign) and totals.issuperset(stmt.targets)
        names = defines(stmt)
        is_plain = all(x.dtype.kind != "c" and not isinstance(x, Pointer) for x in names)
        if may_move and names and is_plain and unknown.isdisjoint(reads(stmt)):
            found.append(stmt)
            unknown.difference_update(names)
        else:
            unknown.update(names)
    return found


def _with_reciprocals(loop: For) -> For:
    if not any(isinstance(stmt, Let) and stmt.is_loose for stmt in loop.body):
        return loop
    late = defined_in(loop) - {name for stmt in _independent(loop) for name in defines(stmt)}
    inverses: dict[Scalar, Name] = {}
    body: list[Statement] = []
    for stmt in loop.body:
        if isinstance(stmt, Let) and stmt.is_loose and stmt.args[0] in late and stmt.args[1] not in late:
            if (divisor := stmt.args[1]) not in inverses:
                inverses[divisor] = Name(FLOAT, loop.index.scope, "inverse")
                body.append(Let.of(inverses[divisor], Opcode.DIVIDE(1.0, X), divisor))
            stmt = Let.of(stmt.result, WITH_RECIPROCAL[stmt.formula], *stmt.args[:2], inverses[divisor])
        body.append(stmt)
    return replace(loop, body=body)


def _split(loop: For, fresh: set[Name | None]) -> list[Statement]:
    """`fresh` are the blocks of tape that it has for itself."""
    independent = _independent(loop)
    varying, costly, slow = {loop.index}, set[Name](), 0
    for stmt in independent:
        if not varying.isdisjoint(reads(stmt)):
            varying.update(defines(stmt))
            slow += (count := sum(name in SLOW for name in operations_in(stmt)))
            if count or not costly.isdisjoint(reads(stmt)):
                costly.update(x for x in defines(stmt) if x.dtype.kind == "f")
    if not slow:
        return [loop]
    ahead = _needed(independent, costly)
    moved = {name for stmt in ahead for name in defines(stmt)}
    saves = _saves(loop, fresh, moved)
    blocks, rest, live = Blocks(loop, BLOCK), list[Statement](), set[Name]()
    for stmt in reversed(loop.body):
        if stmt in saves or (stmt in ahead and live.isdisjoint(defines(stmt))):
            continue
        if stmt in ahead and isinstance(stmt, Assign):
            return [loop]
        if stmt in ahead and isinstance(stmt, Let) and stmt.result is not None and stmt.result in varying:
            stmt = Load(stmt.result, blocks.buffer(stmt.result), poly(loop.index) - blocks.start)
        rest.insert(0, stmt)
        live.update(name for inner in walk([stmt]) for name in reads(inner))
    if len(blocks.buffers) > MOST_BUFFERS * slow:
        return [loop]
    row = Name(INT, loop.index.scope, "i")
    first = [s for s in loop.body if s in ahead or s in saves]
    first += [Store(buffer, poly(row), scalar_of(name)) for name, buffer in blocks.buffers.items()]
    blocks.body.append(
        For(Role.AXIS, row, ZERO, blocks.rows, clone(first, {loop.index: blocks.start + poly(row)}))
    )
    blocks.add_own_loop(rest)
    return blocks.statements()


def _needed(stmts: list[Statement], names: set[Name]) -> set[Statement]:
    found, wanted = set[Statement](), set(names)
    for stmt in reversed(stmts):
        if not wanted.isdisjoint(defines(stmt)):
            found.add(stmt)
            wanted.update(reads(stmt))
    return found


def _saves(loop: For, fresh: set[Name | None], moved: set[Name]) -> set[Statement]:
    """The stores of such values that are all there is to a block of tape."""
    uses: dict[Pointer, list[Load | Store]] = defaultdict(list)
    for stmt in walk(loop.body):
        if isinstance(stmt, (Load, Store)) and stmt.pointer in fresh:
            uses[stmt.pointer].append(stmt)
    local, own = defined_in(loop) - {loop.index}, set(loop.body)

    def may_move(s: Load | Store) -> bool:
        is_save = isinstance(s, Store) and not s.adds and s.value in moved
        return is_save and s in own and local.isdisjoint(s.index.names)

    return {s for found in uses.values() if all(map(may_move, found)) for s in found}
