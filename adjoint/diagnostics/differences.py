"""Judges claimed slopes by finite differences. Only `check_grads` uses them: no derivative ever does."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

LADDER = tuple(2.0**k for k in (0, -3, 3, -6, 6, -10, -14, -20, -26))
"""Multiples of the first step. Short ones get past a nearby kink, and long ones past noise."""
TRUSTED = 0.02
"""An estimate whose error is more than this part of it decides nothing."""


class Verdict(enum.IntEnum):
    RIGHT = 0
    KINK = 1
    """The slopes on the two sides differ, or only one side has one, and the claim is consistent with them."""
    UNKNOWN = 2
    WRONG = 3


@dataclass(frozen=True)
class Tolerance:
    relative: float
    absolute: float
    precision: float
    """The machine epsilon of the function's results."""
    step: float


@dataclass
class Estimate:
    slope: np.ndarray
    error: np.ndarray

    def better(self, other: Estimate) -> Estimate:
        wins = (other.error < self.error) | ~np.isfinite(self.error)
        return Estimate(np.where(wins, other.slope, self.slope), np.where(wins, other.error, self.error))


@dataclass
class Judgement:
    """One entry per claim."""

    verdicts: np.ndarray
    central: np.ndarray
    left: np.ndarray
    right: np.ndarray


def _estimates(
    along: Callable[[float], np.ndarray], at_zero: np.ndarray, h: float, roundoff: np.ndarray
) -> Iterator[Estimate]:
    """The central slope, the left and the right. Each is extrapolated from steps h, h/2 and h/4."""
    below, above = ([along(side * h / k) for k in (1, 2, 4)] for side in (-1, 1))
    noise = 16 * roundoff / h
    wide, middle, narrow = ((a - b) * k / (2 * h) for a, b, k in zip(above, below, (1, 2, 4)))
    yield Estimate((4 * narrow - middle) / 3, np.abs(middle - wide) + np.abs(narrow - middle) + noise)
    for side, (far, half, near) in ((-1, below), (1, above)):
        coarse = side * (4 * half - far - 3 * at_zero) / h
        fine = side * (4 * near - half - 3 * at_zero) / (h / 2)
        yield Estimate(fine, np.abs(fine - coarse) + 4 * noise)


def judge(
    along: Callable[[float], np.ndarray],
    at_zero: np.ndarray,
    sizes: np.ndarray,
    claims: np.ndarray,
    tolerance: Tolerance,
) -> Judgement:
    """Whether `claims` are the slopes at 0 of `along`, which gives a vector with one entry for each.

    `sizes` are those of the terms that were summed for `at_zero`, and so tell its rounding error.
    """

    def slack(slope: np.ndarray) -> np.ndarray:
        return floor + tolerance.relative * np.abs(slope)

    def fits(estimate: Estimate) -> np.ndarray:
        return np.abs(claims - estimate.slope) <= slack(estimate.slope) + 2 * estimate.error

    def is_trusted(estimate: Estimate) -> np.ndarray:
        scale = np.fmax(np.abs(estimate.slope), np.where(np.isfinite(claims), np.abs(claims), 0))
        return estimate.error <= TRUSTED * scale + floor + rounding

    h = tolerance.step
    rounding = 64 * tolerance.precision * sizes / h
    below, above = along(-h), along(h)
    slope = (above - below) / (2 * h)
    # At a stationary point the slope sets no scale, but the rise to either side does.
    rise = np.nan_to_num(np.fmin(np.abs(above - at_zero), np.abs(below - at_zero)), posinf=0)
    floor = tolerance.absolute + 1e-7 * rise / h
    is_straight = np.abs(above - 2 * at_zero + below) / h <= TRUSTED * np.abs(slope) + rounding
    agrees = np.abs(claims - slope) <= slack(slope) + rounding / 64
    if np.all(agrees & is_straight):  # nearly always, and for two calls
        return Judgement(np.zeros(len(claims), int), slope, slope, slope)

    central = left = right = Estimate(np.full(len(claims), np.nan), np.full(len(claims), np.inf))
    for multiple in LADDER:
        if multiple != 1 and not 64 * tolerance.precision < h * multiple <= 0.25:
            continue
        found = _estimates(along, at_zero, h * multiple, tolerance.precision * sizes)
        central, left, right = (best.better(new) for best, new in zip((central, left, right), found))
        if np.all(np.maximum(left.error, right.error) <= slack(central.slope) + rounding) and np.all(
            fits(central)
        ):
            break

    has_left, has_right = is_trusted(left), is_trusted(right)
    margin = slack(np.fmax(np.abs(left.slope), np.abs(right.slope))) + 2 * (left.error + right.error)
    is_kink = has_left & has_right & (np.abs(left.slope - right.slope) > margin)
    is_between = (claims - left.slope) * (claims - right.slope) <= 0
    fits_a_side = (has_left & fits(left)) | (has_right & fits(right))
    is_smooth = ~is_kink & is_trusted(central)
    verdicts = np.select(
        [
            (is_smooth & fits(central)) | (has_left & has_right & ~is_kink & ~is_smooth & fits_a_side),
            is_smooth,
            fits_a_side | (is_kink & is_between),
            has_left & has_right,
            # With a jump or the edge of the domain on one side, a finite claim can only be the other's slope.
            (has_left | has_right) & np.isfinite(claims),
        ],
        [Verdict.RIGHT, Verdict.WRONG, Verdict.KINK, Verdict.WRONG, Verdict.WRONG],
        Verdict.UNKNOWN,
    )
    sides = (np.where(has, side.slope, np.nan) for has, side in ((has_left, left), (has_right, right)))
    return Judgement(verdicts, np.where(is_smooth, central.slope, np.nan), *sides)
