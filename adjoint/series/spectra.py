"""The eigenvalues, singular values and vectors of a matrix A(ε), as Taylor series in a small ε > 0.

Axis 0 of every array runs over the powers of ε, and NaN is a coefficient that is not known. This is degenerate
perturbation theory: a change of basis gives each cluster of equal values a block of its own, and
(block - value) / ε is the same problem again, with one order fewer.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from adjoint.runtime.ties import Defective

Array = NDArray


@dataclass(frozen=True)
class Problem:
    """A square matrix, with the size of the terms that each order was summed from: its rounding error."""

    c: Array
    sizes: Array
    eps: float
    hermitian: bool
    closes_gaps: bool

    @property
    def noise(self) -> float:
        return self.eps**0.8 * self.sizes[0]

    def next_order(self) -> "Problem":
        return replace(self, c=lowered(self.c), sizes=lowered(self.sizes), closes_gaps=False)


# Series of arrays


def dagger(a: Array) -> Array:
    return np.swapaxes(a, -1, -2).conj()


def product(a: Array, b: Array, multiply: Callable[[Array, Array], Array] = np.multiply) -> Array:
    return np.array([multiply(a[: k + 1], b[k::-1]).sum(0) for k in range(len(a))])


def inverse_root(a: Array) -> Array:
    """`a ** -0.5`."""
    result = [a[0] ** -0.5]
    for k in range(1, len(a)):
        result.append(sum((j / 2 - k) * a[j] * result[k - j] for j in range(1, k + 1)) / (k * a[0]))
    return np.array(result)


def lowered(a: Array) -> Array:
    """(a - a[0]) / ε."""
    return np.concatenate([a[1:], np.full_like(a[:1], np.nan)])


def constant(a: Array, orders: int) -> Array:
    return np.concatenate([a[None], np.zeros((orders - 1, *a.shape), a.dtype)])


def largest(c: Array) -> Array:
    return np.abs(c).max((-2, -1), initial=0)


# Clusters


def clusters(p: Problem, w: Array, radii: Array, c: Array) -> Array:
    """Which values count as equal. `c` is the matrix in the basis of their vectors."""
    gaps = np.abs(w - w[:, None])
    same = gaps <= np.minimum(radii, radii[:, None])
    if p.closes_gaps:
        # Closing a gap that is tiny beside both the values and their motion may cost less than dividing by it.
        slopes = np.diagonal(c[1])
        motion = np.abs(c[1]) + np.abs(c[1].T) + np.abs(slopes - slopes[:, None])
        same |= gaps <= p.eps**0.32 * np.minimum(motion, np.minimum(np.abs(w), np.abs(w[:, None])))
    while not np.array_equal(wider := same.astype(np.float32) @ same > 0, same):
        same = wider
    return same


def members(same: Array) -> list[Array]:
    return [np.flatnonzero(row) for i, row in enumerate(same) if row.argmax() == i]


def centres(w: Array, same: Array, noise: float) -> Array:
    w = w.copy()
    for group in members(same):
        if len(group) > 1:
            mean = w[group].mean()
            w[group] = mean.real if abs(mean.imag) <= noise else mean
            w[group] *= abs(mean) > noise
    return w


def reach(inverse: Array, a: Array, v: Array) -> Array:
    """How far a change as large as `a` can move each value. Unlike a norm, it ignores the units of the rows."""
    return np.sum((np.abs(inverse) @ np.abs(a)) * np.abs(v.T), 1)


def general_basis(p: Problem) -> tuple[Array, Array, Array]:
    """The values and vectors of the constant term, and its clusters."""
    a = p.c[0]
    w, v = np.linalg.eig(a)
    inverse = np.linalg.pinv(v, 0) if np.linalg.det(v) == 0 else np.linalg.inv(v)
    radii = p.eps**0.8 * np.fmax(reach(inverse, a, v), np.abs(w).max() * p.sizes[0] / (largest(a) or 1))
    if largest(a) <= p.eps**0.2 * p.sizes[0]:  # what is left of a cancellation
        radii = np.fmax(radii, p.noise)
    same = clusters(p, w, radii, inverse @ p.c[:2] @ v)
    w = centres(w, same, radii.min())
    for group in members(same):
        if len(group) > 1:  # LAPACK's vectors for a repeated value may be parallel even if it has others
            value = w[group[0]] if w[group[0]].imag else w[group[0]].real
            _, s, vh = np.linalg.svd(a - value * np.eye(len(a)))
            if s[-len(group)] > 10 * (p.noise + p.eps**0.32 * abs(value) * p.closes_gaps):
                raise Defective
            v[:, group] = dagger(vh[-len(group) :])
    both = np.abs(np.nan_to_num(p.c[:2])).sum(0)
    if np.max(reach(np.linalg.inv(v), both, v)) > p.eps**-0.22 * np.abs(np.linalg.eigvals(both)).max():
        raise Defective
    if np.isrealobj(a) and not w.imag.any():
        return w.real, v.real, same
    return w, v, same


def block_diagonalised(b: Array, w: Array, same: Array, hermitian: bool) -> tuple[Array, Array]:
    """`x` and block-diagonal `d` with `b @ x == x @ d`, where `b[0]` is `diag(w)`. `x` is unitary if it can be."""
    x, d = constant(np.eye(len(w), dtype=b.dtype), len(b)), constant(np.diag(w).astype(b.dtype), len(b))
    gaps = np.where(same, 1, w - w[:, None])
    for k in range(1, len(b)):
        rest = (b[k:0:-1] @ x[:k]).sum(0) - (x[1:k] @ d[k - 1 : 0 : -1]).sum(0)
        within = -0.5 * (dagger(x[1:k]) @ x[k - 1 : 0 : -1]).sum(0) if hermitian else 0
        x[k], d[k] = np.where(same, within, rest / gaps), np.where(same, rest, 0)
    return x, d


def expanded(p: Problem, w: Array, v: Array, same: Array) -> tuple[Array, Array]:
    """The series of the values and vectors, from those of the constant term."""
    inverse = dagger(v) if p.hermitian else np.linalg.inv(v)
    b = inverse @ p.c @ v
    x, d = block_diagonalised(b, w, same, p.hermitian)
    moving = np.concatenate([[0], (p.sizes if p.hermitian else np.maximum(p.sizes, largest(b)))[1:]])
    values, vectors = np.diagonal(d, 0, 1, 2).copy(), v @ x
    for group in members(same):
        block = d[:, group[:, None], group]
        if np.isrealobj(p.c) and not w[group[0]].imag:
            block, values[:, group], vectors[..., group] = (
                block.real,
                values[:, group].real,
                vectors[..., group].real,
            )
        if len(group) > 1:
            sizes = product(moving, largest(x[..., group]))
            slopes, turn = split(replace(p, c=block, sizes=sizes).next_order())
            if np.iscomplexobj(turn):
                values, vectors = values.astype(complex), vectors.astype(complex)
            values[1:, group] = slopes[:-1]
            vectors[..., group] = product(vectors[..., group], turn, np.matmul)
    return values, vectors


def split(p: Problem) -> tuple[Array, Array]:
    """The series of the values and vectors. A cluster that the known orders do not split stays together."""
    orders, n = p.c.shape[:2]
    if np.isnan(p.c[0]).any() or np.isnan(p.sizes[0]):
        return np.full((orders, n), np.nan), constant(np.eye(n), orders)
    if p.hermitian:
        w, v = np.linalg.eigh(p.c[0])
        same = clusters(p, w, np.full(n, p.noise), dagger(v) @ p.c[:2] @ v)
        w = centres(w, same, p.noise)
    else:
        w, v, same = general_basis(p)
    if same.all() and n > 1:  # nothing turns yet, so no order of the vectors is lost
        slopes, vectors = split(p.next_order())
        return np.concatenate([w[None], slopes[:-1]]), vectors
    return expanded(p, w, v, same)


# LAPACK's conventions


def phases(entries: Array, eps: float) -> Array:
    """What makes one component of each vector real, and keeps its sign. A component of 0 fixes no phase."""
    entries = np.where(
        np.abs(entries[0]) > eps**0.5, entries, constant(np.ones(entries.shape[1]), len(entries))
    )
    size = inverse_root(product(entries, entries.conj()).real)
    return (product(entries.conj(), size) * np.where(entries[0].real < 0, -1, 1))[:, None]


def with_real_components(v: Array, rows: Array | int, eps: float) -> Array:
    if np.isrealobj(v):
        return v
    at = slice(None), rows, np.arange(v.shape[-1])
    v = product(v, phases(v[at], eps))
    v[at] = np.where(np.abs(v[at][0]) > eps**0.5, v[at].real, v[at])
    return v


def one_eigh(c: Array, eps: float, lower: bool, closes_gaps: bool) -> tuple[Array, Array]:
    part = np.tril(c, -1) if lower else np.triu(c, 1)
    c = part + dagger(part) + np.where(np.eye(c.shape[-1], dtype=bool), c.real, 0)
    w, v = split(Problem(c, largest(c), eps, True, closes_gaps))
    v = with_real_components(v.astype(c.dtype), 0 if lower else -1, eps)
    plain = np.linalg.eigh(c[0], "L" if lower else "U")[1]  # the signs depend on the triangle
    return w.real, v * np.where(np.sum(plain.conj() * v[0], 0).real < 0, -1, 1)


def one_eig(c: Array, eps: float, closes_gaps: bool) -> tuple[Array, Array]:
    try:
        w, v = split(Problem(c, largest(c), eps, False, closes_gaps))
    except np.linalg.LinAlgError:
        raise Defective from None
    v = product(v, inverse_root(product(v, v.conj()).real.sum(1, keepdims=True)))
    rows = np.argmax(np.abs(v[0]) * np.where(v[0].imag == 0, 1 + eps**0.5, 1), 0)
    return w, with_real_components(v, rows, eps)


def widened(u: Array, c: Array) -> Array:
    """Orthonormal columns that start with `u`, and span those of every known order of `c`."""
    q = np.linalg.qr(np.concatenate([u, *np.nan_to_num(c[1:])], 1))[0]
    return np.concatenate([u, q[:, u.shape[1] :]], 1)


def completed(u: Array, plain: Array, is_turned: bool) -> Array:
    """`u` with more orthonormal columns, as many as `plain` has, which turn no more than they must."""
    rank = u.shape[-1]
    rest = plain @ dagger(np.linalg.svd(dagger(u[0]) @ plain)[2][rank:]) if is_turned else plain[:, rank:]
    q = constant(rest, len(u))
    for k in range(1, len(u)):
        across = (dagger(u[k:0:-1]) @ q[:k]).sum(0)
        q[k] = -u[0] @ across - 0.5 * rest @ (dagger(q[1:k]) @ q[k - 1 : 0 : -1]).sum(0)
    return np.concatenate([u, q], -1)


def one_svd(c: Array, eps: float, full_matrices: bool, closes_gaps: bool) -> tuple[Array, Array, Array]:
    """The eigenvalues of [[0, A], [Aᴴ, 0]] are the singular values, their negatives, and zeros."""
    plain_u, s, plain_vh = np.linalg.svd(c[0], full_matrices)
    k = len(s)
    left, right = widened(plain_u[:, :k], c), widened(dagger(plain_vh[:k]), dagger(c))
    m, n = left.shape[1], right.shape[1]
    both = np.zeros((len(c), m + n, m + n), c.dtype)
    both[:, :m, m:] = dagger(left) @ c @ right
    both += dagger(both)
    eye = np.eye(m + n)
    above, below = eye[:, :k] * 0.5**0.5, eye[:, m : m + k] * 0.5**0.5
    basis = np.concatenate([above - below, eye[:, k:m], eye[:, m + k :], (above + below)[:, ::-1]], 1)
    w = np.concatenate([-s, np.zeros(m + n - 2 * k), s[::-1]])
    p = Problem(both, largest(c), eps, True, closes_gaps)
    same = clusters(p, w, np.full(m + n, p.noise), basis.T @ both[:2] @ basis)
    values, vectors = expanded(p, centres(w, same, p.noise), basis, same)
    values = values[:, : -k - 1 : -1].real
    rank = np.count_nonzero(np.nan_to_num(values).any(0))
    vectors = vectors[..., : -rank - 1 : -1] * 2**0.5
    is_turned = bool(rank > np.count_nonzero(values[0]))
    u = completed(left @ vectors[:, :m], plain_u, is_turned)
    v = completed(right @ vectors[:, m:], dagger(plain_vh), is_turned)
    if np.iscomplexobj(c):
        turn = phases((u if c.shape[1] < c.shape[2] else v)[:, 0, :k], eps)
        u[..., :k], v[..., :k] = product(u[..., :k], turn), product(v[..., :k], turn)
    return u, values, dagger(v)


def over_stack(one: Callable[..., tuple[Array, ...]], c: Array, *options: bool) -> list[Array]:
    """Expands each matrix of a stack, in double precision as NumPy does."""
    stack, eps = c.shape[1:-2], float(np.finfo(c.dtype).eps)
    matrices = np.moveaxis(c.astype(np.promote_types(c.dtype, float)), 0, -3).reshape(
        -1, len(c), *c.shape[-2:]
    )
    results = []
    for matrix in matrices:
        unknown = np.logical_or.accumulate(~np.isfinite(matrix).all((1, 2)))
        matrix[unknown] = np.nan
        if unknown[:2].any():  # with no motion to look at, nothing can be said to stay together
            results.append([part * np.nan for part in one(np.zeros_like(matrix), eps, *options)])
        else:
            results.append(list(one(matrix, eps, *options)))
    stacked = [np.stack(parts, 1) for parts in zip(*results)]
    return [
        a.reshape(len(c), *stack, *a.shape[2:]).astype(
            np.promote_types(c.dtype, np.complex64) if np.iscomplexobj(a) else c.real.dtype
        )
        for a in stacked
    ]


@np.errstate(all="ignore")
def eigh(c: Array, lower: bool = True, closes_gaps: bool = False) -> tuple[Array, Array]:
    w, v = over_stack(one_eigh, c, lower, closes_gaps)
    return w, v


@np.errstate(all="ignore")
def eig(c: Array, closes_gaps: bool = False) -> tuple[Array, Array]:
    """The results are real if the matrix and all of its values are."""
    w, v = over_stack(one_eig, c, closes_gaps)
    dtype = np.result_type(w, v, c)
    return w.astype(dtype), v.astype(dtype)


@np.errstate(all="ignore")
def svd(c: Array, full_matrices: bool = True, closes_gaps: bool = False) -> tuple[Array, Array, Array]:
    u, s, vh = over_stack(one_svd, c, full_matrices, closes_gaps)
    return u, s, vh


@np.errstate(all="ignore")
def roots(c: Array) -> Array:
    """Those of a polynomial, as the eigenvalues of its companion matrix."""
    plain = np.roots(c[0])
    c, n = c[:, len(c[0]) - len(plain) - 1 :], len(plain)
    reciprocal = inverse_root(product(c[:, :1], c[:, :1].conj()).real)
    companion = constant(np.eye(n, k=-1, dtype=c.dtype), len(c))
    companion[:, 0] = -product(product(c[:, 1:], c[:, :1].conj()), product(reciprocal, reciprocal))
    w = eig(companion)[0]
    return w[:, np.argmin(np.abs(plain[:, None] - w[0]), 1)]
