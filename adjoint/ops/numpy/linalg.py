"""Solving with matrices, inverting them, and their determinants."""

from typing import Any

import numpy as np

from adjoint.ops import batching
from adjoint.ops.batching import NoShortcut
from adjoint.ops.expansions import SeriesRule
from adjoint.ops.numpy.products import adjoint_of, length, swapped
from adjoint.ops.registry import available, composite, constant, primitive
from adjoint.ops.ties import Site
from adjoint.ops.traits import Trait
from adjoint.runtime.arrays import conjugate, unbroadcast
from adjoint.runtime.products import matrix_times, times
from adjoint.runtime.ties import Tie

SMALLEST_SINGLE, SMALLEST_DOUBLE = float(np.finfo(np.float32).tiny), float(np.finfo(float).tiny)


def per_matrix(x: Any) -> Any:
    """One number for each matrix of a stack, ready to broadcast against it."""
    return x[..., None, None] if np.ndim(x) else x


def diagonal(a: Any) -> Any:
    return np.diagonal(a, 0, -2, -1)


def on_diagonal(a: Any) -> Any:
    """The mask of the diagonal, for square matrices as wide as `a`."""
    return np.eye(np.shape(a)[-1], dtype=bool)


@composite(np.linalg.diagonal)
def diagonal_of_stack(x: Any, /, *, offset: Any = 0) -> Any:
    return np.diagonal(x, offset, -2, -1)


@composite(np.linalg.matrix_transpose)
def matrix_transpose(x: Any, /) -> Any:
    return np.swapaxes(x, -1, -2)


# Linear systems. A right-hand side is a vector only if it has one axis, so with a stack of matrices the
# solution for a vector has to be solved for as a column.


def is_stack_of_vectors(a: Any, b: Any) -> bool:
    return np.ndim(b) == 1 and np.ndim(a) > 2


def solve_like(a: Any, x: Any, b: Any) -> Any:
    """Solves for `x`, which has the shape of the solution for `b`."""
    return np.linalg.solve(a, x[..., None])[..., 0] if is_stack_of_vectors(a, b) else np.linalg.solve(a, x)


def apply_like(a: Any, x: Any, b: Any) -> Any:
    return matrix_times(a, x[..., None])[..., 0] if is_stack_of_vectors(a, b) else matrix_times(a, x)


def outer_like(u: Any, v: Any, b: Any) -> Any:
    return times(u[..., None], v[..., None, :]) if np.ndim(b) == 1 else matrix_times(u, swapped(v))


def summed_to(d: Any, x: Any, core: int = 2) -> Any:
    """Undoes broadcasting over a stack, if there is one."""
    return unbroadcast(d, np.shape(x)) if np.ndim(d) > min(core, np.ndim(x)) else d


def batched_solve(f: Any, stacked: Any, a: Any, b: Any) -> Any:
    left, right = np.ndim(a) - stacked[0], np.ndim(b) - stacked[1]
    if left != 2 or not 0 < right <= 2:
        raise NoShortcut
    if not stacked[0] and right == 1:  # one factorisation serves them all
        return np.transpose(f(a, np.transpose(b)))
    return f(a, b) if right == 2 else f(a, b[..., None])[..., 0]


def by_inverse(a: Any, b: Any) -> Any:
    """For a series, since the rule would call itself."""
    return apply_like(np.linalg.inv(a), np.asarray(b), b)


primitive(
    np.linalg.solve,
    [
        lambda d, ans, a, b: summed_to(outer_like(-solve_like(swapped(a), d, b), ans, b), a),
        lambda d, ans, a, b: summed_to(solve_like(swapped(a), d, b), b),
    ],
    [
        lambda t, ans, a, b: -solve_like(a, apply_like(t, ans, b), b),
        lambda t, ans, a, b: np.linalg.solve(a, t),
    ],
    tie=None,
    traits=Trait.PLAIN,
    linear_in=({1},),
    batch=batched_solve,
    series=SeriesRule(definition=by_inverse),
)


def inverse_change(t: Any, inverse: Any) -> Any:
    return -matrix_times(matrix_times(inverse, t), inverse)


primitive(
    np.linalg.inv,
    [lambda d, ans, a: inverse_change(d, swapped(ans))],
    [lambda t, ans, a: inverse_change(t, ans)],
    tie=None,
    traits=Trait.PLAIN,
    batch=batching.of_matrices,
)


@composite(np.linalg.tensorinv)
def tensorinv(a: Any, ind: Any = 2) -> Any:
    if ind <= 0:
        raise ValueError("Invalid ind argument.")
    shape = np.shape(a)
    return np.reshape(np.linalg.inv(np.reshape(a, (length(shape[ind:]), -1))), shape[ind:] + shape[:ind])


@composite(np.linalg.tensorsolve)
def tensorsolve(a: Any, b: Any, axes: Any = None) -> Any:
    if axes is not None:
        a = np.moveaxis(a, axes, tuple(range(-len(axes), 0)))
    shape = np.shape(a)[np.ndim(b) :]
    return np.reshape(np.linalg.solve(np.reshape(a, (-1, length(shape))), np.ravel(b)), shape)


