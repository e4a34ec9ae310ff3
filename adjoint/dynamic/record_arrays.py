"""Structured arrays. A field of floats is a view of the records' buffer, so it has a derivative as any view does.

Whatever copies whole records is done field by field.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adjoint.dynamic.calls import Calls, describe
from adjoint.frontend.callees import Callee, Kwargs

BY_FIELD = "take its fields one at a time, as `x['name']`."


def has_fields(x: object) -> bool:
    return isinstance(x, (np.ndarray, np.void)) and x.dtype.names is not None


def among(x: object) -> bool:
    """Whether it is records, or a list that begins with them."""
    if type(x) in (list, tuple):
        return any(map(among, x[:3]))  # type: ignore[index]
    return has_fields(x)


def _in_field(index: object, records: np.ndarray, name: str) -> tuple[object, ...]:
    """A field may have further axes, which an ellipsis must not count."""
    return *(index if type(index) is tuple else [index]), *[slice(None)] * records.dtype[name].ndim


def _filled(calls: Calls, result: Any, source: object, field: Callable[[int], object]) -> Any:
    """NumPy has made these records. Unless they are a view of `source`, each field is written again."""
    root, array = calls.store.root, np.asarray(result)
    if not (has_fields(source) and root(array) is root(np.asarray(source))):
        for k, name in enumerate(array.dtype.names or ()):
            calls.apply(operator.setitem, array[name], ..., field(k))
    return result


def _field(value: Any, k: int) -> Any:
    """What NumPy assigns to field k. It matches fields by position, and takes a tuple for one record."""
    if has_fields(value):
        return np.asarray(value)[value.dtype.names[k]]
    if isinstance(value, list):
        return [_field(item, k) for item in value]
    return value[k] if isinstance(value, tuple) else value


def get_item(calls: Calls, x: Any, index: Any) -> Any:
    array = np.asarray(x)  # that of one record is a view
    if isinstance(x, np.void) and isinstance(index, (str, int, np.integer)):
        name = index if isinstance(index, str) else x.dtype.names[index]  # type: ignore[index]
        return calls.apply(operator.getitem, array[name], ())
    if not has_fields(result := x[index]):
        return result
    names = result.dtype.names

    def field(k: int) -> object:
        return calls.apply(operator.getitem, array[names[k]], _in_field(index, array, names[k]))

    return _filled(calls, result, x, field)


def set_item(calls: Calls, x: Any, index: Any, value: object) -> None:
    array = np.asarray(x)
    if isinstance(x, np.void):
        if x.base is None:
            calls.refuse("a differentiated value is written into a record that has no array", BY_FIELD)
        index = x.dtype.names[index] if isinstance(index, (int, np.integer)) else index  # type: ignore[index]
    if isinstance(index, str) or (isinstance(index, list) and any(isinstance(k, str) for k in index)):
        return calls.apply(operator.setitem, array[index], ..., value)
    np.empty_like(array)[index] = value  # raises NumPy's own error
    names = array.dtype.names or ()
    parts = [calls.apply(np.array, _field(value, k), array.dtype[k].base) for k in range(len(names))]
    for name, part in zip(names, parts):
        if (
            array.dtype[name].ndim
            and np.ndim(part)
            and not isinstance(value, (tuple, list))
            and not has_fields(value)
        ):
            calls.refuse("an array is assigned to records that have a field of several numbers", BY_FIELD)
        calls.apply(operator.setitem, array[name], _in_field(index, array, name), part)


def move(calls: Calls, f: Callee, args: Sequence[Any], kwargs: Kwargs) -> Any:
    """Records have no arithmetic, so f can only move them."""
    source, result = args[0], f(*args, **kwargs)
    if not has_fields(result):
        calls.refuse(f"{describe(f)} turns differentiated records into numbers", BY_FIELD)
    if has_fields(source) and np.may_share_memory(result, source):
        return result
    if f in (np.array, np.asarray, np.asanyarray):
        set_item(calls, result, ..., source)
        return result
    parts: list[np.ndarray] = []

    def positions(x: Any) -> Any:
        if type(x) in (list, tuple):
            return type(x)(map(positions, x))
        if not has_fields(x):
            return x
        start = 1 + sum(part.size for part in parts)
        parts.append(np.asarray(x))
        return np.arange(start, start + x.size).reshape(x.shape)

    # The same call on the records' positions says where each one has gone.
    moved = np.asarray(f(*positions(args), **kwargs))
    if moved.dtype.kind != "i" or not moved.all() or any(x.dtype != result.dtype for x in parts):
        calls.refuse(f"{describe(f)} has no derivative rule for these records", BY_FIELD)

    def field(k: int) -> object:
        shape = -1, *result.dtype[k].shape
        rows = [calls.apply(np.reshape, _field(x, k), shape) for x in parts]
        return calls.apply(operator.getitem, calls.apply(np.concatenate, rows), moved - 1)

    return _filled(calls, result, None, field)


def in_order(calls: Calls, a: Any, axis: Any = -1, *args: Any, **kwargs: Any) -> Any:
    """`np.sort`."""
    return calls.apply(np.take_along_axis, a, np.argsort(a, axis, *args, **kwargs), axis)


def _kinds(dtype: Any) -> set[tuple[np.dtype, int]]:
    """The types in it, each with its offset modulo its size."""
    if dtype.fields is None:
        return {(dtype.base, 0)}
    found = [
        (kind, at + offset) for part, at, *_ in dtype.fields.values() for kind, offset in _kinds(part.base)
    ]
    return {(kind, offset % kind.itemsize) for kind, offset in found}


def is_same_numbers(a: np.dtype, b: np.dtype) -> bool:
    """Whether a view as one dtype has the very numbers of the other."""
    return a == b or (len(kinds := _kinds(a)) == 1 and kinds == _kinds(b) and bool(a.names or b.names))


def method(calls: Calls, name: str, x: Any, args: Sequence[Any], kwargs: Kwargs) -> Any:
    """Or `NotImplemented`, if the method's definition for any array serves."""
    array, is_one = np.asarray(x), isinstance(x, np.void) or not x.ndim
    if name in ("tolist", "item") and is_one and not args:
        fields = [array[field] for field in array.dtype.names or ()]
        return tuple(part if part.ndim else calls.apply(np.ndarray.item, part) for part in fields)
    if name == "item":
        place: Any = args[0] if len(args) == 1 else args
        place = place if type(place) is tuple else np.unravel_index(range(array.size)[place], array.shape)
        return method(calls, name, array[place], (), {})
    if name in ("fill", "sort"):
        return set_item(calls, x, ..., args[0] if name == "fill" else in_order(calls, x, *args, **kwargs))
    if name == "tolist":
        return [method(calls, name, row, (), {}) for row in array]
    if name == "copy" and isinstance(x, np.void):
        return calls.apply(np.array, array)[()]
    if name in ("getfield", "setfield") and not kwargs:
        place = args[name == "setfield" :]
        for field, layout in (array.dtype.fields or {}).items():
            if layout[:2] == tuple(place[:2]):
                return get_item(calls, x, field) if name == "getfield" else set_item(calls, x, field, args[0])
    return NotImplemented
