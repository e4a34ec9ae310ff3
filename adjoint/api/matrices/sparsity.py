"""Sparse Jacobians: columns that share no row are found together, by one tangent."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from adjoint.errors import MissingBackend, UsageError

ROUNDING = 64
"""An entry outside the pattern counts as zero below this many roundings of the largest one."""


def colour_columns(pattern: Any) -> np.ndarray:
    """Greedily, so that no two columns of one colour share a row. `pattern` is in compressed columns."""
    taken = [0] * pattern.shape[0]  # per row, a bit for each colour that it has
    starts, rows, colours = pattern.indptr.tolist(), pattern.indices.tolist(), []
    for start, stop in zip(starts, starts[1:]):
        forbidden = 0
        for row in rows[start:stop]:
            forbidden |= taken[row]
        lowest_free = ~forbidden & (forbidden + 1)
        for row in rows[start:stop]:
            taken[row] |= lowest_free
        colours.append(lowest_free.bit_length() - 1)
    return np.array(colours, np.intp)


class Sparsity:
    def __init__(self, pattern: Any, mode: str | None) -> None:
        """`mode` is "jvp" to colour the columns, "vjp" the rows, or None for whichever takes far fewer."""
        try:
            from scipy import sparse
        except ImportError as error:
            raise MissingBackend(
                "sparsity= needs SciPy, which is not installed: run `pip install scipy`"
            ) from error
        matrix = pattern if sparse.issparse(pattern) else np.asarray(pattern)
        if matrix.ndim != 2 or matrix.dtype.kind not in "biufc":
            raise UsageError(
                "sparsity must be a matrix, dense or sparse, that is nonzero where an entry may be"
            )
        self.pattern = sparse.csr_array(matrix, copy=True)
        self.pattern.sum_duplicates()
        rows = np.repeat(np.arange(matrix.shape[0]), np.diff(self.pattern.indptr))
        columns = self.pattern.indices
        fullest_row, fullest_column = (np.bincount(k).max(initial=0) for k in (rows, columns))
        self.mode = mode or ("vjp" if fullest_row > 2 * fullest_column else "jvp")
        is_forward = self.mode == "jvp"
        self.colours = colour_columns(self.pattern.tocsc() if is_forward else self.pattern.T.tocsc())
        self.count = int(self.colours.max(initial=0)) + 1
        self.places = (self.colours[columns], rows) if is_forward else (self.colours[rows], columns)

    def seeds(self, start: int, stop: int) -> np.ndarray:
        return (self.colours == np.arange(start, stop)[:, None]).astype(float)

    def check_size(self, axis: int, size: int) -> None:
        if self.pattern.shape[axis] != size:
            what = "the differentiated arguments have" if axis else "the result has"
            raise UsageError(f"sparsity has shape {self.pattern.shape}, but {what} {size} real element(s)")

    def recover(self, run: Callable[..., Any], compressed: np.ndarray, dtype: Any) -> Any:
        self.check_rest_is_zero(compressed, dtype)
        entries = run(np.asarray, run(operator.getitem, compressed, self.places), dtype)
        structure = self.pattern.indices.copy(), self.pattern.indptr.copy()
        return run(type(self.pattern), (entries, *structure), shape=self.pattern.shape)

    def check_rest_is_zero(self, compressed: np.ndarray, dtype: Any) -> None:
        """Costs no further tangent, and so misses an entry that falls on another one of its colour."""
        rest = np.abs(compressed)
        noise = ROUNDING * np.finfo(dtype).eps * rest[np.isfinite(rest)].max(initial=0)
        rest[self.places] = 0
        if (found := np.argwhere(rest > noise)).size:
            line = f"{'row' if self.mode == 'jvp' else 'column'} {found[0, 1]}"
            raise UsageError(f"sparsity leaves out an entry that is not zero, in {line}")
