"""Reads and assigns attributes, in the order in which Python looks them up."""

from __future__ import annotations

import enum
import operator
import random
import types
from typing import NoReturn

import numpy as np

from adjoint.analysis.examples import GENERATORS
from adjoint.frontend import records
from adjoint.frontend.callees import ABSENT, class_attribute, python_method
from adjoint.frontend.data_model import Access, Via, attribute_read, attribute_write
from adjoint.ir.guards import Activity, Apply, Constant, Equal, Holds, Same, list_of
from adjoint.ir.nodes import Const, Pack, Var, is_name
from adjoint.ir.types import INT, Other
from adjoint.ops.hooks import specialiser_hook
from adjoint.ops.registry import ATTRIBUTES, METHODS, rule_for
from adjoint.runtime import trees
from adjoint.runtime.modules import defining_module
from adjoint.specialize import prelude
from adjoint.specialize.core.choices import decide
from adjoint.specialize.core.regions import emit_branch
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import (
    CONFLICT,
    UNBOUND,
    Box,
    Choice,
    External,
    Maybe,
    Method,
    Partial,
    Pool,
    Ref,
    Super,
    Value,
    is_none,
    is_pack,
    set_name_hint,
    table,
)
from adjoint.specialize.data.iteration import listed
from adjoint.specialize.data.lists import is_shared_row
from adjoint.specialize.data.look_ups import CACHED, has_readable
from adjoint.specialize.data.operands import fail
from adjoint.specialize.data.outside import set_slot
from adjoint.specialize.data.pools import read_field, write_field
from adjoint.specialize.data.queries import (
    STABLE_LIBRARIES,
    class_member,
    class_of,
    is_stand_in,
    members_of,
    number_type,
    type_name,
)

FUNCTION_ATTRIBUTES = ("__name__", "__qualname__", "__module__", "__doc__")
OBJECT_METHODS = (object.__init__, object.__getattribute__, object.__setattr__, object.__getstate__)
FILLED = "a cached property of differentiated values was filled before the call"


