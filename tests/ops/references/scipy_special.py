"""scipy.special, and the same functions in `math`."""

import math

import mpmath as mp
from ops.references.table import (
    FEW,
    HUGE,
    LINE,
    MIDDLE,
    MODEST,
    NEAR_ONE,
    PLANE,
    POSITIVE,
    SMALL,
    UNIT,
    WAVE,
    inf,
    numbers,
    reference,
    signed,
)
from scipy import special

# The error function and its relatives. mpmath's own fail where they are far beyond any float.


def erfcx(x):
    if abs(x) < 1e3 or mp.re(x) < 0 and mp.re(x * x) > 0:
        return mp.exp(x * x) * mp.erfc(x)
    return mp.hyp2f0(0.5, 1, -1 / x**2, force_series=True) / mp.sqrt(mp.pi) / x


def erfc(x):
    return 2 - erfc(-x) if mp.re(x) < 0 else mp.exp(-x * x) * erfcx(x)


def dawsn(x):
    if abs(x) > 1e3 and mp.re(x * x) > 0:
        return mp.hyp2f0(0.5, 1, 1 / x**2, force_series=True) / 2 / x
    return mp.sqrt(mp.pi) / 2 * mp.exp(-x * x) * mp.erfi(x)


def ndtr(x):
    return erfc(-x / mp.sqrt(2)) / 2


def log_ndtr(x):
    return mp.log1p(-ndtr(-x)) if mp.re(x) > 0 and not mp.im(x) else mp.log(ndtr(x))


def ndtri(p):
    x = mp.mpf(special.ndtri(float(p)))
    for _ in range(2 + int(math.log2(mp.mp.dps / 8))):
        x -= (ndtr(x) - p) / mp.npdf(x)
    return x


def voigt(x, sigma, gamma):
    if not sigma:
        return gamma / mp.pi / (x * x + gamma * gamma)
    with mp.extradps(60):
        return mp.re(erfcx((gamma - 1j * x) / abs(sigma) / mp.sqrt(2))) / abs(sigma) / mp.sqrt(2 * mp.pi)


def scipy(name, exact, /, *axes, **options):
    for axis in axes:
        reference(getattr(special, name), exact, axis, **options)


reference(math.erf, mp.erf, LINE, name="math.erf")
reference(math.erfc, erfc, LINE, name="math.erfc")
scipy("erf", mp.erf, LINE, PLANE[:-24:5])
scipy("erfc", erfc, LINE, PLANE[:-24:5])
scipy("erfi", mp.erfi, WAVE, PLANE[:-24:5])
scipy("erfcx", erfcx, LINE, PLANE)
scipy("dawsn", dawsn, LINE, PLANE)
scipy("wofz", lambda z: erfcx(-1j * z), PLANE + [complex(x) for x in WAVE[1:]])
scipy("ndtr", ndtr, LINE, PLANE[:-24:5])
scipy("log_ndtr", log_ndtr, LINE)
scipy("ndtri", ndtri, UNIT)
scipy("erfinv", mp.erfinv, [0.0, *signed(UNIT)])
scipy("erfcinv", lambda p: -ndtri(p / 2) / mp.sqrt(2), [*UNIT, 1.75, 2 - 2.0**-22])
reference(
    special.voigt_profile,
    voigt,
    numbers("0 0.3 -6 9.8 11 1e3 1e8"),
    numbers("1e-8 0.03 1"),
    numbers("1e-12 0.7 1e4"),
    points=[(0.3, 0.0, 1.1)],
    stride=7,
)

# The logistic function, and entropies


def expit(x):
    return 1 / (1 + mp.exp(-x))


def xlogy(x, y):
    return x * mp.log(y)


