"""Whether a caller could tell the copy of an array, which was stored outside the function, from the array."""

from __future__ import annotations

import operator

from adjoint.analysis.activity import reachable
from adjoint.analysis.aliasing import Aliasing, stored_in_list
from adjoint.ir.nodes import Block, Function, Loop, Op, Var, definitions, variables, walk
from adjoint.ir.types import Seq


def copies_show(function: Function, copies: set[Var], inputs: set[Var]) -> bool:
    """It could if the memory has another name after the call: as an input, a result or another copy."""
    aliasing, outs = Aliasing(function, set(), set()), variables(function.body.outs)
    operations = [stmt for stmt in walk(function.body) if isinstance(stmt, Op)]
    named = {*inputs, *outs}
    named.update(var for op in operations if _is_list_read(op) for var in op.results)
    if any(isinstance(var.type, Seq) for var in outs):
        named.update(var for op in operations for var in stored_in_list(op))
    for op in operations:
        if not copies.isdisjoint(op.results):
            lenders = reachable(variables(op.args), aliasing.lenders)
            if not named.isdisjoint(reachable(lenders, aliasing.borrowers)):
                return True
            named |= lenders
    loops = (stmt for stmt in walk(function.body) if isinstance(stmt, Loop))
    return any(_copies_again(loop, copies, aliasing) for loop in loops)


def _is_list_read(op: Op) -> bool:
    return op.fn is operator.getitem and isinstance(op.args[0].type, Seq)


def _copies_again(loop: Loop, copies: set[Var], aliasing: Aliasing) -> bool:
    """Whether two iterations may copy the same memory."""
    ops = (op for op in walk(loop.body) if isinstance(op, Op) and not copies.isdisjoint(op.results))
    if not (copied := [var for op in ops for var in variables(op.args)]):
        return False
    outs, new = dict(zip(loop.params, loop.body.outs)), set(definitions(Block(loop.body.stmts)))
    lenders = {var: found for var, found in aliasing.lenders.items() if var in new}
    sources = reachable(copied, lenders)
    earlier = reachable(variables(outs[var] for var in sources if var in outs), lenders)
    return not (sources - outs.keys()) | earlier <= new or not earlier.isdisjoint(sources)
