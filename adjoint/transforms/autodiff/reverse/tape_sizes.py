"""Bounds on the bytes that a call saves, as polynomials in the lengths and integers that it is given."""

from __future__ import annotations

import operator
from collections.abc import Collection

from adjoint.analysis.aliasing import Aliasing
from adjoint.analysis.indices import Variable, range_of
from adjoint.analysis.sizes import Sizes
from adjoint.ir import ops
from adjoint.ir.guards import Given
from adjoint.ir.nodes import Atom, Block, If, Loop, Op, Stmt, Var
from adjoint.ir.polynomials import ONE, ZERO, Poly, Symbol, call, poly, product, substitute
from adjoint.ir.shapes import shape_of
from adjoint.ir.types import Dim, Number
from adjoint.transforms.autodiff.reverse.loop_tapes import Tapes, is_opaque, weights


class TapeSizes:
    def __init__(self, body: Block, tapes: Tapes, given: dict[Symbol | Atom, Given], is_native: bool) -> None:
        self.tapes, self.given, self.is_native = tapes, given, is_native
        self.sizes = Sizes(body, given)

    def around(self, push: Op, loop: Loop) -> list[Stmt]:
        """The loops and branches from this loop down to one of its pushes."""
        regions = [stmt for _, stmt in self.tapes.places[push][:-1]]
        return regions[regions.index(loop) :]

    def most(self, loop: Loop) -> Poly | None:
        """Roughly. None if that is not known before the call."""
        total = ZERO
        for push in self.tapes.pushes(loop):
            counts = [self.sizes.iterations(s) for s in self.around(push, loop) if isinstance(s, Loop)]
            if (size := self.most_of(push.args[1])) is None or not all(counts):
                return None
            total += size * product(filter(None, counts))
        return total

    def most_of(self, x: Atom) -> Poly | None:
        fixed, each = weights(x.type, self.is_native)
        if is_opaque(x.type):
            return None
        if not each or not isinstance(x, Var):
            return poly(fixed)
        shape = shape_of(x) if isinstance(x.type, Number) else None
        lengths = [*map(self.sizes.of_length, shape or ())]
        count = product(filter(None, lengths)) if shape and all(lengths) else self.sizes.of_vector(x)
        return count and count * each + fixed

    def least(self, loop: Loop) -> Poly:
        """A loop that ends on a condition is taken to run once."""
        total = ZERO
        for push in self.tapes.pushes(loop):
            if not any(isinstance(s, If) for s in self.around(push, loop)):
                loops = (s for s in self.around(push, loop) if isinstance(s, Loop))
                total += self.least_of(push.args[1]) * product(map(self.iterations, loops))
        return total

    def least_of(self, x: Atom) -> Poly:
        fixed, each = weights(x.type, self.is_native)
        shape = shape_of(x) if isinstance(x.type, Number) else None
        return product(self.length(n) or ZERO for n in shape or [None]) * each + fixed

    def outside_loops(self, body: Block, aliasing: Aliasing, inputs: Collection[Var]) -> Poly:
        """The least for the arrays that are saved once. Memory that was there before the call does not count."""
        kept = (op.args[0] for op in body.stmts if isinstance(op, Op) and op.fn is ops.keep)
        own = (x for x in dict.fromkeys(kept) if isinstance(x, Var) and isinstance(x.type, Number))
        return sum((self.least_of(x) for x in own if x in aliasing.owned and x not in inputs), ZERO)

    # Exact integers

    def iterations(self, loop: Loop) -> Poly:
        if loop.stop is not None or (span := range_of(loop)) is None:
            return ONE
        start, stop, step = span
        first, end = map(self.sizes.indices.polynomial, (start, stop))
        if (distance := self.exact(end - first if step > 0 else first - end)) is None:
            return ONE
        return call(
            max, distance if abs(step) == 1 else call(operator.floordiv, distance, poly(abs(step))), ZERO
        )

    def exact(self, value: Poly) -> Poly | None:
        def meaning(symbol: Symbol) -> Poly | None:
            size = getattr(symbol.atom.type, "size", None) if isinstance(symbol, Variable) else None
            return None if size is None else substitute(poly(size), self.of_given)

        return substitute(value, meaning)

    def of_given(self, symbol: Symbol) -> Poly | None:
        return poly(self.given[symbol]) if symbol in self.given else None

    def length(self, dim: Dim) -> Poly | None:
        def meaning(symbol: Symbol) -> Poly | None:
            if symbol in self.given or (holder := self.sizes.integers.get(symbol)) is None:
                return self.of_given(symbol)
            return self.exact(self.sizes.indices.polynomial(holder))

        return None if dim is None else substitute(poly(dim), meaning)
