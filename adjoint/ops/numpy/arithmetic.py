"""Arithmetic, comparisons of size, and the parts of complex numbers."""

import cmath
import math
import operator
from typing import Any

import numpy as np

from adjoint.ops import batching, expansions
from adjoint.ops.expansions import Arithmetic, SeriesRule
from adjoint.ops.registry import (
    ATTRIBUTES,
    available,
    composite,
    elementwise,
    is_literal,
    is_negative,
    like,
    linear,
    method,
    primitive,
    smooth,
    without_rule,
)
from adjoint.ops.ties import (
    FIRST,
    KINK_AT_ZERO,
    SECOND,
    STEEP_AT_ZERO,
    Role,
    Site,
    at_either_zero,
    at_equal,
    at_whole,
    at_zero,
    vanishes,
)
from adjoint.ops.traits import Trait
from adjoint.runtime import products
from adjoint.runtime.special import real_sign
from adjoint.runtime.ties import Tie
from adjoint.series import laurent


def base_of(ans: Any, x: Any) -> Any:
    """A negative base has complex powers and a complex logarithm only if it is complex itself."""
    return x + 0j if np.iscomplexobj(ans) and not np.iscomplexobj(x) else x


def nonzero(x: Any) -> Any:
    """1 in place of 0, as the divisor of something that is then 0 too."""
    return x + (x == 0)


def cosine(x: Any, y: Any, length: Any) -> Any:
    """Of the angle between (x, y) and the x axis. The quotient rule would cancel where that is small."""
    return x / nonzero(length)


def power_by_base(ans: Any, x: Any, y: Any) -> Any:
    x = base_of(ans, x)
    if is_literal(y):
        return 0 if y == 0 else 1 if y == 1 else y * x if y == 2 else y * x ** (y - 1)
    return y * x ** (y - 1.0 + ((x == 0) & (y == 0)))  # not 0 * inf for 0**0


# The slope of a reciprocal is as small as its square, and the derivative that it multiplies is often as large: in
# `log(1 / (1 + exp(-x)))` at -400, for one. So the derivative is multiplied by one factor at a time.


def by_divisor(d: Any, ans: Any, x: Any, y: Any) -> Any:
    return -products.times(products.over(d, y), ans)


def by_base(d: Any, ans: Any, x: Any, y: Any) -> Any:
    if is_negative(y):
        return y * products.times(products.over(d, x), ans)
    return products.times(d, power_by_base(ans, x, y))


def share(wins: Any, ties: Any) -> Any:
    """One operand's part in a maximum or a minimum: all where it wins, and half in a tie."""
    return wins + 0.5 * ties


def power_series(s: Arithmetic, function: Any, x: Any, exponent: Any = 0.5) -> Any:
    if np.any(s.series(exponent).leading()[0] < 0):  # as in the limit that defines e
        return s.apply(np.exp, s.apply(np.multiply, exponent, s.apply(np.log, x)))
    if s.is_active(exponent) and not laurent.is_constant(s.series(exponent)).all():
        return NotImplemented
    return expansions.typed(s, laurent.power(s.series(x), np.asarray(exponent)), x, exponent)


def over_series(s: Arithmetic, function: Any, a: Any, b: Any) -> Any:
    top, bottom = laurent.together(s.series(a), s.series(b))
    return expansions.typed(
        s, laurent.unless_constant(laurent.divide(top, bottom), ~np.any(top.terms != 0, 0), 0), a, b
    )


QUICK = Trait.ARITHMETIC | Trait.NEVER_RAISES
"""Python's own `+`, `-` and `*`."""

