"""A differentiated sparse matrix is SciPy's own object, whose stored values are active.

SciPy computes each result once more on plain copies, which gives its class, dtype and layout, and the user's
errors. The values are then replaced by ones that were computed with rules. SciPy drops an entry that happens to
be zero, but it may have a derivative, so here it stays.
"""

from __future__ import annotations

import copy
import itertools
from typing import Any

import numpy as np
from scipy import sparse

from adjoint.adapters.common import plain, take, varies
from adjoint.adapters.protocols import Function
from adjoint.adapters.sparse.matrix_type import Sparse, is_sparse
from adjoint.dynamic.calls import Calls
from adjoint.runtime import arrays
from adjoint.runtime.sparse import PADDED, Pattern

Coordinates = tuple[np.ndarray, ...]
COMPRESSED = ("csr", "csc", "bsr")


def on_copies(calls: Calls, f: Function, /, *args: object, **kwargs: object) -> Any:
    """What SciPy makes of the values. A matrix that it returns as it is comes back as itself."""
    copies, keywords = plain(args), {name: plain(x) for name, x in kwargs.items()}
    result = f(*copies, **keywords)
    for x, copied in zip((*args, *kwargs.values()), (*copies, *keywords.values())):
        sort_like(calls, x, copied)
        result = x if result is copied and is_sparse(x) else result
    return result


def sort_like(calls: Calls, a: object, copied: Sparse) -> None:
    """Many operations sort an operand on the way, which shows in `.data`. What befell its copy befalls `a`."""
    if not is_sparse(a) or getattr(a, "has_canonical_format", True):
        return
    if a.format == "coo":
        if copied.has_canonical_format:
            calls.apply(a.sum_duplicates)
    elif not np.array_equal(a.indices[: a.indptr[-1]], copied.indices):
        calls.apply(a.sum_duplicates if copied.has_canonical_format else a.sort_indices)


def index_arrays(a: Sparse) -> list[np.ndarray]:
    return list(a.coords) if a.format == "coo" else [a.indices, a.indptr] if a.format in COMPRESSED else []


def stored(a: Sparse) -> Any:
    """The values that a matrix stores, as a flat array or a list."""
    if a.format == "lil":
        return list(itertools.chain.from_iterable(a.data))
    return list(a.values()) if a.format == "dok" else a.data


def values_of(calls: Calls, a: Sparse) -> Any:
    found = stored(a)
    return calls.apply(np.array, found, a.dtype) if isinstance(found, list) else calls.apply(np.ravel, found)


def store(calls: Calls | None, a: Sparse, values: np.ndarray) -> Any:
    """Replaces what `a` stores."""
    if a.format in ("lil", "dok"):
        items = iter(values) if calls is None else calls.iterate(values)
        a.dtype = values.dtype
        if a.format == "dok":
            a._dict = dict(zip(a._dict, items))
        else:
            for k, row in enumerate(a.rows):
                a.data[k] = list(itertools.islice(items, len(row)))
    else:
        shape = a.data.shape
        a.data = values.reshape(shape) if calls is None else calls.apply(np.reshape, values, shape)
    return a


def numbered(a: Sparse, labels: np.ndarray) -> Any:
    """A copy of `a` that stores these numbers in place of its values."""
    return store(None, a.copy() if a.format == "lil" else copy.deepcopy(a), labels)


def layout(a: Sparse) -> tuple[Coordinates, np.ndarray | None]:
    """The coordinates of the entries; and where each is stored, unless that is in order."""
    if a.format == "coo":
        return tuple(np.array(index) for index in a.coords), None
    if a.format in ("csr", "csc") and a.ndim == 2:
        major = np.repeat(np.arange(len(a.indptr) - 1, dtype=a.indices.dtype), np.diff(a.indptr))
        coordinates = (major, a.indices[: a.nnz].copy())[:: 1 if a.format == "csr" else -1]
        return coordinates, None if a.nnz == len(a.data) else np.arange(a.nnz)
    if a.format == "dia":
        columns = np.arange(a.data.shape[1])
        rows = columns - a.offsets[:, None]
        slots = np.flatnonzero((rows >= 0) & (rows < a.shape[0]) & (columns < a.shape[1]))
        return (rows.take(slots), np.tile(columns, len(rows)).take(slots)), slots
    found = numbered(a, np.arange(1.0, np.size(stored(a)) + 1)).tocoo()
    return found.coords, found.data.astype(np.intp) - 1


def entries(calls: Calls, a: Sparse) -> tuple[Coordinates, Any]:
    coordinates, slots = layout(a)
    values = values_of(calls, a)
    return coordinates, values if slots is None else take(calls, values, slots)


def dense(calls: Calls, x: object) -> Any:
    if not is_sparse(x):
        return calls.apply(np.asarray, x)
    coordinates, values = entries(calls, x)
    return calls.apply(arrays.scatter, values, coordinates, x.shape)


def pattern_of(calls: Calls, a: Sparse) -> tuple[Any, Pattern]:
    if a.ndim != 2:
        calls.refuse("this needs a sparse matrix with two axes", "reshape it, or use `.toarray()`.")
    (rows, columns), values = entries(calls, a)
    return values, Pattern.at(rows, columns, a.shape)


