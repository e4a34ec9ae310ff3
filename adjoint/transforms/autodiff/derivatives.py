"""What the two modes share: zeros and sums of derivatives, and fitting a derivative to the type of its value."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from adjoint.analysis.derivative_types import derivative_type
from adjoint.ir import ops
from adjoint.ir.builder import PRODUCTS
from adjoint.ir.nodes import Atom, Block, Const, Effect, Op, Pack, Var, operands_of, pack, variables, walk
from adjoint.ir.shapes import element_types, shape_of
from adjoint.ir.types import (
    PYTHON_NUMBERS,
    Number,
    Seq,
    as_number_type,
    forget_sizes,
    join,
    same_shape,
    with_sizes,
)
from adjoint.ops.registry import Primitive, rule_for
from adjoint.runtime import arrays, products
from adjoint.specialize.formulas import Inliner
from adjoint.transforms.autodiff.callees import CalleeDerivatives
from adjoint.transforms.formulas import apply_formula


def derivative_name(var: Atom) -> str | None:
    return f"d_{var.name}" if isinstance(var, Var) and var.name else None


def carrier(like: Var, unlike: Var | None = None) -> Var:
    """A variable that carries the derivative of `like` through a region. It has the lengths that both share."""
    typ = derivative_type(like.type if unlike is None else join(like.type, unlike.type) or like.type)
    if isinstance(typ, Number) and not typ.array and np.float64 in typ.scalars:
        typ = Number(typ.scalars | {float}, typ.shape, typ.array, True)  # it may start as a plain 0.0
    return Var(with_sizes(typ), derivative_name(like), is_derivative=True)


class Differentiation:
    def __init__(self, inliner: Inliner, active: set[Var]) -> None:
        self.inliner, self.builder, self.active = inliner, inliner.builder, active
        self.aliases: dict[Var, Atom] = {}
        """Names under which more is known about a variable. They are dropped when the transform ends."""
        self.callees = CalleeDerivatives()

    def is_active(self, atom: Atom) -> bool:
        return any(var in self.active for var in variables([atom]))

    def rule(self, op: Op) -> Primitive:
        fn = ops.IN_PLACE.get(op.fn, op.fn)
        rule = rule_for(fn)
        if isinstance(rule, Primitive) and rule.accepts(op.args, op.kwargs):
            usable = [k for k, formula in enumerate(rule.formulas) if formula and k < len(op.args)]
            if all(k in usable or not self.is_active(arg) for k, arg in enumerate(operands_of(op))):
                return rule
        self.builder.give_up(f"`{getattr(fn, '__name__', fn)}` has no derivative for this call")

    def widest(self, op: Op, d: Atom) -> Number:
        """What is known of the result of a formula that is not inlined."""
        var_types = [var.type for var in variables([*operands_of(op), *op.results, d])]
        is_complex = any(
            getattr(k.item if isinstance(k, Seq) else k, "category", "") == "c" for k in var_types
        )
        types = {np.float32, np.float64} | ({np.complex64, np.complex128} if is_complex else set())
        if all(
            k.dtypes <= {np.dtype(float), np.dtype(int), np.dtype(bool)}
            for k in var_types
            if isinstance(k, Number)
        ):
            types -= {np.float32, np.complex64}
        return Number(frozenset(types), None, None, True)

    def widened(self, x: Atom) -> Atom:
        is_narrow = isinstance(x.type, Number) and any(map(arrays.is_narrow, x.type.dtypes))
        if is_narrow and not x.type.maybe_active:
            return self.builder.apply(operator.mul, x, Const(np.int64(1)))
        return x

    def scaled(self, op: Op, rule: Primitive, k: int, d: Atom, ans: Atom) -> Atom:
        """`d` times one partial derivative of an elementwise operation."""
        start = len(self.builder.stmts)
        values, typ = [ans, *map(self.widened, op.args)], self.widest(op, d)
        if k in rule.products:
            product = apply_formula(self.inliner, rule.products[k], [d, *values], op.kwargs, typ)
            for stmt in walk(Block(self.builder.stmts[start:])):
                if isinstance(stmt, Op):  # each is a product with `d`, or with what `d` expands
                    stmt.exact = False
        else:
            slope = apply_formula(self.inliner, rule.partials[k], values, op.kwargs, typ, False)
            product = self.builder.apply(products.times, d, slope)
        if op.fn is operator.truediv and as_number_type(op.results[0].type).scalars <= PYTHON_NUMBERS:
            for stmt in self.builder.stmts[start:]:  # the division itself would have raised
                if isinstance(stmt, Op):
                    stmt.nonzero_divisor = True
        return product

    def zeros(self, like: Atom) -> Atom:
        typ = derivative_type(like.type)
        if isinstance(typ, Seq) and typ.is_tape:
            return self.builder.emit(ops.bind, [Pack(list, ())], typ)
        if isinstance(typ, Seq) and typ.item and typ.item.array is False and len(typ.item.scalars) == 1:
            # Only its length is read, so a list that is made in a loop need not be saved.
            zero, empty = self.zeros(Var(typ.item)), self.builder.emit(ops.bind, [Pack(list, ())], typ)
            return self.inliner.fill(empty, self.builder.length(like), lambda _: zero)
        if isinstance(like, Const):
            return Const(0j if isinstance(like.value, complex) else 0.0)
        if isinstance(typ, Number) and len(typ.scalars) == 1:
            (cls,) = typ.scalars
            if typ.array is False:
                return Const({np.float64: 0.0, np.complex128: 0j}.get(cls, cls(0)))
            if typ.array:
                return self.builder.emit(
                    np.zeros, [self.builder.shape(like), *([] if cls is np.float64 else [Const(cls)])], typ
                )
        return self.builder.emit(arrays.zeros_for, [like], typ)

    def fit(self, d: Atom, like: Atom) -> Atom:
        """Casts a derivative to the type of its value. A real value gets only the real part."""
        builder = self.builder
        wanted = derivative_type(like.type)
        if isinstance(wanted, Seq):
            if isinstance(d, Pack):
                d = builder.new_list(list(d.items))
            elif not isinstance(d.type, Seq):
                assert wanted.item is not None
                array = self.fit(d, Var(Number(wanted.item.scalars, None, None)))
                d = builder.emit(list, [array], wanted)
            return self.fit_items(d, wanted)
        if not isinstance(d.type, Number):
            d = builder.apply(np.array, d)
            if getattr(wanted, "shape", ()) is None and isinstance(d, Var) and isinstance(d.type, Number):
                d.type = replace(d.type, scalars=d.type.scalars | {np.float64}, shape=None)  # it may be empty
        typ = d.type
        assert isinstance(typ, Number) and isinstance(wanted, Number)
        if not typ.dtypes <= wanted.dtypes:
            if len(wanted.scalars) == 1:
                (cls,) = wanted.scalars
                if isinstance(d, Const) and typ.category != "c":
                    return Const(float(d.value) if cls is np.float64 else cls(d.value))
                cast = Number(wanted.scalars, typ.shape, typ.array, True)
                d = builder.emit(arrays.cast, [d, Const(cls)], cast, Effect.VIEW)
            elif any(dtype.kind != wanted.category for dtype in typ.dtypes):
                if typ.category == "c" != wanted.category:
                    d = builder.apply(np.real, d)
                else:
                    d = builder.apply(operator.mul, d, Const(1.0 + 0j if wanted.category == "c" else 1.0))
        if wanted.shape and not same_shape(shape_of(d), wanted.shape) and isinstance(d, Var):
            d = self.with_shape(d, wanted)
        if not wanted.shape and wanted.array is not None and typ.array is not wanted.array:
            types = element_types(as_number_type(d.type))
            array = builder.emit(np.asarray, [d], Number(types, wanted.shape, True, True), Effect.VIEW)
            if wanted.array:
                return array
            return builder.emit(operator.getitem, [array, pack()], Number(types, maybe_active=True))
        return d

    def fit_items(self, d: Atom, wanted: Seq) -> Atom:
        """A list of float32 may have gone into an array of float64."""
        have, want = getattr(d.type, "item", None), wanted.item
        if wanted.is_tape or have is None or want is None or have.dtypes <= want.dtypes:
            return d
        empty = self.builder.emit(ops.bind, [Pack(list, ())], Seq(None))
        return self.inliner.fill(
            empty, self.builder.length(d), lambda k: self.fit(self.builder.subscript(d, k), Var(want))
        )

    def with_shape(self, d: Var, wanted: Number) -> Var:
        """A derivative has the shape of its value, even where its own operations do not show that."""
        assert isinstance(d.type, Number)
        typ = Number(d.type.scalars, wanted.shape, True, True)
        if self.builder.defining_block.get(d) is self.builder.stmts:
            d.type = typ
            return d
        if d.type.shape is None:  # an alias would not outlast the transform, and a kernel needs the rank
            return self.builder.emit(np.asarray, [d], typ, Effect.VIEW)
        alias = Var(typ, d.name)  # on another path it may have another shape
        self.aliases[alias] = self.aliases.get(d, d)
        return alias

    def total(self, a: Atom, b: Atom, like: Atom) -> Atom:
        """The sum of two derivatives of one value. It adds in place; `safe_writes` undoes that where unsafe."""
        typ = derivative_type(like.type)
        if isinstance(typ, Seq):
            return self.builder.emit(arrays.add_lists, [a, b], forget_sizes(typ))
        assert isinstance(typ, Number)
        first, second = self.builder.defs.get(a), self.builder.defs.get(b)
        are_same = first and second and first.fn is second.fn in PRODUCTS and {*first.args} == {*second.args}
        if a is b or are_same:
            return self.fit(self.builder.apply(operator.mul, Const(2), a), like)
        if not (typ.shape and len(typ.scalars) == 1 and isinstance(a, Var)):
            return self.fit(self.builder.apply(operator.add, a, b), like)
        if (small := self.builder.source(a, arrays.expand)) and not self.builder.source(b, arrays.expand):
            a, b = b, small[0]
        elif small := self.builder.source(b, arrays.expand):
            b = small[0]
        negated = self.builder.source(b, operator.neg)
        return self.builder.emit(
            operator.isub if negated else operator.iadd, [a, negated[0] if negated else b], typ, Effect.WRITE
        )

    def shaped(self, function: Callable[..., object], d: Atom, like: Atom) -> Atom:
        """`unbroadcast` or `expand` to the shape of a value."""
        if shape_of(like) == () == shape_of(d):
            return d
        return self.builder.apply(function, d, self.builder.shape(like))