smooth(
    np.add,
    lambda ans, x, y: 1,
    lambda ans, x, y: 1,
    traits=Trait.LINEAR | Trait.FINITE_SLOPE | Trait.KEEPS_SIGN,
    series=expansions.binary(laurent.add),
)
like(np.add, operator.add, traits=QUICK | Trait.COMMUTATIVE)
smooth(
    np.subtract,
    lambda ans, x, y: 1,
    lambda ans, x, y: -1,
    traits=Trait.LINEAR | Trait.FINITE_SLOPE,
    series=expansions.binary(laurent.subtract),
)
like(np.subtract, operator.sub, traits=QUICK)
smooth(
    np.multiply,
    lambda ans, x, y: y,
    lambda ans, x, y: x,
    traits=Trait.PRODUCT | Trait.KEEPS_SIGN | Trait.SCALES,
    series=expansions.bilinear(products.times),
)
like(np.multiply, operator.mul, traits=QUICK | Trait.COMMUTATIVE)
like(np.multiply, products.times, traits=Trait.NEVER_RAISES | Trait.SAME_ON_FLOATS | Trait.COMMUTATIVE)
elementwise(
    np.divide,
    lambda ans, x, y: 1 / y,
    lambda ans, x, y: -ans / y,
    products={1: by_divisor},
    tie=Site(lambda ans, x, y: y == 0, Role.SINGULARITY, operands=SECOND),
    traits=Trait.PLAIN | Trait.DIVISION | Trait.KEEPS_SIGN | Trait.SCALES,
    linear_in=({0},),
    series=expansions.binary(laurent.divide),
)
like(np.divide, operator.truediv, traits=Trait.ARITHMETIC | Trait.ODD)
like(np.divide, products.divide, traits=Trait.NEVER_RAISES | Trait.SAME_ON_FLOATS)
elementwise(
    products.over,
    lambda ans, x, y: 1 / y,
    lambda ans, x, y: -products.over(ans, y),
    products={1: by_divisor},
    tie=None,
    traits=Trait.PLAIN | Trait.NEVER_RAISES | Trait.SAME_ON_FLOATS | Trait.ODD | Trait.KEEPS_ZERO,
    series=SeriesRule(expand=over_series),
)
smooth(
    np.negative,
    lambda ans, x: -1,
    traits=Trait.LINEAR | Trait.FINITE_SLOPE,
    series=SeriesRule(expand=lambda s, f, x: expansions.typed(s, s.series(x).like(-s.series(x).terms), x)),
)
like(np.negative, operator.neg, traits=QUICK | Trait.KEEPS_ZERO)
smooth([np.positive, operator.pos], lambda ans, x: 1, traits=Trait.LINEAR)
elementwise(
    np.reciprocal,
    lambda ans, x: -ans * ans,
    products={0: lambda d, ans, x: -products.times(products.times(d, ans), ans)},
    tie=STEEP_AT_ZERO,
    traits=Trait.PLAIN,
    series=SeriesRule(definition=lambda x: np.divide(1, x)),
)
elementwise(
    [np.power, pow],
    power_by_base,
    lambda ans, x, y: ans * np.log(nonzero(base_of(ans, x))),
    products={0: by_base},
    tie=Site(
        lambda ans, x, y: (x == 0) & ((np.real(y) < 0) | (np.floor(np.real(y)) != y)),
        Role.SINGULARITY,
        operands=FIRST,
    ),
    traits=Trait.PLAIN | Trait.POWER,
    series=SeriesRule(expand=power_series),
)
like(np.power, np.float_power, scalar=math.pow)
like(np.power, operator.pow, traits=Trait.CHEAP_ON_SCALARS)
like(np.power, products.power, traits=Trait.NEVER_RAISES)
like(np.power, products.real_power, on_arrays=operator.pow)
smooth(
    np.square,
    lambda ans, x: 2 * x,
    traits=Trait.NONNEGATIVE | Trait.FINITE_SLOPE,
    series=SeriesRule(definition=lambda x: np.multiply(x, x)),
)
elementwise(
    [np.sqrt, cmath.sqrt],
    lambda ans, x: 0.5 / ans,
    tie=STEEP_AT_ZERO,
    traits=Trait.PLAIN | Trait.KEEPS_SIGN,
    scalar=math.sqrt,
    domain=(operator.ge, 0.0),
    series=SeriesRule(expand=power_series),
)
elementwise(
    np.cbrt,
    lambda ans, x: 1 / (3 * ans * ans),
    tie=STEEP_AT_ZERO,
    traits=Trait.PLAIN | Trait.TOTAL,
    scalar=math.cbrt,
)
elementwise(
    np.remainder,
    lambda ans, x, y: 1,
    lambda ans, x, y: -np.floor_divide(x, y),
    tie=Site(vanishes),
    traits=Trait.PLAIN,
)


