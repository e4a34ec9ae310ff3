"""The program sees and sets its own recursion limit, while the real one is higher."""

from __future__ import annotations

import sys

from adjoint.dynamic.calls import Calls, handles
from adjoint.runtime.recursion import own_limit, set_own_limit


@handles(sys.getrecursionlimit)
def _get_limit(calls: Calls, _: object) -> int:
    return own_limit()


@handles(sys.setrecursionlimit)
def _set_limit(calls: Calls, _: object, limit: int, /) -> None:
    if not (isinstance(limit, int) and 0 < limit < 2**31):
        sys.setrecursionlimit(limit)  # Python's own error
    set_own_limit(int(limit))
