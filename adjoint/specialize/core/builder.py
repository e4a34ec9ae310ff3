"""Writes typed operations, and simplifies those of a derivative as it goes."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from adjoint.analysis import inference
from adjoint.analysis.aliasing import has_memory
from adjoint.analysis.examples import Several
from adjoint.errors import NotStatic, Position
from adjoint.ir import ops
from adjoint.ir.kinds import (
    INT,
    Dims,
    Kind,
    Number,
    Other,
    Seq,
    Shape,
    broadcast,
    same_shape,
    with_sizes,
    with_varied,
)
from adjoint.ir.nodes import (
    NONE,
    WHOLE,
    Atom,
    Block,
    Const,
    Effect,
    Op,
    Pack,
    Stmt,
    Var,
    is_static,
    pack,
    static_value,
    variables,
)
from adjoint.rules.registry import Constant, rule_for
from adjoint.runtime import arrays, products

PRODUCTS = (operator.mul, products.times)
ODD = (operator.truediv, products.over, np.sum, arrays.unbroadcast)


def is_const(atom: Any, value: int) -> bool:
    return isinstance(atom, Const) and type(atom.value) in (int, float) and atom.value == value


def is_ordinary(atom: Atom) -> bool:
    """Whether it is a constant that is neither zero, infinite nor NaN."""
    return (
        isinstance(atom, Const)
        and bool(atom.value)
        and bool(type(atom.value) is int or np.isfinite(atom.value))
    )


def placeholder(builder: Builder, kind: Kind) -> Atom:
    """A value of this kind for a path on which it is never read."""
    if isinstance(kind, Seq):
        return builder.emit(ops.bind, [Pack(list, ())], kind, derived=True)
    if isinstance(kind, Shape):
        return Const((0,) * len(kind.dims or ()))
    if not isinstance(kind, Number):
        return NONE
    dtype = np.result_type(*kind.dtypes)
    if not kind.array:
        zero = dtype.type(0)
        return Const(zero.item() if np.dtype(type(zero.item())) == dtype else zero)
    return builder.emit(np.zeros, [Const((0,) * (kind.rank or 0)), Const(dtype.type)], kind, derived=True)


class Builder:
    def __init__(self) -> None:
        self.stmts: list[Stmt] = []
        self.where: Position | None = None
        self.derived = False
        """Whether what is being written belongs to a derivative."""
        self.defs: dict[Atom, Op] = {}
        self.homes: dict[Atom, list[Stmt]] = {}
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
        self, fn: Any, args: list[Atom], kind: Kind, effect: Effect = Effect.PURE, derived: bool = False
    ) -> Var:
        return self.emit_several(fn, args, {}, [kind], effect, derived)[0]

    def do(self, fn: Any, *args: Atom) -> None:
        """An operation that is there only for its effect."""
        self.emit_several(fn, list(args), {}, [], Effect.OPAQUE)

    def emit_several(
        self, fn: Any, args: list[Atom], kwargs: Any, kinds: Any, effect: Effect, derived: bool = False
    ) -> list[Var]:
        results = [Var(with_sizes(kind)) for kind in kinds]
        op = Op(results, fn, args, kwargs, effect, self.where, derived or self.derived)
        self.stmts.append(op)
        self.defs.update(dict.fromkeys(results, op))
        self.homes.update(dict.fromkeys(results, self.stmts))
        return results

    def try_apply(self, fn: Any, args: list[Atom], kwargs: dict[str, Atom]) -> Atom | None:
        """A pure call of a library function. None if the kind of its result cannot be told."""
        if self.derived and not kwargs and (simpler := self.simplify(fn, args)) is not None:
            return simpler
        if any(
            isinstance(var.kind, Other) and var.kind.varied for var in variables([*args, *kwargs.values()])
        ):
            return None  # a number may be read back from text
        outcome = inference.infer(fn, args, kwargs)
        if outcome is None:
            return None
        varied = any(arg.kind.varied for arg in (*args, *kwargs.values())) and not isinstance(
            rule_for(fn), Constant
        )
        kinds = outcome.kind.items if isinstance(outcome.kind, Several) else [outcome.kind]
        if any(isinstance(kind, Other) and kind.cls not in (str, np.dtype) for kind in kinds) or not kinds:
            return None
        effect = Effect.VIEW if outcome.may_be_view else Effect.PURE
        results = self.emit_several(fn, args, kwargs, [with_varied(kind, varied) for kind in kinds], effect)
        if not isinstance(outcome.kind, Several):
            return results[0]
        if len(results) == 1:  # one result, but in a tuple
            op, whole = self.defs[results[0]], Var(Other(tuple, varied))
            if varied:
                self.stmts.pop()
                return None
            op.results = [whole]
            self.stmts.append(Op(results, ops.project, [whole], {}, Effect.VIEW, self.where, True))
        return Pack(outcome.kind.cls, tuple(results))

    def apply(self, fn: Any, *args: Atom, **kwargs: Atom) -> Atom:
        result = self.try_apply(fn, list(args), kwargs)
        if result is None:
            self.give_up(f"the result of `{getattr(fn, '__name__', fn)}` has no predictable rank and dtype")
        return result

    # Shapes

    def shape(self, x: Atom) -> Atom:
        dims = inference.shape_of(x)
        if inference.size_of(dims) is not None and dims is not None:
            return pack(*map(Const, dims))
        return self.emit(np.shape, [x], Shape(dims), derived=True)

    def length(self, x: Atom, axis: int = 0) -> Atom:
        dims = x.kind.dims if isinstance(x.kind, Shape) else inference.shape_of(x)
        dim = dims[axis] if dims else None
        if isinstance(dim, int):
            return Const(dim)
        if isinstance(x.kind, Shape):
            return self.emit(operator.getitem, [x, Const(axis)], inference.length(dim), derived=True)
        return self.emit(len, [x], inference.length(dim), derived=bool(dims))

    def size(self, x: Atom) -> Atom:
        known = inference.size_of(inference.shape_of(x))
        return self.emit(np.size, [x], INT, derived=True) if known is None else Const(known)

    # Subscripts and writes

    def subscript(self, x: Atom, index: Atom) -> Var:
        kind = x.kind
        if isinstance(kind, Seq):
            if kind.item is None or not inference.is_basic(index) or not isinstance(index.kind, Number):
                self.give_up("a list of unknown length is sliced")
            return self.emit(operator.getitem, [x, index], kind.item, Effect.VIEW)
        if not isinstance(kind, Number) or (result := inference.subscript(kind, index)) is None:
            self.give_up("the kind of this subscript's result is unknown")
        return self.emit(
            operator.getitem, [x, index], result, Effect.VIEW if inference.is_basic(index) else Effect.PURE
        )

    def write(self, fn: Any, target: Atom, *args: Atom) -> Var:
        kind, value = target.kind, args[-1].kind
        if isinstance(kind, Seq):
            if not isinstance(value, Number):
                self.give_up("a list of unknown length holds something other than numbers")
            item = inference.item_kind([args[-1]], kind.item)
            kind = replace(kind, item=item if item == kind.item else item and replace(item, size=None))
        result = self.emit(fn, [target, *args], with_varied(kind, kind.varied or value.varied), Effect.WRITE)
        result.name = getattr(target, "name", None)
        return result

    def new_list(self, items: list[Atom]) -> Var:
        if not all(isinstance(item.kind, Number) for item in items):
            self.give_up("a list of unknown length holds something other than numbers")
        kind = Seq(inference.item_kind(items))
        return self.emit(ops.bind, [Pack(list, tuple(items))], kind, derived=True)

    # Algebra. Only derivatives are simplified: the user's own arithmetic stays as written.

    def source(self, atom: Atom, *functions: Any) -> list[Atom] | None:
        """The operands, if a derivative has made this atom by one of these functions."""
        op = self.defs.get(atom)
        return op.args if op is not None and op.derived and op.fn in functions and not op.kwargs else None

    def simplify(self, fn: Any, args: list[Atom]) -> Atom | None:
        if fn in ODD and (inner := self.source(args[0], operator.neg)):  # a sign moves out, to become a `-=`
            return self.apply(operator.neg, self.apply(fn, inner[0], *args[1:]))
        if fn in (arrays.unbroadcast, arrays.expand, arrays.unreduce, np.reshape) and len(args) > 1:
            return self.simplify_shaping(fn, args[0], args[1], args[2:])
        if fn is np.sum and len(args) == 1 and inference.shape_of(args[0]) == () and not has_memory(args[0]):
            return args[0]
        if fn is operator.neg and (inner := self.source(args[0], operator.neg)):
            return inner[0]
        if fn is operator.pow and is_const(args[1], 1):
            return args[0]
        if fn in PRODUCTS:
            for a, b in (args, args[::-1]):
                if is_const(b, 1):
                    return a
                if is_const(b, -1):
                    return self.apply(operator.neg, a)
                if inner := self.source(b, operator.neg):
                    return self.apply(operator.neg, self.apply(fn, a, inner[0]))
                inner = self.source(b, *PRODUCTS)
                if inner and inference.shape_of(a) == () == inference.shape_of(
                    inner[0]
                ) != inference.shape_of(b):
                    if isinstance(a, Const) or isinstance(
                        inner[0], Const
                    ):  # scalars first: one pass, not two
                        strongest = products.times if products.times in (fn, self.defs[b].fn) else fn
                        return self.apply(strongest, self.apply(strongest, a, inner[0]), inner[1])
                if (inner := self.source(b, operator.truediv)) and is_const(inner[0], 1):
                    return self.apply(
                        products.over if fn is products.times else operator.truediv, a, inner[1]
                    )
            if all(isinstance(arg, Const) for arg in args):
                return Const(fn(*map(static_value, args)))
            if isinstance(args[1], Const) and not isinstance(args[0], Const):
                return self.apply(fn, args[1], args[0])
            if fn is products.times and is_ordinary(args[0]):
                return self.apply(operator.mul, *args)
        if fn is operator.add and is_const(args[1], 0) and type(args[1].value) is int:  # type: ignore[union-attr]
            if getattr(args[0].kind, "category", None) == "i":
                return args[0]
        if fn is operator.add and (inner := self.source(args[1], operator.neg)):
            return self.apply(operator.sub, args[0], inner[0])
        if fn is operator.neg and isinstance(args[0], Const):
            return Const(-args[0].value)
        return self.sink_expansion(fn, args) if inference.is_elementwise(fn) or fn is np.where else None

    def simplify_shaping(self, fn: Any, x: Atom, shape: Atom, rest: list[Atom]) -> Atom | None:
        have, want = inference.shape_of(x), inference.dims_given(shape)
        if fn is arrays.unreduce:
            if not is_static(pack(*rest)):
                return None
            axis, keepdims = (*static_value(pack(*rest)), False)[:2]
            if axis is not None and not keepdims and want is None:
                return None
            if axis is not None and not keepdims and want and (axes := inference.axes_of(rest[0], len(want))):
                index = [NONE if k in axes else WHOLE for k in range(len(want))]
                x = x if sorted(axes) == list(range(len(axes))) else self.subscript(x, pack(*index))
            return self.apply(arrays.expand, x, shape)
        if same_shape(have, want) and (fn is not np.reshape or (isinstance(shape.kind, Shape) and want)):
            return x
        if fn is arrays.unbroadcast and have and want and len(have) == len(want):
            if (inner := self.source(x, fn)) and self.is_same_but_for_chance(
                inference.shape_of(inner[0]), have
            ):
                return self.apply(fn, inner[0], shape)  # the shape in between need not be saved
        if fn is not arrays.unbroadcast or have is None or want is None or len(have) < len(want):
            return self.apply(np.sum, x) if fn is arrays.unbroadcast and want == () else None
        extra = len(have) - len(want)
        if not want:
            return self.apply(np.sum, x)
        if any(
            w != 1 and (w is None or w != h) and not isinstance(w, int) for h, w in zip(have[extra:], want)
        ):
            return None
        if ones := [extra + k for k, w in enumerate(want) if w == 1 != have[extra + k]]:
            x = self.apply(np.sum, x, axis=axes_atom(ones), keepdims=Const(True))
        return self.apply(np.sum, x, axis=axes_atom(list(range(extra)))) if extra else x

    @staticmethod
    def is_same_but_for_chance(a: Dims | None, b: Dims) -> bool:
        """Whether the shapes differ only if a length happens to be 1."""
        return a is not None and [d == 1 for d in a] == [d == 1 for d in b]

    def sink_expansion(self, fn: Any, args: list[Atom]) -> Atom | None:
        """Computes with a value before it is broadcast, and often need not broadcast it at all."""
        for k, arg in enumerate(args):
            if (inner := self.source(arg, arrays.expand)) is None:
                continue
            small, wanted = inference.shape_of(inner[0]), inference.shape_of(arg)
            others = broadcast(*(inference.shape_of(other) for other in (*args[:k], *args[k + 1 :])))
            if small is None or (wanted is not None and len(small) > len(wanted)):
                continue
            if same_shape(broadcast(others, wanted), others):
                return self.apply(fn, *args[:k], inner[0], *args[k + 1 :])
            if others == () or same_shape(broadcast(others, wanted), wanted):
                return self.apply(
                    arrays.expand, self.apply(fn, *args[:k], inner[0], *args[k + 1 :]), inner[1]
                )
        return None


def axes_atom(axes: list[int]) -> Atom:
    return Const(axes[0]) if len(axes) == 1 else pack(*map(Const, axes))
