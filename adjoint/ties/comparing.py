"""Compares the derivative that is claimed at a tie with those at its neighbours.

Where f is smooth its derivative is continuous. So a claim is wrong if both sides agree on another, at two distances.
Rounding errors, a true kink and a steep slope each fail one of those conditions, and leave the claim standing.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from adjoint.runtime.ties import UNIT, Tally, Tie
from adjoint.ties.neighbours import ADJACENT, FAR, MIDDLE, NEAR, TINY, Neighbours
from adjoint.ties.question import Vector

Mask = NDArray[np.bool_]
DIRECTIONS = 6
"""How many are tried before a kink whose two sides agree is taken to be smooth."""


class Refutation(NamedTuple):
    entries: Mask
    step: float
    zero: float


def largest(near: Neighbours, vector: Vector) -> Vector:
    """For each entry, the largest finite one of its array."""
    sizes = np.abs(np.where(np.isfinite(vector), vector, 0))
    return np.repeat(np.maximum.reduceat(sizes, np.cumsum(near.sizes) - near.sizes), near.sizes)


def agree(near: Neighbours, a: Vector, b: Vector, digits: float) -> Mask:
    """To this share of the digits of the result's type, entry by entry."""
    noise = 64 * near.eps * np.minimum(largest(near, a), largest(near, b))
    return (a == b) | (np.abs(a - b) <= near.eps**digits * np.minimum(np.abs(a), np.abs(b)) + noise)


def ties_stay(near: Neighbours, tally: Tally) -> bool:
    """Whether a neighbour meets the very same ties, as with dead units, and so takes the same path."""
    kinds = tally.kinds()
    return Tie.EARLY not in kinds and near.meets(FAR if Tie.NEAR in kinds else NEAR, tally)


def kinked(near: Neighbours) -> Mask:
    """The entries in which the two sides differ, however close they come."""
    found = np.ones(len(near.plain.derivative), bool)
    for zero in near.zeros():
        if found.any():
            up, down = near.derivative(NEAR, zero), near.derivative(-NEAR, zero)
            found &= np.abs(up - down) > near.eps**0.2 * np.maximum(np.abs(up), np.abs(down))
    if found.any():
        found &= np.abs(near.derivative(NEAR / 4, zero) - up) < 0.01 * np.abs(up - down)
    return found


def depends_on_direction(near: Neighbours, entries: Mask, step: float, zero: float) -> bool:
    """Both sides of a kink may agree, as for the median of three. A step in another direction then does not."""
    sides = np.array(near.sides(step, zero))
    allowed = 0.2 * np.abs(sides.mean(0) - near.plain.derivative)
    is_kinked = kinked(near).any()
    steps = [step, -step] if is_kinked else [step if near.at(step, zero) else -step]
    count = DIRECTIONS if is_kinked or Tie.KINK in near.kinds else 2
    try:
        for near.direction in range(1, count):  # noqa: B020
            for step in steps:
                other = near.derivative(step, zero)
                gap = np.abs(other - sides).min(0)
                if (differ := entries & (gap > allowed)).any():
                    if np.any(differ & (np.abs(near.derivative(step / 4, zero) - other) < 0.1 * gap)):
                        return True
        return False
    finally:
        near.direction = 0


def lies_outside(near: Neighbours, claim: Vector) -> Mask:
    """The entries that have a kink, and are not between its two slopes."""
    up, down = near.sides(NEAR, 1.0)
    return kinked(near) & (np.abs(2 * claim - up - down) > 1.01 * np.abs(up - down))


def jumps(near: Neighbours) -> bool:
    """Whether f's value stays away from its value at the tie, on either side."""

    def stays_away(steps: list[float], zero: float, drift: float) -> bool:
        values = [found.value for step in steps if (found := near.at(step, zero)) is not None]
        if len(values) < len(steps):
            return False
        gap = np.abs(values[0] - near.plain.value)
        is_steady = np.abs(np.subtract(values, values[0])).max(0) < drift * gap
        return bool(np.any(is_steady & (gap > near.eps**0.4 * np.abs(near.plain.value))))

    zeros = near.zeros()
    tiny = near.at(MIDDLE, TINY) if near.has_zeros and near.kinds == {Tie.KINK} else None
    if tiny is not None and tiny.tally == near.plain.tally:  # rounding has taken the step, as in cos(x)
        zeros = (1.0,)
    # The steps of float32 are long, so the value drifts. Rounding errors are not steady over four of them.
    return any(
        all(stays_away([side * step for step in steps], zero, drift) for zero in zeros)
        for steps, drift in [((MIDDLE, MIDDLE / 4), 0.02), ((MIDDLE, MIDDLE / 4, NEAR, NEAR / 4), 0.1)]
        for side in (1, -1)
    )


