"""`quad`. The derivative is the integral of the integrand's, and a term for each limit that moves."""

from __future__ import annotations

import contextlib
import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import integrate

from adjoint.adapters.common import change, constant_copy, fail, refuse_if_used, take, varies
from adjoint.adapters.protocols import Function, Kwargs, Numeric, Run
from adjoint.adapters.solvers import jump_search, jump_terms, second_tangents
from adjoint.adapters.solvers.callbacks import (
    FEW,
    Call,
    Callback,
    CallLog,
    Derivative,
    Direction,
    Inputs,
    Pusher,
    SealedFunction,
    as_tuple,
    refuse_stored_floats,
)
from adjoint.adapters.solvers.recording import Recorder
from adjoint.dynamic.calls import Calls, handles_instances
from adjoint.dynamic.reachable_state import ReachableState
from adjoint.dynamic.store import Sealed
from adjoint.errors import refuse
from adjoint.runtime import trees
from adjoint.runtime.linearised import linearised
from adjoint.runtime.products import matrix_times

UNCONVERGED = "the integral of the derivative of `quad`'s integrand did not converge"
WAY_OUT = "raise `limit`, loosen the tolerances, or split the range where the integrand is not smooth."
AT_A_LIMIT = (
    "a limit of `quad` is differentiated, and the integrand is not defined or not continuous there",
    "give the integrand its limiting value there, or substitute so that the limits are constants.",
)
POLE = (
    "the integrand of `quad` has a singularity that moves with a differentiated value",
    "substitute so that the singularity is at a constant place.",
)
DEFAULT_TOLERANCE, LOOSEST, ROUNDING = 1.49e-8, 1e-4, 1e-13
"""All are relative. An absolute tolerance has the units of the value, which are not those of its derivative."""
MOST_SWITCHES = 64
SLIVER = 1e-12
"""QUADPACK gives up on an interval that is not much wider than rounding."""


def has_converged(result: tuple[Any, ...], is_complex: bool) -> bool:
    """SciPy adds a message to the full output if it has not."""
    if is_complex:
        return all(isinstance(part, dict) or len(part) == 1 for part in result[2].values())
    return len(result) == 3


class Slope(Derivative):
    """The derivative of an integrand in one direction."""

    def __init__(self, callback: Callback, direction: np.ndarray) -> None:
        self.callback, self.direction = callback, Direction(callback, direction)
        self.push = SealedFunction(callback.pusher([np.float64(0)], [self.direction]))

    def __call__(self, x: float) -> Any:
        return self.push.call([np.float64(x)], [None])[1][0].flat[0]

    def pusher(self, callback: Callback, inputs: Inputs, directions: Sequence[Direction]) -> Pusher | None:
        twice = second_tangents.pusher(self.callback, inputs, [self.direction], callback, directions)

        def push(inputs: Inputs, _: object) -> Any:
            assert twice is not None
            value, found = twice(inputs, [[None], *[[None, None]] * len(directions)])
            return value[1].flat[0], [parts[1] for parts in found]

        return twice and push

    def original(self, call: Call) -> Call:
        return Call(self.callback.function, (*call.args, *self.callback.args), None)


@handles_instances(Slope)
def _slope_inside_a_derivative(calls: Calls, slope: Slope, x: float) -> Any:
    tangent = slope.callback.push(calls, [calls.apply(np.float64, x)], [(slope.direction, None)])[1][0]
    return take(calls, calls.apply(np.ravel, tangent), 0)


class Samples(dict[float, Any]):
    """A function that keeps its values. A rough integral then tells its size, and the real one repeats nothing."""

    def __init__(self, function: Callable[[float], Any]) -> None:
        self.function = function

    def __missing__(self, x: float) -> Any:
        return self.setdefault(x, self.function(x))

    def area(self) -> Any:
        """Of the absolute value."""
        places = sorted(self)
        heights = np.nan_to_num(np.abs([self[x] for x in places]), posinf=0)
        return (
            np.diff(places) @ np.minimum(heights[1:], heights[:-1]) + ROUNDING * np.diff(places) @ heights[1:]
        )


