"""Operators, subscripts and attributes at compile time."""

from __future__ import annotations

import enum
import operator
import types
from typing import TypeGuard

import numpy as np

from adjoint.analysis.inference import COMPARISONS
from adjoint.frontend.callees import ABSENT, class_attribute, python_method
from adjoint.frontend.data_model import Via, attribute_read, is_taken_as_array, operator_methods
from adjoint.ir.guards import Apply, Constant, Same
from adjoint.ir.nodes import NONE, Atom, Const, Pack, Var, is_static
from adjoint.ir.ops import IN_PLACE
from adjoint.ir.types import BOOL, PYTHON_NUMBERS, Number, Other, Shape
from adjoint.ops.hooks import specialiser_hook
from adjoint.ops.registry import rule_for
from adjoint.runtime import language, products, trees
from adjoint.runtime.modules import defining_module
from adjoint.specialize import prelude
from adjoint.specialize.core.known_values import example_of, specialize_on_value
from adjoint.specialize.core.plans import pooling
from adjoint.specialize.core.regions import emit_branch
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.tables import LONGEST_UNROLLED
from adjoint.specialize.core.values import (
    Array,
    Box,
    Callee,
    Closure,
    External,
    Indexed,
    Ref,
    Row,
    Value,
    View,
    list_of,
)
from adjoint.specialize.data.array_writes import update_array
from adjoint.specialize.data.assignment import set_item
from adjoint.specialize.data.attributes import get_attribute, set_attribute
from adjoint.specialize.data.iteration import listed, negate, truth_of
from adjoint.specialize.data.operands import (
    as_atom,
    as_numeric,
    as_tuple,
    call_prelude,
    dict_key,
    fold_constants,
    static_key,
)
from adjoint.specialize.data.pools import has_field
from adjoint.specialize.data.queries import (
    class_of,
    entries_of,
    has_columns,
    is_stand_in,
    items_of,
    members_of,
    named_method,
    number_type,
)
from adjoint.specialize.data.subscripts import get_item, with_any_keys
from adjoint.specialize.interpreter.calls import by_rule, call_known, call_method, handles, overridden
from adjoint.specialize.interpreter.effects import format_text
from adjoint.specialize.library.comparisons import (
    SIGNS,
    compare_objects,
    compare_records,
    is_instance_of_user,
    plain_membership,
    same_object,
)


def is_plain_int_enum(x: Value) -> TypeGuard[Const]:
    """Whether it is a member of an `IntEnum` that has no operators of its own."""
    if not (isinstance(x, Const) and isinstance(x.value, enum.IntEnum)):
        return False
    own = (
        item for cls in type(x.value).__mro__ if defining_module(cls) != "enum" for item in vars(cls).items()
    )
    return not any(
        hasattr(int, name) and name != "__new__" and type(f) is types.FunctionType for name, f in own
    )


def numeric(s: Specialiser, f: Callee, *args: Value, **kwargs: Value) -> Value:
    rule = rule_for(f)
    assert rule is not None
    return by_rule(s, rule, f, list(args), kwargs)