def grow(near: Neighbours) -> Mask:
    """The entries that have no bound as the tie is approached."""
    found = np.zeros(len(near.plain.derivative), bool)
    for side in (1, -1):
        far, close = (np.abs(near.derivative(side * step)) for step in (NEAR, NEAR / 16))
        found |= (close > 1.1 * far) | np.isinf(far)
    return found


def has_tolerance(near: Neighbours) -> bool:
    """Whether it may take the long step to leave a tie."""
    return not near.kinds.isdisjoint((Tie.NEAR, Tie.EARLY))


def holds_from_afar(near: Neighbours, claim: Vector) -> bool:
    """Whether the derivative past any tolerance goes on smoothly from the claim, so that one side is enough.

    What the short step's slope leaves unexplained is the claim's error, which is the same at any long step, and
    curvature, which is 16 times less at a quarter of it.
    """

    def unexplained(step: float) -> Vector:
        return near.derivative(step) - claim - (near.derivative(NEAR) - claim) * (step / NEAR)

    if near.at(NEAR) is None:
        return False
    closer = unexplained(FAR / 4)
    if (holds := agree(near, claim, claim + closer, 0.42)).all():
        return True
    return bool(np.all(holds | agree(near, claim, claim + (16 * closer - unexplained(FAR)) / 15, 0.42)))


def refutations(near: Neighbours, claim: Vector) -> Iterator[Refutation]:
    """Each step at which the neighbours agree on something else. It goes no further than it must."""
    near.at(NEAR)
    rungs = [(FAR, 1.0)] if has_tolerance(near) and not holds_from_afar(near, claim) else []
    if not tends_to(near, claim, NEAR, 1.0).all() and kinked(near).any():
        rungs = [(NEAR, 1.0), *rungs]
    elif unclear := [zero for zero in near.zeros() if not supports(near, claim, NEAR, zero).all()]:
        rungs = [(step, zero) for step in (NEAR, MIDDLE, FAR) for zero in unclear] + rungs
    for step, zero in dict.fromkeys(rungs):
        wrong = refuted_at(near, claim, step, zero)
        if wrong.any() and near.kinds == {Tie.KINK} and step > NEAR:  # no tolerance needs a long step
            wrong &= ~supports(near, claim, NEAR, zero)
        if wrong.any():
            yield Refutation(wrong, step, zero)


def are_unreadable(near: Neighbours, claim: Vector) -> bool:
    """Whether some entry gets no verdict at any step, since rounding has spoilt the neighbours' own."""
    value, close = near.plain.value, near.at(NEAR)
    if near.has_zeros and close is not None and value.any() and np.array_equal(close.value, value):
        return True  # the step is too small for f's units
    is_open = np.isfinite(claim) & (close is not None)
    if is_open.any() and tends_to(near, claim, NEAR, 1.0)[is_open].all():
        return False
    if (has_kink := kinked(near)).any():  # its two sides may agree on another slope, but they are not erratic
        is_open &= ~has_kink & ~agree(near, *near.sides(NEAR, 1.0), 0.2)
    for step, zero in ((NEAR, 1.0), (FAR, 1.0), (MIDDLE, 1.0), (NEAR, near.zeros()[-1])):
        if is_open.any() and near.at(step, zero):
            is_open &= ~supports(near, claim, step, zero) | is_still_tied(near, step, zero) & (zero == TINY)
    return bool(is_open.any())


def are_spoilt(near: Neighbours, claim: Vector) -> bool:
    """Whether the short steps may show only rounding: the value does not draw closer, or a long step says otherwise."""
    closest, close = near.at(ADJACENT), near.at(NEAR)
    if closest is None or close is None:
        return False
    gaps = [np.abs(np.nan_to_num(found.value - near.plain.value)) for found in (closest, close)]
    is_stuck = near.plain.value.size > 0 and gaps[0].max() >= 0.5 * gaps[1].max()
    return bool(is_stuck or (refuted_at(near, claim, FAR, 1.0) & ~kinked(near)).any())


def needs_a_longer_step(near: Neighbours, claim: Vector) -> bool:
    """Whether a zero beside small entries says otherwise once it is moved as a number of size 1 would be."""
    return near.has_small_scale and bool((refuted_at(near, claim, FAR, UNIT) & ~kinked(near)).any())


def refute(near: Neighbours, claim: Vector) -> bool:
    return next(refutations(near, claim), None) is not None


