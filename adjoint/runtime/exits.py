"""How speculative code hands a call back to the general translation."""

from __future__ import annotations

import threading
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


class OutputGate(threading.local):
    """Holds back the output that a call had shown before it was started again."""

    count = skipped = to_skip = 0

    def start(self) -> None:
        self.count, self.skipped, self.to_skip = 0, self.to_skip, 0

    def is_open(self) -> bool:
        self.count += 1
        return self.count > self.skipped

    def interrupt(self) -> None:
        self.to_skip = max(self.count, self.skipped)
