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
LARGEST_CONDITION = 1e15
ON_A_BOUND = "hold that unknown fixed, and solve for the others."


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
    """A solver's `x`, with the derivative of the root of `function` that it is. `given` are its arguments."""
    x = take(calls, held(calls, x), () if not isinstance(x, np.ndarray) else ...)
    if not converged:
        fail(calls, [x], f"`{name}` did not converge", "give it a better start, or more iterations.")
        return x
    if not calls.store.reaches(function, extra):
        return x
    if np.iscomplexobj(x):
        calls.refuse(f"`{name}` finds a complex root", "solve for its real and imaginary parts with `root`.")
    callback = Callback(calls, function, extra, [x], 0, surroundings)
    residual = calls.apply(np.ravel, callback.call(calls, [calls.run(np.multiply, x, 1.0)]))
    if residual.size != np.size(x):
        calls.refuse(f"`{name}` has more equations than unknowns", "solve the normal equations instead.")
    slope = _diagonal_slope(calls, callback, x) if name in (*ON_SCALARS, "root_scalar") else None
    slope = callback.jacobian(calls.outer, [x]) if slope is None else slope
    if fault := _fault(name, np.ravel(x), _newton_step(slope, residual), given):
        fail(calls, [x], *fault)
        return x
    zeros = calls.apply(np.reshape, calls.apply(_divide, slope, change(calls, residual)), np.shape(x))
    return calls.apply(np.subtract, x, zeros)


def _diagonal_slope(calls: Calls, callback: Callback, x: Any) -> Any:
    """The Jacobian as a vector, unless the equations mix: `newton` takes many, and assumes that they do not."""
    still, weights = (
        Direction(callback, np.zeros(callback.size)),
        np.random.default_rng(0).random(np.shape(x)),
    )
    along = [np.ones_like(x)[()], *([weights] if np.size(x) > 1 else [])]
    slope, *weighted = callback.push(calls.outer, [x], [(still, tangent) for tangent in along])[1]
    if weighted and not np.allclose(np.ravel(weighted), np.ravel(slope) * np.ravel(weights), 1e-6, 0):
        return None
    return calls.run(np.ravel, slope)


def _newton_step(slope: np.ndarray, residual: np.ndarray) -> Any:
    """It is not finite if the Jacobian is singular, even just to rounding, whatever the units of the unknowns."""
    with np.errstate(all="ignore"):
        if slope.ndim == 1:
            return np.where(np.isfinite(slope), residual / slope, np.inf)
        balanced = slope / np.max(np.abs(slope), 1, keepdims=True)
        balanced = balanced / np.max(np.abs(balanced), 0)
        is_regular = np.isfinite(balanced).all() and np.linalg.cond(balanced, 1) < LARGEST_CONDITION
        return np.linalg.solve(slope, residual) if is_regular else np.inf


def _fault(name: str, x: np.ndarray, step: Any, given: Any) -> tuple[str, str] | None:
    """Why x is not the root that one more Newton step would reach, and the way out."""
    settings = given | (given.get("options") or {})
    tolerance = max([1e-4, *(float(settings.get(key) or 0) for key in TOLERANCES)])
    if not np.all(np.abs(step) <= 10 * tolerance * (1 + np.abs(x))):
        cause = f"`{name}` has stopped where there is no root or interior minimum, or a singular Jacobian"
        return cause, "check that the function is smooth there, and that the solution is isolated."
    low, high = _limits(name, given.get("bounds"))
    if np.any((x - step < low) | (x - step > high)):
        return f"`{name}` has stopped on a bound", ON_A_BOUND
    return None


def _limits(name: str, bounds: Any) -> tuple[Any, Any]:
    """NaN where there is none. `minimize` takes a pair for each unknown, and the other solvers one pair."""
    if bounds is None:
        return np.nan, np.nan
    if hasattr(bounds, "lb"):
        return bounds.lb, bounds.ub
    low, high = ([np.ravel(x)[0] for x in side] for side in zip(*bounds)) if name == "minimize" else bounds
    return np.array(low, float), np.array(high, float)


def _divide(slope: Any, residual: Any) -> Any:
    return residual / slope if slope.ndim == 1 else np.linalg.solve(slope, residual)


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
