"""Products and solves with a sparse matrix whose values are an ordinary array."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from adjoint.runtime.products import times


class Pattern(NamedTuple):
    """Where the values of a sparse matrix go. Those in one place add up."""

    rows: np.ndarray
    columns: np.ndarray
    shape: tuple[int, int]


def flipped(pattern: Pattern) -> Pattern:
    return Pattern(pattern.columns, pattern.rows, (pattern.shape[1], pattern.shape[0]))


def constant_times(x: Any, matrix: Any, transposed: bool) -> Any:
    return (matrix.T if transposed else matrix) @ x


def sparse_times(values: Any, x: Any, pattern: Pattern) -> Any:
    from scipy.sparse import coo_array

    product = coo_array((values, pattern[:2]), pattern.shape) @ x
    return np.reshape(product, (pattern.shape[0], *x.shape[1:]))  # SciPy makes a scalar of a single row's


def sampled(u: Any, v: Any, pattern: Pattern) -> Any:
    """The entries of `u @ v.T`, or of an outer product, that lie in a pattern."""
    products = times(u[pattern.rows], v[pattern.columns])
    return products if products.ndim == 1 else np.sum(products, 1)


def sparse_solve(
    values: Any, b: Any, pattern: Pattern | None, solver: Callable[[Any, bool], Any], transposed: bool
) -> Any:
    """`solver` already holds the matrix. Its values are an operand so that they get their derivative."""
    return solver(b, transposed)
