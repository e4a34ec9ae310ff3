"""Rewrites a loop as a batch, with one *lane* for each pass.

An independent loop inside it widens the batch to a lane for each inner pass, and a branch narrows it to the
lanes that take it. So nothing is computed that the loop would not have, and no index is out of range that was
in range there. What the lanes update together is *shared*: it stays one value, and gets all their updates at once.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from adjoint.analysis import inference
from adjoint.analysis.batches import is_mask, is_selection
from adjoint.ir import ops
from adjoint.ir.kinds import PYTHON_NUMBERS, Number, Seq, fresh_size, join, same_shape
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
    Stmt,
    Var,
    definitions,
    free_variables,
    pack,
    substitute,
    walk,
)
from adjoint.optimize.dead_code import must_stay
from adjoint.optimize.indices import range_of
from adjoint.optimize.spelling import is_ordinary
from adjoint.runtime import arrays, lanes, products
from adjoint.transforms.batch import Batch
from adjoint.transforms.vectorise.independence import ADDS, SUBTRACTS, Chain

DIVISIONS = (operator.truediv, operator.floordiv, operator.mod)
POWERS = (operator.pow, pow, products.real_power)


class Lanes(Batch):
    def __init__(self, nest: dict[Loop, list[Chain]], batched: set[Var]) -> None:
        """`nest` holds the independent loops, the outermost first."""
        super().__init__(NONE)
        self.nest, self.batched, self.nesting = nest, batched, 0
        self.root = next(iter(nest))
        self.shared = {version for chain in nest[self.root] for version in chain.versions}
        self.entries: dict[Var, Atom] = {
            k: v for chains in nest.values() for chain in chains for k, v in chain.entries.items()
        }
        self.became: dict[Var, Atom] = {}
        """What each version of a shared value has become."""
        self.note_makers(self.root.body)
        for stmt in walk(self.root.body):
            if isinstance(stmt, Op) and stmt.effect is Effect.WRITE:
                stmt.derived = True  # both arms of a branch now run, so it may need a copy to write to
        for chain in (chain for chains in nest.values() for chain in chains):
            for op in chain.updates:
                if op.args[-1] in chain.versions:  # it is `term + total`
                    op.args.reverse()

    def rewritten(self) -> tuple[list[Stmt], list[Atom]]:
        """The statements that stand for the loop, and its results."""
        with self.block() as block:
            self.where = self.root.where
            self.map_statement(self.root)
        block.outs = list(self.root.results)
        substitute(block, self.became)
        return block.stmts, block.outs

    def emit_several(self, *args: Any, **kwargs: Any) -> list[Var]:
        results = super().emit_several(*args, **kwargs)
        self.stmts[-1].loops = max(self.nesting, 1)  # type: ignore[union-attr]
        return results

    def map_statement(self, stmt: Stmt) -> None:
        is_shared = not self.shared.isdisjoint(stmt.results)
        if isinstance(stmt, Loop) and stmt in self.nest:
            self.widen(stmt)
        elif isinstance(stmt, Loop) and any(isinstance(v.kind, Seq) for v in self.shared & {*stmt.results}):
            self.give_up("a list's items would be out of order")
        elif isinstance(stmt, If) and self.is_batched(stmt.cond) and (is_shared or not is_selection(stmt)):
            self.narrow(stmt)
        elif isinstance(stmt, Op) and is_shared:
            self.update_shared(stmt)
        else:
            super().map_statement(stmt)

    # Changing the lanes

    def widen(self, loop: Loop) -> None:
        start, stop, step = range_of(loop)  # type: ignore[misc]
        bounds = [*(self.stacked.get(x, x) for x in (start, stop)), *[Const(step)] * (step != 1)]
        kind, outer = Number(frozenset({np.int64}), (fresh_size(),), True), None
        own: dict[Var, Atom] = {}
        if loop is self.root:
            counters = self.emit(np.arange, bounds[getattr(start, "value", 1) == 0 and step == 1 :], kind)
        else:
            outer = self.emit(lanes.outer_passes, [self.count, *bounds], kind)
            counters = self.emit(lanes.inner_counters, [self.count, *bounds], kind)
            outer.name = "outer"
            for k, chain in enumerate(self.nest[loop]):
                if loop.params[k] not in self.shared:
                    own[self.share(loop, k, chain)] = outer
        counters.name, own[loop.item] = loop.item.name, counters  # type: ignore[index, union-attr]
        for param, init in zip(loop.params, loop.inits):
            self.receive(param, init)
        self.nesting += 1
        count = self.emit(len, [counters], inference.length(kind.shape[0]))  # type: ignore[index]
        outs = self.map_lanes(loop.body, count, outer, own, loop.inits, lambda: loop.body.outs)
        self.nesting -= 1
        for result, out in zip(loop.results, outs):
            self.receive(result, out)

    def share(self, loop: Loop, k: int, chain: Chain) -> Var:
        """Stacks what each outer lane has to itself. Returns the variable that says whose a pass updates."""
        kind, lane = loop.results[k].kind, Var(inference.length(None))
        shapes = [inference.shape_of(x) for x in (loop.inits[k], *chain.versions)]
        if (
            not isinstance(kind, Number)
            or chain.measures
            or not all(same_shape(s, kind.shape) for s in shapes)
        ):
            self.give_up("what an inner loop carries may change its shape")
        stack = self.lifted(loop.inits[k], kind)
        loop.inits[k] = self.emit(arrays.own, [stack], stack.kind)
        for op in (*chain.reads, *chain.updates):
            if op.fn in ops.SUBSCRIPTS:
                op.args[1] = pack(lane, *inference.parts_of(op.args[1]))
            else:
                op.args.insert(1, lane)
                op.fn = ops.add_item if op.fn in ADDS else ops.sub_item
        for version in chain.versions:
            version.kind = self.kind_for(replace(kind, varied=version.kind.varied))
        self.shared |= chain.versions
        self.batched = self.batched - chain.versions | {lane}
        return lane

    def narrow(self, branch: If) -> None:
        """Runs one arm and then the other, each for its own lanes."""
        taken = self.lifted(branch.cond)
        taken = taken if is_mask(taken) else self.apply(operator.ne, taken, Const(0))
        taken.name = taken.name or "taken"  # type: ignore[union-attr]
        values = [self.before_branch(branch, k) for k in range(len(branch.results))]
        for arm in (branch.then, branch.orelse):
            if arm.stmts or (arm is branch.then and not branch.orelse.stmts):
                mask = taken if arm is branch.then else self.apply(operator.invert, taken)
                values = self.run_arm(arm, branch.results, mask, values)
        for result, value in zip(branch.results, values):
            self.receive(result, value)

    def before_branch(self, branch: If, k: int) -> Atom:
        """What the arms start from: a shared value as it is, or an array for them to fill in."""
        result, a, b = branch.results[k], branch.then.outs[k], branch.orelse.outs[k]
        if result in self.shared:
            return self.entries[result]
        if not (isinstance(result.kind, Number) and same_shape(*map(inference.shape_of, (a, b)))):
            self.give_up("a branch's arms may give different shapes")
        if branch.then.stmts and branch.orelse.stmts:
            shape = inference.shape_of(a)
            if inference.size_of(shape) is None:
                self.give_up("the shape of a branch's result is not known before it")
            return self.zeros(pack(self.count, *map(Const, shape or ())), self.kind_for(result.kind))
        stack = self.lifted(a if branch.orelse.stmts else b, result.kind)
        return self.emit(arrays.own, [stack], stack.kind)

    def run_arm(self, arm: Block, results: list[Var], mask: Atom, values: list[Atom]) -> list[Atom]:
        latest: dict[Any, Atom] = {self.entries[r]: x for r, x in zip(results, values) if r in self.shared}
        substitute(arm, latest)
        for result in self.entries.keys() & definitions(arm):
            self.entries[result] = latest.get(self.entries[result], self.entries[result])

        def merge() -> list[Atom]:
            return [
                out if r in self.shared else self.write(ops.set_item, x, mask, self.lifted(out, r.kind))
                for r, out, x in zip(results, arm.outs, values)
            ]

        return self.map_lanes(
            arm, self.emit(np.count_nonzero, [mask], inference.length(None)), mask, {}, values, merge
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
        """Maps a block for `count` lanes, which `picks` chooses from the present ones."""
        outer, is_safe = (self.count, self.stacked), self.needs_no_lanes(block)
        given = [var for var in free_variables(block) if var in self.stacked]
        self.count, self.stacked = count, dict(own)
        for var in given:
            if picks is None or not isinstance(var.kind, Number):
                self.give_up("a list differs between passes")
            self.set(var, self.subscript(outer[1][var], picks))
        self.translate(block)
        with self.block(block):
            block.outs = list(finish())
        self.count, self.stacked = outer
        if is_safe:
            self.stmts += block.stmts
            return block.outs
        results = [*map(_either, block.outs, unchanged)]
        self.stmts.append(If(results, count, block, Block([], list(unchanged)), self.where))
        return [*results]

    def needs_no_lanes(self, block: Block) -> bool:
        """Whether running it for no lanes at all could not raise."""
        for op in block.stmts:
            if isinstance(op, Op) and must_stay(op):
                is_subscript = op.fn in ops.SUBSCRIPTS
                parts = inference.parts_of(op.args[1]) if is_subscript else ()
                values = [*op.args[2:], *op.results[: op.fn is operator.getitem]] if is_subscript else op.args
                if not all(map(self.is_batched, parts)) or any(inference.shape_of(x) != () for x in values):
                    return False
                if not any(map(self.is_batched, op.args)):
                    return False
            elif (
                not isinstance(op, Op)
                and op not in self.nest
                and not self.is_batched(getattr(op, "cond", NONE))
            ):
                return False
        return True

    def receive(self, result: Var, value: Atom) -> None:
        if result in self.batched:
            self.set(result, value)
        else:
            self.became[result] = self.became.get(value, value)  # type: ignore[arg-type]

    # Operations

    def update_shared(self, op: Op) -> None:
        target, term, kind = op.args[0], op.args[-1], op.results[0].kind
        if op.fn is ops.append:
            if not (isinstance(term.kind, Number) and term.kind.types.isdisjoint(PYTHON_NUMBERS)):
                self.give_up("a list holds Python's numbers")
            new: Atom = self.emit(list, [self.lifted(term)], kind)
        elif op.fn in ops.SUBSCRIPTS and self.is_batched(op.args[1]):
            new = self.scatter(op, target, op.args[1], term)
        elif op.fn in ops.SUBSCRIPTS:
            new = self.write(op.fn, target, op.args[1], self.apply(np.sum, self.lifted(term), Const(0)))
        elif isinstance(kind, Number) and kind.array is False:
            terms = self.lifted(term, replace(kind, shape=()) if is_mask(term) else None)
            terms = self.apply(operator.neg, terms) if op.fn in SUBTRACTS else terms
            new = self.emit(lanes.add_up, [target, terms], replace(kind, types=inference.element_types(kind)))
            if kind.types <= PYTHON_NUMBERS:
                new = self.emit({"i": int, "f": float, "c": complex}[kind.category], [new], kind)
        else:
            new = self.emit(op.fn, [target, self.apply(np.sum, self.lifted(term), Const(0))], kind, op.effect)
        self.receive(op.results[0], new)

    def scatter(self, op: Op, target: Atom, index: Atom, value: Atom) -> Var:
        selected = inference.subscript(target.kind, index)  # type: ignore[arg-type]
        if selected is None or selected.rank is None:
            self.give_up("the rank of a write is unknown")
        index, axis = self.index_of_lanes(index)
        value = self.lifted(value, inference.length(None)) if is_mask(value) else value
        stack = self.stacked.get(value, value) if isinstance(value, Var) else value
        if axis or stack is not value or inference.shape_of(value) != ():
            stack = self.lifted(value)
            missing = selected.rank + 1 - self.rank(stack)
            if missing < 0:
                self.give_up("a value has more axes than its place")
            stack = self.subscript(stack, pack(WHOLE, *[NONE] * missing)) if missing else stack
            stack = self.apply(np.moveaxis, stack, Const(0), Const(axis)) if axis else stack
        if op.fn is ops.set_item:
            self.defs[new := self.write(ops.set_item, target, index, stack)].safe = True
            return new
        return self.write(
            ops.add_at, target, index, self.apply(operator.neg, stack) if op.fn is ops.sub_item else stack
        )

    def index_of_lanes(self, index: Atom) -> tuple[Atom, int]:
        """For an array that is the same in all lanes: the subscript, and where NumPy puts the lanes' axis."""
        parts = inference.parts_of(index)
        axis = next(k for k, part in enumerate(parts) if not inference.is_slice(part))
        if any(map(self.is_batched, parts[:axis])) or (axis and not inference.is_integer(parts[axis])):
            self.give_up("a slice differs between passes")
        if axis and not inference.is_basic(index):
            self.give_up("an array of indices follows a slice")
        rest = inference.parts_of(self.index_for(pack(*parts[axis:]), False))
        return (rest[0] if len(parts) == 1 else pack(*parts[:axis], *rest)), axis

    def read_batch(self, x: Atom, index: Atom) -> Atom:
        if x in self.stacked or not isinstance(x.kind, Number):
            return super().read_batch(x, index)
        index, axis = self.index_of_lanes(index)
        found = self.subscript(x, index)
        return self.apply(np.moveaxis, found, Const(axis), Const(0)) if axis else found

    def at_once(self, op: Op) -> list[Atom]:
        if op.fn in (np.dot, operator.matmul) and not op.kwargs and len(op.args) == 2:
            if all(x in self.stacked and getattr(x.kind, "rank", None) == 1 for x in op.args):
                kind = self.kind_for(op.results[0].kind)
                return [self.emit(lanes.row_dots, [*map(self.lifted, op.args)], kind)]
        return super().at_once(op)

    def map_operation(self, op: Op) -> None:
        super().map_operation(op)
        if _raises_in_python(op):
            args = [Const(op.fn), *(self.stacked.get(x, x) for x in (op.results[0], *op.args))]
            self.emit_several(lanes.check_like_python, args, {}, [], Effect.OPAQUE)

    def one_by_one(self, op: Op) -> None:
        self.give_up("an operation would still need a loop")


def _either(a: Atom, b: Atom) -> Var:
    return Var(join(a.kind, b.kind) or a.kind, getattr(a, "name", None))


def _raises_in_python(op: Op) -> bool:
    """Whether it raises where the same operation on arrays gives an infinity or NaN."""
    if getattr(op.fn, "__module__", None) in ("math", "cmath"):
        return getattr(op.results[0].kind, "category", None) in ("f", "c")
    if op.fn not in (*DIVISIONS, *POWERS) or (op.fn in DIVISIONS and is_ordinary(op.args[1])):
        return False
    return all(isinstance(x.kind, Number) and x.kind.types <= PYTHON_NUMBERS for x in op.args)
