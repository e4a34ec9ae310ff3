"""`checkpoint` and `checkpointed`: less memory, for more time."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from adjoint import errors
from adjoint.analysis import inference
from adjoint.api import pickling
from adjoint.dynamic.calls import Calls, handles, handles_instances
from adjoint.dynamic.mode import NOT_SPECIALISED
from adjoint.dynamic.reverse import Reverse
from adjoint.ir import ops
from adjoint.ir.nodes import Const, Effect, Remark
from adjoint.ops.user_rules import check_callable
from adjoint.runtime import schedule
from adjoint.runtime.language import Transparent
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import Indexed, Partial, Value
from adjoint.specialize.data.iteration import consume, iterator_of
from adjoint.specialize.data.operands import as_atom
from adjoint.specialize.interpreter import calls

Items = TypeVar("Items", bound=Iterable[Any])
SNAPSHOTS = 32
NOT_STATIC = "nothing is recomputed here, since it cannot be specialised: `adjoint.explain` says why"
REVERSED_TWICE = "nothing is recomputed here under a second reverse mode: `hvp` and `hessian` keep the bound"


class checkpoint(Transparent):
    """A function that saves only its arguments for the pullback, and runs again there. A decorator too."""

    def __init__(self, function: Callable[..., Any]) -> None:
        check_callable(function=function)
        functools.update_wrapper(self, function, updated=())
        self.function = function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return recomputed(self.function, *args, **kwargs)

    def __reduce__(self) -> Any:
        return pickling.name_in_place(self, sys._getframe().f_back) or (checkpoint, (self.function,))


def recomputed(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)


def checkpointed(steps: Items, snapshots: int = SNAPSHOTS) -> Items:
    """`for t in checkpointed(range(n), snapshots=k):` is a loop whose pullback keeps at most k states."""
    schedule.check_snapshots(snapshots)
    return steps


# Compiled


@calls.handles(checkpoint)
def _make(s: Specialiser, _: Any, function: Value) -> Value:
    return Partial(Const(recomputed), [function], {})


@calls.handles(recomputed)
def _mark_call(s: Specialiser, _: Any, function: Value, /, *args: Value, **kwargs: Value) -> Value:
    token: list[Any] = [Const(object())]
    s.emit_several(ops.recompute_from, token, {}, [], Effect.OPAQUE)
    value = s.call(function, list(args), kwargs)
    s.emit_several(ops.recompute_to, token, {}, [], Effect.OPAQUE)
    return value


@calls.handles(checkpointed)
def _mark_loop(s: Specialiser, _: Any, steps: Value, snapshots: Value = Const(SNAPSHOTS)) -> Value:  # noqa: B008
    source, limit = iterator_of(s, steps), as_atom(s, snapshots)
    if not isinstance(source, Indexed) or not inference.is_integer(limit) or getattr(limit, "value", 1) < 1:
        s.give_up("`checkpointed` needs a range or a sequence, and a positive number of snapshots")
    if not isinstance(limit, Const):
        s.emit_several(schedule.check_snapshots, [limit], {}, [], Effect.OPAQUE)
    if sum(not level.is_forward for level in s.levels) > 1:  # the outer one would save every recomputation
        s.remarks.append(Remark(s.where, "memory", REVERSED_TWICE))
        return source
    consume(s, source)

    def item(k: Value) -> Value:
        if source.unroll is None and not isinstance(k, Const):
            s.emit_several(ops.checkpoint_pass, [limit], {}, [], Effect.OPAQUE)
        return source.item(k)

    return Indexed(source.length, item, source.unroll, checks=source.checks)


# In the general translation, which cannot take a snapshot of all that a program may change


def _warn(outer: Calls) -> None:
    if isinstance(outer, Reverse) and outer.settings.analyses and (chain := errors.current_chain()):
        errors.warn_at(chain[-1], NOT_STATIC)


@handles_instances(checkpoint)
def _call_generally(outer: Calls, wrapped: checkpoint, /, *args: Any, **kwargs: Any) -> Any:
    result = outer.run_specialised(wrapped, args, kwargs)
    if result is NOT_SPECIALISED:
        _warn(outer)
        return outer.apply(wrapped.function, *args, **kwargs)
    return result


@handles(checkpointed)
def _loop_generally(outer: Calls, _: Any, /, *args: Any, **kwargs: Any) -> Any:
    steps = checkpointed(*args, **kwargs)
    _warn(outer)
    return steps


handles(checkpoint)(lambda outer, _, function: checkpoint(function))
checkpoint.__module__ = "adjoint"  # what a pickle refers to
