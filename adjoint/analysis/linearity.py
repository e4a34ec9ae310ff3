"""Whether code is plainly linear in some of its values, so that its derivative is the map itself."""

from __future__ import annotations

from adjoint.analysis.batches import batched_variables, controls
from adjoint.ir import ops
from adjoint.ir.nodes import Block, Effect, If, Op, Var, operands_of, variables, walk
from adjoint.ops.registry import Primitive, record_of
from adjoint.ops.traits import Trait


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
        record = record_of(fn)
        if not places or Trait.METADATA in record.traits:
            continue
        is_linear = (
            Trait.LINEAR in record.traits
            or (Trait.PRODUCT in record.traits and len(places) == 1)
            or any(places <= together for together in record.linear_in)
            or (isinstance(record.rule, Primitive) and record.rule.linear and places == {0})
            or (isinstance(fn, ops.Intrinsic) and stmt.effect is not Effect.OPAQUE)
        )
        if not is_linear:
            return None
        found.append(stmt)
    return found
