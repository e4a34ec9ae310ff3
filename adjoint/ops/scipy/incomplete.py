"""scipy.special: the incomplete gamma and beta functions, Student's distribution, and their inverses.

A derivative by a shape is the integral of the density's own, over the smaller tail. The variable is one in which the
density is log-concave, so that it falls steadily along the tail.
"""

import math
from typing import Any

import numpy as np
from scipy import special

from adjoint.ops.scipy.gamma import (
    beta_density,
    gamma_density,
    gamma_density_by_shape,
    gamma_score,
    log1p_excess,
    psi,
    psi_change,
    student_log_density,
    student_log_peak,
)
from adjoint.ops.scipy.precision import helper, in_double, written_as
from adjoint.runtime.products import over, times
from adjoint.runtime.quadrature import as_columns, bell, exp_excess, fill, integral, reach
from adjoint.runtime.special import frozen

# Gamma. The variable is the logarithm.


def gamma_exponent(u: Any, a: Any, x: Any, side: Any) -> Any:
    return (a - x) * side * u - x * exp_excess(side * u)


def gammainc_by_shape(a: Any, x: Any, n: int) -> Any:
    """The n-th derivative of `gammainc` by a."""

    def integrand(u: Any, a: Any, x: Any, side: Any) -> Any:
        return np.exp(gamma_exponent(u, a, x, side)) * gamma_score(a, x, side * u, n)

    def tail(a: Any, x: Any) -> Any:
        side = np.where(special.gammainc(a, x) < 0.5, -1.0, 1.0)
        return -side * integral("gammainc", integrand, reach(gamma_exponent, a, x, side), a, x, side)

    shape, (a, x) = as_columns(a, x)
    with np.errstate(all="ignore"):
        start, share = np.where(a > 0, a * gamma_density(a + 1, x), np.nan), np.zeros(len(a))
        fill(share, start > 0, tail, a, x)
        return np.where((a == 0) & (x > 0) & (n == 1), -special.exp1(x), start * share).reshape(shape)[()]


helper(
    gammainc_by_shape,
    lambda ans, a, x, n: gammainc_by_shape(a, x, n + 1),
    lambda ans, a, x, n: gamma_density_by_shape(a, x, n),
)
in_double(
    special.gammainc, lambda ans, a, x: gammainc_by_shape(a, x, 1), lambda ans, a, x: gamma_density(a, x)
)
in_double(
    special.gammaincc, lambda ans, a, x: -gammainc_by_shape(a, x, 1), lambda ans, a, x: -gamma_density(a, x)
)


def gamma_quantile_by_shape(ans: Any, a: Any, p: Any) -> Any:
    return -over(gammainc_by_shape(a, ans, 1), gamma_density(a, ans))


in_double(special.gammaincinv, gamma_quantile_by_shape, lambda ans, a, p: 1 / gamma_density(a, ans))
in_double(special.gammainccinv, gamma_quantile_by_shape, lambda ans, a, p: -1 / gamma_density(a, ans))

# Beta. The variable is the logit, and the orders i and j are those by a and b.


def beta_score(a: Any, b: Any, log_x: Any, log_rest: Any, i: int, j: int) -> Any:
    """A derivative of the density, over the density. A tiny shape is a factor of it, and is kept apart."""
    tiny_a, tiny_b = (a < 1) & (a <= b), (b < 1) & (b < a)

    def cumulant(i: int, j: int) -> Any:
        if i and j:
            return psi(a + b, i + j - 1)
        own, other, is_tiny, log, k = (a, b, tiny_a, log_x, i - 1) if i else (b, a, tiny_b, log_rest, j - 1)
        change = np.where(is_tiny, psi(a + b, k) - psi(own + 1, k), psi_change(own, other, k))
        return change if k else change + log

    score = bell(cumulant, i, j)
    score = score + i * tiny_a / a * bell(cumulant, i - 1, j) if i else score
    return score + j * tiny_b / b * bell(cumulant, i, j - 1) if j else score


def beta_density_by_shapes(a: Any, b: Any, x: Any, i: int, j: int) -> Any:
    with np.errstate(all="ignore"):
        a, b, density = np.asarray(a, float), np.asarray(b, float), beta_density(a, b, x)
        return np.where(density == 0, 0, density * beta_score(a, b, np.log(x), np.log1p(-x), i, j))[()]


def beta_density_slope(ans: Any, a: Any, b: Any, x: Any, i: int, j: int) -> Any:
    rise = (a - 1) * ans + (i * beta_density_by_shapes(a, b, x, i - 1, j) if i else 0)
    fall = (b - 1) * ans + (j * beta_density_by_shapes(a, b, x, i, j - 1) if j else 0)
    return over(rise, x) - over(fall, 1 - x)


def rest_change(d: Any, x: Any) -> Any:
    """By how much `log(1 - x)` falls when the logit of x rises by d."""
    change = np.log1p(x * np.expm1(d))
    return np.where(d > 700, np.logaddexp(0, d + np.log(x)), change) if np.max(d) > 700 else change


