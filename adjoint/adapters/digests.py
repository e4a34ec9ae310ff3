"""hashlib. The digest of an active text is active, so a cache that it keys is noticed."""

from __future__ import annotations

from typing import Any

from adjoint.adapters.protocols import Args, Function, Kwargs
from adjoint.dynamic.calls import Calls
from adjoint.dynamic.plain_calls import plainly
from adjoint.runtime.nesting import levels


def compiled(calls: Calls, f: Function, args: Args, kwargs: Kwargs) -> Any:
    result = plainly(calls, f, args, kwargs)
    for level in levels(calls):
        level.store.set_active(getattr(f, "__self__", None) if result is None else result)
    return result
