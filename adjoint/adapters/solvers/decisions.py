"""What one call of a callback has decided, and what may lie between two calls."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from adjoint.adapters.solvers.piecewise import Test

Outcomes = dict[Hashable, list[bytes]]


class Decisions:
    """The outcomes at each place in the code, in the order in which they came."""

    def __init__(self) -> None:
        self.moving: Outcomes = {}
        self.fixed: Outcomes = {}
        self.choices: Outcomes = {}
        """Those that a factorisation is free to make, such as the signs of eigenvectors. They move too."""
        self.seams: Outcomes = {}
        """The pieces of smooth splines. Nothing jumps between them, but each has parameters of its own."""
        self.divisors: list[Any] = []
        """Their absolute values: numbers, or flat arrays."""

    @property
    def moves(self) -> bool:
        return bool(self.moving or self.choices)

    def outcomes(self, channels: tuple[str, ...]) -> list[Outcomes]:
        return [getattr(self, name) for name in channels if name != "divisors"]

    def note(self, channel: str, site: Hashable, test: Test, *values: object) -> np.ndarray | None:
        try:
            outcome = np.asarray(test.outcome(*values))
        except (TypeError, ValueError):  # not all are numbers, as in `"%f" % x`
            return None
        if channel == "divisors":
            self.divisors.append(np.abs(outcome).ravel() if outcome.ndim else abs(outcome.item()))
        else:
            getattr(self, channel).setdefault(site, []).append(outcome.tobytes())
        return outcome


def switched_sites(low: Outcomes, high: Outcomes) -> list[Hashable]:
    return [site for site in low.keys() & high.keys() if any(map(bytes.__ne__, low[site], high[site]))]


def may_vanish(line: list[float], found: list[Decisions]) -> list[bool]:
    """For each gap: whether a divisor could reach zero in it, if it is not much steeper there than nearby."""
    rows = [x.divisors for x in found]
    if not all(type(x) is float for row in rows for x in row):
        rows = [np.concatenate(row or [()], None) for row in rows]  # type: ignore[misc]
    if len(lengths := {*map(len, rows)}) > 1:
        rows = [[*row, *[np.nan] * (max(lengths) - len(row))] for row in rows]
    sizes, places = np.array(rows), np.array(line)[:, None]
    widths = places[1:] - places[:-1]
    steepest = (slopes := np.abs(sizes[1:] - sizes[:-1]) / widths).copy()
    np.fmax(steepest[1:], slopes[:-1], steepest[1:])
    np.fmax(steepest[:-1], slopes[1:], steepest[:-1])
    return (sizes[1:] + sizes[:-1] < 4 * steepest * widths).any(1).tolist()
