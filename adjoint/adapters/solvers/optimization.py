"""scipy.optimize: the minimisers here, the rest in `roots` and `fitting`. A minimum is a root of the gradient."""

from __future__ import annotations

from typing import Any

import numpy as np

from adjoint.adapters.common import named
from adjoint.adapters.protocols import Args, Function, Kwargs
from adjoint.adapters.solvers import fitting, roots
from adjoint.adapters.solvers.callbacks import as_tuple, refuse_stored_floats
from adjoint.dynamic.calls import Calls
from adjoint.dynamic.reachable_state import ReachableState
from adjoint.ops.hooks import DECLINED
from adjoint.runtime.modules import defining_module

FORMULAS = ("_", "rosen", "approx_fprime", "check_grad")
"""Every other function iterates until its value is good enough, which says nothing of its derivative."""


def adapt(calls: Calls, f: Function, args: Args, kwargs: Kwargs) -> Any:
    name = f.__name__
    if name in ("minimize", "minimize_scalar"):
        return minimize(calls, f, args, kwargs)
    if name in fitting.FITS:
        return fitting.fit(calls, f, args, kwargs)
    if name in roots.SOLVERS:
        return roots.find(calls, f, args, kwargs)
    if "." in f.__qualname__ or name.startswith(FORMULAS):
        return DECLINED
    way_out = "use `minimize`, `minimize_scalar`, `least_squares` or `root`."
    if defining_module(f).startswith("scipy.differentiate"):
        way_out = "use `adjoint.grad` or `adjoint.jacobian`."
    calls.refuse(f"`{name}` has no derivative rule", way_out)


def minimize(calls: Calls, f: Function, args: Args, kwargs: Kwargs) -> Any:
    given, name = named(f, args, kwargs), f.__name__
    if given.get("constraints") or calls.store.reaches(given["bounds"]):
        cause = f"`{name}` has constraints, or differentiated bounds"
        calls.refuse(cause, "solve the conditions for the optimum with `root`.")
    objective = roots.First(given["fun"]) if given.get("jac") is True else given["fun"]
    extra = as_tuple(given["args"])
    reachable = ReachableState(objective, extra, given.get("callback"))
    result = calls.run(f, *args, **kwargs)
    x = roots.differentiable_root(
        calls, name, roots.Slope(objective, name), extra, result["x"], result["success"], given, reachable
    )
    roots.with_solution(calls, name, result, x)
    with reachable.restored():
        value = calls.apply(np.sum, calls.apply(objective, calls.apply(np.multiply, x, 1.0), *extra))
    result["fun"] = calls.apply(type(result["fun"]), value)
    refuse_stored_floats(calls, reachable, name)
    return result
