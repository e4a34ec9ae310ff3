"""The right-hand side of an ODE, and that of its forward sensitivities."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from adjoint.adapters.protocols import Args, Function, Run, Shape
from adjoint.adapters.solvers import second_tangents
from adjoint.adapters.solvers.callbacks import (
    Call,
    Callback,
    Derivative,
    Direction,
    Inputs,
    Pusher,
    SealedFunction,
)
from adjoint.adapters.solvers.noise import NoiseMonitor
from adjoint.adapters.solvers.pieces import Piece
from adjoint.dynamic.calls import Calls, handles_instances
from adjoint.dynamic.reachable_state import ReachableState


class Rate:
    """A right-hand side, whatever the order and the shapes in which the solver passes its arguments."""

    def __init__(
        self,
        calls: Calls,
        function: Function,
        args: Args,
        state: int,
        shape: Shape,
        y0: np.ndarray,
        reachable: ReachableState,
    ) -> None:
        self.state, self.shape, self.size = state, shape, len(y0)
        self.callback = Callback(calls, function, args, self.at(0.0, y0), state, reachable)

    def inputs(self, t: float, y: np.ndarray, run: Run = operator.call) -> list[Any]:
        return [run(np.float64, t), y][:: 1 if self.state else -1]

    def at(self, t: float, y: np.ndarray) -> list[Any]:
        """The inputs for a flat state, which no derivative follows."""
        return self.inputs(t, np.array(y).reshape(self.shape))

    def rows(self, parts: list[Any], run: Run = operator.call) -> Any:
        """Some values of the rate, end to end. `solve_ivp` lets one number stand for every state."""
        rows = run(np.array, parts)
        if rows.size < len(parts) * self.size:
            return run(np.repeat, rows, self.size)
        return rows.ravel() if run is operator.call else run(np.ravel, rows)

    def value(self, t: float, y: np.ndarray, run: Run = operator.call) -> Any:
        inputs = self.inputs(t, run(np.array, run(np.reshape, y, self.shape)), run)
        return self.rows([run(self.callback.function, *inputs, *self.callback.args)], run)

    def jacobian(self, t: float, y: np.ndarray) -> Any:
        if isinstance(function := self.callback.function, Augmented):
            return function.jacobian(t, y)
        return sparse.csc_array(np.broadcast_to(self.callback.jacobian(self.at(t, y)), (self.size,) * 2))


class Augmented(Derivative):
    """The right-hand side for the state, followed by its tangent in each direction, within one piece of time."""

    def __init__(
        self, rate: Rate, directions: list[Direction], push: Pusher, least: np.ndarray, piece: Piece
    ) -> None:
        self.rate, self.directions, self.push, self.piece = rate, directions, SealedFunction(push), piece
        self.guard: NoiseMonitor | None = None
        self.least = least
        """A size that is negligible for each state."""

    def __call__(self, t: float, z: np.ndarray) -> Any:
        if self.guard is not None:
            self.guard.check(t, z)
        rate = self.rate
        y, *tangents = z.reshape(-1, *rate.shape)
        value, changes = self.push.call(rate.inputs(self.piece.within(t), y), tangents)
        return rate.rows([value, *changes])

    def jacobian(self, t: float, z: np.ndarray) -> Any:
        """For Newton's method, whose answer does not depend on it. So differences do for the second derivatives.

        Without those it takes tiny steps through a stiff reaction.
        """
        n, here, columns = self.rate.size, self(t, z), []
        for k, step in enumerate(1e-7 * np.maximum(np.abs(z[:n]), self.least)):
            moved = z.copy()
            moved[k] += step
            column = np.nan_to_num((self(t, moved) - here) / step, posinf=0, neginf=0)
            rows = n + np.flatnonzero(column[n:])
            columns.append((column[rows], rows, np.full(len(rows), k)))
        values, *places = map(np.concatenate, zip(*columns))
        diagonal = sparse.kron(sparse.identity(len(z) // n), self.rate.jacobian(self.piece.within(t), z[:n]))
        return (diagonal + sparse.coo_array((values, places), diagonal.shape)).tocsc()

    def pusher(self, callback: Callback, inputs: Inputs, directions: Sequence[Direction]) -> Pusher | None:
        rate = self.rate
        twice = second_tangents.pusher(
            rate.callback, rate.at(0.0, inputs[1][: rate.size]), self.directions, callback, directions
        )

        def push(inputs: Inputs, moved: Sequence[np.ndarray]) -> Any:
            assert twice is not None
            (y, *tangents), *changes = (z.reshape(-1, *rate.shape) for z in (inputs[1], *moved))
            value, found = twice(rate.inputs(self.piece.within(inputs[0]), y), [tangents, *changes])
            return rate.rows(value), [*map(rate.rows, found)]

        return twice and push

    def puller(self, callback: Callback, inputs: Inputs) -> Pusher | None:
        rate = self.rate
        twice = second_tangents.puller(
            rate.callback, rate.at(0.0, inputs[1][: rate.size]), self.directions, callback
        )

        def pull(inputs: Inputs, cotangent: np.ndarray) -> Any:
            assert twice is not None
            (y, *tangents), cotangents = inputs[1].reshape(-1, *rate.shape), cotangent.reshape(-1, rate.size)
            return twice(rate.inputs(self.piece.within(inputs[0]), y), (tangents, cotangents))

        return twice and pull

    def original(self, call: Call) -> Call:
        (t, z), rate = call.args, self.rate
        inputs = rate.at(self.piece.within(t), z[: rate.size])
        return Call(rate.callback.function, (*inputs, *rate.callback.args), inputs[rate.state])


@handles_instances(Augmented)
def _augmented_inside_a_derivative(calls: Calls, augmented: Augmented, t: float, z: np.ndarray) -> Any:
    rate = augmented.rate
    y, *tangents = calls.iterate(calls.apply(np.reshape, z, (-1, *rate.shape)))
    inputs = rate.inputs(augmented.piece.within(t), y, calls.apply)
    value, changes = rate.callback.push(calls, inputs, zip(augmented.directions, tangents))
    return rate.rows([value, *changes], calls.apply)
