"""Derivatives that are taken inside one another."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any, Protocol, Self, TypeVar


class Nested(Protocol):
    @property
    def outer(self) -> Self | None: ...


class Follower(Protocol):
    def apply(self, f: object, /, *args: object, **kwargs: object) -> Any: ...


N = TypeVar("N", bound=Nested)


def runner(outer: Follower | None) -> Callable[..., Any]:
    """What makes a call so that the derivative around this one, if there is one, follows it."""
    return operator.call if outer is None else outer.apply


def levels(calls: N | None) -> Iterator[N]:
    """A derivative, and those that it is nested in."""
    while calls is not None:
        yield calls
        calls = calls.outer
