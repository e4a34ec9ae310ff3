"""Changes of shape, and of the order of axes or elements."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from adjoint.errors import refuse
from adjoint.ir.nodes import NONE, Atom, Const, is_static, static_value
from adjoint.ir.shapes import dims_given, shape_of
from adjoint.ir.types import Dims, Shape
from adjoint.ops import batching, type_rules
from adjoint.ops.batching import as_lengths, first_only, rows, shifted
from adjoint.ops.registry import ATTRIBUTES, composite, constant, linear, method, methods, without_rule
from adjoint.ops.traits import Trait
from adjoint.runtime.arrays import unbroadcast

constant(normalize_axis_index, normalize_axis_tuple, tie=None, traits=Trait.STATIC_TYPE | Trait.DENSE)


def along(a: Any, axis: Any, index: Any) -> Any:
    """The subscript that applies `index` to one axis of `a`."""
    rank = np.ndim(a)
    if not -rank <= axis < rank:
        raise np.exceptions.AxisError(axis, rank)
    return (slice(None),) * (axis % rank) + (index,)


def as_tuple(x: Any) -> Any:
    return (x,) if np.ndim(x) == 0 else tuple(x)


def with_length(shape: Any, axis: Any, *lengths: Any) -> Any:
    """The shape with one axis replaced."""
    return (*shape[: axis % len(shape)], *lengths, *shape[axis % len(shape) + 1 :])


def kept(x: Any, axis: Any, keepdims: Any) -> Any:
    """The result of a reduction, ready to broadcast against what was reduced."""
    return x if axis is None or keepdims else np.expand_dims(x, axis)


def reshape_transpose(d: Any, ans: Any, a: Any, shape: Any, order: Any = "C", *, copy: Any = None) -> Any:
    if order == "C" or order is None:
        return np.reshape(d, np.shape(a))
    if order in ("A", "a"):  # a transpose does not know its operand's layout
        refuse('`np.reshape` is given order="A"', 'pass "C" or "F", or call the method `reshape`.')
    return np.reshape(d, np.shape(a), order)


def transpose_transpose(d: Any, ans: Any, a: Any, axes: Any = None) -> Any:
    if axes is None or np.ndim(d) < 2:
        return np.transpose(d)
    order = [axis % len(axes) for axis in axes]
    return np.transpose(d, tuple([order.index(k) for k in range(len(axes))]))


def rollaxis_transpose(d: Any, ans: Any, a: Any, axis: Any, start: Any = 0) -> Any:
    before = start + np.ndim(d) if start < 0 else start
    return np.moveaxis(d, before - 1 if axis % np.ndim(d) < before else before, axis)


def roll_transpose(d: Any, ans: Any, a: Any, shift: Any, axis: Any = None) -> Any:
    return np.roll(d, -int(shift) if np.ndim(shift) == 0 else tuple([-int(k) for k in shift]), axis)


def overlap_add(d: Any, axis: Any) -> Any:
    """Element k of window j was element j + k. That is symmetric, so the loop is over the shorter axis."""
    if np.shape(d)[-1] > np.shape(d)[axis]:
        d = np.swapaxes(d, axis, -1)
    windows, width = np.shape(d)[axis], np.shape(d)[-1]
    total = np.zeros(with_length(np.shape(d)[:-1], axis, windows + width - 1), np.result_type(d))
    for k in range(width):
        total[along(total, axis, slice(k, k + windows))] += d[..., k]
    return total


def windows_transpose(
    d: Any,
    ans: Any,
    x: Any,
    window_shape: Any,
    axis: Any = None,
    *,
    subok: Any = False,
    writeable: Any = False,
) -> Any:
    axes = tuple(range(np.ndim(x))) if axis is None else as_tuple(axis)
    for k in axes[::-1]:
        d = overlap_add(d, k % np.ndim(x))
    return d


def reshaped_lengths(a: Atom, shape: Atom, order: Atom = Const("C")) -> Dims | None:  # noqa: B008
    if getattr(order, "value", None) not in ("C", "F"):
        raise TypeError("what it does depends on the layout in memory, which a derivative need not share")
    dims = dims_given(shape)
    if dims is None or isinstance(shape.type, Shape):
        return dims
    return tuple(d if isinstance(d, int) else None for d in dims)  # an integer variable may hold -1


def transposed_lengths(a: Atom, axes: Atom = NONE) -> Dims | None:
    shape = shape_of(a)
    if shape is None or not is_static(axes):
        return None
    order = static_value(axes)
    return shape[::-1] if order is None else tuple(shape[k] for k in order)


def swapped_lengths(a: Atom, axis1: Atom, axis2: Atom) -> Dims | None:
    if not (shape := list(shape_of(a) or ())) or not (is_static(axis1) and is_static(axis2)):
        return None
    i, j = static_value(axis1), static_value(axis2)
    shape[i], shape[j] = shape[j], shape[i]
    return tuple(shape)


def batched_reshape(f: Any, stacked: Any, x: Any, shape: Any) -> Any:
    first_only(stacked)
    shape = as_lengths(shape)
    return f(x, (len(x), *shape))


def batched_ravel(f: Any, stacked: Any, x: Any) -> Any:
    return rows(x)


def batched_transpose(f: Any, stacked: Any, x: Any, axes: Any = None) -> Any:
    if np.ndim(x) < 3:
        return x
    order = tuple(range(np.ndim(x) - 1, 0, -1)) if axes is None else shifted(tuple(axes), np.ndim(x))
    return f(x, (0, *order))


def batched_on_two_axes(f: Any, stacked: Any, x: Any, first: Any, second: Any) -> Any:
    return f(x, shifted(first, np.ndim(x)), shifted(second, np.ndim(x)))


def batched_expand_dims(f: Any, stacked: Any, x: Any, axis: Any) -> Any:
    return f(x, shifted(axis, np.ndim(x) + (len(axis) if isinstance(axis, tuple) else 1)))


def batched_roll(f: Any, stacked: Any, x: Any, shift: Any, axis: Any = None) -> Any:
    result = batching.rearranged(f, stacked, x, shift, axis)
    return np.reshape(result, np.shape(x)) if axis is None and np.ndim(x) != 2 else result


VIEW = Trait.STATIC | Trait.DENSE

linear(
    np.reshape,
    reshape_transpose,
    traits=Trait.STATIC_SHAPE | Trait.DENSE | Trait.REARRANGES | Trait.STRIDED,
    type=type_rules.reshaping(reshaped_lengths),
    batch=batched_reshape,
)
linear(
    np.ndarray.ravel,
    lambda d, ans, a: np.reshape(d, np.shape(a)),
    traits=VIEW | Trait.REARRANGES,
    batch=batched_ravel,
)
linear(
    np.expand_dims,
    lambda d, ans, a, axis: np.reshape(d, np.shape(a)),
    traits=VIEW | Trait.REARRANGES | Trait.STRIDED,
    batch=batched_expand_dims,
)
linear(
    np.ndarray.squeeze, lambda d, ans, a: np.reshape(d, np.shape(a)), traits=Trait.DENSE | Trait.REARRANGES
)
linear(
    np.transpose,
    transpose_transpose,
    traits=VIEW | Trait.REARRANGES | Trait.STRIDED | Trait.ALWAYS_VIEW,
    type=type_rules.lengths(transposed_lengths),
    batch=batched_transpose,
)
linear(np.matrix_transpose, lambda d, ans, x: np.swapaxes(d, -1, -2), traits=VIEW, batch=batching.of_matrices)
linear(
    np.swapaxes,
    lambda d, ans, a, axis1, axis2: np.swapaxes(d, axis1, axis2),
    traits=VIEW | Trait.REARRANGES | Trait.STRIDED | Trait.ALWAYS_VIEW | Trait.CALLS_METHOD,
    type=type_rules.lengths(swapped_lengths),
    batch=batched_on_two_axes,
)
without_rule(np.ndarray.swapaxes, traits=Trait.ALWAYS_VIEW)
linear(
    np.moveaxis,
    lambda d, ans, a, source, destination: np.moveaxis(d, destination, source),
    traits=VIEW | Trait.REARRANGES | Trait.STRIDED,
    batch=batched_on_two_axes,
)
linear(np.rollaxis, rollaxis_transpose, traits=VIEW)
linear(
    np.broadcast_to,
    lambda d, ans, array, shape, subok=False: unbroadcast(d, np.shape(array)),
    traits=VIEW,
    type=type_rules.reshaping(type_rules.given_shape, gives_arrays=True),
    batch=batching.broadcast,
)
linear(
    np.flip,
    lambda d, ans, m, axis=None: np.flip(d, axis),
    traits=VIEW | Trait.REARRANGES,
    type=type_rules.shape_kept,
    batch=batching.over_axes,
)
linear(np.fliplr, lambda d, ans, m: d[:, ::-1], traits=VIEW, kernel=lambda m: np.flip(m, 1))
linear(np.flipud, lambda d, ans, m: d[::-1], traits=VIEW, kernel=lambda m: np.flip(m, 0))
linear(np.rot90, lambda d, ans, m, k=1, axes=(0, 1): np.rot90(d, -k, axes), traits=VIEW)
linear(
    np.roll,
    roll_transpose,
    traits=Trait.PLAIN | Trait.HAS_DEFAULTS,
    type=type_rules.shape_kept,
    batch=batched_roll,
)
linear(sliding_window_view, windows_transpose, traits=VIEW)
methods("ravel", "squeeze", "swapaxes")
ATTRIBUTES.update(T=np.transpose, mT=np.matrix_transpose)


def memory_order(a: Any) -> tuple[int, ...]:
    """The axes from slowest to fastest, as NumPy's iterator finds them. A stride of 0 decides nothing."""
    strides = [abs(stride) if n > 1 else 0 for stride, n in zip(a.strides, a.shape)]
    axes: list[int] = []
    for axis in reversed(range(a.ndim)):
        place = 0
        for k, other in enumerate(axes):
            if strides[axis] and strides[other]:
                if strides[other] <= strides[axis]:
                    break
                place = k + 1
        axes.insert(place, axis)
    return tuple(axes)


