"""Derivatives of special functions far from the origin, where their recurrences cancel.

Each differentiates an asymptotic series term by term. A rule chooses between it and the recurrence, so nearer
in it gives 0 and costs little. It starts well before the rule switches to it, and so is smooth there.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

VOIGT_REACH = 9.7
"""How many standard deviations out the series of `voigt_tail` is exact to rounding."""
NORMAL_REACH = 11.3
MARGIN = 0.95


def bessel_reach(v: Any) -> Any:
    return 103.7 + 0.25 * v * v


def _series(ratios: Sequence[Any], t: Any, power: float, step: int, n: int) -> Any:
    """x**(power + n) times the n-th derivative of x**-power * (1 + r0 t + r0 r1 t**2 ...), for t = c / x**step."""
    total = np.zeros_like(t)
    for k in range(len(ratios), -1, -1):
        total += math.prod(-(power + step * k + j) for j in range(n))
        if k:
            total *= t
            total *= ratios[k - 1]
    return total


def voigt_tail(z: Any, sigma: Any, n: int) -> Any:
    """The n-th derivative by z of `wofz(z / sigma / sqrt(2)) / sigma / sqrt(2 pi)`."""
    z, sigma = np.asarray(z, complex), np.asarray(sigma, float)
    size = np.abs(z)
    far = (size > MARGIN * VOIGT_REACH * np.abs(sigma)) & (size < np.inf)
    result = np.zeros(far.shape, complex)
    if np.count_nonzero(far):
        z, sigma = (np.broadcast_to(x, far.shape)[far] for x in (z, sigma))
        tail = _voigt_series(z, sigma, n)
        if np.count_nonzero(low := z.imag * np.sign(sigma) < np.abs(sigma)):
            tail[low] += _voigt_bell(z[low], sigma[low], n)
        result[far] = tail
    return result[()]


def _voigt_series(z: Any, sigma: Any, n: int) -> Any:
    u = 1 / z
    t = np.square(sigma * u)
    total = _series(range(1, 10, 2), t, 1, 2, n)
    if np.count_nonzero(slow := np.abs(t) > 2e-4):
        total[slow] = _series(range(1, 50, 2), t[slow], 1, 2, n)
    for _ in range(n + 1):
        total *= u
    return 1j / np.pi * total


def _voigt_bell(z: Any, sigma: Any, n: int) -> Any:
    """The Gaussian that the series lacks: once along the real axis, and twice below it."""
    result, x, y = np.zeros_like(z), z.real / sigma, z.imag / sigma
    seen = (y - x) * (y + x) > 2 * np.log(np.abs(y) + 1e-300) - 115  # beside the series' real part, y / x**2
    u, sigma = x[seen] + 1j * y[seen], sigma[seen]
    before, now = 0, np.where(u.imag > -1, 1, 2) * np.exp(-0.5 * u * u) / (math.sqrt(2 * math.pi) * sigma)
    for k in range(n):
        before, now = now, -(u * now + k * before / sigma) / sigma
    result[seen] = now
    return result


@functools.cache
def _mills_ratios() -> list[float]:
    """With t = -x, the slope of `log_ndtr` is t + g, where g = 1/t - 2/t**3 + 10/t**5 ... solves g' = g (t + g) - 1."""
    a = [1]
    for k in range(22):
        a.append(-(2 * k + 1) * a[k] - sum(a[j] * a[k - j] for j in range(k + 1)))
    return [after / before for before, after in zip(a, a[1:])]


def log_ndtr_tail(x: Any, n: int) -> Any:
    """The n-th derivative of `log_ndtr` on the far left, for n of 2 or more."""
    x = np.asarray(x)
    result, far = np.zeros(x.shape, np.result_type(x, 1.0)), x.real < -MARGIN * NORMAL_REACH
    if far.any():
        u = 1 / x[far]
        result[far] = -(n == 2) - u**n * _series(_mills_ratios(), u * u, 1, 2, n - 1)
    return result[()]


def hankel_tail(v: Any, x: Any, sign: int, n: int, m: int) -> Any:
    """Of `kve(v, x)` if the sign is 1, and of `pi * ive(v, x)` for x > 0 if it is -1: n derivatives by x, m by v."""
    x = np.asarray(x, np.result_type(x, np.float64))
    far = (np.abs(x) > MARGIN * bessel_reach(v)) & np.isfinite(x)
    result = np.zeros(far.shape, x.dtype)
    if far.any():
        x, v = np.broadcast_to(x, far.shape)[far], np.broadcast_to(v, far.shape)[far] if np.ndim(v) else v
        u, terms = 1 / x, 24 if np.max(np.abs(v)) > 3 else 11
        totals: list[Any] = [0.0] * (m + 3)  # Horner's rule, on the derivatives by v. The last two stay 0.
        for k in range(terms, -1, -1):
            step, factor = sign / (2 * k + 2) * u, 1.0 * v * v - (k + 0.5) ** 2
            for j in range(m, -1, -1):
                lower = 2.0 * j * v * totals[j - 1] + j * (j - 1) * totals[j - 2] if j else 0
                totals[j] = step * (factor * totals[j] + lower)
            totals[0] += math.prod(-(0.5 + k + j) for j in range(n))
        result[far] = math.sqrt(math.pi / 2) / np.sqrt(x) * totals[m] * u**n
    return result[()]
