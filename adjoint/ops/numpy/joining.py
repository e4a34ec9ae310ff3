"""Joining and splitting."""

import math
from typing import Any

import numpy as np

from adjoint.errors import refuse
from adjoint.ir.nodes import Atom, Const, Pack, is_static, static_value
from adjoint.ir.shapes import shape_of
from adjoint.ir.types import Dims
from adjoint.ops import type_rules
from adjoint.ops.batching import aligned, rows, shifted
from adjoint.ops.numpy.creation import common_type
from adjoint.ops.numpy.shape import along, with_rank
from adjoint.ops.registry import available, composite, linear
from adjoint.ops.traits import Trait


def concatenate_transpose(
    d: Any, ans: Any, arrays: Any, axis: Any = 0, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    pieces, start = [], 0
    for array in arrays:
        if axis is None:
            stop = start + np.size(array)
            pieces.append(np.reshape(d[start:stop], np.shape(array)))
        else:
            stop = start + np.shape(array)[axis]
            pieces.append(d[along(d, axis, slice(start, stop))])
        start = stop
    return pieces


def stack_transpose(
    d: Any, ans: Any, arrays: Any, axis: Any = 0, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    return [d[along(d, axis, k)] for k in range(len(arrays))]


def taken_apart(d: Any, arrays: Any, axis: int, rank: int) -> Any:
    """Undoes a join along `axis`, in which an array below this rank took up one place."""
    pieces, start = [], 0
    for array in arrays:
        if np.ndim(array) < rank:
            stop = start + 1
            pieces.append(np.reshape(d[along(d, axis, start)], np.shape(array)))
        else:
            stop = start + np.shape(array)[axis]
            pieces.append(d[along(d, axis, slice(start, stop))])
        start = stop
    return pieces


def stacked_lengths(arrays: Atom, axis: Atom = Const(0), **kwargs: Atom) -> Dims | None:  # noqa: B008
    if not isinstance(arrays, Pack) or not is_static(axis) or (shape := shape_of(arrays.items[0])) is None:
        return None
    k = static_value(axis) % (len(shape) + 1)
    return (*shape[:k], len(arrays.items), *shape[k:])


def batched_concatenate(f: Any, stacked: Any, items: Any, axis: Any = 0, *, dtype: Any = None) -> Any:
    if axis is None:
        return f([rows(item) for item in items], 1)
    return f(items, shifted(axis, np.ndim(items[0])))


def batched_stack(f: Any, stacked: Any, items: Any, axis: Any = 0, *, dtype: Any = None) -> Any:
    return f(items, shifted(axis, np.ndim(items[0]) + 1))


def batched_hstack(f: Any, stacked: Any, items: Any) -> Any:
    return np.concatenate([aligned(item, 1) for item in items], 2 if np.ndim(items[0]) > 2 else 1)


def batched_vstack(f: Any, stacked: Any, items: Any) -> Any:
    return np.concatenate([aligned(item, 2) for item in items], 1)


def batched_column_stack(f: Any, stacked: Any, items: Any) -> Any:
    return np.concatenate([item if np.ndim(item) > 2 else aligned(item, 1)[..., None] for item in items], 2)


def hstack_in_kernel(tup: Any) -> Any:
    parts = [np.atleast_1d(x) for x in tup]
    return np.concatenate(parts, 0 if np.ndim(parts[0]) == 1 else 1)


def vstack_in_kernel(tup: Any) -> Any:
    return np.concatenate([np.atleast_2d(x) for x in tup], 0)


def dstack_in_kernel(tup: Any) -> Any:
    return np.concatenate([np.atleast_3d(x) for x in tup], 2)


def column_stack_in_kernel(tup: Any) -> Any:
    return np.concatenate([np.transpose(np.atleast_2d(x)) if np.ndim(x) < 2 else x for x in tup], 1)


linear(np.concatenate, concatenate_transpose, sequence=True, traits=Trait.PLAIN, batch=batched_concatenate)
linear(
    np.stack,
    stack_transpose,
    sequence=True,
    traits=Trait.PLAIN,
    type=type_rules.lengths(stacked_lengths),
    batch=batched_stack,
)
linear(
    np.hstack,
    lambda d, ans, tup, *, dtype=None, casting="same_kind": taken_apart(
        d, tup, 0 if np.ndim(d) == 1 else 1, 1
    ),
    sequence=True,
    traits=Trait.PLAIN,
    batch=batched_hstack,
    kernel=hstack_in_kernel,
)
linear(
    np.vstack,
    lambda d, ans, tup, *, dtype=None, casting="same_kind": taken_apart(d, tup, 0, 2),
    sequence=True,
    traits=Trait.PLAIN,
    batch=batched_vstack,
    kernel=vstack_in_kernel,
)
linear(
    np.column_stack,
    lambda d, ans, tup: taken_apart(d, tup, 1, 2),
    sequence=True,
    traits=Trait.PLAIN,
    batch=batched_column_stack,
    kernel=column_stack_in_kernel,
)
linear(
    np.dstack,
    lambda d, ans, tup: taken_apart(d, tup, 2, 3),
    sequence=True,
    traits=Trait.PLAIN,
    kernel=dstack_in_kernel,
)


@composite(np.append, traits=Trait.TAKES_INTEGERS)
def append(arr: Any, values: Any, axis: Any = None) -> Any:
    return np.concatenate([np.asarray(arr), np.asarray(values)], axis)


def depth_of(blocks: Any) -> int:
    return 1 + depth_of(blocks[0]) if isinstance(blocks, list) else 0


def rank_of(blocks: Any) -> int:
    return max([rank_of(item) for item in blocks]) if isinstance(blocks, list) else np.ndim(blocks)


def assemble(blocks: Any, depth: int, rank: int) -> Any:
    if isinstance(blocks, tuple):
        raise TypeError("Only lists can be used to arrange blocks")
    if isinstance(blocks, list) != (depth > 0):
        raise ValueError("List depths are mismatched")
    if depth == 0:
        return with_rank(blocks, rank)
    return np.concatenate([assemble(item, depth - 1, rank) for item in blocks], -depth)


@composite(np.block, traits=Trait.TAKES_INTEGERS)
def block(arrays: Any) -> Any:
    depth = depth_of(arrays)
    result = assemble(arrays, depth, max(depth, rank_of(arrays)))
    return result if depth else np.ndarray.copy(result)


def range_of(item: slice) -> Any:
    start, step = 0 if item.start is None else item.start, 1 if item.step is None else item.step
    if np.iscomplexobj(step):
        return np.linspace(start, item.stop, int(abs(step)))
    return np.arange(start, item.stop, step)


def upgraded(item: Any, rank: int, start: int) -> Any:
    """An entry of `np.r_[...]` at this rank. `start` says where its own axes go among the new ones."""
    array = range_of(item) if isinstance(item, slice) else np.asarray(item)
    missing = rank - np.ndim(array)
    if missing <= 0:
        return array
    before = start + missing + 1 if start < 0 else start
    return np.reshape(array, (1,) * before + np.shape(array) + (1,) * (missing - before))


@composite(type(np.r_).__getitem__, traits=Trait.TAKES_INTEGERS)
def join_entries(self: Any, key: Any) -> Any:
    """`np.r_[...]` and `np.c_[...]`."""
    items = key if isinstance(key, tuple) else (key,)
    axis, rank, start = self.axis, self.ndmin, self.trans1d
    if isinstance(items[0], str):
        if items[0] in ("r", "c"):
            refuse("this directive makes a `np.matrix`", "leave it out, and reshape the array.")
        given = [int(word) for word in items[0].split(",")]
        axis, rank, start = given + [axis, rank, start][len(given) :]
        items = items[1:]
    arrays = [upgraded(item, rank, start) for item in items]
    dtype = common_type(*[item if np.isscalar(item) else array for item, array in zip(items, arrays)])
    return np.concatenate([np.asarray(array, dtype) for array in arrays], axis)


def grid_line(item: slice, dtype: Any) -> Any:
    """Unlike in `np.r_`, an imaginary step does not end exactly at the stop."""
    start, step = 0 if item.start is None else item.start, 1 if item.step is None else item.step
    if not np.iscomplexobj(step):
        return np.arange(math.ceil((item.stop - start) / step), dtype=dtype) * step + start
    count = int(abs(step))
    return np.arange(count, dtype=dtype) * ((item.stop - start) / float(max(count - 1, 1))) + start


def grid_type(items: Any) -> Any:
    steps = [abs(x.step) for x in items if x.step is not None]
    return np.result_type(
        0, *[x.start for x in items if x.start is not None], *[x.stop for x in items], *steps
    )


@composite(type(np.mgrid).__getitem__, traits=Trait.TAKES_INTEGERS)
def grid(self: Any, key: Any) -> Any:
    """`np.mgrid[...]` and `np.ogrid[...]`."""
    if isinstance(key, slice):
        return grid_line(key, grid_type([key])) if np.iscomplexobj(key.step) else range_of(key)
    dtype = grid_type(key)
    lines = np.meshgrid(*[grid_line(item, dtype) for item in key], sparse=self.sparse, indexing="ij")
    return tuple(lines) if self.sparse else np.stack(lines)


@composite(np.array_split)
def array_split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> Any:
    ary = np.asarray(ary)
    length = np.shape(ary)[axis]
    if np.ndim(indices_or_sections) == 0:
        sections = int(indices_or_sections)
        if sections <= 0:
            raise ValueError("number sections must be larger than 0.")
        bounds = [k * (length // sections) + min(k, length % sections) for k in range(sections + 1)]
    else:
        bounds = [0, *indices_or_sections, length]
    return [ary[along(ary, axis, slice(bounds[k], bounds[k + 1]))] for k in range(len(bounds) - 1)]


@composite(np.split)
def split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> Any:
    if np.ndim(indices_or_sections) == 0 and np.shape(ary)[axis] % indices_or_sections:
        raise ValueError("array split does not result in an equal division")
    return array_split(ary, indices_or_sections, axis)


@composite(np.hsplit)
def hsplit(ary: Any, indices_or_sections: Any) -> Any:
    return split(ary, indices_or_sections, 1 if np.ndim(ary) > 1 else 0)


@composite(np.vsplit)
def vsplit(ary: Any, indices_or_sections: Any) -> Any:
    if np.ndim(ary) < 2:
        raise ValueError("vsplit only works on arrays of 2 or more dimensions")
    return split(ary, indices_or_sections, 0)


@composite(np.dsplit)
def dsplit(ary: Any, indices_or_sections: Any) -> Any:
    if np.ndim(ary) < 3:
        raise ValueError("dsplit only works on arrays of 3 or more dimensions")
    return split(ary, indices_or_sections, 2)


@composite(*available(np, "unstack"))
def unstack(x: Any, /, *, axis: Any = 0) -> Any:
    return tuple([x[along(x, axis, k)] for k in range(np.shape(x)[axis])])
