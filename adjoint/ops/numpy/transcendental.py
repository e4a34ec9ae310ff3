"""Exponential, logarithmic, trigonometric and special functions."""

import cmath
import math
import operator
from typing import Any

import numpy as np

from adjoint.ops.numpy.arithmetic import base_of, nonzero
from adjoint.ops.registry import elementwise, primitive, smooth
from adjoint.ops.ties import FIRST, STEEP_AT_ZERO, Role, Site
from adjoint.ops.traits import Trait
from adjoint.runtime.products import times
from adjoint.runtime.special import (
    bessel_i,
    exp_share,
    log1p_square,
    polygamma,
    sech_squared,
    sinc_derivative,
)

LOG_2, LOG_10 = math.log(2), math.log(10)
ERF_SLOPE = 2 / math.sqrt(math.pi)
STEEP_AT_ONE = Site(lambda ans, x: abs(x) == 1, Role.SINGULARITY, operands=FIRST)

smooth(
    [np.exp, cmath.exp],
    lambda ans, x: ans,
    traits=Trait.NONNEGATIVE | Trait.POSITIVE,
    scalar=math.exp,
    domain=(operator.lt, 709.0),
)
smooth([np.exp2, math.exp2], lambda ans, x: LOG_2 * ans)
smooth(
    np.expm1, lambda ans, x: np.exp(x), scalar=math.expm1, domain=(operator.lt, 709.0)
)  # `ans + 1` cancels for negative x


def log_in_kernel(x: Any, base: Any) -> Any:
    return math.log(x) / math.log(base)


def log_by_value(ans: Any, x: Any, base: Any = None) -> Any:
    return 1 / x if base is None else 1 / (x * np.log(base_of(ans, base)))


def log_by_base(ans: Any, x: Any, base: Any = None) -> Any:
    return -ans / (base * np.log(base_of(ans, base)))


elementwise(
    math.log,
    log_by_value,
    log_by_base,
    tie=STEEP_AT_ZERO,
    traits=Trait.PLAIN,
    on_arrays=np.log,
    kernel=log_in_kernel,
)
elementwise(cmath.log, log_by_value, log_by_base, tie=STEEP_AT_ZERO, traits=Trait.PLAIN)
elementwise(
    np.log,
    lambda ans, x: 1 / x,
    tie=STEEP_AT_ZERO,
    traits=Trait.PLAIN,
    scalar=math.log,
    domain=(operator.gt, 0.0),
)
elementwise(
    np.log2,
    lambda ans, x: 1 / (LOG_2 * x),
    tie=STEEP_AT_ZERO,
    traits=Trait.PLAIN,
    scalar=math.log2,
    domain=(operator.gt, 0.0),
)
elementwise(
    [np.log10, cmath.log10],
    lambda ans, x: 1 / (LOG_10 * x),
    tie=STEEP_AT_ZERO,
    traits=Trait.PLAIN,
    scalar=math.log10,
    domain=(operator.gt, 0.0),
)
smooth(np.log1p, lambda ans, x: 1 / (1 + x), scalar=math.log1p, domain=(operator.gt, -1.0))
smooth(np.logaddexp, lambda ans, x, y: exp_share(x, y), lambda ans, x, y: exp_share(y, x))
smooth(
    np.logaddexp2,
    lambda ans, x, y: exp_share(LOG_2 * x, LOG_2 * y),
    lambda ans, x, y: exp_share(LOG_2 * y, LOG_2 * x),
)


# The slopes raise only where the functions already have.
smooth(math.sin, lambda ans, x: math.cos(x), traits=Trait.FINITE_SLOPE, on_arrays=np.sin)
smooth(math.cos, lambda ans, x: -math.sin(x), traits=Trait.FINITE_SLOPE, on_arrays=np.cos)
smooth(
    [np.sin, cmath.sin],
    lambda ans, x: np.cos(x),
    traits=Trait.FINITE_SLOPE,
    scalar=math.sin,
    domain=(abs, 1e308),
)
smooth(
    [np.cos, cmath.cos],
    lambda ans, x: -np.sin(x),
    traits=Trait.FINITE_SLOPE,
    scalar=math.cos,
    domain=(abs, 1e308),
)


smooth([np.sinh, cmath.sinh], lambda ans, x: np.cosh(x), scalar=math.sinh, domain=(abs, 709.0))
smooth([np.cosh, cmath.cosh], lambda ans, x: np.sinh(x), scalar=math.cosh, domain=(abs, 709.0))
smooth(
    [np.tanh, cmath.tanh], lambda ans, x: sech_squared(x), traits=Trait.TOTAL, scalar=math.tanh
)  # `1 - ans * ans` cancels
smooth(
    [np.tan, cmath.tan],
    lambda ans, x: sech_squared(1j * x) if np.iscomplexobj(x) else 1 + ans * ans,
    scalar=math.tan,
    domain=(abs, 1e308),
)


def one_minus_square(x: Any) -> Any:
    """Accurate near 1. Near 0 the product rule would cancel."""
    return (1 - x) * (1 + x)


def branch(root: Any, x: Any, sign: int) -> Any:
    """`root`, which is one of the square roots of `sign * (x**2 - 1)`."""
    return +root


