"""Looks for a jump in a callback at a place that moves with the differentiated values, as `t < lag` makes one.

The derivative of an integral has a term for each such jump, which the callback's own derivative knows nothing of.
"""

from __future__ import annotations

import dataclasses
import itertools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from adjoint.dispatch.forward import Forward
from adjoint.dispatch.science.callbacks import Callback, Direction
from adjoint.rules.registry import Rule, available
from adjoint.runtime.special import real_sign

NAMES = """lt le gt ge less less_equal greater greater_equal sign signbit floor ceil trunc rint round floordiv
    floor_divide searchsorted digitize argmax argmin"""
SWITCHES = {
    id(f)
    for f in (
        int,
        round,
        real_sign,
        *(f for module in (operator, np, math) for f in available(module, NAMES)),
    )
}
STEPS = {id(np.heaviside), id(np.copysign), id(math.copysign)}
SMALLEST_JUMP = 1e-3
"""As a share of the largest value."""
HALVINGS, MOST_SWITCHES = 30, 16

CAUSE = "a callback of `{}` jumps at a place that depends on a differentiated value"
WAY_OUT = "integrate up to the jump and on from it in separate calls, or smooth it, as with `tanh`."


class Listener(Forward):
    """Notes the outcome of each test of an active value."""

    outcomes: list[bytes]

    def by_rule(self, rule: Rule, f: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        result = super().by_rule(rule, f, args, kwargs)
        if id(f) in SWITCHES and self.store.reaches(args):
            self.outcomes.append(np.asarray(result).tobytes())
        elif id(f) in STEPS and self.store.reaches(deciding := args[f is not np.heaviside]):
            self.outcomes.append(np.signbit(deciding).tobytes())
        return result


def has_moving_jump(
    callback: Callback, places: Callable[[], Any], inputs_at: Callable[[Any], list[Any]]
) -> bool:
    """Between each two neighbouring places where the tests come out differently, halves its way to the switch."""
    if callback.applied is not None and callback.applied.isdisjoint(SWITCHES | STEPS):
        return False
    settings = dataclasses.replace(callback.machinery.settings, analyses=False)
    still = Direction(callback, np.zeros(callback.size))

    def look(place: Any) -> tuple[Any, list[bytes], np.ndarray]:
        listener, inputs = Listener(settings, None), inputs_at(place)
        listener.outcomes = []
        callback.seed(listener, [still])
        if (state := callback.state_in(inputs)) is not None:
            listener.put(state, 0)
        return place, listener.outcomes, callback.call(listener, inputs)

    with np.errstate(all="ignore"):
        seen = [look(place) for place in places()]
        smallest = SMALLEST_JUMP * np.max(np.abs(np.nan_to_num([value for _, _, value in seen], posinf=0)), 0)
        switches = ((low, high) for low, high in itertools.pairwise(seen) if low[1] != high[1])
        for low, high in itertools.islice(switches, MOST_SWITCHES):
            for _ in range(HALVINGS):
                if not np.any(np.abs(high[2] - low[2]) > smallest):
                    break
                middle = look((low[0] + high[0]) / 2)
                low, high = (middle, high) if middle[1] == low[1] else (low, middle)
            else:
                return True
    return False
