"""`implicit`: the result of any solver, differentiated by the equation that it solves."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from adjoint.api.flatten import Unflatten, flatten
from adjoint.dynamic.calls import Calls, handles
from adjoint.dynamic.custom_calls import floats_in, separate
from adjoint.dynamic.reachable_state import ReachableState
from adjoint.errors import UsageError, a_kind_of
from adjoint.frontend.callees import name_of
from adjoint.ops.user_rules import check_callable
from adjoint.runtime import trees
from adjoint.specialize.interpreter import calls as static

T = TypeVar("T")
TOLERANCE = 1e-4
WAYS_OUT = {
    "COUNT": "return one equation for each unknown. For a fit or a minimum, that is the gradient of the cost.",
    "FAR": "solve more accurately, and check that the solver and the residual are given the same equation.",
    "JUMP": "solve for the place of the jump instead.",
    "SINGULAR": "replace a redundant equation by one that picks a solution, or divide a multiple root out.",
}


def implicit(residual: Callable[..., Any], solution: T, *params: object) -> T:
    """`solution`, with the derivative that `residual(solution, *params) == 0` implies.

    The solution and the residual are numbers, arrays or containers of those. The derivative is by the
    parameters and by whatever else `residual` reads; one that the solution already has is ignored. It is
    refused if the solution is no root, or no isolated one.
    """
    check_callable(residual=residual)
    return solution


def _on_vectors(
    vector: np.ndarray, residual: Callable[..., Any], unflatten: Unflatten, *params: object
) -> Any:
    return flatten(residual(unflatten(vector), *params))[0]


@handles(implicit)
def _implicitly(
    calls: Calls, _: object, residual: Callable[..., Any], solution: object, *params: object
) -> Any:
    from adjoint.adapters.common import fail, varies
    from adjoint.adapters.solvers.callbacks import Callback
    from adjoint.adapters.solvers.isolation import Root

    if not varies(calls, residual, solution, params):
        return implicit(residual, solution, *params)
    solution = trees.to_floats(solution) if trees.is_integers(solution) else solution
    others = [x for x in trees.leaves(solution) if not trees.is_inexact(x)]
    if not (parts := floats_in(solution)) or varies(calls, others):
        raise UsageError(
            f"implicit takes floats, arrays or containers of those, not {a_kind_of(others[0] if others else solution)}"
        )
    found = calls.run(implicit, residual, solution, *params)
    found = separate(calls, found, parts)
    vector, unflatten = calls.run(flatten, found)
    if not calls.store.reaches(residual, params) or not vector.size:
        return found
    args, state = (residual, unflatten, *params), ReachableState(residual, params)
    with state.restored():
        _on_vectors(
            np.array(vector), residual, unflatten, *params
        )  # shows whether the residual stores anything
        root = Root(Callback(calls, _on_vectors, args, [vector], 0, state), vector, TOLERANCE)
    if root.fault is not None:
        cause = f"`implicit` is given a solution of {name_of(residual)}, but {root.fault.value}"
        fail(calls, floats_in(found), cause, WAYS_OUT[root.fault.name])
        return found
    with state.restored():
        return calls.apply(unflatten, root.derived(calls, vector))


static.handles(implicit)(lambda s, _, /, *args, **kwargs: s.give_up("`implicit` checks its root at run time"))
