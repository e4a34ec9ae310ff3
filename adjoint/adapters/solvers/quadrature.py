"""`quad` and `quad_vec`. The derivative is an integral too, with a term for each limit or jump that moves."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import integrate

from adjoint.adapters.common import change_of, take, varies, with_derivative
from adjoint.adapters.protocols import Args, Function, Kwargs
from adjoint.adapters.solvers import integrals, jump_terms, switches
from adjoint.adapters.solvers.callbacks import as_tuple
from adjoint.adapters.solvers.crossings import Side
from adjoint.adapters.solvers.integrals import WAY_OUT, Range
from adjoint.adapters.solvers.integrands import NO_STATE, CallLog, Integrand
from adjoint.adapters.solvers.jump_search import Search
from adjoint.adapters.solvers.levels import (
    Cause,
    Level,
    Surroundings,
    joined,
    levels_of,
    reaching,
    show_decisions,
    unprobed,
    withhold,
)
from adjoint.adapters.solvers.recording import Recorder
from adjoint.dynamic.calls import Calls
from adjoint.dynamic.reachable_state import ReachableState
from adjoint.runtime import trees

AT_A_LIMIT = (
    "a limit of `{}` is differentiated, and the integrand is not defined or not continuous there",
    "give the integrand its limiting value there, or substitute so that the limits are constants.",
)
MOST_POINTS = 64
SEAM_ERROR = 0.25
"""The pieces of a smooth spline agree near a seam, so that is placed only roughly."""


def quad(
    calls: Calls,
    f: Function,
    func: Function,
    a: float,
    b: float,
    args: object,
    full_output: int,
    **options: Any,
) -> Any:
    args, is_complex = as_tuple(args), options["complex_func"]
    if options["weight"] is not None and varies(calls, a, b, options["wvar"]):
        calls.refuse(
            "`quad` has a `weight`, and its limits or `wvar` are differentiated",
            "put the weight into the integrand.",
        )
    if not callable(func):
        calls.refuse("`quad` is given a compiled integrand", "pass a Python function.")
    reachable, log = Surroundings(calls, func, args), CallLog(func)
    result = reachable.solve(f, log.function, a, b, args, 1, **options)
    reports = [*filter(trees.is_inexact, trees.leaves(result[1 : None if full_output else 2]))]
    cause = "the error estimate and the reports of `quad` have no derivative", "use its value."
    withhold(calls, reports, cause, is_main=False)
    value = np.array([result[0]], complex if is_complex else float)
    if is_complex and b < a and integrals.ignores_order():
        a, b = b, a
    if not integrals.has_converged(result, is_complex):
        withhold(calls, [value], ("`quad` did not converge", WAY_OUT))
    else:
        span = Range("quad", [float(a) + 0.0, float(b) + 0.0], abs(result[0]), options)
        if a != b and not options["weight"]:
            span.split(_ends(result[2]))
        value = _attached(calls, func, args, reachable, log.places, span, (a, b), value)
    reachable.withhold_stored(calls, "quad")
    return calls.apply(complex if is_complex else float, take(calls, value, 0)), *result[
        1 : None if full_output else 2
    ]


def quad_vec(
    calls: Calls, solver: Function, /, f: Function, a: float, b: float, full_output: bool, **given: Any
) -> Any:
    args = given["args"] if isinstance(given["args"], tuple) else (given["args"],) * bool(given["args"])
    reachable, log = Surroundings(calls, f, args), CallLog(f)
    found, error, report = reachable.solve(
        solver, log.function, a, b, full_output=True, **given | {"workers": 1}
    )  # or nothing is seen
    reports = [error, *(vars(report).values() if full_output else ())]
    cause = "the error estimate and the reports of `quad_vec` have no derivative", "use its value."
    withhold(calls, [*filter(trees.is_inexact, reports)], cause, is_main=False)
    value = np.array(found, np.result_type(found, float)).ravel()
    if report.status not in (0, 2):  # rounding may keep it from a tolerance that it has all but reached
        withhold(calls, [value], (f"`quad_vec` did not converge: {report.message}", WAY_OUT))
    elif value.size:
        options = {key: given[key] for key in ("epsabs", "epsrel", "points")}
        options |= {"limit": min(given["limit"], 200), "weight": None, "complex_func": value.dtype == complex}
        span = Range("quad_vec", [float(a) + 0.0, float(b) + 0.0], float(np.abs(value).max()), options)
        span.split(report.intervals[:, 0])
        value = _attached(calls, f, args, reachable, log.places, span, (a, b), value)
    reachable.withhold_stored(calls, "quad_vec")
    value = calls.apply(np.asarray, calls.apply(np.reshape, value, np.shape(found)), np.result_type(found))
    value = value if isinstance(found, np.ndarray) else calls.apply(type(found), take(calls, value, ()))
    return (value, error, report) if full_output else (value, error)


def _ends(report: Kwargs) -> np.ndarray:
    """Of QUADPACK's last intervals."""
    if "real" in report:
        return np.concatenate([_ends(part if "last" in part else part[0]) for part in report.values()])
    return report["alist"][: report["last"]]


