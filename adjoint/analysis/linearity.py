"""Whether code is plainly linear in some of its values, so that its derivative is the map itself."""

from __future__ import annotations

import operator

import numpy as np

from adjoint.analysis.batches import batched_variables, controls
from adjoint.ir import ops
from adjoint.ir.nodes import Block, Effect, If, Op, Var, operands_of, variables, walk
from adjoint.ops.batching import MEASURES
from adjoint.ops.registry import available, rule_for
from adjoint.runtime import arrays, products

SUMS = (
    *available(operator, "add sub neg pos getitem"),
    *available(np, "add subtract negative positive real imag zeros_like float64 float32"),
    *(float, complex, list, arrays.snapshot, arrays.zeros_for),
)
PRODUCTS = (
    *available(operator, "mul matmul"),
    *available(np, "multiply matmul dot vdot convolve"),
    *(products.times, products.matrix_times),
)
LINEAR_IN = {operator.truediv: {0}, np.divide: {0}, np.linalg.solve: {1}, np.where: {1, 2}}


def linear_operations(block: Block, seeds: list[Var]) -> list[Op] | None:
    """Those that depend on the seeds. None unless all of them are linear in those."""
    dependent, found = batched_variables(block, seeds), []
    for stmt in walk(block):
        if not isinstance(stmt, Op):
            if not dependent.isdisjoint(variables([stmt.cond]) if isinstance(stmt, If) else controls(stmt)):
                return None
            continue
        places = {k for k, x in enumerate(operands_of(stmt)) if not dependent.isdisjoint(variables([x]))}
        fn = ops.IN_PLACE.get(stmt.fn, stmt.fn)
        if not places or fn in MEASURES:
            continue
        is_linear = (
            fn in SUMS
            or (fn in PRODUCTS and len(places) == 1)
            or places <= LINEAR_IN.get(fn, set())
            or (getattr(rule_for(fn), "linear", False) and places == {0})
            or (isinstance(fn, ops.Intrinsic) and stmt.effect is not Effect.OPAQUE)
        )
        if not is_linear:
            return None
        found.append(stmt)
    return found
