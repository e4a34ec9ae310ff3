"""The inverse of a residual's Jacobian by its unknowns, which are one real array. Nothing here depends on units."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable
from typing import Any

import numpy as np

from adjoint.adapters.solvers.callbacks import Callback, Direction, generic
from adjoint.adapters.solvers.slopes import Slope, Tangents, slope
from adjoint.dynamic.store import Sealed
from adjoint.runtime.products import matrix_times

SINGULAR = 0.02
"""The share of a solution that the rounding of a matrix may change, for the matrix to count as regular."""
MANY, LARGE = 16, 1000
"""Many unknowns often have an equation each, which is worth a test. A large Jacobian is usually sparse."""
BATCH = 2**18
"""The number of a Jacobian's entries that one call gives."""


class Inverse:
    """That of a diagonal matrix, which is kept as a vector."""

    is_coupled, condition = False, 1.0

    def __init__(self, diagonal: np.ndarray) -> None:
        self.diagonal, self.is_finite = diagonal, bool(np.isfinite([diagonal, 1 / diagonal]).all())

    def is_regular(self, eps: float) -> bool:
        return self.is_finite and self.condition * eps < SINGULAR

    def push(self, tangent: np.ndarray) -> np.ndarray:
        return tangent / self.diagonal

    def pull(self, cotangent: np.ndarray) -> np.ndarray:
        return cotangent / self.diagonal

    def spread(self, sizes: np.ndarray) -> np.ndarray:
        """How far the unknowns could move, if each term of the equations were off by that of these sizes."""
        return sizes

    def weakest(self, sizes: np.ndarray) -> np.ndarray:
        """A change of the unknowns, in the units of these sizes, in which a nearly singular direction prevails."""
        return sizes


class DenseInverse(Inverse):
    """Bauer's condition number is the least that any units give. Its eigenvector tells those units."""

    is_coupled = True

    def __init__(self, jacobian: Any) -> None:
        self.terms, self.is_finite = abs(jacobian), False
        units = 1 / ((1 / (self.terms @ np.ones(jacobian.shape[0]))) @ self.terms)
        for _ in range(2):
            try:
                self.factorise(jacobian, self.terms @ units, units)
            except (np.linalg.LinAlgError, RuntimeError):
                self.is_finite = False
                return
            for _ in range(3):
                before, units = units, self.spread(units)
                self.condition = np.max(units / before)
                units = units / self.condition
            self.is_finite = bool(np.isfinite(units).all())
            if not self.condition > 1e4:  # the first units were good enough
                break

    def factorise(self, jacobian: Any, rows: np.ndarray, units: np.ndarray) -> None:
        self.matrix = units[:, None] * np.linalg.inv(jacobian * units / rows[:, None]) / rows

    def push(self, tangent: np.ndarray) -> np.ndarray:
        return matrix_times(self.matrix, tangent)

    def pull(self, cotangent: np.ndarray) -> np.ndarray:
        return matrix_times(cotangent, self.matrix)

    def spread(self, sizes: np.ndarray) -> np.ndarray:
        return np.abs(self.matrix) @ (self.terms @ sizes)

    def weakest(self, sizes: np.ndarray) -> np.ndarray:
        return self.push(generic(len(sizes)) * (self.terms @ sizes))


class SparseInverse(DenseInverse):
    def factorise(self, jacobian: Any, rows: np.ndarray, units: np.ndarray) -> None:
        from scipy.sparse.linalg import splu

        self.rows, self.units = rows, units
        self.factors = splu(jacobian.multiply(units).multiply(1 / rows[:, None]).tocsc())

    def push(self, tangent: np.ndarray) -> np.ndarray:
        return self.units * self.factors.solve(tangent / self.rows)

    def pull(self, cotangent: np.ndarray) -> np.ndarray:
        return self.factors.solve(self.units * cotangent, "T") / self.rows

    def spread(self, sizes: np.ndarray) -> np.ndarray:
        """An estimate from below, by two choices of the signs."""
        errors = self.terms @ sizes
        return np.max(
            [sizes, abs(self.push(errors)), abs(self.push(errors * (2 * generic(len(sizes)) - 3)))], 0
        )


