"""The operations that `adapters/sparse` reduces scipy.sparse to."""

from typing import Any

import numpy as np
from scipy.sparse.linalg import SuperLU

from adjoint.ops.registry import composite, linear, primitive
from adjoint.ops.traits import Trait
from adjoint.runtime.sparse import constant_times, exponential_times, sampled, sparse_solve, sparse_times

linear(
    constant_times,
    lambda d, ans, x, matrix, transposed: constant_times(d, matrix, not transposed),
    traits=Trait.PLAIN,
)

primitive(
    sparse_times,
    [
        lambda d, ans, values, x, pattern, transposed: sampled(d, x, pattern, transposed),
        lambda d, ans, values, x, pattern, transposed: sparse_times(values, d, pattern, not transposed),
    ],
    [
        lambda t, ans, values, x, pattern, transposed: sparse_times(t, x, pattern, transposed),
        lambda t, ans, values, x, pattern, transposed: sparse_times(values, t, pattern, transposed),
    ],
    tie=None,
    traits=Trait.PLAIN,
)
primitive(
    sampled,
    [
        lambda d, ans, u, v, pattern, transposed: sparse_times(d, v, pattern, transposed),
        lambda d, ans, u, v, pattern, transposed: sparse_times(d, u, pattern, not transposed),
    ],
    [
        lambda t, ans, u, v, pattern, transposed: sampled(t, v, pattern, transposed),
        lambda t, ans, u, v, pattern, transposed: sampled(u, t, pattern, transposed),
    ],
    tie=None,
    traits=Trait.PLAIN,
)


def pull_to_matrix(d: Any, ans: Any, values: Any, b: Any, pattern: Any, solver: Any, transposed: bool) -> Any:
    multiplier = sparse_solve(values, d, pattern, solver, not transposed)
    return -sampled(multiplier, ans, pattern, transposed)


def push_from_matrix(
    t: Any, ans: Any, values: Any, b: Any, pattern: Any, solver: Any, transposed: bool
) -> Any:
    change = sparse_times(t, ans, pattern, transposed)
    return -sparse_solve(values, change, pattern, solver, transposed)


primitive(
    sparse_solve,
    [
        pull_to_matrix,
        lambda d, ans, values, b, pattern, solver, transposed: sparse_solve(
            values, d, pattern, solver, not transposed
        ),
    ],
    [
        push_from_matrix,
        lambda t, ans, values, b, pattern, solver, transposed: sparse_solve(
            values, t, pattern, solver, transposed
        ),
    ],
    tie=None,
    traits=Trait.PLAIN,
)


def series_by_matrix(
    d: Any, ans: Any, values: Any, x: Any, pattern: Any, transposed: bool, count: int
) -> Any:
    """The terms are computed again, so that a long flow saves only one vector for each step."""
    terms = [x]
    for k in range(1, count):
        terms.append(sparse_times(values, terms[-1], pattern, transposed) / k)
    weight = d / count
    total = sampled(weight, terms[-1], pattern, transposed)
    for k in range(count - 1, 0, -1):
        weight = (d + sparse_times(values, weight, pattern, not transposed)) / k
        total = total + sampled(weight, terms[k - 1], pattern, transposed)
    return total


def series_along_matrix(
    t: Any, ans: Any, values: Any, x: Any, pattern: Any, transposed: bool, count: int
) -> Any:
    total, change = x, np.zeros_like(ans)
    for k in range(count, 0, -1):
        change = (
            sparse_times(values, change, pattern, transposed) + sparse_times(t, total, pattern, transposed)
        ) / k
        total = x + sparse_times(values, total, pattern, transposed) / k
    return change


primitive(
    exponential_times,
    [
        series_by_matrix,
        lambda d, ans, values, x, pattern, transposed, count: exponential_times(
            values, d, pattern, not transposed, count
        ),
    ],
    [
        series_along_matrix,
        lambda t, ans, values, x, pattern, transposed, count: exponential_times(
            values, t, pattern, transposed, count
        ),
    ],
    tie=None,
    traits=Trait.PLAIN,
)


def factored_solve(b: Any, factors: Any, transposed: bool) -> Any:
    return factors.solve(b, "T" if transposed else "N")


linear(
    factored_solve,
    lambda d, ans, b, factors, transposed: factored_solve(d, factors, not transposed),
    traits=Trait.STATIC | Trait.FRESH,
)


@composite(SuperLU.solve)
def solve(factors: Any, rhs: Any, trans: str = "N") -> Any:
    if trans == "H":
        return np.conj(factored_solve(np.conj(rhs), factors, True))
    return factored_solve(rhs, factors, {"N": False, "T": True}[trans])
