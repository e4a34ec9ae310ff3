"""scipy.sparse: building, rearranging and arithmetic. `entries` says how a matrix is held."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from adjoint.dispatch.adapters import DECLINED
from adjoint.dispatch.calls import Calls
from adjoint.dispatch.science.assembly import block_at, cell_at, read_cell, write_cell
from adjoint.dispatch.science.common import bind, named, plain, take, varies
from adjoint.dispatch.science.entries import (
    Labels,
    entries,
    filled,
    like_dense,
    locate,
    numbered,
    pattern_of,
    store,
    stored,
    values_of,
    without_duplicates,
)
from adjoint.runtime import arrays
from adjoint.runtime.sparse import PADDED, constant_times, sparse_times

Operation = Callable[..., Any]
OPERATIONS: dict[str, Operation] = {}
"""By the name of a function or method: `operation(calls, f, *args, **kwargs)`."""

PROPERTIES = set(
    """shape get_shape ndim dtype nnz getnnz size format getformat row col blocksize keys issparse isspmatrix
    has_sorted_indices has_canonical_format __len__ __repr__ __str__ __contains__""".split()
)
QUESTIONS = set(
    "nonzero count_nonzero argmax argmin __bool__ __eq__ __ne__ __lt__ __le__ __gt__ __ge__".split()
)
THROUGH_SOURCE = set("T mT H A getH trace __iter__ __getattr__ __iadd__ __isub__".split())
KEEP_DUPLICATES = {"transpose", "copy", "tocoo"}
BORROWED = "a sparse matrix keeps its values in this array of the user's"


def adapt(calls: Calls, f: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    name = f.__name__
    if name in PROPERTIES or name.startswith("isspmatrix_"):
        return f(*args, **kwargs)
    if name in QUESTIONS:
        return real(f, *args, **kwargs)
    if name in THROUGH_SOURCE or f.__module__.endswith("._sputils"):
        return DECLINED
    if name not in OPERATIONS:
        way_out = "use a sparse operation that has one, or work on `.data` or `.toarray()`."
        calls.refuse(f"`{name}` of scipy.sparse has no derivative rule", way_out)
    if kwargs.get("out") is not None:
        calls.refuse(f"`{name}` of scipy.sparse is given `out`", "leave it out.")
    result = OPERATIONS[name](calls, f, *args, **kwargs)
    if sparse.issparse(result) and any(PADDED in vars(x) for x in args if sparse.issparse(x)):
        setattr(result, PADDED, True)
    return result


def defines(names: str) -> Callable[[Operation], Operation]:
    def decorate(operation: Operation) -> Operation:
        OPERATIONS.update(dict.fromkeys(names.split(), operation))
        return operation

    return decorate


def real(f: Any, /, *args: Any, **kwargs: Any) -> Any:
    """What SciPy makes of the values."""
    return f(*plain(args), **{name: plain(x) for name, x in kwargs.items()})


def become(a: Any, b: Any) -> None:
    vars(a).update(vars(b))


# Moving values


@defines(
    """tocsr tocsc tocoo todia tobsr tolil todok asformat transpose copy __getitem__ getrow getcol diagonal
    toarray todense reshape sorted_indices vstack hstack bmat block_array block_diag triu tril diags
    diags_array spdiags"""
)
def move(calls: Calls, f: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The first argument holds the values."""
    if f.__name__ == "__getitem__" and (cell := cell_at(*args)) is not None:
        return read_cell(args[0], cell)
    if f.__name__ == "__getitem__" and (block := block_at(*args)) is not None:
        result = f(*args)
        for place, cell in block.items():
            write_cell(calls, result, place, read_cell(args[0], cell))
        return result
    bound = bind(f, args, kwargs)
    first, operand = next(iter(bound.arguments.items()))
    copies = plain(operand)
    bound.arguments[first] = copies
    result = f(*bound.args, **bound.kwargs)
    if result is copies:
        return operand
    labels = Labels(calls, f.__name__ in KEEP_DUPLICATES)
    bound.arguments[first] = labels.of(operand)
    bound.arguments.pop("dtype", None)
    return labels.resolved(f(*bound.args, **bound.kwargs), result)


