"""Emits the `begin` and `end` around a derivative or a batch. `transforms` expands each pair, innermost first.

The function that the user asked about goes through here exactly as a `grad` nested inside it does.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from adjoint.analysis.derivative_types import derivative_type
from adjoint.frontend.callees import Request
from adjoint.ir import ops
from adjoint.ir.nodes import NONE, Atom, Const, Effect, Var, pack, pack_items
from adjoint.ir.types import Number, Seq, Type, stacked_type, with_activity
from adjoint.runtime import arrays, tables
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import Value
from adjoint.specialize.data.operands import as_atom
from adjoint.specialize.data.queries import items_of, number_type
from adjoint.specialize.derivatives.static_trees import atoms_in, filled, map_numbers, numbers_in, spread


@dataclass
class Inputs:
    variables: list[Atom]
    arguments: list[Value]
    """The differentiated arguments, spread."""
    level: ops.Level

    def gradients(self, s: Specialiser, cotangents: list[Var]) -> tuple[Value, ...]:
        return pack_items(derivatives_like(s, pack(*self.arguments), cotangents, conjugated=True))


def derivatives_like(s: Specialiser, form: Value, derivatives: list[Var], conjugated: bool = False) -> Value:
    """A spread value with a derivative, in fresh memory, in place of each number."""
    remaining = iter(derivatives)
    return map_numbers(s, form, lambda _: fresh(s, next(remaining), conjugated), NONE)


def fresh(s: Specialiser, d: Var, conjugated: bool) -> Value:
    """A derivative in memory of its own. A pullback's cotangents are `conjugated`, and that is undone here."""
    typ = d.type
    if isinstance(typ, Seq):
        if typ.item is None or typ.item.array is None or typ.item.category == "c":
            s.give_up("a list of unknown length holds complex numbers, or both arrays and scalars")
        if typ.item.array:
            return s.wrap(s.emit(tables.copies, [d], typ, generated=True))
    elif conjugated and isinstance(typ, Number) and typ.category == "c":
        d = s.emit(np.conj, [d], typ, generated=True)
        d = s.emit(np.asarray, [d], typ, Effect.VIEW, generated=True) if typ.array and typ.shape == () else d
    if isinstance(typ, Number) and typ.array is False:
        return d
    return s.wrap(s.emit(arrays.own, [d], typ, generated=True))


def conjugate(s: Specialiser, d: Atom) -> Atom:
    """Converts between a pullback's cotangents and the user's, which are their conjugates."""
    return s.emit(np.conj, [d], d.type, generated=True) if getattr(d.type, "category", "") == "c" else d


def begin(s: Specialiser, values: list[Value], is_outermost: bool) -> tuple[list[Atom], list[Value]]:
    """Makes each leaf an independent variable. Returns those, and the values that hold them."""
    arguments = [spread(s, x) for x in values]
    if not all(numbers_in(s, x) for x in arguments):
        s.give_up("a differentiated argument has no floats")
    atoms = atoms_in(s, pack(*arguments))
    if is_outermost:  # each is already a variable of its own, and the function may write to it
        for atom in atoms:
            assert isinstance(atom, Var)
            atom.type = with_activity(atom.type, True)
        return atoms, arguments
    variables = s.emit_several(
        ops.begin, atoms, {}, [with_activity(a.type, True) for a in atoms], Effect.VIEW
    )
    for variable, atom in zip(variables, atoms):
        variable.name = getattr(atom, "name", None)
    return list(variables), list(pack_items(filled(s, pack(*arguments), variables)))


@contextlib.contextmanager
def inside_derivative(s: Specialiser, is_forward: bool) -> Iterator[ops.Level]:
    s.levels.append(level := ops.Level(is_forward, bool(s.levels)))
    try:
        yield level
    finally:
        s.levels.pop()


def end_derivative(
    s: Specialiser, level: ops.Level, inputs: list[Atom], outputs: list[Atom], seeds: list[Atom]
) -> list[Var]:
    types = [derivative_type(atom.type) for atom in (outputs if level.is_forward else inputs)]
    args: list[Atom] = [pack(*inputs), pack(*outputs), pack(*seeds), Const(level)]
    return s.emit_several(
        ops.end_forward if level.is_forward else ops.end_reverse, args, {}, types, Effect.OPAQUE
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
    is_plain_gradient = is_outermost and request.mode == "grad" and not request.batched
    s.plan.may_split_inputs = is_plain_gradient and s.plan.may_grow and not s.externals.is_standalone
    variables, arguments = begin(s, targets_of(s, request, args, kwargs), is_outermost)
    s.plan.may_split_inputs = False
    for target, x in zip(request.targets, arguments):
        if isinstance(target, str):
            kwargs[target] = x
        else:
            args[target] = x
    with inside_derivative(s, request.mode == "jvp") as level:
        return s.call(f, args, kwargs), Inputs(variables, arguments, level)


def scalar_result(s: Specialiser, value: Value, request: Request, is_outermost: bool) -> Atom:
    if request.has_aux:
        items = items_of(s, value)
        value = items[0] if items is not None and len(items) == 2 else NONE
    typ = number_type(s, value)
    if typ is None or typ.category == "c" or typ.shape not in ((), None):
        s.give_up("the result is not a real scalar")
    if typ.shape is None and not is_outermost:  # the operator itself checks the outermost result
        s.give_up("the result may not be a scalar")
    return as_atom(s, value)


def batch_type(example: Type, size: Atom) -> Type:
    return stacked_type(example, getattr(size.type, "size", None))


def begin_batch(s: Specialiser, stacks: list[Atom], types: list[Type]) -> list[Var]:
    """One example of each of these, whose first axis is the batch."""
    examples = s.emit_several(ops.begin_batch, list(stacks), {}, types, Effect.OPAQUE)
    for example, stack in zip(examples, stacks):
        example.name = getattr(stack, "name", None)
    return examples


def end_batch(s: Specialiser, examples: list[Var], outputs: list[Atom], size: Atom) -> list[Var]:
    types = [batch_type(output.type, size) for output in outputs]
    return s.emit_several(ops.end_batch, [pack(*examples), pack(*outputs), size], {}, types, Effect.OPAQUE)