elementwise(one_minus_square, lambda ans, x: -2 * x, inline=True, tie=None, traits=Trait.STATIC | Trait.FRESH)
elementwise(
    branch,
    lambda ans, root, x, sign: 0,
    lambda ans, root, x, sign: sign * x / ans,
    inline=True,
    tie=None,
    traits=Trait.STATIC | Trait.FRESH,
)
# On a branch cut only the result says which side was taken, so the complex formulas use it.
elementwise(
    [np.arcsin, cmath.asin],
    lambda ans, x: 1 / (np.cos(ans) if np.iscomplexobj(ans) else np.sqrt(one_minus_square(x))),
    tie=STEEP_AT_ONE,
    traits=Trait.PLAIN,
    scalar=math.asin,
    domain=(abs, 1.0),
)
elementwise(
    [np.arccos, cmath.acos],
    lambda ans, x: (
        -1 / (branch(np.sin(ans), x, -1) if np.iscomplexobj(ans) else np.sqrt(one_minus_square(x)))
    ),
    tie=STEEP_AT_ONE,
    traits=Trait.PLAIN,
    scalar=math.acos,
    domain=(abs, 1.0),
)
smooth(
    [np.arcsinh, cmath.asinh],
    lambda ans, x: 1 / (np.cosh(ans) if np.iscomplexobj(ans) else np.hypot(x, 1)),
    traits=Trait.TOTAL,
    scalar=math.asinh,
)
elementwise(
    [np.arccosh, cmath.acosh],
    lambda ans, x: 1 / (branch(np.sinh(ans), x, 1) if np.iscomplexobj(ans) else np.sinh(ans)),
    tie=STEEP_AT_ONE,
    traits=Trait.PLAIN,
    scalar=math.acosh,
    domain=(operator.ge, 1.0),
)


def arctan_slope(x: Any) -> Any:
    return 1 / (x + 1j) / (x - 1j) if np.iscomplexobj(x) else 1 / (1 + x * x)


def arctanh_slope(x: Any) -> Any:
    return 1 / (1 - x) / (1 + x) if np.iscomplexobj(x) else 1 / ((1 - x) * (1 + x))


smooth([np.arctan, cmath.atan], lambda ans, x: arctan_slope(x), traits=Trait.TOTAL, scalar=math.atan)
smooth([np.arctanh, cmath.atanh], lambda ans, x: arctanh_slope(x), scalar=math.atanh, domain=(abs, 1.0))
# The square of the slope would underflow long before these do.
elementwise(
    arctan_slope,
    lambda ans, x: -2 * times(x, ans) * ans,
    inline=True,
    tie=None,
    traits=Trait.STATIC | Trait.FRESH,
)
elementwise(
    arctanh_slope,
    lambda ans, x: 2 * (x * ans) * ans,
    inline=True,
    tie=None,
    traits=Trait.STATIC | Trait.FRESH,
)


def log1p_square_slope(x: Any) -> Any:
    return 2 / (x + 1 / x)


smooth(log1p_square, lambda ans, x: log1p_square_slope(x))
elementwise(
    log1p_square_slope,
    lambda ans, x: 2 * arctan_slope(x) * (2 * arctan_slope(x) - 1),
    inline=True,
    tie=None,
    traits=Trait.STATIC | Trait.FRESH,
)


def over_squared_length(part: Any, x: Any, y: Any) -> Any:
    length = nonzero(np.hypot(x, y))  # x**2 + y**2 overflows long before the quotient does
    return times(part / length, length**-1)  # 0 if that part is infinite


elementwise(
    np.arctan2,
    lambda ans, y, x: over_squared_length(x, x, y),
    lambda ans, y, x: -over_squared_length(y, x, y),
    tie=Site(lambda ans, y, x: (y == 0) & (x == 0)),
    traits=Trait.PLAIN | Trait.TOTAL,
    scalar=math.atan2,
)
smooth([np.radians, np.deg2rad], lambda ans, x: np.pi / 180, traits=Trait.TOTAL, scalar=math.radians)
smooth([np.degrees, np.rad2deg], lambda ans, x: 180 / np.pi, traits=Trait.TOTAL, scalar=math.degrees)


def unwrapped(
    d: Any, ans: Any, p: Any, discont: Any = None, axis: Any = -1, *, period: Any = 2 * np.pi
) -> Any:
    return d


primitive(np.unwrap, [unwrapped], [unwrapped], tie=None, traits=Trait.PLAIN)


def gaussian(x: Any) -> Any:
    return np.exp(-x * x)


elementwise(
    gaussian, lambda ans, x: -2 * times(x, ans), inline=True, tie=None, traits=Trait.STATIC | Trait.FRESH
)
smooth(np.sinc, lambda ans, x: sinc_derivative(x, 1))
smooth(np.i0, lambda ans, x: bessel_i(x, 1))
smooth(math.erf, lambda ans, x: ERF_SLOPE * gaussian(x), traits=Trait.TOTAL)
smooth(math.erfc, lambda ans, x: -ERF_SLOPE * gaussian(x), traits=Trait.TOTAL)
smooth(math.lgamma, lambda ans, x: polygamma(x, 0))
smooth(math.gamma, lambda ans, x: ans * polygamma(x, 0))