def beta_exponent(u: Any, a: Any, b: Any, x: Any, side: Any) -> Any:
    return a * side * u - (a + b) * rest_change(side * u, x)


def beta_tail(a: Any, b: Any, x: Any, i: int, j: int) -> Any:
    """For x up to 1/2."""

    def integrand(u: Any, a: Any, b: Any, x: Any, side: Any) -> Any:
        d = side * u
        change = rest_change(d, x)
        score = beta_score(a, b, np.log(x) + d - change, np.log1p(-x) - change, i, j)
        return np.exp(a * d - (a + b) * change) * score

    side = np.where(special.betainc(a, b, x) < 0.5, -1.0, 1.0)
    length = reach(beta_exponent, a, b, x, side)
    noise = 1e-300
    if i + j > 1:  # where one shape is 1, the density is nearly linear in the other
        noise += (
            1e-14 * length * (-psi_change(a + 1, b, 1)) ** (i / 2) * (-psi_change(b + 1, a, 1)) ** (j / 2)
        )
    return -side * integral("betainc", integrand, length, a, b, x, side, noise=noise)


def betainc_by_shapes(a: Any, b: Any, x: Any, i: int, j: int) -> Any:
    shape, (a, b, x) = as_columns(a, b, x)
    with np.errstate(all="ignore"):
        start, share = a / (a + b) * b / (a + b + 1) * beta_density(a + 1, b + 1, x), np.zeros(len(a))
        start[(a <= 0) | (b <= 0)] = np.nan
        fill(share, (start > 0) & (x <= 0.5), lambda a, b, x: beta_tail(a, b, x, i, j), a, b, x)
        fill(share, (start > 0) & (x > 0.5), lambda a, b, x: -beta_tail(b, a, 1 - x, j, i), a, b, x)
        return (start * share).reshape(shape)[()]


helper(
    beta_density_by_shapes,
    lambda ans, a, b, x, i, j: beta_density_by_shapes(a, b, x, i + 1, j),
    lambda ans, a, b, x, i, j: beta_density_by_shapes(a, b, x, i, j + 1),
    beta_density_slope,
)
helper(
    betainc_by_shapes,
    lambda ans, a, b, x, i, j: betainc_by_shapes(a, b, x, i + 1, j),
    lambda ans, a, b, x, i, j: betainc_by_shapes(a, b, x, i, j + 1),
    lambda ans, a, b, x, i, j: beta_density_by_shapes(a, b, x, i, j),
)


def beta_side(function: Any, inverse: Any, other_inverse: Any, sign: int) -> None:
    def from_nearer_end(x: Any, a: Any, b: Any, p: Any) -> Any:
        """The quantile or its mirror image, with the shapes for that. One near 1 has lost the digits of `1 - x`."""
        is_high = x > 0.5
        return (
            is_high,
            np.where(is_high, b, a),
            np.where(is_high, a, b),
            np.where(is_high, other_inverse(b, a, p), x),
        )

    def by_shape(x: Any, a: Any, b: Any, p: Any, i: int, j: int) -> Any:
        is_high, a, b, x = from_nearer_end(x, a, b, p)
        low, high = np.where(is_high, 0, x), np.where(is_high, x, 0)  # at 0 there is nothing to integrate
        return over(
            betainc_by_shapes(a, b, high, j, i) - betainc_by_shapes(a, b, low, i, j), beta_density(a, b, x)
        )

    in_double(
        function,
        lambda ans, a, b, x: sign * betainc_by_shapes(a, b, x, 1, 0),
        lambda ans, a, b, x: sign * betainc_by_shapes(a, b, x, 0, 1),
        lambda ans, a, b, x: sign * beta_density(a, b, x),
    )
    in_double(
        inverse,
        lambda ans, a, b, p: by_shape(ans, a, b, p, 1, 0),
        lambda ans, a, b, p: by_shape(ans, a, b, p, 0, 1),
        lambda ans, a, b, p: sign / beta_density(*from_nearer_end(ans, a, b, p)[1:]),
    )


beta_side(special.betainc, special.betaincinv, special.betainccinv, 1)
beta_side(special.betaincc, special.betainccinv, special.betaincinv, -1)

# Student. The variable is `s = arcsinh(t / sqrt(df))`. As a beta function, its slope in a large df would cancel.


def log_cosh(s: Any) -> Any:
    return np.where(s < 20, 0.5 * np.log1p(np.sinh(s) ** 2), s - math.log(2))


