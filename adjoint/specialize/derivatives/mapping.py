"""`vmap` at compile time: a `begin_batch`/`end_batch` region if the batch can be computed at once, or else a loop."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from adjoint.analysis.batches import batched_variables, check_vectorisable
from adjoint.errors import NotStatic
from adjoint.ir.nodes import FALSE, WHOLE, Atom, Block, Const, Effect, Pack, Remark, Var, pack, variables
from adjoint.ir.shapes import shape_of
from adjoint.ir.types import INT, Number, Type
from adjoint.runtime import arrays, batches, trees
from adjoint.specialize.core.regions import emit_loop, has_lasting_changes
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import Box, Unreachable, Value, is_none, serials, table
from adjoint.specialize.data.operands import as_atom
from adjoint.specialize.data.queries import number_type
from adjoint.specialize.data.subscripts import get_item
from adjoint.specialize.derivatives.begin_end import begin_batch, end_batch
from adjoint.specialize.derivatives.static_trees import children, rebuilt, spread

Change = Callable[[Value, int, str], Value]


def _map_leaves(
    s: Specialiser,
    change: Callable[[Value, Any, str], Value],
    axes: object,
    x: Value,
    name: str,
    frozen: bool = True,
) -> Value:
    """Applies `change(leaf, axis, name)` to each leaf. A subtree whose axis is None counts as one leaf."""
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


class Axes(Protocol):
    """What `vmap` has been told."""

    out_axes: Any

    def axes_for(self, count: int) -> Sequence[object] | None: ...

    def names_for(self, count: int) -> Sequence[str]: ...


class MappedCall:
    def __init__(
        self, s: Specialiser, f: Value, args: list[Value], kwargs: dict[str, Value], mapped: Axes
    ) -> None:
        self.s, self.f, self.args, self.kwargs = s, f, args, kwargs
        if (in_axes := mapped.axes_for(len(args))) is None:
            s.give_up("the axes do not fit the arguments")
        self.in_axes, self.out_axes, self.names = in_axes, mapped.out_axes, mapped.names_for(len(args))

    def each_input(self, change: Change) -> tuple[list[Value], dict[str, Value]]:
        def leaf(x: Value, axis: int | None, name: str) -> Value:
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
        s = self.s
        lengths: dict[str, Atom] = {}

        def measure(x: Value, axis: int, name: str) -> Value:
            length = get_item(s, s.shape(as_atom(s, x)), Const(self.position(x, axis)))
            lengths[name] = as_atom(s, length)
            return x

        self.each_input(measure)
        size, *others = lengths.values() or s.give_up("nothing is mapped")
        if others:
            typ = replace(INT, size=getattr(size.type, "size", None))
            size = s.emit(batches.batch_size, [table(lengths)], typ, Effect.OPAQUE)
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
        examples = begin_batch(s, stacks, [_example(stack.type) for stack in stacks])
        remaining = iter(examples)
        args, kwargs = self.each_input(lambda *_: s.wrap(next(remaining)))
        start, began = len(s.stmts), s.now()
        s.callees.batches += 1
        try:
            value = s.call(self.f, args, kwargs)
        except Unreachable:
            s.give_up("every example raises")
        finally:
            s.callees.batches -= 1
        batched = batched_variables(Block(s.stmts[start:]), examples)
        _, outputs = self.outputs_of(value, batched)
        try:
            if has_lasting_changes(s, began):
                s.give_up("each example changes something that outlives it")
            check_vectorisable(Block(s.stmts[start:]), examples)
        except NotStatic as obstacle:
            s.remarks.append(Remark(obstacle.where, "batch", f"vmap loops over the batch: {obstacle.reason}"))
            raise
        results = iter(end_batch(s, examples, outputs, size))

        def place(x: Value, axis: int) -> Value:
            stack = _moved(s, next(results), 0, axis)
            return s.wrap(s.emit(arrays.own, [stack], stack.type, generated=True))

        return self.each_output(value, place, batched)

    def outputs_of(self, value: Value, batched: set[Var] | None = None) -> tuple[Value, list[Atom]]:
        """The value with its containers opened, and the leaves that are to be stacked."""
        outputs: list[Atom] = []

        def collect(x: Value, axis: int) -> Value:
            outputs.append(as_atom(self.s, x))
            return x

        return self.each_output(value, collect, batched), outputs

    def each_output(
        self, value: Value, change: Callable[[Value, int], Value], batched: set[Var] | None = None
    ) -> Value:
        """`batched` are the variables that differ across the batch, if that is known."""

        def leaf(x: Value, axis: int | None, name: str) -> Value:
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

            form, leaves = self.outputs_of(s.call(self.f, *self.each_input(pick)))
            forms.append(form)
            lists.extend(Box(Pack(list, ()), list, name="results", serial=born) for _ in leaves[len(lists) :])
            for box, leaf in zip(lists, leaves):
                s.append(box, s.wrap(leaf))
            return FALSE

        emit_loop(s, one, Pack(range, (size,)))
        for box in lists:
            results = as_atom(s, box)
            if None in (shape_of(results) or (0, None))[1:]:
                s.do(batches.check_stackable, results)
        remaining = iter(lists)
        return self.each_output(
            forms[-1],
            lambda x, axis: s.wrap(_moved(s, s.apply(np.array, as_atom(s, next(remaining))), 0, axis)),
        )


def _moved(s: Specialiser, x: Atom, source: int, destination: int) -> Atom:
    if source == destination:
        return x
    order = [k for k in range(len(shape_of(x) or ())) if k != source]
    order.insert(destination, source)
    return s.apply(np.transpose, x, pack(*map(Const, order)))


def _example(stack: Type) -> Type:
    """It counts as active, so that library functions are taken apart into those that have batching rules."""
    assert isinstance(stack, Number) and stack.shape is not None
    return Number(stack.scalars, stack.shape[1:], len(stack.shape) > 1, stack.category in "fc")
