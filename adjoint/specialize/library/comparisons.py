"""Compares objects in pools, and texts that are known only at run time."""

from __future__ import annotations

import dataclasses
import operator

import numpy as np

from adjoint.frontend import records
from adjoint.ir.nodes import FALSE, Atom, Const
from adjoint.ir.types import BOOL
from adjoint.specialize import prelude
from adjoint.specialize.core.plans import Form
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.texts import code_of, is_text, known_code
from adjoint.specialize.core.values import Box, Callee, External, Ref, Value, lift
from adjoint.specialize.data.iteration import negate
from adjoint.specialize.data.operands import as_atom, call_prelude, fail
from adjoint.specialize.data.queries import class_member, class_of, is_stand_in, named_method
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


def is_instance_of_user(s: Specialiser, x: Value) -> bool:
    return (
        isinstance(x, Ref | Box)
        and class_of(s, x) not in (None, list, dict, np.ndarray)
        and not is_stand_in(x)
    )


def compare_records(s: Specialiser, op: Callee, a: Value, b: Value) -> Value | None:
    """None unless both are of one dataclass, which has not replaced the method."""
    cls, name = class_of(s, a), f"__{op.__name__}__"
    if cls is None or cls is not class_of(s, b) or not records.is_generated(class_member(s, cls, name).value):
        return None
    owner = next(base for base in cls.__mro__ if name in vars(base))
    names = tuple(field.name for field in dataclasses.fields(owner) if field.compare)
    return call_prelude(s, prelude.list_methods.compare_records, Const(op), a, b, lift(names))


def compare_objects(s: Specialiser, op: Callee, a: Value, b: Value) -> Value | None:
    """A comparison for which neither operand's class has a method. None if it is not one of objects or texts."""
    is_equality = op in (operator.eq, operator.ne)
    if is_text(a) and is_text(b):
        if is_equality and all(isinstance(x, Const) or known_code(s, x) for x in (a, b)):
            a, b = code_of(s, a), code_of(s, b)
        return s.emit(op, [as_atom(s, a), as_atom(s, b)], BOOL, generated=True)
    if not (is_instance_of_user(s, a) and is_instance_of_user(s, b)):
        return None
    classes = [class_of(s, x) or object for x in (a, b)]
    names = ["__eq__", "__ne__"] if is_equality else ["__lt__", "__le__", "__gt__", "__ge__"]
    if op is operator.ne and named_method(s, a, "__eq__") and classes[0] is classes[1]:
        return negate(s, call_prelude(s, operator.eq, a, b))
    if any(class_member(s, cls, name).value is not vars(object)[name] for cls in classes for name in names):
        return None
    if not is_equality:
        between = " and ".join(repr(cls.__name__) for cls in classes)
        fail(s, TypeError, Const(f"{SIGNS[op]!r} not supported between instances of {between}"))
    return call_prelude(s, operator.is_ if op is operator.eq else operator.is_not, a, b)
