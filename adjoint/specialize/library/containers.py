"""Lists, tuples and dicts, and their methods, at compile time."""

from __future__ import annotations

import dataclasses
import operator

from adjoint.analysis.inference import is_integer
from adjoint.ir.nodes import NONE, Atom, Const, Pack, is_static, pack, pack_items
from adjoint.runtime import language, trees
from adjoint.specialize import prelude
from adjoint.specialize.core.opening import opened_box, read_state
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.tables import as_entries
from adjoint.specialize.core.values import Box, Callee, External, Indexed, Value, is_pack, lift, table
from adjoint.specialize.data.assignment import set_item
from adjoint.specialize.data.attributes import get_attribute
from adjoint.specialize.data.containers import new_dict, new_list
from adjoint.specialize.data.iteration import counted_items, iterator_of, listed, unchanging, unpack_items
from adjoint.specialize.data.list_columns import has_rows
from adjoint.specialize.data.lists import replace_items
from adjoint.specialize.data.operands import as_atom, call_prelude, dict_key, fail, fold_constants, static_key
from adjoint.specialize.data.outside import mutable_box
from adjoint.specialize.data.queries import (
    class_of,
    entries_of,
    has_columns,
    is_stand_in,
    items_of,
    members_of,
    named_method,
    number_type,
    state_of,
)
from adjoint.specialize.data.subscripts import get_item, with_any_keys
from adjoint.specialize.interpreter.calls import call_known, call_method, handles
from adjoint.specialize.library.queues import insert_at, pop_at


@handles(list, (list, "copy"))
def make_list(s: Specialiser, f: object, iterable: Value | None = None) -> Value:
    if iterable is None:
        return new_list(s, ())
    return listed(s, iterable)


@handles(tuple)
def make_tuple(s: Specialiser, f: object, iterable: Value | None = None) -> Value:
    items = counted_items(s, iterable or pack())
    return s.give_up("a tuple's length is known only at run time") if items is None else pack(*items)


@handles((list, "append"))
def append(s: Specialiser, name: str, x: Value, item: Value) -> Value:
    s.append(x, item)
    return NONE


@handles((list, "extend"))
def extend(s: Specialiser, name: str, x: Value, items: Value) -> Value:
    has_arrays = any(getattr(number_type(s, item), "array", False) for item in items_of(s, x) or ())
    if (
        has_arrays and getattr(number_type(s, items), "rank", None) == 1
    ):  # as in `f(t, y, *p)`, where ranks would mix
        items = items if (counted := counted_items(s, items)) is None else pack(*counted)
    s.each(items, lambda item: s.append(x, item))
    return NONE


@handles((list, "pop"), (list, "insert"), (list, "reverse"))
def rearrange(s: Specialiser, name: str, x: Value, *args: Value) -> Value:
    x = mutable_box(s, x)
    state = read_state(s, x)
    if items_of(s, x) is None or not all(map(is_static, args[:1])):
        if len(args) not in {"pop": (0, 1), "insert": (2,), "reverse": (0,)}[name]:
            s.give_up("a built-in function is called with unusual arguments")
        if args and not is_integer(as_atom(s, args[0])):
            s.give_up("a list's index may not be an integer")
        if name == "pop":
            return pop_at(s, x, args[0] if args else None)
        if name == "insert":
            insert_at(s, x, *args)
        else:
            replace_items(s, x, listed(s, call_known(s, reversed, [x], {})))
        return NONE
    items = list(pack_items(state))
    if name == "pop" and not items:  # an earlier iteration may yet fill it
        fail(s, IndexError, Const("pop from empty list"))
    try:
        result = getattr(items, name)(*(static_key(s, index) for index in args[:1]), *args[1:])
    except (IndexError, TypeError):
        s.give_up("an index is out of range")
    s.put(x, Pack(list, tuple(items)))
    return result or NONE


@handles((list, "clear"), (dict, "clear"))
def clear(s: Specialiser, name: str, x: Value) -> Value:
    if has_rows((x := mutable_box(s, x)).state):
        s.wish(*s.pooled_lists())
        s.give_up("a list of lists is emptied")
    s.put(x, Pack(x.cls or list, ()))
    return NONE


