"""Reads lists whose length, or whose index, only the running program knows. `core/columns` says how they are held."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import NoReturn

from adjoint.ir.nodes import NONE, Atom, Const, Pack, Var, pack_items
from adjoint.specialize import prelude
from adjoint.specialize.core.choices import by_kind, has_tag, member
from adjoint.specialize.core.columns import boxes_in, column_of, is_empty, is_split
from adjoint.specialize.core.opening import read_state
from adjoint.specialize.core.plans import pooling
from adjoint.specialize.core.regions import hold, incoming_atoms
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import (
    CONFLICT,
    Array,
    Box,
    Choice,
    Columns,
    Kind,
    Mixed,
    Nullable,
    Place,
    Row,
    Rows,
    Shared,
    Template,
    Value,
    is_pack,
    table,
)
from adjoint.specialize.data.operands import as_atom, as_seq, call_prelude, loop_arithmetic

UNLIKE = "a list of unknown length holds unlike things"


def descend(state: Value, depth: int) -> Value:
    """The column that holds all the items of the lists nested this deep."""
    if depth and is_pack(state, Mixed):
        return descend(state.items[3], depth)
    return descend(pack_items(state)[2], depth - 1) if depth else state


def has_rows(state: Value) -> bool:
    """Whether a `Row` may refer to it, so that its items must stay where they are."""
    return is_pack(state, Rows) or (is_pack(state, Mixed) and has_rows(state.items[3]))


def blank_columns(s: Specialiser, template: Template, empty: Callable[[], Atom]) -> Value:
    """A state of this form, each of whose columns is what `empty()` gives."""
    if template is CONFLICT:
        s.give_up(UNLIKE)
    if is_split(template):
        return Pack(template.cls, tuple(blank_columns(s, part, empty) for part in template.items))
    return template if isinstance(template, Const) else empty()


def settled(s: Specialiser, state: Value) -> Value:
    """A list's state with nothing left that needs a constant index."""
    if not is_pack(state, list):
        return state
    held = hold(s, state)
    template = column_of(held)
    if template is CONFLICT:
        unlike(s, state)
    atoms = incoming_atoms(s, template, held)
    return blank_columns(s, template, lambda: next(atoms))


def settle(s: Specialiser, x: Box) -> None:
    if is_pack(x.state, list):
        boxes = list(boxes_in(hold(s, x.state)))
        s.put(x, settled(s, x.state), resizes=False)
        for box in boxes:
            s.absorb(box)


def position_in_row(s: Specialiser, row: Row, index: Atom) -> Atom:
    position = call_prelude(s, prelude.list_methods.position, index, row.length)
    return loop_arithmetic(s, operator.add, row.start, as_atom(s, position))


def item_at(s: Specialiser, owner: Box, depth: int, index: Atom) -> Value:
    state = descend(read_state(s, owner), depth)
    if not is_split(state):
        item = s.wrap(s.subscript(as_seq(s, Box(state, list)), index))
        if isinstance(item, Array):
            item.frozen = True
        return item
    if state.cls is Mixed:
        return mixed_item(s, state, *(s.subscript(column, index) for column in state.items[1:3]))
    if state.cls is Rows:
        start, stop = (s.subscript(column, index) for column in state.items[:2])
        length = Const(0) if is_empty(state.items[2]) else loop_arithmetic(s, operator.sub, stop, start)
        return Row(owner, depth + 1, start, length)
    layout = state.items[0].value
    fields = [item_at(s, Box(column, list, frozen=True), 0, index) for column in state.items[1:]]
    if issubclass(layout.cls, tuple):
        return Pack(layout.cls, tuple(fields))
    record = Box(table(dict(zip(layout.keys, fields))), layout.cls, frozen=True)
    s.remedies.update((field, pooling(record)) for field in fields if isinstance(field, Array))
    s.remedies.update((field.table, pooling(record)) for field in fields if isinstance(field, Row))
    return record


def mixed_item(s: Specialiser, state: Pack, position: Atom, tag: Atom) -> Value:
    kinds, none = state.items[0].value, Shared(NONE)
    if isinstance(tag, Var) and tag in s.defs:
        s.defs[tag].generated = True  # reading the position has raised already
    others = tuple(kind for kind in kinds if kind != none)
    if len(others) > 1 and Place.COLUMN not in kinds:
        whole: Value = Choice(others, tag, position)
    elif len(others) == 1 and not isinstance(others[0], Place):
        whole = member(s, others[0], position)
    else:
        column = Box(state.items[3], list, frozen=True)

        def item(kind: Kind) -> Value:
            return item_at(s, column, 0, position) if kind is Place.COLUMN else member(s, kind, position)

        if (whole := by_kind(s, kinds, tag, item)) is CONFLICT:
            unlike(s, column.state)
        return whole
    return Pack(Nullable, (has_tag(s, tag, none, operator.ne), whole)) if none in kinds else whole


def unlike(s: Specialiser, *culprits: Value) -> NoReturn:
    """Gives up on a list. A pool may help, if one of these is an object or a list of them."""
    for x in culprits:
        if is_pack(x, Rows):
            s.wish(*s.pooled_lists())
        if is_pack(x, Columns) and not issubclass((layout := x.items[0].value).cls, tuple):
            x = Box(table(dict.fromkeys(layout.keys, NONE)), layout.cls)
        s.wish(*(wish for box in boxes_in(hold(s, x)) if box.cls is not list for wish in pooling(box)))
    s.give_up(UNLIKE)
