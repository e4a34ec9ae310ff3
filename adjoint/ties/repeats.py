"""Settles the tie of a repeated eigenvalue or singular value.

A neighbour is a poor witness here: its step may open no gap, or one so small that rounding fills it. But the plain
derivative is right just if it is the same for any choice of the vectors. If it is not, the series have the answer.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from adjoint.errors import Refusal
from adjoint.runtime.ties import Defective, Tie
from adjoint.ties.comparing import agree, grow, jumps, largest
from adjoint.ties.neighbours import ADJACENT, FAR, MIDDLE, NEAR, Neighbours, Reading
from adjoint.ties.question import Vector

ORDERS = 2, 4, 6
"""The first order alone cannot tell values that stay together from those that part like ε²."""
NO_VECTORS = "use a function that needs no vectors, such as `scipy.linalg.expm`"


def repeats_at(reading: Reading | None) -> int:
    return sum(n for (kind, _), n in reading.tally.items() if kind is Tie.REPEATED) if reading else -1


class Repeats:
    """`expand(order, side, closes_gaps)` gives the limit from one side, and how far closing gaps has moved x."""

    def __init__(
        self,
        near: Neighbours,
        expand: Callable[[int, float, bool], tuple[Reading | None, float]],
        meet: Callable[[Reading, Reading], bool],
    ) -> None:
        self.near, self.expand, self.meet = near, expand, meet

    def derivative(self, claim: Vector) -> Vector:
        near = self.near
        turned = turned_at(near, Tie.REPEATED)
        if are_same(near, claim, turned) and self.is_confirmed(claim, NEAR, 0.2):
            return claim
        sides = [side for side in (1.0, -1.0) if near.at(side * NEAR)] or [1.0]
        for order in ORDERS:
            up = self.limit(order, sides[0])
            if up is None:
                break
            if self.are_close(claim, up.derivative, 0.6):
                return claim
            down = self.limit(order, sides[-1]) if np.isfinite(up.derivative).all() else None
            if down is None or not np.isfinite(down.derivative).all():
                continue
            if self.meet(up, down):
                return (up.derivative + down.derivative) / 2
            if not jumps(near):
                # At a kink the convention stands, unless the smooth entries show that it has lost a share.
                mean = (up.derivative + down.derivative) / 2
                is_smooth = agree(near, up.derivative, down.derivative, 0.55)
                return claim if agree(near, claim, mean, 0.55)[is_smooth].all() else mean
        return self.without_limit(claim, turned)

    def limit(self, order: int, side: float) -> Reading | None:
        """Closing a small gap moves the point, and leaving it open costs digits. The lesser error is chosen."""
        closed, distance = self.expand(order, side, True)
        if closed is None or not distance or not np.isfinite(closed.derivative).all():
            return closed
        kept = self.expand(order, side, False)[0]
        far = self.near.at(FAR) or self.near.at(-FAR) or closed
        slope = largest(self.near, far.derivative - closed.derivative) / FAR
        is_sound = kept and np.all(np.abs(kept.derivative - closed.derivative) <= 8 * distance * slope)
        return kept if is_sound else closed

    def without_limit(self, claim: Vector, turned: Vector) -> Vector:
        near = self.near
        is_defective = isinstance(near.failure, Defective)
        if self.are_close(claim, turned, 0.3) and near.at(NEAR):
            return claim
        for step in (NEAR, MIDDLE, ADJACENT) if is_defective else (NEAR, MIDDLE):
            if (is_defective or not repeats_at(near.at(step))) and self.is_confirmed(claim, step, 0.35):
                return claim
        if not is_defective and not np.isfinite(claim).all() and grow(near)[~np.isfinite(claim)].all():
            return claim
        near.read(0.0)  # which finds where the ties are
        cause = (
            "a repeated eigenvalue or root is defective, or nearly so, and has no derivative of its own"
            if is_defective
            else "the result has no derivative that can be found at this repeated eigenvalue or singular value"
        )
        way_out = f"{NO_VECTORS}, or start a little away from this point."
        raise Refusal(cause, way_out, near.places.get(Tie.REPEATED, []))

    def are_close(self, a: Vector, b: Vector, digits: float) -> bool:
        return bool(np.all(np.abs(a - b) <= self.near.eps**digits * largest(self.near, a)))

    def is_confirmed(self, claim: Vector, step: float, digits: float) -> bool:
        up = self.near.derivative(step)
        return self.are_close(claim, up, digits) or self.are_close(
            claim, (up + self.near.derivative(-step)) / 2, digits
        )


def turned_at(near: Neighbours, kind: Tie) -> Vector:
    """The derivative with another choice of the vectors."""
    was_exact, near.is_exact, near.turns = near.is_exact, True, kind
    found = near.read(0.0)
    near.is_exact, near.turns = was_exact, None
    return found.derivative if found else near.plain.derivative * np.nan


def are_same(near: Neighbours, a: Vector, b: Vector) -> bool:
    allowed = near.eps**0.45 * np.abs(a) + near.eps**0.62 * largest(near, a)
    return bool(np.all(np.isfinite(a) & (np.abs(a - b) <= allowed)))


def check_completion(near: Neighbours, claim: Vector) -> None:
    """Refuses a result that changes as the vectors that complete a factorisation turn among themselves."""
    if not are_same(near, claim, turned_at(near, Tie.ARBITRARY)):
        raise Refusal(
            Tie.ARBITRARY.value,
            "use the reduced factorisation, and project with `I - q @ q.T`; or divide a vector by an entry.",
            near.places.get(Tie.ARBITRARY, []),
        )
