"""Makes a kernel give up where `math` or Python's own numbers raise. NumPy's twin then raises f's exception."""

from __future__ import annotations

import math
from typing import Any

from adjoint.analysis.raising import DIVISIONS, NEVER_RAISING, POWERS
from adjoint.backends.kernel.loop_ir.builder import Builder
from adjoint.backends.kernel.loop_ir.names import BOOL
from adjoint.backends.kernel.loop_ir.nodes import Literal
from adjoint.ir.nodes import Atom, Op
from adjoint.ir.polynomials import Poly
from adjoint.ir.types import PYTHON_NUMBERS, Number
from adjoint.runtime.modules import defining_module


def check_as_python_does(b: Builder, op: Op, operands: list[Any], result: Any, has_twin: bool) -> None:
    """With no twin to decide, a number that may be NumPy's is taken to be."""

    def is_pythons(atom: Atom) -> bool:
        typ = atom.type
        if not isinstance(typ, Number) or typ.array:
            return False
        return bool(typ.scalars & PYTHON_NUMBERS) if has_twin else typ.scalars <= PYTHON_NUMBERS

    if op.generated or getattr(result, "dtype", BOOL).kind not in "fc":
        return
    is_plain = op.fn in (*DIVISIONS, *POWERS) and all(map(is_pythons, op.args))
    if is_plain and op.fn in DIVISIONS:
        divisor = b.load(operands[1])
        if not (divisor.constant if isinstance(divisor, Poly) else getattr(divisor, "value", None)):
            b.ensure(b.let(BOOL, "{} != 0", divisor), "can_divide")
    elif is_plain or (defining_module(op.fn) in ("math", "cmath") and op.fn not in NEVER_RAISING):
        given = [x for x in map(b.load, operands) if not isinstance(x, (Poly, Literal))]
        _check_finite(b, op, given, result)


def _check_finite(b: Builder, op: Op, given: list[Any], result: Any) -> None:
    """Python raises rather than make a NaN of numbers, or an infinity of finite ones."""
    if op.fn in (math.sqrt, math.log) and len(given) == 1:  # these need not wait for the result
        b.ensure(b.let(BOOL, "not ({} < 0)" if op.fn is math.sqrt else "not ({} <= 0)", *given), "in_range")
        return
    places = [f"{{{k + 1}}}" for k in range(len(given))]
    excuses = [f"({x} != {x}) | (np.isinf({x}) & ({{0}} == {{0}}))" for x in places]
    b.ensure(b.let(BOOL, " | ".join(["np.isfinite({0})", *excuses]), result, *given), "in_range")
