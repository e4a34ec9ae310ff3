"""Specialises a gradient through `solve_ivp` or `odeint` at constant times, if nothing that is tested can move.

One operation runs SciPy. It gives the solution, and the linear map that `odes` would have attached to that, so all
that is spared is the general translation around the call. Anything else, or in doubt, is left to `odes`.
"""

from __future__ import annotations

import itertools
from dataclasses import replace
from typing import Any, cast

import numpy as np
from scipy import integrate

from adjoint.adapters.common import named, signature_of
from adjoint.adapters.protocols import Function, Kwargs
from adjoint.adapters.solvers import odes
from adjoint.adapters.solvers.callbacks import changed
from adjoint.adapters.solvers.compiled_roots import Given, Result, is_doubles
from adjoint.adapters.solvers.integrands import CallLog
from adjoint.adapters.solvers.levels import Surroundings
from adjoint.adapters.solvers.piecewise import tests_of
from adjoint.adapters.solvers.recording import operand_of
from adjoint.adapters.solvers.sensitivities import AtTimes, Sensitivities
from adjoint.adapters.solvers.trajectories import Survey
from adjoint.driver.settings import Settings
from adjoint.dynamic.reverse import Reverse
from adjoint.errors import Refusal, refuse
from adjoint.ir.dynamic_calls import Build
from adjoint.ir.nodes import (
    NONE,
    TRUE,
    Block,
    Const,
    If,
    Loop,
    Op,
    Stmt,
    is_static,
    operands_of,
    pack,
    static_value,
    walk,
)
from adjoint.ir.polynomials import Symbol
from adjoint.ir.types import INT, Number, Other, Type, with_activity
from adjoint.runtime.linearised import linearised
from adjoint.runtime.ties import PROBE
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import Box, Value, is_none, table
from adjoint.specialize.data.iteration import counted_items
from adjoint.specialize.data.operands import as_atom, call_prelude
from adjoint.specialize.data.queries import class_of, items_of, number_type
from adjoint.specialize.speculation.exports import Exports, combined
from adjoint.specialize.speculation.unseen import call_unseen, inline_whole
from adjoint.transforms.ties.watching import has_steep_functions

OPTIONS = {
    "solve_ivp": {"t_span", "method", "t_eval", "rtol", "atol", "first_step", "max_step"},
    "odeint": {"t", "rtol", "atol", "tcrit", "h0", "hmax", "hmin", "mxstep", "mxordn", "mxords", "tfirst"},
}
COUNTS = ("nfev", "njev", "nlu")
DOUBLE = Number(frozenset({np.float64}))


class Linearised:
    """The linear map from the initial state and the active operands to the rows of a solution."""

    def __init__(self, at: AtTimes, places: np.ndarray, size: int, own_steps: slice) -> None:
        """`places` are those of the parameters of `at`. The rows at `own_steps` have no derivative."""
        self.at, self.places, self.size, self.own_steps = at, places, size, own_steps

    def pull(self, cotangent: np.ndarray) -> np.ndarray:
        if cotangent[self.own_steps].any():
            refuse(*odes.OWN_STEPS)
        found = np.zeros(self.size)
        found[self.places] = self.at.pull(cotangent[:, : self.at.solution.shape[1]])
        return found


