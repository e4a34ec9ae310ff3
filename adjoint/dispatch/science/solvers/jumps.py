"""Looks for a jump in a callback at a place that moves with the differentiated values, as `t < lag` makes one.

The derivative of an integral has a term for each such jump, which the callback's own derivative knows nothing of.
A kink is a jump of that derivative, so it stops a second derivative, and it is where a first is best split.
"""

from __future__ import annotations

import builtins
import dataclasses
import itertools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from adjoint.dispatch.calls import INSTANCE_HANDLERS
from adjoint.dispatch.forward import Forward
from adjoint.dispatch.science.solvers.callbacks import Callback, Direction
from adjoint.rules.registry import Rule, available
from adjoint.runtime.language import sorted_order
from adjoint.runtime.products import divide
from adjoint.runtime.special import real_sign

Outcome = Callable[..., Any]


def _by_name(*entries: tuple[str, Outcome]) -> dict[int, Outcome]:
    return {
        id(f): outcome
        for names, outcome in entries
        for module in (builtins, operator, np, np.linalg, math)
        for f in available(module, names)
    }


# Each tells, from a call's result and arguments, on which smooth piece of the function it is.
STEPS = _by_name(
    ("lt le gt ge less less_equal greater greater_equal sign signbit int", lambda ans, *_: ans),
    (
        "floor ceil trunc rint round floordiv floor_divide searchsorted digitize argmax argmin",
        lambda ans, *_: ans,
    ),
    ("heaviside arctan2 atan2", lambda ans, x, *_: np.signbit(x)),
    ("angle", lambda ans, z, *_: np.signbit(np.imag(z))),
    ("copysign", lambda ans, x, y, *_: np.signbit(y)),
    ("mod remainder fmod divmod", lambda ans, x, y, *_: np.floor_divide(x, y)),
)
STEPS[id(real_sign)] = lambda ans, *_: ans
SIGNS = STEPS | _by_name(
    ("abs absolute fabs norm", lambda ans, x, *_: np.signbit(np.real(x))),
    ("hypot", lambda ans, *sides: np.signbit(np.broadcast_arrays(*sides))),
)
"""For a callback that divides: `v / abs(v)` is a step too."""
DIVISIONS = {id(f) for f in (operator.truediv, np.divide, np.reciprocal, divide)}
KINKS = SIGNS | _by_name(
    ("copysign", lambda ans, x, y, *_: np.signbit(x) ^ np.signbit(y)),
    ("maximum minimum fmax fmin clip", lambda ans, x, *_: np.sign(ans - np.asarray(x))),
    ("max min amax amin nanmax nanmin", lambda ans, x, *_: np.isin(x, ans)),
    ("sort argsort partition median", lambda ans, x, *_: np.argsort(x, None)),
    ("interp", lambda ans, x, knots=(), *_: np.searchsorted(knots, x)),
)
KINKS[id(sorted_order)] = lambda ans, *_: ans  # `sorted`, once it is compiled
ROOTS = _by_name(
    ("sqrt std arcsin arccos arccosh asin acos acosh", lambda *_: True),
    ("pow power float_power", lambda x, y, *_: np.any(np.real(y) % 1)),
)
"""Whether a call has a kink where its argument touches the end of the domain, as in `sqrt(x**2)`.

No test shows that. But the argument turns back there, so the slope of the result changes sign.
"""
SMALLEST_JUMP = 1e-3
"""As a share of the largest value."""
HALVINGS, MOST_SWITCHES = 30, 16

JUMP = "a callback of `{}` jumps at a place that depends on a differentiated value"
KINK = "a higher derivative is taken through `{}`, whose callback has a kink that moves with a differentiated value"
WAY_OUT = "integrate up to that place and on from it in separate calls, or smooth it, as with `tanh`."


def is_derivative(callback: Callback) -> bool:
    return isinstance(callback.function, tuple(INSTANCE_HANDLERS))


