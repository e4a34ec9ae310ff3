"""Conversions, copies, and arrays built from differentiable values."""

import itertools
import math
from typing import Any

import numpy as np

from adjoint.errors import refuse
from adjoint.ops import batching, type_rules
from adjoint.ops.batching import NoShortcut, nested
from adjoint.ops.registry import composite, decline, like, linear, method, primitive, without_rule
from adjoint.ops.ties import Site, at_whole
from adjoint.ops.traits import Trait
from adjoint.runtime.products import times


def array_transpose(
    d: Any,
    ans: Any,
    object: Any,
    dtype: Any = None,
    *,
    copy: Any = True,
    order: Any = "K",
    subok: Any = False,
    ndmin: int = 0,
) -> Any:
    return np.reshape(d, np.shape(object)) if ndmin else d


def batched_array(f: Any, stacked: Any, items: Any, dtype: Any = None, *, order: Any = None) -> Any:
    return nested(items) if isinstance(items, (list, tuple)) else np.array(items)


def batched_layout(f: Any, stacked: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
    if np.ndim(x) == 1:  # a scalar would gain an axis
        raise NoShortcut
    return batching.unchanged(f, stacked, x, *args, **kwargs)


linear(
    np.array,
    array_transpose,
    tie=Site(at_whole, is_cast=True),
    traits=Trait.PLAIN | Trait.TAKES_LISTS,
    type=type_rules.like_first,
    batch=batched_array,
)
linear(
    np.asanyarray,
    lambda d, ans, a, dtype=None, order=None, *, device=None, copy=None: d,
    tie=Site(at_whole, is_cast=True),
    traits=Trait.STATIC | Trait.DENSE | Trait.TAKES_LISTS,
)
like(
    np.asanyarray,
    np.asarray,
    traits=Trait.REARRANGES | Trait.KEEPS_SIGN | Trait.HAS_DEFAULTS,
    type=type_rules.like_first,
    batch=batching.unchanged,
)
linear(
    [np.ascontiguousarray, np.asfortranarray],
    lambda d, ans, a, dtype=None: d if np.ndim(a) else d[0],
    traits=Trait.STATIC | Trait.DENSE | Trait.REARRANGES,
    batch=batched_layout,
)
linear(np.require, lambda d, ans, a, dtype=None, requirements=None: d, traits=Trait.STATIC | Trait.DENSE)
linear(
    np.copy,
    lambda d, ans, a, order="K", subok=False: d,
    traits=Trait.PLAIN,
    type=type_rules.shape_kept,
    batch=batching.unchanged,
)
linear(
    np.ndarray.copy,
    lambda d, ans, a, order="C": d,
    traits=Trait.PLAIN,
    type=type_rules.shape_kept,
    batch=batching.unchanged,
)
linear(
    [np.float16, np.float32, np.float64, np.complex64, np.complex128],
    lambda d, ans, x, /: d,
    traits=Trait.STATIC | Trait.DENSE | Trait.CONVERTS,
)
like(np.float64, float, traits=Trait.KEEPS_SIGN | Trait.TAKES_EITHER)
primitive(
    complex,
    [lambda d, ans, real, imag=0: d, lambda d, ans, real, imag=0: 1j * d],
    [lambda t, ans, real, imag=0: t, lambda t, ans, real, imag=0: 1j * t],
    tie=None,
    traits=Trait.PLAIN | Trait.LINEAR | Trait.CONVERTS,
)
without_rule(np.ndarray.item, traits=Trait.DENSE | Trait.CONVERTS)
without_rule(np.ndarray.astype, traits=Trait.DENSE, batch=batching.unchanged)


@method("copy")
def copy(a: Any, *args: Any, **kwargs: Any) -> Any:
    return np.ndarray.copy(a, *args, **kwargs) if isinstance(a, np.ndarray) else a


def finite(a: Any) -> Any:
    a = np.asarray(a)
    if not np.all(np.isfinite(a)):
        raise ValueError
    return a


@composite(np.asarray_chkfinite, kernel=finite)
def asarray_chkfinite(a: Any, dtype: Any = None, order: Any = None) -> Any:
    """Not linear: the check applies to the values, and must not apply to their tangents."""
    result = np.asarray(a, dtype, order)
    if not np.all(np.isfinite(result)):
        raise ValueError("array must not contain infs or NaNs")
    return result


def check_cast(source: Any, target: Any, casting: Any) -> None:
    if casting != "unsafe" and not np.can_cast(source, target, casting):
        raise TypeError(
            f"Cannot cast array data from {source!r} to {target!r} according to the rule {casting!r}"
        )


@method("astype")
def converted(
    a: Any, dtype: Any, order: Any = "K", casting: Any = "unsafe", subok: Any = True, copy: Any = True
) -> Any:
    if casting != "unsafe" and casting != "same_value":
        check_cast(a.dtype, np.dtype(dtype), casting)
    dtype = float if dtype is None else dtype
    result = np.array(a, dtype, order=order) if copy else np.asarray(a, dtype, order)
    if casting == "same_value" and not np.all((result == a) | np.isnan(a)):
        raise ValueError("could not cast 'same_value'")
    return result if isinstance(a, np.ndarray) else result[()]


@composite(np.astype)
def astype(x: Any, dtype: Any, /, *, copy: Any = True) -> Any:
    return converted(x, dtype, copy=copy)


@method("view")
def view(a: Any, dtype: Any = np.ndarray) -> Any:
    if isinstance(a, np.generic) and isinstance(dtype, type) and issubclass(dtype, np.ndarray):
        return a
    if dtype is not np.ndarray and np.dtype(dtype) != a.dtype:
        decline("`view` reads an array as another type")
        refuse(
            "`view` reads a differentiated array as another type",
            "convert it with `astype`, or use `.real` and `.imag`.",
        )
    return a[...] if isinstance(a, np.ndarray) else a


@method("__array__")
def as_array(a: Any, dtype: Any = None, /, *, copy: Any = None) -> Any:
    return np.asarray(a, dtype, copy=copy)


@method("__array_namespace__")
def namespace(a: Any, /, *, api_version: Any = None) -> Any:
    return np


@method("item")
def item(a: Any, *index: Any) -> Any:
    if len(index) == 0:
        value = np.reshape(a, ())[()]
    elif len(index) == 1 and not isinstance(index[0], tuple):
        value = np.ravel(a)[index[0]]
    else:
        value = a[index[0] if len(index) == 1 else index]
    return to_python(value)


def to_python(value: Any) -> Any:
    if isinstance(value, np.complexfloating):
        return complex(value)
    return (
        float(value) if isinstance(value, np.floating) else bool(value) if value.dtype == bool else int(value)
    )


@method("tolist")
def tolist(a: Any) -> Any:
    return to_python(a[()]) if np.ndim(a) == 0 else [tolist(row) for row in a]


@composite(np.full, traits=Trait.STATIC_SHAPE | Trait.DENSE, type=type_rules.filled)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Any:
    return np.array(np.broadcast_to(fill_value, shape), dtype, order=order)


@composite(np.full_like)
def full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: Any = "K", subok: Any = True, shape: Any = None
) -> Any:
    result = np.empty_like(a, dtype, order, subok, shape)
    result[...] = fill_value
    return result


