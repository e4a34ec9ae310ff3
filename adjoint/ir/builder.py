"""Writes operations at the end of a block, and remembers where each variable is defined."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np

from adjoint.errors import NotStatic, Position
from adjoint.ir import ops
from adjoint.ir.nodes import (
    NONE,
    Atom,
    Block,
    Const,
    Effect,
    Op,
    Pack,
    Stmt,
    Var,
)
from adjoint.ir.types import (
    Number,
    Seq,
    Shape,
    Type,
    with_sizes,
)
from adjoint.runtime import products

PRODUCTS = (operator.mul, products.times)
MOST_IN_SMALL = 256


def is_const(atom: Any, value: int) -> bool:
    return isinstance(atom, Const) and type(atom.value) in (int, float) and atom.value == value


def is_ordinary(atom: Atom) -> bool:
    """Whether it is a constant that is neither zero, infinite nor NaN."""
    return (
        isinstance(atom, Const)
        and bool(atom.value)
        and bool(type(atom.value) is int or np.isfinite(atom.value))
    )


def is_small(typ: Type) -> bool:
    """Whether it is an array whose few elements are counted while compiling."""
    lengths = [n if isinstance(n, int) else math.inf for n in getattr(typ, "shape", None) or ()]
    return isinstance(typ, Number) and bool(lengths) and math.prod(lengths) <= MOST_IN_SMALL


def placeholder(builder: Builder, typ: Type) -> Atom:
    """A value of this type for a path on which it is never read."""
    if isinstance(typ, Seq):
        return builder.emit(ops.bind, [Pack(list, ())], typ, generated=True)
    if isinstance(typ, Shape):
        return Const((0,) * len(typ.dims or ()))
    if not isinstance(typ, Number):
        return NONE
    dtype = np.result_type(*typ.dtypes)
    if dtype not in typ.dtypes:  # float32 and int64 promote to float64, which the value never is
        dtype = max(typ.dtypes, key=lambda d: ("buifc".index(d.kind), d.itemsize))
    if not typ.array:
        zero = dtype.type(0)
        return Const(zero.item() if np.dtype(type(zero.item())) == dtype else zero)
    shape = typ.shape if is_small(typ) else (0,) * (typ.rank or 0)
    return builder.emit(np.zeros, [Const(shape), Const(dtype.type)], typ, generated=True)


class Builder:
    def __init__(self) -> None:
        self.stmts: list[Stmt] = []
        self.where: Position | None = None
        self.generated = False
        """Whether what is being written belongs to a derivative."""
        self.loops = 0
        """What each new operation gets for its `loops`."""
        self.defs: dict[Atom, Op] = {}
        self.defining_block: dict[Atom, list[Stmt]] = {}
        """The statements among which each variable is defined."""
        self.counters: set[Var | None] = set()
        """The items of the loops over ranges."""

    def give_up(self, reason: str) -> NoReturn:
        raise NotStatic(reason, self.where)

    @contextmanager
    def block(self, block: Block | None = None) -> Iterator[Block]:
        block = block or Block()
        outer, where, self.stmts = self.stmts, self.where, block.stmts
        try:
            yield block
        finally:
            self.stmts, self.where = outer, where

    def emit(
        self, fn: Any, args: list[Atom], typ: Type, effect: Effect = Effect.PURE, generated: bool = False
    ) -> Var:
        return self.emit_several(fn, args, {}, [typ], effect, generated)[0]

    def do(self, fn: Any, *args: Atom) -> None:
        """An operation that is there only for its effect."""
        self.emit_several(fn, list(args), {}, [], Effect.OPAQUE)

    def emit_several(
        self, fn: Any, args: list[Atom], kwargs: Any, types: Any, effect: Effect, generated: bool = False
    ) -> list[Var]:
        results = [Var(with_sizes(typ)) for typ in types]
        op = Op(results, fn, args, kwargs, effect, self.where, generated or self.generated, loops=self.loops)
        self.stmts.append(op)
        self.defs.update(dict.fromkeys(results, op))
        self.defining_block.update(dict.fromkeys(results, self.stmts))
        return results
