"""Templates for lists of unknown length that hold more than numbers.

Such a list is split into lists of numbers. Tuples and records become one *column* per field. Lists inside a
list become *rows*: one column of all their items, and where in it each starts and stops. Objects in pools, texts, and
whatever is not alike make a *mixed* list, which holds a tag and a position for each item.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import TypeGuard

from adjoint.ir.nodes import NONE, Const, Pack, Var
from adjoint.ir.types import INT, Number, Other, Seq, Type, join
from adjoint.runtime.tables import MOST_KINDS
from adjoint.specialize.core.values import (
    CONFLICT,
    UNBOUND,
    Box,
    Choice,
    Closure,
    Columns,
    External,
    Held,
    Kind,
    Layout,
    Mixed,
    Nullable,
    Partial,
    Phi,
    Place,
    Ref,
    Rows,
    Shared,
    Template,
    Value,
    entries,
    is_pack,
)


def is_split(state: Template) -> TypeGuard[Pack]:
    return isinstance(state, Pack) and state.cls in (Columns, Rows, Mixed)


def is_list_state(state: Template) -> bool:
    if isinstance(state, Pack):
        return state.cls in (list, Columns, Rows, Mixed)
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


def kind_of(item: Template) -> Kind:
    """Where a mixed list would keep a value, held or not."""
    if isinstance(item, Ref) or is_pack(item, Ref):
        return item.pool if isinstance(item, Ref) else item.items[0].value
    if isinstance(item, Shared):
        return item
    if isinstance(item, (Closure, Partial)) and _is_lasting(item):
        return Shared(item)
    if isinstance(item, (Var, Const, Phi)) and item.type == Other(str):
        return Place.TEXTS
    is_constant = isinstance(item, Const) and not isinstance(item.type, Number)
    if isinstance(item, (Const, External)) and not isinstance(item.value, (list, tuple, dict)):
        return Shared(item) if is_constant or isinstance(item, External) else Place.COLUMN
    return Place.COLUMN


def _is_lasting(x: Value) -> bool:
    if isinstance(x, Partial):
        return len(x.args) == 1 and not x.kwargs and all(map(_is_lasting, (x.function, *x.args)))
    return x.is_lasting if isinstance(x, (Box, Closure)) else isinstance(x, (Const, External))


def _mixed(kinds: tuple[Kind, ...], column: Template) -> Template:
    if len(kinds) > MOST_KINDS:
        return CONFLICT
    return _whole(Mixed, Const(kinds), Phi(Seq(INT)), Phi(Seq(INT)), column)


def column_for(item: Template) -> Template:
    """The template for a list of such held values."""
    if is_pack(item, Nullable):
        nones = column_for(NONE)
        return nones if item.items[1] is UNBOUND else join_columns(nones, column_for(item.items[1]))
    if is_pack(item, Choice):
        return _mixed(item.items[0].value, Phi(Seq(None)))
    if (kind := kind_of(item)) is not Place.COLUMN:
        return _mixed((kind,), Phi(Seq(None)))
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
    if is_pack(a, Mixed) or is_pack(b, Mixed):
        (kinds, column), (others, other) = (
            (x.items[0].value, x.items[3]) if is_pack(x, Mixed) else ((Place.COLUMN,), x) for x in (a, b)
        )
        joined = _mixed(tuple(dict.fromkeys(kinds + others)), join_columns(column, other, forget))
        return a if is_pack(a, Mixed) and is_pack(joined, Mixed) and _is_as_wide(a, joined) else joined
    if isinstance(a, Const):
        return a if isinstance(b, Const) and a.value == b.value else CONFLICT
    if not (is_split(a) and is_split(b) and a.cls is b.cls and len(a.items) == len(b.items)):
        return CONFLICT
    parts = [join_columns(x, y, forget) for x, y in zip(a.items, b.items)]
    return a if all(x is y for x, y in zip(parts, a.items)) else _whole(a.cls, *parts)


def _is_as_wide(a: Pack, b: Pack) -> bool:
    """Of two templates for mixed lists, of which the second covers the first."""
    has_any_integers = all(part.type == Seq(INT) for part in a.items[1:3])
    return has_any_integers and a.items[0].value == b.items[0].value and a.items[3] is b.items[3]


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
    if template.cls is Mixed:
        return [None, name, name and f"{name}_tags", name and f"{name}_items"]
    keys = ["starts", "stops", "items"] if template.cls is Rows else ["", *template.items[0].value.keys]
    return [
        name and (f"{name}_{key}" if f"_{key}".isascii() and f"_{key}".isidentifier() else name)
        for key in keys
    ]
