"""Branches on what only the running program knows of a value: whether it is None, or which class it has."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

from adjoint.ir.nodes import NONE, Atom, Const
from adjoint.ir.types import BOOL
from adjoint.specialize.core.regions import emit_branch
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.texts import text_of
from adjoint.specialize.core.values import (
    UNBOUND,
    Box,
    Choice,
    Kind,
    Nullable,
    Place,
    Pool,
    Ref,
    Shared,
    Value,
    is_pack,
)


def is_undecided(x: Value) -> bool:
    return isinstance(x, Choice) or is_pack(x, Nullable)


def has_tag(s: Specialiser, tag: Atom, kind: Kind, compare: Callable[..., bool] = operator.eq) -> Atom:
    if isinstance(tag, Const):
        return Const(compare(tag.value, s.plan.tag(kind)))
    return s.emit(compare, [tag, Const(s.plan.tag(kind))], BOOL, generated=True)


def member(s: Specialiser, kind: Kind, index: Atom) -> Value:
    """Of a kind that needs no column of the list's own."""
    if isinstance(kind, Pool):
        return Ref(kind, index)
    assert kind is not Place.COLUMN
    return kind.value if isinstance(kind, Shared) else text_of(s, index)


def by_kind(s: Specialiser, kinds: Sequence[Kind], tag: Atom, action: Callable[[Kind], Value]) -> Value:
    """What the action gives for the kind that has this tag. It is `CONFLICT` if those cannot be merged."""
    if len(kinds) == 1:
        return action(kinds[0])
    result = Box(UNBOUND)
    emit_branch(
        s,
        has_tag(s, tag, kinds[0]),
        lambda: s.put(result, action(kinds[0])),
        lambda: s.put(result, by_kind(s, kinds[1:], tag, action)),
    )
    return result.state


def decide(s: Specialiser, x: Value, action: Callable[[Value], Value]) -> Value:
    """What the action gives for whichever value x turns out to be."""
    if isinstance(x, Choice):
        return by_kind(s, x.kinds, x.tag, lambda kind: action(member(s, kind, x.index)))
    if not is_pack(x, Nullable):
        return action(x)
    (is_set, value), result = x.items, Box(UNBOUND)
    emit_branch(
        s, is_set, lambda: s.put(result, decide(s, value, action)), lambda: s.put(result, action(NONE))
    )
    return result.state
