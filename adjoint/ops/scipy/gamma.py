"""scipy.special: the gamma and beta functions, and the densities that are written with them."""

import math
from typing import Any

import numpy as np
from scipy import special

from adjoint.ops.registry import constant, elementwise, smooth
from adjoint.ops.scipy.precision import in_double
from adjoint.ops.scipy.special import real_only
from adjoint.ops.traits import Trait
from adjoint.runtime.products import times
from adjoint.runtime.quadrature import bell

LOG_ROOT_2PI = 0.5 * math.log(2 * math.pi)


def rgamma_slope(ans: Any, x: Any) -> Any:
    """By reflection on the left, where the function passes smoothly through the poles of gamma."""
    left = np.real(x) < 0.5
    y = np.where(left, 1 - x, x)
    psi = special.digamma(y)
    reflected = special.gamma(np.where(left, y, 1)) * (np.cos(np.pi * x) - psi * np.sin(np.pi * x) / np.pi)
    return np.where(left, reflected, -times(ans, psi))


smooth(special.gamma, lambda ans, x: ans * special.digamma(x))
smooth([special.gammaln, special.loggamma], lambda ans, x: special.digamma(x))
smooth(special.rgamma, rgamma_slope)
smooth(special.digamma, lambda ans, x: special.zeta(2, real_only(x, "digamma")))
smooth(special.polygamma, None, lambda ans, n, x: special.polygamma(n + 1, x))
smooth(special.zeta, None, lambda ans, x, q=None: -x * special.zeta(x + 1, q))
constant(special.gammasgn, tie=None, traits=Trait.STATIC_TYPE | Trait.DENSE)
smooth(
    special.multigammaln,
    lambda ans, a, d: np.sum(special.digamma(np.expand_dims(a, -1) - 0.5 * np.arange(d)), -1),
)

# Ratios of gamma functions


def psi(x: Any, n: int) -> Any:
    return (-1) ** (n + 1) * math.factorial(n) * special.zeta(n + 1, x) if n else special.digamma(x)


def psi_change(a: Any, b: Any, n: int) -> Any:
    """`psi(a + b, n) - psi(a, n)`. Where that would cancel, it is integrated by Gauss's rule of two points."""
    change = psi(a + b, n) - psi(a, n)
    if np.count_nonzero(1024.0 * abs(b) < abs(a)):
        to_pole, change = np.where(a > 0, a, np.abs(a - np.rint(a))), np.asarray(change)
        short = (1024.0 * abs(b) < to_pole) & (b != 0)
        a, b = (np.broadcast_to(x, change.shape)[short] for x in (a, b))
        middle, offset = a + b / 2, b / math.sqrt(12)
        change[short] = b / 2 * (psi(middle - offset, n + 1) + psi(middle + offset, n + 1))
    return change[()]


def log_rising(a: Any, k: Any) -> Any:
    """The logarithm of a (a + 1) ... (a + k - 1)."""
    return special.gammaln(a + k) - special.gammaln(a)


elementwise(psi, lambda ans, x, n: psi(x, n + 1), tie=None, traits=Trait.STATIC | Trait.FRESH)
elementwise(
    psi_change,
    lambda ans, a, b, n: psi_change(a, b, n + 1),
    lambda ans, a, b, n: psi(a + b, n + 1),
    tie=None,
    traits=Trait.STATIC | Trait.FRESH,
)
elementwise(
    log_rising,
    lambda ans, a, k: psi_change(a, k, 0),
    inline=True,
    tie=None,
    traits=Trait.STATIC | Trait.FRESH,
)
in_double(special.betaln, lambda ans, a, b: -psi_change(a, b, 0), lambda ans, a, b: -psi_change(b, a, 0))
in_double(
    special.beta, lambda ans, a, b: -ans * psi_change(a, b, 0), lambda ans, a, b: -ans * psi_change(b, a, 0)
)

# Densities, which are the slopes of the incomplete functions


def gamma_score(a: Any, x: Any, d: Any, n: int) -> Any:
    """At `x * exp(d)`, the n-th derivative of the density by a, over the density. Its factor a is kept apart."""

    def cumulant(k: int) -> Any:
        return np.log(x) - psi(a + 1, 0) + d if k == 1 else -psi(a + 1, k - 1)

    return bell(cumulant, n) + n / a * bell(cumulant, n - 1)


