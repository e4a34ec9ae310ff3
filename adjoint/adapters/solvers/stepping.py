"""Has SciPy solve the equations for a derivative, piece by piece.

`solve_ivp` takes its steps in Python, which costs more than a compiled right-hand side does. So `odeint` is tried
first, and the user's own method is left for what that finds hard.
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable
from types import FrameType
from typing import Any, NamedTuple

import numpy as np
import scipy
from scipy import integrate

from adjoint.adapters.solvers.integrands import CallLog, Rhs
from adjoint.adapters.solvers.jacobians import LARGEST_DENSE, Banded, Jacobian
from adjoint.adapters.solvers.noise import NoiseMonitor, Noisy
from adjoint.adapters.solvers.paths import POWERS, Path, by_interval, nodes_of
from adjoint.adapters.solvers.pieces import Piece, Timeline
from adjoint.errors import refuse

warnings.filterwarnings("ignore", category=integrate.ODEintWarning, module=__name__)  # its report is read

ODEPACK = integrate.odeint.__module__, integrate.ode.__module__
IMPLICIT = ("Radau", "BDF", "LSODA")
TIGHTER = {"LSODA": 1.0, "Radau": 0.01, "DOP853": 0.01}
"""By how much `odeint` needs tighter tolerances to be as accurate. For any other method it is 0.3."""
LOOSEST, LOOSEST_WITH_SHORT_STEPS = 2e-5, 1e-8
"""Those methods far exceed a loose tolerance, above all if `max_step` holds them back."""
HAS_THREAD_SAFE_ODEINT = np.lib.NumpyVersion(scipy.__version__) >= "1.17.0"
ODEPACK = integrate.odeint.__module__, integrate.ode.__module__
SMALL, LARGE, MOST_BAND_WORK = 100, 2000, 2e7
"""A small system gets a dense Jacobian. In a large one, steps in Python cost next to nothing."""
FAILED = "the equations for the derivative of an ODE's solution could not be solved"
WAY_OUT = "check that the right-hand side has a finite derivative along the solution, or try a stiff method."

CALLS_PER_INTERVAL = 5


class Options(NamedTuple):
    """Of the user's solve."""

    method: Any
    rtol: float
    atol: np.ndarray
    max_step: float
    first_step: float
    """Zero if none was given."""
    is_stiff: bool
    """Whether it has used a Jacobian."""
    has_moving_times: bool
    """Whether the solution may be read at a time that is differentiated."""
    caution: float = 0.0
    """A factor for the tolerances of every further solve, once that is known."""


class System(NamedTuple):
    rhs: Rhs
    atol: np.ndarray
    jacobian: Jacobian
    banded: Callable[[], Banded]
    is_compiled: bool


