"""Takes lists of tuples, of dicts and of lists apart into lists of numbers."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

DEEPEST = 4


def form_of(items: list[Any], depth: int = 0) -> Any:
    """What the items have in common, or None.

    It is `(list, form)`; `(a tuple class, a form per field)`; or `(None, (types, rank))` for numbers.
    It is `(str, None)` for texts, and `(dict, (keys, a form per key))` for dicts with the same keys.
    """
    classes = frozenset(map(type, items))
    if not items or depth > DEEPEST:
        return None
    if all(cls in (bool, int, float, np.int64, np.float64) for cls in classes):
        return None, (classes, None)
    if len(classes) > 1:
        return None
    (cls,) = classes
    if cls is np.ndarray:
        (dtype, rank), *others = {(item.dtype, item.ndim) for item in items}
        return None if others or dtype.kind not in "biufc" else (None, (frozenset({dtype.type}), rank))
    if cls is str:
        return str, None
    if cls is dict:
        names, *others = set(map(tuple, items))
        if others or not names or not all(type(name) is str for name in names):
            return None
        fields = tuple(form_of(column(items, name), depth + 1) for name in names)
        return None if None in fields else (dict, (names, fields))
    if cls is list:
        return (inner := form_of(joined(items), depth + 1)) and (list, inner)
    if not (cls is tuple or hasattr(cls, "_fields")) or len(set(map(len, items))) > 1:
        return None
    fields = tuple(form_of(list(field), depth + 1) for field in zip(*items))
    return (cls, fields) if fields and None not in fields else None


def column(items: list[Any], k: int | str) -> list[Any]:
    return [item[k] for item in items]


def repeated(tag: int, items: list[Any]) -> list[int]:
    return [tag] * len(items)


def values(mapping: dict[Any, Any]) -> list[Any]:
    return list(mapping.values())


def joined(rows: list[Any]) -> list[Any]:
    return [item for row in rows for item in row]


def bounds(rows: list[Any], end: int) -> list[int]:
    """Where in `joined` each row starts, or, for an `end` of 1, stops."""
    return list(itertools.accumulate(map(len, rows), initial=0))[end : len(rows) + end]


def without(handles: list[int], k: int) -> list[int]:
    return handles[:k] + handles[k + 1 :]


def last_moved(handles: list[int], k: int) -> list[int]:
    return handles[:k] + handles[-1:] + handles[k:-1]
