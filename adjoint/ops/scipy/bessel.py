"""scipy.special: Bessel functions. The recurrences avoid dividing by x, so they hold at 0."""

from typing import Any

import numpy as np
from scipy import special

from adjoint.errors import refuse
from adjoint.ops.registry import composite, smooth
from adjoint.ops.scipy.bessel_orders import by_order
from adjoint.ops.scipy.precision import double, helper, in_double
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
    if name[0] in "jyh":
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


def hankel(function: Any, scaled: Any, unit: complex) -> None:
    """It is `jv + unit * yv`, and is scaled by `exp(-unit * z)`."""

    def by_its_order(v: Any, x: Any) -> Any:
        return by_order(v, real_argument(x), "jv", 1) + unit * by_order(v, x, "yv", 1)

    def scaled_slope(ans: Any, v: Any, z: Any) -> Any:
        """Far out it is a multiple of `kve(v, x)`, except along one side of its cut."""
        x = -unit * z
        is_by_cut = (np.real(z) < 0) & (np.real(x) <= 0) & (np.real(x) > -20)
        far = -unit * ans * hankel_tail(v, x, 1, 1, 0) / hankel_tail(v, x, 1, 0, 0)
        near = slope(lambda order: scaled(order, z), v, "hankel") - unit * ans
        return np.where((np.abs(z) > bessel_reach(v)) & np.logical_not(is_by_cut), far, near)

    in_double(
        function,
        lambda ans, v, z: by_its_order(v, z),
        lambda ans, v, z: slope(lambda order: function(order, z), v, "hankel"),
    )
    in_double(
        scaled,
        lambda ans, v, z: by_its_order(v, z) * np.exp(-unit * z),
        scaled_slope,
    )


hankel(special.hankel1, special.hankel1e, 1j)
hankel(special.hankel2, special.hankel2e, -1j)


def spherical(function: Any, down: int, up: int) -> None:
    """`down` and `up` are the signs of the orders on either side."""

    def partial(ans: Any, n: Any, z: Any, derivative: Any = False) -> Any:
        n, z = whole(n), double(z)
        below, above = function(np.maximum(n - 1, 0), z, derivative), function(n + 1, z, derivative)
        return (down * n * below + up * (n + 1) * above) / (2 * n + 1)

    smooth(function, None, partial)


spherical(special.spherical_jn, 1, -1)
spherical(special.spherical_yn, 1, -1)
spherical(special.spherical_in, 1, 1)
spherical(special.spherical_kn, -1, -1)

# The scaled functions of every order have the same leading term, so far out their recurrences cancel.


def ive_slope(ans: Any, v: Any, x: Any, neighbours: Any) -> Any:
    """`neighbours` is the mean of the functions of the orders on either side."""
    side, size = np.sign(x), np.abs(x)
    parity = np.where(v % 2 == 1, 1, side)  # of the slope: only whole orders reach negative x
    return np.where(
        size > bessel_reach(v), parity * hankel_tail(v, size, -1, 1, 0) / np.pi, neighbours - side * ans
    )


def kve_slope(ans: Any, v: Any, x: Any) -> Any:
    near = ans - 0.5 * (special.kve(v - 1, x) + special.kve(v + 1, x))
    return np.where(np.abs(x) > bessel_reach(v), hankel_tail(v, x, 1, 1, 0), near)


def ive_neighbours(v: Any, x: Any) -> Any:
    return 0.5 * (special.ive(v - 1, x) + special.ive(v + 1, x))


def real_ive(v: Any, x: Any) -> Any:
    return special.ive(v, x)


SCALED_BY_ABS = Site(lambda ans, *args: args[-1] == 0, Role.KINK)
"""These three have the factor `exp(-abs(x))`."""
in_double(special.i0e, lambda ans, x: ive_slope(ans, 0, x, special.i1e(x)), tie=SCALED_BY_ABS)
in_double(
    special.i1e,
    lambda ans, x: ive_slope(ans, 1, x, 0.5 * (special.i0e(x) + special.ive(2, x))),
    tie=SCALED_BY_ABS,
)
in_double(
    real_ive,
    lambda ans, v, x: by_order(v, x, "ive", 1),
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


# The scale of `ive`, `jve` and `yve` is not analytic, so it becomes an operand of its own.


def scaled(v: Any, z: Any, exponent: Any, name: str) -> Any:
    """The function times `exp(-exponent)`, where that is the factor which SciPy gives it."""
    return getattr(special, name)(v, z)


helper(
    scaled,
    lambda ans, v, z, exponent, name: by_order(v, real_argument(z), name[:2], 1),
    lambda ans, v, z, exponent, name: slope(lambda order: scaled(order, z, exponent, name), v, name),
    lambda ans, v, z, exponent, name: -ans,
)


@composite(special.ive)
def ive(v: Any, z: Any) -> Any:
    return scaled(v, z, np.abs(np.real(z)), "ive") if np.iscomplexobj(z) else real_ive(v, z)


@composite(special.jve)
def jve(v: Any, z: Any) -> Any:
    return scaled(v, z, np.abs(np.imag(z)) if np.iscomplexobj(z) else 0.0, "jve")


@composite(special.yve)
def yve(v: Any, z: Any) -> Any:
    return scaled(v, z, np.abs(np.imag(z)) if np.iscomplexobj(z) else 0.0, "yve")
