"""Lists whose length, or whose index, only the running program knows. `columns` says how they are held."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from adjoint.analysis.inference import is_integer
from adjoint.ir import ops
from adjoint.ir.nodes import Atom, Const, Effect, Pack, Var, is_static, pack
from adjoint.ir.types import BOOL, Other, Seq
from adjoint.runtime import language
from adjoint.specialize import prelude
from adjoint.specialize.core.columns import boxes_in, column_for, column_of, fields_of, is_empty, is_split
from adjoint.specialize.core.tables import as_columns
from adjoint.specialize.core.values import (
    CONFLICT,
    Array,
    Box,
    Columns,
    External,
    Generator,
    Held,
    Indexed,
    Row,
    Rows,
    Value,
    is_pack,
    table,
)
from adjoint.specialize.data.iteration import LONGEST_PINNED, Iteration
from adjoint.specialize.data.operands import as_tuple

NO_ITEMS = Pack(list, ())
UNLIKE = "a list of unknown length holds unlike things"


def has_columns(x: Value) -> bool:
    return isinstance(x, Row) or (isinstance(x, Box) and is_split(x.state))


def thawed(x: Value) -> Value:
    """A copy of a held value."""
    if isinstance(x, Held):
        return Array(x.state) if x.cls is None else Box(thawed(x.state), x.cls)
    return Pack(x.cls, tuple(map(thawed, x.items))) if isinstance(x, Pack) else x


def descend(state: Value, depth: int) -> Value:
    """The column that holds all the items of the lists nested this deep."""
    return descend(state.items[2], depth - 1) if depth else state


def replaced(state: Value, depth: int, column: Value) -> Value:
    """The state with another column at that depth."""
    return Pack(Rows, (*state.items[:2], replaced(state.items[2], depth - 1, column))) if depth else column


class Lists(Iteration):
    # Growing

    def append(self, box: Box, item: Value) -> None:
        self.put(box, self.appended(self.opened(box).state, item))

    def appended(self, state: Value, item: Value) -> Value:
        if is_pack(state, list):
            return Pack(list, (*state.items, item))
        if isinstance(state, Var) and self.number_type(item):
            return self.write(ops.append, state, self.atom(item))
        item = self.listed(item) if self.shares(item) else self.opened(item)
        if is_empty(state):
            state = self.blank(column_for(self.hold(item)), lambda: self.new_list([]))
        if not is_split(state):
            self.give_up(UNLIKE)
        return Pack(state.cls, self.split(state, item, self.appended))

    def shares(self, item: Value) -> bool:
        """A row that goes into a second list is copied, which is right only if neither changes."""
        if isinstance(item, Row):
            self.note_rows("shared")
        return isinstance(item, Row)

    def split(self, state: Pack, item: Value, store: Any) -> tuple[Value, ...]:
        """The columns after `store(column, part)` has been given each part of an item."""
        if state.cls is Rows and self.class_of(item) is list:
            starts, stops, items = *state.items[:2], Box(state.items[2], list)
            start = self.length_of(items)
            self.each(item, lambda x: self.append(items, x))
            parts = store(starts, start), store(stops, self.length_of(items)), items.state
        elif state.cls is Columns and (found := fields_of(item)) and found[0] == state.items[0].value:
            parts = state.items[0], *map(store, state.items[1:], found[1])
        else:
            self.give_up(UNLIKE)
        if isinstance(item, Box):
            self.absorb(item, is_repeated=item.serial < self.pass_began)
        return parts

    def blank(self, template: Value, empty: Any) -> Value:
        """A state of this form, each of whose columns is what `empty()` gives."""
        if template is CONFLICT:
            self.give_up(UNLIKE)
        if is_split(template):
            return Pack(template.cls, tuple(self.blank(part, empty) for part in template.items))
        return template if isinstance(template, Const) else empty()

    def in_columns(self, template: Pack, state: Value) -> Value:
        """A held list of known length, split as the template is."""
        parts = [part if isinstance(part, Const) else NO_ITEMS for part in template.items]
        columns = Pack(template.cls, tuple(parts))
        for item in thawed(state).items if isinstance(state, Pack) else ():
            columns = self.appended(columns, item)
        return self.hold(columns)

    def settled(self, state: Value) -> Value:
        """A list's state with nothing left that needs a constant index."""
        if not is_pack(state, list):
            return state
        held = self.hold(state)
        template = column_of(held)
        if template is CONFLICT:
            self.give_up(UNLIKE)
        atoms = self.incoming(template, held)
        return self.blank(template, lambda: next(atoms))

    def settle(self, x: Box) -> None:
        if is_pack(x.state, list):
            boxes = list(boxes_in(self.hold(x.state)))
            self.put(x, self.settled(x.state), resizes=False)
            for box in boxes:
                self.absorb(box)

    # Reading

    def class_of(self, x: Value) -> type | None:
        return list if isinstance(x, Row) else super().class_of(x)

    def length_of(self, x: Value) -> Value:
        if isinstance(x, Row):
            return x.length
        if has_columns(x):
            return self.length_of(Box(self.opened(x).state.items[1], list))
        return super().length_of(x)

    def iterator(self, x: Value) -> Indexed | Generator:
        if isinstance(x, Row):
            return Indexed(
                x.length, lambda k: self.item_at(x.table, x.depth, self.arithmetic(operator.add, x.start, k))
            )
        return super().iterator(x)

    def get_item(self, x: Value, index: Value) -> Value:
        if self.class_of(x) not in (list, tuple) or (isinstance(x, Var) and not isinstance(x.type, Seq)):
            return super().get_item(x, index)
        if isinstance(x, External) and isinstance(index, Var) and x.added is None and not self.unrollable:
            if "columns" not in x.parts:
                is_nested = x.value and type(x.value[0]) is list and not self.externals.defers
                x.parts["columns"] = as_columns(self.externals, x) if is_nested else None
            x = x.parts["columns"] or x
        x = self.opened(x)
        items = self.items(x)
        if is_pack(index, slice):
            if items is not None and not is_static(index) and not all(map(self.number_type, items)):
                index = Pack(slice, tuple(self.pinned(part) or part for part in index.items))
            if items is None or not is_static(index):
                part = self.defined(prelude.list_methods.sliced, x, *index.items)
                return part if self.class_of(x) is list else as_tuple(part)
        elif items is None or not is_static(index):
            if not is_integer(self.atom(index)):
                self.give_up("a list's index may not be an integer")
            if items is not None and not all(map(self.number_type, items)):
                return self.pick(x, items, index)
            if isinstance(x, Row):
                return self.item_at(x.table, x.depth, self.position(x, index))
            return self.item_at(x if items is None else Box(self.as_seq(x)), 0, index)
        return super().get_item(x, index)

    def position(self, row: Row, index: Value) -> Value:
        return self.arithmetic(
            operator.add, row.start, self.defined(prelude.list_methods.position, index, row.length)
        )

    def item_at(self, owner: Box, depth: int, index: Value) -> Value:
        state = descend(self.opened(owner).state, depth)
        if not is_split(state):
            item = self.wrap(self.subscript(self.as_seq(Box(state, list)), index))
            if isinstance(item, Array):
                item.frozen = True
            return item
        if state.cls is Rows:
            start, stop = (self.subscript(column, index) for column in state.items[:2])
            return Row(owner, depth + 1, start, self.arithmetic(operator.sub, stop, start))
        layout = state.items[0].value
        fields = [self.item_at(Box(column, list, frozen=True), 0, index) for column in state.items[1:]]
        if issubclass(layout.cls, tuple):
            return Pack(layout.cls, tuple(fields))
        return Box(table(dict(zip(layout.keys, fields))), layout.cls, frozen=True)

    def pick(self, x: Value, items: tuple[Value, ...], index: Var) -> Value:
        """One of a known number of things that are not numbers."""
        if (known := self.pinned(index)) is not None:
            return self.get_item(x, known)
        if self.unrollable:
            self.give_up("a list that holds more than numbers has an index known only at run time")
        if isinstance(x, Box) and not x.frozen and all(self.class_of(item) is list for item in items):
            self.settle(x)
            return self.item_at(x, 0, index)
        if len(items) > LONGEST_PINNED or not items:
            return self.item_at(Box(self.settled(Pack(list, items)), list, frozen=True), 0, index)
        position, chosen = self.defined(prelude.list_methods.position, index, Const(len(items))), items[0]
        for k, item in enumerate(items[1:], 1):
            chosen = self.choose(
                self.emit(operator.eq, [position, Const(k)], BOOL, generated=True), item, chosen
            )
        return chosen

    # Writing

    def set_item(self, x: Value, index: Value, value: Value) -> None:
        if not (isinstance(x, (Box, Row)) and self.class_of(x) is list):
            return super().set_item(x, index, value)
        items = self.items(x)
        if is_pack(index, slice):
            return self.become(
                x, self.defined(prelude.list_methods.spliced, x, *index.items, self.listed(value))
            )
        if items is not None and is_static(index):
            return super().set_item(x, index, value)
        if not is_integer(self.atom(index)):
            self.give_up("a list's index may not be an integer")
        if isinstance(x, Row):
            self.note_rows("written")
            owner, depth, index = x.table, x.depth, self.position(x, index)
        else:
            if items is not None and self.unrollable and not all(map(self.number_type, items)):
                self.give_up("a list that holds more than numbers has an index known only at run time")
            self.settle(x)
            owner, depth = x, 0
        state = descend(self.opened(owner).state, depth)
        if isinstance(value, Row) and value.table is owner and value.depth == depth + 1:  # rows change places
            stop = self.arithmetic(operator.add, value.start, value.length)
            spans = map(self.assigned, state.items[:2], [index] * 2, [value.start, stop])
            state = Pack(Rows, (*spans, state.items[2]))
        else:
            state = self.assigned(state, index, value)
        return self.put(owner, replaced(owner.state, depth, state), resizes=False)

    def assigned(self, state: Value, index: Value, item: Value) -> Value:
        if isinstance(state, Var) and self.number_type(item):
            return self.write(ops.set_item, state, index, self.atom(item))
        if not is_split(state):
            self.give_up(UNLIKE)
        item = self.listed(item) if self.shares(item) else self.opened(item)
        return Pack(
            state.cls, self.split(state, item, lambda column, part: self.assigned(column, index, part))
        )

    def become(self, x: Value, new: Box) -> None:
        """A list takes the items of a rearranged copy of itself."""
        if not isinstance(x, Box) or (is_split(x.state) and x.state.cls is Rows):
            self.give_up("a list of lists, or one from outside, is rearranged")
        self.put(x, new.state)

    # Leaving

    def atom(self, x: Value) -> Atom:
        """To NumPy, a list of tuples or of lists is a list of arrays."""
        if not has_columns(x := self.opened(x)):
            return super().atom(x)
        arrays = Box(NO_ITEMS, list)

        def add(item: Value) -> None:
            self.append(arrays, item if self.number_type(item) else self.defined(np.array, item))

        self.each(x, add)
        return self.as_seq(arrays)

    def materialise(self, x: Value, seen: set[Box]) -> Atom:
        if not has_columns(x):
            return super().materialise(x, seen)
        if isinstance(x, Row) or x in seen or x.frozen:
            self.give_up("a container is returned under two names")
        seen.add(x)
        self.note_rows("written")  # by the caller, perhaps
        return self.gathered(x.state)

    def gathered(self, state: Value) -> Atom:
        if not is_split(state):
            return self.as_seq(Box(state, list))
        function: Any
        if state.cls is Rows:
            function, args = language.from_rows, [*map(self.gathered, state.items)]
        else:
            layout = state.items[0].value
            function = language.from_columns
            args = [Const(layout.cls), pack(*map(Const, layout.keys)), *map(self.gathered, state.items[1:])]
        return self.emit(
            function, args, Other(list, any(arg.type.maybe_active for arg in args)), Effect.VIEW, True
        )
