"""Arithmetic, powers, roots and lengths."""

import cmath
import math
import operator
from typing import Any

import numpy as np

from adjoint.ops import expansions
from adjoint.ops.expansions import Arithmetic, SeriesRule
from adjoint.ops.registry import (
    available,
    composite,
    elementwise,
    is_literal,
    is_negative,
    like,
    smooth,
)
from adjoint.ops.ties import (
    FIRST,
    KINK_AT_ZERO,
    SECOND,
    STEEP_AT_ZERO,
    Role,
    Site,
)
from adjoint.ops.traits import Trait
from adjoint.runtime import products
from adjoint.series import laurent


def base_of(ans: Any, x: Any) -> Any:
    """A negative base has complex powers and a complex logarithm only if it is complex itself."""
    return x + 0j if np.iscomplexobj(ans) and not np.iscomplexobj(x) else x


def nonzero(x: Any) -> Any:
    """1 in place of 0, as the divisor of something that is then 0 too."""
    return x + (x == 0)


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


def cosine(x: Any, y: Any, length: Any) -> Any:
    """Of the angle between (x, y) and the x axis. The quotient rule would cancel where that is small."""
    return x / nonzero(length)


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
