"""Operands, statements and functions."""

from __future__ import annotations

import builtins
import enum
import keyword
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

from adjoint.errors import Position
from adjoint.ir.polynomials import Poly
from adjoint.ir.types import INT, UNKNOWN, Number, Other, Type, type_of_value


@dataclass(eq=False, slots=True)
class Var:
    """A value that is bound once. `name` is only a hint to the printer."""

    type: Type = UNKNOWN
    name: str | None = None
    is_derivative: bool = False
    """It is a seed, or carries a derivative through a branch or a loop."""
    is_steady: bool = False
    """A pass has relied on its being the same whenever one call computes it."""


@dataclass(eq=False, slots=True)
class Const:
    value: Any

    @property
    def type(self) -> Type:
        if type(self.value) is int and self.value >= 0:
            return Number(INT.scalars, size=self.value)
        return type_of_value(self.value)


@dataclass(eq=False, slots=True)
class Pack:
    """A tuple, list, slice or dict written out in place. It does no work, so it needs no name.

    A dict's items alternate keys and values.
    """

    cls: builtins.type
    items: tuple[Any, ...]

    @property
    def type(self) -> Type:
        return Other(self.cls, any(item.type.maybe_active for item in self.items))


Atom: TypeAlias = Var | Const | Pack
NONE, TRUE, FALSE = Const(None), Const(True), Const(False)
WHOLE = Pack(slice, (NONE, NONE, NONE))


def is_name(text: Any) -> bool:
    """Whether a user's text can stand as a variable or an attribute in generated code."""
    if not (isinstance(text, str) and text.isidentifier()):
        return False
    return not keyword.iskeyword(text) and unicodedata.is_normalized("NFKC", text)


def pack(*items: Any) -> Pack:
    return Pack(tuple, items)


def pack_items(x: object) -> tuple[Any, ...]:
    """The items of what is a `Pack` by construction."""
    assert isinstance(x, Pack)
    return x.items


class Effect(enum.Enum):
    PURE = "computes a new value, in memory of its own"
    VIEW = "reads its operands, and may return their memory"
    WRITE = "overwrites its first operand, and returns it as its first result"
    OPAQUE = "does something observable, so it stays where it is"


@dataclass(eq=False, slots=True)
class Op:
    results: list[Var]
    fn: Any
    """The callable that it applies: a library function, or one of `ir.ops`."""
    args: list[Atom]
    kwargs: dict[str, Atom] = field(default_factory=dict)
    effect: Effect = Effect.PURE
    where: Position | None = None
    generated: bool = False
    """Written by a transform rather than by the user."""
    exact: bool = False
    """A product whose zeros a rule relies on, so it is never given a cheaper spelling."""
    nonzero_divisor: bool = False
    """Of a division or a power: it is known not to divide by a Python zero."""
    unique_indices: bool = False
    """Of a write: its indices are known never to repeat."""
    loops: int = 0
    """How many nested loops it does all the iterations of at once. Its values then have an axis for those."""
    lanes: Poly | None = None
    """About how many iterations those are at most, in terms of what the guard reads."""
    apart: tuple[tuple[object, bool], ...] = ()
    """The subscripts that a pass has relied on its not meeting. See `note_apart`."""
    is_libm: bool = False
    """A ufunc that stands for a function of `math`, only so as not to raise."""
    may_be_caught: bool = False
    """Of a `raise`: a handler may carry on from it."""
    gate: Callable[[], bool] | None = None
    """Of output: it is made only if this says so. The text does not show that."""


def note_apart(first: Op, second: Op) -> None:
    """Records that two subscripts were proved to share no element, so that strict code can check it."""
    key = object()
    first.apart += ((key, False),)
    second.apart += ((key, True),)


@dataclass(eq=False, slots=True)
class Block:
    stmts: list[Stmt] = field(default_factory=list)
    outs: list[Atom] = field(default_factory=list)
    counters: tuple[tuple[Callable[[int], None], Poly], ...] = ()
    """Of a finished loop or callee: what to call as the body starts, and with what. The text does not show them."""


@dataclass(eq=False, slots=True)
class If:
    results: list[Var]
    cond: Atom
    then: Block
    orelse: Block
    where: Position | None = None


