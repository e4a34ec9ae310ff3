"""What `debug_nans` does with specialised code. `dynamic/watching` checks the general translation."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

import numpy as np

from adjoint.driver import arguments
from adjoint.driver.compiled import Version
from adjoint.dynamic import watching
from adjoint.dynamic.running import run_primal
from adjoint.dynamic.session import Pulled
from adjoint.errors import LINE_MAP, NotFinite, Position, quoted
from adjoint.frontend.callees import Args, Kwargs
from adjoint.runtime import trees
from adjoint.runtime.exits import SideExit


def clean_run(
    version: Version, f: object, args: Args, kwargs: Kwargs, has_aux: bool
) -> tuple[Any, Any] | None:
    """The value and the gradient at full speed, or None if the call must be taken step by step.

    It is tried only where nobody could tell that f has run twice. Any floating-point event ends it.
    """
    if version.reason is not None or not version.is_pure:
        return None
    try:
        with np.errstate(all="raise", under="ignore"):
            value, saved = run_primal(version, f, args, kwargs)
            result = value[0] if has_aux else value
            arguments.check_real_scalar(f, result)
            found = version.pullback(saved, arguments.unit_for(result))
    except (FloatingPointError, SideExit):
        return None
    return None if watching.first_not_finite([result, *trees.leaves(found)]) else (value, found)


@contextmanager
def watching_late(state: object) -> Iterator[None]:
    """For a pullback whose primal has run outside `debug_nans`. Only its lines can be told apart."""
    if isinstance(state, Pulled):
        with watching.adopted(state.calls):
            yield
        return
    debugger = sys.gettrace()
    sys.settrace(_watch_frame)
    try:
        yield
    finally:
        sys.settrace(debugger)


def _watch_frame(frame: FrameType, event: str, _: object) -> Any:
    """After each line of a specialised pullback, checks the variables that hold derivatives."""
    lines, latest = frame.f_globals.get(LINE_MAP), None

    def step(frame: FrameType, event: str, result: object) -> Any:
        nonlocal latest
        named = {name: x for name, x in frame.f_locals.items() if name.startswith("d_")}
        values = named | ({"the result": [*trees.leaves(result)]} if event == "return" else {})
        for name, x in values.items() if event != "exception" else ():
            if found := watching.first_not_finite(x):
                chain: list[Position] = [where.whole_line() for where in latest.chain()] if latest else []
                raise NotFinite("\n".join([f"the pullback gives {found} in {name}", *quoted(chain)]))
        latest = lines.get(frame.f_lineno) if lines else None
        return step

    return step if lines else None
