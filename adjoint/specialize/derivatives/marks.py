"""Marks where a derivative begins and ends. `transforms` fills it in later, innermost first.

The function that the user asked about goes through here exactly as a `grad` nested inside it does.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from adjoint.frontend.callees import Request
from adjoint.ir import ops
from adjoint.ir.kinds import Kind, Number, Seq, is_inexact, stacked_kind, with_varied
from adjoint.ir.nodes import NONE, Atom, Const, Effect, Var, pack
from adjoint.runtime import arrays
from adjoint.specialize.core.values import Value
from adjoint.specialize.derivatives.trees import atoms_in, filled, map_numbers, numbers_in, spread
from adjoint.specialize.interpreter.calls import Specialiser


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


def seed_kind(kind: Kind) -> Kind:
    """A caller gives a seed the type of its value, which is real where a value that may be complex is."""
    own = derivative_kind(kind)
    if not (isinstance(kind, Number) and isinstance(own, Number)):
        return own
    return replace(own, types=own.types | {dtype.type for dtype in kind.dtypes if dtype.kind == "f"})


@dataclass
class Inputs:
    variables: list[Atom]
    arguments: list[Value]
    """The differentiated arguments, spread."""
    level: Any = None

    def gradients(self, s: Specialiser, cotangents: list[Var]) -> tuple[Value, ...]:
        return derivatives_like(s, pack(*self.arguments), cotangents, conjugated=True).items


def derivatives_like(s: Specialiser, form: Value, derivatives: list[Var], conjugated: bool = False) -> Value:
    """A spread value with a derivative, in fresh memory, in place of each number."""
    remaining = iter(derivatives)
    return map_numbers(s, form, lambda _: fresh(s, next(remaining), conjugated), NONE)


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


def conjugate(s: Specialiser, d: Atom) -> Atom:
    """Users see cotangents as gradients are given, not as they travel."""
    return s.emit(np.conj, [d], d.kind, derived=True) if getattr(d.kind, "category", "") == "c" else d


def begin(s: Specialiser, values: list[Value], is_outermost: bool) -> Inputs:
    """Makes each leaf an independent variable."""
    arguments = [spread(s, x) for x in values]
    if not all(numbers_in(s, x) for x in arguments):
        s.give_up("a differentiated argument has no floats")
    atoms = atoms_in(s, pack(*arguments))
    if is_outermost:  # each is already a variable of its own, and the function may write to it
        for atom in atoms:
            assert isinstance(atom, Var)
            atom.kind = with_varied(atom.kind, True)
        return Inputs(atoms, arguments)
    variables = s.emit_several(ops.begin, atoms, {}, [with_varied(a.kind, True) for a in atoms], Effect.VIEW)
    for variable, atom in zip(variables, atoms):
        variable.name = getattr(atom, "name", None)
    return Inputs(list(variables), list(filled(s, pack(*arguments), variables).items))


@contextlib.contextmanager
def inside(s: Specialiser, is_forward: bool) -> Iterator[ops.Level]:
    s.levels.append(level := ops.Level(is_forward, bool(s.levels)))
    try:
        yield level
    finally:
        s.levels.pop()


def end(
    s: Specialiser, level: ops.Level, inputs: list[Atom], outputs: list[Atom], seeds: list[Atom]
) -> list[Var]:
    kinds = [derivative_kind(atom.kind) for atom in (outputs if level.is_forward else inputs)]
    args: list[Atom] = [pack(*inputs), pack(*outputs), pack(*seeds), Const(level)]
    return s.emit_several(
        ops.end_forward if level.is_forward else ops.end_reverse, args, {}, kinds, Effect.OPAQUE
    )


def targets_of(s: Specialiser, request: Request, args: list[Value], kwargs: dict[str, Value]) -> list[Value]:
    if any(isinstance(target, str) and target not in kwargs for target in request.targets):
        s.give_up("a differentiated argument is left to its default")
    return [kwargs[target] if isinstance(target, str) else args[target] for target in request.targets]


def call_with_inputs(
    s: Specialiser,
    f: Value,
    args: list[Value],
    kwargs: dict[str, Value],
    request: Request,
    is_outermost: bool,
) -> tuple[Value, Inputs]:
    """Calls f with the request's targets as independent variables."""
    args, kwargs = list(args), dict(kwargs)
    inputs = begin(s, targets_of(s, request, args, kwargs), is_outermost)
    for target, x in zip(request.targets, inputs.arguments):
        holder: Any = kwargs if isinstance(target, str) else args
        holder[target] = x
    with inside(s, request.mode == "jvp") as inputs.level:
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


def batch_kind(example: Kind, size: Atom) -> Kind:
    return stacked_kind(example, getattr(size.kind, "size", None))


def begin_batch(s: Specialiser, stacks: list[Atom], kinds: list[Kind]) -> list[Var]:
    """One example of each of these, whose first axis is the batch."""
    examples = s.emit_several(ops.begin_batch, list(stacks), {}, kinds, Effect.OPAQUE)
    for example, stack in zip(examples, stacks):
        example.name = getattr(stack, "name", None)
    return examples


def end_batch(s: Specialiser, examples: list[Var], outputs: list[Atom], size: Atom) -> list[Var]:
    kinds = [batch_kind(output.kind, size) for output in outputs]
    return s.emit_several(ops.end_batch, [pack(*examples), pack(*outputs), size], {}, kinds, Effect.OPAQUE)