@defines("__init__")
def construct(calls: Calls, f: Any, a: Any, /, *args: Any, **kwargs: Any) -> None:
    bound = bind(f, (a, *args), kwargs)
    source = bound.arguments["arg1"]

    def made_of(source: Any) -> Any:
        new = bound.arguments["self"] = a.__new__(type(a))
        bound.arguments["arg1"] = source
        f(*bound.args, **bound.kwargs)
        return new

    like = made_of(plain(source))
    is_parts = isinstance(source, tuple) and np.ndim(source[0]) > 0
    if is_parts and len(source) == 2 and a.format not in ("coo", "dia") and like.dtype.kind in "fc":
        coordinates = tuple(np.array(index, np.intp) for index in source[1])
        return become(a, filled(calls, like, coordinates, calls.apply(np.asarray, source[0])))
    labels = Labels(calls, sparse.issparse(source) and source.format == a.format)
    bound.arguments.pop("dtype", None)
    stand_in = (np.asarray(labels.of(source[0])), *source[1:]) if is_parts else labels.of(source)
    become(a, labels.resolved(made_of(stand_in), like))
    if is_parts and len(source) == 3 and np.may_share_memory(a.data, source[0]):
        calls.memos[BORROWED, id(calls.store.root(a.data))] = a.data
    if sparse.issparse(source) and PADDED in vars(source):
        setattr(a, PADDED, True)


@defines("__setitem__ setdiag resize")
def write(calls: Calls, f: Any, a: Any, /, *args: Any, **kwargs: Any) -> None:
    name = f.__name__
    if a.dtype.kind not in "fc":
        return f(a, *args, **kwargs)
    if name == "__setitem__" and np.isscalar(args[1]) and (cell := cell_at(a, args[0])) is not None:
        return write_cell(calls, a, cell, args[1])
    if name == "__setitem__" and a.format in ("lil", "dok") and not varies(calls, args[1]):
        return f(a, *args)  # the other entries stay the objects that they are
    if name == "__setitem__" and (block := block_at(a, args[0])) is not None:
        values = dense(calls, args[1])
        if values.shape == tuple(np.add(max(block), 1)):
            for place, cell in block.items():
                write_cell(calls, a, cell, take(calls, values, place))
            return None
    labels, bound = Labels(calls, False), bind(f, (like := a.copy(), *args), kwargs)
    f(like, *plain(args), **kwargs)
    result = bound.arguments["self"] = labels.of(a)
    if name != "resize":
        key = list(bound.arguments)[2 if name == "__setitem__" else 1]
        bound.arguments[key] = labels.of(bound.arguments[key])
    f(*bound.args, **bound.kwargs)
    replace(calls, a, labels.resolved(result, like))


def replace(calls: Calls, a: Any, b: Any) -> None:
    """Changes `a` into `b`, in the same memory if the pattern is the same, as SciPy does."""
    layout = [name for name in ("indices", "indptr", "coords", "offsets") if name in vars(a)]
    if layout and a.shape == b.shape and all(np.array_equal(vars(a)[name], vars(b)[name]) for name in layout):
        if a.data.shape == b.data.shape:
            calls.apply(operator.setitem, a.data, ..., b.data)
            b.data = a.data
    become(a, b)


@defines("sum_duplicates sort_indices prune eliminate_zeros check_format")
def tidy(calls: Calls, f: Any, a: Any, /, *args: Any, **kwargs: Any) -> None:
    f(like := a.copy(), *args, **kwargs)
    if a.format in ("csr", "csc", "bsr") and (BORROWED, id(calls.store.root(a.data))) in calls.memos:
        if not np.array_equal(a.indices[: like.indices.size], like.indices):
            cause = "SciPy reorders a sparse matrix in place, and with it the array that it was built from"
            calls.refuse(cause, "build it with `copy=True`, or with sorted and distinct indices.")
    replace(calls, a, filled(calls, like, *entries(calls, a)))


@defines("find")
def find(calls: Calls, f: Any, A: Any) -> Any:
    rows, columns, values = real(f, A)
    merged = without_duplicates(calls, A)
    if len(values) != merged.nnz:
        calls.refuse("`find` drops differentiated entries that are zero", "use `.tocoo()`.")
    return rows, columns, take(calls, values_of(calls, merged), locate(merged, (rows, columns)))


