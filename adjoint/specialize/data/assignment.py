"""`x[index] = value`, for arrays, lists, dicts and objects."""

from __future__ import annotations

import operator

from adjoint.analysis.inference import is_integer
from adjoint.ir import ops
from adjoint.ir.nodes import Atom, Const, Pack, Var, is_static, pack_items, static_value
from adjoint.specialize import prelude
from adjoint.specialize.core.opening import OUTSIDE, opened_box, read_state
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import (
    BEFORE_THE_CALL,
    Array,
    Box,
    External,
    Mixed,
    Row,
    Rows,
    Value,
    View,
    is_pack,
    lift,
    table,
)
from adjoint.specialize.data.array_writes import assign_to_array, same_atom
from adjoint.specialize.data.iteration import listed
from adjoint.specialize.data.list_columns import descend, position_in_row, settle
from adjoint.specialize.data.lists import replace_items, stored
from adjoint.specialize.data.operands import (
    as_atom,
    as_numeric,
    call_prelude,
    dict_key,
    fail,
    loop_arithmetic,
    static_key,
)
from adjoint.specialize.data.outside import change_outside, mutable_box
from adjoint.specialize.data.queries import (
    class_of,
    is_light,
    is_scalar,
    items_of,
    members_of,
    named_method,
    number_type,
    type_name,
)
from adjoint.specialize.data.subscripts import as_index


def replaced(state: Value, depth: int, column: Value) -> Value:
    """The state with another column at that depth."""
    if not depth:
        return column
    if is_pack(state, Mixed):
        return Pack(Mixed, (*state.items[:3], replaced(state.items[3], depth, column)))
    starts, stops, items = pack_items(state)
    return Pack(Rows, (starts, stops, replaced(items, depth - 1, column)))


def set_item(s: Specialiser, x: Value, index: Value, value: Value) -> None:
    if not (isinstance(x, External) and type(x.value) in (list, dict)):
        return _set_local_item(s, x, index, value)
    if s.externals.defers:
        return _set_local_item(s, mutable_box(s, x), index, value)
    box = opened_box(s, x)
    if box.cls is list:
        s.give_up(OUTSIDE)
    change_outside(s, operator.setitem, x, lift(static_key(s, index)), value)
    box.frozen, box.serial = False, BEFORE_THE_CALL
    try:
        return _set_local_item(s, box, index, value)
    finally:
        box.frozen = True


def _set_local_item(s: Specialiser, x: Value, index: Value, value: Value) -> None:
    if not (isinstance(x, (Box, Row)) and class_of(s, x) is list):
        return _set_plain_item(s, x, index, value)
    items = items_of(s, x)
    if is_pack(index, slice):
        return replace_items(
            s, x, call_prelude(s, prelude.list_methods.spliced, x, *index.items, listed(s, value))
        )
    if items is not None and is_static(index):
        return _set_plain_item(s, x, index, value)
    if not is_integer(index := as_atom(s, index)):
        s.give_up("a list's index may not be an integer")
    if isinstance(x, Row):
        s.note_rows("written")
        owner, depth, index = x.table, x.depth, position_in_row(s, x, index)
    else:
        if items is not None and s.unrollable and not all(is_light(s, item) for item in items):
            s.give_up("a list that holds more than numbers has an index known only at run time")
        settle(s, x)
        owner, depth = x, 0
    state = descend(read_state(s, owner), depth)
    if (
        isinstance(value, Row) and value.table is owner and value.depth == depth + 1 and is_pack(state, Rows)
    ):  # rows change places
        stop = loop_arithmetic(s, operator.add, value.start, value.length)
        starts, stops, inner = pack_items(state)
        state = Pack(Rows, (assigned(s, starts, index, value.start), assigned(s, stops, index, stop), inner))
    else:
        state = assigned(s, state, index, value)
    return s.put(owner, replaced(owner.state, depth, state), resizes=False)


def _set_plain_item(s: Specialiser, x: Value, index: Value, value: Value) -> None:
    if isinstance(x, (Array, View)):
        where = as_index(s, index)
        if isinstance(value, View) and value.base is x and value.function is None:
            if same_atom(value.args[0], where):
                return  # the second half of `x[index] += ...`
        assign_to_array(s, x, where, as_numeric(s, value))
    elif (method := named_method(s, x, "__setitem__")) is not None:
        s.call(method, [index, value], {})
    elif isinstance(x, Box) and x.cls is dict:
        found, key = members_of(s, x), dict_key(s, x, index)
        s.put(x, table(found | {key: value}), resizes=key not in found)
    elif isinstance(x, Box) and x.cls is list:
        items = list(items_of(s, x) or ())
        try:
            items[static_value(index)] = value
        except (IndexError, TypeError):
            s.give_up("an index is out of range")
        s.put(x, Pack(list, tuple(items)), resizes=False)
    elif is_scalar(s, x) and (cls := class_of(s, x)):
        fail(s, TypeError, Const(f"{type_name(cls)!r} object does not support item assignment"))
    else:
        s.give_up("a container that came from outside is changed")


def assigned(s: Specialiser, state: Value, index: Atom, item: Value) -> Value:
    if isinstance(state, Var) and number_type(s, item):
        return s.write(ops.set_item, state, index, as_atom(s, item))
    return stored(s, state, item, lambda column, part: assigned(s, column, index, part))