def gamma_density_by_shape(a: Any, x: Any, n: int) -> Any:
    if not n:
        return gamma_density(a, x)
    with np.errstate(all="ignore"):
        a, density = np.asarray(a, float), gamma_density(a, x)
        slope = np.where(density == 0, 0, density * gamma_score(a, x, 0, n))
        if np.count_nonzero(low := a <= 0):  # at a pole of gamma the density is 0, but not its slope
            above, x_low = np.where(low, a + 1, 1), np.where(low, x, 1)
            lifted = a * gamma_density_by_shape(above, x_low, n) + n * gamma_density_by_shape(
                above, x_low, n - 1
            )
            slope = np.where(low, lifted / x, slope)
    return slope[()]


def gamma_density(a: Any, x: Any) -> Any:
    """`x**(a - 1) * exp(-x) / gamma(a)`, for any real a."""
    p = a - 1.0
    log = special.xlogy(p, x) - x - special.gammaln(a)
    if np.count_nonzero(large := p > 500):  # those three terms cancel, so take Stirling's series out of them
        with np.errstate(all="ignore"):
            u = (x - p) / p
            log_ratio = np.where(np.abs(u) < 0.5, np.log1p(u), np.log(x / p))
            stirling = LOG_ROOT_2PI + 0.5 * np.log(p) + (1 - 1 / (30 * p * p)) / (12 * p)
            log = np.where(large, p * (log_ratio - u) - stirling, log)
    density = np.where((x == np.inf) | (a == 0), 0, np.exp(log))
    if np.count_nonzero(a < 0):
        density = np.where((a < 0) & (a == np.rint(a)), 0, special.gammasgn(np.where(a < 0, a, 1)) * density)
    return density[()]


def beta_density(a: Any, b: Any, x: Any) -> Any:
    n = a + b
    return n / gamma_density(n, n) * gamma_density(a, n * x) * gamma_density(b, n * (1 - x))


elementwise(
    gamma_density,
    lambda ans, a, x: gamma_density_by_shape(a, x, 1),
    lambda ans, a, x: gamma_density(a - 1, x) - ans,
    tie=None,
    traits=Trait.STATIC | Trait.FRESH,
)
elementwise(
    gamma_density_by_shape,
    lambda ans, a, x, n: gamma_density_by_shape(a, x, n + 1),
    lambda ans, a, x, n: gamma_density_by_shape(a - 1, x, n) - ans,
    tie=None,
    traits=Trait.STATIC | Trait.FRESH,
)

# Student's density tends to the normal one, so its slope in `df` is what is left of terms that nearly cancel.


PEAK = (-1 / 4, 1 / 24, -1 / 20, 17 / 112, -31 / 36)
"""The series of the log density at 0, in odd powers of 1 / df."""


def student_log_peak(df: Any, n: int) -> Any:
    """The n-th derivative of the log density at 0."""
    u = 1 / df
    series = sum(c * math.perm(2 * k + n, n) * u ** (2 * k + 1) for k, c in enumerate(PEAK)) * (-u) ** n
    if n == 0:
        return np.where(df > 40, series - LOG_ROOT_2PI, -special.betaln(0.5, 0.5 * df) - 0.5 * np.log(df))[()]
    closed = psi_change(0.5 * df, 0.5, n - 1) / 2**n + 0.5 * math.factorial(n - 1) * (-u) ** n
    return np.where(df > 40, series, closed)[()]


def student_log_fall(n: Any, x: Any) -> Any:
    finite = np.where(n == np.inf, 2.0**500, n)  # so large that the density is the normal one
    return 0.5 * (finite + 1) * np.log1p(x * x / finite)


def log1p_excess(u: Any) -> Any:
    """`log1p(u) - u / (1 + u)`, for u >= 0."""
    w = u / (1 + u)
    excess = np.asarray(np.log1p(u) - w)
    w = np.asarray(w)[small := u < 1e-3]
    excess[small] = w * w * (1 / 2 + w * (1 / 3 + w * (1 / 4 + w * (1 / 5 + w / 6))))
    return excess[()]


def student_log_density(df: Any, x: Any) -> Any:
    return student_log_peak(df, 0) - student_log_fall(df, x)


elementwise(
    student_log_peak,
    lambda ans, df, n: student_log_peak(df, n + 1),
    tie=None,
    traits=Trait.STATIC | Trait.FRESH,
)
elementwise(log1p_excess, lambda ans, u: u / (1 + u) / (1 + u), tie=None, traits=Trait.STATIC | Trait.FRESH)
elementwise(
    student_log_fall,
    lambda ans, n, x: 0.5 * (log1p_excess(x * x / n) - x * x / (n + x * x) / n),
    lambda ans, n, x: x / (1 + (x * x - 1) / (n + 1)),
    inline=True,
    tie=None,
    traits=Trait.STATIC | Trait.FRESH,
)