class Solve:
    """Returns the solution by time and state, its `Linearised` and the solver's counts; or None if in doubt.

    For `solve_ivp`, the times are one more column.
    """

    def __init__(self, solver: Function, build: Build, active: list[int], settings: Settings) -> None:
        self.solver, self.build, self.active, self.settings = solver, build, active, settings

    def __call__(self, *given: Any) -> tuple[Any, ...] | None:
        calls = Reverse(self.settings if PROBE.get() is None else changed(self.settings, is_probe=True), None)
        operands = [
            x.copy() if type(x) in (np.ndarray, list) else x for x in given
        ]  # f may write to them later
        for k in self.active:
            operands[k] = x = operands[k] * 1.0 if isinstance(operands[k], float) else operands[k]
            calls.store.set_active(x)
        y0, function, args, options = cast(Any, self.build(iter(operands), {}))
        solve = _solve_ivp if self.solver.__name__ == "solve_ivp" else _odeint
        if not y0.size or (found := solve(calls, self.solver, function, y0, args, options)) is None:
            return None
        survey, problem, times, rows, own_steps, counts = found
        try:
            if survey.refusal(calls, problem.levels, [], None) or survey.switches or not problem.levels:
                return None
        except Refusal:
            return None
        if not (pieces := survey.pieces(problem.course.timeline.span[0], None)):
            return None
        inputs = [operands[k] for k in self.active]
        ends = [*itertools.accumulate(map(np.size, inputs), initial=0)]
        spans = {id(x): range(*span) for x, span in zip(inputs, itertools.pairwise(ends))}
        leaves = [*problem.course.rate.callback.leaves, *[y0] * (id(y0) in spans)]
        places = np.concatenate(
            [(), *(np.arange(spans[id(x)].start, spans[id(x)].stop) for x in leaves)]
        ).astype(int)
        sensitivities = Sensitivities(problem.course, pieces, y0, len(places), 0)
        at = AtTimes(sensitivities, sensitivities.within(times), rows[:, : y0.size], False)
        return (rows, Linearised(at, places, ends[-1], own_steps), *counts) if len(places) else None


Solved = tuple[Survey, odes.Problem, np.ndarray, np.ndarray, slice, list[Any]]


def _solve_ivp(
    calls: Reverse, f: Function, fun: Function, y0: np.ndarray, args: Any, given: Kwargs
) -> Solved | None:
    log, reachable = CallLog(fun, 0, 1), Surroundings(calls, fun, args)
    result = f(log.function, y0=y0.copy(), args=args or None, **given)
    if not (result.success and len(result.t)):
        return None
    (t0, t1), times = given["t_span"], np.array(result.t, float)
    integrand = odes.integrand_of(fun, args, reachable, 1, y0.shape, log, t0, y0)
    options = odes.options_of(given.get("method", "RK45"), given, result.njev > 0, False)
    problem = odes.Problem(calls, integrand, log, t0, float(t1) + 0.0, y0, options)
    has_times = given.get("t_eval") is not None
    own_steps = slice(0) if has_times else slice(1 + odes.count_given_steps(times, given), -1)
    rows, counts = (
        np.concatenate([result.y.T, times[:, None]], 1),
        [*(int(result[key]) for key in COUNTS), result.message],
    )
    return Survey(problem.course, "solve_ivp"), problem, times, rows, own_steps, counts


def _odeint(
    calls: Reverse, f: Function, func: Function, y0: np.ndarray, args: Any, given: Kwargs
) -> Solved | None:
    given = named(f, (func, y0.copy()), given | {"args": args, "full_output": True})
    state, reachable = int(bool(given["tfirst"])), Surroundings(calls, func, args)
    log = CallLog(func, 1 - state, state)
    y, report = f(**given | {"func": log.function})
    if report["message"] != "Integration successful.":
        return None
    times = np.array(given["t"], float)
    integrand = odes.integrand_of(func, args, reachable, state, y0.shape, log, times[0], y0)
    options, critical = odes.options_of_odeint(given, report, False)
    problem = odes.Problem(calls, integrand, log, times[0], float(times[-1]), y0, options)
    return Survey(problem.course, "odeint", critical), problem, times, y, slice(0), []


def _channels(stmts: list[Stmt], kinks: bool) -> set[str]:
    """Those in which a callback's decisions would be noted."""
    found = []
    for stmt in walk(Block(stmts)):
        if isinstance(stmt, Op):
            is_discrete = bool(stmt.results) and all(operand_of(x).category in "bi" for x in stmt.results)
            found += tests_of(stmt.fn, [*map(operand_of, operands_of(stmt))], is_discrete, kinks)
        elif isinstance(stmt, If):
            found += tests_of(np.where, [operand_of(stmt.cond)], False, kinks)
        elif not (isinstance(stmt, Loop) and stmt.over is not None and stmt.stop is None):
            return {"moving"}
    return {channel for channel, _ in found}


