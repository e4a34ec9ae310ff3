"""scipy.special: Bessel functions. The recurrences avoid dividing by x, so they hold at 0."""

from typing import Any

import numpy as np
from scipy import special

from adjoint.ops.registry import smooth
from adjoint.ops.scipy.precision import double, in_double
from adjoint.ops.scipy.special import real_only
from adjoint.ops.ties import Role, Site
from adjoint.runtime.asymptotics import bessel_reach, hankel_tail


def whole(n: Any) -> Any:
    """An order as SciPy reads it where it must be an integer."""
    return n - np.fmod(n, 1)


smooth(special.j0, lambda ans, x: -special.j1(x))
smooth(special.y0, lambda ans, x: -special.y1(x))
smooth(special.i0, lambda ans, x: special.i1(x))
smooth(special.k0, lambda ans, x: -special.k1(x))
smooth(special.j1, lambda ans, x: 0.5 * (special.j0(x) - special.jv(2, x)))
smooth(special.y1, lambda ans, x: special.y0(x) - ans / x)
smooth(special.i1, lambda ans, x: 0.5 * (special.i0(x) + special.iv(2, x)))
smooth(special.k1, lambda ans, x: -special.k0(x) - ans / x)
smooth(special.jv, None, lambda ans, v, x: 0.5 * (special.jv(v - 1, x) - special.jv(v + 1, x)))
smooth(special.yv, None, lambda ans, v, x: 0.5 * (special.yv(v - 1, x) - special.yv(v + 1, x)))
smooth(special.yn, None, lambda ans, n, x: 0.5 * (special.yn(whole(n) - 1, x) - special.yn(whole(n) + 1, x)))
smooth(special.iv, None, lambda ans, v, x: 0.5 * (special.iv(v - 1, x) + special.iv(v + 1, x)))
smooth(special.kv, None, lambda ans, v, x: -0.5 * (special.kv(v - 1, x) + special.kv(v + 1, x)))


def spherical_slope(ans: Any, n: Any, z: Any, derivative: Any = False) -> Any:
    n, z = whole(n), double(z)
    below, above = (
        special.spherical_jn(np.maximum(n - 1, 0), z, derivative),
        special.spherical_jn(n + 1, z, derivative),
    )
    return (n * below - (n + 1) * above) / (2 * n + 1)


smooth(special.spherical_jn, None, spherical_slope)

# The scaled functions of every order have the same leading term, so far out their recurrences cancel.


def ive_slope(ans: Any, v: Any, x: Any, neighbours: Any) -> Any:
    """`neighbours` is the mean of the functions of the orders on either side."""
    side, size = np.sign(real_only(x, "ive")), np.abs(x)
    parity = np.where(v % 2 == 1, 1, side)  # of the slope: only whole orders reach negative x
    return np.where(
        size > bessel_reach(v), parity * hankel_tail(v, size, -1, 1) / np.pi, neighbours - side * ans
    )


def kve_slope(ans: Any, v: Any, x: Any) -> Any:
    near = ans - 0.5 * (special.kve(v - 1, x) + special.kve(v + 1, x))
    return np.where(np.abs(x) > bessel_reach(v), hankel_tail(v, x, 1, 1), near)


def ive_neighbours(v: Any, x: Any) -> Any:
    return 0.5 * (special.ive(v - 1, x) + special.ive(v + 1, x))


SCALED_BY_ABS = Site(lambda ans, *args: args[-1] == 0, Role.KINK)
"""These three have the factor `exp(-abs(x))`."""
in_double(special.i0e, lambda ans, x: ive_slope(ans, 0, x, special.i1e(x)), tie=SCALED_BY_ABS)
in_double(
    special.i1e,
    lambda ans, x: ive_slope(ans, 1, x, 0.5 * (special.i0e(x) + special.ive(2, x))),
    tie=SCALED_BY_ABS,
)
in_double(special.ive, None, lambda ans, v, x: ive_slope(ans, v, x, ive_neighbours(v, x)), tie=SCALED_BY_ABS)
in_double(special.kve, None, kve_slope)
smooth(hankel_tail, None, lambda ans, v, x, sign, n: hankel_tail(v, x, sign, n + 1))
