"""Decides which functions are called. Inlining gives faster code, so it is the rule until it repeats too much."""

from __future__ import annotations

import operator
from collections.abc import Callable
from types import CodeType

import numpy as np

from adjoint.ir.calls import calls_in, is_call
from adjoint.ir.nodes import Block, Effect, Loop, Op, Stmt, walk
from adjoint.ir.shapes import shape_of
from adjoint.ir.types import Number, is_inexact
from adjoint.specialize.core.callees import NewCallPlan
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import Value

ARRAY_WEIGHT = 5
"""Of an operation on arrays. One on scalars weighs 1."""
LIGHTEST_CALLED = 24
MOST_DUPLICATED = 200


def is_called(s: Specialiser, code: CodeType) -> bool:
    callees, plan = s.callees, s.callees.plan
    if s.trials or code in callees.declined:
        return False
    if code in plan.recursive:
        return True
    # In a loop, inlining lets the optimiser hoist and vectorise. Beside products of matrices that gains nothing.
    is_hot = s.iteration_began >= 0 and not callees.open and code not in plan.layers
    return code in plan.repeated and may_keep_helpers(s) and not is_hot


def may_keep_helpers(s: Specialiser) -> bool:
    """Higher derivatives and batches need them inlined, and so does a recursion that may become a loop."""
    callees = s.callees
    if not callees.plan.keeps_helpers or len(s.levels) > 1 or callees.batches or s.trials:
        return False
    return not any(callee.code in callees.plan.recursive for callee in callees.open)


def note_recursion(s: Specialiser, code: CodeType) -> None:
    """Of a function whose inlining does not end."""
    if s.guard_scope is not None and code not in s.callees.plan.recursive:
        s.callees.plan.recursive.add(code)
        raise NewCallPlan


def inline_and_count(s: Specialiser, code: CodeType, inline: Callable[[], Value]) -> Value:
    """Changes the plan, once inlining has written too much that it had written before."""
    callees, plan = s.callees, s.callees.plan
    start, duplicated, count = len(s.stmts), callees.duplicated, len(callees.large)
    result = inline()
    if not may_keep_helpers(s) or code in callees.declined or code in plan.recursive:
        return result
    written = Block(s.stmts[start:])
    if (weight := weight_of(s, written)) < LIGHTEST_CALLED or _has_tunable_loop(written):
        return result
    inside = {code, *callees.large[count:]}
    callees.large.append(code)
    is_layer = weight > MOST_DUPLICATED and any(map(_multiplies_matrices, walk(written)))
    if s.iteration_began >= 0:
        if is_layer and code not in plan.layers:
            plan.layers.add(code)
            plan.repeated |= inside
            raise NewCallPlan
        return result
    if code in callees.seen:
        callees.duplicated = max(callees.duplicated, duplicated + weight)
        callees.repeated |= inside
        if is_layer:
            plan.layers.add(code)
            plan.has_layers = True
    callees.seen.add(code)
    is_whole = callees.seen.isdisjoint(outer.code for outer, _ in s.inlining)  # or its caller is repeated too
    if (
        is_whole
        and (callees.duplicated > MOST_DUPLICATED or plan.repeated)
        and callees.repeated - plan.repeated
    ):
        plan.repeated |= callees.repeated
        raise NewCallPlan
    return result


def weight_of(s: Specialiser, block: Block) -> int:
    """How much code it is, with its calls inlined."""
    total, sizes = 0, s.callees.sizes
    for op in walk(block):
        if is_call(op):
            if op.fn not in sizes:
                sizes[op.fn] = 0  # for its own calls
                sizes[op.fn] = weight_of(s, op.fn.body)
            total += sizes[op.fn]
        elif isinstance(op, Op) and not op.generated:
            total += ARRAY_WEIGHT if _rank(op) else 1
    return total


def _rank(op: Op) -> int:
    return max((len(shape_of(x) or ()) for x in op.results if isinstance(x.type, Number)), default=0)


def _multiplies_matrices(op: Stmt) -> bool:
    if not (isinstance(op, Op) and op.fn in (operator.matmul, np.matmul, np.dot, np.einsum)):
        return False
    return sum(len(shape_of(x) or ()) > 1 for x in op.args) > 1


def _has_tunable_loop(block: Block) -> bool:
    """A loop over floats or vectors is vectorised, or run on Python's floats, only outside a callee."""
    for loop in walk(block):
        if isinstance(loop, Loop):
            work = [op for op in walk(loop.body) if isinstance(op, Op) and op.effect is Effect.PURE]
            if any(is_inexact(x.type) for op in work for x in op.results):
                if not any(map(_multiplies_matrices, work)) and not calls_in(loop.body):
                    return True
    return False
