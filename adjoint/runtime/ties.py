"""What generated code calls at a tie. It only takes note: the operator that the user called does the rest."""

from __future__ import annotations

import enum
import math
import sys
from collections import deque
from collections.abc import Hashable, Iterator, Set
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np

from adjoint.errors import Position, current_chain

LARGEST_TOLERANCE = 1e-4
"""A threshold this close to 0, 1 or -1 is taken for a tolerance around that."""
CONVERGED = 1e-6
"""The share of its first residual that an iteration must get below, before its last step."""
UNIT, SMALL_SCALE = np.inf, 1e-3
"""As a probe's `zero`, UNIT gives each zero the size 1. That is tried if its array's is below SMALL_SCALE."""
GOLDEN = (math.sqrt(5) - 1) / 2
AT_A_POINT = (ArithmeticError, ValueError)
"""Catching one of these may be a test for a special value, as `except ZeroDivisionError` is for 0."""
MOST_ITERATIONS = 100_000
"""At a neighbouring point, where a loop that happened to end may never do so."""


class Tie(enum.Enum):
    KINK = "a test or a kink is met exactly"
    EQUAL = "a test for equality holds exactly"
    NEAR = "a test finds a value within its tolerance"
    EARLY = "an iteration ends before its derivative has converged"
    SEARCH = "the result of a search is found by tests alone"
    REPEATED = "an eigenvalue, a singular value or a root is repeated"
    ARBITRARY = (
        "the result depends on the arbitrary vectors that complete a full SVD or QR, or on an arbitrary phase"
    )


class Tally(dict[tuple[Tie, Hashable], int]):
    """How often one run has met each kind of tie, at each place."""

    is_nested = False
    """Whether f takes a derivative itself, so that a tie may have made its value wrong too."""
    iterations = 0
    """Of the general translation's `while` loops."""
    seeds: tuple[list[int], ...] = ()
    """Of the random generators that f has made without one."""

    def kinds(self) -> set[Tie]:
        return {kind for kind, _ in self}

    def count(self, *kinds: Tie) -> int:
        return sum(count for (kind, _), count in self.items() if kind in kinds)


@dataclass
class Probe:
    """A run that the user does not see, at a neighbour of the point that they asked about."""

    step: float = 0.0
    """Relative to each input, and with a sign."""
    zero: float = 1.0
    """The size that an input of 0 is taken to have, relative to the median of its array."""
    is_exact: bool = False
    """Whether it does without the shortcuts that may turn 0 times infinity into NaN."""
    most_iterations: int = MOST_ITERATIONS
    seeds: Iterator[list[int]] = iter(())
    direction: int = 0
    """Which of many."""
    kinds: Set[Tie] = frozenset()
    """Those that it is to step away from."""
    frozen: deque[Any] | None = None
    """The results of the derivatives that f takes itself. A step of 0 records them, and any other is given them."""
    has_zeros: bool = False
    has_small_scale: bool = False
    """Whether a zero has taken its size from small entries, which may have other units than it has."""
    places: dict[Tie, list[Position]] | None = None
    """Where it first met each kind of tie."""
    turns: Tie | None = None
    """The kind of tie at which it makes another choice of the vectors that span a space."""
    awaited: Tally | None = None
    """If f meets just these ties, its derivative is not wanted."""


class Abandoned(BaseException):
    """A probe does not end. The user's `except Exception` must not catch this."""


class Defective(Exception):
    """A repeated eigenvalue lacks vectors, or nearly does, so it splits by a fractional power of a step."""


TALLY: ContextVar[Tally | None] = ContextVar("tally", default=None)
PROBE: ContextVar[Probe | None] = ContextVar("probe", default=None)


def note(kind: Tie, count: int = 1, place: Hashable = None) -> None:
    tally, probe = TALLY.get(), PROBE.get()
    if count and tally is not None:
        tally[kind, place] = tally.get((kind, place), 0) + count
        if probe is not None and probe.places is not None and kind not in probe.places:
            probe.places[kind] = current_chain()


def needs_no_pullback() -> bool:
    """Whether the running probe has its answer, once f has been run."""
    return (probe := PROBE.get()) is not None and probe.awaited is not None and probe.awaited == TALLY.get()


def counted(total: int, weight: int, count: int) -> int:
    """A kernel would check a plain sum for overflow, and one that may give up must copy its results."""
    return total + weight * count


def note_nesting() -> None:
    if (tally := TALLY.get()) is not None:
        tally.is_nested = True


def _note_where(kind: Tie, tied: Any) -> None:
    """A kernel passes a count of its own."""
    if count := int(tied if isinstance(tied, (int, np.integer)) else np.count_nonzero(tied)):
        note(kind, count, sys._getframe(2).f_lineno)


def note_kink(tied: Any = True) -> None:
    _note_where(Tie.KINK, tied)


def note_equal(tied: Any = True) -> None:
    _note_where(Tie.EQUAL, tied)


def note_near(tied: Any = True) -> None:
    _note_where(Tie.NEAR, tied)


def note_early(tied: Any = True) -> None:
    _note_where(Tie.EARLY, tied)


def note_search(tied: Any = True) -> None:
    _note_where(Tie.SEARCH, tied)


def note_repeated(tied: Any = True) -> None:
    _note_where(Tie.REPEATED, tied)


