"""Dicts that are given keys which only the running program knows."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from adjoint.specialize.prelude.iterators import MISSING
from adjoint.specialize.prelude.stand_ins import StandIn

# Handlers do the work of these, in `library/keys.py`.


def new_slots() -> Any:
    """A real dict from each key to its position."""


def slot_of(slots: Any, key: Any, count: int, adds: bool) -> Any:
    """The key's position; or at least `count`, if it is not among the first so many."""


def is_key(key: Any, wanted: Any) -> Any:
    """Whether a dict would take the two for the same."""


def lacks(key: Any) -> Any:
    """Raises KeyError."""


def is_used(items: Any) -> Any:
    """Whether a list may have items. This is known while compiling."""


def allow_deletion(table: Any) -> Any:
    """Starts again, unless the dict is laid out for that."""


class Searched(StandIn):
    """Reads a short dict whose own keys are known, by trying each."""

    def __init__(self, table: dict[Any, Any]) -> None:
        self.table = table

    def __contains__(self, wanted: Any) -> bool:
        return any(is_key(key, wanted) for key in self.table)

    def __getitem__(self, wanted: Any) -> Any:
        for key, value in self.table.items():
            if is_key(key, wanted):
                return value
        return lacks(wanted)

    def get(self, key: Any, default: Any = None, /) -> Any:
        return self[key] if key in self else default


class Keyed(StandIn):
    """A list of keys, a list of values, and an index into them that has no derivative."""

    def __init__(self, shrinks: bool = False) -> None:
        self.slots, self.shrinks = new_slots(), shrinks
        self.names: list[Any] = []
        self.entries: list[Any] = []
        # A deleted key keeps its position. If there can be any, these say which are left.
        self.is_left: list[bool] = []
        self.order: list[int] = []

    def has(self, k: int) -> Any:
        if not is_used(self.entries):
            return False
        return k < len(self.entries) and self.is_left[k] if self.shrinks else k < len(self.entries)

    def __len__(self) -> int:
        return len(self.order if self.shrinks else self.entries)

    def __contains__(self, key: Any) -> bool:
        return self.has(slot_of(self.slots, key, len(self.entries), False))

    def __getitem__(self, key: Any) -> Any:
        k = slot_of(self.slots, key, len(self.entries), False)
        if not self.has(k):
            lacks(key)
        return self.entries[k]

    def get(self, key: Any, default: Any = None, /) -> Any:
        k = slot_of(self.slots, key, len(self.entries), False)
        return self.entries[k] if self.has(k) else default

    def __setitem__(self, key: Any, value: Any) -> None:
        k = slot_of(self.slots, key, len(self.entries), True)
        if is_used(self.entries) and k < len(self.entries):
            self.entries[k] = value
            if self.shrinks and not self.is_left[k]:
                self.is_left[k], self.names[k] = True, key
                self.order.append(k)
        else:
            self.names.append(key)
            self.entries.append(value)
            if self.shrinks:
                self.is_left.append(True)
                self.order.append(k)

    def setdefault(self, key: Any, default: Any = None, /) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def update(self, other: Any = (), /, **named: Any) -> None:
        for key, value in dict(other, **named).items():
            self[key] = value

    def pop(self, key: Any, default: Any = MISSING, /) -> Any:
        allow_deletion(self)
        k = slot_of(self.slots, key, len(self.entries), False)
        if self.has(k):
            self.is_left[k] = False
            self.order.remove(k)
            return self.entries[k]
        if default is MISSING:
            lacks(key)
        return default

    def __delitem__(self, key: Any) -> None:
        self.pop(key)

    def copy(self) -> Any:
        return dict(self)

    def positions(self) -> Iterator[int]:
        count = len(self)
        for k in range(count):
            yield self.order[k] if self.shrinks else k
            if len(self) != count:
                raise RuntimeError("dictionary changed size during iteration")

    def __iter__(self) -> Iterator[Any]:
        return (self.names[k] for k in self.positions())

    def keys(self) -> Any:
        return Part(self, True, False)

    def values(self) -> Any:
        return Part(self, False, True)

    def items(self) -> Any:
        return Part(self, True, True)


class Part(StandIn):
    """A dict's keys, its values, or both."""

    def __init__(self, table: Keyed, has_keys: bool, has_values: bool) -> None:
        self.table, self.has_keys, self.has_values = table, has_keys, has_values

    def __len__(self) -> int:
        return len(self.table)

    def __contains__(self, item: Any) -> bool:
        return item in (list(self) if self.has_values else self.table)

    def __iter__(self) -> Iterator[Any]:
        table = self.table
        if not self.has_values:
            return iter(table)
        return (
            (table.names[k], table.entries[k]) if self.has_keys else table.entries[k]
            for k in table.positions()
        )
