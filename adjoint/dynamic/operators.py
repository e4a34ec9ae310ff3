"""Operators and subscripts: Python's own protocol, with each step of it followed."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from adjoint.dynamic import object_arrays, overrides, record_arrays
from adjoint.dynamic.calls import Calls, handles
from adjoint.dynamic.containers import entries, look_up
from adjoint.dynamic.foreign import for_table, foreign_among, is_foreign, is_overridden
from adjoint.dynamic.plain_calls import format_text, opaque
from adjoint.dynamic.record_arrays import has_fields
from adjoint.dynamic.rule_calls import check_operand
from adjoint.dynamic.subclasses import as_assigned
from adjoint.dynamic.ties.replay import changing
from adjoint.frontend.callees import Callee, class_attribute, python_method
from adjoint.frontend.data_model import MIRRORED, is_taken_as_array, operator_methods
from adjoint.ir.ops import IN_PLACE
from adjoint.ops import effects
from adjoint.ops.registry import rule_for
from adjoint.runtime.subclasses import is_subclassed, plain
from adjoint.runtime.trees import INTEGERS, NUMBERS

CONVERSIONS = {
    abs: "__abs__", operator.abs: "__abs__", operator.neg: "__neg__", operator.pos: "__pos__",
    operator.invert: "__invert__", float: "__float__", complex: "__complex__", round: "__round__",
}  # fmt: skip


def is_plain_number(cls: type) -> bool:
    return issubclass(cls, NUMBERS) and cls.__module__ in ("builtins", "numpy") and not is_foreign(cls)


def numeric(calls: Calls, f: Callee, *args: object, **kwargs: object) -> Any:
    rule = rule_for(f)
    assert rule is not None
    return calls.by_rule(rule, f, args, kwargs)


def defers_to(array: object, other: object) -> bool:
    """Whether NumPy leaves `array * other` to the other operand."""
    if not isinstance(array, np.ndarray) or getattr(type(other), "__array_ufunc__", False) is None:
        return True
    return getattr(other, "__array_priority__", 0) > 0


@handles(*IN_PLACE.values(), *(getattr(operator, name) for name in MIRRORED))
def binary(calls: Calls, op: Callee, a: Any, b: Any) -> Any:
    if is_plain_number(type(a)) and is_plain_number(type(b)):
        return numeric(calls, op, a, b)
    if isinstance(a, (str, bytes)):
        if op in (operator.eq, operator.ne) and type(b) is type(a) and a is not b and a == b:
            if calls.store.is_active(a) or calls.store.is_active(b):  # the texts of two equal numbers
                calls.hearing.found(True)
        return format_text(calls, op, (a, b), {})
    name = op.__name__.rstrip("_")
    if name in MIRRORED and not calls.store.may_reach(a, b):
        return calls.run(op, a, b)
    if is_overridden(a, b):
        return overrides.operate(calls, name, a, b)
    if name in MIRRORED and type(a) is type(b) and type(a) in (tuple, list):
        return compare_sequences(calls, op, a, b)
    methods = calls.about_classes(operator_methods, op, type(a), type(b))
    if isinstance(a, np.generic) and any(m.is_reflected for m in methods) and is_taken_as_array(type(b)):
        method = python_method(type(b), "__array__")
        return binary(
            calls, op, a, calls.apply(method, b) if method else calls.apply(np.array, [*calls.iterate(b)])
        )
    attempts = [m for m in methods if not m.is_reflected or defers_to(a, b)]
    for _, function, is_reflected in attempts:
        if name in MIRRORED and function.__code__.co_filename == "<string>":  # a dataclass's, of its fields
            break
        if (result := calls.apply(function, *((b, a) if is_reflected else (a, b)))) is not NotImplemented:
            return result
    else:
        if attempts and name not in MIRRORED and not isinstance(b, (np.ndarray, np.generic)):
            raise TypeError(
                f"unsupported operand type(s) for {name}: {type(a).__name__!r} and {type(b).__name__!r}"
            )
    repeats = any(isinstance(x, (int, np.integer)) for x in (a, b))
    are_numbers = isinstance(a, NUMBERS) and isinstance(b, NUMBERS)
    if are_numbers or (any(isinstance(x, (np.ndarray, np.generic)) for x in (a, b)) and not repeats):
        return numeric(calls, op, a, b)
    if name in MIRRORED or all(isinstance(x, (*effects.CONTAINERS, *NUMBERS, type(None))) for x in (a, b)):
        result = op(a, b)
        if (
            op in (operator.eq, operator.ne)
            and result is (op is operator.eq)
            and a is not b
            and calls.store.reaches(a, b)
        ):
            calls.hearing.found(True)  # as of two dicts or dataclasses
        return result
    return opaque(calls, op, (a, b), {})


def compare_sequences(calls: Calls, op: Callee, a: Sequence[object], b: Sequence[object]) -> Any:
    is_equality = op in (operator.eq, operator.ne)
    for x, y in zip(a, b) if len(a) == len(b) or not is_equality else ():
        if x is not y and not calls.apply(operator.eq, x, y):
            return op is operator.ne if is_equality else calls.apply(op, x, y)
    return op(len(a), len(b))


@handles(*IN_PLACE)
def in_place(calls: Calls, op: Callee, a: object, b: object) -> Any:
    if is_overridden(a, b) and (not isinstance(a, list) or isinstance(b, np.ndarray)):
        return overrides.operate(calls, op.__name__, a, b)
    if isinstance(a, np.ndarray):
        changing(a)
        if not calls.store.reaches(a, b):
            calls.store.invalidate_copies(a)
            return calls.run(op, a, b)
        tables = for_table(b) if is_foreign(type(b)) else None
        result = binary(calls, IN_PLACE[op], a, tables.as_array(calls, b) if tables else b)
        if np.shape(result) != a.shape or not np.can_cast(np.result_type(result), a.dtype, "same_kind"):
            op(a.copy(), b)  # raises NumPy's own error
        set_item(calls, operator.setitem, a, ..., result)
        return tables.updated(calls, op, a, b) if tables else a
    name = f"__{op.__name__}__"
    if (method := python_method(type(a), name)) is not None:
        if (result := calls.apply(method, a, b)) is not NotImplemented:
            return result
    elif isinstance(a, list) and op is operator.iadd and isinstance(b, (np.ndarray, np.generic)):
        pass  # Python tries the array's addition first
    elif hasattr(type(a), name):
        if isinstance(a, effects.CONTAINERS):
            changing(a)
            if isinstance(a, dict):
                return op(a, entries(calls, b, type(a)))
            return op(a, calls.iterable(b) if op is operator.iadd else b)
        return opaque(calls, op, (a, b), {})
    return binary(calls, IN_PLACE[op], a, b)


@handles(*CONVERSIONS)
def unary(calls: Calls, f: Callee, *args: object, **kwargs: object) -> Any:
    if args and (method := python_method(type(args[0]), CONVERSIONS[f])) is not None:
        return calls.apply(method, *args, **kwargs)
    return numeric(calls, f, *args, **kwargs)


def through_flat(flat: np.flatiter, index: Any) -> tuple[np.ndarray, Any]:
    flat[index]  # which checks the index, and sends the iterator back to its start
    array = flat.base if flat.base.ndim else plain(flat.base)[None]
    positions = index % array.size if type(index) in INTEGERS else np.arange(array.size)[index]
    return array, np.unravel_index(positions, array.shape)


@handles(operator.getitem)
def get_item(calls: Calls, op: Callee, x: Any, index: object) -> Any:
    if type(x) is np.flatiter:
        return calls.apply(np.ndarray.__getitem__, *through_flat(x, index))
    if is_subclassed(x):
        return calls.apply(class_attribute(type(x), "__getitem__"), x, index)
    if has_fields(x) and calls.store.reaches(x):
        return record_arrays.get_item(calls, x, index)
    if isinstance(x, (np.ndarray, np.generic)):
        result = calls.run(op, x, index)
        store = calls.store
        if store.is_active(x) and result is not x:
            if not isinstance(x, np.ndarray):
                return get_item(calls, op, calls.apply(np.asarray, x), index)
            if not (isinstance(result, np.ndarray) and store.root(result) is store.root(x)):
                calls.gathered(result, x, index)
        return result
    if (rule := rule_for(type(x).__dict__.get("__getitem__", op))) is not None:
        return calls.by_rule(rule, type(x).__getitem__, (x, index), {})
    if (method := python_method(type(x), "__getitem__")) is not None:
        return calls.apply(method, x, index)
    if isinstance(x, dict):
        look_up(calls, x, index)
        if isinstance(x, defaultdict) and index not in x:
            changing(x)
    if isinstance(x, dict) and (method := python_method(type(x), "__missing__")) and index not in x:
        return calls.apply(method, x, index)
    if isinstance(x, (str, bytes)):
        return format_text(calls, op, (x, index), {})
    return op(x, index) if isinstance(x, effects.CONTAINERS) else opaque(calls, op, (x, index), {})


@handles(operator.setitem)
def set_item(calls: Calls, op: Callee, x: object, index: Any, value: Any) -> None:
    store = calls.store
    if type(x) is np.flatiter:
        x, index = through_flat(x, index)
        x = plain(x)
        if np.ndim(value) and np.shape(value) != np.shape(index[0]):
            value = calls.apply(np.resize, value, np.shape(index[0]))
    if is_subclassed(x):
        calls.apply(class_attribute(type(x), "__setitem__"), x, index, value)
    elif has_fields(x) and calls.varies(x, value):
        record_arrays.set_item(calls, x, index, value)
    elif isinstance(x, np.ndarray):
        changing(x)
        if x.dtype.kind == "O" and calls.varies(value):
            return object_arrays.set_item(calls, op, x, index, value)
        if x.dtype.kind in "biuO" or not store.reaches(x, value):
            store.invalidate_copies(x)
            calls.run(op, x, index, value)
            return
        if foreign_among([value]) is not None:
            tables = for_table(value)
            value = tables.as_array(calls, value) if tables else as_assigned(calls, x, index, value)
        if object_arrays.is_object(value):
            value = object_arrays.as_numbers(calls, value, x.dtype)
        check_operand(calls, op, x)
        check_operand(calls, op, value)
        store.before_write(x)
        calls.run(op, x, index, value)
        calls.assigned(x, index, value)
        if x.dtype == np.float64:
            calls.written[id(x)] = x
    elif (method := python_method(type(x), "__setitem__")) is not None:
        calls.apply(method, x, index, value)
    elif isinstance(x, effects.CONTAINERS):
        changing(x)
        x[index] = calls.iterable(value) if isinstance(index, slice) else value
    elif not hasattr(type(x), "__setitem__"):
        op(x, index, value)  # raises Python's own error
    else:
        opaque(calls, op, (x, index, value), {})