# Arithmetic


def dense(calls: Calls, x: Any) -> Any:
    if not sparse.issparse(x):
        return calls.apply(np.asarray, x)
    coordinates, values = entries(calls, x)
    return calls.apply(arrays.scatter, values, coordinates, x.shape)


def finish(calls: Calls, like: Any, coordinates: Any, values: Any) -> Any:
    if sparse.issparse(like):
        return filled(calls, like, coordinates, values)
    return like_dense(calls, calls.apply(arrays.scatter, values, coordinates, like.shape), like)


ON_VALUES = {
    "__neg__": np.negative, "__abs__": np.abs, "conjugate": np.conj, "conj": np.conj, "real": np.real,
    "imag": np.imag, "astype": lambda x: x,
    **{name: getattr(np, name) for name in "sqrt sin tan sinh tanh arcsin arctan arcsinh arctanh".split()},
    **{name: getattr(np, name) for name in "expm1 log1p deg2rad rad2deg sign floor ceil rint trunc".split()},
}  # fmt: skip


@defines(" ".join([*ON_VALUES, "power"]))
def on_values(calls: Calls, f: Any, a: Any, /, *args: Any, **kwargs: Any) -> Any:
    like = real(f, a, *args, **kwargs)
    if like.dtype.kind not in "fc":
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
def add(calls: Calls, f: Any, a: Any, b: Any) -> Any:
    if (like := real(f, a, b)) is NotImplemented:
        return like
    if np.ndim(b) == 0 and not sparse.issparse(b) and varies(calls, b):
        calls.refuse("a differentiated number is added to a sparse matrix", "add it to `.toarray()`.")
    signs = {"__sub__": (1, -1), "__rsub__": (-1, 1)}.get(f.__name__, (1, 1))
    if not sparse.issparse(like):
        terms = [calls.apply(np.multiply, sign, dense(calls, x)) for sign, x in zip(signs, (a, b))]
        return like_dense(calls, calls.apply(np.add, *terms), like)
    parts = [entries(calls, x) for x in (a, b) if sparse.issparse(x)]
    coordinates = tuple(np.concatenate(axis) for axis in zip(*(where for where, _ in parts)))
    values = [x if sign == 1 else calls.apply(np.negative, x) for sign, (_, x) in zip(signs, parts)]
    return filled(calls, like, coordinates, calls.apply(np.concatenate, values))


def scaled(calls: Calls, like: Any, op: Any, a: Any, b: Any) -> Any:
    """`op(a, b)`, entry by entry, where the zeros of the sparse `a` stay zero."""
    if sparse.issparse(b) and a.shape != like.shape:
        a, b = b, a
    if a.shape != like.shape or (op is np.divide and sparse.issparse(b)):
        calls.refuse("a sparse matrix is broadcast, or divided by", "use `.toarray()` for that operand.")
    coordinates, values = entries(calls, a)
    if sparse.issparse(b) and b.shape == a.shape:
        b = without_duplicates(calls, b)
        slots = locate(b, coordinates)
        coordinates = tuple(index[slots >= 0] for index in coordinates)
        values, factor = take(calls, values, slots >= 0), take(calls, values_of(calls, b), slots[slots >= 0])
    elif sparse.issparse(b) or np.ndim(b):
        factor = dense(calls, b)
        factor = calls.apply(np.reshape, factor, (1,) * (a.ndim - factor.ndim) + factor.shape)
        factor = take(calls, factor, tuple(index * (n > 1) for index, n in zip(coordinates, factor.shape)))
    else:
        factor = b
    return finish(calls, like, coordinates, calls.apply(op, values, factor))


@defines("multiply __truediv__ __mul__ __rmul__")
def multiply(calls: Calls, f: Any, a: Any, other: Any) -> Any:
    name = f.__name__
    if (
        name in ("__mul__", "__rmul__")
        and sparse.isspmatrix(a)
        and (sparse.issparse(other) or np.ndim(other))
    ):
        return product(calls, f, a, other)
    like = real(f, a, other)
    op = np.divide if name == "__truediv__" else np.multiply
    return like if like is NotImplemented else scaled(calls, like, op, a, other)


