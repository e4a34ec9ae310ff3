"""Matrix and vector products."""

import functools
import operator
from typing import Any

import numpy as np

from adjoint.ir.nodes import Atom
from adjoint.ir.shapes import shape_of
from adjoint.ir.types import Dims, broadcast
from adjoint.ops import expansions, type_rules
from adjoint.ops.batching import NoShortcut, aligned, of_matrices, rows
from adjoint.ops.numpy.reductions import count
from adjoint.ops.registry import available, composite, constant, methods, primitive
from adjoint.ops.traits import Trait
from adjoint.runtime.arrays import conjugate, unbroadcast
from adjoint.runtime.matrices import gram
from adjoint.runtime.products import matrix_times, times


def swapped(a: Any) -> Any:
    return np.transpose(a) if np.ndim(a) == 2 else np.swapaxes(a, -1, -2)


def matmul_by_left(d: Any, ans: Any, a: Any, b: Any) -> Any:
    if np.ndim(b) == 1:
        return times(d, b) if np.ndim(a) == 1 else times(d[..., None], b)
    if np.ndim(a) == 1:
        if np.ndim(b) == 2:
            return matrix_times(b, d)
        return unbroadcast(matrix_times(b, d[..., None])[..., 0], np.shape(a))
    product = matrix_times(d, swapped(b))
    return product if np.ndim(b) == 2 else unbroadcast(product, np.shape(a))


def matmul_by_right(d: Any, ans: Any, a: Any, b: Any) -> Any:
    if np.ndim(a) == 1:
        return times(d, a) if np.ndim(b) == 1 else times(a[:, None], d[..., None, :])
    if np.ndim(a) > 2 and np.ndim(b) <= 2:
        # One large product, rather than a stack of small ones and their sum.
        rows = count(a, tuple(range(np.ndim(a) - 1)))
        a, d = np.reshape(a, (rows, np.shape(a)[-1])), np.reshape(d, (rows, *np.shape(b)[1:]))
    if np.ndim(b) == 1:
        return matrix_times(d, a)
    product = matrix_times(swapped(a), d)
    return product if np.ndim(a) == 2 else unbroadcast(product, np.shape(b))


def product_lengths(a: Atom, b: Atom) -> Dims | None:
    left, right = shape_of(a), shape_of(b)
    if not left or not right:
        return None
    stack = broadcast(left[:-2], right[:-2]) or ()
    return (*stack, *left[-2:-1], *(right[-1:] if len(right) > 1 else ()))


def batched_product(f: Any, stacked: Any, a: Any, b: Any) -> Any:
    left, right = np.ndim(a) - stacked[0], np.ndim(b) - stacked[1]
    if min(left, right) == 0 or (f is np.dot and right > 2):
        raise NoShortcut
    f = operator.matmul if f is np.dot else f
    if not stacked[1] and right <= 2:  # the batch is more rows of one large product
        return f(a, b)
    if not stacked[0] and right == 1 and left <= 2:
        return f(b, np.transpose(a) if left == 2 else a)
    rank = max(left, right, 2)
    a, b = a[..., None, :] if left == 1 else a, b[..., None] if right == 1 else b
    result = f(aligned(a, rank) if stacked[0] else a, aligned(b, rank) if stacked[1] else b)
    if left == 1:
        return result[..., 0, 0] if right == 1 else result[..., 0, :]
    return result[..., 0] if right == 1 else result


def batched_vdot(f: Any, stacked: Any, a: Any, b: Any) -> Any:
    a, b = rows(a) if stacked[0] else np.ravel(a), rows(b) if stacked[1] else np.ravel(b)
    return batched_product(operator.matmul, stacked, conjugate(a), b)


