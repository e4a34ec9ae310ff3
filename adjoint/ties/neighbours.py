"""Runs a derivative at points on both sides of a tie, and compares it with what is claimed at the tie itself.

Where f is smooth its derivative is continuous. So a claim is wrong if both sides agree on another, at two distances.
Rounding errors, a true kink and a steep slope each fail one of those conditions, and leave the claim standing.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from adjoint.dynamic.ties.replay import Replay
from adjoint.dynamic.watching import setting
from adjoint.errors import Position
from adjoint.runtime.ties import MOST_ITERATIONS, PROBE, TALLY, Abandoned, Probe, Tally, Tie, step_in
from adjoint.ties.question import Answer, Question, Vector, flat, numbers_in, real_entries

Mask = NDArray[np.bool_]
ADJACENT, NEAR, MIDDLE, FAR = 2.0**-42, 2.0**-20, 2.0**-15, 2.0**-10
"""Steps, relative to each input. Rounding spoils 0 / 0 at the near ones, and only the far one leaves a tolerance."""
DIRECTIONS = 6
"""How many are tried before a kink whose two sides agree is taken to be smooth."""
TINY = 1e-14
"""An input of 0 has no size of its own. It is tried with that of its array, and with this share of it."""


class Reading(NamedTuple):
    value: Vector
    derivative: Vector
    tally: Tally


class Refutation(NamedTuple):
    entries: Mask
    step: float
    zero: float


class Neighbours:
    def __init__(self, question: Question, replay: Replay, answer: Answer, tally: Tally) -> None:
        self.question, self.replay = question, replay
        numbers = numbers_in(answer.derivative)
        self.plain = Reading(flat(numbers_in(answer.value)), flat(numbers), tally)
        self.sizes = np.array([real_entries(x).size for x in numbers if np.size(x)], int)
        self.eps = max([float(np.finfo(np.result_type(x)).eps) for x in numbers], default=0.0)
        self.near_step = max([step_in(np.result_type(x), NEAR) for x in numbers], default=NEAR)
        self.is_exact = self.has_zeros = False
        self.direction = 0
        self.turns: Tie | None = None
        self.kinds = tally.kinds()
        self.places: dict[Tie, list[Position]] = {}
        self.readings: dict[tuple[float, float, bool, int], Reading | None] = {}
        self.failure: BaseException | None = None

    @contextlib.contextmanager
    def probing(self, step: float, zero: float = 1.0, rewinds: bool = True) -> Iterator[Tally]:
        if rewinds:
            self.replay.rewind()
        most = MOST_ITERATIONS + 10 * self.plain.tally.iterations
        probe = Probe(
            step,
            zero,
            self.is_exact,
            most,
            iter(self.plain.tally.seeds),
            places=self.places,
            turns=self.turns,
            direction=self.direction,
            kinds=frozenset(self.kinds),
        )
        with setting(PROBE, probe), setting(TALLY, tally := Tally()):
            yield tally
        self.has_zeros |= probe.has_zeros
        self.kinds |= tally.kinds()

    def attempt(self, work: Callable[[], Any]) -> Any:
        """None if f cannot be run there, as outside its domain."""
        try:
            return work()
        except (Exception, Abandoned) as error:
            self.failure = error.with_traceback(None)
            return None

    def read(self, step: float, zero: float = 1.0, rewinds: bool = True) -> Reading | None:
        with self.probing(step, zero, rewinds) as tally:
            answer = self.attempt(lambda: self.question.probe(self.is_exact))
        return answer and self.reading(answer, tally)

    def reading(
        self, answer: Answer, tally: Tally, number: Callable[[Any], Any] = np.asarray
    ) -> Reading | None:
        value, derivative = (flat([*map(number, numbers_in(part))]) for part in answer[:2])
        found, plain = Reading(value, derivative, tally), self.plain
        fits = found.value.shape == plain.value.shape and found.derivative.shape == plain.derivative.shape
        is_lost = fits and found.value.size and not np.isfinite(found.value[np.isfinite(plain.value)]).any()
        return found if fits and not is_lost else None

    def at(self, step: float, zero: float = 1.0) -> Reading | None:
        if (key := (step, zero, self.is_exact, self.direction)) not in self.readings:
            self.readings[key] = self.read(step, zero)
        return self.readings[key]

    def derivative(self, step: float, zero: float = 1.0) -> Vector:
        found = self.at(step, zero)
        return np.full_like(self.plain.derivative, np.nan) if found is None else found.derivative

    def zeros(self) -> tuple[float, ...]:
        return (1.0, TINY) if self.has_zeros else (1.0,)

    # Comparing

    def largest(self, vector: Vector) -> Vector:
        """For each entry, the largest finite one of its array."""
        sizes = np.abs(np.where(np.isfinite(vector), vector, 0))
        return np.repeat(np.maximum.reduceat(sizes, np.cumsum(self.sizes) - self.sizes), self.sizes)

    def agree(self, a: Vector, b: Vector, digits: float) -> Mask:
        """To this share of the digits of the result's type, entry by entry."""
        noise = 64 * self.eps * np.minimum(self.largest(a), self.largest(b))
        return (a == b) | (np.abs(a - b) <= self.eps**digits * np.minimum(np.abs(a), np.abs(b)) + noise)

    def ties_stay(self, tally: Tally) -> bool:
        """Whether a neighbour meets the very same ties, as with dead units, and so takes the same path."""
        kinds = tally.kinds()
        found = None if Tie.EARLY in kinds else self.at(FAR if Tie.NEAR in kinds else NEAR)
        return found is not None and found.tally == tally

    def kinked(self) -> Mask:
        """The entries in which the two sides differ, however close they come."""
        found = np.ones(len(self.plain.derivative), bool)
        for zero in self.zeros():
            if found.any():
                up, down = self.derivative(NEAR, zero), self.derivative(-NEAR, zero)
                found &= np.abs(up - down) > self.eps**0.2 * np.maximum(np.abs(up), np.abs(down))
        if found.any():
            found &= np.abs(self.derivative(NEAR / 4, zero) - up) < 0.01 * np.abs(up - down)
        return found

    def depends_on_direction(self, entries: Mask, step: float, zero: float) -> bool:
        """Both sides of a kink may agree, as for the median of three. A step in another direction then does not."""
        sides = np.array(self.sides(step, zero))
        allowed = 0.2 * np.abs(sides.mean(0) - self.plain.derivative)
        is_kinked = self.kinked().any()
        steps = [step, -step] if is_kinked else [step if self.at(step, zero) else -step]
        count = DIRECTIONS if is_kinked or Tie.KINK in self.kinds else 2
        try:
            for self.direction in range(1, count):  # noqa: B020
                for step in steps:
                    other = self.derivative(step, zero)
                    gap = np.abs(other - sides).min(0)
                    if (differ := entries & (gap > allowed)).any():
                        if np.any(differ & (np.abs(self.derivative(step / 4, zero) - other) < 0.1 * gap)):
                            return True
            return False
        finally:
            self.direction = 0

    def lies_outside(self, claim: Vector) -> Mask:
        """The entries that have a kink, and are not between its two slopes."""
        up, down = self.sides(NEAR, 1.0)
        return self.kinked() & (np.abs(2 * claim - up - down) > 1.01 * np.abs(up - down))

    def jumps(self) -> bool:
        """Whether f's value stays away from its value at the tie, on either side."""

        def stays_away(steps: list[float], zero: float, drift: float) -> bool:
            values = [found.value for step in steps if (found := self.at(step, zero)) is not None]
            if len(values) < len(steps):
                return False
            gap = np.abs(values[0] - self.plain.value)
            is_steady = np.abs(np.subtract(values, values[0])).max(0) < drift * gap
            return bool(np.any(is_steady & (gap > self.eps**0.4 * np.abs(self.plain.value))))

        zeros = self.zeros()
        tiny = self.at(MIDDLE, TINY) if self.has_zeros and self.kinds == {Tie.KINK} else None
        if tiny is not None and tiny.tally == self.plain.tally:  # rounding has taken the step, as in cos(x)
            zeros = (1.0,)
        # The steps of float32 are long, so the value drifts. Rounding errors are not steady over four of them.
        return any(
            all(stays_away([side * step for step in steps], zero, drift) for zero in zeros)
            for steps, drift in [((MIDDLE, MIDDLE / 4), 0.02), ((MIDDLE, MIDDLE / 4, NEAR, NEAR / 4), 0.1)]
            for side in (1, -1)
        )

    def grow(self) -> Mask:
        """The entries that have no bound as the tie is approached."""
        found = np.zeros(len(self.plain.derivative), bool)
        for side in (1, -1):
            far, close = (np.abs(self.derivative(side * step)) for step in (NEAR, NEAR / 16))
            found |= (close > 1.1 * far) | np.isinf(far)
        return found

    def refutations(self, claim: Vector) -> Iterator[Refutation]:
        """Each step at which the neighbours agree on something else. It goes no further than it must."""
        self.at(NEAR)
        steps = [FAR] * (not self.kinds.isdisjoint((Tie.NEAR, Tie.EARLY)))
        rungs = [(step, 1.0) for step in steps]
        if not self.tends_to(claim, NEAR, 1.0).all() and self.kinked().any():
            rungs = [(NEAR, 1.0), *rungs]
        elif unclear := [zero for zero in self.zeros() if not self.supports(claim, NEAR, zero).all()]:
            rungs = [(step, zero) for step in (NEAR, MIDDLE, FAR) for zero in unclear] + rungs
        for step, zero in dict.fromkeys(rungs):
            wrong = self.refuted_at(claim, step, zero)
            if wrong.any() and self.kinds == {Tie.KINK} and step > NEAR:  # no tolerance needs a long step
                wrong &= ~self.supports(claim, NEAR, zero)
            if wrong.any():
                yield Refutation(wrong, step, zero)

    def are_unreadable(self, claim: Vector) -> bool:
        """Whether some entry gets no verdict at any step, since rounding has spoilt the neighbours' own."""
        value, close = self.plain.value, self.at(NEAR)
        if self.has_zeros and close is not None and value.any() and np.array_equal(close.value, value):
            return True  # the step is too small for f's units
        is_open = np.isfinite(claim) & self.has_zeros
        for step, zero in ((NEAR, 1.0), (FAR, 1.0), (MIDDLE, 1.0), (NEAR, TINY)):
            if is_open.any() and not self.kinked().any() and self.at(step, zero):
                is_open &= ~self.supports(claim, step, zero) | self.is_still_tied(step, zero) & (zero == TINY)
        return bool(is_open.any()) and not self.kinked().any() and bool(self.at(NEAR))

    def refute(self, claim: Vector) -> bool:
        return next(self.refutations(claim), None) is not None

    def bear_out(self, claim: Vector) -> bool:
        """For a claim that series have found. One step that confirms it outweighs others that do not.

        Rounding can make both sides agree on a wrong number at a small step, as where `1 - cos(x)` is 0. And at a
        large one, a function of small units may have levelled off.
        """
        rungs = [(step, zero) for zero in self.zeros() for step in (FAR, MIDDLE, NEAR)]
        gaps = [
            np.where(self.refuted_at(claim, *rung), np.abs(self.mean(*rung) - claim), 0) for rung in rungs
        ]
        is_new = ~self.agree(claim, self.plain.derivative, 0.3)
        doubt = np.max(gaps, 0)
        for k, rung in enumerate(rungs):
            is_confirmed = (np.abs(self.mean(*rung) - claim) < 0.05 * doubt) & (is_new | ~np.any(gaps[:k], 0))
            if np.all(is_confirmed | (doubt == 0)) and not self.is_still_tied(*rung):
                return True
        return False

    def sides(self, step: float, zero: float) -> tuple[Vector, Vector]:
        """At the edge of f's domain, the one side stands for both."""
        up, down = self.derivative(step, zero), self.derivative(-step, zero)
        return np.where(np.isfinite(up), up, down), np.where(np.isfinite(down), down, up)

    def mean(self, step: float, zero: float) -> Vector:
        return np.mean(self.sides(step, zero), 0)

    def tends_to(self, claim: Vector, step: float, zero: float) -> Mask:
        """The entries of a claim that are the limit of the derivative from one side."""
        far = self.derivative(step, zero)
        if (found := self.agree(claim, far, 0.5)).all():
            return found
        limit = (4 * self.derivative(step / 4, zero) - far) / 3
        return found | self.agree(claim, limit, 0.45) | (np.abs(limit - claim) <= 0.01 * np.abs(far - claim))

    def supports(self, claim: Vector, step: float, zero: float) -> Mask:
        found = self.tends_to(claim, step, zero)
        return found if found.all() else found | self.tends_to(claim, -step, zero)

    def is_still_tied(self, step: float, zero: float) -> bool:
        """Whether a step is too small to leave a tolerance, so that it shows only the path of the tie itself."""
        found = self.at(step, zero) or self.at(-step, zero)
        if found is None or self.agree(found.derivative, self.plain.derivative, 0.3).all():
            return (step, zero) != (FAR, 1.0)
        far = self.at(FAR) or self.at(-FAR) if found.tally.count(Tie.NEAR) else None
        return far is not None and found.tally.count(Tie.NEAR) > far.tally.count(Tie.NEAR)

    def refuted_at(self, claim: Vector, step: float, zero: float) -> Mask:
        def gap_at(step: float) -> tuple[Vector, Mask]:
            up, down = self.sides(step, zero)
            gap = (up + down) / 2 - claim
            return gap, (np.abs(up - down) < 0.5 * np.abs(gap)) & ~self.agree(claim, claim + gap, 0.42)

        if self.is_still_tied(step, zero):
            return np.zeros(len(claim), bool)
        is_unknown = ~np.isfinite(claim) & np.isfinite(self.derivative(step, zero))
        if self.agree(claim, self.derivative(step, zero), 0.42).all():
            return is_unknown
        gap, is_apart = gap_at(step)
        if not is_apart.any():
            return is_unknown
        closer, is_still_apart = gap_at(step / 4)
        return is_unknown | (is_apart & is_still_apart & (np.abs(closer - gap) < 0.1 * np.abs(gap)))
