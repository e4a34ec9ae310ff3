"""The tapes of a differentiated function: which loop pops what another has pushed, and how many bytes that is."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Collection

import numpy as np

from adjoint.analysis.activity import joins
from adjoint.analysis.inference import size_of
from adjoint.ir import ops
from adjoint.ir.builder import Builder, is_const
from adjoint.ir.nodes import (
    Atom,
    Block,
    Const,
    If,
    Loop,
    Op,
    Pack,
    Stmt,
    Var,
    blocks_of,
    is_tape,
    operands_of,
    variables,
)
from adjoint.ir.shapes import shape_of
from adjoint.ir.types import BOOL, INT, Number, Other, Seq, Shape, Type, with_sizes
from adjoint.runtime.budgets import ARRAY_OBJECT, POINTER, SCALAR_OBJECT, bytes_of


def integer(builder: Builder, fn: object, *args: Atom, name: str | None = None) -> Atom:
    """Bookkeeping, whose result is an integer or a truth value."""
    if fn in (operator.add, operator.sub, operator.mul):
        if isinstance(args[0], Const) and isinstance(args[1], Const):
            return Const(fn(args[0].value, args[1].value))
        for k in (1,) if fn is operator.sub else (0, 1):
            if is_const(args[k], int(fn is operator.mul)):
                return args[1 - k]
    is_test = fn in (operator.eq, operator.gt)
    result = builder.emit(fn, list(args), BOOL if is_test else with_sizes(INT), generated=True)
    result.name = name
    return result


def is_push(stmt: Stmt) -> bool:
    return isinstance(stmt, Op) and stmt.fn is ops.append and is_tape(stmt.args[0])


class Tapes:
    """A survey of a function's body, which holds until that is changed."""

    def __init__(self, body: Block) -> None:
        self.places: dict[Stmt, list[tuple[Block, Stmt]]] = {}
        """For each statement: the blocks around it, outermost first, each with its statement that leads there."""
        self.origins: dict[Atom, Var] = {}
        """For each state of a tape, the first."""
        self.users: dict[Var, list[Op]] = defaultdict(list)
        self.visit(body, [])

    def visit(self, block: Block, around: list[tuple[Block, Stmt]]) -> None:
        for stmt in block.stmts:
            self.places[stmt] = [*around, (block, stmt)]
            if isinstance(stmt, Op):
                for var in filter(self.origins.__contains__, variables(operands_of(stmt))):
                    self.users[self.origins[var]].append(stmt)
                if stmt.fn is ops.bind and is_tape(stmt.results[0]):
                    self.origins[stmt.results[0]] = stmt.results[0]
                elif stmt.fn in (ops.append, ops.pop) and stmt.args[0] in self.origins:
                    self.origins[stmt.results[0]] = self.origins[stmt.args[0]]
                continue
            self.follow(stmt)
            for inner in blocks_of(stmt):
                self.visit(inner, self.places[stmt])
            self.follow(stmt)

    def follow(self, stmt: Stmt) -> None:
        for source, target in joins(stmt):
            if source in self.origins:
                self.origins[target] = self.origins[source]

    def carried_by(self, loop: Loop) -> list[Var]:
        return [self.origins[param] for param in loop.params if param in self.origins]

    def carriers(self, op: Op) -> list[Loop]:
        """The loops that carry the tape of a push or a pop to it."""
        tape = self.origins[op.args[0]]
        return [s for _, s in self.places[op] if isinstance(s, Loop) and tape in self.carried_by(s)]

    def pushes(self, loop: Loop) -> list[Op]:
        """Those that outlast the loop."""
        users = (op for tape in self.carried_by(loop) for op in self.users[tape])
        return [op for op in users if is_push(op) and loop in self.carriers(op)]

    def reversal(self, loop: Loop) -> Loop | None:
        """The loop that pops all that this one pushes, iteration for iteration, if nothing else reads that."""
        found = set()
        for push in self.pushes(loop):
            pop, *others = [op for op in self.users[self.origins[push.args[0]]] if op is not push] or [push]
            if others or pop.fn is not ops.pop:
                return None
            there, back = self.carriers(push), self.carriers(pop)
            if len(there) != len(back) or loop in back:
                return None
            found.add(back[there.index(loop)])
        return found.pop() if len(found) == 1 else None


