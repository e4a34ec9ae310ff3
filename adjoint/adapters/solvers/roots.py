"""scipy.optimize's root finders, by the implicit function theorem.

The root stays SciPy's. `isolation` checks it, and gives it its derivative.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from adjoint.adapters.common import bind, constant_copy, fail, named, refuse_if_used, take
from adjoint.adapters.protocols import Args, Function, Kwargs, Numeric
from adjoint.adapters.solvers import equations
from adjoint.adapters.solvers.callbacks import FEW, Callback, Derivative, as_tuple, refuse_stored_floats
from adjoint.adapters.solvers.isolation import Fault, Root
from adjoint.dynamic.calls import Calls
from adjoint.dynamic.reachable_state import ReachableState, reachable
from adjoint.runtime import trees

ON_SCALARS = {"brentq", "brenth", "bisect", "ridder", "toms748", "newton"}
SOLVERS = {*ON_SCALARS, "root_scalar", "fsolve", "root", "fixed_point"}
LINEAR = ("nnls", "lsq_linear")
TOLERANCES = set("tol xtol rtol fatol ftol xatol xrtol".split())
STARTS = set("x0 x1 p0 a b bracket init".split())
AT_ZERO = 1e-12
"""The size of unknowns that start and stay at zero. It lets the rounding of constants such as cos(pi / 2) pass."""


def find(calls: Calls, f: Function, args: Args, kwargs: Kwargs) -> Any:
    name = f.__name__
    given, bound = named(f, args, kwargs), bind(f, args, kwargs)
    function, extra = next(iter(given.values())), extra_arguments(calls, name, given)
    reachable = ReachableState(function, extra, given.get("callback"))
    if "full_output" in given:
        bound.arguments["full_output"] = True
    result = calls.run(f, *bound.args, **bound.kwargs)
    if (equation := equation_of(name, given)) is not equations.whole:
        function, extra = equation, (function, extra)
    x = differentiable_root(calls, name, function, extra, *outcome(name, result), given, reachable)
    refuse_stored_floats(calls, reachable, name)
    return with_solution(calls, name, result, x, reachable) if given.get("full_output", True) else x


def extra_arguments(calls: Calls, name: str, given: Kwargs) -> Args:
    if name in ("newton", "fixed_point"):  # these unpack whatever they are given
        return tuple(calls.iterate(given["args"]))
    if name in ("find_root", "find_minimum"):  # and these make arrays of it
        args = given["args"] if np.iterable(given["args"]) else [given["args"]]
        return tuple(calls.apply(np.asarray, x) for x in calls.iterate(args))
    return as_tuple(given["args"])


def equation_of(name: str, given: Kwargs) -> Function:
    """How the callback gives the residual, or the objective."""
    if name == "fixed_point":
        return equations.displacement
    flags = (given.get(key) for key in ("jac", "fprime", "fprime2"))
    has_more = any(flag and not callable(flag) and not isinstance(flag, str) for flag in flags)
    return equations.first if has_more else equations.whole


def outcome(name: str, result: Any) -> tuple[Any, bool]:
    """The solution in a solver's full output, and whether it has converged."""
    if name in ON_SCALARS:
        return result[0], result[1].converged if len(result) == 2 else bool(np.all(result.converged))
    if name == "fixed_point":
        return result, True
    if name == "nnls":
        return result[0], True
    if name == "fsolve":
        return result[0], result[2] == 1
    if name in ("leastsq", "curve_fit"):
        return result[0], result[4] in (1, 2, 3, 4)
    if name == "root_scalar":
        return result["root"], result["converged"]
    return result["x"], bool(np.all(result["success"]))


