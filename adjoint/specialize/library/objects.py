"""Makes objects, and asks what attributes they have, at compile time."""

from __future__ import annotations

import types

from adjoint.frontend.callees import class_attribute
from adjoint.frontend.data_model import Via, attribute_write
from adjoint.ir.nodes import Const, pack
from adjoint.runtime import trees
from adjoint.specialize import prelude
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import Box, External, Value
from adjoint.specialize.data.attributes import attribute_names, get_attribute
from adjoint.specialize.data.containers import new_object
from adjoint.specialize.data.operands import static_key
from adjoint.specialize.data.queries import class_of, members_of
from adjoint.specialize.interpreter.calls import handles


@handles(object.__new__)
def allocate(s: Specialiser, f: object, cls: Value) -> Value:
    made = static_key(s, cls)
    if (
        not trees.is_record_class(made)
        or hasattr(made, "__del__")
        or getattr(made, "__abstractmethods__", None)
    ):
        s.give_up(f"`{made.__name__}` is constructed by code of its own")
    return new_object(s, made, lambda _: None)


@handles(object.__getattribute__)
def get_plainly(s: Specialiser, f: object, x: Value, name: Value) -> Value:
    return get_attribute(s, x, static_key(s, name), plainly=True)


@handles(prelude.objects.own_names)
def own_names(s: Specialiser, f: object, x: Value) -> Value:
    if not isinstance(x, (Box, External)) or (isinstance(x, External) and x.slots):
        s.give_up("an object's attributes are known only at run time")
    names = members_of(s, x) if isinstance(x, Box) else attribute_names(s, x)
    cls = class_of(s, x) or object
    is_slot = lambda name: isinstance(class_attribute(cls, name), types.MemberDescriptorType)  # noqa: E731
    return pack(*(Const(name) for name in names if not is_slot(name)))


@handles(prelude.objects.is_stored_plainly)
def is_stored_plainly(s: Specialiser, f: object, x: Value, name: Value) -> Value:
    return Const(attribute_write(class_of(s, x) or object, static_key(s, name), True).via is Via.INSTANCE)


@handles(prelude.objects.has_slots)
def has_slots(s: Specialiser, f: object, x: Value) -> Value:
    return Const(any(vars(base).get("__slots__") for base in (class_of(s, x) or object).__mro__))


@handles(prelude.stand_ins.in_any_order)
def in_any_order(s: Specialiser, f: object, x: Value) -> Value:
    return get_attribute(s, x, "table") if class_of(s, x) is prelude.stand_ins.Set else x