def get_attribute(s: Specialiser, x: Value, name: str, plainly: bool = False) -> Value:
    """`plainly` goes past the class's own `__getattribute__` and `__getattr__`."""
    # A Python number is given an array's attributes, except in a `try`, which may be testing for them.
    typ = number_type(s, x) if s.trials and not s.in_rule else None
    if typ is not None and not typ.array and not all(hasattr(cls, name) for cls in typ.scalars):
        if typ.array is False and not any(hasattr(cls, name) for cls in typ.scalars) and class_of(s, x):
            missing(s, x, name)
        s.give_up(f"the attribute {name!r} may be missing")
    if name == "__class__" and not is_stand_in(x) and (cls := class_of(s, x)) and not overrides(cls, name):
        return Const(cls)
    if isinstance(x, Const) and isinstance(x.value, (types.ModuleType, type, np.ufunc, np.dtype)):
        return static_attribute(s, x.value, name)
    if (own_type := number_type(s, x)) is not None:
        if name == "flat" and class_of(s, x) is np.ndarray:
            return Box(table({"array": x}), prelude.stand_ins.Flat)
        if name == "real" and all(dtype.kind == "f" for dtype in own_type.dtypes):
            return x
        if name in ATTRIBUTES:
            return s.call(Const(ATTRIBUTES[name]), [x], {})
        return Method(x, name) if name in METHODS else builtin_method(s, x, name)
    if isinstance(x, Choice):
        return attribute_of_choice(s, x, name)
    if isinstance(x, Super):
        if isinstance(x.instance, Const) and x.after in getattr(x.instance.value, "__mro__", ()):
            return bind_to_class(s, class_member(s, x.instance.value, name, x.after).value, x.instance)
        cls = class_of(s, x.instance)
        if cls is None or x.after not in cls.__mro__:
            s.give_up("`super` is used outside an ordinary method")
        if (found := class_member(s, cls, name, x.after).value) is ABSENT:
            fail(s, AttributeError, Const(f"'super' object has no attribute {name!r}"))
        return bind_descriptor(s, found, x.instance, cls)
    cls = class_of(s, x) or s.give_up(f"the attribute {name!r} is known only at run time")
    if isinstance(x, (Pack, External)) and name in (fields := getattr(cls, "_fields", ())):
        k = fields.index(name)
        return x.items[k] if isinstance(x, Pack) else s.externals.part(x, k, False, name)
    if isinstance(x, Pack) and cls in (slice, range) and name in ("start", "stop", "step"):
        return x.items[("start", "stop", "step").index(name)]
    if isinstance(x, Var) and cls is np.dtype and name in ("kind", "itemsize"):
        return s.emit(getattr, [x, Const(name)], Other(str) if name == "kind" else INT)
    if isinstance(x, Const) and rule_for(getattr(x.value, name, None)) is not None:
        return Const(getattr(x.value, name))
    if isinstance(x, Pack) and name == "_replace" and records.is_named_tuple(cls):
        return Method(x, name)
    if isinstance(x, Const) and isinstance(x.value, np.finfo | np.iinfo):
        return Const(getattr(x.value, name))
    if isinstance(x, Const) and isinstance(x.value, enum.Enum):
        is_standard = name in ("name", "value") and class_attribute(cls, name) is vars(enum.Enum)[name]
        if is_standard or (name in vars(x.value) and class_attribute(cls, name) is ABSENT):
            return s.externals.part(s.externals.root(x.value), name, True)
    if isinstance(x, External) and has_readable(x, name):
        is_method = callable(getattr(x.value, name))
        return Method(x, name) if is_method else s.externals.part(x, name, True, by_value=True)
    if isinstance(x, External) and cls is types.FunctionType and name in FUNCTION_ATTRIBUTES:
        return s.externals.part(x, name, True)
    if cls in (list, dict, tuple, str, random.Random, *GENERATORS) or isinstance(x, Const):
        return builtin_method(s, x, name)
    via, found, _ = access = attribute_read(cls, name, plainly)
    if via is Via.OVERRIDE and trees.is_record_class(cls) and not hasattr(cls, "__getattr__"):
        return s.call(class_member(s, cls, "__getattribute__"), [x, Const(name)], {})
    if name == "__dict__" and trees.is_record_class(cls) and isinstance(found, types.GetSetDescriptorType):
        return s.call(Const(prelude.objects.Attributes), [x], {})
    if via is Via.OVERRIDE or not (
        trees.is_record_class(cls) or isinstance(x, (Pack, External)) or is_stand_in(x)
    ):
        s.give_up(f"the attribute {name!r} is known only at run time")
    if (
        not plainly
        and hasattr(cls, "__getattr__")
        and (via is Via.PROPERTY or python_method(type(found), "__get__"))
    ):
        return s.call(Const(prelude.objects.property_or_fallback), [x, Const(name)], {})
    is_method = via is Via.DESCRIPTOR and type(found) is types.FunctionType
    if isinstance(x, External) and is_method and rule_for(getattr(x.value, name)):
        return s.externals.part(x, name, True)
    if via is not Via.PROPERTY and (own := own_attribute(s, x, name, access)) is not None:
        return own
    if via is Via.CACHED_PROPERTY and isinstance(x, (Box, Ref)):
        set_attribute(s, x, name, value := s.call(Const(found.func), [x], {}), plainly=True)
        return value
    if via is Via.FALLBACK and type(found) is types.FunctionType:
        class_member(s, cls, name)
        return s.call(class_member(s, cls, "__getattr__"), [x, Const(name)], {})
    if (
        via in (Via.INSTANCE, Via.SLOT)
        and trees.is_record_class(cls)
        and not (via is Via.SLOT and hasattr(cls, "__getattr__"))
    ):
        class_member(s, cls, name), class_member(s, cls, "__getattr__")
        missing(s, x, name)
    if via in (Via.INSTANCE, Via.FALLBACK, Via.SLOT):
        s.give_up(f"the attribute {name!r} is missing")
    if via is Via.CLASS:
        return static_attribute(s, cls, name)
    return bind_descriptor(s, class_member(s, cls, name).value, x, cls)


def overrides(cls: type, name: str) -> bool:
    return (
        class_attribute(cls, name) is not vars(object)[name] or attribute_read(cls, name).via is Via.OVERRIDE
    )


def missing(s: Specialiser, x: Value, name: str) -> NoReturn:
    fail(
        s, AttributeError, Const(f"{type_name(class_of(s, x) or object)!r} object has no attribute {name!r}")
    )


