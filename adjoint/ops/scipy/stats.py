"""scipy.stats: the common continuous distributions of one variable.

As in SciPy, results are float64, an invalid parameter gives NaN, and nothing warns.
"""

import math
from typing import Any

import numpy as np
from scipy import special, stats

from adjoint.ops.registry import composite, elementwise, is_literal
from adjoint.ops.scipy.gamma import student_log_density
from adjoint.ops.scipy.precision import fixed, own_value
from adjoint.ops.traits import Trait
from adjoint.runtime.special import frozen, log1p_square

LOG_2PI = math.log(2 * math.pi)


def positive(parameter: Any) -> Any:
    """A parameter that must be positive, with NaN where it is not."""
    if is_literal(parameter) and np.ndim(parameter) == 0 and parameter > 0:
        return np.float64(parameter)
    value = np.asarray(parameter, np.float64)
    return np.where(value > 0, value, np.nan)


def shifted(x: Any, loc: Any) -> Any:
    if is_literal(loc) and np.ndim(loc) == 0:
        return np.asarray(x, np.float64) - float(loc)
    return np.asarray(x, np.float64) - np.asarray(loc, np.float64)  # narrow integers would wrap around


def standard(x: Any, loc: Any, scale: Any) -> Any:
    return shifted(x, loc) / positive(scale)


def edge(x: Any, loc: Any, scale: Any) -> Any:
    """`standard`, for the edge of a bin. One at infinity does not move with the scale."""
    z = standard(x, loc, scale)
    return np.where(np.isinf(z), frozen(z), z)


def unscaled(log_density: Any, scale: Any) -> Any:
    """The log density of x, from that of `standard(x, loc, scale)`."""
    return log_density - np.log(positive(scale))


def log(x: Any) -> Any:
    """The logarithm, without a warning at 0."""
    return special.xlogy(1.0, x)


def inside(z: Any, outside: Any) -> Any:
    """A harmless point in place of each that is outside the support."""
    return np.where(outside, 0.5, z)


def nowhere(outside: Any, log_density: Any) -> Any:
    """-inf outside the support, unless an invalid parameter has made it NaN."""
    return np.where(outside & ~np.isnan(log_density), -np.inf, log_density)[()]


def density(log_density: Any) -> Any:
    return np.exp(log_density)


# The mask marks a zero as exact, since the slopes of its logarithm need not be finite.
elementwise(
    density,
    lambda ans, log_density: ans * (ans != 0),
    inline=True,
    tie=None,
    traits=Trait.STATIC | Trait.FRESH,
)


def as_exponential(function: Any, logarithm: Any) -> None:
    @composite(function)
    def exponential(*args: Any, **kwargs: Any) -> Any:
        return density(logarithm(*args, **kwargs))


# On the whole line


@composite(stats.norm.logpdf)
def norm_logpdf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    z = standard(x, loc, scale)
    return unscaled(-0.5 * (z * z + LOG_2PI), scale)


@composite(stats.norm.cdf)
def norm_cdf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return special.ndtr(standard(x, loc, scale))


@composite(stats.norm.sf)
def norm_sf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return special.ndtr(-standard(x, loc, scale))


@composite(stats.norm.logcdf)
def norm_logcdf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return special.log_ndtr(edge(x, loc, scale))


@composite(stats.norm.logsf)
def norm_logsf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return special.log_ndtr(-edge(x, loc, scale))


