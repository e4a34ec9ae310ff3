"""The events of `solve_ivp`. The time of each moves so that its function stays zero along the solution."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from adjoint.adapters.protocols import Args, Function
from adjoint.adapters.solvers.courses import Course
from adjoint.adapters.solvers.crossings import Margin, Side, is_grazing
from adjoint.adapters.solvers.integrands import Point
from adjoint.adapters.solvers.levels import Cause, withhold
from adjoint.dynamic.calls import Calls
from adjoint.dynamic.forward import Forward
from adjoint.errors import Refusal

GRAZES = (
    "an event of `solve_ivp` has no one time: its function only touches zero there, or jumps",
    "return a smooth distance from the event, such as `y[0] - level`, and tighten the tolerances.",
)
EPSILON = np.finfo(float).eps


class Event:
    """A function, and the times and states at which SciPy has found it to be zero."""

    def __init__(
        self, course: Course, function: Function, args: Args, times: np.ndarray, states: np.ndarray
    ) -> None:
        self.course, self.function, self.args, self.times, self.states = course, function, args, times, states
        self.read = times.copy()
        """Where the solution is read for each. That is before a jump of the right-hand side at the same place."""

    def margin(self, calls: Calls | None, t: float, y: np.ndarray) -> Any:
        run = calls.apply if calls else operator.call
        value = run(self.function, t, run(np.array, y), *self.args)
        return value if isinstance(value, float) else run(np.sum, value)

    def slopes(self, t: float, y: np.ndarray, rate: np.ndarray) -> list[float]:
        """Along the solution, and along the state's error."""
        probe, t, y = Forward(self.course.rate.callback.cache.settings, None), t + 0.0, y.copy()
        probe.follow(2)
        for k in probe.each_direction():
            probe.put(t, 1.0 - k)
            probe.put(y, self.course.error(y) if k else rate)
        value = self.margin(probe, t, y)
        return [probe.tangent(value) * 1.0 for _ in probe.each_direction()]

    def claims(self, point: Point) -> int | None:
        """Which of its times is that of a jump just after this point, if any."""
        (t, y), timeline = point, self.course.timeline
        k, duration = int(np.argmin(np.abs(self.times - t))), timeline.high - timeline.low
        try:
            slope, error = self.slopes(t, y, self.course.rate.integrand.value(t, y))
        except Refusal:
            return None
        least = abs(slope) * (1e-9 * duration + timeline.least)
        is_near = abs((self.times[k] - t) * slope) <= 1000 * abs(error) + least
        if not (slope and is_near and abs(self.margin(None, t, y)) <= least):
            return None
        self.read[k] = t
        return k

    def delays(self, calls: Calls, order: int, side: Side, moved: np.ndarray) -> Any:
        """Of all its times. `moved` has the derivatives of the states at those, were they fixed."""
        margins: list[Margin] = []
        slopes, unknown = np.ones(len(self.times)), np.zeros(len(self.times))
        for k, point in enumerate(zip(side.times, side.states, side.rates)):
            if isinstance(found := self._slope(k, *point), tuple):
                withhold(calls, [unknown[k : k + 1]], found)
                margins.append(lambda *_: 0.0)
            else:
                slopes[k] = found
                margins.append(self.margin)
        return calls.apply(np.add, side.delays(calls, order, margins, slopes, moved), unknown)

    def _slope(self, k: int, t: float, y: np.ndarray, rate: np.ndarray) -> float | Cause:
        try:
            slope, error = self.slopes(t, y, rate)
        except Refusal as refusal:
            return refusal.cause, refusal.way_out
        timeline, miss = self.course.timeline, abs(self.margin(None, self.times[k], self.states[k]))
        reach = 1e-7 * (timeline.high - timeline.low) + 16 * EPSILON * (
            1 + abs(t)
        )  # SciPy's has a unit of time
        if not (0 < abs(slope) < np.inf and miss <= abs(slope) * reach + abs(error)):
            return GRAZES
        return GRAZES if is_grazing(self.course, self.margin, t, y, slope, error) else slope
