"""Lists, tuples and dicts, and their methods, at compile time."""

from __future__ import annotations

import operator
from typing import Any

from adjoint.ir import ops
from adjoint.ir.nodes import NONE, Const, Effect, Pack, Var, is_static, pack
from adjoint.ir.types import Seq
from adjoint.runtime import language, trees
from adjoint.specialize import prelude
from adjoint.specialize.core.values import Box, Indexed, Value, entries, is_pack, lift, table
from adjoint.specialize.interpreter.calls import Specialiser, handles


@handles(list, (list, "copy"))
def make_list(s: Specialiser, f: Any, iterable: Value = None) -> Value:
    return s.listed(iterable or pack())


@handles(tuple)
def make_tuple(s: Specialiser, f: Any, iterable: Value = None) -> Value:
    items = s.counted(iterable or pack())
    return s.give_up("a tuple's length is known only at run time") if items is None else pack(*items)


@handles((list, "append"))
def append(s: Specialiser, name: str, x: Value, item: Value) -> Value:
    s.append(x, item)
    return NONE


@handles((list, "extend"))
def extend(s: Specialiser, name: str, x: Value, items: Value) -> Value:
    s.each(items, lambda item: s.append(x, item))
    return NONE


@handles((list, "pop"), (list, "insert"), (list, "reverse"))
def rearrange(s: Specialiser, name: str, x: Value, *args: Value) -> Value:
    x = s.mutable(x)
    state = s.opened(x).state
    if s.items(x) is None or not all(map(is_static, args[:1])):
        if name == "pop" and not args and isinstance(state, Var):
            return pop_last(s, x, state)
        if name == "insert":
            s.become(x, s.defined(prelude.list_methods.inserted, x, *args))
            return NONE
        if name == "reverse":
            s.become(x, s.listed(s.call_known(reversed, [x], {})))
            return NONE
        item = s.get_item(x, index := args[0] if args else Const(-1))
        s.become(x, s.defined(prelude.list_methods.without, x, index))
        return item
    items = list(state.items)
    try:
        result = getattr(items, name)(*map(s.key, args[:1]), *args[1:])
    except (IndexError, TypeError):
        s.give_up("an index is out of range")
    s.put(x, Pack(list, tuple(items)))
    return result or NONE


def pop_last(s: Specialiser, x: Box, state: Var) -> Value:
    if not isinstance(state.type, Seq) or state.type.item is None:
        s.give_up("a list that may be empty is popped")
    rest, item = s.emit_several(ops.pop, [state], {}, [state.type, state.type.item], Effect.WRITE)
    rest.name = state.name
    s.put(x, rest)
    return s.wrap(item)


@handles((list, "clear"), (dict, "clear"))
def clear(s: Specialiser, name: str, x: Value) -> Value:
    s.put(x := s.mutable(x), Pack(x.cls, ()))
    return NONE


@handles(operator.delitem)
def delete(s: Specialiser, f: Any, x: Value, index: Value) -> Value:
    if s.class_of(x) not in (list, dict):
        s.give_up("an item is deleted by code that is known only at run time")
    if is_pack(index, slice):
        s.set_item(x, index, pack())
    else:
        s.call_method(x, "pop", [index], {})
    return NONE


@handles((list, "index"), (tuple, "index"), (list, "count"), (tuple, "count"))
def search(s: Specialiser, name: str, x: Value, item: Value) -> Value:
    if not (is_static(s.atom(x)) and is_static(item)):
        return s.defined(
            prelude.list_methods.index_of if name == "index" else prelude.list_methods.count_of, x, item
        )
    return s.fold(lambda items, key: getattr(items, name)(key), [s.atom(x), item], {})


@handles(dict, (dict, "copy"))
def make_dict(s: Specialiser, f: Any, source: Value = None, /, **kwargs: Value) -> Value:
    result = Box(table({}), dict)
    update(s, "update", result, source, **kwargs)
    return result


@handles((dict, "update"))
def update(s: Specialiser, name: str, x: Value, source: Value = None, /, **kwargs: Value) -> Value:
    found = {} if source is None else s.mapping(source)
    if found is None:
        pairs = (
            s.defined(prelude.list_methods.pairs_of, source)
            if hasattr(s.class_of(source), "keys")
            else source
        )
        s.each(pairs, lambda pair: s.set_item(x, *s.unpack(pair, 2)))
    x = s.mutable(x)
    s.put(x, table(entries(s.state_of(x)) | (found or {}) | kwargs))
    return NONE


@handles((dict, "pop"))
def take_out(s: Specialiser, name: str, x: Value, key: Value, default: Value = None) -> Value:
    items = entries(s.state_of(x := s.mutable(x)))
    found = items.pop(s.key(key), default) or s.give_up("a key is missing")
    s.put(x, table(items))
    return found


@handles((dict, "get"))
def get(s: Specialiser, name: str, x: Value, key: Value, default: Value = NONE) -> Value:
    return s.get_item(x, key) if s.call_known(language.is_in, [key, x], {}).value else default


@handles((dict, "keys"), (dict, "values"), (dict, "items"))
def view(s: Specialiser, name: str, x: Value) -> Value:
    box = s.opened(x)
    keys = [*map(lift, s.mapping(box) or {})]

    def item(k: Value) -> Value:
        key = keys[k.value]
        if name == "keys":
            return key
        return pack(key, s.get_item(box, key)) if name == "items" else s.get_item(box, key)

    return s.unchanging(box, Indexed(Const(len(keys)), item, len(keys)))


@handles((dict, "setdefault"), (dict, "__getitem__"), (list, "__getitem__"), (list, "remove"))
def by_definition(s: Specialiser, name: str, x: Value, *args: Value) -> Value:
    definitions = {"setdefault": prelude.list_methods.set_default, "remove": prelude.list_methods.remove}
    return s.defined(definitions.get(name, operator.getitem), x, *args)


@handles(vars)
def attributes(s: Specialiser, f: Any, x: Value) -> Value:
    if not (isinstance(x, Box) and trees.is_record_class(x.cls or int) and not hasattr(x.cls, "__slots__")):
        s.give_up("`vars` is given something other than a local object")
    x.frozen = True  # the dict would show any change
    return Box(s.state_of(x), dict, frozen=True)
