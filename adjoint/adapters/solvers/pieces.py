"""Cuts an ODE's span into pieces, so that a solve with steps of its own passes over nothing that matters.

It is cut where the right-hand side switches at a fixed time, at the user's critical times, and wherever the
user's solver has had to slow down, as it does for a pulse.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

STAGES = 6
"""So many calls of the right-hand side make about one step."""
RAMP = 32
SLOWER, FASTER = 8, 3
"""Steps that stay shorter by the second factor for a while, and reach the first, have met something."""


class Piece(NamedTuple):
    start: Any
    end: Any
    low: float = -np.inf
    high: float = np.inf
    """The times between which the right-hand side is that of this piece. They miss its ends only by rounding."""

    def within(self, t: float) -> Any:
        return self.low if t < self.low else self.high if t > self.high else t


class Timeline:
    def __init__(self, span: list[Any], places: list[float], has_pulses: bool) -> None:
        self.span, (self.low, self.high) = span, sorted(map(float, span))
        times = np.array([*places, self.low, self.high], float)
        self.times = np.unique(times[(self.low <= times) & (times <= self.high)])
        """Those at which the user's solver has called the right-hand side, in rising order."""
        self.pieces, self.clusters = [Piece(*span)], self._slowest() if has_pulses else []

    def cut(self, switches: list[tuple[float, float]], critical: Iterable[float]) -> None:
        """A switch is given by the times on its two sides."""
        cuts = [*switches, *((t, t) for t in critical if self.low < t < self.high)]
        taken = np.array([t for t, _ in cuts])
        cuts += [(t, t) for t, width in self.clusters if not np.any(np.abs(taken - t) < SLOWER * width)]
        least = 1e-13 * (self.high - self.low) + 200 * np.spacing(max(-self.low, self.high))
        merged = [[self.low, self.low]]
        for low, high in [*sorted(cuts), (self.high, self.high)]:
            if low - merged[-1][1] > least:
                merged.append([low, high])
            merged[-1][1] = max(merged[-1][1], high)
        if len(merged) < 2:
            return
        is_rising = self.span[0] < self.span[1]
        first, last = self.span if is_rising else self.span[::-1]
        edges = itertools.pairwise([first, *(high for _, high in merged[1:-1]), last])
        pieces = []
        for (start, end), (before, after) in zip(edges, itertools.pairwise(merged)):
            low, high = (
                before[1] if before[0] < before[1] else -np.inf,
                after[0] if after[0] < after[1] else np.inf,
            )
            pieces.append(Piece(start, end, low, high) if is_rising else Piece(end, start, low, high))
        self.pieces = pieces if is_rising else pieces[::-1]

    def _slowest(self) -> list[tuple[float, float]]:
        """The middle of each cluster of calls, and the length of a step there."""
        times, found, widest = self.times, [], 0.0
        cluster: list[tuple[float, float]] = []
        steps = zip((times[STAGES:] - times[:-STAGES]).tolist(), times[STAGES // 2 :].tolist())
        for width, t in [*steps, (np.inf, np.inf)]:
            if FASTER * width < widest and (not cluster or t - cluster[0][1] < FASTER * widest):
                cluster.append((width, t))
                continue
            if len(cluster) >= STAGES and SLOWER * min(cluster)[0] < widest:
                found.append(min(cluster)[::-1])
            cluster, widest = [], width if cluster else max(widest, width)
        return found

    def first_step(self, start: float, end: float) -> float:
        """As long as the user's steps there. SciPy's own guess has constants with the units of time."""
        times, length = self.times, abs(end - start)
        k = int(np.searchsorted(times, start))
        stride = STAGES if end > start else -STAGES
        steps = np.abs(np.diff(times[np.clip(k + stride * np.arange(RAMP), 0, len(times) - 1)]))
        step = steps[
            np.argmax(steps[1:] <= FASTER * steps[:-1])
        ]  # it grows fast from a guess that is too short
        if start != self.span[0]:  # the user's solver may have crept up to a switch, which this one need not
            step = max(step, length / (1 + abs(int(np.searchsorted(times, end)) - k)))
        return float(min(step or length, length))
