"""After a tie: the plain derivative if it is right or f has a kink, else the limit from both sides, else a refusal."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from adjoint.dynamic.debugging import DEBUGGING, setting
from adjoint.dynamic.ties.limits import Limit, TooLarge
from adjoint.dynamic.ties.replay import Replay
from adjoint.errors import Position, Refusal
from adjoint.runtime.ties import Tie
from adjoint.ties.comparing import (
    Mask,
    agree,
    are_spoilt,
    are_unreadable,
    bear_out,
    depends_on_direction,
    grow,
    jumps,
    kinked,
    lies_outside,
    needs_a_longer_step,
    refutations,
    refute,
    tends_to,
    ties_stay,
)
from adjoint.ties.neighbours import ADJACENT, FAR, NEAR, Neighbours, Reading
from adjoint.ties.question import Answer, Question, Vector, entries_of, refilled
from adjoint.ties.repeats import Repeats, check_completion
from adjoint.ties.searches import check_searches
from adjoint.ties.watch import Watch

ORDERS = 1, 2, 4, 6
HASTE = 300
"""Series get this many times less room if there is an answer without them, since a long wait would be for little."""
NO_LIMIT = "the derivative along this call's path is not f's, and its limit could not be found"
MOVE_OFF = "start a little away from this point, or give the function a rule with `custom_jvp`."
IMPLICIT = "pass the solution through `adjoint.implicit`, or start the iteration further from it."
KINDS = Tie.EARLY, Tie.NEAR, Tie.EQUAL, Tie.REPEATED, Tie.KINK
"""The likeliest cause of a refusal first."""


def settled(question: Question, watch: Watch, answer: Answer) -> Answer:
    """What to give for a run that has met a tie, or has made a NaN."""
    if not watch.tally.is_nested:
        return answer._replace(derivative=_settled(question, watch, answer, None))
    # The value is made of derivatives too, so it is no evidence of a jump, and may need mending itself.
    whole = dataclasses.replace(question, ask=lambda *args: Answer(None, question.ask(*args)))
    is_value = entries_of(answer, (True, question.gives_values, True))
    found: Answer = _settled(whole, watch, Answer(None, answer), is_value)
    return found


def _settled(question: Question, watch: Watch, answer: Answer, is_value: Mask | None) -> Any:
    near = Neighbours(question, watch.replay or Replay(), answer, watch.tally)
    with setting(DEBUGGING, False):
        return BySeries(near).settled(answer, is_value)


class Settling:
    """Exported modules carry this class and all that it uses, so it must not reach the compiler."""

    def __init__(self, near: Neighbours) -> None:
        self.near, self.plain = near, near.plain
        self.moved: list[Position] = []
        self.has_fallback = False
        self.refuted = np.zeros(len(near.plain.derivative), bool)
        """The entries in which the neighbours agree on something other than the plain derivative."""
        self.kinked = np.zeros(len(near.plain.derivative), bool)
        """The entries in which f has a true kink, so that they get the mean of its sides."""

    def settled(self, answer: Answer, is_value: Mask | None = None) -> Any:
        """`is_value` says which entries are values of a function that takes derivatives itself."""
        near, plain, replay = self.near, self.plain, self.near.replay
        if not plain.derivative.size or (plain.value.size and not np.isfinite(plain.value).any()):
            return answer.derivative
        with replay.unseen():
            try:
                found = self.derivative()
                if is_value is not None:
                    found = self.with_own_values(found, is_value)
                if Tie.SEARCH in near.kinds:
                    check_searches(near)
            finally:
                if replay.has_hidden_state:
                    near.read(0.0)
        is_same = np.array_equal(found, plain.derivative, equal_nan=True)
        return answer.derivative if is_same else refilled(answer.derivative, found)

    def with_own_values(self, found: Vector, is_value: Mask) -> Vector:
        """A value may change only because a derivative inside it has. Where f itself jumps, it keeps its own."""
        near, plain = self.near, self.plain.derivative
        changed = is_value & np.isfinite(plain) & ~agree(near, found, plain, 0.5)
        for step, zero in [(step, zero) for step in (NEAR, FAR) for zero in near.zeros()]:
            if not changed.any():
                break
            mean, margin = near.mean(step, zero), 0.1 * np.abs(found - plain)
            if (is_shown := changed & (np.abs(mean - found) < margin)).any():
                frozen = near.with_frozen_derivatives(step, zero)
                if (has_jump := is_shown & ~agree(near, frozen, plain, 0.42)).any():
                    closer = near.with_frozen_derivatives(step / 4, zero)
                    has_jump &= np.abs(closer - frozen) < 0.1 * np.abs(frozen - plain)
                if (has_jump & (np.abs(frozen - mean) > 1e-3 * margin)).any():
                    raise self.refusal("f's value jumps here, and a derivative inside it needs a limit too")
                found, changed = np.where(has_jump, plain, found), changed & ~is_shown
        return found

    def derivative(self) -> Vector:
        near, claim, tally = self.near, self.plain.derivative, self.plain.tally
        is_bad = ~np.isfinite(claim)
        if is_bad.any():
            near.is_exact = True
            if (exact := near.at(0.0)) is None:
                return claim
            claim, tally = np.where(is_bad, exact.derivative, claim), exact.tally
            near.plain = self.plain._replace(derivative=claim)
            if Tie.ARBITRARY in tally.kinds():
                check_completion(near, claim)
                if tally.kinds() == {Tie.ARBITRARY}:
                    return claim
        if Tie.REPEATED in tally.kinds():
            found = Repeats(near, self.by_series, self.meet).derivative(claim)
            if tally.kinds() <= {Tie.REPEATED, Tie.ARBITRARY} or not np.array_equal(found, claim):
                return found
        if np.isfinite(claim).all() and (tally.kinds() <= {Tie.SEARCH} or ties_stay(near, tally)):
            return claim
        is_alone = not any(near.at(step) for step in (NEAR, -NEAR, FAR, -FAR))
        if is_alone and near.refusal:
            raise near.refusal  # only a shortcut for this very point can be followed
        if self.is_wrong(claim):
            return self.limit(claim)
        close = near.at(NEAR) or near.at(-NEAR)
        if close is None or not np.allclose(close.value, self.plain.value, near.eps**0.2, 0, equal_nan=True):
            self.check_repeatable()
        if tally.count(Tie.EQUAL) and are_unreadable(near, claim):
            return self.unwitnessed(claim)
        return np.where(is_bad & grow(near), self.plain.derivative, claim) if is_bad.any() else claim

    def is_wrong(self, claim: Vector) -> bool:
        """Where f has a kink its convention stands, unless another tie has lost a part of f, as a cache does."""
        near = self.near
        for entries, step, zero in refutations(near, claim):
            self.kinked = kinked(near)
            self.refuted = entries = entries if self.may_be_cached() else entries & ~self.kinked
            if entries.any() and not depends_on_direction(near, entries, step, zero):
                return True
            if zero == 1 and entries.any():  # at a tiny step it may be rounding that depends on the direction
                return False
        if not self.may_be_cached() or tends_to(near, claim, NEAR, 1.0).all():
            return False
        self.kinked, self.refuted = kinked(near), lies_outside(near, claim)
        return bool(self.refuted.any()) and not depends_on_direction(near, self.refuted, NEAR, 1.0)

    def limit(self, claim: Vector) -> Vector:
        """Cheapest first. Whatever is found is checked against the neighbours before it is believed."""
        near = self.near
        if (found := self.from_within_rounding(claim)) is not None:
            return self.checked(claim, found)
        self.check_repeatable()
        if jumps(near):
            return claim
        # A cache that compares with a tolerance is missed once a neighbour has filled it.
        again = near.read(0.0, rewinds=False) if near.replay.has_state and near.read(FAR) else None
        found = self.if_smooth(claim, again, again)
        self.has_fallback = self.holds_at_edge(claim)
        return self.last_resort(claim) if found is None else found

    def from_within_rounding(self, claim: Vector) -> Vector | None:
        """From points that are past every exact test, and yet too close for a smooth function to tell apart."""
        near = self.near
        for zero in reversed(near.zeros()):
            found = self.if_smooth(claim, near.at(ADJACENT, zero), near.at(-ADJACENT, zero))
            if found is not None:
                return found
        return None

    def checked(self, claim: Vector, found: Vector) -> Vector:
        """Rounding in a 0 / 0, as where `1 - cos(x)` is 0, can mislead every neighbour alike. Series show that."""
        near = self.near
        again = near.read(0.0, rewinds=False) if self.may_be_cached() else None
        if again and agree(near, found, again.derivative, 0.5).all():
            return found  # it is that of the point itself, once the cache holds another
        exact = self.unwitnessed(found, is_past_ties=True)
        if exact is found or not self.has_fallback or bear_out(near, exact):
            return exact
        if agree(near, exact, claim, 0.5)[self.refuted].all():
            return found  # the series have kept to the path of the tie
        raise self.refusal(NO_LIMIT)

    def is_at_edge(self) -> bool:
        """Of f's domain."""
        return not (self.near.at(NEAR) and self.near.at(-NEAR)) and self.near.refusal is None

    def holds_at_edge(self, claim: Vector) -> bool:
        """Whether f's domain ends here, and the claim is f's slope inside a tolerance, as for a dry cell."""
        near = self.near
        if not self.is_at_edge() or Tie.NEAR not in self.plain.tally.kinds():
            return False
        inside = near.sides(ADJACENT, near.zeros()[-1])
        return any(agree(near, claim, side, 0.3)[self.refuted].all() for side in inside)

    def may_be_cached(self) -> bool:
        """Whether f changes something that outlasts a call, and has found two values equal."""
        return self.plain.tally.count(Tie.EQUAL, Tie.NEAR) > 0 and self.near.replay.leaves_traces

    def last_resort(self, claim: Vector) -> Vector:
        if grow(self.near)[~np.isfinite(self.plain.derivative)].any():
            return self.plain.derivative
        if self.has_fallback:
            return claim
        raise self.near.refusal or self.refusal(NO_LIMIT)

    def unwitnessed(self, claim: Vector, is_past_ties: bool = False) -> Vector:
        """The limit where no neighbour can bear it out, if two orders of series agree on it from both sides."""
        near, before = self.near, None
        is_in_doubt = is_past_ties and needs_a_longer_step(near, claim)
        self.has_fallback, self.kinked = not (is_in_doubt or are_spoilt(near, claim)), kinked(near)
        for order in ORDERS[1:]:
            up = self.by_series(order, 1.0)[0]
            if up is None and is_in_doubt:
                raise self.refusal(NO_LIMIT)
            if up is None or (agree(near, claim, up.derivative, 0.55) | self.kinked).all():
                break
            if up.tally and is_past_ties:  # which the series are not
                break
            if (down := self.by_series(order, -1.0)[0]) is None:
                break
            mean = (up.derivative + down.derivative) / 2
            is_smooth = (agree(near, up.derivative, down.derivative, 0.55) | self.kinked).all()
            is_smooth &= np.allclose([up.value, down.value], self.plain.value, near.eps**0.55, 0)
            if is_smooth and before is not None and agree(near, before, mean, 0.55).all():
                return mean
            before = mean
        return claim

    def by_series(self, order: int, side: float, closes_gaps: bool = False) -> tuple[Reading | None, float]:
        """The limit from one side, if it can be had, and how far the closing of gaps has moved the point."""
        return None, 0.0

    def if_smooth(
        self, claim: Vector, up: Reading | None, down: Reading | None, is_exact: bool = False
    ) -> Vector | None:
        if up is None or down is None or not self.meet(up, down):
            return None
        mean = (up.derivative + down.derivative) / 2
        found = np.where(agree(self.near, claim, mean, 0.6), claim, mean)
        if self.is_at_edge():  # where a power of the step may be fractional
            found = np.where(np.isnan(found) & ~self.refuted, claim, found)
        is_lost = ~np.isfinite(found) & np.isfinite(claim)
        if self.kinked.any():
            is_lost |= lies_outside(self.near, found)
        if is_lost.any():
            return None
        return found if not refute(self.near, found) or (is_exact and bear_out(self.near, found)) else None

    def meet(self, up: Reading, down: Reading) -> bool:
        """Whether the two sides have one value, which is f's, and one derivative."""
        near, value = self.near, self.plain.value
        close = near.at(NEAR) or near.at(-NEAR) or near.plain
        size = np.abs(value) + np.abs(close.value - up.value) / near.near_step
        has_jump = np.abs(up.value - down.value) > near.eps**0.6 * size
        has_jump |= np.abs(up.value - value) > near.eps**0.3 * size
        scale = np.abs(up.derivative) + np.abs(close.derivative - up.derivative) / near.near_step
        differ = np.abs(up.derivative - down.derivative) > near.eps**0.55 * scale
        differ &= ~self.kinked
        return not has_jump.any() and not (differ & ~agree(near, up.derivative, down.derivative, 0.55)).any()

    def check_repeatable(self) -> None:
        near, plain = self.near, self.plain
        again = near.at(0.0) if near.replay.has_state else plain
        if again is not None:
            is_same = agree(near, again.derivative, plain.derivative, 0.5) | ~np.isfinite(plain.derivative)
            if is_same.all() and np.allclose(again.value, plain.value, near.eps**0.5, 0, equal_nan=True):
                return
        raise self.refusal(
            "the derivative here cannot be checked, since f gives another result when it is run again"
        )

    def refusal(self, cause: str) -> Refusal:
        near = self.near
        near.read(0.0)  # which finds where the ties are
        kind = next((kind for kind in KINDS if kind in self.plain.tally.kinds()), Tie.KINK)
        way_out = f"if this is a cache, empty it before the call. Otherwise {MOVE_OFF}"
        way_out = IMPLICIT if kind is Tie.EARLY else way_out if self.may_be_cached() else MOVE_OFF
        chain = near.places.get(kind) or self.moved or [near.question.position(near.question.point)]
        return Refusal(f"{kind.value}, and {cause}", way_out, chain)


