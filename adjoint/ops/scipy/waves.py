"""scipy.special: the functions of diffraction, which give several results at once."""

from collections.abc import Callable

import numpy as np
from scipy import special

from adjoint.ops.registry import composite
from adjoint.ops.scipy.precision import double, helper

Array = np.ndarray


def fresnel_part(x: Array, k: int) -> Array:
    return special.fresnel(x)[k]


def sici_part(x: Array, k: int) -> Array:
    return special.sici(x)[k]


def airy_part(x: Array, k: int) -> Array:
    return special.airy(x)[k]


def fresnel_slope(ans: Array, x: Array, k: int) -> Array:
    phase = np.pi / 2 * double(x) * double(x)
    return np.cos(phase) if k else np.sin(phase)


def sici_slope(ans: Array, x: Array, k: int) -> Array:
    return np.cos(double(x)) / x if k else np.sinc(double(x) / np.pi)


def airy_slope(ans: Array, x: Array, k: int) -> Array:
    """Each function is followed by its derivative, and y'' = x y."""
    return x * airy_part(double(x), k - 1) if k % 2 else airy_part(double(x), k + 1)


def in_parts(function: np.ufunc, part: Callable[[Array, int], Array]) -> None:
    count = function.nout

    @composite(function)
    def definition(x: Array) -> tuple[Array, ...]:
        return tuple([part(np.asarray(x), k) for k in range(count)])


helper(fresnel_part, fresnel_slope)
helper(sici_part, sici_slope)
helper(airy_part, airy_slope)
in_parts(special.fresnel, fresnel_part)
in_parts(special.sici, sici_part)
in_parts(special.airy, airy_part)
