"""Brings a solve for the derivatives into phase with the user's.

The two reach a state at slightly different times. A sensitivity is then combined with the user's states or slopes,
in sums that nearly cancel over an oscillation or in a spike. So it is read where the states agree.
"""

from __future__ import annotations

import numpy as np

from adjoint.adapters.solvers.courses import DRIFTED, Course
from adjoint.adapters.solvers.paths import Path, nodes_of
from adjoint.adapters.solvers.pieces import Piece
from adjoint.adapters.solvers.stepping import System
from adjoint.errors import refuse

TOLERANCES, LEAST, MOST = 30, 1e-4, 5e-3
"""States agree within so many tolerances, but within these shares of their size."""
FEWEST_CROSSINGS = 4
"""Of the middle of its range, by a state that oscillates."""
MOST_PAIRS = 10**5
"""The distances between so many pairs of points are held at once."""
FURTHEST = 0.05
"""The share of the span by which a solve may lag."""


def out_of_phase(course: Course, states: np.ndarray, solution: np.ndarray) -> np.ndarray:
    """Which rows are."""
    n, tolerances = course.rate.base.size, course.tolerances
    allowed = (
        min(max(TOLERANCES * tolerances.rtol, LEAST), MOST) * tolerances.sizes + TOLERANCES * tolerances.atol
    )
    return np.flatnonzero((np.abs(states[:, :n] - solution[:, :n]) > allowed[:n]).any(1))


def matters(course: Course, path: Path) -> bool:
    """Where no time moves and no state oscillates, a difference between two solves is seldom one of phase."""
    states = path.at(path.edges)[:, : course.rate.base.size].real
    low, high = states.min(0), states.max(0)
    is_high = states > (low + high) / 2
    crossings = np.count_nonzero(is_high[1:] != is_high[:-1], 0)
    return course.options.has_moving_times or bool((crossings >= FEWEST_CROSSINGS).any())


def in_phase(
    course: Course, system: System, path: Path, last: Piece, times: np.ndarray, solution: np.ndarray
) -> np.ndarray:
    """The points of a path that are nearest to those of the solution. It is solved on, if it ends too soon."""
    timeline, furthest = course.timeline, FURTHEST * course.tolerances.duration
    found, at, distances = _nearest(course, path, times, solution)
    step = max(timeline.least, abs(np.diff(timeline.edges(last)[-2:])[0]))
    # What lies beyond the end may be nearer. The point so far could be that of the spike before.
    while last.guide is None and (np.minimum(np.abs(at - times), furthest) >= np.abs(last.end - times)).any():
        last, step = (
            last._replace(start=last.end, end=last.end + timeline.sign * min(step, furthest)),
            2 * step,
        )
        path = course.stepper.densely(system, [last], path(last.start))
        further = _nearest(course, path, times, solution)
        is_nearer = further[2] < distances
        for old, new in zip((found, at, distances), further):
            old[is_nearer] = new[is_nearer]
    return refuse(*DRIFTED) if (np.abs(at - times) > furthest).any() else found


def matching_times(course: Course, times: np.ndarray, solution: np.ndarray) -> np.ndarray:
    """When the course's own path passes the points of the user's solution."""
    rows, found = out_of_phase(course, course.path.at(times), solution), times.astype(float)
    if len(rows) and matters(course, course.path):
        found[rows] = _nearest(course, course.path, times[rows], solution[rows])[1]
    return (
        refuse(*DRIFTED) if (np.abs(found - times) > FURTHEST * course.tolerances.duration).any() else found
    )


def _nearest(
    course: Course, path: Path, times: np.ndarray, solution: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """With their times, and their squared distances, in which time counts as one more state."""
    n, duration, (low, high) = course.rate.base.size, course.tolerances.duration, sorted(path.edges[[0, -1]])
    sizes, nodes = course.tolerances.sizes[:n], np.append(path.edges[0], nodes_of(path.edges))
    states, wanted = path.at(nodes)[:, :n] / sizes, solution[:, :n] / sizes

    points, goals = (
        np.column_stack([x.real, x.imag, (t - low) / duration]) for x, t in ((states, nodes), (wanted, times))
    )
    squares, parts = np.sum(points**2, 1), np.array_split(goals, len(goals) * len(points) // MOST_PAIRS + 1)
    at = nodes[np.concatenate([np.argmin(squares - 2 * part @ points.T, 1) for part in parts])]
    for _ in range(4):  # Gauss-Newton
        (slopes, widths), miss = path.slopes(at), wanted - path.at(at)[:, :n] / sizes
        slopes = slopes[:, :n] / sizes
        push = np.sum((miss * slopes.conj()).real, 1) + (times - at) / duration**2
        step = push / (np.sum(np.abs(slopes) ** 2, 1) + 1 / duration**2)
        at = np.clip(at + np.clip(step, -widths[:, 0] / 4, widths[:, 0] / 4), low, high)
    found = path.at(at)
    return found, at, np.sum(np.abs(found[:, :n] / sizes - wanted) ** 2, 1) + ((at - times) / duration) ** 2
