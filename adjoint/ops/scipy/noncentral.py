"""The tails of the noncentral t, F and chi-squared distributions, which give the power of a test, and the skew normal.

Each has SciPy's value, and the derivative of a mixture of simpler tails. The mixture is of the smaller tail, since
its terms would cancel in the derivative of the larger.
"""

from typing import Any

import numpy as np
from scipy import special, stats

from adjoint.errors import refuse
from adjoint.ops.registry import composite, constant
from adjoint.ops.scipy.gamma import gamma_density
from adjoint.ops.scipy.precision import fixed, helper, own_value, written_as
from adjoint.runtime.special import frozen

MOST_TERMS = 100_000


def counted(needed: Any) -> Any:
    count = np.max(needed, initial=2)
    if not count <= MOST_TERMS:
        cause = (
            "a noncentral distribution is given a number that is invalid, infinite or too large for its rule"
        )
        refuse(cause, "leave that entry out, or use the normal approximation.")
    return np.arange(int(count) + 1)


def poisson_counts(mean: Any, shape: Any, x: Any) -> Any:
    """Far in the upper tail, the largest term is at sqrt(mean * x), until the tail underflows."""
    with np.errstate(all="ignore"):
        peak = np.maximum(mean, np.sqrt(mean * np.clip(x, 0, 4 * (mean + shape) + 4000)))
        return counted(peak + 12 * np.sqrt(peak) + 30)


def log_variances(df: Any, nc: Any, t: Any) -> Any:
    """An even grid for the logarithm of the sample variance, on which the trapezoid rule has converged."""
    with np.errstate(all="ignore"):
        low = -80 / df - 13 / np.sqrt(df) - 2 * np.log1p((t * t + np.abs(t * nc)) / df)
        high = 2 * np.log1p((10 + np.abs(nc)) / np.sqrt(df))
        steps = counted((high - low) * np.sqrt(16 + 2 * (df + nc * nc)))
        return low + (high - low) * steps / steps[-1]


constant(poisson_counts, log_variances, tie=None)


def columns(*args: Any) -> Any:
    """With a last axis for the terms."""
    return [np.asarray(x, np.float64)[..., None] for x in args]


# Each of these differs from the distribution function by a constant.


def chi_squared(x: Any, df: Any, nc: Any) -> Any:
    x, df, nc = columns(x, df, nc)
    counts, is_upper = poisson_counts(nc / 2, df / 2, x / 2), frozen(x) > frozen(df + nc)
    shape = df / 2 + counts
    tails = np.where(is_upper, -special.gammaincc(shape, x / 2), special.gammainc(shape, x / 2))
    return np.sum(stats.poisson.pmf(counts, nc / 2) * tails, -1)


def variance_ratio(x: Any, dfn: Any, dfd: Any, nc: Any) -> Any:
    x, dfn, dfd, nc = columns(x, dfn, dfd, nc)
    counts, is_upper = poisson_counts(nc / 2, dfn / 2, dfn * x / 2), frozen(dfn * x) > frozen(dfn + nc)
    a, b = dfn / 2 + counts, dfd / 2
    share = np.where(is_upper, dfd, dfn * x) / (dfd + dfn * x)
    tails = special.betainc(np.where(is_upper, b, a), np.where(is_upper, a, b), share)
    return np.sum(stats.poisson.pmf(counts, nc / 2) * np.where(is_upper, -tails, tails), -1)


def student(x: Any, df: Any, nc: Any) -> Any:
    x, df, nc = columns(x, df, nc)
    u, sign = log_variances(df, nc, x), np.where(frozen(x) > frozen(nc), -1.0, 1.0)
    weights = special.softmax(df / 2 * (u - np.expm1(u)), axis=-1)
    return np.sum(weights * sign * special.ndtr(sign * (x * np.exp(u / 2) - nc)), -1)


def tail_of(method: Any, formula: Any, sign: int) -> None:
    """SciPy's own code checks the arguments, shifts and scales them, and calls this method."""

    @composite(method)
    def tail(self: Any, *args: Any) -> Any:
        return own_value(method(self, *[fixed(x) for x in args]), sign * formula(*args))


written_as(special.chndtr, chi_squared)
written_as(special.ncfdtr, lambda dfn, dfd, nc, x: variance_ratio(x, dfn, dfd, nc))
written_as(special.nctdtr, lambda df, nc, x: student(x, df, nc))
for distribution, mixture in [(stats.ncx2, chi_squared), (stats.ncf, variance_ratio), (stats.nct, student)]:
    for name, sign in [("_cdf", 1), ("_sf", -1)]:
        if name in vars(type(distribution)):
            tail_of(vars(type(distribution))[name], mixture, sign)


def chi_squared_density(x: Any, df: Any, nc: Any) -> Any:
    x, df, nc = columns(x, df, nc)
    counts = poisson_counts(nc / 2, df / 2, x / 2)
    return np.sum(stats.poisson.pmf(counts, nc / 2) * gamma_density(df / 2 + counts, x / 2), -1) / 2


tail_of(vars(type(stats.ncx2))["_pdf"], chi_squared_density, 1)

# The skew normal distribution. Its `sf` is the mirror image of its `cdf`.


def skew_cdf(x: Any, a: Any) -> Any:
    return stats.skewnorm.cdf(x, a)


def skew_ppf(q: Any, a: Any) -> Any:
    return stats.skewnorm.ppf(q, a)


def skew_density(x: Any, a: Any) -> Any:
    return np.sqrt(2 / np.pi) * np.exp(-x * x / 2) * special.ndtr(a * x)


def skew_by_shape(x: Any, a: Any) -> Any:
    return -np.exp(-x * x * (1 + a * a) / 2) / (np.pi * (1 + a * a))


helper(skew_cdf, lambda ans, x, a: skew_density(x, a), lambda ans, x, a: skew_by_shape(x, a))
helper(
    skew_ppf,
    lambda ans, q, a: 1 / skew_density(ans, a),
    lambda ans, q, a: -skew_by_shape(ans, a) / skew_density(ans, a),
)
for name, formula in [("_cdf", skew_cdf), ("_ppf", skew_ppf), ("_isf", lambda q, a: -skew_ppf(q, -a))]:
    tail_of(vars(type(stats.skewnorm))[name], formula, 1)

# Newer releases compile Cauchy's quantiles.
tail_of(vars(type(stats.cauchy))["_ppf"], lambda q: 1 / np.tan(np.pi * q), -1)
tail_of(vars(type(stats.cauchy))["_isf"], lambda q: 1 / np.tan(np.pi * q), 1)
