"""Cuts an ODE's span into pieces, so that a solve with steps of its own passes over nothing that matters.

It is cut where the right-hand side switches at a fixed time, at the user's critical times, and wherever the
user's solver has had to slow down, as it does for a pulse.
"""

from __future__ import annotations

import copy
import functools
import itertools
import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

STAGES = 6
"""So many calls of the right-hand side make about one step."""
RAMP, BUCKETS = 32, 256
SLOWER, FASTER = 8, 3
"""Steps that stay shorter by the second factor for a while, and reach the first, have met something."""


class Piece(NamedTuple):
    start: float
    end: float
    low: float = -np.inf
    high: float = np.inf
    """The times between which the right-hand side is that of this piece. They miss its ends only by rounding."""
    guide: Callable[[float], np.ndarray] | None = None
    """A solution that is known, along which to solve for the derivatives. It stands for the first unknowns."""


def distinct(times: np.ndarray) -> np.ndarray:
    """`np.unique`, in a third of its time for a few."""
    times = np.sort(times, kind="stable")
    return times[np.concatenate([[True], times[1:] != times[:-1]])]


class Timeline:
    def __init__(self, span: tuple[float, float], places: list[float]) -> None:
        self.span, (self.low, self.high), self.sign = span, sorted(span), 1.0 if span[0] <= span[1] else -1.0
        times = distinct(np.fromiter(itertools.chain(places, span), float))
        self.times = times[times.searchsorted(self.low) : times.searchsorted(self.high, "right")]
        """Those at which the user's solver has called the right-hand side, in rising order."""
        self.least = 1e-13 * (self.high - self.low) + 200 * math.ulp(max(-self.low, self.high))
        """A time in which nothing happens."""
        widths = self.times[STAGES:] - self.times[:-STAGES]
        self.slowing = float((np.maximum.accumulate(widths) / widths).max(initial=1))
        """By how much the user's steps shrink at most, as the time rises."""
        self.pieces, self.clusters = [Piece(*span)], self._slowest() if self.slowing > SLOWER else []

    @functools.cached_property
    def widest_gap(self) -> float:
        return float((self.times[1:] - self.times[:-1]).max())

    def thinned(self) -> np.ndarray:
        """One time for each step, and more where steps are long. Most calls crowd around the jumps."""
        buckets = np.floor((self.times - self.low) * (BUCKETS / (self.high - self.low)))
        is_kept = np.diff(buckets, prepend=-1) > 0
        is_kept[::STAGES] = is_kept[-1] = True
        return self.times[is_kept]

    def between(self, start: float, end: float) -> list[Piece]:
        """The pieces of a part of the span."""
        low, high = sorted([start, end])
        pieces = [
            piece
            for piece in self.pieces
            if min(high, piece.high, max(piece[:2])) - max(low, piece.low, min(piece[:2])) > self.least
        ]
        if pieces:
            pieces[0] = pieces[0]._replace(start=start)
            pieces[-1] = pieces[-1]._replace(end=end)
        return pieces

    def part(self, pieces: list[Piece]) -> Timeline:
        timeline = copy.copy(self)
        timeline.pieces = pieces
        return timeline

    def edges(self, piece: Piece, stride: int = 1) -> np.ndarray:
        """Its ends, and some of the times between them, in its own order."""
        low, high = sorted(piece[:2])
        first, last = self.times.searchsorted([low + self.least, high - self.least])
        return np.concatenate([[low], self.times[first + stride - 1 : last : stride], [high]])[
            :: int(self.sign)
        ]

    def cut(self, switches: list[tuple[float, float]], critical: Iterable[float]) -> None:
        """A switch is given by the times on its two sides."""
        cuts = [*switches, *((t, t) for t in critical if self.low < t < self.high)]
        if not (cuts or self.clusters):
            return
        taken = np.array([t for t, _ in cuts])
        cuts += [(t, t) for t, width in self.clusters if not (np.abs(taken - t) < SLOWER * width).any()]
        merged = [[self.low, self.low]]
        for low, high in [*sorted(cuts), (self.high, self.high)]:
            if low - merged[-1][1] > self.least:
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
        widths = times[STAGES:] - times[:-STAGES]
        steps = zip(widths.tolist(), times[STAGES // 2 :].tolist())
        for width, t in [*steps, (np.inf, np.inf)]:
            if FASTER * width < widest and (not cluster or t - cluster[0][1] < FASTER * widest):
                cluster.append((width, t))
            elif cluster:
                if len(cluster) >= STAGES and SLOWER * min(cluster)[0] < widest:
                    found.append(min(cluster)[::-1])
                cluster, widest = [], width
            elif width > widest:
                widest = width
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