def is_opaque(typ: Type) -> bool:
    """Whether it is what a callee has saved, whose type says nothing of its size."""
    return isinstance(typ, Other) and typ.cls is tuple


def weights(typ: Type, is_native: bool) -> tuple[int, int]:
    """The bytes that a tape takes for a value of this type: at any size, and for each element."""
    if isinstance(typ, Number) and typ.shape != ():
        return POINTER * (typ.rank or 1) if is_native else ARRAY_OBJECT, typ.common_dtype.itemsize
    if isinstance(typ, Seq):
        return ARRAY_OBJECT, POINTER
    if isinstance(typ, Shape):  # the interpreter keeps a run of equal ones once
        return POINTER * len(typ.dims or ()) if is_native else 0, 0
    if isinstance(typ, Number) and (is_native or typ.category == "b"):
        return typ.common_dtype.itemsize if is_native else POINTER, 0
    return SCALAR_OBJECT, 0


class Meter:
    """Writes code that counts bytes as they are pushed."""

    def __init__(self, builder: Builder, is_native: bool) -> None:
        self.builder, self.is_native = builder, is_native
        self.kept: dict[Atom, Atom] = {}

    def total(self, amounts: list[Atom]) -> Atom:
        found: Atom = Const(sum(x.value for x in amounts if isinstance(x, Const)))
        for amount in amounts:
            found = found if isinstance(amount, Const) else integer(self.builder, operator.add, amount, found)
        return found

    def amounts(self, x: Atom) -> list[Atom]:
        """They add up to its bytes."""
        x = self.kept.get(x, x)
        if is_opaque(x.type):
            return [integer(self.builder, bytes_of, x)]
        fixed, each = weights(x.type, self.is_native)
        if not each:
            return [Const(fixed)]
        if isinstance(x.type, Seq):
            size = integer(self.builder, len, x)
        elif (known := size_of(shape_of(x))) is not None:
            size = Const(known)
        else:
            size = integer(self.builder, np.size, x)
        return [Const(fixed), integer(self.builder, operator.mul, Const(each), size)]

    def block(self, block: Block, pushes: Collection[Stmt]) -> Atom:
        """The bytes of those of the pushes that one run of a block makes. It is known at the block's end."""
        stmts, block.stmts = block.stmts, []
        amounts: list[Atom] = []
        with self.builder.block(block):
            for stmt in stmts:
                block.stmts.append(stmt)
                if isinstance(stmt, If):
                    amounts.append(self.branch(stmt, pushes))
                elif isinstance(stmt, Loop):
                    amounts.append(self.loop(stmt, pushes))
                elif isinstance(stmt, Op) and stmt.fn is ops.keep:
                    self.kept[stmt.results[0]] = stmt.args[0]
                elif isinstance(stmt, Op) and stmt in pushes:
                    amounts += self.amounts(stmt.args[1])
            return self.total(amounts)

    def branch(self, stmt: If, pushes: Collection[Stmt]) -> Atom:
        amounts = [self.block(arm, pushes) for arm in blocks_of(stmt)]
        if all(is_const(x, 0) for x in amounts):
            return Const(0)
        for arm, amount in zip(blocks_of(stmt), amounts):
            arm.outs.append(amount)
        stmt.results.append(result := Var(INT, "saved"))
        return result

    def loop(self, loop: Loop, pushes: Collection[Stmt]) -> Atom:
        if is_const(each := self.block(loop.body, pushes), 0):
            return each
        if isinstance(each, Const) and isinstance(loop.over, Pack) and loop.stop is None:
            return integer(self.builder, operator.mul, each, integer(self.builder, len, loop.over))
        so_far = Var(INT, "saved")
        with self.builder.block(loop.body):
            return loop.carry(so_far, Const(0), integer(self.builder, operator.add, so_far, each))
