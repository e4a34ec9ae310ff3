"""The series of linear algebra. A decomposition's rule divides by gaps that may close, and a solver's calls itself."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adjoint.ops.numpy.linalg import apply_like
from adjoint.series import spectra

TAYLOR: dict[int, Callable[..., tuple[NDArray, ...]]] = {}
"""By the identity of a function: `(c, closes_gaps, *rest)` gives each result's coefficients, from the operand's."""
DEFINITIONS: dict[int, Callable[..., Any]] = {}
"""Definitions in terms of others. One that gives NotImplemented leaves the call to its rule."""


def expansion(function: Any, expand: Callable[..., tuple[NDArray, ...]]) -> None:
    TAYLOR[id(function)] = expand


def singular_values(
    c: NDArray, closes_gaps: bool, full_matrices: bool = True, compute_uv: bool = True, **options: Any
) -> tuple[NDArray, ...]:
    found = spectra.svd(c, full_matrices and compute_uv, closes_gaps)
    return found if compute_uv else found[1:2]


def signed_like(plain: NDArray, w: NDArray, v: NDArray) -> tuple[NDArray, NDArray]:
    """With the signs of another LAPACK driver's vectors."""
    return w, np.where(np.sum(plain.conj() * v[0], -2, keepdims=True).real < 0, -v, v)


def solve(a: Any, b: Any) -> Any:
    return apply_like(np.linalg.inv(a), np.asarray(b), b)


DEFINITIONS[id(np.linalg.solve)] = solve
expansion(np.linalg.eigh, lambda c, closes_gaps, UPLO="L": spectra.eigh(c, UPLO in "Ll", closes_gaps))
expansion(np.linalg.eig, spectra.eig)
expansion(np.linalg.svd, singular_values)
expansion(np.roots, lambda c, closes_gaps: (spectra.roots(c),))
