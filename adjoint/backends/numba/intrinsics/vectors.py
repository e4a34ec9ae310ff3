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


def _holds(b: ir.IRBuilder, x: ir.Value, sign: str, limit: float) -> ir.Value:
    return b.fcmp_ordered(sign, x, F64(limit))


def _clamp(b: ir.IRBuilder, x: ir.Value, sign: str, limit: float) -> ir.Value:
    return b.select(_holds(b, x, sign, limit), F64(limit), x)


LOG2_HIGH = 2977044471 / 2**32  # with few enough bits that its product with any exponent is exact
LOG2_LOW = 1.9082149292705877e-10
ROUNDER = 1.5 * 2**52  # adding it rounds to an integer, and leaves that in the low bits


def _reduced(b: ir.IRBuilder, x: ir.Value) -> tuple[ir.Value, ir.Value, ir.Value]:
    """The k for which x - k log 2 is small, as an integer and as a float; and that difference, but for LOG2_LOW."""
    shifted = _call(b, "fmuladd", x, F64(1 / math.log(2)), F64(ROUNDER))
    k = b.fsub(shifted, F64(ROUNDER))
    whole = b.sub(b.bitcast(shifted, I64), b.bitcast(F64(ROUNDER), I64))
    return whole, k, _call(b, "fmuladd", k, F64(-LOG2_HIGH), x)


def _exp_tail(b: ir.IRBuilder, r: ir.Value, added: ir.Value) -> ir.Value:
    """exp(r) - 1 - r + added."""
    series = _polynomial(b, r, [1 / math.factorial(n) for n in range(2, 14)])
    return _call(b, "fmuladd", series, b.fmul(r, r), added)


def _split_exp(b: ir.IRBuilder, x: ir.Value) -> tuple[ir.Value, ir.Value]:
    """An integer k and a small m, for which exp(x) is 2**k * (1 + m)."""
    whole, k, r = _reduced(b, x)
    r = _call(b, "fmuladd", k, F64(-LOG2_LOW), r)
    return whole, _exp_tail(b, r, r)


def _power_of_two(b: ir.IRBuilder, biased: ir.Value) -> ir.Value:
    return b.bitcast(b.shl(biased, I64(52)), F64)


def _scaled(b: ir.IRBuilder, x: ir.Value, k: ir.Value) -> ir.Value:
    twice = b.add(k, I64(2 * 1023))
    half = b.lshr(twice, I64(1))  # two factors reach infinity and the subnormal numbers
    return b.fmul(b.fmul(x, _power_of_two(b, half)), _power_of_two(b, b.sub(twice, half)))


def _exp(b: ir.IRBuilder, x: ir.Value) -> ir.Value:
    k, m = _split_exp(b, _clamp(b, _clamp(b, x, ">", 710.0), "<", -746.0))
    return _scaled(b, b.fadd(m, F64(1)), k)


def _expm1(b: ir.IRBuilder, x: ir.Value) -> ir.Value:
    k, m = _split_exp(b, _clamp(b, _clamp(b, x, ">", 710.0), "<", -40.0))
    half = _power_of_two(b, b.add(k, I64(1022)))
    result = b.fmul(_call(b, "fmuladd", m, half, b.fsub(half, F64(0.5))), F64(2))
    return b.select(_holds(b, _call(b, "fabs", x), "<", 2.0**-54), x, result)


def _hyperbolic(b: ir.IRBuilder, x: ir.Value, is_odd: bool) -> ir.Value:
    """The size of sinh or cosh. Near overflow, it squares the exponential of half of x."""
    is_large = _holds(b, size := _call(b, "fabs", x), ">", 700)
    e = (_expm1 if is_odd else _exp)(b, b.select(is_large, b.fmul(size, F64(0.5)), size))
    other = b.fdiv(e, b.fadd(e, F64(1))) if is_odd else b.fdiv(F64(1), e)
    return b.select(is_large, b.fmul(b.fmul(e, F64(0.5)), e), b.fmul(b.fadd(e, other), F64(0.5)))


def _sinh(b: ir.IRBuilder, x: ir.Value) -> ir.Value:
    return _call(b, "copysign", _hyperbolic(b, x, is_odd=True), x)


def _cosh(b: ir.IRBuilder, x: ir.Value) -> ir.Value:
    return _hyperbolic(b, x, is_odd=False)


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


