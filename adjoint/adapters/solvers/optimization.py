"""scipy.optimize: the minimisers here, the rest in `roots` and `fitting`. `optimality` checks a minimum."""

from __future__ import annotations

from typing import Any

import numpy as np

from adjoint.adapters.common import bind, named, refuse_if_used
from adjoint.adapters.protocols import Args, Function, Kwargs
from adjoint.adapters.solvers import equations, fitting, roots
from adjoint.adapters.solvers.callbacks import as_tuple, refuse_stored_floats
from adjoint.adapters.solvers.optimality import Minimum
from adjoint.dynamic.calls import Calls
from adjoint.dynamic.reachable_state import ReachableState
from adjoint.ops.hooks import DECLINED
from adjoint.runtime import trees
from adjoint.runtime.modules import defining_module

FORMULAS = ("_", "rosen", "approx_fprime", "check_grad")
"""Every other function iterates until its value is good enough, which says nothing of its derivative."""
GLOBAL = ("basinhopping", "differential_evolution", "dual_annealing", "shgo")
OLDER = {
    "fmin": 4,
    "fmin_powell": 5,
    "fmin_bfgs": 6,
    "fmin_cg": 4,
    "fmin_ncg": 5,
    "fmin_l_bfgs_b": 2,
    "fminbound": 2,
}
OLDER |= {"brent": 0, "golden": 0}
"""The minimisers that return tuples, each with the place of its warning flag, if it has one."""


def adapt(calls: Calls, f: Function, args: Args, kwargs: Kwargs) -> Any:
    name = f.__name__
    if name in ("minimize", "minimize_scalar", "find_minimum", *GLOBAL):
        return minimize(calls, f, args, kwargs)
    if name in OLDER:
        return minimize_as_before(calls, f, args, kwargs)
    if name in fitting.FITS:
        return fitting.fit(calls, f, args, kwargs)
    if name in roots.SOLVERS or name == "find_root":
        return roots.find(calls, f, args, kwargs)
    if name in ("bracket_root", "bracket_minimum"):  # a bracket serves only as a start
        state = ReachableState(args, kwargs)
        result = calls.run(f, *args, **kwargs)
        refuse_stored_floats(calls, state, name)
        return roots.with_solution(calls, name, result, None, state)
    if "." in f.__qualname__ or name.startswith(FORMULAS):
        return DECLINED
    way_out = "use `minimize`, `minimize_scalar`, `least_squares` or `root`."
    if defining_module(f).startswith("scipy.differentiate"):
        way_out = "use `adjoint.grad` or `adjoint.jacobian`."
    calls.refuse(f"`{name}` has no derivative rule", way_out)


def as_local(calls: Calls, given: Kwargs) -> Kwargs:
    """A global search ends at a local minimum. These are the arguments for which `minimize` would find it."""
    if given.get("vectorized") or given.get("integrality") is not None or given.get("workers", 1) != 1:
        calls.refuse("a global search is given `vectorized`, `integrality` or `workers`", "leave that out.")
    names = ("func", "args", "x0", "bounds", "constraints", "callback")
    local = given.get("minimizer_kwargs") or {}
    if "bounds" in given:  # the local search may have only a part of the problem
        local = {"jac": local.get("jac")}
    return {name: given[name] for name in names if name in given} | {"args": given.get("args", ())} | local


def minimize(calls: Calls, f: Function, args: Args, kwargs: Kwargs) -> Any:
    given, name = named(f, args, kwargs), f.__name__
    if name in GLOBAL:
        given, name = as_local(calls, given), "minimize"
    objective = (
        roots.equation_of(name, given),
        next(iter(given.values())),
        roots.extra_arguments(calls, name, given),
    )
    reachable = ReachableState(objective, given.get("constraints"), given.get("callback"))
    result = calls.run(f, *args, **kwargs)
    x, converged = roots.outcome(name, result)
    if converged:
        x = Minimum(calls, name, equations.total, objective, x, given, reachable).derived()
    else:
        x = roots.unconverged(calls, f.__name__, x)
    roots.with_solution(calls, f.__name__, result, x, reachable)
    with reachable.restored():
        value = calls.apply(objective[0], calls.apply(np.multiply, x, 1.0), *objective[1:])
    if name == "find_minimum":
        result["f_x"] = calls.apply(np.multiply, value, 1.0)
    elif isinstance(result["fun"], np.ndarray):
        result["fun"] = calls.apply(np.array, calls.apply(np.reshape, value, result["fun"].shape))
    else:
        result["fun"] = calls.apply(type(result["fun"]), calls.apply(np.sum, value))
    refuse_stored_floats(calls, reachable, f.__name__)
    return result


def minimize_as_before(calls: Calls, f: Function, args: Args, kwargs: Kwargs) -> Any:
    given, bound, name = named(f, args, kwargs), bind(f, args, kwargs), f.__name__
    function, bounds, form = next(iter(given.values())), None, "minimize"
    has_gradient = name == "fmin_l_bfgs_b" and given["fprime"] is None and not given["approx_grad"]
    objective = equations.first if has_gradient else equations.whole, function, as_tuple(given["args"])
    if name in ("fminbound", "brent", "golden"):
        form, bounds = "minimize_scalar", (given["x1"], given["x2"]) if name == "fminbound" else None
    if "full_output" in given:
        bound.arguments["full_output"] = True
    reachable = ReachableState(objective, given.get("callback"))
    x, least, *rest = calls.run(f, *bound.args, **bound.kwargs)
    flag = rest[OLDER[name] - 2] if OLDER[name] else rest[0] >= given["maxiter"] * (1 + (name == "golden"))
    if flag["warnflag"] if isinstance(flag, dict) else flag:
        x = roots.unconverged(calls, name, x)
    else:
        start = np.ravel(x) if form == "minimize" else x
        settings = given | {"bounds": given.get("bounds", bounds), "bracket": given.get("brack")}
        found = Minimum(calls, form, equations.total, objective, start, settings, reachable).derived()
        x = calls.apply(np.reshape, found, np.shape(x)) if form == "minimize" else found
    others = [part for part in trees.leaves(rest) if trees.is_inexact(part) and not calls.varies(part)]
    refuse_if_used(
        calls, others, f"a by-product of `{name}` has no derivative", "compute it from the solution."
    )
    if is_full := given.get("full_output", True):
        with reachable.restored():
            value = calls.apply(objective[0], calls.apply(np.multiply, x, 1.0), *objective[1:])
        value = calls.apply(np.sum, value)
        least = calls.apply(*((np.full, least.shape) if type(least) is np.ndarray else (type(least),)), value)
    refuse_stored_floats(calls, reachable, name)
    return (x, least, *rest) if is_full else (x, rest[-1]) if given.get("retall") else x
