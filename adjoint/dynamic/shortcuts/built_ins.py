"""The shortcuts for the built-ins that iterate over containers, measure them or reduce them."""

from __future__ import annotations

import itertools
import math
import operator
import types
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from adjoint.dynamic.calls import ITERATED, Calls
from adjoint.dynamic.containers import is_plain_key
from adjoint.dynamic.shortcuts.table import SHORTCUTS, shortcut
from adjoint.dynamic.ties.replay import REPLAY, changing
from adjoint.frontend.callees import Callee
from adjoint.runtime import language
from adjoint.runtime.trees import REALS

SIZED = frozenset({list, tuple, dict, set, frozenset, str, range})
ORDERED = frozenset({float, int, np.float64})
LISTED = (list, tuple, types.GeneratorType, np.ndarray)


@shortcut(list.append)
def append(calls: Calls, items: list[object], item: object) -> None:
    if not calls.is_direct or type(items) is not list:
        return calls.resolve(list.append, items, item)
    if (replay := REPLAY.get()) is not None:
        replay.changing(items)
    return items.append(item)


@shortcut(list.extend)
def extend(calls: Calls, items: list[object], more: Any) -> None:
    if not calls.is_direct or type(items) is not list:
        return calls.resolve(list.extend, items, more)
    changing(items)
    return items.extend(calls.iterable(more))


@shortcut(language.only_compared)
def only_compared(calls: Calls, f: Any, x: object) -> Any:
    if calls.is_direct and type(x) in REALS and x and (f is abs or f is math.fabs or f is np.abs):
        return calls.apply(f, x)
    return calls.resolve(language.only_compared, f, x)


@shortcut(language.is_in)
def is_in(calls: Calls, item: object, container: Any) -> Any:
    if calls.is_direct and type(container) in SIZED and is_plain_key(calls, item):
        return item in container
    return calls.resolve(language.is_in, item, container)


@shortcut(len)
def length(calls: Calls, x: Any) -> Any:
    return (
        len(x) if calls.is_direct and (type(x) in SIZED or type(x) is np.ndarray) else calls.resolve(len, x)
    )


@shortcut(bool)
def truth(calls: Calls, x: Any) -> Any:
    if isinstance(x, (float, np.floating)) and x and calls.varies(x):
        calls.hearing.hear_nonzero(abs(float(x)))
    is_plain = x is None or type(x) in SIZED or (type(x) in REALS and (id(x) not in calls.active or x))
    return bool(x) if is_plain and calls.is_direct else calls.resolve(bool, x)


@shortcut(iter)
def iterate(calls: Calls, x: Any) -> Any:
    return iter(x) if calls.is_direct and type(x) in ITERATED else calls.resolve(iter, x)


@shortcut(language.unpack)
def unpack(calls: Calls, x: Any, count: int) -> Any:
    if calls.is_direct and (type(x) is tuple or type(x) is list) and len(x) == count:
        return tuple(x)
    if calls.is_direct and type(x) is np.ndarray and x.shape[:1] == (count,):
        return (*calls.iterate(x),)
    return calls.resolve(language.unpack, x, count)


def _leading(calls: Calls, x: Any, kinds: frozenset[type]) -> tuple[Sequence[Any], Iterable[object] | None]:
    """The items, if they are all of these kinds. Otherwise a stand-in for `x`, which may have given some up."""
    if type(x) is list or type(x) is tuple:
        return x, None if kinds.issuperset(map(type, x)) else x
    items = []
    for item in (rest := calls.iterate(x)):
        items.append(item)
        if type(item) not in kinds:
            return items, itertools.chain(items, rest)
    return items, None


@shortcut(sum)
def total(calls: Any, x: object) -> Any:
    if not calls.is_direct or type(x) not in LISTED:
        return calls.resolve(sum, x)
    items, others = _leading(calls, x, REALS)
    if others is not None:
        return calls.resolve(sum, others)
    ans, active = sum(items), calls.active
    if terms := [i for i in map(id, items) if i in active]:
        active[k := id(ans)] = ans
        if calls.is_reverse:
            calls.pending.append((k, 0, tuple(zip(terms, itertools.repeat(1.0))), len(terms), 0))
        else:
            for tangents in calls.directions:
                tangents[k] = sum(map(float, map(tangents.__getitem__, terms)))
    return ans


def _extremes(f: Callee, position: Callee) -> None:
    def of_two(calls: Calls, a: object, b: object) -> Any:
        is_plain = calls.is_direct and type(a) in ORDERED and type(b) in ORDERED
        return f(a, b) if is_plain and a != b else calls.resolve(f, a, b)

    def of_items(calls: Calls, x: object) -> Any:
        if not calls.is_direct or type(x) not in LISTED:
            return calls.resolve(f, x)
        if type(x) is np.ndarray and x.ndim == 1 and x.size and x.dtype == float:
            if np.count_nonzero(x == x[k := position(x)]) == 1:  # neither a tie nor a NaN
                return calls.apply(operator.getitem, x, k)
        items, others = _leading(calls, x, ORDERED)
        if others is None and items.count(best := f(items)) == 1:
            return best
        return calls.resolve(f, items if others is None else others)

    both: list[Callee] = [of_items, of_two]
    for count, made in enumerate(both, 1):
        made.__name__ = f"{f.__name__}_{made.__name__}"
        SHORTCUTS[count][id(f)] = made


_extremes(min, np.argmin)
_extremes(max, np.argmax)
