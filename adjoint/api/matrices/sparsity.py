"""Sparse Jacobians: columns that share no row are found together, by one tangent."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from adjoint.errors import MissingBackend, UsageError

ROUNDING = 64
"""An entry outside the pattern counts as zero below this many roundings of the largest one."""
CANCELLED = 1e-10
"""A row may be this share of the largest entry, and yet be only what is left of terms that cancel."""
EXACT, INEXACT = 1e-5, 1e-2
"""The probe may be off by this share of a row. Code that is not specialised may hold a solver, with its tolerance."""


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
        self.probe = np.random.default_rng(0).uniform(-1, 1, len(self.colours))
        self.places = (self.colours[columns], rows) if is_forward else (self.colours[rows], columns)

    def seeds(self, start: int, stop: int) -> np.ndarray:
        """One for each of the `count` colours, and then a random probe for what the pattern leaves out."""
        seeds = (self.colours == np.arange(start, stop)[:, None]).astype(float)
        if stop > self.count:
            seeds[-1] = self.probe
        return seeds

    def check_size(self, axis: int, size: int) -> None:
        if self.pattern.shape[axis] != size:
            what = "the differentiated arguments have" if axis else "the result has"
            raise UsageError(f"sparsity has shape {self.pattern.shape}, but {what} {size} real element(s)")

    def recover(self, run: Callable[..., Any], compressed: np.ndarray, dtype: Any) -> Any:
        entries = run(np.asarray, run(operator.getitem, compressed, self.places), dtype)
        structure = self.pattern.indices.copy(), self.pattern.indptr.copy()
        return run(type(self.pattern), (entries, *structure), shape=self.pattern.shape)

    def check_complete(self, compressed: np.ndarray, found: Any, precision: float, is_exact: bool) -> None:
        """An entry outside the pattern shows in its colour, or else falls on another and shows in the probe."""
        sizes = np.abs(compressed[:-1], order="C")
        largest = np.max(sizes, initial=0, where=np.isfinite(sizes))
        noise = ROUNDING * precision * largest
        tolerance = max(3 * precision**0.5, EXACT if is_exact else INEXACT)
        with np.errstate(all="ignore"):
            error = np.abs(compressed[-1] - (found if self.mode == "jvp" else found.T) @ self.probe)
            is_wrong = error > tolerance * sizes.sum(0) + max(noise, CANCELLED * largest)
        if np.count_nonzero(sizes > noise) != np.count_nonzero(np.abs(found.data) > noise):
            sizes[self.places] = 0
            is_wrong |= np.any(sizes > noise, 0)
        if is_wrong.any():
            line = f"{'row' if self.mode == 'jvp' else 'column'} {is_wrong.argmax()}"
            raise UsageError(f"sparsity leaves out an entry that is not zero, in {line}")