scipy("expit", expit, LINE)
scipy("log_expit", lambda x: -mp.log1p(mp.exp(-x)), LINE)
scipy("logit", lambda p: mp.log(p / (1 - p)), UNIT)
scipy("expm1", mp.expm1, LINE, name="special.expm1")
scipy("log1p", mp.log1p, POSITIVE, name="special.log1p")
scipy("exprel", lambda x: mp.expm1(x) / x if x else 1, LINE)
scipy("entr", lambda x: -x * mp.log(x), POSITIVE)
scipy("lambertw", mp.lambertw, [0.0, *POSITIVE, -0.25, -0.3671875], PLANE)
scipy(
    "lambertw", lambda x: mp.lambertw(x, -1), [-x for x in SMALL[:-2]], call=lambda x: special.lambertw(x, -1)
)
POWERS = [0.0, SMALL[3], -0.75, 2.5]
reference(
    special.boxcox, lambda x, p: mp.powm1(x, p) / p if p else mp.log(x), FEW[::3], POWERS, thorough=True
)
reference(
    special.boxcox1p,
    lambda x, p: mp.powm1(1 + x, p) / p if p else mp.log1p(x),
    FEW[1::3],
    POWERS,
    thorough=True,
)
reference(special.xlogy, xlogy, [0.0, *FEW[::2]], FEW)
reference(special.xlog1py, lambda x, y: x * mp.log1p(y), [0.0, *FEW[::2]], [*FEW, 0.0, -NEAR_ONE[2]])
reference(special.rel_entr, lambda x, y: xlogy(x, x / y), [*FEW, 1e-200], [*FEW, 1e200])
reference(special.kl_div, lambda x, y: xlogy(x, x / y) - x + y, [*FEW, 1e-200], [*FEW, 1e200])
reference(
    special.huber, lambda d, r: r * r / 2 if abs(r) < d else d * (abs(r) - d / 2), [1e-9, 1.0], signed(FEW)
)

# The gamma and beta functions

LEFT = [-x for x in numbers("1e-30 1e-5 0.5 0.9 1.7 7.1 30.5 150.3")]
SHAPES = numbers("1e-12 0.5 1 2 3.5 40 1e4 1e12")


def log_gamma(x):
    return mp.re(mp.loggamma(x))


def log_beta(a, b):
    with mp.extradps(30):
        return log_gamma(a) + log_gamma(b) - log_gamma(a + b)


def gamma_p(a, x):
    return mp.gammainc(a, 0, x, regularized=True) if x < a else 1 - gamma_q(a, x)


def gamma_q(a, x):
    return mp.gammainc(a, x, regularized=True) if x >= a else 1 - gamma_p(a, x)


def beta_p(a, b, x):
    return mp.betainc(a, b, 0, x, regularized=True) if x <= a / (a + b) else 1 - beta_p(b, a, 1 - x)


def beta_q(a, b, x):
    return beta_p(b, a, 1 - x)


def student_p(df, t):
    with mp.extradps(30):
        if abs(t) < 1:
            return 0.5 + mp.sign(t) * beta_p(mp.mpf(0.5), df / 2, t * t / (df + t * t)) / 2
        tail = beta_p(df / 2, mp.mpf(0.5), df / (df + t * t)) / 2
        return tail if t < 0 else 1 - tail