@defines("__imul__ __itruediv__")
def in_place(calls: Calls, f: Any, a: Any, other: Any) -> Any:
    if (like := real(f, a, other)) is NotImplemented:
        return like
    op = operator.imul if f.__name__ == "__imul__" else operator.itruediv
    return store(
        calls, a, calls.apply(op, values_of(calls, a) if isinstance(stored(a), list) else a.data, other)
    )


def frozen(calls: Calls, a: Any) -> Any:
    """A copy of a constant matrix for the pullback, which all products share until the matrix changes."""
    a = a if a.format in ("csr", "csc") else a.tocsr()
    key = "sparse", a.format, a.shape, a.nnz, a.dtype
    known = calls.memos.get(key)
    names = "data", "indices", "indptr"
    if known is None or not all(np.array_equal(vars(a)[name], vars(known)[name]) for name in names):
        known = calls.memos[key] = a.copy()
    return known


def times_dense(calls: Calls, a: Any, x: Any, transposed: bool) -> Any:
    if x.ndim > 2 or a.ndim != 2:
        calls.refuse(
            "a sparse product has an operand with an unusual number of axes", "reshape it to a matrix."
        )
    if not varies(calls, a):
        return calls.apply(constant_times, x, frozen(calls, a), transposed)
    values, pattern = pattern_of(calls, a)
    return calls.apply(sparse_times, values, x, pattern, transposed)


@defines("__matmul__ __rmatmul__")
def product(calls: Calls, f: Any, a: Any, other: Any) -> Any:
    is_reflected = f.__name__.startswith("__r")
    if type(other) is np.ndarray and other.ndim and other.shape[-is_reflected] == a.shape[~is_reflected]:
        like = None  # the commonest case has no surprises to ask SciPy about
    elif (like := real(f, a, other)) is NotImplemented:
        return like
    if sparse.issparse(other):
        return sparse_product(calls, like, *((other, a) if is_reflected else (a, other)))
    x = calls.apply(np.asarray, other)
    result = times_dense(calls, a, x.T if is_reflected else x, is_reflected)
    result = result.T if is_reflected else result
    return result if like is None else like_dense(calls, result, like)


def sparse_product(calls: Calls, like: Any, a: Any, b: Any) -> Any:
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
def dot(calls: Calls, f: Any, a: Any, other: Any) -> Any:
    return calls.apply(operator.mul if np.isscalar(other) else operator.matmul, a, other)


@defines("__pow__")
def power(calls: Calls, f: Any, a: Any, n: Any) -> Any:
    if not sparse.isspmatrix(a):
        return calls.apply(a.power, n)
    like, result = real(f, a, n), a
    for _ in range(n - 1):
        result = calls.apply(operator.matmul, result, a)
    return filled(calls, like, *entries(calls, result)) if n else like


@defines("kron")
def kron(calls: Calls, f: Any, A: Any, B: Any, format: Any = None) -> Any:
    a, b = (x if sparse.issparse(x) else calls.apply(sparse.coo_array, x) for x in (A, B))
    (x, left), (y, right) = pattern_of(calls, a), pattern_of(calls, b)
    coordinates = tuple(
        np.add.outer(np.asarray(left.coordinates[k], np.intp) * b.shape[k], right.coordinates[k]).ravel()
        for k in range(2)
    )
    return filled(
        calls, real(f, A, B, format), coordinates, calls.apply(np.ravel, calls.apply(np.outer, x, y))
    )


@defines("kronsum")
def kronsum(calls: Calls, f: Any, A: Any, B: Any, format: Any = None) -> Any:
    like = real(f, A, B, format)
    first = calls.apply(sparse.kron, sparse.identity(np.shape(B)[0]), A, "coo")
    second = calls.apply(sparse.kron, B, sparse.identity(np.shape(A)[0]), "coo")
    return filled(calls, like, *entries(calls, calls.apply(operator.add, first, second)))


@defines("sum mean")
def total(calls: Calls, f: Any, a: Any, /, *args: Any, **kwargs: Any) -> Any:
    like, axis = real(f, a, *args, **kwargs), named(f, (a, *args), kwargs)["axis"]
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
