"""scipy.special. A parameter whose derivative has no closed form, such as a Bessel order, is refused."""

import math
from typing import Any

import numpy as np
from scipy import special

from adjoint.errors import refuse
from adjoint.rules.batching import batches, over_axes
from adjoint.rules.numpy.norms import kept
from adjoint.rules.registry import composite, constant, elementwise, primitive
from adjoint.runtime.arrays import unbroadcast
from adjoint.runtime.products import over, times

ROOT_PI, ROOT_2, ROOT_2PI = math.sqrt(math.pi), math.sqrt(2), math.sqrt(2 * math.pi)


def real_only(x: Any, name: str) -> Any:
    if np.iscomplexobj(x):
        refuse(f"`{name}` has no derivative rule for complex numbers", "pass it real values.")
    return x


# The error function and the normal distribution

elementwise(special.erf, lambda ans, x: 2 / ROOT_PI * np.exp(-x * x))
elementwise(special.erfc, lambda ans, x: -2 / ROOT_PI * np.exp(-x * x))
elementwise(special.erfi, lambda ans, x: 2 / ROOT_PI * np.exp(x * x))
elementwise(special.erfcx, lambda ans, x: 2 * x * ans - 2 / ROOT_PI)
elementwise(special.dawsn, lambda ans, x: 1 - 2 * x * ans)
elementwise(special.wofz, lambda ans, x: 2j / ROOT_PI - 2 * x * ans)
elementwise(special.erfinv, lambda ans, x: ROOT_PI / 2 * np.exp(ans * ans))
elementwise(special.erfcinv, lambda ans, x: -ROOT_PI / 2 * np.exp(ans * ans))
# The mask marks the zero at infinity as exact, so that it survives a product with an infinite partial.
elementwise(special.ndtr, lambda ans, x: np.exp(-0.5 * x * x) / ROOT_2PI * (abs(x) != np.inf))
elementwise(special.ndtri, lambda ans, x: ROOT_2PI * np.exp(0.5 * ans * ans))
# The density over the distribution function, in a form in which neither underflows in the left tail.
elementwise(special.log_ndtr, lambda ans, x: 2 / ROOT_2PI / special.erfcx(-x / ROOT_2))

# The logistic function, and entropies

elementwise(special.expit, lambda ans, x: ans * special.expit(-x))  # 1 - ans would cancel for large x
elementwise(special.log_expit, lambda ans, x: special.expit(-x))
elementwise(special.logit, lambda ans, x: 1 / (x * (1 - x)))
elementwise(special.expm1, lambda ans, x: np.exp(x))
elementwise(special.lambertw, lambda ans, z, k=0, tol=1e-8: 1 / (z + np.exp(ans)))
elementwise(special.log1p, lambda ans, x: 1 / (1 + x))
elementwise(special.xlogy, lambda ans, x, y: np.log(y), lambda ans, x, y: over(x, y))
elementwise(special.xlog1py, lambda ans, x, y: np.log1p(y), lambda ans, x, y: over(x, 1 + y))
elementwise(special.entr, lambda ans, x: -1 - np.log(x))
elementwise(special.rel_entr, lambda ans, x, y: np.log(x / y) + 1, lambda ans, x, y: -over(x, y))
elementwise(special.kl_div, lambda ans, x, y: np.log(x / y), lambda ans, x, y: 1 - over(x, y))
elementwise(
    special.huber,
    lambda ans, delta, r: np.maximum(np.abs(r) - delta, 0),
    lambda ans, delta, r: np.where(np.abs(r) <= delta, r, delta * np.sign(r)),
)

# The gamma and beta functions


def rgamma_slope(ans: Any, x: Any) -> Any:
    """By reflection on the left, where the function passes smoothly through the poles of gamma."""
    left = np.real(x) < 0.5
    y = np.where(left, 1 - x, x)
    psi = special.digamma(y)
    reflected = special.gamma(np.where(left, y, 1)) * (np.cos(np.pi * x) - psi * np.sin(np.pi * x) / np.pi)
    return np.where(left, reflected, -ans * psi)


def gamma_density(a: Any, x: Any) -> Any:
    return np.where(x == np.inf, 0, np.exp(special.xlogy(a - 1, x) - x - special.gammaln(a)))


def beta_density(a: Any, b: Any, x: Any) -> Any:
    return np.exp(special.xlogy(a - 1, x) + special.xlog1py(b - 1, -x) - special.betaln(a, b))


def student_log_density(df: Any, x: Any) -> Any:
    normal = df == np.inf
    n = np.where(normal, 1, df)
    student = -special.betaln(0.5, 0.5 * n) - 0.5 * np.log(n) - 0.5 * (n + 1) * np.log1p(x * x / n)
    return np.where(normal, -0.5 * x * x - math.log(ROOT_2PI), student)


