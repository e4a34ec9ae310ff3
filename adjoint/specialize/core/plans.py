"""Chooses which objects and containers exist at run time, rather than only while compiling.

A box is cheapest, since it leaves only its numbers behind. But whether one will do shows long after it is made: when
an object in a long list is assigned to, say. The specialiser then *wishes* for another form, and starts again with a
*plan* that has all its wishes so far. So an object has one form from birth, and its identity is never in doubt.
"""

from __future__ import annotations

import enum
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import TypeAlias

from adjoint.errors import Position
from adjoint.ir.nodes import Var
from adjoint.runtime import trees
from adjoint.runtime.census import Attribute
from adjoint.specialize.core.values import Box, External, Kind, Pool, Value, entries, is_pack


class Form(enum.Enum):
    POOLED = "the objects of a class are in a pool"
    OPTIONAL = "an attribute of those may be missing"
    RECORDS = "the dicts with certain keys are in a pool"
    LISTS = "the lists that one expression makes are in a pool"
    KEYED = "the dicts that one expression makes have keys that are known only at run time"
    PEELED = "a loop's first iteration stands before it"
    SHRINKING = "those dicts lose keys"
    WRITTEN = "the arrays in an attribute of a pool's objects are written to"
    NUMBERED = "every object of a class that exists before the call is in a pool"


Wish: TypeAlias = tuple[Form, object]


class Replan(Exception):
    def __init__(self, wishes: set[Wish]) -> None:
        self.wishes = wishes


@dataclass
class Survey:
    """What is read of the objects that exist before the call and are in pools. See `runtime/census.py`."""

    var: Var = field(default_factory=lambda: Var(name="census"))
    roots: dict[External, None] = field(default_factory=dict)
    links: list[Attribute] = field(default_factory=list)
    forms: dict[Attribute, object] = field(default_factory=dict)
    columns: dict[Attribute, Value] = field(default_factory=dict)
    """Each attribute's list, as it is at first."""
    changed: set[type] = field(default_factory=set)
    """The classes whose objects are changed, and so must not be known by other means too."""
    deferred: dict[Attribute, None] = field(default_factory=dict)
    """The attributes that the real objects get only when the function ends."""


@dataclass
class Plan:
    wishes: frozenset[Wish] = frozenset()
    may_grow: bool = False
    pools: dict[Hashable, Pool] = field(default_factory=dict)
    tags: dict[Kind, int] = field(default_factory=dict)
    texts: Var | None = None
    """The table that gives each text a number."""
    owners: set[Var] = field(default_factory=set)
    """The first version of each list in `Pool.arrays`."""
    survey: Survey = field(default_factory=Survey)
    is_bold: bool = False
    """Whether a list from outside has been made columns, although its items could have had variables."""
    may_split_inputs: bool = False

    def has(self, form: Form, subject: object) -> bool:
        return (form, subject) in self.wishes

    def optional_attributes(self, cls: type) -> list[str]:
        pairs = (subject for form, subject in self.wishes if form is Form.OPTIONAL)
        return sorted(pair[1] for pair in pairs if isinstance(pair, tuple) and pair[0] is cls)

    def tag(self, kind: Kind) -> int:
        return self.tags.setdefault(kind, len(self.tags))


def site_of(where: Position | None) -> Hashable:
    return where and tuple((call.file, call.line, call.span) for call in where.chain())


def pooling(box: Box) -> list[Wish]:
    """What would let a box change while it has several names."""
    if box.cls is list:
        return [(Form.LISTS, site_of(box.origin))] if box.origin else []
    if box.cls is dict:
        return [(Form.RECORDS, tuple(entries(box.state)))] if is_pack(box.state, dict) else []
    return [(Form.POOLED, box.cls)] if box.cls is not None and trees.is_record_class(box.cls) else []
