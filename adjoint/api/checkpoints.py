"""`checkpoint` and `checkpointed`: less memory, for more time."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from adjoint import errors
from adjoint.api import pickling
from adjoint.dynamic.calls import NOT_SPECIALISED, Calls, handles, handles_instances
from adjoint.dynamic.reverse import Reverse
from adjoint.ops.user_rules import check_callable
from adjoint.runtime import schedule
from adjoint.runtime.language import Transparent
from adjoint.specialize.derivatives.recomputation import (
    SNAPSHOTS,
    checkpointed_loop,
    make_checkpoint,
    recomputed,
)
from adjoint.specialize.interpreter import calls

Items = TypeVar("Items", bound=Iterable[Any])
NOT_STATIC = "nothing is recomputed here, since it cannot be specialised: `adjoint.explain` says why"


class checkpoint(Transparent):
    """A function that saves only its arguments for the pullback, and runs again there. A decorator too."""

    def __init__(self, function: Callable[..., Any]) -> None:
        check_callable(function=function)
        functools.update_wrapper(self, function, updated=())
        self.function = function

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        return recomputed(self.function, *args, **kwargs)

    def __reduce__(self) -> Any:
        return pickling.name_in_place(self, sys._getframe().f_back) or (checkpoint, (self.function,))


def checkpointed(steps: Items, snapshots: int = SNAPSHOTS) -> Items:
    """`for t in checkpointed(range(n), snapshots=k):` is a loop whose pullback keeps at most k states."""
    schedule.check_snapshots(snapshots)
    return steps


# In the general translation, which cannot take a snapshot of all that a program may change


def _warn(outer: Calls) -> None:
    if isinstance(outer, Reverse) and outer.settings.analyses and (chain := errors.current_chain()):
        errors.warn_at(chain[-1], NOT_STATIC)


@handles_instances(checkpoint)
def _call_generally(outer: Calls, wrapped: checkpoint, /, *args: object, **kwargs: object) -> Any:
    result = outer.run_specialised(wrapped, args, kwargs)
    if result is NOT_SPECIALISED:
        _warn(outer)
        return outer.apply(wrapped.function, *args, **kwargs)
    return result


@handles(checkpointed)
def _loop_generally(outer: Calls, _: object, /, *args: Any, **kwargs: Any) -> Any:
    steps = checkpointed(*args, **kwargs)
    _warn(outer)
    return steps


calls.handles(checkpoint)(make_checkpoint)
calls.handles(checkpointed)(checkpointed_loop)
handles(checkpoint)(lambda outer, _, function: checkpoint(function))
checkpoint.__module__ = "adjoint"  # what a pickle refers to
