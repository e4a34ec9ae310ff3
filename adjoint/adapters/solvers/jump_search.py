"""Finds where a callback passes from one smooth piece to the next, along a line on which a solver has called it.

Where it jumps at a place that moves with the differentiated values, as at `t < lag`, the derivative of an
integral has a term that the callback's own derivative lacks. `jump_terms` judges whether that term matters.
A kink is a jump of the callback's derivative.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from adjoint.adapters.solvers.callbacks import Inputs
from adjoint.adapters.solvers.decisions import Decisions, may_vanish, switched_sites
from adjoint.adapters.solvers.recording import Recorder
from adjoint.errors import Refusal

HALVINGS = 42
CAREFUL, LEAP = 3, 14
"""After so many halvings, so many at a time go by the tests alone."""
SAMPLES = 32
"""The number of values that tell a callback's size."""
ITERATION_ERROR = 1e-4
"""A jump where a loop ends one iteration sooner counts as large only beyond this share of the value."""
NEIGHBOURS = np.array([[30, 200, 1000], [11, 74, 370]])
"""The distances at which a jump is told from a slope and from noise, in widths of its gap. Both rows must agree."""
FOLLOWED = 4
"""Where a small gap holds more switches than this, so many stand for them all."""
DENSE = 2**20
"""More switches than this in a gap are judged together."""
FLICKER = 1e-11
"""Within this share of its place, a sign may go back and forth with the rounding."""
ROUNDING, FACTORISED_ROUNDING = 4 * np.finfo(float).eps, 1e-12
CANCELLATION = 2e-10
"""The roughness that rounding gives a formula such as `x / (exp(x) - 1)`, close to where its divisor vanishes."""
EIGHTH_DIFFERENCE = np.array([(-1) ** k * math.comb(8, k) for k in range(9)])
TESTS, CHOICES = ("moving", "divisors"), ("choices",)


class TooManySwitches(Exception):
    pass


class Sample:
    """One call of the callback."""

    __slots__ = ("search", "place", "_decisions", "_value")

    def __init__(self, search: Search, place: float) -> None:
        self.search, self.place = search, place
        self._decisions: Decisions | None = None
        self._value: np.ndarray | None = None

    @property
    def inputs(self) -> Inputs:
        return self.search.inputs_at(self.place)

    @property
    def decisions(self) -> Decisions:
        if self._decisions is None:
            self._decisions = self.search.recorder.record(self.search.inputs_at(self.place))
        return self._decisions

    @property
    def value(self) -> np.ndarray:
        if self._value is None:
            value = self.search.callback.value(self.inputs).ravel()
            self._value = value if value.dtype.kind in "fc" else value.astype(float)
        return self._value

    def is_defined(self) -> bool:
        """A search closes in on just the points where a formula may give 0 / 0."""
        try:
            return bool(np.isfinite(self.value).all())
        except (ArithmeticError, ValueError):
            return False


class Gap(NamedTuple):
    low: Sample
    high: Sample
    is_sure: bool
    """Whatever switches in it moves, though no test shows that: a divisor vanishes, or a factorisation chooses."""
    weight: float = 1.0
    """How many like gaps it stands for."""

    @property
    def change(self) -> np.ndarray:
        return np.abs(self.high.value - self.low.value)

    @property
    def switched(self) -> list[Hashable]:
        """The sites of the moving tests that were made on both sides, with different outcomes."""
        return switched_sites(self.low.decisions.moving, self.high.decisions.moving)


def _suspects(samples: list[Sample], channels: tuple[str, ...]) -> list[Gap]:
    """The gaps that may hold a switch."""
    found, vanishing = [sample.decisions for sample in samples], [False] * len(samples)
    if "divisors" in channels and any(x.divisors for x in found):
        vanishing = may_vanish([sample.place for sample in samples], found)
    outcomes = [x.outcomes(channels) for x in found]
    return [
        Gap(samples[k], samples[k + 1], vanishing[k])
        for k in range(len(samples) - 1)
        if vanishing[k] or outcomes[k] != outcomes[k + 1]
    ]


class Jump(NamedTuple):
    gap: Gap
    size: np.ndarray
    """In each entry of the callback's value."""
    is_large: bool
    """Whether it exceeds the solver's tolerance."""


