"""Decides, when a call is reached, how its derivative is followed."""

from __future__ import annotations

import functools
import itertools
import operator
import sys
import types
from abc import ABCMeta
from collections import defaultdict
from collections.abc import Sequence
from types import BuiltinMethodType, FunctionType, MethodType
from typing import Any

import numpy as np

from adjoint.dynamic import array_methods, overrides, record_arrays, special_methods
from adjoint.dynamic.calls import HANDLERS, INSTANCE_HANDLERS, JITTED, Calls
from adjoint.dynamic.containers import PLAIN_METHODS, is_plain_key, look_up, move
from adjoint.dynamic.foreign import meets_foreign
from adjoint.dynamic.object_arrays import has_objects
from adjoint.dynamic.plain_calls import DISPLAYS, format_text, opaque, plainly, sink
from adjoint.dynamic.python_calls import python_function
from adjoint.dynamic.record_arrays import has_fields
from adjoint.dynamic.rule_calls import composite
from adjoint.dynamic.shortcuts.scalars import scalar_shortcut
from adjoint.dynamic.shortcuts.table import SHORTCUTS
from adjoint.dynamic.special_methods import RUNS_METHODS
from adjoint.dynamic.subclasses import as_built_in
from adjoint.dynamic.ties.replay import REPLAY, changing
from adjoint.frontend import callees
from adjoint.frontend.callees import Callee, Kwargs, python_method
from adjoint.frontend.scopes import bind_arguments
from adjoint.ops import effects
from adjoint.ops.registry import METHODS, Action, Mover, Primitive, record_of, rule_for
from adjoint.ops.user_rules import REGISTERED, Unruled, registered
from adjoint.runtime import copying
from adjoint.runtime.trees import NUMBERS

BOUND_IN_C = (types.BuiltinMethodType, types.MethodWrapperType)
UNBOUND_IN_C = (types.MethodDescriptorType, types.WrapperDescriptorType)
FLAT_METHODS: dict[str, Callee] = {
    "__next__": next,
    "__iter__": iter,
    "__getitem__": operator.getitem,
    "__setitem__": operator.setitem,
    "__array__": np.array,
    "copy": np.array,
}
ONLY_MOVE: set[int] = set()
"""The identities of the functions met so far that may simply be called."""


def apply(calls: Calls, f: Any, /, *args: Any, **kwargs: object) -> Any:
    if REGISTERED and not (type(f) is np.ufunc and meets_foreign(calls, args)):  # a rule gets plain arrays
        f = f.function if type(f) is Unruled else registered(f) or f
    if not calls.is_direct:
        return by_kind(calls, f, args, kwargs)
    cls, count = type(f), len(args)
    if cls is MethodType and type(function := f.__func__) is FunctionType and not REGISTERED:
        if id(function.__code__) in calls.followed:
            f, cls, args, count = function, FunctionType, (f.__self__, *args), count + 1
    if cls is FunctionType and (version := calls.followed.get(id(f.__code__))) is not None:
        if (scope := f.__globals__) is version.scope and scope.keys().isdisjoint(version.builtins_read):
            stack = calls.callees
            stack.append([f, args, sys._getframe(1)])
            try:
                if kwargs or count != version.positional or f.__closure__:
                    values = bind_arguments(f.__code__, f.__defaults__, f.__kwdefaults__, args, kwargs)
                    return version.primal(calls, *values, *f.__closure__ or ())
                if count == 1:  # a call with a star takes several times as long
                    return version.primal(calls, args[0])
                if count == 2:
                    return version.primal(calls, args[0], args[1])
                if count == 3:
                    return version.primal(calls, args[0], args[1], args[2])
                return version.primal(calls, *args)
            finally:
                stack.pop()
    if not kwargs and count < 4 and (shortcut := SHORTCUTS[count].get(id(f))) is not None:
        return shortcut(calls, args[0]) if count == 1 else shortcut(calls, *args)
    if id(f) in ONLY_MOVE:
        return f(*args, **kwargs)
    if cls is BuiltinMethodType and (kind := PLAIN_METHODS.get((type(owner := f.__self__), f.__name__))):
        changes, looks_up = kind
        if not (looks_up and args) or is_plain_key(calls, args[0]):
            if changes and (replay := REPLAY.get()) is not None:
                replay.changing(owner)
            return f(*args, **kwargs)
    elif (cls is type or cls is ABCMeta) and (initialiser := calls.initialisers.get(f)) is not None:
        instance = object.__new__(f)
        if (replay := REPLAY.get()) is not None:
            replay.made(instance)
        apply(calls, initialiser, instance, *args, **kwargs)
        return instance
    return by_kind(calls, f, args, kwargs)


