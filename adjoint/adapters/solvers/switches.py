"""Jumps of a callback that move with the differentiated values, as at `t < lag` or at a threshold on the state.

The test that switches there tells the speed. Its *margin* is the quantity whose zero it looks for.
"""

from __future__ import annotations

import contextlib
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from adjoint.adapters.common import change_of, take
from adjoint.adapters.protocols import Run
from adjoint.adapters.solvers import jump_terms
from adjoint.adapters.solvers.callbacks import generic
from adjoint.adapters.solvers.courses import Course
from adjoint.adapters.solvers.crossings import Margin, Side, is_grazing
from adjoint.adapters.solvers.integrands import NO_STATE, Point
from adjoint.adapters.solvers.jump_search import Gap, Jump, Search
from adjoint.adapters.solvers.levels import Cause, Level, unprobed
from adjoint.adapters.solvers.rates import Rate
from adjoint.adapters.solvers.recording import MadeTest, all_tests
from adjoint.dynamic.calls import Calls
from adjoint.errors import Refusal
from adjoint.runtime import arrays
from adjoint.runtime.products import matrix_times

MOST_SWITCHES = 1000
SIDES: tuple[Any, ...] = "left", "right"
RANKINGS = set(
    """argsort sort sorted partition argpartition median max min amax amin nanmax nanmin argmax argmin searchsorted
    digitize bisect bisect_left bisect_right insort_left insort_right heapify heappush heappop heappushpop heapreplace
    nsmallest nlargest bin_counts""".split()
)
COMPARISONS = set("lt le gt ge less less_equal greater greater_equal maximum minimum fmax fmin clip".split())
"""These go by the order of their operands: of all the numbers in them, or element by element."""
QUOTIENTS = set("mod remainder fmod floordiv floor_divide divmod".split())
SLIDES = (
    "the solution of `{}` slides along a place where its right-hand side jumps, or only touches it",
    "end the solve there with a terminal event, tighten the tolerances, or smooth the jump, as with `tanh`.",
)
COINCIDE = (
    "a callback of `{}` jumps where two of its tests switch at once, and those move at different speeds",
    "move the input a little, so that they switch at different places.",
)
Formula = tuple[Callable[..., Any], tuple[int, ...]]
"""A margin, as a function of some of a test's operands."""


class Switch(NamedTuple):
    before: Point
    after: Point
    """Just before it and just after, in the order of the solve."""
    margin: Margin
    gradient: np.ndarray
    """Of that: by the time, the parameters, and the real entries of the state."""
    slope: float
    reads_state: bool


def _swaps(before: np.ndarray, after: np.ndarray, among: np.ndarray) -> Iterator[Formula]:
    """The differences of those that have changed places, or left a tie."""
    a, b = before[among], after[among]
    has_moved = np.any(
        [np.searchsorted(np.sort(a), a, x) != np.searchsorted(np.sort(b), b, x) for x in SIDES], 0
    )
    for i, j in itertools.combinations(np.flatnonzero(has_moved)[:16], 2):
        if np.sign(a[i] - a[j]) != np.sign(b[i] - b[j]):
            yield operator.sub, (among[i], among[j])


def _formulas(low: MadeTest, high: MadeTest) -> Iterator[Formula]:
    """A margin for each element of a test that has switched. There is none for a test of an unknown sort."""
    before, after, name = low.values(), high.values(), low.name
    if name in RANKINGS:
        yield from _swaps(before, after, np.arange(len(before)))
        return
    starts = itertools.accumulate((x.size for x in low.operands), initial=0)
    places = [start + np.arange(x.size).reshape(x.shape) for start, x in zip(starts, low.operands)]
    places = places[:1] if name in ("round", "around", "norm") else places
    try:
        is_switched = np.broadcast_to(low.outcome, high.outcome.shape) != high.outcome
        groups = np.stack([np.broadcast_to(x, is_switched.shape)[is_switched] for x in places], 1)
    except ValueError:  # it is not elementwise
        return
    for group in groups:
        if name in COMPARISONS:
            yield from _swaps(before, after, group)
        elif len(group) == 1 or (name in QUOTIENTS and len(group) == 2):
            yield operator.pos if len(group) == 1 else operator.truediv, tuple(group)


