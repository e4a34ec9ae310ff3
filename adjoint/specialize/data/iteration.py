"""Iteration. A known number of unlike items is unrolled; everything else becomes a loop over a range."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from adjoint.ir.builder import is_const
from adjoint.ir.nodes import (
    FALSE,
    TRUE,
    Atom,
    Block,
    Const,
    Pack,
    Var,
    is_static,
    pack_items,
    static_value,
    walk,
)
from adjoint.ir.types import BOOL, INT, Shape
from adjoint.runtime import language
from adjoint.specialize.core.choices import decide
from adjoint.specialize.core.columns import is_empty
from adjoint.specialize.core.known_values import LARGEST_COMPILED_IN, example_of, specialize_on_value
from adjoint.specialize.core.opening import opened, read_state
from adjoint.specialize.core.peeling import changes_rank, has_iteration, loop_or_peel
from adjoint.specialize.core.regions import emit_branch, emit_loop
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.tables import LONGEST_UNROLLED
from adjoint.specialize.core.values import (
    CONFLICT,
    Array,
    Box,
    Choice,
    External,
    Generator,
    Indexed,
    Nullable,
    Row,
    Value,
    View,
    Visit,
    is_none,
    is_pack,
    lift,
    list_of,
)
from adjoint.specialize.data.list_columns import item_at
from adjoint.specialize.data.look_ups import look_up
from adjoint.specialize.data.operands import as_atom, fail, loop_arithmetic, static_key
from adjoint.specialize.data.queries import (
    class_of,
    entries_of,
    has_columns,
    is_scalar,
    items_of,
    named_method,
    number_type,
    type_name,
)
from adjoint.specialize.data.subscripts import get_item

LONGEST_RETRIED = 32
"""A loop of known length, up to this, unrolls if it cannot be followed as a loop. So does one whose length
the arguments decide, up to `LARGEST_COMPILED_IN`."""
LONGEST_IN_RULE = 16
"""A rule's loop of known length always unrolls, up to this."""


def truth_of(s: Specialiser, x: Value) -> Atom:
    """An operand that is as true as x."""
    if isinstance(x, Choice):
        return s.flag(Box(decide(s, x, lambda decided: truth_of(s, decided))))
    if is_pack(x, Nullable):
        answer = Box(FALSE)
        emit_branch(s, x.items[0], lambda: s.put(answer, truth_of(s, x.items[1])), lambda: None)
        return s.flag(answer)
    if isinstance(x, Const):
        return Const(bool(x.value))
    if number_type(s, x) is not None or (isinstance(x, Var) and not isinstance(x.type, Shape)):
        return as_atom(s, x)
    if (cls := class_of(s, x)) is None:
        s.give_up("a condition is known only at run time")
    if (method := named_method(s, x, "__bool__")) is not None:
        return truth_of(s, s.call(method, [], {}))
    if hasattr(cls, "__bool__") and cls is not range:
        s.give_up("a condition is known only at run time")
    return truth_of(s, length_of(s, x)) if hasattr(cls, "__len__") else TRUE


def negate(s: Specialiser, x: Value) -> Atom:
    cond = truth_of(s, x)
    if isinstance(cond, Const):
        return Const(not cond.value)
    return s.emit(operator.not_, [cond], BOOL, generated=True)


def length_of(s: Specialiser, x: Value) -> Atom:
    if isinstance(x, External) and (x.added is not None or x.opened is not None):
        x = opened(s, x)
    if isinstance(x, Indexed) and x.is_view:
        for check in x.checks:
            check()
        return x.length
    if isinstance(x, Row):
        return x.length
    if isinstance(x, Box) and is_empty(x.state):
        return Const(0)
    if isinstance(x, Box) and has_columns(x):
        return length_of(s, Box(pack_items(read_state(s, x))[1], list))
    if (found := look_up(s, len, [x], {})) is not None:
        return as_atom(s, found)
    if (method := named_method(s, x, "__len__")) is not None:
        return as_atom(s, s.call(method, [], {}))
    if is_pack(x, range):
        if is_static(x):
            return Const(len(static_value(x)))
        return s.emit(len, [x], INT, generated=True)
    if isinstance(x, External) and type(x.value) in (list, dict) and x.opened is None:
        return s.emit(len, [s.externals.measured(x)], INT, generated=True)
    if (items := items_of(s, x)) is not None:
        return Const(len(items))
    if (members := entries_of(s, x)) is not None:
        return Const(len(members))
    if isinstance(x, Const) and isinstance(x.value, str):
        return Const(len(x.value))
    atom = as_atom(s, x)
    return s.emit(len, [atom], INT) if isinstance(atom.type, Shape) else s.length(atom)


def iterator_over(s: Specialiser, items: Sequence[Value]) -> Indexed:
    return Indexed(Const(len(items)), lambda k: items[static_key(s, k)], len(items))


