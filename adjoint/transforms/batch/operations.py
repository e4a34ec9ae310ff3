"""What each operation becomes for a whole batch: the same one, that of a batching rule, or a loop."""

from __future__ import annotations

import math
import operator
from dataclasses import replace
from typing import Any

import numpy as np

from adjoint.analysis import inference
from adjoint.analysis.batches import batched_parameters, is_mask, pullback_in
from adjoint.analysis.raising import raises_in_python
from adjoint.ir import ops
from adjoint.ir.cloning import Cloner
from adjoint.ir.nodes import (
    FALSE,
    NONE,
    WHOLE,
    Atom,
    Block,
    Const,
    Effect,
    Function,
    Op,
    Pack,
    Var,
    map_atom,
    operands_of,
    pack,
    pack_items,
    variables,
    walk,
)
from adjoint.ir.shapes import element_types, shape_of
from adjoint.ir.types import BOOL, FLOAT, INT, Number, Seq, Shape, as_number_type, is_inexact, with_sizes
from adjoint.ops.batching import operand_for
from adjoint.ops.registry import Formula, has, record_of, rule_for
from adjoint.ops.traits import Trait
from adjoint.runtime import arrays, lanes, ties
from adjoint.runtime.modules import defining_module
from adjoint.specialize.formulas import Inliner
from adjoint.transforms.batch.stacks import StackedValues

LIST_FUNCTIONS = (list, operator.getitem, arrays.own, arrays.snapshot, arrays.zeros_for, arrays.add_lists)


