"""Chooses the loops to vectorise: in each nest, the outermost that may be, if the call's sizes make it pay."""

from __future__ import annotations

import numpy as np

from adjoint.analysis.aliasing import later_versions
from adjoint.analysis.batches import batched_variables
from adjoint.analysis.raising import raises_on_some_paths
from adjoint.analysis.sizes import GIVEN_BITS, MOST_LANES, Sizes, largest
from adjoint.errors import NotStatic
from adjoint.ir import ops
from adjoint.ir.calls import is_call
from adjoint.ir.cloning import Cloner
from adjoint.ir.guards import Apply, Guard, Holds, present_value
from adjoint.ir.nodes import (
    Atom,
    Block,
    Function,
    If,
    Loop,
    Op,
    Remark,
    Stmt,
    Var,
    blocks_of,
    pack,
    substitute,
    variables,
    walk,
)
from adjoint.ir.polynomials import ONE, Poly, poly
from adjoint.ir.types import Number, Seq
from adjoint.optimize.cse import merge_common
from adjoint.optimize.dead_code import remove_dead_code
from adjoint.optimize.number_origins import check_for_batches
from adjoint.runtime.floats import traps_errors
from adjoint.specialize.formulas import Inliner
from adjoint.transforms.vectorise.arithmetic import can_batch
from adjoint.transforms.vectorise.independence import Chain, LoopNest, independent_chains
from adjoint.transforms.vectorise.lanes import Lanes

USUAL_ITERATIONS: Poly = poly(8)
"""Of a loop whose length cannot be estimated."""


