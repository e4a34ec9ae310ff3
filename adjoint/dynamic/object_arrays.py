"""Arrays of objects, used as tables. They hold references, as a list does, so what they hold keeps its derivative.

NumPy makes new floats where it unpacks an array of numbers into one, or computes. That is checked for afterwards.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from adjoint.dynamic.calls import Calls, describe
from adjoint.frontend.callees import Callee, Kwargs
from adjoint.runtime import trees
from adjoint.runtime.subclasses import plain

AS_FLOATS = "convert it with `astype(float)`, or take its items one at a time."


def has_objects(x: object) -> bool:
    return isinstance(x, np.ndarray) and x.dtype.kind == "O"


def _items(x: Any, seen: set[int]) -> Iterator[object]:
    """It, and all that NumPy could find by unpacking it."""
    if id(x) not in seen:
        seen.add(id(x))
        yield x
        for item in plain(x).flat if has_objects(x) else x if isinstance(x, (list, tuple)) else ():
            yield from _items(item, seen)


def _keeps_references(result: object, source: object) -> bool:
    known = {*map(id, _items(source, set()))}
    made = [x for x in _items(result, known) if not (has_objects(x) and x is result)]
    return all(isinstance(x, (int, str, bytes, type(None))) for x in made)


def _unpacked(calls: Calls, x: Any) -> Any:
    """With lists of Python's numbers for its arrays, which is what NumPy would make of them."""
    if isinstance(x, (list, tuple)):
        return [_unpacked(calls, item) for item in x]
    if not (isinstance(x, (np.ndarray, np.generic)) and trees.is_inexact(x)):
        return x
    return calls.apply(plain(x).tolist)


def moving(calls: Calls, f: Callee, store: Callable[[Any], Any], source: object) -> Any:
    """`store(source)` gives the references that f has moved."""
    if _keeps_references(result := store(source), source):
        return result
    if _keeps_references(result := store(source := _unpacked(calls, source)), source):
        return result
    calls.refuse(f"{describe(f)} computes with differentiated values in an array of objects", AS_FLOATS)


def set_item(calls: Calls, f: Callee, x: np.ndarray, index: Any, value: object) -> None:
    def store(value: object) -> object:
        x[index] = value
        return x[index]

    moving(calls, f, store, value)


def move(calls: Calls, f: Callee, args: Sequence[Any], kwargs: Kwargs, dtype: np.dtype | None) -> Any:
    """f is linear in its first argument. `dtype` is what it converts that to."""
    if dtype is not None and dtype.kind != "O":
        return calls.apply(f, args[0].tolist(), *args[1:], **kwargs)
    return moving(calls, f, lambda source: f(source, *args[1:], **kwargs), args[0])