def ends_early(residuals: list[Any]) -> bool:
    """A derivative converges one step behind its value, so it is the last residual but one that counts."""
    return len(residuals) < 2 or bool(residuals[-2] >= CONVERGED * residuals[0])


def note_convergence(residuals: list[Any]) -> None:
    _note_where(Tie.EARLY, ends_early(residuals))


NOTES = {
    Tie.KINK: note_kink,
    Tie.EQUAL: note_equal,
    Tie.NEAR: note_near,
    Tie.EARLY: note_early,
    Tie.SEARCH: note_search,
    Tie.REPEATED: note_repeated,
}


def tolerance_in(threshold: Any) -> Any:
    """1e-8 for a threshold of 1e-8 or 1 - 1e-8, and 0 for one of 0.3."""
    size = abs(threshold)
    gap = np.minimum(abs(size - (size > 0.5)), 1.0)
    return gap * (gap <= LARGEST_TOLERANCE)


def check_iterations(count: int) -> None:
    if (probe := PROBE.get()) is not None and count > probe.most_iterations:
        raise Abandoned


def fresh_seed() -> list[int]:
    """For a generator that f makes with no seed. A probe gets those of the user's own run."""
    tally, probe = TALLY.get(), PROBE.get()
    seed = (probe and next(probe.seeds, None)) or np.random.SeedSequence().generate_state(4).tolist()
    if tally is not None:
        tally.seeds += (seed,)
    return seed


def is_negligible(x: Any) -> Any:
    """Whether an entry may be 0 but for rounding. That matters only to a tolerance."""
    probe, size = PROBE.get(), np.abs(x)
    noise = min(1e-15 * np.max(size, initial=0, where=np.isfinite(x)), 1e-14)
    return size <= (noise if probe is not None and Tie.NEAR in probe.kinds else 0)


def direction(x: Any, salt: int) -> Any:
    """A fixed direction with no structure, sized entry by entry like `x`. It points up from 0.

    Entries close to one another in the array get very different sizes, so that equal ones soon part.
    """
    probe = PROBE.get() or Probe()
    size = np.abs(np.where(np.isfinite(x), x, 0))
    is_zero = size == 0 if 0 < abs(probe.step) < LARGEST_TOLERANCE else is_negligible(size)
    probe.has_zeros |= bool(is_zero.any())
    if is_zero.any():
        usual = 1 if is_zero.all() else np.quantile(size[~is_zero], 0.5, method="lower")
        if probe.kinds == {Tie.KINK}:  # any step leaves a kink, and the other entries may have larger units
            usual = min(usual, np.sqrt(usual))
        probe.has_small_scale |= bool(usual < SMALL_SCALE)
        size = np.where(is_zero, np.maximum(size, 1 if probe.zero == UNIT else probe.zero * usual), size)
    rng = np.random.Generator(np.random.SFC64(salt + 2**32 * probe.direction))
    spread = (np.arange(size.size) * GOLDEN + salt * math.sqrt(2)).reshape(size.shape) % 1
    spread, jitter = rng.random(size.shape) if probe.direction else spread, rng.uniform(0, 0.1, size.shape)
    weights = 0.5 + spread + jitter + (1j * (1.5 - spread + jitter) if np.iscomplexobj(x) else 0)
    return (size * weights).astype(np.result_type(x))[()]


def step_in(dtype: Any, step: float) -> float:
    """A step takes up the same share of the digits of any type."""
    return float(step ** (np.finfo(dtype).nmant / np.finfo(float).nmant))


def nudge(x: Any, salt: int) -> Any:
    """How far the running probe moves an input."""
    probe = PROBE.get()
    if probe is None:
        return x * 0
    step = math.copysign(step_in(np.result_type(x), abs(probe.step)), probe.step) * direction(x, salt)
    # The sum must have the layout of `x`, which decides whether `ravel` gives a view.
    return np.full_like(x, step, subok=False) if isinstance(x, np.ndarray) else type(x)(step)


def freezing(d: Any) -> Any:
    """What to add to the result of an inner derivative, if the running probe holds those fixed."""
    probe, change = PROBE.get(), 0
    if probe is not None and probe.frozen is not None:
        if not probe.step:
            probe.frozen.append(np.copy(d))
        elif probe.frozen and (recorded := probe.frozen.popleft()).shape == np.shape(d):
            change = recorded - d
    return np.full_like(d, change, subok=False) if isinstance(d, np.ndarray) else type(d)(change)


def is_shaking() -> bool:
    return (probe := PROBE.get()) is not None and probe.turns is Tie.REPEATED


def shake(a: Any) -> Any:
    """A change of a matrix, just large enough for LAPACK to notice, that gives a repeated value other vectors."""
    if not is_shaking():
        return np.zeros_like(a)
    size = np.max(np.abs(a), tuple(range(np.ndim(a)))[-2:], keepdims=True, initial=0)
    size = np.maximum(
        np.finfo(size.dtype).eps ** 0.72 * size, np.finfo(size.dtype).tiny ** 0.25 * (size == 0)
    )
    real, imaginary = np.random.default_rng(0).uniform(-1, 1, (2, *np.shape(a)))
    return (size * (real + 1j * imaginary if np.iscomplexobj(a) else real)).astype(a.dtype)