primitive(
    [np.matmul, operator.matmul, matrix_times],
    [matmul_by_left, matmul_by_right],
    [lambda t, ans, a, b: matrix_times(t, b), lambda t, ans, a, b: matrix_times(a, t)],
    tie=None,
    traits=Trait.PLAIN | Trait.PRODUCT | Trait.KEEPS_SIGN,
    type=type_rules.lengths(product_lengths),
    batch=batched_product,
    series=expansions.bilinear(matrix_times),
)
primitive(
    np.vdot,
    [
        lambda d, ans, a, b: np.reshape(conjugate(times(d, b)), np.shape(a)),
        lambda d, ans, a, b: np.reshape(times(d, conjugate(a)), np.shape(b)),
    ],
    [lambda t, ans, a, b: np.vdot(t, b), lambda t, ans, a, b: np.vdot(a, t)],
    tie=None,
    traits=Trait.PLAIN | Trait.PRODUCT | Trait.KEEPS_SIGN,
    type=type_rules.lengths(lambda a, b: (), gives_scalars=True),
    batch=batched_vdot,
    series=expansions.bilinear(),
)
methods("dot", "trace")


def plus_transpose(a: Any) -> Any:
    return a + swapped(a)


primitive(
    gram,
    [lambda d, ans, a: matrix_times(a, plus_transpose(d))],
    [lambda t, ans, a: plus_transpose(matrix_times(swapped(a), t))],
    tie=None,
    traits=Trait.PLAIN | Trait.KEEPS_SIGN,
    batch=of_matrices,
    series=expansions.SeriesRule(definition=lambda a: swapped(a) @ a),
)


def dot_by_left(d: Any, ans: Any, a: Any, b: Any) -> Any:
    if np.ndim(a) == 0 or np.ndim(b) == 0:
        return unbroadcast(times(d, b), np.shape(a))
    if np.ndim(b) <= 2:
        return matmul_by_left(d, ans, a, b)
    columns = as_columns(b)
    return matmul_by_left(np.reshape(d, (*np.shape(a)[:-1], np.shape(columns)[1])), ans, a, columns)


def dot_by_right(d: Any, ans: Any, a: Any, b: Any) -> Any:
    if np.ndim(a) == 0 or np.ndim(b) == 0:
        return unbroadcast(times(d, a), np.shape(b))
    if np.ndim(b) <= 2:
        return matmul_by_right(d, ans, a, b)
    columns = as_columns(b)
    share = matmul_by_right(np.reshape(d, (*np.shape(a)[:-1], np.shape(columns)[1])), ans, a, columns)
    return np.moveaxis(np.reshape(share, np.shape(np.moveaxis(b, -2, 0))), 0, -2)


def as_columns(b: Any) -> Any:
    """A stack of matrices side by side, as `dot` multiplies them."""
    moved = np.moveaxis(b, -2, 0)
    return np.reshape(moved, (len(moved), count(moved, tuple(range(1, np.ndim(b))))))


def exact_dot(a: Any, b: Any) -> Any:
    return matrix_times(a, b) if np.ndim(a) > 0 and 0 < np.ndim(b) <= 2 else np.dot(a, b)


primitive(
    np.dot,
    [dot_by_left, dot_by_right],
    [lambda t, ans, a, b: exact_dot(t, b), lambda t, ans, a, b: exact_dot(a, t)],
    tie=None,
    traits=Trait.PLAIN | Trait.PRODUCT | Trait.KEEPS_SIGN | Trait.CALLS_METHOD,
    type=type_rules.lengths(lambda a, b: product_lengths(a, b) if len(shape_of(b) or ()) <= 2 else None),
    batch=batched_product,
    series=expansions.bilinear(),
)


def adjoint_of(a: Any) -> Any:
    """The conjugate transpose."""
    return conjugate(swapped(a))


@composite(np.linalg.matmul)
def matmul(x1: Any, x2: Any, /) -> Any:
    return np.matmul(x1, x2)


@composite(np.inner, traits=Trait.TAKES_INTEGERS)
def inner(a: Any, b: Any, /) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    return np.dot(a, b if a.ndim == 0 or b.ndim < 2 else swapped(b))