@composite(np.linalg.matrix_power)
def matrix_power(a: Any, n: Any) -> Any:
    a = np.asarray(a)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError("Last 2 dimensions of the array must be square")
    if not isinstance(n, (int, np.integer)):
        raise TypeError("exponent must be an integer")
    if n == 0:
        return np.zeros_like(a) + on_diagonal(a)
    return power_by_squaring(np.linalg.inv(a), -n) if n < 0 else power_by_squaring(a, n)


def power_by_squaring(a: Any, n: Any) -> Any:
    result = a
    for bit in bin(n)[3:]:
        result = result @ result
        if bit == "1":
            result = result @ a
    return result


# Determinants


def products_without(s: Any, left_out: Any) -> Any:
    return np.prod(np.where(left_out, 1, s), -1)


def cofactors(a: Any) -> Any:
    """The gradient of the determinant. It is a polynomial, so it exists where the inverse does not."""
    det = np.linalg.det(a)
    if not np.any(np.abs(det) < np.finfo(det.dtype).tiny):
        return per_matrix(det) * swapped(np.linalg.inv(a))
    finite = per_matrix(np.all(np.isfinite(a), (-2, -1)))
    u, s, vh = np.linalg.svd(np.where(finite, a, 0))
    others = products_without(s[..., None, :], on_diagonal(a))
    return np.where(finite, rotated_cofactors(u, others[..., None] * on_diagonal(a), vh), np.nan)


def rotated_cofactors(u: Any, middle: Any, vh: Any) -> Any:
    """The cofactors of a product are the product of the cofactors."""
    return per_matrix(np.linalg.det(u @ vh)) * (conjugate(u) @ middle @ conjugate(vh))


def is_nearly_singular(a: Any) -> bool:
    return bool(np.size(a) and np.all(np.isfinite(a)) and np.any(np.linalg.cond(a) > 1e4))


def cofactors_change(t: Any, ans: Any, a: Any) -> Any:
    """The Hessian of the determinant times `t`. A Hessian is symmetric, so this serves both modes."""
    if not is_nearly_singular(a):  # otherwise these two terms are huge, and cancel
        inverse = swapped(np.linalg.inv(a))
        return per_matrix(np.sum(inverse * t, (-2, -1))) * ans - ans @ swapped(t) @ inverse
    u, s, vh = np.linalg.svd(a)
    eye = on_diagonal(a)
    e = adjoint_of(u) @ t @ adjoint_of(vh)
    minors = np.where(eye, 0, products_without(s[..., None, None, :], eye[:, None] | eye))
    return rotated_cofactors(u, np.where(eye, minors @ diagonal(e)[..., None], -minors * swapped(e)), vh)


def det_vjp(d: Any, ans: Any, a: Any) -> Any:
    return times(per_matrix(d), cofactors(a))


def det_jvp(t: Any, ans: Any, a: Any) -> Any:
    return np.sum(times(t, cofactors(a)), (-2, -1))


def cofactors_in_kernel(a: Any) -> Any:
    """A singular matrix is left to the rule, which takes its singular values."""
    det = np.linalg.det(a)
    if abs(det) < (SMALLEST_SINGLE if a.dtype == np.float32 else SMALLEST_DOUBLE):
        raise ValueError
    return det * np.transpose(np.linalg.inv(a))


constant(is_nearly_singular, tie=None, traits=Trait.STATIC_TYPE)
primitive(
    cofactors,
    [cofactors_change],
    [cofactors_change],
    tie=None,
    traits=Trait.STATIC | Trait.FRESH,
    kernel=cofactors_in_kernel,
)
primitive(np.linalg.det, [det_vjp], [det_jvp], tie=None, traits=Trait.PLAIN, batch=batching.of_matrices)


def log_det_slopes(a: Any, sign: Any) -> Any:
    """The transposed inverse. It is NaN for a singular matrix, for which `slogdet` does not raise."""
    singular = per_matrix(sign == 0)
    return np.where(singular, np.nan, swapped(np.linalg.inv(np.where(singular, on_diagonal(a), a))))


def slogdet_vjp(d: Any, ans: Any, a: Any) -> Any:
    weight = d[1] + 1j * np.imag(d[0] * ans[0]) if np.iscomplexobj(a) else d[1]
    return times(per_matrix(weight), log_det_slopes(a, ans[0]))


def slogdet_jvp(t: Any, ans: Any, a: Any) -> Any:
    change = np.sum(times(t, log_det_slopes(a, ans[0])), (-2, -1))
    if np.iscomplexobj(a):
        return 1j * np.imag(change) * ans[0], np.real(change)
    return np.zeros_like(change)[()], change


primitive(
    np.linalg.slogdet, [slogdet_vjp], [slogdet_jvp], tie=None, traits=Trait.PLAIN, batch=batching.of_matrices
)


