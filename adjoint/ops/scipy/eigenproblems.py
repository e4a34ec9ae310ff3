"""scipy.linalg's eigenproblems. Each is reduced to a whole, standard one, and then matched to SciPy's answer."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from adjoint.errors import refuse
from adjoint.ops import type_rules
from adjoint.ops.expansions import SeriesRule
from adjoint.ops.numpy import spectra
from adjoint.ops.numpy.decompositions import hermitian, needs_basis, turning
from adjoint.ops.numpy.products import adjoint_of, swapped
from adjoint.ops.registry import composite, constant, primitive
from adjoint.ops.scipy.linalg import is_singular_by_rounding
from adjoint.ops.scipy.precision import agreeing, fixed, own_value
from adjoint.ops.scipy.systems import checked, from_band, single, substitute, whitened
from adjoint.ops.traits import Trait
from adjoint.series import spectra as series


def signed_like(plain: NDArray, w: NDArray, v: NDArray) -> tuple[NDArray, NDArray]:
    """With the signs of another LAPACK driver's vectors."""
    return w, np.where(np.sum(plain.conj() * v[0], -2, keepdims=True).real < 0, -v, v)


def eig_series(c: Any, closes_gaps: bool, **options: Any) -> Any:
    w, v = series.eig(c, closes_gaps)
    return signed_like(linalg.eig(c[0])[1], w + 0j, v)


# Matching SciPy's choice, order and signs


def matches(own: NDArray, w: NDArray) -> NDArray:
    """Where each of SciPy's eigenvalues is among ours. None is taken twice."""
    gaps, places = np.abs(own[:, None] - w), []
    for row in gaps:
        places.append(place := np.argmin(row))
        gaps[:, place] = np.inf
    return np.array(places, np.intp)


def phases(own: NDArray, v: NDArray) -> NDArray:
    """The factors of size 1 that turn our vectors into SciPy's."""
    overlaps = np.sum(v.conj() * own, 0)
    return np.where(overlaps == 0, 1, overlaps) / np.where(overlaps == 0, 1, np.abs(overlaps))


def mixture(own: Any, w: NDArray, v: NDArray) -> NDArray:
    """The weights that make SciPy's vectors of ours. Only those of a repeated eigenvalue are mixed."""
    are_near = np.abs(w[:, None] - own[0]) <= np.finfo(w.dtype).eps ** 0.5 * np.max(np.abs(w))
    return np.linalg.solve(v, own[1]) * are_near


constant(matches, phases, mixture, tie=None, traits=Trait.STATIC_TYPE)


def values_like(own: NDArray, w: NDArray) -> NDArray:
    chosen = np.asarray(w[matches(own, w)], own.dtype)
    return own_value(agreeing(own, chosen, w), chosen)


def vectors_like(own: NDArray, v: NDArray) -> NDArray:
    v = v * phases(own, v)
    v = np.asarray(v if np.iscomplexobj(own) else np.real(v), own.dtype)
    return own_value(agreeing(own, v, v), v)


def pairs_like(own: Any, w: NDArray, v: NDArray, values_only: Any) -> Any:
    """SciPy's selection from all the pairs of a Hermitian matrix."""
    if values_only:
        return values_like(own, w)
    return values_like(own[0], w), vectors_like(own[1], v @ mixture(own, w, v))


# General matrices


def right_pairs(a: NDArray) -> Any:
    return linalg.eig(a, check_finite=False)


primitive(
    right_pairs,
    [spectra.eig_vjp],
    [spectra.eig_jvp],
    marks_unused=True,
    tie=spectra.REPEATED_OR_DEFECTIVE,
    traits=Trait.STATIC_SHAPE | Trait.FRESH | Trait.DENSE,
    type=type_rules.real_or_complex,
    series=SeriesRule(taylor=eig_series),
)


def any_phase(v: NDArray) -> NDArray:
    """Complex columns whose phases are LAPACK's arbitrary choice."""
    return v.copy()


def any_phase_vjp(d: NDArray, ans: NDArray, v: NDArray) -> NDArray:
    if needs_basis(swapped(d)[..., None], swapped(v)[..., None]):
        cause = "the result depends on the arbitrary phase of a complex eigenvector"
        refuse(cause, "divide each vector by one of its entries.")
    return d


def any_phase_jvp(t: NDArray, ans: NDArray, v: NDArray) -> NDArray:
    speeds = np.sqrt(np.arange(2, 2 + v.shape[1], dtype=v.real.dtype))  # each column turns on its own
    return t + swapped(turning(swapped(v)[..., None], t)[..., 0]) * speeds


primitive(any_phase, [any_phase_vjp], [any_phase_jvp], tie=None, traits=Trait.PLAIN)


def unit_vectors_like(own: NDArray, v: NDArray, is_real: NDArray) -> NDArray:
    v = vectors_like(own, v / np.linalg.norm(v, axis=0))
    return v if np.all(is_real) else np.where(is_real, v, any_phase(v))