elementwise(special.gamma, lambda ans, x: ans * special.digamma(x))
elementwise([special.gammaln, special.loggamma], lambda ans, x: special.digamma(x))
elementwise(special.rgamma, rgamma_slope)
elementwise(special.digamma, lambda ans, x: special.zeta(2, real_only(x, "digamma")))
elementwise(special.polygamma, None, lambda ans, n, x: special.polygamma(n + 1, x))
elementwise(special.zeta, None, lambda ans, x, q=None: -x * special.zeta(x + 1, q))
constant(special.gammasgn)
elementwise(
    special.beta,
    lambda ans, a, b: ans * (special.digamma(a) - special.digamma(a + b)),
    lambda ans, a, b: ans * (special.digamma(b) - special.digamma(a + b)),
)
elementwise(
    special.betaln,
    lambda ans, a, b: special.digamma(a) - special.digamma(a + b),
    lambda ans, a, b: special.digamma(b) - special.digamma(a + b),
)
elementwise(special.gammainc, None, lambda ans, a, x: gamma_density(a, x))
elementwise(special.gammaincc, None, lambda ans, a, x: -gamma_density(a, x))
elementwise(special.betainc, None, None, lambda ans, a, b, x: beta_density(a, b, x))
elementwise(special.stdtr, None, lambda ans, df, t: np.exp(student_log_density(df, t)))
elementwise(special.exp1, lambda ans, x: -np.exp(-x) / x)
elementwise(special.expi, lambda ans, x: np.exp(x) / x)
elementwise(
    special.multigammaln,
    lambda ans, a, d: np.sum(special.digamma(np.expand_dims(a, -1) - 0.5 * np.arange(d)), -1),
)

# Bessel functions. The recurrences avoid dividing by x, so they hold at 0.


def ive_slope(ans: Any, v: Any, x: Any) -> Any:
    return 0.5 * (special.ive(v - 1, x) + special.ive(v + 1, x)) - np.sign(real_only(x, "ive")) * ans


elementwise(special.j0, lambda ans, x: -special.j1(x))
elementwise(special.y0, lambda ans, x: -special.y1(x))
elementwise(special.i0, lambda ans, x: special.i1(x))
elementwise(special.k0, lambda ans, x: -special.k1(x))
elementwise(special.j1, lambda ans, x: 0.5 * (special.j0(x) - special.jv(2, x)))
elementwise(special.y1, lambda ans, x: special.y0(x) - ans / x)
elementwise(special.i1, lambda ans, x: 0.5 * (special.i0(x) + special.iv(2, x)))
elementwise(special.k1, lambda ans, x: -special.k0(x) - ans / x)
elementwise(special.i0e, lambda ans, x: special.i1e(x) - np.sign(x) * ans)
elementwise(special.i1e, lambda ans, x: ive_slope(ans, 1, x))
elementwise(special.jv, None, lambda ans, v, x: 0.5 * (special.jv(v - 1, x) - special.jv(v + 1, x)))
elementwise(special.yv, None, lambda ans, v, x: 0.5 * (special.yv(v - 1, x) - special.yv(v + 1, x)))
elementwise(special.yn, None, lambda ans, n, x: 0.5 * (special.yn(n - 1, x) - special.yn(n + 1, x)))
elementwise(special.iv, None, lambda ans, v, x: 0.5 * (special.iv(v - 1, x) + special.iv(v + 1, x)))
elementwise(special.kv, None, lambda ans, v, x: -0.5 * (special.kv(v - 1, x) + special.kv(v + 1, x)))
elementwise(special.kve, None, lambda ans, v, x: ans - 0.5 * (special.kve(v - 1, x) + special.kve(v + 1, x)))
elementwise(special.ive, None, ive_slope)


def spherical_slope(ans: Any, n: Any, z: Any, derivative: Any = False) -> Any:
    below, above = (
        special.spherical_jn(np.maximum(n - 1, 0), z, derivative),
        special.spherical_jn(n + 1, z, derivative),
    )
    return (n * below - (n + 1) * above) / (2 * n + 1)


elementwise(special.spherical_jn, None, spherical_slope)

# Hypergeometric functions, and those whose usual slopes would divide 0 by 0 at the origin

