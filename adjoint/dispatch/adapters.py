"""Finds the adapter for a library whose own code cannot be followed. Each is imported when it is first needed.

An adapter is a module of `science` with `adapt(calls, f, args, kwargs)`. It is asked about each Python
function of its library that is given a differentiated value.
"""

from __future__ import annotations

import importlib
from functools import lru_cache
from typing import Any

DECLINED: Any = object()
"""An adapter's answer for a function that is to be differentiated through its source."""
PADDED = "_keeps_differentiated_zeros"
"""The attribute that marks a sparse matrix which stores entries that SciPy would have dropped."""

ADAPTERS = {
    "scipy.sparse.linalg": "sparse_solvers",
    "scipy.sparse": "sparse",
    "scipy.integrate": "integration",
    "scipy.optimize": "roots",
}


@lru_cache(maxsize=1024)
def adapter_for(module: str | None) -> Any:
    for library, name in ADAPTERS.items():
        if f"{module}.".startswith(f"{library}."):
            return importlib.import_module(f"adjoint.dispatch.science.{name}")
    return None
