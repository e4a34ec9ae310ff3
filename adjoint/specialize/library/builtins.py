"""Python's built-in functions for calls, objects and types, at compile time."""

from __future__ import annotations

import abc
import dataclasses
import functools
import numbers
import operator
import sys
import types
import typing
import warnings
from typing import Any

import numpy as np

from adjoint import errors
from adjoint.frontend.scopes import VARARGS
from adjoint.ir.guards import Same
from adjoint.ir.nodes import FALSE, NONE, Const, Effect, Pack, pack_items
from adjoint.ir.types import BOOL, Other
from adjoint.ops.registry import is_literal, is_negative, rule_for
from adjoint.runtime import language
from adjoint.runtime.modules import defining_module
from adjoint.specialize import prelude
from adjoint.specialize.core.regions import choose
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import (
    Box,
    Callee,
    Closure,
    Columns,
    External,
    Generator,
    Indexed,
    Partial,
    Super,
    Unreachable,
    Value,
    is_pack,
    table,
)
from adjoint.specialize.data.attributes import get_attribute
from adjoint.specialize.data.iteration import counted_items, listed, truth_of
from adjoint.specialize.data.operands import as_atom, as_tuple, call_prelude, fold_constants, static_key
from adjoint.specialize.data.queries import class_of, entries_of, is_stand_in, items_of, number_type
from adjoint.specialize.data.subscripts import get_item
from adjoint.specialize.interpreter.calls import construct_instance, handles

# Calls


@handles(language.call_spread)
def call_spread(s: Specialiser, f: object, function: Value, args: Value, *keywords: Value) -> Value:
    if getattr(function, "value", None) is zip and isinstance(args, Box) and is_pack(args.state, Columns):
        if issubclass(args.state.items[0].value.cls, tuple):
            return columns_of(s, args)
    items = counted_items(s, args)
    dicts = [
        s.call(Const(dict), [x], {}) if hasattr(class_of(s, x), "keys") and class_of(s, x) is not dict else x
        for x in keywords
    ]
    mappings = [found for x in dicts if (found := entries_of(s, x)) is not None]
    if items is None and not keywords and (count := arity(function)) is not None:
        call_prelude(s, prelude.list_methods.check_arity, args, Const(count))
        items = tuple(get_item(s, args, Const(k)) for k in range(count))
    are_distinct = sum(map(len, mappings)) == len(set().union(*mappings))
    if items is None or len(mappings) < len(keywords) or not are_distinct:
        s.give_up("the number of arguments is known only at run time")
    return s.call(function, list(items), language.merge_keywords(*mappings))


def arity(f: Value) -> int | None:
    """How many arguments a function takes, if there is no choice."""
    if isinstance(f, Partial):
        count = None if f.kwargs else arity(f.function)
        return None if count is None else count - len(f.args)
    if isinstance(f, Closure):
        code, has_defaults = f.code, bool(f.default_count)
    elif isinstance(f, (Const, External)) and type(f.value) is types.FunctionType and not rule_for(f.value):
        code, has_defaults = f.value.__code__, bool(f.value.__defaults__)
    else:
        return None
    return None if has_defaults or code.co_flags & VARARGS else code.co_argcount


def columns_of(s: Specialiser, pairs: Box) -> Indexed:
    """`zip(*pairs)`, which gives nothing if there are no pairs."""
    columns = [Box(column, list, frozen=True) for column in pack_items(pairs.state)[1:]]
    count = choose(s, truth_of(s, pairs), Const(len(columns)), Const(0))
    return Indexed(as_atom(s, count), lambda k: as_tuple(listed(s, columns[static_key(s, k)])), len(columns))


@handles(functools.partial)
def partial(s: Specialiser, f: object, function: Value, /, *args: Value, **kwargs: Value) -> Value:
    return Partial(function, list(args), kwargs)


@handles(super)
def make_super(s: Specialiser, f: object, cls: Value, instance: Value) -> Value:
    return Super(static_key(s, cls), instance)


@handles(object.__init__)
def initialise(s: Specialiser, f: object, instance: Value) -> Value:
    return NONE


@handles(dataclasses.replace)
def replace(s: Specialiser, f: object, x: Value, /, **changes: Value) -> Value:
    cls = class_of(s, x) or object
    if not dataclasses.is_dataclass(cls):
        s.give_up("only a dataclass can be replaced")
    kept = (field.name for field in dataclasses.fields(cls) if field.init and field.name not in changes)
    return construct_instance(s, cls, [], {name: get_attribute(s, x, name) for name in kept} | changes)


@handles((tuple, "_replace"))
def replace_fields(s: Specialiser, name: str, x: Pack, /, **changes: Value) -> Value:
    return construct_instance(s, x.cls, [], dict(zip(getattr(x.cls, "_fields", ()), x.items)) | changes)


@handles(language.assemble)
def assemble(s: Specialiser, f: object, cls: Value, fields: Value) -> Value:
    return Box(table(entries_of(s, fields) or {}), static_key(s, cls))


@handles(errors.refuse)
def refuse(s: Specialiser, f: Callee, cause: Value, way_out: Value) -> Value:
    s.do(f, as_atom(s, cause), as_atom(s, way_out))
    raise Unreachable


