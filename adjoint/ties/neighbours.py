"""Runs a derivative again, unseen, at points on both sides of a tie, and keeps what each run gives."""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from adjoint.dynamic.debugging import setting
from adjoint.dynamic.ties.replay import Replay
from adjoint.errors import Position, Refusal
from adjoint.runtime.ties import MOST_ITERATIONS, PROBE, TALLY, Abandoned, Probe, Tally, Tie, step_in
from adjoint.ties.question import Answer, Question, Vector, flat, numbers_in, real_entries

ADJACENT, NEAR, MIDDLE, FAR = 2.0**-42, 2.0**-20, 2.0**-15, 2.0**-10
"""Steps, relative to each input. Rounding spoils 0 / 0 at the near ones, and only the far one leaves a tolerance."""
TINY = 1e-14
"""An input of 0 has no size of its own. It is tried with that of its array, and with this share of it."""


class Reading(NamedTuple):
    value: Vector
    derivative: Vector
    tally: Tally


class Neighbours:
    def __init__(self, question: Question, replay: Replay, answer: Answer, tally: Tally) -> None:
        self.question, self.replay = question, replay
        numbers = numbers_in(answer.derivative)
        self.plain = Reading(flat(numbers_in(answer.value)), flat(numbers), tally)
        self.sizes = np.array([real_entries(x).size for x in numbers if np.size(x)], int)
        self.eps = max([float(np.finfo(np.result_type(x)).eps) for x in numbers], default=0.0)
        self.near_step = max([step_in(np.result_type(x), NEAR) for x in numbers], default=NEAR)
        self.is_exact = self.has_zeros = self.has_small_scale = False
        self.direction = 0
        self.frozen: deque[Any] | None = None
        self.turns: Tie | None = None
        self.awaited: Tally | None = None
        self.kinds = tally.kinds()
        self.places: dict[Tie, list[Position]] = {}
        self.readings: dict[tuple[float, float, bool, int], Reading | None] = {}
        self.failure: BaseException | None = None
        self.refusal: Refusal | None = None
        """A neighbour's. It shows a path that cannot be followed, and not the end of f's domain."""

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
            frozen=self.frozen,
            kinds=frozenset(self.kinds),
            awaited=self.awaited,
        )
        with setting(PROBE, probe), setting(TALLY, tally := Tally()):
            yield tally
        self.has_zeros |= probe.has_zeros
        self.has_small_scale |= probe.has_small_scale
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
        if answer is None and isinstance(self.failure, Refusal):
            self.refusal = self.failure
        if self.awaited and answer is not None and answer.derivative is None:
            answer = answer._replace(derivative=self.plain.derivative)
        return answer and self.reading(answer, tally)

    def meets(self, step: float, tally: Tally) -> bool:
        """Whether f meets just these ties there. If so the run may end early, and its reading is not kept."""
        if (key := self.key(step, 1.0)) in self.readings:
            found = self.readings[key]
        else:
            self.awaited = None if tally.is_nested or self.plain.tally.is_nested else tally
            found, self.awaited = self.read(step), None
            if found is None or found.tally != tally:
                self.readings[key] = found
        return found is not None and found.tally == tally

    def displacement(self, step: float) -> Vector:
        """How far that step moves each entry of the inputs."""
        point = self.question.point
        with self.probing(step, rewinds=False):  # a cache must keep what the latest probe has put in it
            moved, inputs = flat(point.nudged(None).inputs()), flat(point.inputs())
        return moved - inputs

    def reading(
        self, answer: Answer, tally: Tally, number: Callable[[Any], Any] = np.asarray
    ) -> Reading | None:
        value, derivative = (flat([*map(number, numbers_in(part))]) for part in answer[:2])
        found, plain = Reading(value, derivative, tally), self.plain
        fits = found.value.shape == plain.value.shape and found.derivative.shape == plain.derivative.shape
        is_lost = fits and found.value.size and not np.isfinite(found.value[np.isfinite(plain.value)]).any()
        return found if fits and not is_lost else None

    def key(self, step: float, zero: float) -> tuple[float, float, bool, int]:
        return step, zero, self.is_exact, self.direction

    def at(self, step: float, zero: float = 1.0) -> Reading | None:
        if (key := self.key(step, zero)) not in self.readings:
            self.readings[key] = self.read(step, zero)
        return self.readings[key]

    def known(self, step: float, zero: float) -> Reading | None:
        """If that run has been made."""
        return self.readings.get(self.key(step, zero))

    def with_frozen_derivatives(self, step: float, zero: float) -> Vector:
        """The mean of the two sides, if each derivative that f takes itself gave what it does at the tie."""
        try:
            self.frozen = recorded = deque[Any]()
            self.read(0.0)
            sides = []
            for side in (step, -step):
                self.frozen = recorded.copy()
                sides += [found.derivative] if (found := self.read(side, zero)) else []
        finally:
            self.frozen = None
        return np.mean(sides or [self.plain.derivative], 0)

    def derivative(self, step: float, zero: float = 1.0) -> Vector:
        found = self.at(step, zero)
        return np.full_like(self.plain.derivative, np.nan) if found is None else found.derivative

    def zeros(self) -> tuple[float, ...]:
        return (1.0, TINY) if self.has_zeros else (1.0,)

    def sides(self, step: float, zero: float) -> tuple[Vector, Vector]:
        """At the edge of f's domain, the one side stands for both."""
        up, down = self.derivative(step, zero), self.derivative(-step, zero)
        return np.where(np.isfinite(up), up, down), np.where(np.isfinite(down), down, up)

    def mean(self, step: float, zero: float) -> Vector:
        return np.mean(self.sides(step, zero), 0)
