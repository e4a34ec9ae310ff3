"""`x[index]`, for arrays, lists, dicts and objects."""

from __future__ import annotations

import operator

import numpy as np

from adjoint.analysis import inference
from adjoint.analysis.inference import is_integer
from adjoint.ir.guards import Apply, Constant, Same
from adjoint.ir.nodes import Atom, Const, Pack, Var, is_static, pack, static_value
from adjoint.ir.types import BOOL, INT, Number, Seq, Shape
from adjoint.specialize import prelude
from adjoint.specialize.core.known_values import (
    LARGEST_COMPILED_IN,
    assume_within_bounds,
    example_of,
    specialize_on_value,
)
from adjoint.specialize.core.opening import opened
from adjoint.specialize.core.plans import Form, site_of
from adjoint.specialize.core.regions import choose
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.tables import as_columns, as_keyed
from adjoint.specialize.core.values import (
    Array,
    Box,
    External,
    Ref,
    Row,
    Value,
    View,
    is_owned,
    is_pack,
    lift,
    list_of,
)
from adjoint.specialize.data.list_columns import item_at, position_in_row, settle, settled
from adjoint.specialize.data.operands import (
    as_atom,
    as_seq,
    as_tuple,
    call_prelude,
    dict_key,
    fail,
    fold_constants,
    static_key,
)
from adjoint.specialize.data.queries import (
    class_of,
    entries_of,
    is_light,
    items_of,
    members_of,
    named_method,
    number_type,
)


def as_index(s: Specialiser, x: Value) -> Atom:
    if isinstance(x, Box) and x.cls is prelude.stand_ins.Tuple:
        s.give_up("an index is a tuple whose length is known only at run time")
    atom = as_atom(s, x)
    if is_pack(atom, tuple):
        return Pack(tuple, tuple(as_index(s, item) for item in atom.items))
    return s.apply(np.arange, *atom.items) if is_pack(atom, range) else atom


def get_item(s: Specialiser, x: Value, index: Value) -> Value:
    if class_of(s, x) not in (list, tuple) or (isinstance(x, Var) and not isinstance(x.type, Seq)):
        return _plain_item(s, x, index)
    if isinstance(x, External) and isinstance(index, Var) and x.added is None and not s.unrollable:
        if "columns" not in x.parts:
            is_nested = x.value and type(x.value[0]) is list and not s.externals.defers
            x.parts["columns"] = (as_columns(s, x) if is_nested else None) or x
        x = x.parts["columns"]
    x = opened(s, x)
    items = items_of(s, x)
    if is_pack(index, slice):
        if items is not None and not is_static(index) and not all(is_light(s, item) for item in items):
            index = Pack(slice, tuple(specialize_on_value(s, part) or part for part in index.items))
        if items is None or not is_static(index):
            part = call_prelude(s, prelude.list_methods.sliced, x, *index.items)
            return part if class_of(s, x) is list else as_tuple(part)
    elif items is None or not is_static(index):
        if not is_integer(index := as_atom(s, index)):
            s.give_up("a list's index may not be an integer")
        if items and all(isinstance(item, Ref) for item in items):
            return item_at(s, Box(settled(s, Pack(list, items)), list, frozen=True), 0, index)
        if items is not None and not all(number_type(s, item) for item in items):
            return pick_item(s, x, items, index)
        if len({typ.dtypes for item in items or () if (typ := number_type(s, item)) and typ.array}) > 1:
            s.give_up("arrays of different dtypes are chosen among by an index known only at run time")
        if isinstance(x, Row):
            return item_at(s, x.table, x.depth, position_in_row(s, x, index))
        return item_at(s, x if items is None and isinstance(x, Box) else Box(as_seq(s, x)), 0, index)
    return _plain_item(s, x, index)


def with_any_keys(s: Specialiser, x: Value, key: Value) -> Value | None:
    """A stand-in that reads a dict by a key that only the running program knows. None if the key is not such."""
    if is_static(key := opened(s, key)) or s.unrollable or example_of(s, key) is not None:
        return None
    if (
        isinstance(x, External)
        and x.opened is None
        and (loaded := as_keyed(s, x, prelude.keyed.Keyed)) is not None
    ):
        return loaded
    if isinstance(x, Box) and x.origin is not None and len(members_of(s, x)) > LARGEST_COMPILED_IN:
        s.wish((Form.KEYED, site_of(x.origin)))
    return call_prelude(s, prelude.keyed.Searched, x)


