"""scipy.special: Carlson's symmetric elliptic integrals.

Each is an integral of a product of powers of `t + x`, and a derivative only raises one power. The usual closed
forms would divide 0 by 0 wherever two arguments are equal, as they are for a spheroid.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from adjoint.errors import refuse
from adjoint.ops.scipy.precision import helper, in_double, written_as
from adjoint.runtime.products import times
from adjoint.runtime.special import frozen

Array = np.ndarray
STEP, MARGIN = 0.4, 76.0
"""In log(t). The integrand is analytic within pi of that axis, and falls at least like exp(-|log(t)| / 2)."""


def carlson(x: Array, y: Array, z: Array, p: Array, a: float, b: float, c: float, d: float) -> Array:
    """The integral over t > 0 of `(t + x)**-a (t + y)**-b (t + z)**-c (t + p)**-d`, by the trapezoid rule."""
    points, powers = np.stack(np.broadcast_arrays(x, y, z, p), -1), np.array([a, b, c, d])
    if np.iscomplexobj(points) or np.any(points[..., 3] < 0):
        cause = "one of Carlson's integrals is differentiated at a complex argument, or as a principal value"
        refuse(cause, "transform it to positive arguments.")
    with np.errstate(all="ignore"):
        logs = np.log(points.astype(float))
        is_finite = np.isfinite(logs)
        low = np.min(logs, -1, where=is_finite, initial=750) - MARGIN
        high = np.max(logs, -1, where=is_finite, initial=-750) + MARGIN
        total = np.zeros(low.shape)
        for k in range(int(np.max(high - low, initial=0) / STEP) + 1):
            u = low + k * STEP
            total += np.exp(u - np.logaddexp(u[..., None], logs) @ powers)
    return np.where((points == 0) @ powers >= 1, np.inf, STEP * total)[()]


def raised(k: int) -> Callable[..., Array]:
    def partial(
        ans: Array, x: Array, y: Array, z: Array, p: Array, a: float, b: float, c: float, d: float
    ) -> Array:
        return -times(
            (a, b, c, d)[k], carlson(x, y, z, p, a + (k == 0), b + (k == 1), c + (k == 2), d + (k == 3))
        )

    return partial


def second_kind_slope(x: Array, y: Array, z: Array) -> Array:
    """That of `elliprg` by z."""
    slope = (times(x, special.elliprd(y, z, x)) + times(y, special.elliprd(z, x, y))) / 12
    return np.where(frozen(x + y) == 0, 0.25 / np.sqrt(z), slope)


helper(carlson, *map(raised, range(4)))
written_as(special.elliprc, lambda x, y: carlson(x, y, y, y, 0.5, 0.0, 0.0, 1.0) / 2)
written_as(special.elliprd, lambda x, y, z: 1.5 * carlson(x, y, z, z, 0.5, 0.5, 0.5, 1.0))
written_as(special.elliprj, lambda x, y, z, p: 1.5 * carlson(x, y, z, p, 0.5, 0.5, 0.5, 1.0))
in_double(
    special.elliprf,
    lambda ans, x, y, z: -special.elliprd(y, z, x) / 6,
    lambda ans, x, y, z: -special.elliprd(z, x, y) / 6,
    lambda ans, x, y, z: -special.elliprd(x, y, z) / 6,
)
in_double(
    special.elliprg,
    lambda ans, x, y, z: second_kind_slope(y, z, x),
    lambda ans, x, y, z: second_kind_slope(z, x, y),
    lambda ans, x, y, z: second_kind_slope(x, y, z),
)
in_double(special.ellipkm1, lambda ans, p: -special.elliprd(0.0, 1.0, p) / 6)