def locate(a: Sparse, coordinates: Coordinates) -> np.ndarray:
    """Where in its stored values `a` has each of these entries. -1 if it has none."""
    found, slots = layout(a)
    keys, wanted = np.ravel_multi_index(found, a.shape), np.ravel_multi_index(coordinates, a.shape)
    if not keys.size:
        return np.full(wanted.shape, -1)
    order = np.argsort(keys, kind="stable")
    at = order[np.minimum(np.searchsorted(keys[order], wanted), len(keys) - 1)]
    return np.where(keys[at] == wanted, at if slots is None else slots[at], -1)


def filled(calls: Calls, like: Sparse, coordinates: Coordinates, values: np.ndarray) -> Any:
    """SciPy's result `like`, with the sums of these entries for its values."""
    slots, dtype = locate(like, coordinates), like.dtype
    if (slots < 0).any():
        like = type(like)(sparse.coo_array((np.ones(len(slots)), coordinates), like.shape).tocsr())
        setattr(like, PADDED, True)
        slots = locate(like, coordinates)
    sums = calls.apply(arrays.scatter, values, slots, (np.size(stored(like)),))
    return store(calls, like, calls.apply(np.asarray, sums, dtype))


def without_duplicates(calls: Calls, a: Sparse) -> Any:
    if not hasattr(a, "sum_duplicates") or a.has_canonical_format:
        return a
    merged = a.tocsr().tocoo() if a.format == "coo" and a.ndim == 2 else a.copy()
    if merged.format != "coo" or a.ndim != 2:
        merged.sum_duplicates()
    return a if merged.nnz == a.nnz else filled(calls, merged, *entries(calls, a))


class Labels:
    """Follows an operation that only moves values, by running it on their serial numbers. 0 stands for zero."""

    def __init__(self, calls: Calls, keeps_duplicates: bool) -> None:
        self.calls, self.keeps_duplicates = calls, keeps_duplicates
        self.parts: list[tuple[Any, np.ndarray, Any]] = []
        """Per operand: its flat values, the labels that the operation may change, and a copy of those."""
        self.indices: list[tuple[np.ndarray, np.ndarray]] = []
        """Each index array of a stand-in, with the operand's own."""
        self.count = 0

    def _next(self, values: np.ndarray) -> np.ndarray:
        labels = np.arange(self.count + 1.0, self.count + values.size + 1)
        self.count += values.size
        return labels if varies(self.calls, values) else labels * (values != 0)

    def of(self, x: Any) -> Any:
        calls = self.calls
        if x is None:
            return None
        if is_sparse(x):
            x = x if self.keeps_duplicates else without_duplicates(calls, x)
            values = values_of(calls, x)
            stand_in = numbered(x, labels := self._next(values))
            self.indices += zip(index_arrays(stand_in), index_arrays(x))
        elif isinstance(x, np.ndarray) and x.dtype.kind == "O":
            return [self.of(item) for item in x]
        elif isinstance(x, (list, tuple)) and not all(map(np.isscalar, x)):
            return [self.of(item) for item in x]
        else:
            values = calls.apply(np.ravel, calls.apply(np.asarray, x))
            labels = self._next(values)
            if isinstance(x, (list, tuple)):
                labels *= [item != 0 or varies(calls, item) for item in x]
            stand_in = labels.reshape(np.shape(x))[()]
        self.parts.append((values, labels, labels.copy()))
        return stand_in

    def values_at(self, labels: np.ndarray, dtype: np.dtype[Any]) -> Any:
        calls = self.calls
        for values, memory, own in self.parts:
            if np.may_share_memory(labels, memory) and np.array_equal(labels, own) and values.dtype == dtype:
                return values  # SciPy shares the operand's memory, so a write to one reaches both
        every = calls.apply(np.concatenate, [np.zeros(1, dtype), *(values for values, _, _ in self.parts)])
        return take(calls, calls.apply(arrays.cast, every, dtype), np.asarray(labels).astype(np.intp))

    def resolved(self, result: Any, real: Any) -> Any:
        """`result` holds labels, and `real` is what SciPy makes of the values."""
        if real.dtype.kind not in "fc":
            return real
        if not is_sparse(result):
            return like_dense(self.calls, self.values_at(result, real.dtype), real)
        labels = np.ravel(stored(result))
        if labels.size != np.size(stored(real)):
            setattr(result, PADDED, True)
        values = self.values_at(labels, real.dtype)
        if any(values is own for own, _, _ in self.parts):
            self.share_indices(result)
        return store(self.calls, result, values)

    def share_indices(self, result: Sparse) -> None:
        """Matrices that share their values must share these too, or sorting one would scramble the other."""

        def original(index: np.ndarray) -> np.ndarray:
            shared = (own for copied, own in self.indices if np.may_share_memory(index, copied))
            return next((own for own in shared if np.array_equal(index, own)), index)

        if result.format == "coo":
            result.coords = tuple(map(original, result.coords))
        elif result.format in COMPRESSED:
            result.indices, result.indptr = original(result.indices), original(result.indptr)


def like_dense(calls: Calls, values: np.ndarray, like: np.ndarray | np.generic) -> Any:
    """In the form of SciPy's result: a scalar, an array or an `np.matrix`."""
    array = calls.apply(np.asarray, calls.apply(np.reshape, values, np.shape(like)), like.dtype)
    if isinstance(like, np.matrix):
        return array.view(np.matrix)
    return array if isinstance(like, np.ndarray) else take(calls, array, ())
