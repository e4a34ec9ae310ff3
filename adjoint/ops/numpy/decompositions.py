"""The Cholesky and QR factorisations, and what all factorisations share."""

from typing import Any

import numpy as np

from adjoint.errors import refuse
from adjoint.ir.shapes import shape_of
from adjoint.ops import batching, type_rules
from adjoint.ops.expansions import SeriesRule
from adjoint.ops.numpy.linalg import on_diagonal, pinv_jvp, pinv_vjp
from adjoint.ops.numpy.products import adjoint_of, swapped
from adjoint.ops.registry import constant, primitive
from adjoint.ops.ties import Site
from adjoint.ops.traits import Trait
from adjoint.runtime.arrays import conjugate
from adjoint.runtime.ties import PROBE, Tie, note

BLOCK = 96
"""The columns that the pullback of a Cholesky factorisation takes at a time."""


def half(a: Any, lower: Any = True) -> Any:
    """One triangle, with half of the diagonal."""
    return np.where(on_diagonal(a), 0.5 * a, np.tril(a) if lower else np.triu(a))


def hermitian(a: Any, lower: Any) -> Any:
    """The matrix that LAPACK sees when it reads one triangle of `a`."""
    part = half(a, lower)
    return part + adjoint_of(part)


def hermitian_transpose(d: Any, lower: Any) -> Any:
    return half(d + adjoint_of(d), lower)


def as_read(a: Any, is_hermitian: Any) -> Any:
    return hermitian(a, True) if is_hermitian else a


def pinv_pull(
    d: Any, ans: Any, a: Any, rcond: Any = None, hermitian: Any = False, *, rtol: Any = None
) -> Any:
    whole = pinv_vjp(d, ans, as_read(a, hermitian), rcond, rtol=rtol)
    return hermitian_transpose(whole, True) if hermitian else whole


def pinv_push(
    t: Any, ans: Any, a: Any, rcond: Any = None, hermitian: Any = False, *, rtol: Any = None
) -> Any:
    return pinv_jvp(as_read(t, hermitian), ans, as_read(a, hermitian), rcond, rtol=rtol)


primitive(np.linalg.pinv, [pinv_pull], [pinv_push], tie=None, traits=Trait.PLAIN)


def flipped(a: Any, flip: Any) -> Any:
    return swapped(a) if flip else a


# NumPy has no triangular solver, and one inverse of the factor costs less than two general solves.


def unwhitened(x: Any, inverse: Any) -> Any:
    return hermitian_transpose(swapped(inverse) @ x @ conjugate(inverse), True)


def pullback_by_inverse(d: Any, factor: Any) -> Any:
    return unwhitened(half(swapped(factor) @ np.tril(d)), np.linalg.inv(factor))


def pullback_by_blocks(d: Any, factor: Any) -> Any:
    """The same for one real matrix, in a thirteenth of the operations: the blocked factorisation, run backwards."""
    if len(factor) <= BLOCK:
        return pullback_by_inverse(d, factor)
    result = np.empty(factor.shape, np.result_type(d, factor))  # it holds the cotangent plus its transpose
    starts = range(0, len(factor), BLOCK)
    for start in reversed(starts):
        here, below = slice(start, start + BLOCK), slice(start + BLOCK, None)
        corner, panel = factor[here, here], factor[below, here]
        share = (d[below, here] - result[below, below] @ panel) @ np.linalg.inv(corner)
        own = pullback_by_inverse(d[here, here] - share.T @ panel, corner)
        result[here, here], result[below, here], result[here, below] = own + own.T, share, share.T
    for start in starts:
        here = slice(start, start + BLOCK)
        result[here, here], result[here, start + BLOCK :] = half(result[here, here]), 0
    return result


def pullback_by_factor(u: Any, ans: Any, d: Any, factor: Any) -> Any:
    inverse = np.linalg.inv(factor)
    change, weights = inverse @ hermitian(u, True) @ inverse.T, hermitian(factor.T @ np.tril(d), True)
    return np.tril(np.tril(d) @ half(change).T - inverse.T @ weights @ change)


def pullback_along_factor(t: Any, ans: Any, d: Any, factor: Any) -> Any:
    inverse = np.linalg.inv(factor)
    turn, weights = inverse @ np.tril(t), half(factor.T @ np.tril(d))
    return unwhitened(half(np.tril(t).T @ np.tril(d)) - turn.T @ weights - weights @ turn, inverse)


primitive(
    pullback_by_blocks,
    [lambda u, ans, d, factor: cholesky_jvp(u, factor, None), pullback_by_factor],
    [lambda t, ans, d, factor: pullback_by_blocks(t, factor), pullback_along_factor],
    tie=None,
    traits=Trait.PLAIN,
    type=type_rules.lengths(lambda d, factor: shape_of(factor)),
    batch=lambda f, stacked, d, factor: pullback_by_inverse(d, factor),
    kernel=pullback_by_inverse,
    series=SeriesRule(definition=pullback_by_inverse),
)


def cholesky_vjp(d: Any, ans: Any, a: Any, *, upper: Any = False) -> Any:
    d, factor = flipped(d, upper), flipped(ans, upper)
    if np.ndim(ans) > 2 or np.iscomplexobj(ans):
        return flipped(pullback_by_inverse(d, factor), upper)
    return flipped(pullback_by_blocks(d, factor), upper)


def cholesky_jvp(t: Any, ans: Any, a: Any, *, upper: Any = False) -> Any:
    factor = flipped(ans, upper)
    inverse = np.linalg.inv(factor)
    return flipped(factor @ half(inverse @ hermitian(flipped(t, upper), True) @ adjoint_of(inverse)), upper)


