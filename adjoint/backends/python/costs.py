"""The time that Python and NumPy spend on an operation, beyond what native code would. It is in nanoseconds."""

from __future__ import annotations

import operator

import numpy as np

from adjoint.analysis.inference import is_elementwise
from adjoint.analysis.work import Elements
from adjoint.ir import ops
from adjoint.ir.calls import is_call
from adjoint.ir.nodes import Effect, Op, is_tape, variables
from adjoint.ir.polynomials import ONE, ZERO, Poly
from adjoint.ir.shapes import shape_of
from adjoint.ir.types import Seq
from adjoint.ops.registry import has
from adjoint.ops.traits import Trait

ON_FLOATS, ON_SCALARS, OF_A_VIEW, ON_ARRAYS = (ONE * time for time in (40, 100, 150, 500))
"""An element of an array that fusion would keep in a register adds 1 more."""
OF_A_DEAR_ELEMENT, OF_A_LIST_ITEM = 4, 20
"""The first is gathered, or goes through a function such as the sine."""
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
    if op.fn in ops.SUBSCRIPTS:
        values = op.args[2:] if op.effect is Effect.WRITE else op.results
    else:
        values = [*op.results, *variables(op.args)]
    if not (arrays := [x for x in values if shape_of(x)]):
        return on_scalars
    if op.effect is Effect.VIEW:
        return OF_A_VIEW
    largest = max(arrays, key=lambda x: len(shape_of(x) or ()))
    is_gather = op.lanes is not None or op.fn in (operator.getitem, ops.add_at)
    is_dear = is_gather or (type(op.fn) is np.ufunc and is_elementwise(op.fn) and not has(op.fn, Trait.CHEAP))
    return ON_ARRAYS + elements(largest) * (OF_A_DEAR_ELEMENT if is_dear else 1)
