"""Containers of the standard library and of NumPy, as plain classes."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from adjoint.ops.registry import decline
from adjoint.specialize.prelude.iterators import ndindex


class StandIn:
    """An object of a library's class. It never leaves the specialised code.

    If it has a method `as_operand`, that gives what NumPy would see of it. If it has `override(f, *args)`,
    that takes the place of each operator and function of NumPy that is given it.
    """


class Flat(StandIn):
    array: Any
    is_begun = False

    def as_operand(self) -> Any:
        return np.ravel(self.array)

    def __len__(self) -> int:
        return self.array.size

    def __iter__(self) -> Iterator[Any]:
        if self.is_begun:
            decline("a `flat` iterator is taken up where it was left")
        self.is_begun = True
        return (self.array[index] for index in ndindex(self.array.shape))

    def __getitem__(self, index: Any) -> Any:
        return np.ravel(self.array)[np.arange(self.array.size)[index]]

    def __setitem__(self, index: Any, value: Any) -> None:
        np.put(self.array, np.arange(self.array.size)[index], value)


class Tuple(StandIn):
    """A tuple whose length is known only at run time: a slice of another, or a column that `zip` gives."""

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
        self.items: list[Any] = list()  # a call, so that the plan can give it another form
        self.items.extend(iterable)
        self.maxlen = maxlen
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

    def extendleft(self, items: Any) -> None:
        for item in items:
            self.appendleft(item)

    def insert(self, k: int, item: Any) -> None:
        if self.maxlen is not None and len(self.items) >= self.maxlen:
            raise IndexError("deque already at its maximum size")
        self.items.insert(k, item)

    def rotate(self, count: int = 1) -> None:
        for _ in range(count % len(self.items) if self.items else 0):
            if self.items:
                self.items.insert(0, self.items.pop())

    def remove(self, item: Any) -> None:
        self.items.remove(item)

    def clear(self) -> None:
        self.items.clear()

    def pop(self) -> Any:
        if not self.items:
            raise IndexError("pop from an empty deque")
        return self.items.pop()

    def popleft(self) -> Any:
        if not self.items:
            raise IndexError("pop from an empty deque")
        return self.items.pop(0)


def in_any_order(items: Any) -> Any:
    """Something to iterate over, where the order cannot show. The specialiser has a handler for it."""


class Set(StandIn):
    """It answers only what does not depend on the order of its items."""

    def __init__(self, iterable: Any = (), /) -> None:
        self.table: dict[Any, bool] = {}
        self.update(iterable)

    def __len__(self) -> int:
        return len(self.table)

    def __contains__(self, item: Any) -> bool:
        return item in self.table

    def update(self, other: Any, /) -> None:
        for item in in_any_order(other):
            self.add(item)

    def union(self, other: Any, /) -> Set:
        both = Set(self)
        both.update(other)
        return both

    def intersection(self, other: Any, /) -> Set:
        return Set([item for item in in_any_order(other) if item in self])

    def difference(self, other: Any, /) -> Set:
        others = Set(other)
        return Set([item for item in self.table if item not in others])

    def issubset(self, other: Any, /) -> bool:
        return not self.difference(other)

    def issuperset(self, other: Any, /) -> bool:
        return Set(other).issubset(self)

    def isdisjoint(self, other: Any, /) -> bool:
        return not self.intersection(other)

    def __rsub__(self, other: Any) -> Set:
        return Set(other).difference(self)

    __or__ = __ror__ = union
    __and__ = __rand__ = intersection
    __sub__, __le__, __ge__ = difference, issubset, issuperset

    def __ior__(self, other: Any) -> Set:
        self.update(other)
        return self

    def __iand__(self, other: Any) -> Any:
        decline("a set is changed by an operator")

    __isub__ = __iand__

    def add(self, item: Any) -> None:
        self.table[item] = True

    def discard(self, item: Any) -> None:
        self.table.pop(item, False)

    def remove(self, item: Any) -> None:
        if not self.table.pop(item, False):
            raise KeyError(item)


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

    def pop(self, key: Any, /, *default: Any) -> Any:
        return self.table.pop(key, *default)

    def __delitem__(self, key: Any) -> None:
        del self.table[key]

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


def is_mapping(x: Any) -> Any:
    """A handler does the work."""


class Counter(DefaultDict):
    def __init__(self, items: Any = (), /) -> None:
        self.table = {}
        if is_mapping(items):
            decline("a counter is made from a mapping")
        for item in items:
            self[item] += 1

    def __getitem__(self, key: Any) -> Any:
        return self.table.get(key, 0)

    def __delitem__(self, key: Any) -> None:
        self.table.pop(key, 0)


class Placeholder(StandIn):
    """An array of None."""

    array: Any

    def __bool__(self) -> bool:
        return decline("an array of None is read")
