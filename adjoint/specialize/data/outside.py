"""Changes to what exists before the call: attributes, globals, cells, dicts and lists.

Later reads see a change through a box, as with a local variable. The real object gets it at once, by an opaque
operation. A loop nest instead returns its changes, so that they can be differentiated and its loops stay plain.
"""

from __future__ import annotations

import operator
import types
from typing import Any

from adjoint.analysis.aliasing import Aliasing, has_memory
from adjoint.analysis.copies import copies_show
from adjoint.frontend import records
from adjoint.frontend.callees import ABSENT, class_attribute, python_method
from adjoint.ir.nodes import Atom, Const, Effect, Function, Pack, Var, variables
from adjoint.runtime import arrays, trees
from adjoint.specialize.core.columns import is_split
from adjoint.specialize.core.externals import Externals
from adjoint.specialize.core.values import (
    BEFORE_THE_CALL,
    CONFLICT,
    UNBOUND,
    Array,
    Box,
    External,
    Maybe,
    Value,
    View,
    is_pack,
    lift,
)
from adjoint.specialize.data.lists import NO_ITEMS, Lists
from adjoint.specialize.data.operands import LONGEST_UNROLLED, STABLE_LIBRARIES

OUTSIDE = "a container that came from outside is changed"


class Outside(Lists):
    def __init__(self, externals: Externals | None) -> None:
        super().__init__(externals)
        self.changed: dict[External, None] = {}
        self.prints = False
        self.escaped: dict[Var, Var] = {}
        """The arrays that have been stored outside, and so must not change; and what was stored for each."""
        self.copies: set[Var] = set()

    def hold(self, x: Value, ancestors: tuple[Box, ...] = ()) -> Value:
        is_tuple = isinstance(x, External) and (
            type(x.value) is tuple or records.is_named_tuple(type(x.value))
        )
        return super().hold(self.opened(x) if is_tuple and len(x.value) <= LONGEST_UNROLLED else x, ancestors)

    def leaving(self, x: Value) -> Atom:
        """A value that something outside is given at once."""
        if isinstance(x, Array) and not x.is_outside:
            self.escaped[x.state] = self.stored(x) or self.fit_to_store(x.state)
            return self.escaped[x.state]
        if isinstance(x, Box) and x.cls in (list, dict) and isinstance(x.state, Pack) and not x.frozen:
            if x.serial < self.pass_began:
                self.give_up(OUTSIDE)
            self.absorb(x)
            x = x.state
        if isinstance(x, Pack) and self.class_of(x):
            return Pack(x.cls, tuple(map(self.leaving, x.items)))
        if isinstance(x, (Var, Const, Array, External)):
            return self.materialise(x, set())
        self.give_up(f"{'a view' if isinstance(x, View) else 'an object'} is stored outside the function")

    def fit_to_store(self, array: Var) -> Var:
        """A copy, since the function's own memory may be reused. A view of an outside array must stay one."""
        base = self.viewed(array)
        if any(leaf.box is not None and leaf.box.state is base for leaf in self.externals.leaves):
            return array
        self.copies.add(copy := self.emit(arrays.snapshot, [array], array.type, generated=True))
        return copy

    def viewed(self, array: Var) -> Var:
        """The array of which this may be a view; or else itself."""
        op = self.defs.get(array)
        if op is None or op.effect is not Effect.VIEW or len(op.results) > 1 or not op.args:
            return array
        return self.viewed(op.args[0]) if isinstance(op.args[0], Var) and has_memory(op.args[0]) else array

    def stored(self, x: Value) -> Var | None:
        """The copy of an array that this block has stored already. Its other names outside get the same."""
        copy = self.escaped.get(x.state) if isinstance(x, Array) else None
        return copy if copy is not None and self.defs.get(copy) in self.stmts else None

    def materialise(self, x: Value, seen: set[Box]) -> Atom:
        return self.stored(x) or super().materialise(x, seen)

    def change_outside(self, function: Any, owner: External, *args: Value) -> None:
        """Applies a change to the real object, unless a loop nest is to return it."""
        self.changed[owner] = None
        if self.externals.defers:
            return
        atoms = [*map(self.leaving, args)]
        if self.externals.is_active is not None and any(var.type.maybe_active for var in variables(atoms)):
            self.give_up("a differentiated value is stored outside the function")
        self.externals.changed.append(owner.name)
        self.do(function, owner.var(), *atoms)

    # Attributes

    def set_attribute(self, x: Value, name: str, value: Value, plainly: bool = False) -> None:
        if isinstance(x, Const) and isinstance(x.value, (type, types.ModuleType)):
            home = x.value.__module__ if isinstance(x.value, type) else x.value.__name__
            old = vars(x.value).get(name, ABSENT)
            is_plain = type(x.value) in (type, types.ModuleType) and old is not ABSENT
            if not is_plain or home.partition(".")[0] in STABLE_LIBRARIES or hasattr(type(old), "__get__"):
                self.give_up("a class or a library is changed")
            return self.set_slot(self.externals.root(x.value), name, value)
        if not isinstance(x, External):
            return super().set_attribute(x, name, value, plainly)
        cls = type(x.value)
        found, custom = class_attribute(cls, name), python_method(cls, "__setattr__")
        if isinstance(found, property) and found.fset is not None and custom is None:
            self.call(Const(self.class_member(cls, name).value.fset), [x, value], {})
            return None
        is_slot = isinstance(found, types.MemberDescriptorType)
        if not trees.is_record_class(cls) or custom or (hasattr(type(found), "__get__") and not is_slot):
            self.give_up("an object that came from outside is changed by code of its own")
        if not is_slot and not hasattr(x.value, "__dict__"):
            self.give_up(f"the attribute {name!r} is missing")
        return self.set_slot(x, name, value)

    def own_attribute(self, x: Value, name: str, found: Any) -> Value | None:
        state = x.slots[name].state if isinstance(x, External) and name in x.slots else None
        if not is_pack(state, Maybe):
            return super().own_attribute(x, name, found)
        message = Const(f"{type(x.value).__name__!r} object has no attribute {name!r}")
        self.branch(state.items[0], lambda: None, lambda: self.fail(AttributeError, message))
        return self.give_up(f"a variable {CONFLICT.name}") if state.items[1] is CONFLICT else state.items[1]

    def set_slot(self, owner: External, name: str, value: Value) -> None:
        externals = self.externals
        if name not in owner.slots:
            present = hasattr_safely(owner.value, name)
            externals.require(
                f"{externals.constant(hasattr_safely)}({owner.name}, {externals.constant(name)}) is {present}"
            )
            state = externals.part(owner, name, True) if present else UNBOUND
            owner.slots[name] = Box(
                state, name=None if name == "cell_contents" else name, serial=BEFORE_THE_CALL
            )
        if value is not (slot := owner.slots[name]).state:
            self.change_outside(setattr, owner, Const(name), value)
            self.put(slot, value)

    # Lists and dicts

    def mutable(self, x: Value) -> Box:
        """The box for a list or a dict that is about to change."""
        if isinstance(x, Box):
            return x
        if not (isinstance(x, External) and type(x.value) in (list, dict) and self.externals.defers):
            self.give_up(OUTSIDE)
        return self.adopted(x, self.opened(x))

    def adopted(self, x: External, box: Box) -> Box:
        """Lets a loop nest change the box of a container from outside."""
        if box.frozen and is_split(box.state):
            self.give_up(OUTSIDE)
        if box.frozen:
            box.frozen, box.serial = False, BEFORE_THE_CALL
            if isinstance(box.state, Var):  # the list itself stays as it is until the nest has ended
                box.state = self.externals.on_entry(Var(box.state.type, box.state.name), list, box.state)
        self.changed[x] = None
        return box

    def opened(self, x: Value) -> Value:
        found = super().opened(x)
        if isinstance(x, External) and x.added is not None:
            if not self.externals.defers:
                self.give_up("a list that came from outside is read, and appended to")
            if x.added.state is not NO_ITEMS:
                self.each(x.added, lambda item: self.append(self.adopted(x, found), item))
                self.put(x.added, NO_ITEMS)
        return found

    def length_of(self, x: Value) -> Value:
        return super().length_of(self.opened(x) if isinstance(x, External) and x.added is not None else x)

    def append(self, box: Value, item: Value) -> None:
        """A list that is only appended to may hold anything, and have any length."""
        if not isinstance(box, External) or box.opened is not None or box.is_measured:
            return super().append(self.mutable(box), item)
        box.added = box.added or Box(NO_ITEMS, list, serial=BEFORE_THE_CALL)
        self.change_outside(list.append, box, item)
        return super().append(box.added, item) if self.externals.defers else None

    def set_item(self, x: Value, index: Value, value: Value) -> None:
        if not (isinstance(x, External) and type(x.value) in (list, dict)):
            return super().set_item(x, index, value)
        if self.externals.defers:
            return super().set_item(self.mutable(x), index, value)
        box = self.opened(x)
        if box.cls is list:
            self.give_up(OUTSIDE)
        self.change_outside(operator.setitem, x, lift(self.key(index)), value)
        box.frozen, box.serial = False, BEFORE_THE_CALL
        try:
            return super().set_item(box, index, value)
        finally:
            box.frozen = True

    def check_changes(self, function: Function) -> None:
        self.check_names()
        if self.externals.has_listed_arrays:
            written = Aliasing(function, set(), set()).written
            if any(leaf.var in written for leaf in self.externals.leaves):
                self.give_up("an array is written to, and may also be in a list from outside")
        if self.escaped and not Aliasing(function, set(), set()).clobbered.isdisjoint(self.escaped):
            self.give_up("an array is stored outside the function, and then written to")
        if self.escaped and copies_show(function, self.copies, {leaf.var for leaf in self.externals.leaves}):
            self.give_up("an array that is stored outside the function may have another name there")

    def check_names(self) -> None:
        """A change is seen only through the name that made it, so its object must have no other."""
        for owner in self.changed:
            if type(owner.value) is list and self.externals.has_listed_rows:
                self.give_up("a list is changed, and may also be in a list from outside")
            for other in self.externals.objects:
                if other is owner or not (other.is_read or other in self.changed):
                    continue
                if isinstance(other.value, type) and owner.value in other.value.__mro__:
                    self.give_up("a class is changed, and one that inherits from it is read")
                if type(other.value) is type(owner.value):
                    is_same = other.value is owner.value
                    self.externals.require(f"({other.name} is {owner.name}) is {is_same}")
                    if is_same:
                        self.give_up("an object that is changed has two names")


def hasattr_safely(x: Any, name: str) -> bool:
    """An empty cell raises ValueError."""
    try:
        return hasattr(x, name)
    except ValueError:
        return False
