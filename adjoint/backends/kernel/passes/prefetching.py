"""Asks for the arrays on a tape a little before a loop reaches them.

A long tape is in main memory, while the rest of a time step is in the cache. The processor's own prefetching stops at
each page, and such a loop would spend half of its time waiting. LLVM vectorises no loop that has a prefetch, so the
loop is cut into blocks, with a prefetch before each.
"""

from __future__ import annotations

from dataclasses import replace

from adjoint.backends.kernel.loop_ir.nodes import (
    Branch,
    For,
    Let,
    Load,
    Name,
    Pointer,
    Program,
    Role,
    Statement,
    Store,
    as_integer,
)
from adjoint.backends.kernel.loop_ir.operations import INT, Opcode, X
from adjoint.backends.kernel.loop_ir.traversal import bodies, is_innermost, outermost
from adjoint.backends.kernel.passes.blocking import ROWS, Blocks
from adjoint.backends.kernel.passes.parallel.work import Sizes, defined_in, tally
from adjoint.ir.polynomials import ZERO, Poly, is_nonnegative, poly

LEAST_LARGE = 2**18
BLOCK, DISTANCE, LONGEST_SKIPPED = 128, 512, 4096
"""In elements. After an array is popped, the one below it is next, and a short one is not worth looking ahead in."""


def has_large_tapes(program: Program, sizes: Sizes) -> bool:
    def saved(stmt: Statement, _: For) -> Poly:
        if isinstance(stmt, Let) and stmt.formula.opcode in (Opcode.EXTEND, Opcode.RETRACT):
            return count if sizes(count := as_integer(stmt.args[1])) > ROWS else ZERO
        return ZERO

    return any(sizes(tally(loop, saved)) >= LEAST_LARGE for loop in outermost(program.body))


def with_prefetches(stmts: list[Statement]) -> list[Statement]:
    """It leaves the statements that it is given as they are."""
    return _block(stmts, {}, [])


def _block(
    stmts: list[Statement], waiting: dict[Pointer, tuple[Let, int]], nest: list[For]
) -> list[Statement]:
    """`waiting` has what made each pointer that no loop has prefetched yet, and how many loops were around that."""
    result: list[Statement] = []
    for stmt in stmts:
        if isinstance(stmt, Let) and stmt.formula.opcode in (Opcode.EXTEND, Opcode.RETRACT):
            if isinstance(stmt.result, Pointer) and nest:
                waiting[stmt.result] = stmt, len(nest)
        if isinstance(stmt, For) and is_innermost(stmt):
            result += _prefetched(stmt, waiting, nest)
        elif isinstance(stmt, For):
            result.append(replace(stmt, body=_block(stmt.body, waiting, [*nest, stmt])))
        elif isinstance(stmt, Branch):
            result.append(Branch(stmt.cond, *(_block(arm, waiting, nest) for arm in bodies(stmt))))
        else:
            result.append(stmt)
    return result


def _prefetched(loop: For, waiting: dict[Pointer, tuple[Let, int]], nest: list[For]) -> list[Statement]:
    count = loop.stop - loop.start
    if not waiting or loop.where is not None or loop.backwards or is_nonnegative(-count + ROWS):
        return [loop]
    local, blocks, before = defined_in(loop), Blocks(loop, BLOCK), list[Statement]()
    for stmt in loop.body:
        if isinstance(stmt, (Load, Store)) and stmt.pointer in waiting:
            (maker, depth), (stride, first) = waiting[stmt.pointer], stmt.index.split(loop.index)
            is_one_pass = all(x.index in first.names for x in nest[depth:] if x.role is Role.AXIS or x.where)
            if stride == 1 and local.isdisjoint(first.names) and is_one_pass:
                del waiting[stmt.pointer]
                ahead = first + blocks.start + _distance(maker, stmt.pointer, before)
                blocks.body.append(Let.of(None, Opcode.PREFETCH, stmt.pointer, ahead, blocks.rows))
    if len(blocks.body) == 1:
        return [loop]
    blocks.add_own_loop(loop.body)
    return [*before, *blocks.statements()]


def _distance(maker: Let, pointer: Pointer, before: list[Statement]) -> Poly:
    if maker.formula.opcode is Opcode.EXTEND:
        return poly(DISTANCE)
    formula = Opcode.SELECT(X > LONGEST_SKIPPED, DISTANCE, -Opcode.MAX(X, DISTANCE))
    before.append(Let.of(distance := Name(INT, pointer.scope, "ahead"), formula, maker.args[1]))
    return poly(distance)
