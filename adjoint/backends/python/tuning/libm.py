"""In a scalar loop, `math` stands in for a ufunc inside its domain, where it takes a quarter of the time."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from adjoint.ir.nodes import Block, Const, If, Op, Stmt, Var, blocks_of
from adjoint.ir.types import FLOAT
from adjoint.optimize.number_origins import TRUTH

DOMAINS: dict[Any, tuple[Any, Any, float]] = {
    np.exp: (math.exp, operator.lt, 709.0),
    np.expm1: (math.expm1, operator.lt, 709.0),
    np.sqrt: (math.sqrt, operator.ge, 0.0),
    np.log: (math.log, operator.gt, 0.0),
    np.log2: (math.log2, operator.gt, 0.0),
    np.log10: (math.log10, operator.gt, 0.0),
    np.log1p: (math.log1p, operator.gt, -1.0),
    np.arccosh: (math.acosh, operator.ge, 1.0),
    **{getattr(np, name): (getattr(math, name), abs, 1e308) for name in ("sin", "cos", "tan")},
    **{getattr(np, name): (getattr(math, name), abs, 709.0) for name in ("sinh", "cosh")},
    **{getattr(np, f"arc{name}"): (getattr(math, f"a{name}"), abs, 1.0) for name in ("sin", "cos", "tanh")},
}
"""The function, and a comparison with a bound. `abs` means that the magnitude is below it."""


def use_math(block: Block) -> None:
    """For each `float(ufunc(x))` whose last digit need not be NumPy's."""
    stmts: list[Stmt] = []
    for stmt in block.stmts:
        for inner in blocks_of(stmt):
            use_math(inner)
        call = stmts[-1] if stmts else None
        if isinstance(stmt, Op) and stmt.fn is float and stmt.generated and isinstance(call, Op):
            is_converted = stmt.args == call.results and stmt.effect is call.effect
            if is_converted and type(call.fn) is np.ufunc and call.fn in DOMAINS:
                if call.is_libm or call.generated:
                    stmts[-1:] = _guarded(call, stmt)
                    continue
        stmts.append(stmt)
    block.stmts = stmts


def _guarded(call: Op, conversion: Op) -> list[Stmt]:
    function, compare, bound = DOMAINS[call.fn]
    (x,), (result,), stmts = call.args, conversion.results, list[Stmt]()
    if compare is abs:
        stmts.append(Op([x := Var(x.type)], abs, call.args[:], where=call.where, generated=True))
    compare = operator.lt if compare is abs else compare
    stmts.append(Op([fits := Var(TRUTH)], compare, [x, Const(bound)], where=call.where, generated=True))
    quick = Op([Var(FLOAT)], function, call.args[:], where=call.where, generated=True)
    conversion.results = [Var(result.type)]
    arms = Block([quick], [*quick.results]), Block([call, conversion], [*conversion.results])
    return [*stmts, If([result], fits, *arms, call.where)]
