"""Python's iterators, and the built-in functions that consume them, at compile time."""

from __future__ import annotations

import functools
import operator
from typing import Any

from adjoint.analysis import inference
from adjoint.ir.nodes import FALSE, NONE, Const, Pack, is_static, pack, static_value
from adjoint.ir.types import INT, Seq
from adjoint.runtime import language
from adjoint.specialize import prelude
from adjoint.specialize.core.values import Box, Generator, Indexed, Partial, Value, is_none, list_of
from adjoint.specialize.data.lists import has_columns
from adjoint.specialize.data.operands import is_stand_in
from adjoint.specialize.interpreter.calls import Specialiser, handles
from adjoint.specialize.library.operators import binary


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
    if (method := s.named_method(x, "__reversed__")) is not None:
        return s.call(method, [], {})
    if s.named_method(x, "__iter__") and not is_stand_in(x):
        s.give_up("an object is reversed by its subscripts")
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

    def visit(consumer: Any, item: Value) -> Value:
        k = count.state
        s.put(count, s.arithmetic(operator.add, k, Const(1)))
        return consumer(pack(k, item))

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
def zipped(s: Specialiser, f: Any, *iterables: Value, strict: Value = FALSE) -> Value:
    sources = [s.iterator(x) for x in iterables]
    if sum(isinstance(source, Generator) for source in sources) > 1:
        sources = [run_ahead(s, source) for source in sources]
    driving = [k for k, source in enumerate(sources) if isinstance(source, Generator)]
    if not sources:
        return s.fixed(())
    if s.key(strict):
        if driving:
            s.give_up("a generator runs in step with something else")
        for source in sources[1:]:
            s.defined(prelude.iterators.check_same_length, sources[0].length, source.length)  # type: ignore[union-attr]
    if not driving:
        return combine(s, sources, lambda k, items: pack(*items))
    k = driving[0]
    before, after = (
        combine(s, part, lambda _, items: pack(*items)) if part else None
        for part in (sources[:k], sources[k + 1 :])
    )
    return s.defined(
        prelude.iterators.zip_around, *(as_table(s, part) for part in (before, after)), sources[k]
    )


def run_ahead(s: Specialiser, source: Indexed | Generator) -> Indexed | Generator:
    """A generator's items, if it only hands out a known number of values that exist already."""
    found: list[Indexed] = []

    def run() -> None:
        count, start = len(s.stmts), s.now()
        items = s.items(s.listed(source))
        changes = any(box.state is not FALSE for box in s.changed_since(start))
        if items is None or s.stmts[count:] or changes:
            s.give_up("a generator has work to do")
        found.append(s.fixed(items))

    return found[0] if isinstance(source, Generator) and s.attempt(run) else source


def as_table(s: Specialiser, source: Indexed | None) -> Value:
    """An iterator's length, and a function that gives its items by position."""
    return (
        NONE
        if source is None
        else pack(source.length, Partial(Const(prelude.iterators.item_of), [source], {}))
    )


@handles(prelude.iterators.item_of)
def item_of(s: Specialiser, f: Any, source: Indexed, k: Value) -> Value:
    if source.unroll is not None and not isinstance(k, Const):
        return s.get_item(pack(*(source.item(Const(j)) for j in range(source.unroll))), k)
    return source.item(k)


@handles(next)
def following(s: Specialiser, f: Any, x: Value, default: Value = None) -> Value:
    """The first item. The iterator is of no use afterwards."""
    if not isinstance(x, (Indexed, Generator)):
        s.give_up("an iterator is advanced by hand")
    return s.defined(prelude.iterators.first, x, *([] if default is None else [default]))


@handles(map)
def mapped(s: Specialiser, f: Any, function: Value, first: Value, /, *others: Value) -> Value:
    source = zipped(s, zip, first, *others) if others else s.iterator(first)

    def result(item: Value) -> Value:
        return s.call(function, list(item.items) if others else [item], {})

    return Generator(lambda consumer: s.each(source, lambda item: consumer(result(item))))


@handles(language.unpack)
def unpack(s: Specialiser, f: Any, x: Value, count: Value, star: Value = None) -> Value:
    if star is None:
        return pack(*s.unpack(x, count.value))
    items = s.items(x)
    if items is None:
        rest = s.listed(x)
        if (items := s.items(rest)) is None:
            return s.defined(
                prelude.list_methods.unpack_starred, rest, star, Const(count.value - 1 - star.value)
            )
    if len(items) < count.value - 1:
        s.give_up("there are too few values to unpack")
    parts = language.unpack(items, count.value, star.value)
    return pack(*(list_of(part) if isinstance(part, list) else part for part in parts))


@handles(min, max)
def extreme(s: Specialiser, f: Any, first: Value, /, *others: Value, **options: Value) -> Value:
    source = s.iterator(pack(first, *others) if others else first)
    if options:
        return s.defined(
            prelude.iterators.extreme, source, Const(operator.gt if f is max else operator.lt), **options
        )
    if isinstance(source, Generator):
        source = s.iterator(s.listed(source))
    assert isinstance(source, Indexed)
    if not isinstance(source.length, Const):
        s.do(language.check_not_empty, source.length, Const(f.__name__))
    elif not source.length.value:
        s.give_up("there is nothing to compare")
    best = Box(source.item(Const(0)))

    def visit(item: Value) -> None:
        if item is best.state:
            return
        types = s.number_type(item), s.number_type(best.state)
        if all(typ and typ.scalars == {int} and typ.array is False for typ in types):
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
        return decided

    s.each(iterable, visit)
    return answer.state


@handles(sorted)
def in_order(s: Specialiser, f: Any, iterable: Value, /, key: Value = NONE, reverse: Value = FALSE) -> Value:
    items = s.listed(iterable)
    keys = items if is_none(key) else s.listed(mapped(s, map, key, items))
    if (order := known_order(s, keys, bool(s.key(reverse)))) is None:
        compared = s.materialise(s.listed(keys), set()) if has_columns(keys) else s.atom(keys)
        order = s.wrap(s.emit(language.sorted_order, [compared, reverse], Seq(INT)))
        if (known := s.items(items)) is not None and not all(map(s.number_type, known)):
            order = pack(*(s.get_item(order, Const(k)) for k in range(len(known))))
    return s.defined(prelude.list_methods.gathered, items, order)


def known_order(s: Specialiser, keys: Value, reverse: bool) -> Value | None:
    """Constants decide an order, and so do the first items of tuples if they all differ."""
    found = s.items(keys)
    if found is None:
        return None
    if not all(map(is_static, found)):
        found = tuple(key.items[0] if isinstance(key, Pack) and key.items else None for key in found)
        if not all(map(is_static, found)) or len({static_value(key) for key in found}) < len(found):
            return None
    return s.fold(language.sorted_order, [pack(*found), Const(reverse)], {})


@handles((list, "sort"))
def sort(s: Specialiser, name: str, x: Value, /, key: Value = NONE, reverse: Value = FALSE) -> Value:
    s.become(s.mutable(x), in_order(s, sorted, x, key, reverse))
    return NONE