@handles(ord, chr, bin, np.dtype, np.finfo, np.iinfo, np.issubdtype, np.can_cast, issubclass)
def on_constants(s: Specialiser, f: Callee, *args: Value) -> Value:
    return fold_constants(s, f, [Const(static_key(s, x)) for x in args], {})


@handles(language.import_name)
def import_name(s: Specialiser, f: object, module: Const, package: Const, name: Const) -> Value:
    if module.value not in sys.modules:
        s.give_up("a module is imported for the first time")
    entry = sys.modules[module.value]  # a package may put an object of its own there
    found = Const(entry) if isinstance(entry, types.ModuleType) else s.externals.root(entry)
    return found if name.value is None else get_attribute(s, found, name.value)


# Types


def as_classes(s: Specialiser, x: Value) -> Any:
    """What `isinstance` takes: a class, an alias or a union of `typing`, or a tuple of those."""
    if (items := items_of(s, x)) is not None:
        return tuple(as_classes(s, item) for item in items)
    if isinstance(x, External) and defining_module(type(x.value)) in ("typing", "types"):
        s.guard.require(Same(x.source, x.value))
        return x.value
    return static_key(s, x)


def _asks_instances(wanted: Any) -> bool:
    """Whether the class of an object does not settle the answer, as for a protocol that has attributes."""
    if isinstance(wanted, tuple) or typing.get_origin(wanted) in (typing.Union, types.UnionType):
        return any(map(_asks_instances, typing.get_args(wanted) or wanted))
    by_class = type.__instancecheck__, abc.ABCMeta.__instancecheck__
    return isinstance(wanted, type) and type(wanted).__instancecheck__ not in by_class


@handles(isinstance)
def is_instance(s: Specialiser, f: object, x: Value, classes: Value) -> Value:
    wanted = as_classes(s, classes)
    if _asks_instances(wanted):
        s.give_up("a class decides by code of its own what its instances are")
    if class_of(s, x) is prelude.stand_ins.Tuple:
        return Const(issubclass(tuple, wanted))
    if is_stand_in(x):
        s.give_up("the type of a container of the standard library is asked for")
    if isinstance(x, Closure):
        return Const(issubclass(types.FunctionType, wanted))
    if isinstance(x, (Partial, Indexed, Generator)):
        plain = (np.ndarray, np.generic, numbers.Number, tuple, list, dict, str, type)
        if all(isinstance(c, type) and issubclass(c, plain) for c in np.ravel(np.array(wanted, object))):
            return FALSE
    if (typ := number_type(s, x)) is not None:
        possible = [*([np.ndarray] if typ.array is not False else []), *([] if typ.array else typ.scalars)]
        answers = {issubclass(cls, wanted) for cls in possible}
        if len(answers) == 1:
            return Const(answers.pop())
        return s.emit(isinstance, [as_atom(s, x), as_atom(s, classes)], BOOL)
    return Const(issubclass(class_of(s, x) or s.give_up("a type is known only at run time"), wanted))


@handles(type)
def type_of(s: Specialiser, f: object, x: Value) -> Value:
    return Const((not is_stand_in(x) and class_of(s, x)) or s.give_up("a type is known only at run time"))


@handles(callable)
def is_callable(s: Specialiser, f: object, x: Value) -> Value:
    if isinstance(x, (Closure, Partial)) or number_type(s, x):
        return Const(number_type(s, x) is None)
    cls = class_of(s, x) or s.give_up("a type is known only at run time")
    return Const(any("__call__" in vars(base) for base in cls.__mro__))


@handles(is_negative)
def negative(s: Specialiser, f: object, x: Value) -> Value:
    return Const(isinstance(x, Const) and is_negative(x.value))


@handles(is_literal)
def literal(s: Specialiser, f: object, x: Value) -> Value:
    return Const(isinstance(x, Const))


# Objects that are made at run time


@handles(warnings.catch_warnings)
def catch_warnings(s: Specialiser, f: type) -> Value:
    return s.emit(f, [], Other(f), Effect.OPAQUE)


@handles(np.seterr)
def set_error_modes(s: Specialiser, f: Callee, **modes: Value) -> Value:
    """To silence warnings, or to put back what an earlier call has returned."""
    keywords = {key: as_atom(s, x) for key, x in modes.items()}
    for mode in keywords.values():
        read = s.defs.get(mode)
        is_earlier = read is not None and getattr(s.defs.get(read.args[0]), "fn", None) is f
        if not (is_earlier or (isinstance(mode, Const) and mode.value in ("ignore", "warn"))):
            s.give_up("NumPy is told to trap floating-point errors")
    (old,) = s.emit_several(f, [], keywords, [Other(dict)], Effect.OPAQUE)
    found = {
        key: s.emit(operator.getitem, [old, Const(key)], Other(str), generated=True) for key in np.geterr()
    }
    return Box(table(found), dict)


@handles(np.errstate, np.random.default_rng, np.random.RandomState)
def make_state(s: Specialiser, f: Callee, *args: Value, **kwargs: Value) -> Value:
    if len(args) == 1 and class_of(s, args[0]) is np.random.Generator and f is np.random.default_rng:
        return args[0]
    typ = Other(f if isinstance(f, type) else np.random.Generator)
    keywords = {key: as_atom(s, x) for key, x in kwargs.items()}
    return s.emit_several(f, [as_atom(s, x) for x in args], keywords, [typ], Effect.OPAQUE)[0]
