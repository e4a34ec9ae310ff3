"""Finds where a callback passes from one smooth piece to the next, along a line on which a solver has called it.

Where it jumps at a place that moves with the differentiated values, as at `t < lag`, the derivative of an
integral has a term that the callback's own derivative knows nothing of. A kink is a jump of that derivative.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from adjoint.adapters.solvers.callbacks import Callback, Derivative
from adjoint.adapters.solvers.listening import Ear, Heard

HALVINGS = 42
SAMPLES = 32
"""The number of values that tell a callback's size."""
ITERATION_ERROR = 1e-4
"""A loop that stops one pass sooner changes its result by its own tolerance, which is taken to be within this."""
NEIGHBOURS = (30, 200, 1000)
"""The distances at which a jump is told from a slope and from noise, in widths of its gap."""
FOLLOWED, DENSE = 8, 2**36
"""So many gaps stand for all, where all would be too many. More switches than the second cannot be told apart."""
FLICKER = 1e-11
"""Within this share of its place, a sign may go back and forth with the rounding."""

JUMP = "a callback of `{}` jumps at a place that depends on a differentiated value"
KINK = "a higher derivative is taken through `{}`, whose callback has a kink that moves with a differentiated value"
WAY_OUT = "integrate up to that place and on from it in separate calls, or smooth it, as with `tanh`."


def refusal(callback: Callback, solver: str) -> tuple[str, str]:
    return (KINK if isinstance(callback.function, Derivative) else JUMP).format(solver), WAY_OUT


class TooManySwitches(Exception):
    pass


class Sight:
    def __init__(self, search: Search, place: float) -> None:
        self.search, self.place = search, place

    @functools.cached_property
    def heard(self) -> Heard:
        return self.search.ear.listen(self.search.inputs_at(self.place))

    @functools.cached_property
    def value(self) -> np.ndarray:
        return np.ravel(self.search.callback.value(self.search.inputs_at(self.place)))

    def is_defined(self) -> bool:
        """A search closes in on just the points where a formula may give 0 / 0."""
        try:
            return bool(np.isfinite(self.value).all())
        except (ArithmeticError, ValueError):
            return False


def _may_vanish(sights: list[Sight]) -> np.ndarray:
    """For each gap: whether a divisor could reach zero in it, if it is not much steeper there than nearby."""
    rows = [np.concatenate(sight.heard.divisors or [[]]) for sight in sights]
    sizes = np.full((len(rows), max(map(len, rows))), np.nan)
    for k, row in enumerate(rows):
        sizes[k, : len(row)] = row
    widths = np.diff([sight.place for sight in sights])[:, None]
    slopes = np.abs(np.diff(sizes, axis=0)) / widths
    steepest = np.fmax(
        slopes, np.fmax(np.vstack([slopes[:1], slopes[:-1]]), np.vstack([slopes[1:], slopes[-1:]]))
    )
    return np.any(sizes[1:] + sizes[:-1] < 4 * steepest * widths, 1)


def _switched(low: dict[Any, list[bytes]], high: dict[Any, list[bytes]]) -> list[Any]:
    """The tests that were made on both sides, with different outcomes."""
    return [site for site in low.keys() & high.keys() if any(map(bytes.__ne__, low[site], high[site]))]