class Watch(NamedTuple):
    """A call that a loop makes now and then. The text does not show it."""

    look: Callable[..., int]
    """It takes the count of iterations and what is shown, and gives the count after which to look again."""
    first: int
    shown: tuple[Var, ...] = ()
    """Besides the loop's tapes."""


@dataclass(eq=False, slots=True)
class Loop:
    """`params` start as `inits`, take the body's outs after each iteration, and end as `results`.

    It runs `for item in over`, where `over` may be a `Pack` of class `range`; or while the one out of
    `test` is true; or for ever. It also ends after an iteration in which `stop` is true.
    """

    results: list[Var]
    params: list[Var]
    inits: list[Atom]
    body: Block
    item: Var | None = None
    over: Atom | None = None
    backwards: bool = False
    test: Block | None = None
    stop: Atom | None = None
    where: Position | None = None
    watch: Watch | None = None

    def carry(self, param: Var, init: Atom, out: Atom) -> Var:
        """Gives it one more variable. Returns the result."""
        self.params.append(param)
        self.inits.append(init)
        self.body.outs.append(out)
        self.results.append(replace(param))
        return self.results[-1]


@dataclass(eq=False, slots=True)
class Handler:
    matches: Block
    """Its one out is the class to catch."""
    error: Var
    body: Block


@dataclass(eq=False, slots=True)
class Try:
    """Exists only where variables are slots, so it has no results."""

    body: Block
    handlers: list[Handler]
    orelse: Block
    final: Block
    where: Position | None = None
    results: list[Var] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class With:
    """Like `Try`, it has no results."""

    manager: Atom
    entered: Var
    body: Block
    where: Position | None = None
    results: list[Var] = field(default_factory=list)


Stmt: TypeAlias = Op | If | Loop | Try | With


class Remark(NamedTuple):
    """Something that a pass has decided about a line, for `explain` and the head of the module."""

    where: Position | None
    topic: str
    """One of "native", "python" (a loop that is not native), "batch" and "memory"."""
    text: str


@dataclass(eq=False, slots=True)
class Function:
    """The body's out, if it has one, is the return value."""

    name: str
    params: list[Var]
    body: Block
    commented: bool = False
    """Whether to print each source line above the statements that came of it."""
    decorator: Any = None
    nests_calls: bool = False
    """Whether to fold calls with effects into expressions too, where that keeps their order."""
    released: set[Var] = field(default_factory=set)
    """The variables whose names are deleted after their last use."""
    is_pullback: bool = False
    """Whether it is a pullback or a part of one, which a traceback says."""
    is_formula: bool = False
    """Whether it is scalar code that a loop elsewhere calls, and whose results may be Python's floats."""
    sources: list[frozenset[int]] | None = None
    """Of a callee: for each result, the positions of the parameters that it may vary with."""


def blocks_of(stmt: Stmt) -> list[Block]:
    if isinstance(stmt, Op):
        return []
    if isinstance(stmt, If):
        return [stmt.then, stmt.orelse]
    if isinstance(stmt, Loop):
        return [stmt.test, stmt.body] if stmt.test else [stmt.body]
    if isinstance(stmt, With):
        return [stmt.body]
    return [stmt.body, *(b for h in stmt.handlers for b in (h.matches, h.body)), stmt.orelse, stmt.final]


def operands_of(stmt: Stmt) -> list[Atom]:
    """What a statement reads on entry, before any of its blocks runs."""
    if isinstance(stmt, Op):
        return [*stmt.args, *stmt.kwargs.values()] if stmt.kwargs else stmt.args
    if isinstance(stmt, If):
        return [stmt.cond]
    if isinstance(stmt, Loop):
        return stmt.inits if stmt.over is None else [stmt.over, *stmt.inits]
    return [stmt.manager] if isinstance(stmt, With) else []


def exits_of(stmt: Stmt | None, block: Block) -> list[Atom]:
    """What is read at the end of one of a statement's blocks."""
    if isinstance(stmt, Loop) and block is stmt.body and stmt.stop is not None:
        return [*block.outs, stmt.stop]
    return block.outs


