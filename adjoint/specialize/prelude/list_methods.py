"""Positions, slices and searches in lists, tuples and dicts."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from adjoint.ops.registry import decline, is_literal

# Positions


def position(k: int, count: int) -> int:
    if (k < -count) | (k >= count):
        raise IndexError("index out of range")
    return k % count


def bound(k: Any, count: int, default: int) -> int:
    """One end of a slice with a positive step."""
    return default if k is None else max(k + count, 0) if k < 0 else min(k, count)


def position_in_slice(k: int, start: Any, length: int, count: int) -> int:
    return (start if is_literal(start) and start and start > 0 else bound(start, length, 0)) + position(
        k, count
    )


def span(count: int, start: Any, stop: Any, step: Any) -> range:
    if step is None or step > 0:
        return range(bound(start, count, 0), bound(stop, count, count), 1 if step is None else step)
    first = count - 1 if start is None else max(start + count, -1) if start < 0 else min(start, count - 1)
    last = -1 if stop is None else max(stop + count, -1) if stop < 0 else min(stop, count - 1)
    return range(first, last, step)


# Lists and dicts


def gathered(items: Any, order: Any) -> list[Any]:
    return [items[k] for k in order]


def sliced(items: Any, start: Any, stop: Any, step: Any) -> list[Any]:
    return gathered(items, span(len(items), start, stop, step))


def spliced(items: Any, start: Any, stop: Any, step: Any, new: Any) -> list[Any]:
    if step is not None:
        decline("an extended slice of a list is assigned")
    first = bound(start, len(items), 0)
    return items[:first] + new + items[max(first, bound(stop, len(items), len(items))) :]


def is_one_object(a: Any, b: Any) -> Any:
    """`a is b`, for objects in pools, and otherwise False. A handler does the work."""


def is_match(item: Any, wanted: Any) -> Any:
    if isinstance(wanted, np.ndarray):  # a list would find it by its identity
        decline("an array is searched for")
    return is_one_object(item, wanted) or item == wanted


def index_of(items: Any, wanted: Any) -> int:
    for k, item in enumerate(items):
        if is_match(item, wanted):
            return k
    raise ValueError("the item is not in the list")


def count_of(items: Any, wanted: Any) -> int:
    return sum(1 for item in items if is_match(item, wanted))


def contains(items: Any, wanted: Any) -> bool:
    return any(is_match(item, wanted) for item in items)


def remove(items: Any, wanted: Any) -> None:
    del items[index_of(items, wanted)]


def unpack_starred(items: Any, before: int, after: int) -> tuple[Any, ...]:
    if len(items) < before + after:
        raise ValueError(
            f"not enough values to unpack (expected at least {before + after}, got {len(items)})"
        )
    head, tail = [items[k] for k in range(before)], [items[k - after] for k in range(after)]
    return (*head, gathered(items, range(before, len(items) - after)), *tail)


def check_arity(args: Any, count: int) -> None:
    if len(args) != count:
        raise TypeError(f"the function takes {count} positional arguments but {len(args)} were given")


def differ(a: Any, b: Any) -> Any:
    return a != b if isinstance(a, (float, int, np.generic)) else not (is_one_object(a, b) or a == b)


def compare_tuples(compare: Any, a: Any, b: Any) -> Any:
    for x, y in zip(a, b):
        if differ(x, y):
            return compare(x, y)
    return compare(len(a), len(b))


def compare_records(compare: Any, a: Any, b: Any, names: Any) -> Any:
    """As the methods that `dataclasses` writes do."""
    if compare is operator.eq:
        return a is b or all(is_match(getattr(a, name), getattr(b, name)) for name in names)
    return compare(*[tuple([getattr(x, name) for name in names]) for x in (a, b)])


def from_keys(keys: Any, value: Any = None, /) -> dict[Any, Any]:
    return {key: value for key in keys}


def set_default(table: Any, key: Any, default: Any = None, /) -> Any:
    if key not in table:
        table[key] = default
    return table[key]


def pairs_of(mapping: Any) -> Iterator[Any]:
    return ((key, mapping[key]) for key in mapping.keys())


def merged(a: Any, b: Any) -> dict[Any, Any]:
    return {**a, **b}


def shuffle(permutation: Any, x: Any) -> None:
    """It draws the same numbers as a shuffle does."""
    order = permutation(len(x))
    x[:] = x[order] if isinstance(x, np.ndarray) else gathered(x, order)


def bisect_left(a: Any, x: Any, lo: int = 0, hi: Any = None, *, key: Any = None) -> int:
    return bisected(a, lambda item: keyed(key, item) < x, lo, len(a) if hi is None else hi)


def bisect_right(a: Any, x: Any, lo: int = 0, hi: Any = None, *, key: Any = None) -> int:
    return bisected(a, lambda item: not x < keyed(key, item), lo, len(a) if hi is None else hi)


def keyed(key: Any, item: Any) -> Any:
    return item if key is None else key(item)


def bisected(a: Any, comes_before: Any, low: int, high: int) -> int:
    while low < high:
        middle = (low + high) // 2
        if comes_before(a[middle]):
            low = middle + 1
        else:
            high = middle
    return low


def insort(a: Any, x: Any, *, key: Any = None) -> None:
    a.insert(bisect_right(a, keyed(key, x), key=key) if len(a) else 0, x)


def insort_left(a: Any, x: Any, *, key: Any = None) -> None:
    a.insert(bisect_left(a, keyed(key, x), key=key) if len(a) else 0, x)