def iterator_of(s: Specialiser, x: Value) -> Indexed | Generator:
    if isinstance(choice := x, Choice):
        return Generator(lambda visit: decide(s, choice, partial(_visit_all, s, visit)))
    if isinstance(x, Row):
        owner, depth, first = x.table, x.depth, x.start
        return Indexed(
            x.length, lambda k: item_at(s, owner, depth, loop_arithmetic(s, operator.add, first, k))
        )
    if isinstance(x, Indexed) and x.is_view:
        return replace(x, is_view=False, unused=Box(TRUE), taken=Box(Const(0), name="position"))
    if isinstance(x, Indexed) and not is_const(x.taken.state, 0):
        return rest_of(s, x)
    if isinstance(x, (Indexed, Generator)):
        return x
    x = look_up(s, tuple, [x], {}) or x
    if class_of(s, x) is range and is_pack(x := opened(s, x), range):
        start, _, step = x.items
        return Indexed(
            length_of(s, x),
            lambda k: loop_arithmetic(s, operator.add, start, loop_arithmetic(s, operator.mul, k, step)),
            span=x,
        )
    if (method := named_method(s, x, "__iter__")) is not None:
        if named_method(s, x, "__next__") is not None:
            s.give_up("an object is its own iterator")
        return iterator_of(s, s.call(method, [], {}))
    if isinstance(x, Const) and isinstance(x.value, str) and len(x.value) <= LONGEST_UNROLLED:
        return iterator_over(s, [*map(Const, x.value)])
    x = opened(s, x)
    if isinstance(x, Pack) and issubclass(x.cls, tuple):
        return iterator_over(s, x.items)
    if isinstance(x, (Array, View)):
        return Indexed(length_of(s, x), lambda k: get_item(s, x, k))
    if isinstance(x, Box) and x.cls is dict:
        return unchanging(s, x, iterator_over(s, [*map(lift, entries_of(s, x) or ())]))
    if isinstance(x, Box) and x.cls is list:
        items, iterator = items_of(s, x), Indexed(length_of(s, x), lambda k: get_item(s, x, k))
        return unchanging(s, x, replace(iterator, unroll=None if items is None else len(items)))
    if (cls := class_of(s, x)) and not isinstance(x, Box) and (is_none(x) or is_scalar(s, x)):
        fail(s, TypeError, Const(f"{type_name(cls)!r} object is not iterable"))
    s.give_up("this iterates over something that is known only at run time")


def rest_of(s: Specialiser, x: Indexed) -> Indexed:
    """The items that `next` has left."""
    consume(s, x)
    taken = as_atom(s, x.taken.state)
    return Indexed(
        loop_arithmetic(s, operator.sub, x.length, taken),
        lambda k: x.item(loop_arithmetic(s, operator.add, taken, k)),
        None if x.unroll is None else x.unroll - static_key(s, taken),
        checks=x.checks,
    )


def _visit_all(s: Specialiser, visit: Visit, x: Value) -> Value:
    s.each(x, visit)
    return FALSE


def unchanging(s: Specialiser, box: Box, iterator: Indexed) -> Indexed:
    """A container that grows or shrinks while it is iterated over is left to the general translation."""
    resizes, fetch = box.resizes, iterator.item

    def check() -> None:
        if box.resizes != resizes:
            s.give_up("a container changes while it is iterated over")

    def item(k: Atom) -> Value:
        check()
        return fetch(k)

    iterator.item = item
    iterator.checks.append(check)
    return iterator


def consume(s: Specialiser, iterator: Indexed | Generator) -> None:
    if not (isinstance(iterator.unused.state, Const) and iterator.unused.state.value):
        s.give_up("an iterator is used more than once")
    s.put(iterator.unused, FALSE)


def each(s: Specialiser, x: Value, visit: Visit) -> None:
    """`visit` may return whether to stop."""
    iterator = iterator_of(s, x)
    consume(s, iterator)
    if isinstance(iterator, Generator):
        iterator.run(visit)
        return
    known = iterator.length.value if isinstance(iterator.length, Const) else None
    if iterator.unroll is not None or known == 0:
        unrolled(s, iterator, visit, iterator.unroll if known is None else known)
    elif known is not None and known <= LONGEST_IN_RULE and s.in_rule:
        unrolled(s, iterator, visit, known)  # a rule's short loops run over axes
    else:
        roll_or_unroll(s, iterator, visit, known)
    for check in iterator.checks:
        check()


