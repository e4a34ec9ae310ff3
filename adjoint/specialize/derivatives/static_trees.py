"""Nested arguments and results at compile time.

A value is *spread* once all of its containers have been opened, so that its numbers can be visited in order.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from adjoint.frontend import records
from adjoint.frontend.callees import class_attribute
from adjoint.ir.nodes import NONE, Atom, Const, Effect, Pack, Var, pack
from adjoint.ir.types import Other, is_inexact
from adjoint.runtime import language, tables, trees
from adjoint.specialize.core.columns import is_split
from adjoint.specialize.core.opening import opened
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import (
    Array,
    Box,
    Callee,
    Choice,
    External,
    Mixed,
    Ref,
    Rows,
    Value,
    View,
    entries,
    table,
)
from adjoint.specialize.data.attributes import FILLED, attribute_names
from adjoint.specialize.data.operands import as_atom
from adjoint.specialize.data.queries import class_of, has_columns, state_of

DEEPEST_ARGUMENT = 32


def children(s: Specialiser, x: Value) -> dict[Any, Value] | None:
    """What a spread container holds, by key. None for a leaf."""
    x = x.state if isinstance(x, Box) and x.cls is not None else x
    if not isinstance(x, Pack) or x.cls in (slice, range):
        return None
    return entries(x) if x.cls is dict else dict(enumerate(x.items))


def rebuilt(x: Value, items: dict[Any, Value], frozen: bool = False) -> Value:
    """A container like x, with these children."""
    if isinstance(x, Box):
        return Box(rebuilt(x.state, items), x.cls, frozen=frozen)
    assert isinstance(x, Pack)
    return table(items) if x.cls is dict else Pack(x.cls, tuple(items.values()))


def spread(s: Specialiser, x: Value, depth: int = 0) -> Value:
    """An argument with all of its containers opened."""
    if depth > DEEPEST_ARGUMENT:
        s.give_up("an argument is cyclic, or very deep")
    if isinstance(x, (Ref, Choice)):
        s.give_up("an object that may have several names goes into a derivative, or comes out of one")
    if isinstance(x, External):
        x.is_differentiated = True
        cls = type(x.value)
        if trees.children(x.value) is None:
            return s.give_up("an argument is an unusual sort of number") if trees.is_inexact(x.value) else x
        if cls not in (list, tuple, dict) and not records.is_named_tuple(cls):
            if not trees.is_record_class(cls) or trees.is_wrapper(x.value):
                s.give_up("an argument is an unusual sort of container")
            names = attribute_names(s, x)
            if any(isinstance(class_attribute(cls, name), functools.cached_property) for name in names):
                s.give_up(FILLED)
            x = Box(table({name: s.externals.part(x, name, True) for name in names}), cls)
    is_input, x = isinstance(x, External) and x.opened is None and s.plan.may_split_inputs, opened(s, x)
    if is_input and has_columns(x):
        return x
    if isinstance(x, Pack) and class_of(s, x):
        return Pack(x.cls, tuple(spread(s, item, depth + 1) for item in x.items))
    if isinstance(x, Box) and x.cls is not None:
        return Box(spread(s, state_of(s, x), depth + 1), x.cls, frozen=True)
    return x


def map_numbers(
    s: Specialiser, x: Value, change: Callable[[Value], Value], other: Value | None = None
) -> Value:
    """A spread value with each float, array or list of them changed. Other leaves become `other`, if given."""
    if isinstance(x, Box) and is_split(x.state):
        whole = _map_columns(s, x.state, change, other is not None)
        return x if other is None else whole
    if isinstance(x, Pack):
        is_key = [x.cls is dict and k % 2 == 0 for k in range(len(x.items))]
        return Pack(
            x.cls, tuple(i if key else map_numbers(s, i, change, other) for i, key in zip(x.items, is_key))
        )
    if isinstance(x, Box) and isinstance(x.state, Pack):
        return Box(map_numbers(s, x.state, change, other), x.cls, frozen=other is None)
    if isinstance(x, (Var, Const, Box, View)) and is_inexact(as_atom(s, x).type):
        return change(x)
    if isinstance(x, Box) and x.cls is list and other is not None:
        s.give_up("a list of integers is among the differentiated values")
    return other or x


def _map_columns(s: Specialiser, state: Value, change: Callable[[Value], Value], builds: bool) -> Atom:
    """If it `builds` one, a real list of the changed items, with None for the leaves that are not floats."""

    def call(function: Callee, *args: Atom) -> Atom:
        return s.emit(function, list(args), Other(list), Effect.VIEW, True) if builds else NONE

    if isinstance(state, Var):
        return as_atom(s, change(Box(state, list))) if is_inexact(state.type) else call(tables.nones, state)
    assert isinstance(state, Pack)
    if state.cls is Mixed:
        return call(tables.nones, state.items[1])
    if state.cls is Rows:
        return call(language.from_rows, *state.items[:2], _map_columns(s, state.items[2], change, builds))
    layout, columns = state.items[0].value, [_map_columns(s, x, change, builds) for x in state.items[1:]]
    return call(language.from_columns, Const(layout.cls), pack(*map(Const, layout.keys)), *columns)


def numbers_in(s: Specialiser, x: Value) -> list[Value]:
    found: list[Value] = []

    def visit(leaf: Value) -> Value:
        found.append(leaf)
        return leaf

    map_numbers(s, x, visit)
    return found


def atoms_in(s: Specialiser, x: Value) -> list[Atom]:
    return [as_atom(s, leaf) for leaf in numbers_in(s, x)]


def filled(s: Specialiser, form: Value, atoms: Iterable[Atom], other: Value | None = None) -> Value:
    """A spread value with these in place of its numbers."""
    remaining = iter(atoms)
    return map_numbers(s, form, lambda _: s.wrap(next(remaining)), other)


def paths_of(s: Specialiser, x: Value, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Atom]]:
    """Each float, array or list of them in a result, and the keys that lead to it."""
    if isinstance(x, Box) and not isinstance(x, Array):
        x = state_of(s, x)
    if isinstance(x, Pack):
        for key, item in entries(x).items() if x.cls is dict else enumerate(x.items):
            yield from paths_of(s, item, (*path, key))
    elif not isinstance(x, External):
        atom = as_atom(s, x)
        if is_inexact(atom.type):
            yield path, atom
        elif isinstance(atom.type, Other) and atom.type.maybe_active:
            s.give_up("text that depends on a differentiated value is returned")
