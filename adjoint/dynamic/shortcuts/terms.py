"""The tree of an expression that only reads and computes."""

from __future__ import annotations

import types
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from adjoint.frontend.callees import Callee
from adjoint.ops.registry import Primitive, record_of


@dataclass(frozen=True)
class Argument:
    """Of the shortcut."""

    position: int


@dataclass(frozen=True)
class Literal:
    text: str


@dataclass(frozen=True)
class Attribute:
    owner: Term
    name: str


@dataclass(frozen=True)
class Item:
    owner: Term
    index: Term | tuple[Term, ...]


@dataclass(frozen=True)
class Call:
    function: Callee
    operands: tuple[Term, ...]
    callee: Argument | None = None
    """What must be this function, if a variable names it."""


Term: TypeAlias = Argument | Literal | Attribute | Item | Call


def is_elementwise(f: object, count: int) -> bool:
    """Whether a call with this many operands can be a term."""
    if type(f) not in (types.BuiltinFunctionType, np.ufunc):
        return False
    rule, site = (record := record_of(f)).rule, record.tie
    if not isinstance(rule, Primitive) or (site is not None and site.steers):
        return False
    return 0 < count <= len(rule.partials) and all(rule.partials[:count]) and rule.accepts([0] * count, {})


def arithmetic_in(term: Term) -> Iterator[Term]:
    """It and the operands of its calls, in the order in which they are evaluated."""
    for operand in term.operands if isinstance(term, Call) else ():
        yield from arithmetic_in(operand)
    yield term


def leaves_of(term: Term) -> list[Term]:
    """The distinct numbers that it computes with, any of which may be active."""
    return [*dict.fromkeys(x for x in arithmetic_in(term) if not isinstance(x, (Call, Literal)))]
