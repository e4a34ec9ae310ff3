"""Keeps Ctrl-C out of imports and of Numba's compiler, which it would leave broken for the rest of the process."""

from __future__ import annotations

import contextlib
import signal
import traceback
from collections.abc import Iterator
from typing import Any


class _Holder:
    """A signal handler that keeps the first press for later, and passes any more on."""

    def __init__(self, handler: Any) -> None:
        self.handler, self.is_pressed = handler, False

    def __call__(self, *signal_and_frame: Any) -> None:
        self.is_pressed = not self.is_pressed
        if not self.is_pressed:
            self.handler(*signal_and_frame)


def pass_on_from_handler(error: BaseException) -> None:
    """Raises the error again if a signal handler raised it: it then says nothing of the code that it interrupted.

    A handler is known by being installed, or by having been given the frame that called it.
    """
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_globals.get("__name__", "").startswith("adjoint.") or frame.f_back is None:
            continue
        given = [x for value in frame.f_locals.values() for x in (value if type(value) is tuple else [value])]
        installed = (getattr(signal.getsignal(number), "__code__", None) for number in signal.valid_signals())
        if any(x is frame.f_back for x in given) or frame.f_code in installed:
            raise error


@contextlib.contextmanager
def interrupts_held() -> Iterator[None]:
    """Ctrl-C takes effect when the block ends, or when it is pressed again."""
    holder = _Holder(before := signal.getsignal(signal.SIGINT))
    try:
        if callable(before) and not isinstance(before, _Holder):
            with contextlib.suppress(ValueError):  # only the main thread gets signals
                signal.signal(signal.SIGINT, holder)
        yield
    finally:
        if signal.getsignal(signal.SIGINT) is holder:
            signal.signal(signal.SIGINT, before)
        if holder.is_pressed:
            signal.raise_signal(signal.SIGINT)