def chosen(condition: Any, x: Any, y: Any) -> Any:
    return np.where(condition, x, y)[()]


def absolute(x: Any) -> Any:
    if np.iscomplexobj(x):
        return np.sqrt(np.real(x) ** 2 + np.imag(x) ** 2)
    return chosen(np.less(x, 0), np.negative(x), x)


like(np.remainder, operator.mod, traits=Trait.CHEAP_ON_SCALARS)
elementwise(
    np.absolute,
    lambda ans, x: np.conj(x) / nonzero(ans) if np.iscomplexobj(x) else real_sign(x),
    tie=KINK_AT_ZERO,
    traits=Trait.PLAIN | Trait.NONNEGATIVE,
    series=SeriesRule(definition=absolute),
)
like(np.absolute, abs, operator.abs, traits=Trait.SAME_ON_FLOATS)
like(np.absolute, np.fabs, traits=Trait.TOTAL, scalar=math.fabs)
elementwise(
    [np.fmod, math.remainder],
    lambda ans, x, y: 1,
    lambda ans, x, y: np.rint((ans - x) / y),
    tie=Site(vanishes),
    traits=Trait.PLAIN,
    scalar=math.fmod,
)
elementwise(
    np.copysign,
    lambda ans, x, y: real_sign(x) * real_sign(ans),
    lambda ans, x, y: 0,
    tie=Site(at_either_zero),
    traits=Trait.PLAIN | Trait.TOTAL,
    scalar=math.copysign,
)
smooth([np.nextafter, math.nextafter], lambda ans, x, y: 1, lambda ans, x, y: 0)


def heaviside_in_kernel(x1: Any, x2: Any) -> Any:
    return np.where(x1 == 0, x2, np.maximum(np.sign(x1 * 1.0), 0))


