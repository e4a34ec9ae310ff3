"""Python's iterators, and the built-in functions that consume them, at compile time."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterable

from adjoint.analysis import inference
from adjoint.ir.nodes import FALSE, NONE, Atom, Const, Pack, is_static, pack, pack_items, static_value
from adjoint.ir.types import INT, Seq
from adjoint.runtime import language
from adjoint.specialize import prelude
from adjoint.specialize.core.peeling import has_iteration
from adjoint.specialize.core.regions import choose, emit_branch
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import (
    UNBOUND,
    Box,
    Callee,
    Generator,
    Indexed,
    Partial,
    Value,
    Visit,
    is_none,
    list_of,
)
from adjoint.specialize.data.iteration import (
    consume,
    iterator_of,
    iterator_over,
    length_of,
    listed,
    negate,
    truth_of,
    unpack_items,
)
from adjoint.specialize.data.lists import replace_items
from adjoint.specialize.data.operands import (
    as_atom,
    call_prelude,
    fail,
    fold_constants,
    loop_arithmetic,
    static_key,
)
from adjoint.specialize.data.outside import mutable_box
from adjoint.specialize.data.queries import has_columns, is_stand_in, items_of, named_method, number_type
from adjoint.specialize.data.results import gathered_columns
from adjoint.specialize.data.subscripts import get_item
from adjoint.specialize.interpreter.calls import handles
from adjoint.specialize.library.operators import binary


@handles(len)
def length(s: Specialiser, f: object, x: Value) -> Value:
    return length_of(s, x)


@handles(range, slice)
def make_span(
    s: Specialiser, f: type, first: Value, second: Value | None = None, step: Value | None = None
) -> Value:
    lowest, unit = (Const(0), Const(1)) if f is range else (NONE, NONE)
    parts = [as_atom(s, x) for x in ((lowest, first) if second is None else (first, second))]
    parts.append(unit if step is None else as_atom(s, step))
    if f is range and not all(inference.is_integer(part) for part in parts):
        s.give_up("a range's bounds may not be integers")
    return Pack(f, tuple(parts))


@handles(iter)
def iterate(s: Specialiser, f: object, x: Value) -> Value:
    return x if isinstance(x, Indexed) and not x.is_view else iterator_of(s, x)


def indexed(s: Specialiser, x: Value) -> Indexed:
    iterator = iterator_of(s, x)
    if isinstance(iterator, Generator):
        s.give_up("a generator runs in step with something else")
    consume(s, iterator)
    return iterator


@handles(reversed)
def backwards(s: Specialiser, f: object, x: Value) -> Value:
    if (method := named_method(s, x, "__reversed__")) is not None:
        return s.call(method, [], {})
    if named_method(s, x, "__iter__") and not is_stand_in(x):
        s.give_up("an object is reversed by its subscripts")
    source = indexed(s, x)

    def item(k: Atom) -> Value:
        last = loop_arithmetic(s, operator.sub, source.length, Const(1))
        return source.item(loop_arithmetic(s, operator.sub, last, k))

    return Indexed(source.length, item, source.unroll, source.span, True, source.checks)


@handles(enumerate)
def numbered(s: Specialiser, f: object, iterable: Value, start: Value = Const(0)) -> Value:  # noqa: B008
    source, start = iterator_of(s, iterable), as_atom(s, start)
    if isinstance(source, Indexed):
        return combine(s, [source], lambda k, items: pack(loop_arithmetic(s, operator.add, k, start), *items))
    count = Box(start)

    def visit(consumer: Visit, item: Value) -> Atom | None:
        k = as_atom(s, count.state)
        s.put(count, loop_arithmetic(s, operator.add, k, Const(1)))
        return consumer(pack(k, item))

    return Generator(lambda consumer: s.each(source, functools.partial(visit, consumer)))


def combine(
    s: Specialiser, iterables: Iterable[Value], make: Callable[[Atom, list[Value]], Value]
) -> Indexed:
    sources = [indexed(s, x) for x in iterables]
    length = functools.reduce(
        lambda a, b: a if a is b else loop_arithmetic(s, min, a, b), [x.length for x in sources]
    )
    unroll = min((x.unroll for x in sources if x.unroll is not None), default=None)
    checks = [check for x in sources for check in x.checks]
    return Indexed(length, lambda k: make(k, [x.item(k) for x in sources]), unroll, checks=checks)


@handles(zip)
def zipped(s: Specialiser, f: object, *iterables: Value, strict: Value = FALSE) -> Value:
    sources = [iterator_of(s, x) for x in iterables]
    if sum(isinstance(source, Generator) for source in sources) > (not static_key(s, strict)):
        sources = [run_ahead(s, source) for source in sources]
    driving = [k for k, source in enumerate(sources) if isinstance(source, Generator)]
    lengths = [source.length for source in sources if isinstance(source, Indexed)]
    if not sources:
        return iterator_over(s, ())
    if static_key(s, strict):
        if driving:
            s.give_up("a generator runs in step with something else")
        for length in lengths[1:]:
            call_prelude(s, prelude.iterators.check_same_length, lengths[0], length)
    if not driving:
        return combine(s, sources, lambda k, items: pack(*items))
    k = driving[0]
    before, after = (
        combine(s, part, lambda _, items: pack(*items)) if part else None
        for part in (sources[:k], sources[k + 1 :])
    )
    return call_prelude(s, prelude.iterators.zip_around, as_table(s, before), as_table(s, after), sources[k])


def run_ahead(s: Specialiser, source: Indexed | Generator) -> Indexed | Generator:
    """A generator's items, if it only hands out a known number of values that exist already."""
    found: list[Indexed] = []

    def run() -> None:
        count, start = len(s.stmts), s.now()
        items = items_of(s, listed(s, source))
        changes = any(box.state is not FALSE for box in s.changed_since(start))
        if items is None or s.stmts[count:] or changes:
            s.give_up("a generator has work to do")
        found.append(iterator_over(s, items))

    return found[0] if isinstance(source, Generator) and s.attempt(run) else source


