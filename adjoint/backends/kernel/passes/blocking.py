"""Takes a loop's iterations a block at a time, so that its polynomials can be vectorised whatever else it has.

    for i in range(n):                    for block in range(0, n, 32):
        z = sum(x[i] * w)                     for i in block: z[i] = sum(x[i] * w)
        d = exp(z)               ->           for i in block: d[i] = exp(z[i])
        d_w += d * x[i]                       for i in block: d_w += d[i] * x[i]

Only an innermost loop is vectorised, and the block's rows stay in the cache meanwhile. A call of the C library
would keep a loop from being vectorised too, and is set apart in the same way. This comes last, after loops
have been chosen for threads, since that analysis could not see through the blocks.
"""

from __future__ import annotations

import itertools
from dataclasses import replace

from adjoint.backends.kernel.loop_ir.nodes import (
    Allocate,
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
from adjoint.backends.kernel.loop_ir.operations import INT, Formula, Opcode, Term, X
from adjoint.backends.kernel.loop_ir.traversal import Footprint, clone, is_axis_loop, walk
from adjoint.backends.kernel.passes.fusion import Slab, slabs
from adjoint.backends.kernel.passes.parallel.work import CALLS, work_of
from adjoint.ir.polynomials import ONE, ZERO, is_nonnegative, poly

ROWS = 32


def in_blocks(stmts: list[Statement]) -> list[Statement]:
    """It leaves the statements that it is given as they are."""
    result: list[Statement] = []
    for stmt in stmts:
        if isinstance(stmt, For) and len(parts := _parts(stmt)) > 1 and _can_distribute(stmt, parts):
            result += _distributed(stmt, parts)
        elif isinstance(stmt, For):
            result.append(replace(stmt, body=in_blocks(stmt.body)))
        elif isinstance(stmt, Branch):
            result.append(replace(stmt, then=in_blocks(stmt.then), orelse=in_blocks(stmt.orelse)))
        else:
            result.append(stmt)
    return result


def operations_in(part: Statement | Term) -> list[str]:
    formula = part.formula if isinstance(part, Let) else part
    if not isinstance(formula, Formula):
        return []
    return [formula.opcode.name, *(name for term in formula.terms for name in operations_in(term))]


def _is_obstacle(stmt: Statement) -> bool:
    return isinstance(stmt, For) or any(name in CALLS for name in operations_in(stmt))


def _parts(loop: For) -> list[list[Statement]]:
    """Its body, cut before and after each stretch that has a polynomial, and no loop or call."""
    if loop.role not in (Role.AXIS, Role.COUNTED) or loop.backwards or (loop.stop.constant or ROWS) < ROWS:
        return []
    parts: list[list[Statement]] = [[]]
    for is_obstacle, group in itertools.groupby(loop.body, _is_obstacle):
        stretch = [*group]
        if not is_obstacle and any(name.startswith("VECTOR_") for s in stretch for name in operations_in(s)):
            parts += [stretch, []]
        else:
            parts[-1] += stretch
    return [part for part in parts if part]


def is_plain(stmt: Statement) -> bool:
    if isinstance(stmt, Let):
        return stmt.traits.is_pure and not isinstance(stmt.result, Pointer)
    return isinstance(stmt, (Load, Store, Assign)) or is_axis_loop(stmt)


def is_apart(slab: Slab | None) -> bool:
    """Whether it ends before that of the next iteration begins. The windows of a user's loop may not."""
    if slab is None or not all(is_nonnegative(stride) for stride, _ in slab.inner):
        return False
    return is_nonnegative(slab.step - sum((stride * (n - 1) for stride, n in slab.inner), ONE))


def _can_distribute(loop: For, parts: list[list[Statement]]) -> bool:
    """Whether what one part leaves for another belongs to a single row."""
    if not all(map(is_plain, walk(loop.body))):
        return False
    accesses, assigns = [*slabs(loop)], [s for s in walk(loop.body) if isinstance(s, Assign)]
    carried = {x for s in assigns for x in s.targets} - {x for s in assigns if s.starts for x in s.targets}
    for first, second in itertools.combinations(map(Footprint.of, parts), 2):
        for shared in first.clashes(second):
            if isinstance(shared, Memory):
                found = {slab for access, slab in accesses if shared in access.pointer.memories}
                if len(found) > 1 or not is_apart(found.pop()):
                    return False
            elif shared in carried:
                return False
    return True


class Blocks:
    """Cuts a loop's range into blocks. `body` is that of the loop over them, and `rows` iterations begin at `start`."""

    def __init__(self, loop: For, length: int = ROWS) -> None:
        self.loop, self.length = loop, length
        self.block, rows = (Name(INT, loop.index.scope, hint) for hint in ("block", "rows"))
        rows.high = poly(length)
        self.start, self.rows = loop.start + poly(self.block) * length, poly(rows)
        self.body: list[Statement] = [Let.of(rows, Opcode.MIN(X, length), loop.stop - self.start)]
        self.buffers: dict[Name, Pointer] = {}

    def buffer(self, name: Name) -> Pointer:
        """It has a variable's value for each row."""
        return self.buffers.setdefault(name, Pointer(name.dtype, name.scope, Memory()))

    def add_own_loop(self, body: list[Statement]) -> None:
        """With the loop's own counter and direction."""
        stop = self.start + self.rows
        self.body.append(
            replace(self.loop, role=Role.COUNTED, start=self.start, stop=stop, body=body, where=None)
        )

    def statements(self) -> list[Statement]:
        loop, count = self.loop, Name(INT, self.block.scope, "blocks")
        return [
            *(Allocate(buffer, poly(self.length)) for buffer in self.buffers.values()),
            Let.of(count, (X + (self.length - 1)) // self.length, loop.stop - loop.start),
            replace(
                loop,
                role=Role.COUNTED,
                index=self.block,
                start=ZERO,
                stop=poly(count),
                body=self.body,
                work=work_of(loop),
            ),
        ]


def _distributed(loop: For, parts: list[list[Statement]]) -> list[Statement]:
    scope, prints, blocks = loop.index.scope, [*map(Footprint.of, parts)], Blocks(loop)
    buffers = blocks.buffers
    for k, (part, own) in enumerate(zip(parts, prints)):
        row, used = Name(INT, scope, "i"), own.read | own.written
        loads = {x: Load(Name(x.dtype, scope, x.hint), buffers[x], poly(row)) for x in buffers if x in used}
        values: dict[Name, Scalar] = {x: scalar_of(load.result) for x, load in loads.items()}
        values[loop.index] = blocks.start + poly(row)
        stmts: list[Statement] = [*loads.values(), *clone(part, values)]
        for name in sorted((x for x in own.written if isinstance(x, Name)), key=lambda x: x.serial):
            if any(name in later.read or name in later.written for later in prints[k + 1 :]):
                stmts.append(Store(blocks.buffer(name), poly(row), values[name]))
        blocks.body.append(
            For(Role.AXIS, row, ZERO, blocks.rows, stmts, [x for x in loop.carried if x in used])
        )
    return blocks.statements()
