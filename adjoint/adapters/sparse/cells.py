"""Reads and writes a few entries of a `lil` or `dok` matrix, which must not cost a pass over all of it.

These formats store each value as an object of its own, whose identity carries its derivative.
"""

from __future__ import annotations

import bisect
from typing import Any

import numpy as np
from scipy import sparse

from adjoint.adapters.common import varies
from adjoint.adapters.sparse.matrix_type import Sparse
from adjoint.dynamic.calls import Calls
from adjoint.dynamic.shortcuts.table import READS, WRITES
from adjoint.runtime.nesting import levels
from adjoint.runtime.sparse import PADDED
from adjoint.runtime.trees import INTEGERS

Cell = tuple[int, int]
LARGEST_BLOCK = 4096


def cell_at(a: Sparse, index: Any) -> Cell | None:
    if a.format in ("lil", "dok") and a.ndim == 2 and type(index) is tuple and len(index) == 2:
        if all(isinstance(k, (int, np.integer)) and -n <= k < n for k, n in zip(index, a.shape)):
            return int(index[0]) % a.shape[0], int(index[1]) % a.shape[1]
    return None


def block_at(a: Sparse, index: Any) -> dict[Cell, Cell] | None:
    """For each place in the small block that two slices or `np.ix_` select, its cell in `a`."""
    if a.format not in ("lil", "dok") or a.ndim != 2 or type(index) is not tuple or len(index) != 2:
        return None
    if all(type(k) is slice for k in index):
        index = np.ix_(*(np.arange(*k.indices(n)) for k, n in zip(index, a.shape)))
    if not all(type(k) is np.ndarray and k.dtype.kind in "iu" and k.size for k in index):
        return None
    rows, columns = np.broadcast_arrays(*index)
    if rows.ndim != 2 or rows.size > LARGEST_BLOCK:
        return None
    cells: Any = {place: cell_at(a, (rows[place], columns[place])) for place in np.ndindex(rows.shape)}
    return None if None in cells.values() else cells


def read_cell(a: Sparse, cell: Cell) -> Any:
    if a.format == "dok":
        return a._dict.get(cell, a.dtype.type(0))
    row, (i, j) = a.rows[cell[0]], cell
    k = bisect.bisect_left(row, j)
    return a.data[i][k] if row[k : k + 1] == [j] else a.dtype.type(0)


def write_cell(calls: Calls, a: Sparse, cell: Cell, value: object) -> None:
    if not varies(calls, value):
        a[cell] = value
        return
    a[cell] = 1  # makes room
    value = value if type(value) is a.dtype.type else calls.apply(a.dtype.type, value)
    if a.format == "dok":
        a._dict[cell] = value
    else:
        a.data[cell[0]][bisect.bisect_left(a.rows[cell[0]], cell[1])] = value
    if value == 0:
        setattr(a, PADDED, True)
    for level in levels(calls):
        if level.store.is_active(value):
            level.store.set_active(a)  # so that nothing has to search it


# The shortcuts for `a[i, j] += x`, which an assembly makes for each entry of each element.


def _slot(a: Sparse, index: Any) -> tuple[int, int, int, bool] | None:
    """For a cell of a `lil` matrix of doubles: its row, its column, its place in the row, and whether it is stored."""
    if type(index) is tuple and len(index) == 2 and a.dtype.type is np.float64:
        (i, j), (m, n) = index, a._shape
        if type(i) in INTEGERS and type(j) in INTEGERS and 0 <= i < m and 0 <= j < n:
            k = bisect.bisect_left(row := a.rows[i], j)
            return i, j, k, k < len(row) and row[k] == j
    return None


def _read(a: Sparse, index: Any) -> Any:
    if (slot := _slot(a, index)) is None:
        return NotImplemented
    value = a.data[slot[0]][slot[2]] if slot[3] else 0.0
    return value if type(value) is np.float64 else np.float64(value)  # an active one is never a Python float


def _write(calls: Calls, a: Sparse, index: Any, value: Any) -> Any:
    if type(value) is not np.float64 or id(value) not in calls.active or id(a) not in calls.active:
        return NotImplemented
    if not value or (slot := _slot(a, index)) is None:
        return NotImplemented
    i, j, k, is_stored = slot
    if is_stored:
        a.data[i][k] = value
    else:
        a.rows[i].insert(k, int(j))
        a.data[i].insert(k, value)
    return None


READS.update(dict.fromkeys((sparse.lil_matrix, sparse.lil_array), _read))
WRITES.update(dict.fromkeys((sparse.lil_matrix, sparse.lil_array), _write))
