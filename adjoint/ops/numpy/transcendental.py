"""Exponential, logarithmic, trigonometric and special functions."""

import cmath
import math
from typing import Any

import numpy as np

from adjoint.ops.numpy.arithmetic import base_of, nonzero
from adjoint.ops.registry import elementwise, primitive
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

elementwise([np.exp, math.exp, cmath.exp], lambda ans, x: ans)
elementwise([np.exp2, math.exp2], lambda ans, x: LOG_2 * ans)
elementwise([np.expm1, math.expm1], lambda ans, x: np.exp(x))  # `ans + 1` cancels for negative x
elementwise(np.log, lambda ans, x: 1 / x)
elementwise(
    [math.log, cmath.log],
    lambda ans, x, base=None: 1 / x if base is None else 1 / (x * np.log(base_of(ans, base))),
    lambda ans, x, base=None: -ans / (base * np.log(base_of(ans, base))),
)
elementwise([np.log2, math.log2], lambda ans, x: 1 / (LOG_2 * x))
elementwise([np.log10, math.log10, cmath.log10], lambda ans, x: 1 / (LOG_10 * x))
elementwise([np.log1p, math.log1p], lambda ans, x: 1 / (1 + x))
elementwise(np.logaddexp, lambda ans, x, y: exp_share(x, y), lambda ans, x, y: exp_share(y, x))
elementwise(
    np.logaddexp2,
    lambda ans, x, y: exp_share(LOG_2 * x, LOG_2 * y),
    lambda ans, x, y: exp_share(LOG_2 * y, LOG_2 * x),
)

elementwise([np.sin, cmath.sin], lambda ans, x: np.cos(x))
elementwise([np.cos, cmath.cos], lambda ans, x: -np.sin(x))
elementwise(math.sin, lambda ans, x: math.cos(x))  # it raises only where `math.sin` already has
elementwise(math.cos, lambda ans, x: -math.sin(x))
elementwise([np.sinh, math.sinh, cmath.sinh], lambda ans, x: np.cosh(x))
elementwise([np.cosh, math.cosh, cmath.cosh], lambda ans, x: np.sinh(x))
elementwise([np.tanh, math.tanh, cmath.tanh], lambda ans, x: sech_squared(x))  # `1 - ans * ans` cancels
elementwise(
    [np.tan, math.tan, cmath.tan],
    lambda ans, x: sech_squared(1j * x) if np.iscomplexobj(x) else 1 + ans * ans,
)


def one_minus_square(x: Any) -> Any:
    """Accurate near 1. Near 0 the product rule would cancel."""
    return (1 - x) * (1 + x)


def branch(root: Any, x: Any, sign: int) -> Any:
    """`root`, which is one of the square roots of `sign * (x**2 - 1)`."""
    return +root


elementwise(one_minus_square, lambda ans, x: -2 * x, inline=True)
elementwise(branch, lambda ans, root, x, sign: 0, lambda ans, root, x, sign: sign * x / ans, inline=True)
# On a branch cut only the result says which side was taken, so the complex formulas use it.
elementwise(
    [np.arcsin, math.asin, cmath.asin],
    lambda ans, x: 1 / (np.cos(ans) if np.iscomplexobj(ans) else np.sqrt(one_minus_square(x))),
)
elementwise(
    [np.arccos, math.acos, cmath.acos],
    lambda ans, x: (
        -1 / (branch(np.sin(ans), x, -1) if np.iscomplexobj(ans) else np.sqrt(one_minus_square(x)))
    ),
)
elementwise(
    [np.arcsinh, math.asinh, cmath.asinh],
    lambda ans, x: 1 / (np.cosh(ans) if np.iscomplexobj(ans) else np.hypot(x, 1)),
)
elementwise(
    [np.arccosh, math.acosh, cmath.acosh],
    lambda ans, x: 1 / (branch(np.sinh(ans), x, 1) if np.iscomplexobj(ans) else np.sinh(ans)),
)


def arctan_slope(x: Any) -> Any:
    return 1 / (x + 1j) / (x - 1j) if np.iscomplexobj(x) else 1 / (1 + x * x)


def arctanh_slope(x: Any) -> Any:
    return 1 / (1 - x) / (1 + x) if np.iscomplexobj(x) else 1 / ((1 - x) * (1 + x))


elementwise([np.arctan, math.atan, cmath.atan], lambda ans, x: arctan_slope(x))
elementwise([np.arctanh, math.atanh, cmath.atanh], lambda ans, x: arctanh_slope(x))
# The square of the slope would underflow long before these do.
elementwise(arctan_slope, lambda ans, x: -2 * times(x, ans) * ans, inline=True)
elementwise(arctanh_slope, lambda ans, x: 2 * (x * ans) * ans, inline=True)


def log1p_square_slope(x: Any) -> Any:
    return 2 / (x + 1 / x)


elementwise(log1p_square, lambda ans, x: log1p_square_slope(x))
elementwise(log1p_square_slope, lambda ans, x: 2 * arctan_slope(x) * (2 * arctan_slope(x) - 1), inline=True)


def over_squared_length(x: Any, y: Any) -> Any:
    length = nonzero(np.hypot(x, y))  # x**2 + y**2 overflows long before the quotient does
    return times(x / length, length**-1)  # 0 if x is infinite


elementwise(
    [np.arctan2, math.atan2],
    lambda ans, y, x: over_squared_length(x, y),
    lambda ans, y, x: -over_squared_length(y, x),
)
elementwise([np.deg2rad, np.radians, math.radians], lambda ans, x: np.pi / 180)
elementwise([np.rad2deg, np.degrees, math.degrees], lambda ans, x: 180 / np.pi)


def unwrapped(
    d: Any, ans: Any, p: Any, discont: Any = None, axis: Any = -1, *, period: Any = 2 * np.pi
) -> Any:
    return d


primitive(np.unwrap, [unwrapped], [unwrapped])


def gaussian(x: Any) -> Any:
    return np.exp(-x * x)


elementwise(gaussian, lambda ans, x: -2 * times(x, ans), inline=True)
elementwise(np.sinc, lambda ans, x: sinc_derivative(x, 1))
elementwise(np.i0, lambda ans, x: bessel_i(x, 1))
elementwise(math.erf, lambda ans, x: ERF_SLOPE * gaussian(x))
elementwise(math.erfc, lambda ans, x: -ERF_SLOPE * gaussian(x))
elementwise(math.lgamma, lambda ans, x: polygamma(x, 0))
elementwise(math.gamma, lambda ans, x: ans * polygamma(x, 0))
