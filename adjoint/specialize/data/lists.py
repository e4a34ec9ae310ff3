"""Grows and rearranges lists, also those whose length only the running program knows."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from adjoint.ir import ops
from adjoint.ir.nodes import FALSE, NONE, Atom, Const, Pack, Var
from adjoint.runtime.tables import MOST_KINDS
from adjoint.specialize.core.choices import is_undecided
from adjoint.specialize.core.columns import (
    column_for,
    fields_of,
    is_empty,
    is_list_state,
    is_split,
    kind_of,
)
from adjoint.specialize.core.opening import NO_ITEMS, opened, read_state
from adjoint.specialize.core.regions import emit_branch, emit_loop, hold, released
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.texts import code_of
from adjoint.specialize.core.values import (
    BEFORE_THE_CALL,
    CONFLICT,
    Array,
    Box,
    Choice,
    Columns,
    External,
    Held,
    Mixed,
    Nullable,
    Phi,
    Place,
    Ref,
    Row,
    Rows,
    Template,
    Value,
    is_pack,
)
from adjoint.specialize.data.iteration import length_of, listed
from adjoint.specialize.data.list_columns import UNLIKE, blank_columns, has_rows, settled, unlike
from adjoint.specialize.data.operands import as_atom
from adjoint.specialize.data.outside import change_outside, mutable_box
from adjoint.specialize.data.queries import class_of, number_type

Store = Callable[[Value, Value], Value]


def copy_of_held(x: Template) -> Value:
    """A copy of a held value."""
    if isinstance(x, Held):
        is_array = x.cls is None
        return Array(x.state) if is_array and isinstance(x.state, Var) else Box(copy_of_held(x.state), x.cls)
    assert not isinstance(x, Phi)
    return released(x.cls, [*map(copy_of_held, x.items)]) if isinstance(x, Pack) else x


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
    if is_empty(state) and kind_of(item) is Place.COLUMN and not is_undecided(item):
        item = listed(s, item) if is_shared_row(s, item) else opened(s, item)
        if (template := column_for(hold(s, item))) is CONFLICT:
            unlike(s, item)
        state = blank_columns(s, template, lambda: s.new_list([]))
    return stored(s, state, item, partial(appended, s))


def stored(s: Specialiser, state: Value, item: Value, store: Store) -> Value:
    """A list's state after `store(column, part)` has been given each part of an item that is not a plain number."""
    if not is_list_state(state):
        unlike(s, item)
    if is_pack(state, Mixed) or kind_of(item) is not Place.COLUMN or is_undecided(item):
        return _stored_in_mixed(s, as_mixed(s, state), item, store)
    item = listed(s, item) if is_shared_row(s, item) else opened(s, item)
    if not is_split(state):
        unlike(s, item)
    return Pack(state.cls, split_item(s, state, item, store))


def as_mixed(s: Specialiser, state: Value) -> Pack:
    """The same items, by way of their positions."""
    if is_pack(state, Mixed):
        return state
    if is_empty(state := settled(s, state)):
        return Pack(Mixed, (Const(()), s.new_list([]), s.new_list([]), state))
    positions, tags = Box(s.new_list([]), list), Box(s.new_list([]), list)

    def add(k: Atom) -> Atom:
        s.append(positions, k)
        s.append(tags, Const(s.plan.tag(Place.COLUMN)))
        return FALSE

    count = length_of(s, Box(state, list))
    emit_loop(s, add, Pack(range, (count,)))
    return Pack(Mixed, (Const((Place.COLUMN,)), positions.state, tags.state, state))


def _stored_in_mixed(s: Specialiser, state: Pack, item: Value, store: Store) -> Value:
    known, positions, tags, column = state.items
    if is_pack(item, Nullable):
        result = Box(state, list)
        emit_branch(
            s,
            item.items[0],
            lambda: s.put(result, _stored_in_mixed(s, state, item.items[1], store)),
            lambda: s.put(result, _stored_in_mixed(s, state, NONE, store)),
        )
        return result.state
    position: Atom = Const(0)
    kinds = item.kinds if isinstance(item, Choice) else (kind_of(item),)
    if isinstance(item, (Ref, Choice)):
        hold(s, item)  # it may be a draft, which escapes
        position = item.index
    elif kinds[0] is Place.TEXTS:
        position = code_of(s, item)
    elif kinds[0] is Place.COLUMN:
        position, column = length_of(s, Box(column, list)), appended(s, column, item)
    tag = item.tag if isinstance(item, Choice) else Const(s.plan.tag(kinds[0]))
    if len(kinds := tuple(dict.fromkeys(known.value + kinds))) > MOST_KINDS:
        s.give_up(UNLIKE)
    positions, tags = store(positions, position), store(tags, tag)
    if isinstance(tags, Var):
        s.defs[tags].generated = True  # so it goes, if there is only one kind
    return Pack(Mixed, (Const(kinds), positions, tags, column))


def is_shared_row(s: Specialiser, item: Value) -> bool:
    """A row that goes into a second list is copied, which is right only if neither changes."""
    if isinstance(item, Row):
        s.note_rows("shared")
    return isinstance(item, Row)


def split_item(s: Specialiser, state: Pack, item: Value, store: Store) -> tuple[Value, ...]:
    if state.cls is Rows and class_of(s, item) is list:
        starts, stops, items = *state.items[:2], Box(state.items[2], list)
        start = length_of(s, items)
        s.each(item, lambda x: s.append(items, x))
        parts: tuple[Value, ...] = store(starts, start), store(stops, length_of(s, items)), items.state
    elif state.cls is Columns and (found := fields_of(item)) and found[0] == state.items[0].value:
        parts = state.items[0], *map(store, state.items[1:], found[1])
    else:
        unlike(s, item, state)
    if isinstance(item, Box):
        s.absorb(item, is_repeated=item.serial < s.iteration_began)
    return parts


def in_columns(s: Specialiser, template: Pack, state: Template) -> Template:
    """A held list, split as the template is."""
    if template.cls is Mixed and not is_pack(state, list):
        return hold(s, as_mixed(s, copy_of_held(state)))
    parts = [part if isinstance(part, Const) else NO_ITEMS for part in template.items]
    columns: Value = Pack(template.cls, tuple(parts))
    for item in map(copy_of_held, state.items) if isinstance(state, Pack) else ():
        columns = appended(s, columns, item)
    return hold(s, columns)


def replace_items(s: Specialiser, x: Value, new: Value) -> None:
    """Gives a list the items of a rearranged copy of itself."""
    if not isinstance(x, Box) or has_rows(x.state):
        s.wish(*s.pooled_lists())
        s.give_up("a list of lists, or one from outside, is rearranged")
    s.put(x, new.state if isinstance(new, Box) else s.give_up(UNLIKE))
