"""Sorting and searching, inside loops."""

from __future__ import annotations

import numpy as np

from adjoint.backends.kernel.library.shapes import flat, permuted
from adjoint.backends.kernel.library.table import Call, axes_of, lowers, static
from adjoint.backends.kernel.loop_ir.nodes import Array, Numeric
from adjoint.backends.kernel.loop_ir.operations import BOOL, FLOAT, INT, Opcode, X, Y
from adjoint.backends.kernel.unsupported import Unsupported
from adjoint.ir.polynomials import ZERO
from adjoint.runtime import sequences


@lowers(np.argsort)
def _argsort(call: Call, a: object, axis: object = -1, typ: object = None, *, stable: object = None) -> Array:
    """Where an unstable sort puts ties depends on the processor, so those are left to NumPy."""
    b, a = call.b, call.array(a)
    is_stable = static(stable) or static(typ) in ("stable", "mergesort")
    if not b.is_in_loop or a.dtype.kind == "c" or not (is_stable or a.dtype.kind == "f"):
        raise Unsupported("`argsort` is compiled only for floats, or for integers if it is stable")
    a = flat(b, a) if axis is None else a
    (axis,) = axes_of(axis, len(a.dims))
    order = [*(k for k in range(len(a.dims)) if k != axis), axis]
    keys = b.contiguous(permuted(a, order), FLOAT if a.dtype.kind == "f" else INT)
    start, length = b.address(keys), keys.dims[-1]
    result, spare = b.empty(keys.dims, INT), b.empty([length], INT)
    has_ties = b.emit(BOOL, Opcode.SORT_ROWS, start, result.pointer, spare.pointer, keys.size, length)
    if not is_stable:
        b.ensure(~X, has_ties, check=Opcode.CHECK_TIES)
    return permuted(result, np.argsort(order).tolist())


@lowers(sequences.knot_before)
def _knot_before(call: Call, if_sorted: object, knots: object, x: object) -> Numeric:
    """Unsorted knots are left to NumPy. Those that never change are checked only once."""
    b, knots = call.b, call.array(knots)
    is_steady = b.read_only.issuperset(knots.pointer.memories)
    with b.inside(
        b.scope_for([knots.pointer, knots.offset, knots.dims, knots.strides], b.top if is_steady else None)
    ):
        falls = b.variable(ZERO)
        with b.loops_over([b.length(Opcode.MAX(X, 0), knots.dims[0] - 1)], falls) as (i,):
            step = b.let(INT, Opcode.SELECT(X < Y, 1, 0), b.load(knots, [i + 1]), b.load(knots, [i]))
            b.update(falls, Opcode.ADD, step)
        ends = b.current(falls), knots.dims[0] - 1  # if they fall throughout, every x is beyond an end
        b.ensure(X.eq(0) | X.eq(Y), *ends, check=Opcode.CHECK_KNOTS)
    return b.copy(call.number(if_sorted))
