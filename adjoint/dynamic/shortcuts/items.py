"""The shortcuts for subscripts."""

from __future__ import annotations

import operator
from typing import Any

from numpy import float64, ndarray

from adjoint.dynamic.containers import is_plain_key, is_position
from adjoint.dynamic.shortcuts.table import READS, WRITES, shortcut
from adjoint.dynamic.ties.replay import REPLAY


def is_element(x: ndarray, index: Any) -> bool:
    return is_position(index) and x.ndim == (len(index) if type(index) is tuple else 1)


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
                if x.dtype.names:
                    return calls.resolve(operator.getitem, x, index)
                calls.gathered(item, x, index)
            return item
        if cls is dict and is_plain_key(calls, index):
            return x[index]
        if cls in READS and (item := READS[cls](x, index)) is not NotImplemented:
            return item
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
        if cls in WRITES and WRITES[cls](calls, x, index, value) is not NotImplemented:
            return
    calls.resolve(operator.setitem, x, index, value)
