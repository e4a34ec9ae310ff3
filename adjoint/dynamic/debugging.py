"""Whether `debug_nans` is on. Every call asks, so this imports next to nothing."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from adjoint.errors import NotStatic

DEBUGGING: ContextVar[bool] = ContextVar("debugging", default=False)
"""While it is true, operators must take the general translation, where each step can be checked."""
UNDER_DEBUG_NANS = NotStatic("`debug_nans` is on")


@contextlib.contextmanager
def setting(variable: ContextVar[Any], value: object) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
