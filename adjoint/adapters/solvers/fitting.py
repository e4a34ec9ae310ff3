"""scipy.optimize's least-squares fits. A fit is a minimum of its cost."""

from __future__ import annotations

from typing import Any

import numpy as np

from adjoint.adapters.common import bind, constant_copy, fail, named, refuse_if_used, take
from adjoint.adapters.protocols import Args, Function, Kwargs
from adjoint.adapters.solvers import equations, roots
from adjoint.adapters.solvers.callbacks import Callback, as_tuple, refuse_stored_floats
from adjoint.adapters.solvers.optimality import Minimum
from adjoint.dynamic.calls import Calls
from adjoint.dynamic.reachable_state import ReachableState

FITS = ("least_squares", "leastsq", "curve_fit", *roots.LINEAR)


def fit(calls: Calls, f: Function, args: Args, kwargs: Kwargs) -> Any:
    name, given, bound = f.__name__, named(f, args, kwargs), bind(f, args, kwargs)
    residuals: Function = equations.residuals
    if name == "curve_fit":
        given |= given.pop("kwargs")
        residuals, extra = equations.misfit, (given["f"], *observations(calls, given))
    elif name in roots.LINEAR:
        residuals, extra = equations.linear, (given["A"], given["b"])
        given = {"fun": residuals, "bounds": (0, np.inf)} | given
    elif name == "leastsq":
        extra = given["func"], as_tuple(given["args"]), {}
    else:
        extra = given["fun"], given["args"], given["kwargs"] or {}
    loss = given.get("loss", "linear"), given.get("f_scale", 1.0)
    reachable = ReachableState(extra, loss, given.get("callback"))
    if "full_output" in given:
        bound.arguments["full_output"] = True
    result = calls.run(f, *bound.args, **bound.kwargs)
    x, converged = roots.outcome(name, result)
    report = result if isinstance(result, dict) else {} if name == "nnls" else result[2]
    if name == "lsq_linear":
        given["x0"] = np.array(result.unbounded_sol[0])

    if not converged:
        x = roots.unconverged(calls, name, x)
    else:
        minimum = Minimum(calls, name, equations.cost, (*loss, residuals, *extra), x, given, reachable)
        x = minimum.derived()
        if not is_determined(Callback(calls, residuals, extra, [minimum.point], 0, reachable), minimum):
            cause = f"the residuals of `{name}` do not determine all of its unknowns"
            fail(
                calls,
                [x := constant_copy(calls, x)],
                cause,
                "remove the redundant ones, or regularise the fit.",
            )
    roots.with_solution(calls, name, report, x, reachable)
    with reachable.restored():
        values = calls.apply(np.array, calls.apply(residuals, calls.apply(np.array, x), *extra), float)
    refuse_stored_floats(calls, reachable, name)
    if name == "nnls":
        return x, calls.apply(np.linalg.norm, values)
    if result is report:
        result.update(fun=values, cost=calls.apply(equations.cost_of, values, *loss))
        return result
    report["fvec"] = values
    if result[1] is not None:
        cause = f"the covariance in the result of `{name}` has no derivative"
        refuse_if_used(calls, [result[1]], cause, "compute it from the `jacobian` of the residuals.")
    if given["full_output"]:
        return x, *result[1:]
    return x, result[1 if name == "curve_fit" else 4]


def observations(calls: Calls, given: Kwargs) -> Args:
    """The `xdata`, `ydata` and `sigma` that `curve_fit` uses."""
    x, y, sigma = given["xdata"], given["ydata"], given["sigma"]
    if given["nan_policy"] != "omit":
        return x, y, sigma
    x, y = calls.apply(np.asarray, x, float), calls.apply(np.asarray, y, float)
    kept = np.flatnonzero(~(np.isnan(x).any(tuple(range(x.ndim - 1))) | np.isnan(y)))
    if np.ndim(sigma) and len(kept) < len(y):
        sigma = take(calls, calls.apply(np.asarray, sigma), np.ix_(*[kept] * np.ndim(sigma)))
    return take(calls, x, (..., kept)), take(calls, y, kept), sigma


def is_determined(residuals: Callback, minimum: Minimum) -> bool:
    """The Hessian of the cost cannot tell: it is singular only at the exact minimum."""
    with minimum.state.restored():
        jacobian = residuals.jacobian([minimum.point.copy()])[:, minimum.side == 0]
    lengths = np.linalg.norm(jacobian, axis=0)
    if not np.all(np.isfinite(lengths) & (lengths > 0)):
        return False
    return not len(lengths) or bool(np.linalg.matrix_rank(jacobian / lengths, 1e-7) == len(lengths))
