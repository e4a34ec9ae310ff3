"""Asks what a value is, and looks inside it."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from adjoint.frontend import records
from adjoint.frontend.callees import class_attribute, python_method
from adjoint.ir.guards import Apply, Constant, Same
from adjoint.ir.nodes import Const, Pack, Var
from adjoint.ir.types import Number, Shape
from adjoint.runtime import trees
from adjoint.runtime.modules import defining_module
from adjoint.specialize import prelude
from adjoint.specialize.core.columns import is_split
from adjoint.specialize.core.opening import opened, read_state
from adjoint.specialize.core.plans import Form, pooling, site_of
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import (
    Array,
    Box,
    Choice,
    External,
    Mixed,
    Nullable,
    Opaque,
    Partial,
    Place,
    Ref,
    Row,
    Value,
    View,
    entries,
    is_pack,
)

STABLE_LIBRARIES = trees.OPAQUE_LIBRARIES
"""Those whose classes are trusted not to change between calls."""


def has_columns(x: Value) -> bool:
    return isinstance(x, Row) or (isinstance(x, Box) and is_split(x.state))


def is_permuted_numbers(state: Value) -> bool:
    """Whether a list is split only because it has been rearranged."""
    return (
        is_pack(state, Mixed) and state.items[0].value == (Place.COLUMN,) and isinstance(state.items[3], Var)
    )


def class_of(s: Specialiser, x: Value) -> type | None:
    """None unless it is the same on every path."""
    if isinstance(x, Row):
        return list
    if isinstance(x, Ref):
        return x.pool.cls
    if isinstance(x, Choice):
        s.give_up("the class of this object is known only at run time")
    if is_pack(x, Nullable):
        s.give_up("this may be None")
    if is_pack(x, Opaque):
        s.give_up("it works on an object that a dynamic call has returned")
    if isinstance(x, (Array, View)):
        typ = s.contents(x).type
        return np.ndarray if isinstance(typ, Number) and typ.array else None
    if isinstance(x, (Const, External)):
        return type(x.value)
    if isinstance(x, (Pack, Box)):
        return x.cls
    if isinstance(x, Var):
        typ = x.type
        if isinstance(typ, Number):
            return next(iter(typ.scalars)) if len(typ.scalars) == 1 else None
        return tuple if isinstance(typ, Shape) else getattr(typ, "cls", None)
    return None


def number_type(s: Specialiser, x: Value) -> Number | None:
    x = s.contents(x) if isinstance(x, (Array, View)) else x
    return x.type if isinstance(x, (Var, Const)) and isinstance(x.type, Number) else None


def is_light(s: Specialiser, x: Value) -> bool:
    """Whether a list of unknown length holds it with nothing lost."""
    return isinstance(x, Ref) or number_type(s, x) is not None


def items_of(s: Specialiser, x: Value) -> tuple[Value, ...] | None:
    """The items of a tuple or list whose length is known."""
    x = opened(s, x)
    x = x.state if isinstance(x, Box) and x.cls is list else x
    return x.items if isinstance(x, Pack) and issubclass(x.cls, (tuple, list)) else None


def entries_of(s: Specialiser, x: Value) -> dict[Any, Value] | None:
    x = opened(s, x)
    return members_of(s, x) if isinstance(x, Box) and x.cls is dict else None


def members_of(s: Specialiser, box: Box) -> dict[Any, Value]:
    """The items of a dict, or the attributes of an object."""
    state = state_of(s, box)
    return entries(state) if isinstance(state, Pack) else s.give_up("a dict or an object is needed here")


def state_of(s: Specialiser, box: Box) -> Pack | Var:
    if is_permuted_numbers(box.state):
        s.each(box, partial(s.append, plain := Box(s.new_list([]), list)))
        return state_of(s, plain)
    if is_split(box.state):
        s.give_up("a list of unknown length holds something other than numbers")
    if not isinstance(state := read_state(s, box), (Pack, Var)):
        if box.cls is dict and box.origin is not None:
            s.wish((Form.KEYED, site_of(box.origin)))
        is_profiled = s.speculation is not None and s.speculation.profile.runs > 0
        if box.cls not in (list, dict) and is_profiled and box.serial < s.iteration_began:
            # In a pool, an attribute may be missing. Leaving out the arms that never run is tried first.
            s.wish(*pooling(box))
        s.give_up("a container holds different things on different paths")
    return state


def named_method(s: Specialiser, x: Value, name: str) -> Partial | None:
    """A method of the user's own class."""
    cls = class_of(s, x)
    if cls is None or python_method(cls, name) is None:
        return None
    return Partial(class_member(s, cls, name), [x], {})


def class_member(s: Specialiser, cls: type, name: str, after: type | None = None) -> Const:
    """What a class holds under this name. The guard checks that it has not been replaced."""
    found = class_attribute(cls, name, after)
    if s.guard_scope is not None and defining_module(cls).partition(".")[0] not in STABLE_LIBRARIES:
        lookup = Apply(class_attribute, *map(Constant, (cls, name, after)))
        s.guard.require(Same(lookup, found, f"`{cls.__name__}.{name}`"))
    return Const(records.with_source(found, cls))


def is_stand_in(x: Value) -> bool:
    cls = x.pool.cls if isinstance(x, Ref) else x.cls if isinstance(x, Box) else None
    return cls is not None and issubclass(cls, prelude.stand_ins.StandIn)


def is_scalar(s: Specialiser, x: Value) -> bool:
    return (typ := number_type(s, x)) is not None and typ.array is False


def type_name(cls: type) -> str:
    """As Python's own messages give it."""
    return f"numpy.{cls.__name__}" if defining_module(cls) == "numpy" else cls.__name__
