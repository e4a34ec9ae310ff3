"""What an operation becomes in a vectorised loop, where that is not what `vmap` would make of it."""

from __future__ import annotations

import operator
from collections import Counter
from dataclasses import replace

import numpy as np

from adjoint.analysis import inference
from adjoint.analysis.sizes import ROUNDINGS
from adjoint.ir import ops
from adjoint.ir.nodes import (
    FALSE,
    NONE,
    WHOLE,
    Atom,
    Block,
    Const,
    Effect,
    Op,
    Var,
    pack,
    uses,
    variables,
    walk,
)
from adjoint.ir.shapes import element_types
from adjoint.ir.types import FLOAT, PYTHON_NUMBERS, Number, Seq, as_number_type, is_inexact
from adjoint.runtime import lanes
from adjoint.runtime.modules import defining_module
from adjoint.transforms.batch.operations import Batch
from adjoint.transforms.vectorise.independence import SUBTRACTS

ARITHMETIC = (operator.add, operator.sub, operator.mul, operator.truediv)


class LaneOperations(Batch):
    nesting = 0
    """How many loops the present lanes stand for."""
    needed_as_integers: set[Var]

    def survey(self, body: Block) -> None:
        self.note_makers(body)
        in_floats: Counter[Var] = Counter()
        for op in walk(body):
            if isinstance(op, Op) and op.fn in ARITHMETIC and any(map(_is_float, op.args)):
                in_floats.update(variables(op.args))
            if isinstance(op, Op) and op.effect is Effect.WRITE:
                op.generated = True  # both arms of a branch now run, so it may need a copy to write to
        self.needed_as_integers = set(Counter(uses(body)) - in_floats)

    def updated(self, op: Op) -> Atom:
        """A shared value, after every lane has done this to it."""
        builder = self.builder
        target, typ = op.args[0], op.results[0].type
        if op.fn is ops.append:
            if not (isinstance(item := op.args[1].type, Number) and item.scalars.isdisjoint(PYTHON_NUMBERS)):
                builder.give_up("a list holds Python's numbers")
            return builder.emit(list, [self.lifted(op.args[1])], typ)
        term = op.args[-1].type
        assert isinstance(typ, Number) and isinstance(term, Number)
        terms = self.lifted(op.args[-1], None if is_inexact(term) else replace(term, scalars=typ.scalars))
        if op.fn in ops.SUBSCRIPTS and self.is_batched(op.args[1]):
            return self.scatter(op, terms)
        if op.fn in ops.SUBSCRIPTS:
            return builder.write(op.fn, target, op.args[1], builder.apply(np.sum, terms, Const(0)))
        if typ.array is not False:
            return builder.emit(op.fn, [target, builder.apply(np.sum, terms, Const(0))], typ, op.effect)
        terms = builder.apply(operator.neg, terms) if op.fn in SUBTRACTS else terms
        types = element_types(typ) | as_number_type(target.type).scalars
        total = builder.emit(lanes.add_up, [target, terms], replace(typ, scalars=types))
        if typ.scalars <= PYTHON_NUMBERS:
            return builder.emit({"i": int, "f": float, "c": complex}[typ.category], [total], typ)
        return total

    def scatter(self, op: Op, values: Atom) -> Var:
        target, (index, axis) = op.args[0], self.index_of_lanes(op.args[1])
        selected = inference.subscript(as_number_type(target.type), op.args[1])
        if not selected or selected.rank is None or (missing := selected.rank + 1 - self.rank(values)) < 0:
            self.builder.give_up("a value may have more axes than its place")
        values = self.builder.subscript(values, pack(WHOLE, *[NONE] * missing)) if missing else values
        values = self.builder.apply(np.moveaxis, values, Const(0), Const(axis)) if axis else values
        if op.fn is ops.set_item:
            written = self.builder.write(ops.set_item, target, index, values)
            self.builder.defs[written].unique_indices = True
            return written
        values = self.builder.apply(operator.neg, values) if op.fn is ops.sub_item else values
        return self.builder.write(ops.add_at, target, index, values)

    def index_of_lanes(self, index: Atom) -> tuple[Atom, int]:
        """For an array that is the same in all lanes: the subscript, and where NumPy puts the lanes' axis."""
        parts = inference.parts_of(index)
        axis = next(k for k, part in enumerate(parts) if not inference.is_slice(part))
        if any(map(self.is_batched, parts[:axis])) or (axis and not inference.is_integer(parts[axis])):
            self.builder.give_up("a slice differs between iterations")
        if axis and not inference.is_basic(index):
            self.builder.give_up("an array of indices follows a slice")
        rest = inference.parts_of(self.index_for(pack(*parts[axis:]), False))
        return (rest[0] if len(parts) == 1 else pack(*parts[:axis], *rest)), axis

    def read_batch(self, x: Atom, index: Atom) -> Atom:
        if x in self.stacked or not isinstance(x.type, Number):
            return super().read_batch(x, index)
        index, axis = self.index_of_lanes(index)
        found = self.builder.subscript(x, index)
        return self.builder.apply(np.moveaxis, found, Const(axis), Const(0)) if axis else found

    def at_once(self, op: Op) -> list[Atom]:
        if _rounds_a_float(op):
            whole = self.builder.apply(ROUNDINGS[op.fn], self.lifted(op.args[0]))
            if op.results[0] in self.needed_as_integers:
                return [whole]
            # As a float it can be as large as Python's integer. Adding zero takes the sign off -0.0.
            op.results[0].type = FLOAT
            return [self.builder.apply(operator.add, whole, Const(0.0))]
        if op.fn is operator.getitem and isinstance(op.args[0].type, Seq) and op.args[0] not in self.stacked:
            return [self.read_batch(self.builder.apply(np.array, op.args[0]), op.args[1])]
        if op.fn in (np.dot, operator.matmul) and not op.kwargs and len(op.args) == 2:
            if all(x in self.stacked and getattr(x.type, "rank", None) == 1 for x in op.args):
                typ = self.type_for(op.results[0].type)
                return [self.builder.emit(lanes.row_dots, [*map(self.lifted, op.args)], typ)]
        return super().at_once(op)

    def map_operation(self, op: Op) -> None:
        super().map_operation(op)
        if _rounds_a_float(op) and is_inexact(op.results[0].type) and defining_module(op.fn) != "math":
            self.check(Const(op.fn), FALSE, *op.results, *op.args)

    def one_by_one(self, op: Op) -> None:
        self.builder.give_up("an operation would still need a loop")


def _is_float(atom: Atom) -> bool:
    return getattr(atom.type, "dtypes", None) == {np.dtype(float)}


def _rounds_a_float(op: Op) -> bool:
    return op.fn in ROUNDINGS and len(op.args) == 1 and _is_float(op.args[0])
