"""Grows and rearranges lists, also those whose length only the running program knows."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from adjoint.ir import ops
from adjoint.ir.nodes import Const, Pack, Var
from adjoint.specialize.core.columns import column_for, fields_of, is_empty, is_split
from adjoint.specialize.core.opening import NO_ITEMS, opened, read_state
from adjoint.specialize.core.regions import hold
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import (
    BEFORE_THE_CALL,
    Array,
    Box,
    Columns,
    External,
    Held,
    Phi,
    Row,
    Rows,
    Template,
    Value,
    is_pack,
)
from adjoint.specialize.data.iteration import length_of, listed
from adjoint.specialize.data.list_columns import UNLIKE, blank_columns
from adjoint.specialize.data.operands import as_atom
from adjoint.specialize.data.outside import change_outside, mutable_box
from adjoint.specialize.data.queries import class_of, number_type


def copy_of_held(x: Template) -> Value:
    """A copy of a held value."""
    if isinstance(x, Held):
        is_array = x.cls is None
        return Array(x.state) if is_array and isinstance(x.state, Var) else Box(copy_of_held(x.state), x.cls)
    assert not isinstance(x, Phi)
    return Pack(x.cls, tuple(map(copy_of_held, x.items))) if isinstance(x, Pack) else x


def append(s: Specialiser, box: Value, item: Value) -> None:
    """A list that is only appended to may hold anything, and have any length."""
    if not isinstance(box, External) or box.opened is not None or box.is_measured:
        return _append_to_box(s, mutable_box(s, box), item)
    box.added = box.added or Box(NO_ITEMS, list, serial=BEFORE_THE_CALL)
    change_outside(s, list.append, box, item)
    return _append_to_box(s, box.added, item) if s.externals.defers else None


def _append_to_box(s: Specialiser, box: Box, item: Value) -> None:
    s.put(box, appended(s, read_state(s, box), item))


def appended(s: Specialiser, state: Value, item: Value) -> Value:
    if is_pack(state, list):
        return Pack(list, (*state.items, item))
    if isinstance(state, Var) and number_type(s, item):
        return s.write(ops.append, state, as_atom(s, item))
    item = listed(s, item) if is_shared_row(s, item) else opened(s, item)
    if is_empty(state):
        state = blank_columns(s, column_for(hold(s, item)), lambda: s.new_list([]))
    if not is_split(state):
        s.give_up(UNLIKE)
    return Pack(state.cls, split_item(s, state, item, partial(appended, s)))


def is_shared_row(s: Specialiser, item: Value) -> bool:
    """A row that goes into a second list is copied, which is right only if neither changes."""
    if isinstance(item, Row):
        s.note_rows("shared")
    return isinstance(item, Row)


def split_item(
    s: Specialiser, state: Pack, item: Value, store: Callable[[Value, Value], Value]
) -> tuple[Value, ...]:
    """The columns after `store(column, part)` has been given each part of an item."""
    if state.cls is Rows and class_of(s, item) is list:
        starts, stops, items = *state.items[:2], Box(state.items[2], list)
        start = length_of(s, items)
        s.each(item, lambda x: s.append(items, x))
        parts: tuple[Value, ...] = store(starts, start), store(stops, length_of(s, items)), items.state
    elif state.cls is Columns and (found := fields_of(item)) and found[0] == state.items[0].value:
        parts = state.items[0], *map(store, state.items[1:], found[1])
    else:
        s.give_up(UNLIKE)
    if isinstance(item, Box):
        s.absorb(item, is_repeated=item.serial < s.iteration_began)
    return parts


def in_columns(s: Specialiser, template: Pack, state: Template) -> Template:
    """A held list of known length, split as the template is."""
    parts = [part if isinstance(part, Const) else NO_ITEMS for part in template.items]
    columns: Value = Pack(template.cls, tuple(parts))
    for item in map(copy_of_held, state.items) if isinstance(state, Pack) else ():
        columns = appended(s, columns, item)
    return hold(s, columns)


def replace_items(s: Specialiser, x: Value, new: Value) -> None:
    """Gives a list the items of a rearranged copy of itself."""
    if not isinstance(x, Box) or (is_split(x.state) and x.state.cls is Rows):
        s.give_up("a list of lists, or one from outside, is rearranged")
    s.put(x, new.state if isinstance(new, Box) else s.give_up(UNLIKE))
