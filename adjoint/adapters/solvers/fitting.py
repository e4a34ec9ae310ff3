"""scipy.optimize's least-squares fits. A fit is a root of the gradient of its cost."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from adjoint.adapters.common import bind, constant_copy, fail, named, refuse_if_used
from adjoint.adapters.protocols import Args, Function, Kwargs
from adjoint.adapters.solvers import roots
from adjoint.adapters.solvers.callbacks import Callback, as_tuple, refuse_stored_floats
from adjoint.dynamic.calls import Calls
from adjoint.dynamic.reachable_state import ReachableState

FITS = {"least_squares", "leastsq", "curve_fit"}


class Residuals:
    def __init__(self, function: Function, args: Sequence[object], kwargs: Kwargs) -> None:
        self.function, self.args, self.kwargs = function, args, kwargs

    def __call__(self, x: np.ndarray) -> Any:
        return np.ravel(np.asarray(self.function(x, *self.args, **self.kwargs)))

    def cost(self, x: np.ndarray) -> Any:
        return np.sum(self(x) ** 2) / 2


def misfit(
    parameters: np.ndarray, model: Function, xdata: object, ydata: ArrayLike, sigma: ArrayLike | None
) -> Any:
    """What `curve_fit` minimises the squares of."""
    if isinstance(xdata, (list, tuple, np.ndarray)):
        xdata = np.asarray(xdata, float)
    errors = np.asarray(model(xdata, *parameters)) - np.asarray(ydata, float)
    if sigma is None:
        return errors
    sigma = np.asarray(sigma)
    if sigma.ndim == 2 and sigma.size > 1:
        return np.linalg.solve(np.linalg.cholesky(sigma), errors)
    return errors / sigma


def fit(calls: Calls, f: Function, args: Args, kwargs: Kwargs) -> Any:
    name, given, bound = f.__name__, named(f, args, kwargs), bind(f, args, kwargs)
    if name == "curve_fit":
        given |= given["kwargs"]
        residuals = Residuals(misfit, [given[key] for key in ("f", "xdata", "ydata", "sigma")], {})
    elif name == "leastsq":
        residuals = Residuals(given["func"], as_tuple(given["args"]), {})
    else:
        residuals = Residuals(given["fun"], given["args"], given["kwargs"] or {})
    if given.get("loss", "linear") != "linear" or given.get("nan_policy") == "omit":
        cause = f"`{name}` has a robust `loss`, or omits NaN"
        calls.refuse(cause, "write the cost out, and give it to `minimize`.")
    if calls.store.reaches(given.get("bounds")):
        calls.refuse(f"`{name}` has differentiated bounds", "make them constants.")
    reachable = ReachableState(residuals, given.get("callback"))
    if "full_output" in given:
        bound.arguments["full_output"] = True
    result = calls.run(f, *bound.args, **bound.kwargs)
    if name == "least_squares":
        x, report, converged = result["x"], result, result["success"]
    else:
        x, report, converged = result[0], result[2], result[4] in (1, 2, 3, 4)

    if converged and not is_determined(calls, residuals, x, reachable):
        cause = f"the residuals of `{name}` do not determine all of its unknowns"
        fail(
            calls, [x := constant_copy(calls, x)], cause, "remove the redundant ones, or regularise the fit."
        )
    elif np.any(report.get("active_mask")):
        cause = f"`{name}` has stopped on a bound"
        fail(calls, [x := constant_copy(calls, x)], cause, roots.ON_A_BOUND)
    else:
        slope = roots.Slope(residuals.cost, name)
        x = roots.differentiable_root(calls, name, slope, (), x, converged, given, reachable)
    roots.with_solution(calls, name, report, x)
    with reachable.restored():
        values = calls.apply(np.array, calls.apply(residuals, calls.apply(np.array, x)), float)
    refuse_stored_floats(calls, reachable, name)
    if name == "least_squares":
        cost = calls.apply(np.multiply, 0.5, calls.apply(np.dot, values, values))
        result.update(fun=values, cost=cost)
        return result
    report["fvec"] = values
    if result[1] is not None:
        cause = f"the covariance in the result of `{name}` has no derivative"
        refuse_if_used(calls, [result[1]], cause, "compute it from the `jacobian` of the residuals.")
    if given["full_output"]:
        return x, *result[1:]
    return x, result[1 if name == "curve_fit" else 4]


def is_determined(calls: Calls, residuals: Residuals, x: np.ndarray, reachable: ReachableState) -> bool:
    """The Hessian of the cost cannot tell: it is singular only at the exact minimum."""
    with reachable.restored():
        jacobian = Callback(calls, residuals, (), [x], 0, reachable).jacobian([np.array(x)])
    lengths = np.linalg.norm(jacobian, axis=0)
    if not np.all(np.isfinite(lengths) & (lengths > 0)):
        return False
    return bool(np.linalg.matrix_rank(jacobian / lengths, 1e-7) == len(lengths))