@composite(np.outer)
def outer(a: Any, b: Any) -> Any:
    return np.ravel(a)[:, None] * np.ravel(b)


@composite(np.linalg.outer)
def outer_of_vectors(x1: Any, x2: Any, /) -> Any:
    if np.ndim(x1) != 1 or np.ndim(x2) != 1:
        raise ValueError("Input arrays must be one-dimensional")
    return np.outer(x1, x2)


@composite(np.vecdot, np.linalg.vecdot)
def vecdot(x1: Any, x2: Any, /, *, axis: Any = -1) -> Any:
    a, b = conjugate(moved(np.asarray(x1), axis, -1)), moved(np.asarray(x2), axis, -1)
    if b.ndim == 1:
        return a @ b
    if a.shape[-1] != b.shape[-1]:
        raise ValueError("vecdot: the operands have a mismatch in their core dimension")
    return np.sum(a * b, -1)


@composite(*available(np, "matvec"))
def matvec(x1: Any, x2: Any, /) -> Any:
    a, v = np.asarray(x1), np.asarray(x2)
    return a @ v if v.ndim == 1 else (a @ v[..., None])[..., 0]


@composite(*available(np, "vecmat"))
def vecmat(x1: Any, x2: Any, /) -> Any:
    v, a = conjugate(np.asarray(x1)), np.asarray(x2)
    return v @ a if v.ndim == 1 else (v[..., None, :] @ a)[..., 0, :]


def moved(a: Any, source: Any, destination: Any) -> Any:
    return a if source == destination else np.moveaxis(a, source, destination)


def permuted(a: Any, order: tuple[int, ...]) -> Any:
    return a if order == tuple(range(len(order))) else np.transpose(a, order)


def length(shape: tuple[int, ...]) -> int:
    """The number of elements. Unlike -1 in a reshape, it is defined for empty arrays."""
    total = 1
    for n in shape:
        total *= n
    return total


def axes_of(axes: Any, ndim: int) -> tuple[int, ...]:
    return tuple([range(ndim)[k] for k in (axes if np.ndim(axes) else (axes,))])


def contract(a: Any, b: Any, stacked: int, summed: int) -> Any:
    """Sums over the last axes of `a` and the first of `b`, after the stacked ones, in one matrix product."""
    split = np.ndim(a) - summed
    rows, columns = np.shape(a)[stacked:split], np.shape(b)[stacked + summed :]
    if summed == 1 and (len(rows) == len(columns) == 1 or (stacked == 0 and len(columns) <= 1)):
        return a @ b
    size = length(np.shape(a)[split:])
    left = np.reshape(a, (*np.shape(a)[:stacked], length(rows), size))
    right = np.reshape(b, (*np.shape(b)[:stacked], size, length(columns)))
    product = left @ right
    return np.reshape(product, (*np.shape(product)[:stacked], *rows, *columns))


@composite(np.tensordot, np.linalg.tensordot, traits=Trait.TAKES_INTEGERS)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    if isinstance(axes, (int, np.integer)):
        of_a, of_b = tuple(range(a.ndim - axes, a.ndim)), tuple(range(axes))
    else:
        of_a, of_b = axes_of(axes[0], a.ndim), axes_of(axes[1], b.ndim)
    if [a.shape[k] for k in of_a] != [b.shape[k] for k in of_b]:
        raise ValueError("shape-mismatch for sum")
    left = permuted(a, tuple([k for k in range(a.ndim) if k not in of_a]) + of_a)
    right = permuted(b, of_b + tuple([k for k in range(b.ndim) if k not in of_b]))
    return np.asarray(contract(left, right, 0, len(of_a)))