def _is_inside_odepack() -> bool:
    """It cannot be called from one of its own callbacks."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__") not in ODEPACK:
        frame = frame.f_back
    return frame is not None


def _within(function: Callable[..., Any], piece: Piece, is_rhs: bool = False) -> Callable[..., Any]:
    """With a guide, the unknowns that it stands for stay as they start."""
    low, high, guide = piece[2:]
    if guide is None:
        is_open = low == -np.inf and high == np.inf
        return function if is_open else lambda t, z: function(low if t < low else high if t > high else t, z)

    def guided(t: float, z: np.ndarray) -> Any:
        z, y = z.copy(), guide(t)
        z[: len(y)] = y
        found = function(low if t < low else high if t > high else t, z)
        if is_rhs:
            found[: len(y)] = 0
        return found

    return guided


def _with_guide(piece: Piece, times: np.ndarray, found: np.ndarray) -> np.ndarray:
    if piece.guide is not None:
        states = np.array([*map(piece.guide, times)])
        found[:, : states.shape[1]] = states
    return found


class Stepper:
    """Floating-point errors must be silenced around its methods."""

    def __init__(self, timeline: Timeline, options: Options) -> None:
        self.timeline, self.options = timeline, options

    def at_times(self, system: System, pieces: list[Piece], z: np.ndarray, times: np.ndarray) -> np.ndarray:
        """By time and state. The times are distinct, and in the order of the pieces."""
        sign, parts = np.sign(pieces[0].end - pieces[0].start), list[np.ndarray]()
        ends = np.searchsorted(sign * times, [sign * piece.end for piece in pieces[:-1]]).tolist()
        for piece, first, last in zip(pieces, [0, *ends], [*ends, len(times)]):
            wanted = times[first:last] if piece is pieces[-1] else np.append(times[first:last], piece.end)
            if len(wanted):
                found = self.across(system, piece, z, wanted)
                parts, z = [*parts, found[: last - first]], found[-1]
        return np.concatenate(parts)

    def across(self, system: System, piece: Piece, z: np.ndarray, times: np.ndarray) -> np.ndarray:
        found = self._by_odeint(system, piece, z, times)
        found = self._by_method(system, piece, z, t_eval=times).y.T if found is None else found
        return _with_guide(piece, times, found)

    def densely(self, system: System, pieces: list[Piece], z: np.ndarray) -> Path:
        every, parts = [np.array([pieces[0].start])], list[np.ndarray]()
        for piece in pieces:
            edges, found = self._at_nodes(system, piece, z)
            values = by_interval(z, _with_guide(piece, nodes_of(edges), found))
            every, parts, z = [*every, edges[1:]], [*parts, values], values[-1, -1]
        return Path(np.concatenate(every), np.concatenate(parts))

    def _at_nodes(self, system: System, piece: Piece, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The edges of some intervals that resolve the solution, and its values at their nodes.

        Those of the user's solve are tried, and then those that this one has taken.
        """
        timeline, log = self.timeline, CallLog(system.rhs)
        for rhs in (log.function, system.rhs):
            edges = timeline.edges(piece, CALLS_PER_INTERVAL)
            if (found := self._by_odeint(system._replace(rhs=rhs), piece, z, nodes_of(edges))) is None:
                break
            if self._is_resolved(by_interval(z, found), system):
                return edges, found
            timeline = Timeline((piece.start, piece.end), log.places)
        solution = self._by_method(system, piece, z, dense_output=True).sol
        return solution.ts, solution(nodes_of(solution.ts)).T

    def _is_resolved(self, values: np.ndarray, system: System) -> bool:
        """Whether the last of each interval's Chebyshev coefficients is within the tolerance."""
        weights = (-1) ** POWERS * np.where(POWERS % POWERS[-1], 1, 0.5) / POWERS[-1]
        return bool(
            np.all(np.abs(weights @ values) <= 3 * (system.atol + self.options.rtol * np.abs(values).max(1)))
        )

    def _by_odeint(self, system: System, piece: Piece, z: np.ndarray, times: np.ndarray) -> np.ndarray | None:
        """None if it does not suit, or has failed."""
        options, is_own = self.options, self.options.method == "LSODA"
        is_safe = (is_own or HAS_THREAD_SAFE_ODEINT) and not _is_inside_odepack()
        if (
            not (is_safe and system.is_compiled and z.dtype == float)
            or (band := self._band(system, len(z))) is None
        ):
            return None
        rhs, jacobian, sign = _within(system.rhs, piece, True), _within(band.jacobian, piece), 1.0
        if piece.end < piece.start and (
            len(times) > 1 or times[0] != piece.end
        ):  # `tcrit` assumes rising times
            rhs, jacobian, sign = _reversed(rhs), _reversed(jacobian), -1.0
        loosest = np.inf if is_own else LOOSEST if options.max_step == np.inf else LOOSEST_WITH_SHORT_STEPS
        rtol = min(options.rtol * min(TIGHTER.get(options.method, 0.3), options.caution), loosest)
        rtol = max(rtol, min(options.rtol, 1e-13))
        # It must see each pulse that the user's method has, which makes several calls in a step.
        longest = options.max_step if is_own else min(options.max_step / 2, 2 * self.timeline.widest_gap)
        try:
            found, report = integrate.odeint(
                rhs,
                z,
                sign * np.append(piece.start, times),
                Dfun=jacobian,
                full_output=True,
                ml=band.lower,
                mu=band.upper,
                rtol=rtol,
                atol=system.atol * (rtol / options.rtol),
                tcrit=[sign * piece.end],
                h0=sign * np.copysign(self._given_step(piece), piece.end - piece.start),
                hmax=0.0 if longest == np.inf else longest,
                mxstep=1000 + 5 * len(self.timeline.times),
                mxhnil=1,
                tfirst=True,
            )
        except (
            ArithmeticError,
            ValueError,
            integrate.ODEintWarning,
        ):  # it may try states that the user's did not
            return None
        return (
            found[1:] if report["message"] == "Integration successful." and np.isfinite(found).all() else None
        )

    def _band(self, system: System, size: int) -> Banded | None:
        """A bandwidth of -1 means a dense matrix."""
        if size <= SMALL:
            return Banded(-1, -1, system.jacobian)
        if not self.options.is_stiff:  # with zeros, Newton's method is plain iteration
            is_suited = size <= LARGE or self.options.method == "LSODA"
            return Banded(0, 0, lambda t, z: np.zeros((1, size))) if is_suited else None
        band = system.banded()
        if 4 * (width := band.lower + band.upper) < size and size * band.lower * width < MOST_BAND_WORK:
            return band
        return Banded(-1, -1, system.jacobian) if size <= LARGEST_DENSE else None

    def _given_step(self, piece: Piece) -> float:
        is_first = piece.start == self.timeline.span[0]
        return min(self.options.first_step, abs(piece.end - piece.start)) if is_first else 0.0

    def _by_method(self, system: System, piece: Piece, z: np.ndarray, **more: Any) -> Any:
        caution, is_path = self.options.caution, "dense_output" in more  # an adjoint inherits a path's error
        if len(z) <= SMALL and (is_path or (system.is_compiled and not HAS_THREAD_SAFE_ODEINT)):
            caution = min(caution, LOOSEST / 4 / self.options.rtol)  # as accurate as `odeint` would be
        (start, end), shared, method = piece[:2], _within(system.rhs, piece, True), self.options.method
        options = {"rtol": self.options.rtol * caution, "atol": system.atol * caution, **more}
        options["max_step"] = self.options.max_step

        def rhs(t: float, z: np.ndarray) -> np.ndarray:
            return np.array(shared(t, z))

        if method in IMPLICIT:
            options["jac"] = _within(system.jacobian, piece)
            method = (
                "BDF" if method == "LSODA" and (len(z) > LARGEST_DENSE or _is_inside_odepack()) else method
            )
        if step := self._given_step(piece) or (method != "LSODA" and self.timeline.first_step(start, end)):
            options["first_step"] = step  # only LSODA's own guess is free of units
        if not np.isfinite(rhs(start, z.copy())).all():  # SciPy would never find a first step
            refuse(FAILED, WAY_OUT)
        while True:
            monitor = NoiseMonitor(rhs, start, end, options["rtol"], options["atol"])
            try:
                solution = integrate.solve_ivp(monitor, (start, end), z, method, **options)
                break
            except Noisy as noisy:
                options["atol"] = noisy.atol
        return solution if solution.success else refuse(f"{FAILED}: {solution.message}", WAY_OUT)


def _reversed(function: Rhs) -> Rhs:
    return lambda t, z: np.negative(function(-t, z))
