"""`solve_ivp` and `odeint`. The solution stays SciPy's, and `trajectories` gives its derivative."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from adjoint.adapters.common import change_of, take, varies
from adjoint.adapters.protocols import Args, Function, Kwargs, Shape
from adjoint.adapters.solvers.callbacks import as_tuple
from adjoint.adapters.solvers.courses import Course
from adjoint.adapters.solvers.crossings import Side
from adjoint.adapters.solvers.events import Event
from adjoint.adapters.solvers.integrands import CallLog, Integrand
from adjoint.adapters.solvers.levels import (
    Cause,
    Surroundings,
    levels_of,
    reaching,
    withhold,
)
from adjoint.adapters.solvers.pieces import Timeline
from adjoint.adapters.solvers.rates import Rate
from adjoint.adapters.solvers.stepping import Options
from adjoint.adapters.solvers.trajectories import Survey, Trajectory
from adjoint.dynamic.calls import Calls, handles_instances
from adjoint.dynamic.reachable_state import ReachableState
from adjoint.errors import refuse
from adjoint.runtime import trees
from adjoint.runtime.modules import defining_module

ODEINT_TOLERANCE = 1.49012e-8
FREE_DENSE_OUTPUT = ("RK45", "RK23", "Radau", "BDF", "LSODA")
"""Any other method may call the right-hand side for it, which f would notice."""
UNSOLVED = "loosen the tolerances, try a stiff method, or test for success before using the solution."
OWN_STEPS = (
    "the result uses the steps that `solve_ivp` has chosen, whose times move with the differentiated values",
    "pass the times that you want, as in `t_eval=np.linspace(t0, t1, 200)`, or use only the last column of `y`.",
)


class Problem:
    """An initial value problem that has been solved. Its callback must be as it was then."""

    def __init__(
        self,
        calls: Calls,
        integrand: Integrand,
        log: CallLog,
        t0: float,
        end: float,
        y0: np.ndarray,
        options: Options,
        dense: Any = None,
    ) -> None:
        self.calls, self.t0, self.y0, self.levels = calls, t0, y0, levels_of(calls, integrand, y0, t0)
        timeline, (start, state) = Timeline((float(integrand.example[0]), end), log.places), integrand.example
        samples = [(start, state)]
        samples += [
            (t, y.ravel()) for t, y in log.states if y.size == y0.size and timeline.low <= t <= timeline.high
        ]
        self.course = Course(
            self.levels[0].rate if self.levels else Rate(integrand, calls, []),
            timeline,
            options,
            samples,
            dense,
        )

    def order(self, *values: object) -> int:
        """Of the derivatives of what depends on the solution and on these."""
        return len({*map(id, reaching(self.calls, *values)), *(id(level.calls) for level in self.levels)})

    def at(self, trajectory: Trajectory, times: np.ndarray, solution: np.ndarray) -> Any:
        """The solution at some fixed times, by time and state."""
        calls, y0, (t, y) = self.calls, self.y0, self.course.samples[0]
        if varies(
            calls, self.t0
        ):  # the state at the fixed start is that of a solve backwards from the real one
            delay = calls.apply(np.reshape, change_of(calls, calls.apply(np.array, self.t0, float)), 1)
            side, moved = Side(self.course.rate.integrand, np.array([t]), y[None]), change_of(calls, y0)
            gained = side.gain(calls, len(self.levels), calls.apply(np.negative, delay), moved, delay)
            y0 = calls.apply(np.add, y0, take(calls, gained, 0))
        return trajectory.follow(calls, self.levels, y0, times, solution)


def _delayed(calls: Calls, survey: Survey, order: int, y: np.ndarray, times: np.ndarray) -> Any:
    """The solution at times that move, from that at fixed ones."""
    side = survey.side(np.array(times), np.array(y))
    return calls.apply(
        np.add, y, side.gain(calls, order, change_of(calls, times), change_of(calls, y) if order > 1 else 0)
    )


class DenseSolution:
    """Stands for the `sol` of a result."""

    def __init__(
        self,
        solution: Callable[[ArrayLike], np.ndarray],
        trajectory: Trajectory | None,
        refusal: Cause | None,
    ) -> None:
        self._solution, self._trajectory, self._refusal = solution, trajectory, refusal

    def __call__(self, t: ArrayLike) -> Any:
        return self._solution(t)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        refuse(
            f"`sol.{name}` of a differentiated solution has no derivative", "call `sol`, or use `t` and `y`."
        )


SECOND_THROUGH_SOL = "a second derivative goes through `sol`", "use `t_eval` and `y`."


@handles_instances(DenseSolution)
def _evaluate(calls: Calls, dense: DenseSolution, t: ArrayLike) -> Any:
    if dense._refusal or (trajectory := dense._trajectory) is None or varies(calls.outer, t):
        return calls.refuse(*dense._refusal or SECOND_THROUGH_SOL)
    times, course = calls.apply(np.atleast_1d, calls.apply(np.asarray, t, float)), trajectory.survey.course
    low, high, fixed = course.timeline.low, course.timeline.high, np.array(times)
    if times.size and (fixed.min() < low - 1e-9 * (high - low) or fixed.max() > high + 1e-9 * (high - low)):
        calls.refuse("`sol` is evaluated outside the span that was solved for", "widen `t_span`.")
    y = trajectory.again(calls, fixed, dense._solution(fixed).T)
    if calls.store.reaches(times):
        with course.rate.integrand.reachable.restored():
            y = _delayed(calls, trajectory.survey, 1, y, times)
    return calls.apply(np.transpose, y) if np.ndim(t) else take(calls, y, 0)


def _initial(calls: Calls, y0: ArrayLike) -> Any:
    if not varies(calls, y0):
        return np.array(y0, np.result_type(np.asarray(y0), np.float64)).ravel()
    y0 = calls.apply(np.ravel, calls.apply(np.asarray, y0))
    return calls.apply(np.asarray, y0, np.result_type(y0, np.float64))


def integrand_of(
    function: Function,
    args: Args,
    reachable: ReachableState,
    state: int,
    shape: Shape,
    log: CallLog,
    t0: Any,
    y0: Any,
) -> Integrand:
    example = float(t0) + 0.0, np.array(y0)
    return Integrand(
        function, args, reachable, state, shape, y0.size, y0.dtype, example, len(log.places) or 1
    )


def options_of(method: Any, given: Kwargs, is_stiff: bool, has_moving_times: bool) -> Options:
    if not isinstance(method, str) and defining_module(method).startswith("scipy."):
        method = method.__name__
    rtol, atol = float(np.asarray(given.get("rtol", 1e-3)).min()), np.array(given.get("atol", 1e-6))
    steps = float(given.get("max_step", np.inf)), float(given.get("first_step") or 0)
    return Options(method, rtol, atol, *steps, is_stiff, has_moving_times)


def options_of_odeint(
    given: Kwargs, report: Kwargs, has_moving_times: bool
) -> tuple[Options, Iterable[float]]:
    """And its critical times."""
    tolerances = {key: ODEINT_TOLERANCE if given[key] is None else given[key] for key in ("rtol", "atol")}
    steps = {"max_step": given["hmax"] or np.inf, "first_step": abs(given["h0"])}
    options = options_of("LSODA", tolerances | steps, bool(report["nje"][-1:].any()), has_moving_times)
    return options, () if given["tcrit"] is None else np.array(given["tcrit"], float).ravel()


def solve_ivp(
    calls: Calls,
    f: Function,
    fun: Function,
    t_span: Iterable[float],
    y0: ArrayLike,
    events: Function | Sequence[Function] | None,
    options: Kwargs,
    **given: Any,
) -> Any:
    args, log = () if given["args"] is None else given["args"], CallLog(fun, 0, 1)
    reachable = Surroundings(calls, fun, args, events)
    keeps_path = events is not None and given["method"] in FREE_DENSE_OUTPUT
    asked = given | {"events": events, "dense_output": given["dense_output"] or keeps_path} | options
    result = reachable.solve(f, log.function, t_span, y0, **asked)
    dense, result.sol = result.sol, result.sol if given["dense_output"] else None
    (t0, t1), y0, args = calls.iterate(t_span), _initial(calls, y0), tuple(calls.iterate(args))
    failure: Cause | None = f"`solve_ivp` did not converge: {result.message}", UNSOLVED
    trajectory = None
    if result.success and y0.size:
        integrand = integrand_of(
            fun, args, reachable, 1, (len(y0), 1) if given["vectorized"] else y0.shape, log, t0, y0
        )
        functions = [events] if callable(events) else [*(() if events is None else events)]
        last = _terminal(result, functions)
        end = float(t1 if last is None else result.t_events[last][-1]) + 0.0
        with reachable.restored():
            if dense is None and any(map(len, result.t_events or ())):  # it takes the same steps again
                dense = f(fun, (t0, t1), np.array(y0), **asked | {"dense_output": True}).sol
            is_moving = dense is not None or varies(calls, t1, given["t_eval"])
            used = options_of(given["method"], options, result.njev > 0, is_moving)
            problem = Problem(calls, integrand, log, t0, end, y0, used, dense if end != t0 else None)
            occurrences = zip(functions, result.t_events or (), result.y_events or ())
            found = [Event(problem.course, function, args, *where) for function, *where in occurrences]
            survey = Survey(problem.course, "solve_ivp")
            if not (
                failure := survey.refusal(calls, problem.levels, found, None if last is None else found[last])
            ):
                trajectory = Trajectory(survey, given["dense_output"])
                _attach(problem, trajectory, result, found, last, t1, given["t_eval"], options)
                trajectory = trajectory if len(problem.levels) < 2 else None
    if failure and y0.size:
        parts = [result.y, result.t, *(result.t_events or ()), *(result.y_events or ())]
        withhold(calls, [*filter(trees.is_inexact, parts)], failure)
    if given["dense_output"] and y0.size:
        result.sol = DenseSolution(result.sol, trajectory, failure)
    reachable.withhold_stored(calls, "solve_ivp")
    return result


def _terminal(result: Any, events: list[Function]) -> int | None:
    """Which event has ended the solve. SciPy keeps none that comes later, so it is the only one to be used up."""
    counts = (getattr(event, "terminal", None) for event in events)
    return next((k for k, count in enumerate(counts) if count and len(result.t_events[k]) >= count), None)


def _attach(
    problem: Problem,
    trajectory: Trajectory,
    result: Any,
    events: list[Event],
    last: int | None,
    t1: float,
    t_eval: ArrayLike | None,
    options: Kwargs,
) -> None:
    """Gives the result's times and states their derivatives."""
    calls, survey, count = problem.calls, trajectory.survey, len(result.t)
    times, y = (
        np.array(result.t, float),
        result.y.T if count else np.zeros((0, len(problem.y0)), problem.y0.dtype),
    )
    every = np.concatenate([times, *(event.read for event in events)])
    found = [event.states for event in events if len(event.times)]
    rows = problem.at(trajectory, every, np.concatenate([y, *found]) if found else y)
    y, start = take(calls, rows, slice(count)) if found else rows, count
    ending = change_of(calls, calls.apply(np.array, t1, float)) if last is None and varies(calls, t1) else 0.0
    for k, event in enumerate(events):
        if len(event.times):
            states = take(calls, rows, slice(start, start := start + len(event.times)))
            order, side, moved = (
                problem.order(event.function),
                survey.side(event.read, event.states),
                change_of(calls, states),
            )
            delays = event.delays(calls, order, side, moved)
            result.t_events[k] = calls.apply(np.add, event.times, delays)
            result.y_events[k] = calls.apply(np.add, states, side.gain(calls, order, delays, moved))
            ending = take(calls, delays, -1) if k == last else ending
    if not count:
        return
    if t_eval is not None:
        times = (
            take(calls, calls.apply(np.array, t_eval, float), slice(count))
            if varies(calls, t_eval)
            else times
        )
    elif varies(calls, problem.t0, ending):  # steps are counted from the start, and the last is cut short
        starting = change_of(calls, calls.apply(np.array, problem.t0, float))
        is_last = np.arange(count) == count - 1
        times = calls.apply(np.add, times, calls.apply(np.where, is_last, ending, starting))
    if t_eval is None and (given := 1 + count_given_steps(result.t, options)) < count - 1:
        withhold(calls, [(unknown := np.zeros(count))[given:-1]], OWN_STEPS, is_main=False)
        y = _partly_delayed(problem, survey, y, times, np.r_[:given, count - 1])
        times, y = (
            calls.apply(np.add, times, unknown),
            calls.apply(np.add, y, take(calls, unknown, np.s_[:, None])),
        )
    elif varies(calls, times):
        y = _delayed(calls, survey, problem.order(times), y, times)
    result.t = times if varies(calls, times) else result.t
    result.y = calls.apply(np.transpose, y)


