"""Finds the adapter for a library whose own code cannot be followed. Each is imported when it is first needed.

An adapter is a module of `science` with `adapt(calls, f, args, kwargs)`. It is asked about each Python
function of its library that is given a differentiated value.
"""

from __future__ import annotations

import importlib
from functools import lru_cache
from typing import Any

import numpy as np

DECLINED: Any = object()
"""An adapter's answer for a function that is to be differentiated through its source."""
PADDED = "_keeps_differentiated_zeros"
"""The attribute that marks a sparse matrix which stores entries that SciPy would have dropped."""

ADAPTERS = {
    "scipy.sparse.linalg": "sparse_solvers",
    "scipy.sparse": "sparse",
    "scipy.integrate": "integration",
    "scipy.optimize": "roots",
    "scipy.interpolate": "interpolation",
    "pandas": "tables",
}


@lru_cache(maxsize=1024)
def adapter_for(module: str | None) -> Any:
    for library, name in ADAPTERS.items():
        if f"{module}.".startswith(f"{library}."):
            return importlib.import_module(f"adjoint.dispatch.science.{name}")
    return None


@lru_cache(maxsize=1024)
def is_foreign(cls: type) -> bool:
    """Whether NumPy treats instances otherwise than it does plain arrays."""
    if issubclass(cls, np.ndarray):
        return cls not in (np.ndarray, np.memmap)
    hooks = ("__array_ufunc__", "__array_function__", "__array_wrap__")
    return not issubclass(cls, np.generic) and any(getattr(cls, name, None) for name in hooks)


def foreign_among(values: Any) -> Any:
    """The first such object in some arguments or their lists, or None."""
    for x in values:
        cls = type(x)
        if cls is list or cls is tuple:
            if (found := foreign_among(x)) is not None:
                return found
        elif is_foreign(cls):
            return x
    return None


def for_table(x: Any) -> Any:
    """The adapter for pandas, if `x` is one of its objects."""
    is_table = any(cls.__module__.partition(".")[0] == "pandas" for cls in type(x).__mro__)
    return adapter_for("pandas") if is_table else None
