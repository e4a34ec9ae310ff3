"""The arithmetic that kernels call, written so that loops over it can be vectorised."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

from adjoint.backends.numba.intrinsics.checks import F64, I64, Typed, Values, named


@intrinsic
def choose(typing: Context, cond: types.Type, a: types.Type, b: types.Type) -> Typed:
    typ = types.unliteral(a)
    return typ(types.boolean, typ, typ), lambda context, builder, signature, args: builder.select(*args)


@intrinsic
def exact_product(typing: Context, a: types.Type, b: types.Type) -> Typed:
    """Zero times anything is zero."""

    def write(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
        zero = args[0].type(0)
        is_zero = builder.or_(*(builder.fcmp_ordered("==", x, zero) for x in args))
        return builder.select(is_zero, zero, builder.fmul(*args))

    return a(a, a), write


@intrinsic
def running_sum(typing: Context, total: types.Type, term: types.Type) -> Typed:
    """The one addition that may be reordered. The user's own never are."""
    return total(total, total), lambda context, builder, signature, args: builder.fadd(
        *args, flags=["reassoc"]
    )


def _running(name: str, sign: str) -> Callable[..., Any]:
    def running(typing: Context, best: types.Type, x: types.Type) -> Typed:
        def write(
            context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
        ) -> ir.Value:
            if binding.llvm_version_info >= (18,):  # which vectorises this
                return _call(builder, name, *args)
            wins = builder.or_(
                builder.fcmp_ordered(sign, *args[::-1]), builder.fcmp_unordered("!=", args[1], args[1])
            )
            return builder.select(wins, *args[::-1])

        return best(best, best), write

    return named(f"running_{name[:3]}", running)


running_max, running_min = _running("maximum", ">"), _running("minimum", "<")


def _call(builder: ir.IRBuilder, name: str, *args: ir.Value) -> ir.Value:
    typ = args[0].type
    return builder.call(
        builder.module.declare_intrinsic(f"llvm.{name}", [typ], ir.FunctionType(typ, [typ] * len(args))),
        args,
    )


def _polynomial(b: ir.IRBuilder, x: ir.Value, factors: list[float]) -> ir.Value:
    """By pairs, and pairs of pairs, so that few steps wait for each other."""
    terms = [F64(factor) for factor in factors]
    while len(terms) > 1:
        pairs = zip(terms[::2], [*terms[1::2], None])
        terms, x = (
            [low if high is None else _call(b, "fmuladd", high, x, low) for low, high in pairs],
            b.fmul(x, x),
        )
    return terms[0]


def _clamp(b: ir.IRBuilder, x: ir.Value, sign: str, limit: float) -> ir.Value:
    return b.select(b.fcmp_ordered(sign, x, F64(limit)), F64(limit), x)


LOG2_HIGH = 2977044471 / 2**32  # with few enough bits that its product with any exponent is exact
LOG2_LOW = 1.9082149292705877e-10
ROUNDER = 1.5 * 2**52  # adding it rounds to an integer, and leaves that in the low bits


def _split_exp(b: ir.IRBuilder, x: ir.Value) -> tuple[ir.Value, ir.Value]:
    """An integer k and a small m, for which exp(x) is 2**k * (1 + m)."""
    shifted = _call(b, "fmuladd", x, F64(1 / math.log(2)), F64(ROUNDER))
    k = b.fsub(shifted, F64(ROUNDER))
    r = _call(b, "fmuladd", k, F64(-LOG2_LOW), _call(b, "fmuladd", k, F64(-LOG2_HIGH), x))
    series = _polynomial(b, r, [1 / math.factorial(n) for n in range(2, 14)])
    return b.sub(b.bitcast(shifted, I64), b.bitcast(F64(ROUNDER), I64)), _call(
        b, "fmuladd", series, b.fmul(r, r), r
    )


def _power_of_two(b: ir.IRBuilder, biased: ir.Value) -> ir.Value:
    return b.bitcast(b.shl(biased, I64(52)), F64)


def _exp(b: ir.IRBuilder, x: ir.Value) -> ir.Value:
    k, m = _split_exp(b, _clamp(b, _clamp(b, x, ">", 710.0), "<", -746.0))
    twice = b.add(k, I64(2 * 1023))
    half = b.lshr(twice, I64(1))  # two factors reach infinity and the subnormal numbers
    return b.fmul(b.fmul(b.fadd(m, F64(1)), _power_of_two(b, half)), _power_of_two(b, b.sub(twice, half)))


def _split_twice(b: ir.IRBuilder, x: ir.Value) -> tuple[ir.Value, ir.Value]:
    """That of exp(-2 |x|). Beyond the normal numbers, 2**k has the bits of 0."""
    return _split_exp(b, b.fmul(_clamp(b, _call(b, "fabs", x), ">", 354.5), F64(-2)))


