"""`copy.copy` and `copy.deepcopy` at compile time."""

from __future__ import annotations

import copy
import operator
from typing import Any

import numpy as np

from adjoint.frontend.data_model import Creation, creation_of
from adjoint.ir import guards
from adjoint.ir.guards import Apply, Constant, Holds, Same
from adjoint.ir.nodes import Const, Pack, Var
from adjoint.ir.types import Other, Seq, Type
from adjoint.runtime import copying, tables, trees
from adjoint.specialize import prelude
from adjoint.specialize.core.choices import decide
from adjoint.specialize.core.columns import is_split
from adjoint.specialize.core.externals import Assumed
from adjoint.specialize.core.known_values import LARGEST_COMPILED_IN
from adjoint.specialize.core.opening import opened
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.tables import as_originals
from adjoint.specialize.core.values import (
    Box,
    Callee,
    Choice,
    Closure,
    External,
    Nullable,
    Ref,
    Row,
    Value,
    is_pack,
    list_of,
    table,
)
from adjoint.specialize.data.attributes import attribute_names, get_attribute
from adjoint.specialize.data.containers import copy_member, fill, new_dict, new_list, new_object
from adjoint.specialize.data.iteration import listed
from adjoint.specialize.data.operands import call_prelude
from adjoint.specialize.data.queries import class_of, is_stand_in, members_of, named_method
from adjoint.specialize.interpreter.calls import handles

HOOKS = (*copying.HOOKS, "__deepcopy__")
STATE = ("__getstate__", "__setstate__")


@handles(copy.copy, copy.deepcopy)
def duplicate(s: Specialiser, f: Callee, x: Value) -> Value:
    if isinstance(x, Choice):
        return decide(s, x, lambda decided: duplicate(s, f, decided))
    cls, is_deep = class_of(s, x) or object, f is copy.deepcopy
    if not is_deep and (method := named_method(s, x, "__copy__")) is not None:
        return s.call(method, [], {})
    if trees.is_record_class(cls) and creation_of(cls) is Creation.OBJECT and copying.has_hooks(cls, STATE):
        if not copying.has_hooks(cls, tuple({*HOOKS} - {*STATE, "__copy__"})):
            return call_prelude(s, prelude.objects.copied_by_state, x, Const(is_deep))
    if isinstance(x, Ref) and not (is_deep or x.pool.is_outside or is_stand_in(x) or copying.has_hooks(cls)):
        return copy_member(s, x)
    made: dict[Value, Value] = {}
    if is_deep and isinstance(x, External) and s.plan.may_grow:
        copy_long_lists(s, x, made)
    result = copy_of(s, x, is_deep, made)
    if len(made) > 1:
        require_distinct(s, made)
    return result


def copy_long_lists(s: Specialiser, root: External, made: dict[Value, Value]) -> None:
    """Copies in a loop the long list of objects that the root is, or holds. Nothing in it may have two names."""
    if type(root.value) is list:
        parts: list[Value] = [root]
    else:
        found = trees.attributes(root.value) if tables.is_object_class(type(root.value)) else {}
        parts = [get_attribute(s, root, name) for name, value in found.items() if type(value) is list]
    for x in parts:
        if not (isinstance(x, External) and type(x.value) is list and len(x.value) > LARGEST_COMPILED_IN):
            continue
        if tables.is_object_class(type(x.value[0])) and tables.is_tree(root.value):
            if (originals := as_originals(s, x)) is not None:
                s.guard.require(Holds(Apply(tables.is_tree, root.source), True))
                made[x] = _copied_item(s, originals)


def _copied_item(s: Specialiser, x: Value) -> Value:
    """A deep copy of something that has been loaded as columns."""
    if is_pack(x, Nullable) or isinstance(x, Choice):
        return decide(s, x, lambda decided: _copied_item(s, decided))
    if (cls := class_of(s, x)) is np.ndarray:
        return call_prelude(s, np.copy, x)
    if cls is list:
        items = new_list(s, ()) if isinstance(x, Row) else list_of(())

        def add(item: Value) -> None:
            s.call(get_attribute(s, items, "append"), [_copied_item(s, item)], {})

        s.each(x, add)
        return items
    if isinstance(x, Pack):
        return Pack(x.cls, tuple(_copied_item(s, item) for item in x.items))
    if not isinstance(x, Box) or cls is None:
        return x
    members = {name: _copied_item(s, value) for name, value in members_of(s, x).items()}
    if cls is dict:
        return new_dict(s, [*map(Const, members)], [*members.values()])
    if copying.has_hooks(cls, HOOKS):
        s.give_up("this is copied by code that is known only at run time")
    return new_object(s, cls, lambda new: fill(s, new, members))


def require_distinct(s: Specialiser, copied: dict[Value, Value]) -> None:
    """A deep copy keeps what is shared, but what exists before the call is loaded once for each name."""
    found: list[Any] = [leaf for leaf in s.externals.leaves if leaf.box in copied]
    found += [x for x in s.externals.objects if x in copied or x.opened in copied]
    by_source = {x.source: id(x.value) for x in found if not isinstance(x.value, (tuple, Assumed))}
    if len(by_source) > 1:
        are_distinct = len(set(by_source.values())) == len(by_source)
        count = Apply(len, Apply(set, Apply(map, Constant(id), Apply(guards.list_of, *by_source))))
        s.guard.require(Same(Apply(operator.eq, count, len(by_source)), are_distinct))
        if not are_distinct:
            s.give_up("what is copied holds one object under two names")


def is_list_of_scalars(typ: Type) -> bool:
    return isinstance(typ, Seq) and not (typ.item and typ.item.array)


def copy_of(s: Specialiser, x: Value, is_deep: bool, made: dict[Value, Value]) -> Value:
    """`made` holds the copies so far."""
    if x in made:
        return made[x]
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