elementwise(special.hyp1f1, None, None, lambda ans, a, b, x: a / b * special.hyp1f1(a + 1, b + 1, x))
elementwise(
    special.hyp2f1,
    None,
    None,
    None,
    lambda ans, a, b, c, z: a * b / c * special.hyp2f1(a + 1, b + 1, c + 1, z),
)
elementwise(special.exprel, lambda ans, x: 0.5 * special.hyp1f1(2.0, 3.0, x))
elementwise(special.ellipk, lambda ans, m: np.pi / 8 * special.hyp2f1(1.5, 1.5, 2.0, m))
elementwise(special.ellipe, lambda ans, m: -np.pi / 8 * special.hyp2f1(0.5, 1.5, 2.0, m))

# Normalised exponentials


def softmax_change(t: Any, ans: Any, x: Any, axis: Any = None) -> Any:
    """The Jacobian is symmetric, so this serves both modes."""
    weighted = times(t, ans)
    return weighted - times(np.sum(weighted, axis, keepdims=True), ans)


primitive(special.softmax, [softmax_change], [softmax_change])
primitive(
    special.log_softmax,
    [lambda d, ans, x, axis=None: d - times(np.sum(d, axis, keepdims=True), np.exp(ans))],
    [lambda t, ans, x, axis=None: t - np.sum(times(t, np.exp(ans)), axis, keepdims=True)],
)


def shares(total: Any, a: Any, axis: Any, keepdims: Any) -> Any:
    """Each term over the sum. Where every term is -inf they are all 0."""
    return np.exp(a - kept(np.where(total == -np.inf, 0, total), axis, keepdims))


def log_sum_exp(a: Any, axis: Any, keepdims: Any) -> Any:
    return special.logsumexp(a, axis, keepdims=keepdims)


batches(log_sum_exp, special.softmax, special.log_softmax)(over_axes)


def signed_log_sum_exp(a: Any, b: Any, axis: Any, keepdims: Any) -> Any:
    return special.logsumexp(a, axis, b, keepdims, return_sign=True)


def signed_shares(ans: Any, a: Any, axis: Any, keepdims: Any) -> Any:
    return times(kept(ans[1], axis, keepdims), shares(ans[0], a, axis, keepdims))


def signed_vjp(d: Any, ans: Any, a: Any, factor: Any, axis: Any, keepdims: Any) -> Any:
    return times(kept(d[0], axis, keepdims), times(factor, signed_shares(ans, a, axis, keepdims)))


def signed_jvp(t: Any, ans: Any, a: Any, axis: Any, keepdims: Any) -> Any:
    change = np.sum(times(t, signed_shares(ans, a, axis, keepdims)), axis, keepdims=keepdims)
    return change, np.zeros_like(change)[()]


primitive(
    log_sum_exp,
    [lambda d, ans, a, axis, keepdims: times(kept(d, axis, keepdims), shares(ans, a, axis, keepdims))],
    [
        lambda t, ans, a, axis, keepdims: np.sum(
            times(t, shares(ans, a, axis, keepdims)), axis, keepdims=keepdims
        )
    ],
)
primitive(
    signed_log_sum_exp,
    [
        lambda d, ans, a, b, axis, keepdims: unbroadcast(
            signed_vjp(d, ans, a, b, axis, keepdims), np.shape(a)
        ),
        lambda d, ans, a, b, axis, keepdims: unbroadcast(
            signed_vjp(d, ans, a, np.ones_like(b), axis, keepdims), np.shape(b)
        ),
    ],
    [
        lambda t, ans, a, b, axis, keepdims: signed_jvp(times(t, b), ans, a, axis, keepdims),
        lambda t, ans, a, b, axis, keepdims: signed_jvp(t, ans, a, axis, keepdims),
    ],
)


@composite(special.logsumexp)
def logsumexp(
    a: Any, axis: Any = None, b: Any = None, keepdims: Any = False, return_sign: Any = False
) -> Any:
    """The weights come after the axis, and operands must lead, hence the two functions above."""
    a = np.atleast_1d(a)
    if b is None and not return_sign:
        return log_sum_exp(a, axis, keepdims)
    name = "logsumexp with weights or a sign"
    weights = np.ones_like(a) if b is None else real_only(b, name)
    value, sign = signed_log_sum_exp(real_only(a, name), weights, axis, keepdims)
    return (value, sign) if return_sign else np.where(sign < 0, np.nan, value)[()]


@composite(special.voigt_profile)
def voigt_profile(x: Any, sigma: Any, gamma: Any) -> Any:
    if np.any(np.equal(sigma, 0)):
        refuse("`voigt_profile` has no derivative rule where sigma is 0", "write out the Cauchy density.")
    z = (x + np.multiply(1j, gamma)) / np.multiply(ROOT_2, sigma)
    return np.real(special.wofz(z)) / np.multiply(ROOT_2PI, sigma)
