"""The pullback of `a[index] += v` leaves a's cotangent as it is, even where the index repeats.

As a read and a write, it would clear those elements and then add back what each had held.
That of `a[:] = g(a)` replaces the whole cotangent, and need not clear it first.
"""

from __future__ import annotations

import operator

import numpy as np

from adjoint.analysis.inference import is_basic, is_doubles, parts_of
from adjoint.ir import ops
from adjoint.ir.builder import is_const
from adjoint.ir.nodes import Atom, Block, Effect, Op, Var, is_static, static_value, substitute, walk
from adjoint.ir.shapes import shape_of
from adjoint.ir.types import same_shape
from adjoint.optimize.cse import key_of
from adjoint.optimize.dead_code import remove_dead_code
from adjoint.optimize.zero_safe_products import is_zero
from adjoint.runtime import arrays


def keep_updated_cotangents(block: Block) -> None:
    defs: dict[Atom, Op] = {}
    same: dict[Var, Atom] = {}
    has_changed = False
    for op in walk(block):
        if isinstance(op, Op) and op.generated:
            defs.update(dict.fromkeys(op.results, op))
            if op.fn is ops.add_at and (before := _restored(op, defs)) is not None:
                same[op.results[0]] = same.get(before, before)  # type: ignore[arg-type]
            elif op.fn in (operator.add, operator.iadd) and _adds_to_cleared(op, defs):
                op.fn, op.args, op.effect, has_changed = arrays.own, op.args[1:], Effect.PURE, True
    if same or has_changed:
        substitute(block, same)
        remove_dead_code(block)


def _adds_to_cleared(op: Op, defs: dict[Atom, Op]) -> bool:
    clear = defs.get(op.args[0])
    if clear is None or clear.fn is not ops.set_item or not is_zero(clear.args[2]):
        return False
    parts = parts_of(clear.args[1])
    is_whole = is_basic(clear.args[1]) and all(
        is_static(x) and static_value(x) in (..., slice(None)) for x in parts
    )
    return is_whole and all(map(is_doubles, op.args)) and same_shape(*map(shape_of, op.args))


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