def bound_inside(stmt: Stmt) -> list[Var]:
    """The variables that a region binds for its own blocks."""
    if isinstance(stmt, Loop):
        return [stmt.item, *stmt.params] if stmt.item else stmt.params
    if isinstance(stmt, With):
        return [stmt.entered]
    return [h.error for h in stmt.handlers] if isinstance(stmt, Try) else []


# Compiling spends much of its time in what follows, where `type(x) is` is much quicker than `isinstance`.


def variables(atoms: Iterable[Atom]) -> list[Var]:
    found = []
    for atom in atoms:
        if type(atom) is Var:
            found.append(atom)
        elif type(atom) is Pack:
            found += variables(atom.items)
    return found


def walk(block: Block) -> Iterator[Stmt]:
    """Every statement at any depth, in source order."""
    for stmt in block.stmts:
        yield stmt
        if type(stmt) is not Op:
            for inner in blocks_of(stmt):
                yield from walk(inner)


def uses(block: Block) -> list[Var]:
    """Every read of a variable at any depth."""
    atoms: list[Atom] = []
    for stmt in walk(block):
        atoms += operands_of(stmt)
        if type(stmt) is not Op:
            for inner in blocks_of(stmt):
                atoms += exits_of(stmt, inner)
    return variables(atoms + block.outs)


def definitions(block: Block) -> list[Var]:
    found = []
    for stmt in walk(block):
        found += stmt.results
        if type(stmt) is not Op:
            found += bound_inside(stmt)
    return found


def free_variables(block: Block) -> list[Var]:
    bound = set(definitions(block))
    return [var for var in dict.fromkeys(uses(block)) if var not in bound]


def map_atom(atom: Atom, change: Callable[[Var], Atom]) -> Atom:
    if type(atom) is Var:
        return change(atom)
    if type(atom) is Pack:
        return Pack(atom.cls, tuple([map_atom(item, change) for item in atom.items]))
    return atom


def map_operands(stmt: Stmt, change: Callable[[Var], Atom]) -> None:
    if isinstance(stmt, Op):
        stmt.args = [map_atom(arg, change) for arg in stmt.args]
        if stmt.kwargs:
            stmt.kwargs = {key: map_atom(arg, change) for key, arg in stmt.kwargs.items()}
    elif isinstance(stmt, If):
        stmt.cond = map_atom(stmt.cond, change)
    elif isinstance(stmt, Loop):
        stmt.inits = [map_atom(init, change) for init in stmt.inits]
        stmt.over = stmt.over and map_atom(stmt.over, change)
    elif isinstance(stmt, With):
        stmt.manager = map_atom(stmt.manager, change)


def map_exits(stmt: Stmt | None, block: Block, change: Callable[[Var], Atom]) -> None:
    block.outs = [map_atom(out, change) for out in block.outs]
    if isinstance(stmt, Loop) and block is stmt.body and stmt.stop is not None:
        stmt.stop = map_atom(stmt.stop, change)


def substitute(block: Block, replacements: dict[Var, Atom]) -> None:
    """Replaces reads, at any depth."""

    def change(var: Var) -> Atom:
        return replacements.get(var, var)

    if not replacements:
        return
    for stmt in walk(block):
        map_operands(stmt, change)
        for inner in blocks_of(stmt):
            map_exits(stmt, inner, change)
    map_exits(None, block, change)


def remove_statements(block: Block, is_unwanted: Callable[[Stmt], bool]) -> None:
    """At any depth."""
    block.stmts = [stmt for stmt in block.stmts if not is_unwanted(stmt)]
    for stmt in block.stmts:
        for inner in blocks_of(stmt):
            remove_statements(inner, is_unwanted)


def is_tape(atom: Atom) -> bool:
    return getattr(atom.type, "is_tape", False)


def is_static(atom: Any) -> bool:
    return isinstance(atom, Const) or (isinstance(atom, Pack) and all(map(is_static, atom.items)))


def build(cls: type, items: list[Any]) -> Any:
    """The object that a `Pack` of this class stands for."""
    if cls is dict:
        return dict(zip(items[::2], items[1::2]))
    return cls(items) if cls in (tuple, list) else cls(*items)


def static_value(atom: Any) -> Any:
    return atom.value if isinstance(atom, Const) else build(atom.cls, [static_value(i) for i in atom.items])