elementwise(
    np.heaviside,
    lambda ans, x, y: 0,
    lambda ans, x, y: x == 0,
    tie=Site(at_zero, operands=FIRST),
    traits=Trait.STATIC | Trait.FRESH,
    kernel=heaviside_in_kernel,
)
elementwise(
    np.hypot,
    lambda ans, x, y: cosine(x, y, ans),
    lambda ans, x, y: cosine(y, x, ans),
    tie=KINK_AT_ZERO,
    traits=Trait.PLAIN | Trait.NONNEGATIVE,
    series=SeriesRule(definition=lambda x, y: np.sqrt(np.square(x) + np.square(y))),
)
elementwise(
    cosine,
    lambda ans, x, y, length: cosine(y, x, length) * (cosine(y, x, length) / nonzero(length)),
    lambda ans, x, y, length: -ans * cosine(y, x, length) / nonzero(length),
    lambda ans, x, y, length: 0,
    inline=True,
    tie=None,
    traits=Trait.STATIC | Trait.FRESH,
)
primitive(
    [np.ldexp, math.ldexp],
    [lambda d, ans, x, i: np.ldexp(d, i)],
    [lambda t, ans, x, i: np.ldexp(t, i)],
    broadcasts=True,
    tie=None,
    traits=Trait.PLAIN,
)
primitive(
    [np.frexp, math.frexp],
    [lambda d, ans, x: np.ldexp(d[0], -ans[1])],
    [lambda t, ans, x: (np.ldexp(t, -ans[1]), np.zeros_like(t))],
    tie=None,
    traits=Trait.PLAIN,
)
primitive(
    [np.modf, math.modf],
    [lambda d, ans, x: d[0]],
    [lambda t, ans, x: (t, np.zeros_like(t))],
    tie=Site(at_whole),
    traits=Trait.PLAIN,
)
elementwise(
    np.maximum,
    lambda ans, x, y: share(x > y, x == y),
    lambda ans, x, y: share(y > x, x == y),
    tie=Site(at_equal, Role.KINK),
    traits=Trait.PLAIN | Trait.KEEPS_SIGN | Trait.SCALES,
    series=SeriesRule(definition=lambda x, y: chosen(np.less(x, y) | np.isnan(y), y, x)),
)
elementwise(
    np.minimum,
    lambda ans, x, y: share(x < y, x == y),
    lambda ans, x, y: share(y < x, x == y),
    tie=Site(at_equal, Role.KINK),
    traits=Trait.PLAIN | Trait.SCALES,
    series=SeriesRule(definition=lambda x, y: chosen(np.greater(x, y) | np.isnan(y), y, x)),
)
without_rule(max, traits=Trait.DENSE | Trait.CHEAP_ON_SCALARS | Trait.SAME_ON_FLOATS, on_arrays=np.maximum)
like(max, min, on_arrays=np.minimum)
elementwise(
    np.fmax,
    lambda ans, x, y: share((x > y) | (np.isnan(y) & ~np.isnan(x)), x == y),
    lambda ans, x, y: share((y > x) | (np.isnan(x) & ~np.isnan(y)), x == y),
    tie=Site(at_equal, Role.KINK),
    traits=Trait.PLAIN,
)
elementwise(
    np.fmin,
    lambda ans, x, y: share((x < y) | (np.isnan(y) & ~np.isnan(x)), x == y),
    lambda ans, x, y: share((y < x) | (np.isnan(x) & ~np.isnan(y)), x == y),
    tie=Site(at_equal, Role.KINK),
    traits=Trait.PLAIN,
)

elementwise(
    np.real,
    lambda ans, val: 1,
    tie=None,
    traits=Trait.STATIC | Trait.DENSE | Trait.LINEAR | Trait.FIXED_JACOBIAN | Trait.REARRANGES,
)
elementwise(
    np.imag,
    lambda ans, val: -1j,
    tie=None,
    traits=Trait.STATIC | Trait.DENSE | Trait.LINEAR | Trait.FIXED_JACOBIAN | Trait.REARRANGES,
)
linear(np.conjugate, lambda d, ans, x: np.conj(d), traits=Trait.PLAIN, batch=batching.unchanged)
ATTRIBUTES.update(real=np.real, imag=np.imag)


@method("conj")
@method("conjugate")
def conjugated(a: Any) -> Any:
    """Unlike the function, the method returns a real array itself."""
    return np.conjugate(a) if np.iscomplexobj(a) else a


primitive(
    np.real_if_close,
    [lambda d, ans, a, tol=100: d],
    [lambda t, ans, a, tol=100: t],
    tie=Site(lambda ans, a, tol=100: np.iscomplexobj(a) and np.isrealobj(ans), kind=Tie.EQUAL),
    traits=Trait.DENSE | Trait.FIXED_JACOBIAN,
)
elementwise(
    np.angle,
    lambda ans, z, deg=False: angle_slope(z) * (180 / np.pi) if deg else angle_slope(z),
    tie=Site(at_zero),
    traits=Trait.PLAIN,
)
elementwise(
    cmath.phase, lambda ans, z: angle_slope(z), tie=Site(at_zero), traits=Trait.PLAIN, on_arrays=np.angle
)


def angle_slope(z: Any) -> Any:
    return -1j * (z != 0) / nonzero(z) if np.iscomplexobj(z) else 0


@composite(cmath.polar)
def polar(z: Any, /) -> Any:
    return float(abs(z)), cmath.phase(z)


@composite(cmath.rect)
def rect(r: Any, phi: Any, /) -> Any:
    return complex(r * math.cos(phi), r * math.sin(phi))