def _split_log(b: ir.IRBuilder, x: ir.Value) -> tuple[ir.Value, ir.Value, ir.Value, ir.Value]:
    """x is 2**k * (1 + f) with 1 + f near 1. With s = f / (2 + f), log(1 + f) is s * (2 + tail)."""
    is_tiny = b.fcmp_ordered("<", x, F64(2.0**-1022))
    root, one = (I64(int(np.float64(value).view(np.int64))) for value in (math.sqrt(0.5), 1.0))
    bits = b.add(b.bitcast(b.select(is_tiny, b.fmul(x, F64(2.0**60)), x), I64), b.sub(one, root))
    exponent = b.bitcast(b.or_(b.lshr(bits, I64(52)), b.bitcast(F64(2.0**52), I64)), F64)
    k = b.fsub(exponent, b.select(is_tiny, F64(2.0**52 + 1023 + 60), F64(2.0**52 + 1023)))
    f = b.fsub(b.bitcast(b.add(b.and_(bits, I64(2**52 - 1)), root), F64), F64(1))
    s = b.fdiv(f, b.fadd(f, F64(2)))
    return k, f, s, b.fmul(square := b.fmul(s, s), _polynomial(b, square, [2 / n for n in range(3, 23, 2)]))


def _log_at_ends(b: ir.IRBuilder, x: ir.Value, result: ir.Value) -> ir.Value:
    outside = b.select(_holds(b, x, "==", 0), F64(-math.inf), F64(math.nan))
    return b.select(_holds(b, x, ">", 0), b.select(_holds(b, x, "<", math.inf), result, x), outside)


def _log(b: ir.IRBuilder, x: ir.Value) -> ir.Value:
    k, f, s, tail = _split_log(b, x)
    small = _call(b, "fmuladd", s, b.fsub(tail, f), b.fmul(k, F64(LOG2_LOW)))
    return _log_at_ends(b, x, _call(b, "fmuladd", k, F64(LOG2_HIGH), b.fadd(small, f)))


def _log1p(b: ir.IRBuilder, x: ir.Value) -> ir.Value:
    u = b.fadd(x, F64(1))
    lost = b.fdiv(b.fsub(x, b.fsub(u, F64(1))), u)
    result = b.fadd(_log(b, u), b.select(b.fcmp_ordered("==", lost, lost), lost, F64(0)))
    return b.select(_holds(b, u, "==", 1), x, result)


def _logaddexp(b: ir.IRBuilder, x: ir.Value, y: ir.Value) -> ir.Value:
    gap = b.select(b.fcmp_ordered("==", x, y), F64(0), b.fsub(x, y))  # both may be infinite
    rest = _log1p(b, _exp(b, b.fneg(_call(b, "fabs", gap))))
    return b.fadd(b.select(_holds(b, gap, ">", 0), x, y), rest)


def _asinh(b: ir.IRBuilder, x: ir.Value) -> ir.Value:
    is_large, square = _holds(b, size := _call(b, "fabs", x), ">", 1e100), b.fmul(x, x)
    rest = b.fdiv(square, b.fadd(_call(b, "sqrt", b.fadd(square, F64(1))), F64(1)))
    result = _log1p(b, b.select(is_large, size, b.fadd(size, rest)))
    return _call(b, "copysign", b.fadd(result, b.select(is_large, F64(math.log(2)), F64(0))), x)


def _atanh(b: ir.IRBuilder, x: ir.Value) -> ir.Value:
    size = _call(b, "fabs", x)
    twice = _log1p(b, b.fdiv(b.fadd(size, size), b.fsub(F64(1), size)))
    return _call(b, "copysign", b.fmul(twice, F64(0.5)), x)


def _two_sum(b: ir.IRBuilder, large: ir.Value, small: ir.Value) -> tuple[ir.Value, ir.Value]:
    """The sum, and what rounding has taken from it."""
    return (total := b.fadd(large, small)), b.fadd(b.fsub(large, total), small)


def _power(b: ir.IRBuilder, x: ir.Value, y: ir.Value) -> ir.Value:
    """exp(y log x), with each step in two floats. So `10.0 ** 3.0` is exact, which a cast to an integer needs."""
    k, f, s, tail = _split_log(b, size := _call(b, "fabs", x))
    twice = b.fadd(s, s)
    lost = b.fdiv(_call(b, "fma", b.fneg(s), f, b.fsub(f, twice)), b.fadd(F64(1), s))  # in rounding s
    log, low = _two_sum(b, b.fmul(k, F64(LOG2_HIGH)), twice)
    low = _call(b, "fmuladd", s, tail, b.fadd(_call(b, "fmuladd", k, F64(LOG2_LOW), low), lost))
    log, low = _two_sum(b, log, low)
    product = b.fmul(y, _log_at_ends(b, size, log))
    low = _call(b, "fmuladd", y, low, _call(b, "fma", y, log, b.fneg(product)))
    low = b.select(_holds(b, _call(b, "fabs", product), "<", 800), low, F64(0))
    whole, k, r = _reduced(b, _clamp(b, _clamp(b, product, ">", 710.0), "<", -746.0))
    r, low = _two_sum(b, r, _call(b, "fmuladd", k, F64(-LOG2_LOW), low))
    first, rest = _two_sum(b, F64(1), r)
    result = _scaled(b, b.fadd(first, _exp_tail(b, r, _call(b, "fmuladd", low, first, rest))), whole)
    result = b.select(b.or_(_holds(b, y, "==", 0), _holds(b, size, "==", 1)), F64(1), result)
    is_whole, is_even = (b.fcmp_ordered("==", _call(b, "floor", v), v) for v in (y, b.fmul(y, F64(0.5))))
    is_negative = b.and_(_holds(b, x, "<", 0), _holds(b, x, ">", -math.inf))
    signed = b.select(is_even, result, _call(b, "copysign", result, x))
    return b.select(is_whole, signed, b.select(is_negative, F64(math.nan), result))


