"""Prepares run-time values for the formulas of a rule."""

from __future__ import annotations

from typing import Any

import numpy as np

from adjoint.dynamic.calls import Calls
from adjoint.ops.registry import Primitive
from adjoint.runtime import arrays, trees

NUMPY_TYPES = {float: np.float64, complex: np.complex128}


def outline(x: object) -> Any:
    """The references in a nested list as they are now, whatever happens to the list later."""
    return tuple(map(outline, x)) if isinstance(x, (list, tuple)) else x


def snapshot(calls: Calls, x: object) -> Any:
    """The values in `x` as they are now."""
    if isinstance(x, np.ndarray):
        return calls.run(np.copy, x)
    if isinstance(x, (list, tuple)):
        items = [snapshot(calls, item) for item in x]
        return tuple.__new__(type(x), items) if isinstance(x, tuple) else items
    return x


def as_number(calls: Calls, x: object, elementwise: bool = False) -> Any:
    """A NumPy scalar or array, so that a formula gives infinity where Python would raise."""
    if type(x) in NUMPY_TYPES:
        return calls.run(NUMPY_TYPES[type(x)], x)
    if type(x) is int:
        return (np.int64(x) if abs(x) < 2**63 else np.float64(x)) if elementwise else x
    if elementwise and isinstance(x, (np.ndarray, np.generic)) and arrays.is_narrow(x.dtype):
        return x.astype(np.int64)
    return x if isinstance(x, (np.ndarray, np.generic)) or x is None else calls.run(np.asarray, x)


def operands(calls: Calls, rule: Primitive, args: list[Any]) -> list[Any]:
    if rule.sequence:
        return [
            [
                as_number(calls, np.int64(item) if type(item) is int else item)
                for item in calls.iterate(args[0])
            ],
            *args[1:],
        ]
    count = len(rule.formulas)
    return [as_number(calls, x, bool(rule.partials)) for x in args[:count]] + args[count:]


def new_results(calls: Calls, ans: object, args: list[Any]) -> list[Any]:
    """The results that need a derivative of their own. A view shares that of its operand."""
    store = calls.store
    if isinstance(ans, (tuple, list)):
        return [x for x in ans if trees.is_inexact(x)]
    if isinstance(ans, np.ndarray):
        if ans.dtype.kind not in "biufc":
            calls.refuse(
                f"differentiated values go into an array of dtype {ans.dtype}",
                "use a float array, or a list.",
            )
        root = store.root(ans)
        if any(isinstance(x, np.ndarray) and store.root(x) is root for x in args):
            return []
    elif any(x is ans for x in args):
        return []
    return [ans] if trees.is_inexact(ans) else []
