"""A bisection reaches its answer by tests alone, so that no derivative flows to it. That is refused.

A search may also be harmless, as when a Newton step follows it. So the sign is that f's value moves by other than
what its slope says. The difference of values only ever leads to a refusal.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from adjoint.errors import Refusal
from adjoint.runtime import ties
from adjoint.runtime.ties import Tie
from adjoint.ties.neighbours import Neighbours
from adjoint.ties.question import Point, Vector, flat, numbers_in

STEPS = {2.0**-7: 0.05, 2.0**-20: 1e-6}
"""Each with the least share of the slope that counts as lost. A coarse search shows only at the first, where the
many small jumps of an adaptive step size add up to a slope too."""
CAUSE = f"{Tie.SEARCH.value}, as in a bisection, so that its derivative would be lost"
WAY_OUT = (
    "pass the result through `adjoint.implicit`, or find it with a solver such as `scipy.optimize.brentq`."
)


class Slope(NamedTuple):
    value: Vector
    change: Vector
    """What the derivative predicts for one step."""


def slope_at(near: Neighbours, point: Point, step: float, size: float) -> Slope | None:
    def run() -> Slope:
        value, tangent = near.question.slope(point, along, near.is_exact)
        return Slope(flat(numbers_in(value)), flat(numbers_in(tangent)))

    with near.probing(size):
        along = [ties.nudge(x, salt) for salt, x in enumerate(point.inputs())]
    with near.probing(step):
        found: Slope | None = near.attempt(run)
    return found


def precision(near: Neighbours, point: Point) -> float:
    """A step is rounded to the type of the input, however wide the result is."""
    return max([near.eps, *(float(np.finfo(np.result_type(x)).eps) for x in point.inputs())])


def unexplained(near: Neighbours, point: Point, step: float) -> tuple[Vector, Vector] | None:
    """The share of f's change across the point that its slope does not account for, and the size of that change."""
    up, down = slope_at(near, point, step, step), slope_at(near, point, -step, step)
    if up is None or down is None or len({x.shape for x in (*up, *down)}) > 1:
        return None
    change, predicted = up.value - down.value, up.change + down.change
    lost = np.where(np.abs(change - predicted) > 2**10 * near.eps * np.abs(up.value), change - predicted, 0)
    return lost / (np.abs(change) + np.abs(predicted)), change


def check_searches(near: Neighbours) -> None:
    point = near.question.innermost()
    for step in STEPS if point is not None else ():
        assert point is not None
        far, least = unexplained(near, point, step), max(STEPS[step], precision(near, point) ** 0.4)
        if far is None or not (is_lost := np.abs(far[0]) > least).any():
            continue
        close = unexplained(near, point, step / 4)
        if close is None:
            continue
        # One jump would be the same at both steps. Those of float32 are less than a factor of 4 apart.
        share = max(ties.step_in(np.result_type(x), 0.25) for x in point.inputs())
        is_linear = (close[1] / far[1] > 0.15) & (close[1] / far[1] < share + 0.1)
        if np.any(is_lost & is_linear & (np.abs(close[0] - far[0]) < 0.25 * np.abs(far[0]))):
            raise Refusal(CAUSE, WAY_OUT, near.places.get(Tie.SEARCH) or [near.question.position(point)])
