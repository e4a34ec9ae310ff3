"""The distributions of scipy.stats."""

import itertools
import operator

import mpmath as mp
from ops.references.elementary import log_add
from ops.references.scipy_special import (
    beta_isf,
    beta_p,
    beta_ppf,
    beta_q,
    expit,
    gamma_isf,
    gamma_p,
    gamma_ppf,
    gamma_q,
    log_beta,
    log_gamma,
    log_ndtr,
    ndtr,
    ndtri,
    student_p,
    student_ppf,
    xlogy,
)
from ops.references.table import FEW, LARGE, LINE, NEAR_ONE, SMALL, UNIT, numbers, reference, signed
from scipy import stats


def continuous(dist, log_density, cdf, zs, shapes=((),), logs=None):
    """The distribution's functions of its shapes, x and scale."""
    n = len(shapes[0])

    def log_pdf(*args):
        return log_density(*args[:n], args[n] / args[-1]) - mp.log(args[-1])

    def scaled(f):
        return f and (lambda *args: f(*args[:n], args[n] / args[-1]))

    below, above = (*cdf, None, None)[:2]
    exact = dict(logpdf=log_pdf, pdf=lambda *a: mp.exp(log_pdf(*a)), cdf=scaled(below), sf=scaled(above))
    exact |= {name: scaled(f) for name, f in (logs or {}).items()}
    scales = itertools.cycle([1.0, 2.0**-40, 1.0, 2.0**40])
    points = [(*shape, z * scale, scale) for shape in shapes for z, scale in zip(zs, scales)]
    for name, f in exact.items():
        if f:
            method, is_slow = getattr(dist, name), bool(n) and "pdf" not in name and dist is not stats.lognorm
            reference(
                method,
                f,
                points=points,
                call=CALLS[n](method),
                name=f"{dist.name}.{name}",
                stride=5 if is_slow else 1,
                thorough=is_slow and (dist, name) != (stats.gamma, "logsf"),
            )


def logarithms(below, above):
    def logarithm(tail, other):
        return lambda *args: mp.log(p) if (p := tail(*args)) < 0.5 else mp.log1p(-other(*args))

    return dict(logcdf=logarithm(below, above), logsf=logarithm(above, below))


def quantiles(dist, ppf, isf, *shapes):
    for name, f in dict(ppf=ppf, isf=isf).items():
        reference(
            getattr(dist, name),
            lambda *args, f=f: args[-1] * f(*args[:-1]),
            points=[(*shapes, q, 2.0) for q in (SMALL[3], 0.75)],
            call=CALLS[len(shapes)](getattr(dist, name)),
            name=f"{dist.name}.{name}",
            thorough=(dist, name) != (stats.norm, "ppf"),
        )


CALLS = [
    lambda f: lambda x, scale: f(x, scale=scale),
    lambda f: lambda a, x, scale: f(x, a, scale=scale),
    lambda f: lambda a, b, x, scale: f(x, a, b, scale=scale),
]
ZS = [0.0, *signed(numbers("1e-12 0.7 9 30 1e3 1e12 inf"))]
HALF = numbers("1e-30 1e-12 0.7 9 100 1e5 inf")


def mirrored(f):
    return lambda *args: f(*args[:-1], -args[-1])


def student_log_p(df, t):
    return mp.log(student_p(df, t)) if t < 0 else mp.log1p(-student_p(df, -t))


def student_log_density(df, t):
    return -log_beta(0.5, df / 2) - mp.log(df) / 2 - (df + 1) / 2 * mp.log1p(t * t / df)


def gamma_log_density(a, x):
    return xlogy(a - 1, x) - x - log_gamma(a)


def laplace_cdf(z):
    return mp.exp(z) / 2 if z < 0 else 1 - mp.exp(-z) / 2


def normal_log_density(z):
    return -(z * z + mp.log(2 * mp.pi)) / 2


