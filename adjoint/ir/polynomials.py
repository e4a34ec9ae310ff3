"""Polynomials with integer factors: the one form of a length, a stride, an index or a count.

What is not a polynomial, such as `max(n - 1, 0)` or `a // b`, is a symbol of its own: a `Call`.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, TypeVar

import numpy as np

_serial = itertools.count()
_age = operator.attrgetter("serial")


class Symbol:
    """An unknown integer, equal only to itself. Later ones compare greater."""

    calls: dict[tuple[Callable[..., int], tuple[Poly[Any], ...]], Call] | None = None
    """Those in whose arguments it is the latest symbol."""

    def __init__(self, low: Poly[Any] | None = None, high: Poly[Any] | None = None) -> None:
        self.serial = next(_serial)
        self.low, self.high = low, high
        """Its least and greatest values, in terms of earlier symbols."""

    def __lt__(self, other: Symbol) -> bool:
        return self.serial < other.serial

    def __repr__(self) -> str:
        return f"s{self.serial}"

    @property
    def leaves(self) -> frozenset[Symbol]:
        """The symbols, other than calls, from which its value follows."""
        return frozenset([self])


class Call(Symbol):
    """A function of polynomials. `call` makes each only once, so equal ones are the same object."""

    def __init__(self, fn: Callable[..., int], args: tuple[Poly[Any], ...]) -> None:
        constants = [arg for arg in args if arg.constant is not None]
        super().__init__(low=constants[0] if constants and fn is max else None)
        self.fn, self.args = fn, args
        self._leaves = frozenset().union(*(arg.leaves for arg in args))

    @property
    def leaves(self) -> frozenset[Symbol]:
        return self._leaves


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

    def __add__(self, other: Poly[S] | int, sign: int = 1) -> Poly[S]:
        terms = self.terms.copy()
        for term, factor in [((), other)] if type(other) is int else poly(other).terms.items():
            terms[term] = terms[term] + sign * factor if term in terms else sign * factor
        return Poly(terms)

    def __mul__(self, other: Poly[S] | int) -> Poly[S]:
        if type(other) is int:
            return Poly({term: factor * other for term, factor in self.terms.items()})
        terms: dict[tuple[S, ...], int] = {}
        for (a, x), (b, y) in itertools.product(self.terms.items(), poly(other).terms.items()):
            term = tuple(sorted(a + b, key=_age)) if a and b else a or b
            terms[term] = terms.get(term, 0) + x * y
        return Poly(terms)

    def __neg__(self) -> Poly[S]:
        return self * -1

    def __sub__(self, other: Poly[S] | int) -> Poly[S]:
        return self.__add__(other, -1)

    @property
    def offset(self) -> int:
        return self.terms.get((), 0)

    @property
    def constant(self) -> int | None:
        return None if any(self.terms) else self.terms.get((), 0)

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

    @property
    def leaves(self) -> frozenset[Symbol]:
        return frozenset().union(*(symbol.leaves for symbol in self.names))

    def split(self, name: S) -> tuple[Poly[S], Poly[S]]:
        """`a` and `b`, such that it is `a * name + b` and `b` does not mention the name."""
        slope, rest = {}, {}
        for term, factor in self.terms.items():
            if name in term:
                k = term.index(name)
                slope[term[:k] + term[k + 1 :]] = factor
            else:
                rest[term] = factor
        return Poly(slope), Poly(rest)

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

    def replace(self, values: Mapping[S, Poly[S]]) -> Poly[S]:
        """Applies equations, each of which may mention symbols that the others replace."""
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


def call(fn: Callable[..., int], *args: Poly[Any]) -> Poly[Any]:
    """`fn(*args)`, which is computed at once if they are constants."""
    symbols = [symbol for arg in args for symbol in arg.names]
    if not symbols:
        return poly(fn(*(arg.offset for arg in args)))
    latest = max(symbols, key=_age)
    if latest.calls is None:
        latest.calls = {}
    return poly(latest.calls.get((fn, args)) or latest.calls.setdefault((fn, args), Call(fn, args)))


def substitute(value: Poly[Any], meaning: Callable[[Symbol], Poly[Any] | None]) -> Poly[Any] | None:
    """Replaces every leaf at once, inside calls too. None if one of them has no meaning."""
    total = ZERO
    for term, factor in value.terms.items():
        part: Poly[Any] = poly(factor)
        for symbol in term:
            if isinstance(symbol, Call):
                args = [found for arg in symbol.args if (found := substitute(arg, meaning))]
                new = call(symbol.fn, *args) if len(args) == len(symbol.args) else None
            else:
                new = meaning(symbol)
            if new is None:
                return None
            part *= new
        total += part
    return total


def evaluate(value: Poly[Any], value_of: Callable[[Any], int]) -> int:
    """Its value, given that of each leaf. It raises what a call does, such as `ZeroDivisionError`."""
    total = 0
    for term, part in value.terms.items():
        for s in term:
            part *= s.fn(*[evaluate(arg, value_of) for arg in s.args]) if isinstance(s, Call) else value_of(s)
        total += part
    return total


def is_nonnegative(value: Poly[S]) -> bool:
    """Whether the bounds of its symbols prove it so. Each in turn, the latest first, takes its worst value."""
    while symbols := value.names:
        latest = symbols[-1]
        slope, rest = value.split(latest)
        factor = slope.constant
        if latest.low is not None and (factor > 0 if factor else is_nonnegative(slope)):
            value = latest.low * (factor or slope) + rest
        elif latest.high is not None and (factor < 0 if factor else is_nonnegative(-slope)):
            value = latest.high * (factor or slope) + rest
        else:
            return False
    return value.offset >= 0


def solve(zero: Poly[S]) -> tuple[S, Poly[S]] | None:
    """The latest symbol of an equation in terms of the others, if that is a polynomial."""
    if not (names := zero.names):
        return None
    slope, rest = zero.split(names[-1])
    return (names[-1], rest * -slope.offset) if slope.constant in (1, -1) else None
