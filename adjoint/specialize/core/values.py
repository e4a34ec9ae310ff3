"""What the specialiser holds in place of run-time values.

An immutable value is an atom, or a `Pack` of values. A mutable one is a `Box`, whose state changes as the
specialiser moves through the program. Boxes exist only at compile time: a write to an array gives its box a
new variable, and a list, dict, cell or object is replaced by the values that it holds.
"""

from __future__ import annotations

import enum
import itertools
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from types import CodeType
from typing import Any, TypeAlias, TypeGuard

from adjoint.errors import Position
from adjoint.ir.guards import Source
from adjoint.ir.nodes import Atom, Const, Pack, Var
from adjoint.ir.types import Seq, Type

Callee: TypeAlias = Callable[..., Any]
"""A real function or class, as opposed to a value that stands for one."""
serials = itertools.count()
BEFORE_THE_CALL = -1
"""The serial of a box that exists before the call. It counts as older than any region, wherever it is first read."""


@dataclass(frozen=True)
class Marker:
    """Stands for a value that cannot be used. Its name completes the message "a variable ..."."""

    name: str


UNBOUND = Marker("is not assigned")
CONFLICT = Marker("holds different sorts of value on different paths")
MISSING = Marker("is an attribute that has not been assigned")


class Maybe:
    """The class of a `Pack` of a flag and a value: a variable that only some paths assign."""


class Nullable:
    """The class of a `Pack` of a flag and a value, which stands for None where the flag is false."""


class Opaque:
    """The class of a `Pack` of one variable: an object that a dynamic call has returned. It is not None."""


class Columns:
    """The class of a `Pack` of a `Layout` and a list per field: the state of a list of tuples or records."""


class Rows:
    """The class of a `Pack` of starts, stops and all the items: the state of a list of lists."""


class Mixed:
    """The class of a `Pack` of kinds, positions, tags and a column: the state of a list of anything else.

    An item's tag says which `Kind` it is, and its position says which one of that kind.
    """


@dataclass(frozen=True)
class Layout:
    """The class of a list's items, and the positions or names of their fields."""

    cls: type
    keys: tuple[Hashable, ...]


@dataclass(eq=False)
class Box:
    state: Value
    cls: type | None = None
    """`list` (the state is a Pack, or a variable of type Seq); `dict` or a user's class (a Pack of keys and
    values); or None for a variable or a cell."""
    frozen: bool = False
    """It may have other names that the specialiser cannot see, so it must not change."""
    name: str | None = None
    is_temporary: bool = False
    """It is a variable that only one expression uses."""
    serial: int = field(default_factory=lambda: next(serials))
    """Boxes are numbered as they are made, so a region can tell those that outlive it."""
    resizes: int = 0
    """How often, on any path, it may have changed its length."""
    is_absorbed: bool = False
    """Its contents have been copied into the columns of a list."""
    origin: Position | None = None
    """Where a list or a dict was made."""
    is_lasting: bool = False
    """Whether it is an object that was made outside all branches and loops, and so can be used anywhere later."""

    @property
    def is_outside(self) -> bool:
        return self.serial == BEFORE_THE_CALL


@dataclass(eq=False)
class Array(Box):
    """Its state is the variable for its present contents."""

    state: Var


@dataclass(eq=False)
class View:
    """An array that is certain to share another's memory. It is taken again after that one changes."""

    base: Array | View
    function: Callee | None
    """What makes it from the base and `args`. None for a subscript."""
    args: list[Atom]
    var: Var
    taken_from: Var
    """The base's contents when `var` was taken."""


@dataclass(eq=False)
class Row:
    """One of the lists in a list of lists."""

    table: Box
    depth: int
    start: Atom
    length: Atom


@dataclass(eq=False)
class Pool:
    """All the objects of one class, as a list for each attribute."""

    cls: type
    count: Box
    fields: dict[str, Box] = field(default_factory=dict)
    shared: dict[str, Value] = field(default_factory=dict)
    """The attributes that are the same for all of them."""
    drafts: list[Draft] = field(default_factory=list)
    is_laid_out: bool = False
    is_outside: bool = False
    """Whether they exist before the call."""
    arrays: dict[str, Array] = field(default_factory=dict)
    """For an attribute whose arrays are written to, the list of those. Its own list has positions in that."""


@dataclass(eq=False)
class Draft:
    """The attributes of a pool's object while its `__init__` runs. The lists do not have them yet."""

    attributes: Box
    index: Atom
    has_escaped: bool = False
    may_be_missed: bool = False
    """Whether the pool's lists have been used meanwhile."""


@dataclass(eq=False)
class Ref:
    """An object in a pool. Its index is its identity, so it may have any number of names."""

    pool: Pool
    index: Atom
    draft: Draft | None = None


@dataclass(frozen=True, eq=False)
class Shared:
    """A value that every item of this kind is: a constant, or an object that outlives them all."""

    value: Value

    @property
    def identity(self) -> Hashable:
        if isinstance(x := self.value, Partial):  # a method is bound anew each time
            return tuple(Shared(part).identity for part in (x.function, *x.args))
        return id(x.value if isinstance(x, Const) else x)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Shared) and self.identity == other.identity

    def __hash__(self) -> int:
        return hash(self.identity)


class Place(enum.Enum):
    COLUMN = "the list's own column"
    TEXTS = "the table of all texts"


ABSENT = Shared(MISSING)
Kind: TypeAlias = Pool | Shared | Place
"""Where an item of a `Mixed` list is."""


@dataclass(eq=False)
class Choice:
    """An object whose class only the running program knows. Whatever looks at it branches on the tag."""

    kinds: tuple[Kind, ...]
    tag: Atom
    index: Atom


