"""Shows that a long check is getting on."""

from __future__ import annotations

import sys
import time

SECONDS_BEFORE_PROGRESS = 1.0


class Progress:
    """One line on a terminal, once a check has taken a while."""

    def __init__(self) -> None:
        self.is_on = sys.stderr is not None and sys.stderr.isatty()
        self.due, self.width = time.monotonic() + SECONDS_BEFORE_PROGRESS, 0

    def show(self, text: str) -> None:
        if self.is_on and time.monotonic() >= self.due:
            print(f"\r{text:<{self.width}}", end="", file=sys.stderr, flush=True)
            self.due, self.width = time.monotonic() + 0.1, len(text)

    def clear(self) -> None:
        if self.width:
            print(f"\r{'':<{self.width}}\r", end="", file=sys.stderr, flush=True)
