"""`check_grads`: derivatives against finite differences."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from adjoint.api.gradients import grad
from adjoint.api.products import jvp, vjp
from adjoint.diagnostics.comparison import Problem, compare, listed
from adjoint.diagnostics.coordinates import Coordinates
from adjoint.diagnostics.tracebacks import in_users_terms
from adjoint.driver import arguments
from adjoint.errors import UsageError
from adjoint.frontend.callees import argument_names, name_of
from adjoint.runtime import trees

MODES = {"fwd": "forward", "forward": "forward", "rev": "reverse", "reverse": "reverse"}


@dataclass(repr=False)
class Report:
    """What a check that has passed could and could not confirm."""

    name: str
    order: int
    modes: list[str]
    entries: int
    kinks: dict[str, str]
    unconfirmed: dict[str, None]

    def __repr__(self) -> str:
        lines = [
            f"{self.name}: the derivatives agree with finite differences ({self.entries} "
            f"{'entry' if self.entries == 1 else 'entries'}, order {self.order}, {' and '.join(self.modes)} mode)."
        ]
        if self.kinks:
            lines.append(f"At a kink, where the derivative is one valid choice: {listed(self.kinks)}.")
            lines += [f"  {name}: {slopes}" for name, slopes in list(self.kinks.items())[:1]]
        if self.unconfirmed:
            lines.append(f"Not confirmed, since the differences do not settle: {listed(self.unconfirmed)}.")
        return "\n".join(lines)


def _targets(
    f: Callable[..., Any], args: Sequence[object], argnums: int | Sequence[int] | None
) -> tuple[int, ...]:
    if argnums is None:
        with_floats = [k for k, x in enumerate(args) if any(map(trees.is_inexact, trees.leaves(x)))]
        argnums = with_floats or 0
    return arguments.positions_of(f, argnums, len(args))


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
    name, modes, every = (
        name_of(f),
        sorted({MODES[mode] for mode in modes}),
        [*args, *(kwargs or {}).values()],
    )
    problem = Problem(every, targets, inputs, backend, rtol, atol, eps, name, order, modes, grad, jvp, vjp)
    try:
        compare(problem, functools.partial(_by_keyword, f, tuple(kwargs)) if kwargs else f)
    finally:
        problem.progress.clear()
    return Report(name, order, modes, inputs.size, problem.kinks, problem.unconfirmed)


def _by_keyword(f: Callable[..., Any], names: tuple[str, ...], *args: object) -> Any:
    return f(*args[: -len(names)], **dict(zip(names, args[-len(names) :])))
