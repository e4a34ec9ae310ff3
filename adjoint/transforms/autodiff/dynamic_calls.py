"""Differentiates a dynamic call. The general translation does the work, so this only passes derivatives in and out."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import compress

import numpy as np

from adjoint.analysis.derivative_types import derivative_type
from adjoint.ir.builder import Builder
from adjoint.ir.dynamic_calls import DynamicCall, DynamicStep, Passing
from adjoint.ir.nodes import Atom, Block, Const, Effect, Op, Var, substitute, walk
from adjoint.ir.types import INT, Number, Type, as_number_type

NO_DERIVATIVE = Const(0.0)


def _active(op: Op) -> tuple[list[Atom], list[Var]]:
    site: DynamicCall = op.fn
    operands = compress(op.args[2:], (passing is Passing.ACTIVE for passing in site.passing))
    return list(operands), list(compress(op.results[1:], site.active_results))


def _type_given(x: Atom) -> Type:
    """Of the derivative that the route gives. Where x turns out to be an integer, that is of doubles."""
    typ = derivative_type(x.type)
    if isinstance(typ, Number) and any(dtype.kind in "biu" for dtype in as_number_type(x.type).dtypes):
        return replace(typ, scalars=typ.scalars | {np.float64})
    return typ


def pull(builder: Builder, op: Op, take: Callable[[Var], Atom]) -> list[tuple[Atom, Atom]]:
    """Each operand, and its cotangent. The primal gains a last result, which says which call is meant."""
    site, (operands, results) = op.fn, _active(op)
    take(op.results[0])
    op.results.append(position := Var(INT, "call"))
    args = [op.args[0], position, *map(take, results)]
    step = DynamicStep(f"{site.__name__}_pullback", site, "pull")
    found = builder.emit_several(step, args, {}, [_type_given(x) for x in operands], Effect.OPAQUE)
    op.fn = DynamicStep(site.__name__, site, "record")
    return [(op.args[1], NO_DERIVATIVE), *zip(operands, found)]


def push(op: Op, tangent: Callable[[Atom], Atom]) -> list[tuple[Var, Atom]]:
    """Each result, and its tangent. The operation gains the tangents of its operands and results."""
    site, (operands, results) = op.fn, _active(op)
    found = [Var(_type_given(x)) for x in results]
    op.args += map(tangent, operands)
    op.results += found
    op.fn = DynamicStep(f"{site.__name__}_jvp", site, "push")
    return [(op.results[0], NO_DERIVATIVE), *zip(results, found)]


def drop_orders(body: Block) -> None:
    """They have done their work once the derivative is written."""
    orders: dict[Var, Atom] = {}
    for op in walk(body):
        if isinstance(op, Op) and type(op.fn) in (DynamicStep, DynamicCall):
            site = getattr(op.fn, "site", op.fn)
            if site.has_order and getattr(op.fn, "method", None) != "pull":
                del op.args[1]
                orders[op.results.pop(0)] = NO_DERIVATIVE
    substitute(body, orders)
