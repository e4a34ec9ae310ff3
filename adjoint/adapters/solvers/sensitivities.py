"""The derivative of an ODE's solution by its parameters, found by solving another ODE to the same accuracy.

The parameters are the callback's, and then the initial state if that is differentiated. A few get forward
sensitivities. For many, a pullback solves the adjoint equation.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import integrate, sparse

from adjoint.adapters.protocols import Function, Kwargs, Run
from adjoint.adapters.solvers.callbacks import FEW, Direction, from_real_entries, generic
from adjoint.adapters.solvers.noise import NoiseMonitor, Noisy
from adjoint.adapters.solvers.pieces import Piece, Timeline
from adjoint.adapters.solvers.rates import Augmented, Rate
from adjoint.adapters.solvers.tolerances import Tolerances
from adjoint.dynamic.reachable_state import ReachableState
from adjoint.dynamic.store import Sealed
from adjoint.errors import refuse
from adjoint.runtime.products import matrix_times

IMPLICIT = ("Radau", "BDF", "LSODA")
LARGEST_DENSE = 400
"""The size of system up to which LSODA, whose Jacobians are dense, is kept."""
ADJOINT_COST = 4
"""Of one adjoint solve, in forward sensitivities."""
ATTEMPTS, PROBES = 3, 8
"""How often tolerances are tried, and at how many more times the size of a derivative is read."""
FAILED = "the equations for the derivative of an ODE's solution could not be solved"
WAY_OUT = "check that the right-hand side has a finite derivative along the solution, or try a stiff method."
DRIFT, SMALLEST_DRIFT = 1e4, 0.01
"""Two solves of one ODE may differ by this many tolerances, or by this share of a state."""
DRIFTED = (
    "the ODE has another solution when it is solved again for its derivative: it has a short pulse, or is chaotic",
    "limit the step with `max_step` or `hmax`, solve it piece by piece, or tighten the tolerances.",
)


class Sensitivities(Sealed):
    def __init__(
        self,
        rate: Rate,
        reachable: ReachableState,
        timeline: Timeline,
        tolerances: Tolerances,
        y0: np.ndarray,
        size: int,
        options: Kwargs,
    ) -> None:
        self.rate, self.reachable, self.y0, self.options = rate, reachable, y0, options
        self.timeline, self.span, self.tolerances = timeline, timeline.span, tolerances
        self.count, self.size = rate.callback.size, size
        self.sign = 1 if self.span[1] > self.span[0] else -1
        self.pulls, self.expected_pushes = 0, 0
        self.solved: dict[Any, Any] = {}

    def solve(
        self,
        run: Run,
        rhs: Any,
        piece: Piece,
        start: np.ndarray,
        atol: np.ndarray,
        jacobian: Function | None = None,
        **more: Any,
    ) -> Any:
        options: Kwargs = {**self.options, "atol": atol, **more}
        jacobian = jacobian or rhs.jacobian
        if options["method"] in IMPLICIT:
            if options["method"] == "LSODA" and len(start) <= LARGEST_DENSE:
                options["jac"] = lambda t, z: jacobian(piece.within(t), z).toarray()
            else:
                options["jac"] = lambda t, z: jacobian(piece.within(t), z)
                options["method"] = "Radau" if options["method"] == "Radau" else "BDF"
        given = options.pop("first_step", None)
        if given and piece.start is self.span[0]:
            options["first_step"] = min(given, abs(float(piece.end - piece.start)))
        elif options["method"] != "LSODA" and piece.start != piece.end:  # its own guess is free of units
            options["first_step"] = self.timeline.first_step(float(piece.start), float(piece.end))
        if not np.isfinite(rhs(piece.start, np.array(start))).all():  # SciPy would never find a first step
            refuse(FAILED, WAY_OUT)
        while True:
            guarded: Any = NoiseMonitor(
                rhs, float(piece.start), float(piece.end), options["rtol"], options["atol"]
            )
            if isinstance(rhs, Augmented):  # a derivative around this one must be given that itself
                rhs.guard, guarded = guarded, rhs
            try:
                solution = run(integrate.solve_ivp, guarded, (piece.start, piece.end), start, **options)
                break
            except Noisy as noisy:
                options["atol"] = noisy.atol
        if not solution.success:
            refuse(f"{FAILED}: {solution.message}", WAY_OUT)
        return solution

    def densely(
        self,
        rhs_in: Callable[[Piece], Any],
        z: np.ndarray,
        atol: np.ndarray,
        jacobian: Function | None = None,
    ) -> Any:
        """The solution as a function of time."""
        times = [self.span[0]]
        interpolants: list[Any] = []
        for piece in self.timeline.pieces:
            found = self.solve(operator.call, rhs_in(piece), piece, z, atol, jacobian, dense_output=True)
            z, times, interpolants = (
                found.y[:, -1],
                [*times, *found.sol.ts[1:]],
                interpolants + found.sol.interpolants,
            )
        return integrate.OdeSolution(times, interpolants)

    def at_times(
        self, run: Run, times: np.ndarray, rhs_in: Callable[[Piece], Any], z: np.ndarray, *rest: Any
    ) -> Any:
        """The solution by state and time. The times are distinct, and in the order of the span."""
        pieces, parts = self.timeline.pieces, []
        ends = np.searchsorted(self.sign * times, [self.sign * piece.end for piece in pieces[:-1]])
        for piece, first, last in zip(pieces, [0, *ends], [*ends, len(times)]):
            wanted = run(operator.getitem, times, slice(first, last))
            if piece is not pieces[-1]:
                wanted = run(np.append, wanted, piece.end)
            found = self.solve(run, rhs_in(piece), piece, z, *rest, t_eval=wanted)["y"]
            if len(wanted):
                parts.append(run(operator.getitem, found, np.s_[:, : last - first]))
                z = run(operator.getitem, found, np.s_[:, -1])
        return run(np.concatenate, parts, 1)

    def along(
        self, run: Run, directions: np.ndarray, times: np.ndarray | None = None
    ) -> tuple[Any, np.ndarray]:
        """The state and then its tangents, at these times or as a function; and a factor that each direction got."""
        tolerances, n, every = self.tolerances, len(self.y0), self.timeline.times
        factors = np.array([*map(tolerances.typical, directions)])
        probes = every[np.linspace(0, len(every) - 1, PROBES).astype(int)]
        if times is not None:
            merged = run(np.concatenate, [times, np.setdiff1d(probes, times)])
            order = np.unique(self.sign * merged, return_index=True, return_inverse=True)
            probes = run(operator.getitem, merged, order[1])
        for attempt in range(ATTEMPTS):
            problem = self.augmented(run, directions * factors[:, None])
            found = self.densely(*problem) if times is None else self.at_times(run, probes, *problem)
            peaks = np.max(np.abs(found(probes) if times is None else found), 1).reshape(-1, n)[1:]
            with np.errstate(divide="ignore", over="ignore"):
                reached = np.min(tolerances.of_tangent / peaks, 1)
            shortfalls = np.array([*map(tolerances.shortfall, reached, directions)])
            if np.all(shortfalls == 1) or attempt == ATTEMPTS - 1:
                break
            factors = factors * shortfalls
        return found if times is None else run(
            operator.getitem, found, np.s_[:, order[2][: len(times)]]
        ), factors

    def augmented(self, run: Run, directions: np.ndarray) -> tuple[Any, ...]:
        """The right-hand side in each piece, the start and the tolerance."""
        rate, n, copies = self.rate, len(self.y0), len(directions) + 1
        starts = [
            from_real_entries(row[self.count :], self.y0) if self.size > self.count else np.zeros(n)
            for row in directions
        ]

        seeds = [Direction(rate.callback, row[: self.count]) for row in directions]
        push = rate.callback.pusher(rate.at(0.0, self.y0), seeds)
        rhs_in = functools.partial(Augmented, rate, seeds, push, self.tolerances.atol)
        atol = np.concatenate([self.tolerances.of_state, np.tile(self.tolerances.of_tangent, copies - 1)])
        return rhs_in, run(np.concatenate, [self.y0, *starts]), atol

    def tangents(self, directions: np.ndarray, at: AtTimes) -> np.ndarray:
        """By direction, state and time."""
        times, is_dense = at.times, at.is_dense
        key = directions.tobytes(), is_dense or times.tobytes()
        if key not in self.solved:
            with self.reachable.restored():
                solved = self.along(operator.call, directions, None if is_dense else times)
            if len(self.solved) > FEW:
                self.solved.clear()
            self.solved[key] = solved
        found, factors = self.solved[key]
        found = (found(times) if is_dense else found).reshape(-1, len(self.y0), len(times))
        self.check_follows(found[0], at.solution)
        return found[1:] / factors[:, None, None]

    def check_follows(self, states: np.ndarray, solution: np.ndarray) -> None:
        """Our solves take steps of their own, and may meet a pulse that the user's has passed over."""
        share = max(SMALLEST_DRIFT, DRIFT * self.options["rtol"])
        drift = np.max(np.abs(states - solution), 1) - DRIFT * self.tolerances.of_state
        if np.any(drift > share * np.max(np.abs(solution), 1)):
            with self.reachable.restored():  # a state may be small just at these times
                sizes = np.max(np.abs(np.hstack([solution, self.path(self.path.ts)])), 1)
            if np.any(drift > share * sizes):
                refuse(*DRIFTED)

    def push(self, tangent: np.ndarray, at: AtTimes) -> np.ndarray:
        if not np.isfinite(tangent[self.count :]).all():  # as when an earlier solve has been refused
            return np.full(at.solution.shape, np.nan)
        if 1 < self.expected_pushes and self.size < 2 * self.expected_pushes:  # one solve serves them all
            every = self.tangents(np.eye(self.size), at)
            return matrix_times(tangent, every.reshape(self.size, -1)).reshape(every.shape[1:])
        return self.tangents(tangent[None], at)[0]

    def pull(self, cotangent: np.ndarray, at: AtTimes) -> np.ndarray:
        if not cotangent.any():
            return np.zeros(self.size)
        self.pulls += 1
        if self.size > max(FEW, ADJOINT_COST * self.pulls) and not np.iscomplexobj(self.y0):
            with self.reachable.restored():
                self.check_follows(self.path(at.times), at.solution)
                return self.pull_by_adjoint(cotangent, at.times)
        every = self.tangents(np.eye(self.size), at)
        return np.real(matrix_times(every.reshape(self.size, -1), cotangent.ravel()))

    @functools.cached_property
    def path(self) -> Any:
        rate = self.rate

        def rhs_in(piece: Piece) -> Any:
            return lambda t, y: rate.rows(
                [rate.callback.function(*rate.at(piece.within(t), y), *rate.callback.args)]
            )

        return self.densely(rhs_in, self.y0, self.tolerances.atol, rate.jacobian)

    def pull_by_adjoint(self, cotangent: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The tolerances are those that forward sensitivities would have, weighted by the cotangent."""
        tolerances, n = self.tolerances, len(self.y0)
        weight = np.max(np.abs(cotangent) * tolerances.atol[:, None])
        if not np.isfinite(weight):
            return np.full(self.size, np.nan)
        scales = tolerances.scales(self.count)
        scales = np.where(scales > 0, scales, tolerances.typical(1.0 * (scales == 0)))
        for _ in range(ATTEMPTS):
            z = self.backwards(cotangent, times, weight / np.concatenate([tolerances.sizes, scales]))
            with np.errstate(divide="ignore", over="ignore"):
                reached = np.min(weight / np.abs(z[n:] * scales), initial=np.inf)
            if (shortfall := tolerances.shortfall(reached, scales * generic(self.count))) == 1:
                break
            scales = scales * shortfall
        return np.concatenate([z[n:], z[:n]])[: self.size]

    def backwards(self, cotangent: np.ndarray, times: np.ndarray, atol: np.ndarray) -> np.ndarray:
        """Integrates the costate and the parameters' cotangent back, with a jump at each time that is read."""
        rate, path, n, sign = self.rate, self.path, len(self.y0), self.sign
        pull = rate.callback.puller(rate.at(0.0, self.y0))

        def rhs(t: float, z: np.ndarray) -> np.ndarray:
            by_state, by_parameters = pull(rate.at(piece.within(t), path(t)), -z[:n])
            return np.concatenate([by_state.ravel(), by_parameters])

        def jacobian(t: float, z: np.ndarray) -> Any:
            blocks = [-rate.jacobian(t, path(t)).T, sparse.csc_array((self.count,) * 2)]
            return sparse.block_diag(blocks, "csc")

        read = [k for k in np.argsort(sign * times) if cotangent[:, k].any()]
        z, now, pieces = np.zeros(n + self.count), times[read[-1]], list(self.timeline.pieces)
        while True:
            while read and sign * times[read[-1]] >= sign * now:
                z[:n] += cotangent[:, read.pop()]
            while pieces and sign * pieces[-1].start >= sign * now:
                pieces.pop()
            if not pieces:
                z[:n] += cotangent[:, read].sum(1)  # `sol` may be read a rounding before the start
                return z
            piece = pieces[-1]
            end = sign * max(sign * piece.start, sign * times[read[-1]] if read else -np.inf)
            if abs(end - now) > 16 * np.spacing(abs(now)):
                part = piece._replace(start=now, end=end)
                z = self.solve(operator.call, rhs, part, z, atol, jacobian, t_eval=[end]).y[:, -1]
            now = end


class AtTimes(Sealed):
    """The linear map from a change of the parameters to that of the solution at some times."""

    def __init__(
        self, sensitivities: Sensitivities, times: np.ndarray, solution: np.ndarray, is_dense: bool
    ) -> None:
        self.sensitivities, self.is_dense = sensitivities, is_dense
        self.times, self.solution = times.copy(), solution.copy()

    def push(self, tangent: np.ndarray) -> np.ndarray:
        return self.sensitivities.push(tangent, self)

    def pull(self, cotangent: np.ndarray) -> np.ndarray:
        return self.sensitivities.pull(cotangent, self)