class Search:
    """Halves the gaps between some places, in rising order. They are asked for only if there is anything to hear."""

    def __init__(
        self,
        ear: Ear,
        places: Callable[[], Any],
        inputs_at: Callable[[float], list[Any]],
    ) -> None:
        self.ear, self.callback, self.inputs_at, self.sights = ear, ear.callback, inputs_at, []
        if not self.ear.is_silent and len(found := places()) > 1:
            self.sights = [Sight(self, place) for place in found]
            # Divisors are smooth, and a fixed test matters only if a whole step sees it. A step has six calls.
            few = [*self.sights[:-1:6], self.sights[-1]]
            with np.errstate(all="ignore"):
                if len(few) > SAMPLES // 2 and not ear.may_move and not any(x.heard.moves for x in few):
                    self.sights = few

    def _suspects(self, sights: list[Sight], channels: tuple[str, ...]) -> list[tuple[Sight, Sight, bool]]:
        """The gaps that may hold a switch, and whether a divisor is the reason."""
        has_divisors = "divisors" in channels and any(sight.heard.divisors for sight in sights)
        vanishing = _may_vanish(sights) if has_divisors else [False] * len(sights)
        tests = [name for name in channels if name != "divisors"]
        return [
            (low, high, vanishes)
            for low, high, vanishes in zip(sights, sights[1:], vanishing)
            if vanishes or any(getattr(low.heard, name) != getattr(high.heard, name) for name in tests)
        ]

    def _narrowed(
        self,
        channels: tuple[str, ...],
        matters: Callable[[Sight, Sight], bool],
        most: int,
        halvings: int = HALVINGS,
    ) -> Iterator[tuple[Sight, Sight, bool]]:
        """The gaps that stay suspect, and matter, however small they get."""
        gaps = [(*gap, 0) for gap in self._suspects(self.sights, channels)] if self.sights else []
        left = most * HALVINGS
        if len(gaps) > most:
            raise TooManySwitches
        while gaps:
            low, high, vanishes, depth = gaps.pop()
            if not matters(low, high):
                continue
            if not (left := left - 1):
                raise TooManySwitches
            places = (low.place + share * (high.place - low.place) for share in (0.5, 0.3))
            middles = (Sight(self, x) for x in places if low.place < x < high.place and depth < halvings)
            if (middle := next(filter(Sight.is_defined, middles), None)) is None:
                yield low, high, vanishes
            else:
                halves = self._suspects([low, middle, high], channels)
                has_two = (
                    len(halves) > 1 and not vanishes
                )  # each is placed relative to its distance from the other
                gaps += [(*gap, 0 if has_two else depth + 1) for gap in halves]

    def switches(self, channels: tuple[str, ...], most: int, rtol: float) -> list[tuple[float, float]]:
        """The two sides of each, in order. With more than `most`, error control will do better than splitting."""
        halvings = min(HALVINGS, int(6 - np.log2(rtol)))
        try:
            with np.errstate(all="ignore"):
                return sorted(
                    (low.place, high.place)
                    for low, high, _ in self._narrowed(channels, lambda *_: True, most, halvings)
                )
        except TooManySwitches:
            return []

    def has_moving_jump(self, rtol: float, floor: Any = None) -> bool:
        """Jumps that the solver's tolerances let pass do not count: `rtol` of the value there, or the `floor`."""
        if not self.sights:
            return False
        self.share, self.floor = min(max(rtol, 1e-10), 1e-6), floor
        small: list[tuple[Sight, Sight]] = []

        def matters(low: Sight, high: Sight) -> bool:
            if (
                not (is_large := bool(self._exceeds(low, high).any()))
                and low.heard.moving != high.heard.moving
            ):
                small.append((low, high))
            return is_large

        try:
            with np.errstate(all="ignore"):
                gaps = self._narrowed(("moving", "divisors"), matters, 10_000 + 10 * len(self.sights))
                if any(self._is_jump(*gap) for gap in gaps):
                    return True
                # Steps that pass one by one, such as those of `round`, may add up to any slope.
                small.sort(key=lambda gap: -self._change(*gap))
                if any(self._leads_to_jump(*gap, "moving", len(small)) for gap in small[:FOLLOWED]):
                    return True
                # Signs may flip all the time, to no effect. Where one has an effect, the solver has closed in on it.
                flips = [gap[:2] for gap in self._suspects(self.sights, ("choices",))]
                flips.sort(key=lambda gap: self._change(*gap) / (gap[0].place - gap[1].place))
                return any(self._leads_to_jump(*gap, "choices", 1) for gap in flips[:FOLLOWED])
        except TooManySwitches:
            return True

    @functools.cached_property
    def _mean(self) -> Any:
        sights = [sight for sight in self.sights[:: len(self.sights) // SAMPLES + 1] if sight.is_defined()]
        widths = np.gradient([sight.place for sight in sights]) if len(sights) > 1 else np.ones(len(sights))
        return sum(width * np.abs(sight.value) for sight, width in zip(sights, widths / widths.sum()))

    def _least(self, low: Sight, high: Sight, is_loop: bool = False) -> np.ndarray:
        """The smallest step that counts."""
        size, mean = np.maximum(np.abs(low.value), np.abs(high.value)), self._mean
        floor = 1e-2 * self.share * mean if self.floor is None else self.floor + 1e-14 * mean
        return self.share * size + floor + is_loop * ITERATION_ERROR * (size + mean)

    def _exceeds(self, low: Sight, high: Sight, count: int = 1, is_loop: bool = False) -> np.ndarray:
        return np.abs(high.value - low.value) * (1 if is_loop else count) > self._least(low, high, is_loop)

    def _change(self, low: Sight, high: Sight) -> float:
        """In units of the smallest step that counts."""
        return float(np.fmax.reduce(np.abs(high.value - low.value) / self._least(low, high), initial=0))

    def _is_jump(self, low: Sight, high: Sight, is_sure: bool, count: int = 1) -> bool:
        """For one of `count` like gaps. Unless it `is_sure` to move, a test that moves must have switched in it."""
        sites = _switched(low.heard.moving, high.heard.moving)
        if not sites and not is_sure:
            return False  # a fixed test has led to other code
        is_loop = bool(sites) and all(len(low.heard.moving[x]) != len(high.heard.moving[x]) for x in sites)
        left, right = self._beside(low, low.place - high.place), self._beside(high, high.place - low.place)
        noise = np.max([np.abs(sight.value - side[0].value) for side in (left, right) for sight in side], 0)
        is_clear = np.abs(right[0].value - left[0].value) > 8 * noise
        return bool(np.any(is_clear & self._exceeds(left[0], right[0], count, is_loop)))

    def _leads_to_jump(self, low: Sight, high: Sight, channel: str, count: int) -> bool:
        """Follows the steeper half of one of `count` like gaps, and counts those that it leaves behind."""
        for _ in range(HALVINGS):
            if not self._exceeds(low, high, count).any():
                return False
            middle = Sight(self, (low.place + high.place) / 2)
            if not (low.place < middle.place < high.place and middle.is_defined()):
                break
            halves = [gap[:2] for gap in self._suspects([low, middle, high], (channel,))]
            count *= len(halves) if channel == "moving" else 1
            low, high = max(halves, key=lambda gap: self._change(*gap))
        if channel == "moving":
            return count > DENSE or self._is_jump(low, high, False, count)
        first, last = self.sights[0].place, self.sights[-1].place
        margin = FLICKER * (abs(low.place) + np.median(np.diff([sight.place for sight in self.sights])))
        low, high = Sight(self, max(low.place - margin, first)), Sight(self, min(high.place + margin, last))
        return self._is_jump(low, high, low.heard.fixed == high.heard.fixed)

    def _beside(self, sight: Sight, step: float) -> list[Sight]:
        places = np.clip(
            sight.place + step * np.array(NEIGHBOURS), self.sights[0].place, self.sights[-1].place
        )
        return [x for place in places if (x := Sight(self, place)).is_defined()] or [sight]
