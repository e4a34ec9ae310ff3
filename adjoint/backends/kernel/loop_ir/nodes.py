"""The form of a kernel between lowering and rendering: scalars, flat memory and plain loops."""

from __future__ import annotations

import enum
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from adjoint.backends.kernel.loop_ir.interface import Parameter, Result
from adjoint.backends.kernel.loop_ir.operations import INT, Formula, Literal, Opcode, Traits, formula_of
from adjoint.errors import Position
from adjoint.ir.polynomials import ZERO, Poly, Symbol, poly, product


@dataclass(eq=False)
class Scope:
    """The body of a kernel, of a loop or of a branch's arm, while the builder writes it."""

    parent: Scope | None
    is_branch: bool = False
    stmts: list[Statement] = field(default_factory=list)
    equal: dict[Name, Poly] = field(default_factory=dict)
    computed: dict[Hashable, Scalar] = field(default_factory=dict)
    required: dict[tuple[Poly, Dims], Require] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.depth: int = self.parent.depth + 1 if self.parent else 0
        self.equations: list[dict[Name, Poly]] = [*(self.parent.equations if self.parent else ()), self.equal]

    def outwards(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope is not None:
            yield scope
            scope = scope.parent


class Name(Symbol):
    """A variable of a kernel. Every length, stride and index is a polynomial in those that are integers."""

    def __init__(self, dtype: np.dtype, scope: Scope, hint: str | None = None) -> None:
        super().__init__()
        self.dtype, self.scope, self.hint = dtype, scope, hint
        self.is_bounded = False
        """It is a length, a counter or an argument, which no loop makes grow."""


Scalar: TypeAlias = Poly | Name | Literal
"""A 64-bit integer is always a `Poly`."""
Dims: TypeAlias = tuple[Poly, ...]


def scalar_of(name: Name) -> Scalar:
    return Poly({(name,): 1}) if name.dtype == INT and not isinstance(name, Pointer) else name


def variable_of(value: Scalar) -> Name:
    """The inverse of `scalar_of`."""
    name = value.name if isinstance(value, Poly) else value
    assert isinstance(name, Name)
    return name


def as_integer(value: Scalar) -> Poly:
    assert isinstance(value, Poly)
    return value


def as_length(value: Scalar) -> Poly:
    """Notes that an integer variable is never negative, and that no loop makes it grow."""
    name = variable_of(value)
    name.low, name.is_bounded = ZERO, True
    return poly(name)


def literal(value: complex, dtype: np.dtype) -> Scalar:
    if dtype == INT:
        return poly(int(value.real))
    with np.errstate(all="ignore"):
        return Literal(dtype.type(value).item(), dtype)


def known_value(x: Scalar) -> complex | None:
    return x.value if isinstance(x, Literal) else x.constant if isinstance(x, Poly) else None


class Memory:
    """A stretch of memory that no other one overlaps within one iteration of the user's loops."""

    def __init__(self, escapes: bool = False) -> None:
        self.escapes = escapes
        """What is stored in it may be read in ways that the kernel's loads do not show."""
        self._leader = self

    @property
    def alias_class(self) -> Memory:
        """Memories of different classes never overlap, at any time."""
        return self if self._leader is self else self._leader.alias_class

    def join(self, other: Memory) -> None:
        other.alias_class._leader = self.alias_class


class Pointer(Name):
    """Its dtype is that of the elements. A stack is one too."""

    def __init__(self, dtype: np.dtype, scope: Scope, *memories: Memory) -> None:
        super().__init__(dtype, scope)
        self.memories = memories
        self.allocation: Allocate | None = None


@dataclass(frozen=True)
class Array:
    """A view. It exists only while compiling: the kernel sees the pointer and some integers."""

    pointer: Pointer
    offset: Poly
    dims: Dims
    strides: Dims

    @property
    def dtype(self) -> np.dtype:
        return self.pointer.dtype

    @property
    def size(self) -> Poly:
        return product(self.dims)

    def at(self, index: Sequence[Poly]) -> Poly:
        """Where an element is. The index is aligned and repeated as broadcasting would."""
        place = self.offset
        for i, n, stride in zip(reversed(index), reversed(self.dims), reversed(self.strides)):
            if n != 1:
                place += i * stride
        return place

    def overlaps(self, other: Array) -> bool:
        return any(memory in other.pointer.memories for memory in self.pointer.memories)


Numeric: TypeAlias = Scalar | Array


def dims_of(value: object) -> Dims:
    return value.dims if isinstance(value, Array) else ()


def packed(dims: Dims) -> Dims:
    """The strides of C order."""
    return tuple(product(dims[k + 1 :]) for k in range(len(dims)))


@dataclass(eq=False)
class Let:
    result: Name | None
    formula: Formula
    args: tuple[Scalar, ...]
    reads: tuple[Memory, ...] = ()
    writes: tuple[Memory, ...] = ()
    is_loose: bool = False
    """It is a quotient in a derivative, and nothing relies on how it is rounded."""

    @property
    def traits(self) -> Traits:
        return self.formula.opcode.traits

    @classmethod
    def of(cls, result: Name | None, operation: Formula | Opcode, *args: Scalar) -> Let:
        """It reads and writes the memories that the operation's traits say."""
        formula = formula_of(operation)
        traits = formula.opcode.traits
        return cls(result, formula, args, _memories(args, traits.reads), _memories(args, traits.writes))


def _memories(args: tuple[Scalar, ...], positions: tuple[int, ...]) -> tuple[Memory, ...]:
    return tuple([m for k in positions if isinstance(x := args[k], Pointer) for m in x.memories])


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
    values: list[Scalar]
    starts: bool = False


@dataclass(eq=False)
class Require:
    """Abandons the kernel unless `value` is at least zero, or is zero, or one of `counts` is not positive."""

    check: Opcode
    value: Poly
    is_equation: bool = False
    counts: Dims = ()


@dataclass(eq=False)
class Allocate:
    result: Pointer
    size: Poly
    returned: Dims | None = None
    """The shape under which the kernel returns it."""


class Role(enum.Enum):
    COUNTED = "a loop of the user's over a range, whose iterations run in order"
    WHILE = "a loop of the user's that runs until it breaks, and has no use for its index or bounds"
    AXIS = "a loop over one axis of an array operation, from zero, which may be fused, unrolled or collapsed"
    PARALLEL = "a loop from zero whose iterations may run at once, on different threads"


@dataclass(eq=False)
class For:
    role: Role
    index: Name
    start: Poly
    stop: Poly
    body: list[Statement]
    carried: list[Name] = field(default_factory=list)
    backwards: bool = False
    where: Position | None = None
    work: Poly = ZERO
    """Of a loop over chunks or blocks: about how long one thread would take, in tenths of a nanosecond."""
    is_guess: bool = False
    """Whether the work really depends on the data."""


@dataclass(eq=False)
class Branch:
    cond: Scalar
    then: list[Statement]
    orelse: list[Statement]


@dataclass(eq=False)
class Break:
    cond: Scalar


Statement: TypeAlias = Let | Load | Store | Assign | Require | Allocate | For | Branch | Break


@dataclass(frozen=True)
class Copied:
    """A packed array that a kernel returns a copy of."""

    pointer: Pointer
    dims: Dims


Returned: TypeAlias = Scalar | Dims | Copied
"""A pointer stands for the array that its allocation describes."""


@dataclass
class Program:
    """A finished kernel: all that a renderer needs, and how to call what it renders."""

    params: list[Name]
    prologue: list[Let]
    """It unpacks the arguments, before anything can fail."""
    body: list[Statement]
    returned: list[Returned]
    takes: tuple[Parameter, ...]
    gives: tuple[Result, ...]
    reorderable: frozenset[Name | Memory] = frozenset()
    """The variables and memories that hold derivatives, whose terms may be added in any order."""
    has_large_tapes: bool = False
    """Whether it is meant for sizes at which the arrays on its tapes do not fit in the cache."""
