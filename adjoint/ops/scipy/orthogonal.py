"""scipy.special: the orthogonal polynomials. The slope of each is one of the next lower degree, in a nearby family."""

import numpy as np
from scipy import special

from adjoint.errors import refuse
from adjoint.ops.registry import available, composite, constant, smooth
from adjoint.ops.scipy.precision import double, fixed, own_value, written_as
from adjoint.ops.traits import Trait

Array = np.ndarray


def are_degrees(n: Array) -> bool:
    return bool(np.all((n >= 0) & (n == np.rint(n))))


constant(are_degrees, tie=None, traits=Trait.STATIC_TYPE)


def whole(n: Array) -> Array:
    """As an integer, for which SciPy uses the recurrence."""
    if not are_degrees(n):
        refuse("a polynomial's degree is negative or fractional", "write it with `hyp1f1` or `hyp2f1`.")
    return np.asarray(n, np.int64)


def lowered(n: Array) -> Array:
    """The slope at degree 0 must be cleared by a factor."""
    return np.maximum(whole(n) - 1, 0)


def gegenbauer_slope(n: Array, alpha: Array | float, x: Array) -> Array:
    return 2 * alpha * (n > 0) * special.eval_gegenbauer(lowered(n), alpha + 1.0, double(x))


def laguerre_slope(n: Array, alpha: Array | float, x: Array) -> Array:
    return -1.0 * (n > 0) * special.eval_genlaguerre(lowered(n), alpha + 1.0, double(x))


def jacobi_slope(ans: Array, n: Array, a: Array, b: Array, x: Array) -> Array:
    return (n + a + b + 1) / 2 * (n > 0) * special.eval_jacobi(lowered(n), a + 1.0, b + 1.0, double(x))


smooth(special.eval_legendre, None, lambda ans, n, x: gegenbauer_slope(n, 0.5, x))
smooth(special.eval_sh_legendre, None, lambda ans, n, x: 2 * gegenbauer_slope(n, 0.5, 2 * double(x) - 1))
smooth(special.eval_chebyt, None, lambda ans, n, x: n * special.eval_chebyu(lowered(n), double(x)))
smooth(special.eval_chebyu, None, lambda ans, n, x: gegenbauer_slope(n, 1.0, x))
smooth(special.eval_gegenbauer, None, None, lambda ans, n, alpha, x: gegenbauer_slope(n, alpha, x))
smooth(special.eval_jacobi, None, None, None, jacobi_slope)
smooth(special.eval_laguerre, None, lambda ans, n, x: laguerre_slope(n, 0.0, x))
smooth(special.eval_genlaguerre, None, None, lambda ans, n, alpha, x: laguerre_slope(n, alpha, x))
smooth(special.eval_hermite, None, lambda ans, n, x: 2 * n * special.eval_hermite(lowered(n), x))
smooth(special.eval_hermitenorm, None, lambda ans, n, x: n * special.eval_hermitenorm(lowered(n), x))


def associated(m: Array, n: Array, x: Array, log_scale: Array) -> Array:
    """Legendre's function of order `abs(m)`, times `exp(log_scale)`, without its power of the sine."""
    order = np.abs(m)
    degree = np.maximum(whole(n) - whole(order), 0)
    size = np.exp(log_scale + order * np.log(2) + special.gammaln(order + 0.5)) / np.sqrt(np.pi)
    sign = np.where(m > 0, (-1.0) ** order, 1) * (order <= n)
    return sign * size * special.eval_gegenbauer(degree, order + 0.5, x)


def log_ratio(m: Array, n: Array) -> Array:
    return special.gammaln(np.maximum(n - np.abs(m), 0) + 1) - special.gammaln(n + np.abs(m) + 1)


def lpmv(m: Array, v: Array, x: Array) -> Array:
    return ((1 - x) * (1 + x)) ** (np.abs(m) / 2) * associated(m, v, x, log_ratio(m, v) * (m < 0))


written_as(special.lpmv, lpmv)


@composite(*available(special, "sph_harm_y"))
def sph_harm_y(n: Array, m: Array, theta: Array, phi: Array) -> Array:
    own = special.sph_harm_y(fixed(n), fixed(m), fixed(theta), fixed(phi))
    n, m, theta = np.asarray(n), np.asarray(m), double(np.asarray(theta))
    sine = np.sin(theta) * np.where(fixed(np.sin(theta)) < 0, -1, 1)
    part = sine ** np.abs(m) * associated(m, n, np.cos(theta), log_ratio(m, n) / 2)
    return own_value(own, np.sqrt((2 * n + 1) / (4 * np.pi)) * part * np.exp(1j * m * np.asarray(phi)))