class Search:
    """Halves the gaps between some places, in rising order. They are asked for only if the callback decides anything.

    A jump is large if it exceeds `rtol` of the value there, plus the `floor`.
    """

    def __init__(
        self,
        recorder: Recorder,
        places: Callable[[], Sequence[float] | np.ndarray],
        inputs_at: Callable[[float], Inputs],
        rtol: float = 0.0,
        floor: np.ndarray | None = None,
    ) -> None:
        self.recorder, self.callback, self.inputs_at = recorder, recorder.callback, inputs_at
        self.share, self.floor = min(max(rtol, 1e-10), 1e-6), floor
        self.samples: list[Sample] = []
        self._sample_at = functools.lru_cache(1024)(functools.partial(Sample, self))
        if not recorder.decides_nothing and len(found := places()) > 1:
            self.samples = [Sample(self, place) for place in np.asarray(found).tolist()]
            # Divisors are smooth, and a fixed test matters only if a whole step sees it. A step has six calls.
            few = [*self.samples[:-1:6], self.samples[-1]]
            if len(few) > SAMPLES // 2 and not recorder.may_move:
                with np.errstate(all="ignore"):
                    self.samples = self.samples if any(x.decisions.moves for x in few) else few

    def switches(self, channels: tuple[str, ...], most: int, rtol: float) -> list[tuple[float, float]] | None:
        """The two sides of each, in order. None if there are more than `most`: error control does better then."""
        halvings = min(HALVINGS, int(6 - np.log2(rtol)))
        try:
            with np.errstate(all="ignore"):
                gaps = self._narrowed(channels, lambda _: True, most, halvings)
                return sorted((gap.low.place, gap.high.place) for gap in gaps)
        except TooManySwitches:
            return None

    def jumps(self) -> Iterator[Jump]:
        """Those that may move and are more than rounding. Large ones tend to come first."""
        small: list[Gap] = []

        def is_steep(gap: Gap) -> bool:
            if self._is_removable(gap):
                return False
            found = self._is_large(gap, gap.change)
            if (
                found and len(self._halves(gap, TESTS) or ()) > 1
            ):  # tests on rounding errors switch everywhere
                found = self._is_large(gap, self._roughness(gap))
            if not found:
                small.append(gap)
            return found

        steep = self._narrowed(TESTS, is_steep, 10_000 + 10 * len(self.samples), HALVINGS)
        for gap in itertools.chain(steep, (gap for wide in small for gap in self._followed(wide, TESTS))):
            yield from self._jump_in(gap._replace(is_sure=gap.is_sure and self._has_zero_divisor(gap)))
        for wide in _suspects(self.samples, CHOICES):
            for gap in self._followed(wide, CHOICES):
                margin = FLICKER * (abs(gap.low.place) + self.spacing)
                low, high = self.beside(gap.low, -margin), self.beside(gap.high, margin)
                yield from self._jump_in(Gap(low, high, low.decisions.fixed == high.decisions.fixed))

    def has_large_jump(self) -> bool:
        try:
            with np.errstate(all="ignore"):
                return any(jump.is_large for jump in self.jumps())
        except TooManySwitches:
            return True

    def has_limits(self, gap: Gap) -> bool:
        """Whether the callback has settled to a finite value on each side of a narrow gap."""
        step = 30 * (gap.high.place - gap.low.place)
        pairs = [(gap.low, self.beside(gap.low, -step)), (gap.high, self.beside(gap.high, step))]
        if not all(x.is_defined() for pair in pairs for x in pair):
            return False
        size = np.abs(gap.low.value) + np.abs(gap.high.value) + self._mean
        return all(np.all(np.abs(near.value - far.value) <= 1e-3 * size) for near, far in pairs)

    def _halves(self, gap: Gap, channels: tuple[str, ...]) -> list[Gap] | None:
        """Those that are suspect. None if it cannot be split."""
        low, high = gap.low.place, gap.high.place
        places = (low + share * (high - low) for share in (0.5, 0.3))
        middle = next(filter(Sample.is_defined, (self._sample_at(x) for x in places if low < x < high)), None)
        return None if middle is None else _suspects([gap.low, middle, gap.high], channels)

    def _bisected(self, gap: Gap, channels: tuple[str, ...], most: int) -> tuple[Gap, int]:
        """Halves a gap by its tests alone, while it holds one switch. Also says how often."""
        ends, count = [gap.low, gap.high], 0
        sides = [end.decisions.outcomes(channels) for end in ends]
        with contextlib.suppress(ArithmeticError, ValueError):
            while count < most:
                low, high = ends[0].place, ends[1].place
                if not low < (middle := Sample(self, low + 0.5 * (high - low))).place < high:
                    break
                ends[sides.index(middle.decisions.outcomes(channels))], count = middle, count + 1
        return (Gap(ends[0], ends[1], False), count) if all(map(Sample.is_defined, ends)) else (gap, 0)

    def _narrowed(
        self, channels: tuple[str, ...], matters: Callable[[Gap], bool], most: int, halvings: int
    ) -> Iterator[Gap]:
        """Every gap that stays suspect, and matters, however small it gets."""
        gaps = [(gap, 0) for gap in _suspects(self.samples, channels)]
        left = most * HALVINGS
        if len(gaps) > most:
            raise TooManySwitches
        while gaps:
            gap, depth = gaps.pop()
            if not matters(gap):
                continue
            if not (left := left - 1):
                raise TooManySwitches
            if depth >= CAREFUL and not gap.is_sure and depth < halvings:
                gap, count = self._bisected(gap, channels, min(LEAP, halvings - depth) - 1)
                depth, left = depth + count, max(left - count, 1)
            if depth == halvings or (halves := self._halves(gap, channels)) is None:
                yield gap
            else:  # each of two switches is placed relative to its distance from the other
                gaps += [(half, 0 if len(halves) > 1 and not gap.is_sure else depth + 1) for half in halves]

    def _followed(self, wide: Gap, channels: tuple[str, ...]) -> Iterator[Gap]:
        """Narrows only the steepest few parts of a gap, since steps like those of `round` are countless."""
        gaps, weight, finest = [wide], 1.0, self.spacing / 2**HALVINGS
        for depth in range(HALVINGS):
            parts: list[Gap] = []
            for gap in gaps:
                if not np.any(weight * gap.change > ROUNDING * self._size(gap)):
                    continue
                if depth and self._is_removable(gap):
                    continue
                if channels is CHOICES and not depth % 4:  # signs may flip all the time, to no effect
                    if np.all(self._roughness(gap) <= FACTORISED_ROUNDING * self._size(gap)):
                        continue
                is_narrow = gap.high.place - gap.low.place < finest and depth > HALVINGS // 4
                if is_narrow or (halves := self._halves(gap, channels)) is None:
                    yield gap._replace(weight=weight)
                else:
                    parts += halves
            parts.sort(key=lambda gap: -np.fmax.reduce(gap.change / self._size(gap), initial=0))
            gaps = parts[:FOLLOWED]
            if len(parts) > FOLLOWED and all(gap.switched for gap in parts):
                weight *= len(parts) / FOLLOWED
            if weight > DENSE:
                if self._is_staircase(gaps[0]):
                    raise TooManySwitches
                return
        yield from (gap._replace(weight=weight) for gap in gaps)

    def _has_zero_divisor(self, gap: Gap) -> bool:
        """One that vanishes in a narrow gap grows away from it. One that only jumps there does not."""
        width = gap.high.place - gap.low.place
        for end, step in [(gap.low, -1000 * width), (gap.high, 1000 * width)]:
            if not (other := self.beside(end, step)).is_defined():
                return True
            pairs = zip(*(map(np.atleast_1d, x.decisions.divisors) for x in (end, other)))
            if any(
                near.shape != far.shape or np.any(far > 1.1 * near) or not near.all() for near, far in pairs
            ):
                return True
        return False

    def _roughness(self, gap: Gap) -> np.ndarray:
        """At least the size of a lone jump in it, and next to nothing if it is smooth."""
        places = [gap.low.place, gap.high.place]
        for _ in range(3):  # these are the places that halving comes to, so each is sampled once
            places = sorted([*places, *(a + 0.5 * (b - a) for a, b in itertools.pairwise(places))])
        inner = [*map(self._sample_at, places[1:-1])]
        if not all(map(Sample.is_defined, inner)):
            return np.full(gap.change.shape, np.inf)
        difference = EIGHTH_DIFFERENCE @ [sample.value for sample in (gap.low, *inner, gap.high)]
        return np.abs(difference)

    def _is_removable(self, gap: Gap) -> bool:
        """Whether the callback is smooth across a wide gap, although a divisor may vanish in it."""
        if not gap.is_sure or gap.high.place - gap.low.place <= self.spacing / 100:
            return False
        is_alike = gap.low.decisions.moving == gap.high.decisions.moving
        return is_alike and bool((self._roughness(gap) <= CANCELLATION * self._size(gap)).all())

    def _is_staircase(self, gap: Gap) -> bool:
        """Whether countless steps add up to a slope that the callback's own derivative lacks."""

        def missing(step: float) -> np.ndarray:
            low, high = self.beside(gap.low, -step), self.beside(gap.low, step)
            own = self.callback.change(gap.low.inputs, [b - a for a, b in zip(low.inputs, high.inputs)])
            return (high.value - low.value - np.ravel(own)) / (high.place - low.place)

        for step in self.spacing * np.array([1e-2, 1e-4]):
            try:
                first, *others = (missing(k * step) for k in (1, 1.7, 3))
            except Refusal:
                return True
            noise = np.max(np.abs(others - first), 0) + ROUNDING * self._size(gap) / step
            if not np.all(np.abs(first) <= 4 * noise):
                return True
        return False

    @functools.cached_property
    def spacing(self) -> float:
        return float(np.median(np.diff([sample.place for sample in self.samples])))

    @functools.cached_property
    def coarse(self) -> list[tuple[Sample, float]]:
        """A few samples along the whole line, and the length that each stands for."""
        samples = [x for x in self.samples[:: len(self.samples) // SAMPLES + 1] if x.is_defined()]
        widths = np.gradient([x.place for x in samples]) if len(samples) > 1 else [self.spacing]
        return list(zip(samples, widths))

    @functools.cached_property
    def _mean(self) -> np.ndarray | float:
        length = sum(width for _, width in self.coarse)
        return sum(width / length * np.abs(sample.value) for sample, width in self.coarse)

    @functools.cached_property
    def _peak(self) -> np.ndarray | float:
        return np.max([np.abs(sample.value) for sample, _ in self.coarse], 0, initial=0)

    def _size(self, gap: Gap) -> np.ndarray:
        """What rounding is relative to. A value that passes through zero is a difference of larger ones."""
        return np.maximum(np.maximum(np.abs(gap.low.value), np.abs(gap.high.value)), self._mean)

    def _is_large(self, gap: Gap, step: np.ndarray, is_loop: bool = False) -> bool:
        size, mean = np.maximum(np.abs(gap.low.value), np.abs(gap.high.value)), self._mean
        floor = self.share * self._peak if self.floor is None else self.floor + 1e-14 * mean
        return bool(np.any(step > self.share * size + floor + is_loop * ITERATION_ERROR * (size + mean)))

    def _jump_in(self, gap: Gap) -> Iterator[Jump]:
        switched = gap.switched
        if not switched and not gap.is_sure:
            return  # a fixed test has led to other code
        step = gap.change
        least = (ROUNDING if switched else FACTORISED_ROUNDING) * self._size(gap)
        for distances in NEIGHBOURS:
            if not np.any(is_clear := step > least):
                return
            (left, before), (right, after) = (self._limit(gap, distances * sign) for sign in (-1, 1))
            step = np.abs(right - left)
            step = np.where(is_clear & (step > np.maximum(8 * np.maximum(before, after), least)), step, 0)
        if step.any():
            low, high = gap.low.decisions.moving, gap.high.decisions.moving
            is_loop = bool(switched) and all(len(low[site]) != len(high[site]) for site in switched)
            yield Jump(gap, step, self._is_large(gap, step, is_loop))

    def _limit(self, gap: Gap, distances: np.ndarray) -> tuple[np.ndarray, np.ndarray | float]:
        """The value that one side leads up to, along a straight line; and how far from straight that side is."""
        end, width = gap.high if distances[0] > 0 else gap.low, gap.high.place - gap.low.place
        found = {x.place: x.value for k in distances if (x := self.beside(end, k * width)).is_defined()}
        if len(found) < len(distances):
            values = [*found.values()] or [end.value]
            return values[0], np.max(np.abs(np.array(values) - values[0]), 0)
        (a, near), (b, middle), (c, far) = found.items()
        slope = (middle - near) / (b - a)
        return near + slope * (gap.low.place - a), np.abs(far - middle - slope * (c - b))

    def beside(self, sample: Sample, step: float) -> Sample:
        """No further than the line goes."""
        return Sample(self, min(max(sample.place + step, self.samples[0].place), self.samples[-1].place))
