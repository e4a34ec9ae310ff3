"""Functions that apply another function. It is called as often, and in the same order, as NumPy calls it."""

from typing import Any

import numpy as np

from adjoint.errors import refuse
from adjoint.ops.registry import composite


@composite(np.apply_along_axis, writes=True)
def apply_along_axis(func1d: Any, axis: Any, arr: Any, *args: Any, **kwargs: Any) -> Any:
    lines = np.moveaxis(np.asarray(arr), axis, -1)
    outer = np.shape(lines)[:-1]
    if 0 in outer:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    indices = list(np.ndindex(outer))
    first = np.asarray(func1d(lines[indices[0]], *args, **kwargs))
    result = np.zeros(outer + np.shape(first), first.dtype)
    result[indices[0]] = first
    for index in indices[1:]:
        result[index] = func1d(lines[index], *args, **kwargs)
    axes, place = tuple(range(np.ndim(result))), axis % np.ndim(lines)
    return np.transpose(result, axes[:place] + axes[len(outer) :] + axes[place : len(outer)])


@composite(np.apply_over_axes, writes=True)
def apply_over_axes(func: Any, a: Any, axes: Any) -> Any:
    rank = np.ndim(a)
    for given in (axes,) if np.ndim(axes) == 0 else axes:
        axis = given + rank if given < 0 else given
        a = func(a, axis)
        if np.ndim(a) == rank - 1:
            a = np.expand_dims(a, axis)
        if np.ndim(a) != rank:
            raise ValueError("function is not returning an array of the correct shape")
    return a


@composite(np.piecewise, writes=True)
def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Any:
    x = np.asarray(x)
    is_single = np.isscalar(condlist) or (np.ndim(x) > 0 and not isinstance(condlist[0], (list, np.ndarray)))
    conditions = list(np.asarray([condlist] if is_single else condlist, bool))
    if len(funclist) == len(conditions) + 1:
        conditions.append(~np.any(conditions, 0))
    if len(funclist) != len(conditions):
        count = len(conditions)
        raise ValueError(f"with {count} condition(s), either {count} or {count + 1} functions are expected")
    result = np.zeros_like(x)
    for condition, piece in zip(conditions, funclist):
        if not callable(piece):
            result[condition] = piece
        elif np.any(condition):
            result[condition] = piece(x[condition], *args, **kw)
    return result


def outputs(result: Any) -> Any:
    return result if isinstance(result, tuple) else (result,)


def items_of(a: np.ndarray, shape: tuple[int, ...]) -> list[object]:
    """It may hold objects, such as the `self` of a vectorised method."""
    if a.dtype != object:
        return np.ravel(np.broadcast_to(a, shape)).tolist()
    items = np.ravel(a).tolist()
    return [items[k] for k in np.broadcast_to(np.arange(a.size).reshape(a.shape), shape).flat]


def map_elements(function: Any, arrays: Any, otypes: Any, cache: Any) -> Any:
    """The function sees Python's numbers, except in a trial call that finds the types of its results."""
    shape = np.broadcast_shapes(*[np.shape(a) for a in arrays])
    rows = list(zip(*[items_of(a, shape) for a in arrays]))
    results = []
    if otypes is None:
        if not rows:
            raise ValueError("cannot call `vectorize` on size 0 inputs unless `otypes` is set")
        trial = outputs(function(*[np.ravel(a)[0] for a in arrays]))
        otypes = [np.asarray(value).dtype for value in trial]
        results = [trial] if cache else []
    results += [outputs(function(*row)) for row in rows[len(results) :]]
    return [np.reshape(np.array([row[k] for row in results], otypes[k]), shape) for k in range(len(otypes))]


def map_cores(function: Any, arrays: Any, otypes: Any, signature: str) -> Any:
    cores = signature.replace(" ", "").split("->")[0][1:-1].split("),(")
    if len(cores) != len(arrays):
        raise TypeError(f"wrong number of positional arguments: expected {len(cores)}, got {len(arrays)}")
    loops = [np.ndim(a) - (core.count(",") + 1 if core else 0) for a, core in zip(arrays, cores)]
    if min(loops) < 0:
        raise ValueError("an argument does not have enough dimensions for all core dimensions")
    shape = np.broadcast_shapes(*[np.shape(a)[:k] for a, k in zip(arrays, loops)])
    if 0 in shape:
        refuse("a `vectorize` with a signature is given an empty batch", "handle the empty case separately.")
    arrays = [np.broadcast_to(a, shape + np.shape(a)[k:]) for a, k in zip(arrays, loops)]
    results: list[Any] = []
    for index in np.ndindex(shape):
        values = outputs(function(*[a[index] for a in arrays]))
        if not results:
            dtypes = otypes or [np.asarray(value).dtype for value in values]
            results = [np.zeros(shape + np.shape(value), dtype) for value, dtype in zip(values, dtypes)]
        for result, value in zip(results, values):
            result[index] = value
    return results


@composite(np.vectorize.__call__, writes=True)
def call_vectorized(self: Any, *args: Any, **kwargs: Any) -> Any:
    if not callable(self.pyfunc):
        self.__init__(
            *args, self.otypes, getattr(self, "_doc", None), self.excluded, self.cache, self.signature
        )
        return self  # it was made with options only, and now decorates a function
    given = dict(enumerate(args)) | kwargs
    keys = [key for key in given if key not in self.excluded]

    def function(*values: Any) -> Any:
        merged = given | dict(zip(keys, values))
        return self.pyfunc(*[merged[k] for k in range(len(args))], **{name: merged[name] for name in kwargs})

    if not keys:
        return function()
    arrays = [np.asarray(given[key]) for key in keys]
    if self.signature is None:
        results = map_elements(function, arrays, self.otypes, self.cache)
    else:
        results = map_cores(function, arrays, self.otypes, self.signature)
    return results[0] if len(results) == 1 else tuple(results)