def bear_out(near: Neighbours, claim: Vector) -> bool:
    """For a claim that series have found. One step that confirms it outweighs others that do not.

    Rounding can make both sides agree on a wrong number at a small step, as where `1 - cos(x)` is 0. And at a
    large one, a function of small units may have levelled off.
    """
    rungs = [(step, zero) for zero in near.zeros() for step in (FAR, MIDDLE, NEAR)]
    gaps = [np.where(refuted_at(near, claim, *rung), np.abs(near.mean(*rung) - claim), 0) for rung in rungs]
    is_new = ~agree(near, claim, near.plain.derivative, 0.3)
    doubt = np.max(gaps, 0)
    for k, rung in enumerate(rungs):
        is_confirmed = (np.abs(near.mean(*rung) - claim) < 0.05 * doubt) & (is_new | ~np.any(gaps[:k], 0))
        if np.all(is_confirmed | (doubt == 0)) and not is_still_tied(near, *rung):
            return True
    return False


def accounts_for_change(near: Neighbours, claim: Vector, entries: Mask) -> bool:
    """Whether a gradient and its neighbour's add up to the change of f between them, by the trapezium rule.

    An error in one entry leaves half of it over, times that entry's step. So what is left, with the rounding of f,
    bounds the error of each entry, and shows that it differs from its neighbour's by curvature alone.
    """
    close, value = near.at(NEAR), near.plain.value
    if close is None or value.size != 1 or not agree(near, claim, close.derivative, 0.25)[entries].all():
        return False
    if (steps := near.displacement(NEAR)).shape != claim.shape:
        return False
    left = np.abs(close.value - value - steps @ (claim + close.derivative) / 2) + near.eps * np.abs(value)
    return bool(np.all(2 * left <= near.eps**0.42 * np.abs(steps * claim)[entries]))


def tends_to(near: Neighbours, claim: Vector, step: float, zero: float) -> Mask:
    """The entries of a claim that are the limit of the derivative from one side."""
    far = near.derivative(step, zero)
    if (found := agree(near, claim, far, 0.5)).all():
        return found
    if (longer := near.known(FAR / 4, zero)) is not None and step == NEAR:  # which saves a run
        limit = far - (longer.derivative - far) * (NEAR / (FAR / 4 - NEAR))
        if (is_limit := found | agree(near, claim, limit, 0.5)).all():
            return is_limit
    if (step, zero) == (NEAR, 1.0) and accounts_for_change(near, claim, ~found):
        return np.ones_like(found)
    limit = (4 * near.derivative(step / 4, zero) - far) / 3
    return found | agree(near, claim, limit, 0.45) | (np.abs(limit - claim) <= 0.01 * np.abs(far - claim))


def supports(near: Neighbours, claim: Vector, step: float, zero: float) -> Mask:
    found = tends_to(near, claim, step, zero)
    return found if found.all() else found | tends_to(near, claim, -step, zero)


def is_still_tied(near: Neighbours, step: float, zero: float) -> bool:
    """Whether a step is too small to leave a tolerance, so that it shows only the path of the tie itself."""
    found = near.at(step, zero) or near.at(-step, zero)
    if found is None or agree(near, found.derivative, near.plain.derivative, 0.3).all():
        return (step, zero) != (FAR, 1.0)
    far = near.at(FAR) or near.at(-FAR) if found.tally.count(Tie.NEAR) else None
    return far is not None and found.tally.count(Tie.NEAR) > far.tally.count(Tie.NEAR)


def refuted_at(near: Neighbours, claim: Vector, step: float, zero: float) -> Mask:
    def gap_at(step: float) -> tuple[Vector, Vector]:
        """Between the claim and the mean of the sides, and between the sides."""
        up, down = near.sides(step, zero)
        gap = (up + down) / 2 - claim
        return np.where(agree(near, claim, claim + gap, 0.42), 0, gap), up - down

    if is_still_tied(near, step, zero):
        return np.zeros(len(claim), bool)
    is_unknown = ~np.isfinite(claim) & np.isfinite(near.derivative(step, zero))
    if agree(near, claim, near.derivative(step, zero), 0.42).all():
        return is_unknown
    gap, spread = gap_at(step)
    is_apart = np.abs(spread) < 0.5 * np.abs(gap)
    if not gap.any():
        return is_unknown
    closer, narrower = gap_at(step / 4)
    is_apart &= np.abs(narrower) < 0.5 * np.abs(closer)
    # Curvature parts the sides by more than a small error, but in proportion to the step.
    is_apart |= np.abs(4 * narrower - spread) < 0.5 * np.abs(gap)
    return is_unknown | (is_apart & (np.abs(closer - gap) < 0.1 * np.abs(gap)))