continuous(
    stats.norm,
    normal_log_density,
    [ndtr, mirrored(ndtr)],
    ZS,
    logs=dict(logcdf=log_ndtr, logsf=mirrored(log_ndtr)),
)
reference(
    stats.norm.ppf,
    lambda q, loc, scale: loc + scale * ndtri(q),
    [SMALL[3], SMALL[5], NEAR_ONE[2]],
    [0.5],
    [2.0],
    name="norm.ppf",
)
continuous(
    stats.t,
    student_log_density,
    [student_p, mirrored(student_p)],
    ZS,
    [(0.5,), (30.0,)],
    dict(logcdf=student_log_p, logsf=mirrored(student_log_p)),
)
continuous(stats.t, student_log_density, [], ZS[:5], [(1e3,), (1e6,), (1e12,)])
continuous(stats.laplace, lambda z: -abs(z) - mp.ln2, [laplace_cdf], ZS[1:])
continuous(stats.logistic, lambda z: -2 * log_add(z / 2, -z / 2), [expit], ZS)
continuous(
    stats.cauchy, lambda z: -mp.log1p(z * z) - mp.log(mp.pi), [], [z for z in ZS if abs(z) != LARGE[-1]]
)
reference(
    stats.cauchy.logpdf,
    lambda z: -mp.log1p(z * z) - mp.log(mp.pi),
    LINE,
    call=lambda x: stats.cauchy.logpdf(x),
)
continuous(
    stats.gamma,
    gamma_log_density,
    [gamma_p, gamma_q],
    HALF,
    [(0.5,), (2.0,), (40.0,)],
    logarithms(gamma_p, gamma_q),
)
CHI2 = [lambda n, x: gamma_p(n / 2, x / 2), lambda n, x: gamma_q(n / 2, x / 2)]
continuous(
    stats.chi2,
    lambda n, x: gamma_log_density(n / 2, x / 2) - mp.ln2,
    CHI2,
    HALF,
    [(3.0,)],
    logarithms(*CHI2),
)
continuous(
    stats.expon,
    operator.neg,
    [lambda z: -mp.expm1(-z), lambda z: mp.exp(-z)],
    HALF,
    logs=dict(logsf=operator.neg),
)
continuous(
    stats.lognorm,
    lambda s, z: normal_log_density(mp.log(z) / s) - mp.log(s * z),
    [lambda s, z: ndtr(mp.log(z) / s)],
    HALF,
    [(0.25,), (5.0,)],
)
continuous(
    stats.beta,
    lambda a, b, z: xlogy(a - 1, z) + (b - 1) * mp.log1p(-z) - log_beta(a, b),
    [beta_p, beta_q],
    UNIT[2:-2:3],
    [(0.5, 0.5), (2.0, 30.0)],
    logarithms(beta_p, beta_q),
)
continuous(
    stats.beta,
    lambda a, b, z: xlogy(a - 1, z) + (b - 1) * mp.log1p(-z) - log_beta(a, b),
    [],
    [2.0**-40],
    [(2.0, 2.0**40)],
)
continuous(stats.uniform, lambda z: 0, [operator.pos], SMALL[1::2])
quantiles(stats.norm, ndtri, lambda q: -ndtri(q))
quantiles(stats.t, student_ppf, lambda df, q: -student_ppf(df, q), 3.5)
quantiles(stats.gamma, gamma_ppf, gamma_isf, 2.5)
quantiles(stats.chi2, lambda n, q: 2 * gamma_ppf(n / 2, q), lambda n, q: 2 * gamma_isf(n / 2, q), 3.0)
quantiles(stats.beta, beta_ppf, beta_isf, 2.5, 1.25)


def discrete(dist, log_mass, *axes, fixed=1):
    reference(dist.logpmf, log_mass, *axes, fixed=fixed, name=f"{dist.name}.logpmf")
    reference(dist.pmf, lambda *args: mp.exp(log_mass(*args)), *axes, fixed=fixed, name=f"{dist.name}.pmf")


def tails(dist, below, above, *axes, fixed=1):
    for name, f in dict(cdf=below, sf=above, **logarithms(below, above)).items():
        reference(
            getattr(dist, name),
            f,
            *axes,
            fixed=fixed,
            name=f"{dist.name}.{name}",
            thorough=(dist, name) != (stats.poisson, "cdf"),
        )


def log_trials(successes, failures, p):
    return xlogy(successes, p) + failures * mp.log1p(-p)


CHANCES = [1e-100, *SMALL[2::3], NEAR_ONE[2]]
discrete(stats.poisson, lambda k, mu: xlogy(k, mu) - mu - log_gamma(k + 1), [0, 1, 2, 40], [*FEW[:7], 1e-200])
discrete(stats.bernoulli, lambda k, p: log_trials(k, 1 - k, p), [0, 1], CHANCES)
discrete(
    stats.binom,
    lambda k, n, p: mp.log(mp.binomial(n, k)) + log_trials(k, n - k, p),
    [0, 1, 5],
    [5, 900],
    CHANCES,
    fixed=2,
)
discrete(
    stats.nbinom,
    lambda k, n, p: -log_beta(n, k + 1) - mp.log(n + k) + log_trials(n, k, p),
    [0, 3],
    numbers("1e-5 2.5 1e7"),
    CHANCES[1:],
)
tails(stats.poisson, lambda k, mu: gamma_q(k + 1, mu), lambda k, mu: gamma_p(k + 1, mu), [1, 2, 30], FEW[:7])
tails(
    stats.binom,
    lambda k, n, p: beta_q(k + 1, n - k, p),
    lambda k, n, p: beta_p(k + 1, n - k, p),
    [0, 3],
    [5],
    CHANCES[1:],
    fixed=2,
)
tails(
    stats.nbinom,
    lambda k, n, p: beta_p(n, k + 1, p),
    lambda k, n, p: beta_q(n, k + 1, p),
    [3, 1],
    [2.5],
    CHANCES[2:],
)
