"""Sparse Jacobians: columns that share no row are found together, by one tangent."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from adjoint.api.matrices.linear import Seeds
from adjoint.errors import MissingBackend, UsageError

ROUNDING = 64
"""An entry outside the pattern counts as zero below this many roundings of the largest one."""
CANCELLED = 1e-10
"""A row may be this share of the largest entry, and yet be only what is left of terms that cancel."""
EXACT, INEXACT = 1e-5, 1e-2
"""The probe may be off by this share of a row. Code that is not specialised may hold a solver, with its tolerance."""
FACTORS, LINEAR = (1.0, 0.7390851332, 1.3247179572), 1e-5
"""An entry scales with its seed, to this share, however small it is. What rounding leaves of a zero does not."""
ALWAYS_AUDITED, AUDITED_AT_ONCE = 16, 64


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


def separating_sets(members: np.ndarray) -> list[np.ndarray]:
    """About log2(n) subsets, so that for any two members one has the first and not the second (Sperner)."""
    size = next(m for m in itertools.count(1) if math.comb(m, (m + 1) // 2) >= len(members))
    codes = np.array([*itertools.islice(itertools.combinations(range(size), (size + 1) // 2), len(members))])
    return [members[np.any(codes == k, 1)] for k in range(size)] if len(members) > 1 else [members]


class Signs(NamedTuple):
    """What may show that an entry has appeared since the last audit, although it is too small for the probe."""

    entries: int
    """How many of the pattern's are not zero."""
    doubts: int
    """In how many rows the probe is off by more than rounding."""

    def exceed(self, audited: Signs) -> bool:
        return self.entries > audited.entries or self.doubts > 2 * audited.doubts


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
        self.audited: Signs | None = None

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

    def check_complete(self, compressed: np.ndarray, found: Any, precision: float, is_exact: bool) -> Signs:
        """An entry outside the pattern shows in its colour, or else falls on another and shows in the probe."""
        sizes = np.abs(compressed[:-1], order="C")
        largest = np.max(sizes, initial=0, where=np.isfinite(sizes))
        noise = ROUNDING * precision * largest
        tolerance = max(3 * precision**0.5, EXACT if is_exact else INEXACT)
        with np.errstate(all="ignore"):
            error = np.abs(compressed[-1] - (found if self.mode == "jvp" else found.T) @ self.probe)
            is_wrong = error > tolerance * (totals := sizes.sum(0)) + max(noise, CANCELLED * largest)
        if np.count_nonzero(sizes > noise) != np.count_nonzero(np.abs(found.data) > noise):
            sizes[self.places] = 0
            is_wrong |= np.any(sizes > noise, 0)
        self.reject(is_wrong)
        doubts = np.count_nonzero(error > ROUNDING * precision * totals)
        return Signs(int(np.count_nonzero(found.data)), int(doubts))

    def reject(self, is_wrong: Any) -> None:
        if is_wrong.any():
            line = f"{'row' if self.mode == 'jvp' else 'column'} {is_wrong.argmax()}"
            raise UsageError(f"sparsity leaves out an entry that is not zero, in {line}")

    # The audit compares no entry with another, so units do not matter. Each pair of a row and a column outside
    # the pattern has a seed with that column and none of the row's own, for which the row must be zero.

    @property
    def is_due(self) -> bool:
        return self.audited is None or len(self.colours) <= ALWAYS_AUDITED

    @functools.cached_property
    def subsets(self) -> list[np.ndarray]:
        members = (np.flatnonzero(self.colours == colour) for colour in range(self.count))
        return [subset for group in members for subset in separating_sets(group)]

    def audit_seeds(self, chosen: Sequence[int], factor: float = 1.0) -> np.ndarray:
        seeds = np.zeros((len(chosen), len(self.colours)))
        for seed, k in zip(seeds, chosen):
            seed[self.subsets[k]] = factor * (1.5 + self.probe[self.subsets[k]] / 2)
        return seeds

    def strays(self, chosen: Sequence[int], products: np.ndarray) -> np.ndarray:
        """Where the products with these seeds are not zero, although the pattern says that they are."""
        marks = self.pattern.copy()
        marks.data = np.ones(marks.nnz)
        is_reached = (marks if self.mode == "jvp" else marks.T) @ self.audit_seeds(chosen).T
        return (np.abs(products) > 0) & (is_reached.T == 0)

    def audit(self, multiply: Callable[[Seeds, int], np.ndarray]) -> None:
        """`multiply` may be called any number of times."""
        everything = range(len(self.subsets))
        for start in everything[::AUDITED_AT_ONCE]:
            chosen = everything[start : start + AUDITED_AT_ONCE]

            def products(factor: float, chosen: range = chosen) -> np.ndarray:
                return multiply(lambda a, b: self.audit_seeds(chosen[a:b], factor), len(chosen))

            if self.strays(chosen, first := products(FACTORS[0])).any():
                self.judge(chosen, [first, *map(products, FACTORS[1:])])

    def audit_at_once(self, multiply: Callable[[Seeds, int], np.ndarray]) -> np.ndarray:
        """For a function that must run only once. Returns the products with `seeds`."""
        chosen, own = range(len(self.subsets)), self.count + 1
        seeds = np.vstack([self.seeds(0, own), *(self.audit_seeds(chosen, factor) for factor in FACTORS)])
        products = multiply(lambda start, stop: seeds[start:stop], len(seeds))
        self.check_size(0, products.shape[1])
        self.judge(chosen, np.split(products[own:], len(FACTORS)))
        return products[:own]

    def judge(self, chosen: Sequence[int], products: list[np.ndarray]) -> None:
        is_entry = self.strays(chosen, products[0])
        for factor, scaled in zip(FACTORS[1:], products[1:]):
            is_entry &= np.isclose(scaled, factor * products[0], LINEAR, 0)
        self.reject(np.any(is_entry, axis=0))
