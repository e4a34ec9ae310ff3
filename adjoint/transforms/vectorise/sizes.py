"""Rough sizes of loops, arrays and integers, in terms of the lengths and integers that a call is given."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from adjoint.analysis.indices import Form, Indices, plus, range_of
from adjoint.analysis.inference import is_elementwise, is_integer, shape_of
from adjoint.ir import ops
from adjoint.ir.nodes import Atom, Block, Const, If, Loop, Op, Stmt, Var, bound_inside, variables, walk
from adjoint.ir.types import Dim, Shape, Size

ROUNDINGS: dict[Any, Any] = {int: np.trunc, round: np.rint, math.floor: np.floor, math.ceil: np.ceil}
MOST_LANES = 2**22
GIVEN_BITS, MOST_BITS = 24, 62
"""Of the integers that a call is given, where the guard checks them; and of any that an array may hold."""


class Estimate(NamedTuple):
    text: str
    """An expression for the guard."""
    value: float
    """What that is in the call at hand."""


def constant(value: float) -> Estimate:
    return Estimate(repr(value), value)


def product(*factors: Estimate) -> Estimate:
    text = " * ".join(factor.text for factor in factors if factor.text != "1")
    return Estimate(text or "1", math.prod(factor.value for factor in factors))


def largest(estimates: Iterable[Estimate]) -> Estimate:
    first, *rest = found = sorted(set(estimates)) or [constant(1)]
    return (
        Estimate(f"max({', '.join(e.text for e in found)})", max(e.value for e in found)) if rest else first
    )


class Sizes:
    def __init__(self, block: Block, given: dict[Any, tuple[str, int]]) -> None:
        self.indices, self.given = Indices(block), given
        self.makers: dict[Var, Stmt] = {}
        self.integers: dict[Dim, Var] = {}
        """The first variable that holds each length."""
        for stmt in walk(block):
            for var in [*bound_inside(stmt), *stmt.results]:
                self.makers[var] = stmt
                self.integers.setdefault(getattr(var.type, "size", None), var)
        self.known_bits: dict[Atom, int] = {}
        self.assumed_small: set[Estimate] = set()
        """The given integers that `bits` has relied on."""

    def passes(self, loop: Loop) -> Estimate | None:
        if (span := range_of(loop)) is None:
            return None
        start, stop, step = span
        low, high = map(self.indices.form, (start, stop) if step > 0 else (stop, start))
        length = self.of_form(plus(high, low, -1))
        return length if abs(step) == 1 else length and product(length, constant(1 / abs(step)))

    def of_form(self, form: Form) -> Estimate | None:
        terms = [constant(max(form.get(None, 0), 0))] if set(form) <= {None} or form.get(None, 0) > 8 else []
        for var, factor in form.items():
            if var is not None and factor > 0:
                if (found := self.of_integer(var)) is None:
                    return None
                terms.append(product(constant(factor), found))
        return largest(terms)

    def of_integer(self, atom: Atom) -> Estimate | None:
        if not isinstance(atom, Var):
            return constant(int(atom.value)) if isinstance(atom, Const) and is_integer(atom) else None
        if found := self.as_given(getattr(atom.type, "size", None)):
            return found
        maker = self.makers.get(atom)
        if isinstance(maker, Loop) and atom is maker.item and atom in self.indices.bounds:
            return self.of_form(self.indices.bounds[atom][1] or {})
        if not isinstance(maker, Op) or not is_integer(atom):
            return None
        if atom in self.indices.forms:
            return self.of_form(self.indices.forms[atom])
        if maker.fn is len:
            return self.of_vector(maker.args[0])
        if maker.fn not in (operator.mul, operator.floordiv, min, max) or len(maker.args) != 2:
            return None
        a, b = map(self.of_integer, maker.args)
        if a is None or b is None:
            return (a or b) if maker.fn is min else None
        if maker.fn is operator.floordiv:
            return product(a, constant(1 / b.value)) if getattr(maker.args[1], "value", 0) > 0 else None
        if maker.fn is operator.mul:
            return product(a, b)
        return Estimate(f"{maker.fn.__name__}({a.text}, {b.text})", maker.fn(a.value, b.value))

    def of_vector(self, x: Atom, steps: int = 12) -> Estimate | None:
        """The length of a list that was given, or of a grid and what is computed from it."""
        if x in self.given:
            return Estimate(*self.given[x])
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

    def as_given(self, dim: Dim) -> Estimate | None:
        if isinstance(dim, int):
            return constant(dim)
        found = self.given.get(dim.symbol) if isinstance(dim, Size) else None
        return None if found is None else Estimate(*found)

    def of_length(self, dim: Dim) -> Estimate | None:
        if isinstance(dim, frozenset):
            found: list[Any] = [*map(self.of_length, dim)]
            return None if None in found else largest(found)
        holder = self.integers.get(Size(dim.symbol)) if isinstance(dim, Size) else None
        return self.as_given(dim) or (self.of_integer(holder) if holder else None)

    def elements(self, var: Var, steps: int = 4) -> Estimate | None:
        """A function whose result's lengths are not known is taken to give no more than an outer product."""
        if (shape := shape_of(var)) is None:
            return None
        found: list[Any] = [*map(self.of_length, shape)]
        if None not in found:
            return product(*found)
        if not (steps and isinstance(maker := self.makers.get(var), Op)):
            return None
        found = [self.elements(x, steps - 1) for x in variables(maker.args) if not is_integer(x)]
        return None if None in found or any(map(is_integer, variables(maker.args))) else product(*found)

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
            self.assumed_small.add(Estimate(f"abs({found.text})", abs(found.value)))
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
