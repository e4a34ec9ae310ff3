import numpy as np
from ops.matrices import dominant
from ops.table import sample
from scipy import special, stats

NORMAL, POISSON = stats.norm(0.2, scale=2.0), stats.poisson(2.0)
PLANE, SIMPLEX = stats.multivariate_normal([0.0, 1.0], [[2.0, 0.3], [0.3, 1.0]]), stats.dirichlet([2, 3, 1.5])
COUNTS = np.array([0, 1, 3])
mvn = stats.multivariate_normal


def continuous(dist, names, *fixed, shapes=0, **options):
    """`fixed` are shape parameters that have no derivative, and `shapes` counts those that have."""
    methods = [getattr(dist, name) for name in names.split()]

    def f(x, loc, scale, *rest):
        return [method(x, *fixed, *rest, loc=0.1 * loc, scale=scale + 1) for method in methods]

    sample(methods, f, (3,), (), (2, 1), *[(3,)] * shapes, **options)


def discrete(dist, names, k, *fixed, **options):
    methods = [getattr(dist, name) for name in names.split()]
    sample(methods, lambda p: [method(k, *fixed, p) for method in methods], (2, 1), **options)


def frozen(x, loc, scale):
    d, e = stats.norm(loc, scale=scale), stats.poisson.freeze(scale)
    return [
        d.pdf(x),
        d.logpdf(x=x),
        d.cdf(x),
        d.logcdf(x),
        d.sf(x),
        d.logsf(x),
        d.ppf(x),
        d.isf(x),
        e.pmf(2),
        e.logpmf(1),
    ]


continuous(stats.norm, "pdf logpdf cdf logcdf sf logsf ppf isf")
continuous(stats.t, "pdf logpdf", shapes=1)
continuous(stats.t, "cdf logcdf sf logsf", 3.5)
continuous(stats.t, "cdf logsf ppf isf", shapes=1, thorough=True)
continuous(stats.laplace, "pdf logpdf cdf")
continuous(stats.logistic, "pdf logpdf cdf")
continuous(stats.cauchy, "pdf logpdf")
continuous(stats.gamma, "pdf logpdf", shapes=1)
continuous(stats.gamma, "cdf sf", 2.5)
continuous(stats.gamma, "cdf logcdf logsf ppf isf", shapes=1, thorough=True)
continuous(stats.chi2, "pdf logpdf", shapes=1)
continuous(stats.chi2, "cdf sf", 3)
continuous(stats.chi2, "cdf logcdf logsf ppf isf", shapes=1, thorough=True)
continuous(stats.expon, "pdf logpdf cdf sf logsf")
continuous(stats.lognorm, "pdf logpdf cdf", shapes=1)
continuous(stats.beta, "pdf logpdf", shapes=2)
continuous(stats.beta, "cdf", 2.0, 1.5)
continuous(stats.beta, "sf logcdf logsf ppf isf", shapes=2, thorough=True)
continuous(stats.uniform, "pdf logpdf cdf")
discrete(stats.poisson, "pmf logpmf cdf", COUNTS)
discrete(stats.poisson, "sf logcdf logsf", COUNTS, thorough=True)
discrete(stats.binom, "pmf logpmf", COUNTS, 3)
discrete(stats.binom, "cdf sf", COUNTS, 3, thorough=True)
discrete(stats.binom, "logcdf logsf", COUNTS, 4, thorough=True)
discrete(stats.nbinom, "cdf sf logcdf logsf", COUNTS, 2.5, thorough=True)
sample(
    [stats.nbinom.pmf, stats.nbinom.logpmf],
    lambda n, p: [
        stats.nbinom.pmf(COUNTS, 3 * n, p),
        stats.nbinom.logpmf(COUNTS + 1, n, p, 1),
        stats.nbinom(n, p).pmf(2),
    ],
    (3,),
    (2, 1),
)
discrete(stats.bernoulli, "pmf logpmf", COUNTS[:2])
sample([mvn.logpdf, mvn.pdf], lambda *a: (mvn.logpdf(*a), mvn.pdf(*a)), (2, 4, 3), (3,), dominant(3, 3))
sample(mvn.logpdf, lambda x, m, v: (mvn.logpdf(x, m, v), mvn.logpdf(x, cov=v[0])), (3,), (3,), (3,))
sample(mvn.entropy, lambda cov: mvn.entropy(cov=cov), dominant(3, 3))
sample(
    [stats.dirichlet.logpdf, stats.dirichlet.pdf],
    lambda x, a: (stats.dirichlet.logpdf(x / 2, a), stats.dirichlet.pdf(x[:, 0] / 2, a)),
    (2, 4),
    (3,),
    single=False,
)
sample(
    [type(stats.norm).__call__, type(POISSON).pmf, type(POISSON).logpmf]
    + [getattr(type(NORMAL), name) for name in "pdf logpdf cdf logcdf sf logsf ppf isf".split()],
    frozen,
    (3,),
    (),
    (),
)
sample(type(NORMAL).cdf, lambda x: (NORMAL.logpdf(x), NORMAL.cdf(x), stats.gamma(2.0).pdf(x)), (3,))
sample(
    type(mvn).__call__, lambda x, m, c: (mvn(m, c).pdf(x), mvn(cov=c).entropy()), (2,), (2,), dominant(2, 2)
)
sample(type(stats.dirichlet).__call__, lambda a: stats.dirichlet(a).pdf([0.25, 0.75]), (2,), single=False)
sample(
    [type(PLANE).logpdf, type(PLANE).pdf, type(SIMPLEX).logpdf, type(SIMPLEX).pdf],
    lambda x: (PLANE.logpdf(x), PLANE.pdf(x), SIMPLEX.logpdf(x / 2), SIMPLEX.pdf(x / 2)),
    (2,),
    single=False,
)
sample(stats.zscore, lambda x: (stats.zscore(x), stats.zscore(x, None, 1, "omit")), (3, 4))
sample(stats.zmap, lambda x, y: stats.zmap(x, y, 1), (3, 1), (3, 4))
sample(
    [stats.gaussian_kde.evaluate, stats.gaussian_kde.logpdf],
    lambda data, x: [stats.gaussian_kde(data)(x), stats.gaussian_kde(data[0], x[0, 0], data[1]).logpdf(x[1])],
    (2, 5),
    (2, 3),
    order=1,
    single=False,
    thorough=True,
)


def noncentral(dist, ufunc, count):
    """On both sides of the mean."""
    sample(
        [type(dist)._cdf, type(dist)._sf, ufunc],
        lambda x, p: [dist.cdf(x * [1, 20], *5 * p[1:]), dist.sf(x, *5 * p[1:]), ufunc(*5 * p)],
        (2,),
        (count + 1,),
        single=False,
        thorough=True,
    )


noncentral(stats.nct, special.nctdtr, 2)
noncentral(stats.ncx2, special.chndtr, 2)
noncentral(stats.ncf, special.ncfdtr, 3)