def resolve(calls: Calls, f: object, /, *args: object) -> Any:
    return by_kind(calls, f, args, {}) if calls.is_direct else calls.apply(f, *args)


def by_kind(calls: Calls, f: Any, args: Sequence[Any], kwargs: Kwargs) -> Any:
    if (handler := HANDLERS.get(id(f))) is not None:
        return handler(calls, f, *args, **kwargs)
    if (
        id(f) in RUNS_METHODS
        and args
        and (found := special_methods.follow(calls, f, args)) is not NotImplemented
    ):
        return found
    if type(f) is BuiltinMethodType and type(f.__self__) in (np.ndarray, list, str):
        return builtin_method(calls, f, f.__self__, args, kwargs)
    if (rule := (record := record_of(f)).rule) is not None:
        if 0 < len(args) < 3 and calls.is_direct and id(f) not in SHORTCUTS[len(args)]:
            kind = type(args[0])
            if not kwargs and (kind in calls.reals or (kind is np.ndarray and type(rule) is Primitive)):
                if (shortcut := scalar_shortcut(f, len(args))) is not None:
                    return shortcut(calls, *args)
        return calls.by_rule(rule, f, args, kwargs)
    if isinstance(mover := record.effect, Mover):
        if f is delattr or f is operator.delitem:
            changing(args[0])
            if isinstance(args[0], type):
                calls.forget_classes()
        elif mover == Mover() and record.function is f and f is not hasattr:
            ONLY_MOVE.add(id(f))
        return move(calls, mover, f, args, kwargs)
    cls = type(f)
    if cls in BOUND_IN_C and not isinstance(f.__self__, (types.ModuleType, type(None))):
        return builtin_method(calls, f, f.__self__, args, kwargs)
    if cls in UNBOUND_IN_C and args:
        return builtin_method(calls, f.__get__(args[0]), args[0], args[1:], kwargs)
    if record.effect is Action.FORMATS:
        return format_text(calls, f, args, kwargs)
    if callees.is_parallel_range(f):
        return range(*args)
    if effects.is_sink(f):
        return sink(calls, f, args, kwargs)
    if cls is types.FunctionType:
        return python_function(calls, f, args, kwargs)
    if cls is types.MethodType:
        return calls.apply(f.__func__, f.__self__, *args, **kwargs)
    if cls is functools.partial:
        return calls.apply(f.func, *f.args, *args, **(f.keywords | kwargs))
    for base, handler in INSTANCE_HANDLERS.items():
        if issubclass(cls, base):
            return handler(calls, f, *args, **kwargs)
    if callees.is_jitted(f):
        return HANDLERS[id(JITTED)](calls, f, *args, **kwargs)
    if (method := python_method(cls, "__call__")) is not None:
        return calls.apply(method, f, *args, **kwargs)
    if overrides.is_overridable(f) and meets_foreign(calls, (*args, *kwargs.values())):
        return overrides.call(calls, f, args, kwargs)
    if overrides.is_made_of_parts(f, args) and calls.store.reaches(f, args, kwargs):
        return overrides.on_objects(calls, f, args, kwargs)
    return opaque(calls, f, args, kwargs)