@composite(linalg.eig, type=type_rules.real_or_complex)
def eig(a: Any, b: Any = None, left: Any = False, right: Any = True, *, check_finite: Any = True) -> Any:
    a = checked(a, check_finite)
    if b is None and not left:
        return right_pairs(a) if right else right_pairs(a)[0]
    own = linalg.eig(fixed(single(a, "eig")), fixed(b), left, right, check_finite=check_finite)
    if b is not None and is_singular_by_rounding(np.asarray(b)):
        refuse(
            "the `b` of a generalised `eig` is singular", "condense its null space out, or swap `a` and `b`."
        )
    w, v = right_pairs(a if b is None else np.linalg.solve(b, a))
    if not (left or right):
        return values_like(own, w)
    v = v[:, matches(own[0], w)]
    is_real = (own[0].imag == 0) & (not np.iscomplexobj(a) and not np.iscomplexobj(b))
    result = [values_like(own[0], w)]
    if left:
        duals = adjoint_of(np.linalg.inv(v if b is None else np.asarray(b) @ v))
        result.append(unit_vectors_like(own[1], duals, is_real))
    if right:
        result.append(vectors_like(own[-1], v) if b is None else unit_vectors_like(own[-1], v, is_real))
    return tuple(result)


@composite(linalg.eigvals, type=type_rules.real_or_complex)
def eigvals(a: Any, b: Any = None, *, check_finite: Any = True) -> Any:
    return eig(a, b, False, False, check_finite=check_finite)


# Hermitian matrices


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
    subset_by_value: Any = None,
    driver: Any = None,
) -> Any:
    a = checked(a, check_finite)
    if b is None:
        w, v = eigenpairs(a, lower, driver)
    else:  # LAPACK's own reduction to the standard problem
        factor = linalg.cholesky(b, lower, check_finite=check_finite)
        factor = factor if lower else adjoint_of(factor)
        w, y = eigenpairs(whitened(factor, hermitian(a, lower), 0), lower, "evd")
        v = substitute(factor, y, y, 2, True)
    has_own_signs = subset_by_index is not None or (b is not None and driver not in (None, "gvd"))
    if subset_by_value is not None or (has_own_signs and not eigvals_only):
        own = linalg.eigh(
            fixed(single(a, "eigh")),
            fixed(b),
            lower=lower,
            eigvals_only=eigvals_only,
            subset_by_index=subset_by_index,
            subset_by_value=None if subset_by_value is None else tuple(fixed(subset_by_value)),
            driver=driver,
        )
        return pairs_like(own, w, v, eigvals_only)
    if subset_by_index is None:
        return w if eigvals_only else (w, v)
    first, last = subset_by_index
    if not 0 <= first <= last < np.shape(w)[-1]:
        raise ValueError("Requested eigenvalue indices are not valid.")
    return w[..., first : last + 1]


@composite(linalg.eigvalsh)
def eigvalsh(
    a: Any,
    b: Any = None,
    *,
    lower: Any = True,
    check_finite: Any = True,
    subset_by_index: Any = None,
    subset_by_value: Any = None,
    driver: Any = None,
) -> Any:
    return eigh(
        a,
        b,
        lower=lower,
        eigvals_only=True,
        check_finite=check_finite,
        subset_by_index=subset_by_index,
        subset_by_value=subset_by_value,
        driver=driver,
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
    tol: Any = 0.0,
    lapack_driver: Any = "auto",
) -> Any:
    if np.ndim(d) != 1 or np.ndim(e) != 1:
        refuse("the rule for `eigh_tridiagonal` takes one matrix", "call it once for each matrix.")
    if len(d) != len(e) + 1:
        raise ValueError(f"d ({len(d)}) must have one more element than e ({len(e)})")
    w, v = tridiagonal_pairs(np.diag(checked(d, check_finite)) + np.diag(checked(e, check_finite), -1))
    if select == "a" and lapack_driver == "auto":
        return w if eigvals_only else (w, v)
    own = linalg.eigh_tridiagonal(
        fixed(d), fixed(e), eigvals_only, select, fixed(select_range), False, fixed(tol), lapack_driver
    )
    return pairs_like(own, w, v, eigvals_only)


@composite(linalg.eig_banded)
def eig_banded(
    a_band: Any,
    lower: Any = False,
    eigvals_only: Any = False,
    *,
    select: Any = "a",
    select_range: Any = None,
    check_finite: Any = True,
) -> Any:
    band = single(checked(a_band, check_finite), "eig_banded")
    own = linalg.eig_banded(fixed(band), lower, eigvals_only, select=select, select_range=fixed(select_range))
    w, v = eigenpairs(from_band(band, lower), lower, None)
    if eigvals_only or not np.iscomplexobj(v):
        return pairs_like(own, w, v, eigvals_only)
    w, v = pairs_like(own, w, v, False)
    return w, any_phase(v)