def _hypot(b: ir.IRBuilder, x: ir.Value, y: ir.Value) -> ir.Value:
    sizes = [_call(b, "fabs", v) for v in (x, y)]
    is_large, is_small = _holds(b, total := b.fadd(*sizes), ">", 1e140), _holds(b, total, "<", 1e-140)
    scale, back = (
        b.select(is_large, F64(1 / c), b.select(is_small, F64(c), F64(1))) for c in (2.0**600, 2.0**-600)
    )
    x, y = b.fmul(x, scale), b.fmul(y, scale)
    result = b.fmul(_call(b, "sqrt", _call(b, "fmuladd", x, x, b.fmul(y, y))), back)
    return b.select(b.or_(*(_holds(b, v, "==", math.inf) for v in sizes)), F64(math.inf), result)


def _atan2(b: ir.IRBuilder, y: ir.Value, x: ir.Value) -> ir.Value:
    """It turns the angle to within pi / 8 of an axis or a diagonal."""
    up, across = (_call(b, "fabs", v) for v in (y, x))
    is_steep = b.fcmp_ordered(">", up, across)
    small, large = b.select(is_steep, across, up), b.select(is_steep, up, across)
    t = b.select(b.fcmp_ordered("==", up, across), b.uitofp(_holds(b, up, ">", 0), F64), b.fdiv(small, large))
    is_diagonal = _holds(b, t, ">", math.tan(math.pi / 8))
    t = b.select(is_diagonal, b.fdiv(b.fsub(t, F64(1)), b.fadd(t, F64(1))), t)
    series = _polynomial(b, square := b.fmul(t, t), [(-1) ** n / (2 * n + 1) for n in range(1, 21)])
    angle = _call(b, "fmuladd", b.fmul(t, square), series, t)
    angle = b.select(is_diagonal, b.fadd(angle, F64(math.pi / 4)), angle)
    angle = b.select(is_steep, b.fsub(F64(math.pi / 2), angle), angle)
    is_left = b.icmp_signed("<", b.bitcast(x, I64), I64(0))
    return _call(b, "copysign", b.select(is_left, b.fsub(F64(math.pi), angle), angle), y)


def _atan(b: ir.IRBuilder, x: ir.Value) -> ir.Value:
    return _atan2(b, x, F64(1))


def _other_side(b: ir.IRBuilder, x: ir.Value) -> ir.Value:
    return _call(b, "sqrt", b.fmul(b.fsub(F64(1), x), b.fadd(F64(1), x)))


def _asin(b: ir.IRBuilder, x: ir.Value) -> ir.Value:
    return _atan2(b, x, _other_side(b, x))


def _acos(b: ir.IRBuilder, x: ir.Value) -> ir.Value:
    return _atan2(b, _other_side(b, x), x)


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


def _vector(function: Callable[..., ir.Value], is_binary: bool = False) -> Callable[..., Any]:
    """A function without branches or calls, so that a loop over it can be vectorised."""

    def write(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
        wide = [context.cast(builder, x, typ, types.float64) for x, typ in zip(args, signature.args)]
        return context.cast(builder, function(builder, *wide), types.float64, signature.return_type)

    def unary(typing: Context, x: types.Type) -> Typed:
        return x(x), write

    def binary(typing: Context, x: types.Type, y: types.Type) -> Typed:
        return x(x, y), write

    return named(f"vector{function.__name__}", binary if is_binary else unary)


vector_exp, vector_expm1, vector_log, vector_log1p = map(_vector, (_exp, _expm1, _log, _log1p))
vector_sin, vector_cos, vector_asin, vector_acos, vector_atan = map(
    _vector, (_sin, _cos, _asin, _acos, _atan)
)
vector_sinh, vector_cosh, vector_tanh = map(_vector, (_sinh, _cosh, _tanh))
vector_asinh, vector_atanh, vector_sech_squared = map(_vector, (_asinh, _atanh, _sech_squared))
vector_power, vector_hypot, vector_atan2, vector_logaddexp = (
    _vector(function, is_binary=True) for function in (_power, _hypot, _atan2, _logaddexp)
)
