"""Parts of Python and NumPy that are written in C, as Python that the specialiser can turn into plain loops.

Nothing here is ever run.
"""

from __future__ import annotations

import bisect
import collections
import functools
import heapq
import itertools
import math
import operator
import statistics
from collections.abc import Iterator
from typing import Any

import numpy as np

from adjoint.rules.registry import is_literal

MISSING: Any = object()


def decline(reason: str) -> Any:
    """Makes the specialiser give up."""


def item_of(source: Any, k: int) -> Any:
    """An item of an iterator whose length is known, by position."""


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


def inserted(items: Any, k: int, item: Any) -> list[Any]:
    return [item] + items if is_literal(k) and k == 0 else spliced(items, k, k, None, [item])


def without(items: Any, k: int) -> list[Any]:
    k = position(k, len(items))
    return [items[j] for j in range(len(items)) if j != k]


def index_of(items: Any, wanted: Any) -> int:
    for k, item in enumerate(items):
        if item == wanted:
            return k
    raise ValueError("the item is not in the list")


def count_of(items: Any, wanted: Any) -> int:
    return sum(1 for item in items if item == wanted)


def contains(items: Any, wanted: Any) -> bool:
    return any(item == wanted for item in items)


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


def compare_tuples(compare: Any, a: Any, b: Any) -> Any:
    for x, y in zip(a, b):
        if x != y:
            return compare(x, y)
    return compare(len(a), len(b))


def from_keys(keys: Any, value: Any = None, /) -> dict[Any, Any]:
    return {key: value for key in keys}


def looked_up(table: Any, wanted: int) -> Any:
    for key, value in table.items():
        if isinstance(key, int) and key == wanted:
            return value
        if not isinstance(key, (int, str)):
            decline("a key is known only at run time")
    raise KeyError(wanted)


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


def bisect_left(a: Any, x: Any, lo: int = 0, hi: Any = None) -> int:
    return bisected(a, lambda item: item < x, lo, len(a) if hi is None else hi)


def bisect_right(a: Any, x: Any, lo: int = 0, hi: Any = None) -> int:
    return bisected(a, lambda item: not x < item, lo, len(a) if hi is None else hi)


def bisected(a: Any, comes_before: Any, low: int, high: int) -> int:
    while low < high:
        middle = (low + high) // 2
        if comes_before(a[middle]):
            low = middle + 1
        else:
            high = middle
    return low


def insort(a: Any, x: Any) -> None:
    a.insert(bisect_right(a, x), x)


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


# Containers


class StandIn:
    """An object of a library's class. It never leaves the specialised code."""


class Flat(StandIn):
    array: Any

    def as_operand(self) -> Any:
        return np.ravel(self.array)

    def __len__(self) -> int:
        return self.array.size

    def __iter__(self) -> Iterator[Any]:
        return (self.array[index] for index in ndindex(self.array.shape))

    def __getitem__(self, index: Any) -> Any:
        return np.ravel(self.array)[np.arange(self.array.size)[index]]

    def __setitem__(self, index: Any, value: Any) -> None:
        np.put(self.array, np.arange(self.array.size)[index], value)


class Tuple(StandIn):
    """A slice of a tuple, whose length is known only at run time."""

    def __init__(self, items: list[Any]) -> None:
        self.items = items

    def as_operand(self) -> Any:
        return self.items

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.items)

    def __getitem__(self, k: Any) -> Any:
        return Tuple(self.items[k]) if isinstance(k, slice) else self.items[k]


class Deque(StandIn):
    def __init__(self, iterable: Any = (), maxlen: Any = None) -> None:
        self.items, self.maxlen = list(iterable), maxlen
        if maxlen is not None and len(self.items) > maxlen:
            del self.items[: len(self.items) - maxlen]

    def as_operand(self) -> Any:
        return self.items

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.items)

    def __getitem__(self, k: int) -> Any:
        return self.items[operator.index(k)]

    def __setitem__(self, k: int, item: Any) -> None:
        self.items[operator.index(k)] = item

    def append(self, item: Any) -> None:
        self.items.append(item)
        if self.maxlen is not None and len(self.items) > self.maxlen:
            self.items.pop(0)

    def appendleft(self, item: Any) -> None:
        self.items.insert(0, item)
        if self.maxlen is not None and len(self.items) > self.maxlen:
            self.items.pop()

    def extend(self, items: Any) -> None:
        for item in items:
            self.append(item)

    def pop(self) -> Any:
        return self.items.pop()

    def popleft(self) -> Any:
        return self.items.pop(0)


class Set(StandIn):
    """It answers only what does not depend on the order of its items."""

    def __init__(self, iterable: Any = (), /) -> None:
        self.items: list[Any] = []
        for item in iterable:
            self.add(item)

    def __len__(self) -> int:
        return len(self.items)

    def __contains__(self, item: Any) -> bool:
        if not isinstance(item, (int, np.integer, str, tuple)):
            decline("a set holds something other than integers, texts and tuples")
        return item in self.items

    def add(self, item: Any) -> None:
        if item not in self:
            self.items.append(item)


class DefaultDict(StandIn):
    def __init__(self, factory: Any, /, *args: Any, **kwargs: Any) -> None:
        self.factory, self.table = factory, dict(*args, **kwargs)

    def keys(self) -> Any:
        return self.table.keys()

    def values(self) -> Any:
        return self.table.values()

    def items(self) -> Any:
        return self.table.items()

    def get(self, key: Any, default: Any = None, /) -> Any:
        return self.table.get(key, default)

    def __len__(self) -> int:
        return len(self.table)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.table)

    def __contains__(self, key: Any) -> bool:
        return key in self.table

    def __getitem__(self, key: Any) -> Any:
        if key not in self.table:
            self.table[key] = self.factory()
        return self.table[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        self.table[key] = value


POOLING = (
    itertools.permutations,
    itertools.combinations_with_replacement,
    itertools.product,
    itertools.combinations,
)
"""These take all the items of their arguments at once. Their definitions read them by position, when needed."""
BUFFERING = (itertools.pairwise, itertools.cycle, itertools.zip_longest)
"""Their definitions read by position too, but the originals take an item at a time."""
DEFINITIONS: dict[Any, Any] = {
    filter: filtered,
    set: Set,
    heapq.nsmallest: smallest,
    heapq.nlargest: largest,
    itertools.combinations_with_replacement: with_replacement,
    itertools.cycle: cycle,
    itertools.permutations: permutations,
    itertools.zip_longest: zip_longest,
    dict.fromkeys: from_keys,
    bisect.bisect_left: bisect_left,
    bisect.bisect_right: bisect_right,
    bisect.insort: insort,
    collections.deque: Deque,
    collections.defaultdict: DefaultDict,
    operator.itemgetter: item_getter,
    operator.attrgetter: attribute_getter,
    statistics.fmean: mean,
    itertools.accumulate: accumulate,
    itertools.chain: chain,
    itertools.chain.from_iterable: flattened,
    itertools.count: count,
    itertools.islice: islice,
    itertools.repeat: repeat,
    itertools.starmap: starmap,
    itertools.takewhile: takewhile,
    np.fromiter: from_iterator,
    np.ndenumerate: ndenumerate,
    itertools.product: product,
    itertools.combinations: combinations,
    itertools.pairwise: pairwise,
    np.ndindex: ndindex,
}