def one_item(item: Any, dtype: Any) -> Any:
    """An array of another class is asked for its float, as it is in a list."""
    return np.array(item, dtype) if isinstance(item, (float, int, np.generic)) else np.array([item], dtype)[0]


@composite(np.fromiter, writes=True)
def fromiter(iter: Any, dtype: Any, count: Any = -1) -> Any:
    # Each item is read as it comes, since an iterator may hand out one buffer again and again.
    base = np.dtype(dtype).base
    items = [one_item(item, base) for item in (iter if count < 0 else itertools.islice(iter, count))]
    if len(items) < count:
        raise ValueError(f"iterator too short: Expected {count} but iterator had only {len(items)} items.")
    return np.reshape(np.array(items, base), (len(items), *np.dtype(dtype).shape))


@composite(np.fromfunction, writes=True)
def fromfunction(function: Any, shape: Any, *, dtype: Any = float, like: Any = None, **kwargs: Any) -> Any:
    if like is not None:
        refuse("`fromfunction` is given `like`", "leave it out.")
    return function(*np.indices(shape, dtype), **kwargs)


def common_type(*values: Any) -> Any:
    """`np.result_type`, which also takes lists. Python's numbers stay weak."""
    return np.result_type(*[np.asarray(x) if isinstance(x, (list, tuple, range)) else x for x in values])


# Ranges. Element k of an `arange` is start + k * step; the stop decides only how many there are.


def counter(ans: Any) -> Any:
    return np.arange(np.size(ans), dtype=np.result_type(ans))


def arange_in_kernel(first: Any, second: Any = None, step: Any = 1) -> Any:
    """Of floats. NumPy repeats the difference between the first two, which need not be the step."""
    start, stop = (0, first) if second is None else (first, second)
    if any([np.result_type(x, 1.0) != np.float64 for x in (start, stop, step)]):
        decline("the length is computed in single precision")
    ratio = (stop - start) / step
    if ratio == 0 and stop != start:
        raise ValueError
    return start + np.arange(math.ceil(ratio)) * float((start + step) - start)


