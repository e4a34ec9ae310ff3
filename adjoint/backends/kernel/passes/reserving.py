"""Moves the top of a stack once for a whole loop, so that its pushes and pops become plain stores and loads.

A push may have to move its stack. Without that call, a loop can keep values in registers, and may be vectorised.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from adjoint.backends.kernel.loop_ir.nodes import (
    Branch,
    For,
    Let,
    Load,
    Memory,
    Name,
    Pointer,
    Statement,
    Store,
    as_integer,
)
from adjoint.backends.kernel.loop_ir.operations import INT, Opcode, X
from adjoint.backends.kernel.loop_ir.traversal import bodies, is_check, reads, walk
from adjoint.backends.kernel.passes.parallel.tapes import POPS, PUSHES
from adjoint.backends.kernel.passes.parallel.work import defined_in
from adjoint.ir.polynomials import ONE, Poly, poly


def reserved(loop: For) -> tuple[list[Let], For]:
    """The statements to run before an innermost loop, and what is left of it."""
    before = [Let.of(count := Name(INT, loop.index.scope), Opcode.MAX(X, 0), loop.stop - loop.start)]
    places: dict[Statement | Name, tuple[Pointer, Poly]] = {}
    for stack, moves in _moves(loop).items():
        pushes = moves[0].formula.opcode in PUSHES
        if pushes and not _is_bounded(loop):
            continue
        total = sum(_count(move).offset for move in moves)
        block = Pointer(stack.dtype, loop.index.scope, *stack.memories)
        before.append(Let.of(block, Opcode.EXTEND if pushes else Opcode.RETRACT, stack, poly(count) * total))
        index = poly(loop.index)
        place = (index - loop.start if pushes != loop.backwards else loop.stop - 1 - index) * total
        for move in moves if pushes else reversed(moves):
            places[move] = places[move.result or move] = block, place
            place += _count(move)
    return (before, replace(loop, body=_rewritten(loop.body, places))) if places else ([], loop)


def _count(move: Let) -> Poly:
    return ONE if move.formula.opcode in (Opcode.PUSH, Opcode.POP) else as_integer(move.args[1])


def _is_bounded(loop: For) -> bool:
    """Whether it is sure to go through an array. Any other may have a huge count, and be left by an exception."""
    accesses = (s for s in loop.body if isinstance(s, (Load, Store)))
    return not any(map(is_check, loop.body)) and any(loop.index in s.index.names for s in accesses)


def _moves(loop: For) -> dict[Pointer, list[Let]]:
    """For the stacks that every iteration pushes to, or pops from, by a constant count, and has no other use for."""
    found: dict[Pointer, list[Let]] = defaultdict(list)
    for stmt in loop.body:
        if isinstance(stmt, Let) and stmt.formula.opcode in PUSHES | POPS:
            if isinstance(stack := stmt.args[0], Pointer) and _count(stmt).constant:
                found[stack].append(stmt)
    users: dict[Memory, list[Statement]] = defaultdict(list)
    for stmt in walk(loop.body) if found else ():
        for memory in (m for name in reads(stmt) if isinstance(name, Pointer) for m in name.memories):
            users[memory].append(stmt)
    local = defined_in(loop)

    def is_simple(stack: Pointer, moves: list[Let]) -> bool:
        opcodes, items = {move.formula.opcode for move in moves}, {move.result for move in moves}
        others = (s for memory in stack.memories for s in users[memory] if s not in moves)
        is_one_way = opcodes <= PUSHES or opcodes <= POPS
        return is_one_way and all(isinstance(s, (Load, Store)) and s.pointer in items for s in others)

    return {stack: moves for stack, moves in found.items() if stack not in local and is_simple(stack, moves)}


def _rewritten(
    stmts: list[Statement], places: dict[Statement | Name, tuple[Pointer, Poly]]
) -> list[Statement]:
    result: list[Statement] = []
    for stmt in stmts:
        if isinstance(stmt, Let) and stmt in places:
            if stmt.formula.opcode is Opcode.PUSH:
                result.append(Store(*places[stmt], stmt.args[1]))
            elif stmt.formula.opcode is Opcode.POP and stmt.result is not None:
                result.append(Load(stmt.result, *places[stmt]))
        elif isinstance(stmt, (Load, Store)) and stmt.pointer in places:
            block, place = places[stmt.pointer]
            result.append(replace(stmt, pointer=block, index=place + stmt.index))
        elif isinstance(stmt, Branch):
            result.append(Branch(stmt.cond, *(_rewritten(arm, places) for arm in bodies(stmt))))
        else:
            result.append(stmt)
    return result
