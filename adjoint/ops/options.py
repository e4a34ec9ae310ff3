"""`out=`, a ufunc's `where=` and `dtype=`, the `initial=` of sums and products, and `clip`'s `min=` and `max=`."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Sized
from typing import Any

import numpy as np

from adjoint.errors import refuse
from adjoint.ops.registry import constant, key_of
from adjoint.ops.traits import Trait

# Older NumPy gives no signature for functions that are written in C.
LEADING_PARAMETERS = {
    "dot": "a b out",
    "concatenate": "arrays axis out",
    "reduce": "array axis dtype out keepdims initial where",
    "accumulate": "array axis dtype out",
    "reduceat": "array indices axis dtype out",
}
_positional_names: dict[Any, tuple[Any, list[str]]] = {}


def _names_of(function: Any) -> list[str]:
    """The positional parameters of a NumPy function, if `out` is among them."""
    if type(function) is not type(np.sum) and type(getattr(function, "__self__", None)) is not np.ufunc:
        return []
    key = key_of(function)
    if key not in _positional_names:
        names = LEADING_PARAMETERS.get(getattr(function, "__name__", ""), "").split()
        if not names:
            with contextlib.suppress(TypeError, ValueError):
                parameters = inspect.signature(function).parameters.values()
                names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        _positional_names[key] = function, names if "out" in names else []
    return _positional_names[key][1]


def out_by_keyword(function: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The same call, with `out` and what follows it named."""
    if (
        len(args) < 2
        or not (names := _names_of(function))
        or not names.index("out") < len(args) <= len(names)
    ):
        return args, kwargs
    position = names.index("out")
    return args[:position], dict(zip(names[position:], args[position:])) | kwargs


def may_overwrite(function: object, kwargs: dict[str, Any]) -> bool:
    """Whether a call has been allowed to use its arguments as workspace."""
    return any(name.startswith("overwrite") for name in kwargs) or (
        function is np.nan_to_num and "copy" in kwargs
    )


def has_options(function: object, args: Sized, kwargs: dict[str, Any]) -> bool:
    if type(function) is np.ufunc:
        return len(args) > function.nin or "out" in kwargs or "where" in kwargs or "dtype" in kwargs
    if function is np.clip and len(args) == 1 and not {"min", "max"}.isdisjoint(kwargs):
        return {"a_min", "a_max"}.isdisjoint(kwargs)
    return "out" in kwargs or ("initial" in kwargs and (function is np.sum or function is np.prod))


def loop_dtypes(ufunc: Any, args: Any, dtype: Any) -> Any:
    """What a ufunc casts its arguments to, to give this dtype. For `less` or `ldexp` it is another."""
    given = [type(x) if type(x) in (int, float, complex) else np.asarray(x).dtype for x in args]
    wanted = (None,) * ufunc.nin + (np.dtype(dtype),) * ufunc.nout
    return ufunc.resolve_dtypes((*given, *[None] * ufunc.nout), signature=wanted)


def as_written(function: Any, args: Any, kwargs: dict[str, Any], out: Any) -> Any:
    """What the function leaves in `out`. Some cast their result to any type, and the others raise."""
    return function(*args, out=np.array(out), **kwargs)


constant(loop_dtypes, as_written, tie=None, traits=Trait.STATIC_TYPE)


def masked(ufunc: Any, args: Any, where: Any) -> Any:
    """What is masked out is never computed, and so must not warn."""
    args = [np.asarray(x) if isinstance(x, (list, tuple)) else x for x in args]
    # Python's numbers take the dtype of the other arguments, and `np.where` would lose that.
    args = [np.asarray(x, np.result_type(*args)) if type(x) in (int, float, complex) else x for x in args]
    return tuple([np.where(where, x, ufunc is not np.arctanh) for x in args])


def call_with_options(function: Callable[..., Any], /, *args: Any, out: Any = None, **kwargs: Any) -> Any:
    where, initial, given = True, None, (args, dict(kwargs))
    if isinstance(function, np.ufunc):
        if len(args) > function.nin:
            args, out = args[: function.nin], args[function.nin :]
        where, dtype = kwargs.pop("where", True), kwargs.pop("dtype", None)
        if dtype is not None:
            args = tuple([np.asarray(x, to) for x, to in zip(args, loop_dtypes(function, args, dtype))])
    elif function is np.sum or function is np.prod:
        initial = kwargs.pop("initial", None)
    elif function is np.clip and len(args) == 1 and "a_min" not in kwargs and "a_max" not in kwargs:
        args = args[0], kwargs.pop("min", None), kwargs.pop("max", None)
    if isinstance(out, tuple):
        if len(out) != 1:
            refuse("several `out` arrays are not supported", "assign the results to the arrays instead.")
        out = out[0]
    if where is not True:
        args = masked(function, args, where)
    result = function(*args, **kwargs)
    if initial is not None:
        initial = np.asarray(initial, np.result_type(result))
        result = result + initial if function is np.sum else result * initial
    if where is not True:
        result = np.where(where, result, 0 if out is None or out is ... else out)
    if out is None or out is ...:
        return result if out is None else np.asarray(result)
    if not np.can_cast(np.result_type(result), out.dtype, "same_kind"):
        if isinstance(function, np.ufunc):
            raise TypeError(f"Cannot cast output from {np.result_type(result)!r} to {out.dtype!r}")
        written = as_written(function, *given, out)
        result = np.real(result) if out.dtype.kind == "f" else written
    out[...] = result
    return out
