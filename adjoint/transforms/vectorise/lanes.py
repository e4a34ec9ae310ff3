"""Rewrites a loop as a batch, with one *lane* for each iteration.

An independent inner loop gets a lane for each of its own iterations. A branch gathers the lanes that take it: masking
would also evaluate the others, which could raise or warn. A value that all lanes update is *shared*: it stays one
value, and gets all their updates at once.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from adjoint.analysis import inference
from adjoint.analysis.batches import is_mask, is_selection
from adjoint.analysis.indices import range_of
from adjoint.ir import ops
from adjoint.ir.nodes import (
    NONE,
    Atom,
    Block,
    Const,
    If,
    Loop,
    Op,
    Stmt,
    Var,
    definitions,
    free_variables,
    note_apart,
    operands_of,
    pack,
    pack_items,
    substitute,
)
from adjoint.ir.polynomials import Symbol
from adjoint.ir.shapes import shape_of
from adjoint.ir.types import Number, Seq, join, same_shape
from adjoint.optimize.dead_code import must_stay
from adjoint.runtime import arrays, lanes
from adjoint.specialize.formulas import Inliner
from adjoint.transforms.vectorise.independence import ADDS, Chain, LoopNest
from adjoint.transforms.vectorise.operations import LaneOperations


class Lanes(LaneOperations):
    def __init__(self, inliner: Inliner, nest: LoopNest, batched: set[Var]) -> None:
        super().__init__(inliner, NONE)
        self.nest, self.batched, self.builder.loops = nest, batched, 1
        self.root = next(iter(nest))
        self.shared = {version for chain in nest[self.root] for version in chain.versions}
        self.entries: dict[Var, Atom] = {
            k: v for chains in nest.values() for chain in chains for k, v in chain.entries.items()
        }
        self.became: dict[Var, Atom] = {}
        """What each version of a shared value has become."""
        self.accesses: dict[Stmt, Op] = {}
        """What each subscript has become."""
        self.survey(self.root.body)
        for chain in (chain for chains in nest.values() for chain in chains):
            for op in chain.updates:
                if op.args[-1] in chain.versions:  # it is `term + total`
                    op.args.reverse()

    def rewritten(self) -> tuple[list[Stmt], list[Atom]]:
        """The statements that stand for the loop, and its results."""
        with self.builder.block() as block:
            self.builder.where = self.root.where
            self.map_statement(self.root)
        for read, update in (pair for chain in self.nest[self.root] for pair in chain.apart):
            if read in self.accesses and update in self.accesses:
                note_apart(self.accesses[read], self.accesses[update])
        block.outs = list(self.root.results)
        substitute(block, self.became)
        return block.stmts, block.outs

    def map_statement(self, stmt: Stmt) -> None:
        is_shared, start = not self.shared.isdisjoint(stmt.results), len(self.builder.stmts)
        if isinstance(stmt, Loop) and stmt in self.nest:
            self.widen(stmt)
        elif isinstance(stmt, Loop) and any(isinstance(v.type, Seq) for v in self.shared & {*stmt.results}):
            self.builder.give_up("a list's items would be out of order")
        elif isinstance(stmt, If) and self.is_batched(stmt.cond) and (is_shared or not is_selection(stmt)):
            self.narrow(stmt)
        elif isinstance(stmt, Op) and is_shared:
            self.receive(stmt.results[0], self.updated(stmt))
        else:
            super().map_statement(stmt)
        for new in self.builder.stmts[start:] if isinstance(stmt, Op) else ():
            if isinstance(new, Op) and new.fn in ops.SUBSCRIPTS and new.args[0] is operands_of(stmt)[0]:
                self.accesses[stmt] = new

    def widen(self, loop: Loop) -> None:
        """Runs a loop's body once, with a lane for each of its iterations in each present lane."""
        span = range_of(loop)
        assert span and loop.over and loop.item
        (start, stop, step), length = span, Symbol()
        bounds = [*(self.stacked.get(x, x) for x in (start, stop)), *[Const(step)] * (step != 1)]
        typ, outer = Number(frozenset({np.int64}), (length,), True), None
        own: dict[Var, Atom] = {}
        if loop is self.root:
            counters = self.builder.emit(np.arange, list(pack_items(loop.over)), typ)
        else:
            outer = self.builder.emit(lanes.outer_passes, [self.count, *bounds], typ)
            counters = self.builder.emit(lanes.inner_counters, [self.count, *bounds], typ)
            outer.name = "outer"
            for k, chain in enumerate(self.nest[loop]):
                if loop.params[k] not in self.shared:
                    own[self.share(loop, k, chain)] = outer
        counters.name, own[loop.item] = loop.item.name, counters
        for param, init in zip(loop.params, loop.inits):
            self.receive(param, init)
        self.nesting += 1
        self.builder.loops = self.nesting
        count = self.builder.emit(len, [counters], inference.length(length))
        outs = self.map_lanes(loop.body, count, outer, own, loop.inits, lambda: loop.body.outs)
        self.nesting -= 1
        self.builder.loops = max(self.nesting, 1)
        for result, out in zip(loop.results, outs):
            self.receive(result, out)

    def share(self, loop: Loop, k: int, chain: Chain) -> Var:
        """Stacks an inner loop's accumulators, one per outer lane. Returns the variable that indexes them."""
        typ, lane = loop.results[k].type, Var(inference.length(None))
        shapes = [shape_of(x) for x in (loop.inits[k], *chain.versions)]
        if not isinstance(typ, Number) or chain.measures or not all(same_shape(s, typ.shape) for s in shapes):
            self.builder.give_up("what an inner loop carries may change its shape")
        stack = self.lifted(loop.inits[k], typ)
        loop.inits[k] = self.builder.emit(arrays.own, [stack], stack.type)
        for op in (*chain.reads, *chain.updates):
            if op.fn in ops.SUBSCRIPTS:
                op.args[1] = pack(lane, *inference.parts_of(op.args[1]))
            else:
                op.args.insert(1, lane)
                op.fn = ops.add_item if op.fn in ADDS else ops.sub_item
        for version in chain.versions:
            version.type = self.type_for(replace(typ, maybe_active=version.type.maybe_active))
        self.shared |= chain.versions
        self.batched = self.batched - chain.versions | {lane}
        return lane

    def narrow(self, branch: If) -> None:
        """Runs one arm and then the other, each for its own lanes."""
        taken = self.lifted(branch.cond)
        taken = taken if is_mask(taken) else self.builder.apply(operator.ne, taken, Const(0))
        assert isinstance(taken, Var)
        taken.name = taken.name or "taken"
        values = [self.before_branch(branch, k) for k in range(len(branch.results))]
        for arm in (branch.then, branch.orelse):
            if arm.stmts or (arm is branch.then and not branch.orelse.stmts):
                mask = taken if arm is branch.then else self.builder.apply(operator.invert, taken)
                values = self.run_arm(arm, branch.results, mask, values)
        for result, value in zip(branch.results, values):
            self.receive(result, value)

    def before_branch(self, branch: If, k: int) -> Atom:
        """What the arms start from: a shared value as it is, or an array for them to fill in."""
        result, a, b = branch.results[k], branch.then.outs[k], branch.orelse.outs[k]
        if result in self.shared:
            return self.entries[result]
        if not (isinstance(result.type, Number) and same_shape(*map(shape_of, (a, b)))):
            self.builder.give_up("a branch's arms may give different shapes")
        if branch.then.stmts and branch.orelse.stmts:
            shape = shape_of(a)
            if inference.size_of(shape) is None:
                self.builder.give_up("the shape of a branch's result is not known before it")
            return self.zeros(pack(self.count, *map(Const, shape or ())), self.type_for(result.type))
        stack = self.lifted(a if branch.orelse.stmts else b, result.type)
        return self.builder.emit(arrays.own, [stack], stack.type)

    def run_arm(self, arm: Block, results: list[Var], mask: Atom, values: list[Atom]) -> list[Atom]:
        builder = self.builder
        latest: dict[Any, Atom] = {self.entries[r]: x for r, x in zip(results, values) if r in self.shared}
        substitute(arm, latest)
        for result in self.entries.keys() & definitions(arm):
            self.entries[result] = latest.get(self.entries[result], self.entries[result])

        def merge() -> list[Atom]:
            return [
                out if r in self.shared else builder.write(ops.set_item, x, mask, self.lifted(out, r.type))
                for r, out, x in zip(results, arm.outs, values)
            ]

        return self.map_lanes(
            arm, builder.emit(np.count_nonzero, [mask], inference.length(None)), mask, {}, values, merge
        )

    def map_lanes(
        self,
        block: Block,
        count: Var,
        picks: Atom | None,
        own: dict[Var, Atom],
        unchanged: list[Atom],
        finish: Callable[[], list[Atom]],
    ) -> list[Atom]:
        """Maps a block for `count` lanes, which `picks` chooses from the present ones.

        It gives what `finish` makes at the end of the block, or `unchanged` if there are no lanes.
        """
        outer, is_safe = (self.count, self.stacked), all(map(self.needs_no_lanes, block.stmts))
        given = [var for var in free_variables(block) if var in self.stacked]
        self.count, self.stacked = count, dict(own)
        for var in given:
            if picks is None or not isinstance(var.type, Number):
                self.builder.give_up("a list differs between iterations")
            self.set(var, self.builder.subscript(outer[1][var], picks))
        self.translate(block)
        with self.builder.block(block):
            block.outs = list(finish())
        self.count, self.stacked = outer
        if is_safe:
            self.builder.stmts += block.stmts
            return block.outs
        results = [*map(_either, block.outs, unchanged)]
        self.builder.stmts.append(If(results, count, block, Block([], list(unchanged)), self.builder.where))
        return [*results]

    def needs_no_lanes(self, stmt: Stmt) -> bool:
        """Whether it could not raise if it were run for no lanes at all. If it could, a test goes around it."""
        if not isinstance(stmt, Op):
            return stmt in self.nest or (isinstance(stmt, If) and self.is_batched(stmt.cond))
        if not must_stay(stmt):
            return True
        values = stmt.args
        if stmt.fn in ops.SUBSCRIPTS:
            if not all(map(self.is_batched, inference.parts_of(stmt.args[1]))):
                return False
            values = stmt.args[2:] or [*stmt.results]
        return any(map(self.is_batched, stmt.args)) and all(shape_of(x) == () for x in values)

    def receive(self, result: Var, value: Atom) -> None:
        if result in self.batched:
            self.set(result, value)
        else:
            self.became[result] = self.became.get(value, value) if isinstance(value, Var) else value


def _either(a: Atom, b: Atom) -> Var:
    return Var(join(a.type, b.type) or a.type, getattr(a, "name", None))
