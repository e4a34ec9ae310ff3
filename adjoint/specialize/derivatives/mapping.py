"""`vmap` at compile time: one marked region where the batch can be computed at once, and else a loop."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from adjoint.analysis import inference
from adjoint.analysis.batches import batched_variables, check_vectorisable
from adjoint.errors import NotStatic
from adjoint.ir.nodes import FALSE, WHOLE, Atom, Block, Const, Effect, Pack, Remark, pack, variables
from adjoint.ir.types import INT, Number, Type
from adjoint.runtime import arrays, batches, trees
from adjoint.specialize.core.regions import emit_loop, has_lasting_changes
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import Box, Unreachable, Value, is_none, serials, table
from adjoint.specialize.data.operands import as_atom, number_type
from adjoint.specialize.data.subscripts import get_item
from adjoint.specialize.derivatives import marks
from adjoint.specialize.derivatives.static_trees import children, rebuilt, spread

Change = Callable[[Value, Any, str], Value]


def _map_leaves(s: Specialiser, change: Change, axes: Any, x: Value, name: str, frozen: bool = True) -> Value:
    """`change(leaf, axis, name)` for each leaf, or all that is under None. The run-time operator reports any misfit."""
    if is_none(x):
        return x
    if axes is None:
        return change(x, None, name)
    x = spread(s, x)
    items, given = children(s, x), trees.children(axes)
    if given is not None and (items is None or items.keys() != given.keys()):
        s.give_up("the axes do not fit the values")
    if items is None:
        return change(x, axes, name)
    parts = {
        key: _map_leaves(s, change, axes if given is None else given[key], item, f"{name}[{key!r}]", frozen)
        for key, item in items.items()
    }
    return rebuilt(x, parts, frozen)


class Mapping:
    def __init__(
        self, s: Specialiser, f: Value, args: list[Value], kwargs: dict[str, Value], mapped: Any
    ) -> None:
        self.s, self.f, self.args, self.kwargs = s, f, args, kwargs
        self.in_axes, self.names = mapped.axes_for(len(args)), mapped.names_for(len(args))
        self.out_axes = mapped.out_axes
        if self.in_axes is None:
            s.give_up("the axes do not fit the arguments")

    def each_input(self, change: Change) -> tuple[list[Value], dict[str, Value]]:
        def leaf(x: Value, axis: Any, name: str) -> Value:
            return x if axis is None else change(x, axis, name)

        args = [_map_leaves(self.s, leaf, *parts) for parts in zip(self.in_axes, self.args, self.names)]
        return args, {name: _map_leaves(self.s, leaf, 0, x, name) for name, x in self.kwargs.items()}

    def position(self, x: Value, axis: int, extra: int = 0) -> int:
        typ = number_type(self.s, x)
        if typ is not None and typ.rank is None and (axis, extra) == (0, 1):
            return 0
        if typ is None or typ.rank is None or not -typ.rank - extra <= axis < typ.rank + extra:
            self.s.give_up("a value has no such axis")
        return axis % (typ.rank + extra)

    def run(self) -> Value:
        s, lengths = self.s, {}

        def measure(x: Value, axis: int, name: str) -> Value:
            lengths[name] = get_item(s, s.shape(as_atom(s, x)), Const(self.position(x, axis)))
            return x

        self.each_input(measure)
        size, *others = lengths.values() or s.give_up("nothing is mapped")
        if others:
            size = s.emit(
                batches.batch_size, [table(lengths)], replace(INT, size=size.type.size), Effect.OPAQUE
            )
        size = as_atom(s, size)
        found: list[Value] = []
        if not s.attempt(lambda: found.append(self.at_once(size))):
            found.append(self.looped(size))
        return found[0]

    def at_once(self, size: Atom) -> Value:
        s, stacks = self.s, []

        def gather(x: Value, axis: int, name: str) -> Value:
            stacks.append(_moved(s, as_atom(s, x), self.position(x, axis), 0))
            return x

        self.each_input(gather)
        examples = marks.begin_batch(s, stacks, [_example(stack.type) for stack in stacks])
        remaining = iter(examples)
        args, kwargs = self.each_input(lambda *_: s.wrap(next(remaining)))
        start, began, outputs = len(s.stmts), s.now(), []
        try:
            value = s.call(self.f, args, kwargs)
        except Unreachable:
            s.give_up("every example raises")
        batched = batched_variables(Block(s.stmts[start:]), examples)
        self.each_output(value, lambda x, axis: outputs.append(as_atom(s, x)) or x, batched)  # type: ignore[func-returns-value]
        try:
            if has_lasting_changes(s, began):
                s.give_up("each example changes something that outlives it")
            check_vectorisable(Block(s.stmts[start:]), examples)
        except NotStatic as obstacle:
            s.remarks.append(Remark(obstacle.where, "batch", f"vmap loops over the batch: {obstacle.reason}"))
            raise
        results = iter(marks.end_batch(s, examples, outputs, size))

        def place(x: Value, axis: int) -> Value:
            stack = _moved(s, next(results), 0, axis)
            return s.wrap(s.emit(arrays.own, [stack], stack.type, generated=True))

        return self.each_output(value, place, batched)

    def each_output(self, value: Value, change: Callable[[Value, int], Value], batched: Any = None) -> Value:
        """`batched` are the variables that differ across the batch, if that is known."""

        def leaf(x: Value, axis: Any, name: str) -> Value:
            if axis is not None:
                return change(x, self.position(x, axis, 1))
            if batched is None or not batched.isdisjoint(variables([as_atom(self.s, x)])):
                self.s.give_up("a result that is not stacked must be compared across the batch")
            return x

        return _map_leaves(self.s, leaf, self.out_axes, value, "", False)

    def looped(self, size: Atom) -> Value:
        s, forms = self.s, []
        lists: list[Box] = []
        born = next(serials)
        s.do(batches.check_not_empty, size)

        def one(k: Atom) -> Atom:
            def pick(x: Value, axis: int, name: str) -> Value:
                before = [WHOLE] * self.position(x, axis)
                return get_item(s, x, pack(*before, k) if before else k)

            leaves: list[Atom] = []
            value = s.call(self.f, *self.each_input(pick))
            forms.append(self.each_output(value, lambda x, axis: leaves.append(as_atom(s, x)) or x))  # type: ignore[func-returns-value]
            lists.extend(Box(Pack(list, ()), list, name="results", serial=born) for _ in leaves[len(lists) :])
            for box, leaf in zip(lists, leaves):
                s.append(box, s.wrap(leaf))
            return FALSE

        emit_loop(s, one, Pack(range, (size,)))
        for results in map(partial(as_atom, s), lists):
            if None in (inference.shape_of(results) or (0, None))[1:]:
                s.do(batches.check_stackable, results)
        remaining = iter(lists)
        return self.each_output(
            forms[-1],
            lambda x, axis: s.wrap(_moved(s, s.apply(np.array, as_atom(s, next(remaining))), 0, axis)),
        )


def _moved(s: Specialiser, x: Atom, source: int, destination: int) -> Atom:
    if source == destination:
        return x
    order = [k for k in range(x.type.rank) if k != source]  # type: ignore[union-attr, arg-type]
    order.insert(destination, source)
    return s.apply(np.transpose, x, pack(*map(Const, order)))


def _example(stack: Any) -> Type:
    """It counts as maybe_active, so that library functions are taken apart into those that have batching rules."""
    return Number(stack.scalars, stack.shape[1:], len(stack.shape) > 1, stack.category in "fc")
