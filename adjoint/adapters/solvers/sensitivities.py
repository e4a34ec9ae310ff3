"""The derivative of an ODE's solution where its right-hand side does not jump, found by solving another ODE.

The parameters are the callback's, and then the initial state if that is differentiated. A pullback takes forward
sensitivities or the adjoint equation, whichever costs less. Solutions are by time and state.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from adjoint.adapters.common import change_of, constant_copy
from adjoint.adapters.solvers import costates, jacobians, phases
from adjoint.adapters.solvers.callbacks import FEW
from adjoint.adapters.solvers.courses import Course
from adjoint.adapters.solvers.levels import Level, expanded
from adjoint.adapters.solvers.paths import Path
from adjoint.adapters.solvers.pieces import Piece, distinct
from adjoint.adapters.solvers.stepping import System
from adjoint.adapters.solvers.tolerances import ATTEMPTS
from adjoint.dynamic.calls import Calls
from adjoint.dynamic.forward import Forward
from adjoint.dynamic.store import Sealed
from adjoint.runtime.linearised import linearised
from adjoint.runtime.products import matrix_times

PROBES = np.linspace(0, 1, 8)
"""At these shares of the user's calls, the size of a derivative is read too."""
ELEMENTS_PER_CALL = 300
"""Arithmetic on so many unknowns takes as long as a compiled call does by itself."""
CALLS_PER_RESTART = 40


class Solved(NamedTuple):
    """The state, and then its tangent along each direction times a factor."""

    factors: np.ndarray
    system: System
    start: np.ndarray
    times: np.ndarray
    values: np.ndarray
    """At those times, which include some that were not asked for."""
    rows: np.ndarray
    """Of those that were."""
    path: Path | None


class Sensitivities(Sealed):
    def __init__(self, course: Course, pieces: list[Piece], y0: np.ndarray, size: int, pushes: int) -> None:
        """`pushes` is how many tangents are to be expected."""
        self.course, self.pieces, self.y0, self.size, self.pushes = course, pieces, y0, size, pushes
        self.count, self.restored = course.rate.callback.size, course.rate.integrand.reachable.restored
        self.spent = 0.0
        """On adjoint solves."""
        self.solved: dict[object, Solved] = {}

    def along(self, directions: np.ndarray, times: np.ndarray, is_dense: bool = False) -> Solved:
        course, tolerances, timeline = self.course, self.course.tolerances, self.course.timeline
        n, factors = len(self.y0), tolerances.typical(directions)
        every = timeline.edges(Piece(self.pieces[0].start, self.pieces[-1].end))
        merged = np.concatenate([times, every[(PROBES * (len(every) - 1)).astype(int)]])
        probes = distinct(timeline.sign * merged)
        probes, rows, path = timeline.sign * probes, probes.searchsorted(timeline.sign * times), None
        atol = np.concatenate([tolerances.of_state, *[tolerances.of_tangent] * len(directions)])
        for attempt in range(ATTEMPTS):
            system, start = self.system(directions * factors[:, None], atol)
            if is_dense:
                values = (path := course.stepper.densely(system, self.pieces, start)).at(probes)
            else:
                values = course.stepper.at_times(system, self.pieces, start, probes)
            reached = (tolerances.of_tangent / np.abs(values).max(0).reshape(-1, n)[1:]).min(1)
            shortfalls = np.array([*map(tolerances.shortfall, reached.tolist(), directions)])
            if (shortfalls == 1).all() or attempt == ATTEMPTS - 1:
                break
            factors = factors * shortfalls
        return Solved(factors, system, start, probes, values, rows, path)

    def system(self, directions: np.ndarray, atol: np.ndarray) -> tuple[System, np.ndarray]:
        """And where it starts."""
        course, start = self.course, np.zeros((len(directions) + 1, len(self.y0)), self.y0.dtype)
        start[0] = self.y0
        if self.size > self.count:
            start[1:].view(float)[...] = directions[:, self.count :]
        rhs = course.rate.forward(directions[:, : self.count])
        jacobian = jacobians.with_tangents(course.rate, rhs, course.tolerances.atol)
        system = System(
            rhs, atol, jacobian, lambda: course.band.repeated(start.size), course.rate.is_compiled
        )
        return system, start.ravel()

    def read(self, directions: np.ndarray, at: AtTimes, is_dense: bool) -> tuple[Solved, np.ndarray]:
        """The solve, and its values at those times."""
        course, key = self.course, (directions.tobytes(), is_dense or at.times.tobytes())
        if key not in self.solved:
            if len(self.solved) > FEW:
                self.solved.clear()
            self.solved[key] = self.along(directions, at.times, is_dense)
        solved = self.solved[key]
        found = solved.path.at(at.times) if solved.path else solved.values[solved.rows]
        if len(rows := phases.out_of_phase(course, found, at.solution)):
            if solved.path is None:
                return self.read(directions, at, True)
            if phases.matters(course, solved.path):
                wanted = at.times[rows], at.solution[rows]
                found[rows] = phases.in_phase(course, solved.system, solved.path, self.pieces[-1], *wanted)
        course.check_follows(found[:, : len(self.y0)], at.solution)
        return solved, found

    def tangents(self, directions: np.ndarray, at: AtTimes) -> np.ndarray:
        """By direction, time and state."""
        with self.restored(), np.errstate(all="ignore"):
            solved, found = self.read(directions, at, at.is_dense)
        return found.reshape(len(found), -1, len(self.y0)).swapaxes(0, 1)[1:] / solved.factors[:, None, None]

    def push(self, tangent: np.ndarray, at: AtTimes) -> np.ndarray:
        if not np.isfinite(tangent[self.count :]).all():  # as when an earlier solve has been refused
            return np.full(at.solution.shape, np.nan)
        if 1 < self.pushes and self.cost(self.size) < self.pushes * self.cost(1):  # one solve serves them all
            every = self.tangents(np.eye(self.size), at)
            return matrix_times(tangent, every.reshape(self.size, -1)).reshape(every.shape[1:])
        return self.tangents(tangent[None], at)[0]

    def pull(self, cotangent: np.ndarray, at: AtTimes) -> np.ndarray:
        if not (reads := np.count_nonzero(cotangent.any(1))):
            return np.zeros(self.size)
        course = self.course
        cost = (1.5 + reads * CALLS_PER_RESTART / course.rate.integrand.calls) * self.cost(2) + self.cost(0)
        is_path_too_rough = course.dense is not None and course.options.caution < 0.01
        if self.spent + cost < self.cost(self.size) and self.y0.dtype == float and not is_path_too_rough:
            self.spent += cost
            with self.restored(), np.errstate(all="ignore"):
                times = self.within(phases.matching_times(course, at.times, at.solution))
                course.check_follows(course.path.at(times), at.solution)
                return costates.pull(course, self.pieces, cotangent, times)[: self.size]
        every = self.tangents(np.eye(self.size), at)
        return np.real(matrix_times(every.reshape(self.size, -1), cotangent.ravel()))

    def within(self, times: np.ndarray) -> np.ndarray:
        low, high = sorted([self.pieces[0].start, self.pieces[-1].end])
        return np.minimum(np.maximum(times, low), high)

    def cost(self, directions: int) -> float:
        """Of a solve with so many tangents. Compiled code takes them all at once."""
        if not self.course.rate.is_compiled:
            return directions + 0.5
        return 1 + (directions + 1) * (len(self.y0) + self.count / 4) / ELEMENTS_PER_CALL


