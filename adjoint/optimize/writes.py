"""Shortens runs of reads and writes of one part of an array."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Iterator

import numpy as np

from adjoint.analysis import inference
from adjoint.analysis.indices import Indices
from adjoint.analysis.typed_builder import TypedBuilder
from adjoint.ir import ops
from adjoint.ir.nodes import Atom, Block, Effect, Op, Stmt, Var, blocks_of, note_apart, substitute, uses, walk
from adjoint.ir.shapes import shape_of
from adjoint.ir.types import Number
from adjoint.optimize.zero_safe_products import is_zero

SIGNS = {ops.add_item: 1, ops.sub_item: -1}
WRITES = (ops.set_item, *SIGNS)
FARTHEST = 8
"""How many writes to other elements are looked past, which keeps the pass linear."""


def _is_array_write(stmt: Stmt | None) -> bool:
    return isinstance(stmt, Op) and stmt.fn in WRITES and isinstance(stmt.args[0].type, Number)


def _is_element(atom: Atom, array: Atom) -> bool:
    """Whether it is a scalar that the array would give back unchanged."""
    typ, whole = atom.type, array.type
    if not (isinstance(typ, Number) and isinstance(whole, Number) and typ.array is False):
        return False
    return len(typ.scalars) == 1 and typ.scalars == whole.scalars


def _excuse_rows(access: Op, before: list[Stmt]) -> None:
    """`a[i][j] = x` reads `a[i]` only for its error, which `a[i, j] = x` raises too."""
    parts = inference.parts_of(access.args[1])
    for op in reversed(before[-FARTHEST:]):
        if not isinstance(op, Op) or op.effect not in (Effect.PURE, Effect.VIEW):
            return
        if op.fn is operator.getitem and op.args[0] is access.args[0] and inference.is_integer(op.args[1]):
            op.generated |= op.args[1] is parts[0] and len(parts) > 1


class Writes:
    def __init__(self, block: Block, visible: set[Var]) -> None:
        self.visible = visible
        self.indices, self.reads = Indices(block), Counter[Atom](uses(block))
        self.same: dict[Var, Atom] = {}

    def history(self, op: Op, defs: dict[Atom, Op]) -> Iterator[Op]:
        """What made the array, latest first, as far back as the first that may touch this subscript."""
        maker = defs.get(op.args[0])
        for _ in range(FARTHEST):
            if maker is None:
                return
            yield maker
            if not (_is_array_write(maker) and self.indices.apart(maker.args[1], op.args[1])):
                return
            maker = defs.get(maker.args[0])

    def visit(self, block: Block) -> None:
        defs: dict[Atom, Op] = {}
        builder = TypedBuilder()
        builder.generated, dropped = True, set()
        for stmt in block.stmts:
            for inner in blocks_of(stmt):
                self.visit(inner)
            if isinstance(stmt, Op) and (_is_array_write(stmt) or stmt.fn is operator.getitem):
                builder.where = stmt.where
                if inference.is_basic(stmt.args[1]) and (makers := list(self.history(stmt, defs))):
                    for between in makers[:-1]:
                        note_apart(between, stmt)
                    if stmt.fn is operator.getitem:
                        self.forward(stmt, makers[-1])
                        if stmt.results[0] in self.same:
                            dropped.add(stmt)
                    elif all(self.reads[maker.results[0]] == 1 for maker in makers):
                        if self.absorb(stmt, makers[-1], builder):
                            dropped.add(earlier := makers[-1])
                            [stmt, *makers][-2].args[0] = earlier.args[0]
            if isinstance(stmt, Op) and stmt.fn in ops.SUBSCRIPTS:
                _excuse_rows(stmt, builder.stmts)
            if isinstance(stmt, Op):
                defs.update(dict.fromkeys(stmt.results, stmt))
            builder.stmts.append(stmt)
        block.stmts = [stmt for stmt in builder.stmts if stmt not in dropped]

    def forward(self, read: Op, write: Op) -> None:
        """An element that has just been written need not be read."""
        if write.fn is ops.set_item and self.indices.same(write.args[1], read.args[1]):
            value = write.args[2]
            if _is_element(value, write.args[0]) and _is_element(read.results[0], write.args[0]):
                self.same[read.results[0]], read.generated = self.same.get(value, value), True  # type: ignore[arg-type]
                self.reads[read.args[0]] -= 1

    def absorb(self, op: Op, earlier: Op, builder: TypedBuilder) -> bool:
        """Makes a write do an earlier one's work too, if it can. Nothing has seen the array in between."""
        if earlier.fn is np.zeros and op.generated and op.fn is ops.add_item:
            op.fn = ops.set_item
        if not (_is_array_write(earlier) and self.indices.same(earlier.args[1], op.args[1])):
            return False
        if op.fn is ops.set_item:
            is_unseen = earlier.args[0] not in self.visible  # or an exception in between would show it
            return earlier.generated or (is_unseen and _is_element(earlier.args[2], op.args[0]))
        if not (op.generated and earlier.generated):
            return False
        value = op.args[2]
        if earlier.fn is ops.set_item and is_zero(earlier.args[2]):
            op.args[2] = value if op.fn is ops.add_item else builder.apply(operator.neg, value)
        elif all(getattr(x.type, "dtypes", None) == {np.dtype(float)} for x in (value, earlier.args[2])):
            if earlier.fn is ops.set_item and shape_of(earlier.args[2]) != ():
                return False
            sign = SIGNS.get(earlier.fn, 1) * SIGNS[op.fn]
            op.args[2] = builder.apply(operator.add if sign > 0 else operator.sub, earlier.args[2], value)
        else:
            return False
        op.fn = earlier.fn
        return True


def merge_writes(block: Block, visible: set[Var]) -> None:
    if any(map(_is_array_write, walk(block))):
        writes = Writes(block, visible)
        writes.visit(block)
        substitute(block, writes.same)
