"""The rest of scipy.linalg: matrix equations and functions, spectra, and its versions of NumPy's functions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from adjoint.errors import refuse
from adjoint.ops import type_rules
from adjoint.ops.expansions import SeriesRule
from adjoint.ops.numpy import decompositions, norms, spectra
from adjoint.ops.numpy.decompositions import flipped, hermitian
from adjoint.ops.numpy.linalg import (
    det_jvp,
    det_vjp,
    inverse_change,
    pinv_jvp,
    pinv_vjp,
    summed_to,
)
from adjoint.ops.numpy.products import adjoint_of, swapped
from adjoint.ops.registry import composite, constant, primitive
from adjoint.ops.scipy.systems import checked, checked_in_kernel, single, substitute, whitened
from adjoint.ops.ties import Role, Site
from adjoint.ops.traits import Trait
from adjoint.runtime.arrays import conjugate
from adjoint.series import spectra as series

# Matrix equations and matrix functions


def sylvester_back(d: Any, a: Any, b: Any) -> Any:
    return linalg.solve_sylvester(swapped(a), swapped(b), d)


primitive(
    linalg.solve_sylvester,
    [
        lambda d, ans, a, b, q: summed_to(-sylvester_back(d, a, b) @ swapped(ans), a),
        lambda d, ans, a, b, q: summed_to(-swapped(ans) @ sylvester_back(d, a, b), b),
        lambda d, ans, a, b, q: summed_to(sylvester_back(d, a, b), q),
    ],
    [
        lambda t, ans, a, b, q: linalg.solve_sylvester(a, b, -t @ ans),
        lambda t, ans, a, b, q: linalg.solve_sylvester(a, b, -ans @ t),
        lambda t, ans, a, b, q: linalg.solve_sylvester(a, b, t),
    ],
    tie=None,
    traits=Trait.PLAIN,
)


def is_singular_by_rounding(a: Any) -> bool:
    """Whatever the units of its rows. One that is exactly 0 is set aside, since it makes no noise."""
    rows = np.max(np.abs(a), -1, keepdims=True, initial=0)
    scaled = np.where(rows > 0, a / np.where(rows > 0, rows, 1), np.eye(np.shape(a)[-1]))
    columns = np.max(np.abs(scaled), -2, keepdims=True, initial=0)
    scaled = np.where(columns > 0, scaled / np.where(columns > 0, columns, 1), 0)
    if not scaled.size or not np.isfinite(scaled).all():
        return False
    values = np.linalg.svd(scaled, compute_uv=False)
    return bool(np.any(values[..., -1] < 8 * np.finfo(np.result_type(a, 1.0)).eps * values[..., 0]))


constant(is_singular_by_rounding, tie=None, traits=Trait.STATIC_TYPE)


def regular_root(root: Any, a: Any) -> Any:
    if is_singular_by_rounding(a):
        cause = "`sqrtm` is given a singular matrix, where rounding errors swamp its derivative"
        refuse(cause, "add a small multiple of the identity, or work in the matrix's range.")
    return root


primitive(
    linalg.sqrtm,
    [lambda d, ans, A: sylvester_back(d, regular_root(ans, A), ans)],
    [lambda t, ans, A: linalg.solve_sylvester(regular_root(ans, A), ans, t)],
    tie=None,
    traits=Trait.FRESH | Trait.DENSE,
)


@composite(linalg.solve_continuous_lyapunov)
def solve_continuous_lyapunov(a: Any, q: Any) -> Any:
    return linalg.solve_sylvester(a, adjoint_of(a), q)


def balance(t: Any, a: Any) -> Any:
    """A power of two that brings `t` to the size of `a`, so that it has no say in how the block is scaled."""
    size = [np.frexp(np.max(np.abs(x), (-2, -1), keepdims=True, initial=0))[1] for x in (a, t)]
    limit = np.finfo(t.dtype).maxexp - 2
    return np.ldexp(np.ones((), t.real.dtype), np.clip(np.minimum(size[0], 0) - size[1], -limit, limit))


constant(balance, tie=None, traits=Trait.STATIC_TYPE)


def expm_change(t: Any, a: Any) -> Any:
    """The corner of the exponential of [[a, t], [0, a]]. Unlike `expm_frechet`, this has a derivative."""
    if np.ndim(a) < 2:
        return np.reshape(t, np.shape(a)) * np.exp(a)
    n, scale = np.shape(a)[-1], balance(t, a)
    block = np.concatenate(
        [np.concatenate([a, t * scale], -1), np.concatenate([np.zeros_like(a), a], -1)], -2
    )
    return linalg.expm(block)[..., :n, n:] / scale


primitive(
    linalg.expm,
    [lambda d, ans, A: expm_change(d, flipped(A, np.ndim(A) > 1))],
    [lambda t, ans, A: expm_change(t, A)],
    tie=None,
    traits=Trait.PLAIN,
)


# SciPy's versions of NumPy's functions


def inv_in_kernel(a: Any, *, check_finite: Any = True) -> Any:
    return np.linalg.inv(checked_in_kernel(a, check_finite))


def det_in_kernel(a: Any, *, check_finite: Any = True) -> Any:
    return np.linalg.det(np.asarray(checked_in_kernel(a, check_finite), float))


primitive(
    linalg.inv,
    [lambda d, ans, a, *, check_finite=True: inverse_change(d, swapped(ans))],
    [lambda t, ans, a, *, check_finite=True: inverse_change(t, ans)],
    tie=None,
    traits=Trait.PLAIN,
    kernel=inv_in_kernel,
)
primitive(
    linalg.det,
    [lambda d, ans, a, *, check_finite=True: det_vjp(d, ans, a)],
    [lambda t, ans, a, *, check_finite=True: det_jvp(t, ans, a)],
    tie=None,
    traits=Trait.PLAIN,
    kernel=det_in_kernel,
)
primitive(
    linalg.pinv,
    [lambda d, ans, a, *, atol=None, rtol=None, check_finite=True: pinv_vjp(d, ans, a, atol, rtol=rtol)],
    [lambda t, ans, a, *, atol=None, rtol=None, check_finite=True: pinv_jvp(t, ans, a, atol, rtol=rtol)],
    tie=None,
    traits=Trait.PLAIN,
)
primitive(
    linalg.norm,
    [
        lambda d, ans, a, ord=None, axis=None, keepdims=False, check_finite=True: norms.norm_vjp(
            d, ans, a, ord, axis, keepdims
        )
    ],
    [
        lambda t, ans, a, ord=None, axis=None, keepdims=False, check_finite=True: norms.norm_jvp(
            t, ans, a, ord, axis, keepdims
        )
    ],
    tie=Site(norms.norm_kinks, Role.KINK, vanishes=True),
    traits=Trait.PLAIN,
    series=SeriesRule(
        definition=lambda a, ord=None, axis=None, keepdims=False, check_finite=True: norms.root_of_squares(
            a, ord, axis, keepdims
        )
    ),
)
primitive(
    linalg.svd,
    [
        lambda d, ans, a, full_matrices=True, compute_uv=True, *, check_finite=True: spectra.svd_vjp(
            d, ans, a, full_matrices, compute_uv
        )
    ],
    [
        lambda t, ans, a, full_matrices=True, compute_uv=True, *, check_finite=True: spectra.svd_jvp(
            t, ans, a, full_matrices, compute_uv
        )
    ],
    marks_unused=True,
    tie=spectra.REPEATED_SINGULAR_VALUES,
    traits=Trait.PLAIN,
    series=SeriesRule(taylor=spectra.svd_series),
)


def numpy_mode(mode: Any) -> Any:
    if mode not in ("full", "economic"):
        refuse(f"the rule for `qr` does not take mode={mode!r}", "use mode='economic'.")
    return "complete" if mode == "full" else "reduced"


primitive(
    linalg.qr,
    [lambda d, ans, a, *, mode="full", check_finite=True: decompositions.qr_vjp(d, ans, a, numpy_mode(mode))],
    [lambda t, ans, a, *, mode="full", check_finite=True: decompositions.qr_jvp(t, ans, a, numpy_mode(mode))],
    tie=Site(decompositions.dependent_columns),
    traits=Trait.PLAIN,
)


def signed_like(plain: NDArray, w: NDArray, v: NDArray) -> tuple[NDArray, NDArray]:
    """With the signs of another LAPACK driver's vectors."""
    return w, np.where(np.sum(plain.conj() * v[0], -2, keepdims=True).real < 0, -v, v)


