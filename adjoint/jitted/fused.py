"""Numba fuses an expression of arrays into one loop, and computes each element as it would a scalar.

So integers are 64 bits wide until the end of the expression: `(a + b) * 0.5` does not wrap around for uint8.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from adjoint.frontend.jitted import FUSED
from adjoint.ir.types import Number
from adjoint.jitted.arithmetic import fits_single
from adjoint.jitted.route import Route, V

WIDENING = (
    *(operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod, operator.pow),
    *(operator.lshift, operator.rshift),
)


def fuses(f: object) -> bool:
    return type(f) is np.ufunc or any(f is op for op in FUSED)


def _integers(route: Route[V], values: Sequence[V]) -> list[Number]:
    """Their types, if all are whole and one is an array."""
    types: Any = [*map(route.type_of, values)]
    are_whole = all(typ and typ.category in "bi" for typ in types)
    return types if are_whole and any(typ.array for typ in types) else []


def _dtype(types: list[Number]) -> np.dtype[Any]:
    return np.result_type(*(dtype for typ in types for dtype in typ.dtypes))


def operands_for(route: Route[V], op: object, operands: Sequence[V], is_inner: bool) -> Sequence[V]:
    """At the end of an expression, widening shows only where NumPy would turn a uint64 into a float."""
    if not any(op is other for other in WIDENING) or not (types := _integers(route, operands)):
        return operands
    if not (is_inner or _dtype(types).kind == "f") or _dtype(types) == np.int64:
        return operands
    cls = np.uint64 if all(dtype.kind == "u" for typ in types for dtype in typ.dtypes) else np.int64
    return [route.call(np.astype, route.call(np.asarray, x), route.constant(cls)) for x in operands]


def _flattened(route: Route[V], leaves: Sequence[V]) -> list[V]:
    """A call stands as its callee, its result and its own leaves. Those count if it is part of the expression."""
    found = []
    for leaf in leaves:
        if len(parts := route.items(leaf) or ()) < 3:
            found.append(leaf)
        elif fuses(route.known(parts[0])) and getattr(route.type_of(parts[1]), "category", None) == "i":
            found += _flattened(route, parts[2:])
        else:
            found.append(parts[1])
    return found


def finished(route: Route[V], result: V, leaves: Sequence[V]) -> V:
    """In the type that the expression would have without fusion."""
    typ, leaves = route.type_of(result), _flattened(route, leaves)
    if typ is None or not typ.array or typ.category == "b" or not (types := _integers(route, leaves)):
        return result
    if typ.category == "i":
        dtype = _dtype(types)
    elif typ.category == "f" and all(map(fits_single, types)):
        dtype = np.dtype(np.float32)
    else:
        return result
    return result if typ.dtypes == {dtype} else route.call(np.astype, result, route.constant(dtype.type))
