"""Calls that are not followed: formatting, output, and compiled code that has no rule."""

from __future__ import annotations

import contextlib
import gc
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from adjoint.dynamic import indices
from adjoint.dynamic.calls import WRITE_IT_OUT, Calls, describe
from adjoint.dynamic.fence import is_command, is_irreversible
from adjoint.dynamic.reachable_state import ReachableState
from adjoint.dynamic.store import SCALARS
from adjoint.dynamic.ties.replay import REPLAY
from adjoint.frontend.callees import Callee, Kwargs, python_method
from adjoint.ops import effects, hooks, options
from adjoint.runtime import trees
from adjoint.runtime.modules import defining_module
from adjoint.runtime.trees import NUMBERS

DISPLAYS = ("__repr__", "__str__", "__format__")


def plainly(calls: Calls, f: Callee, args: Sequence[object], kwargs: Kwargs) -> Any:
    """A call that no derivative follows, and that may do anything."""
    if calls.settings.takes_profile and is_irreversible(f, args, kwargs):
        calls.irreversibly()
    calls.forget_classes()
    replay = REPLAY.get() if calls.outer is None else None
    result = calls.run(f, *args, **kwargs) if replay is None else replay.call(f, args, kwargs)
    if calls.settings.takes_profile and is_command(f, args, result):
        calls.irreversibly()
    return result


def format_text(calls: Calls, f: Callee, args: Sequence[object], kwargs: Kwargs, owner: object = None) -> Any:
    if SCALARS.issuperset(map(type, shown := [owner, *args, *kwargs.values()])):
        result = calls.run(f, *args, **kwargs)
    else:
        with displaying(calls, shown):
            result = calls.run(f, *args, **kwargs)
    if calls.store.reaches(*shown):
        calls.store.set_text_active(result)
    return result


def sink(calls: Calls, f: Callee, args: Sequence[object], kwargs: Kwargs) -> Any:
    if effects.is_progress_bar(f) and args:
        length = {"total": len(args[0])} if isinstance(args[0], np.ndarray) else {}
        return f(calls.iterable(args[0]), *args[1:], **(length | kwargs))
    if f is print:
        calls.files.note_writing(kwargs.get("file") or sys.stdout, args)
    with displaying(calls, args):
        result = plainly(calls, f, args, kwargs)
    if isinstance(result, str) and calls.store.reaches(args):
        calls.store.set_text_active(result)
    return result


def opaque(
    calls: Calls, f: Callee, args: Sequence[object], kwargs: Kwargs, lack: str = "has no derivative rule"
) -> Any:
    if not callable(f):
        return f(*args, **kwargs)  # raises Python's own error
    calls.files.check_reading(f, args, kwargs)
    if not calls.store.reaches(f, args, kwargs):
        return plainly(calls, f, args, kwargs)
    if (result := _adapted(calls, f, args, kwargs)) is not hooks.DECLINED:
        return result
    calls.callees.append([f, args, sys._getframe(1)])  # a refusal may offer to give it a rule
    try:
        return _without_rule(
            calls, f, args, kwargs, f"{describe(f)} is given a differentiated value, and {lack}"
        )
    finally:
        calls.callees.pop()


def _adapted(calls: Calls, f: Callee, args: Sequence[object], kwargs: Kwargs) -> Any:
    owner = getattr(f, "__self__", f)
    kept = gc.get_referents(owner) if type(owner) is np.ufunc else ()  # these tell who has made it
    for module in (*map(defining_module, (type(f), f, type(owner), *map(type, kept))), type(f).__name__):
        if (adapter := hooks.adapter_for(module, "compiled")) is not None:
            calls.store.recall(copies=True)
            return adapter.compiled(calls, f, tuple(args), kwargs)
    return hooks.DECLINED


def _without_rule(calls: Calls, f: Callee, args: Sequence[object], kwargs: Kwargs, cause: str) -> Any:
    if not effects.is_pure(f):
        return indices.call(calls, f, args, kwargs, cause)
    if options.has_options(f, *options.out_by_keyword(f, args, kwargs)):
        calls.refuse(cause)
    result = calls.run(f, *args, **kwargs)
    inputs = [calls.store.root(x) for x in trees.leaves(list(args)) if isinstance(x, np.ndarray)]
    outputs = list(trees.leaves(result))
    if not all(isinstance(x, NUMBERS) and np.result_type(x).kind in "biufc" for x in outputs):
        calls.refuse(cause)
    fresh = [
        x
        for x in filter(trees.is_inexact, outputs)
        if not (isinstance(x, np.ndarray) and any(calls.store.root(x) is root for root in inputs))
    ]
    calls.underivable(fresh, calls.refusal(cause, WRITE_IT_OUT))
    return result


@contextlib.contextmanager
def displaying(calls: Calls, shown: Iterable[Any]) -> Iterator[None]:
    """Compiled code calls `__repr__` and the like for us, so a number that they store has no derivative."""
    items = [item for x in shown for item in (x if type(x) in (list, tuple) else [x])]
    objects = [x for x in items if any(python_method(type(x), name) for name in DISPLAYS)]
    if objects and (replay := REPLAY.get()) is not None:
        methods = [python_method(type(x), name) for x in objects for name in DISPLAYS]
        replay.adapting(repr, [*objects, *filter(None, methods)], {})
    objects = [x for x in objects if trees.is_record_class(type(x)) and calls.store.reaches(x)]
    before = ReachableState(*objects) if objects else None
    yield
    if before is not None and (stored := [x for x in before.new_floats() if not calls.store.is_active(x)]):
        cause = "a number is computed and stored while an object is displayed, so it has no derivative"
        calls.underivable(stored, calls.refusal(cause, "compute it before the object is displayed."))
