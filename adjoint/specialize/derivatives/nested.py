"""The operators where compiled code calls them: each emits a `begin`/`end` region for `transforms`."""

from __future__ import annotations

import functools
import operator
import types
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from adjoint.analysis.derivative_types import derivative_type
from adjoint.errors import AdjointError
from adjoint.frontend.callees import Derived, Request, python_method
from adjoint.ir.nodes import NONE, Atom, Const, Effect, Pack, Stmt, pack, static_value
from adjoint.ir.types import Number, Type, same_shape
from adjoint.runtime import arrays, batches
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import Box, Closure, External, Partial, Value, is_none
from adjoint.specialize.data.iteration import counted_items
from adjoint.specialize.data.operands import as_atom, as_numeric, loop_arithmetic, static_key
from adjoint.specialize.data.queries import items_of, number_type
from adjoint.specialize.derivatives.begin_end import (
    Inputs,
    batch_type,
    begin_batch,
    call_with_inputs,
    conjugate,
    derivatives_like,
    end_batch,
    end_derivative,
    scalar_result,
    targets_of,
)
from adjoint.specialize.derivatives.static_trees import atoms_in, children, map_numbers, numbers_in, spread
from adjoint.specialize.interpreter.calls import handles

Call = tuple[list[Value], dict[str, Value]]
BACKENDS = (None, "numpy", "numba")


def call_derived(derived: Derived, f: object, /, *args: object, **kwargs: object) -> None:
    """Stands for an operator's result that exists only while compiling."""


@handles(call_derived)
def _call_derived(
    s: Specialiser, _: object, derived: Const, f: Value, /, *args: Value, **kwargs: Value
) -> Value:
    return derived.value.inline(s, f, list(args), kwargs)


def make(
    s: Specialiser, operator: Callable[..., Derived], f: Value | None = None, /, *args: Value, **kwargs: Value
) -> Value:
    """`grad(f, ...)`, or another operator that returns a function. The options must be constants."""
    if f is None:
        s.give_up("an operator is used as a decorator with options")
    options = static_key(s, as_atom(s, pack(*args)))
    keywords = {name: static_key(s, as_atom(s, x)) for name, x in kwargs.items()}
    try:
        derived = operator(_signature_of(s, f), *options, **keywords)
    except (AdjointError, TypeError) as error:
        s.give_up(str(error))
    return applied(derived, f)


def applied(derived: Derived, f: Value) -> Value:
    return Partial(Const(call_derived), [Const(derived), f], {})


def _signature_of(s: Specialiser, f: Value) -> Any:
    """A real function with the same parameters."""
    if isinstance(f, (Const, External)):
        return f.value
    if isinstance(f, Closure):
        cells = tuple(types.CellType() for _ in f.cells)
        return types.FunctionType(f.code, {}, None, (None,) * f.default_count, cells)
    if isinstance(f, Partial) and getattr(f.function, "value", None) is call_derived:
        return functools.partial(static_value(f.args[0]), *f.args[2:], **f.kwargs)
    if isinstance(f, Partial):
        return functools.partial(_signature_of(s, f.function), *f.args, **f.kwargs)
    method = isinstance(f, Box) and f.cls and python_method(f.cls, "__call__")
    return functools.partial(method, f) if method else s.give_up("a callee is known only at run time")


# Seeds


def seeds_like(s: Specialiser, like: Value, given: Value, what: str) -> list[Atom]:
    """A user's tangent or cotangent, for each number in a spread value. Any misfit is reported at run time."""
    if (items := children(s, like)) is not None:
        is_zero = is_none(given)
        others = dict.fromkeys(items, NONE) if is_zero else children(s, spread(s, given))
        if others is None or others.keys() != items.keys():
            s.give_up(f"{what} has another structure than its value")
        return [seed for key in items for seed in seeds_like(s, items[key], others[key], f"{what}[{key!r}]")]
    typ = as_atom(s, like).type if isinstance(like, Box) else number_type(s, like)
    if getattr(getattr(typ, "item", typ), "category", None) == "i" and "cotangent" not in what:
        if not (isinstance(given, Const) and not given.value):
            s.give_up(f"{what} belongs to an integer")
    return [_seed(s, as_atom(s, leaf), given, what) for leaf in numbers_in(s, like)]


def _seed(s: Specialiser, like: Atom, given: Value, what: str) -> Atom:
    typ = derivative_type(like.type)
    if is_none(given):
        return s.emit(arrays.zeros_for, [like], typ, generated=True)
    seed = as_numeric(s, given)
    if not (isinstance(typ, Number) and isinstance(found := seed.type, Number)) or len(typ.scalars) > 1:
        s.give_up(f"{what} is a list, or has no one dtype")
    if typ.rank is None or (found.rank, found.array) != (typ.rank, typ.array):
        s.give_up(f"{what} may have another rank than its value")
    if found.category == "c" != typ.category:
        s.give_up(f"{what} is complex")
    if not same_shape(found.shape, typ.shape):
        s.do(batches.check_shape, s.shape(seed), s.shape(like), Const(what))
    return may_be_sparse(
        s, s.emit(arrays.cast, [seed, Const(*typ.scalars)], typ, Effect.VIEW, generated=True)
    )


