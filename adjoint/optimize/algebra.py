"""Regroups a derivative's products, so that fewer of them run over whole arrays."""

from __future__ import annotations

import functools
import math
import operator
from collections import Counter
from typing import Any

import numpy as np

from adjoint.analysis.typed_builder import TypedBuilder
from adjoint.ir import ops
from adjoint.ir.builder import PRODUCTS
from adjoint.ir.nodes import Atom, Block, Const, Effect, Op, Stmt, Var, blocks_of, uses
from adjoint.ir.shapes import shape_of
from adjoint.ir.types import Number
from adjoint.optimize.dead_code import remove_dead_code
from adjoint.runtime import products

QUOTIENTS = (operator.truediv, products.over)
OPPOSITES: dict[object, object] = {operator.add: operator.sub, operator.iadd: operator.isub}
WIDE = {np.dtype(float), np.dtype(int)}
MOST_FACTORS = 8


def _is_wide(atom: Atom) -> bool:
    """Regrouping such factors cannot change the type of their product."""
    return isinstance(typ := atom.type, Number) and typ.shape is not None and typ.dtypes <= WIDE


def _extent(atom: Atom) -> int:
    """How many of its axes may be longer than 1. A constant comes before every other scalar."""
    return -1 if isinstance(atom, Const) else sum(dim != 1 for dim in shape_of(atom) or ())


class Regrouper:
    def __init__(self, block: Block) -> None:
        self.reads = Counter(uses(block))

    def visit(self, block: Block) -> None:
        private: dict[Atom, Op] = {}
        quotients: dict[tuple[Atom, ...], Var] = {}
        stmts: list[Stmt] = []
        for op in block.stmts:
            for inner in blocks_of(op):
                self.visit(inner)
            if isinstance(op, Op) and op.generated and not op.exact and op.fn in (*PRODUCTS, *QUOTIENTS):
                if op.fn in QUOTIENTS:
                    quotients.setdefault(tuple(op.args), op.results[0])
                else:
                    self.reuse_quotient(op, private, quotients)
                if op.fn is operator.mul and _extent(op.results[0]) > 0:
                    stmts += self.small_factors_first(op, private)
            elif (
                isinstance(op, Op) and op.generated and op.fn in (operator.add, operator.iadd, operator.isub)
            ):
                self.subtract_instead(op, private)
            elif isinstance(op, Op) and op.generated and op.fn is operator.neg:
                stmts += self.negate_smallest(op, private)
            if isinstance(op, Op) and op.generated and not op.exact and len(op.results) == 1:
                if self.reads[op.results[0]] == 1:
                    private[op.results[0]] = op
            stmts.append(op)
        block.stmts = stmts

    def subtract_instead(self, op: Op, private: dict[Atom, Op]) -> None:
        """`a + -b` is `a - b`, `-a + b` is `b - a`, and `-a - a` is `-2 * a`."""
        negation = private.get(op.args[1])
        if negation and negation.fn is operator.neg and op.fn in OPPOSITES and all(map(_is_wide, op.args)):
            op.fn, op.args = OPPOSITES[op.fn], [op.args[0], negation.args[0]]
            return
        negation = private.get(op.args[0])
        if not (negation and negation.fn is operator.neg and all(map(_is_wide, op.args))):
            return
        if op.fn is not operator.isub:
            op.fn, op.args, op.effect = operator.sub, [op.args[1], negation.args[0]], Effect.PURE
        elif op.args[1] is negation.args[0]:
            op.fn, op.args, op.effect = operator.mul, [Const(-2), op.args[1]], Effect.PURE

    def negate_smallest(self, op: Op, private: dict[Atom, Op]) -> list[Op]:
        """`-(s * x)` is `-s * x`, which saves a sweep over the array if s is a scalar."""
        product = private.get(op.args[0])
        if not (product and product.fn is operator.mul and all(map(_is_wide, product.args))):
            return []
        small, large = sorted(product.args, key=_extent)
        if not _extent(small) <= 0 < _extent(large) or getattr(small.type, "category", None) != "f":
            return []
        negation = Op([Var(small.type)], operator.neg, [small], where=op.where, generated=True)
        op.fn, op.args = operator.mul, [negation.results[0], large]
        return [negation]

    def reuse_quotient(self, op: Op, private: dict[Atom, Op], quotients: dict[Any, Var]) -> None:
        """The two shares of `x / y` are `d / y` and `d / y * ans`. The second is the first times `ans`."""
        for ratio, ans in (op.args, op.args[::-1]):
            if (division := private.get(ratio)) is not None and division.fn in QUOTIENTS:
                if (first := quotients.get(tuple(division.args))) is not None and first is not ratio:
                    op.args = [first, ans]
                    self.reads[first] += 1
                    private.pop(first, None)
                    return

    def factors(self, op: Op, private: dict[Atom, Op], found: list[Atom], parts: list[Op]) -> None:
        parts.append(op)
        for arg in op.args:
            inner = private.get(arg)
            if inner and inner.fn is operator.mul and _extent(arg) > 0 and len(parts) < MOST_FACTORS:
                self.factors(inner, private, found, parts)
            else:
                found.append(arg)

    def small_factors_first(self, op: Op, private: dict[Atom, Op]) -> list[Op]:
        found: list[Atom] = []
        parts: list[Op] = []
        self.factors(op, private, found, parts)
        whole = _extent(op.results[0])
        if len(parts) < 2 or not all(
            _is_wide(x) and (isinstance(x, Const) or getattr(x.type, "category", None) == "f") for x in found
        ):
            return []
        found.sort(key=_extent)
        constant = math.prod(x.value for x in found if isinstance(x, Const))
        others: list[Atom] = [x for x in found if not isinstance(x, Const)]
        builder, is_negated = TypedBuilder(), False
        builder.where = op.where
        if len(others) > 2 and (reciprocal := _reciprocal_among(others[1:], constant, private)):
            k = others.index(reciprocal.results[0])
            others[k - 1 : k + 1] = [builder.apply(operator.truediv, others[k - 1], reciprocal.args[1])]
            parts.append(reciprocal)
        elif constant == -1 and len(others) > 1 and _extent(others[0]) == whole:
            is_negated = True  # the sum that reads it can absorb that
        elif constant != 1 or len(others) < 2:
            others.insert(0, Const(constant))
        last = [] if is_negated else [others.pop()]
        left = functools.reduce(lambda a, b: builder.apply(operator.mul, a, b), others)
        steps = [step for step in builder.stmts if isinstance(step, Op)]
        before, after = (sum(_extent(x.results[0]) == whole for x in some) for some in (parts, [*steps, op]))
        if after - is_negated >= before:
            return []
        for step in steps:
            step.generated = True
            private[step.results[0]] = step
        op.fn, op.args = operator.neg if is_negated else operator.mul, [left, *last]
        return steps


