"""Tells from its lowered code whether a function is better followed than treated in some other way."""

from __future__ import annotations

import functools
import math
import types

import numpy as np

from adjoint.frontend.lower import Lowered
from adjoint.frontend.source import FRAME_READERS
from adjoint.ir import ops
from adjoint.ir.nodes import Atom, Const, Loop, Op, walk

MOST_CALLS = 40


@functools.lru_cache(maxsize=4096)
def _named_callees(lowered: Lowered) -> frozenset[str] | None:
    """The globals that it calls, or whose members it calls. None if it may do much, or calls anything else."""
    stmts = [*walk(lowered.body)]
    makers: dict[Atom, Op] = {op.results[0]: op for op in stmts if isinstance(op, Op) and op.results}
    calls = [op for op in stmts if isinstance(op, Op) and op.fn is ops.call]
    if len(calls) > MOST_CALLS or any(isinstance(stmt, Loop) for stmt in stmts):
        return None
    names = set()
    for callee in (op.args[0] for op in calls if not isinstance(op.args[0], Const)):
        maker = makers.get(callee)
        if maker is not None and maker.fn is ops.call and getattr(maker.args[0], "value", None) is getattr:
            maker = makers.get(maker.args[1])
        if maker is None or maker.fn is not ops.read_global:
            return None
        names.add(str(getattr(maker.args[0], "value", "")))
    return frozenset(names)


def is_small(lowered: Lowered, scope: dict[str, object]) -> bool:
    """Whether on scalars it takes less time to follow than its specialised code would take to start."""
    if (names := _named_callees(lowered)) is None:
        return False
    values = [scope[name] for name in names if name in scope]
    return all(x is math or x is np or type(x) in (types.BuiltinFunctionType, np.ufunc) for x in values)


@functools.lru_cache(maxsize=4096)
def is_followable(lowered: Lowered) -> bool:
    """Whether nothing in it is refused for its own sake, whatever is active."""
    if not FRAME_READERS.isdisjoint(lowered.code.co_names):
        return False
    return not any(isinstance(op, Op) and op.fn is ops.unsupported for op in walk(lowered.body))
