"""Makes a kernel give up where `math` or Python's own numbers raise. The fallback then raises f's exception."""

from __future__ import annotations

import math
from collections.abc import Sequence

from adjoint.analysis.raising import POWERS, checks_its_range
from adjoint.backends.kernel.library.table import Call
from adjoint.backends.kernel.loop_ir.builder import Builder
from adjoint.backends.kernel.loop_ir.nodes import Name, Numeric, Scalar, known_value
from adjoint.backends.kernel.loop_ir.operations import Opcode, Operand, X
from adjoint.ir.nodes import Atom, Op
from adjoint.ir.ops import DIVISIONS
from adjoint.ir.types import PYTHON_NUMBERS, Number


def check_as_python_does(
    b: Builder, op: Op, operands: Sequence[object], result: object, has_fallback: bool
) -> None:
    """With no fallback to decide, a number that may be NumPy's is taken to be."""

    def is_pythons(atom: Atom) -> bool:
        typ = atom.type
        if not isinstance(typ, Number) or typ.array:
            return False
        return bool(typ.scalars & PYTHON_NUMBERS) if has_fallback else typ.scalars <= PYTHON_NUMBERS

    if op.generated or not isinstance(result, Numeric) or result.dtype.kind not in "fc":
        return
    is_plain = op.fn in (*DIVISIONS, *POWERS) and all(map(is_pythons, op.args))
    if is_plain and op.fn in DIVISIONS:
        divisor = b.load(Call(b, op).number(operands[1]))
        if not known_value(divisor):
            b.ensure(X.ne(0), divisor, check=Opcode.CHECK_DIVISOR)
    elif is_plain or checks_its_range(op.fn):
        scalars = [b.load(Call(b, op).number(x)) for x in operands]
        _check_finite(b, op, [x for x in scalars if isinstance(x, Name)], b.load(result))


def _check_finite(b: Builder, op: Op, given: list[Name], result: Scalar) -> None:
    """Python raises rather than make a NaN of numbers, or an infinity of finite ones."""
    if op.fn in (math.sqrt, math.log) and len(given) == 1:  # these need not wait for the result
        b.ensure(~(X < 0 if op.fn is math.sqrt else X <= 0), *given, check=Opcode.CHECK_DOMAIN)
        return
    test = Opcode.ISFINITE(X)
    for x in map(Operand, range(1, len(given) + 1)):
        test = test | x.ne(x) | (Opcode.ISINF(x) & X.eq(X))
    b.ensure(test, result, *given, check=Opcode.CHECK_DOMAIN)
