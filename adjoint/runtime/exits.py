"""How speculative code hands a call back to the general translation."""

from __future__ import annotations

from contextvars import ContextVar
from typing import Any

GENERAL_ROUTE: ContextVar[Any] = ContextVar("general_route")
"""What makes the dynamic calls of the compiled function that is running."""


class SideExit(BaseException):
    """Compiled code has met a case that it was not compiled for. Its first argument numbers the case.

    It is no `Exception`, so that nothing on the way catches it. The user never sees it.
    """


class Outgrown(SideExit):
    """The version has been retired in the middle of a call, which must start again with the one that follows."""


def general_route() -> Any:
    return GENERAL_ROUTE.get()