@handles(operator.delitem)
def delete(s: Specialiser, f: object, x: Value, index: Value) -> Value:
    if (method := named_method(s, x, "__delitem__")) is not None:
        return s.call(method, [index], {})
    if class_of(s, x) not in (list, dict):
        s.give_up("an item is deleted by code that is known only at run time")
    if is_pack(index, slice):
        set_item(s, x, index, pack())
    else:
        call_method(s, x, "pop", [index], {})
    return NONE


@handles((list, "index"), (tuple, "index"), (list, "count"), (tuple, "count"))
def search(s: Specialiser, name: str, x: Value, item: Value) -> Value:
    if not (is_static(item) and not has_columns(x) and is_static(as_atom(s, x))):
        definition = prelude.list_methods.index_of if name == "index" else prelude.list_methods.count_of
        return call_prelude(s, definition, x, item)
    return fold_constants(s, lambda items, key: getattr(items, name)(key), [as_atom(s, x), item], {})


@handles(dict, (dict, "copy"))
def make_dict(s: Specialiser, f: object, source: Value | None = None, /, **kwargs: Value) -> Value:
    if source is None:
        return new_dict(s, [*map(Const, kwargs)], [*kwargs.values()])
    result = new_dict(s, (), ())
    update(s, "update", result, source, **kwargs)
    return result


@handles((dict, "update"))
def update(s: Specialiser, name: str, x: Value, source: Value | None = None, /, **kwargs: Value) -> Value:
    found = {} if source is None else entries_of(s, source)
    if source is not None and found is None:
        is_mapping = hasattr(class_of(s, source), "keys")
        pairs = call_prelude(s, prelude.list_methods.pairs_of, source) if is_mapping else source
        s.each(pairs, lambda pair: set_item(s, x, *unpack_items(s, pair, 2)))
    if is_stand_in(x):
        for key, value in ((found or {}) | kwargs).items():
            set_item(s, x, lift(key), value)
        return NONE
    x = mutable_box(s, x)
    s.put(x, table(members_of(s, x) | (found or {}) | kwargs))
    return NONE


@handles((dict, "pop"))
def take_out(s: Specialiser, name: str, x: Value, key: Value, default: Value | None = None) -> Value:
    items = members_of(s, x := mutable_box(s, x))
    found = items.pop(dict_key(s, x, key), default) or s.give_up("a key is missing")
    s.put(x, table(items))
    return found


@handles((dict, "get"))
def get(s: Specialiser, name: str, x: Value, key: Value, default: Value = NONE) -> Value:
    if (keyed := with_any_keys(s, x, key)) is not None:
        return s.call(get_attribute(s, keyed, "get"), [key, default], {})
    return get_item(s, x, key) if static_key(s, call_known(s, language.is_in, [key, x], {})) else default


@handles((dict, "keys"), (dict, "values"), (dict, "items"))
def view(s: Specialiser, name: str, x: Value) -> Value:
    if isinstance(x, External) and name != "keys" and (lists := as_entries(s, x)) is not None:
        pairs = call_known(s, zip, [*lists], {}) if name == "items" else iterator_of(s, lists[1])
        assert isinstance(pairs, Indexed)
        return dataclasses.replace(pairs, is_view=True)
    box = opened_box(s, x)
    keys = [*map(lift, entries_of(s, box) or {})]

    def item(k: Atom) -> Value:
        key = keys[static_key(s, k)]
        if name == "keys":
            return key
        return pack(key, get_item(s, box, key)) if name == "items" else get_item(s, box, key)

    return unchanging(s, box, Indexed(Const(len(keys)), item, len(keys), is_view=True))


@handles((dict, "setdefault"), (dict, "__getitem__"), (list, "__getitem__"), (list, "remove"))
def by_definition(s: Specialiser, name: str, x: Value, *args: Value) -> Value:
    methods = prelude.list_methods
    definitions: dict[str, Callee] = {"setdefault": methods.set_default, "remove": methods.remove}
    return call_prelude(s, definitions.get(name, operator.getitem), x, *args)


@handles(vars)
def attributes(s: Specialiser, f: object, x: Value) -> Value:
    if isinstance(x, External):
        return s.call(Const(getattr), [x, Const("__dict__")], {})
    if not (isinstance(x, Box) and trees.is_record_class(x.cls or int) and not hasattr(x.cls, "__slots__")):
        s.give_up("`vars` is given something other than a local object")
    x.frozen = True  # the dict would show any change
    return Box(state_of(s, x), dict, frozen=True)
