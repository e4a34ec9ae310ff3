"""Operators, subscripts and attributes at compile time."""

from __future__ import annotations

import enum
import operator
import types
from typing import Any

import numpy as np

from adjoint.analysis.inference import COMPARISONS
from adjoint.frontend.callees import ABSENT, class_attribute, is_taken_as_array
from adjoint.ir.nodes import NONE, Const, Pack, Var, is_static
from adjoint.ir.ops import IN_PLACE
from adjoint.ir.types import BOOL, PYTHON_NUMBERS, Number, Other, Shape
from adjoint.ops.registry import rule_for
from adjoint.runtime import language, products
from adjoint.specialize import prelude
from adjoint.specialize.core.values import Array, Box, External, Indexed, Value, View, entries, list_of
from adjoint.specialize.data.lists import has_columns
from adjoint.specialize.data.operands import LONGEST_UNROLLED, as_tuple, is_stand_in
from adjoint.specialize.interpreter.calls import Specialiser, handles
from adjoint.specialize.library import sparse


def numeric(s: Specialiser, f: Any, *args: Value, **kwargs: Value) -> Value:
    rule = rule_for(f)
    assert rule is not None
    return s.by_rule(rule, f, list(args), kwargs)


@handles(*IN_PLACE.values(), *COMPARISONS)
def binary(s: Specialiser, op: Any, a: Value, b: Value) -> Value:
    first, second = s.number_type(a), s.number_type(b)
    if first and second:
        if op is operator.pow and not s.generated and may_turn_complex(a, first, second):
            op = products.real_power
        return numeric(s, op, a, b)
    if sparse.is_sparse(a) or sparse.is_sparse(b):
        return sparse.binary(s, op, a, b)
    name = op.__name__.rstrip("_")
    method, other = s.named_method(a, f"__{name}__"), b
    if method is None and op not in COMPARISONS and not (first and first.array is not False):
        method, other = s.named_method(b, f"__r{name}__"), a
        if (
            method is not None
            and first
            and first.scalars - PYTHON_NUMBERS
            and is_taken_as_array(s.class_of(b) or object)
        ):
            s.give_up("NumPy would turn an object into an array")
    are_constants = isinstance(a, Const) and isinstance(b, Const)
    if are_constants or (method is None and is_static(a) and is_static(b)):
        return s.fold(op, [a, b], {})
    if method is not None:
        classes = s.class_of(a), s.class_of(b)
        if None not in classes and classes[0] is not classes[1] and issubclass(classes[1], classes[0]):  # type: ignore[arg-type]
            s.give_up("a subclass may override an operator")
        result = s.call(method, [other], {})
        if isinstance(result, Const) and result.value is NotImplemented:
            s.give_up("an operator defers")
        return result
    if (first and first.array) or (second and second.array):
        return numeric(s, op, s.wrap(s.numeric(a)), s.wrap(s.numeric(b)))
    if s.class_of(a) is str and op in (operator.mod, operator.add, operator.mul):
        return s.format(op, [a, b], {})
    if op in COMPARISONS[:4] and s.class_of(a) is s.class_of(b) is tuple and s.items(a) and s.items(b):
        return s.defined(prelude.list_methods.compare_tuples, Const(op), a, b)
    if op is operator.or_ and s.class_of(a) is s.class_of(b) is dict:
        return s.defined(prelude.list_methods.merged, a, b)
    if op in (operator.eq, operator.ne):
        x, y = s.atom(a), s.atom(b)
        if is_stand_in(a) or is_stand_in(b):
            s.give_up("a container of the standard library is compared")
        if (typ := first or second) and not typ.scalars <= PYTHON_NUMBERS:
            if issubclass(s.class_of(b if first else a) or object, (list, tuple, range)):  # NumPy broadcasts
                return numeric(s, op, s.wrap(s.numeric(a)), s.wrap(s.numeric(b)))
        if is_static(x) and is_static(y):
            return s.fold(op, [x, y], {})
        lengths = [None if (items := s.items(z)) is None else len(items) for z in (a, b)]
        if None not in lengths and lengths[0] != lengths[1]:
            return Const(op is operator.ne)
        if all(holds_only_scalars(atom) for atom in (x, y)):
            return s.emit(op, [x, y], BOOL)
    return sequences(s, op, a, b)


