"""Gives BLAS fewer and larger products. It multiplies two matrices ten times faster than it does their rows in turn.

for i in range(n):                          products = x @ w
    y = x[i] @ w[:, i:]          ->         for i in range(n):
                                                y = products[i, i:].copy()
"""

from __future__ import annotations

import operator
from collections.abc import Callable

import numpy as np

from adjoint.analysis.inference import is_doubles, is_slice, parts_of
from adjoint.analysis.sizes import Sizes
from adjoint.analysis.typed_builder import TypedBuilder
from adjoint.ir import ops
from adjoint.ir.guards import Apply, Guard, Holds, present_value
from adjoint.ir.nodes import (
    WHOLE,
    Atom,
    Block,
    Const,
    Function,
    Loop,
    Op,
    Stmt,
    definitions,
    is_static,
    pack,
    static_value,
    walk,
)
from adjoint.ir.polynomials import ZERO, Poly, poly, substitute
from adjoint.ir.shapes import shape_of
from adjoint.runtime.floats import traps_errors
from adjoint.runtime.matrices import gram, stack_times

MATMULS = (operator.matmul, np.matmul, np.dot)
SHORTEST_SIDE, LEAST_WORK, LARGEST_TABLE = 16, 2**20, 2**21


def pays_to_hoist(iterations: int, rows: int, k: int, other_k: int, columns: int, used: int) -> bool:
    """The loop must use a good part of the products, and they must not take much more memory than the matrix."""
    is_large = min(iterations, k, columns) >= SHORTEST_SIDE and iterations * k * columns >= LEAST_WORK
    fits = k == other_k and rows * columns <= max(LARGEST_TABLE, 2 * k * columns)
    return is_large and fits and 2 * iterations >= rows and 2 * used >= columns and not traps_errors()


def pays_to_fold(k: int, columns: int) -> bool:
    """Adding a matrix to its transpose must cost less than the product that it saves."""
    return k >= 128 and k * columns * columns >= LEAST_WORK


def _is_matmul(stmt: Stmt) -> bool:
    return isinstance(stmt, Op) and stmt.fn in MATMULS and len(stmt.args) == 2 and not stmt.kwargs


def _is_matrix(atom: Atom) -> bool:
    return is_doubles(atom) and len(shape_of(atom) or ()) == 2


def _is_whole(part: Atom) -> bool:
    return is_static(part) and is_slice(part) and static_value(part) == slice(None)


class Products:
    def __init__(self, function: Function, guard: Guard) -> None:
        self.guard, self.sizes = guard, Sizes(function.body, guard.sizes)

    def holds(self, test: Callable[..., bool], facts: list[Poly | None], meaning: str) -> bool:
        if len(known := [fact for fact in facts if fact is not None]) < len(facts):
            return False
        self.guard.require(Holds(Apply(test, *known), verdict := test(*map(present_value, known)), meaning))
        return verdict

    def lengths(self, x: Atom, is_turned: bool) -> list[Poly | None]:
        """Exactly, in terms of what the call is given."""
        given = self.guard.sizes
        found = [
            None if n is None else substitute(poly(n), lambda s: poly(given[s]) if s in given else None)
            for n in shape_of(x) or ()
        ]
        return found[::-1] if is_turned else found

    def source(self, atom: Atom, fn: object) -> list[Atom]:
        maker = self.sizes.makers.get(atom)
        return maker.args if isinstance(maker, Op) and maker.fn is fn and not maker.kwargs else []

    def cut_from(self, atom: Atom) -> tuple[Atom, Atom, int] | None:
        """The matrix of which this is a subscript along one axis, the subscript, and the axis."""
        if not (args := self.source(atom, operator.getitem)) or not _is_matrix(args[0]):
            return None
        first, second, *others = *parts_of(args[1]), WHOLE, WHOLE
        if len(others) > 2 or _is_whole(first) == _is_whole(second):
            return None
        return (args[0], second, 1) if _is_whole(first) else (args[0], first, 0)

    def width(self, part: Atom, length: Poly | None) -> Poly | None:
        if not (is_slice(part) and len(part.items) == 3 and getattr(part.items[2], "value", 0) is None):
            return None
        start, stop = (
            None if isinstance(x, Const) and x.value is None else self.sizes.indices.polynomial(x)
            for x in part.items[:2]
        )
        return length if stop is None else self.sizes.estimate(stop - (start or ZERO))

    def hoist(self, loop: Loop) -> list[Stmt]:
        """What must come before the loop, whose products of its rows and a fixed matrix become subscripts."""
        fixed_in_place = (ops.enter, ops.checkpoint_iteration)
        if loop.stop is not None or any(getattr(s, "fn", None) in fixed_in_place for s in loop.body.stmts):
            return []
        before, inside, varying = TypedBuilder(), TypedBuilder(), {*definitions(Block([loop]))}
        for op in loop.body.stmts:
            for side in (0, 1) if isinstance(op, Op) and _is_matmul(op) else ():
                assert isinstance(op, Op)
                row, matrix = self.cut_from(op.args[side]), op.args[1 - side]
                whole, part, axis = (matrix in varying and self.cut_from(matrix)) or (matrix, WHOLE, 1 - side)
                if not (row and row[1] is loop.item and _is_matrix(matrix) and axis == 1 - side):
                    continue
                if row[0] in varying or whole in varying:
                    continue
                left, right = self.lengths(row[0], row[2] == 1), self.lengths(whole, side == 1)
                facts = [self.sizes.iterations(loop), *left, *right, self.width(part, right[1])]
                if self.holds(pays_to_hoist, facts, "whether it pays to take a product out of a loop"):
                    before.where = inside.where = op.where
                    factors = [
                        before.apply(np.transpose, x) if is_turned else x
                        for x, is_turned in ((row[0], row[2] == 1), (whole, side == 1))
                    ]
                    table = before.apply(operator.matmul, *factors)
                    op.fn, op.args = np.ndarray.copy, [inside.subscript(table, pack(row[1], part))]
                    break
            inside.stmts.append(op)
        loop.body.stmts = inside.stmts
        self.sizes.makers.update(before.defs)
        return before.stmts

    def fold(self, op: Op) -> None:
        """The two shares in the pullback of `a.T @ a` are one product."""
        a, b = op.args
        if _is_matrix(a) and ([b] == self.source(a, np.transpose) or [a] == self.source(b, np.transpose)):
            lengths = [*map(self.sizes.of_length, shape_of(b) or ())]
            if self.holds(pays_to_fold, lengths, "whether it pays to use a product's symmetry"):
                op.fn, op.args = gram, [b]


def enlarge_products(function: Function, guard: Guard) -> None:
    """It leaves the products outside every loop, where NumPy computes them on either back end."""
    if not any(map(_is_matmul, walk(function.body))):
        return
    found, stmts = Products(function, guard), list[Stmt]()
    for stmt in function.body.stmts:
        stmts += [*found.hoist(stmt), stmt] if isinstance(stmt, Loop) else [stmt]
    function.body.stmts = stmts
    for stmt in stmts:
        if isinstance(stmt, Op) and _is_matmul(stmt):
            found.fold(stmt)


def flatten_stacks(block: Block, may_round: bool) -> None:
    """NumPy multiplies a stack by a matrix one item at a time. `may_round` lets f's own last digits change."""
    for op in walk(block):
        if isinstance(op, Op) and _is_matmul(op) and (op.generated or may_round):
            if _is_matrix(op.args[1]) and is_doubles(op.args[0]) and len(shape_of(op.args[0]) or ()) > 2:
                op.fn = stack_times
