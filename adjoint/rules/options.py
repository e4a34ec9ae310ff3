"""`out=`, and a ufunc's `where=` and `dtype=`, which mean the same for every function."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from adjoint.errors import refuse


def has_options(function: Any, args: Any, kwargs: dict[str, Any]) -> bool:
    if type(function) is np.ufunc:
        return len(args) > function.nin or "out" in kwargs or "where" in kwargs or "dtype" in kwargs
    return "out" in kwargs


def call_with_options(function: Callable[..., Any], /, *args: Any, out: Any = None, **kwargs: Any) -> Any:
    where = True
    if isinstance(function, np.ufunc):
        if len(args) > function.nin:
            args, out = args[: function.nin], args[function.nin :]
        where, dtype = kwargs.pop("where", True), kwargs.pop("dtype", None)
        if dtype is not None:
            args = tuple([np.asarray(arg, dtype) for arg in args])
    if isinstance(out, tuple):
        if len(out) != 1:
            refuse("several `out` arrays are not supported", "assign the results to the arrays instead.")
        out = out[0]
    if where is not True:
        # What is masked out is never computed, and so must not warn.
        args = tuple([np.where(where, arg, np.ones((), np.result_type(*args))) for arg in args])
    result = function(*args, **kwargs)
    if where is not True:
        result = np.where(where, result, 0 if out is None else out)
    if out is None:
        return result
    if not np.can_cast(np.result_type(result), out.dtype, "same_kind"):
        raise TypeError(f"Cannot cast output from {np.result_type(result)!r} to {out.dtype!r}")
    out[...] = result
    return out
