"""Sorting and searching, inside loops."""

from __future__ import annotations

from typing import Any

import numpy as np

from adjoint.backends.kernel.library.shapes import flat, permuted
from adjoint.backends.kernel.library.table import Call, axes_of, lowers, static
from adjoint.backends.kernel.loop_ir.names import BOOL, FLOAT, INT
from adjoint.backends.kernel.loop_ir.nodes import Array, Unsupported
from adjoint.ir.polynomials import ZERO
from adjoint.runtime import sequences


@lowers(np.argsort)
def _argsort(call: Call, a: Any, axis: Any = -1, typ: Any = None, *, stable: Any = None) -> Array:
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
    written = result.pointer.memories + spare.pointer.memories
    args = start, result.pointer, spare.pointer, keys.size, length
    has_ties = b.now(
        BOOL, "sort_rows({}, {}, {}, {}, {})", *args, reads=start.memories + written, writes=written
    )
    if not is_stable:
        b.ensure(b.let(BOOL, "not {}", has_ties), "check_ties")
    return permuted(result, np.argsort(order))


@lowers(sequences.knot_before)
def _knot_before(call: Call, if_sorted: Any, knots: Any, x: Any) -> Any:
    """Unsorted knots are left to NumPy. Those that never change are checked only once."""
    b, knots = call.b, call.array(knots)
    is_steady = b.read_only.issuperset(knots.pointer.memories)
    with b.inside(
        b.home([knots.pointer, knots.offset, knots.dims, knots.strides], b.top if is_steady else None)
    ):
        falls = b.variable(ZERO)
        with b.nest([b.length("max({}, 0)", knots.dims[0] - 1)], falls) as (i,):
            step = b.let(INT, "choose({} < {}, 1, 0)", b.load(knots, [i + 1]), b.load(knots, [i]))
            b.update(falls, "{} + {}", step)
        ends = b.current(falls), knots.dims[0] - 1  # if they fall throughout, every x is beyond an end
        b.ensure(b.let(BOOL, "({0} == 0) | ({0} == {1})", *ends), "check_knots")
    return b.copy(if_sorted)
