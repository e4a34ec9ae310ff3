"""Reverse mode on typed IR.

It writes a pullback that reads the primal's variables freely, as if they were all still in scope.
`saving` then makes that true.
"""

from __future__ import annotations

import operator
from dataclasses import replace

import numpy as np

from adjoint.analysis import inference
from adjoint.analysis.activity import flows
from adjoint.analysis.batches import is_mask, pullback_in
from adjoint.analysis.derivative_types import derivative_type
from adjoint.analysis.inference import is_slice
from adjoint.ir import ops
from adjoint.ir.calls import is_call
from adjoint.ir.cloning import Cloner
from adjoint.ir.dynamic_calls import DynamicCall
from adjoint.ir.nodes import (
    NONE,
    Atom,
    Block,
    Const,
    Effect,
    If,
    Loop,
    Op,
    Pack,
    Stmt,
    Var,
    definitions,
    pack,
    pack_items,
    substitute,
    walk,
)
from adjoint.ir.shapes import shape_of
from adjoint.ir.types import INT, Number, Other, Seq, Type, as_number_type, forget_sizes
from adjoint.runtime import arrays
from adjoint.specialize.formulas import Inliner
from adjoint.transforms.autodiff import dynamic_calls
from adjoint.transforms.autodiff.callees import handed_over
from adjoint.transforms.autodiff.derivatives import Differentiation, carrier, derivative_name
from adjoint.transforms.formulas import apply_formula
from adjoint.transforms.safe_writes import check_writes

IDENTITIES = (ops.bind, ops.keep, arrays.snapshot, arrays.own, list, ops.tangent_of, ops.graft)


