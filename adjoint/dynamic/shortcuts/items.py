"""The shortcuts for subscripts, and for the built-ins that iterate over containers or measure them."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy import float64, ndarray

from adjoint.dynamic.calls import Calls
from adjoint.dynamic.shortcuts.table import SHORTCUTS, shortcut
from adjoint.dynamic.ties.replay import REPLAY
from adjoint.frontend.callees import Callee
from adjoint.runtime import language

INTEGERS = frozenset({int, np.int64, np.int32})
SIZED = frozenset({list, tuple, dict, set, frozenset, str, range, ndarray})
_VIEWS: list[object] = [{}.keys(), {}.values(), {}.items(), iter([]), iter(()), iter(range(0)), reversed([])]
ITERATED = frozenset({list, tuple, dict, set, range, zip, enumerate, reversed, map, *map(type, _VIEWS)})
"""Iterating over one of these computes nothing, or nothing that is not followed already."""
ORDERED = frozenset({float, int, float64})


def is_position(index: Any) -> bool:
    cls = type(index)
    return INTEGERS.issuperset(map(type, index)) if cls is tuple else cls in INTEGERS


def is_element(x: ndarray, index: Any) -> bool:
    return is_position(index) and x.ndim == (len(index) if type(index) is tuple else 1)


def is_plain_key(calls: Calls, key: object) -> bool:
    """Whether it cannot be a tie to find it."""
    return id(key) not in calls.active if type(key) is str else is_position(key)


@shortcut(operator.getitem)
def getitem(calls: Any, x: Any, index: Any) -> Any:
    cls = type(x)
    if calls.is_direct:
        if cls is list or cls is tuple:
            return x[index]
        if cls is ndarray:
            item, active, store = x[index], calls.active, calls.store
            if (id(x) not in active or store.stale) and not store.is_active(x):
                return item
            if type(item) is float64 and (type(index) is int or is_position(index)):
                active[k := id(item)] = item
                if calls.is_reverse:
                    calls.pending.append((k, 0, x, 0, index))
                else:
                    for store.derivatives in calls.directions:
                        store.derivatives[k] = store.shadow(x).item(index)
            elif type(item) is ndarray and item.base is x and id(x) in active:
                store.note_view(item, x, index)
            elif not (isinstance(item, ndarray) and store.root(item) is store.root(x)):
                calls.gathered(item, x, index)
            return item
        if cls is dict and is_plain_key(calls, index):
            return x[index]
    return calls.resolve(operator.getitem, x, index)


@shortcut(operator.setitem)
def setitem(calls: Any, x: Any, index: Any, value: Any) -> None:
    cls = type(x)
    if calls.is_direct:
        if cls is dict or (cls is list and type(index) is not slice):
            if (replay := REPLAY.get()) is not None:
                replay.changing(x)
            x[index] = value
            return
        if cls is ndarray and type(value) in calls.reals and not (store := calls.store).copies:
            source = i if (i := id(value)) in calls.active else 0
            if id(x) in calls.written:
                if x.ndim == 1 if type(index) is int else is_element(x, index):
                    if (replay := REPLAY.get()) is not None:
                        replay.changing(x)
                    x[index] = value
                    if calls.is_reverse:
                        calls.pending.append((0, source, x, 0, index))
                    else:
                        for store.derivatives in calls.directions:
                            store.shadow(x)[index] = store.derivatives[source] if source else 0.0
                    return
            elif not source and not store.is_active(x) and x.dtype.kind != "O":
                if (replay := REPLAY.get()) is not None:
                    replay.changing(x)
                x[index] = value
                return
        if (
            cls is type(value) is ndarray
            and id(x) in calls.active
            and calls.store.is_view_at(value, x, index)
        ):
            if x.flags.writeable and not calls.store.stale:
                return
    calls.resolve(operator.setitem, x, index, value)


@shortcut(list.append)
def append(calls: Calls, items: list[object], item: object) -> None:
    if not calls.is_direct or type(items) is not list:
        return calls.resolve(list.append, items, item)
    if (replay := REPLAY.get()) is not None:
        replay.changing(items)
    return items.append(item)


@shortcut(language.is_in)
def is_in(calls: Calls, item: object, container: Any) -> Any:
    if calls.is_direct and type(container) in SIZED and is_plain_key(calls, item):
        return item in container
    return calls.resolve(language.is_in, item, container)


@shortcut(len)
def length(calls: Calls, x: Any) -> Any:
    return len(x) if calls.is_direct and type(x) in SIZED else calls.resolve(len, x)


@shortcut(iter)
def iterate(calls: Calls, x: Any) -> Any:
    return iter(x) if calls.is_direct and type(x) in ITERATED else calls.resolve(iter, x)


@shortcut(language.unpack)
def unpack(calls: Calls, x: Any, count: int) -> Any:
    if calls.is_direct and (type(x) is tuple or type(x) is list) and len(x) == count:
        return x
    return calls.resolve(language.unpack, x, count)


def _extreme(f: Callee) -> Callee:
    def extreme(calls: Calls, a: object, b: object) -> Any:
        is_plain = calls.is_direct and type(a) in ORDERED and type(b) in ORDERED
        return f(a, b) if is_plain and a != b else calls.resolve(f, a, b)

    extreme.__name__ = f"{f.__name__}imum"
    return extreme


SHORTCUTS[2].update((id(f), _extreme(f)) for f in (min, max))