def eig_series(c: Any, closes_gaps: bool, **options: Any) -> Any:
    w, v = series.eig(c, closes_gaps)
    return signed_like(linalg.eig(c[0])[1], w + 0j, v)


primitive(
    linalg.eig,
    [lambda d, ans, a, *, check_finite=True: spectra.eig_vjp(d, ans, a)],
    [lambda t, ans, a, *, check_finite=True: spectra.eig_jvp(t, ans, a)],
    marks_unused=True,
    tie=spectra.REPEATED_OR_DEFECTIVE,
    traits=Trait.STATIC_SHAPE | Trait.FRESH | Trait.DENSE,
    type=type_rules.real_or_complex,
    series=SeriesRule(taylor=eig_series),
)


@composite(linalg.eigvals, type=type_rules.real_or_complex)
def eigvals(a: Any, *, check_finite: Any = True) -> Any:
    return linalg.eig(a, check_finite=check_finite)[0]


@composite(linalg.lstsq)
def lstsq(a: Any, b: Any, cond: Any = None, *, check_finite: Any = True, lapack_driver: Any = None) -> Any:
    if lapack_driver not in (None, "gelsd", "gelss", "gelsy"):
        raise ValueError(f'LAPACK driver "{lapack_driver}" is not found')
    a, b = checked(a, check_finite), checked(b, check_finite)
    cutoff = np.finfo(np.result_type(a, b, 0.0)).eps if cond is None else cond
    x, residuals, rank, s = np.linalg.lstsq(a, b, cutoff)
    if lapack_driver == "gelsy":
        return x, np.zeros(0, x.dtype), int(rank), None
    return x, residuals[0] if b.ndim == 1 and residuals.size else residuals, int(rank), s


