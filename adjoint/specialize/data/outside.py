"""Changes to what exists before the call: attributes, globals, cells, dicts and lists.

Later reads see a change through a box, as with a local variable. The real object gets it at once, by an opaque
operation. An outlined loop instead returns its changes, so that they can be differentiated and it has no effects.
"""

from __future__ import annotations

import operator
import types
from collections import ChainMap
from collections.abc import Mapping, MappingView

from adjoint.analysis.aliasing import Aliasing
from adjoint.analysis.copies import copies_show
from adjoint.ir.guards import Apply, Constant, Same
from adjoint.ir.nodes import Const, Function, variables
from adjoint.runtime.tables import is_object_class
from adjoint.specialize.core.opening import OUTSIDE, adopted, opened_box
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import BEFORE_THE_CALL, UNBOUND, Box, Callee, External, Row, Value
from adjoint.specialize.data.results import leaving


def change_outside(s: Specialiser, function: Callee, owner: External, *args: Value) -> None:
    """Applies a change to the real object, unless an outlined loop is to return it."""
    s.changed[owner] = None
    if s.externals.defers:
        return
    atoms = [leaving(s, x) for x in args]
    is_active = any(var.type.maybe_active for var in variables(atoms))
    s.stores_active |= is_active
    if s.externals.is_active is not None and is_active:
        s.give_up("a differentiated value is stored outside the function")
    s.externals.changed.append(owner.source)
    s.do(function, owner.var(), *atoms)


def set_slot(s: Specialiser, owner: External, name: str, value: Value) -> None:
    externals = s.externals
    if name not in owner.slots:
        present = hasattr_safely(owner.value, name)
        s.guard.require(Same(Apply(hasattr_safely, owner.source, Constant(name)), present))
        state = externals.part(owner, name, True) if present else UNBOUND
        owner.slots[name] = Box(state, name=None if name == "cell_contents" else name, serial=BEFORE_THE_CALL)
    if value is not (slot := owner.slots[name]).state:
        change_outside(s, setattr, owner, Const(name), value)
        s.put(slot, value)


def mutable_box(s: Specialiser, x: Value) -> Box:
    """The box for a list or a dict that is about to change."""
    if isinstance(x, Box):
        return x
    if isinstance(x, Row):
        s.wish(*s.pooled_lists())
    if not (isinstance(x, External) and type(x.value) in (list, dict) and s.externals.defers):
        s.give_up(OUTSIDE)
    return adopted(s, x, opened_box(s, x))


def check_changes(s: Specialiser, function: Function) -> None:
    check_names(s)
    if s.externals.has_listed_arrays:
        written = Aliasing(function, set(), set()).written
        if any(leaf.var in written for leaf in s.externals.leaves):
            s.give_up("an array is written to, and may also be in a list from outside")
    if s.escaped and not Aliasing(function, set(), set()).clobbered.isdisjoint(s.escaped):
        s.give_up("an array is stored outside the function, and then written to")
    if s.escaped and copies_show(function, s.copies, {leaf.var for leaf in s.externals.leaves}):
        s.give_up("an array that is stored outside the function may have another name there")


def check_names(s: Specialiser) -> None:
    """A change is seen only through the name that made it, so its object must have no other."""
    for owner in s.changed:
        if any(x is owner or may_show(x.value, owner.value) for x in s.externals.consulted):
            s.give_up("a container is changed, and something is looked up in it or through it")
        if type(owner.value) in s.externals.listed:
            s.give_up(f"a {type(owner.value).__name__} is changed, and may also be in a list from outside")
        if not owner.parts.keys().isdisjoint(("keyed", "entries")):
            s.give_up("a long dict from outside is changed, and read as a whole")
        for other in s.externals.objects:
            if other is owner or not (other.is_read or other in s.changed):
                continue
            if isinstance(other.value, type) and owner.value in other.value.__mro__:
                s.give_up("a class is changed, and one that inherits from it is read")
            for table, holder in ((owner, other), (other, owner)):
                if type(table.value) is dict and is_object_class(type(holder.value)):
                    is_same = is_dict_of(table.value, holder.value)
                    s.guard.require(Same(Apply(is_dict_of, table.source, holder.source), is_same))
                    if is_same:
                        s.give_up("an object that is changed is also reached through its `__dict__`")
            if type(other.value) is type(owner.value):
                is_same = other.value is owner.value
                s.guard.require(Same(Apply(operator.is_, other.source, owner.source), is_same))
                if is_same:
                    s.give_up("an object that is changed has two names")


def is_dict_of(table: object, x: object) -> bool:
    return bool(type(x).__dictoffset__) and object.__getattribute__(x, "__dict__") is table


def may_show(container: object, changed: object) -> bool:
    """Whether a view, or a mapping made of others, could show a change to that object."""
    if isinstance(container, ChainMap) and any(is_dict_of(table, changed) for table in container.maps):
        return True
    return (
        isinstance(container, (Mapping, MappingView))
        and not isinstance(container, dict)
        and (isinstance(changed, (dict, types.ModuleType, type)) or type(container) is types.MappingProxyType)
    )


def hasattr_safely(x: object, name: str) -> bool:
    """An empty cell raises ValueError."""
    try:
        return hasattr(x, name)
    except ValueError:
        return False
