"""Keeps an element in a scalar while a loop updates it, and writes it once afterwards.

    for k in range(j):                      total = L[i, j]
        L[i, j] -= L[i, k] * L[j, k]   ->   for k in range(j):
                                                total -= L[i, k] * L[j, k]
                                            L[i, j] = total

The loop then no longer changes the array, so its pullback can read the array instead of a tape.
"""

from __future__ import annotations

import operator
from collections import defaultdict
from dataclasses import replace
from typing import Any

from adjoint.analysis import inference
from adjoint.analysis.activity import joins, reachable
from adjoint.analysis.indices import Indices, range_of
from adjoint.ir import ops
from adjoint.ir.nodes import (
    Atom,
    Block,
    Effect,
    If,
    Loop,
    Op,
    Stmt,
    Var,
    blocks_of,
    definitions,
    is_static,
    note_apart,
    operands_of,
    static_value,
    substitute,
    variables,
    walk,
)
from adjoint.ir.types import BOOL, Number

UPDATES = {ops.add_item: operator.add, ops.sub_item: operator.sub, ops.set_item: None}


def promote_elements(block: Block, visible: set[Var]) -> None:
    """The caller may look at a `visible` array after an exception, so each write to it is made in its turn."""
    if any(getattr(stmt, "fn", None) in UPDATES for stmt in walk(block)):
        _visit(block, Indices(block), visible)


def _visit(block: Block, indices: Indices, visible: set[Var]) -> None:
    for loop in list(block.stmts):
        for inner in blocks_of(loop):
            _visit(inner, indices, visible)
        if isinstance(loop, Loop) and range_of(loop):
            enclosing = block
            for k in range(len(loop.params)):
                if loop.params[k] not in visible and (found := _only_element(loop, k, indices)):
                    enclosing = _promote(enclosing, loop, k, *found, indices)


def _versions(loop: Loop, k: int) -> set[Var] | None:
    """What the loop's array becomes during an iteration, if it is never mixed up with another."""
    edges: dict[Var, list[Var]] = defaultdict(list)
    passed: list[tuple[Atom, Var]] = [*zip(loop.body.outs, loop.params)]
    for stmt in walk(loop.body):
        passed += joins(stmt)
        if isinstance(stmt, Op) and stmt.fn in UPDATES:
            passed.append((stmt.args[0], stmt.results[0]))
    for source, target in passed:
        edges[source].append(target)  # type: ignore[index]
    versions = reachable([loop.params[k]], edges)
    is_closed = all(source in versions for source, target in passed if target in versions)
    return versions if is_closed and len(versions.intersection(loop.params)) == 1 else None


def _only_element(loop: Loop, k: int, indices: Indices) -> tuple[set[Var], Atom, Number] | None:
    """The array's versions, and the index and type of the one element that the loop writes."""
    typ = loop.params[k].type
    if not (isinstance(typ, Number) and typ.array and typ.category in "fc" and len(typ.scalars) == 1):
        return None
    if not isinstance(loop.inits[k], Var) or (versions := _versions(loop, k)) is None:
        return None
    users = []
    for stmt in walk(loop.body):
        if isinstance(stmt, Op) and not versions.isdisjoint(read := variables(operands_of(stmt))):
            if stmt.args[:1] != read[:1] or not versions.isdisjoint(read[1:]):
                return None
            users.append(stmt)
        elif any(getattr(stmt, control, None) in versions for control in ("cond", "over", "stop")):
            return None
    if not (writes := [op for op in users if op.fn in UPDATES]):
        return None
    index = writes[0].args[1]
    parts, element = inference.parts_of(index), Number(typ.scalars, maybe_active=typ.maybe_active)
    if len(parts) != typ.rank or not all(map(inference.is_integer, parts)):
        return None
    if not set(definitions(Block([loop]))).isdisjoint(variables([index])):
        return None
    for op in users:
        if op.fn in UPDATES:
            fits = indices.same(op.args[1], index) and _keeps_type(op, element)
        elif op.fn is operator.getitem:
            fits = indices.same(op.args[1], index) or indices.apart(op.args[1], index)
        else:
            fits = op.fn in ops.MEASURES
        if not fits:
            return None
    return versions, index, element


def _keeps_type(write: Op, element: Number) -> bool:
    """Whether storing the new value would have converted nothing."""
    typ: Any = write.args[2].type
    if (fn := UPDATES[write.fn]) is not None:
        typ = getattr(inference.infer(fn, [Var(element), write.args[2]], {}), "type", None)
    return isinstance(typ, Number) and typ.array is False and typ.scalars == element.scalars


def _promote(
    block: Block, loop: Loop, k: int, versions: set[Var], index: Atom, element: Number, indices: Indices
) -> Block:
    """Returns the block that the loop is then in."""
    array, result = loop.inits[k], loop.results[k]
    cannot_raise = _is_entered(loop) or any(
        isinstance(op, Op)
        and (op.fn is operator.getitem or op.fn in UPDATES)
        and (op.args[0] in (array, result) or array in op.results)
        and indices.same(op.args[1], index)
        for op in block.stmts
    )
    name = result.name and f"{result.name}_item"
    for var in versions:
        var.type, var.name = replace(element, maybe_active=var.type.maybe_active), name
    first = Var(replace(element, maybe_active=array.type.maybe_active), name)
    read = Op([first], operator.getitem, [array, index], {}, Effect.VIEW, loop.where)
    same: dict[Var, Atom] = {}
    for op in walk(loop.body):
        if isinstance(op, Op) and op.args and op.args[0] in versions:
            if UPDATES.get(op.fn):
                op.fn, op.args, op.effect = UPDATES[op.fn], [op.args[0], op.args[2]], Effect.PURE
            elif op.fn is ops.set_item or (op.fn is operator.getitem and indices.same(op.args[1], index)):
                op.fn, op.args, op.effect = (
                    ops.bind,
                    [op.args[2 if op.fn is ops.set_item else 0]],
                    Effect.VIEW,
                )
                same[op.results[0]] = op.args[0]
            else:
                op.args[0] = array
                if op.fn is operator.getitem:
                    note_apart(op, read)
    for var, source in same.items():
        same[var] = same.get(source, source)  # type: ignore[arg-type]
    substitute(Block([loop]), same)

    loop.inits[k] = first
    loop.results[k] = last = Var(element, name)
    write = Op([result], ops.set_item, [array, index, last], {}, Effect.WRITE, loop.where)
    position, enclosing = block.stmts.index(loop), block
    stmts: list[Stmt] = [read, loop, write]
    if not cannot_raise:
        stmts, enclosing = _only_if_entered(loop, k, read, write)
    block.stmts[position : position + 1] = stmts
    return enclosing


def _is_entered(loop: Loop) -> bool:
    return is_static(loop.over) and len(static_value(loop.over)) > 0


def _only_if_entered(loop: Loop, k: int, read: Op, write: Op) -> tuple[list[Stmt], Block]:
    """A loop that does not run never uses its index, which may then be out of range."""
    start, stop, step = range_of(loop)  # type: ignore[misc]
    test = Op([Var(BOOL)], operator.lt if step > 0 else operator.gt, [start, stop], where=loop.where)
    results = [*loop.results[:k], write.results[0], *loop.results[k + 1 :]]
    outs = [Var(var.type, var.name) for var in results]
    write.results, loop.results = [outs[k]], [*outs[:k], loop.results[k], *outs[k + 1 :]]
    entered = Block([read, loop, write], [*outs])
    skipped = Block([], [*loop.inits[:k], read.args[0], *loop.inits[k + 1 :]])
    return [test, If(results, test.results[0], entered, skipped, loop.where)], entered