@composite(linalg.svdvals)
def svdvals(a: Any, *, check_finite: Any = True) -> Any:
    return np.linalg.svdvals(checked(a, check_finite))


def eigenpairs(a: Any, lower: Any, driver: Any) -> Any:
    """The signs of the vectors depend on the driver, so NumPy's `eigh` cannot stand in."""
    return linalg.eigh(a, lower=lower, driver=driver, check_finite=False)


def eigenpairs_series(c: Any, closes_gaps: bool, lower: Any, driver: Any) -> Any:
    return signed_like(eigenpairs(c[0], lower, driver)[1], *series.eigh(c, lower, closes_gaps))


primitive(
    eigenpairs,
    [lambda d, ans, a, lower, driver: spectra.eigh_pull(d, ans, lower)],
    [lambda t, ans, a, lower, driver: spectra.eigh_push(t, ans, lower)],
    marks_unused=True,
    tie=spectra.REPEATED_EIGENVALUES,
    traits=Trait.STATIC | Trait.FRESH,
    series=SeriesRule(taylor=eigenpairs_series),
)


@composite(linalg.eigh)
def eigh(
    a: Any,
    b: Any = None,
    *,
    lower: Any = True,
    eigvals_only: Any = False,
    check_finite: Any = True,
    subset_by_index: Any = None,
    driver: Any = None,
) -> Any:
    if b is not None and driver not in (None, "gvd") and not eigvals_only:
        refuse("the rule for a generalised `eigh` has only one `driver`", "leave it out.")
    if subset_by_index is not None and not eigvals_only:
        refuse("the rule for `eigh` does not take a subset of the vectors", "compute them all, and slice.")
    a = checked(a, check_finite)
    if b is None:
        w, v = eigenpairs(a, lower, driver)
    else:  # LAPACK's own reduction to the standard problem
        factor = linalg.cholesky(b, lower, check_finite=check_finite)
        factor = factor if lower else adjoint_of(factor)
        w, y = eigenpairs(whitened(factor, hermitian(a, lower), 0), lower, "evd")
        v = substitute(factor, y, y, 2, True)
    if subset_by_index is None:
        return w if eigvals_only else (w, v)
    first, last = subset_by_index
    if not 0 <= first <= last < np.shape(w)[-1]:
        raise ValueError("Requested eigenvalue indices are not valid.")
    return w[..., first : last + 1]


