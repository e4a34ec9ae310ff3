"""scipy.optimize: the minimisers here, and the root finders in `roots`. A minimum is a root of the gradient."""

from __future__ import annotations

from typing import Any

import numpy as np

from adjoint import errors
from adjoint.dispatch import session
from adjoint.dispatch.adapters import DECLINED
from adjoint.dispatch.calls import Calls, handles_instances
from adjoint.dispatch.science import roots
from adjoint.dispatch.science.callbacks import as_tuple, withhold_stored
from adjoint.dispatch.science.common import named
from adjoint.dispatch.surroundings import Surroundings

# They move by comparing values, so their own code has the derivative zero, which the minimum has not.
SEARCHES = set(
    """fmin fmin_powell fminbound golden brent brute basinhopping differential_evolution direct dual_annealing
    shgo""".split()
)


def adapt(calls: Calls, f: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    name = f.__name__
    if name in SEARCHES:
        calls.refuse(f"`{name}` has no derivative rule", "use `minimize` or `minimize_scalar`.")
    if name in ("minimize", "minimize_scalar"):
        return minimize(calls, f, args, kwargs)
    return roots.find(calls, f, args, kwargs) if name in roots.SOLVERS else DECLINED


class Slope:
    """The gradient of an objective. Only derivatives call it."""

    def __init__(self, objective: Any, where: errors.Position) -> None:
        self.objective, self.where = objective, where


@handles_instances(Slope)
def _slope(calls: Calls, slope: Slope, *args: Any) -> Any:
    pulled = session.Pulled(slope.objective, args, {}, [0], calls.settings, calls, slope.where)
    return pulled.pull([pulled.value], [np.ones_like(pulled.value, float)[()]])[0]


def minimize(calls: Calls, f: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    given, name = named(f, args, kwargs), f.__name__
    if given.get("constraints") or calls.store.reaches(given["bounds"]):
        cause = f"`{name}` has constraints, or differentiated bounds"
        calls.refuse(cause, "solve the conditions for the optimum with `root`.")
    objective = roots.First(given["fun"]) if given.get("jac") is True else given["fun"]
    extra = as_tuple(given["args"])
    surroundings = Surroundings(objective, extra, given.get("callback"))
    result = calls.run(f, *args, **kwargs)
    where = (errors.current_chain() or [errors.Position("<built-in>", 0, name, "")])[-1]
    x = roots.settled(
        calls, name, Slope(objective, where), extra, result["x"], result["success"], given, surroundings
    )
    roots.repacked(calls, name, result, x)
    with surroundings.restored():
        value = calls.apply(np.sum, calls.apply(objective, calls.apply(np.multiply, x, 1.0), *extra))
    result["fun"] = calls.apply(type(result["fun"]), value)
    withhold_stored(calls, surroundings, name)
    return result