def unconverged(calls: Calls, name: str, x: Numeric) -> Any:
    x = take(calls, constant_copy(calls, x), ... if isinstance(x, np.ndarray) else ())
    fail(calls, [x], f"`{name}` did not converge", "give it a better start, or more iterations.")
    return x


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
    if not converged:
        return unconverged(calls, name, x)
    x = take(calls, constant_copy(calls, x), ... if isinstance(x, np.ndarray) else ())
    if not calls.store.reaches(function, extra) or not np.size(x):
        return x
    if np.iscomplexobj(x):
        calls.refuse(f"`{name}` finds a complex root", "solve for its real and imaginary parts with `root`.")
    callback = Callback(calls, function, extra, [x], 0, reachable)
    root = Root(callback, x, tolerance_of(given), scale_of(name, x, given))
    if root.fault is Fault.COUNT:
        calls.refuse(f"`{name}` has more equations than unknowns", "solve the normal equations instead.")
    if root.fault is None:
        return root.derived(calls, x)
    cause = f"`{name}` has stopped where there is no root or interior minimum, or a singular Jacobian"
    fail(
        calls,
        [x],
        cause,
        "check that it is smooth there and the solution isolated, and tighten the tolerances.",
    )
    return x


def tolerance_of(given: Kwargs) -> float:
    """How far a Newton step may move a solution, as a share of its size."""
    settings = given | (given.get("options") or given.get("tolerances") or {})
    return 10 * max([1e-4, *(float(settings[key] or 0) for key in settings.keys() & TOLERANCES)])


def scale_of(name: str, x: Numeric, given: Kwargs) -> float:
    """The size to which a solver's accuracy relates: that of all its unknowns, at the end or at the start."""
    starts = [given[key] for key in given.keys() & STARTS if given[key] is not None]
    if name in LINEAR:  # their `b` is no start
        starts = [given.get("x0", 0.0)]
    elif not starts:  # these have a default
        starts = [given["bounds"] if name == "minimize_scalar" and given.get("bounds") is not None else 1.0]
    return _largest([x, *starts]) or AT_ZERO


def _largest(x: Any) -> float:
    if isinstance(x, (int, float)):
        return abs(x) if math.isfinite(x) else 0.0
    if isinstance(x, (list, tuple)):
        return max(map(_largest, x), default=0.0)
    if type(x) is np.ndarray and x.dtype == float and x.size <= FEW:
        return _largest(x.tolist())
    sizes = np.abs(np.asarray(x, float))
    return float(sizes.max(initial=0, where=np.isfinite(sizes)))


def limits_of(name: str, bounds: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
    """`minimize` takes a pair for each unknown, and the other solvers one pair."""
    low: Any
    high: Any
    if bounds is None:
        low, high = -np.inf, np.inf
    elif hasattr(bounds, "lb"):
        low, high = bounds.lb, bounds.ub
    elif name == "minimize":
        low = np.hstack([-np.inf if pair[0] is None else pair[0] for pair in bounds])
        high = np.hstack([np.inf if pair[1] is None else pair[1] for pair in bounds])
    else:
        low, high = bounds
    return np.ravel(low) + np.zeros(count), np.ravel(high) + np.zeros(count)


def with_solution(calls: Calls, name: str, result: Any, x: np.ndarray | None, state: ReachableState) -> Any:
    """The residual at the root stays zero. The other floats are by-products of the iteration."""
    if name == "fixed_point":
        return x
    given = {id(calls.store.root(part) if isinstance(part, np.ndarray) else part) for part in state.objects}

    def is_new(part: object) -> bool:
        """A result may hold an argument, such as the matrix of a constraint."""
        owner = calls.store.root(part) if isinstance(part, np.ndarray) else part
        return trees.is_inexact(part) and id(owner) not in given and not calls.store.is_active(part)

    for report in (
        part for part in (result if isinstance(result, tuple) else [result]) if isinstance(part, dict)
    ):
        for key, value in report.items():
            if key in ("x", "root"):
                report[key] = x
            elif key not in ("fun", "fvec", "f_x"):
                floats = [*filter(is_new, reachable(value))]
                cause = f"`{key}` in the result of `{name}` has no derivative"
                refuse_if_used(calls, floats, cause, "compute it from the solution.")
    return tuple.__new__(type(result), (x, *result[1:])) if isinstance(result, tuple) else result
