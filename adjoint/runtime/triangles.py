"""Triangles of float64 matrices. On a small one, NumPy and SciPy spend most of their time on the arguments."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

MOST_CACHED = 128
"""Rows or columns. Beyond that, making a mask is little of the work."""


@functools.lru_cache(64)
def _mask(rows: int, columns: int, k: int) -> np.ndarray:
    return np.tri(rows, columns, k, dtype=bool)


def tril(a: np.ndarray, k: int = 0) -> np.ndarray:
    return np.tril(a, k) if max(a.shape) > MOST_CACHED else np.where(_mask(*a.shape, k), a, 0.0)


def triu(a: np.ndarray, k: int = 0) -> np.ndarray:
    return np.triu(a, k) if max(a.shape) > MOST_CACHED else np.where(_mask(*a.shape, k - 1), 0.0, a)


@functools.cache
def _scipy_linalg() -> Any:
    from scipy import linalg

    return linalg


def substitute(a: np.ndarray, b: np.ndarray, trans: int, lower: bool, unit: bool = False) -> np.ndarray:
    """`solve_triangular`, with no check for NaN. It calls LAPACK as that does, and leaves the errors to it."""
    linalg = _scipy_linalg()
    if b.size and len(a) == a.shape[1] == len(b):
        if a.flags.f_contiguous or trans == 2:
            x, failed = linalg.lapack.dtrtrs(a, b, lower, trans, unit)
        else:
            x, failed = linalg.lapack.dtrtrs(a.T, b, not lower, not trans, unit)
        if not failed:
            return x
    return linalg.solve_triangular(a, b, trans, lower, unit, check_finite=False)
