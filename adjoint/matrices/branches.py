"""The pattern of the branches that a call does not take: f runs again, unseen, with each test's outcome forced."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from adjoint.dynamic.calls import describe
from adjoint.dynamic.python_calls import NUMERICAL
from adjoint.dynamic.ties.hearing import place
from adjoint.dynamic.ties.replay import Replay
from adjoint.errors import Refusal
from adjoint.frontend.callees import Callee, Kwargs, is_ours
from adjoint.matrices.dependence import Dependence, pattern_of
from adjoint.matrices.found import unseen
from adjoint.matrices.linear import Linearisation
from adjoint.ops.registry import Rule, record_of
from adjoint.runtime.modules import defining_module
from adjoint.runtime.ties import Abandoned

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Forced = dict[Hashable, tuple[bool, int]]
"""By a test's place: its outcome, and for how many visits. After those it is free again, so that a loop can end."""
SPARE_VISITS, SPARE_STEPS = 16, 200_000


class Steered(Dependence):
    """Notes the program's tests of differentiated values, and forces some."""

    def __init__(self, at: Linearisation, forced: Forced) -> None:
        super().__init__(at)
        self.forced = forced
        self.visits: Counter[Hashable] = Counter()
        self.lacking: dict[tuple[Hashable, bool], None] = {}
        """The outcomes that some visit of a test, or some element of a mask, did not have."""

    def by_rule(self, rule: Rule, f: Callee, args: Sequence[object], kwargs: Kwargs) -> Any:
        result = super().by_rule(rule, f, args, kwargs)
        is_test = type(result) in (bool, np.bool_) or (type(result) is np.ndarray and result.dtype == bool)
        if not (is_test and record_of(f).tie and self.is_in_program and self.store.reaches(*args)):
            return result
        self.visits[site := place()] += 1
        for outcome in (False, True):
            if np.any(result != outcome):
                self.lacking[site, outcome] = None
        outcome, visits = self.forced.get(site, (False, 0))
        if self.visits[site] > visits:
            return result
        return np.full_like(result, outcome) if isinstance(result, np.ndarray) else type(result)(outcome)

    @property
    def is_in_program(self) -> bool:
        """The tests in a rule or a numerical library choose how to compute, and not what."""
        f = self.callees[-1][0] if self.callees else None
        return (
            f is not None
            and not is_ours(f.__code__)
            and defining_module(f).partition(".")[0] not in NUMERICAL
        )


def pattern_of_all_branches(at: Linearisation, replay: Replay) -> csr_array:
    """Each test gets each outcome once, under those that first led to it. `replay` is to note what f changes."""
    pattern = pattern_of(at, first := Steered(at, {}))
    runs, tried, unsafe = [first], set(), list[Refusal]()

    def refuse(f: Callee) -> None:
        cause = (
            f"a branch that this call does not take calls {describe(f)}, whose effects could not be undone"
        )
        unsafe.append(
            steered.refusal(cause, 'use `sparsity="auto"`, which runs only the branches that are taken.')
        )
        raise Abandoned

    replay.on_new_call = refuse
    while runs:
        run = runs.pop()
        for site, outcome in [key for key in run.lacking if key not in tried and key[0] not in run.forced]:
            tried.add((site, outcome))
            forced = run.forced | {site: (outcome, 2 * run.visits[site] + SPARE_VISITS)}
            steered = Steered(at, forced)
            steered.most_steps = 20 * first.steps + SPARE_STEPS
            try:
                with unseen(replay):
                    found = pattern_of(at, steered)
                pattern = pattern + found if found.shape == pattern.shape else pattern
            except (Exception, Abandoned, SystemExit):  # a branch that gives no result has no Jacobian
                if steered.sets.is_too_dense:
                    raise
                if unsafe:
                    raise unsafe[0] from None
            if site in steered.visits:
                runs.append(steered)
    return pattern