def refusal(callback: Callback, solver: str) -> tuple[str, str]:
    return (KINK if is_derivative(callback) else JUMP).format(solver), WAY_OUT


class Listener(Forward):
    """Notes the outcome of each test of an active value."""

    def __init__(self, callback: Callback, heard: dict[int, Outcome]) -> None:
        super().__init__(dataclasses.replace(callback.machinery.settings, analyses=False), None)
        self.heard, self.spells_out_tests = heard, heard is KINKS
        self.hears_roots = is_derivative(callback)
        self.outcomes: list[bytes] = []

    def by_rule(self, rule: Rule, f: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        result = super().by_rule(rule, f, args, kwargs)
        deciding = args[1:] if f in (np.copysign, math.copysign) and self.heard is not KINKS else args
        if id(f) in self.heard and self.store.reaches(deciding):
            self.outcomes.append(np.asarray(self.heard[id(f)](result, *args)).tobytes())
        elif self.hears_roots and id(f) in ROOTS and ROOTS[id(f)](*args):
            self.outcomes.append(np.asarray(np.real(self.tangent(result)) < 0).tobytes())
        return result


def _generic(shape: Any) -> np.ndarray:
    """A direction in which nothing cancels by design."""
    return np.random.default_rng(0).uniform(1, 2, shape)


class Sight(NamedTuple):
    place: Any
    outcomes: list[bytes]
    value: np.ndarray


class Search:
    """Finds where a callback's tests change their outcome, by halving the gaps between some places."""

    def __init__(
        self, callback: Callback, heard: dict[int, Outcome], places: Callable[[], Any], inputs_at: Any
    ) -> None:
        self.callback, self.heard, self.inputs_at = callback, heard, inputs_at
        self.seen: list[Sight] = []
        if callback.applied is None or not callback.applied.isdisjoint(heard):
            self.direction = Direction(callback, _generic(callback.size))
            self.seen = [self.look(place) for place in places()]

    def look(self, place: Any) -> Sight:
        listener, inputs = Listener(self.callback, self.heard), self.inputs_at(place)
        self.callback.seed(listener, [self.direction])
        if (state := self.callback.state_in(inputs)) is not None:
            listener.put(state, _generic(np.shape(state)))
        with np.errstate(all="ignore"):
            return Sight(place, listener.outcomes, self.callback.call(listener, inputs))

    def switches(self, halvings: int, matters: Callable[[Sight, Sight], Any]) -> Iterator[Any]:
        """A gap is followed only while it `matters`."""
        gaps, left = [(*pair, 0) for pair in itertools.pairwise(self.seen)][::-1], MOST_SWITCHES * halvings
        while gaps and left:
            low, high, depth = gaps.pop()
            if low.outcomes == high.outcomes or not matters(low, high):
                continue
            if depth == halvings:
                yield high.place
            else:
                middle, left = self.look((low.place + high.place) / 2), left - 1
                gaps += [(middle, high, depth + 1), (low, middle, depth + 1)]


def has_moving_jump(
    callback: Callback, places: Callable[[], Any], inputs_at: Callable[[Any], list[Any]]
) -> bool:
    may_divide = callback.applied is None or not callback.applied.isdisjoint(DIVISIONS)
    heard = KINKS if is_derivative(callback) else SIGNS if may_divide else STEPS
    search = Search(callback, heard, places, inputs_at)
    if not search.seen:
        return False
    with np.errstate(all="ignore"):
        largest = np.max(np.abs(np.nan_to_num([sight.value for sight in search.seen], posinf=0)), 0)
        jumps = search.switches(
            HALVINGS, lambda low, high: np.any(np.abs(high.value - low.value) > SMALLEST_JUMP * largest)
        )
        return next(jumps, None) is not None


def kinks(callback: Callback, places: Callable[[], Any]) -> list[float]:
    """Of an integrand, in the order of the places."""
    search = Search(callback, KINKS, places, lambda x: [np.float64(x)])
    return list(search.switches(HALVINGS + 10, lambda low, high: True))
