"""Polynomials with integer factors: the one form of a length, a stride, an index or a count."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable, Mapping
from typing import Any, Generic, TypeVar

import numpy as np

_serial = itertools.count()
_age = operator.attrgetter("serial")


class Symbol:
    """An unknown integer, equal only to itself. Later ones compare greater."""

    low: Poly[Any] | None = None
    high: Poly[Any] | None = None
    """Its least and greatest values, in terms of earlier symbols."""

    def __init__(self) -> None:
        self.serial = next(_serial)

    def __lt__(self, other: Symbol) -> bool:
        return self.serial < other.serial


S = TypeVar("S", bound=Symbol)


class Poly(Generic[S]):
    """A sum of products of symbols, each with an integer factor. It is never changed."""

    __slots__ = ("terms", "_hash", "_names")
    dtype = np.dtype(np.int64)
    """What holds its value in native code."""

    def __init__(self, terms: dict[tuple[S, ...], int]) -> None:
        self.terms = (
            terms if all(terms.values()) else {term: factor for term, factor in terms.items() if factor}
        )
        self._hash: int | None = None
        self._names: list[S] | None = None

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash(frozenset(self.terms.items()))
        return self._hash

    def __eq__(self, other: object) -> bool:
        if isinstance(other, int):
            return self.constant == other
        return isinstance(other, Poly) and self.terms == other.terms

    def __add__(self, other: Poly[S] | int) -> Poly[S]:
        terms = dict(self.terms)
        for term, factor in poly(other).terms.items():
            terms[term] = terms.get(term, 0) + factor
        return Poly(terms)

    def __mul__(self, other: Poly[S] | int) -> Poly[S]:
        terms: dict[tuple[S, ...], int] = {}
        for (a, x), (b, y) in itertools.product(self.terms.items(), poly(other).terms.items()):
            term = tuple(sorted(a + b, key=_age)) if a and b else a or b
            terms[term] = terms.get(term, 0) + x * y
        return Poly(terms)

    def __neg__(self) -> Poly[S]:
        return self * -1

    def __sub__(self, other: Poly[S] | int) -> Poly[S]:
        return self + -other

    @property
    def offset(self) -> int:
        return self.terms.get((), 0)

    @property
    def constant(self) -> int | None:
        return None if any(self.terms) else self.offset

    @property
    def names(self) -> list[S]:
        if self._names is None:
            self._names = sorted({name for term in self.terms for name in term}, key=_age)
        return self._names

    @property
    def name(self) -> S | None:
        """The symbol that it is, if it is just one."""
        names = self.names
        return names[0] if len(names) == 1 and self.terms == {(names[0],): 1} else None

    def split(self, name: S) -> tuple[Poly[S], Poly[S]]:
        """`a` and `b`, such that it is `a * name + b` and `b` does not mention the name."""
        inside = {term: factor for term, factor in self.terms.items() if name in term}
        slope = {(*t[: t.index(name)], *t[t.index(name) + 1 :]): factor for t, factor in inside.items()}
        return Poly(slope), Poly({t: factor for t, factor in self.terms.items() if t not in inside})

    def over(self, divisor: Poly[S]) -> Poly[S] | None:
        """The exact quotient by a single term, if there is one."""
        if len(divisor.terms) != 1:
            return None
        ((term, factor),) = divisor.terms.items()
        result = self
        for name in term:
            result, rest = result.split(name)
            if rest != 0:
                return None
        if any(value % factor for value in result.terms.values()):
            return None
        return Poly({term: value // factor for term, value in result.terms.items()})

    def replace(self, values: Mapping[S, Any]) -> Poly[S]:
        if not values or values.keys().isdisjoint(self.names):
            return self
        total = ZERO
        for term, factor in self.terms.items():
            part = Poly({tuple([name for name in term if name not in values]): factor})
            for name in term:
                if name in values:
                    part *= values[name].replace(values)
            total = part if total is ZERO else total + part
        return total


def poly(value: Poly[S] | S | int) -> Poly[S]:
    if isinstance(value, Poly):
        return value
    return Poly({(value,): 1} if isinstance(value, Symbol) else {(): int(value)})


ZERO: Poly[Any] = poly(0)
ONE: Poly[Any] = poly(1)


def product(factors: Iterable[Poly[S]]) -> Poly[S]:
    result = ONE
    for factor in factors:
        result = factor if result is ONE else result * factor
    return result


def is_nonnegative(value: Poly[S]) -> bool:
    """Whether the bounds of its symbols prove it so."""
    if (constant := value.constant) is not None:
        return constant >= 0
    name = value.names[-1]
    slope, rest = value.split(name)
    if name.low is not None and is_nonnegative(slope):
        return is_nonnegative(slope * name.low + rest)
    return name.high is not None and is_nonnegative(-slope) and is_nonnegative(slope * name.high + rest)


def solve(zero: Poly[S]) -> tuple[S, Poly[S]] | None:
    """The latest symbol of an equation in terms of the others, if that is a polynomial."""
    if not (names := zero.names):
        return None
    slope, rest = zero.split(names[-1])
    return (names[-1], rest * -slope.offset) if slope.constant in (1, -1) else None
