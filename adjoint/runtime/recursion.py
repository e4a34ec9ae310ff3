"""A derivative takes more frames than f, so recursion that f survives needs more room."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from adjoint.runtime.locks import fork_safe_lock

FRAMES_PER_CALL = 8
"""Of the general translation."""
MOST_FRAMES = 20_000 if sys.version_info < (3, 12) else 2**31 - 1
"""Its frames use the C stack, whose overflow kills Python 3.11."""
SPARE_FRAMES = 100
"""Compiled code takes one frame for each call, and these around them."""


@dataclass
class Limits:
    own: int = 0
    """The program's limit, which is put back after the last run."""
    raised: int = 0
    runs: dict[object, None] = field(default_factory=dict)
    """Those in progress, in any thread."""

    def current(self) -> int:
        """Code that runs as it is may have set the limit unseen."""
        limit = sys.getrecursionlimit()
        return self.own if self.runs and limit == self.raised else limit

    def make_room(self, limit: int, is_compiled: bool = False) -> None:
        least = min(limit + SPARE_FRAMES, 2**31 - 1) if is_compiled else 0
        self.own, self.raised = limit, max(min(limit * FRAMES_PER_CALL, MOST_FRAMES), least)
        sys.setrecursionlimit(self.raised)


_lock, _limits = fork_safe_lock(), Limits()


@contextlib.contextmanager
def room_to_recurse(is_compiled: bool = False) -> Iterator[None]:
    """Ctrl-C can come after any call, so none stands between a change and what undoes it."""
    run = object()
    try:
        with _lock:
            limit = _limits.current()
            _limits.runs[run] = None
            _limits.make_room(limit, is_compiled and len(_limits.runs) == 1)
        yield
    finally:
        with _lock:
            if run in _limits.runs:
                del _limits.runs[run]
                if not _limits.runs:
                    is_ours = True
                    try:
                        is_ours = sys.getrecursionlimit() == _limits.raised
                    finally:
                        if is_ours:
                            sys.setrecursionlimit(_limits.own)


def with_room_to_recurse(function: Callable[..., Any], /, *args: object, **kwargs: object) -> Any:
    with room_to_recurse(is_compiled=True):
        return function(*args, **kwargs)


def own_limit() -> int:
    return _limits.current()


def set_own_limit(limit: int) -> None:
    with _lock:
        _limits.make_room(limit)