constant(memory_order, tie=None, traits=Trait.STATIC_TYPE)


@composite(np.ravel, traits=Trait.DENSE)
def ravel(a: Any, order: Any = "C") -> Any:
    """Every order becomes a transposition, since a derivative need not be laid out as its value is."""
    a = a if isinstance(a, np.ndarray) else np.asarray(a)
    if order == "C" or order == "c" or order is None:
        return np.ndarray.ravel(a)
    if order in ("K", "k"):
        return np.ndarray.ravel(np.transpose(a, memory_order(a)) if a.ndim > 1 else a)
    if order not in ("F", "f", "A", "a"):
        raise ValueError(f"order must be one of 'C', 'F', 'A', or 'K' (got {order!r})")
    return np.ndarray.ravel(np.transpose(a) if order in ("F", "f") or np.isfortran(a) else a)


@method("flatten")
def flatten(a: Any, order: Any = "C") -> Any:
    return np.ravel(a, order).copy()


@method("reshape")
def reshape(a: Any, *shape: Any, order: Any = "C", **options: Any) -> Any:
    shape = shape[0] if len(shape) == 1 else shape
    if order == "C":
        return np.reshape(a, shape, **options)
    if order in ("A", "a"):
        order = "F" if np.isfortran(a) else "C"
    return np.reshape(a, shape, order, **options)


