"""Calls of Python functions, which are adapted, specialised or translated."""

from __future__ import annotations

import gc
import sys
import types
from collections.abc import Sequence
from typing import Any

from adjoint.dynamic.calls import NOT_SPECIALISED, Calls, describe
from adjoint.dynamic.compiling import general
from adjoint.dynamic.plain_calls import plainly
from adjoint.frontend import callees, records
from adjoint.frontend.callees import Kwargs
from adjoint.frontend.lower import lower
from adjoint.frontend.scopes import GENERATOR, bind_arguments
from adjoint.frontend.source import NoSource
from adjoint.ops import hooks
from adjoint.ops.registry import UNKNOWN, record_of
from adjoint.runtime.modules import defining_module


def python_function(calls: Calls, f: types.FunctionType, args: Sequence[object], kwargs: Kwargs) -> Any:
    """The user's own code may find active values in globals, so it is always translated."""
    if (
        callees.is_library(f.__code__)
        and not calls.store.reaches(f, args, kwargs)
        and not starts_generator(f, args)
    ):
        calls.files.check_reading(f, args, kwargs)
        return plainly(calls, f, args, kwargs)
    calls.callees.append([f, args, sys._getframe(1)])
    try:
        return follow_source(calls, f, args, kwargs)
    finally:
        calls.callees.pop()


def follow_source(calls: Calls, f: types.FunctionType, args: Sequence[object], kwargs: Kwargs) -> Any:
    if (adapter := hooks.adapter_for(defining_module(f))) is not None:
        if (result := adapter.adapt(calls, f, args, kwargs)) is not hooks.DECLINED:
            return result
    if records.is_generated(f) and "_tuple_new" in f.__globals__:
        return f(*args, **kwargs)  # a named tuple's `__new__` only gathers its arguments
    if args:
        f = records.with_source(f, type(args[0]))
    try:
        result = calls.run_specialised(f, args, kwargs)
        if result is not NOT_SPECIALISED:
            return result
        lower(f.__code__, f.__globals__)
    except NoSource as reason:
        if not calls.store.reaches(f, args, kwargs):
            return calls.run(f, *args, **kwargs)
        calls.refuse(f"{describe(f)} cannot be differentiated: {reason}", reason.way_out)
    if adapter is None and calls.is_direct and not calls.may_specialise and is_always_followed(f):
        calls.followed[id(f.__code__)] = general(f, calls.settings.is_profiling)
    values = bind_arguments(f.__code__, f.__defaults__, f.__kwdefaults__, args, kwargs)
    return calls.run_general(f, [*values, *(f.__closure__ or ())])


def is_always_followed(f: types.FunctionType) -> bool:
    """Whether that holds for every function with this code. A closure of ours may have a rule or a handler."""
    if callees.is_ours(code := f.__code__):
        return code.co_name == "<genexpr>" or ("<locals>" not in code.co_qualname and record_of(f) is UNKNOWN)
    return not callees.is_library(code)


def starts_generator(f: types.FunctionType, args: Sequence[object]) -> bool:
    """Whether library code, such as `contextmanager`, may start a generator that meets active values later."""
    held = [*args, *(referent for cell in f.__closure__ or () for referent in gc.get_referents(cell))]
    codes = (x.__code__ for x in held if type(x) is types.FunctionType)
    return any(code.co_flags & GENERATOR and not callees.is_library(code) for code in codes)