@composite(np.kron, traits=Trait.TAKES_INTEGERS)
def kron(a: Any, b: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    if a.ndim == 0 or b.ndim == 0:
        return a * b
    of_a, of_b = (1,) * (b.ndim - a.ndim) + a.shape, (1,) * (a.ndim - b.ndim) + b.shape
    blocks = np.reshape(a, tuple([k for n in of_a for k in (n, 1)]))
    within = np.reshape(b, tuple([k for n in of_b for k in (1, n)]))
    return np.reshape(blocks * within, tuple([of_a[k] * of_b[k] for k in range(len(of_a))]))


def dimension(n: int) -> int:
    """The length of a vector in the plane or in space. Code is compiled for it, where the arguments decide it."""
    return n


def components(v: Any, n: int) -> Any:
    if n != 2 and n != 3:
        raise ValueError("incompatible dimensions for cross product\n(dimension must be 2 or 3)")
    if n == 3 and v.ndim == 1:  # scalars are quicker than arrays of no dimensions
        return v[0], v[1], v[2]
    return v[..., 0], v[..., 1], v[..., 2] if n == 3 else np.zeros_like(v[..., 0])


def crossed(u: Any, v: Any, axis: Any) -> Any:
    (ax, ay, az), (bx, by, bz) = u, v
    return np.stack([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx], axis)


@composite(np.cross)
def cross(a: Any, b: Any, axisa: Any = -1, axisb: Any = -1, axisc: Any = -1, axis: Any = None) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = moved(np.asarray(a), axisa, -1), moved(np.asarray(b), axisb, -1)
    m, n = dimension(a.shape[-1]), dimension(b.shape[-1])
    u, v = components(a, m), components(b, n)
    if n == 2 if m == 2 else False:  # either length alone, if it is known to be 3, settles the rank
        return np.asarray(u[0] * v[1] - u[1] * v[0])
    return crossed(u, v, axisc)


@composite(np.linalg.cross, traits=Trait.TAKES_INTEGERS)
def cross_in_space(x1: Any, x2: Any, /, *, axis: Any = -1) -> Any:
    if np.shape(x1)[axis] != 3 or np.shape(x2)[axis] != 3:
        raise ValueError("Both input arrays must be (arrays of) 3-dimensional vectors")
    a, b = moved(np.asarray(x1), axis, -1), moved(np.asarray(x2), axis, -1)
    return crossed(components(a, 3), components(b, 3), axis)


@composite(np.trace)
def trace(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None) -> Any:
    return np.sum(np.diagonal(a, offset, axis1, axis2), -1, dtype)


@composite(np.linalg.trace)
def trace_of_stack(x: Any, /, *, offset: Any = 0, dtype: Any = None) -> Any:
    return np.trace(x, offset, -2, -1, dtype)


@functools.lru_cache(maxsize=1024)
def cheapest_split(lengths: tuple[int, ...]) -> tuple[int, int]:
    """For a chain of matrices with these sides: its least cost, and how many go into the left factor."""
    costs = [
        (
            cheapest_split(lengths[: k + 1])[0]
            + cheapest_split(lengths[k:])[0]
            + lengths[0] * n * lengths[-1],
            k,
        )
        for k, n in enumerate(lengths[1:-1], 1)
    ]
    return min(costs, default=(0, 0))


constant(cheapest_split, tie=None, traits=Trait.STATIC_TYPE)


def chain_product(arrays: Any, lengths: tuple[int, ...]) -> Any:
    if len(arrays) == 1:
        return arrays[0]
    k = cheapest_split(lengths)[1]
    return chain_product(arrays[:k], lengths[: k + 1]) @ chain_product(arrays[k:], lengths[k:])


@composite(np.linalg.multi_dot)
def multi_dot(arrays: Any) -> Any:
    if len(arrays) < 2:
        raise ValueError("Expecting at least two arrays.")
    if len(arrays) == 2:
        return np.dot(arrays[0], arrays[1])
    factors = [np.asarray(a) for a in arrays]
    first = 1 if factors[0].ndim == 1 else factors[0].shape[0]
    last = 1 if factors[-1].ndim == 1 else factors[-1].shape[1]
    return chain_product(factors, (first, *[a.shape[0] for a in factors[1:]], last))
