"""scipy.special: Bessel functions. The recurrences avoid dividing by x, so they hold at 0."""

from typing import Any

import numpy as np
from scipy import special

from adjoint.errors import refuse
from adjoint.ops.registry import smooth
from adjoint.ops.scipy.bessel_orders import by_order
from adjoint.ops.scipy.precision import double, helper, in_double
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
smooth(special.yn, None, lambda ans, n, x: 0.5 * (special.yn(whole(n) - 1, x) - special.yn(whole(n) + 1, x)))


def slope(f: Any, v: Any, name: str) -> Any:
    """The recurrences hold for derivatives by the order too."""
    if name[0] in "jy":
        return 0.5 * (f(v - 1) - f(v + 1))
    return (0.5 if name[0] == "i" else -0.5) * (f(v - 1) + f(v + 1))


def of_any_order(function: Any, name: str) -> None:
    smooth(
        function,
        lambda ans, v, x: by_order(v, real_argument(x), name, 1),
        lambda ans, v, x: slope(lambda order: function(order, x), v, name),
    )


def real_argument(x: Any) -> Any:
    if np.iscomplexobj(x):
        cause = "the order of a Bessel function is differentiated at a complex argument"
        refuse(cause, "hold the order fixed with `adjoint.stop_gradient`.")
    return x


for name in ("jv", "yv", "iv", "kv"):
    of_any_order(getattr(special, name), name)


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
        size > bessel_reach(v), parity * hankel_tail(v, size, -1, 1, 0) / np.pi, neighbours - side * ans
    )


def kve_slope(ans: Any, v: Any, x: Any) -> Any:
    near = ans - 0.5 * (special.kve(v - 1, x) + special.kve(v + 1, x))
    return np.where(np.abs(x) > bessel_reach(v), hankel_tail(v, x, 1, 1, 0), near)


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
in_double(
    special.ive,
    lambda ans, v, x: by_order(v, real_argument(x), "ive", 1),
    lambda ans, v, x: ive_slope(ans, v, x, ive_neighbours(v, x)),
    tie=SCALED_BY_ABS,
)
in_double(special.kve, lambda ans, v, x: by_order(v, real_argument(x), "kve", 1), kve_slope)
smooth(
    hankel_tail,
    lambda ans, v, x, sign, n, m: hankel_tail(v, x, sign, n, m + 1),
    lambda ans, v, x, sign, n, m: hankel_tail(v, x, sign, n + 1, m),
)


def by_order_slope(ans: Any, v: Any, x: Any, name: str, n: int) -> Any:
    near = slope(lambda order: by_order(order, x, name, n), double(v), name)
    if name == "kve":
        return np.where(x > bessel_reach(v), hankel_tail(v, x, 1, 1, n), near + ans)
    if name == "ive":
        return np.where(x > bessel_reach(v), hankel_tail(v, x, -1, 1, n) / np.pi, near - ans)
    return near


helper(by_order, lambda ans, v, x, name, n: by_order(v, x, name, n + 1), by_order_slope)
