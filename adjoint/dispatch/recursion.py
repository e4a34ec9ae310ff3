"""Each of the user's calls takes several frames here, so recursion that f survives needs more room."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator

from adjoint.runtime.locks import fork_safe_lock

FRAMES_PER_CALL = 8
MOST_FRAMES = 20_000 if sys.version_info < (3, 12) else 2**31 - 1
"""Ours use the C stack, whose overflow kills Python 3.11."""
_lock = fork_safe_lock()
_users: dict[object, int] = {}
"""The runs in progress, in any thread. Each has the limit from before the first."""


@contextlib.contextmanager
def room_to_recurse() -> Iterator[None]:
    """Ctrl-C can come after any call, so none stands between a change and what undoes it."""
    user = object()
    try:
        with _lock:
            _users[user] = limit = next(iter(_users.values()), sys.getrecursionlimit())
            sys.setrecursionlimit(min(limit * FRAMES_PER_CALL, MOST_FRAMES))
        yield
    finally:
        with _lock:
            if user in _users:
                del _users[user]
                if not _users:
                    sys.setrecursionlimit(limit)
