"""The functions in which derivatives of special functions are written. They need only NumPy."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
"""B2, B4, B6 and so on."""


def frozen(x: Any) -> Any:
    """A copy of `x` that has no derivative."""
    return np.array(x)[()]


def real_sign(x: Any) -> Any:
    """`np.sign` where it is piecewise constant, which for complex numbers it is not."""
    return np.sign(x)


def passes_on_order(x: Any) -> bool:
    """`np.isfortran`, where it decides only how a copy is laid out. A kernel keeps to C's order."""
    return np.isfortran(x)


def exp_share(x: Any, y: Any) -> Any:
    """`exp(x) / (exp(x) + exp(y))`. Equal infinities share evenly."""
    return 1 / (1 + np.exp(np.where(x == y, 0, y - x)))


def sech_squared(x: Any) -> Any:
    """The slope of `tanh`."""
    if isinstance(x, float):
        try:
            y = 1.0 / math.cosh(x)
        except OverflowError:
            return 0.0
        return y * y
    if np.asarray(x).dtype.kind == "c":  # where an overflow would give NaN
        small = np.exp(-2 * np.where(np.real(x) < 0, -x, x))
        return 4 * small / (1 + small) ** 2
    z = np.cosh(x)
    z *= z
    return np.divide(1, z, z) if z.ndim else 1 / z


def log1p_square(x: Any) -> Any:
    """`log1p(x * x)`, also where the square overflows."""
    with np.errstate(over="ignore", divide="ignore"):
        y = np.log1p(x * x)
        return np.where(huge, 2 * np.log(np.abs(x)), y)[()] if np.count_nonzero(huge := y == np.inf) else y


def product_of_others(product: Any, x: Any, whole: Any, is_spoilt: Any) -> Any:
    """`whole / x`, which is `product` unless a partial product has overflowed or underflowed."""
    return np.where(is_spoilt, whole / x, product) if np.count_nonzero(is_spoilt) else +product


def sinc_derivative(x: Any, n: int) -> Any:
    """The n-th derivative of `np.sinc`."""
    u = np.pi * np.asarray(x)
    small = np.abs(u) < 1 + n / 4  # where the closed form cancels
    near, far = np.where(small, u, 0), np.where(small, 1, u)
    series = 0 * near
    for k in reversed(range(n % 2, 22 + 2 * n, 2)):
        series = series * near * near + (-1) ** ((k + n) // 2) / ((k + n + 1) * math.factorial(k))
    waves = np.sin(far), np.cos(far)
    closed = waves[0] / far
    for k in range(1, n + 1):
        closed = ((-1) ** (k // 2) * waves[k % 2] - k * closed) / far
    return np.pi**n * np.where(small, series * near ** (n % 2), closed)


def bessel_i(x: Any, n: int) -> Any:
    """The modified Bessel function of a small whole order."""
    n, x, dtype = abs(n), np.asarray(x, float), np.result_type(x, 1.0)
    small = np.abs(x) < 25
    near, far = np.where(small, x / 2, 0), np.where(small, 25, np.abs(x))
    series = tail = np.ones_like(x)
    for k in range(45, 0, -1):
        series = 1 + series * near * near / (k * (k + n))
    for k in range(22, 0, -1):
        tail = 1 - tail * (4 * n * n - (2 * k - 1) ** 2) / (8 * k * far)
    asymptotic = np.sign(x) ** n * np.exp(far) / np.sqrt(2 * np.pi * far) * tail
    return np.where(small, series * near**n / math.factorial(n), asymptotic).astype(dtype)[()]


def quiet_gamma(x: Any) -> Any:
    """`math.gamma`, with C's results where that raises."""
    if type(x) is np.ndarray:
        return np.vectorize(quiet_gamma, [float])(x)
    try:
        return math.gamma(x)
    except (ValueError, OverflowError):
        return math.nan if x <= -1 else math.copysign(math.inf, x)


def quiet_lgamma(x: Any) -> Any:
    """`math.lgamma`, which is infinite where that raises."""
    if type(x) is np.ndarray:
        return np.vectorize(quiet_lgamma, [float])(x)
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):
        return math.inf


def polygamma(x: Any, n: int) -> Any:
    """The derivative of order n + 1 of `math.lgamma`."""
    x = np.float64(x)
    if x.ndim:  # a batch
        return np.reshape([polygamma(item, n) for item in x.flat], x.shape)
    if x < 0:
        # Reflection. Each derivative of the cotangent is a polynomial in the cotangent.
        cotangent = np.array([1.0, 0.0])
        for _ in range(n):
            cotangent = np.convolve(np.polyder(cotangent), [-1, 0, -1])
        pole = np.pi ** (n + 1) * np.polyval(cotangent, 1 / np.tan(np.pi * (x - np.rint(x))))
        return (-1) ** n * polygamma(1 - x, n) - pole
    total = 0.0
    while x < 12 + n:  # up to where the asymptotic series is exact to rounding
        total += math.factorial(n) * x ** (-n - 1)
        x += 1
    total += (math.factorial(n - 1) * x**-n if n else -np.log(x)) + math.factorial(n) * x ** (-n - 1) / 2
    for k, b in enumerate(BERNOULLI, 1):
        total += b * math.factorial(2 * k + n - 1) / math.factorial(2 * k) * x ** (-2 * k - n)
    return total if n % 2 else -total