def attribute_of_choice(s: Specialiser, x: Choice, name: str) -> Value:
    """Methods cannot be merged, so the branch waits for the call."""
    pools = [kind for kind in x.kinds if isinstance(kind, Pool)]
    if pools and all(python_method(pool.cls, name) for pool in pools):
        return Method(x, name)

    def mergeable(decided: Value) -> Value:
        if not is_shared_row(s, value := get_attribute(s, decided, name)):
            return value
        (copy := listed(s, value)).frozen = True
        return copy

    value = decide(s, x, mergeable)
    if value is CONFLICT:
        s.wish(*s.pooled_lists())
    if isinstance(value, Box) and value.cls is list:
        s.remedies[value] = s.pooled_lists()
    return value


def builtin_method(s: Specialiser, x: Value, name: str) -> Method:
    cls = class_of(s, x)
    if cls and (number_type(s, x) or cls in (type(None), list, dict, tuple, str)) and not hasattr(cls, name):
        missing(s, x, name)
    if not callable(getattr(class_of(s, x), name, None)):
        s.give_up(f"the attribute {name!r} is known only at run time")
    return Method(x, name)


def attribute_names(s: Specialiser, x: External) -> list[str]:
    """Those of an object from outside, and any that the function has given it."""
    names = list(trees.attributes(x.value))
    if "names" not in x.parts:
        x.parts["names"] = Const(names)
        s.guard.require(Equal(Apply(list, Apply(trees.attributes, x.source)), names))
    return list(dict.fromkeys([*names, *x.slots]))


def own_attribute(s: Specialiser, x: Value, name: str, access: Access) -> Value | None:
    """What the instance itself holds."""
    if isinstance(x, Box):
        found = members_of(s, x).get(name)
        return found and s.unless_in_conflict(x, found)
    if isinstance(x, Ref):
        return read_field(s, x, name, lambda: lacking_attribute(s, x, name, access))
    if not isinstance(x, External):
        return None
    if name in x.slots and is_pack(state := x.slots[name].state, Maybe):
        message = Const(f"{type(x.value).__name__!r} object has no attribute {name!r}")
        emit_branch(s, state.items[0], lambda: None, lambda: fail(s, AttributeError, message))
        return s.give_up(f"a variable {CONFLICT.name}") if state.items[1] is CONFLICT else state.items[1]
    if hook := specialiser_hook(defining_module(type(x.value)), "attribute"):
        hook(s, x, name)
    if name in x.slots:
        return None if x.slots[name].state is UNBOUND else s.externals.part(x, name, True)
    x.is_measured = True  # even that an attribute is missing may change through another name
    by_value = defining_module(type(x.value)).startswith("numpy.")  # the settings of objects such as `np.r_`
    if access.via is Via.SLOT and not hasattr(type(x.value), "__getattr__") and not hasattr(x.value, name):
        s.guard.require(Same(Apply(hasattr, x.source, Constant(name)), False))
        return None
    if access.via is Via.SLOT:
        return s.externals.part(x, name, True, by_value=by_value)
    if hasattr(x.value, "__dict__") and access.is_shadowed:
        present = name in vars(x.value)
        s.guard.require(Same(Apply(operator.contains, Apply(vars, x.source), Constant(name)), present))
        if present and access.via is Via.CACHED_PROPERTY and s.externals.is_active:
            is_active = s.externals.is_active([x.value])
            s.guard.require(Holds(Activity(Apply(list_of, x.source)), is_active))
            if is_active:
                s.give_up(FILLED)
        return s.externals.part(x, name, True, by_value=by_value) if present else None
    return None


def lacking_attribute(s: Specialiser, x: Ref, name: str, access: Access) -> Value:
    """For an object that lacks what others of its class have."""
    if access.via is Via.CLASS:
        return static_attribute(s, x.pool.cls, name)
    if access.via is Via.CACHED_PROPERTY:
        write_field(s, x, name, value := s.call(Const(access.found.func), [x], {}))
        return value
    if access.via not in (Via.INSTANCE, Via.SLOT) or is_stand_in(x):
        s.give_up(f"the attribute {name!r} may be missing")
    missing(s, x, name)


def bind_descriptor(s: Specialiser, found: object, x: Value, cls: type) -> Value:
    """What a descriptor gives for this instance."""
    if isinstance(found, property):
        return s.call(Const(found.fget), [x], {})
    if isinstance(found, (staticmethod, classmethod)):
        return Partial(Const(found.__func__), [Const(cls)] if isinstance(found, classmethod) else [], {})
    if type(found) is types.FunctionType or any(found is method for method in OBJECT_METHODS):
        return Partial(Const(found), [x], {})
    if rule_for(found) is not None:
        return Partial(Const(found), [x], {})
    if type(found) is CACHED:
        return Partial(s.externals.root(found), [x], {})
    if trees.is_record_class(type(found)) and python_method(type(found), "__get__"):
        return s.call(class_member(s, type(found), "__get__"), [s.externals.root(found), x, Const(cls)], {})
    s.give_up("an attribute is a descriptor")


