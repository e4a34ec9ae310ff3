"""Dividing by the gaps between eigenvalues or singular values, some of which may be repeated.

The vectors of a repeated value are an arbitrary basis of its space, and are taken not to turn within it. That is
right if the values stay together, or if the result needs only the space, as a projection does. A matrix function
owes them a limit of 0 / 0, so a repeated value is a tie.
"""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adjoint.ops.expansions import SeriesRule
from adjoint.ops.registry import constant
from adjoint.ops.traits import Trait
from adjoint.runtime.products import over
from adjoint.runtime.ties import TALLY, is_shaking


def largest(w: NDArray) -> NDArray:
    return np.abs(w).max(-1, initial=0)[..., None, None]


def rounding(w: NDArray) -> NDArray:
    """The size of a gap that only rounding made, for each matrix of a stack."""
    return float(np.finfo(w.dtype).eps) ** (0.65 if is_shaking() else 0.8) * largest(w)


def is_rounding(b: NDArray, w: NDArray) -> NDArray:
    """Where `b`, which is made of the values `w`, is 0 but for rounding."""
    return np.abs(b) <= rounding(w)


constant(
    is_rounding,
    tie=None,
    traits=Trait.STATIC_TYPE,
    series=SeriesRule(decide=lambda series, function, b, w: series(b).sign() == 0),
)


def over_unless_zero(a: Any, b: Any, w: Any) -> Any:
    is_zero = is_rounding(b, w)
    return np.where(is_zero, 0, over(a, np.where(is_zero, 1, b)))


def over_gaps(a: Any, w: Any) -> Any:
    """`a[i, j] / (w[j] - w[i])`."""
    return over_unless_zero(a, w[..., None, :] - w[..., None], w)


def nearness(w: NDArray) -> float:
    """A gap below this share of the largest value costs too many digits. A second derivative divides by it twice."""
    is_nested = (tally := TALLY.get()) is not None and tally.is_nested
    return float(np.finfo(w.dtype).eps) ** (0.3 if is_nested else 0.5)


def repeats(w: NDArray, counts_zero: bool = False) -> int:
    """How many of these sorted values are repeated, or nearly. A singular value of 0 meets its own negative."""
    if w.ndim == 1 and w.size:  # a small matrix is decomposed sooner than NumPy could do this
        values = w.tolist() + [0.0] * counts_zero
        near = nearness(w) * max(abs(values[0]), abs(values[-1]))
        return sum([abs(a - b) <= near for a, b in pairwise(values)])
    gaps = np.abs(np.diff(w, append=0) if counts_zero else np.diff(w))
    return int(np.count_nonzero(gaps <= nearness(w) * np.abs(w).max(-1, keepdims=True, initial=0)))


def general_repeats(w: NDArray, v: NDArray) -> int:
    """Rounding splits a defective value far more than any other, but leaves its vectors nearly parallel."""
    are_near = np.abs(w[..., None, :] - w[..., None]) <= nearness(w) * largest(w)
    return int(np.count_nonzero(are_near | (np.abs(v.mT.conj() @ v) > 1 - 1e-4))) - w.size


def repeated_roots(roots: NDArray) -> int:
    return int(np.count_nonzero(np.abs(roots - roots[:, None]) <= 1e-2 * np.abs(roots))) - roots.size


def lacking(a: NDArray, w: NDArray, v: NDArray) -> NDArray:
    """What to add to the eigenvectors of a defective matrix for them to span each repeated value's space."""
    change = np.zeros(v.shape, v.dtype)
    is_singular = np.linalg.slogdet(v)[1] < np.finfo(v.dtype).minexp / 3
    for at in map(tuple, np.argwhere(is_singular)) if np.count_nonzero(is_singular) else ():
        for same in np.unique(np.abs(w[at] - w[at][:, None]) <= rounding(w[at]), axis=0):
            if (count := np.count_nonzero(same)) > 1:
                shifted = a[at] - w[at][same][0] * np.eye(len(same))
                power = np.linalg.matrix_power(shifted / (np.abs(shifted).max() or 1), count)
                change[at][:, same] = np.linalg.svd(power)[2][-count:].conj().T - v[at][:, same]
    return change


constant(repeats, general_repeats, repeated_roots, lacking, tie=None, traits=Trait.STATIC_TYPE)