def may_turn_complex(base: Value, first: Number, second: Number) -> bool:
    if isinstance(base, Const) and first.category != "c" and base.value >= 0:
        return False
    return (
        not first.array
        and not second.array
        and bool(first.scalars & {int, float})
        and float in second.scalars
        and first.category != "c"
    )


def holds_only_scalars(atom: Any) -> bool:
    if isinstance(atom, Pack):
        return all(map(holds_only_scalars, atom.items))
    return isinstance(atom.type, (Shape, Other)) or getattr(atom.type, "array", True) is False


def sequences(s: Specialiser, op: Any, a: Value, b: Value) -> Value:
    if op is operator.mul and s.number_type(a):
        a, b = b, a
    left, right, is_list = s.items(a), s.items(b), s.class_of(a) is list
    if op is operator.add and left is not None and right is not None and is_list == (s.class_of(b) is list):
        return list_of(left + right) if is_list else Pack(tuple, left + right)
    classes = {s.class_of(a), s.class_of(b)}
    if op is operator.add and (classes == {list} or classes <= {tuple, prelude.stand_ins.Tuple}):
        result = s.listed(a)
        s.each(b, lambda item: s.append(result, item))
        return result if is_list else as_tuple(result)
    if op is operator.mul and left is not None and (typ := s.number_type(b)) and typ.category == "i":
        if (
            not (is_list and all(map(s.number_type, left)))
            and (s.example_of(b, {}) or 0) * len(left) <= LONGEST_UNROLLED
        ):
            b = s.pinned(b) or b
        if isinstance(b, Const) and b.value * len(left) <= LONGEST_UNROLLED:
            return list_of(left * b.value) if is_list else Pack(tuple, left * b.value)
        if is_list and typ.array is False:
            result = list_of(())
            s.each(
                Pack(range, (Const(0), b, Const(1))), lambda _: s.each(a, lambda item: s.append(result, item))
            )
            return result
    s.give_up("an operator is known only at run time")


@handles(*IN_PLACE)
def in_place(s: Specialiser, op: Any, a: Value, b: Value) -> Value:
    if isinstance(a, (Array, View)):
        return s.update(op, a, b)
    if (method := s.named_method(a, f"__{op.__name__}__")) is not None:
        return s.call(method, [b], {})
    if s.class_of(a) is list and op is operator.iadd:
        if s.number_type(b) or s.named_method(
            b, "__radd__"
        ):  # Python tries the right operand's addition first
            return binary(s, operator.add, a, b)
        s.call_method(a, "extend", [b], {})
        return a
    if s.class_of(a) is dict and op is operator.ior:
        s.call_method(a, "update", [b], {})
        return a
    if hasattr(s.class_of(a), f"__{op.__name__}__"):
        s.give_up("a container is changed by an operator")
    return binary(s, IN_PLACE[op], a, b)


@handles(abs, operator.neg, operator.pos, operator.invert, float, int)
def unary(s: Specialiser, f: Any, x: Value = Const(0)) -> Value:  # noqa: B008
    if (method := s.named_method(x, f"__{f.__name__}__")) is not None:
        return s.call(method, [], {})
    if s.number_type(x) is None:
        return s.fold(f, [x], {}) if is_static(x) else s.give_up("a number is made from something else")
    return x if s.class_of(x) is f else numeric(s, f, x)


@handles(operator.not_, bool, operator.truth)
def truth(s: Specialiser, f: Any, x: Value) -> Value:
    if f is operator.not_:
        return s.negate(x)
    cond = s.truth(x)
    return cond if isinstance(cond, Const) or cond.type == BOOL else s.emit(bool, [cond], BOOL)