class Reverse(Differentiation):
    def __init__(self, inliner: Inliner, active: set[Var]) -> None:
        super().__init__(inliner, active)
        self.cotangents: dict[Var, Atom] = {}
        """A variable that is absent has a zero cotangent."""
        self.inputs: set[Var] = set()
        self.mirrors: dict[Block, tuple[Block, Stmt]] = {}
        """For each block of the pullback, the primal's block that it undoes, and the statement that has that."""

    def pull(self, region: Block, inputs: list[Var], outputs: list[Atom], seeds: list[Atom]) -> Block:
        self.inputs = set(inputs)
        with self.builder.block() as pullback:
            for output, seed in zip(outputs, seeds):
                self.accumulate(output, seed)
            self.backwards(region)
            pullback.outs = [self.take(var) for var in inputs]
        substitute(pullback, self.aliases)
        return pullback

    def accumulate(self, target: Atom, d: Atom) -> None:
        if isinstance(target, Pack):
            for k, item in enumerate(target.items):
                if self.is_active(item):
                    self.accumulate(
                        item, d.items[k] if isinstance(d, Pack) else self.builder.subscript(d, Const(k))
                    )
        elif isinstance(target, Var) and target in self.active:
            d = self.fit(d, target)
            self.set(
                target, self.total(self.cotangents[target], d, target) if target in self.cotangents else d
            )

    def set(self, target: Var, d: Atom) -> None:
        if isinstance(d, Var) and d.name is None:
            d.name = derivative_name(target)
        self.cotangents[target] = d

    def take(self, var: Var) -> Atom:
        if var in self.cotangents:
            return self.cotangents.pop(var)
        zeros = self.zeros(var)
        if isinstance(zeros, Var):
            zeros.name = derivative_name(var)
        return zeros

    def backwards(self, block: Block) -> None:
        for stmt in reversed(block.stmts):
            if any(result in self.cotangents and result not in self.inputs for result in stmt.results):
                self.builder.where = stmt.where or self.builder.where
                if isinstance(stmt, Op):
                    self.undo_operation(stmt)
                elif isinstance(stmt, If):
                    self.undo_branch(stmt)
                elif isinstance(stmt, Loop):
                    self.undo_loop(stmt)

    # Regions

    def carrier_for(self, var: Var) -> Var:
        return carrier(var)

    def carriers(self, loop: Loop, carried: list[int], outer: list[Var]) -> list[Var]:
        """The cotangent that enters an iteration is shaped like the body's out, which may be unlike its parameter."""
        own = [carrier(loop.params[k], unlike=loop.results[k]) for k in carried]
        return [*own, *map(self.carrier_for, outer)]

    def outer_variables(self, stmt: If | Loop) -> list[Var]:
        """The active variables from outside to which a region's pullback adds."""
        inside = set(definitions(Block([stmt])))
        found: dict[Var, None] = {}
        for inner in walk(Block([stmt])):
            for source, target in flows(inner):
                if source in self.active and target in self.active and source not in inside:
                    only_enters = inner is stmt and isinstance(stmt, Loop) and source not in stmt.body.outs
                    if not only_enters:
                        found[source] = None
        return list(found)

    def undo_branch(self, stmt: If) -> None:
        incoming = {k: self.cotangents.pop(r) for k, r in enumerate(stmt.results) if r in self.cotangents}
        outer = self.outer_variables(stmt)
        before = {var: self.cotangents.pop(var) for var in outer if var in self.cotangents}
        arms = []
        for block in (stmt.then, stmt.orelse):
            self.cotangents.update(before)
            with self.builder.block() as arm:
                for k, d in incoming.items():
                    self.accumulate(block.outs[k], d)
                self.backwards(block)
                arm.outs = [self.take(var) for var in outer]
            self.mirrors[arm] = block, stmt
            arms.append(arm)
        results = [*map(self.carrier_for, outer)]
        self.cotangents.update(zip(outer, results))
        self.builder.stmts.append(If(results, stmt.cond, arms[0], arms[1], self.builder.where))

    def undo_loop(self, loop: Loop) -> None:
        carried = [k for k, param in enumerate(loop.params) if param in self.active]
        outer = self.outer_variables(loop)
        inits = [self.take(loop.results[k]) for k in carried] + [self.take(var) for var in outer]
        params = self.carriers(loop, carried, outer)
        back = Loop([], params, inits, Block(), where=self.builder.where)
        self.count_backwards(loop, back)
        with self.builder.block(back.body):
            self.cotangents.update(zip(outer, params[len(carried) :]))
            for k, d in zip(carried, params):
                self.accumulate(loop.body.outs[k], d)
            self.backwards(loop.body)
            back.body.outs = [self.take(loop.params[k]) for k in carried] + [self.take(var) for var in outer]
        self.mirrors[back.body] = loop.body, loop
        self.builder.stmts.append(back)
        back.results = self.carriers(loop, carried, outer)
        self.cotangents.update(zip(outer, back.results[len(carried) :]))
        for k, d in zip(carried, back.results):
            self.accumulate(loop.inits[k], d)

    def count_backwards(self, loop: Loop, back: Loop) -> None:
        back.item = Var(INT, loop.item.name if loop.item else None)
        if loop.over is not None and loop.stop is None:
            back.over, back.backwards = loop.over, not loop.backwards
            return
        count, after = Var(INT, "passes"), Var(INT, "passes")
        loop.body.stmts.append(Op([after], operator.add, [count, Const(1)], where=loop.where, generated=True))
        back.over = Pack(range, (loop.carry(count, Const(0), after),))

    # Operations

    def undo_operation(self, op: Op) -> None:
        fn = op.fn
        if fn is ops.begin:
            for source, result in zip(op.args, op.results):
                if result in self.cotangents:
                    self.accumulate(source, self.cotangents.pop(result))
        elif fn in IDENTITIES:
            self.accumulate(op.args[0], self.take(op.results[0]))
        elif type(fn) is DynamicCall:
            for operand, d in dynamic_calls.pull(self.builder, op, self.take):
                self.accumulate(operand, d)
        elif is_call(op):
            self.undo_callee(op)
        elif fn is ops.custom:
            self.undo_custom(op)
        elif fn is operator.getitem:
            if self.is_active(op.args[0]):
                self.undo_read(op.args[0], op.args[1], self.take(op.results[0]))  # type: ignore[arg-type]
        elif fn in (ops.set_item, ops.add_item, ops.sub_item, ops.add_at):
            self.undo_write(op, self.take(op.results[0]))
        elif fn is ops.append:
            d = self.take(op.results[0])
            whole, item = derivative_type(op.results[0].type), derivative_type(op.args[1].type)
            if isinstance(item, Number) and isinstance(whole, Seq) and whole.item and not whole.is_tape:
                item = replace(item, scalars=whole.item.scalars)  # it may be as wide as any
            rest, last = self.builder.emit_several(ops.pop, [d], {}, [whole, item], Effect.WRITE)
            self.accumulate(op.args[0], rest)
            self.accumulate(op.args[1], last)
        elif fn is ops.pop:
            self.accumulate(op.args[0], self.builder.write(ops.append, *map(self.take, op.results)))
        elif any(map(self.is_active, op.args)) or any(map(self.is_active, op.kwargs.values())):
            self.undo_call(op)

    def undo_callee(self, op: Op) -> None:
        derived, builder = self.callees.of(op, is_forward=False), self.builder
        seeds = [self.take(op.results[k]) for k in derived.outputs]
        useful = {source for source, result in flows(op) if result in self.active}
        for x in (op.args[k] for k in derived.accumulated):
            seeds.append(
                handed_over(
                    builder.stmts, self.take(x) if isinstance(x, Var) and x in useful else self.zeros(x)
                )
            )
        saved = Var(Other(tuple), f"{derived.original.name}_saved")
        op.fn, op.results = derived.function, [*op.results, saved]
        params = derived.original.params
        types = [carrier(Var(forget_sizes(params[k].type))).type for k in derived.inputs]
        shares = builder.emit_several(derived.pullback, [saved, *seeds], {}, types, Effect.PURE)
        for k, share in zip(derived.inputs, shares):
            share.name = derivative_name(op.args[k]) or derivative_name(params[k]) if shares[1:] else None
            if op.args[k] in useful:
                self.accumulate(op.args[k], share)

    def undo_custom(self, op: Op) -> None:
        """What a user's pullback computes for inputs that are not active is dead code."""
        pullback = pullback_in(op)
        check_writes(pullback, None, set(pullback.params[: len(op.results)]))
        given = [*map(self.take, op.results), *pack_items(op.args[2])]
        body = Cloner(dict(zip(pullback.params, given))).block(pullback.body)
        for inner in walk(body):
            if isinstance(inner, Op):
                inner.generated = True
        self.builder.stmts += body.stmts
        for target, d in zip(pack_items(op.args[0]), body.outs):
            if d.type != NONE.type:
                self.accumulate(target, d)

    def undo_read(self, source: Var, index: Atom, d: Atom) -> None:
        typ = source.type
        if isinstance(typ, Seq):
            buffer = self.take(source)
            if typ.item is not None and typ.item.array is False:
                self.set(source, self.builder.write(ops.add_item, buffer, index, d))
            else:  # the arrays in a list may share their memory
                total = self.builder.apply(operator.add, self.builder.subscript(buffer, index), d)
                self.set(source, self.builder.write(ops.set_item, buffer, index, total))
        elif isinstance(typ, Number) and (back := without_new_axes(index, typ.rank)) is not None:
            self.accumulate(source, self.builder.subscript(d, back))
        elif isinstance(typ, Number) and typ.array:
            fn = ops.add_item if inference.is_basic(index) else ops.add_at
            if fn is ops.add_item and (negated := self.builder.source(d, operator.neg)):
                fn, d = ops.sub_item, negated[0]
            d = (self.builder.source(d, arrays.expand) or [d])[0]
            self.set(source, self.builder.write(fn, self.take(source), index, d))
        else:
            self.accumulate(source, self.builder.apply(arrays.scatter, d, index, self.builder.shape(source)))

    def undo_write(self, op: Op, d: Atom) -> None:
        target, index, value = op.args
        if self.is_active(value):
            share: Atom = self.builder.subscript(d, index)
            if op.fn is ops.set_item and not (never_repeats(index) or op.unique_indices):
                typ = replace(as_number_type(share.type), scalars=frozenset({np.bool_}), maybe_active=False)
                survivors = self.builder.emit(arrays.last_writes, [self.builder.shape(d), index], typ)
                share = self.builder.apply(np.where, survivors, share, Const(0))
            if op.fn is ops.sub_item:
                share = self.builder.apply(operator.neg, share)
            self.accumulate(value, self.shaped(arrays.unbroadcast, share, value))
        if self.is_active(target):
            if op.fn is ops.set_item:
                old = self.builder.subscript(d, index) if isinstance(d.type, Seq) else Const(0.0)
                is_scalar = getattr(old.type, "array", False) is False
                zero = Const(0.0) if is_scalar else self.builder.apply(arrays.zeros_for, old)
                d = self.builder.write(ops.set_item, d, index, zero)
            self.accumulate(target, d)

    def undo_call(self, op: Op) -> None:
        rule = self.rule(op)
        if len(op.results) == 1:
            ans: Atom = op.results[0]
            d = self.take(op.results[0])
        else:
            unused = [x for x in op.results if rule.marks_unused and x not in self.cotangents]
            ans = pack(*op.results)
            d = pack(*(Const(None) if x in unused else self.take(x) for x in op.results))
        for k, operand in enumerate(op.args[: len(rule.formulas)]):
            if not self.is_active(operand):
                continue
            if rule.partials:
                share = self.scaled(op, rule, k, d, ans)
            else:
                widest = self.widest(op, d)
                typ: Type = widest
                if isinstance(operand.type, Number) and not (rule.broadcasts or rule.sequence):
                    typ = replace(
                        widest, shape=operand.type.shape, array=True if operand.type.shape else None
                    )
                elif rule.sequence or isinstance(operand.type, Seq):
                    typ = Seq(widest)
                share = apply_formula(self.inliner, rule.vjps[k], [d, ans, *op.args], op.kwargs, typ)
            if rule.broadcasts and any(other is not operand and shape_of(other) != () for other in op.args):
                share = self.shaped(arrays.unbroadcast, share, operand)
            self.accumulate(operand, share)


def never_repeats(index: Atom) -> bool:
    """Whether a subscript is basic but for at most one mask."""
    others = [part for part in inference.parts_of(index) if not inference.is_basic(pack(part))]
    return len(others) < 2 and all(map(is_mask, others))


def without_new_axes(index: Atom, rank: int | None) -> Atom | None:
    """For a subscript that only adds axes, as `[:, None]` does, the one that takes them away again."""
    parts = inference.parts_of(index)
    bounds = [x for part in parts for x in (part.items if is_slice(part) else [part])]
    if rank is None or not all(isinstance(x, Const) and (x.value is None or x.value is ...) for x in bounds):
        return None
    is_new = [isinstance(part, Const) and part.value is None for part in parts]
    back = [Const(0) if new else part for part, new in zip(parts, is_new) if new or rank]
    return pack(*back) if any(is_new) else None
