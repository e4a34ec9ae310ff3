"""Jacobians for implicit methods. Newton's answer does not depend on them, so they may leave terms out."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from adjoint.adapters.solvers.integrands import Point, Rhs
from adjoint.adapters.solvers.rates import Rate

LARGEST_DENSE = 400
PROBED = 12
"""So many columns of a Jacobian tell its bandwidth."""
Jacobian = Callable[[float, np.ndarray], Any]
"""It gives an array, or a sparse one if that would be too large."""


class Banded(NamedTuple):
    lower: int
    upper: int
    jacobian: Rhs
    """In LAPACK's packed form."""


def _columns(rate: Rate, seeds: np.ndarray) -> Rhs:
    """The Jacobian times each row of `seeds`, as rows."""
    rhs = rate.forward(np.zeros((len(seeds), rate.callback.size)))
    return lambda t, y: np.nan_to_num(
        rhs(t, np.append(y, seeds)).reshape(-1, rate.size)[1:], posinf=0, neginf=0
    )


def by_state(rate: Rate, least: np.ndarray) -> Jacobian:
    """`least` is a size that is negligible for each state."""
    if (inner := rate.inner) is not None:
        return with_tangents(inner.rate, inner, least)
    columns = functools.cache(lambda: _columns(rate, np.eye(rate.size)))
    form = np.asarray if rate.size <= LARGEST_DENSE else sparse.csc_array
    return lambda t, y: form(columns()(t, y).T)


def with_tangents(rate: Rate, rhs: Rhs, least: np.ndarray) -> Jacobian:
    """Differences do for the second derivatives. Without those, Newton takes tiny steps through a stiff reaction."""
    n, own = rate.size, by_state(rate, least)

    def jacobian(t: float, z: np.ndarray) -> Any:
        here, coupling = rhs(t, z)[n:].copy(), np.zeros((n, len(z)), z.dtype)
        for k, step in enumerate(1e-7 * np.maximum(np.abs(z[:n]), least[:n])):
            moved = z.copy()
            moved[k] += step
            coupling[k, n:] = (rhs(t, moved)[n:] - here) / step
        coupling, block = np.nan_to_num(coupling.T, posinf=0, neginf=0), own(t, z[:n])
        if len(z) <= LARGEST_DENSE:
            found = np.kron(np.eye(len(z) // n), block)
            found[:, :n] += coupling
            return found
        columns = sparse.coo_array(coupling)
        columns.resize(len(z), len(z))
        return (sparse.kron(sparse.identity(len(z) // n), sparse.csc_array(block)) + columns).tocsc()

    return jacobian


def of_adjoint(own: Jacobian, path: Callable[[float], np.ndarray]) -> Jacobian:
    def jacobian(t: float, z: np.ndarray) -> Any:
        block = -own(t, path(t)).T
        if len(z) <= LARGEST_DENSE:
            return np.pad(block, (0, len(z) - len(block)))
        found = sparse.csc_array(block)
        found.resize(len(z), len(z))
        return found

    return jacobian


class Band:
    """The diagonals on which a model's Jacobian has been seen to have entries."""

    def __init__(self, rate: Rate, samples: list[Point]) -> None:
        n, self.rate = rate.size, rate
        probed = np.unique(np.r_[np.linspace(0, n - 1, PROBED).astype(int), n // 2 + np.arange(-2, 2)] % n)
        columns = _columns(rate, 1.0 * (probed[:, None] == np.arange(n)))
        seen = [columns(t, y[:n]) != 0 for t, y in samples[:: len(samples) // 3 + 1]]
        which, rows = np.nonzero(np.any(seen, 0))
        self.lower, self.upper = (int(np.max(sign * (rows - probed[which]), initial=0)) for sign in (1, -1))

    @functools.cached_property
    def entries(self) -> tuple[np.ndarray, np.ndarray, Rhs]:
        """Their rows, columns and values. Columns that are a bandwidth apart share a tangent."""
        n, width = self.rate.size, min(self.lower + self.upper + 1, self.rate.size)
        rows = np.arange(n) + np.arange(-self.upper, self.lower + 1)[:, None]
        diagonals, columns = np.nonzero((rows >= 0) & (rows < n))
        rows, found = (
            rows[diagonals, columns],
            _columns(self.rate, 1.0 * (np.arange(n) % width == np.c_[:width])),
        )
        return rows, columns, lambda t, y: found(t, y[:n])[columns % width, rows]

    def repeated(self, length: int, path: Callable[[float], np.ndarray] | None = None) -> Banded:
        """On the diagonal of a system, for so many of its unknowns. With a `path`, it is for the adjoint equation."""
        n, (lower, upper) = self.rate.size, (self.upper, self.lower) if path else (self.lower, self.upper)

        def jacobian(t: float, z: np.ndarray) -> np.ndarray:
            (rows, columns, values), block = self.entries, np.zeros((lower + upper + 1, n))
            if path:
                block[upper + columns - rows, rows] = -values(t, path(t))
            else:
                block[upper + rows - columns, columns] = values(t, z)
            found = np.zeros((len(block), len(z)))
            found[:, :length] = np.tile(block, length // n)
            return found

        return Banded(lower, upper, jacobian)
