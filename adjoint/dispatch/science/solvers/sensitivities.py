"""The derivative of an ODE's solution by its parameters, found by solving another ODE to the same tolerance.

The parameters are the callback's, and then the initial state if that is differentiated. A few get forward
sensitivities. For many, a pullback solves the adjoint equation.
"""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np
from scipy import integrate, sparse

from adjoint.dispatch.calls import Calls, handles_instances
from adjoint.dispatch.science.solvers.callbacks import FEW, Callback, Direction, from_real_entries
from adjoint.dispatch.store import Sealed
from adjoint.dispatch.surroundings import Surroundings
from adjoint.errors import refuse
from adjoint.runtime.products import matrix_times

IMPLICIT = ("Radau", "BDF", "LSODA")
LARGEST_DENSE = 400
"""The size of system up to which LSODA, whose Jacobians are dense, is kept."""
ADJOINT_COST = 4
"""Of one adjoint solve, in forward sensitivities."""
FAILED = "the equations for the derivative of an ODE's solution could not be solved"
WAY_OUT = "check that the right-hand side has a finite derivative along the solution, or try a stiff method."
DRIFT, SMALLEST_DRIFT = 1e4, 0.01
"""Two solves of one ODE may differ by this many tolerances, or by this share of a state."""
DRIFTED = (
    "the ODE has another solution when it is solved again for its derivative: it has a short pulse, or is chaotic",
    "limit the step with `max_step` or `hmax`, solve it piece by piece, or tighten the tolerances.",
)


class Rate:
    """A right-hand side, whatever the order and the shapes in which the solver passes its arguments."""

    def __init__(
        self,
        calls: Calls,
        function: Any,
        args: Any,
        state: int,
        shape: Any,
        y0: Any,
        surroundings: Surroundings,
    ) -> None:
        self.state, self.shape = state, shape
        self.callback = Callback(
            calls, function, args, self.inputs(0.0, np.reshape(y0, shape)), state, surroundings
        )

    def inputs(self, t: Any, y: Any, run: Any = operator.call) -> list[Any]:
        return [run(np.float64, t), y][:: 1 if self.state else -1]

    def value(self, t: Any, y: Any, run: Any = operator.call) -> Any:
        inputs = self.inputs(t, run(np.array, run(np.reshape, y, self.shape)), run)
        rate = run(self.callback.function, *inputs, *self.callback.args)
        return run(np.ravel, run(np.array, rate))

    def jacobian(self, t: Any, y: Any) -> Any:
        return sparse.csc_array(self.callback.jacobian(None, self.inputs(t, np.reshape(y, self.shape))))


class Augmented:
    """The right-hand side for the state, followed by its tangent in each direction."""

    def __init__(self, rate: Rate, directions: np.ndarray) -> None:
        self.rate = rate
        self.directions = [Direction(rate.callback, row[: rate.callback.size]) for row in directions]

    def __call__(self, t: Any, z: np.ndarray) -> Any:
        rate = self.rate
        y, *tangents = z.reshape(-1, *rate.shape)
        value, changes = rate.callback.push(None, rate.inputs(t, y), zip(self.directions, tangents))
        return np.array([value, *changes]).ravel()


@handles_instances(Augmented)
def _augmented_inside_a_derivative(calls: Calls, augmented: Augmented, t: Any, z: Any) -> Any:
    rate = augmented.rate
    y, *tangents = calls.iterate(calls.apply(np.reshape, z, (-1, *rate.shape)))
    value, changes = rate.callback.push(
        calls, rate.inputs(t, y, calls.apply), zip(augmented.directions, tangents)
    )
    return calls.apply(np.ravel, calls.apply(np.array, [value, *changes]))


