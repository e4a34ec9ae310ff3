"""Times that move with the differentiated values: limits, output times, events and switches.

Each is its own value plus a *delay*, which is zero but has derivatives. What the solution gains during a delay is a
Taylor polynomial. It is written as a Gauss rule, whose nodes all lie at the one point, and so on one side of any jump.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from adjoint.adapters.common import change_of
from adjoint.adapters.solvers.courses import Course
from adjoint.adapters.solvers.integrands import Integrand
from adjoint.dynamic.calls import Calls

Margin = Callable[[Calls | None, Any, Any], Any]
"""`margin(calls, t, y)` passes through zero at a crossing. `calls` is the derivative that follows it, if any."""
SHORTEST = 1e-11
"""The share of the span over which a crossing is seen to be straight, at the least."""


@functools.cache
def _gauss(order: int) -> list[tuple[float, float]]:
    nodes, weights = np.polynomial.legendre.leggauss((order + 1) // 2)
    return [*zip((nodes + 1) / 2, weights / 2)]


class Side:
    """An integrand at some points, by time and state. Nothing here is active."""

    def __init__(
        self, integrand: Integrand, times: np.ndarray, states: np.ndarray, rates: np.ndarray | None = None
    ) -> None:
        self.integrand, self.times, self.states = integrand, times, states
        self.rates = np.array([*map(integrand.value, times, states)]) if rates is None else rates

    def points(self, calls: Calls, delays: Any, moved: Any) -> Iterator[tuple[Any, Any]]:
        """With the derivatives of the delays, and of what the states have moved by."""
        states = calls.apply(np.add, self.states, moved) if self.integrand.size else self.states
        return zip(calls.iterate(calls.apply(np.add, self.times, delays)), calls.iterate(states))

    def gain(self, calls: Calls, order: int, delays: Any, moved: Any = 0.0, start: Any = 0.0) -> Any:
        """The integral over each delay, to this order of derivative. It begins after the delay `start`."""
        add, times = functools.partial(calls.apply, np.add), functools.partial(calls.apply, np.multiply)
        mean: Any = self.rates
        for node, weight in _gauss(order) if order > 1 else ():
            part = times(delays, node)
            state = (
                add(moved, self.gain(calls, order - 1, part, moved, start)) if self.integrand.size else 0.0
            )
            rates = [
                self.integrand.value(t, y, calls.apply)
                for t, y in self.points(calls, add(start, part), state)
            ]
            mean = add(mean, times(change_of(calls, calls.apply(np.array, rates)), weight))
        return times(mean, calls.apply(np.reshape, delays, (-1, 1)))

    def delays(
        self, calls: Calls, order: int, margins: Sequence[Margin], slopes: np.ndarray, moved: Any = 0.0
    ) -> Any:
        """Until each margin is zero again. Each step of Newton's method gives one more order."""
        delays, state = np.zeros(len(margins)), moved
        for done in range(order):
            if done and self.integrand.size:
                state = calls.apply(np.add, moved, self.gain(calls, done + 1, delays, moved))
            found = [
                margin(calls, t, y) for margin, (t, y) in zip(margins, self.points(calls, delays, state))
            ]
            misses = change_of(calls, calls.apply(np.array, found, float))
            delays = calls.apply(np.subtract, delays, calls.apply(np.divide, misses, slopes))
        return delays


def is_grazing(course: Course, margin: Margin, t: float, y: np.ndarray, slope: float, error: float) -> bool:
    """Whether the margin bends within the time by which its error leaves the crossing in doubt."""
    timeline = course.timeline
    least = max(SHORTEST * (timeline.high - timeline.low), 1e4 * np.spacing(abs(t)))
    if not error or (room := abs(t - timeline.span[0])) < least:
        return False
    for factor in (1, 30, 1e3, 3e4, 1e6):  # the path may be rough just before a jump
        step = timeline.sign * min(factor * max(abs(error / slope), least), room)
        earlier = y + course.state_at(t - step) - course.state_at(t)
        try:
            change = margin(None, t + 0.0, y.copy()) - margin(None, t - step, earlier)
        except (ArithmeticError, LookupError, ValueError):  # it is not defined, or not tested, there
            return False
        if not abs(change - slope * step) > 0.25 * abs(slope * step):
            return False
    return True
