"""`solve_ivp` and `odeint`. The solution stays SciPy's, and `sensitivities` gives its derivative."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from adjoint.adapters.common import change, constant_copy, fail, refuse_if_used, take, varies
from adjoint.adapters.protocols import Function, Kwargs
from adjoint.adapters.solvers import jump_search, jump_terms
from adjoint.adapters.solvers.callbacks import CallLog, Derivative, as_tuple, refuse_stored_floats
from adjoint.adapters.solvers.pieces import Timeline
from adjoint.adapters.solvers.rates import Rate
from adjoint.adapters.solvers.recording import Recorder
from adjoint.adapters.solvers.sensitivities import AtTimes, Sensitivities
from adjoint.adapters.solvers.tolerances import Tolerances
from adjoint.dynamic.calls import Calls, handles_instances
from adjoint.dynamic.forward import Forward
from adjoint.dynamic.reachable_state import ReachableState
from adjoint.errors import refuse
from adjoint.runtime import trees
from adjoint.runtime.linearised import linearised
from adjoint.runtime.modules import defining_module
from adjoint.runtime.products import matrix_times

ODEINT_TOLERANCE = 1.49012e-8
MOST_SWITCHES = 32
"""The span is cut at up to so many fixed times; and at more, for many parameters or a long solve."""
UNSOLVED = "loosen the tolerances, try a stiff method, or test for success before using the solution."
OWN_STEPS = (
    "the result uses the steps that `solve_ivp` has chosen, whose times move with the differentiated values",
    "pass the times that you want, as in `t_eval=np.linspace(t0, t1, 200)`, or use only the last column of `y`.",
)


class Problem:
    """An initial value problem that has been solved."""

    def __init__(
        self,
        calls: Calls,
        rate: Rate,
        reachable: ReachableState,
        record: CallLog,
        t0: float,
        t1: float,
        y0: np.ndarray,
        options: Kwargs,
    ) -> None:
        self.rate, self.reachable = rate, reachable
        self.is_nested = varies(calls.outer, rate.callback.function, rate.callback.args, t0, t1, y0)
        span = [take(calls, calls.run(np.array, t, float), ()) for t in (t0, t1)]
        if calls.store.reaches(t0):  # to start later is to start from an earlier state
            with reachable.restored():
                slope = rate.value(span[0], constant_copy(calls, y0), calls.run)
            y0 = calls.apply(np.subtract, y0, calls.apply(np.multiply, slope, change(calls, t0)))
        self.parameters = rate.callback.parameters(calls, *([y0] if calls.store.reaches(y0) else []))
        self.is_whole = not isinstance(rate.callback.function, Derivative)
        """The equations for a derivative are solved piece by piece already."""
        timeline, y0 = Timeline(span, record.places, self.is_whole), constant_copy(calls, y0)
        samples = [(float(span[0]), np.array(y0))]
        samples += [
            (t, y.ravel())
            for t, y in record.states
            if y.size == y0.size and timeline.low <= t <= timeline.high
        ]
        tolerances = Tolerances(rate, options["rtol"], options["atol"], samples, timeline.high - timeline.low)
        self.sensitivities = Sensitivities(
            rate, reachable, timeline, tolerances, y0, len(self.parameters), options
        )
        self.sensitivities.expected_pushes = len(calls.directions) if isinstance(calls, Forward) else 0

    def survey(self, solver: str, critical: Iterable[float] = ()) -> tuple[str, str] | None:
        """Cuts the span into pieces. Gives a refusal if the right-hand side has a jump that moves."""
        rate, sensitivities = self.rate, self.sensitivities
        timeline, tolerances = sensitivities.timeline, sensitivities.tolerances
        if not sensitivities.size or timeline.low == timeline.high:
            return None

        def state_at(t: float) -> np.ndarray:
            k = timeline.times.searchsorted(t)
            return (
                states()[k] if k < len(timeline.times) and timeline.times[k] == t else sensitivities.path(t)
            )

        states = functools.cache(lambda: sensitivities.path(timeline.times).T)
        timeline.cut([], critical)
        with self.reachable.restored():
            recorder = Recorder(rate.callback, rate.at(*tolerances.samples[0]))
            if self.is_whole and recorder.has_fixed_tests:  # these tests do not depend on the state
                most = MOST_SWITCHES + 2 * rate.callback.size + len(timeline.times) // 30
                with contextlib.suppress(ArithmeticError, ValueError):  # that state need not suit each time
                    found = jump_search.Search(
                        recorder, lambda: timeline.times, lambda t: rate.at(t, sensitivities.y0)
                    )
                    timeline.cut(found.switches(("fixed",), most, tolerances.rtol), critical)
                    if not any(
                        sample.decisions.moves or sample.decisions.divisors for sample in found.samples
                    ):
                        return None
            least = tolerances.rtol, tolerances.atol / tolerances.duration
            found = jump_search.Search(
                recorder, lambda: timeline.times, lambda t: rate.at(t, state_at(t)), *least
            )
            return jump_terms.refusal(found, solver)

    def with_derivative(self, calls: Calls, y: np.ndarray, times: np.ndarray, is_dense: bool) -> Any:
        """`y` is the solution, by state and time."""
        if not y.size:
            return y
        solution, fixed_times, sensitivities = y, constant_copy(calls, times), self.sensitivities
        if self.is_nested or (calls.store.reaches(times) and varies(calls.outer, times) and not is_dense):
            y = self.to_higher_order(calls, y, fixed_times)
        elif sensitivities.size and sensitivities.span[0] != sensitivities.span[1]:
            y = calls.apply(linearised, self.parameters, y, AtTimes(sensitivities, fixed_times, y, is_dense))
        elif sensitivities.size > sensitivities.count:
            calls.refuse("an ODE is solved over no time at all", "use its initial state instead.")
        if calls.store.reaches(times):
            with self.reachable.restored():
                pairs = zip(calls.iterate(fixed_times), calls.iterate(solution.T))
                slopes = calls.run(np.stack, [self.rate.value(t, state, calls.run) for t, state in pairs], 1)
            y = calls.apply(np.add, y, calls.apply(np.multiply, slopes, change(calls, times)))
        return y

    def to_higher_order(self, calls: Calls, y: np.ndarray, times: np.ndarray) -> Any:
        """The sensitivities are solved for where the derivative around this one can follow."""
        sensitivities = self.sensitivities
        if not sensitivities.size:
            return y
        if len(np.unique(times)) < len(times):
            calls.refuse(
                "a second derivative is taken of an ODE's solution at repeated times", "list each once."
            )
        with self.reachable.restored():
            every, factors = sensitivities.along(calls.run, np.eye(sensitivities.size), times)
        sensitivities.check_follows(every[: len(y)], y)
        matrix = calls.run(np.reshape, every[len(y) :], (sensitivities.size, -1))
        steps = calls.apply(np.divide, change(calls, self.parameters), factors)
        return calls.apply(
            np.add, y, calls.apply(np.reshape, calls.apply(matrix_times, steps, matrix), y.shape)
        )


class DenseSolution:
    """Stands for the `sol` of a result."""

    def __init__(
        self, solution: Callable[[ArrayLike], np.ndarray], problem: Problem, refusal: tuple[str, str] | None
    ) -> None:
        self._solution, self._problem, self._refusal = solution, problem, refusal

    def __call__(self, t: ArrayLike) -> Any:
        return self._solution(t)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        refuse(
            f"`sol.{name}` of a differentiated solution has no derivative", "call `sol`, or use `t` and `y`."
        )


@handles_instances(DenseSolution)
def _evaluate(calls: Calls, dense: DenseSolution, t: ArrayLike) -> Any:
    problem, times = dense._problem, calls.apply(np.atleast_1d, calls.apply(np.asarray, t, float))
    low, high = sorted(problem.sensitivities.span)
    if dense._refusal:
        calls.refuse(*dense._refusal)
    if problem.is_nested or varies(calls.outer, t):
        calls.refuse("a second derivative goes through `sol`", "use `t_eval` and `y`.")
    if times.size and (times.min() < low - 1e-9 * (high - low) or times.max() > high + 1e-9 * (high - low)):
        calls.refuse("`sol` is evaluated outside the span that was solved for", "widen `t_span`.")
    y = problem.with_derivative(calls, dense._solution(np.array(times)), times, True)
    return y if np.ndim(t) else y[:, 0]


def _initial(calls: Calls, y0: ArrayLike) -> Any:
    y0 = calls.apply(np.ravel, calls.apply(np.asarray, y0))
    return calls.apply(np.asarray, y0, np.result_type(y0, np.float64))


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
    if events is not None and (callable(events) or len(events)):
        calls.refuse(
            "`solve_ivp` is given `events`", "find the time with `brentq` on `sol`, and solve up to it."
        )
    args = () if given["args"] is None else given["args"]
    record = CallLog.of(fun, 0, 1)
    fun = record.function
    reachable = ReachableState(fun, args)
    result = calls.run(f, record, t_span, y0, **given, **options)
    result["y"], result["t"] = constant_copy(calls, result["y"]), constant_copy(calls, result["t"])
    (t0, t1), y0, args = calls.iterate(t_span), _initial(calls, y0), tuple(calls.iterate(args))
    rate = Rate(calls, fun, args, 1, (len(y0), 1) if given["vectorized"] else y0.shape, y0, reachable)
    kept = {"method": given["method"], "rtol": 1e-3, "atol": 1e-6}
    kept |= {key: np.array(options[key])[()] for key in ("rtol", "atol", "max_step") if key in options}
    if not isinstance(kept["method"], str) and defining_module(kept["method"]).startswith("scipy."):
        kept["method"] = kept["method"].__name__
    kept["first_step"] = options.get("first_step") and float(options["first_step"])
    kept["rtol"] = np.min(kept["rtol"])
    problem = Problem(calls, rate, reachable, record, t0, t1, y0, kept)
    failure: tuple[str, str] | None
    if not result["success"]:
        failure = f"`solve_ivp` did not converge: {result['message']}", UNSOLVED
    else:
        failure = problem.survey("solve_ivp")
    if failure:
        fail(calls, [result["y"], result["t"]], *failure)
    else:
        if given["t_eval"] is not None:
            result["t"] = calls.apply(np.array, given["t_eval"], result["t"].dtype)
        elif calls.store.reaches(t0, t1):
            result["t"] = calls.apply(_moved, result["t"], change(calls, t0), change(calls, t1))
        result["y"] = problem.with_derivative(calls, result["y"], result["t"], given["dense_output"])
    if given["dense_output"]:
        result["sol"] = DenseSolution(result["sol"], problem, failure)
    refuse_stored_floats(calls, reachable, "solve_ivp")
    if not failure and given["t_eval"] is None:
        chosen = slice(1 + _count_given_steps(result["t"], options), -1)
        for key in ("t", "y") if len(result["t"][chosen]) else ():
            unknown = np.zeros(result["t"].shape)
            refuse_if_used(calls, [unknown[chosen]], *OWN_STEPS)
            result[key] = calls.apply(np.add, result[key], unknown)
    return result


def _moved(times: np.ndarray, start: float, end: float) -> Any:
    """Steps are counted from the start of the span, and the last is cut short at its end."""
    return np.append(times[:-1] + start, times[-1] + end)


def _count_given_steps(times: np.ndarray, options: dict[str, Any]) -> int:
    """How many of the first steps have the lengths that the user has given. Error control chooses the others."""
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
    state = int(bool(given["tfirst"]))
    record = CallLog.of(func, 1 - state, state)
    func = record.function
    reachable = ReachableState(func, args)
    y, report = calls.run(f, record, y0, t, args, full_output=True, **given)
    floats = [x for x in report.values() if trees.is_inexact(x)]
    refuse_if_used(calls, floats, "the report of `odeint` has no derivative", "use only the solution.")
    if report["message"] not in ("Integration successful.", "Nothing was done; the integration time was 0."):
        fail(calls, [y], f"`odeint` did not converge: {report['message']}", UNSOLVED)
    else:
        y0, times = _initial(calls, y0), calls.apply(np.asarray, t, float)
        rate = Rate(calls, func, as_tuple(args), state, y0.shape, y0, reachable)
        rtol, atol = (
            ODEINT_TOLERANCE if given[key] is None else np.array(given[key]) for key in ("rtol", "atol")
        )
        options = {
            "method": "LSODA",
            "rtol": np.min(rtol),
            "atol": atol,
            "max_step": float(given["hmax"] or np.inf),
            "first_step": abs(float(given["h0"])),
        }
        problem = Problem(
            calls, rate, reachable, record, take(calls, times, 0), take(calls, times, -1), y0, options
        )
        if failure := problem.survey(
            "odeint", () if given["tcrit"] is None else np.array(given["tcrit"], float).ravel()
        ):
            fail(calls, [y], *failure)
        else:
            y = calls.apply(np.ascontiguousarray, problem.with_derivative(calls, y.T, times, False).T)
    refuse_stored_floats(calls, reachable, "odeint")
    return (y, report) if full_output else y