class Sensitivities(Sealed):
    def __init__(
        self, rate: Rate, surroundings: Surroundings, span: Any, y0: Any, parameters: Any, options: Any
    ) -> None:
        self.rate, self.surroundings, self.span, self.y0, self.options = rate, surroundings, span, y0, options
        self.count, self.size = rate.callback.size, len(parameters)
        self.scales = np.maximum(np.abs(np.nan_to_num(parameters, posinf=0, neginf=0)), 1)
        """A large parameter has small sensitivities, which the absolute tolerance would let pass unchecked."""
        self.pulls, self.expected_pushes = 0, 0
        self.solved: dict[Any, Any] = {}

    def solve(self, run: Any, rhs: Any, span: Any, start: Any, atol: Any, jacobian: Any, **more: Any) -> Any:
        options = self.options | {"atol": atol} | more
        if options["method"] in IMPLICIT and jacobian is not None:
            if options["method"] == "LSODA" and len(start) <= LARGEST_DENSE:
                options["jac"] = lambda t, z: jacobian(t, z).toarray()
            else:
                options |= {"jac": jacobian, "method": "Radau" if options["method"] == "Radau" else "BDF"}
        if not np.isfinite(rhs(span[0], np.array(start))).all():  # SciPy would never find a first step
            refuse(FAILED, WAY_OUT)
        solution = run(integrate.solve_ivp, rhs, span, start, **options)
        if not solution.success:
            refuse(f"{FAILED}: {solution.message}", WAY_OUT)
        return solution

    def along(self, run: Any, directions: np.ndarray, **more: Any) -> Any:
        n, copies = len(self.y0), len(directions) + 1
        starts = [
            from_real_entries(row[self.count :], self.y0) if self.size > self.count else np.zeros(n)
            for row in directions
        ]

        def jacobian(t: Any, z: Any) -> Any:
            """It leaves out the second derivatives, which Newton's method converges without."""
            return sparse.kron(sparse.identity(copies), self.rate.jacobian(t, z[:n]), "csc")

        atol = np.tile(np.broadcast_to(self.options["atol"], n), copies)
        start = run(np.concatenate, [self.y0, *starts])
        return self.solve(run, Augmented(self.rate, directions), self.span, start, atol, jacobian, **more)

    def tangents(self, directions: np.ndarray, at: AtTimes) -> np.ndarray:
        """By direction, state and time."""
        times, is_dense = at.times, at.is_dense
        key = directions.tobytes(), is_dense or times.tobytes()
        if key not in self.solved:
            with self.surroundings.restored():
                if is_dense:
                    found = self.along(operator.call, directions, dense_output=True).sol
                else:
                    sign = 1 if self.span[1] > self.span[0] else -1
                    distinct, places = np.unique(sign * times, return_inverse=True)
                    found = self.along(operator.call, directions, t_eval=sign * distinct).y[:, places]
            if len(self.solved) > FEW:
                self.solved.clear()
            self.solved[key] = found
        found = self.solved[key](times) if is_dense else self.solved[key]
        found = found.reshape(-1, len(self.y0), len(times))
        self.check_follows(found[0], at.solution)
        return found[1:]

    def check_follows(self, states: np.ndarray, solution: np.ndarray) -> None:
        """Our solves take steps of their own, which may pass over a pulse that the user's has met."""
        share = max(SMALLEST_DRIFT, DRIFT * self.options["rtol"])
        drift = np.max(np.abs(states - solution), 1) - DRIFT * self.options["atol"]
        if np.any(drift > share * np.max(np.abs(solution), 1)):
            with self.surroundings.restored():  # a state may be small just at these times
                sizes = np.max(np.abs(np.hstack([solution, self.path(self.path.ts)])), 1)
            if np.any(drift > share * sizes):
                refuse(*DRIFTED)

    def push(self, tangent: np.ndarray, at: AtTimes) -> np.ndarray:
        if 1 < self.expected_pushes and self.size < 2 * self.expected_pushes:  # one solve serves them all
            every = self.tangents(np.diag(self.scales), at)
            return matrix_times(tangent / self.scales, every.reshape(self.size, -1)).reshape(every.shape[1:])
        size = np.max(np.abs(np.nan_to_num(tangent)) / self.scales) or 1.0
        return size * self.tangents(tangent[None] / size, at)[0]

    def pull(self, cotangent: np.ndarray, at: AtTimes) -> np.ndarray:
        if not cotangent.any():
            return np.zeros(self.size)
        self.pulls += 1
        if self.size > max(FEW, ADJOINT_COST * self.pulls) and not np.iscomplexobj(self.y0):
            with self.surroundings.restored():
                self.check_follows(self.path(at.times), at.solution)
                return self.pull_by_adjoint(cotangent, at.times)
        every = self.tangents(np.diag(self.scales), at)
        return np.real(matrix_times(every.reshape(self.size, -1), cotangent.ravel())) / self.scales

    @functools.cached_property
    def path(self) -> Any:
        rate, atol = self.rate, self.options["atol"]
        return self.solve(
            operator.call, rate.value, self.span, self.y0, atol, rate.jacobian, dense_output=True
        ).sol

    def pull_by_adjoint(self, cotangent: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Integrates the costate and the parameters' cotangent back, with a jump at each time that is read."""
        rate, path, n, size = self.rate, self.path, len(self.y0), np.max(np.abs(cotangent))
        if not np.isfinite(size):
            return np.full(self.size, np.nan)

        def rhs(t: Any, z: np.ndarray) -> np.ndarray:
            by_state, by_parameters = rate.callback.pull(rate.inputs(t, path(t).reshape(rate.shape)), -z[:n])
            return np.concatenate([by_state.ravel(), by_parameters])

        def jacobian(t: Any, z: np.ndarray) -> Any:
            return sparse.block_diag(
                [-rate.jacobian(t, path(t)).T, sparse.csc_array((self.count,) * 2)], "csc"
            )

        read = [k for k in np.argsort(-np.abs(times - self.span[0])) if cotangent[:, k].any()]
        z, atol = np.zeros(n + self.count), np.min(self.options["atol"])
        for k, end in zip(read, [*times[read[1:]], self.span[0]]):
            z[:n] += cotangent[:, k] / size
            if times[k] != end:
                z = self.solve(operator.call, rhs, (times[k], end), z, atol, jacobian, t_eval=[end]).y[:, -1]
        return size * np.concatenate([z[n:], z[:n]])[: self.size]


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
