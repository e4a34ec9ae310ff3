"""Rough sizes of loops, arrays and integers, as polynomials in the lengths and integers that a call is given.

An estimate keeps only the largest positive term of a sum, so it survives terms that a guard cannot compute.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable

import numpy as np

from adjoint.analysis.indices import Indices, Variable, polynomial_of, range_of
from adjoint.analysis.inference import is_elementwise, is_integer
from adjoint.ir import ops
from adjoint.ir.guards import Given
from adjoint.ir.nodes import Atom, Block, Const, If, Loop, Op, Stmt, Var, bound_inside, variables, walk
from adjoint.ir.polynomials import ONE, ZERO, Call, Poly, Symbol, call, poly, product
from adjoint.ir.shapes import shape_of
from adjoint.ir.types import Dim, Shape

ROUNDINGS: dict[Callable[..., int], np.ufunc] = {
    int: np.trunc,
    round: np.rint,
    math.floor: np.floor,
    math.ceil: np.ceil,
}
MOST_LANES = 2**22
GIVEN_BITS, MOST_BITS = 24, 62
"""Of the integers that a call is given, where the guard checks them; and of any that an array may hold."""


def largest(estimates: Iterable[Poly]) -> Poly:
    first, *rest = found = [*dict.fromkeys(estimates)] or [ONE]
    return call(max, *found) if rest else first


def _all_known(estimates: Iterable[Poly | None]) -> list[Poly] | None:
    found = [*estimates]
    return [*filter(None, found)] if all(found) else None


class Sizes:
    def __init__(self, block: Block, given: dict[Symbol | Atom, Given]) -> None:
        self.indices, self.given = Indices(block), given
        self.makers: dict[Atom, Stmt] = {}
        self.integers: dict[Dim, Var] = {}
        """The first variable that holds each length."""
        for stmt in walk(block):
            for var in [*bound_inside(stmt), *stmt.results]:
                self.makers[var] = stmt
                self.integers.setdefault(getattr(var.type, "size", None), var)
        self.known_bits: dict[Atom, int] = {}
        self.assumed_small: list[Poly] = []
        """The magnitudes of the given integers that `bits` has relied on."""

    def iterations(self, loop: Loop) -> Poly | None:
        if (span := range_of(loop)) is None:
            return None
        start, stop, step = span
        distance = self.indices.polynomial(stop) - self.indices.polynomial(start)
        length = self.estimate(distance if step > 0 else -distance)
        return length if abs(step) == 1 else length and call(operator.floordiv, length, poly(abs(step)))

    def estimate(self, value: Poly) -> Poly | None:
        terms: list[Poly] = [poly(max(value.offset, 0))] if not value.names or value.offset > 8 else []
        for term, factor in value.terms.items():
            if term and factor > 0:
                if (found := _all_known(map(self.of_symbol, term))) is None:
                    return None
                terms.append(product(found) * factor)
        return largest(terms)

    def of_symbol(self, symbol: Symbol) -> Poly | None:
        if isinstance(symbol, Call):
            return self.of_call(symbol)
        assert isinstance(symbol, Variable)
        if found := self.as_given(getattr(symbol.atom.type, "size", None)):
            return found
        if symbol.high is not None:
            return self.estimate(symbol.high)
        maker = self.makers.get(symbol.atom)
        if not isinstance(maker, Op) or not is_integer(symbol.atom):
            return None
        if maker.fn is len:
            return self.of_vector(maker.args[0])
        value = polynomial_of(maker, self.indices.polynomial)  # of NumPy's integers, taken not to wrap around
        return value and self.estimate(value)

    def of_call(self, symbol: Call) -> Poly | None:
        found = [*filter(None, map(self.estimate, symbol.args))]
        if symbol.fn is min:
            return call(min, *found) if found[1:] else found[0] if found else None
        if len(found) < len(symbol.args):
            return None
        if symbol.fn is operator.floordiv:
            return call(symbol.fn, *found) if (symbol.args[1].constant or 0) > 0 else None
        return product(found) if symbol.fn is operator.mul else largest(x for x in found if x != ZERO)

    def of_integer(self, atom: Atom) -> Poly | None:
        return self.estimate(self.indices.polynomial(atom))

    def of_vector(self, x: Atom, steps: int = 12) -> Poly | None:
        """The length of a list that was given, or of a grid and what is computed from it."""
        if x in self.given:
            return poly(self.given[x])
        if not (isinstance(x, Var) and getattr(x.type, "rank", None) == 1 and steps):
            return None
        if found := self.as_given(x.type.shape[0]):  # type: ignore[union-attr, index]
            return found
        maker = self.makers.get(x)
        if isinstance(maker, If):
            return self.of_vector(maker.orelse.outs[maker.results.index(x)], steps - 1)
        if not isinstance(maker, Op):
            return None
        if maker.fn in (np.linspace, np.logspace, np.geomspace):
            return self.of_integer((*maker.args[2:], maker.kwargs.get("num", Const(50)))[0])
        if maker.fn is np.arange:
            return self.of_integer(maker.args[-1]) if 0 < len(maker.args) < 3 else None
        vectors = [arg for arg in maker.args if getattr(arg.type, "rank", None) == 1]
        is_alike = is_elementwise(maker.fn) or maker.fn in (np.reshape, ops.set_item)
        return self.of_vector(vectors[0], steps - 1) if is_alike and vectors else None

    def as_given(self, dim: Dim) -> Poly | None:
        return (
            self.of_length(dim) if isinstance(dim, int) or (dim and self.given.keys() >= dim.leaves) else None
        )

    def of_length(self, dim: Dim) -> Poly | None:
        if isinstance(dim, Call):  # a slice or a broadcast
            found = _all_known(map(self.of_length, sorted(dim.leaves)))
            return None if found is None else largest(found)
        if not isinstance(dim, Symbol):
            return None if dim is None else poly(dim)
        if dim in self.given:
            return poly(self.given[dim])
        return self.of_integer(self.integers[dim]) if dim in self.integers else None

    def elements(self, var: Var, steps: int = 4) -> Poly | None:
        """A function whose result's lengths are not known is taken to give no more than an outer product."""
        if (shape := shape_of(var)) is None:
            return None
        if (found := _all_known(map(self.of_length, shape))) is not None:
            return product(found)
        if not (steps and isinstance(maker := self.makers.get(var), Op)):
            return None
        found = _all_known(
            None if is_integer(x) else self.elements(x, steps - 1) for x in variables(maker.args)
        )
        return None if found is None else product(found)

    def bits(self, atom: Atom) -> int:
        """An integer's magnitude has at most this many. Python's have no limit, and an array's wrap around."""
        if atom not in self.known_bits:
            self.known_bits[atom] = min(self.count_bits(atom), 1000)
        return self.known_bits[atom]

    def count_bits(self, atom: Atom) -> int:
        if isinstance(atom, Const):
            return int(atom.value).bit_length() if _may_be_int(atom) else 1000
        assert isinstance(atom, Var)
        if int not in getattr(atom.type, "scalars", ()):
            return 1 if getattr(atom.type, "category", None) == "b" else MOST_BITS
        if found := self.as_given(getattr(atom.type, "size", None)):
            self.assumed_small.append(call(abs, found))
            return GIVEN_BITS
        maker = self.makers.get(atom)
        if isinstance(maker, Loop) and atom is maker.item and (span := range_of(maker)):
            return max(map(self.bits, span[:2]))
        if isinstance(maker, If):
            k = maker.results.index(atom)
            return max(self.bits(maker.then.outs[k]), self.bits(maker.orelse.outs[k]))
        return self.bits_of_result(maker) if isinstance(maker, Op) else 1000

    def bits_of_result(self, op: Op) -> int:
        if op.fn is len or (op.fn is operator.getitem and isinstance(op.args[0].type, Shape)):
            return 40
        if op.fn in ROUNDINGS and len(op.args) == 1 and int not in getattr(op.args[0].type, "scalars", {int}):
            return MOST_BITS - 1  # the conversion checks that it fits, which leaves room for an offset
        if not op.args or not all(map(_may_be_int, op.args)):
            return 1000
        sizes = [*map(self.bits, op.args)]
        if op.fn is operator.mul:
            return sum(sizes)
        if op.fn is operator.pow:
            exponent = getattr(op.args[1], "value", -1)
            return sizes[0] * exponent if exponent >= 0 else 1000
        if op.fn is operator.mod and max(sizes) <= MOST_BITS:
            return sizes[1]
        if op.fn in (operator.add, operator.sub):
            return max(sizes) + 1
        return max(sizes) if op.fn in (operator.neg, operator.floordiv, abs, int, min, max) else 1000


def _may_be_int(atom: Atom) -> bool:
    return any(dtype.kind in "biu" for dtype in getattr(atom.type, "dtypes", ()))
