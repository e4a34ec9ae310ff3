"""Attributes and instances: Python's own protocol, with each step of it followed."""

from __future__ import annotations

import abc
import builtins
import copy
import dis
import functools
import itertools
import operator
import types
import weakref
from typing import Any

import numpy as np

from adjoint.dynamic import array_methods, indices, iterators, lazy_keys  # noqa: F401 (`iterators` adds handlers)
from adjoint.dynamic.calls import Calls, handles, handles_instances
from adjoint.dynamic.containers import entries
from adjoint.dynamic.object_arrays import has_objects
from adjoint.dynamic.plain_calls import opaque
from adjoint.dynamic.python_calls import python_function
from adjoint.dynamic.subclasses import as_built_in
from adjoint.dynamic.ties.replay import changing
from adjoint.frontend import records
from adjoint.frontend.callees import Args, Callee, Kwargs, class_attribute, python_method
from adjoint.frontend.data_model import Access, Creation, Via, attribute_read, attribute_write, creation_of
from adjoint.ops.hooks import attribute_hook
from adjoint.ops.registry import ATTRIBUTES
from adjoint.runtime import copying, trees
from adjoint.runtime.sparse import PADDED, STORAGE
from adjoint.runtime.subclasses import PLAIN_ARRAYS, is_subclassed
from adjoint.runtime.trees import NUMBERS

# The attributes of an array that say nothing of its values, or whose uses are followed.
HARMLESS_ATTRIBUTES = {
    "itemsize",
    "nbytes",
    "strides",
    "flags",
    "device",
    "__class__",
    "__array_priority__",
}


@handles(getattr)
def get_attribute(calls: Calls, f: Callee, x: object, name: str, *default: object) -> Any:
    if not default:
        return _get(calls, x, name)
    try:
        with calls.catches():
            return _get(calls, x, name)
    except AttributeError:
        return default[0]


def _get(calls: Calls, x: Any, name: str) -> Any:
    cls = type(x)
    if issubclass(cls, NUMBERS) and cls.__module__ in ("numpy", "builtins") and not is_subclassed(x):
        return _get_of_number(calls, x, name)
    if name in ("real", "imag") and _is_inherited_part(cls, name):
        return _get_of_number(calls, as_built_in(calls, x), name)
    if issubclass(cls, (type, types.ModuleType)):
        return getattr(x, name)
    if cls is super:
        found = class_attribute(x.__self_class__, name, after=x.__thisclass__)
        if array_methods.is_inherited(x.__self__, found):
            return array_methods.attribute(calls, x.__self__, name)
        return calls.apply(found.fget, x.__self__) if isinstance(found, property) else getattr(x, name)
    return _read(calls, calls.about_classes(attribute_read, cls, name), getattr, x, name)


def _is_inherited_part(cls: type, name: str) -> bool:
    return getattr(class_attribute(cls, name), "__objclass__", None) in (float, complex)


def _own_attributes(x: object) -> Any:
    return object.__getattribute__(x, "__dict__") if type(x).__dictoffset__ else ()


@handles(object.__getattribute__)
def get_plainly(calls: Calls, lookup: Callee, x: object, name: str) -> Any:
    return _read(calls, attribute_read(type(x), name, plainly=True), lookup, x, name)


def _read(calls: Calls, access: Access, lookup: Callee, x: object, name: str) -> Any:
    via, found, is_shadowed = access
    if via is Via.OVERRIDE:
        return calls.apply(found, x, name)
    if name in STORAGE and PADDED in _own_attributes(x):
        cause = (
            f"`{name}` is read of a sparse matrix from which SciPy would have dropped differentiated zeros"
        )
        calls.refuse(cause, "build the matrix from `(values, (rows, columns))`, which keeps zeros.")
    if via is Via.PROPERTY:
        return calls.apply(found.fget, x)
    if via is Via.DESCRIPTOR and array_methods.is_inherited(x, found):
        return array_methods.attribute(calls, x, name)
    if via is Via.CACHED_PROPERTY:
        return _get_cached(calls, found, x, name)
    if via is Via.FALLBACK and name not in _own_attributes(x):
        return calls.apply(found, x, name) if hasattr(found, "__get__") else calls.apply(found, name)
    if via is Via.DESCRIPTOR and (method := python_method(type(found), "__get__")) is not None:
        if not (is_shadowed and name in _own_attributes(x)):
            return calls.apply(method, found, x, type(x))
    if via is Via.DESCRIPTOR and (hook := attribute_hook(found)) and calls.varies(x):
        return hook(calls, x, name)
    if indices.is_sealed(calls, x):
        return indices.attribute(calls, x, name, lookup(x, name))
    return lookup(x, name)


