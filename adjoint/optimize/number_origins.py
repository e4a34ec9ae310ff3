"""Keeps track of whether a number is NumPy's or Python's, for code in which its type will no longer tell.

`total / 0` raises if `total` is still the `0.0` that it started as, and is NaN once an element has been added to it.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Container
from typing import Any

import numpy as np

from adjoint.analysis.indices import range_of
from adjoint.analysis.raising import is_either, may_be_pythons, raises_on_some_paths
from adjoint.ir import ops
from adjoint.ir.calls import is_call
from adjoint.ir.nodes import (
    FALSE,
    TRUE,
    Atom,
    Block,
    Const,
    Effect,
    If,
    Loop,
    Op,
    Stmt,
    Var,
    blocks_of,
    is_static,
    static_value,
)
from adjoint.ir.types import BOOL, FLOAT, Number, Type
from adjoint.runtime import floats, lanes

TRUTH = Number(frozenset({bool, np.bool_}))


class Origins:
    def __init__(self, body: Block, totals: Container[Atom] = ()) -> None:
        """The flags of `totals` are counts, since a loop can be vectorised only if it just adds to what it carries."""
        self.totals = totals
        self.makers: dict[Atom, Stmt] = {}
        self.blocks: dict[Stmt, Block] = {}
        self.flags: dict[tuple[Atom, Type], Atom] = {}
        self.survey(body)

    def survey(self, block: Block) -> None:
        for stmt in block.stmts:
            self.blocks[stmt] = block
            self.makers.update(dict.fromkeys([*stmt.results, *getattr(stmt, "params", ())], stmt))
            if isinstance(stmt, Loop) and stmt.item is not None:
                self.makers[stmt.item] = stmt
            for inner in blocks_of(stmt):
                self.survey(inner)

    def insert(self, new: Stmt, before: Stmt, offset: int = 0) -> None:
        block = self.blocks[new] = self.blocks[before]
        block.stmts.insert(block.stmts.index(before) + offset, new)

    def compute(self, before: Stmt, typ: Type, fn: Callable[..., object], *args: Atom) -> Atom:
        if all(map(is_static, args)):
            return Const(fn(*map(static_value, args)))
        self.insert(Op([result := Var(typ)], fn, list(args), where=before.where, generated=True), before)
        return result

    def either(self, before: Stmt, flags: list[Atom]) -> Atom:
        if any(isinstance(flag, Const) and flag.value for flag in flags):
            return TRUE
        unknown: list[Atom] = [*dict.fromkeys(flag for flag in flags if isinstance(flag, Var))]
        found, *others = unknown or [FALSE]
        for other in others:
            found = self.compute(before, BOOL, operator.or_, found, other)
        return found

    def has_numpys(self, op: Op) -> Atom:
        """Whether one of its operands is NumPy's."""
        return self.either(op, [self.is_numpys(x, op) for x in op.args])

    def is_numpys(self, x: Atom, reader: Stmt) -> Atom:
        if not is_either(x):
            return FALSE if may_be_pythons(x) else TRUE
        if (x, BOOL) not in self.flags:
            self.flags[x, BOOL] = self.trace(x, self.makers.get(x), reader)
        return self.flags[x, BOOL]

    def trace(self, x: Atom, maker: Stmt | None, reader: Stmt) -> Atom:
        if isinstance(maker, If):
            return self.through_branch(maker, x, BOOL)
        if isinstance(maker, Loop) and x is not maker.item:
            return self.through_loop(maker, x)
        is_arithmetic = not is_call(maker)
        if (
            is_arithmetic
            and isinstance(maker, Op)
            and all(getattr(arg.type, "shape", None) == () for arg in maker.args)
        ):
            if maker.fn in (min, max):
                return self.through_choice(maker)
            if len(maker.results) == 1 or len(maker.args) != len(maker.results):
                return self.has_numpys(maker)
            return self.is_numpys(maker.args[maker.results.index(x)], maker)  # type: ignore[arg-type]
        test = Op([flag := Var(BOOL, "is_numpys")], floats.is_numpys, [x], generated=True)
        if isinstance(maker, Op):  # it comes out of a list or a call, which has kept its type
            self.insert(test, maker, 1)
        else:
            block = maker.body if isinstance(maker, Loop) else next(iter(self.blocks.values()))
            block.stmts.insert(0, test)
        return flag

    def through_choice(self, op: Op) -> Atom:
        """`min` and `max` give the first of their operands that equals the result."""
        *flags, found = (self.is_numpys(x, op) for x in op.args)
        last: Stmt = op
        for x, flag in reversed([*zip(op.args, flags)]):
            test = Op([Var(TRUTH)], operator.eq, [x, op.results[0]], generated=True)
            self.insert(test, last, 1)
            last = If([Var(BOOL, "is_numpys")], test.results[0], Block([], [flag]), Block([], [found]))
            self.insert(last, test, 1)
            found = last.results[0]
        return found

    def at_end(self, block: Block, k: int, typ: Type) -> Atom:
        block.stmts.append(end := Op([], ops.bind, []))
        self.blocks[end] = block
        flag = self.count(block.outs[k], end) if typ is FLOAT else self.is_numpys(block.outs[k], end)
        block.stmts.remove(end)
        return flag

    def through_branch(self, branch: If, x: Any, typ: Type) -> Atom:
        arms, k = (branch.then, branch.orelse), branch.results.index(x)
        flags = [self.at_end(arm, k, typ) for arm in arms]
        if (x, typ) not in self.flags:  # a loop around it may have led back here
            for arm, flag in zip(arms, flags):
                arm.outs.append(flag)
            branch.results.append(result := Var(typ, "is_numpys"))
            self.flags[x, typ] = result
        return self.flags[x, typ]

    def through_loop(self, loop: Loop, x: Any) -> Atom:
        k = (loop.results if x in loop.results else loop.params).index(x)
        span = range_of(loop)
        if x in loop.results and span and not may_be_pythons(loop.body.outs[k]):
            start, stop, step = span
            if all(isinstance(n.type, Number) and n.type.scalars == {int} for n in (start, stop)):
                runs = self.compute(loop, BOOL, operator.lt if step > 0 else operator.gt, start, stop)
                return self.either(loop, [runs, self.is_numpys(loop.inits[k], loop)])
        if x in loop.results and loop.params[k] in self.totals:
            self.carry(loop, k, FLOAT)
            test = Op([flag := Var(BOOL)], operator.gt, [self.flags[x, FLOAT], Const(0)], generated=True)
            self.insert(test, loop, 1)
            return flag
        self.carry(loop, k, BOOL)
        return self.flags[x, BOOL]

    def carry(self, loop: Loop, k: int, typ: Type) -> None:
        if (loop.params[k], typ) in self.flags:
            return
        slot = len(loop.params)
        for values in (loop.params, loop.results):
            values.append(flag := Var(typ, "is_numpys"))
            self.flags[values[k], typ] = flag
        loop.inits.append(FALSE)
        loop.body.outs.append(FALSE)
        loop.inits[slot] = (self.count if typ is FLOAT else self.is_numpys)(loop.inits[k], loop)
        loop.body.outs[slot] = self.at_end(loop.body, k, typ)

    def count(self, x: Atom, reader: Stmt) -> Atom:
        """How many of NumPy's numbers a total has had added to it."""
        if x not in self.totals:
            return self.compute(reader, FLOAT, float, self.is_numpys(x, reader))
        if (x, FLOAT) not in self.flags:
            maker = self.makers[x]
            if isinstance(maker, Loop):
                self.carry(maker, (maker.results if x in maker.results else maker.params).index(x), FLOAT)  # type: ignore[arg-type]
            elif isinstance(maker, If):
                self.through_branch(maker, x, FLOAT)
            elif isinstance(maker, Op):
                terms = [self.count(term, maker) for term in maker.args]
                self.flags.setdefault((x, FLOAT), self.compute(maker, FLOAT, operator.add, *terms))
        return self.flags[x, FLOAT]


def check_for_batches(body: Block, totals: Container[Atom] = ()) -> None:
    """Follows each operation that raises only on some paths by a check, which a batch can make too."""
    origins = Origins(body, totals)
    for op in [*filter(raises_on_some_paths, origins.blocks)]:
        assert isinstance(op, Op)
        if (flag := origins.has_numpys(op)) is not TRUE:
            args = [Const(op.fn), flag, *op.results, *op.args]
            origins.insert(Op([], lanes.check_like_python, args, {}, Effect.OPAQUE, op.where), op, 1)
