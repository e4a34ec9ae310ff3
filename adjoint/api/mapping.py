"""`vmap`."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from adjoint.api.derivative import Derivative, operators
from adjoint.driver import arguments
from adjoint.driver.compiled import Version, fits_nothing
from adjoint.dynamic.batch_loop import differing_examples, loop_over_batch, with_examples
from adjoint.dynamic.calls import Calls
from adjoint.errors import UsageError
from adjoint.frontend.callees import Args, Kwargs, Request, argument_names, name_of
from adjoint.ir.nodes import Remark
from adjoint.runtime import trees
from adjoint.specialize.core.values import Value
from adjoint.specialize.derivatives.mapping import MappedCall
from adjoint.specialize.interpreter.calls import Specialiser
from adjoint.ties.question import Answer, Point
from adjoint.ties.watch import Watch


def _check_axes(axes: object, what: str) -> None:
    for axis in trees.leaves(axes):
        if axis is not None and (isinstance(axis, bool) or not isinstance(axis, (int, np.integer))):
            raise UsageError(f"{what} must be an integer, None, or a container of those, but holds {axis!r}")


class Mapped(Derivative):
    """A function that returns the results of f over a batch axis, stacked."""

    suffix, gives_values = "vmap", True

    def __init__(self, f: Callable[..., Any], given: dict[str, Any]) -> None:
        super().__init__(vmap, f, given)
        self.in_axes, self.out_axes = copy.deepcopy((given["in_axes"], given["out_axes"]))
        _check_axes(self.in_axes, "in_axes")
        _check_axes(self.out_axes, "out_axes")
        self.options = repr(self.in_axes), repr(self.out_axes)

    def axes_for(self, count: int) -> list[Any] | None:
        if not isinstance(self.in_axes, (tuple, list)):
            return [self.in_axes] * count
        return list(self.in_axes) if len(self.in_axes) == count else None

    def names_for(self, count: int) -> list[str]:
        return argument_names(self.function, count)

    def inline(self, s: Specialiser, f: Value, args: list[Value], kwargs: dict[str, Value]) -> Value:
        return MappedCall(s, f, args, kwargs, self).run()

    def is_watched(self, version: Version) -> bool:
        return version.reason is None and version.is_watched  # in a loop, each call looks after its own ties

    def innermost(self, args: Args, kwargs: Kwargs) -> Point | None:
        inner = self.function.point(args, kwargs) if isinstance(self.function, Derivative) else None
        if inner is None or not inner.targets:
            return None
        return inner._replace(function=Mapped(inner.function, self.given | {"out_axes": 0}))

    def run(self, version: Version, args: Args, kwargs: Kwargs) -> Any:
        if self.is_watched(version) and not version.is_pure:  # no example could be called again at a tie
            self.latest = version
            return self.generally(None, args, kwargs)
        return super().run(version, args, kwargs)

    def settled(self, watch: Watch, args: Args, kwargs: Kwargs, answer: Answer) -> Answer:
        """The batch as a whole cannot tell a jump in one example from a special case in another.

        So each example that its neighbours would change is called by itself, and looks after its own tie.
        """
        plain, found = answer.derivative, super().settled(watch, args, kwargs, answer)
        if found.derivative is plain or not (
            chosen := differing_examples(plain, found.derivative, self.out_axes)
        ):
            return found
        axes = self.axes_for(len(args)) or []
        part = loop_over_batch(None, self.function, args, kwargs, axes, self.out_axes, chosen)
        return Answer(None, with_examples(plain, part, chosen, self.out_axes))

    def prepare(
        self, args: Args, kwargs: Kwargs, request: Request | None = None
    ) -> tuple[Version, Args, Kwargs]:
        version, args, kwargs = super().prepare(args, kwargs, request)
        if version.reason is not None and version.guard is not fits_nothing and not version.remarks:
            where = version.reason.where or arguments.position_of(self.function)
            version.remarks.append(
                Remark(where, "batch", f"vmap loops over the batch: {version.reason.reason}")
            )
        return version, args, kwargs

    def generally(self, outer: Calls | None, args: Args, kwargs: Kwargs) -> Any:
        if (axes := self.axes_for(len(args))) is None:
            raise UsageError(
                f"in_axes has {len(self.in_axes)} entries, but {name_of(self.function)} "
                f"is given {len(args)} positional argument(s)"
            )

        return loop_over_batch(outer, self.function, args, kwargs, axes, self.out_axes)


def vmap(
    f: Callable[..., Any] | None = None,
    in_axes: object = 0,
    out_axes: object = 0,
    *,
    backend: str | None = None,
    parallel: bool | None = None,
) -> Any:
    """A function that returns the results of f over a batch axis of its arguments, stacked.

    `in_axes` is one axis for all arguments, or one entry per positional argument; an entry is an axis, None
    for an argument that is not mapped, or a container of those. Keyword arguments are mapped over their first
    axis. `out_axes` says likewise where the batch goes in the result.
    """
    given: dict[str, Any] = {
        "in_axes": in_axes,
        "out_axes": out_axes,
        "backend": backend,
        "parallel": parallel,
    }
    return functools.partial(vmap, **given) if f is None else Mapped(f, given)


operators(vmap)
