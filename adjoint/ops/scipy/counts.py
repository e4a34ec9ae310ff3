"""scipy.stats: the common distributions on the integers. A count has no derivative, and `floor` says so."""

from typing import Any

import numpy as np
from scipy import special, stats

from adjoint.ops.registry import composite
from adjoint.ops.scipy.gamma import beta_density, log_rising
from adjoint.ops.scipy.stats import as_logarithm, from_zero, log, nowhere, positive, shifted
from adjoint.runtime.special import frozen


def counted(k: Any, loc: Any, most: Any) -> Any:
    """The count, with 0 in place of an impossible one, and where that was."""
    given = np.asarray(shifted(k, loc), np.float64)
    whole = np.floor(given)
    impossible = (given < 0) | (given > most) | (whole < given)
    return np.where(impossible, 0, whole), impossible


def between(parameter: Any, most: Any) -> Any:
    """A parameter that must lie in [0, most], with NaN where it does not."""
    value = np.asarray(parameter, np.float64)
    held = frozen(value)  # an end of the range has no other side, so it is no tie
    return np.where((held >= 0) & (held <= most), value, np.nan)


@composite(stats.poisson.logpmf)
def poisson_logpmf(k: Any, mu: Any, loc: Any = 0) -> Any:
    count, impossible = counted(k, loc, np.inf)
    mu = between(mu, np.inf)
    return nowhere(impossible, special.xlogy(count, mu) - special.gammaln(count + 1) - mu)


@composite(stats.poisson.cdf)
def poisson_cdf(k: Any, mu: Any, loc: Any = 0) -> Any:
    count = np.floor(shifted(k, loc))
    return special.gammaincc(from_zero(count) + 1, between(mu, np.inf)) * (count >= 0)


@composite(stats.poisson.sf)
def poisson_sf(k: Any, mu: Any, loc: Any = 0) -> Any:
    count = np.floor(shifted(k, loc))
    return special.gammainc(from_zero(count) + 1, between(mu, np.inf)) * (count >= 0) + (count < 0)


def whole_trials(n: Any) -> Any:
    return between(np.where(np.floor(n) == n, np.floor(n), np.nan), np.inf)


@composite(stats.binom.logpmf)
def binom_logpmf(k: Any, n: Any, p: Any, loc: Any = 0) -> Any:
    trials = whole_trials(n)
    count, impossible = counted(k, loc, trials)
    p = between(p, 1)
    ways = -np.log1p(trials) - special.betaln(count + 1, trials - count + 1)
    return nowhere(impossible, ways + special.xlogy(count, p) + special.xlog1py(trials - count, -p))


@composite(stats.nbinom.logpmf)
def nbinom_logpmf(k: Any, n: Any, p: Any, loc: Any = 0) -> Any:
    count, impossible = counted(k, loc, np.inf)
    n, p = positive(n), positive(between(p, 1))
    ways = log_rising(n, count) - special.gammaln(count + 1)
    return nowhere(impossible, ways + n * np.log(p) + special.xlog1py(count, -p))


@composite(stats.bernoulli.logpmf)
def bernoulli_logpmf(k: Any, p: Any, loc: Any = 0) -> Any:
    return log(bernoulli_pmf(k, p, loc))


# A probability near 0 has derivatives that the exponential of a logarithm would lose, so a rare event gets a power.
RARE = 0.0123


@composite(stats.bernoulli.pmf)
def bernoulli_pmf(k: Any, p: Any, loc: Any = 0) -> Any:
    count, impossible = counted(k, loc, 1)
    p = between(p, 1)
    return (count * p + (1 - count) * (1 - p)) * ~impossible


@composite(stats.poisson.pmf)
def poisson_pmf(k: Any, mu: Any, loc: Any = 0) -> Any:
    count, impossible = counted(k, loc, np.inf)
    mu = between(mu, np.inf)
    few = np.where(mu < RARE, count, 0)
    rest = special.xlogy(count - few, mu) - special.gammaln(count + 1) - mu
    return mu**few * np.exp(nowhere(impossible, rest))


@composite(stats.binom.pmf)
def binom_pmf(k: Any, n: Any, p: Any, loc: Any = 0) -> Any:
    trials = whole_trials(n)
    count, impossible = counted(k, loc, trials)
    return beta_density(count + 1, trials - count + 1, between(p, 1)) / (trials + 1) * ~impossible


@composite(stats.nbinom.pmf)
def nbinom_pmf(k: Any, n: Any, p: Any, loc: Any = 0) -> Any:
    count, impossible = counted(k, loc, np.inf)
    n, p = positive(n), positive(between(p, 1))
    scale = frozen(n) + 1  # keeps the power from underflowing
    few = np.where(scale * (1 - p) < RARE, count, 0)
    stirling = (n - 0.5) * np.log1p(count / n) + count * (np.log(n + count) - 1 - 1 / (12 * n * (n + count)))
    ways = np.where(n > 12345, stirling, log_rising(n, count)) - special.gammaln(count + 1)
    rest = ways - few * np.log(scale) + n * np.log(p) + special.xlog1py(count - few, -p)
    return (scale * (1 - p)) ** few * np.exp(nowhere(impossible, rest))


def tails(name: str, is_lower: bool, of_beta: Any, of_mirrored: Any) -> None:
    def bounded(count: Any, is_past: Any, tail: Any) -> Any:
        return tail * ~((count < 0) | is_past) + (is_past if is_lower else count < 0)

    @composite(getattr(stats.binom, name))
    def binom(k: Any, n: Any, p: Any, loc: Any = 0) -> Any:
        count, trials = np.floor(shifted(k, loc)), whole_trials(n)
        least = np.clip(count, 0, np.maximum(trials - 1, 0))
        return bounded(
            count, count >= trials, of_mirrored(least + 1, np.maximum(trials - least, 1), between(p, 1))
        )

    @composite(getattr(stats.nbinom, name))
    def nbinom(k: Any, n: Any, p: Any, loc: Any = 0) -> Any:
        count = np.floor(shifted(k, loc))
        least = np.where(count == np.inf, 0, from_zero(count))
        return bounded(count, count == np.inf, of_beta(positive(n), least + 1, positive(between(p, 1))))


tails("cdf", True, special.betainc, special.betaincc)
tails("sf", False, special.betaincc, special.betainc)
for distribution in (stats.poisson, stats.binom, stats.nbinom):
    as_logarithm(distribution.logcdf, distribution.cdf)
    as_logarithm(distribution.logsf, distribution.sf)
