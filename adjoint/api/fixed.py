"""`fixed_point`: a converged iteration, differentiated implicitly."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from adjoint.adapters.solvers.fixed_points import MOST_ITERATIONS, TOLERANCE, Step, differentiate, solve
from adjoint.api.products import jvp, vjp
from adjoint.dynamic.calls import Calls, handles
from adjoint.specialize.interpreter import calls as static


def fixed_point(
    step: Callable[..., Any],
    x0: object,
    *params: object,
    tol: float = TOLERANCE,
    max_iter: int = MOST_ITERATIONS,
) -> Any:
    """Repeats `x = step(x, *params)` from x0 until no element changes by more than `tol` times the largest.

    It goes on while a much smaller element is still converging.

    x is a number, an array, or a container of those. The derivative is that of the solution, by the parameters
    and by whatever else `step` reads, and needs no memory per iteration. If either the iteration or its
    derivative does not converge in `max_iter` steps, that is an `AdjointError`. So is a solution that depends
    on a differentiated x0.
    """
    return solve(step, x0, *params, tol=tol, max_iter=max_iter)


@handles(fixed_point, solve)
def _implicitly(calls: Calls, _: object, step: Step, x0: object, *params: object, **options: Any) -> Any:
    return differentiate(calls, jvp, vjp, step, x0, params, options)


static.handles(fixed_point, solve)(
    lambda s, _, /, *args, **kwargs: s.give_up("`fixed_point` iterates at run time")
)
