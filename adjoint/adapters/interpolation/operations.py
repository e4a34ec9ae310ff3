"""The table of what is done for each function and method, and what its entries share."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from adjoint.adapters.common import Operations
from adjoint.dynamic.calls import Calls

OPERATIONS = Operations()
"""By qualified name: `operation(calls, real, **arguments)`, where `real` is SciPy's result."""
defines = OPERATIONS.defines


def floats(calls: Calls, x: ArrayLike | list[ArrayLike], axis: int | None = None) -> Any:
    """In memory of its own, with `axis` first."""
    x = calls.apply(np.asarray, x)
    x = calls.apply(np.array, x, np.result_type(x, np.float64))
    return x if axis is None else calls.apply(np.moveaxis, x, axis, 0)


def size_of(values: ArrayLike, knots: ArrayLike = (0, 1), order: int = 0) -> float:
    """Of a derivative of a curve, to which its rounding is relative even where it is zero."""
    gaps = np.diff(np.unique(knots))
    return (
        np.max(np.abs(values), initial=0, where=np.isfinite(values))
        / (gaps.min() if gaps.size else 1) ** order
    )
