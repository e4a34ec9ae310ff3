"""Eigenvalues, singular values, and their vectors.

A vector's derivative divides by the gaps between values. Repeated values do no harm unless their own vectors
are used, so these rules are told which results are unused.

A complex vector is determined only up to a phase, which LAPACK fixes by making one component real. The
derivative keeps that component real: `phase_weights` has its reciprocal there, and zeros elsewhere.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from adjoint.ops import batching, type_rules
from adjoint.ops.expansions import SeriesRule
from adjoint.ops.numpy import gaps
from adjoint.ops.numpy.decompositions import completed, completed_transpose, hermitian, hermitian_transpose
from adjoint.ops.numpy.gaps import lacking, over_gaps, over_unless_zero
from adjoint.ops.numpy.linalg import diagonal, on_diagonal
from adjoint.ops.numpy.products import adjoint_of, swapped
from adjoint.ops.registry import composite, primitive
from adjoint.ops.ties import Site
from adjoint.ops.traits import Trait
from adjoint.runtime.arrays import conjugate
from adjoint.runtime.products import matrix_times, times
from adjoint.runtime.ties import Tie
from adjoint.series import spectra as series


def with_diagonal(a: Any, values: Any) -> Any:
    return a if values is None else np.where(on_diagonal(a), values[..., None, :], a)


def column_sums(a: Any) -> Any:
    return np.sum(a, -2, keepdims=True)


def phase_weights(v: Any, row: Any) -> Any:
    # A component lost in rounding error fixes no phase. Dividing by it would spoil results that need none.
    is_fixed = (np.arange(np.shape(v)[-2])[:, None] == row) & (np.abs(v) > np.finfo(v.dtype).eps ** 0.5)
    return is_fixed / np.where(is_fixed, v, 1)


def turn(t: Any, weights: Any) -> Any:
    """The change of phase in each column of a tangent. It is also the cotangent of the phase."""
    return 1j * np.imag(column_sums(times(t, weights)))


def real_row(v: Any, lower: Any) -> int:
    return 0 if lower else np.shape(v)[-2] - 1


def eigh_pull(d: Any, ans: Any, lower: Any) -> Any:
    w, v = ans
    if d[1] is None:
        return hermitian_transpose((conjugate(v) * d[0][..., None, :]) @ swapped(v), lower)
    dv = d[1] - turn(d[1], v) * phase_weights(v, real_row(v, lower)) if np.iscomplexobj(v) else d[1]
    x = swapped(v) @ dv
    middle = with_diagonal(over_gaps(0.5 * (x - adjoint_of(x)), w), d[0])
    return hermitian_transpose(conjugate(v) @ middle @ swapped(v), lower)


def eigh_push(t: Any, ans: Any, lower: Any) -> Any:
    w, v = ans
    middle = adjoint_of(v) @ hermitian(t, lower) @ v
    dv = matrix_times(v, over_gaps(middle, w))
    if np.iscomplexobj(v):
        return np.real(diagonal(middle)), dv - turn(dv, phase_weights(v, real_row(v, lower))) * v
    return diagonal(middle), dv


def repeated_eigenvalues(ans: Any, *args: Any, **kwargs: Any) -> Any:
    return gaps.repeats(ans[0])


REPEATED_EIGENVALUES = Site(repeated_eigenvalues, kind=Tie.REPEATED, values=0)
primitive(
    np.linalg.eigh,
    [lambda d, ans, a, UPLO="L": eigh_pull(d, ans, UPLO in ("L", "l"))],
    [lambda t, ans, a, UPLO="L": eigh_push(t, ans, UPLO in ("L", "l"))],
    marks_unused=True,
    tie=REPEATED_EIGENVALUES,
    traits=Trait.PLAIN,
    batch=batching.of_matrices,
    series=SeriesRule(taylor=lambda c, closes_gaps, UPLO="L": series.eigh(c, UPLO in "Ll", closes_gaps)),
)


@composite(np.linalg.eigvalsh, batch=batching.of_matrices)
def eigvalsh(a: Any, UPLO: Any = "L") -> Any:
    return np.linalg.eigh(a, UPLO)[0]


def largest_phase_weights(v: Any) -> Any:
    return phase_weights(v, np.argmax(np.abs(v) * (np.imag(v) == 0), -2, keepdims=True))


def eig_vjp(d: Any, ans: Any, a: Any) -> Any:
    w, v = ans[0], ans[1] + lacking(a, ans[0], ans[1])
    if d[1] is None:
        return np.linalg.solve(swapped(v), d[0][..., None] * swapped(v))
    dv = d[1] - np.real(column_sums(d[1] * v)) * conjugate(v)  # the vectors keep length 1
    if np.iscomplexobj(v):
        dv = dv - turn(d[1], v) * largest_phase_weights(v)
    x = swapped(v) @ dv
    middle = with_diagonal(over_gaps(x, w), d[0])
    return np.linalg.solve(swapped(v), middle @ swapped(v))


def eig_jvp(t: Any, ans: Any, a: Any) -> Any:
    w, v = ans[0], ans[1] + lacking(a, ans[0], ans[1])
    middle = np.linalg.solve(v, t @ v)
    dv = matrix_times(v, over_gaps(middle, w))
    along = np.real(column_sums(conjugate(v) * dv))
    return diagonal(middle), dv - (
        along + turn(dv, largest_phase_weights(v)) if np.iscomplexobj(v) else along
    ) * v


def repeated_or_defective(ans: Any, *args: Any, **kwargs: Any) -> Any:
    return gaps.general_repeats(ans[0], ans[1])


REPEATED_OR_DEFECTIVE = Site(repeated_or_defective, kind=Tie.REPEATED)


def eig_series(c: np.ndarray, closes_gaps: bool = False) -> tuple[np.ndarray, ...]:
    """From NumPy 2.5, real values come as complex numbers too."""
    least = np.linalg.eigvals(np.eye(1, dtype=c.dtype)).dtype
    return tuple(x.astype(np.promote_types(x.dtype, least)) for x in series.eig(c, closes_gaps))


primitive(
    np.linalg.eig,
    [eig_vjp],
    [eig_jvp],
    marks_unused=True,
    tie=REPEATED_OR_DEFECTIVE,
    traits=Trait.STATIC_SHAPE | Trait.FRESH | Trait.DENSE,
    type=type_rules.real_or_complex,
    series=SeriesRule(taylor=eig_series),
)


@composite(np.linalg.eigvals, type=type_rules.real_or_complex)
def eigvals(a: Any) -> Any:
    return np.linalg.eig(a)[0]


def over_sums(a: Any, s: Any) -> Any:
    return over_unless_zero(a, s[..., None, :] + s[..., None], s)


def over_values(a: Any, s: Any) -> Any:
    return over_unless_zero(a, s[..., None, :], s)


def reduced_svd_vjp(du: Any, ds: Any, dv: Any, u: Any, s: Any, v: Any) -> Any:
    m, n = np.shape(u)[-2], np.shape(v)[-2]
    if np.iscomplexobj(u):
        phase = turn(du, u) + turn(dv, v)
        du, dv = (du - phase * phase_weights(u, 0), dv) if m < n else (du, dv - phase * phase_weights(v, 0))
    x, y = swapped(u) @ du, swapped(v) @ dv
    both, apart = x + y, x - y
    rotation = over_gaps(both - adjoint_of(both), s) + over_sums(apart - adjoint_of(apart), s)
    left = conjugate(u) @ (
        0.5 * rotation if ds is None else 0.5 * rotation + ds[..., None, :] * on_diagonal(s)
    )
    if m > n:
        left = left + over_values(du - conjugate(u) @ x, s)
    result = left @ swapped(v)
    if m < n:
        result = result + conjugate(u) @ adjoint_of(over_values(dv - conjugate(v) @ y, s))
    return result


def reduced_svd_jvp(t: Any, u: Any, s: Any, v: Any) -> Any:
    m, n = np.shape(u)[-2], np.shape(v)[-2]
    moved = t @ v
    p = adjoint_of(u) @ moved
    both = 0.5 * over_gaps(p + adjoint_of(p), s)
    apart = 0.5 * over_sums(p - adjoint_of(p), s)
    du, dv = matrix_times(u, both + apart), matrix_times(v, both - apart)
    if m > n:
        du = du + over_values(moved - u @ p, s)
    if m < n:
        dv = dv + over_values(adjoint_of(t) @ u - v @ adjoint_of(p), s)
    if np.iscomplexobj(u):
        phase = turn(du, phase_weights(u, 0)) if m < n else turn(dv, phase_weights(v, 0))
        return du - phase * u, np.real(diagonal(p)), dv - phase * v
    return du, diagonal(p), dv


def svd_vjp(d: Any, ans: Any, a: Any, full_matrices: Any = True, compute_uv: Any = True) -> Any:
    if not compute_uv:
        u, _, vh = np.linalg.svd(a, False)
        return (conjugate(u) * d[..., None, :]) @ conjugate(vh)
    u, s, v, k = ans[0], ans[1], adjoint_of(ans[2]), np.shape(ans[1])[-1]
    if d[0] is None and d[2] is None:
        return (conjugate(u[..., :k]) * d[1][..., None, :]) @ swapped(v[..., :k])
    du = np.zeros_like(u) if d[0] is None else d[0]
    dv = np.zeros_like(v) if d[2] is None else adjoint_of(d[2])
    if not full_matrices:
        return reduced_svd_vjp(du, d[1], dv, u, s, v)
    du, dv = completed_transpose(du, u, k), completed_transpose(dv, v, k)
    return reduced_svd_vjp(du, d[1], dv, u[..., :k], s, v[..., :k])


def svd_jvp(t: Any, ans: Any, a: Any, full_matrices: Any = True, compute_uv: Any = True) -> Any:
    if not compute_uv:
        u, _, vh = np.linalg.svd(a, False)
        return np.real(np.sum(conjugate(u) * (t @ adjoint_of(vh)), -2))
    u, s, v = ans[0], ans[1], adjoint_of(ans[2])
    k = np.shape(s)[-1]
    du, ds, dv = reduced_svd_jvp(t, u[..., :k], s, v[..., :k])
    if full_matrices:
        return completed(du, u, k), ds, adjoint_of(completed(dv, v, k))
    return du, ds, adjoint_of(dv)


def repeated_singular_values(
    ans: Any, a: Any, full_matrices: Any = True, compute_uv: Any = True, **options: Any
) -> Any:
    return gaps.repeats(ans[1] if compute_uv else ans, True)


def svd_series(
    c: NDArray, closes_gaps: bool, full_matrices: bool = True, compute_uv: bool = True, **options: Any
) -> tuple[NDArray, ...]:
    found = series.svd(c, full_matrices and compute_uv, closes_gaps)
    return found if compute_uv else found[1:2]


REPEATED_SINGULAR_VALUES = Site(repeated_singular_values, kind=Tie.REPEATED, values=1)
primitive(
    np.linalg.svd,
    [svd_vjp],
    [svd_jvp],
    marks_unused=True,
    tie=REPEATED_SINGULAR_VALUES,
    traits=Trait.PLAIN,
    batch=batching.of_matrices,
    series=SeriesRule(taylor=svd_series),
)


@composite(np.linalg.svdvals)
def svdvals(x: Any, /) -> Any:
    return np.linalg.svd(x, compute_uv=False)
