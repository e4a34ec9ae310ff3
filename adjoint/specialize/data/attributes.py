"""Reads and assigns attributes, in the order in which Python looks them up."""

from __future__ import annotations

import enum
import functools
import random
import types
from typing import Any

import numpy as np

from adjoint.analysis.examples import GENERATORS
from adjoint.frontend import records
from adjoint.frontend.callees import ABSENT, class_attribute, python_method
from adjoint.ir.nodes import Const, Pack, Var, is_name
from adjoint.ir.types import INT, Other
from adjoint.ops.registry import ATTRIBUTES, METHODS, rule_for
from adjoint.runtime import trees
from adjoint.runtime.modules import defining_module
from adjoint.runtime.sparse import PADDED, STORAGE
from adjoint.specialize import prelude
from adjoint.specialize.core.values import (
    Box,
    External,
    Method,
    Partial,
    Super,
    Value,
    entries,
    set_name_hint,
    table,
)
from adjoint.specialize.data.operands import STABLE_LIBRARIES, is_stand_in
from adjoint.specialize.data.subscripts import Subscripts

FILLED = "a cached property of differentiated values was filled before the call"


class Attributes(Subscripts):
    def get_attribute(self, x: Value, name: str) -> Value:
        if isinstance(x, Const) and isinstance(x.value, (types.ModuleType, type, np.ufunc, np.dtype)):
            return self.static_attribute(x.value, name)
        if self.number_type(x) is not None:
            if name == "flat" and self.class_of(x) is np.ndarray:
                return Box(table({"array": x}), prelude.stand_ins.Flat)
            if name in ATTRIBUTES:
                return self.call(Const(ATTRIBUTES[name]), [x], {})
            return Method(x, name) if name in METHODS else self.method(x, name)
        if isinstance(x, Super):
            cls = self.class_of(x.instance)
            if cls is None or x.after not in cls.__mro__:
                self.give_up("`super` is used outside an ordinary method")
            return self.bound(self.class_member(cls, name, x.after).value, x.instance, cls)
        cls = self.class_of(x) or self.give_up(f"the attribute {name!r} is known only at run time")
        if isinstance(x, Pack) and name in getattr(cls, "_fields", ()):
            return x.items[cls._fields.index(name)]  # type: ignore[attr-defined]
        if isinstance(x, External) and name in getattr(cls, "_fields", ()):
            return self.externals.part(x, cls._fields.index(name), False, name)  # type: ignore[attr-defined]
        if isinstance(x, Pack) and cls in (slice, range) and name in ("start", "stop", "step"):
            return x.items[("start", "stop", "step").index(name)]
        if isinstance(x, Var) and cls is np.dtype and name in ("kind", "itemsize"):
            return self.emit(getattr, [x, Const(name)], Other(str) if name == "kind" else INT)
        if isinstance(x, Const) and rule_for(getattr(x.value, name, None)) is not None:
            return Const(getattr(x.value, name))
        if isinstance(x, Pack) and name == "_replace" and records.is_named_tuple(cls):
            return Method(x, name)
        if isinstance(x, Const) and isinstance(x.value, np.finfo | np.iinfo):
            return Const(getattr(x.value, name))
        if isinstance(x, Const) and isinstance(x.value, enum.Enum):
            is_standard = name in ("name", "value") and class_attribute(cls, name) is vars(enum.Enum)[name]
            if is_standard or (name in vars(x.value) and class_attribute(cls, name) is ABSENT):
                return self.externals.part(self.externals.root(x.value), name, True)
        if cls in (list, dict, tuple, str, random.Random, *GENERATORS) or isinstance(x, Const):
            return self.method(x, name)
        if python_method(cls, "__getattribute__") or not (
            trees.is_record_class(cls) or isinstance(x, (Pack, External)) or is_stand_in(x)
        ):
            self.give_up(f"the attribute {name!r} is known only at run time")
        found = class_attribute(cls, name)
        if isinstance(x, External) and type(found) is types.FunctionType and rule_for(getattr(x.value, name)):
            return self.externals.part(x, name, True)
        if not isinstance(found, property) and (own := self.own_attribute(x, name, found)) is not None:
            return own
        if isinstance(found, functools.cached_property) and isinstance(x, Box):
            self.set_attribute(x, name, value := self.call(Const(found.func), [x], {}), plainly=True)
            return value
        if found is ABSENT or isinstance(found, types.MemberDescriptorType):
            self.give_up(f"the attribute {name!r} is missing")
        if not hasattr(type(found), "__get__"):
            return self.static_attribute(cls, name)
        return self.bound(self.class_member(cls, name).value, x, cls)

    def method(self, x: Value, name: str) -> Method:
        if not callable(getattr(self.class_of(x), name, None)):
            self.give_up(f"the attribute {name!r} is known only at run time")
        return Method(x, name)

    def attribute_names(self, x: External) -> list[str]:
        """Those of an object from outside, and any that the function has given it."""
        names, constant = list(trees.attributes(x.value)), self.externals.constant
        self.externals.require(f"list({constant(trees.attributes)}({x.name})) == {constant(names)}")
        return list(dict.fromkeys([*names, *x.slots]))

    def own_attribute(self, x: Value, name: str, found: Any) -> Value | None:
        """What the instance itself holds. `found` is what its class does."""
        if isinstance(x, Box):
            return entries(self.state_of(x)).get(name)
        if not isinstance(x, External):
            return None
        if name in STORAGE and defining_module(type(x.value)).startswith("scipy.sparse"):
            self.externals.require(f"hasattr({x.name}, {PADDED!r}) is {hasattr(x.value, PADDED)}")
            if hasattr(x.value, PADDED):
                self.give_up("a sparse matrix stores zeros that SciPy would have dropped")
        if name in x.slots:
            return self.externals.part(x, name, True)
        pin = defining_module(type(x.value)).startswith("numpy.")  # the settings of `np.r_` and its kin
        if isinstance(found, types.MemberDescriptorType):
            return self.externals.part(x, name, True, pin=pin)
        if hasattr(x.value, "__dict__") and not hasattr(type(found), "__set__"):
            present = name in vars(x.value)
            self.externals.require(f"({self.externals.constant(name)} in vars({x.name})) is {present}")
            if present and isinstance(found, functools.cached_property) and self.externals.is_active:
                is_active = self.externals.is_active([x.value])
                self.externals.require(f"active([{x.name}]) is {is_active}")
                if is_active:
                    self.give_up(FILLED)
            return self.externals.part(x, name, True, pin=pin) if present else None
        return None

    def bound(self, found: Any, x: Value, cls: type) -> Value:
        """What a descriptor gives for this instance."""
        if isinstance(found, property):
            return self.call(Const(found.fget), [x], {})
        if isinstance(found, (staticmethod, classmethod)):
            return Partial(Const(found.__func__), [Const(cls)] if isinstance(found, classmethod) else [], {})
        if type(found) is types.FunctionType or found is object.__init__:
            return Partial(Const(found), [x], {})
        self.give_up("an attribute is a descriptor")

    def static_attribute(self, owner: Any, name: str) -> Value:
        """Of a module or a class. A library's functions and constants are compiled in."""
        home = defining_module(owner) if hasattr(owner, "__module__") else "numpy"  # a ufunc may have none
        home = owner.__name__ if isinstance(owner, types.ModuleType) else home
        value = getattr(owner, name, ABSENT)
        if home.partition(".")[0] in STABLE_LIBRARIES and value is not ABSENT:
            if callable(value) or isinstance(value, (types.ModuleType, float, int, str, type(None))):
                if self._externals is not None and not self.in_rule and type(value) is not types.MethodType:
                    self.externals.pin(owner, name, value)
                return Const(value)
        return self.externals.part(self.externals.root(owner), name, True)

    def set_attribute(self, x: Value, name: str, value: Value, plainly: bool = False) -> None:
        """`plainly` goes past the class's own `__setattr__`."""
        if not isinstance(x, Box) or x.cls in (None, list, dict):
            self.give_up("an object that came from outside is changed")
        assert x.cls is not None
        found = class_attribute(x.cls, name)
        if not plainly and python_method(x.cls, "__setattr__"):
            self.call(self.named_method(x, "__setattr__"), [Const(name), value], {})
        elif isinstance(found, property) and found.fset is not None:
            self.call(Const(self.class_member(x.cls, name).value.fset), [x, value], {})
        elif hasattr(type(found), "__set__") != isinstance(found, types.MemberDescriptorType) or (
            found is ABSENT and not x.cls.__dictoffset__
        ):
            self.give_up("an attribute is a descriptor")
        else:
            set_name_hint(value, name if is_name(name) else None)
            self.put(x, table(entries(self.state_of(x)) | {name: value}))
