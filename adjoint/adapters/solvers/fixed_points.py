"""The solver behind `adjoint.fixed_point`, and the derivative of its solution."""

from __future__ import annotations

import functools
import numbers
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from adjoint import errors
from adjoint.adapters.common import refuse_series
from adjoint.dynamic.calls import Calls, handles
from adjoint.dynamic.custom_calls import Application, floats_in
from adjoint.dynamic.forward import Forward
from adjoint.errors import NotConverged, UsageError
from adjoint.frontend.callees import Args, name_of
from adjoint.runtime import arrays, trees

Step = Callable[..., Any]
Operator = Callable[..., Any]
"""`adjoint.jvp` or `adjoint.vjp`. They lie above this package, and so are passed in."""

TOLERANCE, MOST_ITERATIONS = 1e-12, 100_000
ROUNDINGS = 16
FORGOTTEN = 1e-6
SLACK, WINDOW = 1e3, 16
"""By how much a small element may miss `tol`; and over how many steps its rounding is told from progress."""


def _largest(parts: Iterable[ArrayLike]) -> float:
    return float(np.max([np.max(np.abs(x), initial=0) for x in parts], initial=0))


def _flat(parts: list[Any]) -> np.ndarray:
    return np.concatenate([arrays.real_entries(x) for x in parts])


class SmallElements:
    """Tells when each element has settled by its own size, since the largest may be in other units."""

    def __init__(self, first: list[Any]) -> None:
        self.first, self.changes = np.abs(_flat(first)), []  # type: ignore[var-annotated]
        self.before, self.is_noise = np.inf, np.False_

    def have_settled(self, old: list[Any], new: list[Any], tol: float) -> bool:
        x, tol = _flat(new), min(SLACK * tol, tol**0.5)
        self.changes.append(change := x - _flat(old))
        if len(self.changes) == WINDOW:  # rounding neither shrinks nor leads anywhere
            sizes, drift = np.abs(self.changes), np.abs(np.sum(self.changes, 0))
            self.is_noise = self.is_noise | ((sizes.max(0) >= self.before) & (2 * drift < sizes.sum(0)))
            self.before, self.changes = sizes.max(0), []
        first = self.first if self.first.shape == x.shape else 0  # for an element that tends to zero
        return bool(np.all(self.is_noise | (np.abs(change) <= tol * np.maximum(np.abs(x), tol * first))))


def solve(
    step: Step, x0: object, *params: object, tol: float = TOLERANCE, max_iter: int = MOST_ITERATIONS
) -> Any:
    if not isinstance(tol, numbers.Real) or not isinstance(max_iter, numbers.Integral):
        raise UsageError(f"tol must be a number and max_iter an integer, not {tol!r} and {max_iter!r}")
    return _iterate(step, x0, params, tol, max_iter)[0]


def _iterate(step: Step, x0: object, params: Args, tol: float, max_iter: int) -> tuple[Any, int]:
    """The solution, and the number of steps."""
    x, peak, change = trees.to_floats(x0) if trees.is_integers(x0) else x0, 0.0, np.inf
    for count in range(1, max_iter + 1):
        old = floats_in(x)
        x = step(trees.map_leaves(arrays.snapshot, x), *params)  # it may write to its argument
        x = trees.map_leaves(arrays.snapshot, x)  # or return a buffer of its own
        new = floats_in(x)
        if not new or len(new) != len(old):
            raise UsageError(f"{name_of(step)} must return floats, in the structure of x0")
        with np.errstate(all="ignore"):
            size, change = _largest(new), _largest(map(operator.sub, new, old))
        if not np.isfinite(size):
            raise _failure(step, f"has diverged after {count} step(s)")
        within = max(tol, *(ROUNDINGS * float(np.finfo(np.result_type(part)).eps) for part in new))
        if step in (_pull_step, _push_step):  # one that grows by the same at each step has no limit
            within = min(within, 0.1 / count)
        if count == 1:
            small = SmallElements(new)
        peak = max(peak, size)
        if change <= within * size or size <= within**2 * peak:  # the second is for a solution at zero
            if not change or _flat(old).shape != _flat(new).shape or small.have_settled(old, new, within):
                return x, count
    raise _failure(
        step, f"has not converged after {max_iter} step(s): the last one changed it by {change:.3g}"
    )


def _failure(step: Step, what: str) -> NotConverged:
    whose = (
        "the derivative of a fixed point"
        if step in (_pull_step, _push_step)
        else f"the iteration of {name_of(step)}"
    )
    way_out = "Way out: make the step a contraction, as by damping it, or raise max_iter or tol."
    return NotConverged("\n".join([f"{whose} {what}", *errors.quoted(errors.current_chain()), way_out]))