@dataclass(eq=False)
class Phi:
    """In a template, a place where the paths differ."""

    type: Type


@dataclass(eq=False)
class Held:
    """A mutable value as it was at the end of a path. In a template, `box` is None if the paths differ."""

    box: Box | View | None
    state: Template
    cls: type | None = None


@dataclass(eq=False)
class External:
    """An object that exists before the call. Its parts are loaded, and guarded, only if they are read."""

    value: Any
    source: Source
    """Where the guard finds it."""
    var: Callable[[], Atom]
    """Gives the operand for the object itself."""
    parts: dict[Hashable, Value] = field(default_factory=dict)
    """What has been loaded: by a key and whether that is an attribute, or under a name for another form of it."""
    opened: Box | Pack | None = None
    """A container's items, once all of them have been loaded."""
    is_measured: bool = False
    is_differentiated: bool = False
    slots: dict[str, Box] = field(default_factory=dict)
    """The attributes that are assigned."""
    added: Box | None = None
    """What is appended to a list that has not been read."""
    name: str | None = None
    """Of a cell: its variable's."""

    @property
    def is_read(self) -> bool:
        return bool(self.parts or self.opened or self.is_measured or self.is_differentiated)

    @property
    def is_read_whole(self) -> bool:
        """Whether compiled code depends on more of it than the parts that the guard reads one by one."""
        has_table = not self.parts.keys().isdisjoint(("keyed", "entries", "columns"))
        return bool(self.opened) or self.is_measured or has_table or type(self.value) is set


@dataclass(eq=False)
class Closure:
    """A Python function. Its defaults are fetched only if a call needs them."""

    code: CodeType
    scope: dict[str, Any]
    cells: Sequence[Value]
    defaults: Callable[[int], Value]
    default_count: int
    keyword_defaults: Mapping[str, Callable[..., Value]]
    is_lasting: bool = False


@dataclass(eq=False)
class Partial:
    function: Value
    args: list[Value]
    kwargs: dict[str, Value]


@dataclass(eq=False)
class Method:
    """A built-in method of a number or a container."""

    owner: Value
    name: str


@dataclass(eq=False)
class Super:
    after: type
    instance: Value


@dataclass(eq=False)
class Indexed:
    """An iterator over `item(k)` for k below `length`."""

    length: Atom
    item: Callable[[Atom], Value]
    unroll: int | None = None
    """Set if `item` needs a constant k: the most that there can be."""
    span: Pack | None = None
    """Set if the items are just this `range`."""
    backwards: bool = False
    checks: list[Callable[[], None]] = field(default_factory=list)
    """What to run after the loop."""
    taken: Box = field(default_factory=lambda: Box(Const(0), name="position"))
    """How many items `next` has had."""
    is_view: bool = False
    """It is a dict's view, which gives a new iterator each time."""
    unused: Box = field(default_factory=lambda: Box(Const(True)))


@dataclass(eq=False)
class Generator:
    """An iterator that calls `visit` with each item, which may return whether to stop."""

    run: Callable[[Visit], object]
    following: Callable[[], Value] | None = None
    """Takes the next item, if that can be done any number of times."""
    unused: Box = field(default_factory=lambda: Box(Const(True)))


Callables: TypeAlias = Closure | Partial | Method
Objects: TypeAlias = Box | View | Row | Ref | Choice | Shared | External
Value: TypeAlias = Atom | Objects | Callables | Super | Indexed | Generator | Marker
Template: TypeAlias = Value | Phi | Held
"""A value as it was at the end of a path, or what several paths have in common. See `templates`."""
Visit: TypeAlias = Callable[[Value], Atom | None]
"""What a loop does with each item. It may return whether to stop."""


class Unreachable(Exception):
    """The path being specialised has ended in a `raise`."""


def set_name_hint(value: Value, name: str | None) -> None:
    """Generated code calls a value by the first name that the user gave it."""
    var: Value | None = value.var if isinstance(value, View) else value
    if isinstance(value, Box):
        value.name = value.name or name
        var = value.state if isinstance(value, Array) or value.cls is list else None
    if isinstance(var, Var):
        var.name = var.name or name


def is_none(x: Template) -> bool:
    return isinstance(x, Const) and x.value is None


def is_pack(x: Template, cls: type) -> TypeGuard[Pack]:
    return isinstance(x, Pack) and x.cls is cls


def is_owned(x: Value) -> bool:
    """Whether it is one of the arrays in a list of `Pool.arrays`."""
    return isinstance(x, View) and isinstance(x.base, Array) and isinstance(x.base.state.type, Seq)


def list_of(items: Iterable[Value]) -> Box:
    return Box(Pack(list, tuple(items)), list)


def entries(state: Pack) -> dict[Any, Value]:
    """The inverse of `table`."""
    return {key.value: value for key, value in zip(state.items[::2], state.items[1::2])}


def table(items: Mapping[Any, Value]) -> Pack:
    """The state of a dict or an object."""
    return Pack(dict, tuple(part for key, value in items.items() for part in (Const(key), value)))


def lift(value: object) -> Value:
    """A compile-time constant as a value."""
    if isinstance(value, tuple):
        return Pack(type(value), tuple(map(lift, value)))
    if isinstance(value, (slice, range)):
        return Pack(type(value), (Const(value.start), Const(value.stop), Const(value.step)))
    if type(value) is list:
        return list_of(map(lift, value))
    if type(value) is dict:
        return Box(table({key: lift(item) for key, item in value.items()}), dict)
    return Const(value)
