"""The form of a kernel between lowering and printing: scalars, flat memory and plain loops."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from adjoint.backends.kernel.loop_ir.names import Name
from adjoint.ir.polynomials import Poly, product

VARYING_RANK = "the rank of an array varies (if it is a total, start it with `np.zeros`)"


class Unsupported(Exception):
    """Something has no native form. The text completes "it stays in Python because"."""

    where: Any = None


@dataclass(frozen=True)
class Literal:
    value: Any
    dtype: np.dtype[Any]


Scalar: TypeAlias = Poly | Name | Literal
"""A 64-bit integer is always a `Poly`."""


class Memory:
    """A stretch of memory that no other one overlaps within a pass of the user's loops."""

    def __init__(self, is_pinned: bool = False) -> None:
        self.is_pinned = is_pinned
        """What is stored in it may be read in ways that the kernel's loads do not show."""
        self._leader = self

    @property
    def family(self) -> Memory:
        """Memories of different families never overlap, at any time."""
        return self if self._leader is self else self._leader.family

    def join(self, other: Memory) -> None:
        other.family._leader = self.family


class Pointer(Name):
    """Its dtype is that of the elements. A stack is one too."""

    def __init__(self, dtype: np.dtype[Any], scope: Any, *memories: Memory) -> None:
        super().__init__(dtype, scope)
        self.memories = memories
        self.allocation: Allocate | None = None


class Tag(NamedTuple):
    """An operand that prints as the number of a pointer's family."""

    memory: Memory


@dataclass(frozen=True)
class Array:
    """A view. It exists only while compiling: the kernel sees the pointer and some integers."""

    pointer: Pointer
    offset: Poly
    dims: tuple[Poly, ...]
    strides: tuple[Poly, ...]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.pointer.dtype

    @property
    def size(self) -> Poly:
        return product(self.dims)

    def at(self, index: Any) -> Poly:
        """Where an element is. The index is aligned and repeated as broadcasting would."""
        place = self.offset
        for i, n, stride in zip(reversed(index), reversed(self.dims), reversed(self.strides)):
            if n != 1:
                place += i * stride
        return place

    def overlaps(self, other: Array) -> bool:
        return any(memory in other.pointer.memories for memory in self.pointer.memories)


def packed(dims: tuple[Poly, ...]) -> tuple[Poly, ...]:
    """The strides of C order."""
    return tuple(product(dims[k + 1 :]) for k in range(len(dims)))


@dataclass(eq=False)
class Let:
    result: Name | None
    template: str
    args: tuple[Any, ...]
    fails: bool = False
    reads: tuple[Memory, ...] = ()
    writes: tuple[Memory, ...] = ()


@dataclass(eq=False)
class Load:
    result: Name
    pointer: Pointer
    index: Poly


@dataclass(eq=False)
class Store:
    pointer: Pointer
    index: Poly
    value: Scalar
    adds: bool = False


@dataclass(eq=False)
class Assign:
    """Sets variables all at once. One that `starts` a running total may be moved."""

    targets: list[Name]
    values: list[Any]
    starts: bool = False


@dataclass(eq=False)
class Require:
    """Abandons the kernel unless `value` is at least zero, or is zero, or one of `counts` is not positive."""

    check: str
    value: Poly
    is_equation: bool = False
    counts: tuple[Poly, ...] = ()


@dataclass(eq=False)
class Allocate:
    result: Pointer
    size: Poly
    returned: tuple[Poly, ...] | None = None
    """The shape under which the kernel returns it."""


@dataclass(eq=False)
class For:
    index: Name | None
    """None for a loop that runs until it breaks."""
    start: Poly
    stop: Poly
    body: list[Statement]
    backwards: bool = False
    is_generated: bool = False
    """It walks over one axis of an array operation, from zero."""
    carried: list[Name] = field(default_factory=list)
    is_parallel: bool = False
    where: Any = None


