"""Compiled code may use its arguments as workspace. What it leaves there is refused only if it comes to matter."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from adjoint.dynamic.calls import Calls, describe
from adjoint.dynamic.foreign import foreign_among
from adjoint.frontend.callees import Callee, Kwargs
from adjoint.runtime import trees
from adjoint.runtime.nesting import levels


def withhold(calls: Calls, values: list[Any], cause: str, way_out: str) -> None:
    """These new floats have no known derivative, to this derivative or to those around it."""
    refusal = calls.refusal(cause, way_out)
    for level in reversed([*levels(calls)]) if values else ():
        level.underivable(values, refusal)


def call_unseen(calls: Calls, f: Callee, args: Sequence[object], kwargs: Kwargs) -> Any:
    """The library's own result. Its writes are undone, and made again where the derivative sees them."""

    def protected(x: object) -> object:
        return x.copy() if type(x) is np.ndarray and not x.flags.writeable else x  # LAPACK does not ask

    args, kwargs = [*map(protected, args)], {name: protected(x) for name, x in kwargs.items()}
    arrays = [(x, x.copy()) for x in trees.leaves([args, kwargs]) if type(x) is np.ndarray]
    try:
        return f(*args, **kwargs)
    finally:
        changed = [(x, before, x.copy()) for x, before in arrays if x.tobytes() != before.tobytes()]
        for x, before, _ in changed:
            x[...] = before
        cause = f"{describe(f)} has overwritten an argument, and what it left there is used"
        withhold(calls, [left for *_, left in changed if trees.is_inexact(left)], cause, "pass it a copy.")
        for x, _, left in changed:
            calls.apply(operator.setitem, x, ..., left)


def overwriting(calls: Calls, result: Any, f: Callee, args: Sequence[object], kwargs: Kwargs) -> Any:
    """`result` is the rule's, which has left the arguments alone. The library may put its own in one of them."""
    if foreign_among((*args, *kwargs.values())) is not None:
        return result  # their memory could not be watched, and to leave it alone is allowed
    real = call_unseen(calls, f, args, kwargs)
    arrays = [x for x in (*args, *kwargs.values()) if type(x) is np.ndarray]

    def placed(ours: Any, theirs: Any) -> Any:
        if isinstance(theirs, tuple):
            return tuple.__new__(type(ours), map(placed, ours, theirs))
        if type(theirs) is not np.ndarray or not any(np.may_share_memory(theirs, x) for x in arrays):
            return ours
        (memory := theirs.view()).flags.writeable = True  # it may have come through `broadcast_to`
        calls.apply(operator.setitem, memory, ..., ours)
        return theirs

    return placed(result, real)
