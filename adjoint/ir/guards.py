"""A guard: what compiled code assumes of its arguments, and of whatever else exists before the call.

It is a list of steps. A `Read` follows an access path one step further, and a `Check` tests what has been read.
Their order matters: a value's type is checked before its parts are read.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from types import CodeType
from typing import TypeAlias

import numpy as np

from adjoint.ir.nodes import Atom
from adjoint.ir.polynomials import Call, Poly, Symbol, evaluate
from adjoint.runtime.arrays import overlaps_itself

# Access paths


@dataclass(frozen=True)
class Argument:
    position: int
    """The function itself is 0. The keywords' values come last."""


@dataclass(frozen=True, eq=False)
class Constant:
    value: object


@dataclass(frozen=True, eq=False)
class Read:
    """An attribute or an item. If it is missing, the call does not fit."""

    owner: Source
    key: Hashable
    is_attribute: bool

    def term(self) -> Apply:
        return Apply(getattr if self.is_attribute else operator.getitem, self.owner, Constant(self.key))


@dataclass(frozen=True, eq=False)
class Computed(Read):
    """The result of a call that only looks something up. Its owner is the function."""

    args: tuple[Source, ...]

    def term(self) -> Apply:
        return Apply(self.owner.value, *self.args)  # type: ignore[union-attr,arg-type]


Source: TypeAlias = Argument | Constant | Read

# What a check computes from them


@dataclass(frozen=True, init=False)
class Apply:
    function: Callable[..., object]
    args: tuple[Term, ...]

    def __init__(self, function: Callable[..., object], *args: Term) -> None:
        vars(self).update(function=function, args=args)


@dataclass(frozen=True)
class Activity:
    """Whether a value depends on what is differentiated. Only a call that general code makes can tell."""

    of: Term


Term: TypeAlias = Source | Apply | Activity | Poly | int
"""The symbols of a polynomial are `Given`."""


class Given(Symbol):
    """A length or an integer that exists before the call. `value` is what it is in the call at hand."""

    def __init__(self, term: Term, value: int) -> None:
        super().__init__()
        self.term, self.value = term, value


def present_value(integer: Poly) -> int:
    return evaluate(integer, operator.attrgetter("value"))


def both(a: object, b: object) -> object:
    return a and b


def either(a: object, b: object) -> object:
    return a or b


def list_of(*items: object) -> list[object]:
    return [*items]


def attribute(x: Term, name: str) -> Apply:
    return Apply(getattr, x, Constant(name))


def expanded(integer: Poly) -> Term:
    """A polynomial as arithmetic that never raises. If a divisor is zero, the function is left to find that."""
    total: Term | None = None
    for symbols, factor in integer.terms.items():
        scale = factor if total is None else abs(factor)
        term, *rest = [scale] * (factor != 1 or not symbols) + [x for s in symbols for x in _factors(s)]
        for x in rest:
            term = Apply(operator.mul, term, x)
        total = term if total is None else Apply(operator.add if factor > 0 else operator.sub, total, term)
    return 0 if total is None else total


def _factors(symbol: Given | Call) -> list[Term]:
    if isinstance(symbol, Given):
        return [symbol.term]
    args = [*map(expanded, symbol.args)]
    if symbol.fn is operator.floordiv and not symbol.args[1].constant:
        args[1] = Apply(either, args[1], 1)
    return args if symbol.fn is operator.mul else [Apply(symbol.fn, *args)]


def sources_in(term: Term) -> Iterator[Source]:
    if isinstance(term, Poly):
        yield from sources_in(expanded(term))
    elif isinstance(term, Activity):
        yield from sources_in(term.of)
    elif isinstance(term, Apply):
        for arg in term.args:
            yield from sources_in(arg)
    elif not isinstance(term, int):
        yield term


# Checks. The first three can state any condition, and `about` names its subject where the term would tell a user
# nothing. The others have messages of their own.


@dataclass(frozen=True, eq=False)
class Same:
    subject: Term
    value: object
    about: str = ""

    def condition(self) -> Term:
        return Apply(operator.is_, self.subject, Constant(self.value))


@dataclass(frozen=True, eq=False)
class Equal:
    subject: Term
    value: object
    about: str = ""

    def condition(self) -> Term:
        if type(self.value) is int and self.value.bit_length() <= 64:
            return Apply(operator.eq, self.subject, self.value)
        return Apply(operator.eq, self.subject, Constant(self.value))


@dataclass(frozen=True, eq=False)
class Holds:
    subject: Term
    truth: bool
    about: str = ""

    def condition(self) -> Term:
        return self.subject if self.truth else Apply(operator.not_, self.subject)


@dataclass(frozen=True, eq=False)
class HasType:
    subject: Source
    cls: type

    def condition(self) -> Term:
        return Apply(operator.is_, Apply(type, self.subject), Constant(self.cls))


@dataclass(frozen=True, eq=False)
class IsArray:
    subject: Source
    dtype: np.dtype[np.generic]
    rank: int

    def condition(self) -> Term:
        is_array = HasType(self.subject, np.ndarray).condition()
        dtype = Equal(attribute(self.subject, "dtype"), self.dtype).condition()
        rank = Equal(attribute(self.subject, "ndim"), self.rank).condition()
        return Apply(both, Apply(both, is_array, dtype), rank)


@dataclass(frozen=True, eq=False)
class HasItemsOf:
    """A list has at least one item, and all are of this class."""

    subject: Source
    cls: type

    def condition(self) -> Term:
        return Equal(Apply(set, Apply(map, Constant(type), self.subject)), {self.cls}).condition()


@dataclass(frozen=True, eq=False)
class HasCode:
    """A Python function has this code and these globals. Its cells and defaults may be any."""

    subject: Source
    code: CodeType
    scope: dict[str, object]

    def condition(self) -> Term:
        code = Same(attribute(self.subject, "__code__"), self.code).condition()
        return Apply(both, code, Same(attribute(self.subject, "__globals__"), self.scope).condition())


@dataclass(frozen=True, eq=False)
class IsWritable:
    """An array may be written to, and no two of its elements share memory."""

    subject: Source

    def condition(self) -> Term:
        flag = attribute(attribute(self.subject, "flags"), "writeable")
        return Apply(both, flag, Apply(operator.not_, Apply(overlaps_itself, self.subject)))


@dataclass(frozen=True, eq=False)
class SharesMemory:
    """Whether an array that is written to shares memory with another."""

    subject: Source
    other: Source
    truth: bool

    def condition(self) -> Term:
        return Holds(Apply(np.shares_memory, self.subject, self.other), self.truth).condition()


Check: TypeAlias = Same | Equal | Holds | HasType | IsArray | HasItemsOf | HasCode | IsWritable | SharesMemory


@dataclass
class Guard:
    steps: list[Read | Check] = field(default_factory=list)
    sizes: dict[Symbol | Atom, Given] = field(default_factory=dict)
    """The integers that checks may use: by their symbol, or by the variable of a list for its length."""

    def read(self, owner: Source, key: Hashable, is_attribute: bool) -> Read:
        self.steps.append(found := Read(owner, key, is_attribute))
        return found

    def compute(self, function: Callable[..., object], *args: Source) -> Read:
        self.steps.append(found := Computed(Constant(function), None, False, args))
        return found

    def require(self, check: Check) -> None:
        self.steps.append(check)