def _state(y0: Any) -> np.ndarray:
    return np.array(y0, np.float64).ravel()


def _vector(*parts: Any) -> np.ndarray:
    return np.concatenate([np.ravel(x) for x in parts])


def _split(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return rows[:, :-1].T, rows[:, -1]


def _may_be_active(s: Specialiser, exports: Exports) -> bool:
    """To general code, any object from outside may hold active values."""
    return exports.has_objects or (s.externals.is_active is not None and bool(exports.from_outside))


def function(s: Specialiser, f: Function, args: list[Value], kwargs: Given) -> Value | None:
    if f not in (integrate.solve_ivp, integrate.odeint) or s.externals.is_standalone:
        return None
    if len(s.levels) != 1 or s.levels[0].is_forward:  # `odes` solves for many tangents at once
        return None
    try:
        given = signature_of(f).bind(*args, **kwargs).arguments
    except TypeError:
        return None
    name = f.__name__
    given |= given.pop("options", {})
    callback, start, extra = given.pop(next(iter(given))), given.pop("y0"), given.pop("args", NONE)
    method, tfirst = given.get("method", Const("")), given.get("tfirst", Const(name == "solve_ivp"))
    if given.keys() - OPTIONS[name] or not is_static(tfirst) or class_of(s, method) is not str:
        return None
    if name == "odeint" and not is_none(extra) and class_of(s, extra) is not tuple:
        return None
    typ = number_type(s, call_prelude(s, np.asarray, start))
    if typ is None or typ.category == "c" or typ.rank not in ((1,) if name == "solve_ivp" else (0, 1)):
        return None
    (options := Exports(s)).value(Box(table(given), dict))
    if any(x.type.maybe_active for x in options.operands) or _may_be_active(s, options):
        return None
    if (items := () if is_none(extra) else counted_items(s, extra)) is None:
        return None

    y0, exports = call_prelude(s, _state, start), Exports(s)
    build = combined(tuple, map(exports.value, [y0, callback, pack(*items), Box(table(given), dict)]))
    active = [k for k, x in enumerate(exports.operands) if x.type.maybe_active]
    if (
        not active
        or _may_be_active(s, exports)
        or not all(is_doubles(exports.operands[k].type) for k in active)
    ):
        return None

    restore, first = s.restorer(), len(s.stmts)
    t = s.emit(np.float64, [Const(0.5)], DOUBLE)
    y = s.wrap(s.emit(np.array, [state := as_atom(s, y0)], with_activity(state.type, True)))
    inline_whole(s, callback, [*([t, y] if static_value(tfirst) else [y, t]), *items])
    stmts = s.stmts[first:]
    may_jump = bool(_channels(stmts, False) & {"moving", "choices"})
    may_tie = has_steep_functions(Block(stmts)) or bool(_channels(stmts, True) - {"fixed"})
    restore()
    if may_jump:
        return None

    s.externals.may_tie |= may_tie
    settings = cast(Settings, s.externals.settings)
    settings = changed(settings, backend="numpy") if settings.may_go_native else settings
    matrix = replace(DOUBLE, shape=(Symbol(), Symbol()), array=True)
    reports: list[Type] = [*[INT] * len(COUNTS), Other(str)] if name == "solve_ivp" else []
    types: list[Type] = [matrix, Other(Linearised), *reports]
    value, linear, *counts = call_unseen(s, name, Solve(f, build, active, settings), exports.operands, types)
    inputs = call_prelude(s, _vector, *(s.wrap(exports.operands[k]) for k in active))
    operands = [as_atom(s, x) for x in (inputs, value, linear)]
    rows = s.wrap(s.emit(linearised, operands, replace(matrix, maybe_active=True)))
    if name == "odeint":
        return rows
    parts: Given = dict(zip("yt", items_of(s, call_prelude(s, _split, rows)) or ())) | dict(
        zip(COUNTS, counts)
    )
    parts |= {"success": TRUE, "status": Const(0), "message": counts.pop()}
    return Box(table(parts | dict.fromkeys(("sol", "t_events", "y_events"), NONE)), Result)
