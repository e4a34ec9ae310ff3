"""The adjoint equation of an ODE. It reads the solution from a stored path, since a stiff one cannot be run back."""

from __future__ import annotations

import numpy as np

from adjoint.adapters.solvers import jacobians
from adjoint.adapters.solvers.callbacks import generic
from adjoint.adapters.solvers.courses import Course
from adjoint.adapters.solvers.pieces import Piece
from adjoint.adapters.solvers.stepping import System
from adjoint.adapters.solvers.tolerances import ATTEMPTS


def pull(course: Course, pieces: list[Piece], cotangent: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The cotangents of the parameters and then of the initial state.

    The tolerances are those that forward sensitivities would have, weighted by the cotangent.
    """
    rate, tolerances, path = course.rate, course.tolerances, course.path
    n, count, rhs = rate.size, rate.callback.size, rate.adjoint(path)
    weight = np.max(np.abs(cotangent) * tolerances.atol)
    if not np.isfinite(weight):
        return np.full(count + n, np.nan)
    scales = tolerances.scales(count)
    if not scales.all():
        scales = np.where(scales > 0, scales, tolerances.typical(1.0 * (scales == 0)[None]))
    for _ in range(ATTEMPTS):
        system = System(
            rhs,
            weight / np.concatenate([tolerances.sizes, scales]),
            jacobians.of_adjoint(course.jacobian, path),
            lambda: course.band.repeated(n, path),
            rate.is_compiled,
        )
        z = _backwards(course, system, pieces[:], cotangent, times)
        reached = weight / np.max(np.abs(z[n:] * scales), initial=0)
        if (shortfall := tolerances.shortfall(reached, scales * generic(count))) == 1:
            break
        scales = scales * shortfall
    return np.concatenate([z[n:], z[:n]])


def _backwards(
    course: Course, system: System, pieces: list[Piece], cotangent: np.ndarray, times: np.ndarray
) -> np.ndarray:
    """Integrates the costate and the parameters' cotangent back, with a jump at each time that is read."""
    n, sign = course.rate.size, course.timeline.sign
    read = sorted(np.flatnonzero(cotangent.any(1)).tolist(), key=lambda k: sign * times[k])
    z, now = np.zeros(len(system.atol)), times[read[-1]]
    while True:
        while read and sign * times[read[-1]] >= sign * now:
            z[:n] += cotangent[read.pop()]
        while pieces and sign * pieces[-1].start >= sign * now:
            pieces.pop()
        if not pieces:
            return z
        end = sign * max(sign * pieces[-1].start, sign * times[read[-1]] if read else -np.inf)
        if abs(end - now) > 16 * np.spacing(abs(now)):
            z = course.stepper.across(
                system, pieces[-1]._replace(start=now, end=end, guide=None), z, np.array([end])
            )[-1]
        now = end