def student_score(df: Any, s: Any, n: int) -> Any:
    """The n-th derivative of the density by df, at a fixed t, over the density."""
    w, rest = np.tanh(s) ** 2, np.cosh(s) ** -2.0

    def cumulant(k: int) -> Any:
        if k == 1:
            fall = np.where(s < 20, log1p_excess(np.sinh(s) ** 2), 2 * log_cosh(s) - w) - w / df
        else:  # the binomial terms of `(w + rest) ** k`, summed so that nothing cancels
            several = sum(math.comb(k, m) * w**m * rest ** (k - m) for m in range(2, k + 1))
            some = several + k * w * rest ** (k - 1)
            fall = math.factorial(k - 2) * (several - (k - 1) * some / df) * (-df) ** (1 - k)
        return student_log_peak(df, k) - fall / 2

    return bell(cumulant, n)


def student_density_by_df(df: Any, t: Any, n: int) -> Any:
    with np.errstate(all="ignore"):
        df = np.asarray(df, float)
        density, s = np.exp(student_log_density(df, t)), np.arcsinh(np.abs(t) / np.sqrt(df))
        return np.where(density == 0, 0, density * student_score(df, s, n))[()]


def student_density_slope(ans: Any, df: Any, t: Any, n: int) -> Any:
    """By Leibniz's rule. The slope of the log density is `-t - t * (1 - t * t) / (df + t * t)`."""
    u = 1 / (df + t * t)
    slope = -times(ans, t * (df + 1) * u)
    for k in range(1, n + 1):
        factor = math.perm(n, k) * (-u) ** k * t * (t * t - 1) * u
        slope = slope + times(student_density_by_df(df, t, n - k), factor)
    return slope


def stdtr_by_df(df: Any, t: Any, n: int) -> Any:
    def exponent(u: Any, df: Any, s: Any, top: Any) -> Any:
        return df * (top - log_cosh(s + u))

    def integrand(u: Any, df: Any, s: Any, top: Any) -> Any:
        return np.exp(exponent(u, df, s, top)) * student_score(df, s + u, n)

    def half(df: Any, t: Any, s: Any) -> Any:
        is_central = special.stdtr(df, -np.abs(t)) > 0.25  # the whole half has a slope of 0
        start = np.where(is_central, 0, s)
        columns = df, start, log_cosh(start)
        area = integral("stdtr", integrand, np.where(is_central, s, reach(exponent, *columns)), *columns)
        height = np.exp(student_log_peak(df, 0) + 0.5 * np.log(df) - df * columns[2])
        return np.where(is_central, 1, -1) * np.sign(t) * height * area

    shape, (df, t) = as_columns(df, t)
    with np.errstate(all="ignore"):
        s = np.arcsinh(np.abs(t) / np.sqrt(df))
        result = np.where(np.isnan(t) | ~(df > 0), np.nan, 0)
        fill(result, df * log_cosh(s) < 750, half, df, t, s)
    return result.reshape(shape)[()]


def student_density(df: Any, t: Any) -> Any:
    return np.exp(student_log_density(df, t))


helper(
    student_density_by_df, lambda ans, df, t, n: student_density_by_df(df, t, n + 1), student_density_slope
)
helper(
    stdtr_by_df,
    lambda ans, df, t, n: stdtr_by_df(df, t, n + 1),
    lambda ans, df, t, n: student_density_by_df(df, t, n),
)
in_double(special.stdtr, lambda ans, df, t: stdtr_by_df(df, t, 1), lambda ans, df, t: student_density(df, t))
in_double(
    special.stdtrit,
    lambda ans, df, p: -over(stdtr_by_df(df, ans, 1), student_density(df, ans)),
    lambda ans, df, p: 1 / student_density(df, ans),
)

# The same functions under the names of distributions


def fisher_share(m: Any, n: Any, x: Any, lower: Any, upper: Any) -> Any:
    """Of the beta variable and its mirror image, the smaller has all its digits."""
    is_low = frozen(m * x) < frozen(n)
    finite = np.where(is_low, x, 0)
    low, high = m * finite / (n + m * finite), np.where(is_low, 0, n / (n + m * x))
    return np.where(is_low, lower(m / 2, n / 2, low), upper(n / 2, m / 2, high))


written_as(special.chdtr, lambda v, x: special.gammainc(v / 2, x / 2))
written_as(special.chdtrc, lambda v, x: special.gammaincc(v / 2, np.where(x < 0, 0, x) / 2))
written_as(special.chdtri, lambda v, p: 2 * special.gammainccinv(v / 2, p))
written_as(special.gdtr, lambda rate, a, x: special.gammainc(a, rate * x))
written_as(special.gdtrc, lambda rate, a, x: special.gammaincc(a, rate * x))
written_as(special.pdtr, lambda k, mean: special.gammaincc(np.floor(k) + 1, mean))
written_as(special.pdtrc, lambda k, mean: special.gammainc(np.floor(k) + 1, mean))
written_as(special.fdtr, lambda m, n, x: fisher_share(m, n, x, special.betainc, special.betaincc))
written_as(special.fdtrc, lambda m, n, x: fisher_share(m, n, x, special.betaincc, special.betainc))
written_as(
    special.fdtri,
    lambda m, n, p: n / m * special.betaincinv(m / 2, n / 2, p) / special.betainccinv(n / 2, m / 2, p),
)