class Integral(Sealed):
    """The derivative of an integral by the parameters of its integrand, which is an integral too."""

    def __init__(
        self,
        callback: Callback,
        reachable: ReachableState,
        limits: Sequence[float],
        value: np.ndarray,
        options: Kwargs,
    ) -> None:
        self.callback, self.reachable, self.limits, self.options = callback, reachable, limits, options
        self.size = abs(value.item())
        self.rtol = max(options["epsrel"], ROUNDING) if options["epsrel"] > 0 else DEFAULT_TOLERANCE
        self.loose = min(
            max(self.rtol, options["epsabs"] / (self.size or np.inf), DEFAULT_TOLERANCE), LOOSEST
        )
        if options["epsrel"] <= 0 and self.size:
            self.rtol = np.clip(options["epsabs"] / self.size, ROUNDING, DEFAULT_TOLERANCE)
        self.switches: list[float] = [] if options["points"] is None else [*np.ravel(options["points"])]
        """Where the integrand is not smooth. `quad` can misjudge its error at a jump by orders of magnitude."""
        self.partition: list[float] = []
        """Where the value's integral was split. From there on, this one sees each peak that that one has."""

    def pieces(self, points: list[float]) -> list[tuple[Any, Any, Any, float]]:
        """Limits, points and a share of the tolerance. SciPy takes no points in an infinite range."""
        a, b = self.limits
        ends = [min(a, b), *sorted(float(x) for x in points if min(a, b) < x < max(a, b)), max(a, b)]
        inside = [
            x
            for before, x in itertools.pairwise(ends[:-1])
            if min(x - before, ends[-1] - x) > SLIVER * abs(x)
        ]
        inside = inside[:: 1 if a < b else -1]
        if not inside or self.options["weight"]:
            return [(a, b, None, 1.0)]
        # A tail starts beyond the points, since a derivative around this one finds a kink only inside a range.
        margin = np.copysign(np.max(np.abs(inside)) / np.e or 1, b - a)
        first, last = (inside[0] - margin if np.isinf(a) else a), (inside[-1] + margin if np.isinf(b) else b)
        # It maps a tail to a unit range, and at first sees only a part of one that starts far out.
        share = 1 / (1 + abs(last - first))
        found = [(a, first, None, share), (first, last, inside, 1.0), (last, b, None, share)]
        return [piece for piece in found if piece[0] is not piece[1]]

    def integrated(self, run: Run, f: Function, points: list[float], epsabs: float, epsrel: float) -> Any:
        """None if it does not converge."""
        total, limit = 0.0, 4 * max(self.options["limit"], 50) + 4 * len(points)
        for a, b, inside, share in self.pieces(points):
            tolerances = {"epsabs": max(epsabs * share, np.finfo(float).tiny), "epsrel": epsrel}
            options = self.options | tolerances | {"points": inside, "limit": limit}
            result = run(integrate.quad, f, a, b, full_output=1, **options)
            if not has_converged(result, self.options["complex_func"]):
                return None
            total = run(operator.add, total, result[0])
        return total

    def along(self, run: Run, direction: np.ndarray) -> Any:
        slope, points = Slope(self.callback, direction), self.switches + self.partition
        samples = Samples(slope)
        self.integrated(operator.call, samples.__getitem__, points, 1e300, 1.0)
        f, area = samples.__getitem__ if run is operator.call else slope, samples.area() * self.mean_weight()
        if len(points) > 1 and not self.options["weight"] and self.has_pole(slope, area):
            refuse(*POLE)
        total = self.integrated(run, f, points, max(1e-2 * self.rtol, ROUNDING) * area, self.rtol)
        if total is None:  # the derivative may be the harder integral, or be nothing but rounding
            values = np.abs(self.callback.values())
            growth = np.max(np.abs(direction) / np.where(values > 0, values, 1))
            floor = max(self.loose * area, ROUNDING * self.size * growth)
            total = self.integrated(run, f, self.switches, floor, self.loose)
        return refuse(UNCONVERGED, WAY_OUT) if total is None else total

    def has_pole(self, slope: Slope, area: float) -> bool:
        """At the end of an interval, QUADPACK may extrapolate a divergent integral to a finite value."""
        low, high = sorted(self.limits)
        ends = [x for x in (low, high, *self.switches) if np.isfinite(x)]
        width = np.ptp([*ends, *self.partition]) or 1.0
        for x, step in itertools.product(ends, (-1e-9 * width, 1e-9 * width)):
            if low < x + step < high and low < x + 1000 * step < high and x + step / 100 != x:
                with contextlib.suppress(ArithmeticError, ValueError):
                    near, far = abs(slope(x + step)), abs(slope(x + 1000 * step))
                    if (
                        near > 900 * far
                        and near * abs(step) > self.rtol * area
                        and abs(slope(x + 30 * step)) < near / 20
                    ):
                        return True
        return False

    def mean_weight(self) -> float:
        weight, width = self.options["weight"] or "", abs(self.limits[1] - self.limits[0]) or 1.0
        return width ** (-1 if weight == "cauchy" else sum(self.options["wvar"]) if "alg" in weight else 0)

    def push(self, tangent: np.ndarray) -> Any:
        with self.reachable.restored():
            return np.asarray(self.along(operator.call, tangent))

    def pull(self, cotangent: Numeric) -> Any:
        return np.real(cotangent * self.gradient)

    @functools.cached_property
    def gradient(self) -> np.ndarray:
        callback, options = self.callback, self.options
        with self.reachable.restored():
            if callback.size > FEW and not options["weight"] and not options["complex_func"]:
                if (found := self.all_at_once()) is not None:
                    return found
            return np.array([self.along(operator.call, unit) for unit in np.eye(callback.size)])

    def all_at_once(self) -> np.ndarray | None:
        """Each entry is integrated in units of its own size. One that may be only rounding gets a larger unit."""
        samples, points = Samples(lambda x: self.callback.pull([x], 1.0)[1]), self.switches + self.partition

        def integrated(units: np.ndarray | float, epsabs: float) -> Any:
            options = {"epsrel": 0, "norm": "max", "limit": 4 * (50 + len(points)), "full_output": True}
            pieces = [
                integrate.quad_vec(
                    lambda x: samples[x] / units, a, b, epsabs * share, points=inside, **options
                )
                for a, b, inside, share in self.pieces(points)
            ]
            return (
                sum(found for found, _, _ in pieces) * units if all(x.success for *_, x in pieces) else None
            )

        integrated(1.0, 1e300)
        areas, values = samples.area(), np.abs(self.callback.values())
        units = np.maximum(areas, 1e-4 * np.max(areas * values) / np.where(values > 0, values, np.inf))
        return integrated(np.where(units > 0, units, np.max(units) or 1), max(self.rtol, 10 * ROUNDING))


