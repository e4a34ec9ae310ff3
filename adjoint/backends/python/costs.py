"""The time that Python and NumPy spend on an operation, beyond what native code would. It is in nanoseconds."""

from __future__ import annotations

import operator

from adjoint.analysis.inference import is_elementwise
from adjoint.analysis.work import Elements
from adjoint.ir import ops
from adjoint.ir.calls import is_call
from adjoint.ir.nodes import Effect, Op, is_tape, variables
from adjoint.ir.polynomials import ONE, ZERO, Poly
from adjoint.ir.shapes import shape_of
from adjoint.ir.types import Seq

ON_FLOATS, ON_SCALARS, OF_A_VIEW, ON_ARRAYS = (ONE * time for time in (40, 100, 150, 500))
"""An element of an array that fusion would keep in a register adds 1 more."""
OF_A_GATHERED_ELEMENT, OF_A_LIST_ITEM = 3, 20
OF_A_KERNEL, OF_AN_ARGUMENT, OF_A_LIST = 1000, 200, 4000


def overhead(op: Op, elements: Elements, has_kernels: bool) -> Poly:
    """Beside kernels, scalars are NumPy's, which are slower than Python's floats."""
    on_scalars = ON_SCALARS if has_kernels else ON_FLOATS
    if op.fn is ops.bind:
        return ZERO
    if is_call(op) and op.effect is Effect.OPAQUE:
        lists = [x for x in op.args if isinstance(x.type, Seq)]
        items = sum((elements(x) for x in lists if not is_tape(x)), ZERO)
        return items * OF_A_LIST_ITEM + (OF_A_KERNEL + OF_AN_ARGUMENT * len(op.args) + OF_A_LIST * len(lists))
    if op.fn in (ops.append, ops.pop, *ops.MEASURES) or is_call(op):
        return ON_FLOATS
    values = op.args[2:] if op.fn in ops.SUBSCRIPTS and op.effect is Effect.WRITE else op.results
    arrays = [x for x in values if shape_of(x)]
    if not arrays:
        is_reduction = op.fn not in ops.SUBSCRIPTS and any(map(shape_of, variables(op.args)))
        return ON_ARRAYS if is_reduction else on_scalars
    if op.effect is Effect.VIEW:
        return OF_A_VIEW
    if op.fn not in ops.SUBSCRIPTS and not is_elementwise(op.fn):
        return ON_ARRAYS
    is_gather = op.lanes is not None or op.fn in (operator.getitem, ops.add_at)
    return ON_ARRAYS + elements(arrays[0]) * (OF_A_GATHERED_ELEMENT if is_gather else 1)
