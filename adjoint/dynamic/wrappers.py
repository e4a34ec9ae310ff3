"""A decorator's wrapper that has no source, such as one that checks types.

It runs as it is, but calls the wrapped function through the derivative. What it passes on keeps its identity, and so
its derivative. A float that it makes or changes is refused if it comes to matter.
"""

from __future__ import annotations

import dis
import types
from collections.abc import Sequence
from typing import Any

import numpy as np

from adjoint.dynamic.calls import Calls, describe
from adjoint.dynamic.reachable_state import ReachableState, reachable
from adjoint.dynamic.workspaces import withhold
from adjoint.frontend.callees import Callee, Kwargs
from adjoint.frontend.source import NoSource
from adjoint.runtime import trees

TRANSPARENT = (np.ndarray, np.generic, float, complex, list, tuple, dict)
"""Objects in which all floats can be found."""


def calling(f: types.FunctionType, wrapped: object, instead: Callee) -> types.FunctionType | None:
    """A copy of f that calls another function. None if f does not hold the first one itself."""

    def swapped(x: object) -> object:
        return instead if x is wrapped else x

    scope, cells = f.__globals__, [*(f.__closure__ or ())]
    held = [*(f.__defaults__ or ()), *(f.__kwdefaults__ or {}).values(), *_contents(cells)]
    if named := [name for name in f.__code__.co_names if scope.get(name) is wrapped]:
        if any(step.opname == "STORE_GLOBAL" for step in dis.get_instructions(f)):
            return None
        scope = scope | dict.fromkeys(named, instead)
    elif not any(x is wrapped for x in held):
        return None
    cells = [types.CellType(instead) if x is wrapped else cell for cell, x in zip(cells, _contents(cells))]
    twin = types.FunctionType(
        f.__code__, scope, f.__name__, tuple(map(swapped, f.__defaults__ or ())), tuple(cells)
    )
    twin.__kwdefaults__ = {name: swapped(x) for name, x in (f.__kwdefaults__ or {}).items()}
    return twin


def _contents(cells: list[types.CellType]) -> list[object]:
    return [None if cell == types.CellType() else cell.cell_contents for cell in cells]


def through_wrapper(
    calls: Calls, f: types.FunctionType, args: Sequence[object], kwargs: Kwargs, reason: NoSource
) -> Any:
    cause, wrapped, count = f"{describe(f)} cannot be differentiated: {reason}", vars(f).get("__wrapped__"), 0

    state = ReachableState(f, args, kwargs)

    def account_for(*passed: object) -> None:
        """For what the wrapper has done since it last had control."""
        known = {*map(id, state.objects)}
        made = [x for x in reachable(*passed) if id(x) not in known]
        if not all(isinstance(x, (*TRANSPARENT, int)) for x in made):
            calls.refuse(cause, reason.way_out)
        roots = {id(calls.store.root(x)) for x in state.objects if isinstance(x, np.ndarray)}
        made = [x for x in made if not (isinstance(x, np.ndarray) and id(calls.store.root(x)) in roots)]
        withhold(calls, [*filter(trees.is_inexact, made), *state.new_floats()], cause, reason.way_out)

    def followed(*inner: object, **keywords: object) -> Any:
        nonlocal state, count
        count += 1
        account_for(*inner, *keywords.values())
        result = calls.apply(wrapped, *inner, **keywords)
        calls.store.recall(copies=True)
        state = ReachableState(f, args, kwargs, result)
        return result

    if not callable(wrapped) or (twin := calling(f, wrapped, followed)) is None:
        calls.refuse(cause, reason.way_out)
    assert twin is not None
    calls.store.recall(copies=True)
    account_for(result := twin(*args, **kwargs))
    if not count:  # it may have remembered the result
        calls.refuse(cause, reason.way_out)
    return result
