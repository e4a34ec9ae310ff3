"""`copy.copy` and `copy.deepcopy` at compile time."""

from __future__ import annotations

import copy
import operator
from typing import Any

import numpy as np

from adjoint.frontend.data_model import Creation, creation_of
from adjoint.ir.guards import Apply, Constant, Same, list_of
from adjoint.ir.nodes import Const, Pack, Var
from adjoint.ir.types import Other, Seq, Type
from adjoint.runtime import copying, trees
from adjoint.specialize import prelude
from adjoint.specialize.core.columns import is_split
from adjoint.specialize.core.externals import Assumed
from adjoint.specialize.core.opening import opened
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import Box, Callee, Closure, External, Value, table
from adjoint.specialize.data.attributes import attribute_names, get_attribute
from adjoint.specialize.data.iteration import listed
from adjoint.specialize.data.operands import call_prelude
from adjoint.specialize.data.queries import class_of, is_stand_in, named_method
from adjoint.specialize.interpreter.calls import handles

HOOKS = (*copying.HOOKS, "__deepcopy__")
STATE = ("__getstate__", "__setstate__")


@handles(copy.copy, copy.deepcopy)
def duplicate(s: Specialiser, f: Callee, x: Value) -> Value:
    cls, is_deep = class_of(s, x) or object, f is copy.deepcopy
    if not is_deep and (method := named_method(s, x, "__copy__")) is not None:
        return s.call(method, [], {})
    if trees.is_record_class(cls) and creation_of(cls) is Creation.OBJECT and copying.has_hooks(cls, STATE):
        if not copying.has_hooks(cls, tuple({*HOOKS} - {*STATE, "__copy__"})):
            return call_prelude(s, prelude.objects.copied_by_state, x, Const(is_deep))
    made: dict[Value, Value] = {}
    result = copy_of(s, x, is_deep, made)
    if len(made) > 1:
        require_distinct(s, made)
    return result


def require_distinct(s: Specialiser, copied: dict[Value, Value]) -> None:
    """A deep copy keeps what is shared, but what exists before the call is loaded once for each name."""
    found: list[Any] = [leaf for leaf in s.externals.leaves if leaf.box in copied]
    found += [x for x in s.externals.objects if x in copied or x.opened in copied]
    by_source = {x.source: id(x.value) for x in found if not isinstance(x.value, (tuple, Assumed))}
    if len(by_source) > 1:
        are_distinct = len(set(by_source.values())) == len(by_source)
        count = Apply(len, Apply(set, Apply(map, Constant(id), Apply(list_of, *by_source))))
        s.guard.require(Same(Apply(operator.eq, count, len(by_source)), are_distinct))
        if not are_distinct:
            s.give_up("what is copied holds one object under two names")


def is_list_of_scalars(typ: Type) -> bool:
    return isinstance(typ, Seq) and not (typ.item and typ.item.array)


def copy_of(s: Specialiser, x: Value, is_deep: bool, made: dict[Value, Value]) -> Value:
    """`made` holds the copies so far."""
    cls: Any = class_of(s, x)
    x = opened(s, x)
    if isinstance(x, (Const, Closure)) or (isinstance(x, Var) and not isinstance(x.type, Other)):
        return x
    if x in made:
        return made[x]
    if isinstance(x, External) and trees.is_record_class(cls):
        state: Value = table({name: get_attribute(s, x, name) for name in attribute_names(s, x)})
    else:
        state = x.state if isinstance(x, Box) else x

    def contents(items: Pack) -> Pack:
        return Pack(items.cls, tuple(copy_of(s, x, True, made) for x in items.items)) if is_deep else items

    if cls is np.ndarray:
        made[x] = call_prelude(s, np.copy, x)
    elif isinstance(state, Var) and is_list_of_scalars(state.type):
        made[x] = listed(s, x)
    elif not isinstance(state, Pack) or is_split(state) or copying.has_hooks(cls, HOOKS):
        s.give_up("this is copied by code that is known only at run time")
    elif is_stand_in(x) and not is_deep:  # its items are one level further down
        s.give_up("a container of the standard library is copied")
    elif isinstance(x, Pack):
        made[x] = contents(state)
    else:
        made[x] = box = Box(state, cls)  # first, since it may hold itself
        box.state = contents(state)
    return made[x]
