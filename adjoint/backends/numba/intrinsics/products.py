"""The products and quotients of a derivative, in which zero times anything is zero."""

from __future__ import annotations

import math
from collections.abc import Callable

from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

from adjoint.backends.numba.intrinsics.checks import F64, Typed, Values


def _exact_product(b: ir.IRBuilder, args: Values) -> ir.Value:
    zero = args[0].type(0)
    return b.select(b.and_(*(b.fcmp_unordered("!=", x, zero) for x in args)), b.fmul(*args), zero)


def _repaired(
    b: ir.IRBuilder, plain: ir.Value, is_wrong: ir.Value, repair: Callable[[], ir.Value]
) -> ir.Value:
    """What follows need not wait for a branch that is predicted, as it must for a choice of values."""
    before = b.block
    with b.if_then(is_wrong):
        right, rare = repair(), b.block
    before.terminator.set_weights([1, 100_000])  # or LLVM would make it a choice after all
    (result := b.phi(plain.type)).add_incoming(plain, before)
    result.add_incoming(right, rare)
    return result


@intrinsic
def exact_product(typing: Context, a: types.Type, b: types.Type) -> Typed:
    return a(a, a), lambda context, builder, signature, args: _exact_product(builder, args)


@intrinsic
def serial_product(typing: Context, a: types.Type, b: types.Type) -> Typed:
    def write(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
        is_nan = builder.fcmp_unordered("!=", plain := builder.fmul(*args), plain)
        return _repaired(builder, plain, is_nan, lambda: _exact_product(builder, args))

    return a(a, a), write


@intrinsic
def serial_quotient(
    typing: Context, a: types.Type, divisor: types.Type, inverse: types.Type, keeps_zero: types.Type
) -> Typed:
    """The reciprocal of a subnormal number overflows, so a product that is not finite is not trusted."""

    def write(context: BaseContext, b: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
        x, y, inverse, keeps_zero = args

        def divided() -> ir.Value:
            return b.select(b.and_(keeps_zero, b.fcmp_ordered("==", x, F64(0))), F64(0), b.fdiv(x, y))

        size = b.call(b.module.declare_intrinsic("llvm.fabs", [F64]), [plain := b.fmul(x, inverse)])
        return _repaired(b, plain, b.fcmp_unordered(">=", size, F64(math.inf)), divided)

    return a(a, a, a, types.boolean), write
