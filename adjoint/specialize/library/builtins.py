"""Python's built-in functions, and NumPy's questions about arrays, at compile time."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import numbers
import sys
import types
import warnings
from typing import Any

import numpy as np

from adjoint import errors
from adjoint.frontend.scopes import VARARGS
from adjoint.ir.kinds import BOOL, INT, Number, Other
from adjoint.ir.nodes import FALSE, NONE, Const, Effect, Pack, is_static, pack
from adjoint.rules.numpy.shape import memory_order
from adjoint.rules.registry import is_literal, rule_for
from adjoint.runtime import language
from adjoint.specialize import prelude
from adjoint.specialize.core.values import (
    Array,
    Box,
    Closure,
    Columns,
    External,
    Generator,
    Indexed,
    Partial,
    Row,
    Super,
    Unreachable,
    Value,
    View,
    table,
)
from adjoint.specialize.data.access import is_stand_in
from adjoint.specialize.data.lists import has_columns
from adjoint.specialize.interpreter.calls import Specialiser, handles
from adjoint.specialize.library.operators import numeric

# Calls


@handles(language.call_spread)
def call_spread(s: Specialiser, f: Any, function: Value, args: Value, *keywords: Value) -> Value:
    if getattr(function, "value", None) is zip and has_columns(args) and args.state.cls is Columns:
        if issubclass(args.state.items[0].value.cls, tuple):
            return columns_of(s, args)
    items, mappings = s.counted(args), [s.mapping(m) for m in keywords]
    if items is None and not keywords and (count := arity(function)) is not None:
        s.defined(prelude.check_arity, args, Const(count))
        items = tuple(s.get_item(args, Const(k)) for k in range(count))
    if items is None or None in mappings or sum(map(len, mappings)) != len(set().union(*mappings)):  # type: ignore[arg-type]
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
    columns = [Box(column, list, frozen=True) for column in pairs.state.items[1:]]
    count = s.choose(s.truth(pairs), Const(len(columns)), Const(0))
    return Indexed(count, lambda k: s.listed(columns[k.value]), len(columns))


@handles(functools.partial)
def partial(s: Specialiser, f: Any, function: Value, /, *args: Value, **kwargs: Value) -> Value:
    return Partial(function, list(args), kwargs)


@handles(super)
def make_super(s: Specialiser, f: Any, cls: Value, instance: Value) -> Value:
    return Super(s.key(cls), instance)


@handles(object.__init__)
def initialise(s: Specialiser, f: Any, instance: Value) -> Value:
    return NONE


@handles(dataclasses.replace)
def replace(s: Specialiser, f: Any, x: Value, /, **changes: Value) -> Value:
    cls: Any = s.class_of(x)
    if not dataclasses.is_dataclass(cls):
        s.give_up("only a dataclass can be replaced")
    kept = (field.name for field in dataclasses.fields(cls) if field.init and field.name not in changes)
    return s.construct(cls, [], {name: s.get_attribute(x, name) for name in kept} | changes)


@handles((tuple, "_replace"))
def replace_fields(s: Specialiser, name: str, x: Value, /, **changes: Value) -> Value:
    return s.construct(x.cls, [], dict(zip(x.cls._fields, x.items)) | changes)


@handles(language.assemble)
def assemble(s: Specialiser, f: Any, cls: Value, fields: Value) -> Value:
    return Box(table(s.mapping(fields) or {}), s.key(cls))


@handles(errors.refuse)
def refuse(s: Specialiser, f: Any, cause: Value, way_out: Value) -> Value:
    s.emit_several(f, [s.atom(cause), s.atom(way_out)], {}, [], Effect.OPAQUE)
    raise Unreachable


@handles(*prelude.DEFINITIONS)
def by_definition(s: Specialiser, f: Any, *args: Value, **kwargs: Value) -> Value:
    definition = prelude.DEFINITIONS[f]
    if f not in (*prelude.POOLING, *prelude.BUFFERING):
        return s.defined(definition, *args, **kwargs)
    pools = [as_pool(s, x, f in prelude.POOLING) for x in args]
    states = {box: box.state for x in pools if isinstance(box := base_of(s.opened(x)), Box)}
    iterator = s.defined(definition, *pools, **kwargs)

    def run(visit: Any) -> None:
        s.each(iterator, visit)
        if any(box.state is not state for box, state in states.items()):
            s.give_up("a container changes while it is iterated over")

    return Generator(run)


def as_pool(s: Specialiser, x: Value, may_run_ahead: bool) -> Value:
    """Something whose subscripts give the items that iterating over x would."""
    cls = s.class_of(x)
    if s.number_kind(x) or isinstance(x, Const) or issubclass(cls or object, (list, tuple, range)):
        return x
    if not (may_run_ahead or cls is dict or isinstance(x, Indexed) or is_stand_in(x)):
        s.give_up("an iterator that may never end is read by position")
    return s.listed(x)


def base_of(x: Value) -> Value:
    return base_of(x.base) if isinstance(x, View) else x.table if isinstance(x, Row) else x


@handles(prelude.decline)
def decline(s: Specialiser, f: Any, reason: Value) -> Value:
    s.give_up(reason.value)


@handles(ord, chr, bin, np.dtype, np.finfo, np.iinfo, np.issubdtype, np.can_cast, issubclass)
def on_constants(s: Specialiser, f: Any, *args: Value) -> Value:
    return s.fold(f, [Const(s.key(x)) for x in args], {})


@handles(language.import_name)
def import_name(s: Specialiser, f: Any, module: Value, package: Value, name: Value) -> Value:
    if module.value not in sys.modules:
        s.give_up("a module is imported for the first time")
    found = Const(sys.modules[module.value])
    return found if name.value is None else s.get_attribute(found, name.value)


# Types


@handles(isinstance)
def is_instance(s: Specialiser, f: Any, x: Value, classes: Value) -> Value:
    wanted = s.key(classes)
    if is_stand_in(x):
        s.give_up("the type of a container of the standard library is asked for")
    if isinstance(x, (Closure, Partial, Indexed, Generator)):
        plain = (np.ndarray, np.generic, numbers.Number, tuple, list, dict, str, type)
        if all(isinstance(c, type) and issubclass(c, plain) for c in np.ravel(np.array(wanted, object))):
            return FALSE
    if (kind := s.number_kind(x)) is not None:
        possible = [*([np.ndarray] if kind.array is not False else []), *([] if kind.array else kind.types)]
        answers = {issubclass(cls, wanted) for cls in possible}
        return (
            Const(answers.pop())
            if len(answers) == 1
            else s.emit(isinstance, [s.atom(x), s.atom(classes)], BOOL)
        )
    return Const(issubclass(s.class_of(x) or s.give_up("a type is known only at run time"), wanted))


@handles(type)
def type_of(s: Specialiser, f: Any, x: Value) -> Value:
    return Const((not is_stand_in(x) and s.class_of(x)) or s.give_up("a type is known only at run time"))


@handles(callable)
def is_callable(s: Specialiser, f: Any, x: Value) -> Value:
    if isinstance(x, (Closure, Partial)) or s.number_kind(x):
        return Const(s.number_kind(x) is None)
    cls = s.class_of(x) or s.give_up("a type is known only at run time")
    return Const(any("__call__" in vars(base) for base in cls.__mro__))


@handles(is_literal)
def literal(s: Specialiser, f: Any, x: Value) -> Value:
    return Const(isinstance(x, Const))


# Questions about arrays


def as_number(s: Specialiser, x: Value) -> tuple[Any, Number]:
    atom = s.numeric(x)
    return (atom, atom.kind) if isinstance(atom.kind, Number) else s.give_up("a number is needed here")


@handles(np.shape)
def shape(s: Specialiser, f: Any, a: Value) -> Value:
    return s.shape(as_number(s, a)[0])


@handles(np.size)
def size(s: Specialiser, f: Any, a: Value, axis: Value = NONE) -> Value:
    atom = as_number(s, a)[0]
    return s.size(atom) if s.key(axis) is None else s.get_item(s.shape(atom), axis)


@handles(np.ndim)
def rank(s: Specialiser, f: Any, a: Value) -> Value:
    atom, kind = as_number(s, a)
    return s.emit(np.ndim, [atom], INT, derived=True) if kind.rank is None else Const(kind.rank)


@handles(np.iscomplexobj, np.isrealobj)
def is_complex(s: Specialiser, f: Any, x: Value) -> Value:
    atom, kind = as_number(s, x)
    answers = {f(np.zeros(0, dtype)) for dtype in kind.dtypes}
    return Const(answers.pop()) if len(answers) == 1 else s.emit(f, [atom], BOOL, derived=True)


@handles(np.isscalar)
def is_scalar(s: Specialiser, f: Any, x: Value) -> Value:
    kind = s.number_kind(x)
    if kind is not None and kind.array is None:
        return s.emit(f, [s.atom(x)], BOOL)
    return Const(not kind.array if kind else s.class_of(x) is str)


@handles(np.result_type)
def result_type(s: Specialiser, f: Any, *args: Value) -> Value:
    def choices(x: Value) -> list[Any]:
        return [s.key(x)] if is_static(x) else [cls(1) for cls in as_number(s, x)[1].types]

    try:
        answers = {np.result_type(*choice) for choice in itertools.product(*map(choices, args))}
    except (TypeError, ValueError):
        answers = set()
    return Const(answers.pop()) if len(answers) == 1 else s.give_up("a dtype is known only at run time")


@handles(np.asarray, np.asanyarray)
def as_array(s: Specialiser, f: Any, a: Value, dtype: Value = NONE, *args: Value, **kwargs: Value) -> Value:
    kind = s.number_kind(a)
    if isinstance(a, (Array, View)) and kind and kind.array and is_static(dtype) and not args:
        if all(s.key(x) is None for x in kwargs.values()):
            if dtype.value is None or kind.dtypes == {np.dtype(dtype.value)}:
                return a
    return numeric(s, f, a, *([] if dtype is NONE and not args else [dtype]), *args, **kwargs)


@handles(np.ndarray.squeeze)
def squeeze(s: Specialiser, f: Any, a: Value) -> Value:
    """It compiles for which lengths are 1, where the arguments decide that. Otherwise the rank is unknown."""
    atom, kind = as_number(s, a)
    dropped = [s.is_unit(dim) for dim in kind.shape or ()]
    if kind.shape is None or None in dropped:
        return s.wrap(s.emit(f, [atom], Number(kind.types, None, True, kind.varied), Effect.VIEW))
    index = [Const(0) if is_dropped else Pack(slice, (NONE, NONE, NONE)) for is_dropped in dropped]
    return s.get_item(a, pack(*index, *[Const(...)] * all(dropped))) if any(dropped) else a


@handles(warnings.catch_warnings)
def catch_warnings(s: Specialiser, f: Any) -> Value:
    return s.emit(f, [], Other(f), Effect.OPAQUE)


@handles(np.errstate, np.random.default_rng, np.random.RandomState)
def make_state(s: Specialiser, f: Any, *args: Value, **kwargs: Value) -> Value:
    if len(args) == 1 and s.class_of(args[0]) is np.random.Generator and f is np.random.default_rng:
        return args[0]
    kind = Other(np.random.Generator if f is np.random.default_rng else f)
    keywords = {key: s.atom(x) for key, x in kwargs.items()}
    effect = Effect.VIEW if f is np.errstate else Effect.OPAQUE
    return s.emit_several(f, [*map(s.atom, args)], keywords, [kind], effect)[0]


@handles(memory_order)
def layout(s: Specialiser, f: Any, a: Value) -> Value:
    s.give_up("the order 'K' follows an array's layout in memory, which is known only at run time")
