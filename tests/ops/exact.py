"""Derivatives of mpmath's functions, by differences with as many digits as they turn out to need."""

import functools
import itertools
import math

import mpmath as mp

NEGLIGIBLE = mp.mpf("1e-312")


@functools.lru_cache(256)
def value_at(f, point, moves=(), digits=70):
    """f at `point`, moved one step along axis k for each (k, sign) in `moves`."""
    with mp.workdps(digits):
        moved = [mp.mpmathify(x) for x in point]
        for k, sign in moves:
            moved[k] += sign * step(point[k])
        return mp.mpmathify(f(*moved))


def step(x):
    """A power of two, so that adding it is exact."""
    return mp.ldexp(1, math.frexp(abs(x))[1] - 80 if x else -700)


def stencil(axes):
    if len(axes) == 2 and axes[0] == axes[1]:
        return {((axes[0], 1),): 1, (): -2, ((axes[0], -1),): 1}
    corners = itertools.product([1, -1], repeat=len(axes))
    return {tuple(zip(axes, signs)): math.prod(signs) / 2 ** len(axes) for signs in corners}


@functools.cache
def derivative(f, point, axes):
    """The partial derivative by one or two arguments, to about 14 digits."""
    digits = 70 if all(point[k] for k in axes) else 480
    while True:
        with mp.workdps(digits):
            terms = [weight * value_at(f, point, moves, digits) for moves, weight in stencil(axes).items()]
            size = mp.fprod(step(point[k]) for k in axes)
            result, noise = mp.fsum(terms) / size, max(map(abs, terms)) * mp.eps / size
            if not noise > max(1e-14 * abs(result), NEGLIGIBLE):
                return complex(result)
            digits = min(2 * digits, digits + int(mp.log10(noise / NEGLIGIBLE)) + 1)


def sensitivity(f, point, axes, change):
    """How far the derivative moves when the arguments change by this fraction. No formula need do better."""
    neighbours = [(*point[:k], x * (1 - change), *point[k + 1 :]) for k, x in enumerate(point)]
    return sum(
        abs(derivative(f, other, axes) - derivative(f, point, axes))
        for other, x in zip(neighbours, point)
        if type(x) is not int
    )
