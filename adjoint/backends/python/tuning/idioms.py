"""The cheapest way to say each operation in NumPy. It runs last, since no rule knows these spellings."""

from __future__ import annotations

import operator
from collections import Counter
from dataclasses import replace

import numpy as np

from adjoint.analysis.inference import is_doubles
from adjoint.ir.builder import PRODUCTS
from adjoint.ir.nodes import Atom, Block, Const, Effect, Loop, Op, Pack, Stmt, Var, blocks_of, uses
from adjoint.ir.shapes import axes_of, shape_of
from adjoint.ir.types import Number, join, same_shape
from adjoint.ops.registry import has
from adjoint.ops.traits import Trait
from adjoint.runtime import arrays, products, special, triangles
from adjoint.runtime.modules import defining_module


class Idioms:
    def __init__(self, block: Block) -> None:
        self.reads = Counter(uses(block))
        self.defs: dict[Atom, Op] = {}

    def only_source(self, atom: Atom, fn: object) -> list[Atom] | None:
        """The operands of the derived call that makes a value, if nothing else reads that."""
        op = self.defs.get(atom)
        return op.args if op and op.generated and op.fn is fn and self.reads[atom] == 1 else None  # type: ignore[index]

    def visit(self, block: Block, in_loop: bool) -> None:
        stmts: list[Stmt] = []
        for stmt in block.stmts:
            for inner in blocks_of(stmt):
                self.visit(inner, in_loop or isinstance(stmt, Loop))
            if isinstance(stmt, Op) and stmt.args:
                self.defs.update(dict.fromkeys(stmt.results, stmt))
                if stmt.fn is operator.pow:
                    stmts += self.expand_power(stmt, in_loop)
                elif stmt.fn in PRODUCTS and stmt.generated:
                    self.share_ties(stmt)
                    self.share_extreme(stmt, stmts)
                    self.divide_by_cosh(stmt, stmts)
                elif stmt.fn is np.roll and in_loop:
                    self.roll_one_axis(stmt)
                elif stmt.fn is np.sum and stmt.generated:
                    self.sum_products(stmt, stmts)
                elif stmt.fn is arrays.unbroadcast and not in_loop:
                    self.unbroadcast_products(stmt, stmts)
                elif stmt.generated and is_doubles(stmt.args[0]) and len(shape_of(stmt.args[0]) or ()) == 2:
                    self.skip_argument_checks(stmt)
                self.use_method(stmt, in_loop)
            stmts.append(stmt)
        block.stmts = stmts

    def expand_power(self, op: Op, in_loop: bool) -> list[Op]:
        """`x * x` is exactly `x ** 2`. A higher power rounds differently, so the user's own stays."""
        x, exponent = op.args[0], getattr(op.args[1], "value", None)
        if not (
            isinstance(x, Var) and type(exponent) is int and getattr(x.type, "scalars", None) == {np.float64}
        ):
            return []
        if exponent == 2 and in_loop and self.reads[x] > 1:
            op.fn, op.args = operator.mul, [x, x]
        elif exponent in (3, 4) and op.generated and is_doubles(x):
            square = Op([Var(x.type)], operator.mul, [x, x], where=op.where, generated=True)
            op.fn, op.args = operator.mul, [square.results[0], x if exponent == 3 else square.results[0]]
            return [square]
        return []

    def divide_by_cosh(self, op: Op, earlier: list[Stmt]) -> None:
        """`d * sech_squared(x)` is `d / cosh(x) ** 2`, which takes one step less."""
        for slope, d in (op.args, op.args[::-1]) if op.fn is operator.mul else ():
            given = self.only_source(slope, special.sech_squared)
            if given and is_doubles(given[0]) and self.defs[slope] in earlier:
                maker, cosh = self.defs[slope], Var(slope.type)
                earlier.insert(earlier.index(maker), replace(maker, results=[cosh], fn=np.cosh))
                maker.fn, maker.args = operator.mul, [cosh, cosh]
                op.fn, op.args = operator.truediv, [d, slope]

    def share_ties(self, op: Op) -> None:
        for weights, d in (op.args, op.args[::-1]):
            terms = self.only_source(weights, operator.add)
            half = self.defs.get(terms[1]) if terms else None  # both operands' shares may read it
            halves = half.args if half and half.generated and half.fn is operator.mul else None
            if terms and halves and is_doubles(d) and getattr(halves[0], "value", None) == 0.5:
                if all(
                    isinstance(x.type, Number) and x.type.array and x.type.scalars == {np.bool_}
                    for x in (terms[0], halves[1])
                ):
                    if same_shape(shape_of(terms[0]), shape_of(halves[1])):
                        maker = self.defs[weights]
                        maker.fn, maker.args = products.winnings, [terms[0], halves[1]]
                        (var,) = maker.results  # with no tie, the mask itself
                        var.type = join(var.type, terms[0].type) or var.type

    def share_extreme(self, op: Op, earlier: list[Stmt]) -> None:
        """`d * (wins / wins.sum(axis, keepdims=True))`, the pullback of a maximum along an axis."""
        for weights, d in (op.args, op.args[::-1]):
            terms = self.only_source(weights, operator.truediv)
            total = terms and self.only_source(terms[1], np.ndarray.sum)
            if not (terms and total and len(total) == 2 and total[0] is terms[0] and is_doubles(d)):
                continue
            options = {name: getattr(x, "value", None) for name, x in self.defs[terms[1]].kwargs.items()}
            is_mask = getattr(terms[0].type, "scalars", None) == {np.bool_} and shape_of(terms[0])
            is_next = earlier[-2:] == [self.defs[terms[1]], self.defs[weights]]  # so no write comes between
            if is_mask and is_next and options == {"keepdims": True}:
                op.fn, op.args = products.share_out, [d, *total]
                return

    def roll_one_axis(self, op: Op) -> None:
        rank = len(shape_of(op.args[0]) or ())
        if len(op.args) < 2 or not (
            isinstance(op.args[0].type, Number) and rank and set(op.kwargs) <= {"axis"}
        ):
            return
        axis = (*op.args[2:], *op.kwargs.values(), Const(0 if rank == 1 else None))
        is_valid = isinstance(axis[0], Const) and type(axis[0].value) is int and -rank <= axis[0].value < rank
        if is_valid and len(axis) <= 2 and getattr(op.args[1].type, "scalars", None) in ({int}, {np.int64}):
            if shape_of(op.args[1]) == ():
                op.fn, op.args, op.kwargs = arrays.roll, [*op.args[:2], axis[0]], {}

    def sum_products(self, op: Op, earlier: list[Stmt]) -> None:
        """Of all, or along the last axis, without making the array of products."""
        exact = self.only_source(op.args[0], products.times)
        if exact and len(op.args) == 1 and not op.kwargs and all(map(is_doubles, exact)):
            if earlier and earlier[-1] is self.defs[op.args[0]]:
                op.fn, op.args = products.sum_times, list(exact)
            return
        factors, axis = self.only_source(op.args[0], operator.mul), (*op.args[1:2], op.kwargs.get("axis"))[0]
        if not factors or axis is None or len(op.args) > 2 or not set(op.kwargs) <= {"axis", "keepdims"}:
            return
        a, b = map(shape_of, factors)
        if a and b and all(map(is_doubles, factors)) and same_shape(a[-1:], b[-1:]):
            rank = max(len(a), len(b))
            if axes_of(axis, rank) == [rank - 1] and earlier and earlier[-1] is self.defs[op.args[0]]:
                op.fn, op.args = np.vecdot, list(factors)
                op.kwargs.pop("axis", None)

    def unbroadcast_products(self, op: Op, earlier: list[Stmt]) -> None:
        """Only where no write can come between: at most the shape is read after the product."""
        product, shape = op.args
        factors = self.only_source(product, operator.mul)
        if factors and all(map(is_doubles, factors)):
            makers = [self.defs[product]], [self.defs[product], self.defs.get(shape)]
            drops_axes = len(shape_of(op.results[0]) or ()) < len(shape_of(product) or ())
            if drops_axes and (earlier[-1:] == makers[0] or earlier[-2:] == makers[1]):
                op.fn, op.args, op.effect = arrays.unbroadcast_product, [*factors, shape], Effect.PURE

    def skip_argument_checks(self, op: Op) -> None:
        """Of an operation on one matrix."""
        values = [getattr(x, "value", None) for x in op.args]
        if op.fn in (np.tril, np.triu) and not op.kwargs and all(type(k) is int for k in values[1:]):
            op.fn = triangles.tril if op.fn is np.tril else triangles.triu
        elif getattr(op.fn, "__name__", "") == "solve_triangular" and defining_module(op.fn)[:6] == "scipy.":
            options = {name: getattr(x, "value", None) for name, x in op.kwargs.items()}
            if options == {"check_finite": False} and len(values) in (4, 5) and values[2] in (0, 1, 2):
                is_plain = is_doubles(op.args[1]) and len(shape_of(op.args[1]) or ()) in (1, 2)
                if is_plain and all(type(flag) is bool for flag in values[3:]):
                    op.fn, op.kwargs = triangles.substitute, {}

    def use_method(self, op: Op, in_loop: bool) -> None:
        if isinstance(op.args[0], Const) or not getattr(op.args[0].type, "array", False):
            return
        if has(op.fn, Trait.CALLS_METHOD):  # which takes longer than the method does on a small array
            op.fn = getattr(np.ndarray, op.fn.__name__)
        elif (op.fn is np.reshape or op.fn is np.transpose) and len(op.args) == 2 and not op.kwargs:
            lengths = op.args[1]
            op.fn = getattr(np.ndarray, op.fn.__name__)
            op.args[1:] = lengths.items if isinstance(lengths, Pack) and lengths.items else [lengths]
        elif op.fn is operator.matmul and in_loop and op.generated and all(map(is_doubles, op.args)):
            if sorted(len(shape_of(x) or ()) for x in op.args) in ([1, 1], [1, 2]):
                op.fn = np.ndarray.dot


def use_idioms(block: Block) -> None:
    Idioms(block).visit(block, False)
