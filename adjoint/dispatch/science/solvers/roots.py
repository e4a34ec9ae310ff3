"""scipy.optimize's root finders, by the implicit function theorem.

The root stays SciPy's. A Newton step from it, whose value is taken out, carries the derivative.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from adjoint import errors
from adjoint.dispatch import session
from adjoint.dispatch.calls import Calls, handles_instances
from adjoint.dispatch.science.common import bind, change, fail, held, named, take, withhold
from adjoint.dispatch.science.solvers.callbacks import Callback, Direction, as_tuple, withhold_stored
from adjoint.dispatch.surroundings import Surroundings, reachable
from adjoint.runtime import trees

ON_SCALARS = {"brentq", "brenth", "bisect", "ridder", "toms748", "newton"}
SOLVERS = {*ON_SCALARS, "root_scalar", "fsolve", "root", "fixed_point"}
TOLERANCES = "tol xtol rtol fatol ftol xatol".split()


class First:
    """The residual of a callback that returns its derivatives too."""

    def __init__(self, function: Any) -> None:
        self.function = function

    def __call__(self, *args: Any) -> Any:
        return self.function(*args)[0]


class Displacement(First):
    def __call__(self, x: Any, *args: Any) -> Any:  # type: ignore[override]
        return np.asarray(self.function(x, *args)) - x


class Slope:
    """The gradient of an objective. Only derivatives call it."""

    def __init__(self, objective: Any, solver: str) -> None:
        self.objective = objective
        self.where = (errors.current_chain() or [errors.Position("<built-in>", 0, solver, "")])[-1]


@handles_instances(Slope)
def _slope(calls: Calls, slope: Slope, *args: Any) -> Any:
    pulled = session.Pulled(slope.objective, args, {}, [0], calls.settings, calls, slope.where)
    return pulled.pull([pulled.value], [np.ones_like(pulled.value, float)[()]])[0]


def find(calls: Calls, f: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    name = f.__name__
    given, bound = named(f, args, kwargs), bind(f, args, kwargs)
    function, extra = next(iter(given.values())), as_tuple(given["args"])
    if name == "newton" and isinstance(given["args"], list):
        extra = tuple(given["args"])
    surroundings = Surroundings(function, extra, given.get("callback"))
    if "full_output" in given:
        bound.arguments["full_output"] = True
    result = calls.run(f, *bound.args, **bound.kwargs)

    converged: Any
    if name == "fixed_point":
        x, converged, function = result, True, Displacement(function)
    elif name == "fsolve":
        x, converged = result[0], result[2] == 1
    elif name == "root":
        x, converged = result["x"], result["success"]
    elif name == "root_scalar":
        x, converged = result["root"], result["converged"]
    else:
        x, converged = (
            result[0],
            np.all(getattr(result, "converged", None) if len(result) > 2 else result[1].converged),
        )
    if any(given.get(key) and not callable(given[key]) for key in ("jac", "fprime", "fprime2")):
        function = First(function)

    x = settled(calls, name, function, extra, x, converged, given, surroundings)
    withhold_stored(calls, surroundings, name)
    return repacked(calls, name, result, x) if given.get("full_output", True) else x


def settled(
    calls: Calls,
    name: str,
    function: Any,
    extra: Any,
    x: Any,
    converged: Any,
    given: Any,
    surroundings: Surroundings,
) -> Any:
    """A solver's `x`, with the derivative of the root of `function` that it is."""
    x = take(calls, held(calls, x), () if not isinstance(x, np.ndarray) else ...)
    if not converged:
        fail(calls, [x], f"`{name}` did not converge", "give it a better start, or more iterations.")
    elif calls.store.reaches(function, extra):
        settings = given | (given.get("options") or {})
        tolerance = max([1e-4, *(float(settings.get(key) or 0) for key in TOLERANCES)])
        x = with_derivative(calls, name, function, extra, x, tolerance, surroundings)
    return x


def with_derivative(
    calls: Calls, name: str, function: Any, extra: Any, x: Any, tolerance: float, surroundings: Surroundings
) -> Any:
    if np.iscomplexobj(x):
        calls.refuse(f"`{name}` finds a complex root", "solve for its real and imaginary parts with `root`.")
    callback = Callback(calls, function, extra, [x], 0, surroundings)
    residual = calls.apply(np.ravel, callback.call(calls, [calls.run(np.multiply, x, 1.0)]))
    if residual.size != np.size(x):
        calls.refuse(f"`{name}` has more equations than unknowns", "solve the normal equations instead.")
    if name in ON_SCALARS or name == "root_scalar":  # the equations do not mix, even if there are many
        along = [(Direction(callback, np.zeros(callback.size)), np.ones_like(x)[()])]
        divide: Any = _divide
        slope = calls.run(np.ravel, callback.push(calls.outer, [x], along)[1][0])
    else:
        slope, divide = callback.jacobian(calls.outer, [x]), np.linalg.solve

    with np.errstate(all="ignore"):
        try:
            step = divide(slope, np.asarray(residual))
        except np.linalg.LinAlgError:
            step = np.inf
    if not np.all(np.abs(step) <= 10 * tolerance * (1 + np.abs(np.ravel(x)))) or not np.isfinite(slope).all():
        cause = f"`{name}` has stopped where there is no root or interior minimum, or a singular Jacobian"
        fail(calls, [x], cause, "check that the function is smooth there, and that the solution is isolated.")
        return x
    zeros = calls.apply(np.reshape, calls.apply(divide, slope, change(calls, residual)), np.shape(x))
    return calls.apply(np.subtract, x, zeros)


def _divide(slope: Any, residual: Any) -> Any:
    return residual / slope


def repacked(calls: Calls, name: str, result: Any, x: Any) -> Any:
    """The residual at the root stays zero. The other floats are by-products of the iteration."""
    if name == "fixed_point":
        return x
    for report in (
        part for part in (result if isinstance(result, tuple) else [result]) if isinstance(part, dict)
    ):
        for key, value in report.items():
            if key in ("x", "root"):
                report[key] = x
            elif key not in ("fun", "fvec"):
                floats = [part for part in reachable(value) if trees.is_inexact(part)]
                floats = [part for part in floats if not calls.store.is_active(part)]
                cause = f"`{key}` in the result of `{name}` has no derivative"
                withhold(calls, floats, cause, "compute it from the solution.")
    return tuple.__new__(type(result), (x, *result[1:])) if isinstance(result, tuple) else result