class Batch(StackedValues):
    def map_operation(self, op: Op) -> None:
        found: list[Atom] = []

        def at_once() -> None:
            start = len(self.builder.stmts)
            self.builder.generated = op.generated
            try:
                found.extend(self.at_once(op))
            finally:
                self.builder.generated = True
            for new in walk(Block(self.builder.stmts[start:])):
                if isinstance(new, Op):
                    new.exact |= op.exact
                    new.generated |= new.effect is Effect.WRITE  # so that it may be given a copy to write to

        if has(op.fn, Trait.METADATA):
            self.measure(op)
        elif op.fn in ties.NOTES.values():
            self.builder.do(op.fn, *map(self.lifted, op.args))
        elif op.fn is lanes.check_like_python:
            self.check(*op.args)
        else:
            if self.inliner.attempt(at_once):
                for result, x in zip(op.results, found, strict=True):
                    self.set(result, x)
            else:
                self.one_by_one(op)
            if raises_in_python(op) and not op.kwargs and all(shape_of(x) == () for x in op.args):
                self.check(Const(op.fn), FALSE, op.results[0], *op.args)

    def check(self, function: Atom, *values: Atom) -> None:
        """Raises as Python would have. The values are those that `check_like_python` takes."""
        rank = max(map(self.rank, values))
        self.builder.do(lanes.check_like_python, function, *(self.aligned(x, rank) for x in values))

    def measure(self, op: Op) -> None:
        """A length, shape, size or rank, which is the same for all examples."""
        example = op.args[0]
        x = self.lifted(example)
        if op.fn not in (len, np.shape, np.size, np.ndim):
            op.args = [self.lifted(arg) if self.is_batched(arg) else arg for arg in op.args]
        elif isinstance(example.type, Seq) and op.fn is len:
            op.args = [x]
        elif not isinstance(example.type, Number):
            self.builder.give_up("a list differs across a batch")
        else:
            whole = self.builder.emit(np.shape, [x], Shape(shape_of(x)))
            rest = Pack(slice, (Const(1), NONE, NONE))
            op.fn, op.args, wanted = operator.getitem, [whole, Const(1) if op.fn is len else rest], op.fn
            if wanted in (np.size, np.ndim):
                shape = self.builder.emit(operator.getitem, op.args, Shape(example.type.shape))
                op.fn, op.args = math.prod if wanted is np.size else len, [shape]
        self.builder.stmts.append(op)

    def at_once(self, op: Op) -> list[Atom]:
        fn, args, results = op.fn, op.args, op.results
        if not results or any(map(self.is_batched, op.kwargs.values())):
            self.builder.give_up("a keyword argument differs across the batch")
        if isinstance(args[0].type, Seq) and (fn in ops.SUBSCRIPTS or isinstance(results[0].type, Seq)):
            return self.on_list(op)
        if fn in (ops.bind, ops.keep, ops.begin):
            types = [self.type_for(result.type) for result in results]
            return [*self.builder.emit_several(fn, [*map(self.lifted, args)], {}, types, op.effect)]
        if fn in (ops.detach, ops.tangent_of, ops.graft):
            lifted = [*map(self.lifted, args[:-1]), args[-1]]
            return [self.builder.emit(fn, lifted, self.type_for(results[0].type), op.effect)]
        if fn is ops.custom:
            return self.map_custom(op)
        if fn is list:
            items = self.builder.apply(np.swapaxes, self.lifted(args[0]), Const(0), Const(1))
            return [self.builder.emit(list, [items], self.type_for(results[0].type))]
        if fn is operator.getitem:
            return [self.read_batch(*args)]
        if fn in ops.SUBSCRIPTS:
            return [self.write_batch(fn, args[0].type, self.lifted(args[0]), args[1], args[2])]
        if fn is arrays.scatter:
            zeros = self.zeros(self.lengths(args[2]), self.type_for(results[0].type))
            return [self.write_batch(ops.add_at, results[0].type, zeros, args[1], args[0])]
        if fn in ops.IN_PLACE and getattr(args[0].type, "array", None):
            value, typ = self.aligned(args[1], self.rank(args[0])), self.type_for(results[0].type)
            return [self.builder.emit(fn, [self.lifted(args[0]), value], typ, Effect.WRITE)]
        if has(fn, Trait.CONVERTS) and len(args) == 1 and not self.rank(args[0]):
            return [self.lifted(args[0])]
        if (rule := record_of(fn).batch) is not None:
            return self.by_batching_rule(rule, op)
        if defining_module(fn) == "math" and is_inexact(results[0].type):
            args = [*map(self.as_doubles, args)]
        fn = ops.IN_PLACE.get(fn) or record_of(fn).on_arrays or fn
        takes_arrays = defining_module(fn) not in ("math", "cmath")
        if (inference.is_elementwise(fn) or fn is np.where) and takes_arrays and len(results) == 1:
            if len(args) > getattr(fn, "nin", len(args)):
                self.builder.give_up("a function of scalars has more arguments than that of arrays")
            operands = [self.aligned(arg, self.rank(results[0])) for arg in args]
            if not is_mask(results[0]):  # Python's booleans are integers, and NumPy's are not
                operands = [
                    self.fitted(x, INT) if x is not a and a.type == BOOL else x
                    for x, a in zip(operands, args)
                ]
            return [self.builder.apply(fn, *operands, **op.kwargs)]
        self.builder.give_up("it has no batching rule")

    def as_doubles(self, x: Atom) -> Atom:
        """`math` computes in float64 whatever it is given, and NumPy in the narrowest type that will do."""
        if not isinstance(x.type, Number) or x.type.dtypes <= {np.dtype(float), np.dtype(int)}:
            return x
        wide = Var(replace(x.type, scalars=FLOAT.scalars))
        self.batched.add(wide)
        self.set(wide, self.lifted(x))
        return wide

    def by_batching_rule(self, rule: Formula, op: Op) -> list[Atom]:
        flags = pack(*(Const(self.is_batched(arg)) for arg in op.args))
        if None in (shape_of(var) for var in variables(op.args) if var in self.batched):
            self.builder.give_up("a rank is unknown")
        start = len(self.builder.stmts)
        args = [Const(op.fn), flags, *(self.for_rule(op, arg) for arg in op.args)]
        value = self.inliner.inline(rule, args, op.kwargs)
        if any(getattr(stmt, "fn", None) is ops.raise_ for stmt in walk(Block(self.builder.stmts[start:]))):
            self.builder.give_up("its rule depends on arguments that are known only at run time")
        found = list(value.items) if len(op.results) > 1 and isinstance(value, Pack) else [value]
        if op.effect is Effect.PURE and not op.generated and found[0] in self.stacked.values():
            found[0] = self.builder.emit(arrays.snapshot, found[:1], found[0].type)
        return found

    def for_rule(self, op: Op, arg: Atom) -> Atom:
        if not self.is_batched(arg):
            return arg
        takes_sequence = Const(getattr(rule_for(op.fn), "sequence", False))
        return self.inliner.inline(operand_for, [Const(op.fn), takes_sequence, self.lifted(arg)], {})

    def map_custom(self, op: Op) -> list[Atom]:
        """The batch's rule is the rule, batched. An input that all examples share gets the sum of theirs."""
        inputs, values, captured = map(pack_items, op.args[:3])
        pullback, batch = pullback_in(op), Batch(Inliner(), Var(with_sizes(self.count.type), "batch"))
        stacks = {
            param: Var(with_sizes(batch.type_for(param.type)), param.name, param.is_derivative)
            for param in batched_parameters(op, self.batched)
        }
        body = Cloner().block(pullback.body)
        given = [k for k, d in enumerate(body.outs) if d.type != NONE.type]
        found = batch.map(body, {**stacks}, [body.outs[k] for k in given])
        with batch.builder.block(body):
            for k, d in zip(given, found):
                body.outs[k] = d if self.is_batched(inputs[k]) else batch.builder.apply(np.sum, d, Const(0))
        params: list[Any] = [*(stacks.get(param, param) for param in pullback.params), batch.count]
        own = [pack(*(self.stacked.get(x, x) for x in atoms)) for atoms in (inputs, (*captured, self.count))]
        args = [own[0], self.lifted(pack(*values)), own[1], Const(Function("bwd", params, body)), op.args[4]]
        types = [self.type_for(result.type) for result in op.results]
        return [*self.builder.emit_several(ops.custom, args, {}, types, op.effect)]

    def on_list(self, op: Op) -> list[Atom]:
        """A list stays a list, of batches."""
        fn, types = op.fn, [self.type_for(result.type) for result in op.results]
        if fn in ops.SUBSCRIPTS and self.is_batched(op.args[1]):
            self.builder.give_up("a list's index differs across the batch")
        args = [self.lifted(op.args[0]), *op.args[1:]]
        if op.effect is Effect.WRITE and fn is not ops.pop:
            whole = op.results[0].type
            args[-1] = self.lifted(
                args[-1], whole.item if isinstance(whole, Seq) and not whole.is_tape else None
            )
        elif fn is arrays.add_lists:
            args[1] = self.lifted(args[1])
        if fn in (ops.add_item, ops.sub_item):  # its items may share their memory
            change = operator.add if fn is ops.add_item else operator.sub
            fn, args[2] = ops.set_item, self.builder.apply(change, self.builder.subscript(*args[:2]), args[2])
        elif not (isinstance(fn, ops.Intrinsic) or fn in LIST_FUNCTIONS):
            self.builder.give_up("it has no batching rule")
        return [*self.builder.emit_several(fn, args, {}, types, op.effect)]

    def index_for(self, index: Atom, is_stacked: bool) -> Atom:
        """The subscript that does to each example what this one does to one."""
        parts = inference.parts_of(index)
        picks = [
            k for k, part in enumerate(parts) if inference.is_integer(part) or not inference.is_basic(part)
        ]
        if not self.is_batched(index):
            if not inference.is_basic(index) and picks != list(range(picks[0], picks[-1] + 1)):
                self.builder.give_up("NumPy would put the indexed axes before the batch")
            return pack(WHOLE, *parts)
        if picks != list(range(len(picks))) or any(map(self.is_batched, parts[len(picks) :])):
            self.builder.give_up("an index that differs across the batch follows a slice")
        if any(is_mask(part) or isinstance(part, Pack) for part in parts[: len(picks)]):
            self.builder.give_up("a mask differs across the batch")
        rank = max(self.rank(parts[k]) for k in picks)
        each = [self.builder.apply(np.arange, self.count)] if is_stacked else []
        each = [self.builder.subscript(k, pack(WHOLE, *[NONE] * rank)) if rank else k for k in each]
        return pack(*each, *(self.aligned(part, rank) for part in parts))

    def read_batch(self, x: Atom, index: Atom) -> Atom:
        if not isinstance(x.type, Number):
            self.builder.give_up("something other than an array is subscripted")
        return self.builder.subscript(self.stacked.get(x, x), self.index_for(index, x in self.stacked))

    def write_batch(self, fn: ops.Intrinsic, example: Any, target: Atom, index: Atom, value: Atom) -> Atom:
        if is_mask(index) and self.is_batched(index) and fn is ops.set_item and not self.rank(value):
            mask = self.builder.subscript(
                self.lifted(index), pack(Const(...), *[NONE] * (example.rank - self.rank(index)))
            )
            return self.builder.apply(np.where, mask, self.aligned(value, example.rank), target)
        selected = inference.subscript(example, index)
        if selected is None or selected.rank is None or self.rank(value) > selected.rank:
            self.builder.give_up("the rank of a write is unknown")
        value = self.aligned(value, selected.rank)
        if self.is_batched(index) and fn is not ops.set_item:
            fn, value = ops.add_at, self.builder.apply(operator.neg, value) if fn is ops.sub_item else value
        return self.builder.write(fn, target, self.index_for(index, True), value)

    def one_by_one(self, op: Op) -> None:
        """Loops over the batch for this one operation."""
        builder = self.builder
        batched = [var for var in variables(operands_of(op)) if var in self.batched]
        is_ragged = op.fn is operator.getitem and self.is_batched(op.args[1]) and is_mask(op.args[1])
        are_numbers = all(isinstance(var.type, Number) for var in batched)
        if is_ragged or op.fn is ops.custom or not op.results or not are_numbers:
            builder.give_up(f"`{getattr(op.fn, '__name__', 'an operation')}` cannot be batched")

        def one(k: Var) -> list[Atom]:
            picked = {
                var: builder.emit(operator.getitem, [self.stacked[var], k], var.type, Effect.VIEW)
                for var in batched
            }
            args = [map_atom(x, lambda v: picked.get(v, v)) for x in op.args]
            keywords = {name: map_atom(x, lambda v: picked.get(v, v)) for name, x in op.kwargs.items()}
            results = builder.emit_several(op.fn, args, keywords, [var.type for var in op.results], op.effect)
            builder.defs[results[0]].exact = op.exact
            return [*results]

        for result, parts in zip(op.results, self.collect(self.count, one)):
            typ = self.type_for(result.type)
            found = replace(typ, scalars=element_types(as_number_type(result.type)))
            whole = builder.emit(np.stack, [parts], found)
            builder.defs[whole].exact = True  # the loop hides the operation, which may have made zeros
            self.set(result, whole)
