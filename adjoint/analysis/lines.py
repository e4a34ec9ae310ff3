"""What a derivative does with each of the user's lines. It changes no code: `explain` reports it."""

from __future__ import annotations

import enum
import operator
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from adjoint.analysis.activity import flows, joins, reachable
from adjoint.errors import Position
from adjoint.ir import ops
from adjoint.ir.calls import is_call, returned_by
from adjoint.ir.nodes import Atom, Effect, Function, If, Op, Stmt, Var, operands_of, variables, walk
from adjoint.ir.types import Seq, is_inexact

ENDS = (ops.end_reverse, ops.end_forward)


class Role(enum.IntEnum):
    """A line has the highest role of any of its operations."""

    PLAIN = 1
    """No derivative is taken at all, as under `vmap` alone."""
    CONSTANT = 2
    UNUSED = 3
    """It depends on a differentiated input, but no derivative passes through it to the result."""
    ACTIVE = 4


class Saved(NamedTuple):
    """One entry of what a primal hands to its pullback."""

    name: str | None
    made_at: Position | None
    is_shape: bool = False
    """Only the shape of that value is kept."""
    needed_at: Position | None = None
    """The first line whose derivative reads it."""
    is_tape: bool = False
    part_of: str | None = None
    """The name of the array or list that it was read from."""


def _flows_through_marks(stmt: Stmt) -> Iterable[tuple[Var, Var]]:
    if isinstance(stmt, Op) and stmt.fn in (ops.begin_batch, ops.end_batch):
        sources = stmt.args if stmt.fn is ops.begin_batch else stmt.args[1].items  # type: ignore[union-attr]
        return [(source, result) for source, result in zip(sources, stmt.results) if isinstance(source, Var)]
    if isinstance(stmt, Op) and stmt.fn in ENDS:
        return [(source, result) for source in variables(stmt.args) for result in stmt.results]
    if is_call(stmt):
        passed = [*zip(stmt.args, stmt.fn.params), *zip(returned_by(stmt.fn), stmt.results)]
        return [(source, target) for source, target in passed if isinstance(source, Var)]
    return flows(stmt)


def roles_of(function: Function, callees: Sequence[Function] = ()) -> dict[Position, Role]:
    """For a function whose derivatives are marked, but not yet taken. A call has the role of what it inlines."""
    forward: dict[Var, list[Var]] = defaultdict(list)
    backward: dict[Var, list[Var]] = defaultdict(list)
    stmts = [stmt for each in (function, *callees) for stmt in walk(each.body)]
    for stmt in stmts:
        for source, target in _flows_through_marks(stmt):
            if is_inexact(source.type) and is_inexact(target.type):
                forward[source].append(target)
                backward[target].append(source)
    ends = [stmt for stmt in stmts if isinstance(stmt, Op) and stmt.fn in ENDS]
    maybe_active = reachable(variables(end.args[0] for end in ends), forward)
    active = maybe_active & reachable(variables(end.args[1] for end in ends), backward)
    roles: dict[Position, Role] = {}
    for stmt in stmts:
        role = Role.CONSTANT if ends else Role.PLAIN
        if not maybe_active.isdisjoint(stmt.results):
            role = Role.UNUSED if active.isdisjoint(stmt.results) else Role.ACTIVE
        where = stmt.where if isinstance(stmt, Op) or role is Role.ACTIVE else None
        while where is not None:
            roles[where] = max(role, roles.get(where, role))
            where = where.caller
    return roles


def _is_tape(atom: Atom) -> bool:
    return isinstance(atom.type, Seq) and atom.type.is_tape


def _is_bookkeeping(stmt: Stmt) -> bool:
    """Pushes, pops, copies and recomputed values belong to no line."""
    return isinstance(stmt, Op) and (stmt.where is None or any(map(_is_tape, stmt.results)))


def _tape_families(stmts: list[Stmt]) -> dict[Var, list[Var]]:
    """Links the variables that are states of one tape."""
    links: dict[Var, list[Var]] = defaultdict(list)
    for stmt in stmts:
        is_write = isinstance(stmt, Op) and stmt.effect is Effect.WRITE
        for a, b in zip(operands_of(stmt)[:1], stmt.results) if is_write else joins(stmt):
            if isinstance(a, Var) and _is_tape(b):
                links[a].append(b)
                links[b].append(a)
    return links


def _telling(saved: Saved) -> tuple[Any, ...]:
    """An expression says more than the placeholder from the other arm, which has the whole statement."""
    where = saved.made_at
    return (where.span[0] > 0, where.line, where.span) if where and where.span else ()


def saved_by(primal: Function, pullback: Function, saved: list[Var]) -> list[Saved]:
    forwards, backwards = list(walk(primal.body)), list(walk(pullback.body))
    links = _tape_families(forwards + backwards)
    entry_of = {state: var for var in saved for state in reachable([var], links)}

    made: dict[Var, Saved] = {}

    arms: dict[Var, list[Var]] = defaultdict(list)
    for branch in (stmt for stmt in forwards if isinstance(stmt, If)):
        for source, result in joins(branch):
            arms[result] += variables([source])

    def origin(var: Var) -> Saved:
        """A nameless value that leaves a branch is what one of the arms has made."""
        if var not in made and var.name is None:
            found = (made[source] for source in reachable([var], arms) if source in made)
            return max(found, key=_telling, default=Saved(None, None))
        return made.get(var) or Saved(var.name, None)

    for op in (stmt for stmt in forwards if isinstance(stmt, Op) and stmt.results):
        held = op.args[-1] if op.args and (_is_bookkeeping(op) or op.fn in ops.MEASURES) else None
        if isinstance(held, Var):
            is_shape = op.fn in ops.MEASURES or origin(held).is_shape
            made[entry_of.get(op.results[0], op.results[0])] = origin(held)._replace(is_shape=is_shape)
        elif not _is_tape(op.results[0]):
            whole = getattr(op.args[0], "name", None) if op.fn is operator.getitem else None
            made.update((var, Saved(var.name, op.where, part_of=whole)) for var in op.results)

    needed: dict[Var, Position | None] = {}
    stands_for = {state: {var} for state, var in entry_of.items()}
    for stmt in backwards:
        operands = [var for var in variables(operands_of(stmt)) if isinstance(stmt, Op) or not _is_tape(var)]
        read = {entry for var in operands for entry in stands_for.get(var, ())}
        if _is_bookkeeping(stmt):
            stands_for.update((var, read) for var in stmt.results if var not in entry_of)
        else:
            needed.update((entry, stmt.where) for entry in read if entry not in needed)
    return [origin(var)._replace(needed_at=needed.get(var), is_tape=_is_tape(var)) for var in saved]
