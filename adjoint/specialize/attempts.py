"""Tries one way after another: with more and more assumed, and containers as boxes, in pools, or unrolled."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from adjoint.analysis.profile import MOST_EXITS, Profile
from adjoint.errors import NotStatic
from adjoint.specialize.core.externals import Externals
from adjoint.specialize.core.plans import Form, Plan, Replan, Wish
from adjoint.specialize.core.speculation import Speculation
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.tables import as_member
from adjoint.specialize.evaluator import Evaluator

T = TypeVar("T")
FEW_OBJECTS = 6
"""So few are better as variables of their own than in a pool."""
SPARE_STEPS_FOR_ARMS, FEW_EXITS = 1_200, 3
MOST_SPECULATIVE_STEPS = 70_000
"""For all attempts together. The general translation is quick enough not to be worth a longer wait."""
MOST_BRIEF_STEPS = 10_000
LATER_PASSES = 3
"""They take about so many times as long as the attempt that succeeds."""
Speculate = Callable[[], Speculation | None]


@dataclass(frozen=True)
class Options:
    assumes_types: bool
    peels: bool
    profile: Profile | None
    """None if the caller could not handle a side exit."""
    limits_branches: bool
    """Whether to give up on a function with many branches, so that a profile is taken first."""
    is_brief: bool
    """Whether the code is for one run only, while a profile is being taken."""


def first_success(externals: Externals, options: Options, run: Callable[[Specialiser], T]) -> T:
    """`run` may raise `Replan` or `NotStatic`. It starts from nothing each time."""
    tried: list[Specialiser] = []

    def attempt(speculate: Speculate, plan: Plan, prefers_unrolling: bool = False) -> T:
        if tried:
            externals.reset()
        tried.append(s := Evaluator(externals, options.peels, prefers_unrolling))
        s.plan, s.speculation, s.budget.limits_branches = plan, speculate(), options.limits_branches
        s.profile = options.profile if may_guess else None
        numbered = (cls for form, cls in plan.wishes if form is Form.NUMBERED)
        externals.numbered = dict.fromkeys(numbered, partial(as_member, s))
        if s.speculation is not None:
            spent = sum(earlier.budget.steps for earlier in tried if earlier.speculation is not None)
            s.budget.most = MOST_SPECULATIVE_STEPS - spent
        if options.is_brief:
            s.budget.most = MOST_BRIEF_STEPS - sum(earlier.budget.steps for earlier in tried)
        try:
            result = run(s)
            charge(LATER_PASSES * s.budget.steps)
            return result
        finally:
            charge(s.budget.steps)

    def charge(steps: int) -> None:
        if options.profile is not None and externals.is_active is not None and not options.is_brief:
            options.profile.allowance.steps -= steps

    may_guess = options.profile is not None and options.profile.exits <= MOST_EXITS
    try:
        return _with_some_speculation(attempt, options.profile, tried)
    except NotStatic:
        if not any(s.has_guessed for s in tried):
            raise
    may_guess = False  # a side exit cannot follow output, for one
    return _with_some_speculation(attempt, options.profile, tried)


def _with_some_speculation(attempt: Callable[..., T], profile: Profile | None, tried: list[Specialiser]) -> T:
    *earlier, last = _speculations(profile)
    for speculate in earlier:
        try:
            return _with_some_plan(partial(attempt, speculate), tried)
        except NotStatic:
            s = tried[-1]
            if s.speculation is None and (s.budget.is_overrun or not s.may_gain_by_speculating):
                raise
    return _with_some_plan(partial(attempt, last), tried)


def _speculations(profile: Profile | None) -> list[Speculate]:
    """Each assumes more than the one before."""
    if profile is None or profile.exits > MOST_EXITS:
        return [lambda: None]
    if not profile.runs:
        return [lambda: None, partial(Speculation, profile)]
    # A small arm that is kept saves compiling again, but it may be all that makes a call dynamic.
    keeping = partial(Speculation, profile, SPARE_STEPS_FOR_ARMS, may_call=profile.exits >= FEW_EXITS)
    return [keeping, partial(Speculation, profile, may_call=True)]


def _with_some_plan(attempt: Callable[..., T], tried: list[Specialiser]) -> T:
    wishes: frozenset[Wish] = frozenset()
    while True:
        try:
            return attempt(Plan(wishes, may_grow=True))
        except Replan as more:
            is_few = not wishes and 0 < tried[-1].could_unroll <= FEW_OBJECTS
            wishes |= more.wishes
        except NotStatic as error:
            failure = NotStatic(error.reason, error.where)  # its traceback would hold the caller's frames
            break
        if is_few:
            with contextlib.suppress(NotStatic, Replan):
                return attempt(Plan(may_grow=True), prefers_unrolling=True)
    if wishes or tried[-1].plan.is_bold:  # what made a wish may have had a way round it
        with contextlib.suppress(NotStatic):
            return attempt(Plan())
    if not tried[-1].could_unroll or tried[-1].budget.is_overrun:
        raise NotStatic(failure.reason, failure.where)
    return attempt(Plan(), prefers_unrolling=True)
