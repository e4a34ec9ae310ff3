"""The built-in functions whose treatment depends on their arguments."""

from __future__ import annotations

import collections
import functools
import inspect
import itertools
import operator
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from adjoint import errors
from adjoint.dynamic.calls import Calls, handles, handles_instances
from adjoint.dynamic.containers import Callback, entries, look_up, move
from adjoint.dynamic.store import MOST_SEARCHED
from adjoint.dynamic.ties.hearing import place
from adjoint.dynamic.ties.replay import REPLAY
from adjoint.frontend.callees import Callee, is_installed, python_method
from adjoint.ops.registry import Mover, record_of
from adjoint.ops.ties import Role
from adjoint.runtime import language, ties
from adjoint.runtime.special import real_sign
from adjoint.runtime.subclasses import plain
from adjoint.runtime.trees import NUMBERS


@handles(language.call_spread)
def call_spread(
    calls: Calls, f: Callee, function: Callee, args: Sequence[object], *keywords: Mapping[str, object]
) -> Any:
    mappings = [
        dict(entries(calls, m)) if type(m) is not dict and hasattr(m, "keys") else m for m in keywords
    ]
    return calls.apply(function, *args, **language.merge_keywords(*mappings))


@handles(language.for_sign)
def for_sign(calls: Calls, f: Callee, function: Callee, x: object) -> Any:
    """A search may go by that ratio, as by a test."""
    if isinstance(x, float | np.ndarray) and np.result_type(x).kind == "f":
        calls.apply(real_sign, x)
    return calls.apply(function, x)


@handles(language.only_compared)
def only_compared(calls: Calls, f: Callee, function: Callee, x: object) -> Any:
    """The kink of `abs` cannot matter then, and the comparison notes its own ties."""
    site = record_of(function).tie
    if site is None or site.role is not Role.KINK or not isinstance(x, NUMBERS):
        return calls.apply(function, x)
    with calls.hearing:
        return calls.apply(function, x)


@handles(operator.is_, operator.is_not)
def identical(calls: Calls, f: Callee, a: object, b: object) -> Any:
    if (
        type(a) is np.ndarray
        and type(b) is np.ndarray
        and a is not b
        and (replay := REPLAY.get()) is not None
    ):
        replay.telling_apart(a, b)
    if (
        a is not b
        and calls.store.original(a) is calls.store.original(b)
        and (chain := errors.current_chain())
    ):
        text = "one array has two names here, which are independent variables in the derivative, so `is` is false"
        errors.warn_at(chain[-1], text)
    return f(a, b)


@handles(iter)
def iterate(calls: Calls, f: Callee, x: Any, *sentinel: object) -> Any:
    return iter(Callback(calls, x), *sentinel) if sentinel else calls.iterate(x)


@handles(next)
def advance(calls: Calls, f: Callee, iterator: Any, *default: object) -> Any:
    if type(iterator) is np.flatiter:
        array, place = plain(iterator.base), iterator.coords
        found = next(iterator, default)
        if found is not default:
            return calls.apply(operator.getitem, array, place)
    elif (method := python_method(type(iterator), "__next__")) is not None:
        iterator = calls.until(StopIteration, iter([functools.partial(method, iterator)]))
    elif isinstance(iterator, Iterator):
        iterator = calls.remembered(iterator)
    return next(iterator, *default)


@handles(language.is_in, operator.contains)
def contains(calls: Calls, f: Callee, a: Any, b: Any) -> Any:
    item, container = (a, b) if f is language.is_in else (b, a)
    look_up(calls, container, item)
    method = python_method(type(container), "__contains__")
    return item in container if method is None else bool(calls.apply(method, container, item))


@handles(any, all)
def truth_of_items(calls: Calls, f: Callee, items: object, /) -> Any:
    return f(map(calls.truth, calls.iterable(items)))


@handles(hash)
def fingerprint(calls: Calls, f: Callee, x: object, /) -> Any:
    """It may be a cache's key. Every run would note the same, so this is no tie that can be counted."""
    if type(x).__hash__ is object.__hash__:
        return f(x)
    if (method := python_method(type(x), "__hash__")) and calls.store.search([x], MOST_SEARCHED) is None:
        calls.apply(method, x)  # it notes what it hashes
        return f(x)
    ties.note(ties.Tie.EARLY, calls.store.reaches(x))
    return f(x)


