"""Takes lists of tuples, of dicts and of lists apart into lists of numbers."""

from __future__ import annotations

import enum
import itertools
import operator
import types
from collections.abc import Sequence
from typing import Any

import numpy as np

from adjoint.runtime import trees

DEEPEST = 4
MOST_KINDS = 8
"""Code that uses an item of a mixed list is written once for each kind."""
NOTHING: tuple[None, tuple[frozenset[type], None]] = None, (frozenset(), None)
"""The form of the items of lists that are all empty."""
CONSTANTS = (type(None), type, enum.Enum, types.FunctionType)


class Absent:
    """Stands for an attribute that an object does not have."""


class Mixed:
    """Marks the form of a list that holds texts, objects or constants."""


def is_object_class(cls: type) -> bool:
    """Whether its instances can be numbered, and their attributes read without running any of the user's code."""
    is_usual = cls.__getattribute__ is object.__getattribute__ or cls is types.SimpleNamespace
    return is_usual and trees.is_record_class(cls) and not issubclass(cls, CONSTANTS)


def is_plain_class(cls: type) -> bool:
    """Whether a mixed list keeps its instances in a column."""
    return not (cls is str or issubclass(cls, CONSTANTS) or is_object_class(cls))


def form_of(items: list[Any], by_value: bool = False, depth: int = 0) -> Any:
    """What the items have in common, or None. It is one of these:

    - `(None, (types, rank))`, for numbers or arrays
    - `(list, form)`
    - `(class, (keys, a form for each))`, for tuples and dicts, and for objects if they are taken `by_value`
    - `(Mixed, (classes, constants, the form of the other items))`
    """
    classes = frozenset(map(type, items))
    if not items or depth > DEEPEST:
        return None
    if all(cls in (bool, int, float, np.int64, np.float64) for cls in classes):
        return None, (classes, None)
    cls, *others = classes
    if not all(map(is_plain_class, classes)) and (others or not (by_value and is_object_class(cls))):
        return _mixed_form(items, classes, depth)
    if others:
        return None
    if cls is np.ndarray:
        (dtype, rank), *unlike = {(item.dtype, item.ndim) for item in items}
        return None if unlike or dtype.kind not in "biufc" else (None, (frozenset({dtype.type}), rank))
    if cls is list:
        inner = form_of(inside, by_value, depth + 1) if (inside := joined(items)) else NOTHING
        return inner and (list, inner)
    if cls is tuple or (issubclass(cls, tuple) and hasattr(cls, "_fields")):
        layouts: set[tuple[Any, ...]] = {tuple(range(count)) for count in set(map(len, items))}
    elif cls is dict or is_object_class(cls):
        layouts = set(map(tuple, items := items if cls is dict else as_dicts(items)))
        if not all(type(name) is str for name in next(iter(layouts))):
            return None
    else:
        return None
    names, *more = layouts
    fields = () if more else tuple(form_of(column(items, name), by_value, depth + 1) for name in names)
    return (cls, (names, fields)) if fields and None not in fields else None


def _mixed_form(items: list[Any], classes: frozenset[type], depth: int) -> Any:
    numbered = frozenset(cls for cls in classes if cls is str or is_object_class(cls))
    if numbered == classes:
        constants, rest = {}, []
    else:
        constants, rest = {id(x): x for x in items if isinstance(x, CONSTANTS)}, plain_items(items)
    form = form_of(rest, False, depth + 1)
    if len(numbered) + len(constants) >= MOST_KINDS or (rest and form is None):
        return None
    return Mixed, (numbered, frozenset((type(x), x) for x in constants.values()), form)


def plain_items(items: list[Any]) -> list[Any]:
    plain = set(filter(is_plain_class, set(map(type, items))))
    return [item for item in items if type(item) in plain]


def tags(
    items: list[Any], by_class: dict[type, int], constants: list[tuple[Any, int]], other: int
) -> list[int]:
    known = {id(constant): tag for constant, tag in constants}
    return [known[id(x)] if id(x) in known else by_class.get(type(x), other) for x in items]


def as_dicts(objects: list[Any]) -> list[dict[str, Any]]:
    return list(map(trees.attributes, objects))


def is_tree(x: Any) -> bool:
    """Whether nothing in it that can change has two names."""
    seen, work = set(), [x]
    for node in work:
        if (items := trees.children(node)) is not None or isinstance(node, np.ndarray):
            if id(node) in seen and not isinstance(node, tuple):
                return False
            seen.add(id(node))
            work += (items or {}).values()
    return True


def copies(arrays: list[Any]) -> list[Any]:
    return list(map(np.array, arrays))


def nones(items: list[Any]) -> list[None]:
    return [None] * len(items)


def column(items: list[Any], k: int | str) -> list[Any]:
    return list(map(operator.itemgetter(k), items))


def values(mapping: dict[Any, Any]) -> list[Any]:
    return list(mapping.values())


def joined(rows: Sequence[Any]) -> list[Any]:
    return list(itertools.chain.from_iterable(rows))


def bounds(rows: list[Any], end: int) -> list[int]:
    """Where in `joined` each row starts, or, for an `end` of 1, stops."""
    return list(itertools.accumulate(map(len, rows), initial=0))[end : len(rows) + end]


def without(handles: list[int], k: int) -> list[int]:
    return handles[:k] + handles[k + 1 :]


def last_moved(handles: list[int], k: int) -> list[int]:
    return handles[:k] + handles[-1:] + handles[k:-1]
