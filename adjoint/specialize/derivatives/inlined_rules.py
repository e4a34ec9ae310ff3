"""Inlines users' rules, for the innermost derivative that is being taken.

A rule computes on `detach`ed values, and its derivative is then put on its result. A rule that is linear in
its seeds needs nothing else in either mode: the seeds are stand-ins that carry the arguments' derivatives,
and `graft` gives the result the derivative of what the rule makes of them. A pullback need not be linear (it
may clip), so in reverse mode it is kept whole, in a `custom` operation. Anything that does not fit gives up,
and the general translation then says what is wrong.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from adjoint.analysis.aliasing import has_memory
from adjoint.analysis.derivative_types import derivative_type
from adjoint.analysis.linearity import linear_operations
from adjoint.frontend import callees
from adjoint.frontend.rule_results import RuleResults
from adjoint.ir import ops
from adjoint.ir.nodes import (
    NONE,
    Atom,
    Block,
    Const,
    Effect,
    Function,
    Var,
    free_variables,
    pack,
    pack_items,
    substitute,
)
from adjoint.ir.shapes import shape_of
from adjoint.ir.types import Number, Type, is_inexact, same_shape, with_activity
from adjoint.ops.user_rules import Custom, by_position
from adjoint.runtime import arrays, surgery
from adjoint.specialize.core.regions import has_lasting_changes
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import External, Unreachable, Value, is_none
from adjoint.specialize.data.operands import as_atom, as_numeric, static_key
from adjoint.specialize.data.queries import items_of, number_type
from adjoint.specialize.derivatives.begin_end import conjugate, end_derivative, inside_derivative
from adjoint.specialize.derivatives.static_trees import (
    atoms_in,
    children,
    filled,
    map_numbers,
    rebuilt,
    spread,
)
from adjoint.specialize.interpreter.calls import call_plainly, handles
from adjoint.specialize.interpreter.inlining import closure_of


def leaves_of(s: Specialiser, form: Value) -> list[Atom]:
    atoms = atoms_in(s, form)
    if not all(isinstance(atom.type, Number) and atom.type.shape is not None for atom in atoms):
        s.give_up("a custom rule meets a list of unknown length, or an unknown rank")
    return atoms


def emit_for_level(
    s: Specialiser,
    fn: ops.Intrinsic,
    args: list[Atom],
    typ: Type,
    level: ops.Level | None,
    effect: Effect = Effect.VIEW,
) -> Var:
    return s.emit(fn, [*args, Const(level)], typ, effect, generated=True)


@contextlib.contextmanager
def outside(s: Specialiser) -> Iterator[ops.Level]:
    """A rule's own code is seen only by the derivatives around this one, and must change nothing older."""
    level, start = s.levels.pop(), s.now()
    try:
        yield level
    except Unreachable:
        s.give_up("a custom rule raises")
    finally:
        s.levels.append(level)
    if has_lasting_changes(s, start):
        s.give_up("a custom rule changes something that outlives it")


def unshared(s: Specialiser, x: Atom, start: int) -> tuple[Atom, Effect]:
    """Makes a result distinct from the argument that it may be, since general code tracks values by identity."""
    maker = s.defs.get(x)
    if maker is not None and maker.effect is not Effect.VIEW and maker in s.stmts[start:]:
        return x, Effect.PURE
    if s.externals.is_active is not None:
        x = s.emit(surgery.distinct, [x], x.type, Effect.VIEW, generated=True)
    return x, Effect.VIEW if has_memory(x) else Effect.PURE


def stopped(s: Specialiser, x: Value) -> Value:
    """The value, detached from the derivatives of every level."""

    def stop(leaf: Value) -> Value:
        atom = as_atom(s, leaf)
        if isinstance(atom, Const):
            return leaf
        return s.wrap(emit_for_level(s, ops.detach, [unshared(s, atom, len(s.stmts))[0]], atom.type, None))

    form = spread(s, x)
    leaves_of(s, form)
    return map_numbers(s, form, stop)


def require_linear(s: Specialiser, start: int, seeds: list[Var], complaint: str) -> None:
    linear = linear_operations(Block(s.stmts[start:]), seeds)
    for op in s.give_up(complaint) if linear is None else linear:
        op.generated = True  # only its derivative is wanted


