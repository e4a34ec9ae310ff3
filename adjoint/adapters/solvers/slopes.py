"""The gradient of an objective as an equation, and compiled Jacobians of equations by their unknowns."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from adjoint import errors
from adjoint.adapters.protocols import Args, Function, Numeric
from adjoint.adapters.solvers.callbacks import Call, Derivative
from adjoint.driver.settings import Settings
from adjoint.driver.versions import versions_of
from adjoint.dynamic import session
from adjoint.dynamic.calls import NOT_SPECIALISED, Calls, handles_instances
from adjoint.frontend.callees import Request
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import Value
from adjoint.specialize.derivatives import nested
from adjoint.specialize.interpreter.calls import handles

SETTINGS = Settings(backend="numpy", speculates=False)


class Slope(Derivative):
    """For the general translation. `callback` is the user's function, which the objective calls."""

    def __init__(self, objective: Function, solver: str, callback: Function) -> None:
        self.objective, self.callback = objective, callback
        self.where = (errors.current_chain() or [errors.Position("<built-in>", 0, solver, "")])[-1]

    def original(self, call: Call) -> Call:
        return call._replace(function=self.objective)


@handles_instances(Slope)
def _slope(calls: Calls, f: Slope, x: object, *args: object) -> Any:
    if (found := calls.run_specialised(slope, (x, f.objective, *args), {})) is not NOT_SPECIALISED:
        return found
    pulled = session.Pulled(f.objective, (x, *args), {}, [0], calls.settings, calls, f.where)
    return pulled.pull([pulled.value], [np.ones_like(pulled.value, float)[()]])[0]


def slope(x: Numeric, objective: Function, *args: object) -> Any:
    """For compiled code."""
    return _gradient(x, objective, *args)


def _gradient(x: Numeric, objective: Function, *args: object) -> Any:
    """Only the specialiser knows what this gives."""


@handles(_gradient)
def _inline_gradient(s: Specialiser, _: object, x: Value, objective: Value, *args: Value) -> Value:
    return nested.gradient(s, Request("grad", (0,), single=True), objective, ([x, *args], {}))


class Tangents:
    """Of `equation(x, *args)`, by x. Many callbacks share an equation, so the versions are kept with the callback."""

    def __init__(self, equation: Function, callback: Function, is_batch: bool) -> None:
        request = Request("jvp", (0,), batched=is_batch)
        self.equation, self.versions = equation, versions_of(callback, request, -1, (), SETTINGS)

    def compiled(self, x: Numeric, args: Args) -> tuple[Callable[..., Any], bool] | None:
        """For arguments like these: the tangent's code, if it has no effect; and whether it has no test or kink."""
        version = self.versions.find(self.equation, (x, *args), {})[0]
        if version.reason is not None or not version.is_pure:
            return None
        primal = (
            functools.partial(version.primal, self.equation) if version.takes_function else version.primal
        )
        return primal, not version.has_notes