reference(math.gamma, mp.gamma, MODEST + LEFT, name="math.gamma")
reference(math.lgamma, log_gamma, POSITIVE + LEFT)
scipy("gamma", mp.gamma, MODEST + LEFT)
reference([special.gammaln, special.loggamma], log_gamma, POSITIVE + LEFT)
scipy("rgamma", mp.rgamma, [*MODEST[1:], *LEFT, -1.0, -3.0, -20.0, inf])
scipy("digamma", mp.digamma, MODEST + HUGE[:3] + LEFT)
reference(special.polygamma, lambda n, x: mp.psi(int(n), x), [0, 1, 4], FEW + LEFT[2:5], fixed=1)
reference(special.zeta, mp.zeta, [2, 3.5], FEW[:-1], fixed=1)
reference(
    special.beta,
    lambda a, b: mp.exp(log_beta(a, b)),
    SHAPES[1:],
    numbers("1e-3 1 3.5"),
    points=[(-1.5, 4.25)],
)
reference(special.betaln, log_beta, SHAPES, SHAPES[::2], points=[(-1.5, 4.25), (-1.5, 2.0**-20)])
reference(
    special.multigammaln,
    lambda a: sum(log_gamma(a - k / 2) for k in range(3)) + 1.5 * mp.log(mp.pi),
    MIDDLE[1::4] + HUGE[:2],
    call=lambda a: special.multigammaln(a, 3),
)
BIG_SHAPES = [(1e4, 9900.0), (1e4, 10400.0), (1e6, 1e6 - 512)]
reference(special.gammainc, gamma_p, [0.5, 1, 2, 3.5, 40], [*FEW, 1e-200, inf], points=BIG_SHAPES, stride=5)
reference(special.gammaincc, gamma_q, [0.5, 2, 40], [*FEW, inf], points=BIG_SHAPES, stride=5)
reference(
    special.betainc,
    beta_p,
    [0.5, 2, 40],
    [0.5, 1, 3.5],
    UNIT[2::2],
    points=[(2000, 2000, 0.4921875), (2.0**-30, 1.5, 0.25), (2, 2.0**30, 2.0**-28)],
    stride=19,
)
reference(special.betaincc, beta_q, [2.5], [0.25, 40], UNIT[5:9:3], thorough=True)
reference(
    special.stdtr,
    student_p,
    [0.5, 3, 40, 1e4],
    [*signed([*FEW[1:6], inf]), -1e5, -1e30],
    points=[(2.0**30, -0.75)],
    stride=9,
)


def inverse(function, exact, *axes):
    """The secant method, on the logarithm of the quantile, from SciPy's own."""

    def quantile(*args):
        start = mp.mpf(function(*map(float, args)))

        def miss(u):
            return mp.log(exact(*args[:-1], start * mp.exp(u)) / args[-1])

        return start * mp.exp(mp.findroot(miss, (0, -1e-17), verify=False))

    reference(function, quantile, *axes, stride=3, thorough=function is not special.gammaincinv)
    return quantile


gamma_ppf = inverse(special.gammaincinv, gamma_p, [0.25, 30], [SMALL[2], 0.75])
gamma_isf = inverse(special.gammainccinv, gamma_q, [2.5, 0.25], [SMALL[1], 0.75])
beta_ppf = inverse(special.betaincinv, beta_p, [2.5], [1.25, 0.125], [SMALL[3], 0.875])
beta_isf = inverse(special.betainccinv, beta_q, [2.5], [1.25], [SMALL[2], 0.875])
student_ppf = inverse(special.stdtrit, student_p, [3.5], [SMALL[3], 0.75])
scipy("exp1", mp.e1, [*POSITIVE, inf], PLANE[::2])
scipy("expi", mp.ei, LINE[1:], PLANE[::2])

# Bessel and hypergeometric functions


def ive(v, x):
    return mp.besseli(v, x) * mp.exp(-abs(x))


def spherical(n, x):
    return x**n / mp.fac2(2 * n + 1) * mp.hyp0f1(n + 1.5, -x * x / 4)


def of_half_order(bessel):
    return lambda n, x: mp.sqrt(mp.pi / (2 * x)) * bessel(n + 0.5, x)


def hankel(unit, is_scaled):
    def exact(v, z):
        if mp.re(-unit * z) > 0:  # mpmath's own cancels where it decays
            value = 2 / (mp.pi * unit) * mp.exp(-unit * mp.pi * v / 2) * mp.besselk(v, -unit * z)
        else:
            value = mp.besselj(v, z) + unit * mp.bessely(v, z)
        return value * mp.exp(-unit * z * is_scaled)

    return exact


RADII = numbers("1e-30 1e-12 1e-3 0.7 2.5 12 24 40 200 700 1e5 1e8")
for v in (0, 1):
    scipy(f"j{v}", lambda x, v=v: mp.besselj(v, x), WAVE)
    scipy(f"i{v}", lambda x, v=v: mp.besseli(v, x), WAVE)
    scipy(f"y{v}", lambda x, v=v: mp.bessely(v, x), RADII, stride=2)
    scipy(f"k{v}", lambda x, v=v: mp.besselk(v, x), [*RADII, inf], stride=3)
    scipy(f"i{v}e", lambda x, v=v: ive(v, x), LINE[1:])
