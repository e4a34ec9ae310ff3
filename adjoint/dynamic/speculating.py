"""Runs speculative code so that a side exit leaves no trace, and the call can start again."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from adjoint.driver.compiled import IsActive, Version
from adjoint.dynamic.ties.replay import Replay
from adjoint.runtime.exits import SideExit
from adjoint.runtime.quiet import ERROR_STATE
from adjoint.runtime.ties import TALLY

T = TypeVar("T")


def undoing_exits(
    version: Version,
    f: object,
    values: Sequence[object],
    is_active: IsActive | None,
    run: Callable[[], T],
    fence: Replay | None = None,
) -> T:
    """Raises `SideExit`, with everything as it was. `fence` logs what dynamic calls change."""
    if not version.needs_undoing:
        return run()
    tally, error_state = TALLY.get(), ERROR_STATE.get()
    ties = dict(tally) if tally else {}
    modes = None if version.is_pure else np.geterr()
    logs = [] if fence is None else [fence]
    if not version.is_pure:
        logs.append(on_entry := Replay())  # last, since it has the earlier state of what both have logged
        for x in version.objects(is_active, f, values):
            on_entry.changing(x)
    try:
        return run()
    except BaseException as error:
        if not (isinstance(error, SideExit) or (version.exits_on_error and isinstance(error, Exception))):
            raise
        cls, case = (type(error), error.args[0]) if isinstance(error, SideExit) else (SideExit, None)
    ERROR_STATE.set(error_state)
    for log in logs:
        log.rewind()
    if modes is not None:
        np.seterr(**modes)
    if tally is not None:
        tally.clear()
        tally.update(ties)
    raise cls(case)
