"""`hvp`: the Hessian times a vector, without the Hessian."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from adjoint.api.derivative import Derivative, innermost, operators
from adjoint.api.gradients import Gradient
from adjoint.driver import arguments
from adjoint.dynamic import session
from adjoint.dynamic.calls import Calls
from adjoint.errors import UsageError
from adjoint.frontend.callees import Args, Kwargs, Target
from adjoint.runtime.nesting import runner
from adjoint.specialize.core.values import Value
from adjoint.specialize.data.iteration import counted_items
from adjoint.specialize.derivatives import nested
from adjoint.specialize.derivatives.static_trees import spread
from adjoint.specialize.interpreter.calls import Specialiser
from adjoint.ties.question import Point

T = TypeVar("T")
SIGNATURE = inspect.signature(lambda x, v, /, *rest, **kwargs: None)


class HessianProduct(Derivative):
    """`(x, v, *rest)`: x is the differentiated argument, and `rest` are f's others, in their order."""

    suffix = "hvp"
    selection: arguments.Selection

    def __init__(self, f: Callable[..., Any], given: dict[str, Any]) -> None:
        super().__init__(hvp, f, given)
        self.gradient = Gradient(
            f,
            given["argnums"],
            given["wrt"],
            False,
            given["backend"],
            False,
            given["parallel"],
            given["memory"],
        )
        self.selection, self.options = self.gradient.selection, self.gradient.options
        self.__signature__ = SIGNATURE

    def call_of_f(
        self, xs: Iterable[T], rest: Sequence[T], kwargs: dict[str, T]
    ) -> tuple[tuple[Target, ...], list[T], dict[str, T]]:
        """The targets, and f's arguments with each of `xs` in its place."""
        count = len(rest) + sum(isinstance(target, int) for target in self.selection.chosen)
        targets, args = self.selection.targets(count, tuple(kwargs)), list(rest)
        placed: dict[Any, T] = dict(zip(targets, xs))
        for position in sorted(target for target in targets if isinstance(target, int)):
            args.insert(position, placed.pop(position))
        if repeated := placed.keys() & kwargs.keys():
            raise UsageError(f"the product takes {repeated.pop()!r} as its first argument, not by name")
        return targets, args, kwargs | placed

    def completed(self, args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs]:
        if len(args) < 2:
            raise UsageError(f"the Hessian product of {self.selection.name} takes (x, v, *rest)")
        if self.selection.single:
            return (arguments.differentiable(self.function, 0, args[0]), *args[1:]), kwargs
        if not isinstance(args[0], (tuple, list)) or len(args[0]) != len(self.selection.chosen):
            raise UsageError(
                f"x must be a tuple of the {len(self.selection.chosen)} differentiated arguments"
            )
        xs = tuple(arguments.differentiable(self.function, k, x) for k, x in enumerate(args[0]))
        return (xs if any(a is not b for a, b in zip(xs, args[0])) else args[0], *args[1:]), kwargs

    def innermost(self, args: Args, kwargs: Kwargs) -> Point | None:
        return innermost(self._point_of_f(args, kwargs))

    def _point_of_f(self, args: Args, kwargs: Kwargs) -> Point:
        x: Any = args[0]
        targets, placed, kwargs = self.call_of_f([x] if self.selection.single else x, args[2:], kwargs)
        return Point(self.function, tuple(placed), kwargs, targets)

    def inline(self, s: Specialiser, f: Value, args: list[Value], kwargs: dict[str, Value]) -> Value:
        xs = args[:1] if self.selection.single or not args else counted_items(s, args[0])
        if len(args) < 2 or xs is None or len(xs) != len(self.selection.chosen):
            s.give_up("a Hessian product is given unusual arguments")
        seeds = nested.seeds_like(s, spread(s, args[0]), args[1], "v")
        try:
            targets, args, kwargs = self.call_of_f(xs, args[2:], kwargs)
        except UsageError as error:
            s.give_up(str(error))
        return nested.push(s, targets, nested.applied(self.gradient, f), (args, kwargs), seeds)[1]

    def generally(self, outer: Calls | None, args: Args, kwargs: Kwargs) -> Any:
        args, kwargs = self.completed(args, kwargs)
        direction = arguments.seeds_in(arguments.matching_tangent(args[0], args[1], "v", runner(outer)))
        _, args, kwargs, targets = self._point_of_f(args, kwargs)
        context = self.settings, outer, arguments.position_of(self.function)
        _, (product,) = session.push_forward(self.gradient, args, kwargs, targets, [direction], *context)
        return product


def hvp(
    f: Callable[..., Any] | None = None,
    argnums: int | Sequence[int] = 0,
    *,
    wrt: str | Sequence[str] | None = None,
    backend: str | None = None,
    parallel: bool | None = None,
    memory: float | None = None,
) -> Any:
    """A function `(x, v, *rest)` that returns f's Hessian at x times v, as SciPy's `hessp` does.

    x is the argument that `argnums` or `wrt` chooses, or a tuple of them, and v has its form. `rest` are f's
    other arguments, in their order.
    """
    given: dict[str, Any] = {"argnums": argnums, "wrt": wrt}
    given |= {"backend": backend, "parallel": parallel, "memory": memory}
    return functools.partial(hvp, **given) if f is None else HessianProduct(f, given)


operators(hvp)
