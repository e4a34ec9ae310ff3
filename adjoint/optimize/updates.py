"""The pullback of `a[index] += v` leaves a's cotangent as it is, even where the index repeats.

As a read and a write, it would clear those elements and then add back what each had held.
"""

from __future__ import annotations

import operator

import numpy as np

from adjoint.ir import ops
from adjoint.ir.builder import is_const
from adjoint.ir.nodes import Atom, Block, Op, Var, substitute, walk
from adjoint.optimize.cse import key_of
from adjoint.optimize.dead_code import remove_dead_code
from adjoint.optimize.zero_safe_products import is_zero
from adjoint.runtime import arrays


def keep_updated_cotangents(block: Block) -> None:
    defs: dict[Atom, Op] = {}
    same: dict[Var, Atom] = {}
    for op in walk(block):
        if isinstance(op, Op) and op.generated:
            defs.update(dict.fromkeys(op.results, op))
            if op.fn is ops.add_at and (before := _restored(op, defs)) is not None:
                same[op.results[0]] = same.get(before, before)  # type: ignore[arg-type]
    if same:
        substitute(block, same)
        remove_dead_code(block)


def _restored(op: Op, defs: dict[Atom, Op]) -> Atom | None:
    """`d`, if this adds `where(last_writes(d.shape, index), d[index], 0)` to `d` with zeros at the index."""

    def source(atom: Atom, fn: object) -> list[Atom] | None:
        maker = defs.get(atom)
        return maker.args if maker is not None and maker.fn is fn else None

    cleared, share = source(op.args[0], ops.set_item), source(op.args[2], np.where)
    if not (cleared and is_zero(cleared[2]) and share and len(share) == 3 and is_const(share[2], 0)):
        return None
    survivors, read = source(share[0], arrays.last_writes), source(share[1], operator.getitem)
    if not (survivors and read and read[0] is cleared[0]):
        return None
    is_one_index = all(key_of(args[1]) == key_of(op.args[1]) for args in (cleared, survivors, read))
    return cleared[0] if is_one_index else None
