"""Computes a derivative in the memory of an operand that is read for the last time."""

from __future__ import annotations

from collections import Counter

from adjoint.analysis.inference import is_elementwise
from adjoint.ir import ops
from adjoint.ir.nodes import Atom, Block, Effect, Op, Var, blocks_of, operands_of, uses, variables
from adjoint.ir.shapes import shape_of
from adjoint.ir.types import Number, Shape, same_shape
from adjoint.ops.registry import has
from adjoint.ops.traits import Trait

IN_PLACE = {
    fn: in_place for in_place, fn in ops.IN_PLACE.items() if fn.__name__ in ("add", "sub", "mul", "truediv")
}


def reuse_temporaries(block: Block, reads: Counter[Var] | None = None) -> None:
    """A nameless value that is read once is left to NumPy, which reuses it within an expression."""
    reads = Counter(uses(block)) if reads is None else reads
    left: dict[Atom, int] = {}
    """For each array in memory that nothing else shares, how many reads are still to come."""
    for op in block.stmts:
        for inner in blocks_of(op):
            reuse_temporaries(inner, reads)
        if not isinstance(op, Op):
            continue
        makes_new = op.effect is Effect.PURE and all(isinstance(r.type, (Number, Shape)) for r in op.results)
        is_update = op.effect is Effect.WRITE and op.results and isinstance(op.results[0].type, Number)
        if makes_new or is_update:  # any other read may lend the memory, and so is never counted off
            for var in variables(operands_of(op)):
                left[var] = left.get(var, 0) - 1
        if op.generated and op.fn in IN_PLACE:
            for x, other in [op.args, op.args[::-1]][: 1 + has(op.fn, Trait.COMMUTATIVE)]:
                if isinstance(x, Var) and left.get(x) == 0 and _is_worth_reusing(x, op.results[0], reads):
                    op.fn, op.args, op.effect = IN_PLACE[op.fn], [x, other], Effect.WRITE
                    break
        is_fresh = makes_new and (is_elementwise(op.fn) or has(op.fn, Trait.PRODUCT))
        if is_fresh or (is_update and left.get(op.args[0]) == 0):
            left[op.results[0]] = reads[op.results[0]]


def _is_worth_reusing(x: Var, result: Var, reads: Counter[Var]) -> bool:
    typ, wanted = x.type, result.type
    if not (isinstance(typ, Number) and isinstance(wanted, Number) and typ.shape and len(typ.scalars) == 1):
        return False
    if typ.scalars != wanted.scalars or not same_shape(shape_of(x), shape_of(result)):
        return False
    if x.name is None:  # the result takes over the name, which must not mislead
        return reads[x] > 1 and result.name is None
    return result.name == x.name or (result.name is None and x.name.startswith("d_"))