def pick_item(s: Specialiser, x: Value, items: tuple[Value, ...], index: Atom) -> Value:
    """One of a known number of things that are not numbers."""
    if (known := specialize_on_value(s, index)) is not None:
        return get_item(s, x, known)
    if s.unrollable:
        s.give_up("a list that holds more than numbers has an index known only at run time")
    if isinstance(x, Box) and not x.frozen and all(class_of(s, item) is list for item in items):
        settle(s, x)
        return item_at(s, x, 0, index)
    if len(items) > LARGEST_COMPILED_IN or not items:
        return item_at(s, Box(settled(s, Pack(list, items)), list, frozen=True), 0, index)
    position = as_atom(s, call_prelude(s, prelude.list_methods.position, index, Const(len(items))))
    chosen = items[0]
    for k, item in enumerate(items[1:], 1):
        chosen = choose(s, s.emit(operator.eq, [position, Const(k)], BOOL, generated=True), item, chosen)
    return chosen


def _plain_item(s: Specialiser, x: Value, index: Value) -> Value:
    """Of anything but a list or tuple whose length or index only the running program knows."""
    if (typ := number_type(s, x)) is not None:
        assume_within_bounds(s, typ.shape or (), where := as_index(s, index))
        if isinstance(x, View) and x.function is None and inference.is_integer(where) and not is_owned(x):
            if all(map(inference.is_integer, outer := inference.parts_of(x.args[0]))):
                s.defs[x.var].generated = True  # `a[i][j]` is `a[i, j]`, and raises as that does
                return get_item(s, x.base, pack(*outer, where))
        if not isinstance(x, (Array, View)):
            return s.wrap(s.subscript(as_atom(s, x), where))
        var = s.subscript(base := s.contents(x), where)
        is_view = isinstance(var.type, Number) and var.type.array and inference.is_basic(where)
        return View(x, None, [where], var, base) if is_view else s.wrap(var)
    if class_of(s, x) is dict and (keyed := with_any_keys(s, x, index)) is not None:
        return get_item(s, keyed, index)
    if isinstance(x, External) and type(x.value) is dict and x.opened is None:
        if (key := static_key(s, index)) not in x.value:
            x.is_measured = True
            s.guard.require(Same(Apply(operator.contains, x.source, Constant(key)), False))
            fail(s, KeyError, as_atom(s, lift(key)))
        return s.externals.part(x, key, False)
    if isinstance(x, Var) and isinstance(x.type, Shape) and not isinstance(index, Pack):
        if isinstance(index, Const) and -len(x.type.dims or ()) <= index.value < len(x.type.dims or ()):
            return s.length(x, index.value)
        return s.emit(operator.getitem, [x, as_atom(s, index)], INT)
    if isinstance(x, Var) and x.type == Shape(None):
        return s.emit(operator.getitem, [x, as_atom(s, index)], x.type)
    if (method := named_method(s, x, "__getitem__")) is not None:
        return s.call(method, [index], {})
    if (found := entries_of(s, x)) is not None:
        key = dict_key(s, x, index)
        return found[key] if key in found else fail(s, KeyError, as_atom(s, lift(key)))
    if isinstance(x, Const) and isinstance(x.value, str) and is_static(index):
        return fold_constants(s, operator.getitem, [x, index], {})
    if is_pack(x, range) and isinstance(index, (Var, Const)):
        if is_static(x) and is_static(index):
            return fold_constants(s, operator.getitem, [x, index], {})
        return s.emit(operator.getitem, [x, index], INT)
    items, cls = items_of(s, x), class_of(s, x)
    if items is not None and is_static(index):
        try:
            picked = items[static_value(index)]
        except IndexError:
            fail(s, IndexError, Const(f"{'list' if cls is list else 'tuple'} index out of range"))
        except TypeError:
            s.give_up("an index is no integer")
        if isinstance(index, Const):
            return picked
        return list_of(picked) if cls is list else Pack(tuple, picked)
    s.give_up("this is subscripted by code that is known only at run time")
