"""Dividing by the gaps between eigenvalues or singular values, some of which may be repeated.

The vectors of a repeated value are an arbitrary basis of its space. A result that depends only on the space,
such as a projection, owes nothing to their turning within it. A matrix function does, by a limit of 0 / 0
that cannot be found from the cotangents, so it is refused.
"""

from typing import Any

import numpy as np

from adjoint.errors import refuse
from adjoint.rules.numpy.linalg import on_diagonal
from adjoint.rules.registry import constant
from adjoint.runtime.products import over


def gaps(w: Any) -> Any:
    """`w[j] - w[i]`, and infinity on the diagonal, so that dividing by it leaves 0 there."""
    return np.where(on_diagonal(w), np.inf, w[..., None, :] - w[..., None])


def largest(a: Any) -> Any:
    return np.max(np.abs(a), (-2, -1), keepdims=True, initial=0)


def ties(w: Any) -> Any:
    """The pairs of values that only rounding tells apart."""
    return np.abs(gaps(w)) <= np.finfo(w.dtype).eps ** 0.8 * largest(w[..., None])


def stands_out(part: Any, whole: Any) -> Any:
    return np.abs(part) > np.finfo(whole.dtype).eps ** 0.5 * whole


def is_undetermined(turning: Any, coupling: Any, dw: Any, w: Any) -> bool:
    """Whether the result depends on the basis of a repeated value's space, or may be a matrix function."""
    if dw is None:
        return bool(np.any(ties(w) & stands_out(turning, largest(coupling))))
    size = largest(w[..., None])
    whole = largest(coupling) + largest(dw[..., None]) * size
    unequal = (dw[..., None, :] - dw[..., None]) * size
    return bool(np.any(ties(w) & (stands_out(coupling, whole) | stands_out(unequal, whole))))


constant(is_undetermined)


def pulled_over_gaps(turning: Any, coupling: Any, dw: Any, w: Any) -> Any:
    """`coupling` is the vectors' cotangent in their own basis, and `turning` the part that rotates them."""
    tied = ties(w)
    if np.any(tied) and is_undetermined(turning, coupling, dw, w):
        refuse(
            "the result uses the vectors of a repeated eigenvalue or singular value, which have no derivative",
            "use a function that needs no vectors, such as `scipy.linalg.expm`, or perturb the matrix.",
        )
    return over(turning, np.where(tied, np.inf, gaps(w)))


def pushed_over_gaps(coupling: Any, tangent: Any, w: Any) -> Any:
    """A tangent that couples two tied vectors turns them infinitely fast, which spoils whatever uses them."""
    at_ties = np.where(stands_out(coupling, largest(tangent)), 0.0, np.inf).astype(w.dtype)
    return over(coupling, np.where(ties(w), at_ties, gaps(w)))