class RuleCall(RuleResults[Value, Atom]):
    """One call of a function that has a rule."""

    def __init__(
        self, s: Specialiser, name: str, args: list[Value], kwargs: dict[str, Value], is_hook: bool = False
    ) -> None:
        self.is_hook = is_hook
        self.s, self.name, self.kwargs, self.start = s, name, kwargs, len(s.stmts)
        self.forms = [spread(s, x) for x in args]
        self.inputs = leaves_of(s, pack(*self.forms))
        level = s.levels[-1]
        detached = [
            x if isinstance(x, Const) else emit_for_level(s, ops.detach, [x], x.type, level)
            for x in self.inputs
        ]
        self.args = list(pack_items(filled(s, pack(*self.forms), detached)))
        if any(atom.type.maybe_active for x in kwargs.values() for atom in leaves_of(s, spread(s, x))):
            s.give_up("a custom rule is given a differentiated value by keyword")

    def stand_ins(self) -> list[Var]:
        s = self.s
        return [
            emit_for_level(s, ops.tangent_of, [x], derivative_type(x.type), s.levels[-1], Effect.PURE)
            for x in self.inputs
        ]

    def is_none(self, x: Value) -> bool:
        return is_none(x)

    def items(self, x: Value) -> Sequence[Value] | None:
        return items_of(self.s, x)

    def floats(self, like: Value) -> list[Atom]:
        return leaves_of(self.s, like)

    def children(self, like: Value) -> Mapping[Any, Value] | None:
        return children(self.s, like)

    def given_children(self, given: Value) -> Mapping[Any, Value] | None:
        return children(self.s, spread(self.s, given))

    def describe(self, x: Value) -> str:
        return "another structure"

    def reject(self, cause: str, way_out: str) -> NoReturn:
        self.s.give_up(cause)

    def fitted(self, like: Atom, given: Value, what: str, may_broadcast: bool) -> Atom:
        s, d = self.s, as_numeric(self.s, given)
        typ, shape = d.type, shape_of(like) or ()
        if not isinstance(typ, Number) or typ.shape is None or len(typ.shape) < len(shape):
            s.give_up(f"{what} may have the wrong rank")
        if not is_inexact(typ):
            d = s.apply(np.multiply, d, Const(1.0))
        if same_shape(typ.shape, shape):
            return d
        args = [d, s.shape(like), Const(what), Const(may_broadcast)]
        typ = replace(d.type, shape=shape) if isinstance(d.type, Number) and not may_broadcast else d.type
        d = s.emit(surgery.checked, args, typ, Effect.VIEW, generated=True)
        return s.apply(arrays.unbroadcast, d, args[1]) if may_broadcast else d

    def cotangents(self, bwd: Value, saved: list[Value], form: Value, seeds: list[Var]) -> list[Atom | None]:
        s = self.s
        cotangent = filled(s, form, [conjugate(s, seed) for seed in seeds], NONE)
        found = self.cotangents_in(s.call(bwd, [*saved, cotangent], {}), self.args, cotangent)
        return [d and conjugate(s, d) for d in found]

    def grafted(
        self, form: Value, tangents: Sequence[Atom | None], linear_from: int, seeds: list[Var]
    ) -> Value:
        """The result, with the derivatives of `tangents`. The code since `linear_from` has made those."""
        s, results = self.s, []
        require_linear(s, linear_from, seeds, "a rule is not plainly linear in its seeds")
        for x, t in zip(leaves_of(s, form), tangents):
            x, effect = unshared(s, x, self.start)
            results.append(
                emit_for_level(
                    s, ops.graft, [t or Const(0.0), x], with_activity(x.type, True), s.levels[-1], effect
                )
            )
        return filled(s, form, results)

    def by_jvp(self, rule: Value) -> Value:
        s, seeds = self.s, self.stand_ins()
        remaining, start = iter(seeds), len(s.stmts)

        def tangent_of(x: Value) -> Value:
            if (items := children(s, x)) is not None:
                return rebuilt(x, {key: tangent_of(item) for key, item in items.items()})
            if (typ := number_type(s, x)) is None:
                return NONE
            zeros = lambda: s.emit(arrays.zeros_for, [as_atom(s, x)], derivative_type(typ), generated=True)  # noqa: E731
            return s.wrap(next(remaining) if is_inexact(typ) else zeros())

        with outside(s):
            value, tangent = self.pair(
                s.call(rule, [pack(*self.args), tangent_of(pack(*self.forms))], self.kwargs), "value, tangent"
            )
            form = spread(s, value)
            tangents = self.tangents_in(tangent, form)
        return self.grafted(form, tangents, start, seeds)

    def by_vjp(self, fwd: Value, bwd: Value) -> Value:
        with outside(self.s):
            value, saved = self.pair(self.s.call(fwd, self.args, self.kwargs), "value, saved")
        form = spread(self.s, value)
        if self.s.levels[-1].is_forward:
            return self.transposed(form, bwd, saved)
        return self.kept(form, bwd, [saved])

    def kept(self, form: Value, bwd: Value, saved: list[Value]) -> Value:
        """Reverse mode: the pullback becomes a function of its own, inside a `custom` operation."""
        s, outputs = self.s, leaves_of(self.s, form)
        seeds = [Var(derivative_type(x.type), is_derivative=True) for x in outputs]
        with outside(s) as level, s.block() as body:
            body.outs = [d or NONE for d in self.cotangents(bwd, saved, form, seeds)]
        captured = [var for var in free_variables(body) if var not in seeds]
        params = [replace(var) for var in captured]
        substitute(body, dict(zip(captured, params)))
        values, effects = zip(*(unshared(s, x, self.start) for x in outputs or s.give_up("no floats")))
        pullback = Const(Function("bwd", [*seeds, *params], body))
        args: list[Atom] = [pack(*self.inputs), pack(*values), pack(*captured), pullback, Const(level)]
        types = [with_activity(x.type, True) for x in outputs]
        effect = Effect.VIEW if Effect.VIEW in effects else Effect.PURE
        return filled(s, form, s.emit_several(ops.custom, args, {}, types, effect, generated=True))

    def transposed(self, form: Value, bwd: Value, saved: Value) -> Value:
        """The vjp of a pullback is the jvp."""
        s, tangents = self.s, self.stand_ins()
        types = [derivative_type(x.type) for x in leaves_of(s, form)] or s.give_up("no floats")
        zeros = [s.emit(arrays.zeros_for, [x], k, generated=True) for x, k in zip(leaves_of(s, form), types)]
        seeds, start = s.emit_several(ops.begin, [*zeros], {}, types, Effect.VIEW), len(s.stmts)
        with outside(s), inside_derivative(s, False) as level:
            cotangents = self.cotangents(bwd, [saved], form, seeds)
        require_linear(s, start, seeds, "a pullback is not plainly linear")
        pairs = [(d, t) for d, t in zip(cotangents, tangents) if d is not None]
        found = end_derivative(s, level, [*seeds], [d for d, _ in pairs], [t for _, t in pairs])
        return self.grafted(form, found, len(s.stmts), [])


