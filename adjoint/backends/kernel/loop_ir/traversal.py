"""Walks, rewrites and copies the statements of a kernel."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from adjoint.backends.kernel.loop_ir.nodes import (
    Allocate,
    Assign,
    Branch,
    Break,
    Copied,
    For,
    Let,
    Load,
    Memory,
    Name,
    Require,
    Role,
    Scalar,
    Statement,
    Store,
    scalar_of,
    variable_of,
)
from adjoint.ir.polynomials import Poly

Operands: TypeAlias = "Scalar | Copied | None | Sequence[Operands]"


def bodies(stmt: Statement) -> list[list[Statement]]:
    return (
        [stmt.body] if isinstance(stmt, For) else [stmt.then, stmt.orelse] if isinstance(stmt, Branch) else []
    )


def walk(stmts: Sequence[Statement]) -> Iterator[Statement]:
    for stmt in stmts:
        yield stmt
        if type(stmt) is For:
            yield from walk(stmt.body)
        elif type(stmt) is Branch:
            yield from walk(stmt.then + stmt.orelse)


def expand(stmts: list[Statement], change: Callable[[Statement], list[Statement]]) -> None:
    """Replaces each statement, at any depth, with those that `change` gives for it."""
    for stmt in stmts:
        for body in bodies(stmt):
            expand(body, change)
    stmts[:] = [new for stmt in stmts for new in change(stmt)]


def with_loops_changed(stmts: list[Statement], change: Callable[[For], list[Statement]]) -> list[Statement]:
    """A copy in which each loop, the inner ones first, is replaced by what `change` gives for it."""
    result: list[Statement] = []
    for stmt in stmts:
        if isinstance(stmt, For):
            result += change(replace(stmt, body=with_loops_changed(stmt.body, change)))
        elif isinstance(stmt, Branch):
            result.append(Branch(stmt.cond, *(with_loops_changed(arm, change) for arm in bodies(stmt))))
        else:
            result.append(stmt)
    return result


def outermost(stmts: list[Statement]) -> list[For]:
    found = [[s] if isinstance(s, For) else outermost([x for arm in bodies(s) for x in arm]) for s in stmts]
    return [loop for loops in found for loop in loops]


def is_innermost(loop: For) -> bool:
    """And it runs to its end."""
    is_counted = loop.role in (Role.AXIS, Role.COUNTED)
    return is_counted and not any(isinstance(stmt, (For, Break)) for stmt in walk(loop.body))


def is_check(stmt: Statement) -> bool:
    """What follows may rely on it to keep an access within bounds."""
    return isinstance(stmt, Require) or (isinstance(stmt, Let) and stmt.traits.guards)


def is_axis_loop(stmt: Statement) -> bool:
    return isinstance(stmt, For) and stmt.role is Role.AXIS


OPERANDS: dict[type, tuple[str, ...]] = {
    Let: ("args",),
    Load: ("pointer", "index"),
    Store: ("pointer", "index", "value"),
    Assign: ("values",),
    Require: ("value", "counts"),
    Allocate: ("size", "returned"),
    For: ("start", "stop"),
    Branch: ("cond",),
    Break: ("cond",),
}


def names_in(operands: Sequence[Operands]) -> list[Name]:
    found: list[Name] = []
    for item in operands:
        if type(item) is Poly:
            found += item.names
        elif isinstance(item, Name):
            found.append(item)
        elif type(item) is tuple or type(item) is list:
            found += names_in(item)
        elif type(item) is Copied:
            found += names_in([item.pointer, item.dims])
    return found


def reads(stmt: Statement) -> list[Name]:
    """The variables that a statement reads, apart from those that its bodies do."""
    return names_in([getattr(stmt, part) for part in OPERANDS[type(stmt)]])


def defines(stmt: Statement) -> list[Name]:
    if isinstance(stmt, Assign):
        return stmt.targets
    result = stmt.index if isinstance(stmt, For) else getattr(stmt, "result", None)
    return [] if result is None else [result]


def replaced(operand: Operands, values: Mapping[Name, Scalar]) -> Any:
    """Of the same form as the operand."""
    if isinstance(operand, Name):
        return values.get(operand, operand)
    if isinstance(operand, Poly):
        return operand.replace(values)  # type: ignore[arg-type]  # an integer is only ever replaced by a `Poly`
    if isinstance(operand, (tuple, list)):
        return type(operand)([replaced(item, values) for item in operand])
    if isinstance(operand, Copied):
        return Copied(operand.pointer, replaced(operand.dims, values))
    return operand


def rewrite(stmt: Statement, values: Mapping[Name, Scalar]) -> None:
    """Replaces what a statement reads, but not what its bodies do."""
    for part in OPERANDS[type(stmt)] if values else ():
        setattr(stmt, part, replaced(getattr(stmt, part), values))


def clone(stmts: list[Statement], values: dict[Name, Scalar]) -> list[Statement]:
    """A copy of the body of a loop over an axis, with variables of its own."""

    def renewed(old: Name) -> Name:
        values[old] = scalar_of(new := Name(old.dtype, old.scope, old.hint))
        return new

    def renamed(old: Name) -> Name:
        return variable_of(values.get(old, old))

    copies: list[Statement] = []
    for stmt in stmts:
        copies.append(copy := replace(stmt))
        rewrite(copy, values)
        if isinstance(copy, (Let, Load)) and copy.result is not None:
            copy.result = renewed(copy.result)
        elif isinstance(copy, Assign):
            copy.targets = [*map(renewed if copy.starts else renamed, copy.targets)]
        elif isinstance(copy, For):
            copy.carried, copy.index = [*map(renamed, copy.carried)], renewed(copy.index)
            copy.body = clone(copy.body, values)
        elif isinstance(copy, Branch):
            copy.then, copy.orelse = clone(copy.then, values), clone(copy.orelse, values)
    return copies


@dataclass
class Footprint:
    """The variables and memories that some statements read and write."""

    read: set[Name | Memory] = field(default_factory=set)
    written: set[Name | Memory] = field(default_factory=set)

    @classmethod
    def of(cls, stmts: list[Statement]) -> Footprint:
        found = cls()
        for stmt in walk(stmts):
            found.read.update(reads(stmt))
            found.written.update(defines(stmt))
            if isinstance(stmt, Load):
                found.read.update(stmt.pointer.memories)
            elif isinstance(stmt, Store):
                found.written.update(stmt.pointer.memories)
            elif isinstance(stmt, Let):
                found.read.update(stmt.reads)
                found.written.update(stmt.writes)
        return found

    def add(self, other: Footprint) -> None:
        self.read |= other.read
        self.written |= other.written

    def clashes(self, other: Footprint) -> set[Name | Memory]:
        return (self.written & other.read) | (self.written & other.written) | (self.read & other.written)
