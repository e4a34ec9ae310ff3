"""Subscripts, and writes to arrays. Lists whose length or index is unknown are left to `lists`."""

from __future__ import annotations

import operator
from dataclasses import replace
from typing import Any

import numpy as np

from adjoint.analysis import inference
from adjoint.ir import ops
from adjoint.ir.nodes import NONE, WHOLE, Atom, Const, Effect, Pack, Var, is_static, pack, static_value
from adjoint.ir.types import INT, Number, Shape, with_activity
from adjoint.specialize import prelude
from adjoint.specialize.core.values import (
    Array,
    Box,
    External,
    Value,
    View,
    entries,
    is_pack,
    lift,
    list_of,
    table,
)
from adjoint.specialize.data.operands import Operands

ACCUMULATIONS = {operator.add: ops.add_item, operator.sub: ops.sub_item}


def same_atom(a: Atom, b: Atom) -> bool:
    if isinstance(a, Pack) and isinstance(b, Pack):
        return a.cls is b.cls and len(a.items) == len(b.items) and all(map(same_atom, a.items, b.items))
    if isinstance(a, Const) and isinstance(b, Const):
        return type(a.value) is type(b.value) and a.value == b.value
    return a is b


class Subscripts(Operands):
    def index(self, x: Value) -> Atom:
        if isinstance(x, Box) and x.cls is prelude.stand_ins.Tuple:
            self.give_up("an index is a tuple whose length is known only at run time")
        atom = self.atom(x)
        if is_pack(atom, tuple):
            return Pack(tuple, tuple(map(self.index, atom.items)))
        return self.apply(np.arange, *atom.items) if is_pack(atom, range) else atom

    def get_item(self, x: Value, index: Value) -> Value:
        if self.number_type(x) is not None:
            where = self.index(index)
            if isinstance(x, View) and x.function is None and inference.is_integer(where):
                if all(map(inference.is_integer, outer := inference.parts_of(x.args[0]))):
                    self.defs[x.var].generated = True  # `a[i][j]` is `a[i, j]`, and raises as that does
                    return self.get_item(x.base, pack(*outer, where))
            base = self.atom(x)
            var = self.subscript(base, where)
            is_view = isinstance(x, (Array, View)) and var.type.array and inference.is_basic(where)  # type: ignore[union-attr]
            return View(x, None, [where], var, base) if is_view else self.wrap(var)  # type: ignore[arg-type]
        if isinstance(index, Var) and inference.is_integer(index) and self.class_of(x) is dict:
            if self.example_of(index, {}) is None and not self.unrollable:
                return self.defined(prelude.list_methods.looked_up, x, index)
        if isinstance(x, External) and type(x.value) is dict and x.opened is None:
            return self.externals.part(x, self.key(index), False)
        if isinstance(x, Var) and isinstance(x.type, Shape) and not isinstance(index, Pack):
            if isinstance(index, Const) and -len(x.type.dims or ()) <= index.value < len(x.type.dims or ()):
                return self.length(x, index.value)
            return self.emit(operator.getitem, [x, self.atom(index)], INT)
        if isinstance(x, Var) and x.type == Shape(None):
            return self.emit(operator.getitem, [x, self.atom(index)], x.type)
        if (method := self.named_method(x, "__getitem__")) is not None:
            return self.call(method, [index], {})
        if (found := self.mapping(x)) is not None:
            return found[key] if (key := self.key(index)) in found else self.fail(KeyError, lift(key))
        if isinstance(x, Const) and isinstance(x.value, str) and is_static(index):
            return self.fold(operator.getitem, [x, index], {})
        if is_pack(x, range) and isinstance(index, (Var, Const)):
            if is_static(x) and is_static(index):
                return self.fold(operator.getitem, [x, index], {})
            return self.emit(operator.getitem, [x, index], INT)
        items, cls = self.items(x), self.class_of(x)
        if items is not None and is_static(index):
            try:
                picked = items[static_value(index)]
            except (IndexError, TypeError):
                self.give_up("an index is out of range")
            if isinstance(index, Const):
                return picked
            return list_of(picked) if cls is list else Pack(tuple, picked)
        self.give_up("this is subscripted by code that is known only at run time")

    def set_item(self, x: Value, index: Value, value: Value) -> None:
        if isinstance(x, (Array, View)):
            where = self.index(index)
            if (
                isinstance(value, View)
                and value.base is x
                and value.function is None
                and same_atom(value.args[0], where)
            ):
                return  # the second half of `x[index] += ...`
            self.assign(x, where, self.numeric(value))
        elif (method := self.named_method(x, "__setitem__")) is not None:
            self.call(method, [index, value], {})
        elif isinstance(x, Box) and x.cls is dict:
            found, key = entries(self.state_of(x)), self.key(index)
            self.put(x, table(found | {key: value}), resizes=key not in found)
        elif isinstance(x, Box) and x.cls is list:
            items = list(self.items(x) or ())
            try:
                items[static_value(index)] = value
            except (IndexError, TypeError):
                self.give_up("an index is out of range")
            self.put(x, Pack(list, tuple(items)), resizes=False)
        else:
            self.give_up("a container that came from outside is changed")

    def assign(self, x: Array | View, index: Atom, value: Atom) -> None:
        if isinstance(x, View):
            return self.assign_through(x, index, value)
        typ = x.state.type
        if not isinstance(value.type, Number) or inference.subscript(typ, index) is None:
            self.give_up("the type of this assignment is unknown")
        if len({dtype.kind in "fc" for dtype in typ.dtypes}) > 1:
            self.give_up("an array that is written to may hold integers or floats")
        if value.type.category == "c" and len({dtype.kind == "c" for dtype in typ.dtypes}) > 1:
            self.give_up("an array that is written to may or may not drop an imaginary part")
        fn, value = self.as_accumulation(x.state, index, value) or (ops.set_item, value)
        return self.put(x, self.write(fn, x.state, index, value))

    def as_accumulation(self, array: Any, index: Atom, value: Atom) -> tuple[Any, Atom] | None:
        """The write and its operand, if `value` is `array[index] + something`, which can be added in place."""
        op = self.defs.get(value)
        if op is None or op.fn not in ACCUMULATIONS or not inference.is_basic(index):
            return None
        read = self.defs.get(op.args[0])
        if not (
            read and read.fn is operator.getitem and read.args[0] is array and same_atom(read.args[1], index)
        ):
            return None
        old, added = op.args[0].type, op.args[1].type
        if not (isinstance(old, Number) and isinstance(added, Number)) or old.category not in "fc":
            return None
        if added.category == "c" != old.category or (old.rank is not None and (added.rank or 0) > old.rank):
            return None
        op.generated = read.generated = True
        return ACCUMULATIONS[op.fn], op.args[1]

    def assign_through(self, x: View, index: Atom, value: Atom) -> None:
        """A write to a view is one to its base."""
        if x.function is None and is_whole(index):
            return self.assign(x.base, x.args[0], value)
        if (composed := self.composed(x, index)) is not None:
            return self.assign(x.base, composed, value)
        back = x.args
        if x.function is np.transpose and back and not same_atom(back[0], NONE):
            back = [lift(tuple(np.argsort(np.mod(axes := self.key(back[0]), len(axes))).tolist()))]
        whole = Array(self.apply(np.copy, self.contents(x)))
        self.assign(whole, index, value)
        if x.function is None:
            return self.assign(x.base, x.args[0], whole.state)
        return self.assign(x.base, Const(...), self.apply(x.function, whole.state, *back))

    def composed(self, x: View, index: Atom) -> Atom | None:
        """The index into a view's base that means the same as `index` into the view."""
        inner, rank = list(inference.parts_of(index)), x.var.type.rank  # type: ignore[union-attr]
        if rank is None or not all(map(is_axis, inner)) or len(inner) > rank:
            return None
        if x.function is not None:
            is_element = len(inner) == rank and all(map(inference.is_integer, inner))
            return pack(*inner[::-1]) if x.function is np.transpose and not x.args and is_element else None
        outer, parts, used = inference.parts_of(x.args[0]), [], 0
        if not all(map(is_axis, outer)):
            return None
        for axis, part in enumerate(outer):
            if isinstance(part, Pack) and used < len(inner):
                own, used = inner[used], used + 1
                if is_whole(part) or is_whole(own):
                    part = own if is_whole(part) else part
                elif inference.is_integer(own) and same_atom(part.items[2], NONE):
                    length, count = self.length_along(x.base, axis), self.length_along(x, used - 1)
                    part = self.defined(
                        prelude.list_methods.position_in_slice, own, part.items[0], length, count
                    )
                else:
                    return None
            parts.append(part)
        parts += inner[used:]
        return pack(*parts) if len(parts) > 1 else parts[0]

    def length_along(self, x: Array | View, axis: int) -> Value:
        array = self.contents(x)
        return self.get_item(self.shape(array), Const(axis)) if axis else self.length(array)

    def update(self, fn: Any, x: Array | View, other: Value) -> Value:
        """`x += other` and its kin."""
        old, value = self.contents(x), self.numeric(other)
        typ, plain = old.type, inference.infer(ops.IN_PLACE[fn], [old, value], {})
        assert isinstance(typ, Number)
        if plain is None or not isinstance(plain.type, Number) or fn is operator.imatmul:
            self.give_up("the type of this update is unknown")
        if typ.array and plain.type.category != typ.category:
            self.give_up("this update changes the type of an array's elements")
        if isinstance(x, View):
            self.assign(x, Const(...), self.apply(ops.IN_PLACE[fn], old, value))
            return x
        after = typ
        if not typ.array:
            types = plain.type.scalars | (typ.scalars - {int, float})
            after = replace(plain.type, scalars=types, array=plain.type.array or None)
        new = self.emit(
            fn, [old, value], with_activity(after, typ.maybe_active or value.type.maybe_active), Effect.WRITE
        )
        new.name = old.name
        if not typ.array:  # it may be a scalar, and then other names keep the old value
            return Array(new)
        self.put(x, new)
        return x


def is_axis(part: Atom) -> bool:
    """Whether a part of an index is an integer or a slice."""
    return inference.is_integer(part) or inference.is_slice(part)


def is_whole(index: Atom) -> bool:
    return all(same_atom(part, WHOLE) or same_atom(part, Const(...)) for part in inference.parts_of(index))
