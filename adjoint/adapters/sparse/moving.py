"""Operations that only move a sparse matrix's values: building, converting, indexing and assigning."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from adjoint.adapters.common import Operations, bind, plain, refuse_if_used, take, varies
from adjoint.adapters.protocols import Function
from adjoint.adapters.sparse.cells import block_at, cell_at, read_cell, write_cell
from adjoint.adapters.sparse.entries import (
    COMPRESSED,
    Labels,
    dense,
    entries,
    filled,
    locate,
    numbered,
    on_copies,
    sort_like,
    store,
    values_of,
    without_duplicates,
)
from adjoint.adapters.sparse.matrix_type import Sparse, is_sparse
from adjoint.dynamic.calls import Calls
from adjoint.runtime.sparse import PADDED

OPERATIONS = Operations()
defines = OPERATIONS.defines
KEEP_DUPLICATES = {"transpose", "copy", "tocoo"}


def become(a: Sparse, b: Sparse) -> None:
    vars(a).update(vars(b))


@defines(
    """tocsr tocsc tocoo todia tobsr tolil todok asformat transpose copy __getitem__ getrow getcol diagonal
    toarray todense reshape sorted_indices vstack hstack bmat block_array block_diag triu tril diags
    diags_array spdiags"""
)
def move(calls: Calls, f: Function, /, *args: Any, **kwargs: object) -> Any:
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
    sort_like(calls, operand, copies)
    if result is copies:
        return operand
    labels = Labels(calls, f.__name__ in KEEP_DUPLICATES)
    bound.arguments[first] = labels.of(operand)
    bound.arguments.pop("dtype", None)
    return labels.resolved(f(*bound.args, **bound.kwargs), result)


@defines("__init__")
def construct(calls: Calls, f: Function, a: Sparse, /, *args: object, **kwargs: object) -> None:
    bound = bind(f, (a, *args), kwargs)
    source = bound.arguments["arg1"]
    if isinstance(source, tuple) and all(isinstance(n, (int, np.integer)) for n in source):  # a shape
        return f(a, *args, **kwargs)

    def made_of(source: Any) -> Any:
        new = bound.arguments["self"] = a.__new__(type(a))
        bound.arguments["arg1"] = source
        f(*bound.args, **bound.kwargs)
        return new

    like = made_of(copied := plain(source))
    sort_like(calls, source, copied)
    is_parts = isinstance(source, tuple) and np.ndim(source[0]) > 0
    if is_parts and len(source) == 2 and a.format not in ("coo", "dia") and like.dtype.kind in "fc":
        coordinates = tuple(np.array(index, np.intp) for index in source[1])
        return become(a, filled(calls, like, coordinates, calls.apply(np.asarray, source[0])))
    labels = Labels(calls, is_sparse(source) and source.format == a.format)
    bound.arguments.pop("dtype", None)
    stand_in = (np.asarray(labels.of(source[0])), *source[1:]) if is_parts else labels.of(source)
    become(a, labels.resolved(made_of(stand_in), like))
    if is_sparse(source) and PADDED in vars(source):
        setattr(a, PADDED, True)


@defines("__setitem__ setdiag resize")
def write(calls: Calls, f: Function, a: Sparse, /, *args: object, **kwargs: object) -> None:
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


def replace(calls: Calls, a: Sparse, b: Sparse) -> None:
    """Changes `a` into `b`, in the same memory if the pattern is the same, as SciPy does."""
    layout = [name for name in ("indices", "indptr", "coords", "offsets") if name in vars(a)]
    if layout and a.shape == b.shape and all(np.array_equal(vars(a)[name], vars(b)[name]) for name in layout):
        if a.data.shape == b.data.shape:
            calls.apply(operator.setitem, a.data, ..., b.data)
            b.data = a.data
    become(a, b)


# SciPy tidies a compressed matrix within its own arrays, which a transpose or the user may hold too.


@defines("sort_indices")
def sort_indices(calls: Calls, f: Function, a: Sparse) -> None:
    if not a.has_sorted_indices:
        f(labelled := numbered(a, np.arange(a.data.size, dtype=float)))
        values = take(calls, values_of(calls, a), labelled.data.astype(np.intp))
        overwrite(calls, a, store(calls, labelled, values))


@defines("sum_duplicates")
def sum_duplicates(calls: Calls, f: Function, a: Sparse) -> None:
    if a.has_canonical_format:
        return
    if a.format in COMPRESSED:
        calls.apply(a.sort_indices)
    f(like := a.copy())
    summed = filled(calls, like, *entries(calls, a))
    overwrite(calls, a, summed) if a.format in COMPRESSED else become(a, summed)


def overwrite(calls: Calls, a: Sparse, b: Sparse) -> None:
    """Changes `a` into `b`, whose arrays go into the start of its own."""
    for name in ("data", "indices", "indptr"):
        memory = vars(a)[name][: len(vars(b)[name])]
        calls.apply(operator.setitem, memory, ..., vars(b)[name])
        setattr(b, name, memory)
    become(a, b)


@defines("prune eliminate_zeros check_format")
def tidy(calls: Calls, f: Function, a: Sparse, /, *args: object, **kwargs: object) -> None:
    f(like := a.copy(), *args, **kwargs)
    tidied = filled(calls, like, *entries(calls, a))
    if a.format in COMPRESSED and like.nnz < a.nnz:
        cause = (
            "the values of a sparse matrix are used under another name after `eliminate_zeros` has moved them"
        )
        refuse_if_used(calls, [a.data], cause, "call it on a copy.")
        return become(a, tidied)
    replace(calls, a, tidied)


@defines("find")
def find(calls: Calls, f: Function, A: Sparse) -> Any:
    rows, columns, values = on_copies(calls, f, A)
    merged = without_duplicates(calls, A)
    if len(values) != merged.nnz:
        calls.refuse("`find` drops differentiated entries that are zero", "use `.tocoo()`.")
    return rows, columns, take(calls, values_of(calls, merged), locate(merged, (rows, columns)))