# Least squares. The formulas hold among matrices of one rank; where the rank changes there is no derivative.


def drops_real_values(a: Any, inverse: Any) -> bool:
    """Whether a pseudo-inverse has left out singular values that are more than rounding error."""
    s = np.linalg.svd(a, compute_uv=False)
    rank = np.rint(np.sum(a * swapped(inverse), (-2, -1)).real)
    kept = np.arange(s.shape[-1]) < rank[..., None]
    least = np.min(s, -1, keepdims=True, where=kept, initial=np.inf)
    return bool(np.any(~kept & (s > np.sqrt(np.finfo(s.dtype).eps) * least)))


constant(drops_real_values, tie=None, traits=Trait.STATIC_TYPE)
constant(
    np.linalg.matrix_rank,
    tie=Site(lambda ans, a, *args, **kwargs: ans < min(np.shape(a)[-2:]), kind=Tie.NEAR),
    traits=Trait.STATIC_TYPE,
)


def is_truncated(a: Any, inverse: Any, *cutoffs: Any) -> bool:
    return any([cutoff is not None for cutoff in cutoffs]) and drops_real_values(a, inverse)


def truncation_change(t: Any, inverse: Any, a: Any) -> Any:
    """What the dropped singular values add to the tangent. Only the gaps between those and the kept ones matter."""
    u, s, vh = np.linalg.svd(a, False)
    is_kept = np.arange(s.shape[-1]) < np.rint(np.real(np.sum(a * swapped(inverse), (-2, -1))))[..., None]
    reciprocals = (is_kept / np.where(is_kept, s, 1))[..., None]
    ratio = reciprocals * np.where(is_kept, 0, s)[..., None, :]
    weight = ratio / (1 - ratio * ratio) * reciprocals * reciprocals
    straight, crossed = weight + swapped(weight), weight * ratio + swapped(weight * ratio)
    change = adjoint_of(u) @ t @ adjoint_of(vh)
    return adjoint_of(vh) @ (straight * change + crossed * adjoint_of(change)) @ adjoint_of(u)


def triple(a: Any, b: Any, c: Any) -> Any:
    """`a @ b @ c` for shapes (m, n), (n, m) and (m, n), without a square matrix of the longer side."""
    return (a @ b) @ c if np.shape(a)[-2] < np.shape(a)[-1] else a @ (b @ c)


def pinv_vjp(d: Any, ans: Any, a: Any, rcond: Any = None, *, rtol: Any = None) -> Any:
    g, ph = swapped(d), adjoint_of(ans)
    left, right = triple(g, ans, ph), triple(ph, ans, g)
    outside = left - triple(a, ans, left) + right - triple(right, ans, a)
    whole = conjugate(outside) - swapped(triple(ans, g, ans))
    return whole + swapped(truncation_change(g, ans, a)) if is_truncated(a, ans, rcond, rtol) else whole


def pinv_jvp(t: Any, ans: Any, a: Any, rcond: Any = None, *, rtol: Any = None) -> Any:
    th, ph = adjoint_of(t), adjoint_of(ans)
    left, right = triple(ans, ph, th), triple(th, ph, ans)
    whole = left - triple(left, a, ans) + right - triple(ans, a, right) - triple(ans, t, ans)
    return whole + truncation_change(t, ans, a) if is_truncated(a, ans, rcond, rtol) else whole


@composite(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    dtype = np.result_type(np.asarray(a), np.asarray(b), 0.0)
    double, real = np.promote_types(dtype, np.float64), np.finfo(dtype).dtype  # NumPy solves in double
    a, b = np.asarray(a, double), np.asarray(b, double)
    m, n = a.shape
    eps = np.finfo(double).eps
    cutoff = eps * max(m, n) if rcond is None else rcond if 0 < rcond < 1 else eps / 2
    x, s = np.linalg.pinv(a, cutoff) @ b, np.linalg.svdvals(a)
    rank = np.int32(np.count_nonzero(s > cutoff * s[:1]))
    misfit = b - a @ x
    squares = np.reshape(np.sum(np.real(misfit * conjugate(misfit)), 0), (-1,))
    residuals = squares if rank == n and m > n else np.zeros(0)
    return np.asarray(x, dtype), np.asarray(residuals, real), rank, np.asarray(s, real)


# Libraries that follow the array API call these loops of `solve` themselves.
LOOPS = getattr(np.linalg, "_umath_linalg", None)


@composite(*available(LOOPS, "solve"))
def solve_for_matrices(a: Any, b: Any, /, *, signature: Any = None) -> Any:
    return np.linalg.solve(a if signature is None else np.asarray(a, signature[0]), b)


@composite(*available(LOOPS, "solve1"))
def solve_for_vectors(a: Any, b: Any, /, *, signature: Any = None) -> Any:
    return solve_for_matrices(a, np.asarray(b)[..., None], signature=signature)[..., 0]
