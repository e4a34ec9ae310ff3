"""The pattern of the paths that a call does not take. f runs again, unseen: with tests forced, then at other points."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from adjoint.driver import arguments
from adjoint.dynamic.calls import describe
from adjoint.dynamic.ties.replay import Replay
from adjoint.errors import Refusal
from adjoint.frontend.callees import Callee
from adjoint.matrices.dependence import pattern_of
from adjoint.matrices.found import unseen
from adjoint.matrices.linear import Linearisation
from adjoint.matrices.sparsity import scipy_sparse
from adjoint.matrices.steering import Forced, Steered
from adjoint.runtime.ties import Abandoned
from adjoint.ties.question import Point, flat, numbers_in, refilled

if TYPE_CHECKING:
    from scipy.sparse import csr_array

SPARE_VISITS, SPARE_STEPS = 16, 200_000
EFFORT, MOST_RUNS, FEWEST_COMBINATIONS, FEWEST_POINTS = 20_000, 64, 16, 2
"""A search ends when runs of so many steps in all have added nothing. A long run tries many elements at once."""
MOST_GAINS, MOST_FILLED = 64, 10**7
USE_AUTO = 'use `sparsity="auto"`, which finds the pattern of each call.'


class Search:
    """`replay` is to note what f changes."""

    def __init__(self, at: Linearisation, replay: Replay) -> None:
        self.at, self.replay, self.rng = at, replay, np.random.default_rng(0)
        self.start = [flat([x]) for x in numbers_in(at.chosen)]  # f may write to them
        self.first = Steered(at, {})
        self.pattern = pattern_of(at, self.first)
        self.decides = self.first.decides
        self.visits: dict[Hashable, int] = {}
        """For how many visits to force each test."""
        self.barred: Forced = {}
        """The tests that guard a `raise`, with the outcome that passes."""
        self.runs = min(EFFORT // (self.first.steps + at.inputs.size + 1), MOST_RUNS)

    def run(self, at: Linearisation, forced: Forced) -> tuple[Steered, csr_array | None]:
        """A path that gives no result, or one of another size, has no pattern."""
        steered, unsafe = Steered(at, forced), list[Refusal]()
        steered.most_steps = 20 * self.first.steps + SPARE_STEPS

        def refuse(f: Callee) -> None:
            cause = f"a branch that this call does not take calls {describe(f)}, whose effects could not be undone"
            unsafe.append(steered.refusal(cause, USE_AUTO))
            raise Abandoned

        self.replay.on_new_call = refuse
        try:
            with unseen(self.replay):
                found = pattern_of(at, steered)
        except (Exception, Abandoned, SystemExit):
            if steered.sets.is_too_dense:
                raise
            if unsafe:
                raise unsafe[0] from None
            return steered, None
        self.decides |= steered.decides
        return steered, found if found.shape == self.pattern.shape else self.pattern

    def add(self, found: csr_array | None) -> np.ndarray:
        """Gives the rows that have gained entries."""
        before = self.pattern
        self.pattern = before if found is None else before + found
        return np.flatnonzero(np.diff(self.pattern.indptr) != np.diff(before.indptr))

    def force_each_outcome(self) -> None:
        """Once, under the outcomes that first led to its test."""
        runs, tried = [self.first], set()
        while runs:
            run = runs.pop()
            for site, outcome in [
                key for key in run.lacking if key not in tried and key[0] not in run.forced
            ]:
                tried.add((site, outcome))
                self.visits[site] = visits = 2 * run.visits[site] + SPARE_VISITS
                steered, found = self.run(self.at, run.forced | {site: (outcome, visits)})
                self.add(found)
                if found is None and not steered.has_failed_call and steered.steps <= steered.most_steps:
                    self.barred[site] = not outcome, visits
                if site in steered.visits:
                    runs.append(steered)

    def force_combinations(self) -> None:
        """All of them if they are few."""
        sites = [site for site in self.visits if site not in self.barred]
        count, patience = len(sites), max(self.runs, FEWEST_COMBINATIONS)
        drawn = (self.rng.integers(0, 2, count) for _ in itertools.count())
        every = itertools.product((0, 1), repeat=count)
        plans: Iterable[Iterable[int]]
        plans = every if 2**count <= patience else itertools.chain([[0] * count, [1] * count], drawn)
        quiet = 0
        for outcomes in plans if count > 1 else ():
            forced = {site: (bool(k), self.visits[site]) for site, k in zip(sites, outcomes)}
            quiet = 0 if self.add(self.run(self.at, self.barred | forced)[1]).size else quiet + 1
            if quiet >= patience:
                return

    def try_other_points(self) -> None:
        """A row that gains an entry now follows an index, or tests that differ by element. It may have any entry."""
        quiet, gains, (_, width) = 0, 0, self.pattern.shape
        for k in itertools.count():
            if not self.decides or quiet >= max(self.runs, FEWEST_POINTS):
                return
            rows = self.add(self.run(self.elsewhere(is_wide=k % 2 == 1), self.barred)[1])
            quiet, gains = (0, gains + 1) if rows.size else (quiet + 1, gains)
            if rows.size and (gains > MOST_GAINS or self.pattern.nnz + rows.size * width > MOST_FILLED):
                cause = (
                    "f has no one sparse pattern: the values of its arguments choose which elements it reads"
                )
                raise Refusal(cause, USE_AUTO, [arguments.position_of(self.at.jacobian.function)])
            entries = np.repeat(rows, width), np.tile(np.arange(width), rows.size)
            self.add(scipy_sparse().csr_array((np.ones(len(entries[0]), bool), entries), self.pattern.shape))

    def elsewhere(self, is_wide: bool) -> Linearisation:
        """Each array is drawn from the range of its own elements, or from a wider one around zero."""

        def drawn(x: np.ndarray) -> np.ndarray:
            finite = x[np.isfinite(x)]
            if not is_wide and finite.size and finite.min() < finite.max():
                return self.rng.uniform(finite.min(), finite.max(), x.size)
            size = (np.abs(finite).max(initial=0) or 1) * 10 ** self.rng.uniform(-0.5, 1)
            return size * self.rng.uniform(-is_wide, 1, x.size)

        at = self.at
        args, kwargs = list(at.args), dict(at.kwargs)
        moved = refilled(at.per_argument(at.chosen), flat([*map(drawn, self.start)]))
        for target, x in zip(at.targets, moved):
            holder: Any = kwargs if isinstance(target, str) else args
            holder[target] = x
        return Linearisation(at.jacobian, None, Point(at.f, tuple(args), kwargs, at.targets), None)


def pattern_of_all_branches(at: Linearisation, replay: Replay) -> csr_array:
    search = Search(at, replay)
    search.force_each_outcome()
    search.force_combinations()
    search.try_other_points()
    return search.pattern