@dataclass(eq=False)
class Branch:
    cond: Scalar
    then: list[Statement]
    orelse: list[Statement]


@dataclass(eq=False)
class Break:
    cond: Scalar


Statement: TypeAlias = Let | Load | Store | Assign | Require | Allocate | For | Branch | Break


def bodies(stmt: Statement) -> list[list[Statement]]:
    return (
        [stmt.body] if isinstance(stmt, For) else [stmt.then, stmt.orelse] if isinstance(stmt, Branch) else []
    )


def walk(stmts: list[Statement]) -> Iterator[Statement]:
    for stmt in stmts:
        yield stmt
        if type(stmt) is For:
            yield from walk(stmt.body)
        elif type(stmt) is Branch:
            yield from walk(stmt.then + stmt.orelse)


def is_loop_nest(stmt: Statement) -> bool:
    return isinstance(stmt, For) and stmt.is_generated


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


def names_in(operand: Any) -> list[Name]:
    found: list[Name] = []
    for item in operand if type(operand) in (tuple, list) else [operand]:
        if type(item) is Poly:
            found += item.names
        elif isinstance(item, Name):
            found.append(item)
        elif type(item) in (tuple, list):
            found += names_in(item)
    return found


def reads(stmt: Statement) -> list[Name]:
    """The variables that a statement reads, apart from those that its bodies do."""
    return names_in([getattr(stmt, part) for part in OPERANDS[type(stmt)]])


def defines(stmt: Statement) -> list[Name]:
    if isinstance(stmt, Assign):
        return stmt.targets
    result = stmt.index if isinstance(stmt, For) else getattr(stmt, "result", None)
    return [] if result is None else [result]


def replaced(operand: Any, values: Mapping[Name, Any]) -> Any:
    if isinstance(operand, Name):
        return values.get(operand, operand)
    if isinstance(operand, Poly):
        return operand.replace(values)
    if type(operand) in (tuple, list):
        return type(operand)([replaced(item, values) for item in operand])
    return operand


def rewrite(stmt: Statement, values: Mapping[Name, Any]) -> None:
    """Replaces what a statement reads, but not what its bodies do."""
    for part in OPERANDS[type(stmt)] if values else ():
        setattr(stmt, part, replaced(getattr(stmt, part), values))


def scalar_of(name: Name) -> Any:
    return Poly({(name,): 1}) if name.dtype == Poly.dtype and not isinstance(name, Pointer) else name


def clone(stmts: list[Statement], values: dict[Name, Any]) -> list[Statement]:
    """A copy of the body of a generated loop, with variables of its own."""
    copies: list[Statement] = []
    for stmt in stmts:
        copies.append(copy := replace(stmt))
        rewrite(copy, values)
        if isinstance(copy, (Let, Load)) and copy.result is not None:
            old, copy.result = copy.result, Name(copy.result.dtype, copy.result.scope, copy.result.hint)
            values[old] = scalar_of(copy.result)
        elif isinstance(copy, Assign):
            if copy.starts:
                values.update((old, scalar_of(Name(old.dtype, old.scope, old.hint))) for old in copy.targets)
            copy.targets = [names_in(values.get(old, old))[0] for old in copy.targets]
        elif isinstance(copy, For):
            copy.carried = [names_in(values.get(old, old))[0] for old in copy.carried]
            if copy.index is not None:
                old, copy.index = copy.index, Name(copy.index.dtype, copy.index.scope, copy.index.hint)
                values[old] = scalar_of(copy.index)
            copy.body = clone(copy.body, values)
        elif isinstance(copy, Branch):
            copy.then, copy.orelse = clone(copy.then, values), clone(copy.orelse, values)
    return copies


@dataclass
class Footprint:
    """The variables and memories that some statements read and write."""

    read: set[Any] = field(default_factory=set)
    written: set[Any] = field(default_factory=set)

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

    def clashes(self, other: Footprint) -> set[Any]:
        return (self.written & other.read) | (self.written & other.written) | (self.read & other.written)