@composite(np.sign)
def sign(x: Any, /) -> Any:
    if not np.iscomplexobj(x):
        return real_sign(x)
    return np.multiply(x, np.not_equal(x, 0)) / nonzero(np.abs(x))


def clip_by_value(
    ans: Any, a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
) -> Any:
    return ans == a


def on_bound(
    ans: Any, a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
) -> Any:
    low, high = a_min if min is None else min, a_max if max is None else max
    return (
        np.equal(a, high) if low is None else np.equal(a, low) if high is None else (a == low) | (a == high)
    )


def between(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = a_min if min is None else min, a_max if max is None else max
    a = a if low is None else np.maximum(a, low)
    return a if high is None else np.minimum(a, high)


# Where the bounds cross, the upper one wins.
elementwise(
    np.clip,
    clip_by_value,
    lambda ans, a, a_min, a_max: ans > a if a_max is None else (ans > a) & (a_min <= a_max),
    lambda ans, a, a_min, a_max: ans < a if a_min is None else (ans < a) | ((ans > a) & (a_min > a_max)),
    tie=Site(on_bound),
    traits=Trait.PLAIN,
    series=SeriesRule(definition=between),
)


@method("clip")
def clip(a: Any, min: Any = None, max: Any = None, out: Any = None) -> Any:
    return np.clip(a, min, max) if out is None else np.clip(a, min, max, out=out)


def made_finite(x: Any, nan: Any, posinf: Any, neginf: Any) -> Any:
    limits = np.finfo(x.dtype)
    y = np.where(np.isnan(x), np.asarray(nan, x.dtype), x)
    y = np.where(x == np.inf, limits.max if posinf is None else np.asarray(posinf, x.dtype), y)
    return np.where(x == -np.inf, limits.min if neginf is None else np.asarray(neginf, x.dtype), y)


@composite(np.nan_to_num, writes=True)
def nan_to_num(x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    x = np.asarray(x)
    if np.iscomplexobj(x):
        y = np.empty_like(x)
        y.real[...] = made_finite(x.real, nan, posinf, neginf)
        y.imag[...] = made_finite(x.imag, nan, posinf, neginf)
    else:
        y = made_finite(x, nan, posinf, neginf) if np.issubdtype(x.dtype, np.floating) else np.copy(x)
    if not copy:
        x[...] = y
        y = x
    return y[()] if np.ndim(y) == 0 else y


@composite(math.hypot, tie=KINK_AT_ZERO, traits=Trait.TAKES_INTEGERS)
def length(*coordinates: Any) -> Any:
    total = math.fabs(coordinates[0]) if len(coordinates) == 1 else float(coordinates[0])
    for x in coordinates[1:]:
        total = float(np.hypot(total, float(x)))
    return total


@composite(math.dist, writes=True, traits=Trait.TAKES_INTEGERS)
def distance(p: Any, q: Any, /) -> Any:
    return math.hypot(*[float(x) - float(y) for x, y in zip(p, q, strict=True)])


def register_outer(ufunc: Any) -> None:
    @composite(ufunc.outer)
    def outer(a: Any, b: Any, /, **options: Any) -> Any:
        return ufunc(np.reshape(a, np.shape(a) + (1,) * np.ndim(b)), np.asarray(b), **options)


for binary in available(
    np,
    """
    add subtract multiply divide power float_power remainder fmod copysign hypot arctan2
    maximum minimum fmax fmin logaddexp logaddexp2 floor_divide less less_equal greater greater_equal equal not_equal
    """,
):
    register_outer(binary)


@composite(divmod, traits=Trait.TAKES_INTEGERS)
def quotient_and_remainder(x: Any, y: Any) -> Any:
    return x // y, x % y


@composite(np.divmod)
def array_quotient_and_remainder(x: Any, y: Any, /) -> Any:
    return np.floor_divide(x, y), np.remainder(x, y)
