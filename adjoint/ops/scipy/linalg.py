"""The rest of scipy.linalg: matrix equations and functions, and its versions of NumPy's functions."""

from typing import Any

import numpy as np
from scipy import linalg

from adjoint.errors import refuse
from adjoint.ops.expansions import SeriesRule
from adjoint.ops.numpy import norms, spectra
from adjoint.ops.numpy.decompositions import flipped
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
from adjoint.ops.scipy.systems import checked, checked_in_kernel, single
from adjoint.ops.ties import Role, Site
from adjoint.ops.traits import Trait
from adjoint.runtime.arrays import conjugate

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


def pinv_pull(
    d: Any,
    ans: Any,
    a: Any,
    *,
    atol: Any = None,
    rtol: Any = None,
    return_rank: Any = False,
    check_finite: Any = True,
) -> Any:
    return pinv_vjp(d[0], ans[0], a, atol, rtol=rtol) if return_rank else pinv_vjp(d, ans, a, atol, rtol=rtol)


def pinv_push(
    t: Any,
    ans: Any,
    a: Any,
    *,
    atol: Any = None,
    rtol: Any = None,
    return_rank: Any = False,
    check_finite: Any = True,
) -> Any:
    change = pinv_jvp(t, ans[0] if return_rank else ans, a, atol, rtol=rtol)
    return (change, np.zeros(np.shape(ans[1]))) if return_rank else change


primitive(linalg.pinv, [pinv_pull], [pinv_push], tie=None, traits=Trait.PLAIN)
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
        lambda d, ans, a, full_matrices=True, compute_uv=True, *, check_finite=True, lapack_driver="gesdd": (
            spectra.svd_vjp(d, ans, a, full_matrices, compute_uv)
        )
    ],
    [
        lambda t, ans, a, full_matrices=True, compute_uv=True, *, check_finite=True, lapack_driver="gesdd": (
            spectra.svd_jvp(t, ans, a, full_matrices, compute_uv)
        )
    ],
    marks_unused=True,
    tie=spectra.REPEATED_SINGULAR_VALUES,
    traits=Trait.PLAIN,
    series=SeriesRule(taylor=spectra.svd_series),
)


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
