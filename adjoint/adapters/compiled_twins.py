"""Compiled callables that do what some Python would: Bottleneck's reductions, and wrapt's wrappers."""

from __future__ import annotations

from typing import Any

import numpy as np

from adjoint.adapters.common import checked_against
from adjoint.adapters.protocols import Args, Function, Kwargs
from adjoint.dynamic.calls import Calls
from adjoint.ops.hooks import DECLINED
from adjoint.runtime import trees

REDUCTIONS = {"nansum", "nanmean", "nanstd", "nanvar", "nanmin", "nanmax", "median", "nanmedian"}
TESTS = {"nanargmin", "nanargmax", "anynan", "allnan"}


def compiled(calls: Calls, f: Function, args: Args, kwargs: Kwargs) -> Any:
    return (_wrapper if hasattr(type(f), "_self_wrapper") else _reduction)(calls, f, args, kwargs)


def _reduction(calls: Calls, f: Function, args: Args, kwargs: Kwargs) -> Any:
    if (name := getattr(f, "__name__", None)) not in REDUCTIONS | TESTS:
        return DECLINED
    if not trees.is_inexact(real := f(*args, **kwargs)):
        return real
    options = dict(zip(("a", "axis", "ddof"), args)) | kwargs
    x = calls.apply(np.asarray, options.pop("a"))
    size = np.max(np.abs(x), initial=0, where=np.isfinite(x))
    values = calls.apply(getattr(np, name), x, **options)
    values = checked_against(calls, values, real, name, size * size if name == "nanvar" else size)
    return calls.apply(float, values) if type(real) is float else values


def _wrapper(calls: Calls, f: Any, args: Args, kwargs: Kwargs) -> Any:
    wrapped, instance, enabled = f.__wrapped__, f._self_instance, f._self_enabled
    if enabled is not None and not (calls.apply(enabled) if callable(enabled) else enabled):
        return calls.apply(wrapped, *args, **kwargs)
    if f._self_parent is None or f._self_binding in ("classmethod", "staticmethod"):
        instance = getattr(wrapped, "__self__", None)
    elif instance is None:  # a method that is called through its class
        return calls.apply(f._self_parent.__get__(args[0], type(args[0])), *args[1:], **kwargs)
    return calls.apply(f._self_wrapper, wrapped, instance, args, kwargs)
