"""Sparse Jacobians: columns that share no row are found together, by one tangent."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from adjoint.errors import MissingBackend, UsageError

if TYPE_CHECKING:
    from scipy.sparse import csc_array, csr_array


class Misfit(UsageError):
    """A pattern is not that of this call."""


def scipy_sparse() -> Any:
    try:
        from scipy import sparse
    except ImportError as error:
        raise MissingBackend(
            "sparsity= needs SciPy, which is not installed: run `pip install scipy`"
        ) from error
    return sparse


def colour_columns(pattern: csc_array) -> np.ndarray:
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


def separating_sets(members: np.ndarray) -> list[np.ndarray]:
    """About log2(n) subsets, so that for any two members one has the first and not the second (Sperner)."""
    size = next(m for m in itertools.count(1) if math.comb(m, (m + 1) // 2) >= len(members))
    codes = np.array([*itertools.islice(itertools.combinations(range(size), (size + 1) // 2), len(members))])
    return [members[np.any(codes == k, 1)] for k in range(size)] if len(members) > 1 else [members]


class Sparsity:
    def __init__(self, pattern: Any, mode: str | None) -> None:
        """`mode` is "jvp" to colour the columns, "vjp" the rows, or None for whichever takes far fewer."""
        sparse = scipy_sparse()
        matrix = pattern if sparse.issparse(pattern) else np.asarray(pattern)
        if matrix.ndim != 2 or matrix.dtype.kind not in "biufc":
            raise UsageError(
                'sparsity must be a matrix, dense or sparse, that is nonzero where an entry may be, or "auto"'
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
        coloured, other = (columns, rows) if is_forward else (rows, columns)
        self.places = self.colours[coloured] * matrix.shape[not is_forward] + other
        """Of the entries, in the flattened products."""
        self.is_audited = False
        self.noise = 0.0
        """The share of a row by which the probe may be off, going by the audits that have passed."""

    def seeds(self, start: int, stop: int) -> np.ndarray:
        """One for each of the `count` colours, and then a random probe for what the pattern leaves out."""
        seeds = (self.colours == np.arange(start, stop)[:, None]).astype(float)
        if stop > self.count:
            seeds[-1] = self.probe
        return seeds

    def check_size(self, axis: int, size: int) -> None:
        if self.pattern.shape[axis] != size:
            what = "the differentiated arguments have" if axis else "the result has"
            raise Misfit(f"sparsity has shape {self.pattern.shape}, but {what} {size} real element(s)")

    def recover(self, run: Callable[..., Any], compressed: np.ndarray, dtype: np.dtype[Any]) -> csr_array:
        entries = run(np.asarray, run(np.take, compressed, self.places), dtype)
        structure = self.pattern.indices.copy(), self.pattern.indptr.copy()
        return run(type(self.pattern), (entries, *structure), shape=self.pattern.shape)

    @functools.cached_property
    def subsets(self) -> list[np.ndarray]:
        """For each row, and each column outside its pattern, one has that column and none of the row's own."""
        members = (np.flatnonzero(self.colours == colour) for colour in range(self.count))
        return [subset for group in members for subset in separating_sets(group)]
