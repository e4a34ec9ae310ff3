"""A builder that infers the type of each result, and simplifies the operations of a derivative as it goes."""

from __future__ import annotations

import operator
from dataclasses import replace
from typing import Any

import numpy as np

from adjoint.analysis import inference
from adjoint.analysis.aliasing import has_memory
from adjoint.ir import ops
from adjoint.ir.builder import PRODUCTS, Builder, is_const, is_ordinary
from adjoint.ir.nodes import (
    NONE,
    WHOLE,
    Atom,
    Const,
    Effect,
    Op,
    Pack,
    Var,
    is_static,
    pack,
    static_value,
    variables,
)
from adjoint.ir.shapes import axes_of, dims_given, shape_of
from adjoint.ir.types import (
    INT,
    Dims,
    Number,
    Other,
    Seq,
    Shape,
    broadcast,
    same_shape,
    with_activity,
)
from adjoint.ops.registry import Constant, has, rule_for
from adjoint.ops.traits import Trait
from adjoint.ops.type_rules import Several
from adjoint.runtime import arrays, products


class TypedBuilder(Builder):
    def try_apply(self, fn: Any, args: list[Atom], kwargs: dict[str, Atom]) -> Atom | None:
        """A pure call of a library function. None if the type of its result cannot be told."""
        if self.generated and not kwargs and (simpler := self.simplify(fn, args)) is not None:
            return simpler
        if any(
            isinstance(var.type, Other) and var.type.maybe_active
            for var in variables([*args, *kwargs.values()])
        ):
            return None  # a number may be read back from text
        outcome = inference.infer(fn, args, kwargs)
        if outcome is None:
            return None
        maybe_active = any(arg.type.maybe_active for arg in (*args, *kwargs.values())) and not isinstance(
            rule_for(fn), Constant
        )
        types = outcome.type.items if isinstance(outcome.type, Several) else [outcome.type]
        if any(isinstance(typ, Other) and typ.cls not in (str, np.dtype) for typ in types) or not types:
            return None
        effect = Effect.VIEW if outcome.may_be_view else Effect.PURE
        results = self.emit_several(
            fn, args, kwargs, [with_activity(typ, maybe_active) for typ in types], effect
        )
        if not isinstance(outcome.type, Several):
            return results[0]
        if len(results) == 1:  # one result, but in a tuple
            op, whole = self.defs[results[0]], Var(Other(tuple, maybe_active))
            if maybe_active:
                self.stmts.pop()
                return None
            op.results = [whole]
            self.stmts.append(Op(results, ops.project, [whole], {}, Effect.VIEW, self.where, True))
        return Pack(outcome.type.cls, tuple(results))

    def apply(self, fn: Any, *args: Atom, **kwargs: Atom) -> Atom:
        result = self.try_apply(fn, list(args), kwargs)
        if result is None:
            self.give_up(f"the result of `{getattr(fn, '__name__', fn)}` has no predictable rank and dtype")
        return result

    # Shapes

    def shape(self, x: Atom) -> Atom:
        dims = shape_of(x)
        if inference.size_of(dims) is not None and dims is not None:
            return pack(*map(Const, dims))
        return self.emit(np.shape, [x], Shape(dims), generated=True)

    def length(self, x: Atom, axis: int = 0) -> Atom:
        dims = x.type.dims if isinstance(x.type, Shape) else shape_of(x)
        dim = dims[axis] if dims else None
        if isinstance(dim, int):
            return Const(dim)
        if isinstance(x.type, Shape):
            return self.emit(operator.getitem, [x, Const(axis)], inference.length(dim), generated=True)
        return self.emit(len, [x], inference.length(dim), generated=bool(dims))

    def lengths(self, shape: Atom) -> tuple[Atom, ...] | None:
        """The items of a shape, if it is known how many there are."""
        if isinstance(shape, Var) and isinstance(shape.type, Shape) and shape.type.dims is not None:
            return tuple(self.length(shape, k) for k in range(len(shape.type.dims)))
        return shape.items if isinstance(shape, Pack) and issubclass(shape.cls, (tuple, list)) else None

    def size(self, x: Atom) -> Atom:
        known = inference.size_of(shape_of(x))
        return self.emit(np.size, [x], INT, generated=True) if known is None else Const(known)

    # Subscripts and writes

    def subscript(self, x: Atom, index: Atom) -> Var:
        typ = x.type
        if isinstance(typ, Seq):
            if typ.item is None or not inference.is_basic(index) or not isinstance(index.type, Number):
                self.give_up("a list of unknown length is sliced")
            return self.emit(operator.getitem, [x, index], typ.item, Effect.VIEW)
        if not isinstance(typ, Number) or (result := inference.subscript(typ, index)) is None:
            self.give_up("the type of this subscript's result is unknown")
        return self.emit(
            operator.getitem, [x, index], result, Effect.VIEW if inference.is_basic(index) else Effect.PURE
        )

    def write(self, fn: Any, target: Atom, *args: Atom) -> Var:
        typ, value = target.type, args[-1].type
        if isinstance(typ, Seq):
            if not isinstance(value, Number):
                self.give_up("a list of unknown length holds something other than numbers")
            item = inference.item_type([args[-1]], typ.item)
            typ = replace(typ, item=item if item == typ.item else item and replace(item, size=None))
        result = self.emit(
            fn, [target, *args], with_activity(typ, typ.maybe_active or value.maybe_active), Effect.WRITE
        )
        result.name = getattr(target, "name", None)
        return result

    def new_list(self, items: list[Atom]) -> Var:
        if not all(isinstance(item.type, Number) for item in items):
            self.give_up("a list of unknown length holds something other than numbers")
        typ = Seq(inference.item_type(items))
        return self.emit(ops.bind, [Pack(list, tuple(items))], typ, generated=True)

    # Algebra. Only derivatives are simplified: the user's own arithmetic stays as written.

    def source(self, atom: Atom, *functions: Any) -> list[Atom] | None:
        """The operands, if a derivative has made this atom by one of these functions."""
        op = self.defs.get(atom)
        return op.args if op is not None and op.generated and op.fn in functions and not op.kwargs else None

    def simplify(self, fn: Any, args: list[Atom]) -> Atom | None:
        if has(fn, Trait.ODD) and (
            inner := self.source(args[0], operator.neg)
        ):  # a sign moves out, to become a `-=`
            return self.apply(operator.neg, self.apply(fn, inner[0], *args[1:]))
        if fn in (arrays.unbroadcast, arrays.expand, arrays.unreduce, np.reshape) and len(args) > 1:
            return self.simplify_shaping(fn, args[0], args[1], args[2:])
        if fn is np.sum and len(args) == 1 and shape_of(args[0]) == () and not has_memory(args[0]):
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
                if inner and shape_of(a) == () == shape_of(inner[0]) != shape_of(b):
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
            if getattr(args[0].type, "category", None) == "i":
                return args[0]
        if fn is operator.add and (inner := self.source(args[1], operator.neg)):
            return self.apply(operator.sub, args[0], inner[0])
        if fn is operator.neg and isinstance(args[0], Const):
            return Const(-args[0].value)
        return self.sink_expansion(fn, args) if inference.is_elementwise(fn) or fn is np.where else None

    def simplify_shaping(self, fn: Any, x: Atom, shape: Atom, rest: list[Atom]) -> Atom | None:
        have, want = shape_of(x), dims_given(shape)
        if fn is arrays.unreduce:
            if not is_static(pack(*rest)):
                return None
            axis, keepdims = (*static_value(pack(*rest)), False)[:2]
            if axis is not None and not keepdims and want is None:
                return None
            if axis is not None and not keepdims and want and (axes := axes_of(rest[0], len(want))):
                index = [NONE if k in axes else WHOLE for k in range(len(want))]
                x = x if sorted(axes) == list(range(len(axes))) else self.subscript(x, pack(*index))
            return self.apply(arrays.expand, x, shape)
        if same_shape(have, want) and (fn is not np.reshape or (isinstance(shape.type, Shape) and want)):
            return x
        if fn is arrays.unbroadcast and have and want and len(have) == len(want):
            if (inner := self.source(x, fn)) and self.is_same_but_for_chance(shape_of(inner[0]), have):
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
            small, wanted = shape_of(inner[0]), shape_of(arg)
            others = broadcast(*(shape_of(other) for other in (*args[:k], *args[k + 1 :])))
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