@composite(linalg.eigvalsh)
def eigvalsh(
    a: Any, b: Any = None, *, lower: Any = True, check_finite: Any = True, subset_by_index: Any = None
) -> Any:
    return eigh(
        a, b, lower=lower, eigvals_only=True, check_finite=check_finite, subset_by_index=subset_by_index
    )


def tridiagonal_pairs(a: Any) -> Any:
    return linalg.eigh_tridiagonal(np.diagonal(a), np.diagonal(a, -1), check_finite=False)


def tridiagonal_series(c: Any, closes_gaps: bool) -> Any:
    return signed_like(tridiagonal_pairs(c[0])[1], *series.eigh(c, True, closes_gaps))


primitive(
    tridiagonal_pairs,
    [lambda d, ans, a: spectra.eigh_pull(d, ans, True)],
    [lambda t, ans, a: spectra.eigh_push(t, ans, True)],
    marks_unused=True,
    tie=spectra.REPEATED_EIGENVALUES,
    traits=Trait.STATIC | Trait.FRESH,
    series=SeriesRule(taylor=tridiagonal_series),
)


@composite(linalg.eigh_tridiagonal)
def eigh_tridiagonal(
    d: Any,
    e: Any,
    eigvals_only: Any = False,
    select: Any = "a",
    select_range: Any = None,
    check_finite: Any = True,
) -> Any:
    if np.ndim(d) != 1 or np.ndim(e) != 1 or (select != "a" and not (select == "i" and eigvals_only)):
        cause = "the rule for `eigh_tridiagonal` takes one matrix, and selects only eigenvalues, by index"
        refuse(cause, "compute them all, and slice.")
    if len(d) != len(e) + 1:
        raise ValueError(f"d ({len(d)}) must have one more element than e ({len(e)})")
    w, v = tridiagonal_pairs(np.diag(checked(d, check_finite)) + np.diag(checked(e, check_finite), -1))
    if select == "a":
        return w if eigvals_only else (w, v)
    first, last = select_range
    if not 0 <= first <= last < len(w):
        raise ValueError("select_range out of bounds")
    return w[first : last + 1]


# Special matrices


@composite(linalg.block_diag)
def block_diag(*arrs: Any) -> Any:
    blocks = [single(np.atleast_2d(a), "block_diag") for a in arrs]
    shape = sum([a.shape[0] for a in blocks]), sum([a.shape[1] for a in blocks])
    result, i, j = np.zeros(shape, np.result_type(*blocks)), 0, 0
    for a in blocks:
        result[i : i + a.shape[0], j : j + a.shape[1]] = a
        i, j = i + a.shape[0], j + a.shape[1]
    return result


@composite(linalg.toeplitz)
def toeplitz(c: Any, r: Any = None) -> Any:
    column = np.asarray(c)
    row = conjugate(column) if r is None else np.asarray(r)
    if column.ndim != 1 or row.ndim != 1:
        refuse("the rule for `toeplitz` takes only vectors", "call it once for each vector.")
    values = np.concatenate([row[:0:-1], column])
    return values[np.arange(len(column))[:, None] + np.arange(len(row))[::-1]]
