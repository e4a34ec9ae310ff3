"""Compares objects in pools, and texts that are known only at run time."""

from __future__ import annotations

import dataclasses
import enum
import operator
import types

import numpy as np

from adjoint.frontend import records
from adjoint.frontend.callees import python_method
from adjoint.ir.nodes import FALSE, Atom, Const, Pack, is_static, variables
from adjoint.ir.types import BOOL, Other
from adjoint.specialize import prelude
from adjoint.specialize.core.columns import kind_of
from adjoint.specialize.core.plans import Form
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.texts import code_of, is_text, known_code
from adjoint.specialize.core.values import (
    Box,
    Callee,
    Closure,
    External,
    Partial,
    Ref,
    Shared,
    Value,
    is_none,
    lift,
)
from adjoint.specialize.data.iteration import negate
from adjoint.specialize.data.operands import as_atom, call_prelude, fail, fold_constants
from adjoint.specialize.data.queries import class_member, class_of, is_stand_in
from adjoint.specialize.interpreter.calls import handles

SIGNS = {operator.lt: "<", operator.le: "<=", operator.gt: ">", operator.ge: ">="}


def same_object(s: Specialiser, a: Value, b: Value) -> Atom:
    """`a is b`, where at least one is in a pool."""
    if not (isinstance(a, Ref) and isinstance(b, Ref)):
        other = b if isinstance(a, Ref) else a
        if isinstance(other, Box | External) and (cls := class_of(s, a)) is class_of(s, b):
            s.wish(*[(Form.NUMBERED, cls)] * isinstance(other, External))
            s.give_up("identity is compared")
        return FALSE
    if a.pool is not b.pool:
        return FALSE
    if isinstance(a.index, Const) and isinstance(b.index, Const):
        return Const(a.index.value == b.index.value)
    return s.emit(operator.eq, [a.index, b.index], BOOL, generated=True)


@handles(prelude.list_methods.is_one_object)
def is_one_object(s: Specialiser, f: object, a: Value, b: Value) -> Value:
    return same_object(s, a, b) if isinstance(a, Ref) and isinstance(b, Ref) else FALSE


def plain_membership(s: Specialiser, f: Callee, item: Atom, container: Atom) -> Value:
    """`item in container`, where no method of the user's is involved."""
    if is_static(item) and is_static(container):
        return fold_constants(s, f, [item, container], {})
    if is_none(item) and isinstance(container, Pack) and container.cls in (tuple, list):
        if all(is_none(x) or getattr(x.type, "shape", None) == () for x in container.items):
            return Const(any(map(is_none, container.items)))
    if any(isinstance(x.type, Other) and x.type.maybe_active for x in variables([item])):
        s.give_up("the text of a differentiated value is looked up")  # it may be a cache's key
    return s.emit(f, [item, container], BOOL)


def is_instance_of_user(s: Specialiser, x: Value) -> bool:
    return (
        isinstance(x, Ref | Box)
        and class_of(s, x) not in (None, list, dict, np.ndarray)
        and not is_stand_in(x)
    )


def compare_records(s: Specialiser, op: Callee, a: Value, b: Value) -> Value | None:
    """None unless both are of one dataclass, which has not replaced the method."""
    cls, name = class_of(s, a), f"__{op.__name__}__"
    if op is operator.eq and is_none(b) and cls and records.is_generated(class_member(s, cls, name).value):
        return FALSE
    if cls is None or cls is not class_of(s, b) or not records.is_generated(class_member(s, cls, name).value):
        return None
    owner = next(base for base in cls.__mro__ if name in vars(base))
    names = tuple(field.name for field in dataclasses.fields(owner) if field.compare)
    return call_prelude(s, prelude.list_methods.compare_records, Const(op), a, b, lift(names))


def compare_objects(s: Specialiser, op: Callee, a: Value, b: Value) -> Value | None:
    """A comparison for which neither operand's class has a method. None if it is not one of objects or texts."""
    is_equality = op in (operator.eq, operator.ne)
    if is_text(a) and is_text(b) and not (isinstance(a, Const) and isinstance(b, Const)):
        if is_equality and all(isinstance(x, Const) or known_code(s, x) for x in (a, b)):
            a, b = code_of(s, a), code_of(s, b)
        return s.emit(op, [as_atom(s, a), as_atom(s, b)], BOOL, generated=True)
    if (first := _comparing_class(s, a)) is None or (second := _comparing_class(s, b)) is None:
        return None
    if op is operator.eq and is_none(a) and python_method(second, "__eq__"):
        return call_prelude(s, op, b, a)
    is_simple = first is second or types.NoneType in (first, second)
    if op is operator.ne and is_simple and any(python_method(cls, "__eq__") for cls in (first, second)):
        return negate(s, call_prelude(s, operator.eq, a, b))
    if is_equality and all(isinstance(x, Closure | Partial) for x in (a, b)):
        are_known = all(isinstance(kind_of(x), Shared) for x in (a, b))
        return Const(op(Shared(a), Shared(b))) if are_known else None
    names = ["__eq__", "__ne__"] if is_equality else ["__lt__", "__le__", "__gt__", "__ge__"]
    own = {first, second} - {types.NoneType, types.FunctionType, types.MethodType}
    if any(class_member(s, cls, name).value is not vars(object)[name] for cls in own for name in names):
        return None
    if not is_equality:
        between = f"{first.__name__!r} and {second.__name__!r}"
        fail(s, TypeError, Const(f"{SIGNS[op]!r} not supported between instances of {between}"))
    if isinstance(a, Partial) or isinstance(b, Partial):
        return None
    return call_prelude(s, operator.is_ if op is operator.eq else operator.is_not, a, b)


def _comparing_class(s: Specialiser, x: Value) -> type | None:
    """Of something that may well have no order, and be equal only to itself."""
    if isinstance(x, Closure | Partial):
        return types.FunctionType if isinstance(x, Closure) else types.MethodType
    if isinstance(x, Const | External) and isinstance(
        x.value, types.NoneType | enum.Enum | types.FunctionType
    ):
        return type(x.value)
    return class_of(s, x) if is_instance_of_user(s, x) else None
