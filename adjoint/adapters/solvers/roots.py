"""scipy.optimize's root finders, by the implicit function theorem.

The root stays SciPy's. `isolation` checks it, and gives it its derivative.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from adjoint import errors
from adjoint.adapters.common import bind, constant_copy, fail, named, refuse_if_used, take
from adjoint.adapters.protocols import Args, Function, Kwargs
from adjoint.adapters.solvers.callbacks import Call, Callback, Derivative, as_tuple, refuse_stored_floats
from adjoint.adapters.solvers.isolation import Fault, Root
from adjoint.dynamic import session
from adjoint.dynamic.calls import Calls, handles_instances
from adjoint.dynamic.reachable_state import ReachableState, reachable
from adjoint.runtime import trees

ON_SCALARS = {"brentq", "brenth", "bisect", "ridder", "toms748", "newton"}
SOLVERS = {*ON_SCALARS, "root_scalar", "fsolve", "root", "fixed_point"}
TOLERANCES = "tol xtol rtol fatol ftol xatol".split()
STARTS = "x0 x1 p0 a b bracket".split()
AT_ZERO = 1e-12
"""The size of unknowns that start and stay at zero. It lets the rounding of constants such as cos(pi / 2) pass."""
ON_A_BOUND = "hold that unknown fixed, and solve for the others."


class First:
    """The residual of a callback that returns its derivatives too."""

    def __init__(self, function: Function) -> None:
        self.function = function

    def __call__(self, *args: object) -> Any:
        return self.function(*args)[0]


class Displacement(First):
    def __call__(self, x: np.ndarray, *args: object) -> Any:  # type: ignore[override]
        return np.asarray(self.function(x, *args)) - x


class Slope(Derivative):
    """The gradient of an objective. Only derivatives call it."""

    def __init__(self, objective: Function, solver: str) -> None:
        self.objective = objective
        self.where = (errors.current_chain() or [errors.Position("<built-in>", 0, solver, "")])[-1]

    def original(self, call: Call) -> Call:
        return call._replace(function=self.objective)


@handles_instances(Slope)
def _slope(calls: Calls, slope: Slope, *args: object) -> Any:
    pulled = session.Pulled(slope.objective, args, {}, [0], calls.settings, calls, slope.where)
    return pulled.pull([pulled.value], [np.ones_like(pulled.value, float)[()]])[0]


def find(calls: Calls, f: Function, args: Args, kwargs: Kwargs) -> Any:
    name = f.__name__
    given, bound = named(f, args, kwargs), bind(f, args, kwargs)
    function, extra = next(iter(given.values())), as_tuple(given["args"])
    if name in ("newton", "fixed_point"):  # these unpack whatever they are given
        extra = tuple(calls.iterate(given["args"]))
    reachable = ReachableState(function, extra, given.get("callback"))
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

    x = differentiable_root(calls, name, function, extra, x, converged, given, reachable)
    refuse_stored_floats(calls, reachable, name)
    return with_solution(calls, name, result, x) if given.get("full_output", True) else x


def differentiable_root(
    calls: Calls,
    name: str,
    function: Function | Derivative,
    extra: Args,
    x: np.ndarray,
    converged: bool,
    given: Kwargs,
    reachable: ReachableState,
) -> Any:
    """A solver's `x`, with the derivative of the root of `function` that it is. `given` are its arguments."""
    x = take(calls, constant_copy(calls, x), () if not isinstance(x, np.ndarray) else ...)
    if not converged:
        fail(calls, [x], f"`{name}` did not converge", "give it a better start, or more iterations.")
        return x
    if not calls.store.reaches(function, extra):
        return x
    if np.iscomplexobj(x):
        calls.refuse(f"`{name}` finds a complex root", "solve for its real and imaginary parts with `root`.")
    settings = given | (given.get("options") or {})
    tolerance = 10 * max([1e-4, *(float(settings.get(key) or 0) for key in TOLERANCES)])
    root = Root(Callback(calls, function, extra, [x], 0, reachable), x, tolerance, _scale(name, x, given))
    low, high = _limits(name, given.get("bounds"))
    if root.fault is Fault.COUNT:
        calls.refuse(f"`{name}` has more equations than unknowns", "solve the normal equations instead.")
    elif np.any((root.best < low) | (root.best > high)):
        fail(calls, [x], f"`{name}` has stopped on a bound, and not at an interior minimum", ON_A_BOUND)
    elif root.fault is not None:
        cause = f"`{name}` has stopped where there is no root or interior minimum, or a singular Jacobian"
        way_out = "check that it is smooth there and the solution isolated, and tighten the tolerances."
        fail(calls, [x], cause, way_out)
    else:
        return root.derived(calls, x)
    return x


def _scale(name: str, x: np.ndarray, given: Kwargs) -> float:
    """The size to which a solver's accuracy relates: that of all its unknowns, at the end or at the start."""
    starts = [given[key] for key in STARTS if given.get(key) is not None]
    if not starts:  # these have a default
        starts = [given["bounds"] if name == "minimize_scalar" and given["bounds"] is not None else 1.0]
    sizes = np.abs(np.concatenate([np.ravel(np.asarray(part, float)) for part in (x, *starts)]))
    return float(np.max(sizes, initial=0, where=np.isfinite(sizes))) or AT_ZERO


def _limits(name: str, bounds: Any) -> tuple[Any, Any]:
    """NaN where there is none. `minimize` takes a pair for each unknown, and the other solvers one pair."""
    if bounds is None:
        return np.nan, np.nan
    if hasattr(bounds, "lb"):
        return bounds.lb, bounds.ub
    low, high = ([np.ravel(x)[0] for x in side] for side in zip(*bounds)) if name == "minimize" else bounds
    return np.array(low, float), np.array(high, float)


def with_solution(calls: Calls, name: str, result: Any, x: np.ndarray) -> Any:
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
                refuse_if_used(calls, floats, cause, "compute it from the solution.")
    return tuple.__new__(type(result), (x, *result[1:])) if isinstance(result, tuple) else result
