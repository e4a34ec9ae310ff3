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
from adjoint.specialize.core.values import Box, Kind, Pool, entries, is_pack


class Form(enum.Enum):
    POOLED = "the objects of a class are in a pool"
    OPTIONAL = "an attribute of those may be missing"
    RECORDS = "the dicts with certain keys are in a pool"
    LISTS = "the lists that one expression makes are in a pool"
    KEYED = "the dicts that one expression makes have keys that are known only at run time"
    SHRINKING = "those dicts lose keys"


Wish: TypeAlias = tuple[Form, Hashable]


class Replan(Exception):
    def __init__(self, wishes: set[Wish]) -> None:
        self.wishes = wishes


@dataclass
class Plan:
    wishes: frozenset[Wish] = frozenset()
    may_grow: bool = False
    pools: dict[Hashable, Pool] = field(default_factory=dict)
    tags: dict[Kind, int] = field(default_factory=dict)
    texts: Var | None = None
    """The table that gives each text a number."""

    def has(self, form: Form, subject: Hashable) -> bool:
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
    return [] if box.cls is None else [(Form.POOLED, box.cls)]