@functools.cache
def _ignores_the_order_of_complex_limits() -> bool:
    return bool(integrate.quad(lambda x: 1.0, 1, 0, complex_func=True)[0].real > 0)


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
    args, reaches = as_tuple(args), calls.store.reaches
    if options["weight"] is not None and reaches(a, b, options["wvar"]):
        cause = "`quad` has a `weight`, and its limits or `wvar` are differentiated"
        calls.refuse(cause, "put the weight into the integrand.")
    record = CallLog.of(func)
    func = record.function
    reachable = ReachableState(func, args)
    result = calls.run(f, record if varies(calls, func, args) else func, a, b, args, 1, **options)
    value, reports = (
        constant_copy(calls, result[0]),
        [x for x in trees.leaves(result[1:]) if trees.is_inexact(x)],
    )
    refuse_if_used(
        calls, reports, "the error estimate and the reports of `quad` have no derivative", "use its value."
    )
    if options["complex_func"] and b < a and _ignores_the_order_of_complex_limits():
        a, b = b, a
    if not has_converged(result, options["complex_func"]):
        fail(calls, [value], "`quad` did not converge", WAY_OUT)
    else:
        limits = [take(calls, calls.run(np.array, limit, float), ()) for limit in (a, b)]
        callback = Callback(calls, func, args, [np.float64(0)], None, reachable)
        with reachable.restored():
            if callback.size:
                integral = Integral(callback, reachable, limits, value, options)
                integral.partition = [] if options["weight"] else partition(result[2], *sorted(limits))
                value = by_integrand(calls, value, integral, record.places)
            for limit, (here, there), op in [(a, limits, np.subtract), (b, limits[::-1], np.add)]:
                if reaches(limit) and np.isfinite(limit):
                    value = calls.apply(op, value, by_limit(calls, callback, limit, here, there))
    refuse_stored_floats(calls, reachable, "quad")
    value = calls.apply(complex if options["complex_func"] else float, take(calls, value, ()))
    return value, *result[1 : None if full_output else 2]


