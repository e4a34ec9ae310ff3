"""`check_grads`: derivatives against finite differences."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from adjoint.api.products import jvp, positions_of, vjp
from adjoint.diagnostics.comparison import Problem, Report, compare
from adjoint.diagnostics.coordinates import Coordinates
from adjoint.diagnostics.tracebacks import in_users_terms
from adjoint.driver import arguments
from adjoint.errors import UsageError
from adjoint.frontend.callees import argument_names, name_of
from adjoint.runtime import trees

MODES = {"fwd": "forward", "forward": "forward", "rev": "reverse", "reverse": "reverse"}


def _targets(f: Any, args: Sequence[Any], argnums: Any) -> tuple[int, ...]:
    if argnums is None:
        with_floats = [k for k, x in enumerate(args) if any(map(trees.is_inexact, trees.leaves(x)))]
        argnums = with_floats or 0
    return positions_of(f, argnums, len(args))


@in_users_terms
def check_grads(
    f: Callable[..., Any],
    args: Sequence[Any],
    order: int = 1,
    *,
    argnums: int | Sequence[int] | None = None,
    backend: str | None = None,
    modes: str | Sequence[str] = ("fwd", "rev"),
    kwargs: Mapping[str, Any] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    eps: float | None = None,
) -> Report:
    """Compares f's derivatives at `args`, up to `order`, with finite differences.

    Raises `AssertionError`, naming the worst entry, if they disagree. A kink is no error: the result lists
    those that were met. By default every argument that holds floats is checked, in both modes. `kwargs` are
    passed on and held fixed. f is called many times, always on copies of the arguments.
    """
    backend = arguments.settings_for(f, backend).backend
    if not isinstance(args, (tuple, list)):
        raise UsageError(f"args must be a tuple of arguments, such as `(x,)`, not {arguments.summary(args)}")
    if isinstance(order, bool) or not isinstance(order, (int, np.integer)) or order < 1:
        raise UsageError(f"order must be a positive integer, not {order!r}")
    modes = list(modes) if np.iterable(modes) and not isinstance(modes, str) else [str(modes)]
    if not modes or not MODES.keys() >= set(modes):
        raise UsageError(f'modes must be "fwd", "rev" or both, not {modes!r}')
    if any(x is not None and not x >= 0 for x in (rtol, atol)) or not (eps is None or 0 < eps <= 0.25):
        raise UsageError("rtol and atol must not be negative, and eps must be above 0 and at most 0.25")
    arguments.check_call(f, args, dict(kwargs or {}))
    targets, names = _targets(f, args, argnums), argument_names(f, len(args))
    chosen = [arguments.differentiable(f, k, args[k]) for k in targets]
    inputs = Coordinates(chosen, [names[k] for k in targets])
    if not inputs.size:
        raise UsageError(f"there is nothing to check: the chosen arguments of {name_of(f)} hold no floats")
    report = Report(name_of(f), order, sorted({MODES[mode] for mode in modes}), inputs.size)
    problem = Problem(
        [*args, *(kwargs or {}).values()], targets, inputs, backend, rtol, atol, eps, report, jvp, vjp
    )
    try:
        compare(problem, functools.partial(_by_keyword, f, tuple(kwargs)) if kwargs else f)
    finally:
        problem.progress.clear()
    return report


def _by_keyword(f: Callable[..., Any], names: tuple[str, ...], *args: Any) -> Any:
    return f(*args[: -len(names)], **dict(zip(names, args[-len(names) :])))
