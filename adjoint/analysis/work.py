"""Adds up a cost over the statements that one call runs.

The part that follows from the arguments' lengths is known before the call. Any other loop, and every callee,
gets a counter, which adds the cost of each iteration as it starts.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from adjoint.analysis.sizes import Sizes, largest
from adjoint.errors import Position
from adjoint.ir.guards import Apply, Constant, Given, Term, attribute, present_value
from adjoint.ir.nodes import (
    Atom,
    Block,
    Effect,
    Function,
    If,
    Loop,
    Op,
    Stmt,
    Var,
    blocks_of,
    free_variables,
    variables,
    walk,
)
from adjoint.ir.polynomials import ONE, ZERO, Poly, Symbol, poly, product, substitute
from adjoint.ir.shapes import shape_of
from adjoint.ir.types import Dim, Dims, Number
from adjoint.ops.registry import has
from adjoint.ops.traits import Trait

Elements: TypeAlias = Callable[[Atom], Poly]
Cost: TypeAlias = Callable[[Op, Elements], Poly]
USUAL_LENGTH, USUAL_ITERATIONS, USUAL_INNER_ITERATIONS = 16, 100, 5


class Counter(NamedTuple):
    amount: Poly
    """Each `Given` in it reads a variable that is live there, which it names by a `Constant`."""
    may_exit: bool
    """Whether no output can have come before it."""


@dataclass
class Estimate:
    upfront: Poly = ZERO
    counters: dict[Block, Counter] = field(default_factory=dict)
    """By the body of a loop or of a callee."""
    typical: Poly = ZERO
    """The whole cost, with guesses in place of the counters."""


class Unknown(Symbol):
    """A length that the guard cannot compute."""

    def __init__(self, dim: Symbol) -> None:
        super().__init__()
        self.dim = dim


def estimate(
    function: Function,
    callees: Collection[Function],
    given: dict[Symbol | Atom, Given],
    cost: Cost,
    output: Collection[Position | None],
) -> Estimate:
    """`output` has the lines that print. `upfront` and `typical` are in terms of what is `given`."""
    estimator = Estimator(function, given, cost, output)
    upfront, typical = map(_guessed, estimator.block(function.body))
    for callee in callees:
        own, whole = estimator.block(callee.body)
        estimator.count(callee.body, own, _holders(callee.params))
        typical += _guessed(whole) * USUAL_ITERATIONS
    return Estimate(upfront, estimator.counters, typical)


class Estimator:
    def __init__(
        self,
        function: Function,
        given: dict[Symbol | Atom, Given],
        cost: Cost,
        output: Collection[Position | None],
    ) -> None:
        self.sizes, self.cost, self.output = Sizes(function.body, given), cost, output
        self.dims: dict[Symbol, object] = {value: key for key, value in given.items()}
        self.lengths: dict[Dim, Poly] = {None: poly(USUAL_LENGTH)}
        self.counts: dict[Atom, Poly] = {}
        self.counters: dict[Block, Counter] = {}
        self.has_printed = False
        self.usual = USUAL_ITERATIONS

    def elements(self, x: Atom) -> Poly:
        if (shape := shape_of(x)) == ():
            return ONE
        if x not in self.counts:
            found = self.sizes.of_vector(x) or product(map(self.length, (None,) if shape is None else shape))
            maker = self.sizes.makers.get(x)
            if isinstance(maker, Op) and (_unknown(found) or shape is None or None in shape):
                found = self.by_operands(maker, shape or ()) or found
            self.counts[x] = found
        return self.counts[x]

    def by_operands(self, op: Op, shape: Dims) -> Poly | None:
        """The size of a result whose type does not give it, taken to be that of its largest operand."""
        if op.lanes is not None:
            return op.lanes * product(poly(n) for n in shape if isinstance(n, int))
        is_view = has(op.fn, Trait.REARRANGES)
        ranks = {x: len(shape_of(x) or ()) for x in variables(op.args)}
        found = [
            (rank, self.elements(x)) for x, rank in ranks.items() if rank and (is_view or rank <= len(shape))
        ]
        return max(found, key=lambda x: (x[0], present_value(_guessed(x[1]))))[1] if found else None

    def length(self, dim: Dim) -> Poly:
        if dim not in self.lengths:
            self.lengths[dim] = self.sizes.of_length(dim) or poly(Unknown(dim))  # type: ignore[arg-type]
        return self.lengths[dim]

    def block(self, block: Block) -> tuple[Poly, Poly]:
        """Its cost less what its counters add, and its typical cost."""
        plain, own, typical = ZERO, ZERO, ZERO
        for stmt in block.stmts:
            if isinstance(stmt, Op):
                plain += self.cost(stmt, self.elements)
                self.has_printed |= self.prints(stmt)
            else:
                first, second = self.loop(stmt) if isinstance(stmt, Loop) else self.region(stmt)
                own, typical = own + first, typical + second
        return plain + own, plain + typical

    def prints(self, stmt: Stmt) -> bool:
        return isinstance(stmt, Op) and stmt.effect is Effect.OPAQUE and stmt.where in self.output

    def region(self, stmt: Stmt) -> tuple[Poly, Poly]:
        """Each arm of a branch is taken to run half of the time."""
        share = 2 if isinstance(stmt, If) else 1
        totals = (sum(costs, ZERO) for costs in zip(*map(self.block, blocks_of(stmt))))
        own, typical = (Poly({term: -(-k // share) for term, k in x.terms.items()}) for x in totals)
        return own, typical

    def loop(self, loop: Loop) -> tuple[Poly, Poly]:
        self.has_printed |= bool(self.output) and any(map(self.prints, walk(Block([loop]))))
        usual, self.usual = self.usual, USUAL_INNER_ITERATIONS
        own, typical = self.region(loop)
        self.usual = usual
        iterations = None if loop.stop is not None else self.sizes.iterations(loop)
        unknown = _unknown(own)
        if iterations is None or unknown:
            live = {*loop.params, *free_variables(Block([loop]))}
            holders = _holders([var for var in free_variables(loop.body) if var in live])
            if iterations is None or any(_read(x.dim, holders) for x in unknown):
                self.count(loop.body, own, holders)
                return ZERO, typical * (iterations or usual)
        return own * iterations, typical * iterations

    def count(self, body: Block, amount: Poly, holders: dict[Dim, Term]) -> None:
        def meaning(symbol: Symbol) -> Poly:
            if isinstance(symbol, Unknown):
                return _read(symbol.dim, holders) or poly(USUAL_LENGTH)
            assert isinstance(symbol, Given)
            dim = self.dims[symbol]
            return (_read(dim, holders) if isinstance(dim, Symbol) else None) or poly(symbol.value)

        if amount != 0:
            self.counters[body] = Counter(substitute(amount, meaning) or ZERO, not self.has_printed)


def _unknown(value: Poly) -> list[Unknown]:
    return [x for x in value.leaves if isinstance(x, Unknown)]


def _holders(live: list[Var]) -> dict[Dim, Term]:
    """How to read each length that these variables have."""
    found: dict[Dim, Term] = {}
    for var in live:
        if isinstance(typ := var.type, Number) and typ.array is not None:
            for axis, dim in enumerate(typ.shape or ()):
                found.setdefault(dim, Apply(operator.getitem, attribute(Constant(var), "shape"), axis))
            if typ.scalars == {int}:
                found.setdefault(typ.size, Constant(var))
    return found


def _read(dim: Symbol, holders: dict[Dim, Term]) -> Poly | None:
    """That of a slice is taken to be the whole length."""
    known = [dim] if dim in holders else [leaf for leaf in sorted(dim.leaves) if leaf in holders]
    return largest(poly(Given(holders[x], 0)) for x in known) if known else None


def _guessed(value: Poly) -> Poly:
    return substitute(value, lambda x: poly(USUAL_LENGTH if isinstance(x, Unknown) else x)) or ZERO