def partition(report: Kwargs, low: float, high: float) -> list[float]:
    """The ends of QUADPACK's last intervals. It takes an infinite range to (0, 1], by x = (1 - t) / t."""
    if "real" in report:
        return [
            x for part in report.values() for x in partition(part if "last" in part else part[0], low, high)
        ]
    ends = np.array(report["alist"][: report["last"]])
    if np.isfinite([low, high]).all():
        return [*ends]
    ends = 1 / ends[ends > 0] - 1
    return (
        [*low + ends] if np.isfinite(low) else [*high - ends] if np.isfinite(high) else [*ends, *-ends, 0.0]
    )


def by_limit(calls: Calls, callback: Callback, limit: float, here: float, there: float) -> Any:
    """`quad` never calls the integrand at a limit, so what counts is its value just inside."""

    def height_at(x: float) -> Any:
        try:
            with np.errstate(all="ignore"):
                return np.sum(callback.value([np.float64(x)]))
        except (ArithmeticError, ValueError):
            return np.nan

    inside, width = (
        np.nextafter(here, there),
        there - here if np.isfinite(there) else np.sign(there) * (abs(here) or 1),
    )
    near, far = (height_at(inside + share * width) for share in (1e-10, 1e-6))
    for place in (here, inside):
        if not np.isfinite(height := height_at(place)):
            break
        if not abs(height - near) > 10 * abs(near - far) + 1e-8 * abs(near):
            place = calls.run(operator.add, here, place - here)
            height = calls.run(np.sum, calls.run(callback.function, place, *callback.args))
            return calls.apply(np.multiply, height, change(calls, limit))
    fail(calls, [zero := np.zeros(())], *AT_A_LIMIT)
    return zero


def by_integrand(calls: Calls, value: np.ndarray, integral: Integral, seen: list[float]) -> Any:
    callback, (a, b) = integral.callback, integral.limits

    def places() -> np.ndarray:
        """Those of every call, and two in the margins that `quad` leaves out."""
        found = np.unique(seen)
        margins = [
            end + 1e-6 * (x - end) for end, x in zip(sorted([a, b]), found[[0, -1]]) if np.isfinite(end)
        ]
        return np.union1d(found, [x for x in margins if x != a and x != b])

    is_nested = varies(calls.outer, callback.function, callback.args, a, b)
    if seen:
        recorder = Recorder(callback, [np.float64(seen[0])], kinks=True)
        search = jump_search.Search(recorder, places, lambda x: [np.float64(x)], integral.rtol)
        if refusal := jump_terms.refusal(search, "quad"):
            fail(calls, [value], *refusal)
            return value
        if not integral.options["weight"]:
            found = search.switches(
                ("fixed", "moving", "divisors"), MOST_SWITCHES + 2 * callback.size, 1e-2 * integral.rtol
            )
            integral.switches += [high for _, high in found]
    parameters = callback.parameters(calls)
    if not is_nested:
        return calls.apply(linearised, parameters, value, integral)
    gradient = calls.run(np.array, [integral.along(calls.run, unit) for unit in np.eye(callback.size)])
    return calls.apply(np.add, value, calls.apply(matrix_times, gradient, change(calls, parameters)))
