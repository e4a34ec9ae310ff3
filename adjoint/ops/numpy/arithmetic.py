"""Arithmetic, comparisons of size, and the parts of complex numbers."""

import cmath
import math
import operator
from typing import Any

import numpy as np

from adjoint.ops.registry import (
    ATTRIBUTES,
    available,
    composite,
    elementwise,
    is_literal,
    is_negative,
    linear,
    method,
    primitive,
)
from adjoint.runtime import products
from adjoint.runtime.special import real_sign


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


elementwise([np.add, operator.add], lambda ans, x, y: 1, lambda ans, x, y: 1)
elementwise([np.subtract, operator.sub], lambda ans, x, y: 1, lambda ans, x, y: -1)
elementwise([np.multiply, operator.mul, products.times], lambda ans, x, y: y, lambda ans, x, y: x)
elementwise(
    [np.divide, operator.truediv, products.divide],
    lambda ans, x, y: 1 / y,
    lambda ans, x, y: -ans / y,
    products={1: by_divisor},
)
elementwise(
    products.over, lambda ans, x, y: 1 / y, lambda ans, x, y: -products.over(ans, y), products={1: by_divisor}
)
elementwise([np.negative, operator.neg], lambda ans, x: -1)
elementwise([np.positive, operator.pos], lambda ans, x: 1)
elementwise(
    np.reciprocal,
    lambda ans, x: -ans * ans,
    products={0: lambda d, ans, x: -products.times(products.times(d, ans), ans)},
)
elementwise(
    [np.power, np.float_power, operator.pow, pow, math.pow, products.power, products.real_power],
    power_by_base,
    lambda ans, x, y: ans * np.log(nonzero(base_of(ans, x))),
    products={0: by_base},
)
elementwise(np.square, lambda ans, x: 2 * x)
elementwise([np.sqrt, math.sqrt, cmath.sqrt], lambda ans, x: 0.5 / ans)
elementwise([np.cbrt, math.cbrt], lambda ans, x: 1 / (3 * ans * ans))
elementwise([np.remainder, operator.mod], lambda ans, x, y: 1, lambda ans, x, y: -np.floor_divide(x, y))
elementwise(
    [np.absolute, np.fabs, abs, operator.abs, math.fabs],
    lambda ans, x: np.conj(x) / nonzero(ans) if np.iscomplexobj(x) else real_sign(x),
)
elementwise(
    [np.fmod, math.fmod, math.remainder], lambda ans, x, y: 1, lambda ans, x, y: np.rint((ans - x) / y)
)
elementwise(
    [np.copysign, math.copysign], lambda ans, x, y: real_sign(x) * real_sign(ans), lambda ans, x, y: 0
)
elementwise([np.nextafter, math.nextafter], lambda ans, x, y: 1, lambda ans, x, y: 0)
elementwise(np.heaviside, lambda ans, x, y: 0, lambda ans, x, y: x == 0)
elementwise(np.hypot, lambda ans, x, y: cosine(x, y, ans), lambda ans, x, y: cosine(y, x, ans))
elementwise(
    cosine,
    lambda ans, x, y, length: cosine(y, x, length) * (cosine(y, x, length) / nonzero(length)),
    lambda ans, x, y, length: -ans * cosine(y, x, length) / nonzero(length),
    lambda ans, x, y, length: 0,
    inline=True,
)
primitive(
    [np.ldexp, math.ldexp],
    [lambda d, ans, x, i: np.ldexp(d, i)],
    [lambda t, ans, x, i: np.ldexp(t, i)],
    broadcasts=True,
)
primitive(
    [np.frexp, math.frexp],
    [lambda d, ans, x: np.ldexp(d[0], -ans[1])],
    [lambda t, ans, x: (np.ldexp(t, -ans[1]), np.zeros_like(t))],
)
primitive([np.modf, math.modf], [lambda d, ans, x: d[0]], [lambda t, ans, x: (t, np.zeros_like(t))])
elementwise(np.maximum, lambda ans, x, y: share(x > y, x == y), lambda ans, x, y: share(y > x, x == y))
elementwise(np.minimum, lambda ans, x, y: share(x < y, x == y), lambda ans, x, y: share(y < x, x == y))
elementwise(
    np.fmax,
    lambda ans, x, y: share((x > y) | (np.isnan(y) & ~np.isnan(x)), x == y),
    lambda ans, x, y: share((y > x) | (np.isnan(x) & ~np.isnan(y)), x == y),
)
elementwise(
    np.fmin,
    lambda ans, x, y: share((x < y) | (np.isnan(y) & ~np.isnan(x)), x == y),
    lambda ans, x, y: share((y < x) | (np.isnan(x) & ~np.isnan(y)), x == y),
)

elementwise(np.real, lambda ans, val: 1, view=True)
elementwise(np.imag, lambda ans, val: -1j, view=True)
linear(np.conjugate, lambda d, ans, x: np.conj(d))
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
    view=True,
    predictable=False,
)
elementwise(np.angle, lambda ans, z, deg=False: angle_slope(z) * (180 / np.pi) if deg else angle_slope(z))
elementwise(cmath.phase, lambda ans, z: angle_slope(z))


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


# Where the bounds cross, the upper one wins.
elementwise(
    np.clip,
    clip_by_value,
    lambda ans, a, a_min, a_max: ans > a if a_max is None else (ans > a) & (a_min <= a_max),
    lambda ans, a, a_min, a_max: ans < a if a_min is None else (ans < a) | ((ans > a) & (a_min > a_max)),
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


@composite(math.hypot)
def length(*coordinates: Any) -> Any:
    total = math.fabs(coordinates[0]) if len(coordinates) == 1 else float(coordinates[0])
    for x in coordinates[1:]:
        total = float(np.hypot(total, float(x)))
    return total


@composite(math.dist, writes=True)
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


@composite(divmod)
def quotient_and_remainder(x: Any, y: Any) -> Any:
    return x // y, x % y


@composite(np.divmod)
def array_quotient_and_remainder(x: Any, y: Any, /) -> Any:
    return np.floor_divide(x, y), np.remainder(x, y)
