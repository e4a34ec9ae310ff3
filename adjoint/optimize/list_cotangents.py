"""A loop over a list of arrays, such as a network's layers, gives each its cotangent once.

That need not be added to zeros, nor be copied again if it is a new array.
"""

from __future__ import annotations

import operator
from collections import Counter

from adjoint.ir import ops
from adjoint.ir.nodes import Atom, Block, Effect, Loop, Op, Var, substitute, uses
from adjoint.ir.types import Number
from adjoint.runtime import arrays, tables


def store_list_cotangents(block: Block) -> None:
    defs: dict[Atom, Op] = {var: op for op in block.stmts if isinstance(op, Op) for var in op.results}
    zeros = {var for var, op in defs.items() if op.fn is arrays.zeros_for}
    loops = [loop for loop in block.stmts if isinstance(loop, Loop) and not zeros.isdisjoint(loop.inits)]
    if not loops:
        return
    reads, own = Counter[Atom](uses(block)), set[Atom]()
    for loop in loops:
        inside: dict[Atom, Op] = {
            var: op for op in loop.body.stmts if isinstance(op, Op) for var in op.results
        }
        for init, param, out, result in zip(loop.inits, loop.params, loop.body.outs, loop.results):
            if init in zeros and reads[init] == 1 and reads[param] == 2 and reads[out] == 1:
                if (write := inside.get(out)) and (d := _added_once(write, param, loop.item, inside)):
                    is_new = d in inside and inside[d].effect is Effect.PURE and reads[d] == 1
                    write.args[2] = d
                    own.update([result] * (is_new and reads[result] == 1))
    copies = (op for op in defs.values() if op.fn is tables.copies and op.args[0] in own)
    substitute(block, {op.results[0]: op.args[0] for op in copies})


def _added_once(write: Op, items: Var, position: Var | None, defs: dict[Atom, Op]) -> Atom | None:
    """`d`, if the write is `items[position] = items[position] + d`, and that is of the type of `d`."""
    if write.fn is not ops.set_item or write.args[:2] != [items, position] or not write.generated:
        return None
    total = defs.get(write.args[2])
    read = defs.get(total.args[0]) if total and total.fn is operator.add else None
    if not (total and read and read.fn is operator.getitem and read.args == [items, position]):
        return None
    before, added = (x.type for x in total.args)
    if not (isinstance(before, Number) and isinstance(added, Number) and len(before.scalars) == 1):
        return None
    is_alike = before.scalars == added.scalars and before.array and added.array and before.rank == added.rank
    return total.args[1] if is_alike and before.rank else None
