"""`lsqr` and `lsmr`. Their solution is a root of the normal equations, which two more such solves invert."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, aslinearoperator, lsmr

from adjoint.adapters.common import change_of, fail, orders, plain, refuse_if_used, with_derivative
from adjoint.adapters.protocols import Function
from adjoint.adapters.sparse.operators import (
    Operator,
    corrected,
    hermitian_solver,
    random_vector,
)
from adjoint.dynamic.calls import Calls
from adjoint.errors import refuse
from adjoint.runtime import trees
from adjoint.runtime.nesting import levels

GAVE_UP = (3, 6, 7)
"""The values of `istop` for too large a condition number, or too many iterations."""
WAY_OUT = "tighten `atol` and `btol`, allow more iterations, or pass `damp`."


def stacked(a: Operator, damp: float) -> LinearOperator:
    """The matrix, above `damp` times the identity."""
    plain, (m, n) = aslinearoperator(a.plain), a.shape
    if not damp:
        return plain
    return LinearOperator(
        (m + n, n),
        lambda x: np.concatenate([plain.matvec(x), damp * x]),
        lambda y: plain.rmatvec(y[:m]) + damp * y[m:],
        dtype=np.result_type(plain.dtype, damp),
    )


def pseudo_inverse(matrix: LinearOperator, b: np.ndarray, tolerance: float) -> np.ndarray:
    b, v = np.asarray(b, np.result_type(b, matrix.dtype)), random_vector(matrix.shape[1])
    size = np.linalg.norm(matrix.matvec(v)) / np.linalg.norm(v)
    if size and not 1e-3 < size < 1e3:  # its estimate of the condition number starts from 1
        matrix, b = matrix * (1 / size), b / size
    x, stop = lsmr(matrix, b, 0, tolerance, tolerance, 1e12, 100 + 20 * min(matrix.shape))[:2]
    if stop in GAVE_UP:
        refuse("the system for the derivative of a least-squares solve did not converge", WAY_OUT)
    return x


def has_full_rank(matrix: LinearOperator) -> bool:
    """Whether its columns are independent."""
    v = random_vector(matrix.shape[1])
    return bool(
        np.linalg.norm(matrix.rmatvec(pseudo_inverse(matrix.H, v, 1e-11)) - v) < 1e-5 * np.linalg.norm(v)
    )


def solve(calls: Calls, f: Function, A: Any, b: np.ndarray, damp: float, x0: Any, **options: Any) -> Any:
    apply, name, a = calls.apply, f.__name__, Operator(calls, A)
    x, stop, count, *norms = f(a.plain, plain(b), damp, x0=plain(x0), **options)
    norms = [y * 1 for y in norms]
    for level in levels(calls):
        cause = f"the norms and estimates in the result of `{name}` have no derivative"
        refuse_if_used(level, [*filter(trees.is_inexact, norms)], cause, "compute them from the solution.")
    b = apply(np.ravel, b)
    start = np.zeros_like(x) if x0 is None else apply(np.ravel, x0)
    accuracy = max(options["atol"], options["btol"])
    tolerance, matrix = float(np.clip(accuracy / 100, 1e-14, 1e-8)), stacked(a, float(damp))
    is_wide = a.varies and not damp and a.shape[0] < a.shape[1]
    tall = matrix.H if is_wide else matrix

    def normal(v: np.ndarray) -> np.ndarray:
        with a.as_it_was():
            return pseudo_inverse(tall, pseudo_inverse(tall.H, v, tolerance), tolerance)

    fault = None
    with a.as_it_was():
        missed = np.concatenate([b, damp * start] if damp else [b]) - matrix.matvec(x)
        limit = max(1e-3, 10 * accuracy) * np.linalg.norm(x)
        if stop in GAVE_UP or not np.linalg.norm(pseudo_inverse(matrix, missed, 1e-6)) <= limit:
            fault = f"`{name}` did not converge"
        elif a.varies and not damp and not has_full_rank(tall):
            fault = f"`{name}` is given a differentiated matrix that does not have full rank"
        y = pseudo_inverse(tall, x - start, tolerance) if is_wide and not fault else x
    if fault:
        for level in levels(calls):
            fail(level, [x], fault, WAY_OUT)
    elif is_wide:  # the shortest step from the start is in the range of the adjoint
        for _ in range(orders(calls)):
            residual = apply(np.subtract, b, a.times(apply(np.add, start, a.times(y, True))))
            y = corrected(calls, y, residual, hermitian_solver(normal))
        x = with_derivative(calls, x, apply(np.add, start, a.times(y, True)))
    else:
        y = apply(np.add, x, change_of(calls, start))  # what the matrix does not see stays as it starts
        for _ in range(orders(calls)):
            pull = apply(np.multiply, apply(np.square, damp), apply(np.subtract, y, start))
            residual = apply(np.subtract, a.times(apply(np.subtract, b, a.times(y)), True), pull)
            y = corrected(calls, y, residual, hermitian_solver(normal))
        x = with_derivative(calls, x, y)
    a.finish(name)
    return x, stop, count, *norms
