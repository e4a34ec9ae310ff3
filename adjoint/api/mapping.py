"""`vmap`. Where a call cannot be specialised, it is this plain loop."""

from __future__ import annotations

import copy
import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from adjoint.api.derivative import Inlined, Partials, operators
from adjoint.driver import arguments
from adjoint.driver.compiler import Version, fits_nothing
from adjoint.dynamic.calls import Calls
from adjoint.errors import UsageError
from adjoint.frontend.callees import argument_names, name_of
from adjoint.ir.nodes import Remark
from adjoint.runtime import batches, trees
from adjoint.specialize.derivatives.mapping import Mapping
from adjoint.ties.question import Point


def _check_axes(axes: Any, what: str) -> None:
    for axis in trees.leaves(axes):
        if axis is not None and (isinstance(axis, bool) or not isinstance(axis, (int, np.integer))):
            raise UsageError(f"{what} must be an integer, None, or a container of those, but holds {axis!r}")


def _map_leaves(change: Callable[[list[Any], Any, str], Any], axes: Any, xs: list[Any], name: str) -> Any:
    """Walks values of one form together. An axis covers all below it, and under None nothing is looked at."""
    items: list[Any] = [None if axes is None else trees.children(x) for x in xs]
    first, given = items[0], trees.children(axes)
    if any(
        (other is None) != (first is None) or (other or {}).keys() != (first or {}).keys() for other in items
    ):
        raise UsageError(f"vmap cannot stack {name}, whose structure differs across the batch")
    if given is not None and (first is None or first.keys() != given.keys()):
        found = arguments.summary(xs[0]) if first is None else f"a container with {list(first)}"
        raise UsageError(f"the axes for {name} have the entries {list(given)}, but it is {found}")
    if first is None:
        return change(xs, axes, name)
    parts = {
        key: _map_leaves(
            change, axes if given is None else given[key], [x[key] for x in items], f"{name}[{key!r}]"
        )
        for key in first
    }
    if isinstance(xs[0], tuple):
        return tuple.__new__(type(xs[0]), parts.values())
    trees.refill(result := trees.blank_like(xs[0]), parts)
    return result


def _are_equal(a: Any, b: Any) -> bool:
    pairs = zip(trees.leaves(a), trees.leaves(b))
    return all(x is y or np.array_equal(x, y, equal_nan=trees.is_inexact(x)) for x, y in pairs)


class Mapped(Inlined):
    """A function that returns the results of f over a batch axis, stacked."""

    suffix = "vmap"

    def __init__(self, f: Any, **given: Any) -> None:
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

    def inline(self, s: Any, f: Any, args: Any, kwargs: Any) -> Any:
        return Mapping(s, f, args, kwargs, self).run()

    def is_watched(self, version: Version) -> bool:
        return version.reason is None and version.is_watched  # in a loop, each call looks after its own ties

    def innermost(self, args: Any, kwargs: Any) -> Point | None:
        inner = self.function.point(args, kwargs) if isinstance(self.function, Partials) else None
        return inner and inner._replace(function=Mapped(inner.function, **self.given | {"out_axes": 0}))

    def prepare(self, args: Any, kwargs: Any, request: Any = None) -> tuple[Version, Any, Any]:
        version, args, kwargs = super().prepare(args, kwargs, request)
        if version.reason is not None and version.guard is not fits_nothing and not version.remarks:
            where = version.reason.where or arguments.position_of(self.function)
            version.remarks.append(
                Remark(where, "batch", f"vmap loops over the batch: {version.reason.reason}")
            )
        return version, args, kwargs

    def generally(self, outer: Calls | None, args: Any, kwargs: Any) -> Any:
        run: Any = operator.call if outer is None else outer.apply
        axes, names, lengths = self.axes_for(len(args)), self.names_for(len(args)), {}
        if axes is None:
            raise UsageError(
                f"in_axes has {len(self.in_axes)} entries, but {name_of(self.function)} "
                f"is given {len(args)} positional argument(s)"
            )

        def each_input(change: Callable[[Any, int, str], Any]) -> tuple[list[Any], dict[str, Any]]:
            def leaf(xs: list[Any], axis: Any, name: str) -> Any:
                return xs[0] if axis is None or xs[0] is None else change(xs[0], axis, name)

            positional = [_map_leaves(leaf, axis, [x], name) for axis, x, name in zip(axes, args, names)]
            return positional, {name: _map_leaves(leaf, 0, [x], name) for name, x in kwargs.items()}

        def measure(x: Any, axis: int, name: str) -> None:
            rank = np.ndim(x) if hasattr(x, "__array__") else 0
            if not -rank <= axis < rank:
                raise UsageError(
                    f"vmap maps axis {axis} of {name}, which is {arguments.summary(x)}: pass an array that has "
                    "this axis, or give None for it in in_axes"
                )
            lengths[name] = np.shape(x)[axis]

        def example(k: int, x: Any, axis: int, name: str) -> Any:
            x = x if isinstance(x, np.ndarray) else run(np.asarray, x)
            return run(operator.getitem, x, (*[slice(None)] * (axis % x.ndim), k))

        each_input(measure)
        if not lengths:
            raise UsageError("vmap has nothing to map: every axis is None")
        batches.check_not_empty(size := batches.batch_size(lengths))
        results = []
        for k in range(size):
            positional, keywords = each_input(functools.partial(example, k))
            value = run(self.function, *positional, **keywords)
            results.append(trees.map_leaves(lambda x: run(np.copy, x) if type(x) is np.ndarray else x, value))
        return _map_leaves(functools.partial(_stacked, run), self.out_axes, results, "the result")


def _stacked(run: Callable[..., Any], xs: list[Any], axis: int | None, name: str) -> Any:
    if axis is None or not all(isinstance(x, trees.NUMBERS) for x in xs):
        if not all(_are_equal(xs[0], x) for x in xs):
            why = "its axis is None" if axis is None else "it is no number"
            raise UsageError(f"{name} differs across the batch, but cannot be stacked: {why}")
        return xs[0]
    batches.check_stackable(xs)
    if not -np.ndim(xs[0]) - 1 <= axis <= np.ndim(xs[0]):
        raise UsageError(
            f"out_axes puts the batch at axis {axis} of {name}, which is {arguments.summary(xs[0])}"
        )
    return run(np.stack, xs, axis)


def vmap(
    f: Callable[..., Any] | None = None,
    in_axes: Any = 0,
    out_axes: Any = 0,
    *,
    backend: str | None = None,
    parallel: bool = False,
) -> Any:
    """A function that returns the results of f over a batch axis of its arguments, stacked.

    `in_axes` is one axis for all arguments, or one entry per positional argument; an entry is an axis, None
    for an argument that is not mapped, or a container of those. Keyword arguments are mapped over their first
    axis. `out_axes` says likewise where the batch goes in the result.
    """
    given = {"in_axes": in_axes, "out_axes": out_axes, "backend": backend, "parallel": parallel}
    return functools.partial(vmap, **given) if f is None else Mapped(f, **given)


operators(vmap)
