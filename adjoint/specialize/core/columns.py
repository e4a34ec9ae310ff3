"""Templates for lists of unknown length that hold more than numbers.

Such a list is split into lists of numbers. Tuples and records become one *column* per field. Lists inside a
list become *rows*: one column of all their items, and where in it each starts and stops.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import TypeGuard

from adjoint.ir.nodes import Const, Pack, Var
from adjoint.ir.types import INT, Number, Seq, Type, join
from adjoint.specialize.core.values import (
    CONFLICT,
    Box,
    Columns,
    Held,
    Layout,
    Phi,
    Rows,
    Template,
    Value,
    entries,
)


def is_split(state: Template) -> TypeGuard[Pack]:
    return isinstance(state, Pack) and state.cls in (Columns, Rows)


def is_list_state(state: Template) -> bool:
    if isinstance(state, Pack):
        return state.cls in (list, Columns, Rows)
    return isinstance(state, (Var, Phi)) and isinstance(state.type, Seq)


def is_empty(state: Template) -> bool:
    """Whether it is a list that nothing has been put in, on any path."""
    return isinstance(state, (Var, Phi)) and isinstance(state.type, Seq) and state.type.item is None


def fields_of(item: Template) -> tuple[Layout, tuple[Value, ...]] | None:
    if isinstance(item, Pack) and issubclass(item.cls, tuple) and item.items:
        return Layout(item.cls, tuple(range(len(item.items)))), item.items
    if isinstance(item, (Box, Held)) and item.cls not in (None, list) and isinstance(item.state, Pack):
        fields = entries(item.state)
        return (Layout(item.cls, tuple(fields)), tuple(fields.values())) if fields else None
    return None


def column_for(item: Template) -> Template:
    """The template for a list of such held values."""
    if isinstance(item, Held) and item.cls is list:
        return _whole(Rows, Phi(Seq(INT)), Phi(Seq(INT)), column_of(item.state))
    if found := fields_of(item):
        return _whole(Columns, Const(found[0]), *map(column_for, found[1]))
    typ = getattr(item.state if isinstance(item, Held) else item, "type", None)
    return Phi(Seq(typ)) if isinstance(typ, Number) else CONFLICT


def column_of(state: Template) -> Template:
    """The template for a held list, whatever its length."""
    if is_split(state):
        parts = [part if isinstance(part, Const) else column_of(part) for part in state.items]
        return state if all(a is b for a, b in zip(parts, state.items)) else _whole(state.cls, *parts)
    if isinstance(state, Pack):
        empty: Template = Phi(Seq(None))
        return functools.reduce(join_columns, map(column_for, state.items), empty)
    return Phi(state.type) if isinstance(state, Var) else state


def join_columns(a: Template, b: Template, forget: Callable[[Type], Type] = lambda typ: typ) -> Template:
    """A template that covers both. It is `a` itself if that already does."""
    if a is CONFLICT or b is CONFLICT:
        return CONFLICT
    if is_empty(a) != is_empty(b):
        return join_columns(b, b, forget) if is_empty(a) else join_columns(a, a, forget)
    if isinstance(a, Phi) and isinstance(b, Phi):
        typ = forget(join(a.type, b.type) or a.type)
        return a if typ == a.type else Phi(typ)
    if isinstance(a, Const):
        return a if isinstance(b, Const) and a.value == b.value else CONFLICT
    if not (is_split(a) and is_split(b) and a.cls is b.cls and len(a.items) == len(b.items)):
        return CONFLICT
    parts = [join_columns(x, y, forget) for x, y in zip(a.items, b.items)]
    return a if all(x is y for x, y in zip(parts, a.items)) else _whole(a.cls, *parts)


def _whole(cls: type, *parts: Template) -> Template:
    return CONFLICT if any(part is CONFLICT for part in parts) else Pack(cls, parts)


def boxes_in(x: Template) -> Iterator[Box]:
    """The lists, dicts and objects inside a held value."""
    if isinstance(x, Held) and x.cls is not None:
        yield from [x.box] if isinstance(x.box, Box) else []
        yield from boxes_in(x.state)
    elif isinstance(x, Pack):
        for item in x.items:
            yield from boxes_in(item)


def column_names(template: Pack, name: str | None) -> list[str | None]:
    keys = ["starts", "stops", "items"] if template.cls is Rows else ["", *template.items[0].value.keys]
    return [
        name and (f"{name}_{key}" if f"_{key}".isascii() and f"_{key}".isidentifier() else name)
        for key in keys
    ]
