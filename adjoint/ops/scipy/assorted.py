"""scipy.special: the functions that belong to no larger family here."""

import math

import numpy as np
from scipy import special

from adjoint.errors import refuse
from adjoint.ops.registry import constant
from adjoint.ops.scipy.gamma import psi_change
from adjoint.ops.scipy.precision import in_double, written_as
from adjoint.ops.scipy.special import box_cox_by_power
from adjoint.ops.traits import Trait
from adjoint.runtime.special import frozen

Array = np.ndarray

# Elementary functions

written_as(special.exp2, np.exp2)
written_as(special.cbrt, np.cbrt)
written_as(special.exp10, lambda x: np.power(10.0, x))
written_as(special.tandg, lambda x: np.tan(np.deg2rad(x)))
written_as(special.cotdg, lambda x: np.tan(np.deg2rad(90 - x)))
written_as(special.powm1, lambda x, y: np.power(x, y))
written_as(special.pseudo_huber, lambda delta, r: r * r / (1 + np.hypot(1, r / delta)))


def inverse_by_value(x: Array, y: Array, power: Array) -> Array:
    return x / (1 + power * y)


def inverse_by_power(x: Array, y: Array, power: Array) -> Array:
    is_near = np.abs(frozen(power * y)) < 0.1
    series = y * special.hyp2f1(1.0, 1.0, 2.0, np.where(is_near, -power * y, 0))
    log = np.where(is_near, series, np.log1p(power * y) / np.where(is_near, 1, power))
    return -box_cox_by_power(log, power) * inverse_by_value(x, y, power)


in_double(special.inv_boxcox, inverse_by_value, inverse_by_power)
in_double(
    special.inv_boxcox1p,
    lambda ans, y, power: inverse_by_value(special.inv_boxcox(y, power), y, power),
    lambda ans, y, power: inverse_by_power(special.inv_boxcox(y, power), y, power),
)

# Ratios of gamma functions


def binomial(n: Array, k: Array) -> Array:
    """By reflection where it passes through its zeros, as it does at whole n below k."""
    small = np.where(frozen(k) < frozen(n - k), k, n - k)
    is_inside = frozen(small) > -0.5
    inside, outside = np.where(is_inside, small, 0), np.where(is_inside, -0.5, small)
    return np.where(
        is_inside,
        1 / ((n + 1) * special.beta(n - inside + 1, inside + 1)),
        np.sin(-np.pi * outside) / np.pi * special.beta(n + 1, -outside),
    )


def is_at_a_pole(z: Array) -> bool:
    return bool(np.any((z <= 0) & (z == np.rint(z))))


def off_the_poles(z: Array) -> Array:
    if is_at_a_pole(z):
        refuse("`poch` starts at a pole of the gamma function", "multiply its factors out.")
    return z


constant(is_at_a_pole, tie=None, traits=Trait.STATIC_TYPE)
written_as(special.binom, binomial)
in_double(
    special.poch,
    lambda ans, z, m: ans * psi_change(off_the_poles(z), m, 0),
    lambda ans, z, m: ans * special.digamma(off_the_poles(z) + m),
)

# Other spellings of the Bessel function K

written_as(special.k0e, lambda x: special.kve(0, x))
written_as(special.k1e, lambda x: special.kve(1, x))
written_as(special.kn, lambda n, x: special.kv(np.trunc(n), x))

# Integrals, and inverses


def expn_slope(ans: Array, n: Array, x: Array) -> Array:
    return -np.where(n >= 1, special.expn(np.maximum(n - 1, 0), x), ans * (1 + 1 / np.where(n >= 1, 1, x)))


def spence_slope(ans: Array, z: Array) -> Array:
    is_near = np.abs(1 - frozen(z)) < 0.1
    far = np.where(is_near, 2, z)
    return np.where(
        is_near, -special.hyp2f1(1.0, 1.0, 2.0, np.where(is_near, 1 - z, 0)), np.log(far) / (1 - far)
    )


in_double(special.expn, None, expn_slope)
in_double(special.spence, spence_slope)
in_double(special.wrightomega, lambda ans, z: 1 / (1 + 1 / ans))
in_double(special.ndtri_exp, lambda ans, y: math.sqrt(math.pi / 2) * special.erfcx(-ans / math.sqrt(2)))
in_double(
    special.owens_t,
    lambda ans, h, a: -np.exp(-h * h / 2) * special.erf(a * h / math.sqrt(2)) / math.sqrt(8 * math.pi),
    lambda ans, h, a: np.exp(-h * h * (1 + a * a) / 2) / (2 * math.pi * (1 + a * a)),
)