def _reciprocal_among(factors: list[Atom], constant: float, private: dict[Atom, Op]) -> Op | None:
    """A factor `c / y` whose `c` cancels the constant, as in the slope of `np.sqrt(1 + x**2)`."""
    for op in filter(None, map(private.get, factors)):
        if op.fn is operator.truediv and isinstance(op.args[0], Const) and op.args[0].value * constant == 1:
            if _extent(op.results[0]) > 0:
                return op
    return None


def _double_instead(block: Block, reads: Counter[Var]) -> None:
    """The two shares of `x * x` are added one after the other. Their factor 2 can join a smaller one."""
    stmts: list[Stmt] = []
    sums: dict[Atom, Op] = {}
    for op in block.stmts:
        for inner in blocks_of(op):
            _double_instead(inner, reads)
        if isinstance(op, Op) and op.generated and op.fn in ops.SUMS:
            first, share = sums.get(op.args[0]), op.args[1]
            if first and first.fn is op.fn and first.args[1] is share and isinstance(share, Var):
                if _is_wide(share):
                    twice = Var(share.type)
                    stmts.append(Op([twice], operator.mul, [Const(2), share], where=op.where, generated=True))
                    op.args = [first.args[0], twice]
            if reads[op.results[0]] == 1:
                sums[op.results[0]] = op
        stmts.append(op)
    block.stmts = stmts


def regroup_products(block: Block) -> None:
    _double_instead(block, Counter(uses(block)))
    remove_dead_code(block)
    Regrouper(block).visit(block)