def _step_of_floats(step: Step, form: object, params: Args, parts: list[Any]) -> list[Any]:
    return floats_in(step(_refilled(form, [arrays.own(x) for x in parts]), *params))


def _pull_step(w: list[Any], seeds: list[Any], pullback: Callable[..., Any]) -> list[Any]:
    return [a + b for a, b in zip(seeds, pullback(w)[0])]


def _push_step(
    t: list[Any], seeds: list[Any], jvp: Operator, by_state: Step, solution: list[Any]
) -> list[Any]:
    return [a + b for a, b in zip(seeds, jvp(by_state, (solution,), (t,))[1])]


def _forgets_its_start(
    jvp: Operator,
    by_state: Step,
    solution: list[Any],
    tol: float = TOLERANCE,
    max_iter: int = MOST_ITERATIONS,
) -> bool:
    """Whether steps shrink a change of x away. They do not if they conserve something, or only normalise x."""
    random, sizes = (
        np.random.default_rng(0),
        [np.where(x == 0, _largest([x]) or 1, np.abs(x)) for x in solution],
    )
    t = [arrays.conform(size * random.uniform(1, 2, np.shape(size)), x) for size, x in zip(sizes, solution)]
    for _ in range(max_iter):
        t, before = jvp(by_state, (solution,), (t,))[1], t
        if not (left := _largest(map(np.divide, t, sizes))) > max(tol, FORGOTTEN):
            return True
        if _largest(map(np.divide, map(np.subtract, t, before), sizes)) <= FORGOTTEN * left:
            break
    return False


def _unrolled(step: Step, x: object, params: Args, count: int) -> list[Any]:
    x = _refilled(x, [arrays.own(part) for part in floats_in(x)])
    for _ in range(count):
        x = step(x, *params)
        x = _refilled(x, [arrays.own(part) for part in floats_in(x)])
    return floats_in(x)


def _refilled(form: object, parts: list[Any], run: Callable[..., Any] = operator.call) -> Any:
    remaining = iter(parts)
    return trees.map_leaves(lambda x: next(remaining) if trees.is_inexact(x) else x, form, run=run)


@handles(floats_in, _refilled)
def _rearrange(calls: Calls, function: Callable[..., Any], *args: object) -> Any:
    return function(*args, calls.apply) if function is _refilled else function(*args)


def differentiate(
    calls: Calls, jvp: Operator, vjp: Operator, step: Step, x0: object, params: Args, options: dict[str, Any]
) -> Any:
    """With J the step's Jacobian by x, the solution changes by (I - J)^-1 times what one step from it does.

    That inverse is a fixed point again, so derivatives around this one need nothing more.
    """
    refuse_series(calls, "fixed_point", step, params)
    run = calls.run
    found = run(solve, step, x0, *params, **options)
    if not calls.store.reaches(step, params, x0):
        return found
    solution = [run(np.copy, x) if isinstance(x, np.ndarray) else x for x in floats_in(found)]
    by_state = functools.partial(_step_of_floats, step, trees.map_leaves(arrays.snapshot, found), params)
    # A pullback converges only if the solution's start does not matter to it, so needs no such test.
    is_tested = isinstance(calls, Forward) or calls.store.reaches(x0)
    is_isolated = not is_tested or _forgets_its_start(jvp, by_state, solution, **options)
    if calls.store.reaches(x0) and not is_isolated:
        cause = f"the fixed point of {name_of(step)} depends on its start, which is differentiated"
        calls.refuse(cause, "write the iteration as a loop, or start from `stop_gradient(x0)`.")
    if not calls.store.reaches(step, params):
        return found
    application = Application(calls, "`fixed_point`", [calls.apply(by_state, solution)], {})
    result, outputs = application.result(found)
    if isinstance(calls, Forward):
        start = application.inputs
        if not is_isolated:  # which of the solutions it is depends on the whole way there
            x0 = trees.to_floats(x0) if trees.is_integers(x0) else x0
            count = _iterate(
                step, x0, params, options.get("tol", TOLERANCE), options.get("max_iter", MOST_ITERATIONS)
            )[1]
            start = calls.apply(_unrolled, step, x0, params, count)
        for _ in calls.each_direction():
            seeds, first = ([*map(application.tangent_at, parts)] for parts in (application.inputs, start))
            application.put(outputs, run(solve, _push_step, first, seeds, jvp, by_state, solution, **options))
    else:
        pullback = run(vjp, by_state, solution)[1]
        application.record(outputs, lambda d: calls.run(solve, _pull_step, d, d, pullback, **options))
    return result