def as_table(s: Specialiser, source: Indexed | None) -> Value:
    """An iterator's length, and a function that gives its items by position."""
    if source is None:
        return NONE
    return pack(source.length, Partial(Const(prelude.iterators.item_of), [source], {}))


@handles(prelude.iterators.item_of)
def item_of(s: Specialiser, f: object, source: Indexed, k: Atom) -> Value:
    if source.unroll is not None and not isinstance(k, Const):
        return get_item(s, pack(*(source.item(Const(j)) for j in range(source.unroll))), k)
    return source.item(k)


@handles(next)
def following(s: Specialiser, f: object, x: Value, default: Value | None = None) -> Value:
    """A generator gives only its first item, and is of no use afterwards."""
    if isinstance(x, Indexed) and not x.is_view:
        return advance(s, x, default)
    if not isinstance(x, Generator):
        s.give_up("an iterator is advanced by hand")
    if x.following is not None and isinstance(x.unused.state, Const) and x.unused.state.value:
        return x.following()
    return call_prelude(s, prelude.iterators.first, x, *([] if default is None else [default]))


def advance(s: Specialiser, x: Indexed, default: Value | None) -> Value:
    if not (isinstance(x.unused.state, Const) and x.unused.state.value):
        s.give_up("an iterator is used more than once")
    k, found = as_atom(s, x.taken.state), Box(UNBOUND)

    def take() -> None:
        s.put(found, x.item(k))
        s.put(x.taken, loop_arithmetic(s, operator.add, k, Const(1)))

    def end() -> None:
        for check in x.checks:
            check()
        s.put(found, default or fail(s, StopIteration))

    has_more = (
        has_iteration(s, k.value, x.length) if isinstance(k, Const) else binary(s, operator.lt, k, x.length)
    )
    emit_branch(s, as_atom(s, has_more), take, end)
    return found.state


@handles(itertools.count)
def counter(s: Specialiser, f: object, start: Value = Const(0), step: Value = Const(1)) -> Value:  # noqa: B008
    count = Box(start, name="count")

    def take() -> Value:
        present = count.state
        s.put(count, binary(s, operator.add, present, step))
        return present

    def run(visit: Visit) -> None:
        s.each(call_prelude(s, prelude.iterators.count, count.state, step), visit)

    return Generator(run, take)