@composite(stats.t.logpdf)
def t_logpdf(x: Any, df: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return unscaled(student_log_density(positive(df), standard(x, loc, scale)), scale)


@composite(stats.t.cdf)
def t_cdf(x: Any, df: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return special.stdtr(positive(df), standard(x, loc, scale))


@composite(stats.t.sf)
def t_sf(x: Any, df: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return special.stdtr(positive(df), -standard(x, loc, scale))


def student_log_cdf(df: Any, z: Any) -> Any:
    is_upper = frozen(z) > 0  # both forms are the same function, so 0 is no tie
    tail = special.stdtr(df, np.where(is_upper, -z, z))
    return np.where(is_upper, np.log1p(-tail), log(tail))[()]


@composite(stats.t.logcdf)
def t_logcdf(x: Any, df: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return student_log_cdf(positive(df), standard(x, loc, scale))


@composite(stats.t.logsf)
def t_logsf(x: Any, df: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return student_log_cdf(positive(df), -standard(x, loc, scale))


@composite(stats.laplace.logpdf)
def laplace_logpdf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return unscaled(-np.abs(standard(x, loc, scale)) - math.log(2), scale)


@composite(stats.laplace.cdf)
def laplace_cdf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    z = standard(x, loc, scale)
    tail = 0.5 * np.exp(np.where(z > 0, -z, z))  # abs would lose the slope at 0
    return np.where(z > 0, 1 - tail, tail)[()]


def logistic_log_density(z: Any) -> Any:
    return special.log_expit(z) + special.log_expit(-z)


elementwise(
    logistic_log_density,
    lambda ans, z: -np.tanh(0.5 * z),
    inline=True,
    tie=None,
    traits=Trait.STATIC | Trait.FRESH,
)  # the two slopes cancel at 0


@composite(stats.logistic.logpdf)
def logistic_logpdf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    z = standard(x, loc, scale)
    return unscaled(logistic_log_density(z), scale)


@composite(stats.logistic.cdf)
def logistic_cdf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return special.expit(edge(x, loc, scale))


@composite(stats.cauchy.logpdf)
def cauchy_logpdf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    z = standard(x, loc, scale)
    return unscaled(-log1p_square(z) - math.log(math.pi), scale)


# On a half-line or an interval


def from_zero(z: Any) -> Any:
    return np.where(z < 0, 0, z)


@composite(stats.gamma.logpdf)
def gamma_logpdf(x: Any, a: Any, loc: Any = 0, scale: Any = 1) -> Any:
    z, a = standard(x, loc, scale), positive(a)
    y = inside(z, z < 0)
    return nowhere(z < 0, unscaled(special.xlogy(a - 1, y) - y - special.gammaln(a), scale))


@composite(stats.gamma.cdf)
def gamma_cdf(x: Any, a: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return special.gammainc(positive(a), from_zero(standard(x, loc, scale)))


@composite(stats.gamma.sf)
def gamma_sf(x: Any, a: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return special.gammaincc(positive(a), from_zero(standard(x, loc, scale)))


@composite(stats.chi2.logpdf)
def chi2_logpdf(x: Any, df: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return gamma_logpdf(x, np.multiply(df, 0.5), loc, np.multiply(scale, 2))


@composite(stats.chi2.cdf)
def chi2_cdf(x: Any, df: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return gamma_cdf(x, np.multiply(df, 0.5), loc, np.multiply(scale, 2))


@composite(stats.chi2.sf)
def chi2_sf(x: Any, df: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return gamma_sf(x, np.multiply(df, 0.5), loc, np.multiply(scale, 2))


@composite(stats.expon.logpdf)
def expon_logpdf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    z = standard(x, loc, scale)
    return nowhere(z < 0, unscaled(-z, scale))


@composite(stats.expon.cdf)
def expon_cdf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return -np.expm1(-from_zero(standard(x, loc, scale)))


@composite(stats.expon.logsf)
def expon_logsf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return -from_zero(standard(x, loc, scale))


@composite(stats.lognorm.logpdf)
def lognorm_logpdf(x: Any, s: Any, loc: Any = 0, scale: Any = 1) -> Any:
    z = standard(x, loc, scale)
    y = np.log(inside(z, z <= 0))
    return nowhere(z <= 0, unscaled(norm_logpdf(y, 0, s) - y, scale))


@composite(stats.lognorm.cdf)
def lognorm_cdf(x: Any, s: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return norm_cdf(log(from_zero(standard(x, loc, scale))), 0, s)


@composite(stats.beta.logpdf)
def beta_logpdf(x: Any, a: Any, b: Any, loc: Any = 0, scale: Any = 1) -> Any:
    z, a, b = standard(x, loc, scale), positive(a), positive(b)
    outside = (z < 0) | (z > 1)
    y = inside(z, outside)
    return nowhere(
        outside, unscaled(special.xlogy(a - 1, y) + special.xlog1py(b - 1, -y) - special.betaln(a, b), scale)
    )


@composite(stats.beta.cdf)
def beta_cdf(x: Any, a: Any, b: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return special.betainc(positive(a), positive(b), uniform_cdf(x, loc, scale))


@composite(stats.beta.sf)
def beta_sf(x: Any, a: Any, b: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return special.betaincc(positive(a), positive(b), uniform_cdf(x, loc, scale))


@composite(stats.uniform.logpdf)
def uniform_logpdf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    z = standard(x, loc, scale)
    return nowhere((z < 0) | (z > 1), unscaled(np.where(np.isnan(z), np.nan, 0), scale))


@composite(stats.uniform.cdf)
def uniform_cdf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return np.clip(standard(x, loc, scale), 0, 1)


# Quantiles, and the logarithms of tails


def placed(z: Any, loc: Any, scale: Any) -> Any:
    return np.add(loc, positive(scale) * z)


def quantiles(name: str, sign: int, of_gamma: Any, of_beta: Any) -> None:
    @composite(getattr(stats.norm, name))
    def norm(q: Any, loc: Any = 0, scale: Any = 1) -> Any:
        return placed(sign * special.ndtri(np.asarray(q, np.float64)), loc, scale)

    @composite(getattr(stats.t, name))
    def t(q: Any, df: Any, loc: Any = 0, scale: Any = 1) -> Any:
        q = np.asarray(q, np.float64)
        is_end = (frozen(q) == 0) | (frozen(q) == 1)  # where `stdtrit` gives NaN, or the wrong sign
        return placed(
            sign * np.where(is_end, special.ndtri(frozen(q)), special.stdtrit(positive(df), q)), loc, scale
        )

    @composite(getattr(stats.gamma, name))
    def gamma(q: Any, a: Any, loc: Any = 0, scale: Any = 1) -> Any:
        return placed(of_gamma(positive(a), q), loc, scale)

    @composite(getattr(stats.chi2, name))
    def chi2(q: Any, df: Any, loc: Any = 0, scale: Any = 1) -> Any:
        return placed(2 * of_gamma(0.5 * positive(df), q), loc, scale)

    @composite(getattr(stats.beta, name))
    def beta(q: Any, a: Any, b: Any, loc: Any = 0, scale: Any = 1) -> Any:
        return placed(of_beta(positive(a), positive(b), q), loc, scale)


def as_logarithm(function: Any, tail: Any) -> None:
    """The slope of a tail is accurate even where its value rounds to 1."""

    @composite(function)
    def logarithm(*args: Any, **kwargs: Any) -> Any:
        own = function(*[fixed(x) for x in args], **{key: fixed(x) for key, x in kwargs.items()})
        return own_value(own, log(tail(*args, **kwargs)))


quantiles("ppf", 1, special.gammaincinv, special.betaincinv)
quantiles("isf", -1, special.gammainccinv, special.betainccinv)
for distribution in (stats.gamma, stats.chi2, stats.beta):
    as_logarithm(distribution.logcdf, distribution.cdf)
    as_logarithm(distribution.logsf, distribution.sf)

CONTINUOUS = [
    getattr(stats, name)
    for name in "norm t laplace logistic cauchy gamma chi2 expon lognorm beta uniform".split()
]
for distribution in CONTINUOUS:
    as_exponential(distribution.pdf, distribution.logpdf)
as_exponential(stats.expon.sf, expon_logsf)