primitive(
    np.arange,
    [
        lambda d, ans, first, /, stop=None, step=1, *, dtype=None: 0.0 if stop is None else np.sum(d),
        lambda d, ans, first, /, stop=None, step=1, *, dtype=None: 0.0,
        lambda d, ans, first, /, stop=None, step=1, *, dtype=None: np.sum(times(d, counter(d))),
    ],
    [
        lambda t, ans, first, /, stop=None, step=1, *, dtype=None: np.full_like(
            ans, 0 if stop is None else t
        ),
        lambda t, ans, first, /, stop=None, step=1, *, dtype=None: np.zeros_like(ans),
        lambda t, ans, first, /, stop=None, step=1, *, dtype=None: times(t, counter(ans)),
    ],
    tie=None,
    traits=Trait.STATIC_TYPE | Trait.FRESH | Trait.DENSE,
    kernel=arange_in_kernel,
)


@composite(np.linspace, traits=Trait.TAKES_INTEGERS)
def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: Any = True,
    retstep: Any = False,
    dtype: Any = None,
    axis: Any = 0,
) -> Any:
    if num < 0:
        raise ValueError(f"Number of samples, {num}, must be non-negative.")
    working = common_type(start, stop, 1.0)
    start, stop = np.asarray(start, working), np.asarray(stop, working)
    intervals = int(num - 1 if endpoint else num)
    step = (stop - start) / max(intervals, 1)
    result = np.reshape(np.arange(num, dtype=working), (num,) + (1,) * np.ndim(step)) * step + start
    if endpoint and num > 1:
        result[-1] = stop  # exactly, whatever the rounding
    if axis != 0:
        result = np.moveaxis(result, 0, axis)
    if dtype is not None:
        result = np.asarray(np.floor(result) if np.issubdtype(dtype, np.integer) else result, dtype)
    return (result, step if intervals > 0 else np.nan) if retstep else result


@composite(np.logspace)
def logspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: Any = True,
    base: Any = 10.0,
    dtype: Any = None,
    axis: Any = 0,
) -> Any:
    if np.ndim(base) > 0:
        rank = max(np.ndim(start), np.ndim(stop), np.ndim(base))
        start, stop = np.array(start, ndmin=rank), np.array(stop, ndmin=rank)
        base = np.expand_dims(np.array(base, ndmin=rank), axis)
    result = np.power(base, np.linspace(start, stop, num, endpoint, axis=axis))
    return result if dtype is None else np.asarray(result, dtype)


@composite(np.geomspace)
def geomspace(
    start: Any, stop: Any, num: Any = 50, endpoint: Any = True, dtype: Any = None, axis: Any = 0
) -> Any:
    working = np.result_type(np.asarray(start), np.asarray(stop), 1.0, np.dtype(dtype))
    start, stop = np.asarray(start, working), np.asarray(stop, working)
    if np.any(start == 0) or np.any(stop == 0):
        raise ValueError("Geometric sequence cannot include zero")
    sign = np.sign(start)
    result = sign * np.logspace(np.log10(start / sign), np.log10(stop / sign), num, endpoint)
    if num > 0:
        result[0] = start
    if endpoint and num > 1:
        result[-1] = stop
    return np.asarray(result if axis == 0 else np.moveaxis(result, 0, axis), dtype)


@composite(np.meshgrid, traits=Trait.TAKES_INTEGERS)
def meshgrid(*xi: Any, copy: Any = True, sparse: Any = False, indexing: Any = "xy") -> Any:
    if indexing != "xy" and indexing != "ij":
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    rank = len(xi)
    axes = [1 - k if indexing == "xy" and rank > 1 and k < 2 else k for k in range(rank)]
    lines = [np.reshape(x, (1,) * axis + (-1,) + (1,) * (rank - 1 - axis)) for x, axis in zip(xi, axes)]
    grids = lines if sparse else np.broadcast_arrays(*lines)
    return tuple([np.ndarray.copy(grid) for grid in grids]) if copy else grids


def vander_slopes(ans: Any, increasing: Any) -> Any:
    """k * x**(k - 1), read from the neighbouring column."""
    k = np.arange(np.shape(ans)[1])
    rising = ans if increasing else ans[:, ::-1]
    slopes = k * rising[:, np.maximum(k - 1, 0)]
    return slopes if increasing else slopes[:, ::-1]


primitive(
    np.vander,
    [lambda d, ans, x, N=None, increasing=False: np.sum(times(d, vander_slopes(ans, increasing)), 1)],
    [lambda t, ans, x, N=None, increasing=False: times(t[:, None], vander_slopes(ans, increasing))],
    tie=None,
    traits=Trait.PLAIN,
)
