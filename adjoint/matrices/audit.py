"""Checks that a sparsity pattern leaves out nothing but rounding.

It is written for forward mode. In reverse mode, rows and columns change places.

An entry is rounding only if it is tiny beside the rest of its row both as it stands and in *natural units*, in which
each element of the arguments is 1. So no choice of units hides one.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from adjoint.matrices.linear import Seeds
from adjoint.matrices.sparsity import Misfit, Sparsity

if TYPE_CHECKING:
    from scipy.sparse import sparray

ROUNDING = 256
"""So many roundings of its row may be left of a zero."""
CANCELLED, MARGIN = 1e-10, 8
"""Terms that cancel may leave the probe off by this share of a row, or by so many times what an audit has seen."""
EXACT, INEXACT = 1e-5, 1e-2
"""A probe that is off by more needs no audit. Code that is not specialised may hold a solver, with its tolerance."""
FACTORS, LINEAR = (1.0, 0.7390851332, 1.3247179572), 1e-5
"""An entry scales with its seed, to this share. What is left of terms that cancel does not."""
ECHOES, ALIKE = 5, 1 / 32
"""If f cannot run again: so many more probes, in each of which an entry that is left out shows alike, to this share."""
UNLIKE = 1e5
"""Natural units that differ by more need a probe of their own."""
ALWAYS_AUDITED, AUDITED_AT_ONCE = 16, 64


def as_units(sizes: np.ndarray) -> np.ndarray:
    """At most 1. An element that is zero says nothing of its unit, so it counts as much as any."""
    if not (0 < sizes.min(initial=1) and sizes.max(initial=1) < np.inf):
        is_known = (sizes > 0) & np.isfinite(sizes)
        sizes = np.where(is_known, sizes, sizes.max(initial=0, where=is_known) or 1)
    return sizes / sizes.max(initial=np.finfo(float).tiny)


def scales_with_its_seed(products: Sequence[np.ndarray]) -> Any:
    pairs = zip(FACTORS[1:], products[1:])
    return np.all([np.isclose(scaled, factor * products[0], LINEAR, 0) for factor, scaled in pairs], 0)


class Audit:
    """For one call. `sizes` are the absolute values of the arguments."""

    def __init__(
        self,
        sparsity: Sparsity,
        multiply: Callable[[Seeds, int], np.ndarray],
        sizes: np.ndarray,
        may_repeat: bool,
    ) -> None:
        self.sparsity, self.multiply, self.may_repeat = sparsity, multiply, may_repeat
        self.is_forward, self.units = sparsity.mode == "jvp", as_units(sizes)
        self.is_due = not sparsity.is_audited or len(sparsity.colours) <= ALWAYS_AUDITED
        self.precision = 0.0
        self.prepared = np.empty(0)
        """If f must run only once: the products that may be needed afterwards."""

    def compress(self) -> np.ndarray:
        """The products with the pattern's seeds."""
        sparsity, own = self.sparsity, self.sparsity.count + 1
        if self.may_repeat:
            return self.multiply(sparsity.seeds, own)
        self.is_due |= self.has_unlike_units
        if self.is_due:
            more = [self.seeds(range(len(sparsity.subsets)), scale) for scale in (*FACTORS, self.units)]
        else:
            more = [sparsity.probe + self.shifts[:, sparsity.colours]]
        seeds = np.vstack([sparsity.seeds(0, own), *more])
        products = self.multiply(lambda start, stop: seeds[start:stop], len(seeds))
        self.prepared = products[own:]
        return products[:own]

    @property
    def shifts(self) -> np.ndarray:
        """By probe and colour. They change its rounding and a solver's error, but not what an entry adds to it."""
        return np.random.default_rng(1).uniform(-1, 1, (ECHOES, self.sparsity.count))

    @property
    def has_unlike_units(self) -> bool:
        return bool(self.units.min(initial=1) * UNLIKE < 1)

    def check(self, compressed: np.ndarray, found: sparray, precision: float, is_exact: bool) -> None:
        """An entry outside the pattern shows in its colour, or else falls on another and shows in the probe."""
        sparsity, self.precision = self.sparsity, precision
        with np.errstate(all="ignore"):
            if not self.is_forward:  # a row's unit is what the arguments contribute to it
                self.units = as_units(1 / (abs(found) @ self.units))
            matrix = found if self.is_forward else found.T
            sizes = np.abs(compressed[:-1], order="C")
            totals, expected = sizes.sum(0), matrix @ sparsity.probe
            error = np.abs(compressed[-1] - expected)
            is_off = error > self.doubt * totals
            if is_off.any():
                noise = self.doubt * np.max(sizes, initial=0, where=np.isfinite(sizes))
                tolerance = max(3 * precision**0.5, EXACT if is_exact else INEXACT)
                self.reject(error > tolerance * totals + noise)
            is_new = error > max(sparsity.noise, ROUNDING * precision / 4) * totals
            if self.is_due or (self.may_repeat and (is_new.any() or self.is_off_in_natural_units(matrix))):
                self.audit(abs(matrix))
                worst = np.max(error / totals, initial=0, where=is_new & ~is_off)
                sparsity.noise = min(max(sparsity.noise, MARGIN * worst), CANCELLED)
            elif is_new.any():
                echoes = self.prepared - self.shifts @ compressed[:-1]
                self.reject(is_new & np.all(np.abs(echoes - compressed[-1]) <= ALIKE * error, 0))
                sparsity.is_audited = not np.any(is_new & ~is_off)  # so that the next call learns this noise

    @property
    def doubt(self) -> float:
        return max(CANCELLED, ROUNDING * self.precision / 4)

    def is_off_in_natural_units(self, matrix: sparray) -> bool:
        if not self.has_unlike_units:
            return False
        probe = self.sparsity.probe * self.units
        error = np.abs(self.multiply(lambda start, stop: probe[None], 1)[0] - matrix @ probe)
        return bool(np.any(error > max(self.doubt, self.precision**0.5) * (abs(matrix) @ self.units)))

    def reject(self, is_wrong: np.ndarray) -> None:
        if is_wrong.any():
            line = f"{'row' if self.is_forward else 'column'} {is_wrong.argmax()}"
            raise Misfit(f"sparsity leaves out an entry that is not zero, in {line}")

    def seeds(self, chosen: Sequence[int], scale: float | np.ndarray = 1.0) -> np.ndarray:
        seeds, sparsity = np.zeros((len(chosen), len(self.sparsity.colours))), self.sparsity
        for seed, k in zip(seeds, chosen):
            seed[sparsity.subsets[k]] = 1.5 + sparsity.probe[sparsity.subsets[k]] / 2
        return seeds * scale

    def audit(self, sizes: sparray) -> None:
        """Looks at the rows that must be zero for each subset of the columns. `sizes` are those of the entries."""
        self.sparsity.is_audited = False  # it stays due until an audit has passed
        everything = range(len(self.sparsity.subsets))
        pattern = sizes.copy()
        pattern.data = np.ones(pattern.nnz)
        sizes.data[~np.isfinite(sizes.data)] = 0
        plain = ROUNDING * self.precision * (sizes @ np.ones_like(self.units))
        natural = self.precision**0.5 * (sizes @ self.units)
        for start in everything[::AUDITED_AT_ONCE]:
            chosen = everything[start : start + AUDITED_AT_ONCE]
            first = self.products(chosen, 0)
            if (is_stray := (np.abs(first) > 0) & ((pattern @ self.seeds(chosen).T).T == 0)).any():
                *others, in_units = (self.products(chosen, k) for k in range(1, len(FACTORS) + 1))
                is_large = (np.abs(first) > plain) | (np.abs(in_units) > natural)
                self.reject(np.any(is_stray & is_large & scales_with_its_seed([first, *others]), 0))
        self.sparsity.is_audited = True

    def products(self, chosen: range, k: int) -> np.ndarray:
        """With the seeds of these subsets, times the k-th factor; or past the last, in natural units."""
        if not self.may_repeat:
            return np.split(self.prepared, len(FACTORS) + 1)[k][chosen.start : chosen.stop]
        scale = (*FACTORS, self.units)[k]
        return self.multiply(lambda start, stop: self.seeds(chosen[start:stop], scale), len(chosen))
