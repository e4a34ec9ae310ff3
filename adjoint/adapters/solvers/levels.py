"""Nested derivatives of one call of a solver. The innermost runs the solver out of sight, and serves them all."""

from __future__ import annotations

import contextlib
import dataclasses
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from adjoint.adapters.common import change, fail, refuse_if_used
from adjoint.adapters.solvers.callbacks import disjoint, refuse_stored_floats
from adjoint.adapters.solvers.integrands import Integrand, Point
from adjoint.adapters.solvers.rates import Augmented, Rate
from adjoint.adapters.solvers.recording import recorders
from adjoint.dynamic.calls import Calls
from adjoint.dynamic.reachable_state import ReachableState
from adjoint.errors import current_chain
from adjoint.runtime import ties
from adjoint.runtime.nesting import levels
from adjoint.runtime.products import matrix_times

Cause = tuple[str, str]
"""Of a refusal, with the way out."""


class Level(NamedTuple):
    """One derivative, and the user's function as it sees that."""

    calls: Calls
    rate: Rate

    def view(self, rate: Rate) -> Rate:
        """Another level's."""
        return Rate(rate.integrand, self.calls, self.rate.callback.leaves) if rate.inner else self.rate

    def lifted(self, rate: Rate, directions: np.ndarray, example: Point) -> Rate:
        """Another level's, with these tangents."""
        old, copies = rate.integrand, len(directions) + 1
        integrand = dataclasses.replace(
            old,
            function=Augmented(rate, directions),
            args=(),
            state=None if old.state is None else 1,
            shape=(copies * old.size,),
            width=copies * old.width,
            example=example,
        )
        return Rate(integrand, self.calls, self.rate.callback.leaves)


def reaching(calls: Calls, *values: object) -> list[Calls]:
    """The derivatives to which one of these is active, innermost first."""
    return [level for level in levels(calls) if level.store.reaches(*values)]


def levels_of(calls: Calls, integrand: Integrand, *more: object) -> list[Level]:
    found = reaching(calls, *more, integrand.args, integrand.function)
    return [Level(level, Rate(integrand, level)) for level in found]


def joined(every: Sequence[Level]) -> Level:
    """With the parameters of them all."""
    (calls, rate), *outer = every
    if not outer:
        return every[0]
    leaves = disjoint(calls.store, [x for level in every for x in level.rate.callback.leaves])
    return Level(calls, Rate(rate.integrand, calls, leaves))


def expanded(
    calls: Calls, rows: np.ndarray, parameters: np.ndarray, factors: np.ndarray | float = 1.0
) -> Any:
    """The first row, with the derivative that the others give: one for each parameter, times a factor."""
    value, matrix = (calls.run(operator.getitem, rows, index) for index in (0, slice(1, None)))
    steps = calls.apply(np.divide, change(calls, parameters), factors)
    return calls.apply(np.add, value, calls.apply(matrix_times, steps, matrix))


class Surroundings(ReachableState):
    """All that a solver's callbacks can get at, as it is before the solver runs."""

    def __init__(self, calls: Calls, *roots: object) -> None:
        for level in levels(calls.outer):
            level.store.recall(copies=True)  # a callback may write to an array that a pullback has borrowed
        super().__init__(*roots)
        self.stored: list[Any] = []

    def solve(self, solver: Callable[..., Any], /, *args: object, **kwargs: object) -> Any:
        result = solver(*args, **kwargs)
        self.stored = super().new_floats()
        return result

    def new_floats(self) -> list[Any]:
        """Those that the solver's own calls have stored, even while all is put back."""
        return self.stored

    def withhold_stored(self, calls: Calls, solver: str) -> None:
        for level in levels(calls):
            refuse_stored_floats(level, self, solver)


def withhold(calls: Calls, values: list[Any], cause: Cause, is_main: bool = True) -> None:
    """These have no derivative. They are the solver's main result, or else a by-product."""
    how: Callable[..., None] = fail if is_main else refuse_if_used
    for level in [*levels(calls)][::-1]:
        how(level, values, *cause)


@contextlib.contextmanager
def unprobed(is_heard: bool = False) -> Iterator[None]:
    """A search for jumps closes in on ties that are none of f's. And a probe must not move a jump within it."""
    probe, tally = ties.PROBE.set(None), ties.TALLY.set(ties.TALLY.get() if is_heard else None)
    try:
        yield
    finally:
        ties.PROBE.reset(probe)
        ties.TALLY.reset(tally)


def show_decisions(calls: Calls, integrand: Integrand, points: Iterable[Point], switches: int) -> None:
    """A solver around this one may be recording its own callback, whose tests include those of this callback.

    The points stand for each smooth piece.
    """
    for mode in (modes := recorders(calls)):
        mode.decisions.choices.setdefault(tuple(current_chain()), []).append(b"%d" % switches)
    for t, y in points if modes else ():
        with contextlib.suppress(ArithmeticError, ValueError), np.errstate(all="ignore"):
            integrand.value(t + 0.0, y, calls.apply)
