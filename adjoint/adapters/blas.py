"""SciPy's wrappers of BLAS and LAPACK. Each formula takes its wrapper's arguments, except for offsets and strides."""

from __future__ import annotations

import operator
import sys
from typing import Any

import numpy as np

from adjoint.adapters.common import bind, checked_against
from adjoint.adapters.protocols import Args, Function, Kwargs, Numeric
from adjoint.dynamic.calls import Calls
from adjoint.dynamic.workspaces import call_unseen
from adjoint.ops.hooks import DECLINED
from adjoint.ops.scipy.precision import own_value

Array = np.ndarray


def turned(a: Array, trans: int) -> Array:
    a = a[:, None] if a.ndim == 1 else a
    return np.conj(a.T) if trans == 2 else a.T if trans else a


def added(product: Array, beta: float, c: Array | None) -> Array:
    """With no `beta`, the old `c` is not read, and may hold anything."""
    return product if c is None else product + beta * np.where((beta != 0) | np.isfinite(c), c, 0)


def triangle(a: Array, lower: int, is_unit: int = 0) -> Array:
    if is_unit:
        return (np.tril(a, -1) if lower else np.triu(a, 1)) + np.eye(len(a))
    return np.tril(a) if lower else np.triu(a)


def symmetric(a: Array, lower: int) -> Array:
    return np.where(np.tri(len(a), dtype=bool) == bool(lower), a, a.T)


def gemm(
    alpha: float,
    a: Array,
    b: Array,
    beta: float = 0,
    c: Array | None = None,
    trans_a: int = 0,
    trans_b: int = 0,
) -> Array:
    return added(alpha * (turned(a, trans_a) @ turned(b, trans_b)), beta, c)


def gemv(
    alpha: float, a: Array, x: Array, beta: float = 0, y: Array | None = None, *, trans: int = 0
) -> Array:
    return added(alpha * (turned(a, trans) @ np.ravel(x)), beta, y)


def symm(
    alpha: float, a: Array, b: Array, beta: float = 0, c: Array | None = None, side: int = 0, lower: int = 0
) -> Array:
    return added(alpha * (b @ symmetric(a, lower) if side else symmetric(a, lower) @ turned(b, 0)), beta, c)


def symv(
    alpha: float, a: Array, x: Array, beta: float = 0, y: Array | None = None, *, lower: int = 0
) -> Array:
    return gemv(alpha, symmetric(a, lower), x, beta, y)


def syrk(
    alpha: float, a: Array, beta: float = 0, c: Array | None = None, trans: int = 0, lower: int = 0
) -> Array:
    a = turned(a, min(trans, 1))
    is_written = triangle(np.ones((len(a), len(a))), lower) > 0
    return np.where(is_written, added(alpha * (a @ a.T), beta, c), 0 if c is None else c)


def trmm(
    alpha: float, a: Array, b: Array, side: int = 0, lower: int = 0, trans_a: int = 0, diag: int = 0
) -> Array:
    a = turned(triangle(a, lower, diag), trans_a)
    return alpha * (b @ a if side else a @ b)


def trsm(
    alpha: float, a: Array, b: Array, side: int = 0, lower: int = 0, trans_a: int = 0, diag: int = 0
) -> Array:
    a = turned(triangle(a, lower, diag), trans_a)
    return alpha * (np.linalg.solve(a.T, b.T).T if side else np.linalg.solve(a, b))


def ger(alpha: float, x: Array, y: Array, *, a: Array | None = None) -> Array:
    return added(alpha * np.outer(x, y), 1, a)


def gerc(alpha: float, x: Array, y: Array, *, a: Array | None = None) -> Array:
    return ger(alpha, x, np.conj(y), a=a)


def axpy(x: Array, y: Array, n: int | None = None, a: float = 1) -> Array:
    return a * x + y


def scal(a: float, x: Array) -> Array:
    return a * x


def dot(x: Array, y: Array) -> Numeric:
    return np.ravel(x, "F") @ np.ravel(y, "F")


def dotc(x: Array, y: Array) -> Numeric:
    return dot(np.conj(x), y)


def nrm2(x: Array) -> Numeric:
    return np.linalg.norm(np.ravel(x))


def potrf(a: Array, lower: int = 0, clean: int = 1) -> Array:
    factor = np.linalg.cholesky(a, upper=not lower)
    return factor if clean else factor + (a - triangle(a, lower))


def potrs(c: Array, b: Array, lower: int = 0) -> Array:
    factor = turned(triangle(c, lower), 0 if lower else 2)
    return np.linalg.solve(turned(factor, 2), np.linalg.solve(factor, b))


def potri(c: Array, lower: int = 0) -> Array:
    return triangle(potrs(c, np.eye(len(c)), lower), lower) + (c - triangle(c, lower))


def trtrs(a: Array, b: Array, lower: int = 0, trans: int = 0, unitdiag: int = 0) -> Array:
    return np.linalg.solve(turned(triangle(a, lower, unitdiag), trans), b)


def trtri(c: Array, lower: int = 0, unitdiag: int = 0) -> Array:
    read = triangle(c, lower, unitdiag)
    return np.linalg.inv(read) + (c - read)


WITH_STATUS: dict[str, Function] = {f.__name__: f for f in (potrf, potrs, potri, trtrs, trtri)}
"""LAPACK's. Each also gives `info`."""
FORMULAS: dict[str, Function] = {
    f.__name__: f for f in (gemm, gemv, symm, symv, syrk, trmm, trsm, ger, gerc, axpy, scal, dot, dotc, nrm2)
} | {"geru": ger, "dotu": dot, "znrm2": nrm2, "cnrm2": nrm2}
"""By name, without the letter for the type."""


def compiled(calls: Calls, f: Function, args: Args, kwargs: Kwargs) -> Any:
    name = str(getattr(f, "__name__", "")).removeprefix("function ")
    library, formulas = ("lapack", WITH_STATUS) if name[1:] in WITH_STATUS else ("blas", FORMULAS)
    if getattr(sys.modules.get(f"scipy.linalg.{library}"), name, None) is not f or name[1:] not in formulas:
        return DECLINED

    def plain(x: Numeric) -> Any:
        return calls.apply(np.asarray, x) if np.ndim(x) else x

    args, kwargs = tuple(map(plain, args)), {key: plain(x) for key, x in kwargs.items()}
    formula, options = formulas[name[1:]], {key: x for key, x in kwargs.items() if "overwrite" not in key}
    try:
        bind(formula, args, options)
    except TypeError:
        return DECLINED
    try:
        values = calls.apply(formula, *args, **options)  # before BLAS overwrites an operand
    except ValueError:
        return DECLINED  # it reads only a part of an operand, or has an error of its own
    found = call_unseen(calls, f, args, kwargs)
    real = found[0] if library == "lapack" else found
    size = np.prod([np.max(np.abs(x), initial=0) for x in args[:3] if np.ndim(x)])
    values = calls.apply(own_value, np.array(real), checked_against(calls, values, real, name, size))
    if not isinstance(real, np.ndarray):
        return calls.apply(type(real), values)
    calls.apply(operator.setitem, real, ..., values)
    return found
