"""Locks that are safe across `fork`."""

from __future__ import annotations

import contextlib
import gc
import os
import threading
import warnings
from collections.abc import Iterator
from typing import Any

from adjoint.runtime.interrupts import interrupts_held


def fork_safe_lock() -> Any:
    """A re-entrant lock that `fork` waits for: a child would inherit it from a thread that it does not have."""
    lock = threading.RLock()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock


COMPILING = fork_safe_lock()
"""Held by whatever changes the process's own state: the collector, the warning filters, the table of rules."""
RARELY = 1000
"""Collections of the middle generation for each full one. Python's own number is 10."""


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Holds `COMPILING`. Collections find little while code loads or an IR grows, and take quadratic time."""
    with COMPILING, interrupts_held():
        was_enabled, filters = gc.isenabled(), warnings.filters
        try:
            gc.disable()
            yield
        except KeyboardInterrupt:
            warnings.filters = filters  # it may have come as `catch_warnings` was entered or left
            raise
        finally:
            if was_enabled:
                gc.enable()


@contextlib.contextmanager
def full_collections_put_off() -> Iterator[None]:
    """Each would traverse a growing tape, and find nothing in it. Young cycles are collected as usual."""
    own = gc.get_threshold()
    raised = *own[:2], max(own[2], RARELY)
    try:
        if raised != own:
            gc.set_threshold(*raised)
        yield
    finally:
        if raised != own and gc.get_threshold() == raised:
            gc.set_threshold(*own)


def spare_young_objects() -> None:
    """Moves them to the oldest generation unseen. Those of an import live on, so to traverse them is a waste."""
    if not gc.get_freeze_count():  # or the program's own would thaw
        gc.freeze()
        gc.unfreeze()