def builtin_method(calls: Calls, f: Callee, owner: object, args: Sequence[object], kwargs: Kwargs) -> Any:
    name = f.__name__
    if name in ("__setattr__", "__getattribute__") and not isinstance(owner, type):
        return calls.apply(getattr(object, name), owner, *args)
    if name in DISPLAYS and not isinstance(owner, type):
        return format_text(calls, f, args, kwargs, owner)
    if name == "__call__" and isinstance(owner, type):
        return calls.apply(vars(type)[name], owner, *args, **kwargs)
    if name == "__call__" and type(owner) is np.ufunc:
        return calls.apply(owner, *args, **kwargs)
    if name == "__reduce_ex__" and copying.has_hooks(type(owner), copying.GATHERING):
        return calls.apply(copying.reduced, owner)
    if name == "__getitem__" and isinstance(owner, dict) and args and not dict.__contains__(owner, args[0]):
        if (missing := python_method(type(owner), "__missing__")) is not None:
            return calls.apply(missing, owner, *args)
    if isinstance(owner, NUMBERS):
        if name in array_methods.WRITING:
            changing(owner)
        if "out" in kwargs:
            changing(kwargs["out"])
        if not calls.store.reaches(owner, args, kwargs):
            return calls.run(f, *args, **kwargs)
        if (number := as_built_in(calls, owner)) is not owner:
            return calls.apply(getattr(number, name), *(as_built_in(calls, x) for x in args), **kwargs)
        if isinstance(owner, np.ndarray) and array_methods.concerns_classes(calls, name, owner, args, kwargs):
            return array_methods.method(calls, f, owner, args, kwargs)
        if (
            has_fields(owner)
            and (found := record_arrays.method(calls, name, owner, args, kwargs)) is not NotImplemented
        ):
            return found
        if has_objects(owner) and name != "astype" and not name.startswith("__"):
            return array_methods.of_objects(calls, f, owner, args, kwargs)
        if name in METHODS:
            return composite(calls, METHODS[name], f, (owner, *args), kwargs)
        if name.startswith("__") and hasattr(operator, name):
            return calls.apply(getattr(operator, name.strip("_"), getattr(operator, name)), owner, *args)
        if name.startswith("__r") and name[3:-2] in overrides.UFUNCS and isinstance(args[0], NUMBERS):
            if (found := f(*args)) is NotImplemented:
                return found
            return calls.apply(getattr(operator, f"__{name[3:]}", divmod), args[0], owner)
    elif type(owner) is np.flatiter and name in FLAT_METHODS and not kwargs:
        return calls.apply(FLAT_METHODS[name], owner, *args)
    elif name == "__set__" and args and array_methods.is_inherited(args[0], owner):
        return array_methods.assign(calls, args[0], owner, args[1])
    elif isinstance(owner, (str, bytes)):
        return format_text(
            calls, f, [list(calls.iterate(args[0]))] if name == "join" else args, kwargs, owner
        )
    elif owner is itertools.chain:
        return f(map(calls.iterable, calls.iterable(args[0])))
    elif effects.is_file_write(f):
        calls.files.note_writing(owner, args)
        return plainly(calls, f, args, kwargs)
    elif type(owner) is np.ufunc and overrides.is_made_of_parts(f, args) and calls.store.reaches(owner, args):
        return overrides.on_objects(calls, f, args, kwargs)
    elif (rule := rule_for(unbound := callees.class_attribute(type(owner), name))) is not None:
        return calls.by_rule(rule, unbound, (owner, *args), kwargs)
    elif effects.is_container_method(owner, name):
        if name in effects.CHANGING_METHODS:
            changing(owner)
        if name in effects.LOOK_UPS and args and not isinstance(owner, type):
            look_up(calls, owner, args[0])
        if isinstance(owner, dict) and name in ("update", "__init__", "__ior__"):
            return move(
                calls,
                Mover(entries=int(name == "__init__" and isinstance(owner, defaultdict))),
                f,
                args,
                kwargs,
            )
        iterates = (0,) if name in effects.ITERATING_METHODS else ()
        return move(calls, Mover(iterates, keyed=name == "sort"), f, args, kwargs)
    return opaque(calls, f, args, kwargs)
