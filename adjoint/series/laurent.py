"""Truncated Laurent series in ε, one for each element of an array.

A coefficient that the operands' orders do not determine is NaN. Zero times NaN is zero, so what is known stays known.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from adjoint.runtime.products import times

Array = NDArray[Any]
CANCELLED = 0.8
"""A sum below eps to this power, as a share of its terms, is zero but for rounding."""


@dataclass(frozen=True)
class Series:
    terms: Array
    """The coefficients along the first axis, from that of `ε ** -poles` up."""
    poles: int

    @property
    def value(self) -> Array:
        return self.terms[self.poles]

    @property
    def powers(self) -> Array:
        """The power of ε in each term, ready to broadcast against `terms`."""
        return np.arange(-self.poles, len(self.terms) - self.poles).reshape(-1, *[1] * self.value.ndim)

    def like(self, terms: ArrayLike) -> Series:
        return Series(np.asarray(terms), self.poles)

    def spread(self, shape: tuple[int, ...]) -> Series:
        padded = self.terms.reshape(len(self.terms), *[1] * (len(shape) - self.value.ndim), *self.value.shape)
        return self.like(np.broadcast_to(padded, (len(self.terms), *shape)))

    def leading(self) -> tuple[Array, Array]:
        """The power and the coefficient of the first term that is not zero. Both are 0 if there is none."""
        is_there = self.terms != 0
        first = np.where(is_there.any(0), is_there.argmax(0), self.poles)
        return first - self.poles, np.take_along_axis(self.terms, first[None], 0)[0]

    def sign(self) -> Array:
        """For a small ε > 0. It is 0 where the known terms do not tell."""
        coefficient = self.leading()[1]
        size = np.where(coefficient.real == 0, coefficient.imag, coefficient.real)
        return np.sign(np.nan_to_num(size))

    def shifted(self, by: Array | int) -> Series:
        """Times `ε ** by`, which may differ by element."""
        count = len(self.terms)
        source = np.broadcast_to(self.powers + self.poles - by, self.terms.shape)
        moved = np.take_along_axis(self.terms, np.clip(source, 0, count - 1), 0)
        is_lost = np.any((self.terms != 0) & (self.powers + by < -self.poles), 0)
        is_unknown = is_lost | ((source >= count) & np.any(self.terms != 0, 0))
        return self.like(np.where(is_unknown, np.nan, np.where((source < 0) | (source >= count), 0, moved)))


def cleaned(terms: Array, sizes: Array) -> Array:
    """Without what rounding has left of terms that cancel, which would pass for a leading term."""
    noise = np.finfo(terms.dtype).eps ** CANCELLED * sizes
    return np.where((np.abs(terms) <= noise) & np.isfinite(noise), 0, terms)


def together(*operands: Series) -> list[Series]:
    shape = np.broadcast_shapes(*(x.value.shape for x in operands))
    return [x.spread(shape) for x in operands]


def add(a: Series, b: Series) -> Series:
    a, b = together(a, b)
    return a.like(cleaned(a.terms + b.terms, np.abs(a.terms) + np.abs(b.terms)))


def subtract(a: Series, b: Series) -> Series:
    return add(a, b.like(-b.terms))


def bilinear(
    a: Series, b: Series, product: Callable[[Array, Array], Array], exact: tuple[bool, bool]
) -> Series:
    """`exact` says which operands have no terms beyond their last."""
    count, poles = len(a.terms), a.poles
    sides = []
    for x, is_exact in zip((a, b), exact):
        beyond = np.where(np.any(x.terms != 0, 0) & (not is_exact), np.nan, 0).astype(x.terms.dtype)
        sides.append(
            [(k - poles, term) for k, term in enumerate([*x.terms, *[beyond] * poles]) if term.any()]
        )
    zero = np.asarray(product(np.zeros_like(a.value), np.zeros_like(b.value)))
    terms = np.zeros((count + poles, *zero.shape), zero.dtype)
    sizes = np.zeros(terms.shape)
    for i, left in sides[0]:
        for j, right in sides[1]:
            if (k := i + j + 2 * poles) < len(terms):
                terms[k] += product(left, right)
                sizes[k] += product(np.abs(left), np.abs(right))
    terms = cleaned(terms, sizes)
    return a.like(np.where(np.any(terms[:poles] != 0, 0), np.nan, terms[poles:]))


def split(x: Series) -> tuple[Array, Array]:
    """The leading power, and the coefficients from that one on."""
    power, _ = x.leading()
    source = x.powers + 2 * x.poles + power
    beyond = np.full((len(x.terms), *x.value.shape), np.nan, x.terms.dtype)
    return power, np.take_along_axis(np.concatenate([x.terms, beyond]), source, 0)


def joined(power: Array, coefficients: Array, poles: int) -> Series:
    """The inverse of `split`."""
    series = Series(coefficients, poles)
    source = np.broadcast_to(series.powers - power, coefficients.shape)
    terms = np.take_along_axis(coefficients, np.clip(source, 0, len(coefficients) - 1), 0)
    is_unknown = (source >= len(coefficients)) | (power < -poles)
    return series.like(np.where(is_unknown, np.nan, np.where(source < 0, 0, terms)))


def is_constant(x: Series) -> Array:
    return ~np.any((x.terms != 0) & (x.powers != 0), 0)


def unless_constant(x: Series, where: Array, value: ArrayLike) -> Series:
    """Zeros and infinities that do not move are computed as usual."""
    return x.like(np.where(where, np.where(x.powers == 0, value, 0), x.terms))


def divide(a: Series, b: Series) -> Series:
    a, b = together(a, b)
    (up, top), (down, bottom) = split(a), split(b)
    terms: list[Array] = []
    for k in range(len(top)):
        parts = [top[k], *(-times(bottom[j], terms[k - j]) for j in range(1, k + 1))]
        terms.append(cleaned(np.sum(parts, 0), np.sum(np.abs(parts), 0)) / bottom[0])
    quotient = joined(up - down, np.array(terms), a.poles)
    is_zero, is_degenerate = ~np.any(a.terms != 0, 0), ~np.any(b.terms != 0, 0) | np.isinf(b.value)
    quotient = unless_constant(quotient, is_zero, 0)
    quotient = quotient.like(np.where(is_constant(b), a.terms / b.value, quotient.terms))
    return unless_constant(quotient, is_degenerate, a.value / b.value)


def power(x: Series, exponent: Array | complex) -> Series:
    """A fractional power of ε is no term of a series, so those from it on are unknown."""
    x = x.spread(np.broadcast_shapes(x.value.shape, np.shape(exponent)))
    lowest, base = split(x)
    terms = [base[0] ** exponent]
    for k in range(1, len(base)):
        parts = [times((exponent * j - (k - j)) * terms[k - j], base[j]) for j in range(1, k + 1)]
        terms.append(cleaned(np.sum(parts, 0), np.sum(np.abs(parts), 0)) / (k * base[0]))
    start = lowest * np.real(exponent)
    whole = np.ceil(start).astype(int)
    result = joined(whole, np.where(whole == start, np.array(terms), np.nan), x.poles)
    return unless_constant(result, is_constant(x) | (exponent == 0), x.value**exponent)
