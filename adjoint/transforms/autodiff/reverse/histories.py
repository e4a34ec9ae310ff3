"""Arrays that a loop fills in, as by `u[t + 1] = step(u[t])`. A replay reads the finished one, not a snapshot."""

from __future__ import annotations

import operator

from adjoint.analysis.activity import joins
from adjoint.analysis.indices import Indices, range_of
from adjoint.ir import ops
from adjoint.ir.nodes import Atom, Block, Loop, Op, Stmt, Var, operands_of, variables, walk
from adjoint.ir.types import Number


def histories(loop: Loop, whole: Block) -> dict[Op, Var]:
    """Each read of an array whose elements never change once they have been read, with the loop's result for it."""
    found: dict[Op, Var] = {}
    indices: Indices | None = None
    for param, out, result in zip(loop.params, loop.body.outs, loop.results) if range_of(loop) else ():
        if isinstance(param.type, Number) and param.type.shape and (accesses := _accesses(loop, param, out)):
            indices = indices or Indices(whole)
            reads, writes = (
                [op for op in accesses if op.fn is fn] for fn in (operator.getitem, ops.set_item)
            )
            if writes and all(_is_never_after(w, r, loop, indices) for w in writes for r in reads):
                found.update((op, result) for op in accesses if op.fn is not ops.set_item)
    return found


def _accesses(loop: Loop, param: Var, out: Atom) -> list[Op]:
    """All that is done to the array, in order. Nothing if that is more than subscripts and measuring."""
    versions: set[Atom] = {param}
    found, stmts = [], list(walk(loop.body))
    passed = [pair for stmt in stmts for pair in joins(stmt)]
    passed += [(op.args[0], op.results[0]) for op in stmts if isinstance(op, Op) and op.fn is ops.set_item]
    while more := {target for source, target in passed if source in versions} - versions:
        versions |= more
    passed += zip(loop.body.outs, loop.params)
    if out not in versions or any((a in versions) != (b in versions) for a, b in passed):
        return []
    for op in stmts:
        if isinstance(op, Op) and not versions.isdisjoint(variables(operands_of(op))):
            if op.fn not in (operator.getitem, ops.set_item, *ops.MEASURES):
                return []
            if not versions.isdisjoint(variables(operands_of(op)[1:])):
                return []
            found.append(op)
    return found


def _is_never_after(write: Op, read: Op, loop: Loop, indices: Indices) -> bool:
    """Whether an element that has been read is never written to later. Some axis must move with the loop."""
    span = range_of(loop)
    assert span is not None and loop.item is not None
    counter, is_rising = indices.polynomial(loop.item).names[0], (span[2] > 0) != loop.backwards
    for written, taken in zip(*(indices.subscripts(op.args[1]) for op in (write, read))):
        if written is None or taken is None or (lead := (written - taken).constant) is None:
            continue
        slope, rest = written.split(counter)
        if slope.constant and rest.constant is not None:
            lead *= slope.constant if is_rising else -slope.constant
            if lead > 0 or (lead == 0 and _is_first(write, read, loop.body.stmts, indices)):
                return True
    return False


def _is_first(write: Op, read: Op, stmts: list[Stmt], indices: Indices) -> bool:
    """Within one iteration."""
    first, second = (next(k for k, s in enumerate(stmts) if op in walk(Block([s]))) for op in (write, read))
    return first < second or (stmts[second] is read and indices.apart(write.args[1], read.args[1]))
