"""In a scalar loop, `math` stands in for a ufunc inside its domain, where it takes a quarter of the time."""

from __future__ import annotations

import itertools
import math
import operator

import numpy as np

from adjoint.ir.nodes import Block, Const, If, Op, Stmt, Var, blocks_of, walk
from adjoint.ir.types import FLOAT
from adjoint.ops.registry import record_of
from adjoint.optimize.number_origins import TRUTH


def use_math(block: Block) -> None:
    """For each `float(ufunc(x))` whose last digit need not be NumPy's."""
    stmts: list[Stmt] = []
    for stmt in block.stmts:
        for inner in blocks_of(stmt):
            use_math(inner)
        call = stmts[-1] if stmts else None
        if isinstance(stmt, Op) and stmt.fn is float and stmt.generated and isinstance(call, Op):
            is_converted = stmt.args == call.results and stmt.effect is call.effect
            if is_converted and type(call.fn) is np.ufunc and record_of(call.fn).domain:
                if call.is_libm or call.generated:
                    stmts[-1:] = _guarded(call, stmt)
                    continue
        stmts.append(stmt)
    block.stmts = stmts


def use_math_hypot(pullback: Block) -> None:
    """For each `float(np.hypot(x, y))` of a rule. It never raises, so it needs no guard."""
    for call, after in itertools.pairwise(walk(pullback)):
        if isinstance(call, Op) and call.fn is np.hypot and call.generated and not call.kwargs:
            if isinstance(after, Op) and after.fn is float and after.generated and after.args == call.results:
                if all(getattr(x.type, "dtypes", None) == {np.dtype(float)} for x in call.args):
                    call.fn, call.results[0].type = math.hypot, FLOAT


def _guarded(call: Op, conversion: Op) -> list[Stmt]:
    record = record_of(call.fn)
    assert record.domain is not None
    function, (compare, bound) = record.scalar, record.domain
    (x,), (result,), stmts = call.args, conversion.results, list[Stmt]()
    if compare is abs:
        stmts.append(Op([x := Var(x.type)], abs, call.args[:], where=call.where, generated=True))
    compare = operator.lt if compare is abs else compare
    stmts.append(Op([fits := Var(TRUTH)], compare, [x, Const(bound)], where=call.where, generated=True))
    quick = Op([Var(FLOAT)], function, call.args[:], where=call.where, generated=True)
    conversion.results = [Var(result.type)]
    arms = Block([quick], [*quick.results]), Block([call, conversion], [*conversion.results])
    return [*stmts, If([result], fits, *arms, call.where)]