primitive(
    np.linalg.cholesky,
    [cholesky_vjp],
    [cholesky_jvp],
    tie=None,
    traits=Trait.PLAIN,
    batch=batching.of_matrices,
)


# A full factorisation completes k orthonormal columns to a basis. One more real column is determined by the
# others. Of any more, only the space is determined: how they turn within it is LAPACK's arbitrary choice.


def is_determined(q: Any, k: int) -> bool:
    return np.shape(q)[-1] == k + 1 and not np.iscomplexobj(q)


def turning(rest: Any, t: Any) -> Any:
    """How these columns turn is unknown. If that NaN reaches the result, probes find out whether it matters."""
    if (probe := PROBE.get()) is None:
        return np.full_like(rest, np.nan)
    note(Tie.ARBITRARY)
    if probe.turns is not Tie.ARBITRARY:
        return np.zeros_like(rest)
    count = rest.shape[-1]
    x = np.sin(np.arange(count**2).reshape(count, count) ** 2 + 1) * (1 + 1j if np.iscomplexobj(rest) else 1)
    return rest @ ((x - adjoint_of(x)) * (np.abs(t).max(initial=0) or 1)).astype(rest.dtype)


def completed(t: Any, q: Any, k: int) -> Any:
    """The tangent of `q`, from that of its first k columns."""
    if np.shape(q)[-1] == k:
        return t
    rest = q[..., k:]
    change = -q[..., :k] @ (adjoint_of(t) @ rest)
    return np.concatenate([t, change if is_determined(q, k) else change + turning(rest, t)], -1)


def needs_basis(d: Any, rest: Any) -> bool:
    """Whether a result with this cotangent changes as the columns `rest` turn among themselves."""
    if not d.any():
        return False
    x = swapped(rest) @ d
    size = np.abs(d).max((-2, -1), keepdims=True)
    return bool(np.any(np.abs(x - adjoint_of(x)) > np.finfo(rest.dtype).eps ** 0.7 * size))


constant(turning, needs_basis, tie=None, traits=Trait.STATIC_TYPE)


def completed_transpose(d: Any, q: Any, k: int) -> Any:
    if np.shape(q)[-1] == k:
        return d
    if needs_basis(d[..., k:], q[..., k:]):
        refuse(Tie.ARBITRARY.value, "use the reduced factorisation, and project with `I - q @ q.T`.")
    return d[..., :k] - conjugate(q[..., k:] @ (swapped(d[..., k:]) @ q[..., :k]))


def lost_columns(r: Any) -> Any:
    """Those that depend on the columns before them, and so determine no vector."""
    sizes = np.abs(r[..., : r.shape[-2]])
    return sizes.diagonal(0, -2, -1) <= float(np.finfo(r.dtype).eps) ** 0.8 * sizes.max(-2, initial=0)


constant(lost_columns, tie=None, traits=Trait.STATIC_TYPE)


def invertible(r: Any) -> Any:
    """A pivot of 0 is a tie, and any other number will do until that is settled."""
    return r + on_diagonal(r) * (r == 0)


def reduced_qr_vjp(dq: Any, dr: Any, q: Any, r: Any) -> Any:
    k = np.shape(q)[-1]
    direct = conjugate(q) @ np.triu(dr)
    dq = dq - direct @ swapped(r)
    x = swapped(q) @ dq
    scaled = dq - conjugate(q) @ (x - half(x - adjoint_of(x)))
    leading = swapped(np.linalg.solve(invertible(r[..., :k]), swapped(scaled)))
    return direct + np.concatenate([leading, np.zeros_like(direct[..., k:])], -1)


def reduced_qr_jvp(t: Any, q: Any, r: Any) -> Any:
    k = np.shape(q)[-1]
    scaled = swapped(np.linalg.solve(swapped(invertible(r[..., :k])), swapped(t[..., :k])))
    x = adjoint_of(q) @ scaled
    dq = scaled - q @ (x - half(x) + adjoint_of(half(x)))
    return dq, np.triu(adjoint_of(q) @ (t - dq @ r))


def check_mode(mode: Any) -> None:
    if mode not in ("reduced", "complete", "r"):
        refuse(f"QR with mode={mode!r} has no derivative rule", "ask for the factors q and r themselves.")


def qr_vjp(d: Any, ans: Any, a: Any, mode: Any = "reduced") -> Any:
    check_mode(mode)
    if mode == "r":
        q = np.linalg.qr(a)[0]
        return reduced_qr_vjp(np.zeros_like(q), d, q, ans)
    if mode == "reduced":
        return reduced_qr_vjp(d[0], d[1], ans[0], ans[1])
    k = min(np.shape(a)[-2:])
    dq = completed_transpose(d[0], ans[0], k)
    return reduced_qr_vjp(dq, d[1][..., :k, :], ans[0][..., :k], ans[1][..., :k, :])


def qr_jvp(t: Any, ans: Any, a: Any, mode: Any = "reduced") -> Any:
    check_mode(mode)
    if mode == "r":
        return reduced_qr_jvp(t, np.linalg.qr(a)[0], ans)[1]
    if mode == "reduced":
        return reduced_qr_jvp(t, ans[0], ans[1])
    k = min(np.shape(a)[-2:])
    dq, dr = reduced_qr_jvp(t, ans[0][..., :k], ans[1][..., :k, :])
    return completed(dq, ans[0], k), np.concatenate([dr, np.zeros_like(ans[1][..., k:, :])], -2)


def dependent_columns(ans: Any, a: Any, mode: Any = "reduced", **options: Any) -> Any:
    return False if mode == "raw" else lost_columns(ans if mode == "r" else ans[1])


primitive(
    np.linalg.qr,
    [qr_vjp],
    [qr_jvp],
    tie=Site(dependent_columns),
    traits=Trait.PLAIN,
    batch=batching.of_matrices,
)
