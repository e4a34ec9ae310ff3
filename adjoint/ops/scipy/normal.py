"""scipy.special: the error function, the normal distribution and their relatives."""

import math
from typing import Any

import numpy as np
from scipy import special

from adjoint.ops.numpy.transcendental import gaussian
from adjoint.ops.registry import elementwise, smooth
from adjoint.ops.scipy.precision import in_double
from adjoint.ops.traits import Trait
from adjoint.runtime.asymptotics import NORMAL_REACH, VOIGT_REACH, log_ndtr_tail, voigt_tail
from adjoint.runtime.products import times

ROOT_PI, ROOT_2, ROOT_2PI = math.sqrt(math.pi), math.sqrt(2), math.sqrt(2 * math.pi)

smooth(special.erf, lambda ans, x: 2 / ROOT_PI * gaussian(x))
smooth(special.erfc, lambda ans, x: -2 / ROOT_PI * gaussian(x))
smooth(special.erfi, lambda ans, x: 2 / ROOT_PI * np.exp(x * x))
smooth(special.erfinv, lambda ans, x: ROOT_PI / 2 * np.exp(ans * ans))
smooth(special.erfcinv, lambda ans, x: -ROOT_PI / 2 * np.exp(ans * ans))
# The mask marks the zero at infinity as exact, so that it survives a product with an infinite partial.
smooth(special.ndtr, lambda ans, x: np.exp(-0.5 * x * x) / ROOT_2PI * (abs(x) != np.inf))
smooth(special.ndtri, lambda ans, x: ROOT_2PI * np.exp(0.5 * ans * ans))


def log_ndtr_slope(x: Any) -> Any:
    """The density over the distribution function, in a form in which neither underflows in the left tail."""
    return 2 / ROOT_2PI / special.erfcx(-x / ROOT_2)


def log_ndtr_curvature(ans: Any, x: Any) -> Any:
    return np.where(np.real(x) < -NORMAL_REACH, log_ndtr_tail(x, 2), -times(ans, x + ans))


smooth(special.log_ndtr, lambda ans, x: log_ndtr_slope(x))
elementwise(log_ndtr_slope, log_ndtr_curvature, inline=True, tie=None, traits=Trait.STATIC | Trait.FRESH)
smooth(log_ndtr_tail, lambda ans, x, n: log_ndtr_tail(x, n + 1))

# The scaled error functions fall off as 1/x, and far out the two terms of their slopes are nearly equal.

REACH = VOIGT_REACH / ROOT_2


def wofz_tail(z: Any, n: int) -> Any:
    return ROOT_PI * voigt_tail(z, 1 / ROOT_2, n)


def erfcx_tail(x: Any, n: int) -> Any:
    tail = 1j**n * wofz_tail(1j * x, n)
    return tail if np.iscomplexobj(x) else np.real(tail)


def dawsn_tail(x: Any, n: int) -> Any:
    if not np.iscomplexobj(x):
        return 0.5 * ROOT_PI * np.imag(wofz_tail(x, n))
    return -0.5j * ROOT_PI * (wofz_tail(x, n) - (-2 * x if n == 1 else 4 * x * x - 2) * np.exp(-x * x))


def mended(slope: Any, x: Any, tail: Any) -> Any:
    """A first derivative loses fewer digits than a second, so it takes the series only much further out."""
    if np.count_nonzero(far := abs(x) > 10 * REACH):
        slope, far = np.asarray(slope), np.broadcast_to(far, np.shape(slope))
        slope[far] = tail(np.broadcast_to(x, far.shape)[far], 1)
    return slope[()]


def erfcx_slope(y: Any, x: Any) -> Any:
    return mended(2 * x * y - 2 / ROOT_PI, x, erfcx_tail)


def dawsn_slope(y: Any, x: Any) -> Any:
    return mended(1 - 2 * x * y, x, dawsn_tail)


def wofz_slope(y: Any, z: Any) -> Any:
    return mended(2j / ROOT_PI - 2 * z * y, z, wofz_tail)


def register_scaled(function: Any, slope: Any, factor: int, tail: Any) -> None:
    """The slope is `factor * x * y` and a constant. It is given y only to save computing it again."""
    in_double(function, lambda ans, x: slope(ans, x))
    elementwise(
        slope,
        lambda ans, y, x: 0,
        lambda ans, y, x: np.where(abs(x) > REACH, tail(x, 2), factor * (y + x * ans)),
        tie=None,
        traits=Trait.STATIC | Trait.FRESH,
    )


register_scaled(special.erfcx, erfcx_slope, 2, erfcx_tail)
register_scaled(special.dawsn, dawsn_slope, -2, dawsn_tail)
register_scaled(special.wofz, wofz_slope, -2, wofz_tail)


def voigt_derivative(z: Any, sigma: Any, n: int) -> Any:
    """The profile is the real part of an analytic function of `z = x + 1j * gamma`. This is its n-th derivative."""
    result, near = np.asarray(voigt_tail(z, sigma, n)), abs(z) <= VOIGT_REACH * abs(sigma)
    z, sigma = (np.broadcast_to(x, result.shape)[near] for x in (z, sigma))
    u = z / sigma
    before = special.wofz(u / ROOT_2) / ROOT_2PI
    now = 1j / np.pi - u * before
    for k in range(1, n):
        before, now = now, -u * now - k * before
    result[near] = now / sigma ** (n + 1)
    return result[()]


smooth(voigt_tail, lambda ans, z, sigma, n: voigt_tail(z, sigma, n + 1))
# Like any convolution with a Gaussian, the profile obeys the heat equation in sigma**2 / 2.
elementwise(
    voigt_derivative,
    lambda ans, z, sigma, n: voigt_derivative(z, sigma, n + 1),
    lambda ans, z, sigma, n: sigma * voigt_derivative(z, sigma, n + 2),
    tie=None,
    traits=Trait.STATIC | Trait.FRESH,
)
in_double(
    special.voigt_profile,
    lambda ans, x, sigma, gamma: np.real(voigt_derivative(x + 1j * gamma, sigma, 1)),
    lambda ans, x, sigma, gamma: sigma * np.real(voigt_derivative(x + 1j * gamma, sigma, 2)),
    lambda ans, x, sigma, gamma: -np.imag(voigt_derivative(x + 1j * gamma, sigma, 1)),
)
