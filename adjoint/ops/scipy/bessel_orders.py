"""Derivatives of Bessel functions by their order v, for real arguments.

Each function is an integral of `exp(x * sinh(w) - v * w)` or the like, along a path through a saddle. So its n-th
derivative is its value times the mean of `(-w) ** n`. At a distance d from the saddle the exponent has changed by
`right * exp_excess(d) + left * exp_excess(-d)`. The paths are straight legs, along each of which it falls.
"""

import math
from typing import Any

import numpy as np
from scipy import special

from adjoint.errors import refuse
from adjoint.runtime.products import times
from adjoint.runtime.quadrature import as_columns, exp_excess, fill, integral, reach

SLANT = 1 / math.sqrt(3) + 1j
"""A direction of descent both from a simple saddle, and from the double one where v equals x."""


def exponent(u: Any, start: Any, step: Any, right: Any, left: Any) -> Any:
    d = start + step * u
    return right * exp_excess(d) + left * exp_excess(-d)


def leg(curve: Any, start: Any, step: Any, limit: Any) -> Any:
    """The integrals of the exponential times `weights(w, v)`, from `saddle + start`, for at most `limit` steps."""
    weights, v, saddle, right, left = curve

    def fall(u: Any, top: Any, *path: Any) -> Any:
        return np.where(u > limit, -np.inf, exponent(u, *path) - top)

    def integrand(u: Any, v: Any, saddle: Any, start: Any, step: Any, right: Any, left: Any) -> Any:
        return np.exp(exponent(u, start, step, right, left)) * weights(saddle + start + step * u, v)

    path = np.broadcast_arrays(start, step, right, left)
    top = exponent(0.0, *path)
    length = np.where(top.real > -700, np.minimum(reach(fall, top, *path), limit), 0)
    return step * integral("a Bessel function", integrand, length, v, saddle, *path)


def powers(n: int) -> Any:
    return lambda w, v: np.stack([(-w) ** k for k in range(n + 1)])


def k_shares(v: Any, x: Any, n: int) -> Any:
    """The derivatives of K up to the n-th, over K. The path is folded at 0, so that odd ones do not cancel."""

    def folded(w: Any, v: Any) -> Any:
        mirrored = np.expm1(-2 * v * w)
        return np.stack([w**k * (-mirrored if k % 2 else 2 + mirrored) for k in range(n + 1)])

    saddle, right = np.arcsinh(v / x), (np.hypot(v, x) + v) / 2
    curve = folded, v, saddle, -right, -x / right * x / 4
    moments = leg(curve, 0.0, 1.0, np.inf) - leg(curve, 0.0, -1.0, saddle)
    return moments / moments[0]


def i_shares(v: Any, x: Any, n: int) -> Any:
    right = (np.hypot(v, x) + v) / 2
    curve = powers(n), v, np.arcsinh(v / x), right, x / right * x / 4
    moments = onwards(curve, 1j, np.pi).imag
    return moments / moments[0]


def onwards(curve: Any, step: complex, height: Any) -> Any:
    """From the saddle up to the line whose imaginary part is pi, and along that."""
    return leg(curve, 0.0, step, height) + leg(curve, step * height, 1.0, np.inf)


def waves(v: Any, x: Any, n: int) -> Any:
    """The derivatives of J and of Y, for v up to x."""
    root = np.sqrt(x - v) * np.sqrt(x + v)
    angle = np.arctan2(root, v)
    curve = powers(n), v, 1j * angle, (v + 1j * root) / 2, (1j * root - v) / 2
    behind = leg(curve, 0.0, -1 - 1j, angle) + leg(curve, (-1 - 1j) * angle, -1.0, np.inf)
    moments = onwards(curve, SLANT, np.pi - angle) - behind
    hankel = (special.jv(v, x) + 1j * special.yv(v, x)) * (moments / moments[0])
    return np.stack([hankel.real, hankel.imag])


def slopes(v: Any, x: Any, n: int) -> Any:
    """The same for v above x, where J has one real saddle, and Y, which is far larger, has the other too."""
    root = np.sqrt(v - x) * np.sqrt(v + x)
    saddle, large = np.arcsinh(root / x), (v + root) / 2
    small = x / large * x / 4
    beyond, curve = (
        onwards((powers(n), v, saddle, large, -small), SLANT, np.pi),
        (powers(n), v, -saddle, small, -large),
    )
    before = leg(curve, 0.0, 1.0, 2 * saddle) - leg(curve, 0.0, -1.0, np.inf)
    real = before + np.exp(2 * (root - v * saddle)) * beyond.real
    return np.stack([special.jv(v, x) * (beyond.imag / beyond.imag[0]), special.yv(v, x) * (real / real[0])])


def turned(derivatives: Any, v: Any, quarters: int, n: int) -> Any:
    """The n-th derivative of a function times `cos(pi * (v + quarters / 2))`, which is exact at whole orders."""
    whole = np.rint(2 * v)
    cosine, sine = np.cos(np.pi * (v - whole / 2)), np.sin(np.pi * (v - whole / 2))
    turns = [cosine, -sine, -cosine, sine]
    return sum(
        math.comb(n, k) * np.pi**k * times(np.choose(((whole + quarters + k) % 4).astype(int), turns), f)
        for k, f in enumerate(derivatives[::-1])
    )


def at_positive(v: Any, x: Any, name: str, n: int) -> Any:
    """A negative order is reflected."""
    is_negative, v = v < 0, np.abs(v)
    if name[0] == "k":
        result = getattr(special, name)(v, x) * k_shares(v, x, n)[n]
    elif name[0] == "i":
        result = getattr(special, name)(v, x) * i_shares(v, x, n)[n]

        def reflection(v: Any, x: Any) -> Any:
            k = special.kv(v, x) * (np.exp(-x) if name == "ive" else 1)
            return 2 / np.pi * turned(k * k_shares(v, x, n), v, -1, n)

        fill(extra := np.zeros(len(v)), is_negative, reflection, v, x)
        result = result + extra
    else:
        both = np.zeros((2, n + 1, len(v)))
        fill(both, v <= x, lambda v, x: waves(v, x, n), v, x)
        fill(both, v > x, lambda v, x: slopes(v, x, n), v, x)
        own, other, quarters = (both[0], both[1], 1) if name == "jv" else (both[1], both[0], -1)
        result = own[n]
        if is_negative.any():
            result = np.where(is_negative, turned(own, v, 0, n) + turned(other, v, quarters, n), result)
    return np.where(is_negative, (-1) ** n * result, result)


def by_order(v: Any, x: Any, name: str, n: int) -> Any:
    """The n-th derivative of the function of `scipy.special` that has this name."""
    shape, (v, x) = as_columns(v, x)
    if name[0] in "ji" and np.any((x < 0) & (v == np.rint(v))):
        cause = f"the order of `{name}` is differentiated at a negative argument, where only whole orders are real"
        refuse(cause, "hold the order fixed with `adjoint.stop_gradient`.")
    with np.errstate(all="ignore"):
        value = getattr(special, name)(v, x)
        result = np.where((value == 0) & ((x != 0) | (v > 0)), 0, value * np.inf)
        is_regular = (x > 0) & (x < np.inf) & np.isfinite(value) & np.isfinite(v)
        fill(result, is_regular, lambda v, x: at_positive(v, x, name, n), v, x)
    return result.reshape(shape)[()]
