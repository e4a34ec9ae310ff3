"""Specialises a first derivative of `quad`, if the integrand is a formula with no test in it.

One operation runs SciPy on the integrand and on its partial derivatives. Anything else is left to `quadrature`.
"""

from __future__ import annotations

import functools
import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import integrate

from adjoint.adapters.common import signature_of
from adjoint.adapters.protocols import Args, Function, Kwargs
from adjoint.adapters.solvers import integrals
from adjoint.adapters.solvers.callbacks import TANGENT, as_tuple, unsilenced
from adjoint.adapters.solvers.compiled_roots import is_doubles, without_derivative
from adjoint.adapters.solvers.partials import Partials
from adjoint.adapters.solvers.piecewise import may_cancel_pole, tests_of
from adjoint.adapters.solvers.recording import operand_of
from adjoint.adapters.solvers.slopes import SETTINGS
from adjoint.driver.versions import Versions, versions_of
from adjoint.dynamic.reverse import Reverse
from adjoint.errors import Refusal
from adjoint.ir.dynamic_calls import Build
from adjoint.ir.nodes import Atom, Block, Const, Op, Stmt, operands_of, pack, variables, walk
from adjoint.ir.types import Number, with_activity
from adjoint.runtime.arrays import conform
from adjoint.runtime.quiet import unwarned
from adjoint.runtime.ties import TALLY, Tally
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import Value
from adjoint.specialize.data.operands import as_atom, call_prelude, static_key
from adjoint.specialize.data.queries import class_of, items_of, number_type
from adjoint.specialize.derivatives.inlined_rules import stopped
from adjoint.specialize.speculation.exports import Exports
from adjoint.specialize.speculation.unseen import call_unseen, inline_whole

OPTIONS = {"epsabs": 1.49e-8, "epsrel": 1.49e-8, "limit": 50}
PLAIN = {"points": None, "weight": None, "complex_func": False}
SMOOTH = 1e-10
"""If one rule has so small a relative error, no jump hides between its nodes."""
FLOAT, DOUBLE = Number(frozenset({float})), Number(frozenset({np.float64}))


class Quad:
    """Returns the integral, its error, and its gradient by each active operand; or None if anything is in doubt."""

    def __init__(self, build: Build, active: list[int], options: Kwargs, may_jump: bool) -> None:
        self.build, self.active, self.options, self.may_jump = build, active, options, may_jump
        self.versions: Versions | None = None

    def __call__(self, *given: Any) -> tuple[Any, ...] | None:
        operands, gradients = [*given], {}
        for k in self.active:  # each gets an identity of its own
            operands[k] = x = operands[k] * 1.0
            if not (math.isfinite(x) if (is_number := isinstance(x, float)) else np.isfinite(x).all()):
                return None
            gradients[id(x)] = np.float64(0) if is_number else np.zeros(x.shape)
        f, a, b, args = self.build(iter(operands), {})  # type: ignore[misc]
        value, error, report, *complaint = integrate.quad(f, a, b, args, 1, **self.options)
        if complaint or a == b:
            return None
        try:
            if self.may_jump and not (report["last"] == 1 and error <= SMOOTH * abs(value)):
                found = self.surveyed([operands[k] for k in self.active], f, a, b, args)
                return None if found is None else (value, error, *found)
            is_done = unwarned(self.add, gradients, f, a, b, as_tuple(args), value, report)
        except (ArithmeticError, ValueError, TypeError, Refusal):
            return None
        return (value, error, *gradients.values()) if is_done else None

    def surveyed(self, operands: list[Any], *call: Any) -> list[Any] | None:
        """The gradients, by the general adapter."""
        probe, token = Reverse(SETTINGS, None), TALLY.set(tally := Tally())
        try:
            for x in operands:
                probe.store.set_active(x)
            probe.add(probe.apply(integrate.quad, *call, **self.options)[0], 1.0)
            unwarned(probe.pull, probe.pending)
        finally:
            TALLY.reset(token)
        return None if tally else [conform(probe.take(x), x) for x in operands]

    def add(
        self,
        gradients: dict[int, Any],
        f: Function,
        a: float,
        b: float,
        args: Args,
        value: float,
        report: Kwargs,
    ) -> bool:
        for limit, sign in ((a, -1), (b, 1)):
            if id(limit) in gradients:
                if not math.isfinite(height := f(float(limit), *args)):
                    return False
                gradients[id(limit)] += sign * height
        if len(gradients) == (id(a) in gradients) + (id(b) in gradients):
            return True
        self.versions = self.versions or versions_of(f, TANGENT, 1 + len(args), (), SETTINGS, Partials(1))
        version, found = self.versions.find(f, (0.5, *args), {}, lambda x: id(x) in gradients)
        if version.reason is not None or version.has_notes:
            return False
        primal = functools.partial(unsilenced(version), f) if version.takes_function else unsilenced(version)
        count, slopes = len(version.output_paths) - 1, []
        if report["last"] == 1:  # one rule has served for the value, and so most likely for these
            rtol = integrals.relative_tolerance(self.options["epsabs"], self.options["epsrel"], abs(value))
            at = (lambda x: primal(x, *args)) if args else primal
            at = functools.cache(at) if count > 1 else at
            for k in range(count):
                slope, _, _, *complaint = integrate.quad(lambda x: at(x)[k], a, b, (), 1, 0.0, rtol, 4)  # noqa: B023
                slopes += [] if complaint or not math.isfinite(slope) else [slope]
        if len(slopes) < count:
            span = integrals.Range("quad", [a, b], abs(value), self.options | PLAIN)
            span.split(report["alist"][: report["last"]])
            slopes = [*span.integrals(lambda x: np.array(primal(x, *args)[:count]), np.ones(count)).flat]
        places = [(id(x), k) for x in found[0] for k in (range(x.size) if type(x) is np.ndarray else [None])]
        for (j, _), slope in zip(version.output_paths, slopes):
            key, index = places[j]
            if index is None:
                gradients[key] += slope
            else:
                gradients[key].flat[index] += slope
        return True