@handles(map)
def mapped(s: Specialiser, f: object, function: Value, first: Value, /, *others: Value) -> Value:
    source = zipped(s, zip, first, *others) if others else iterator_of(s, first)

    def result(item: Value) -> Value:
        return s.call(function, list(pack_items(item)) if others else [item], {})

    return Generator(lambda consumer: s.each(source, lambda item: consumer(result(item))))


@handles(language.unpack)
def unpack(s: Specialiser, f: object, x: Value, count: Const, star: Const | None = None) -> Value:
    if star is None:
        return pack(*unpack_items(s, x, count.value))
    items = items_of(s, x)
    if items is None:
        rest = listed(s, x)
        if (items := items_of(s, rest)) is None:
            after = Const(count.value - 1 - star.value)
            return call_prelude(s, prelude.list_methods.unpack_starred, rest, star, after)
    if len(items) < count.value - 1:
        s.give_up("there are too few values to unpack")
    parts = language.unpack(items, count.value, star.value)
    return pack(*(list_of(part) if isinstance(part, list) else part for part in parts))


@handles(min, max)
def extreme(s: Specialiser, f: Callee, first: Value, /, *others: Value, **options: Value) -> Value:
    source = iterator_of(s, pack(first, *others) if others else first)
    if options:
        wins = Const(operator.gt if f is max else operator.lt)
        return call_prelude(s, prelude.iterators.extreme, source, wins, **options)
    if isinstance(source, Generator):
        source = iterator_of(s, listed(s, source))
    assert isinstance(source, Indexed)
    if not isinstance(source.length, Const):
        s.do(language.check_not_empty, source.length, Const(f.__name__))
    elif not source.length.value:
        s.give_up("there is nothing to compare")
    best = Box(source.item(Const(0)))

    def visit(item: Value) -> None:
        if item is best.state:
            return
        types = number_type(s, item), number_type(s, best.state)
        if all(typ and typ.scalars == {int} and typ.array is False for typ in types):
            s.put(best, loop_arithmetic(s, f, as_atom(s, best.state), as_atom(s, item)))
        else:
            wins = truth_of(s, binary(s, operator.gt if f is max else operator.lt, item, best.state))
            s.put(best, choose(s, wins, item, best.state))

    s.each(source, visit)
    return best.state


@handles(any, all)
def quantify(s: Specialiser, f: Callee, iterable: Value) -> Value:
    answer = Box(Const(f is all))

    def visit(item: Value) -> Atom:
        decided = truth_of(s, item) if f is any else negate(s, item)
        emit_branch(s, decided, lambda: s.put(answer, Const(f is any)), lambda: None)
        return decided

    s.each(iterable, visit)
    return answer.state


@handles(sorted)
def in_order(
    s: Specialiser, f: object, iterable: Value, /, key: Value = NONE, reverse: Value = FALSE
) -> Value:
    items = listed(s, call_prelude(s, prelude.stand_ins.in_any_order, iterable) if is_none(key) else iterable)
    keys = items if is_none(key) else listed(s, mapped(s, map, key, items))
    if (order := known_order(s, keys, bool(static_key(s, reverse)))) is None:
        compared = gathered_columns(s, keys.state) if has_columns(keys) else as_atom(s, keys)
        order = s.wrap(s.emit(language.sorted_order, [compared, as_atom(s, reverse)], Seq(INT)))
        if (known := items_of(s, items)) is not None and not all(number_type(s, item) for item in known):
            order = pack(*(get_item(s, order, Const(k)) for k in range(len(known))))
    return call_prelude(s, prelude.list_methods.gathered, items, order)


def known_order(s: Specialiser, keys: Value, reverse: bool) -> Value | None:
    """Constants decide an order, and so do the first items of tuples if they all differ."""
    found = items_of(s, keys)
    if found is None:
        return None
    if not all(map(is_static, found)):
        found = tuple(key.items[0] if isinstance(key, Pack) and key.items else UNBOUND for key in found)
        if not all(map(is_static, found)) or len({static_value(key) for key in found}) < len(found):
            return None
    return fold_constants(s, language.sorted_order, [pack(*found), Const(reverse)], {})


@handles((list, "sort"))
def sort(s: Specialiser, name: str, x: Value, /, key: Value = NONE, reverse: Value = FALSE) -> Value:
    replace_items(s, mutable_box(s, x), in_order(s, sorted, x, key, reverse))
    return NONE