class AtTimes(Sealed):
    """The linear map from a change of the parameters to that of the solution at some times."""

    def __init__(
        self, sensitivities: Sensitivities, times: np.ndarray, solution: np.ndarray, is_dense: bool
    ) -> None:
        self.sensitivities, self.is_dense = sensitivities, is_dense
        self.times, self.solution = times, solution.copy()

    def push(self, tangent: np.ndarray) -> np.ndarray:
        return self.sensitivities.push(tangent, self)

    def pull(self, cotangent: np.ndarray) -> np.ndarray:
        return self.sensitivities.pull(cotangent, self)


class Segment:
    """The solution along some pieces, to one derivative. With no piece, it stays as it starts."""

    def __init__(self, calls: Calls, course: Course, pieces: list[Piece], y0: np.ndarray) -> None:
        self.pieces, self.y0 = pieces, None if pieces else y0
        self.parameters = course.rate.callback.operand(calls, *[y0] * calls.store.reaches(y0))
        pushes = len(calls.directions) if isinstance(calls, Forward) else 0
        self.sensitivities = Sensitivities(course, pieces, np.array(y0), len(self.parameters), pushes)

    def at(self, calls: Calls, times: np.ndarray, solution: np.ndarray, is_dense: bool) -> Any:
        """The solution at these times, with its first derivative."""
        if self.y0 is not None:
            return calls.apply(np.add, solution, change_of(calls, self.y0))
        if not self.sensitivities.size or not len(times):
            return solution
        jacobian = AtTimes(self.sensitivities, self.sensitivities.within(times), solution, is_dense)
        return calls.apply(linearised, self.parameters, solution, jacobian)


def to_every_order(
    levels: Sequence[Level],
    course: Course,
    pieces: list[Piece],
    y0: np.ndarray,
    times: np.ndarray,
    solution: np.ndarray,
) -> Any:
    """To each derivative, the sensitivities of those inside it are more states."""
    (calls, _), *outer = levels
    segment = Segment(calls, course, pieces, y0)
    if not outer or not pieces:
        return segment.at(calls, times, solution, False)
    sensitivities, timeline, n = segment.sensitivities, course.timeline, len(y0)
    if not sensitivities.size:
        course = Course(outer[0].view(course.rate), timeline, course.options, course.samples, course.dense)
        return to_every_order(outer, course, pieces, y0, times, solution)
    directions, at = (
        np.eye(sensitivities.size),
        AtTimes(sensitivities, sensitivities.within(times), solution, False),
    )
    with np.errstate(all="ignore"):
        solved, every = sensitivities.read(directions, at, False)
    every[:, :n] = solution
    samples = [*zip(solved.times, solved.values)][:: len(solved.times) // FEW + 1]
    directions = (directions * solved.factors)[:, : sensitivities.count]
    rate = outer[0].lifted(course.rate, directions, samples[0])
    course = Course(rate, timeline.part(pieces), course.options._replace(atol=solved.system.atol), samples)
    start = calls.run(np.concatenate, [constant_copy(calls, y0), solved.start[n:]])
    rows = calls.run(
        np.reshape, to_every_order(outer, course, pieces, start, times, every), (len(times), -1, n)
    )
    rows = calls.run(np.reshape, calls.run(np.swapaxes, rows, 0, 1), (-1, solution.size))
    parameters = calls.apply(np.asarray, segment.parameters)
    return calls.apply(np.reshape, expanded(calls, rows, parameters, solved.factors), solution.shape)