@handles(*IN_PLACE.values(), *COMPARISONS)
def binary(s: Specialiser, op: Callee, a: Value, b: Value) -> Value:
    if number_type(s, a) or number_type(s, b):
        a, b = (Const(int(x.value)) if is_plain_int_enum(x) else x for x in (a, b))
    first, second = number_type(s, a), number_type(s, b)
    if first and second:
        if op is operator.pow and not s.generated and may_turn_complex(a, first, second):
            op = products.real_power
        return numeric(s, op, a, b)
    if op in COMPARISONS and any(isinstance(x, Var) and x.type == Other(str, True) for x in (a, b)):
        s.give_up("the text of a differentiated value is compared, which could hide a tie")
    if result := overridden(s, op, [a, b]):
        return result
    for x in (a, b):
        if isinstance(x, External) and (hook := specialiser_hook(defining_module(type(x.value)), "binary")):
            if (result := hook(s, op, a, b)) is not None:
                return result
    left, right = class_of(s, a), class_of(s, b)
    may_reflect = op not in COMPARISONS and not (first and first.array is not False)
    method, other = None, b
    for name, _, is_reflected in operator_methods(op, left or object, right or object):
        if method is None and (may_reflect or not is_reflected):
            method, other = (named_method(s, b, name), a) if is_reflected else (named_method(s, a, name), b)
            if (
                is_reflected
                and first
                and first.scalars - PYTHON_NUMBERS
                and is_taken_as_array(right or object)
            ):
                s.give_up("NumPy would turn an object into an array")
    are_constants = isinstance(a, Const) and isinstance(b, Const)
    if are_constants and op in SIGNS and method is None:
        compare_objects(s, op, a, b)  # it raises, if they have no order
    if are_constants or (method is None and is_static(a) and is_static(b)):
        return fold_constants(s, op, [a, b], {})
    if op in COMPARISONS and (result := (compare_records if method else compare_objects)(s, op, a, b)):
        return result
    if method is not None:
        if left and right and left is not right and issubclass(right, left):
            s.give_up("a subclass may override an operator")
        result = s.call(method, [other], {})
        if isinstance(result, Const) and result.value is NotImplemented:
            s.give_up("an operator defers")
        return result
    if (first and first.array) or (second and second.array) or meets_sequence(s, op, a, b):
        return numeric(s, op, s.wrap(as_numeric(s, a)), s.wrap(as_numeric(s, b)))
    if class_of(s, a) is str and op in (operator.mod, operator.add, operator.mul):
        return format_text(s, op, [a, b], {})
    if op in COMPARISONS[:4] and isinstance(a, Row) and isinstance(b, Row):
        return call_prelude(s, prelude.list_methods.compare_tuples, Const(op), a, b)
    if op in COMPARISONS[:4] and class_of(s, a) is class_of(s, b) is tuple:
        if items_of(s, a) and items_of(s, b):
            return call_prelude(s, prelude.list_methods.compare_tuples, Const(op), a, b)
    if op is operator.or_ and class_of(s, a) is class_of(s, b) is dict:
        return call_prelude(s, prelude.list_methods.merged, a, b)
    if (
        op in (operator.eq, operator.ne)
        and isinstance(a, External)
        and isinstance(b, (External, Const))
        and all(map(compares_by_identity, (left, right)))
    ):
        return identity(s, operator.is_ if op is operator.eq else operator.is_not, a, b)
    if op in (operator.eq, operator.ne) and dict in (left, right) and left and right:
        if left is right:
            equal = call_prelude(s, prelude.objects.are_equal_dicts, a, b)
            return equal if op is operator.eq else negate(s, equal)
        if {left, right} & {str, type(None), list, tuple}:
            return Const(op is operator.ne)
    if op in (operator.eq, operator.ne):
        x, y = as_atom(s, a), as_atom(s, b)
        if is_stand_in(a) or is_stand_in(b):
            s.give_up("a container of the standard library is compared")
        if (typ := first or second) and not typ.scalars <= PYTHON_NUMBERS:
            if issubclass(class_of(s, b if first else a) or object, (list, tuple, range)):  # NumPy broadcasts
                return numeric(s, op, s.wrap(as_numeric(s, a)), s.wrap(as_numeric(s, b)))
        if is_static(x) and is_static(y):
            return fold_constants(s, op, [x, y], {})
        lengths = [None if (items := items_of(s, z)) is None else len(items) for z in (a, b)]
        if None not in lengths and lengths[0] != lengths[1]:
            return Const(op is operator.ne)
        if all(holds_only_scalars(atom) for atom in (x, y)):
            return s.emit(op, [x, y], BOOL)
    return sequences(s, op, a, b)


def compares_by_identity(cls: type | None) -> bool:
    return cls is not None and all(
        class_attribute(cls, name) is vars(object)[name] for name in ("__eq__", "__ne__")
    )


def meets_sequence(s: Specialiser, op: Callee, a: Value, b: Value) -> bool:
    """Whether one of NumPy's scalars makes an array of a list or a tuple. With `*`, it would repeat that."""
    typ, other = (number_type(s, a), b) if number_type(s, a) else (number_type(s, b), a)
    if typ is None or typ.scalars & PYTHON_NUMBERS or op in (operator.mul, operator.matmul):
        return False
    return class_of(s, other) in (list, tuple)


def may_turn_complex(base: Value, first: Number, second: Number) -> bool:
    if isinstance(base, Const) and first.category != "c" and base.value >= 0:
        return False
    are_scalars = not first.array and not second.array
    return (
        are_scalars
        and bool(first.scalars & {int, float})
        and float in second.scalars
        and first.category != "c"
    )


def holds_only_scalars(atom: Atom) -> bool:
    if isinstance(atom, Pack):
        return all(map(holds_only_scalars, atom.items))
    if isinstance(atom.type, Other) and atom.type.cls is str and atom.type.maybe_active:
        return False  # it may be a cache's key, and no tie is noted for a text
    return isinstance(atom.type, (Shape, Other)) or getattr(atom.type, "array", True) is False