def _partly_delayed(
    problem: Problem, survey: Survey, y: np.ndarray, times: np.ndarray, rows: np.ndarray
) -> Any:
    """The other rows have no derivative anyway."""
    if not varies(calls := problem.calls, times):
        return y
    part = _delayed(calls, survey, problem.order(times), take(calls, y, rows), take(calls, times, rows))
    calls.apply(operator.setitem, y := calls.apply(np.array, y), rows, part)
    return y


def count_given_steps(times: np.ndarray, options: Kwargs) -> int:
    """How many of the first steps have the lengths that the user has given. Error control chooses the others."""
    if not options.keys() & {"max_step", "first_step"}:
        return 0
    lengths = np.abs(np.diff(times))
    given = np.full(len(lengths), float(options.get("max_step", np.inf)))
    given[:1] = np.minimum(given[:1], float(options.get("first_step") or np.inf))
    is_given = np.abs(lengths - given) <= 4 * np.spacing(np.max(np.abs(times)))
    return int(np.argmin([*is_given, False]))


def odeint(
    calls: Calls,
    f: Function,
    func: Function,
    y0: ArrayLike,
    t: ArrayLike,
    args: object,
    full_output: bool,
    **given: Any,
) -> Any:
    state, reachable = int(bool(given["tfirst"])), Surroundings(calls, func, args)
    log = CallLog(func, 1 - state, state)
    y, report = reachable.solve(f, log.function, y0, t, args, full_output=True, **given)
    if full_output:
        cause = "the report of `odeint` has no derivative", "use only the solution."
        withhold(calls, [*filter(trees.is_inexact, report.values())], cause, is_main=False)
    if report["message"] not in ("Integration successful.", "Nothing was done; the integration time was 0."):
        withhold(calls, [y], (f"`odeint` did not converge: {report['message']}", UNSOLVED))
    elif y.size:
        y0, fixed, is_moving = _initial(calls, y0), np.array(t, float), varies(calls, t)
        times = calls.apply(np.asarray, t, float) if is_moving else fixed
        options, critical = options_of_odeint(given, report, is_moving)
        integrand = integrand_of(func, as_tuple(args), reachable, state, y0.shape, log, fixed[0], y0)
        with reachable.restored():
            problem = Problem(calls, integrand, log, take(calls, times, 0), float(fixed[-1]), y0, options)
            survey = Survey(problem.course, "odeint", critical)
            if failure := survey.refusal(calls, problem.levels, [], None):
                withhold(calls, [y], failure)
            else:
                y = problem.at(Trajectory(survey, False), fixed, y)
                y = _delayed(calls, survey, problem.order(times), y, times) if is_moving else y
    reachable.withhold_stored(calls, "odeint")
    return (y, report) if full_output else y
