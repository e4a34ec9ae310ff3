"""Writes to arrays, and through their views."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from adjoint.analysis import inference
from adjoint.ir import ops
from adjoint.ir.nodes import NONE, WHOLE, Atom, Const, Effect, Pack, Var, pack
from adjoint.ir.shapes import shape_of
from adjoint.ir.types import Number, with_activity
from adjoint.specialize import prelude
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import Array, Callee, Value, View, is_owned
from adjoint.specialize.data.operands import as_atom, as_numeric, call_prelude, static_key
from adjoint.specialize.data.subscripts import get_item

ACCUMULATIONS = {operator.add: ops.add_item, operator.sub: ops.sub_item}


def same_atom(a: Atom, b: Atom) -> bool:
    if isinstance(a, Pack) and isinstance(b, Pack):
        return a.cls is b.cls and len(a.items) == len(b.items) and all(map(same_atom, a.items, b.items))
    if isinstance(a, Const) and isinstance(b, Const):
        return type(a.value) is type(b.value) and a.value == b.value
    return a is b


def assign_to_array(s: Specialiser, x: Array | View, index: Atom, value: Atom) -> None:
    if isinstance(x, View):
        return assign_through(s, x, index, value)
    typ = x.state.type
    assert isinstance(typ, Number)
    if not isinstance(value.type, Number) or inference.subscript(typ, index) is None:
        s.give_up("the type of this assignment is unknown")
    if len({dtype.kind in "fc" for dtype in typ.dtypes}) > 1:
        s.give_up("an array that is written to may hold integers or floats")
    if value.type.category == "c" and len({dtype.kind == "c" for dtype in typ.dtypes}) > 1:
        s.give_up("an array that is written to may or may not drop an imaginary part")
    fn, value = as_accumulation(s, x.state, index, value) or (ops.set_item, value)
    return s.put(x, s.write(fn, x.state, index, value))


def as_accumulation(
    s: Specialiser, array: Var, index: Atom, value: Atom
) -> tuple[ops.Intrinsic, Atom] | None:
    """The write and its operand, if `value` is `array[index] + something`, which can be added in place."""
    op = s.defs.get(value)
    if op is None or op.fn not in ACCUMULATIONS or not inference.is_basic(index):
        return None
    read = s.defs.get(op.args[0])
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


def assign_through(s: Specialiser, x: View, index: Atom, value: Atom) -> None:
    """A write to a view is one to its base."""
    if is_owned(x):
        return change_owned(s, x, lambda copy: assign_to_array(s, copy, index, value))
    if x.function is None and is_whole(index):
        return assign_to_array(s, x.base, x.args[0], value)
    if (composed := composed_index(s, x, index)) is not None:
        return assign_to_array(s, x.base, composed, value)
    back = x.args
    if x.function is np.transpose and back and not same_atom(back[0], NONE):
        axes = static_key(s, back[0])
        back = [pack(*map(Const, np.argsort(np.mod(axes, len(axes))).tolist()))]
    copy = s.apply(np.copy, s.contents(x))
    assert isinstance(copy, Var)
    whole = Array(copy)
    assign_to_array(s, whole, index, value)
    if x.function is None:
        return assign_to_array(s, x.base, x.args[0], whole.state)
    return assign_to_array(s, x.base, Const(...), s.apply(x.function, whole.state, *back))


def change_owned(s: Specialiser, x: View, change: Callable[[Array], object]) -> None:
    """A list's arrays never change, so a changed copy takes the place of this one."""
    owner, copy = x.base, s.apply(np.copy, s.contents(x))
    assert isinstance(owner, Array) and isinstance(copy, Var)
    change(changed := Array(copy))
    s.put(owner, s.write(ops.set_item, owner.state, x.args[0], changed.state))


def composed_index(s: Specialiser, x: View, index: Atom) -> Atom | None:
    """The index into a view's base that means the same as `index` into the view."""
    inner, shape = list(inference.parts_of(index)), shape_of(x.var)
    if shape is None or not all(map(is_axis, inner)) or len(inner) > len(shape):
        return None
    if x.function is not None:
        is_element = len(inner) == len(shape) and all(map(inference.is_integer, inner))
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
                length, count = length_along(s, x.base, axis), length_along(s, x, used - 1)
                position = prelude.list_methods.position_in_slice
                part = as_atom(s, call_prelude(s, position, own, part.items[0], length, count))
            else:
                return None
        parts.append(part)
    parts += inner[used:]
    return pack(*parts) if len(parts) > 1 else parts[0]


def length_along(s: Specialiser, x: Array | View, axis: int) -> Value:
    array = s.contents(x)
    return get_item(s, s.shape(array), Const(axis)) if axis else s.length(array)


def update_array(s: Specialiser, fn: Callee, x: Array | View, other: Value) -> Value:
    """An augmented assignment, such as `x += other`."""
    old, value = s.contents(x), as_numeric(s, other)
    typ, plain = old.type, inference.infer(ops.IN_PLACE[fn], [old, value], {})
    assert isinstance(typ, Number)
    if plain is None or not isinstance(plain.type, Number) or fn is operator.imatmul:
        s.give_up("the type of this update is unknown")
    if typ.array and plain.type.category != typ.category:
        s.give_up("this update changes the type of an array's elements")
    if isinstance(x, View) and is_owned(x):
        change_owned(s, x, lambda copy: update_array(s, fn, copy, other))
        return x
    if isinstance(x, View):
        assign_to_array(s, x, Const(...), s.apply(ops.IN_PLACE[fn], old, value))
        return x
    after = typ
    if not typ.array:
        types = plain.type.scalars | (typ.scalars - {int, float})
        after = replace(plain.type, scalars=types, array=plain.type.array or None)
    new = s.emit(
        fn, [old, value], with_activity(after, typ.maybe_active or value.type.maybe_active), Effect.WRITE
    )
    new.name = old.name
    if not typ.array:  # it may be a scalar, and then other names keep the old value
        return Array(new)
    s.put(x, new)
    return x


def is_axis(part: Atom) -> bool:
    """Whether a part of an index is an integer or a slice."""
    return inference.is_integer(part) or inference.is_slice(part)


def is_whole(index: Atom) -> bool:
    return all(same_atom(part, WHOLE) or same_atom(part, Const(...)) for part in inference.parts_of(index))