def sequences(s: Specialiser, op: Callee, a: Value, b: Value) -> Value:
    if op is operator.mul and number_type(s, a):
        a, b = b, a
    left, right, is_list = items_of(s, a), items_of(s, b), class_of(s, a) is list
    if op is operator.add and left is not None and right is not None and is_list == (class_of(s, b) is list):
        return list_of(left + right) if is_list else Pack(tuple, left + right)
    classes = {class_of(s, a), class_of(s, b)}
    if op is operator.add and (classes == {list} or classes <= {tuple, prelude.stand_ins.Tuple}):
        result = listed(s, a)
        s.each(b, lambda item: s.append(result, item))
        return result if is_list else as_tuple(result)
    if op is operator.mul and left is not None and (typ := number_type(s, b)) and typ.category == "i":
        if (
            not (is_list and all(number_type(s, item) for item in left))
            and (example_of(s, b) or 0) * len(left) <= LONGEST_UNROLLED
        ):
            b = specialize_on_value(s, b) or b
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
def in_place(s: Specialiser, op: Callee, a: Value, b: Value) -> Value:
    if isinstance(a, (Array, View)):
        return update_array(s, op, a, b)
    if (method := named_method(s, a, f"__{op.__name__}__")) is not None:
        return s.call(method, [b], {})
    if class_of(s, a) is list and op is operator.iadd:
        if number_type(s, b) or named_method(s, b, "__radd__"):  # Python tries b's addition first
            return binary(s, operator.add, a, b)
        call_method(s, a, "extend", [b], {})
        return a
    if class_of(s, a) is dict and op is operator.ior:
        call_method(s, a, "update", [b], {})
        return a
    if hasattr(class_of(s, a), f"__{op.__name__}__"):
        s.give_up("a container is changed by an operator")
    return binary(s, IN_PLACE[op], a, b)


@handles(abs, operator.neg, operator.pos, operator.invert, float, int)
def unary(s: Specialiser, f: Callee, x: Value = Const(0)) -> Value:  # noqa: B008
    if (method := named_method(s, x, f"__{f.__name__}__")) is not None:
        return s.call(method, [], {})
    if number_type(s, x) is None:
        if not is_static(x):
            s.give_up("a number is made from something else")
        return fold_constants(s, f, [x], {})
    return x if class_of(s, x) is f else numeric(s, f, x)


@handles(operator.not_, bool, operator.truth)
def truth(s: Specialiser, f: Callee, x: Value) -> Value:
    if f is operator.not_:
        return negate(s, x)
    cond = truth_of(s, x)
    return cond if isinstance(cond, Const) or cond.type == BOOL else s.emit(bool, [cond], BOOL)


@handles(operator.is_, operator.is_not)
def identity(s: Specialiser, f: Callee, a: Value, b: Value) -> Value:
    if isinstance(a, Const) and isinstance(b, Const):
        return Const(f(a.value, b.value))
    if isinstance(a, Ref) or isinstance(b, Ref):
        return same_object(s, a, b) if f is operator.is_ else negate(s, same_object(s, a, b))
    known, other = (a, b) if isinstance(a, Const) else (b, a)
    if isinstance(known, Const) and isinstance(known.value, (bool, enum.Enum)) and isinstance(other, Var):
        return s.emit(f, [known, other] if known is a else [other, known], BOOL)
    if isinstance(other, External) and isinstance(known, (Const, External)):
        source = known.source if isinstance(known, External) else Constant(known.value)
        s.guard.require(Same(Apply(operator.is_, other.source, source), other.value is known.value))
        return Const(f(other.value, known.value))
    if a is b:
        return Const(f is operator.is_)
    if isinstance(known, Const) and not isinstance(known.type, Number) and type(known.value) is not str:
        may_be_it = known.value is not None and isinstance(other, Var) and isinstance(other.type, Other)
        if not may_be_it:
            return Const(f is operator.is_not)
    if isinstance(known, Const) and type(known.value) is bool:
        return Const(f is operator.is_not)
    s.wish(*(wish for x in (a, b) if isinstance(x, Box) for wish in pooling(x)))
    s.give_up("identity is compared")


