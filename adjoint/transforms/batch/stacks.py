"""The stacked values of a batch, and the branches and loops that carry them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from adjoint.analysis.batches import batched_variables, controls, is_selection
from adjoint.ir import ops
from adjoint.ir.nodes import (
    NONE,
    WHOLE,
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
    operands_of,
    pack,
    variables,
    walk,
)
from adjoint.ir.shapes import element_types, shape_of
from adjoint.ir.types import INT, Number, Seq, Type, as_number_type, forget_sizes, stacked_type, with_sizes
from adjoint.runtime import arrays, batches
from adjoint.specialize.formulas import Inliner


class StackedValues:
    def __init__(self, inliner: Inliner, size: Atom) -> None:
        self.inliner, self.builder, self.count = inliner, inliner.builder, size
        self.stacked: dict[Any, Atom] = {}
        """For each value of an example, those of all examples."""
        self.batched: set[Var] = set()
        self.makers: dict[Atom, Op] = {}

    def map(self, region: Block, examples: dict[Var, Atom], outputs: list[Atom]) -> list[Atom]:
        self.stacked.update(examples)
        self.batched |= batched_variables(region, list(examples))
        self.note_makers(region)
        self.translate(region)
        with self.builder.block(region):
            return [*map(self.lifted, outputs)]

    def note_makers(self, region: Block) -> None:
        self.makers.update((op.results[0], op) for op in walk(region) if isinstance(op, Op) and op.results)

    # Values

    def is_batched(self, atom: Atom) -> bool:
        return not self.batched.isdisjoint(variables([atom]))

    def type_for(self, example: Type) -> Any:
        if not isinstance(example, (Number, Seq)):
            self.builder.give_up("something other than a number differs across a batch")
        return stacked_type(example, getattr(self.count.type, "size", None))

    def rank(self, atom: Atom) -> int:
        shape = shape_of(atom)
        return self.builder.give_up("a rank is unknown") if shape is None else len(shape)

    def lengths(self, shape: Atom) -> Pack:
        """The shape of a batch of examples of this shape."""
        lengths = self.builder.lengths(shape)
        return self.builder.give_up("a rank is unknown") if lengths is None else pack(self.count, *lengths)

    def lifted(self, atom: Atom, like: Type | None = None) -> Atom:
        """With a batch axis, even if all examples are the same."""
        if isinstance(atom, Pack):
            return Pack(atom.cls, tuple(map(self.lifted, atom.items)))
        if atom in self.stacked:
            return self.fitted(self.stacked[atom], like or atom.type)
        typ, maker = self.type_for(atom.type), self.makers.get(atom)
        if isinstance(typ, Seq):
            if maker is not None and maker.fn is ops.bind and isinstance(maker.args[0], Pack):
                return self.builder.emit(ops.bind, [self.lifted(maker.args[0])], typ, generated=True)
            (items,) = self.collect(
                self.builder.emit(len, [atom], INT), lambda k: [self.lifted(self.builder.subscript(atom, k))]
            )
            return items
        repeated = replace(typ, scalars=element_types(as_number_type(atom.type)))
        if typ.shape is None:
            (copies,) = self.collect(self.count, lambda _: [atom])
            return self.fitted(self.builder.emit(np.stack, [copies], repeated, generated=True), atom.type)
        if (maker is not None and maker.fn is np.zeros) or (isinstance(atom, Const) and atom.value == 0):
            shape = atom if maker is None else maker.args[0]
            is_known = maker is not None and self.builder.lengths(shape) is not None
            typ = replace(typ, scalars=self.type_for(like or atom.type).scalars)
            return self.zeros(self.lengths(shape if is_known else self.builder.shape(atom)), typ)
        whole = self.builder.emit(
            arrays.expand, [atom, self.lengths(self.builder.shape(atom))], repeated, Effect.VIEW, True
        )
        return self.fitted(whole, like or atom.type)

    def zeros(self, shape: Atom, typ: Number) -> Var:
        (cls,) = typ.scalars
        return self.builder.emit(
            np.zeros, [shape, *([] if cls is np.float64 else [Const(cls)])], typ, generated=True
        )

    def fitted(self, x: Atom, example: Type) -> Atom:
        """In the example's element type, which an array may have lost where a Python scalar would not."""
        builder = self.builder
        wanted = self.type_for(example)
        if isinstance(wanted, Number) and isinstance(x.type, Number) and x.type.dtypes != wanted.dtypes:
            (cls,) = wanted.scalars
            typ = replace(x.type, scalars=wanted.scalars)
            if (x.type.category, wanted.category) == ("f", "i"):
                return builder.emit(batches.integers, [x], replace(typ, maybe_active=False), generated=True)
            return builder.emit(arrays.cast, [x, Const(cls)], typ, Effect.VIEW, generated=True)
        return x

    def aligned(self, atom: Atom, rank: int) -> Atom:
        """An operand that broadcasts against a batch of examples of this rank."""
        if not self.is_batched(atom):
            return atom
        if not isinstance(atom.type, Number) or self.rank(atom) > rank:
            self.builder.give_up("an operand cannot be aligned")
        missing = rank - self.rank(atom)
        x = self.stacked[atom]
        return self.builder.subscript(x, pack(WHOLE, *[NONE] * missing)) if missing else x

    def set(self, example: Var, x: Atom) -> None:
        x = self.stacked[example] = self.fitted(x, example.type)
        if isinstance(x, Var) and self.builder.defining_block.get(x) is self.builder.stmts and x.name is None:
            x.name = example.name
        if isinstance(x, Var) and x in self.builder.defs and isinstance(x.type, Number):
            wanted = self.type_for(example.type)
            if wanted.shape is not None and self.builder.defining_block.get(x) is self.builder.stmts:
                x.type = with_sizes(replace(wanted, maybe_active=wanted.maybe_active or x.type.maybe_active))

    # Regions

    def translate(self, block: Block) -> None:
        stmts, block.stmts = block.stmts, []
        with self.builder.block(block):
            for stmt in stmts:
                self.builder.where = stmt.where or self.builder.where
                self.map_statement(stmt)

    def map_statement(self, stmt: Stmt) -> None:
        if not self.batched.isdisjoint(controls(stmt)):
            self.builder.give_up("a rule's control flow differs across the batch")
        if isinstance(stmt, If):
            self.map_branch(stmt)
        elif isinstance(stmt, Loop):
            self.map_loop(stmt)
        elif isinstance(stmt, Op) and any(map(self.is_batched, operands_of(stmt))):
            self.map_operation(stmt)
        else:
            self.builder.stmts.append(stmt)

    def pass_on(self, atoms: list[Atom], targets: list[Var]) -> None:
        atoms[:] = [self.lifted(a, t.type) if t in self.batched else a for a, t in zip(atoms, targets)]

    def received(self, targets: list[Var]) -> list[Var]:
        for var in self.batched.intersection(targets):
            self.stacked[var] = Var(with_sizes(self.type_for(var.type)), var.name, var.is_derivative)
        return variables(self.stacked.get(var, var) for var in targets)

    def map_branch(self, stmt: If) -> None:
        builder = self.builder
        if self.is_batched(stmt.cond) and is_selection(stmt):
            for result, a, b in zip(stmt.results, stmt.then.outs, stmt.orelse.outs):
                self.set(result, builder.apply(np.where, *(self.aligned(x, 0) for x in (stmt.cond, a, b))))
            return
        for block in (stmt.then, stmt.orelse):
            self.translate(block)
            with builder.block(block):
                self.pass_on(block.outs, stmt.results)
        stmt.results = self.received(stmt.results)
        builder.stmts.append(stmt)

    def map_loop(self, loop: Loop) -> None:
        self.pass_on(loop.inits, loop.params)
        params = self.received(loop.params)
        if loop.test is not None:
            self.translate(loop.test)
        self.translate(loop.body)
        with self.builder.block(loop.body):
            self.pass_on(loop.body.outs, loop.params)
        loop.params, loop.results = params, self.received(loop.results)
        self.builder.stmts.append(loop)

    def collect(self, count: Atom, make: Callable[[Var], list[Atom]]) -> list[Var]:
        """A loop, which puts each value that `make` gives in a list of its own."""
        loop = Loop([], [], [], Block(), item := Var(with_sizes(INT), "k"), Pack(range, (count,)))
        with self.builder.block(loop.body):
            for value in make(item):
                if not isinstance(typ := forget_sizes(value.type), Number):
                    self.builder.give_up("a list differs across a batch")
                loop.params.append(Var(Seq(typ), "parts"))
                loop.body.outs.append(self.builder.write(ops.append, loop.params[-1], value))
        loop.inits = [
            self.builder.emit(ops.bind, [Pack(list, ())], param.type, generated=True) for param in loop.params
        ]
        loop.results, loop.where = [Var(param.type, param.name) for param in loop.params], self.builder.where
        self.builder.stmts.append(loop)
        return loop.results

    def map_operation(self, op: Op) -> None:
        raise NotImplementedError
