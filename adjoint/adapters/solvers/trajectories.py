"""An ODE's solution, as smooth segments between the switches of its right-hand side. It is by time and state."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from adjoint.adapters.common import change_of, take
from adjoint.adapters.solvers import switches
from adjoint.adapters.solvers.callbacks import Inputs, generic
from adjoint.adapters.solvers.courses import Course
from adjoint.adapters.solvers.crossings import Side
from adjoint.adapters.solvers.events import Event
from adjoint.adapters.solvers.integrands import Point
from adjoint.adapters.solvers.jump_search import SAMPLES, Search
from adjoint.adapters.solvers.levels import Cause, Level, joined, show_decisions, unprobed
from adjoint.adapters.solvers.pieces import Piece
from adjoint.adapters.solvers.rates import Rate
from adjoint.adapters.solvers.recording import Recorder
from adjoint.adapters.solvers.sensitivities import Segment, to_every_order
from adjoint.dynamic.calls import Calls
from adjoint.dynamic.store import Sealed

MOST_CUTS = 32
"""The span is cut at up to so many known times; and at more, for many parameters or a long solve."""
GUIDED = 0.02
"""The largest share of a segment that is near its end."""


class Survey(Sealed):
    """Cuts the span wherever the right-hand side switches at a known time, and finds the jumps that move."""

    def __init__(self, course: Course, solver: str, critical: Iterable[float] = ()) -> None:
        self.course, self.solver, self.critical = course, solver, critical
        self.switches: list[switches.Switch] = []
        self.end = course.timeline.span[1]
        self.has_jumps = self.has_decisions = False
        course.timeline.cut([], critical)

    @unprobed()
    def refusal(
        self, calls: Calls, levels: Sequence[Level], events: Sequence[Event], last: Event | None
    ) -> Cause | None:
        """`last` is the event that has ended the solve."""
        course, timeline, tolerances = self.course, self.course.timeline, self.course.tolerances
        if not levels or timeline.high - timeline.low <= timeline.least:
            return None
        level = joined(levels)
        rate = switches.watched(level, len(levels))
        recorder = Recorder(rate.callback, rate.integrand.at(*rate.integrand.example), False, calls)
        self.has_decisions = not recorder.decides_nothing
        if recorder.decides_nothing or (places := self._cut(calls, level, rate, recorder)) is None:
            return None
        states = dict(zip(places.tolist(), course.path.at(places)))

        def inputs_at(t: float) -> Inputs:
            y = states[t] if t in states else course.path(t)
            return rate.integrand.at(t, self._with_tangents(rate, t, y) if rate.inner else y)

        def is_an_end(point: Point) -> bool:
            self.has_jumps = True
            claims = {event: event.claims(point) for event in events if len(event.times)}
            if is_last := last is not None and claims[last] == len(last.times) - 1:
                self.end = min(self.end, point[0], key=lambda t: timeline.sign * t)
            return is_last or timeline.sign * point[0] > timeline.sign * self.end

        floor = np.resize(tolerances.atol / tolerances.duration, rate.size)
        floor[course.rate.size : rate.size - course.rate.size] = 0  # those have other units
        finder = switches.Finder(
            Search(recorder, lambda: places, inputs_at, tolerances.rtol, floor), level.rate, course
        )
        refusal = finder.refusal(self.solver, is_an_end)
        inside = (x for x in finder.switches if timeline.sign * x.after[0] <= timeline.sign * self.end)
        self.switches = sorted(inside, key=lambda x: timeline.sign * x.after[0])
        return refusal

    def _cut(self, calls: Calls, level: Level, rate: Rate, recorder: Recorder) -> np.ndarray | None:
        """Where the tests that do not depend on the state switch. Gives the times to search for jumps that move."""
        integrand, timeline = level.rate.integrand, self.course.timeline
        times, y0 = timeline.thinned() if recorder.may_move else timeline.times, integrand.example[1]
        clock = recorder
        if rate.inner or (rate.callback.size and recorder.may_move):
            clock = Recorder(
                Rate(integrand, level.calls, []).callback,
                integrand.at(*integrand.example),
                recorder.kinks,
                calls,
            )
        if not (clock.has_fixed_tests or clock.decides_nothing):
            return times
        most = MOST_CUTS + 2 * rate.callback.size + len(timeline.times) // 30
        with (
            contextlib.suppress(ArithmeticError, ValueError),
            np.errstate(all="ignore"),
        ):  # y0 need not suit each time
            search = Search(clock, lambda: times, lambda t: integrand.at(t, y0))
            cuts = search.switches(("fixed",), most, self.course.tolerances.rtol)
            timeline.cut(cuts or [], self.critical)
            if cuts is None or any(x.decisions.moves or x.decisions.divisors for x in search.samples):
                return times
            few = np.union1d(times[:: min(6, len(times) // SAMPLES + 1)], [*np.ravel(cuts), timeline.high])
            state = np.resize(y0, rate.size)
            found = [] if clock is recorder else [recorder.record(rate.integrand.at(t, state)) for t in few]
            return (
                times
                if any(x.choices for x in found)
                else few
                if any(x.moves or x.divisors for x in found)
                else None
            )
        return times

    def _with_tangents(self, rate: Rate, t: float, y: np.ndarray) -> np.ndarray:
        """The last is a change of the state by its size nearby. One that has sunk into its error does not count."""
        path, timeline, tolerances = self.course.path, self.course.timeline, self.course.tolerances
        nearby = np.clip(t + np.array([-0.0103, 0.0103]) * tolerances.duration, timeline.low, timeline.high)
        sizes = np.maximum(np.abs(y), np.abs(path.at(nearby)).min(0))
        change = np.where(sizes > 10 * tolerances.atol, sizes, 0) * generic(len(y))

        def lifted(rate: Rate) -> np.ndarray:
            if rate.inner is None:
                return y
            z, inner = np.zeros(rate.size, y.dtype), lifted(rate.inner.rate)
            z[: len(inner)], z[-len(inner) :][: len(y)] = inner, change
            return z

        return lifted(rate)

    def pieces(self, start: float, switch: switches.Switch | None) -> list[Piece]:
        """Those up to a switch, or to the end. Near a threshold they keep to the path, so as not to cross it early."""
        course, timeline, end = self.course, self.course.timeline, switch.before[0] if switch else self.end
        if not (switch.reads_state if switch else end != timeline.span[1]):
            return timeline.between(start, end)
        near = end + min(GUIDED, 1e3 * course.tolerances.accuracy) * (start - end)
        guided = [piece._replace(guide=course.path) for piece in timeline.between(near, end)]
        return timeline.between(start, near if guided else end) + guided

    def side(self, times: np.ndarray, states: np.ndarray) -> Side:
        """The solution at some times, on the same side of each jump as the segment that has them."""
        course, sign = self.course, self.course.timeline.sign
        times = sign * np.minimum(sign * times, sign * self.end)
        for (low, _), (high, _), *_ in self.switches:
            times[(sign * low < sign * times) & (sign * times < sign * high)] = low
        if self.has_jumps:  # a threshold may lie between the user's state and ours
            states = np.array([*map(course.path, times)])
        return Side(course.rate.integrand, times, states, course.rates(times, states))


class Trajectory:
    def __init__(self, survey: Survey, is_dense: bool) -> None:
        self.survey, self.is_dense = survey, is_dense
        self.segments: list[Segment] = []
        """Of a first derivative."""

    def follow(
        self, calls: Calls, levels: Sequence[Level], y0: np.ndarray, times: np.ndarray, solution: np.ndarray
    ) -> Any:
        """The solution at some fixed times, with its derivatives. `y0` is the state at the fixed start."""
        survey, course = self.survey, self.survey.course
        integrand, start = course.rate.integrand, course.timeline.span[0]
        if survey.has_decisions:
            pieces = course.timeline.pieces
            points = [((x.start + x.end) / 2, course.samples[0][1]) for x in pieces] + [
                x.after for x in survey.switches
            ]
            show_decisions(calls, integrand, points, len(survey.switches))
        if not levels:
            return solution

        def along(k: int, times: np.ndarray, solution: np.ndarray) -> Any:
            nonlocal y0, start
            switch = survey.switches[k] if k < len(survey.switches) else None
            pieces = survey.pieces(start, switch)
            if switch:
                times, solution = np.append(times, switch.before[0]), np.vstack([solution, switch.before[1]])
            if len(levels) > 1:
                found = (
                    to_every_order(levels, course, pieces, y0, times, solution) if len(times) else solution
                )
            else:
                self.segments.append(Segment(levels[0].calls, course, pieces, y0))
                found = self.segments[-1].at(levels[0].calls, times, solution, self.is_dense)
            if not switch:
                return found
            before = survey.side(np.array([switch.before[0]]), switch.before[1][None])
            jump = integrand.value(*switch.after) - integrand.value(*switch.before)
            after = Side(integrand, np.array([switch.after[0]]), switch.after[1][None], before.rates + jump)
            moved = change_of(calls, take(calls, found, slice(-1, None)))
            moved = calls.apply(np.add, moved, switches.gains(levels, before, after, [switch], moved))
            y0, start = calls.apply(np.add, switch.after[1], take(calls, moved, 0)), switch.after[0]
            return take(calls, found, slice(-1))

        return self._by_segment(calls, along, times, solution)

    def again(self, calls: Calls, times: np.ndarray, solution: np.ndarray) -> Any:
        """At other times, to first order."""
        if not self.segments:
            return solution
        return self._by_segment(
            calls, lambda k, *part: self.segments[k].at(calls, *part, True), times, solution
        )

    def _by_segment(
        self, calls: Calls, at: Callable[..., Any], times: np.ndarray, solution: np.ndarray
    ) -> Any:
        if not (found := self.survey.switches):
            return at(0, times, solution)
        sign = self.survey.course.timeline.sign
        owners = np.searchsorted([sign * x.after[0] for x in found], sign * times, "right")
        parts = [at(k, times[owners == k], solution[owners == k]) for k in range(len(found) + 1)]
        return take(calls, calls.apply(np.concatenate, parts), np.argsort(np.argsort(owners, kind="stable")))
