"""Attributes and instances: Python's own protocol, with each step of it followed."""

from __future__ import annotations

import copy
import functools
import operator
import types
from typing import Any

import numpy as np

from adjoint.dispatch.calls import NUMBERS, Calls, handles, handles_instances
from adjoint.frontend import records
from adjoint.frontend.callees import ABSENT, class_attribute, is_library, python_method
from adjoint.rules.registry import ATTRIBUTES

# The attributes of an array that say nothing of its values, or whose uses are followed.
HARMLESS_ATTRIBUTES = {"itemsize", "nbytes", "strides", "flags", "flat", "device", "__class__"}


@handles(getattr)
def get_attribute(calls: Calls, f: Any, x: Any, name: str, *default: Any) -> Any:
    if not default:
        return _get(calls, x, name)
    try:
        with calls.catches():
            return _get(calls, x, name)
    except AttributeError:
        return default[0]


def _get(calls: Calls, x: Any, name: str) -> Any:
    cls = type(x)
    if issubclass(cls, NUMBERS) and cls.__module__ in ("numpy", "builtins"):
        return _get_of_number(calls, x, name)
    if issubclass(cls, (type, types.ModuleType)):
        return getattr(x, name)
    if cls is super:
        found = class_attribute(x.__self_class__, name, after=x.__thisclass__)
        return calls.apply(found.fget, x.__self__) if isinstance(found, property) else getattr(x, name)
    if (method := python_method(cls, "__getattribute__")) is not None:
        return calls.apply(method, x, name)
    found = class_attribute(cls, name)
    if isinstance(found, property):
        return calls.apply(found.fget, x)
    if name not in getattr(x, "__dict__", ()) or hasattr(type(found), "__set__"):
        if isinstance(found, functools.cached_property):
            value = vars(x)[name] = calls.apply(found.func, x)
            return value
        if (method := python_method(type(found), "__get__")) is not None:
            return calls.apply(method, found, x, cls)
        if found is ABSENT and (method := python_method(cls, "__getattr__")) is not None:
            return calls.apply(method, x, name)
    return getattr(x, name)


def _get_of_number(calls: Calls, x: Any, name: str) -> Any:
    if not calls.store.is_active(x):
        return calls.run(getattr, x, name)
    value = getattr(x, name)
    if name in ATTRIBUTES:
        return calls.apply(ATTRIBUTES[name], x)
    if not callable(value) and name not in HARMLESS_ATTRIBUTES:
        calls.refuse(f"the attribute `{name}` of a differentiated value has no derivative rule")
    return value


@handles(setattr)
def set_attribute(calls: Calls, f: Any, x: Any, name: str, value: Any) -> None:
    cls = type(x)
    found, method = class_attribute(cls, name), python_method(cls, "__setattr__")
    if isinstance(x, np.ndarray) and name in ("real", "imag", "flat"):
        calls.apply(operator.setitem, getattr(x, name), slice(None) if name == "flat" else ..., value)
    elif method is not None and not records.is_generated(method):
        calls.apply(method, x, name, value)
    elif isinstance(found, property) and found.fset is not None:
        calls.apply(found.fset, x, value)
    elif (method := python_method(type(found), "__set__")) is not None:
        calls.apply(method, found, x, value)
    elif isinstance(found, types.GetSetDescriptorType) and not name.startswith("__"):
        calls.opaque(setattr, (x, name, value), {})
    else:
        setattr(x, name, value)


@handles_instances(type)
def construct(calls: Calls, cls: Any, /, *args: Any, **kwargs: Any) -> Any:
    if records.is_named_tuple(cls):
        return cls(*args, **kwargs)
    if (method := python_method(type(cls), "__call__")) is not None and not is_library(method.__code__):
        return calls.apply(method, cls, *args, **kwargs)
    new, initialise = cls.__new__, cls.__init__
    if type(new) is types.FunctionType:
        instance = calls.apply(new, cls, *args, **kwargs)
    elif type(initialise) is types.FunctionType or new is object.__new__:
        instance = new(cls) if issubclass(cls, (dict, list)) or new is object.__new__ else None
    elif issubclass(cls, (dict, list, tuple, types.SimpleNamespace)):
        return cls(*map(calls.iterable, args), **kwargs)
    else:
        instance = None
    if instance is None:
        return cls(*args, **kwargs) if issubclass(cls, BaseException) else calls.opaque(cls, args, kwargs)
    if isinstance(instance, cls) and (initialise is not object.__init__ or new is object.__new__):
        calls.apply(type(instance).__init__, instance, *args, **kwargs)
    return instance


@handles(copy.copy)
def shallow_copy(calls: Calls, f: Any, x: Any) -> Any:
    if isinstance(x, NUMBERS):
        return calls.apply(np.copy, x) if isinstance(x, np.ndarray) else x
    method = python_method(type(x), "__copy__")
    return copy.copy(x) if method is None else calls.apply(method, x)


@handles_instances(operator.attrgetter, operator.itemgetter, operator.methodcaller)
def call_getter(calls: Calls, getter: Any, x: Any) -> Any:
    maker, args, *_ = getter.__reduce__()
    if isinstance(getter, operator.methodcaller):
        name, *rest = (*getattr(maker, "args", ()), *args)
        return calls.apply(_get(calls, x, name), *rest, **getattr(maker, "keywords", {}))
    if isinstance(getter, operator.itemgetter):
        found = [calls.apply(operator.getitem, x, key) for key in args]
    else:
        found = [functools.reduce(functools.partial(_get, calls), path.split("."), x) for path in args]
    return found[0] if len(found) == 1 else tuple(found)


@handles_instances(type(functools.cache(len)))
def call_cached(calls: Calls, cached: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A hit would skip the work that has to be differentiated, so such calls get a cache of their own."""
    store = calls.store
    if not store.reaches(cached.__wrapped__, args, kwargs):
        return calls.run(cached, *args, **kwargs)

    def identify(x: Any) -> Any:
        if isinstance(x, tuple):
            return tuple(map(identify, x))
        return (id(x),) if isinstance(x, (float, complex, np.inexact)) or store.reaches(x) else x

    key = id(cached), identify(args), identify(tuple(kwargs.items()))
    if key not in calls.memos:
        calls.memos[key] = calls.apply(cached.__wrapped__, *args, **kwargs), cached, args, kwargs
    return calls.memos[key][0]