def watched(level: Level, order: int) -> Rate:
    """The callback with as many of its derivatives as may jump to some effect. At second order, a kink counts."""
    rate = level.rate
    for _ in range(order - 1):
        count, (t, y) = rate.callback.size, rate.integrand.example
        directions = np.eye(count + bool(rate.size), count)
        rate = level.lifted(rate, directions, (t, np.tile(y, len(directions) + 1)))
    return rate


class Finder:
    """Makes a switch of each large jump that a search finds, if its speed can be told."""

    def __init__(self, search: Search, rate: Rate, course: Course | None = None) -> None:
        """`rate` is the user's function, with the parameters of every derivative. `course` is that of an ODE."""
        self.search, self.rate, self.course = search, rate, course
        self.switches: list[Switch] = []
        self.taken: list[tuple[float, float]] = []
        self.cause: Cause | None = None

    def refusal(self, solver: str, is_an_end: Callable[[Point], bool] = lambda _: False) -> Cause | None:
        """A jump needs no switch if the solve ends just before it."""
        found = jump_terms.refusal(self.search, solver, lambda jump: self._take(jump, is_an_end))
        return (self.cause[0].format(solver), self.cause[1]) if found and self.cause else found

    def _take(self, jump: Jump, is_an_end: Callable[[Point], bool]) -> bool:
        search, (low, high), course = self.search, jump.gap[:2], self.course
        # The sides are clear of an exact tie, which would show as a jump into it and another out of it.
        reach = max(16 * (high.place - low.place), 4 * np.spacing(abs(high.place)))
        gap = Gap(search.beside(low, -reach), search.beside(high, reach), False)
        if any(gap.low.place <= end and start <= gap.high.place for start, end in self.taken):
            return True
        self.taken.append((gap.low.place, gap.high.place))
        points = [(np.float64(x.place), course.path(x.place) if course else NO_STATE) for x in gap[:2]]
        before, after = points[:: int(course.timeline.sign) if course else 1]
        if is_an_end(before):
            return True
        if len(self.taken) > MOST_SWITCHES or not search.has_limits(gap):
            return False
        if (switch := self._switch(before, after)) is not None:
            self.switches.append(switch)
        elif (
            course and before[0] == course.timeline.span[0]
        ):  # it starts on the edge, and leaves that at once
            self.cause = None
            return True
        return switch is not None

    def _tests(self, calls: Calls | None, t: Any, y: Any, last: object = None) -> dict[object, MadeTest]:
        inputs = self.rate.integrand.at(t, y, calls.apply if calls else operator.call)
        return all_tests(self.rate.callback, inputs, calls, last)

    def _margin(self, key: object, formula: Formula) -> Margin:
        return lambda calls, t, y: _evaluated(calls, self._tests(calls, t, y, key)[key], formula)

    def _switch(self, before: Point, after: Point) -> Switch | None:
        directions, width = self._directions(before, after), abs(after[0] - before[0])
        found: list[tuple[Margin, np.ndarray, np.ndarray]] = []
        for is_first, margins in self._margins(before, after):
            for margin, gradient, step in margins:
                slopes = directions @ gradient
                # What a later test reads may have jumped, and then that test only follows the first.
                if np.isfinite(slopes).all() and slopes[0] and step <= 100 * width * np.abs(slopes[:2]).max():
                    found.append((margin, gradient, slopes))
            if is_first and not found:
                break
        if not found:
            return None
        margin, gradient, (slope, onwards, doubt, _) = found[0]
        speeds = np.array([slopes[3] / slopes[0] for *_, slopes in found])
        if np.ptp(speeds) > 1e-7 * np.abs(speeds).max():
            self.cause = COINCIDE
        elif self.course and (
            onwards / slope < -1e-9 or is_grazing(self.course, margin, *before, slope, doubt)
        ):
            self.cause = SLIDES
        else:
            return Switch(before, after, margin, gradient, slope, bool(doubt))
        return None

    def _margins(
        self, before: Point, after: Point
    ) -> Iterator[tuple[bool, list[tuple[Margin, np.ndarray, float]]]]:
        """Of each test that has switched, in order: with their gradients, and their changes beyond rounding."""
        callback, t, y = self.rate.callback, before[0] + 0.0, before[1].copy()
        probe = callback.reverse_probe(y)
        probe.store.set_active(t)
        high = self._tests(None, *after)
        low = self._tests(probe, t, y, next(reversed(high), None))
        for count, key in enumerate(jump_terms.switched(low, high)):
            margins = []
            for formula in _formulas(low[key], high[key]) if low[key].shapes == high[key].shapes else ():
                probe.add(value := _evaluated(probe, low[key], formula), 1.0)
                with contextlib.suppress(Refusal):
                    probe.pull(probe.pending.copy())
                    by_state = arrays.real_entries(arrays.conjugate(probe.take_dense(y)))
                    gradient = np.concatenate(
                        [probe.take_dense(t), callback.gradient_in(probe), by_state], None
                    )
                    step = abs(_evaluated(None, high[key], formula) - value) - 1e-14 * low[key].size
                    margins.append((self._margin(key, formula), gradient, step))
                probe.store.derivatives = {}
            yield not count, margins

    def _directions(self, before: Point, after: Point) -> np.ndarray:
        """Along the solution up to the switch, and on from it; the state's error; and a change of everything."""
        course, (t, y), sizes = self.course, before, np.abs(self.rate.callback.values())
        moved = [NO_STATE] * 4
        if course:
            rate, value = course.rates(np.array([t]), y[None])[0], self.rate.integrand.value
            other = course.tolerances.sizes * generic(len(y))[::-1]
            moved = [rate, rate + (value(*after) - value(*before)), course.error(y), other]
        changes = np.outer([0, 0, 0, 1], np.where(sizes > 0, sizes, 1) * generic(len(sizes)))
        return np.column_stack([[1, 1, 0, 0], changes, np.array(moved, y.dtype).view(float)])


