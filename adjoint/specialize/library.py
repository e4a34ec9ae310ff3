"""Python's built-in functions and containers, and NumPy's questions about arrays, at compile time."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import numbers
import operator
import sys
from typing import Any

import numpy as np

from adjoint import errors
from adjoint.analysis import inference
from adjoint.ir import ops
from adjoint.ir.kinds import BOOL, INT, Number, Other, Seq
from adjoint.ir.nodes import FALSE, NONE, Const, Effect, Pack, Var, is_static, pack
from adjoint.rules.registry import is_literal
from adjoint.runtime import language
from adjoint.specialize import prelude
from adjoint.specialize.calls import Specialiser, handles
from adjoint.specialize.operators import binary, numeric
from adjoint.specialize.values import (
    Array,
    Box,
    Closure,
    Generator,
    Indexed,
    Partial,
    Super,
    Unreachable,
    Value,
    View,
    entries,
    lift,
    table,
)

# Calls


@handles(language.call_spread)
def call_spread(s: Specialiser, f: Any, function: Value, args: Value, *keywords: Value) -> Value:
    items, mappings = s.counted(args), [s.mapping(m) for m in keywords]
    if items is None or None in mappings or sum(map(len, mappings)) != len(set().union(*mappings)):  # type: ignore[arg-type]
        s.give_up("the number of arguments is known only at run time")
    return s.call(function, list(items), language.merge_keywords(*mappings))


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
    if any(isinstance(x, (Indexed, Generator)) for x in args):
        s.give_up("an iterator is used more than once")
    return s.call_known(prelude.DEFINITIONS[f], list(args), kwargs)


@handles(ord, chr, np.dtype, np.finfo, np.iinfo, np.issubdtype, np.can_cast, issubclass)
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
    return Const(s.class_of(x) or s.give_up("a type is known only at run time"))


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


@handles(np.errstate, np.random.default_rng, np.random.RandomState)
def make_state(s: Specialiser, f: Any, *args: Value, **kwargs: Value) -> Value:
    if len(args) == 1 and s.class_of(args[0]) is np.random.Generator and f is np.random.default_rng:
        return args[0]
    kind = Other(np.random.Generator if f is np.random.default_rng else f)
    keywords = {key: s.atom(x) for key, x in kwargs.items()}
    effect = Effect.VIEW if f is np.errstate else Effect.OPAQUE
    return s.emit_several(f, [*map(s.atom, args)], keywords, [kind], effect)[0]


# Iteration


@handles(len)
def length(s: Specialiser, f: Any, x: Value) -> Value:
    return s.length_of(x)


@handles(range, slice)
def make_span(s: Specialiser, f: Any, first: Value, second: Value = None, step: Value = None) -> Value:
    lowest, unit = (Const(0), Const(1)) if f is range else (NONE, NONE)
    parts = [s.atom(x) for x in ((lowest, first) if second is None else (first, second))]
    parts.append(unit if step is None else s.atom(step))
    if f is range and not all(inference.is_integer(part) for part in parts):
        s.give_up("a range's bounds may not be integers")
    return Pack(f, tuple(parts))


@handles(iter)
def iterate(s: Specialiser, f: Any, x: Value) -> Value:
    return s.iterator(x)


def indexed(s: Specialiser, x: Value) -> Indexed:
    iterator = s.iterator(x)
    if isinstance(iterator, Generator):
        s.give_up("a generator runs in step with something else")
    s.consume(iterator)
    return iterator


@handles(reversed)
def backwards(s: Specialiser, f: Any, x: Value) -> Value:
    source = indexed(s, x)

    def item(k: Value) -> Value:
        return source.item(s.arithmetic(operator.sub, s.arithmetic(operator.sub, source.length, Const(1)), k))

    return Indexed(source.length, item, source.unroll, source.span, True, source.checks)


@handles(enumerate)
def numbered(s: Specialiser, f: Any, iterable: Value, start: Value = Const(0)) -> Value:  # noqa: B008
    source = s.iterator(iterable)
    if isinstance(source, Indexed):
        return combine(s, [source], lambda k, items: pack(s.arithmetic(operator.add, k, start), *items))
    count = Box(start)

    def visit(consumer: Any, item: Value) -> None:
        k = count.state
        s.put(count, s.arithmetic(operator.add, k, Const(1)))
        consumer(pack(k, item))

    return Generator(lambda consumer: s.each(source, functools.partial(visit, consumer)))


def combine(s: Specialiser, iterables: Any, make: Any) -> Indexed:
    sources = [indexed(s, x) for x in iterables]
    length = functools.reduce(
        lambda a, b: a if a is b else s.arithmetic(min, a, b), [x.length for x in sources]
    )
    unroll = min((x.unroll for x in sources if x.unroll is not None), default=None)
    checks = [check for x in sources for check in x.checks]
    return Indexed(length, lambda k: make(k, [x.item(k) for x in sources]), unroll, checks=checks)


@handles(zip)
def zipped(s: Specialiser, f: Any, first: Value, /, *others: Value) -> Value:
    return combine(s, [first, *others], lambda k, items: pack(*items))


@handles(map)
def mapped(s: Specialiser, f: Any, function: Value, first: Value, /, *others: Value) -> Value:
    source = combine(s, [first, *others], lambda k, items: pack(*items)) if others else s.iterator(first)

    def result(item: Value) -> Value:
        return s.call(function, list(item.items) if others else [item], {})

    return Generator(lambda consumer: s.each(source, lambda item: consumer(result(item))))


@handles(language.unpack)
def unpack(s: Specialiser, f: Any, x: Value, count: Value, star: Value = None) -> Value:
    if star is None:
        return pack(*s.unpack(x, count.value))
    items = s.items(x)
    if items is None or len(items) < count.value - 1:
        s.give_up("a starred target takes an unknown number of values")
    parts = language.unpack(items, count.value, star.value)
    return pack(*(Box(Pack(list, tuple(part)), list) if isinstance(part, list) else part for part in parts))


@handles(min, max)
def extreme(s: Specialiser, f: Any, first: Value, /, *others: Value) -> Value:
    source = s.iterator(pack(first, *others) if others else first)
    if isinstance(source, Generator):
        source = s.iterator(s.listed(source))
    assert isinstance(source, Indexed)
    if not isinstance(source.length, Const):
        s.emit_several(language.check_not_empty, [source.length, Const(f.__name__)], {}, [], Effect.OPAQUE)
    elif not source.length.value:
        s.give_up("there is nothing to compare")
    best = Box(source.item(Const(0)))

    def visit(item: Value) -> None:
        if item is best.state:
            return
        kinds = s.number_kind(item), s.number_kind(best.state)
        if all(kind and kind.types == {int} and kind.array is False for kind in kinds):
            s.put(best, s.arithmetic(f, best.state, item))
        else:
            wins = s.truth(binary(s, operator.gt if f is max else operator.lt, item, best.state))
            s.put(best, s.choose(wins, item, best.state))

    s.each(source, visit)
    return best.state


@handles(any, all)
def quantify(s: Specialiser, f: Any, iterable: Value) -> Value:
    answer = Box(Const(f is all))

    def visit(item: Value) -> Value:
        decided = s.truth(item) if f is any else s.negate(item)
        s.branch(decided, lambda: s.put(answer, Const(f is any)), lambda: None)
        return (
            None if isinstance(iterable, Generator) and isinstance(decided, Const) and s.in_rule else decided
        )

    s.each(iterable, visit)
    return answer.state


@handles(sorted)
def in_order(s: Specialiser, f: Any, iterable: Value) -> Value:
    atom = s.atom(s.listed(iterable))
    return s.fold(sorted, [atom], {}) if is_static(atom) else s.give_up("an order is known only at run time")


# Containers


@handles(list, (list, "copy"))
def make_list(s: Specialiser, f: Any, iterable: Value = None) -> Value:
    return s.listed(iterable or pack())


@handles(tuple)
def make_tuple(s: Specialiser, f: Any, iterable: Value = None) -> Value:
    items = s.counted(iterable) if s.class_of(iterable) is list else s.items(s.listed(iterable or pack()))
    return s.give_up("a tuple's length is known only at run time") if items is None else pack(*items)


def changing(s: Specialiser, x: Value) -> Box:
    return x if isinstance(x, Box) else s.give_up("a container that came from outside is changed")


@handles((list, "append"))
def append(s: Specialiser, name: str, x: Value, item: Value) -> Value:
    s.append(changing(s, x), item)
    return NONE


@handles((list, "extend"))
def extend(s: Specialiser, name: str, x: Value, items: Value) -> Value:
    s.each(items, lambda item: s.append(changing(s, x), item))
    return NONE


@handles((list, "pop"), (list, "insert"), (list, "reverse"))
def rearrange(s: Specialiser, name: str, x: Value, *args: Value) -> Value:
    state = s.state_of(changing(s, x))
    if isinstance(state, Var):
        if name != "pop" or args or not isinstance(state.kind, Seq) or state.kind.item is None:
            s.give_up("a list of unknown length is rearranged")
        rest, item = s.emit_several(ops.pop, [state], {}, [state.kind, state.kind.item], Effect.WRITE)
        rest.name = state.name
        s.put(x, rest)
        return s.wrap(item)
    items = list(state.items)
    try:
        result = getattr(items, name)(*map(s.key, args[:1]), *args[1:])
    except (IndexError, TypeError):
        s.give_up("an index is out of range")
    s.put(x, Pack(list, tuple(items)))
    return result or NONE


@handles((list, "index"), (tuple, "index"), (list, "count"), (tuple, "count"))
def search(s: Specialiser, name: str, x: Value, item: Value) -> Value:
    return s.fold(
        lambda items, key: getattr(items, name)(key), [lift_key(s, s.atom(x)), lift_key(s, item)], {}
    )


def lift_key(s: Specialiser, x: Value) -> Value:
    return Const(s.key(x))


@handles(dict, (dict, "copy"))
def make_dict(s: Specialiser, f: Any, source: Value = None, /, **kwargs: Value) -> Value:
    result = Box(table({}), dict)
    update(s, "update", result, source, **kwargs)
    return result


@handles((dict, "update"))
def update(s: Specialiser, name: str, x: Value, source: Value = None, /, **kwargs: Value) -> Value:
    found = {} if source is None else s.mapping(source)
    if found is None:
        s.each(source, lambda pair: s.set_item(x, *s.unpack(pair, 2)))
    s.put(x, table(entries(s.state_of(changing(s, x))) | (found or {}) | kwargs))
    return NONE


@handles((dict, "pop"))
def take_out(s: Specialiser, name: str, x: Value, key: Value, default: Value = None) -> Value:
    items = entries(s.state_of(changing(s, x)))
    found = items.pop(s.key(key), default) or s.give_up("a key is missing")
    s.put(x, table(items))
    return found


@handles((dict, "get"))
def get(s: Specialiser, name: str, x: Value, key: Value, default: Value = NONE) -> Value:
    return s.get_item(x, key) if s.call_known(language.is_in, [key, x], {}).value else default


@handles((dict, "keys"), (dict, "values"), (dict, "items"))
def view(s: Specialiser, name: str, x: Value) -> Value:
    box = s.opened(x)
    pairs = [(lift(key), value) for key, value in (s.mapping(box) or {}).items()]
    items = [pack(*pair) if name == "items" else pair[name == "values"] for pair in pairs]
    return s.unchanging(box, s.fixed(items))
