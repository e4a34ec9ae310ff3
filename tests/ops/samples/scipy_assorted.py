import statistics

import numpy as np
from ops.table import sample
from scipy import ndimage, special, stats


def case(name, *inputs, before=(), **options):
    if f := getattr(special, name, None):
        sample(f, lambda *args: f(*before, *args), *inputs, thorough=True, **options)


for name in "exp2 exp10 cbrt tandg cotdg k0e k1e spence wrightomega ellipkm1".split():
    case(name, lambda rng: np.array([0.4, 0.97, 2.5]))
for name in "powm1 pseudo_huber inv_boxcox inv_boxcox1p poch owens_t hyp0f1 elliprc ellipj".split():
    case(name, (2, 1), (3,))
for name in "elliprf elliprd elliprg".split():
    case(name, (2,), (2,), float)
case("elliprg", (2,), before=(0.0, np.array([0.0, 1.0])), order=1)
case("elliprj", (2,), (2,), (2,), (2,))
case("ndtri_exp", lambda rng: np.array([-30.0, -0.5]))
case("hyperu", (3,), before=(1.5, 2.25))
case("kn", (3,), before=(2,))
case(
    "binom",
    lambda rng: np.array([6.0, 2.0, -0.5, 300.0, 4.5]),
    lambda rng: np.array([3.0, 5.0, 2.0, 2.0, 0.0]),
)
DEGREES = np.array([[0], [1], [4]])
case("expn", (3,), before=(DEGREES,))
for name in "legendre sh_legendre chebyt chebyu laguerre hermite hermitenorm".split():
    case(f"eval_{name}", (3,), before=(DEGREES,))
case("eval_gegenbauer", (3,), before=(DEGREES, 1.5))
case("eval_genlaguerre", (3,), before=(DEGREES, 1.5))
case("eval_jacobi", (3,), before=(DEGREES, 1.5, 0.25))
case("lpmv", (3,), before=(np.array([[0], [1], [-1], [-2], [3], [4]]), 3))
case("sph_harm_y", lambda rng: np.array([0.4, 2.5, -0.7]), (3,), before=(3, np.array([[0], [1], [-1], [-2]])))
sample(special.binom, lambda n: special.comb(n + 4, 2), (2,), single=False, order=1)


def of_distribution(distribution, name, *inputs):
    def f(*args):
        return getattr(distribution, name)(*args)

    sample(vars(type(distribution))[f"_{name}"], f, *inputs, single=False, thorough=True)


for name in ("cdf", "ppf", "isf"):
    of_distribution(stats.skewnorm, name, (2,), (2,))
for name in ("ppf", "isf"):
    of_distribution(stats.cauchy, name, (2,))
sample(
    np.random.RandomState.normal,
    lambda a, b: stats.norm(a, scale=b).rvs(3, 0),
    float,
    float,
    single=False,
    thorough=True,
)
of_distribution(stats.ncx2, "pdf", (2,), (2,), (2,))


def spectra(x, s):
    whole, half = np.fft.fft2(x), np.fft.rfft2(x)
    filters = ndimage.fourier_shift, ndimage.fourier_gaussian, ndimage.fourier_uniform
    return [*[f(whole, s) for f in filters], *[f(half, s[0], 4) for f in filters], filters[1](x, s)]


def windows(x, c):
    def power(values, p):
        return np.sum(values**p * np.arange(len(values)))

    return [
        ndimage.generic_filter(x, power, 2, mode="constant", cval=c, extra_arguments=(c,)),
        ndimage.generic_filter(x, np.prod, footprint=[[1, 0], [1, 1]], origin=(-1, 0)),
    ]


sample(
    [ndimage.fourier_shift, ndimage.fourier_gaussian, ndimage.fourier_uniform],
    spectra,
    (3, 4),
    (2,),
    thorough=True,
)
sample(ndimage.generic_filter, windows, (2, 2), float, thorough=True)


def of_statistics(f):
    sample(f, lambda x: [f(x.tolist()), float(f([1, 2, 4])) * x], (3,), single=False, thorough=True)


for spread in (statistics.variance, statistics.stdev, statistics.pvariance, statistics.pstdev):
    of_statistics(spread)
sample(
    statistics.NormalDist.inv_cdf,
    lambda p, s: statistics.NormalDist(p, s).inv_cdf(p),
    float,
    float,
    single=False,
    thorough=True,
)
