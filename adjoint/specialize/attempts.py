"""Tries one way after another to hold a function's containers: as boxes, in pools, or with short loops unrolled."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import TypeVar

from adjoint.errors import NotStatic
from adjoint.specialize.core.externals import Externals
from adjoint.specialize.core.plans import Plan, Replan, Wish
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.evaluator import Evaluator

T = TypeVar("T")
FEW_OBJECTS = 6
"""So few are better as variables of their own than in a pool."""


def first_success(
    externals: Externals, peels: bool, run: Callable[[Specialiser], T]
) -> tuple[Specialiser, T]:
    """`run` may raise `Replan` or `NotStatic`. It starts from nothing each time."""
    tried: list[Specialiser] = []

    def attempt(plan: Plan, prefers_unrolling: bool = False) -> tuple[Specialiser, T]:
        if tried:
            externals.reset()
        tried.append(s := Evaluator(externals, peels, prefers_unrolling))
        s.plan = plan
        return s, run(s)

    wishes: frozenset[Wish] = frozenset()
    while True:
        try:
            return attempt(Plan(wishes, may_grow=True))
        except Replan as more:
            is_few = not wishes and 0 < tried[0].could_unroll <= FEW_OBJECTS
            wishes |= more.wishes
        except NotStatic as error:
            failure = error
            break
        if is_few:
            with contextlib.suppress(NotStatic, Replan):
                return attempt(Plan(may_grow=True), prefers_unrolling=True)
    if wishes:  # what made a wish may have had a way round it
        with contextlib.suppress(NotStatic):
            return attempt(Plan())
    if not tried[-1].could_unroll or tried[-1].budget.is_overrun:
        raise failure
    return attempt(Plan(), prefers_unrolling=True)
