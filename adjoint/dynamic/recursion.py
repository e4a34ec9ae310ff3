"""Each of the user's calls takes several frames here, so recursion that f survives needs more room."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field

from adjoint.dynamic.calls import Calls, handles
from adjoint.runtime.locks import fork_safe_lock

FRAMES_PER_CALL = 8
MOST_FRAMES = 20_000 if sys.version_info < (3, 12) else 2**31 - 1
"""Ours use the C stack, whose overflow kills Python 3.11."""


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

    def make_room(self, limit: int) -> None:
        self.own, self.raised = limit, min(limit * FRAMES_PER_CALL, MOST_FRAMES)
        sys.setrecursionlimit(self.raised)


_lock, _limits = fork_safe_lock(), Limits()


@contextlib.contextmanager
def room_to_recurse() -> Iterator[None]:
    """Ctrl-C can come after any call, so none stands between a change and what undoes it."""
    run = object()
    try:
        with _lock:
            limit = _limits.current()
            _limits.runs[run] = None
            _limits.make_room(limit)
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


@handles(sys.getrecursionlimit)
def _get_limit(calls: Calls, _: object) -> int:
    return _limits.current()


@handles(sys.setrecursionlimit)
def _set_limit(calls: Calls, _: object, limit: int, /) -> None:
    if not (isinstance(limit, int) and 0 < limit < 2**31):
        sys.setrecursionlimit(limit)  # Python's own error
    with _lock:
        _limits.make_room(int(limit))