def hooked(s: Specialiser, _: object, x: Value, fn: Value) -> Value:
    if not s.levels or not any(atom.type.maybe_active for atom in leaves_of(s, spread(s, x))):
        return x
    if s.levels[-1].is_forward:
        if not all(level.is_forward for level in s.levels):
            s.give_up("a hook is inside forward mode")
        return x
    rule_call = RuleCall(s, "this hook", [x], {}, is_hook=True)
    return rule_call.kept(spread(s, rule_call.args[0]), fn, [])


@handles(Custom)
def by_custom_rule(s: Specialiser, custom: External, args: list[Value], kwargs: dict[str, Value]) -> Value:
    function, fwd, bwd, jvp, is_constant = (
        s.externals.part(custom, name, True) for name in ("function", "fwd", "bwd", "jvp", "is_constant")
    )
    if not s.levels:
        return call_plainly(s, function, args, kwargs)
    if static_key(s, is_constant):
        levels, s.levels = s.levels, [s.levels[-1]]
        try:
            with outside(s):
                value = call_plainly(s, function, args, kwargs)
        finally:
            s.levels = levels
        return stopped(s, value)
    plain, default = custom.value.function, None
    if isinstance(function, External) and callees.is_users_function(plain):
        default = closure_of(s, function).defaults
    rule_call = RuleCall(s, custom.value.label, *by_position(plain, args, kwargs, default))
    if not any(x.type.maybe_active for x in rule_call.inputs):
        return call_plainly(s, function, args, kwargs)
    if not is_none(jvp):
        return rule_call.by_jvp(jvp)
    return s.give_up("a rule is missing") if is_none(fwd) else rule_call.by_vjp(fwd, bwd)
