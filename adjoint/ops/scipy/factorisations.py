"""scipy.linalg's QR, LU and banded Cholesky factorisations. The pivots are taken to stay as they are."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from adjoint.errors import refuse
from adjoint.ops.numpy import decompositions
from adjoint.ops.numpy.decompositions import lost_columns, reduced_qr_jvp, reduced_qr_vjp
from adjoint.ops.registry import composite, constant, primitive
from adjoint.ops.scipy.systems import band_rows, checked, from_band, single, substitute, transposed_band
from adjoint.ops.ties import Site
from adjoint.ops.traits import Trait
from adjoint.runtime.arrays import conjugate

# QR


def numpy_mode(mode: str) -> str:
    if mode not in ("full", "economic"):
        refuse(f"the rule for `qr` does not take mode={mode!r}", "use mode='economic'.")
    return "complete" if mode == "full" else "reduced"


def in_columns(a: NDArray, order: NDArray) -> NDArray:
    return np.take_along_axis(a, order[..., None, :], -1)


def qr_vjp(
    d: Any, ans: Any, a: NDArray, *, mode: str = "full", pivoting: bool = False, check_finite: bool = True
) -> NDArray:
    if mode == "r":
        q, r = linalg.qr(a, mode="economic", pivoting=pivoting, check_finite=False)[:2]
        whole = reduced_qr_vjp(np.zeros_like(q), d[0][..., : q.shape[-1], :], q, r)
    else:
        whole = decompositions.qr_vjp(d, ans, a, numpy_mode(mode))
    return in_columns(whole, np.argsort(ans[-1])) if pivoting else whole


def qr_jvp(
    t: NDArray, ans: Any, a: NDArray, *, mode: str = "full", pivoting: bool = False, check_finite: bool = True
) -> Any:
    t = in_columns(t, ans[-1]) if pivoting else t
    if mode == "r":
        q, r = linalg.qr(a, mode="economic", pivoting=pivoting, check_finite=False)[:2]
        below = np.zeros_like(ans[0][..., q.shape[-1] :, :])
        changes = (np.concatenate([reduced_qr_jvp(t, q, r)[1], below], -2),)
    else:
        changes = decompositions.qr_jvp(t, ans, a, numpy_mode(mode))
    return (*changes, np.zeros(np.shape(ans[-1]))) if pivoting else changes


def dependent_columns(ans: Any, a: NDArray, *, mode: str = "full", **options: object) -> Any:
    return False if mode == "raw" else lost_columns(ans[0 if mode == "r" else 1][..., : min(a.shape[-2:]), :])


primitive(linalg.qr, [qr_vjp], [qr_jvp], tie=Site(dependent_columns), traits=Trait.PLAIN)


@composite(linalg.rq)
def rq(a: Any, *, mode: str = "full", check_finite: bool = True) -> Any:
    """It is the QR factorisation of the conjugate transpose, read backwards."""
    turned = conjugate(single(checked(a, check_finite), "rq"))[::-1, ::-1].T
    factors = [conjugate(x)[::-1, ::-1].T for x in linalg.qr(turned, mode=mode, check_finite=False)]
    return factors[0] if mode == "r" else (factors[1], factors[0])


# LU, of any shape


def pivoted_lu(a: NDArray) -> Any:
    return linalg.lu(a, check_finite=False, p_indices=True)


def has_zero_pivot(up: NDArray) -> bool:
    return not np.all(np.diagonal(up))


constant(has_zero_pivot, tie=None, traits=Trait.STATIC_TYPE)


def over_upper(x: NDArray, up: NDArray, is_transposed: bool) -> NDArray:
    """`x` times the inverse of the square part of `up`, or of its transpose."""
    if has_zero_pivot(up):
        refuse("`lu` is given a singular matrix", "add a small multiple of the identity.")
    return substitute(up[:, : len(up)], x.T, x, 0 if is_transposed else 1, False).T


def lu_vjp(d: Any, ans: Any, a: NDArray) -> NDArray:
    rows, low, up = ans
    k, d_low, d_up = len(up), np.tril(d[1], -1), np.triu(d[2])
    middle = np.triu(low.T @ d_low) + np.tril(d_up @ up.T, -1)
    top = d_up - np.pad(over_upper(middle, up, True), ((0, 0), (0, up.shape[1] - k)))
    top = np.pad(substitute(low[:k], top, a, 1, True), ((0, len(low) - k), (0, 0)))
    return (top + np.pad(over_upper(d_low, up, True), ((0, 0), (0, up.shape[1] - k))))[rows]


def lu_jvp(t: NDArray, ans: Any, a: NDArray) -> Any:
    rows, low, up = ans
    k, t = len(up), t[np.argsort(rows)]
    top = substitute(low[:k], t[:k], a, 0, True)
    middle = over_upper(top[:, :k], up, False)
    d_low = np.tril(over_upper(t[:, :k], up, False) - low @ np.triu(middle), -1)
    return np.zeros(len(rows)), d_low, np.triu(top - np.tril(middle, -1) @ up)


primitive(pivoted_lu, [lu_vjp], [lu_jvp], tie=None, traits=Trait.STATIC | Trait.FRESH)


@composite(linalg.lu)
def lu(a: Any, permute_l: bool = False, *, check_finite: bool = True, p_indices: bool = False) -> Any:
    rows, low, up = pivoted_lu(single(checked(a, check_finite), "lu"))
    if permute_l:
        return low[rows], up
    return rows if p_indices else np.eye(len(rows), dtype=up.real.dtype)[rows], low, up


# Cholesky, in band storage


@composite(linalg.cholesky_banded)
def cholesky_banded(ab: Any, *, lower: bool = False, check_finite: bool = True) -> NDArray:
    ab = checked(ab, check_finite)
    rows, inside = band_rows(ab, 0 if lower else len(ab) - 1)
    factor = linalg.cholesky(from_band(ab, lower), lower, check_finite=False)
    return np.where(inside, np.take_along_axis(factor, rows, 0), ab)


@composite(linalg.cho_solve_banded)
def cho_solve_banded(cb_and_lower: Any, b: Any, *, check_finite: bool = True) -> NDArray:
    band, lower = checked(cb_and_lower[0], check_finite), cb_and_lower[1]
    width = len(band) - 1
    other = conjugate(transposed_band(band, width if lower else 0))
    halfway = linalg.solve_banded((width, 0), band if lower else other, b, check_finite=check_finite)
    return linalg.solve_banded((0, width), other if lower else band, halfway, check_finite=False)
