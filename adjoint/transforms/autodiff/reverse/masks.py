"""Where a loop's pullback only compares an array, as that of a maximum does, the primal compares it.

The masks that it then saves take a byte for each element, where the array took eight.
"""

from __future__ import annotations

import operator
from collections import Counter, defaultdict
from collections.abc import Iterator

from adjoint.analysis.inference import COMPARISONS
from adjoint.ir import ops
from adjoint.ir.nodes import (
    Atom,
    Block,
    Effect,
    Loop,
    Op,
    Stmt,
    Var,
    blocks_of,
    is_static,
    uses,
    variables,
    walk,
)
from adjoint.ir.shapes import shape_of
from adjoint.ir.types import is_inexact
from adjoint.optimize.dead_code import remove_dead_code


def compare_in_primal(pullback: Block, mirrors: dict[Block, tuple[Block, Stmt]]) -> None:
    blocks = [back for back in _in_loops(pullback, False) if back in mirrors]
    if not any(isinstance(op, Op) and op.fn in COMPARISONS for back in blocks for op in back.stmts):
        return
    reads = Counter[Atom](uses(pullback))
    for op in walk(pullback):
        if isinstance(op, Op) and op.fn in (*COMPARISONS, *ops.MEASURES):
            reads.subtract(op.args)
    for back in blocks:
        _move(back, *mirrors[back], reads)
    remove_dead_code(pullback)


def _in_loops(block: Block, in_loop: bool) -> Iterator[Block]:
    if in_loop:
        yield block
    for stmt in block.stmts:
        for inner in blocks_of(stmt):
            yield from _in_loops(inner, in_loop or isinstance(stmt, Loop))


def _extent(atom: Atom) -> int:
    """How many of its axes may be long. A mask with more than its operand could be the larger to save."""
    return sum(n != 1 for n in shape_of(atom) or ())


def _is_complex(atom: Atom) -> bool:
    """Comparing complex NaNs would add a warning to the primal."""
    return getattr(atom.type, "category", None) == "c"


def _move(back: Block, block: Block, owner: Stmt, other_reads: Counter[Atom]) -> None:
    pure = [op for op in block.stmts if isinstance(op, Op) and op.effect is Effect.PURE]
    # A view is left out, since the pullback may be able to take it again without saving anything.
    own = [*(var for op in pure for var in op.results), *(owner.params if isinstance(owner, Loop) else ())]
    spared = {var for var in own if _extent(var) and is_inexact(var.type) and not other_reads[var]}
    readers: dict[Atom, list[Op]] = defaultdict(list)
    for reader in pure:
        for var in spared.intersection(reader.args):
            readers[var].append(reader)
    views: dict[Atom, Op] = {}
    after: dict[Stmt, list[Op]] = defaultdict(list)
    stmts = []
    for op in back.stmts:
        if isinstance(op, Op) and op.fn is operator.getitem and is_static(op.args[1]):
            views[op.results[0]] = op
        if isinstance(op, Op) and op.fn in COMPARISONS and not any(map(_is_complex, op.args)):
            sources = {views[x].args[0] if x in views else x for x in variables(op.args)}
            # Right after an operation that has them all and writes to none, none has been overwritten.
            places = (r for x in op.args if _extent(x) == _extent(op.results[0]) for r in readers.get(x, ()))
            if place := next((r for r in places if sources <= {*r.args, *r.results}), None):
                op.args = [_taken_again(views[x], after[place]) if x in views else x for x in op.args]
                op.where = place.where
                after[place].append(op)
                continue
        stmts.append(op)
    back.stmts = stmts
    block.stmts = [new for stmt in block.stmts for new in (stmt, *after.get(stmt, ()))]


def _taken_again(view: Op, stmts: list[Op]) -> Var:
    stmts.append(Op([again := Var(view.results[0].type)], view.fn, [*view.args], {}, view.effect, None, True))
    return again
