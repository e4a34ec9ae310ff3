"""Reads and writes a few entries of a `lil` or `dok` matrix, which must not cost a pass over all of it.

These formats store each value as an object of its own, whose identity carries its derivative.
"""

from __future__ import annotations

import bisect
from typing import Any

import numpy as np

from adjoint.adapters.common import varies
from adjoint.adapters.sparse.matrix_type import Sparse
from adjoint.dynamic.calls import Calls
from adjoint.runtime.nesting import levels
from adjoint.runtime.sparse import PADDED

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