class Equations:
    """A callback that is given only the unknowns, with flat arrays for its values and tangents."""

    def __init__(self, callback: Callback, like: np.ndarray) -> None:
        self.callback, self.shape, self.dtype = callback, np.shape(like), np.result_type(like)
        self.is_array, self.eps = isinstance(like, np.ndarray), float(np.finfo(self.dtype).eps)
        self.still = Direction(callback, np.zeros(callback.size))
        self.compiled: Callable[..., Any] | None = None
        """For the gradient of an objective, whose general tangents are slow: those by the unknowns."""
        cache, function = callback.cache, callback.function
        if isinstance(function, Slope) and cache.settings.analyses and not cache.is_stateful:
            self.args = function.objective, *callback.args
            found = Tangents(slope, function.callback, True).compiled(self.shaped(like), self.args)
            self.compiled = found[0] if found else None

    def shaped(self, x: np.ndarray) -> np.ndarray:
        array = np.array(x, self.dtype).reshape(self.shape)
        return array if self.is_array else array[()]

    def push(self, x: np.ndarray, *tangents: np.ndarray, direction: Direction | None = None) -> np.ndarray:
        """In rows: the residual, and its change for each change of the unknowns."""
        if self.compiled is not None and direction is None:
            batch = np.array(tangents, self.dtype).reshape(-1, *self.shape)
            value, changes = self.compiled(self.shaped(x), *self.args, len(batch), batch)
            return np.vstack([np.ravel(value), np.reshape(changes, (len(batch), -1))], dtype=float)
        pairs = [(direction or self.still, self.shaped(t)) for t in tangents]
        value, changes = self.callback.push(None, [self.shaped(x)], pairs)
        return np.array([np.ravel(part) for part in (value, *changes)], float)

    def linearised(self, x: np.ndarray) -> tuple[np.ndarray, Inverse | None]:
        """The residual; and the inverse, unless there are more or fewer equations than unknowns."""
        n = len(x)
        if n > MANY:
            # Any two indices differ in some bit, so these changes show each entry off the diagonal.
            bits = [(np.arange(n) >> k) % 2 == 1 for k in range((n - 1).bit_length())]
            masks = np.array([*bits, *map(np.logical_not, bits)])
            rows = self.push(x, np.ones(n), *masks * generic(n))
            if rows.shape[1] != n:
                return rows[0], None
            if not rows[2:][~masks].any():
                return rows[0], Inverse(rows[1])
        keep: Any = np.asarray
        if is_large := n > LARGE and importlib.util.find_spec("scipy") is not None:
            from scipy import sparse

            keep = sparse.csr_array
        batches, count = [], BATCH // n + 1
        for k in range(0, n, count):
            rows = self.push(x, *np.eye(min(count, n - k), n, k))
            if rows.shape[1] != n:
                return rows[0], None
            batches.append(keep(rows[1:]))
        if not is_large:
            return rows[0], DenseInverse(np.concatenate(batches).T) if n > 1 else Inverse(rows[1])
        jacobian = sparse.vstack(batches).T
        return rows[0], SparseInverse(jacobian) if jacobian.nnz < n * n / 20 else DenseInverse(
            jacobian.toarray()
        )


class Correction(Sealed):
    """The linear map from a change of the residual to the change of the unknowns that undoes it."""

    def __init__(self, inverse: Inverse, equations: Equations, shape: tuple[int, ...]) -> None:
        self.inverse, self.shapes, self.dtype = inverse, (shape, equations.shape), equations.dtype

    def push(self, tangent: np.ndarray) -> np.ndarray:
        return np.array(-self.inverse.push(np.ravel(tangent)), self.dtype).reshape(self.shapes[1])

    def pull(self, cotangent: np.ndarray) -> np.ndarray:
        return -self.inverse.pull(np.ravel(cotangent)).reshape(self.shapes[0])
