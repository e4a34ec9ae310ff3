"""Runs a compiled version, and loads the general translation only if that needs it."""

from __future__ import annotations

import functools
import importlib
from typing import Any

from adjoint.driver.compiled import Version
from adjoint.dynamic.speculating import undoing_exits
from adjoint.dynamic.ties.replay import REPLAY
from adjoint.frontend.callees import Args, Kwargs
from adjoint.runtime.exits import GENERAL_ROUTE
from adjoint.runtime.locks import collector_paused
from adjoint.runtime.recursion import room_to_recurse


@functools.cache
def load_general_translation() -> None:
    """Call it before importing a part of that. The compiler's lock prevents a deadlock with a thread or a fork."""
    with collector_paused():
        importlib.import_module("adjoint.dynamic.routes")


def run_primal(version: Version, f: object, args: Args, kwargs: Kwargs, *seeds: object) -> Any:
    """Raises `SideExit`, with everything as it was."""
    if not version.needs_undoing:
        return version.primal(*version.arguments(f, args, kwargs), *seeds)
    run = functools.partial(version.primal, *version.arguments(f, args, kwargs), *seeds)
    values = *args, *kwargs.values()
    if version.dynamic is None:
        return undoing_exits(version, f, values, None, run)
    load_general_translation()
    from adjoint.dynamic.routes import ForwardRoute, ReverseRoute

    route = (ForwardRoute if version.dynamic.mode == "jvp" else ReverseRoute)(version, f, values)
    tokens = GENERAL_ROUTE.set(route), REPLAY.set(route.fence)
    try:
        with room_to_recurse():
            return undoing_exits(version, f, values, None, run, route.fence)
    finally:
        GENERAL_ROUTE.reset(tokens[0])
        REPLAY.reset(tokens[1])
        route.finish()
