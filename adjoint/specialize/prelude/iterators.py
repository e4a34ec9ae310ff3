"""`itertools`, and the functions that consume an iterator."""

from __future__ import annotations

import functools
import math
import statistics
from collections.abc import Iterator
from typing import Any

import numpy as np

MISSING: Any = object()


# Consumers


def first(items: Any, default: Any = MISSING) -> Any:
    for item in items:
        return item
    if default is MISSING:
        raise StopIteration
    return default


def extreme(items: Any, beats: Any, key: Any = None, default: Any = MISSING) -> Any:
    best = record = None
    for item in items:
        score = item if key is None else key(item)
        if record is None or beats(score, record):
            best, record = item, score
    if best is not None:
        return best
    if default is MISSING:
        raise ValueError("the iterable argument is empty")
    return default


def mean(data: Any) -> float:
    items = list(data)
    if not items:
        raise statistics.StatisticsError("fmean requires at least one data point")
    return math.fsum(items) / len(items)


def from_iterator(iter: Any, dtype: Any) -> Any:
    return np.array(list(iter), dtype)


def item_getter(*keys: Any) -> Any:
    return lambda x: x[keys[0]] if len(keys) == 1 else tuple([x[key] for key in keys])


def attribute_getter(name: str, /) -> Any:
    return lambda x: functools.reduce(getattr, name.split("."), x)


# Iterators


def item_of(source: Any, k: int) -> Any:
    """An item of an iterator whose length is known, by position. A handler does the work."""


def check_same_length(a: int, b: int) -> None:
    if a != b:
        raise ValueError("zip() arguments have different lengths")


def zip_around(before: Any, after: Any, generator: Any) -> Iterator[Any]:
    """`zip` with one generator, which is not advanced once what stands before it has ended."""
    if before is None or before[0]:
        for k, item in enumerate(generator):
            if after is not None and k >= after[0]:
                break
            yield (*(() if before is None else before[1](k)), item, *(() if after is None else after[1](k)))
            if before is not None and k + 1 >= before[0]:
                break


def flattened(iterables: Any) -> Iterator[Any]:
    for items in iterables:
        yield from items


def chain(*iterables: Any) -> Iterator[Any]:
    return flattened(iterables)


def count(start: Any = 0, step: Any = 1) -> Iterator[Any]:
    while True:
        yield start
        start = start + step


def repeat(item: Any, times: Any = None) -> Iterator[Any]:
    for _ in count() if times is None else range(times):
        yield item


def islice(items: Any, first: Any, stop: Any = MISSING, step: Any = None, /) -> Iterator[Any]:
    start, stop = (0, first) if stop is MISSING else (0 if first is None else first, stop)
    if stop is None or stop > 0:
        for k, item in enumerate(items):
            if k >= start and (step is None or (k - start) % step == 0):
                yield item
            if stop is not None and k + 1 >= stop:
                break


def filtered(test: Any, items: Any, /) -> Iterator[Any]:
    return (item for item in items if (item if test is None else test(item)))


def takewhile(test: Any, items: Any, /) -> Iterator[Any]:
    for item in items:
        if not test(item):
            break
        yield item


def starmap(function: Any, items: Any, /) -> Iterator[Any]:
    return (function(*item) for item in items)


def accumulate(iterable: Any, func: Any = None, *, initial: Any = None) -> Iterator[Any]:
    total = initial
    if total is not None:
        yield total
    for item in iterable:
        total = new = item if total is None else total + item if func is None else func(total, item)
        yield new


def nth(pool: Any, k: int) -> Any:
    return pool.start + k * pool.step if isinstance(pool, range) else pool[k]


def product(*pools: Any, repeat: int = 1) -> Iterator[Any]:
    pools = pools * repeat
    if not pools:
        yield ()
    else:
        for head in pools[0]:
            for rest in product(*pools[1:]):
                yield (head, *rest)


def combinations(pool: Any, r: int, start: int = 0) -> Iterator[Any]:
    if r == 0:
        yield ()
    else:
        for k in range(start, len(pool)):
            for rest in combinations(pool, r - 1, k + 1):
                yield (nth(pool, k), *rest)


def with_replacement(pool: Any, r: int, start: int = 0) -> Iterator[Any]:
    if r == 0:
        yield ()
    else:
        for k in range(start, len(pool)):
            for rest in with_replacement(pool, r - 1, k):
                yield (nth(pool, k), *rest)


def permutations(pool: Any, r: Any = None, taken: Any = ()) -> Iterator[Any]:
    if len(taken) == len(tuple(range(len(pool) if r is None else r))):
        yield tuple([nth(pool, k) for k in taken])
    else:
        for k in range(len(pool)):
            if all(k != other for other in taken):
                yield from permutations(pool, r, (*taken, k))


def cycle(pool: Any) -> Iterator[Any]:
    if len(pool):
        for k in count():
            yield nth(pool, k % len(pool))


def zip_longest(*pools: Any, fillvalue: Any = None) -> Iterator[Any]:
    for k in range(max([len(pool) for pool in pools])):
        yield tuple([nth(pool, k) if k < len(pool) else fillvalue for pool in pools])


def smallest(n: int, iterable: Any, key: Any = None) -> list[Any]:
    return sorted(iterable, key=key)[: max(n, 0)]


def largest(n: int, iterable: Any, key: Any = None) -> list[Any]:
    return sorted(iterable, key=key, reverse=True)[: max(n, 0)]


def pairwise(pool: Any) -> Iterator[Any]:
    for k in range(1, len(pool)):
        yield nth(pool, k - 1), nth(pool, k)


def ndindex(*shape: Any) -> Iterator[Any]:
    if len(shape) == 1 and isinstance(shape[0], tuple):
        shape = shape[0]
    return product(*[range(n) for n in shape])


def ndenumerate(a: Any) -> Iterator[Any]:
    return ((index, a[index]) for index in ndindex(np.shape(a)))