class BySeries(Settling):
    def last_resort(self, claim: Vector) -> Vector:
        near = self.near
        sides = [side for side in (1.0, -1.0) if np.isfinite(near.derivative(side * NEAR)).any()] or [1.0]
        for order in ORDERS:
            ends = [self.by_series(order, side)[0] for side in sides]
            up, down = ends[0], ends[-1]
            # The first order has no room for a pole, so it cannot outweigh the neighbours.
            if (found := self.if_smooth(claim, up, down, is_exact=order > 1)) is not None:
                return found
            if up is None or down is None:
                if self.has_fallback:
                    break
                continue
            is_pole = np.isinf(up.derivative) | np.isinf(down.derivative)
            if is_pole.any() and grow(near)[is_pole].all():
                return self.plain.derivative
            if not refute(near, up.derivative) and not self.meet(up, down):
                return claim  # f has a jump or a kink, at a tolerance
        return super().last_resort(claim)

    def by_series(self, order: int, side: float, closes_gaps: bool = False) -> tuple[Reading | None, float]:
        near, question = self.near, self.near.question
        was_exact, near.is_exact = near.is_exact, True
        limit = Limit(settings := question.for_probes(True), order, side)
        limit.closes_gaps = closes_gaps
        limit.room //= HASTE if self.has_fallback else 1
        try:
            with near.probing(0.0) as tally:
                answer = near.attempt(lambda: question.ask(settings, limit, question.point))
        except TooLarge:
            if self.has_fallback:
                return None, 0.0
            raise self.refusal("f is too large for the limit of its derivative to be found") from None
        near.is_exact, self.moved = was_exact, self.moved or limit.moved
        return answer and near.reading(answer, tally, limit.constant_term), limit.distance
