"""Derivatives that are taken inside one another."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Protocol, Self, TypeVar


class Nested(Protocol):
    @property
    def outer(self) -> Self | None: ...


N = TypeVar("N", bound=Nested)


def levels(calls: N | None) -> Iterator[N]:
    """A derivative, and those that it is nested in."""
    while calls is not None:
        yield calls
        calls = calls.outer