def _tanh(b: ir.IRBuilder, x: ir.Value) -> ir.Value:
    k, m = _split_twice(b, x)
    scale = _power_of_two(b, b.add(k, I64(1023)))
    expm1 = _call(b, "fmuladd", m, scale, b.fsub(scale, F64(1)))
    return _call(b, "copysign", b.fdiv(expm1, b.fadd(expm1, F64(2))), x)


def _sech_squared(b: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """It reduces its argument as `_tanh` does, so a loop that has both does that once."""
    k, m = _split_twice(b, x)
    power = b.fmul(b.fadd(m, F64(1)), _power_of_two(b, b.add(k, I64(1023))))
    total = b.fadd(power, F64(1))
    return b.fdiv(b.fmul(power, F64(4)), b.fmul(total, total))


def _log(b: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """x is 2**k * (1 + f) with 1 + f within a factor sqrt(2) of 1, and log(1 + f) is 2 atanh(f / (2 + f))."""
    is_tiny = b.fcmp_ordered("<", x, F64(2.0**-1022))
    root, one = (I64(int(np.float64(value).view(np.int64))) for value in (math.sqrt(0.5), 1.0))
    bits = b.add(b.bitcast(b.select(is_tiny, b.fmul(x, F64(2.0**60)), x), I64), b.sub(one, root))
    exponent = b.bitcast(b.or_(b.lshr(bits, I64(52)), b.bitcast(F64(2.0**52), I64)), F64)
    k = b.fsub(exponent, b.select(is_tiny, F64(2.0**52 + 1023 + 60), F64(2.0**52 + 1023)))
    f = b.fsub(b.bitcast(b.add(b.and_(bits, I64(2**52 - 1)), root), F64), F64(1))
    s = b.fdiv(f, b.fadd(f, F64(2)))
    tail = b.fmul(square := b.fmul(s, s), _polynomial(b, square, [2 / n for n in range(3, 23, 2)]))
    small = _call(b, "fmuladd", s, b.fsub(tail, f), b.fmul(k, F64(LOG2_LOW)))
    result = _call(b, "fmuladd", k, F64(LOG2_HIGH), b.fadd(small, f))
    result = b.select(b.fcmp_ordered("<", x, F64(math.inf)), result, x)
    outside = b.select(b.fcmp_ordered("==", x, F64(0)), F64(-math.inf), F64(math.nan))
    return b.select(b.fcmp_ordered(">", x, F64(0)), result, outside)


def _half_pi_in_parts() -> list[float]:
    """Each has 33 bits, so that its product with a count of quarter turns is exact."""
    rest, parts = Fraction("1.570796326794896619231321691639751442098584699687552910487"), []
    for bits in (32, 65, 98, 150):
        parts.append(part := Fraction(int(rest * 2**bits), 2**bits))
        rest -= part
    return [*map(float, parts)]


def _sin(b: ir.IRBuilder, x: ir.Value, quarters: int = 0) -> ir.Value:
    shifted = _call(b, "fmuladd", x, F64(2 / math.pi), F64(ROUNDER))
    k, turn, r = b.fsub(shifted, F64(ROUNDER)), b.add(b.bitcast(shifted, I64), I64(quarters)), x
    for part in _half_pi_in_parts():
        r = _call(b, "fmuladd", k, F64(-part), r)
    square = b.fmul(r, r)
    odd, even = ([(-1) ** (n // 2) / math.factorial(n) for n in range(first, 18, 2)] for first in (3, 2))
    sine = _call(b, "fmuladd", b.fmul(r, square), _polynomial(b, square, odd), r)
    cosine = _call(b, "fmuladd", square, _polynomial(b, square, even), F64(1))
    size = b.select(b.icmp_signed("==", b.and_(turn, I64(1)), I64(0)), sine, cosine)
    return b.bitcast(b.xor(b.bitcast(size, I64), b.shl(b.lshr(turn, I64(1)), I64(63))), F64)


def _cos(b: ir.IRBuilder, x: ir.Value) -> ir.Value:
    return _sin(b, x, 1)


def _vector(function: Callable[..., ir.Value]) -> Callable[..., Any]:
    """A function without branches or calls, so that a loop over it can be vectorised."""

    def vector(typing: Context, x: types.Type) -> Typed:
        def write(
            context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
        ) -> ir.Value:
            result = function(builder, context.cast(builder, args[0], x, types.float64))
            return context.cast(builder, result, types.float64, x)

        return x(x), write

    return named(f"vector{function.__name__}", vector)


vector_exp, vector_log, vector_tanh = _vector(_exp), _vector(_log), _vector(_tanh)
vector_sin, vector_cos, vector_sech_squared = _vector(_sin), _vector(_cos), _vector(_sech_squared)
