"""Makes every write safe to do in place, by copying only where it would not be."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from adjoint.analysis.aliasing import Aliasing, Conflict, has_memory, stored_in_list
from adjoint.analysis.owners import Ownership
from adjoint.errors import NotStatic
from adjoint.ir import ops
from adjoint.ir.nodes import (
    Atom,
    Block,
    Effect,
    Function,
    Loop,
    Op,
    Stmt,
    Var,
    blocks_of,
    map_operands,
    pack,
    remove_statements,
    substitute,
    walk,
)
from adjoint.ir.types import Seq
from adjoint.runtime import arrays

SHARED = "an array is written to while another name for its memory is still in use"


def check_writes(function: Function, end: Op | None, writable: set[Var]) -> None:
    """Gives up unless each of the user's writes means the same as a pure function would."""
    end = end or Op([], None, [pack()])
    inputs, end.args[0] = end.args[0], pack()  # naming the inputs is no use of their memory
    aliasing = Aliasing(function, set(), writable)
    conflicts = list(aliasing.conflicts())
    end.args[0] = inputs
    for conflict in conflicts:
        if not (isinstance(conflict.stmt, Op) and conflict.stmt.fn is arrays.own):
            raise NotStatic(SHARED, conflict.stmt.where)
    for op in walk(function.body):
        if isinstance(op, Op) and not aliasing.clobbered.isdisjoint(stored_in_list(op)):
            raise NotStatic(SHARED, op.where)


def check_owners(function: Function, owners: set[Var]) -> None:
    if owners and (fault := Ownership(function, owners).first_fault()) is not None:
        raise NotStatic(SHARED, fault.where)


def settle_keeps(function: Function, exposed: set[Var]) -> None:
    """A saved value is copied only if it may be overwritten: by this function, or, if `exposed`, by its caller."""
    aliasing = Aliasing(function, set(), set())
    if exposed:  # what goes into one of the user's lists, or comes out of one, cannot be followed
        for var, maker in aliasing.defs.items():
            if not getattr(maker.results[0].type, "is_tape", False):
                exposed.update(stored_in_list(maker))
                if maker.args and isinstance(maker.args[0].type, Seq):
                    exposed.add(var)
    unsafe = aliasing.clobbered | aliasing.sharing(exposed)
    same: dict[Any, Atom] = {}
    for op in walk(function.body):
        if isinstance(op, Op) and op.fn is ops.keep:
            source = op.args[0]
            if source in unsafe or op.results[0] in aliasing.consumed:
                op.fn, op.effect = (list if isinstance(source.type, Seq) else arrays.snapshot), Effect.PURE
                op.results[0].name = op.results[0].name and f"{op.results[0].name}_saved"
            else:
                same[op.results[0]] = same.get(source, source)
    substitute(function.body, same)


def place_copies(function: Function, owned: set[Var], writable: set[Var]) -> None:
    aliasing = Aliasing(function, owned, writable)
    before: dict[Stmt | Block, list[Stmt]] = defaultdict(list)
    copied_views: dict[Var, None] = {}
    needed = set()
    for conflict in list(aliasing.conflicts()):
        stmt = conflict.stmt
        if isinstance(stmt, Op) and stmt.fn is arrays.own:
            needed.add(stmt)
        elif isinstance(stmt, Op) and not stmt.generated:
            raise NotStatic(SHARED, stmt.where)
        elif isinstance(stmt, Op) and stmt.fn in ops.IN_PLACE:
            stmt.fn, stmt.effect = ops.IN_PLACE[stmt.fn], Effect.PURE
        elif conflict.views:
            copied_views.update(dict.fromkeys(conflict.views))
        else:
            source = conflict.atoms[conflict.index]
            copy = _copy(source, stmt)
            before[_place(conflict)].append(copy)
            conflict.atoms[conflict.index] = copy.results[0]

    same: dict[Any, Atom] = {}
    for op in walk(function.body):
        if not isinstance(op, Op):
            continue
        if op.fn is arrays.own and op not in needed and op.results[0] not in aliasing.consumed:
            same[op.results[0]] = same.get(op.args[0], op.args[0])
        for var in aliasing.clobbered.intersection(stored_in_list(op)):
            before[op].append(copy := _copy(var, op))
            map_operands(op, lambda v: copy.results[0] if v is var else v)  # noqa: B023
    _insert(function.body, before, copied_views)
    substitute(function.body, same)


def drop_handovers(function: Function) -> None:
    """Once the copies are placed, they have nothing left to say."""
    found = {op: None for op in walk(function.body) if isinstance(op, Op) and op.fn is ops.hand_over}
    same: dict[Any, Atom] = {}
    for op in found:
        same[op.results[0]] = same.get(op.args[0], op.args[0])
    if found:
        remove_statements(function.body, found.__contains__)
        substitute(function.body, same)


def _copy(source: Atom, stmt: Stmt) -> Op:
    assert has_memory(source)
    copy = Var(source.type, getattr(source, "name", None))
    return Op([copy], arrays.snapshot, [source], where=stmt.where, generated=True)


def _place(conflict: Conflict) -> Stmt | Block:
    stmt = conflict.stmt
    if isinstance(stmt, Op) or (isinstance(stmt, Loop) and conflict.atoms is stmt.inits):
        return stmt
    return next(block for block in blocks_of(stmt) if block.outs is conflict.atoms)


def _insert(block: Block, before: dict[Stmt | Block, list[Stmt]], copied_views: dict[Var, None]) -> None:
    stmts: list[Stmt] = []
    for stmt in block.stmts:
        stmts += [*before.get(stmt, ()), stmt]
        for inner in blocks_of(stmt):
            _insert(inner, before, copied_views)
        for k, var in enumerate(stmt.results):
            if var in copied_views:
                stmt.results[k] = view = Var(var.type)
                stmts.append(Op([var], arrays.snapshot, [view], {}, Effect.PURE, stmt.where, True))
    block.stmts = stmts + before.get(block, [])