def _evaluated(calls: Calls | None, test: MadeTest, formula: Formula) -> Any:
    run: Run = calls.apply if calls else operator.call
    if not any(test.shapes):
        return run(formula[0], *(run(operator.getitem, test.operands[k], ()) for k in formula[1]))
    values = test.values(None, calls)
    return run(formula[0], *(run(operator.getitem, values, int(k)) for k in formula[1]))


@unprobed(is_heard=True)
def gains(
    levels: Sequence[Level], before: Side, after: Side, switches: list[Switch], moved: Any = 0.0
) -> Any:
    """What each adds by moving: the one side goes on for the delay, and the other starts that much later."""
    (calls, rate), order, slopes = levels[0], len(levels), np.array([x.slope for x in switches])
    if order == 1:
        state = [take(calls, moved, 0)] if rate.size else []
        changes = change_of(calls, rate.callback.parameters(calls, *state))
        gradients = np.array([x.gradient[1:] for x in switches])
        delays = calls.apply(matrix_times, -gradients / slopes[:, None], changes)
        return Side(rate.integrand, before.times, before.states, before.rates - after.rates).gain(
            calls, 1, delays
        )
    delays = before.delays(calls, order, [x.margin for x in switches], slopes, moved)
    gained = before.gain(calls, order, delays, moved)
    moved = calls.apply(np.add, moved, gained)
    return calls.apply(
        np.add, gained, after.gain(calls, order, calls.apply(np.negative, delays), moved, delays)
    )
