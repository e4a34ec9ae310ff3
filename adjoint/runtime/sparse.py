"""Products and solves with a sparse matrix whose values are an ordinary array."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from adjoint.runtime.products import times

PADDED = "_keeps_differentiated_zeros"
"""The attribute that marks a sparse matrix which stores entries that SciPy would have dropped."""
STORAGE = frozenset("data indices indptr coords rows row col nnz getnnz size keys".split())
"""The attributes that would give that away."""
IN_ORDER = ("csr", "csc", "coo")
"""The formats whose `data` lists the entries and nothing else, and is shared with the transpose."""


class Pattern:
    """Where the values of a sparse matrix go. Those in one place add up."""

    def __init__(self, matrix: Any) -> None:
        """`matrix` is in one of the formats `IN_ORDER`, and nothing else may change it."""
        self.matrix = matrix

    @classmethod
    def at(cls, rows: Any, columns: Any, shape: Any) -> Pattern:
        from scipy.sparse import coo_array

        return cls(coo_array((np.zeros(len(rows), bool), (rows, columns)), shape))

    @classmethod
    def example(cls, length: int) -> Pattern:
        return cls.at(np.arange(length), np.arange(length), (length, length))

    @cached_property
    def transpose(self) -> Any:
        return self.matrix.T

    @cached_property
    def coordinates(self) -> tuple[np.ndarray, np.ndarray]:
        return self.matrix.tocoo().coords


def copy_pattern(matrix: Any) -> Pattern:
    """For a diagonal or a block matrix, the pattern's own values say where in `data` each entry is."""
    matrix = matrix.copy()
    if matrix.format not in IN_ORDER:
        matrix.data = np.arange(1, matrix.data.size + 1).reshape(matrix.data.shape)
        matrix = matrix.tocsr()
        matrix.data -= 1
    return Pattern(matrix)


class DirectSolver:
    """`spsolve` for one real matrix, which is factorised when it is first needed."""

    def __init__(self, matrix: Any) -> None:
        self.matrix = matrix

    @classmethod
    def example(cls, length: int) -> DirectSolver:
        from scipy.sparse import eye_array

        return cls(eye_array(length))

    @cached_property
    def factors(self) -> Any:
        from scipy.sparse.linalg import splu

        try:
            return splu(self.matrix.tocsc())
        except (RuntimeError, ValueError):  # it is singular, or not square
            return None

    def __call__(self, b: Any, transposed: bool) -> Any:
        if self.factors is None or self.matrix.shape[0] != len(b):
            from scipy.sparse.linalg import spsolve

            return spsolve(self.matrix, b)  # SciPy's own error, or its warning and NaN
        return self.factors.solve(np.asarray(b, float), "T" if transposed else "N")


def copy_solver(matrix: Any) -> DirectSolver:
    return DirectSolver(matrix.copy())


def slots_of(pattern: Pattern) -> np.ndarray:
    return pattern.matrix.data


def constant_times(x: Any, matrix: Any, transposed: bool) -> Any:
    return (matrix.T if transposed else matrix) @ x


def sparse_times(values: Any, x: Any, pattern: Pattern, transposed: bool) -> Any:
    matrix = copy.copy(pattern.transpose if transposed else pattern.matrix)
    matrix.data = np.ascontiguousarray(values)
    product = matrix @ x
    return product if np.ndim(product) else np.reshape(product, 1)  # SciPy makes a scalar of a single row's


def exponential_times(values: Any, x: Any, pattern: Pattern, transposed: bool, count: int) -> Any:
    """By the series, up to the power `count`."""
    matrix = copy.copy(pattern.transpose if transposed else pattern.matrix)
    matrix.data, total = np.ascontiguousarray(values), x
    for k in range(count, 0, -1):
        total = x + matrix @ total / k
    return total


def sampled(u: Any, v: Any, pattern: Pattern, transposed: bool) -> Any:
    """The entries of `u @ v.T`, or of an outer product, that lie in a pattern."""
    rows, columns = pattern.coordinates[:: -1 if transposed else 1]
    products = times(u[rows], v[columns])
    return products if products.ndim == 1 else np.sum(products, 1)


def sparse_solve(
    values: Any, b: Any, pattern: Pattern | None, solver: Callable[[Any, bool], Any], transposed: bool
) -> Any:
    """`solver` already holds the matrix. Its values are an operand so that they get their derivative."""
    return solver(b, transposed)