def roll_or_unroll(s: Specialiser, iterator: Indexed, visit: Visit, known: int | None) -> None:
    """A loop if that works, or else, if it is short, its iterations one after another."""
    count = example_of(s, iterator.length) if known is None else known
    if count is None or count > (LARGEST_COMPILED_IN if known is None else LONGEST_RETRIED):
        return rolled(s, iterator, visit)

    def roll() -> None:
        start, before = s.now(), len(s.stmts)
        s.unrollable += 1
        try:
            rolled(s, iterator, visit)
        finally:
            s.unrollable -= 1
        if any(map(has_lost_length, s.changed_since(start))):
            s.could_unroll = max(s.could_unroll, count, 1)
            if s.prefers_unrolling or (s.peels and any(map(changes_rank, walk(Block(s.stmts[before:]))))):
                s.give_up("a container is filled")

    if s.attempt(roll):
        return None
    length = specialize_on_value(s, iterator.length) or iterator.length
    if iterator.span is not None:
        span = Pack(range, tuple(specialize_on_value(s, part) or part for part in iterator.span.items))
        if is_static(span):
            steps = static_value(span)[:: -1 if iterator.backwards else 1]
            return unrolled(s, iterator_over(s, [*map(Const, steps)]), visit, count)
    return unrolled(s, replace(iterator, length=length), visit, count)


def rolled(s: Specialiser, iterator: Indexed, visit: Visit) -> None:
    def one_iteration(k: Atom) -> Atom:
        return visit(iterator.item(k)) or FALSE

    def whole() -> None:
        if iterator.span is not None:
            emit_loop(s, lambda item: visit(item) or FALSE, shortest(iterator.span), iterator.backwards)
        else:
            emit_loop(s, one_iteration, Pack(range, (iterator.length,)))

    loop_or_peel(
        s,
        whole,
        runs=lambda: has_iteration(s, 0, iterator.length),
        first=lambda: one_iteration(Const(0)),
        rest=lambda: emit_loop(s, one_iteration, Pack(range, (Const(1), iterator.length))),
    )


def unrolled(s: Specialiser, iterator: Indexed, visit: Visit, count: int | None) -> None:
    stopped = Box(FALSE, name="done")

    def step(k: int) -> None:
        inside = has_iteration(s, k, iterator.length)
        emit_branch(s, inside, lambda: s.put(stopped, visit(iterator.item(Const(k))) or FALSE), lambda: None)

    for k in range(count or 0):
        s.unrolling += k > 0
        try:
            emit_branch(s, s.flag(stopped), lambda: None, lambda: step(k))  # noqa: B023
        finally:
            s.unrolling -= k > 0


def counted_items(s: Specialiser, x: Value) -> tuple[Value, ...] | None:
    """Like `items_of`, for anything iterable. It compiles for the present length of what is short."""
    if (items := items_of(s, x)) is not None:
        return items
    iterator = iterator_of(s, x)
    if isinstance(iterator, Generator):
        return counted_items(s, listed(s, iterator))
    count = example_of(s, iterator.length)
    if count is None or count > LONGEST_UNROLLED:
        return None
    specialize_on_value(s, iterator.length)
    consume(s, iterator)
    return tuple(iterator.item(Const(k)) for k in range(count))


def listed(s: Specialiser, x: Value) -> Box:
    """`list(x)`."""
    result = list_of(())
    source = opened(s, x)
    if isinstance(source, Box) and source.cls is list and isinstance(source.state, Var):
        result.state = s.emit(list, [source.state], source.state.type)
    else:
        s.each(x, lambda item: s.append(result, item))
    return result


def unpack_items(s: Specialiser, x: Value, count: int) -> list[Value]:
    if (items := items_of(s, x)) is None:
        if isinstance(x, Var) and x.type == Shape(None):
            emit_length_check(s, x, count)
            return [get_item(s, x, Const(k)) for k in range(count)]
        iterator = iterator_of(s, x)
        if isinstance(iterator, Generator):
            return unpack_items(s, listed(s, iterator), count)
        consume(s, iterator)
        if not isinstance(iterator.length, Const):
            emit_length_check(s, iterator.length, count)
        elif iterator.length.value != count:
            s.give_up("there are too many or too few values to unpack")
        items = tuple(iterator.item(Const(k)) for k in range(count))
    if len(items) != count:
        s.give_up("there are too many or too few values to unpack")
    return list(items)


def emit_length_check(s: Specialiser, length: Atom, count: int) -> None:
    if isinstance(length.type, Shape):
        length = s.emit(len, [length], INT)
    s.do(language.check_length, length, Const(count))


def has_lost_length(box: Box) -> bool:
    if box.cls is list:
        return not is_pack(box.state, list)
    return box.cls is not None and box.state is CONFLICT


def shortest(span: Pack) -> Pack:
    """`range(n)` rather than `range(0, n, 1)`."""
    start, stop, step = span.items
    if not (isinstance(step, Const) and step.value == 1):
        return span
    return Pack(range, (stop,) if isinstance(start, Const) and start.value == 0 else (start, stop))