def may_be_sparse(s: Specialiser, seed: Atom) -> Atom:
    """Its zeros must stay exact, so products with it are not given a cheaper spelling."""
    s.defs[seed].exact = True
    return seed


# Derivatives


def gradient(s: Specialiser, request: Request, f: Value, call: Call) -> Value:
    value, inputs = call_with_inputs(s, f, *call, request, False)
    output = scalar_result(s, value, request, False)
    gradients = inputs.gradients(s, end_derivative(s, inputs.level, inputs.variables, [output], [Const(1.0)]))
    found = gradients[0] if request.single else pack(*gradients)
    if request.with_value:
        return pack(pack(*(items_of(s, value) or ())) if request.has_aux else value, found)
    return pack(found, (items_of(s, value) or ())[1]) if request.has_aux else found


def push(
    s: Specialiser, targets: tuple[int | str, ...], f: Value, call: Call, seeds: list[Atom]
) -> tuple[Value, Value]:
    value, inputs = call_with_inputs(s, f, *call, Request("jvp", targets), False)
    form = spread(s, value)
    tangents = end_derivative(s, inputs.level, inputs.variables, atoms_in(s, form), seeds)
    return value, derivatives_like(s, form, tangents)


def jvp(
    s: Specialiser, _: object, f: Value, primals: Value, tangents: Value, *, backend: Value = NONE
) -> Value:
    args, given = counted_items(s, primals), counted_items(s, tangents)
    if args is None or given is None or len(args) != len(given) or static_key(s, backend) not in BACKENDS:
        s.give_up("`jvp` is given other things than tuples")
    targets = tuple(k for k, t in enumerate(given) if not is_none(t))
    if not targets:
        s.give_up("`jvp` is given no tangent")
    seeds = [seed for k in targets for seed in seeds_like(s, spread(s, args[k]), given[k], f"tangent {k}")]
    return pack(*push(s, targets, f, (list(args), {}), seeds))


@dataclass(eq=False)
class PendingPullback:
    """A primal whose pullback may yet be called, by the same block."""

    inputs: Inputs
    form: Value
    outputs: list[Atom]
    block: list[Stmt]

    def pull(self, s: Specialiser, seeds: list[Atom]) -> tuple[Value, ...]:
        if s.stmts is not self.block:
            s.give_up("a pullback is called in another branch or loop than its `vjp`")
        inputs = self.inputs
        return inputs.gradients(s, end_derivative(s, inputs.level, inputs.variables, self.outputs, seeds))


def _pending(s: Specialiser, inputs: Inputs, result: Value) -> PendingPullback:
    form = spread(s, result)
    return PendingPullback(inputs, form, atoms_in(s, form), s.stmts)


def vjp(
    s: Specialiser,
    _: object,
    f: Value,
    *args: Value,
    argnums: Value = NONE,
    has_aux: Value = NONE,
    backend: Value = NONE,
) -> Value:
    given = static_key(s, as_atom(s, argnums))
    targets = tuple(range(len(args)) if given is None else [given] if isinstance(given, int) else given)
    are_valid = targets and sorted(targets) == sorted({*targets} & {*range(len(args))})
    if not are_valid or static_key(s, backend) not in BACKENDS:
        s.give_up("`vjp` is given unusual options")
    value, inputs = call_with_inputs(s, f, list(args), {}, Request("vjp", targets), False)
    parts = items_of(s, value) if static_key(s, has_aux) else (value,)
    if parts is None or len(parts) != 1 + bool(static_key(s, has_aux)):
        s.give_up("the result is not a pair")
    pullback = Partial(Const(call_pullback), [Const(_pending(s, inputs, parts[0]))], {})
    return pack(parts[0], pullback, *parts[1:])


def call_pullback(pending: PendingPullback, cotangent: object) -> None:
    """Stands for a pullback that exists only while compiling."""


@handles(call_pullback)
def _call_pullback(s: Specialiser, _: object, pending: Const, cotangent: Value) -> Value:
    seeds = seeds_like(s, pending.value.form, cotangent, "the cotangent")
    return pack(*pending.value.pull(s, [conjugate(s, d) for d in seeds]))


# Jacobians


