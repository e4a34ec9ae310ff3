"""Norms of vectors and matrices. Each has derivative 0 at 0, and ties for an extreme share evenly."""

from typing import Any

import numpy as np

from adjoint.ops.batching import first_only, rows, shifted
from adjoint.ops.expansions import SeriesRule
from adjoint.ops.numpy.arithmetic import nonzero
from adjoint.ops.numpy.shape import kept
from adjoint.ops.registry import composite, primitive
from adjoint.ops.ties import Role, Site
from adjoint.ops.traits import Trait
from adjoint.runtime.arrays import conjugate
from adjoint.runtime.products import times
from adjoint.runtime.ranges import norm_divisor


def abs_slopes(x: Any) -> Any:
    return np.conj(x) / nonzero(np.abs(x)) if np.iscomplexobj(x) else np.sign(x)


def winners(sizes: Any, axis: Any, largest: Any) -> Any:
    wins = sizes == (np.max(sizes, axis, keepdims=True) if largest else np.min(sizes, axis, keepdims=True))
    return wins / np.sum(wins, axis, sizes.dtype, keepdims=True)


def vector_slopes(norm: Any, x: Any, ord: Any, axis: Any) -> Any:
    if ord == 0:
        return np.zeros_like(x)
    signs = abs_slopes(x)
    if ord == 1:
        return signs
    if ord == np.inf or ord == -np.inf:
        return signs * winners(np.abs(x), axis, ord > 0)
    if ord < 0:  # the norm is 0 if any element is
        signs = signs * np.all(x != 0, axis, keepdims=True)
    return times(signs, (np.abs(x) / norm_divisor(norm, x, axis, ord)) ** (ord - 1))


def matrix_slopes(x: Any, ord: Any, axes: Any) -> Any:
    if ord == "nuc" or ord == 2 or ord == -2:
        u, s, vh = np.linalg.svd(np.moveaxis(x, axes, (-2, -1)), full_matrices=False)
        weights = np.sign(s) if ord == "nuc" else np.sign(s) * winners(s, -1, ord > 0)
        return np.moveaxis(conjugate((u * weights[..., None, :]) @ vh), (-2, -1), axes)
    summed, compared = axes if ord == 1 or ord == -1 else axes[::-1]
    return abs_slopes(x) * winners(np.sum(np.abs(x), summed, keepdims=True), compared, ord > 0)


def is_of_matrices(x: Any, axis: Any) -> bool:
    return np.ndim(x) == 2 if axis is None else isinstance(axis, tuple) and len(axis) == 2


def is_euclidean(ord: Any, matrices: bool) -> bool:
    return ord is None or (ord in ("fro", "f") if matrices else ord == 2)


def slopes(norm: Any, x: Any, ord: Any, axis: Any, matrices: bool) -> Any:
    if is_euclidean(ord, matrices):
        return conjugate(x) / norm_divisor(norm, x, axis)
    if matrices:
        return matrix_slopes(x, ord, (0, 1) if axis is None else axis)
    return vector_slopes(norm, x, ord, axis)


def pull(d: Any, ans: Any, x: Any, ord: Any, axis: Any, keepdims: Any, matrices: bool) -> Any:
    """Dividing `d` by the norm would be cheaper, but that quotient may overflow where the slopes cannot."""
    return times(kept(d, axis, keepdims), slopes(kept(ans, axis, keepdims), x, ord, axis, matrices))


def push(t: Any, ans: Any, x: Any, ord: Any, axis: Any, keepdims: Any, matrices: bool) -> Any:
    terms = times(t, slopes(kept(ans, axis, keepdims), x, ord, axis, matrices))
    return np.sum(np.real(terms) if np.iscomplexobj(x) else terms, axis, keepdims=keepdims)


