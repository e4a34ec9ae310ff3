"""`expm_multiply`. SciPy ends its series once the value has converged, so the derivative has a series of its own."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from adjoint.adapters.common import checked_against, orders, plain, take, with_derivative
from adjoint.adapters.protocols import Function
from adjoint.adapters.sparse.matrix_type import is_sparse
from adjoint.adapters.sparse.operators import Operator
from adjoint.dynamic.calls import Calls
from adjoint.runtime import arrays
from adjoint.runtime.sparse import Pattern, exponential_times

LONGEST = 8
"""The norm of one step's matrix. Its terms may cancel, and then lose the digits of exp(8)."""


def terms_for(norm: float) -> int:
    count, term = 1, norm
    while term > 1e-17:
        count, term = count + 1, term * norm / (count + 1)
    return count


class Flow:
    """Multiplies by the exponential of a time times the matrix. Its mean eigenvalue is taken out, as a constant."""

    def __init__(self, calls: Calls, a: Operator, trace: complex | None) -> None:
        self.calls, self.a, n = calls, a, a.shape[0]
        if a.is_matrix:
            self.mean = a.plain.trace() / n
            self.norm = (
                abs(a.plain - self.mean * (sparse.eye_array(n) if is_sparse(a.plain) else np.eye(n)))
                .sum(0)
                .max()
            )
        else:
            self.mean = (trace or 0) / n * 1.0
            with a.as_it_was():  # the estimate may be too low. With one column, it draws no random numbers
                self.norm = 2 * linalg.onenormest(
                    a.plain - linalg.aslinearoperator(self.mean * sparse.eye_array(n)), 1
                )
        if is_sparse(a.source):
            values, pattern = a.entries
            values = calls.apply(np.concatenate, [values, np.full(n, -self.mean)])
            rows, columns = (np.concatenate([index, np.arange(n)]) for index in pattern.coordinates)
            places, slots = np.unique(
                rows * n + columns, return_inverse=True
            )  # products are quickest by rows
            self.values = calls.apply(arrays.scatter, values, slots, places.shape)
            self.pattern = Pattern(sparse.csr_array((np.ones(len(places)), np.divmod(places, n)), a.shape))

    def after(self, time: float, x: np.ndarray) -> Any:
        apply, steps = self.calls.apply, max(math.ceil(abs(time) * self.norm / LONGEST), 1)
        count, step = (
            terms_for(abs(time) * self.norm / steps) + orders(self.calls),
            apply(np.divide, time, steps),
        )
        factor = apply(np.exp, apply(np.multiply, step, self.mean))
        values = apply(np.multiply, step, self.values) if is_sparse(self.a.source) else None
        for _ in range(steps):
            if values is not None:
                x = apply(exponential_times, values, x, self.pattern, False, count)
            else:
                term = x
                for k in range(1, count + 1):
                    shifted = apply(np.subtract, self.a.times(term), apply(np.multiply, self.mean, term))
                    x = apply(np.add, x, term := apply(np.multiply, shifted, apply(np.divide, step, k)))
            x = apply(np.multiply, factor, x)
        return x


def expm_multiply(calls: Calls, f: Function, A: Any, B: Any, traceA: complex | None, **grid: Any) -> Any:
    if is_sparse(B):
        calls.refuse("`expm_multiply` is given a sparse `B`", "pass `B.toarray()`.")
    apply, a = calls.apply, Operator(calls, A)
    result = f(plain(A), plain(B), traceA=traceA, **grid)
    flow, x = Flow(calls, a, traceA), apply(np.asarray, B, result.dtype)
    if all(value is None for value in grid.values()):
        path = flow.after(1.0, x)
    else:
        given = {key: grid[key] for key in ("num", "endpoint") if grid[key] is not None}
        times = apply(np.diff, apply(np.linspace, grid["start"], grid["stop"], **given), prepend=0.0)
        path = apply(np.stack, [x := flow.after(take(calls, times, k), x) for k in range(len(times))])
    a.finish("expm_multiply")
    return with_derivative(
        calls, result, checked_against(calls, path, result, "expm_multiply", np.max(np.abs(B)))
    )