def _attached(
    calls: Calls,
    function: Function,
    args: Args,
    reachable: ReachableState,
    seen: list[float],
    span: Range,
    limits: Sequence[float],
    value: np.ndarray,
) -> Any:
    """The flat value with its derivatives. `seen` are the places of the solver's calls."""
    example = (seen or span.limits)[0] + 0.0, NO_STATE
    integrand = Integrand(function, args, reachable, None, (0,), value.size, value.dtype, example, len(seen))
    with reachable.restored():
        ends = zip(limits, (span.limits, span.limits[::-1]), (np.subtract, np.add))
        moving = [
            (limit, _side_at(integrand, here, there), op)
            for limit, (here, there), op in ends
            if np.isfinite(here) and varies(calls, limit)
        ]
        if any(side is None for _, side, _ in moving):
            return _substituted(calls, function, args, span, limits, value)
        levels, found = levels_of(calls, integrand), list[switches.Switch]()
        if levels and seen:
            if refusal := _survey(calls, levels, span, seen, found):
                withhold(calls, [value], refusal)
                return value
            value = integrals.to_every_order(levels, levels[0].rate, span, value)
        if found:
            before = _side(integrand, [x.before[0] for x in found])
            after = _side(integrand, [x.after[0] for x in found])
            gained = calls.apply(np.sum, switches.gains(levels, before, after, found), 0)
            value = calls.apply(np.add if span.limits[0] < span.limits[1] else np.subtract, value, gained)
        for limit, side, op in moving:
            assert side is not None
            order = len({*map(id, reaching(calls, limit)), *(id(level.calls) for level in levels)})
            delay = calls.apply(np.reshape, change_of(calls, calls.apply(np.array, limit, float)), 1)
            value = calls.apply(op, value, take(calls, side.gain(calls, order, delay), 0))
    return value


def _stretched(t: float, function: Function, start: float, end: float | None, *args: object) -> Any:
    width = 1.0 if end is None else end - start
    return function(start + width * t, *args) * width


def _substituted(
    calls: Calls, function: Function, args: Args, span: Range, limits: Sequence[float], value: np.ndarray
) -> Any:
    """A singularity that moves with a limit, as at a turning point, stands still once the limits are constants."""
    if span.solver != "quad" or span.limits[0] == span.limits[1]:
        withhold(calls, [value], (AT_A_LIMIT[0].format(span.solver), AT_A_LIMIT[1]))
        return value
    is_finite = np.isfinite(span.limits)
    start, end = limits[int(not is_finite[0])], limits[1] if is_finite.all() else None
    width = 1.0 if end is None else span.limits[1] - span.limits[0]
    a, b, *points = (np.array([*span.limits, *span.switches]) - float(start)) / width
    options = {**span.options, "points": points or None}
    found, _ = quad(calls, integrate.quad, _stretched, a, b, (function, start, end, *args), 0, **options)
    return with_derivative(calls, value, calls.apply(np.array, found))


def _side(integrand: Integrand, places: list[float]) -> Side:
    return Side(integrand, np.array(places), np.zeros((len(places), 0)))


@unprobed()
def _survey(
    calls: Calls, levels: list[Level], span: Range, seen: list[float], found: list[switches.Switch]
) -> Cause | None:
    """Finds where the integrand is not smooth, and which of its jumps move."""
    level = joined(levels)
    rate, (a, b) = switches.watched(level, len(levels)), span.limits

    def places() -> np.ndarray:
        """Those of every call, and two in the margins that the solver leaves out."""
        inner = np.unique(seen)
        margins = [
            end + 1e-6 * (x - end) for end, x in zip(sorted([a, b]), inner[[0, -1]]) if np.isfinite(end)
        ]
        return np.union1d(inner, [x for x in margins if x != a and x != b])

    recorder = Recorder(rate.callback, [np.float64(seen[0])], True, calls)
    if recorder.decides_nothing:
        return None
    search = Search(recorder, places, lambda x: [np.float64(x)], span.rtol)
    if span.options["weight"]:
        refusal = jump_terms.refusal(search, span.solver)
    elif not (refusal := (finder := switches.Finder(search, level.rate)).refusal(span.solver)):
        most, channels = MOST_POINTS + 2 * rate.callback.size, ("fixed", "moving", "divisors")
        span.switches += [
            high for _, high in search.switches(channels, most, 1e-2 * span.rtol) or finder.taken
        ]
        found += finder.switches
        # A coefficient's derivative is zero but for a few pieces, which could all lie between two calls.
        span.partition += [high for _, high in search.switches(("seams",), 8 * most, SEAM_ERROR) or ()]
    edges = np.unique([min(seen), *span.switches, max(seen)])
    show_decisions(
        calls, level.rate.integrand, [(x, NO_STATE) for x in (edges[1:] + edges[:-1]) / 2], len(found)
    )
    return refusal


def _side_at(integrand: Integrand, here: float, there: float) -> Side | None:
    """The solver never calls the integrand at a limit, so what counts is its value just inside."""

    def height_at(x: float) -> np.ndarray:
        try:
            with np.errstate(all="ignore"):
                return integrand.value(x, NO_STATE) * 1.0
        except (ArithmeticError, ValueError):
            return np.array([np.nan])

    inside = np.nextafter(here, there)
    width = there - here if np.isfinite(there) else np.sign(there) * (abs(here) or 1)
    near, far = (height_at(inside + share * width) for share in (1e-10, 1e-6))
    for place in (here, inside):
        if not np.isfinite(height := height_at(place)).all():
            break
        if not np.any(np.abs(height - near) > 10 * np.abs(near - far) + 1e-8 * np.abs(near)):
            return Side(integrand, np.array([place]), NO_STATE[None], height[None])
    return None
