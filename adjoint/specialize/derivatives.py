"""Marks where a derivative begins and ends. `transforms` fills it in later, innermost first.

The function that the user asked about goes through here exactly as a `grad` nested inside it does.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from adjoint.frontend import records
from adjoint.frontend.callees import Derived, Request
from adjoint.ir import ops
from adjoint.ir.kinds import Kind, Number, Other, Seq, is_inexact, with_varied
from adjoint.ir.nodes import NONE, Atom, Const, Effect, Pack, Var, pack
from adjoint.runtime import arrays, trees
from adjoint.specialize.calls import Specialiser, handles
from adjoint.specialize.values import Array, Box, External, Value, View, table

DEEPEST_ARGUMENT = 32


def derivative_kind(kind: Kind) -> Kind:
    """The kind of a tangent or cotangent."""
    if isinstance(kind, Seq):
        item = derivative_kind(kind.item or Number(frozenset({float})))
        assert isinstance(item, Number)
        return Seq(item, kind.is_tape)
    assert isinstance(kind, Number)
    dtypes = (
        {dtype for dtype in kind.dtypes if dtype.kind == kind.category}
        if is_inexact(kind)
        else {np.dtype(float)}
    )
    return Number(frozenset(dtype.type for dtype in dtypes), kind.shape, kind.array, True)


def spread(s: Specialiser, x: Value, depth: int = 0) -> Value:
    """An argument with all of its containers opened."""
    if depth > DEEPEST_ARGUMENT:
        s.give_up("an argument is cyclic, or very deep")
    if isinstance(x, External):
        x.parts["differentiated"] = True
        cls = type(x.value)
        if trees.children(x.value) is None:
            return (
                x if not trees.is_inexact(x.value) else s.give_up("an argument is an unusual sort of number")
            )
        if cls not in (list, tuple, dict) and not records.is_named_tuple(cls):
            if not trees.is_record_class(cls):
                s.give_up("an argument is an unusual sort of container")
            names, constant = list(trees.attributes(x.value)), s.externals.constant
            s.externals.require(f"list({constant(trees.attributes)}({x.name})) == {constant(names)}")
            x = Box(table({name: s.externals.part(x, name, True) for name in names}), cls)
    x = s.opened(x)
    if isinstance(x, Pack):
        return Pack(x.cls, tuple(spread(s, item, depth + 1) for item in x.items))
    if isinstance(x, Box) and x.cls is not None:
        return Box(spread(s, s.state_of(x), depth + 1), x.cls, frozen=True)
    return x


def map_numbers(s: Specialiser, x: Value, change: Callable[[Value], Value], other: Value = None) -> Value:
    """A spread value with each float, array or list of them changed. Other leaves become `other`, if given."""
    if isinstance(x, Pack):
        is_key = [x.cls is dict and k % 2 == 0 for k in range(len(x.items))]
        return Pack(
            x.cls, tuple(i if key else map_numbers(s, i, change, other) for i, key in zip(x.items, is_key))
        )
    if isinstance(x, Box) and isinstance(x.state, Pack):
        return Box(map_numbers(s, x.state, change, other), x.cls, frozen=other is None)
    if isinstance(x, (Var, Const, Box, View)) and is_inexact(s.atom(x).kind):
        return change(x)
    if isinstance(x, Box) and x.cls is list and other is not None:
        s.give_up("a list of integers is among the differentiated values")
    return other or x


def numbers_in(s: Specialiser, x: Value) -> list[Value]:
    found: list[Value] = []
    map_numbers(s, x, lambda leaf: found.append(leaf) or leaf)  # type: ignore[func-returns-value]
    return found


def is_integers(s: Specialiser, x: Value) -> bool:
    return not numbers_in(s, x)


@dataclass
class Inputs:
    variables: list[Atom]
    arguments: list[Value]

    def filled(self, s: Specialiser, derivatives: list[Var], conjugated: bool = True) -> list[Value]:
        """The arguments again, with a derivative in fresh memory at each leaf."""
        remaining = iter(derivatives)
        return [
            map_numbers(s, x, lambda _: fresh(s, next(remaining), conjugated), NONE) for x in self.arguments
        ]


def fresh(s: Specialiser, d: Var, conjugated: bool) -> Value:
    """Cotangents travel conjugated, and are put right here."""
    kind = d.kind
    if isinstance(kind, Seq):
        if kind.item is None or kind.item.array is not False or kind.item.category == "c":
            s.give_up("a list of unknown length holds arrays or complex numbers")
    elif conjugated and isinstance(kind, Number) and kind.category == "c":
        d = s.emit(np.conj, [d], kind, derived=True)
        d = s.emit(np.asarray, [d], kind, Effect.VIEW, derived=True) if kind.array and kind.shape == () else d
    if isinstance(kind, Number) and kind.array is False:
        return d
    return s.wrap(s.emit(arrays.own, [d], kind, derived=True))


def begin(s: Specialiser, values: list[Value], is_outermost: bool) -> Inputs:
    """Makes each leaf an independent variable."""
    arguments = [spread(s, x) for x in values]
    if any(is_integers(s, x) for x in arguments):
        s.give_up("a differentiated argument has no floats")
    atoms = [s.atom(leaf) for x in arguments for leaf in numbers_in(s, x)]
    if is_outermost:  # each is already a variable of its own, and the function may write to it
        for atom in atoms:
            assert isinstance(atom, Var)
            atom.kind = with_varied(atom.kind, True)
        return Inputs(atoms, arguments)
    variables = s.emit_several(ops.begin, atoms, {}, [with_varied(a.kind, True) for a in atoms], Effect.VIEW)
    for variable, atom in zip(variables, atoms):
        variable.name = getattr(atom, "name", None)
    remaining = iter(variables)
    return Inputs(list(variables), [map_numbers(s, x, lambda _: s.wrap(next(remaining))) for x in arguments])


def end(s: Specialiser, marker: Any, inputs: list[Atom], outputs: list[Atom], seeds: list[Atom]) -> list[Var]:
    kinds = [derivative_kind(atom.kind) for atom in (inputs if marker is ops.end_reverse else outputs)]
    return s.emit_several(marker, [pack(*inputs), pack(*outputs), pack(*seeds)], {}, kinds, Effect.OPAQUE)


def call_with_inputs(
    s: Specialiser,
    f: Value,
    args: list[Value],
    kwargs: dict[str, Value],
    request: Request,
    is_outermost: bool,
) -> tuple[Value, Inputs]:
    args, kwargs = list(args), dict(kwargs)
    if any(isinstance(target, str) and target not in kwargs for target in request.targets):
        s.give_up("a differentiated argument is left to its default")
    holders: list[Any] = [kwargs if isinstance(target, str) else args for target in request.targets]
    inputs = begin(s, [holder[target] for holder, target in zip(holders, request.targets)], is_outermost)
    for holder, target, x in zip(holders, request.targets, inputs.arguments):
        holder[target] = x
    return s.call(f, args, kwargs), inputs


def scalar_result(s: Specialiser, value: Value, request: Request, is_outermost: bool) -> Atom:
    if request.has_aux:
        items = s.items(value)
        value = items[0] if items is not None and len(items) == 2 else None
    kind = s.number_kind(value)
    if kind is None or kind.category == "c" or kind.shape not in ((), None):
        s.give_up("the result is not a real scalar")
    if kind.shape is None and not is_outermost:  # the operator itself checks the outermost result
        s.give_up("the result may not be a scalar")
    return s.atom(value)


@handles(Derived)
def nested_gradient(
    s: Specialiser, derived: Derived, f: Value, args: list[Value], kwargs: dict[str, Value]
) -> Value:
    request = derived.request(len(args), tuple(kwargs))
    value, inputs = call_with_inputs(s, f, args, kwargs, request, False)
    output = scalar_result(s, value, request, False)
    gradients = inputs.filled(s, end(s, ops.end_reverse, inputs.variables, [output], [Const(1.0)]))
    gradient = gradients[0] if request.single else pack(*gradients)
    if request.with_value:
        return pack(pack(*(s.items(value) or ())) if request.has_aux else value, gradient)
    return pack(gradient, (s.items(value) or ())[1]) if request.has_aux else gradient


def paths_of(s: Specialiser, x: Value, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Atom]]:
    """Each float, array or list of them in a result, and the keys that lead to it."""
    if isinstance(x, Box) and not isinstance(x, Array):
        x = s.state_of(x)
    if isinstance(x, Pack):
        pairs = (
            zip((key.value for key in x.items[::2]), x.items[1::2]) if x.cls is dict else enumerate(x.items)
        )
        for key, item in pairs:
            yield from paths_of(s, item, (*path, key))
    elif not isinstance(x, External):
        atom = s.atom(x)
        if is_inexact(atom.kind):
            yield path, atom
        elif isinstance(atom.kind, Other) and atom.kind.varied:
            s.give_up("text that depends on a differentiated value is returned")
