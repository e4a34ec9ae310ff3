"""The inverse of a residual's Jacobian by its unknowns, which are one real array. Nothing here depends on units."""

from __future__ import annotations

import numpy as np

from adjoint.dispatch.science.solvers.callbacks import Callback, Direction, generic
from adjoint.dispatch.store import Sealed
from adjoint.runtime.products import matrix_times

SINGULAR = 0.02
"""The share of a solution that the rounding of a matrix may change, for the matrix to count as regular."""
MANY, BATCH = 16, 256
"""Many unknowns often have an equation each, which is worth a test. A batch of columns takes one call."""


class Inverse:
    """A diagonal matrix is kept as a vector."""

    def __init__(self, jacobian: np.ndarray, eps: float) -> None:
        self.terms, self.condition = np.abs(jacobian), 1.0
        self.matrix = 1 / jacobian if jacobian.ndim == 1 else self._inverted(jacobian)
        self.is_regular = bool(
            np.isfinite(jacobian).all() and np.isfinite(self.matrix).all() and self.condition * eps < SINGULAR
        )

    def _inverted(self, jacobian: np.ndarray) -> np.ndarray:
        """Bauer's condition number is the least that any units give. Its eigenvector tells those units."""
        units = 1 / np.max(self.terms / np.max(self.terms, 1, keepdims=True), 0)
        for _ in range(2):
            rows = self.terms @ units
            try:
                self.matrix = units[:, None] * np.linalg.inv(jacobian * units / rows[:, None]) / rows
            except np.linalg.LinAlgError:
                return np.full(jacobian.shape, np.nan)
            for _ in range(3):
                before, units = units, self.spread(units)
                self.condition = np.max(units / before)
                units = units / self.condition
            if not self.condition > 1e4:  # the first units were good enough
                break
        return self.matrix

    def push(self, tangent: np.ndarray) -> np.ndarray:
        return exactly(self.matrix, tangent)

    def spread(self, sizes: np.ndarray) -> np.ndarray:
        """How far the unknowns could move, if each term of the equations were off by that of these sizes."""
        return sizes if self.terms.ndim == 1 else np.abs(self.matrix) @ (self.terms @ sizes)

    def weakest(self, sizes: np.ndarray) -> np.ndarray:
        """A change of the unknowns, in the units of these sizes, in which a nearly singular direction prevails."""
        return sizes if self.terms.ndim == 1 else self.matrix @ (generic(len(sizes)) * (self.terms @ sizes))


def exactly(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    return matrix * vector if matrix.ndim == 1 else matrix_times(matrix, vector)


class Equations:
    """A callback that is given only the unknowns, with flat arrays for its values and tangents."""

    def __init__(self, callback: Callback, like: np.ndarray) -> None:
        self.callback, self.shape, self.dtype = callback, np.shape(like), np.result_type(like)
        self.is_array, self.eps = isinstance(like, np.ndarray), float(np.finfo(self.dtype).eps)
        self.still = Direction(callback, np.zeros(callback.size))

    def shaped(self, x: np.ndarray) -> np.ndarray:
        array = np.array(x, self.dtype).reshape(self.shape)
        return array if self.is_array else array[()]

    def push(self, x: np.ndarray, *tangents: np.ndarray, direction: Direction | None = None) -> np.ndarray:
        """In rows: the residual, and its change for each change of the unknowns."""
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
                return rows[0], Inverse(rows[1], self.eps)
        batches = [self.push(x, *np.eye(min(BATCH, n - k), n, k)) for k in range(0, n, BATCH)]
        jacobian = np.concatenate([batch[1:] for batch in batches]).T
        if len(jacobian) != n:
            return batches[0][0], None
        return batches[0][0], Inverse(jacobian if n > 1 else jacobian[0], self.eps)


class Correction(Sealed):
    """The linear map from a change of the residual to the change of the unknowns that undoes it."""

    def __init__(self, inverse: Inverse, equations: Equations, shape: tuple[int, ...]) -> None:
        self.inverse, self.shapes, self.dtype = inverse, (shape, equations.shape), equations.dtype

    def push(self, tangent: np.ndarray) -> np.ndarray:
        return np.array(-self.inverse.push(np.ravel(tangent)), self.dtype).reshape(self.shapes[1])

    def pull(self, cotangent: np.ndarray) -> np.ndarray:
        return (-exactly(self.inverse.matrix.T, np.ravel(cotangent))).reshape(self.shapes[0])