@handles(set, frozenset, collections.Counter)
def distinct_items(calls: Calls, f: Callee, *args: object, **kwargs: object) -> Any:
    if not args:
        return f(**kwargs)
    if f is collections.Counter and isinstance(args[0], Mapping):
        return f(dict(entries(calls, args[0])), *args[1:], **kwargs)
    result = f(items := [*calls.iterate(args[0])], *args[1:], **kwargs)
    if len(result) < len(items) and calls.store.reaches(items):
        ties.note(ties.Tie.EQUAL, len(items) - len(result), place())
    return result


@handles(reversed)
def backwards(calls: Calls, f: Callee, x: Any) -> Any:
    if (method := python_method(type(x), "__reversed__")) is not None:
        return calls.apply(method, x)
    if isinstance(x, np.ndarray) or python_method(type(x), "__getitem__"):
        return (calls.apply(operator.getitem, x, k) for k in reversed(range(len(x))))
    return reversed(x)


@handles(min, max)
def extreme(calls: Calls, f: Callee, *args: object, **kwargs: object) -> Any:
    return move(calls, Mover((0,) if len(args) == 1 else (), keyed=True), f, args, kwargs)


@handles(itertools.accumulate)
def accumulate(
    calls: Calls, f: Callee, iterable: object, func: Callee | None = None, **kwargs: object
) -> Any:
    return f(calls.iterable(iterable), Callback(calls, func or operator.add), **kwargs)


@handles(itertools.starmap)
def starmap(calls: Calls, f: Callee, function: Callee, iterable: object) -> Any:
    return f(Callback(calls, function), map(calls.iterable, calls.iterable(iterable)))


@handles(itertools.count)
def count(calls: Calls, f: Callee, start: object = 0, step: object = 1) -> Any:
    if isinstance(start, int) and isinstance(step, int):
        return f(start, step)
    return accumulate(calls, itertools.accumulate, itertools.repeat(step), initial=start)


@handles(dict)
def make_dict(calls: Calls, f: Callee, /, *args: object, **kwargs: object) -> Any:
    return dict(*(entries(calls, x) for x in args), **kwargs)


@handles(np.ndindex)
def indices(calls: Calls, f: Callee, *shape: object) -> Any:
    """Its own iterator is written in Python, so each step would be followed."""
    return map(tuple, f(*shape))


@handles(np.ndenumerate)
def enumerate_array(calls: Calls, f: Callee, arr: object) -> Any:
    array = calls.apply(np.asarray, arr)
    return ((index, calls.apply(operator.getitem, array, index)) for index in np.ndindex(array.shape))


class Broadcast:
    """`np.broadcast`, which is mostly asked for its shape. Its own iterators would lose the derivative."""

    def __init__(self, operands: Sequence[ArrayLike]) -> None:
        real = np.broadcast(*operands)
        self.shape, self.size, self.numiter = real.shape, real.size, real.numiter
        self.ndim = self.nd = real.ndim

    def __iter__(self) -> Any:
        errors.refuse("`broadcast` iterates over differentiated values", "use `np.broadcast_arrays`.")

    __next__ = __iter__

    def __getattr__(self, name: str) -> Any:
        if name in ("iters", "index", "reset"):
            iter(self)
        raise AttributeError(name)


@handles(np.broadcast)
def broadcast(calls: Calls, f: Callee, *operands: ArrayLike) -> Any:
    return Broadcast(operands) if calls.varies(*operands) else f(*operands)


@handles(locals, globals)
def look_at_frame(calls: Calls, f: Callee, *args: object, **kwargs: object) -> Any:
    calls.refuse(f"`{f.__name__}` looks at the running function's variables", "write the code out instead.")


@handles(sys._getframe, inspect.currentframe)
def get_frame(calls: Calls, f: Callee, *args: object) -> Any:
    """Libraries look at frames to word their warnings. A user's code would find the wrong variables there."""
    chain = errors.current_chain()
    return f(*args) if chain and is_installed(chain[-1].file) else look_at_frame(calls, f)


@handles_instances(type(functools.cmp_to_key(max)))
def make_key(calls: Calls, key: Callee, x: object) -> Any:
    return key(x)


@handles(errors.refuse)
def refuse(calls: Calls, f: Callee, cause: str, way_out: str) -> Any:
    calls.refuse(cause, way_out)


@handles(vars)
def attributes(calls: Calls, f: Callee, *args: object) -> Any:
    return vars(*args) if args else look_at_frame(calls, f)


@handles_instances(Callback)
def call_back(calls: Calls, callback: Callback, /, *args: object, **kwargs: object) -> Any:
    return calls.apply(callback.function, *args, **kwargs)
