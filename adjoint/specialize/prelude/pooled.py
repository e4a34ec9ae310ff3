"""Lists and dicts that are kept in a pool, so that each may have several names and still change."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from adjoint.ops.registry import decline
from adjoint.specialize.prelude.keyed import is_used
from adjoint.specialize.prelude.list_methods import bound, contains, index_of, position
from adjoint.specialize.prelude.stand_ins import StandIn

PREFIX = "at_"
"""It keeps a record's keys apart from its methods."""


class Record(StandIn):
    """A dict whose keys are texts, and never change."""

    names: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __contains__(self, key: Any) -> bool:
        return key in self.names

    def __getitem__(self, key: Any) -> Any:
        if key not in self.names:
            raise KeyError(key)
        return getattr(self, PREFIX + key)

    def __setitem__(self, key: Any, value: Any) -> None:
        if key not in self.names:
            decline("a dict in a long list gains a key")
        setattr(self, PREFIX + key, value)

    def get(self, key: Any, default: Any = None, /) -> Any:
        return self[key] if key in self.names else default

    def keys(self) -> Iterator[str]:
        return iter(self.names)

    def values(self) -> Iterator[Any]:
        return (self[key] for key in self.names)

    def items(self) -> Iterator[Any]:
        return ((key, self[key]) for key in self.names)


class List(StandIn):
    """A stretch of the one list that its pool has. When that is full, it moves to a stretch twice as long."""

    store: list[Any]

    def __init__(self) -> None:
        self.start = self.length = self.room = 0

    def __len__(self) -> int:
        return self.length if is_used(self.store) else 0

    def __iter__(self) -> Iterator[Any]:
        k = 0
        while is_used(self.store) and k < self.length:
            yield self.store[self.start + k]
            k += 1

    def as_operand(self) -> Any:
        return [self.store[self.start + k] for k in range(len(self))]

    def __reversed__(self) -> Iterator[Any]:
        k = len(self) - 1
        while is_used(self.store) and 0 <= k < self.length:
            yield self.store[self.start + k]
            k -= 1

    def __contains__(self, item: Any) -> bool:
        return contains(self, item)

    def index(self, item: Any, /) -> int:
        return index_of(self, item)

    def __getitem__(self, k: Any) -> Any:
        if isinstance(k, slice):
            return self.as_operand()[k]
        if not is_used(self.store):
            raise IndexError("list index out of range")
        return self.store[self.start + position(k, self.length)]

    def __setitem__(self, k: Any, item: Any) -> None:
        if not is_used(self.store):
            raise IndexError("list assignment index out of range")
        self.store[self.start + position(k, self.length)] = item

    def append(self, item: Any, /) -> None:
        store, length = self.store, self.length
        if is_used(store) and length < self.room:
            store[self.start + length] = item
        else:
            start = len(store)
            for k in range(len(self)):
                store.append(store[self.start + k])
            for _ in range(length + 2):
                store.append(item)
            self.start, self.room = start, 2 * length + 2
        self.length = length + 1

    def extend(self, items: Any, /) -> None:
        for item in list(items):
            self.append(item)

    def pop(self, k: int = -1, /) -> Any:
        item = self[k]
        self.length -= 1
        for j in range(self.start + position(k, self.length + 1), self.start + self.length):
            self.store[j] = self.store[j + 1]
        return item

    def insert(self, k: int, item: Any, /) -> None:
        k = bound(k, self.length, 0)
        self.append(item)
        for j in range(self.start + self.length - 1, self.start + k, -1):
            self.store[j] = self.store[j - 1]
        self.store[self.start + k] = item

    def remove(self, item: Any, /) -> None:
        self.pop(self.index(item))

    def clear(self) -> None:
        self.length = 0
