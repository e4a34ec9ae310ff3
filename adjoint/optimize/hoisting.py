"""Computes before a loop what is the same in every pass. The loop may make none, so only what cannot raise."""

from __future__ import annotations

import operator

import numpy as np

from adjoint.analysis import inference
from adjoint.analysis.aliasing import has_memory
from adjoint.ir import ops
from adjoint.ir.kinds import PYTHON_NUMBERS, Number, Shape, same_shape
from adjoint.ir.nodes import (
    Block,
    Const,
    Effect,
    Function,
    Loop,
    Op,
    Stmt,
    Var,
    blocks_of,
    bound_inside,
    operands_of,
    variables,
    walk,
)
from adjoint.optimize.common import needing_own_memory
from adjoint.runtime import products

ARITHMETIC = (operator.add, operator.sub, operator.mul, operator.neg, *inference.COMPARISONS)
QUIET = (products.times, products.over, products.divide, products.power)


def hoist_invariants(function: Function) -> None:
    if any(isinstance(stmt, Loop) for stmt in walk(function.body)):
        _hoist(function.body, needing_own_memory(function))


def _hoist(block: Block, distinct: set[Var]) -> None:
    stmts: list[Stmt] = []
    for stmt in block.stmts:
        for inner in blocks_of(stmt):
            _hoist(inner, distinct)
        if isinstance(stmt, Loop) and not any(getattr(s, "fn", None) is ops.enter for s in stmt.body.stmts):
            varying, kept = set(bound_inside(stmt)), []
            for op in stmt.body.stmts:
                if (
                    isinstance(op, Op)
                    and varying.isdisjoint(variables(operands_of(op)))
                    and _cannot_raise(op)
                    and (op.results[0] not in distinct or not has_memory(op.results[0]))
                ):
                    stmts.append(op)
                else:
                    kept.append(op)
                    varying.update(op.results)
            stmt.body.stmts = kept
        stmts.append(stmt)
    block.stmts = stmts


def _cannot_raise(op: Op) -> bool:
    if op.effect not in (Effect.PURE, Effect.VIEW) or len(op.results) != 1 or op.kwargs or not op.args:
        return False
    fn, first, result = op.fn, op.args[0].kind, op.results[0].kind
    if fn is operator.getitem:
        if isinstance(first, Shape):
            rank = len(first.dims or ())
            return isinstance(at := op.args[1], Const) and at.value in range(-rank, rank)
        parts = inference.parts_of(op.args[1])
        is_slicing = inference.is_basic(op.args[1]) and not any(map(inference.is_integer, parts))
        steps = [getattr(part, "items", [Const(None)])[-1] for part in parts]
        return is_slicing and bool(getattr(first, "shape", None)) and all(isinstance(s, Const) for s in steps)
    if not all(isinstance(arg.kind, Number) for arg in op.args):
        return False
    if fn in (np.shape, np.size, len, np.transpose):
        return len(op.args) == 1 and bool(inference.shape_of(op.args[0]))
    shapes = [shape for arg in op.args if (shape := inference.shape_of(arg)) != ()]
    if not isinstance(result, Number) or not all(same_shape(shape, shapes[0]) for shape in shapes):
        return False
    last = op.args[-1].value if isinstance(op.args[-1], Const) else None
    if fn in ARITHMETIC or (fn is operator.truediv and last) or (fn is operator.pow and last == 2):
        return True
    is_numpy = result.types.isdisjoint(PYTHON_NUMBERS) and result.category in "fc"
    return op.derived and (fn in QUIET or (is_numpy and inference.is_elementwise(fn)))
