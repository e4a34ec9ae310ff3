"""Runs a loop of general code as a specialised callee, where it can be one."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from adjoint.analysis.profile import WORK_WORTH_COMPILING
from adjoint.driver.side_exits import after_exit
from adjoint.driver.versions import has_long_argument
from adjoint.dynamic.calls import Calls, handles_instances
from adjoint.dynamic.reachable_state import GLOBAL_GENERATORS
from adjoint.dynamic.speculating import undoing_exits
from adjoint.dynamic.ties.replay import changing, restorer
from adjoint.errors import AdjointError
from adjoint.frontend.callees import Request, is_library
from adjoint.frontend.outlined_loops import OutlinedLoop, Unset
from adjoint.runtime import trees
from adjoint.runtime.exits import Outgrown, SideExit

PLAINLY = Request("call", ())


@handles_instances(OutlinedLoop)
def run_outlined_loop(calls: Calls, outlined: OutlinedLoop, /, *args: object) -> tuple[Any, ...] | None:
    """The loop's outputs; or None if nothing has been done, and its general translation must run."""
    if not calls.may_specialise or _is_cold(calls, outlined, args):
        return None
    for request in (calls.request, PLAINLY):
        version, leaves = calls.find_version(outlined, request, args, {})
        if version.has_derivative:
            break
    if version.reason is not None or ((calls.catching or outlined.is_tried) and not version.is_pure):
        return None
    inputs, written, generators = leaves
    calls.before_version(version, outlined, args)
    for k, array in enumerate(written if request is not PLAINLY else ()):
        if trees.is_inexact(array) and (k not in version.exchanged or calls.store.is_active(array)):
            calls.store.before_write(array)
    before = None if version.is_pure or generators is None else Snapshot(written, generators)
    try:
        if request is PLAINLY:
            run = functools.partial(version.primal, *version.arguments(outlined, args, {}))
            outputs, changes, _ = undoing_exits(version, outlined, args, calls.is_active, run)
        else:
            kept = [array for k, array in enumerate(written) if k not in version.exchanged]
            outputs, changes, _ = calls.run_callee(version, outlined, args, {}, inputs, kept)
    except Outgrown:
        return run_outlined_loop(calls, outlined, *args)
    except SideExit as exit:
        after_exit(version, exit, is_profiled=False)
        return None
    except BaseException as error:
        if before is not None:
            before.restore()
        if not isinstance(error, Exception):
            raise
        if version.is_pure or before is not None:
            return None  # the general translation will stop at the same place, with every variable as it should be
        if not isinstance(error, AdjointError):
            calls.lose(error)
        raise
    for change in changes:
        _make(*change)
    return tuple(map(_value, outputs))


def _is_cold(calls: Calls, outlined: OutlinedLoop, args: Sequence[object]) -> bool:
    """Most loops in a package are short ones, over options or components. Many branches would stop this attempt too."""
    profile = calls.settings.profile
    if not (profile and calls.settings.is_profiling) or profile.work > WORK_WORTH_COMPILING:
        return False
    if not (is_library(outlined.code) or profile.has_many_branches):
        return False
    return not has_long_argument(args)


class Snapshot:
    """What a loop changes as it goes. Its changes to objects wait for its end, so these must not get ahead."""

    def __init__(self, arrays: Sequence[np.ndarray], generators: list[Any]) -> None:
        self.steps = [*map(restorer, [*arrays, *GLOBAL_GENERATORS, *generators])]

    def restore(self) -> None:
        for step in self.steps:
            step()


def _value(variable: tuple[bool, bool, Any]) -> Any:
    is_set, is_given, value = variable
    return Unset if not is_set else value if is_given else None


def _make(owner: Any, how: str, change: Any) -> None:
    changing(owner)
    if how == "+":
        owner.extend(change)
    elif how == "[]":
        trees.refill(owner, trees.children(change) or {})
    elif (value := _value(change)) is not Unset:
        setattr(owner, how, value)