@method("transpose")
def transpose(a: Any, *axes: Any) -> Any:
    return np.transpose(a, axes[0] if len(axes) == 1 else axes) if axes else np.transpose(a)


@composite(np.squeeze)
def squeeze(a: Any, axis: Any = None) -> Any:
    """Only without an axis does the rank of the result depend on lengths."""
    if isinstance(a, np.generic):
        return a
    a = a if isinstance(a, np.ndarray) else np.asarray(a)
    if axis is None or np.ndim(a) == 0:
        return np.ndarray.squeeze(a)
    dropped = normalize_axis_tuple(axis, np.ndim(a))
    return np.reshape(a, tuple([np.shape(a)[k] for k in range(np.ndim(a)) if k not in dropped]))


def with_rank(a: Any, rank: int) -> Any:
    """`a` with leading axes of length 1, up to this rank."""
    a = np.asarray(a)
    return a if np.ndim(a) >= rank else a[(None,) * (rank - np.ndim(a))]


def with_depth(a: Any) -> Any:
    return np.asarray(a) if np.ndim(a) >= 3 else with_rank(a, 2)[:, :, None]


@composite(np.atleast_1d, traits=Trait.TAKES_INTEGERS)
def atleast_1d(*arys: Any) -> Any:
    return with_rank(arys[0], 1) if len(arys) == 1 else tuple([with_rank(a, 1) for a in arys])


@composite(np.atleast_2d, traits=Trait.TAKES_INTEGERS)
def atleast_2d(*arys: Any) -> Any:
    return with_rank(arys[0], 2) if len(arys) == 1 else tuple([with_rank(a, 2) for a in arys])


@composite(np.atleast_3d)
def atleast_3d(*arys: Any) -> Any:
    return with_depth(arys[0]) if len(arys) == 1 else tuple([with_depth(a) for a in arys])


@composite(np.broadcast_arrays)
def broadcast_arrays(*args: Any, subok: Any = False) -> Any:
    shape = np.broadcast_shapes(*[np.shape(a) for a in args])
    return tuple([np.asarray(a) if np.shape(a) == shape else np.broadcast_to(a, shape) for a in args])
