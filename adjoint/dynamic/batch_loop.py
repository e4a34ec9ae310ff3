"""`vmap` where a call cannot be specialised: a plain loop over the batch."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from adjoint.driver import arguments
from adjoint.dynamic.calls import Calls
from adjoint.errors import UsageError
from adjoint.frontend.callees import Args, Kwargs, argument_names
from adjoint.runtime import batches, trees
from adjoint.runtime.nesting import runner


def loop_over_batch(
    outer: Calls | None,
    f: Callable[..., Any],
    args: Args,
    kwargs: Kwargs,
    axes: list[object],
    out_axes: object,
    chosen: Sequence[int] | None = None,
) -> Any:
    """`axes` has an entry for each of `args`. Only the `chosen` examples are run, if any are given."""
    run = runner(outer)
    names, lengths = argument_names(f, len(args)), {}

    def each_input(change: Callable[[Any, int, str], Any]) -> tuple[list[Any], dict[str, Any]]:
        def leaf(xs: list[Any], axis: int | None, name: str) -> Any:
            return xs[0] if axis is None or xs[0] is None else change(xs[0], axis, name)

        positional = [_map_leaves(leaf, axis, [x], name) for axis, x, name in zip(axes, args, names)]
        return positional, {name: _map_leaves(leaf, 0, [x], name) for name, x in kwargs.items()}

    def measure(x: ArrayLike, axis: int, name: str) -> None:
        rank = np.ndim(x) if hasattr(x, "__array__") else 0
        if not -rank <= axis < rank:
            raise UsageError(
                f"vmap maps axis {axis} of {name}, which is {arguments.summary(x)}: pass an array that has "
                "this axis, or give None for it in in_axes"
            )
        lengths[name] = np.shape(x)[axis]

    def example(k: int, x: ArrayLike, axis: int, name: str) -> Any:
        array = x if isinstance(x, np.ndarray) else run(np.asarray, x)
        return run(operator.getitem, array, (*[slice(None)] * (axis % array.ndim), k))

    each_input(measure)
    if not lengths:
        raise UsageError("vmap has nothing to map: every axis is None")
    batches.check_not_empty(size := batches.batch_size(lengths))
    results = []
    for k in chosen or range(size):
        positional, keywords = each_input(functools.partial(example, k))
        value = run(f, *positional, **keywords)
        results.append(
            trees.map_leaves(lambda x: run(np.copy, x) if type(x) is np.ndarray else x, value, run=None)
        )
    return _map_leaves(functools.partial(_stacked, run), out_axes, results, "the result")


def differing_examples(a: object, b: object, out_axes: object) -> list[int]:
    """Of two stacked results."""
    found: set[int] = set()

    def compare(xs: list[Any], axis: int | None, name: str) -> None:
        if axis is not None and trees.is_inexact(xs[0]):
            differs = (xs[0] != xs[1]) & ~(np.isnan(xs[0]) & np.isnan(xs[1]))
            found.update(np.nonzero(differs)[axis].tolist())

    _map_leaves(compare, out_axes, [a, b], "the result")
    return sorted(found)


def with_examples(whole: object, part: object, chosen: Sequence[int], out_axes: object) -> Any:
    """A stacked result in which `part` replaces the chosen examples."""

    def merge(xs: list[Any], axis: int | None, name: str) -> Any:
        if axis is None or not trees.is_inexact(xs[0]):
            return xs[0]
        np.moveaxis(merged := np.array(xs[0]), axis, 0)[list(chosen)] = np.moveaxis(xs[1], axis, 0)
        return merged

    return _map_leaves(merge, out_axes, [whole, part], "the result")


def _map_leaves(change: Callable[[list[Any], Any, str], Any], axes: object, xs: list[Any], name: str) -> Any:
    """Walks values of one form together. An axis covers all below it, and under None nothing is looked at."""
    items: list[Any] = [None if axes is None or isinstance(x, np.ndarray) else trees.children(x) for x in xs]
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
    return trees.rebuilt(xs[0], parts)


def _are_equal(a: object, b: object) -> bool:
    pairs = zip(trees.leaves(a), trees.leaves(b))
    return all(x is y or np.array_equal(x, y, equal_nan=trees.is_inexact(x)) for x, y in pairs)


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
