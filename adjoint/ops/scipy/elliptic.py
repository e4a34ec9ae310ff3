"""scipy.special: elliptic integrals. The usual slopes in m would divide 0 by 0 at the origin."""

import math
from typing import Any

import numpy as np
from scipy import special

from adjoint.ops.registry import composite
from adjoint.ops.scipy.precision import double, fixed, helper, in_double, own_value
from adjoint.runtime.quadrature import as_columns, fill, integral


def ellipk_slope(ans: Any, m: Any) -> Any:
    near = np.abs(m) < 0.37  # further out, SciPy's hyp2f1 is slow and then overflows
    series = np.pi / 8 * special.hyp2f1(1.5, 1.5, 2.0, np.where(near, m, 0))
    return np.where(near, series, 0.5 * (special.ellipe(m) / (1 - m) - ans) / np.where(near, 1, m))


def ellipe_slope(ans: Any, m: Any) -> Any:
    near = np.abs(m) < 0.37
    series = -np.pi / 8 * special.hyp2f1(0.5, 1.5, 2.0, np.where(near, m, 0))
    return np.where(near, series, 0.5 * (ans - special.ellipk(m)) / np.where(near, 1, m))


in_double(special.ellipk, ellipk_slope)
in_double(special.ellipe, ellipe_slope)

# The incomplete ones integrate `(1 - m * sin(angle) ** 2) ** power`, for powers of -1/2 and 1/2.


def elliptic_integrand(angle: Any, m: Any, power: float, n: int) -> Any:
    """Its n-th derivative by m."""
    sine, cosine = np.sin(angle), np.cos(angle)
    base = np.where(m > 0.5, cosine * cosine + (1 - m) * sine * sine, 1 - m * sine * sine)
    return special.poch(-power, n) * (sine * sine / base) ** n * base**power


def elliptic_integrand_slope(ans: Any, angle: Any, m: Any, power: float, n: int) -> Any:
    slope = m * elliptic_integrand(angle, m, power - 1, n)
    slope = slope + n * elliptic_integrand(angle, m, power - 1, n - 1) if n else slope
    return -power * np.sin(2 * angle) * slope


def elliptic_by_m(angle: Any, m: Any, power: float, n: int) -> Any:
    """The variable is u, where `tan(angle) = sinh(u) / k`, which keeps the singularities away from the path."""

    def integrand(u: Any, m: Any, k: Any) -> Any:
        tangent = np.sinh(u) / k
        secant = 1 + tangent * tangent
        base = 1 + (1 - m) * tangent * tangent
        return (tangent * tangent / base) ** n * (base / secant) ** power * np.cosh(u) / k / secant

    def area(tangent: Any, m: Any) -> Any:
        k = np.sqrt(np.maximum(1 - m, 1))
        return integral("ellipkinc" if power < 0 else "ellipeinc", integrand, np.arcsinh(k * tangent), m, k)

    shape, (angle, m) = as_columns(angle, m)
    with np.errstate(all="ignore"):
        tangent = np.tan(angle)
        turns = np.rint((angle - np.arctan(tangent)) / math.pi)
        base = 1 + (1 - m) * tangent * tangent
        part = np.where(base == 0, np.inf, np.nan)
        whole = np.where(turns == 0, 0, np.where(m == 1, np.inf, np.nan))
        fill(part, base > 0, area, np.abs(tangent), m)
        fill(whole, (turns != 0) & (m < 1), area, np.full(len(m), 1e25), m)
        return (special.poch(-power, n) * (np.sign(tangent) * part + 2 * turns * whole)).reshape(shape)[()]


def incomplete(function: Any, power: float) -> None:
    in_double(
        function,
        lambda ans, angle, m: elliptic_integrand(angle, m, power, 0),
        lambda ans, angle, m: elliptic_by_m(angle, m, power, 1),
    )


helper(
    elliptic_integrand,
    elliptic_integrand_slope,
    lambda ans, angle, m, power, n: elliptic_integrand(angle, m, power, n + 1),
)
helper(
    elliptic_by_m,
    lambda ans, angle, m, power, n: elliptic_integrand(angle, m, power, n),
    lambda ans, angle, m, power, n: elliptic_by_m(angle, m, power, n + 1),
)
incomplete(special.ellipkinc, -0.5)
incomplete(special.ellipeinc, 0.5)


# Jacobi's functions are those of the amplitude, which inverts `ellipkinc`.


def amplitude(u: Any, m: Any) -> Any:
    return special.ellipj(u, m)[3]


helper(
    amplitude,
    lambda ans, u, m: elliptic_integrand(ans, m, 0.5, 0),
    lambda ans, u, m: -elliptic_integrand(ans, m, 0.5, 0) * elliptic_by_m(ans, m, -0.5, 1),
)


@composite(special.ellipj)
def ellipj(u: Any, m: Any) -> Any:
    own, m = special.ellipj(fixed(u), fixed(m)), double(np.asarray(m))
    angle = amplitude(double(np.asarray(u)), m)
    formulas = np.sin(angle), np.cos(angle), elliptic_integrand(angle, m, 0.5, 0), angle
    return tuple([own_value(value, formula) for value, formula in zip(own, formulas)])