@handles(operator.is_, operator.is_not)
def identity(s: Specialiser, f: Any, a: Value, b: Value) -> Value:
    if isinstance(a, Const) and isinstance(b, Const):
        return Const(f(a.value, b.value))
    known, other = (a, b) if isinstance(a, Const) else (b, a)
    if isinstance(known, Const) and isinstance(known.value, (bool, enum.Enum)) and isinstance(other, Var):
        return s.emit(f, [a, b], BOOL)
    if isinstance(other, External) and isinstance(known, (Const, External)):
        spelt = known.name if isinstance(known, External) else s.externals.constant(known.value)
        s.externals.require(f"({other.name} is {spelt}) is {other.value is known.value}")
        return Const(f(other.value, known.value))
    if a is b:
        return Const(f is operator.is_)
    if isinstance(known, Const) and not isinstance(known.type, Number) and type(known.value) is not str:
        may_be_it = known.value is not None and isinstance(other, Var) and isinstance(other.type, Other)
        if not may_be_it:
            return Const(f is operator.is_not)
    if isinstance(known, Const) and type(known.value) is bool:
        return Const(f is operator.is_not)
    s.give_up("identity is compared")


@handles(language.is_in)
def is_in(s: Specialiser, f: Any, item: Value, container: Value) -> Value:
    if (method := s.named_method(container, "__contains__")) is not None:
        return s.call_known(bool, [s.call(method, [item], {})], {})
    if isinstance(container, Indexed) or has_columns(container):
        return s.defined(prelude.list_methods.contains, container, item)
    if isinstance(container, External) and type(container.value) is dict and container.opened is None:
        key = s.key(item)
        s.externals.require(f"({s.externals.constant(key)} in {container.name}) is {key in container.value}")
        return Const(key in container.value)
    if (found := s.mapping(container)) is not None:
        return Const(s.key(item) in found)
    atoms = [s.atom(item), s.atom(container)]
    return s.fold(f, atoms, {}) if all(map(is_static, atoms)) else s.emit(f, atoms, BOOL)


@handles(operator.getitem)
def get_item(s: Specialiser, f: Any, x: Value, index: Value) -> Value:
    cls = s.class_of(x)
    if isinstance(x, External) and x.value is np.s_:
        s.externals.require_same(x)
        return index
    if isinstance(x, (Const, External)) and (rule := rule_for(method := class_attribute(cls, "__getitem__"))):  # type: ignore[arg-type]
        return s.by_rule(rule, method, [x, index], {})
    return s.get_item(x, index)


@handles(operator.setitem)
def set_item(s: Specialiser, f: Any, x: Value, index: Value, value: Value) -> Value:
    s.set_item(x, index, value)
    return NONE


@handles(getattr)
def get_attribute(s: Specialiser, f: Any, x: Value, name: Value, default: Value = None) -> Value:
    if default is not None and not has_attribute(s, hasattr, x, name).value:
        return default
    return s.get_attribute(x, s.key(name))


@handles(hasattr)
def has_attribute(s: Specialiser, f: Any, x: Value, name: Value) -> Value:
    cls, key = s.class_of(x), s.key(name)
    if cls is None or hasattr(cls, "__getattr__") or isinstance(class_attribute(cls, key), property):
        s.give_up("an attribute may be missing")
    if is_stand_in(x):
        s.give_up("an attribute of a container of the standard library is asked for")
    if isinstance(x, (Const, External)):
        outside = x if isinstance(x, External) else s.externals.root(x.value)
        if key in outside.slots:
            return s.externals.part(outside, key, True) and Const(True)
        s.externals.require(
            f"hasattr({outside.name}, {s.externals.constant(key)}) is {hasattr(x.value, key)}"
        )
        return Const(hasattr(x.value, key))
    if isinstance(x, Box) and cls not in (list, dict, np.ndarray) and key in entries(s.state_of(x)):
        return Const(True)
    found = class_attribute(cls, key)
    is_empty_slot = isinstance(x, Box) and isinstance(found, types.MemberDescriptorType)
    return Const(found is not ABSENT and not is_empty_slot)


@handles(setattr, object.__setattr__)
def set_attribute(s: Specialiser, f: Any, x: Value, name: Value, value: Value) -> Value:
    s.set_attribute(x, s.key(name), value, plainly=f is not setattr)
    return NONE
