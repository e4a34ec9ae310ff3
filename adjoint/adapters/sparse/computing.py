"""Arithmetic on sparse matrices: sums, products, elementwise functions and reductions."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from scipy import sparse

from adjoint.adapters.common import Operations, named, take, varies
from adjoint.adapters.protocols import Function
from adjoint.adapters.sparse.entries import (
    Coordinates,
    dense,
    entries,
    filled,
    like_dense,
    locate,
    numbered,
    on_copies,
    pattern_of,
    store,
    stored,
    values_of,
    without_duplicates,
)
from adjoint.adapters.sparse.matrix_type import Sparse, is_sparse
from adjoint.dynamic.calls import Calls
from adjoint.runtime import arrays
from adjoint.runtime.sparse import constant_times, sparse_times

OPERATIONS = Operations()
defines = OPERATIONS.defines


def finish(calls: Calls, like: Any, coordinates: Coordinates, values: np.ndarray) -> Any:
    if is_sparse(like):
        return filled(calls, like, coordinates, values)
    return like_dense(calls, calls.apply(arrays.scatter, values, coordinates, like.shape), like)


ON_VALUES = {
    "__neg__": np.negative, "__abs__": np.abs, "conjugate": np.conj, "conj": np.conj, "real": np.real,
    "imag": np.imag, "astype": lambda x: x,
    **{name: getattr(np, name) for name in "sqrt sin tan sinh tanh arcsin arctan arcsinh arctanh".split()},
    **{name: getattr(np, name) for name in "expm1 log1p deg2rad rad2deg sign floor ceil rint trunc".split()},
}  # fmt: skip


@defines(" ".join([*ON_VALUES, "power"]))
def on_values(calls: Calls, f: Function, a: Sparse, /, *args: object, **kwargs: object) -> Any:
    like = on_copies(calls, f, a, *args, **kwargs)
    if like is a or like.dtype.kind not in "fc":
        return like
    if f.__name__ not in ("__neg__", "conjugate", "conj", "real", "imag"):
        a = without_duplicates(calls, a)
    coordinates, values = entries(calls, a)
    if f.__name__ == "power":
        values = calls.apply(np.power, values, named(f, (a, *args), kwargs)["n"])
    else:
        values = calls.apply(ON_VALUES[f.__name__], values)
    return filled(calls, like, coordinates, calls.apply(arrays.cast, values, like.dtype))


@defines("__add__ __radd__ __sub__ __rsub__")
def add(calls: Calls, f: Function, a: Sparse, b: Any) -> Any:
    if (like := on_copies(calls, f, a, b)) is NotImplemented:
        return like
    if a.format == "dok" and "add" in f.__name__ and not is_sparse(b) and np.ndim(b) == 0:  # to every entry
        total = calls.apply(np.ravel, calls.apply(np.add, dense(calls, a), b))
        return filled(calls, like, np.unravel_index(np.arange(total.size), a.shape), total)
    if not is_sparse(b) and np.ndim(b) == 0 and varies(calls, b):
        calls.refuse("a differentiated number is added to a sparse matrix", "add it to `.toarray()`.")
    signs = {"__sub__": (1, -1), "__rsub__": (-1, 1)}.get(f.__name__, (1, 1))
    if not is_sparse(like):
        terms = [calls.apply(np.multiply, sign, dense(calls, x)) for sign, x in zip(signs, (a, b))]
        return like_dense(calls, calls.apply(np.add, *terms), like)
    parts = [entries(calls, x) for x in (a, b) if is_sparse(x)]
    coordinates = tuple(np.concatenate(axis) for axis in zip(*(where for where, _ in parts)))
    values = [x if sign == 1 else calls.apply(np.negative, x) for sign, (_, x) in zip(signs, parts)]
    return filled(calls, like, coordinates, calls.apply(np.concatenate, values))


def scaled(calls: Calls, like: Sparse, op: Function, a: Sparse, b: Any) -> Any:
    """`op(a, b)`, entry by entry, where the zeros of the sparse `a` stay zero."""
    if is_sparse(b) and a.shape != like.shape:
        a, b = b, a
    if a.shape != like.shape or (op is np.divide and is_sparse(b)):
        calls.refuse("a sparse matrix is broadcast, or divided by", "use `.toarray()` for that operand.")
    coordinates, values = entries(calls, a)
    if is_sparse(b) and b.shape == a.shape:
        b = without_duplicates(calls, b)
        slots = locate(b, coordinates)
        coordinates = tuple(index[slots >= 0] for index in coordinates)
        values, factor = take(calls, values, slots >= 0), take(calls, values_of(calls, b), slots[slots >= 0])
    elif is_sparse(b) or np.ndim(b):
        factor = dense(calls, b)
        factor = calls.apply(np.reshape, factor, (1,) * (a.ndim - factor.ndim) + factor.shape)
        factor = take(calls, factor, tuple(index * (n > 1) for index, n in zip(coordinates, factor.shape)))
    else:
        factor = b
    return finish(calls, like, coordinates, calls.apply(op, values, factor))


@defines("multiply __truediv__ __mul__ __rmul__")
def multiply(calls: Calls, f: Function, a: Sparse, other: Any) -> Any:
    name = f.__name__
    if name in ("__mul__", "__rmul__") and sparse.isspmatrix(a) and (is_sparse(other) or np.ndim(other)):
        return product(calls, f, a, other)
    like = on_copies(calls, f, a, other)
    op = np.divide if name == "__truediv__" else np.multiply
    return like if like is NotImplemented else scaled(calls, like, op, a, other)


@defines("__imul__ __itruediv__")
def in_place(calls: Calls, f: Function, a: Sparse, other: object) -> Any:
    if (like := on_copies(calls, f, a, other)) is NotImplemented:
        return like
    op = operator.imul if f.__name__ == "__imul__" else operator.itruediv
    return store(
        calls, a, calls.apply(op, values_of(calls, a) if isinstance(stored(a), list) else a.data, other)
    )


def frozen(calls: Calls, a: Sparse) -> Any:
    """A copy of a constant matrix for the pullback, which all products share until the matrix changes."""
    a = a if a.format in ("csr", "csc") else a.tocsr()
    key = "sparse", a.format, a.shape, a.nnz, a.dtype
    known = calls.memos.get(key)
    names = "data", "indices", "indptr"
    if known is None or not all(np.array_equal(vars(a)[name], vars(known)[name]) for name in names):
        known = calls.memos[key] = a.copy()
    return known


def times_dense(calls: Calls, a: Sparse, x: np.ndarray, transposed: bool) -> Any:
    if x.ndim > 2 or a.ndim != 2:
        calls.refuse(
            "a sparse product has an operand with an unusual number of axes", "reshape it to a matrix."
        )
    if not varies(calls, a):
        return calls.apply(constant_times, x, frozen(calls, a), transposed)
    values, pattern = pattern_of(calls, a)
    return calls.apply(sparse_times, values, x, pattern, transposed)


@defines("__matmul__ __rmatmul__")
def product(calls: Calls, f: Function, a: Sparse, other: Any) -> Any:
    is_reflected = f.__name__.startswith("__r")
    if type(other) is np.ndarray and other.ndim and other.shape[-is_reflected] == a.shape[-1 - is_reflected]:
        like = None  # the commonest case has no surprises to ask SciPy about
    elif (like := on_copies(calls, f, a, other)) is NotImplemented:
        return like
    if is_sparse(other):
        return sparse_product(calls, like, *((other, a) if is_reflected else (a, other)))
    x = calls.apply(np.asarray, other)
    result = times_dense(calls, a, x.T if is_reflected else x, is_reflected)
    result = result.T if is_reflected else result
    return result if like is None else like_dense(calls, result, like)


def sparse_product(calls: Calls, like: Any, a: Sparse, b: Sparse) -> Any:
    (x, left), (y, right) = pattern_of(calls, a), pattern_of(calls, b)
    (rows, inner), (outer, columns) = left.coordinates, right.coordinates
    lengths = np.bincount(outer, minlength=b.shape[0])
    counts = lengths[inner]
    if counts.sum() > 4 * (a.shape[0] + b.shape[0]) * b.shape[1]:  # the pairs would outgrow dense matrices
        coordinates = np.nonzero(
            sparse_times(np.ones(len(x)), numbered(b, np.ones(np.size(stored(b)))).toarray(), left, False)
        )
        whole = calls.apply(sparse_times, x, dense(calls, b), left, False)
        return filled(calls, like, coordinates, take(calls, whole, coordinates))
    first = np.repeat(np.arange(len(x)), counts)
    offsets = (np.cumsum(lengths) - lengths)[inner] - (np.cumsum(counts) - counts)
    second = np.argsort(outer, kind="stable")[offsets[first] + np.arange(len(first))]
    values = calls.apply(np.multiply, take(calls, x, first), take(calls, y, second))
    return filled(calls, like, (rows[first], columns[second]), values)


@defines("dot")
def dot(calls: Calls, f: Function, a: Sparse, other: object) -> Any:
    return calls.apply(operator.mul if np.isscalar(other) else operator.matmul, a, other)


@defines("__pow__")
def power(calls: Calls, f: Function, a: Sparse, n: int) -> Any:
    if not sparse.isspmatrix(a):
        return calls.apply(a.power, n)
    like, result = on_copies(calls, f, a, n), a
    for _ in range(n - 1):
        result = calls.apply(operator.matmul, result, a)
    return filled(calls, like, *entries(calls, result)) if n else like


@defines("kron")
def kron(
    calls: Calls, f: Function, A: Sparse | np.ndarray, B: Sparse | np.ndarray, format: str | None = None
) -> Any:
    a, b = (x if is_sparse(x) else calls.apply(sparse.coo_array, x) for x in (A, B))
    (x, left), (y, right) = pattern_of(calls, a), pattern_of(calls, b)
    coordinates = tuple(
        np.add.outer(np.asarray(left.coordinates[k], np.intp) * b.shape[k], right.coordinates[k]).ravel()
        for k in range(2)
    )
    return filled(
        calls,
        on_copies(calls, f, A, B, format),
        coordinates,
        calls.apply(np.ravel, calls.apply(np.outer, x, y)),
    )


@defines("kronsum")
def kronsum(
    calls: Calls, f: Function, A: Sparse | np.ndarray, B: Sparse | np.ndarray, format: str | None = None
) -> Any:
    like = on_copies(calls, f, A, B, format)
    first = calls.apply(sparse.kron, sparse.identity(np.shape(B)[0]), A, "coo")
    second = calls.apply(sparse.kron, B, sparse.identity(np.shape(A)[0]), "coo")
    return filled(calls, like, *entries(calls, calls.apply(operator.add, first, second)))


@defines("sum mean")
def total(calls: Calls, f: Function, a: Sparse, /, *args: object, **kwargs: object) -> Any:
    like, axis = on_copies(calls, f, a, *args, **kwargs), named(f, (a, *args), kwargs)["axis"]
    coordinates, values = entries(calls, a)
    kept = [] if axis is None else sorted(set(range(a.ndim)) - set(np.ravel(axis) % a.ndim))
    if kept:
        sums = calls.apply(
            arrays.scatter, values, tuple(coordinates[k] for k in kept), tuple(a.shape[k] for k in kept)
        )
    else:
        sums = calls.apply(np.sum, values)
    if f.__name__ == "mean":
        sums = calls.apply(np.divide, sums, np.prod(a.shape, dtype=float) / np.size(like))
    return like_dense(calls, sums, like)
