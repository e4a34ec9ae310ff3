"""Computes before a loop what is the same in every iteration, if it cannot raise: the loop may not run at all."""

from __future__ import annotations

import operator

import numpy as np

from adjoint.analysis import inference
from adjoint.analysis.aliasing import has_memory
from adjoint.analysis.raising import may_be_pythons
from adjoint.ir import ops
from adjoint.ir.nodes import (
    Block,
    Const,
    Effect,
    Function,
    If,
    Loop,
    Op,
    Stmt,
    Var,
    blocks_of,
    bound_inside,
    operands_of,
    remove_statements,
    variables,
    walk,
)
from adjoint.ir.shapes import shape_of
from adjoint.ir.types import PYTHON_NUMBERS, Number, Shape, same_shape
from adjoint.ops.registry import has
from adjoint.ops.traits import Trait
from adjoint.optimize.cse import needing_own_memory


def hoist_invariants(function: Function) -> None:
    if any(isinstance(stmt, Loop) for stmt in walk(function.body)):
        _hoist(function.body, needing_own_memory(function))


def _hoist(block: Block, distinct: set[Var]) -> None:
    stmts: list[Stmt] = []
    for stmt in block.stmts:
        for inner in blocks_of(stmt):
            _hoist(inner, distinct)
        if isinstance(stmt, Loop) and not any(getattr(s, "fn", None) is ops.enter for s in stmt.body.stmts):
            hoisted = _invariants(stmt, distinct)
            stmts += hoisted
            if hoisted:
                remove_statements(stmt.body, hoisted.__contains__)
        stmts.append(stmt)
    block.stmts = stmts


def _invariants(loop: Loop, distinct: set[Var]) -> dict[Op, None]:
    varying, found = set(bound_inside(loop)), []

    def survey(block: Block, is_arm: bool) -> None:
        for op in block.stmts:
            if isinstance(op, Op) and varying.isdisjoint(variables(operands_of(op))) and _cannot_raise(op):
                is_shareable = op.results[0] not in distinct or not has_memory(op.results[0])
                if is_shareable and (not is_arm or _is_bookkeeping(op)):
                    found.append(op)
                    continue
            for arm in blocks_of(op) if isinstance(op, If) else ():
                survey(arm, True)
            varying.update(op.results)

    survey(loop.body, False)
    # An `i + 1` is clearer where it is used, unless it says where a write goes, or something else needs it.
    writes = (op for op in walk(loop.body) if isinstance(op, Op) and op.effect is Effect.WRITE)
    needed = {var for op in writes if not op.generated for var in variables(op.args[1:-1])}
    wanted = []
    for op in reversed(found):
        is_offset = all(map(inference.is_integer, op.args)) and any(isinstance(x, Const) for x in op.args)
        if op.results[0] in needed or not is_offset:
            wanted.append(op)
            needed.update(variables(op.args))
    return dict.fromkeys(reversed(wanted))


def _is_bookkeeping(op: Op) -> bool:
    """Scalar work of ours, such as the window of a tie. It is too cheap to mind that its arm may never run."""
    is_scalar = all(isinstance(x.type, Number) and x.type.array is False for x in (*op.args, *op.results))
    is_quiet = op.fn in (abs, np.minimum) or has(op.fn, Trait.NEVER_RAISES)
    return (
        op.generated
        and is_scalar
        and is_quiet
        and not op.results[0].is_derivative
        and not op.results[0].type.maybe_active
    )


def _cannot_raise(op: Op) -> bool:
    if op.effect not in (Effect.PURE, Effect.VIEW) or len(op.results) != 1 or op.kwargs or not op.args:
        return False
    fn, first, result = op.fn, op.args[0].type, op.results[0].type
    if fn is operator.getitem:
        if isinstance(first, Shape):
            rank = len(first.dims or ())
            return isinstance(at := op.args[1], Const) and at.value in range(-rank, rank)
        parts = inference.parts_of(op.args[1])
        is_slicing = inference.is_basic(op.args[1]) and not any(map(inference.is_integer, parts))
        steps = [getattr(part, "items", [Const(None)])[-1] for part in parts]
        return is_slicing and bool(getattr(first, "shape", None)) and all(isinstance(s, Const) for s in steps)
    if not all(isinstance(arg.type, Number) for arg in op.args):
        return False
    if fn in ops.MEASURES or fn is np.transpose:
        return len(op.args) == 1 and bool(shape_of(op.args[0]))
    shapes = [shape for arg in op.args if (shape := shape_of(arg)) != ()]
    if not isinstance(result, Number) or not all(same_shape(shape, shapes[0]) for shape in shapes):
        return False
    last = op.args[-1].value if isinstance(op.args[-1], Const) else None
    if has(fn, Trait.NEVER_RAISES) or (fn is operator.truediv and last):
        return True
    if fn is abs and op.generated and getattr(first, "category", "c") != "c":
        return True
    if fn is operator.pow and last == 2 and not (may_be_pythons(op.args[0]) and result.category in "fc"):
        return True  # Python's float raises when it overflows
    is_numpy = result.scalars.isdisjoint(PYTHON_NUMBERS) and result.category in "fc"
    return op.generated and is_numpy and inference.is_elementwise(fn)