def _roughness(stmts: list[Stmt], x: Atom) -> tuple[bool, bool]:
    """Whether it tests a float; and whether it may hide a step where a divisor vanishes along `x`."""
    varying, divides, cancels = {x}, False, False
    for stmt in walk(Block(stmts)):
        if not isinstance(stmt, Op):
            return True, True
        operands = [*map(operand_of, atoms := operands_of(stmt))]
        is_discrete = bool(stmt.results) and all(operand_of(var).category in "bi" for var in stmt.results)
        for channel, test in tests_of(stmt.fn, operands, is_discrete, True):
            if channel != "divisors":
                return True, True
            divides |= not varying.isdisjoint(variables(atoms[test.deciding]))
        if not varying.isdisjoint(variables(atoms)):
            varying.update(stmt.results)
            cancels |= may_cancel_pole(stmt.fn, operands)
    return False, divides and cancels


def _with_slope(value: float, slope: Any, x: Any, constant: Any) -> Any:
    return value + (np.sum(slope * (x - constant)) if np.ndim(x) else slope * (x - constant))


def function(s: Specialiser, f: Function, args: list[Value], kwargs: dict[str, Value]) -> Value | None:
    if len(s.levels) > 1 or s.externals.is_standalone:
        return None
    try:
        given = signature_of(f).bind(*args, **kwargs).arguments
    except TypeError:
        return None
    if given.keys() - {"func", "a", "b", "args", *OPTIONS}:
        return None
    extra = given.get("args", pack())
    cls = class_of(s, extra)
    items = (
        items_of(s, extra) if cls and issubclass(cls, tuple) else [extra] if number_type(s, extra) else None
    )
    exports = Exports(s)
    build = exports.value(pack(given["func"], given["a"], given["b"], extra))
    active = [k for k, x in enumerate(exports.operands) if x.type.maybe_active]
    types: list[Any] = [exports.operands[k].type for k in active]
    may_hide_activity = exports.has_objects or (s.externals.is_active is not None and exports.from_outside)
    if items is None or may_hide_activity or not all(map(is_doubles, types)):
        return None
    if any(getattr(number_type(s, given[name]), "array", None) is not False for name in "ab"):
        return None

    restore, x, start = s.restorer(), s.emit(float, [Const(0.5)], FLOAT), len(s.stmts)
    height = number_type(s, inline_whole(s, given["func"], [x, *items]))
    has_tests, may_jump = _roughness(s.stmts[start:], x)
    restore()
    if has_tests or height is None or height.array is not False or height.category != "f":
        return None

    options = OPTIONS | {name: static_key(s, given[name]) for name in given.keys() & OPTIONS}
    shapes = [replace(DOUBLE, shape=typ.shape, array=typ.array) for typ in types]
    solver = Quad(build, active, options, may_jump)
    value, error, *slopes = call_unseen(s, "quad", solver, exports.operands, [FLOAT, FLOAT, *shapes])
    for k, slope in zip(active, slopes):
        operand = s.wrap(exports.operands[k])
        value = call_prelude(s, _with_slope, value, slope, operand, stopped(s, operand))
    value = call_prelude(s, float, value)
    atoms = [as_atom(s, error), as_atom(s, value)]
    return pack(value, s.emit(without_derivative, atoms, with_activity(FLOAT, bool(active)), generated=True))
