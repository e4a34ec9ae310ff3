"""An integrand as one derivative sees it, with its parameters; and the integrand of its forward sensitivities."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from adjoint.adapters.solvers import compiled_rates
from adjoint.adapters.solvers.callbacks import Call, Callback, Derivative, Direction
from adjoint.adapters.solvers.integrands import NO_STATE, Integrand, Pull, Rhs
from adjoint.adapters.solvers.paths import Path
from adjoint.dynamic.calls import Calls, handles_instances
from adjoint.dynamic.store import Sealed


class Rate(Sealed):
    def __init__(self, integrand: Integrand, calls: Calls, leaves: list[Any] | None = None) -> None:
        """The parameters are the `leaves`; or else what it reads that is active in `calls`."""
        function, example = integrand.function, integrand.at(*integrand.example)
        self.integrand, self.size = integrand, integrand.size
        self.callback = Callback(
            calls, function, integrand.args, example, integrand.state, integrand.reachable, leaves
        )
        self.inner = function if isinstance(function, Augmented) else None
        self.base: Rate = self.inner.rate.base if self.inner else self
        """That of the user's own function."""
        self.is_compiled = (self.inner.rate if self.inner else self).callback.is_compiled

    def forward(self, directions: np.ndarray) -> Rhs:
        """From the state and its tangent in each direction, to the value and its tangents. See `compiled_rates`."""
        own = self.callback, directions
        if (inner := self.inner) is None:
            call: Any = self.integrand, *own
            quick, exact = compiled_rates.partials, compiled_rates.tangents
        else:
            call = inner.rate.integrand, inner.rate.callback, inner.directions, *own
            quick, exact = compiled_rates.second_partials, compiled_rates.second_tangents  # type: ignore[assignment]
        careful = functools.cache(lambda: exact(*call) or self._pushed(directions))
        return quick(*call, careful) or careful()  # type: ignore[call-arg]

    def _pushed(self, directions: np.ndarray) -> Rhs:
        integrand, seeds = self.integrand, [Direction(self.callback, row) for row in directions]
        push = self.callback.pusher(integrand.at(*integrand.example), seeds)

        def rhs(t: float, z: np.ndarray) -> np.ndarray:
            y, *tangents = z.reshape(len(seeds) + 1, *integrand.shape)
            value, changes = push(integrand.inputs(t, y), tangents)
            return integrand.rows([value, *changes])

        return rhs

    def values(self) -> Rhs:
        """For a solver to call. It may reuse its result."""
        compiled = None if self.inner else compiled_rates.values(self.integrand, self.callback)
        return compiled or self.integrand.plain()

    def adjoint(self, path: Path) -> Rhs:
        """From the costate and the parameters' cotangent to their rates, along a solution."""
        compiled = None if self.inner else compiled_rates.adjoint(self.integrand, self.callback, path)
        return compiled or compiled_rates.along(self.backward(), path, self.size)

    def backward(self) -> Pull:
        def pull(t: float, y: np.ndarray, cotangent: np.ndarray) -> np.ndarray:
            by_state, by_parameters = self.callback.pull(self.integrand.at(t, y), cotangent)
            return np.concatenate([() if by_state is None else by_state, by_parameters], None)

        if (inner := self.inner) is None:
            return compiled_rates.pullback(self.integrand, self.callback) or pull
        rate = inner.rate
        return (
            compiled_rates.second_pullback(rate.integrand, rate.callback, inner.directions, self.callback)
            or pull
        )


class Augmented(Derivative, Sealed):
    """A function's value, followed by its tangent in each direction. So is its state."""

    def __init__(self, rate: Rate, directions: np.ndarray) -> None:
        self.rate, self.directions = rate, directions

    @functools.cached_property
    def rhs(self) -> Rhs:
        return self.rate.forward(self.directions)

    @functools.cached_property
    def seeds(self) -> list[Direction]:
        return [Direction(self.rate.callback, row) for row in self.directions]

    def __call__(self, t: float, z: np.ndarray = NO_STATE) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self.rhs(t, z).copy()

    def original(self, call: Call) -> Call:
        (t, *z), integrand = call.args, self.rate.integrand
        inputs = integrand.at(t, z[0][: integrand.size] if z else NO_STATE)
        return Call(integrand.function, (*inputs, *integrand.args), self.rate.callback.state_in(inputs))


@handles_instances(Augmented)
def _augmented_inside_a_derivative(
    calls: Calls, augmented: Augmented, t: float, z: np.ndarray = NO_STATE
) -> Any:
    rate, seeds = augmented.rate, augmented.seeds
    y, *tangents = calls.iterate(calls.apply(np.reshape, z, (len(seeds) + 1, *rate.integrand.shape)))
    value, changes = rate.callback.push(calls, rate.integrand.inputs(t, y, calls.apply), zip(seeds, tangents))
    return rate.integrand.rows([value, *changes], calls.apply)