REGULAR = dict(jv=mp.besselj, iv=mp.besseli, ive=ive)
SINGULAR = dict(yv=mp.bessely, kv=mp.besselk, kve=lambda v, x: mp.besselk(v, x) * mp.exp(x))
for name, exact in REGULAR.items():
    axis = [(2, 0.0), (3, 0.0), (2, -2.5), (3, -200.0)]
    reference(getattr(special, name), exact, [0, 1, 2.5, -0.25, 30], RADII, points=axis, fixed=1)
for name, exact in SINGULAR.items():
    reference(getattr(special, name), exact, [0.25, 2.5, 30.5], RADII, fixed=1)
    reference(getattr(special, name), exact, [1.25], PLANE[12::4], fixed=1)
ORDERS = [(2.5, 0.75), (-0.25, 24.0), (30.5, 2.0**-10), (-7.25, 12.0), (200.5, 200.25), (0.125, 2.0**20)]
for name, exact in (REGULAR | SINGULAR).items():
    reference(
        getattr(special, name), exact, points=ORDERS, name=f"{name}-order", stride=3, thorough=name != "jv"
    )
reference(special.jv, mp.besselj, [1.25], PLANE[::4], fixed=1)
reference(special.iv, mp.besseli, [1.25], PLANE[::4], fixed=1)
reference(special.yn, lambda n, x: mp.bessely(int(n), x), [0.5, -1.5, 3], RADII[3::4], fixed=1)
BELOW_ZERO = [] if math.isnan(special.spherical_jn(1, -2.5)) else [-2.5]  # older SciPy gives NaN
reference(special.spherical_jn, spherical, [0, 1, 2, 12], [0.0, *BELOW_ZERO, *RADII], fixed=1)
for name, exact in {"yn": mp.bessely, "in": mp.besseli, "kn": mp.besselk}.items():
    reference(
        getattr(special, f"spherical_{name}"), of_half_order(exact), [0, 2], RADII[2:8], fixed=1, stride=6
    )
for name, unit in [("hankel1", 1j), ("hankel2", -1j), ("hankel1e", 1j), ("hankel2e", -1j)]:
    exact = hankel(unit, is_scaled=name.endswith("e"))
    reference(getattr(special, name), exact, [1.25], PLANE[12::4], fixed=1, thorough=True)
reference(special.hyp0f1, mp.hyp0f1, [0.5, 1.5], [0.0, *signed(FEW[1:6])], fixed=1)
reference(special.hyp1f1, mp.hyp1f1, [0, -2, 0.5, 3.25], [1.5], [0.0, *signed(FEW[1:7]), 1e3], fixed=2)
reference(
    special.hyp2f1,
    mp.hyp2f1,
    [0, -2, 0.5],
    [1.25],
    [2.5],
    [0.0, *UNIT[3:8:2], *NEAR_ONE[1:3], *(-x for x in FEW[3:8])],
    fixed=3,
)
reference(
    special.hyp1f1, mp.hyp1f1, [-2, 0.5, -20.5], [1.5], [30, -2.5, 0.0, -800], name="hyp1f1-all", stride=5
)
reference(
    special.hyp2f1,
    mp.hyp2f1,
    [-2, 12.25],
    [1.25],
    [2.625],
    [0.25, NEAR_ONE[3], -200],
    name="hyp2f1-all",
    thorough=True,
)
for function, exact in [(special.ellipkinc, mp.ellipf), (special.ellipeinc, mp.ellipe)]:
    reference(
        function,
        exact,
        [-7, SMALL[3], 1.5],
        [0.0, 0.375, NEAR_ONE[2], -1e5],
        points=[(0.75, 2)],
        stride=4,
        thorough=exact is mp.ellipe,
    )
scipy("ellipk", mp.ellipk, [0.0, *UNIT, *(-x for x in POSITIVE)])
scipy("ellipe", mp.ellipe, [0.0, *UNIT, *(-x for x in POSITIVE)])
