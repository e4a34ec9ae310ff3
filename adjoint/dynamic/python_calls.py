"""Calls of Python functions, which are adapted, specialised or translated."""

from __future__ import annotations

import gc
import sys
import types
from collections.abc import Sequence
from typing import Any

import numpy as np

from adjoint.dynamic.callee_kinds import is_followable, is_small
from adjoint.dynamic.calls import NOT_SPECIALISED, Calls
from adjoint.dynamic.compiling import general
from adjoint.dynamic.fence import is_irreversible
from adjoint.dynamic.plain_calls import plainly
from adjoint.dynamic.store import MOST_SEARCHED
from adjoint.dynamic.ties.replay import REPLAY
from adjoint.dynamic.wrappers import through_wrapper
from adjoint.frontend import callees, records
from adjoint.frontend.callees import Kwargs
from adjoint.frontend.lower import lower
from adjoint.frontend.scopes import GENERATOR, bind_arguments
from adjoint.frontend.source import NoSource
from adjoint.ops import effects, hooks
from adjoint.ops.registry import UNKNOWN, record_of
from adjoint.runtime.modules import defining_module

NUMERICAL = ("numpy", "scipy", "pandas", "numba")


def python_function(calls: Calls, f: types.FunctionType, args: Sequence[object], kwargs: Kwargs) -> Any:
    """The user's own code may find active values in globals, so it is always translated."""
    if callees.is_library(f.__code__) and not must_follow(calls, f, args, kwargs):
        calls.files.check_reading(f, args, kwargs)
        return plainly(calls, f, args, kwargs)
    calls.callees.append([f, args, sys._getframe(1)])
    try:
        return follow_source(calls, f, args, kwargs)
    finally:
        calls.callees.pop()


def must_follow(calls: Calls, f: types.FunctionType, args: Sequence[object], kwargs: Kwargs) -> bool:
    """For a library's function. Beside a large constant it is followed, which reads only what it needs of that."""
    if id(f.__code__) in calls.unsettled or hooks.adapter_for(defining_module(f), "reads_frames"):
        return True
    roots = [*args, *kwargs.values(), f]
    if (found := calls.store.search(roots.copy(), MOST_SEARCHED)) is None:
        if found := can_follow(f) and not effects.reaches_outside(f, args, kwargs):
            calls.unsettled.add(id(f.__code__))
        found = found or calls.store.reaches(*roots)
    return found or starts_generator(f, args)


def can_follow(f: types.FunctionType) -> bool:
    """Where nothing may be active. The numerical libraries do much for each call, and their adapters expect that."""
    if defining_module(f).partition(".")[0] in NUMERICAL:
        return False
    try:
        return is_followable(lower(f.__code__, f.__globals__))
    except NoSource:
        return False


def follow_source(calls: Calls, f: types.FunctionType, args: Sequence[object], kwargs: Kwargs) -> Any:
    if (adapter := hooks.adapter_for(defining_module(f))) is not None:
        calls.store.recall(copies=True)  # a solver runs its callbacks out of sight
        if (replay := REPLAY.get()) is not None:
            replay.adapting(f, args, kwargs)
        if calls.settings.takes_profile and is_irreversible(f, args, kwargs):
            calls.irreversibly()
        if (result := adapter.adapt(calls, f, args, kwargs)) is not hooks.DECLINED:
            return result
    if records.is_generated(f) and "_tuple_new" in f.__globals__:
        return f(*args, **kwargs)  # a named tuple's `__new__` only gathers its arguments
    if args:
        f = records.with_source(f, type(args[0]))
    try:
        is_offered = calls.may_specialise and not is_quick_to_follow(calls, f, args, kwargs)
        if is_offered and (result := calls.run_specialised(f, args, kwargs)) is not NOT_SPECIALISED:
            return result
        lower(f.__code__, f.__globals__)
    except NoSource as reason:
        if not calls.store.reaches(f, args, kwargs):
            return calls.run(f, *args, **kwargs)
        return through_wrapper(calls, f, args, kwargs, reason)
    if adapter is None and calls.is_direct and not is_offered and is_always_followed(calls, f):
        calls.followed[id(f.__code__)] = general(f, calls.settings.takes_profile)
    values = bind_arguments(f.__code__, f.__defaults__, f.__kwdefaults__, args, kwargs)
    return calls.run_general(f, [*values, *(f.__closure__ or ())])


def is_quick_to_follow(calls: Calls, f: types.FunctionType, args: Sequence[object], kwargs: Kwargs) -> bool:
    if not calls.is_direct or np.ndarray in map(type, (*args, *kwargs.values())):
        return False
    try:
        return is_small(lower(f.__code__, f.__globals__), f.__globals__)
    except NoSource:
        return False


def is_always_followed(calls: Calls, f: types.FunctionType) -> bool:
    """Whether that holds for every function with this code. A closure of ours may have a rule or a handler."""
    if callees.is_ours(code := f.__code__):
        return code.co_name == "<genexpr>" or ("<locals>" not in code.co_qualname and record_of(f) is UNKNOWN)
    return not callees.is_library(code) or id(code) in calls.unsettled


def starts_generator(f: types.FunctionType, args: Sequence[object]) -> bool:
    """Whether library code, such as `contextmanager`, may start a generator that meets active values later."""
    held = [*args, *(referent for cell in f.__closure__ or () for referent in gc.get_referents(cell))]
    codes = (x.__code__ for x in held if type(x) is types.FunctionType)
    return any(code.co_flags & GENERATOR and not callees.is_library(code) for code in codes)