def bind_to_class(s: Specialiser, found: object, cls: Const) -> Value:
    if isinstance(found, (staticmethod, classmethod)):
        return Partial(Const(found.__func__), [cls] if isinstance(found, classmethod) else [], {})
    return Const(found) if found is object.__new__ else s.give_up("an attribute is a descriptor")


def static_attribute(s: Specialiser, owner: object, name: str) -> Value:
    """Of a module or a class. A library's functions and constants are compiled in."""
    module = defining_module(owner) if hasattr(owner, "__module__") else "numpy"  # a ufunc may have none
    module = owner.__name__ if isinstance(owner, types.ModuleType) else module
    value = getattr(owner, name, ABSENT)
    if value is object.__new__ and isinstance(owner, type):
        return class_member(s, owner, name)
    if module.partition(".")[0] in STABLE_LIBRARIES and value is not ABSENT:
        if callable(value) or isinstance(value, (types.ModuleType, float, int, str, type(None))):
            if s.guard_scope is not None and not s.in_rule:
                s.externals.require_unpatched(owner, name, value)
            return Const(value)
    return s.externals.part(s.externals.root(owner), name, True)


def _set_local_attribute(s: Specialiser, x: Value, name: str, value: Value, plainly: bool = False) -> None:
    cls = x.pool.cls if isinstance(x, Ref) else x.cls if isinstance(x, Box) else None
    if not isinstance(x, (Box, Ref)) or cls is None or cls in (list, dict):
        s.give_up("an object that came from outside is changed")
    via = attribute_write(cls, name, plainly).via
    if via is Via.OVERRIDE:
        s.call(class_member(s, cls, "__setattr__"), [x, Const(name), value], {})
    elif via is Via.PROPERTY:
        s.call(Const(class_member(s, cls, name).value.fset), [x, value], {})
    elif via is Via.DESCRIPTOR and python_method(type(found := class_attribute(cls, name)), "__set__"):
        class_member(s, cls, name)
        s.call(class_member(s, type(found), "__set__"), [s.externals.root(found), x, value], {})
    elif via is Via.DESCRIPTOR or (via is Via.INSTANCE and not cls.__dictoffset__):
        s.give_up("an attribute is a descriptor")
    elif isinstance(x, Ref):
        write_field(s, x, name, value)
    else:
        set_name_hint(value, name if is_name(name) else None)
        s.put(x, table(members_of(s, x) | {name: value}))


def set_attribute(s: Specialiser, x: Value, name: str, value: Value, plainly: bool = False) -> None:
    """`plainly` goes past the class's own `__setattr__`."""
    if isinstance(x, Const) and isinstance(x.value, (type, types.ModuleType)):
        module = x.value.__module__ if isinstance(x.value, type) else x.value.__name__
        old = vars(x.value).get(name, ABSENT)
        is_plain = type(x.value) in (type, types.ModuleType) and old is not ABSENT
        if not is_plain or module.partition(".")[0] in STABLE_LIBRARIES or hasattr(type(old), "__get__"):
            s.give_up("a class or a library is changed")
        return set_slot(s, s.externals.root(x.value), name, value)
    if is_none(x) and not hasattr(None, name):
        missing(s, x, name)
    if number_type(s, x) and (own := class_of(s, x)) and not hasattr(own, name):
        missing(s, x, name)
    if not isinstance(x, External):
        return _set_local_attribute(s, x, name, value, plainly)
    cls = type(x.value)
    via, found, _ = attribute_write(cls, name)
    if via is Via.PROPERTY:
        s.call(Const(class_member(s, cls, name).value.fset), [x, value], {})
        return None
    is_plain = via is Via.SLOT or (via is Via.INSTANCE and not hasattr(type(found), "__get__"))
    if not (is_plain and trees.is_record_class(cls)):
        s.give_up("an object that came from outside is changed by code of its own")
    if via is Via.INSTANCE and not hasattr(x.value, "__dict__"):
        s.give_up(f"the attribute {name!r} is missing")
    return set_slot(s, x, name, value)
