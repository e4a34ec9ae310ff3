"""Dividing by the gaps between eigenvalues or singular values, some of which may be repeated.

The vectors of a repeated value are an arbitrary basis of its space, and are taken not to turn within it. That is
right if the values stay together, or if the result needs only the space, as a projection does. A matrix function
owes them a limit of 0 / 0, so a repeated value is a tie.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from adjoint.rules.registry import constant
from adjoint.runtime.products import over


def rounding(w: NDArray) -> NDArray:
    """The size of a gap that only rounding made, for each matrix of a stack."""
    return np.finfo(w.dtype).eps ** 0.8 * np.abs(w).max(-1, initial=0)[..., None, None]


constant(rounding)


def over_unless_zero(a: Any, b: Any, w: Any) -> Any:
    """`a / b`, and 0 where `b`, which is made of the values `w`, is 0 but for rounding."""
    is_zero = np.abs(b) <= rounding(w)
    return np.where(is_zero, 0, over(a, np.where(is_zero, 1, b)))


def over_gaps(a: Any, w: Any) -> Any:
    """`a[i, j] / (w[j] - w[i])`."""
    return over_unless_zero(a, w[..., None, :] - w[..., None], w)


def has_repeats(w: NDArray) -> bool:
    """Whether two values are so close that dividing by their gap loses half of the digits."""
    near = np.finfo(w.dtype).eps ** 0.5 * np.abs(w).max(-1, initial=0)[..., None, None]
    return bool(np.count_nonzero(np.abs(w[..., None, :] - w[..., None]) <= near) > w.size)


def has_repeated_singular_values(s: NDArray) -> bool:
    """A singular value of 0 meets its own negative."""
    return has_repeats(np.concatenate([s, -s[..., -1:]], -1))


def is_nearly_defective(v: NDArray) -> bool:
    """Whether eigenvectors are nearly parallel. Rounding splits a defective value far more than any other."""
    overlaps = np.abs(np.swapaxes(v, -1, -2).conj() @ v)
    return bool(np.count_nonzero(overlaps > 1 - 1e-4) > np.prod(v.shape[:-1]))


def lacking(a: NDArray, w: NDArray, v: NDArray) -> NDArray:
    """What to add to the eigenvectors of a defective matrix for them to span each repeated value's space."""
    change = np.zeros_like(v)
    is_singular = np.linalg.slogdet(v)[1] < 0.5 * np.log(np.finfo(v.dtype).tiny)
    for at in map(tuple, np.argwhere(is_singular)):
        for same in np.unique(np.abs(w[at] - w[at][:, None]) <= rounding(w[at]), axis=0):
            if (count := np.count_nonzero(same)) > 1:
                shifted = a[at] - w[at][same][0] * np.eye(len(same))
                power = np.linalg.matrix_power(shifted / (np.abs(shifted).max() or 1), count)
                change[at][:, same] = np.linalg.svd(power)[2][-count:].conj().T - v[at][:, same]
    return change


constant(lacking)
