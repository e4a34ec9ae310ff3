"""Gives each chunk of a loop its own part of the tapes and lists that the loop pushes to or pops from.

Where every iteration moves the top of a stack by the same count, a chunk can compute where its part begins.

Where the count varies, each chunk pushes to a new *segment* instead, and each iteration records where it ended on
an *index*. The mirror image of that iteration in the pullback pops from there. The index is a stack of the first sort.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from adjoint.backends.kernel.loop_ir.nodes import (
    Branch,
    Break,
    For,
    Let,
    Memory,
    Name,
    Pointer,
    Program,
    Role,
    Statement,
    as_integer,
)
from adjoint.backends.kernel.loop_ir.operations import INT, Opcode, X
from adjoint.backends.kernel.loop_ir.traversal import bodies, names_in, reads, rewrite, walk
from adjoint.backends.kernel.passes.parallel.totals import Dependent
from adjoint.backends.kernel.passes.parallel.work import defined_in
from adjoint.ir.polynomials import ONE, ZERO, Poly, is_nonnegative, poly

PUSHES, POPS = {Opcode.PUSH, Opcode.EXTEND}, {Opcode.POP, Opcode.RETRACT}
ON_STACKS = {*PUSHES, *POPS, Opcode.HEIGHT, Opcode.BOTTOM, Opcode.ORIGIN, Opcode.CLEAR}


@dataclass
class Window:
    is_popped: bool
    count: Poly
    """The elements that one iteration pushes or pops."""


@dataclass
class Stacks:
    """What a loop does with the stacks that are made outside it."""

    windows: dict[Pointer, Window] = field(default_factory=dict)
    segments: dict[Pointer, For] = field(default_factory=dict)
    """For each, the loop that pops what this one pushes."""
    clamps: dict[Poly, Let] = field(default_factory=dict)
    """They compute what the counts need."""

    def clamped(self, count: Poly, loop: For) -> Poly:
        if is_nonnegative(count):
            return count
        made = Let.of(Name(INT, loop.index.scope), Opcode.MAX(X, 0), count)
        return poly(self.clamps.setdefault(count, made).result or 0)


def breaks(stmts: list[Statement]) -> bool:
    """Whether they may leave the loop that they are the body of."""
    return any(isinstance(s, Break) or (isinstance(s, Branch) and breaks(s.then + s.orelse)) for s in stmts)


def stacks_of(loop: For, program: Program) -> Stacks:
    local, found, used = defined_in(loop), Stacks(), dict[Pointer, set[Opcode]]()
    for stmt in walk(loop.body):
        if isinstance(stmt, Let) and stmt.formula.opcode in ON_STACKS:
            if isinstance(stack := stmt.args[0], Pointer) and stack not in local:
                used.setdefault(stack, set()).add(stmt.formula.opcode)

    def moved(stmts: list[Statement], stack: Pointer) -> Poly | None:
        total = ZERO
        for stmt in stmts:
            counts = [moved(body, stack) for body in bodies(stmt)]
            if isinstance(stmt, Let) and stmt.formula.opcode in PUSHES | POPS and stmt.args[0] is stack:
                count = ONE if stmt.formula.opcode in (Opcode.PUSH, Opcode.POP) else as_integer(stmt.args[1])
                counts = [found.clamped(count, loop) if local.isdisjoint(count.names) else None]
            elif isinstance(stmt, For) and counts[0] is not None and counts[0] != 0:
                if stmt.role is Role.WHILE or breaks(stmt.body) or not local.isdisjoint(reads(stmt)):
                    return None
                counts = [counts[0] * found.clamped(stmt.stop - stmt.start, loop)]
            if None in counts or len(set(counts)) > 1:
                return None
            total += counts[0] or ZERO if counts else ZERO
        return total

    for stack, opcodes in used.items():
        moves = opcodes - {Opcode.HEIGHT}
        if not (moves <= PUSHES or moves <= POPS or moves == {Opcode.BOTTOM}):
            raise Dependent
        if (count := moved(loop.body, stack)) is not None:
            found.windows[stack] = Window(moves <= POPS, count)
        else:
            found.segments[stack] = _mirror(loop, stack, program)
    return found


def _mirror(loop: For, tape: Pointer, program: Program) -> For:
    """It must be the one other loop that uses the tape, and no loop may be around both."""
    nests: dict[bool, set[tuple[For, ...]]] = {True: set(), False: set()}

    def visit(stmts: list[Statement], nest: list[For]) -> None:
        for stmt in stmts:
            if tape in reads(stmt):
                if not isinstance(stmt, Let) or stmt.formula.opcode not in (PUSHES if loop in nest else POPS):
                    raise Dependent
                nests[loop in nest].add(tuple(nest))
            for body in bodies(stmt):
                visit(body, [*nest, stmt] if isinstance(stmt, For) else nest)

    visit(program.body, [])
    if not any(isinstance(s, Let) and s.result is tape for s in program.body) or len(nests[False]) != 1:
        raise Dependent
    (forward, *others), (back,) = nests[True], nests[False]
    if others or not back or [x.where for x in forward] != [x.where for x in back] or forward[0] is back[0]:
        raise Dependent
    mirror = back[forward.index(loop)]
    if mirror.backwards == loop.backwards or loop.where is None or tape in names_in(program.returned):
        raise Dependent
    return mirror


def add_index(loop: For, tape: Pointer, mirror: For, program: Program) -> Pointer:
    """A stack that grows leaves its old elements where they were, so the addresses on the index stay valid."""
    scope = loop.index.scope
    index, own = Pointer(INT, tape.scope, Memory(escapes=True)), Pointer(tape.dtype, scope, *tape.memories)
    index.hint, own.hint = "ends", tape.hint
    program.body.insert(0, Let.of(index, Opcode.NEW_STACK))
    origin, height, end = (Name(INT, scope) for _ in range(3))
    loop.body += [
        Let.of(origin, Opcode.ORIGIN, tape),
        Let.of(height, Opcode.HEIGHT, tape),
        Let.of(None, Opcode.PUSH, index, poly(origin) + poly(height) * tape.dtype.itemsize),
    ]
    for stmt in walk(mirror.body):
        rewrite(stmt, {tape: own})
    mirror.body[:0] = [Let.of(end, Opcode.POP, index), Let.of(own, Opcode.STACK_AT, poly(end), ZERO)]
    return index