def norm_vjp(d: Any, ans: Any, x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    return pull(d, ans, x, ord, axis, keepdims, is_of_matrices(x, axis))


def norm_jvp(t: Any, ans: Any, x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    return push(t, ans, x, ord, axis, keepdims, is_of_matrices(x, axis))


def batched_norm(
    f: Any, stacked: Any, x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False
) -> Any:
    first_only(stacked)
    if axis is None and ord is None and not keepdims:
        return f(rows(x), None, 1)
    return f(x, ord, shifted(axis, np.ndim(x)), keepdims)


def contenders(sizes: Any, axis: Any, largest: Any) -> Any:
    """How many more than one share the extreme, in all. Sums and singular values that are equal may round apart."""
    best = np.max(sizes, axis, keepdims=True) if largest else np.min(sizes, axis, keepdims=True)
    return np.count_nonzero(np.abs(sizes - best) <= 1e-14 * best) - np.size(best)


def kinks(ans: Any, x: Any, ord: Any, axis: Any, matrices: bool) -> Any:
    """Where the norm is 0; or a count of the kinks of the absolute values and the extreme inside it."""
    if is_euclidean(ord, matrices) or not (matrices or ord == 1 or ord == np.inf or ord == -np.inf):
        return ans == 0
    if np.size(x) == 0:
        return 0
    sizes = np.abs(x)
    if not matrices:
        return (
            np.count_nonzero(sizes == 0)
            if ord == 1
            else np.count_nonzero(ans == 0) + contenders(sizes, axis, ord > 0)
        )
    rows, columns = (0, 1) if axis is None else axis
    if ord == "nuc" or ord == 2 or ord == -2:
        values = np.linalg.svd(np.moveaxis(x, (rows, columns), (-2, -1)), compute_uv=False)
        zeros = np.count_nonzero(values <= 1e-14 * values[..., :1])
        return zeros if ord == "nuc" else zeros + contenders(values, -1, ord > 0)
    summed, compared = (rows, columns) if ord == 1 or ord == -1 else (columns, rows)
    return np.count_nonzero(sizes == 0) + contenders(np.sum(sizes, summed, keepdims=True), compared, ord > 0)


def norm_kinks(
    ans: Any, x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False, check_finite: Any = True
) -> Any:
    return kinks(ans, x, ord, axis, is_of_matrices(x, axis))


def root_of_squares(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    if not is_euclidean(ord, is_of_matrices(x, axis)):
        return NotImplemented
    return np.sqrt(np.sum(np.real(np.conj(x) * np.asarray(x)), axis, keepdims=keepdims))


def vector_root_of_squares(x: Any, *, axis: Any = None, keepdims: Any = False, ord: Any = 2) -> Any:
    return root_of_squares(x, None, axis, keepdims) if ord == 2 else NotImplemented


primitive(
    np.linalg.norm,
    [norm_vjp],
    [norm_jvp],
    tie=Site(norm_kinks, Role.KINK, vanishes=True),
    traits=Trait.PLAIN | Trait.NONNEGATIVE,
    batch=batched_norm,
    series=SeriesRule(definition=root_of_squares),
)
primitive(
    np.linalg.vector_norm,
    [lambda d, ans, x, *, axis=None, keepdims=False, ord=2: pull(d, ans, x, ord, axis, keepdims, False)],
    [lambda t, ans, x, *, axis=None, keepdims=False, ord=2: push(t, ans, x, ord, axis, keepdims, False)],
    tie=Site(
        lambda ans, x, *, axis=None, keepdims=False, ord=2: kinks(ans, x, ord, axis, False),
        Role.KINK,
        vanishes=True,
    ),
    traits=Trait.PLAIN,
    series=SeriesRule(definition=vector_root_of_squares),
)


@composite(np.linalg.matrix_norm)
def matrix_norm(x: Any, /, *, keepdims: Any = False, ord: Any = "fro") -> Any:
    return np.linalg.norm(x, ord, (-2, -1), keepdims)


def condition_slopes(x: Any, p: Any) -> Any:
    """The gradient of the logarithm of the condition number."""
    axes = (-2, -1)
    if p is None or p == 2 or p == -2:
        order = 2 if p is None else p
        above = matrix_slopes(x, order, axes) / np.linalg.norm(x, order, axes, True)
        return above - matrix_slopes(x, -order, axes) / np.linalg.norm(x, -order, axes, True)
    inverse = np.linalg.inv(x)
    size, inverse_size = np.linalg.norm(x, p, axes, True), np.linalg.norm(inverse, p, axes, True)
    back = np.swapaxes(inverse, -1, -2)
    through_inverse = back @ slopes(inverse_size, inverse, p, axes, True) @ back
    return slopes(size, x, p, axes, True) / size - through_inverse / inverse_size


def condition_kinks(ans: Any, x: Any, p: Any = None) -> Any:
    if not np.all(np.isfinite(ans)):
        return False
    if p is None or p == 2 or p == -2:
        return kinks(ans, x, 2, (-2, -1), True) + kinks(ans, x, -2, (-2, -1), True)
    return kinks(ans, x, p, (-2, -1), True) + kinks(ans, np.linalg.inv(x), p, (-2, -1), True)


# NumPy 2.0 gives the condition number of a complex matrix a complex dtype.
primitive(
    np.linalg.cond,
    [lambda d, ans, x, p=None: times(kept(np.real(times(d, ans)), (-2, -1), False), condition_slopes(x, p))],
    [lambda t, ans, x, p=None: times(np.sum(np.real(times(t, condition_slopes(x, p))), (-2, -1)), ans)],
    tie=Site(condition_kinks, Role.KINK),
    traits=Trait.PLAIN,
)
