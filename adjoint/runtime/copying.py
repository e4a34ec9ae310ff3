"""The methods by which a class takes part in being copied."""

from __future__ import annotations

import copyreg
from types import FunctionType
from typing import Any

GATHERING = ("__getstate__", "__getnewargs__", "__getnewargs_ex__", "__reduce__")
"""`object.__reduce_ex__` calls these."""
HOOKS = (*GATHERING, "__reduce_ex__", "__setstate__", "__copy__")


def has_hooks(cls: Any, names: tuple[str, ...] = HOOKS) -> bool:
    """Whether one is written in Python, and does more than pass on the items of a named tuple."""
    found = (getattr(cls, name, None) for name in names)
    return any(type(hook) is FunctionType and not _is_of_named_tuple(hook) for hook in found)


def _is_of_named_tuple(hook: FunctionType) -> bool:
    return hook.__name__ == "__getnewargs__" and hook.__module__ == "collections"


def reduced(x: Any) -> Any:
    """`object.__reduce_ex__`, in Python, so that the hooks that it calls can be differentiated."""
    cls = type(x)
    if cls.__reduce__ is not object.__reduce__:
        return x.__reduce__()
    if hasattr(cls, "__getnewargs_ex__"):
        args, kwargs = x.__getnewargs_ex__()
    else:
        args, kwargs = x.__getnewargs__() if hasattr(cls, "__getnewargs__") else (), {}
    items, pairs = iter(x) if isinstance(x, list) else None, iter(x.items()) if isinstance(x, dict) else None
    return copyreg.__newobj_ex__, (cls, args, kwargs), x.__getstate__(), items, pairs  # type: ignore[attr-defined]