def jacobian(s: Specialiser, request: Request, f: Value, call: Call) -> Value:
    """f runs once, since only what depends on the seeds gains a batch axis."""
    forms = [spread(s, x) for x in targets_of(s, request, *call)]
    inner = forms[0] if request.single else pack(*forms)
    if request.mode == "jvp":
        inputs = _real_numbers(s, inner)
        results: list[Value] = []

        def along(seeds: list[Atom]) -> list[Atom]:
            results.append(push(s, request.targets, f, call, seeds)[1])
            return _real_numbers(s, results[0])

        table = _for_each_element(s, inputs, along)
        outer, outputs = results[0], _real_numbers(s, results[0])
        blocks = [[_block(s, row[j], x, None) for row, x in zip(table, inputs)] for j in range(len(outputs))]
    else:
        value, begun = call_with_inputs(s, f, *call, request, False)
        pending = _pending(s, begun, value)
        if (typ := number_type(s, value)) is not None and typ.shape == () and typ.category == "f":
            gradients = pending.pull(s, [Const(1.0)])
            return gradients[0] if request.single else pack(*gradients)
        inputs, outer, outputs = _real_numbers(s, inner), pending.form, _real_numbers(s, pending.form)
        table = _for_each_element(s, outputs, lambda seeds: _real_numbers(s, pack(*pending.pull(s, seeds))))
        blocks = [[_block(s, d, x, y) for d, x in zip(row, inputs)] for row, y in zip(table, outputs)]
    remaining = iter([block for row in blocks for block in row])
    return map_numbers(
        s, outer, lambda _: map_numbers(s, inner, lambda _: s.wrap(next(remaining)), NONE), NONE
    )


def _real_numbers(s: Specialiser, form: Value) -> list[Atom]:
    atoms = atoms_in(s, form)
    for typ in (derivative_type(atom.type) for atom in atoms):
        if not isinstance(typ, Number) or typ.category != "f" or typ.rank is None or len(typ.scalars) > 1:
            s.give_up("a Jacobian has complex numbers, lists or unknown ranks")
    return atoms or s.give_up("a Jacobian has no floats")


def _for_each_element(
    s: Specialiser, likes: list[Atom], linear: Callable[[list[Atom]], list[Atom]]
) -> list[list[Atom]]:
    """Applies a linear map to every unit vector. Per value in `likes`, the batch of each result."""
    starts: list[Atom] = [Const(0)]
    for like in likes:
        starts.append(loop_arithmetic(s, operator.add, starts[-1], s.size(like)))
    bases = []
    for like, start in zip(likes, starts):
        example: Any = derivative_type(like.type)
        bases.append(_unit_vectors(s, starts[-1], start, like, batch_type(example, starts[-1])))
    seeds = begin_batch(s, bases, [derivative_type(like.type) for like in likes])
    results = end_batch(s, seeds, linear(list(seeds)), starts[-1])
    if len(likes) == 1:
        return [list(results)]
    spans = [Pack(slice, (start, stop, NONE)) for start, stop in zip(starts, starts[1:])]
    return [[s.subscript(result, span) for result in results] for span in spans]


def _unit_vectors(s: Specialiser, count: Atom, start: Atom, like: Atom, typ: Type) -> Atom:
    """Of `count` unit vectors, the part from element `start` on that is shaped like this value."""
    assert isinstance(typ, Number) and typ.shape is not None
    args = [count, s.size(like), loop_arithmetic(s, operator.sub, Const(0), start), Const(*typ.scalars)]
    flat = typ if typ.rank == 2 else replace(typ, shape=(typ.shape[0], None))
    rows = may_be_sparse(s, s.emit(np.eye, args, flat, generated=True))
    if flat is typ:
        return rows
    shape = pack(count, *(items_of(s, s.shape(like)) or ()))
    return may_be_sparse(s, s.emit(np.reshape, [rows, shape], typ, Effect.VIEW, generated=True))


def _block(s: Specialiser, batch: Atom, x: Atom, y: Atom | None) -> Atom:
    """`y.shape + x.shape`, from a batch over the elements of y; or, if y is None, over those of x."""
    rest = (items_of(s, s.shape(batch)) or ())[1:]
    own = items_of(s, s.shape(x if y is None else y)) or ()
    if y is None and rest:
        batch = s.apply(np.transpose, batch, pack(*map(Const, [*range(1, len(rest) + 1), 0])))
    if len(own) != 1:
        batch = s.apply(np.reshape, batch, pack(*rest, *own) if y is None else pack(*own, *rest))
    if not rest and not own:
        batch = s.subscript(s.apply(np.asarray, batch), pack())
    wanted = derivative_type(x.type)
    assert isinstance(batch.type, Number) and isinstance(wanted, Number)
    typ = replace(batch.type, scalars=wanted.scalars)
    if typ != batch.type:
        batch = s.emit(arrays.cast, [batch, Const(*typ.scalars)], typ, Effect.VIEW, generated=True)
    return s.emit(arrays.own, [batch], typ, generated=True) if typ.array else batch