@handles(language.is_in)
def is_in(s: Specialiser, f: Callee, item: Value, container: Value) -> Value:
    if (method := named_method(s, container, "__contains__")) is not None:
        return call_known(s, bool, [s.call(method, [item], {})], {})
    if class_of(s, container) is dict and (keyed := with_any_keys(s, container, item)) is not None:
        return is_in(s, f, item, keyed)
    is_object = is_instance_of_user(s, item) and class_of(s, container) in (list, tuple)
    if isinstance(container, Indexed) or has_columns(container) or is_object:
        return call_prelude(s, prelude.list_methods.contains, container, item)
    if isinstance(container, External) and type(container.value) is dict and container.opened is None:
        key, container.is_measured = static_key(s, item), True
        s.guard.require(
            Same(Apply(operator.contains, container.source, Constant(key)), key in container.value)
        )
        return Const(key in container.value)
    if isinstance(container, External) and type(container.value) in (set, frozenset):
        if isinstance(item, Var) and not item.type.maybe_active:
            return s.emit(f, [item, container.var()], BOOL)
    if (found := entries_of(s, container)) is not None:
        return Const(dict_key(s, container, item) in found)
    return plain_membership(s, f, as_atom(s, item), as_atom(s, container))


@handles(operator.getitem)
def call_getitem(s: Specialiser, f: object, x: Value, index: Value) -> Value:
    cls = class_of(s, x) or object
    if isinstance(x, External) and x.value is np.s_:
        s.guard.require(Same(x.source, x.value))
        return index
    if isinstance(x, (Const, External)) and (rule := rule_for(method := class_attribute(cls, "__getitem__"))):
        return by_rule(s, rule, method, [x, index], {})
    return get_item(s, x, index)


@handles(operator.setitem)
def call_setitem(s: Specialiser, f: object, x: Value, index: Value, value: Value) -> Value:
    set_item(s, x, index, value)
    return NONE


@handles(getattr)
def call_getattr(s: Specialiser, f: object, x: Value, name: Value, default: Value | None = None) -> Value:
    if default is not None and runs_code(s, x, name):
        return call_prelude(s, prelude.objects.attribute_or, x, name, default)
    if default is None:
        return get_attribute(s, x, static_key(s, name))
    result = Box(default)
    is_there = as_atom(s, has_attribute(s, hasattr, x, name))
    emit_branch(s, is_there, lambda: s.put(result, get_attribute(s, x, static_key(s, name))), lambda: None)
    return result.state


def runs_code(s: Specialiser, x: Value, name: Value) -> bool:
    """Whether only the user's own code can tell if the attribute exists."""
    cls = class_of(s, x)
    if cls is None or not trees.is_record_class(cls):
        return False
    via, found, _ = attribute_read(cls, static_key(s, name))
    return (
        via in (Via.OVERRIDE, Via.FALLBACK, Via.PROPERTY) or python_method(type(found), "__get__") is not None
    )


@handles(hasattr)
def has_attribute(s: Specialiser, f: object, x: Value, name: Value) -> Value:
    if runs_code(s, x, name):
        return call_prelude(s, prelude.objects.has_attribute, x, name)
    if isinstance(x, Closure):
        return Const(hasattr(has_attribute, static_key(s, name)))
    cls, key = class_of(s, x), static_key(s, name)
    if cls is None or hasattr(cls, "__getattr__") or isinstance(class_attribute(cls, key), property):
        s.give_up("an attribute may be missing")
    if is_stand_in(x):
        s.give_up("an attribute of a container of the standard library is asked for")
    if isinstance(x, (Const, External)):
        outside = x if isinstance(x, External) else s.externals.root(x.value)
        if key in outside.slots:
            s.externals.part(outside, key, True)  # gives up unless every path has assigned it
            return Const(True)
        s.guard.require(Same(Apply(hasattr, outside.source, Constant(key)), hasattr(x.value, key)))
        return Const(hasattr(x.value, key))
    if isinstance(x, Box) and cls not in (list, dict, np.ndarray) and key in members_of(s, x):
        return Const(True)
    found = class_attribute(cls, key)
    is_empty_slot = isinstance(x, (Box, Ref)) and isinstance(found, types.MemberDescriptorType)
    if isinstance(x, Ref) and (found is ABSENT or is_empty_slot):
        return has_field(s, x, key)
    return Const(found is not ABSENT and not is_empty_slot)


@handles(setattr, object.__setattr__)
def call_setattr(s: Specialiser, f: Callee, x: Value, name: Value, value: Value) -> Value:
    set_attribute(s, x, static_key(s, name), value, plainly=f is not setattr)
    return NONE