def _get_cached(calls: Calls, cached: functools.cached_property[object], x: object, name: str) -> Any:
    """An earlier call may have filled it. It is then computed again, unless that gives another value."""
    own, store, key = vars(x), calls.store, (id(x), name)
    changing(x)
    if name not in own:
        own[name] = calls.apply(cached.func, x)
    elif key not in calls.memos and store.reaches(x, cached.func):
        again = calls.apply(cached.func, x)
        pairs = itertools.zip_longest(trees.leaves(again), trees.leaves(own[name]))
        if all(
            np.array_equal(a, b) for a, b in pairs if trees.is_inexact(a)
        ):  # else it is older than the inputs
            own[name] = again
    calls.memos[key] = x
    return own[name]


def _get_of_number(calls: Calls, x: object, name: str) -> Any:
    if (
        isinstance(x, np.void)
        and name in (x.dtype.names or ())
        and not hasattr(type(x), name)
        and hasattr(x, name)
    ):
        return calls.apply(operator.getitem, x, name)
    if not calls.store.is_active(x):
        return calls.run(getattr, x, name)
    value = getattr(x, name)
    if name == "__array_interface__":
        return array_methods.interface(x)
    if name == "imag" and np.asarray(x).dtype.kind == "f":
        return value
    if name in ATTRIBUTES:
        return calls.apply(ATTRIBUTES[name], x)
    if name == "flat":
        return calls.apply(np.asarray, x).flat  # that of a scalar would be of a copy
    if name == "base":
        return value if isinstance(value, np.ndarray) else None
    if not callable(value) and name not in HARMLESS_ATTRIBUTES:
        calls.refuse(f"the attribute `{name}` of a differentiated value has no derivative rule")
    return value


@handles(setattr)
def set_attribute(calls: Calls, f: Callee, x: object, name: str, value: object) -> None:
    via, method, _ = attribute_write(type(x), name)
    if isinstance(x, type):
        calls.forget_classes()
    is_array = type(x) in PLAIN_ARRAYS
    if isinstance(x, np.record) and name in (x.dtype.names or ()):
        calls.apply(operator.setitem, x, name, value)
    elif is_array and name in ("real", "imag", "flat"):
        calls.apply(operator.setitem, getattr(x, name), slice(None) if name == "flat" else ..., value)
    elif is_array and name == "shape" and has_objects(x):
        f(x, name, value)
    elif is_array and name == "shape" and calls.varies(x):
        array_methods.reshape_in_place(calls, x, value)
    elif is_array and calls.store.is_active(x):
        calls.refuse(
            f"the `{name}` of a differentiated array is assigned", "use `x = x.reshape(...)`, or the like."
        )
    elif via is Via.OVERRIDE and not records.is_generated(method):
        calls.apply(method, x, name, value)
    else:
        set_plainly(calls, setattr, x, name, value)


@handles(object.__setattr__)
def set_plainly(calls: Calls, assign: Callee, x: object, name: str, value: object) -> None:
    via, found, _ = attribute_write(type(x), name, plainly=True)
    if via is Via.PROPERTY:
        calls.apply(found.fset, x, value)
    elif via is Via.DESCRIPTOR and (method := python_method(type(found), "__set__")) is not None:
        calls.apply(method, found, x, value)
    elif array_methods.is_inherited(x, found):
        array_methods.assign(calls, x, found, value)
    elif isinstance(found, types.GetSetDescriptorType) and not name.startswith("__"):
        opaque(calls, assign, (x, name, value), {})
    else:
        changing(x)
        lazy_keys.check(calls, x)
        assign(x, name, value)
        lazy_keys.watch(calls, x)


@handles_instances(type)
def construct(calls: Calls, cls: Any, /, *args: object, **kwargs: object) -> Any:
    if (creation := creation_of(cls)) is Creation.METACLASS:
        return calls.apply(type(cls).__call__, cls, *args, **kwargs)
    return _instantiate(calls, creation, cls, args, kwargs)


@handles(vars(type)["__call__"])
def construct_plainly(calls: Calls, f: Callee, cls: Any, /, *args: object, **kwargs: object) -> Any:
    """As a metaclass's own `__call__` does in the end."""
    return _instantiate(calls, creation_of(cls, past_metaclass=True), cls, args, kwargs)