def pays(depth: int, lanes: int, width: int, entries: int, integers: int) -> bool:
    """For a nest of this depth, with this many iterations on arrays of `width` elements, entered this often.

    A short loop is not worth another version, few lanes are slower than scalars, and many take too much memory.
    """
    fewest, most = (32, MOST_LANES) if depth == 1 else (128, MOST_LANES // 8)
    is_long = lanes * entries >= 4096 and lanes * min(width, 3) >= fewest
    return is_long and width <= 100 and lanes * width <= most and integers < 2**GIVEN_BITS


def vectorise_loops(function: Function, guard: Guard, written: set[Var]) -> list[Remark]:
    """`written` are the caller's arrays, which an exception must leave as the loop would have."""
    found = [getattr(stmt, "fn", type(stmt)) for stmt in walk(function.body)]
    if Loop not in found or ops.begin_batch in found or np.errstate in found or traps_errors():
        return []
    chooser = Chooser(function, guard, later_versions(function.body, written))
    if any(map(raises_on_some_paths, walk(function.body))):
        if totals := chooser.totals(function.body, ONE):
            check_for_batches(function.body, totals)
            chooser = Chooser(function, guard, chooser.visible)
    chooser.visit(function.body, ONE)
    if chooser.remarks:
        guard.require(Holds(Apply(traps_errors), False, "whether NumPy traps floating-point errors"))
        merge_common(function)
        remove_dead_code(function.body)
    return chooser.remarks


class Chooser:
    def __init__(self, function: Function, guard: Guard, visible: set[Var]) -> None:
        self.function, self.guard, self.visible = function, guard, visible
        self.sizes = Sizes(function.body, guard.sizes)
        self.remarks: list[Remark] = []

    def visit(self, block: Block, entries: Poly) -> None:
        for position in reversed(range(len(block.stmts))):
            stmt, times = block.stmts[position], entries
            if isinstance(stmt, Loop):
                if (plan := self.plan(stmt, entries)) and self.rewrite(block, position, *plan):
                    continue
                stmt = block.stmts[position]
                times = entries * self.iterations(stmt)
            for inner in blocks_of(stmt) if isinstance(stmt, (If, Loop)) else ():
                self.visit(inner, times)

    def iterations(self, stmt: Stmt) -> Poly:
        return (self.sizes.iterations(stmt) or USUAL_ITERATIONS) if isinstance(stmt, Loop) else ONE

    def totals(self, block: Block, entries: Poly) -> set[Atom]:
        """What the loops that `visit` would choose count with, and add up."""
        found: set[Atom] = set()
        for stmt in block.stmts:
            if isinstance(stmt, Loop) and (plan := self.plan(stmt, entries)):
                found |= {x for chains in plan[0].values() for chain in chains for x in chain.versions}
                found.update(variables([stmt.item or pack()]))
                continue
            for inner in blocks_of(stmt):
                found |= self.totals(inner, entries * self.iterations(stmt))
        return found

    def rewrite(self, block: Block, position: int, nest: LoopNest, batched: set[Var]) -> bool:
        loop = next(iter(nest))
        spare, (_, lanes) = Cloner().statement(loop), self.extent(Block([loop]), nest)
        try:
            stmts, results = Lanes(Inliner(), nest, batched).rewritten()
        except NotStatic:
            stmts, results = [spare], list(spare.results)
        block.stmts[position : position + 1] = stmts
        substitute(self.function.body, dict(zip(loop.results, results)))
        if stmts == [spare]:
            self.sizes = Sizes(self.function.body, self.guard.sizes)
            return False
        for op in walk(Block(stmts)):
            if isinstance(op, Op):
                op.lanes = lanes
        self.remarks.insert(0, Remark(loop.where, "batch", "this long loop runs as array operations"))
        return True

    def plan(self, loop: Loop, entries: Poly) -> tuple[LoopNest, set[Var]] | None:
        """The independent loops in a nest, and the variables that differ between their iterations."""
        if self.sizes.iterations(loop) is None or not all(map(self.may_change, loop.inits)):
            return None
        nest: LoopNest = {}
        for stmt in walk(Block([loop])):
            if (
                isinstance(stmt, Loop)
                and (chains := independent_chains(stmt, self.sizes.indices)) is not None
            ):
                nest[stmt] = chains
            elif stmt is loop or is_call(stmt) or not isinstance(stmt, (Op, If, Loop)):
                return None
        shared = {version for chain in nest[loop] for version in chain.versions}
        own = [var for inner, chains in nest.items() for var in _own_variables(inner, chains, inner is loop)]
        batched = batched_variables(loop.body, [var for var in own if var not in shared], shared)
        widths = [self.sizes.elements(var) for var in batched if isinstance(var.type, Number)]
        self.sizes.assumed_small.clear()
        self.sizes.known_bits.clear()
        if None in widths or not can_batch(nest, batched, self.sizes):
            return None
        depth, lanes = self.extent(Block([loop]), nest)
        facts = [
            poly(depth),
            lanes,
            largest(filter(None, widths)),
            entries,
            largest(self.sizes.assumed_small),
        ]
        verdict = pays(*map(present_value, facts))
        self.guard.require(Holds(Apply(pays, *facts), verdict, "whether it pays to vectorise a loop"))
        return (nest, batched) if verdict else None

    def may_change(self, init: Atom) -> bool:
        if not isinstance(init.type, Seq):
            return init not in self.visible
        maker = self.sizes.makers.get(init)
        return isinstance(maker, Op) and maker.fn is ops.bind and getattr(maker.args[0], "items", None) == ()

    def extent(self, block: Block, nest: LoopNest) -> tuple[int, Poly]:
        """How deep the independent loops go, and how many lanes they make."""
        found = [(0, ONE)]
        for stmt in block.stmts:
            for depth, lanes in (self.extent(inner, nest) for inner in blocks_of(stmt)):
                if isinstance(stmt, Loop) and stmt in nest:
                    depth, lanes = depth + 1, self.iterations(stmt) * lanes
                found.append((depth, lanes))
        return max(depth for depth, _ in found), largest(lanes for _, lanes in found)


def _own_variables(loop: Loop, chains: list[Chain], is_outermost: bool) -> list[Var]:
    carried = [] if is_outermost else [*loop.results, *(var for chain in chains for var in chain.versions)]
    return variables([loop.item or pack(), *carried])
