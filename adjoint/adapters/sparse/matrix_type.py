"""What is used of a matrix of scipy.sparse, which has no annotations of its own."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Protocol, TypeGuard

import numpy as np
from scipy import sparse

from adjoint.adapters.protocols import Numeric, Shape

SHAPE = sparse.coo_array.shape.fget
"""In SciPy 1.13 it is a lambda."""


class Sparse(Protocol):
    """Which of the arrays it has depends on its format."""

    format: str
    shape: Shape
    ndim: int
    nnz: int
    dtype: np.dtype[Any]
    has_canonical_format: bool
    has_sorted_indices: bool
    data: np.ndarray
    indices: np.ndarray
    offsets: np.ndarray
    indptr: np.ndarray
    coords: tuple[np.ndarray, ...]
    rows: np.ndarray
    _shape: Shape
    _dict: dict[tuple[int, ...], Any]
    T: Sparse

    def __init__(self, source: Sparse) -> None: ...
    def __setitem__(self, index: object, value: object) -> None: ...
    def __matmul__(self, x: np.ndarray) -> np.ndarray: ...
    def keys(self) -> Iterable[tuple[int, ...]]: ...
    def values(self) -> Iterable[Numeric]: ...
    def copy(self) -> Sparse: ...
    def tocoo(self) -> Sparse: ...
    def tocsr(self) -> Sparse: ...
    def toarray(self) -> np.ndarray: ...
    def power(self, n: Numeric) -> Sparse: ...
    def sort_indices(self) -> None: ...
    def sum_duplicates(self) -> None: ...


def is_sparse(x: object) -> TypeGuard[Sparse]:
    return sparse.issparse(x)