def _instantiate(calls: Calls, creation: Creation, cls: Any, args: Args, kwargs: Kwargs) -> Any:
    if creation is Creation.NAMED_TUPLE:
        return cls(*args, **kwargs)
    if creation is Creation.CONTAINER:
        read = functools.partial(entries, calls, owner=cls) if issubclass(cls, dict) else calls.iterable
        return cls(*(x if callable(x) else read(x) for x in args), **kwargs)
    if creation is Creation.COMPILED and cls.__new__ in (float.__new__, complex.__new__):
        creation = Creation.NEW
    if creation is Creation.COMPILED:
        return cls(*args, **kwargs) if issubclass(cls, BaseException) else opaque(calls, cls, args, kwargs)
    if creation is Creation.OBJECT and type(cls) in (type, abc.ABCMeta) and python_method(cls, "__init__"):
        calls.initialisers[cls] = records.with_source(cls.__init__, cls)
    if creation is Creation.NEW:
        instance = calls.apply(cls.__new__, cls, *args, **kwargs)
    else:
        instance = cls.__new__(cls, *args) if creation is Creation.EXCEPTION else cls.__new__(cls)
    if isinstance(instance, cls) and (cls.__init__ is not object.__init__ or creation is Creation.OBJECT):
        calls.apply(type(instance).__init__, instance, *args, **kwargs)
    return instance


@handles(float.__new__, complex.__new__)
def make_number(calls: Calls, new: Any, cls: type, /, *args: object) -> Any:
    """An instance of a subclass."""
    number = calls.apply(new.__self__, *args)
    made = calls.run(new, cls, number)
    if made is not number and calls.store.is_active(number):
        calls.gathered(made, calls.apply(np.asarray, number), ())
    return made


@handles(builtins.__build_class__)
def define_class(calls: Calls, f: Callee, body: types.FunctionType, *args: object) -> Any:
    """Its methods are translated when they are called. Its body runs as it is, so must not compute."""
    cells = dict(zip(body.__code__.co_freevars, body.__closure__ or ()))
    read = [
        cells.get(i.argval)
        for i in dis.get_instructions(body)
        if i.opname.startswith("LOAD") and "DEREF" in i.opname
    ]
    if calls.store.reaches(read):
        calls.refuse(
            "the body of a local class reads a differentiated value", "pass the value to `__init__`."
        )
    return f(body, *args)


@handles(weakref.ref)
def refer_weakly(calls: Calls, f: Callee, *args: object) -> Any:
    """With a callback, it would run code at a time that nobody follows."""
    if len(args) != 1:
        return opaque(calls, f, args, {})
    reference = calls.run(f, *args)
    calls.store.weak[id(reference)] = reference
    return reference


@handles_instances(weakref.ref)
def dereference(calls: Calls, reference: Callee) -> Any:
    return reference()


@handles(copy.copy)
def shallow_copy(calls: Calls, f: types.FunctionType, x: object) -> Any:
    if is_subclassed(x):
        return calls.apply(_get(calls, x, "__copy__"))
    if isinstance(x, NUMBERS):
        return calls.apply(np.copy, x) if isinstance(x, np.ndarray) else x
    if copying.has_hooks(type(x)):
        return python_function(calls, f, (x,), {})
    result = copy.copy(x)
    is_compiled = hasattr(type(x), "__setstate__") or indices.is_sealed(calls, x)
    if is_compiled and calls.varies(x) and not calls.varies(result):
        calls.refuse(
            f"compiled code copies a differentiated `{type(x).__name__}`", "build a new one instead."
        )
    return result


@handles_instances(operator.attrgetter, operator.itemgetter, operator.methodcaller)
def call_getter(calls: Calls, getter: Any, x: object) -> Any:
    maker, args, *_ = getter.__reduce__()
    if isinstance(getter, operator.methodcaller):
        name, *rest = list(getattr(maker, "args", [])) + list(args)
        return calls.apply(_get(calls, x, name), *rest, **getattr(maker, "keywords", {}))
    if isinstance(getter, operator.itemgetter):
        found = [calls.apply(operator.getitem, x, key) for key in args]
    else:
        found = [functools.reduce(functools.partial(_get, calls), path.split("."), x) for path in args]
    return found[0] if len(found) == 1 else tuple(found)


@handles_instances(type(functools.cache(len)))
def call_cached(
    calls: Calls, cached: functools._lru_cache_wrapper[object], /, *args: object, **kwargs: object
) -> Any:
    """A hit would skip the work that has to be differentiated, so such calls get a cache of their own."""
    store = calls.store
    if not store.reaches(cached.__wrapped__, args, kwargs):
        return calls.run(cached, *args, **kwargs)

    def identify(x: object) -> Any:
        if isinstance(x, tuple):
            return tuple(map(identify, x))
        return (id(x),) if isinstance(x, (float, complex, np.inexact)) or store.reaches(x) else x

    key = id(cached), identify(args), identify(tuple(kwargs.items()))
    if key not in calls.memos:
        calls.memos[key] = calls.apply(cached.__wrapped__, *args, **kwargs), cached, args, kwargs
    return calls.memos[key][0]
