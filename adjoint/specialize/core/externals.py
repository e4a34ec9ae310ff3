"""Loads what exists before the call (arguments, globals, cells, attributes) into the specialiser.

Only what the function reads is looked at. Each read is added to the guard, with a check of what was assumed of it.
"""

from __future__ import annotations

import enum
import functools
import logging
import operator
import types
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from adjoint.errors import NotStatic
from adjoint.frontend.callees import is_jitted
from adjoint.frontend.outlined_loops import OutlinedLoop
from adjoint.ir.guards import (
    Activity,
    Apply,
    Constant,
    Equal,
    Given,
    Guard,
    HasItemsOf,
    HasType,
    Holds,
    IsArray,
    Read,
    Same,
    Source,
    attribute,
    list_of,
)
from adjoint.ir.nodes import Atom, Const, Effect, Op, Stmt, Var, is_name
from adjoint.ir.polynomials import Symbol
from adjoint.ir.types import (
    Number,
    Other,
    Seq,
    Type,
    is_inexact,
    type_of_value,
    with_activity,
    with_sizes,
)
from adjoint.ops.effects import GENERATORS
from adjoint.ops.registry import rule_for
from adjoint.runtime.language import module_of
from adjoint.specialize.core.callees import CallPlan
from adjoint.specialize.core.values import (
    BEFORE_THE_CALL,
    Array,
    Box,
    External,
    Marker,
    Maybe,
    Value,
    is_pack,
)

BY_IDENTITY = (type, types.ModuleType, np.ufunc, type(np.sum), np.dtype, logging.Logger, enum.Enum)
BOUND = (types.BuiltinFunctionType, types.MethodType)


@dataclass(frozen=True)
class Assumed:
    """Stands for an argument of which no example is given."""

    type: Number


@dataclass
class Leaf:
    """A number, or a list of them, that comes from outside."""

    source: Source
    value: Any
    var: Var
    box: Box | None
    is_active: bool

    @property
    def contents(self) -> Var:
        """For an array, the variable for it after the writes so far."""
        return self.box.state if isinstance(self.box, Array) else self.var


@dataclass
class Externals:
    is_active: Callable[[object], bool] | None
    """At run time, for a call made by general code. At top level the request says what is active."""
    oversized: set[object] = field(default_factory=set)
    """The blocks that are too large to inline. For a call made by general code, some may be known already."""
    guard: Guard = field(default_factory=Guard)
    prologue: list[Stmt] = field(default_factory=list)
    """The guard's reads, as the first operations of the compiled function."""
    leaves: list[Leaf] = field(default_factory=list)
    roots: dict[int, External] = field(default_factory=dict)
    objects: list[External] = field(default_factory=list)
    has_listed_arrays: bool = False
    """Whether arrays are read whose memory the guard does not compare with that of the others."""
    listed: set[type] = field(default_factory=set)
    """Likewise, the classes of the containers that are read, and that it does not compare with the others."""
    numbered: dict[object, Callable[[External], Value]] = field(default_factory=dict)
    """For the classes whose objects are all in pools, what puts one there."""
    defers: bool = False
    """Whether changes to objects are returned, rather than made. It is so for an outlined loop."""
    is_standalone: bool = False
    """Whether the code is exported, or is one kernel, and so cannot call the user's compiled functions."""
    settings: object = None
    """Those of the compilation, for an adapter whose operation takes derivatives of its own."""
    may_tie: bool = False
    """Whether such an operation may note a tie."""
    has_jitted_loop: bool = False
    """Whether code under `numba.njit` is inlined in a loop, or with one of its own."""
    changed: list[Source] = field(default_factory=list)
    """The objects that are changed at once."""
    generators: list[Source] | None = None
    """For an outlined loop that must be undone if it stops halfway: its random generators."""
    call_plan: CallPlan = field(default_factory=CallPlan)

    computed: dict[Hashable, Value] = field(default_factory=dict)
    """The results of look-ups, by function and operands."""
    consulted: list[External] = field(default_factory=list)
    """The operands of those."""

    def reset(self) -> None:
        self.computed, self.consulted = {}, []
        for found in (self.prologue, self.leaves, self.roots, self.objects, self.listed, self.changed):
            found.clear()
        self.guard, self.generators = Guard(), None

    def measured(self, owner: External) -> Atom:
        """A container whose length is about to be read."""
        owner.is_measured = True
        self.guard.sizes[var := owner.var()] = Given(Apply(len, owner.source), len(owner.value))
        return var

    def on_entry(
        self, var: Var, function: Callable[..., object], *args: Atom, effect: Effect = Effect.PURE
    ) -> Var:
        """Computes `var` before the function has changed anything."""
        self.prologue.append(Op([var], function, list(args), {}, effect, None, True))
        return var

    def root(self, value: object) -> External:
        """An object that is known by identity, such as a module, whose parts may change."""
        if id(value) not in self.roots:
            self.roots[id(value)] = External(value, Constant(value), lambda: Const(value))
            self.objects.append(self.roots[id(value)])
        return self.roots[id(value)]

    def scope(self, module_globals: dict[str, Any]) -> External:
        if id(module_globals) not in self.roots:
            self.roots[id(module_globals)] = self.root(module_of(module_globals))
        return self.roots[id(module_globals)]

    def require_unpatched(self, owner: object, name: str, value: object) -> None:
        """A library's function is compiled in, but may have been patched by the next call."""
        root = self.root(owner)
        if isinstance(owner, types.ModuleType) and (name, "unpatched") not in root.parts:
            root.parts[name, "unpatched"] = Const(value)
            if is_name(name):
                self.guard.require(Same(attribute(root.source, name), value))

    def part(
        self,
        owner: External,
        key: Hashable,
        is_attribute: bool,
        hint: str | None = None,
        by_value: bool = False,
    ) -> Value:
        """An attribute or an item. `hint` is what to call it in the generated code."""
        if is_attribute and key in owner.slots:
            state = owner.slots[key].state
            if isinstance(state, Marker) or is_pack(state, Maybe):
                raise NotStatic(f"{key!r} is not assigned alike on every path")
            return state
        if (key, is_attribute) not in owner.parts:
            function: Callable[..., object] = getattr if is_attribute else operator.getitem
            try:
                value = function(owner.value, key)
            except (LookupError, AttributeError, ValueError, TypeError):
                raise NotStatic(f"{key!r} is missing") from None
            source = self.guard.read(owner.source, key, is_attribute)
            hint = hint or (key if isinstance(key, str) and is_name(key) and key[:2] != "__" else None)

            def fetch(typ: Type) -> Var:
                return self.on_entry(Var(typ, hint), function, owner.var(), Const(key), effect=Effect.VIEW)

            owner.parts[key, is_attribute] = self.load(value, source, fetch, by_value)
        return owner.parts[key, is_attribute]

    def load(
        self, value: object, source: Source, fetch: Callable[[Type], Atom], by_value: bool = False
    ) -> Value:
        """`fetch` gives the value's operand. `by_value` compiles a number's value into the code."""
        cls, require = type(value), self.guard.require
        if isinstance(value, Assumed):
            return self.leaf(value, value.type, source, fetch)
        if value is None or value is ... or cls is bool or self.is_known_by_identity(value):
            require(Equal(source, value) if cls in BOUND else Same(source, value))
            return Const(value)
        require(
            IsArray(source, value.dtype, value.ndim) if type(value) is np.ndarray else HasType(source, cls)
        )
        # `==` cannot check NaN, or the sign of a zero.
        is_nonzero_float = cls is float and value == value and value != 0.0
        if cls is str or (by_value and (cls is int or is_nonzero_float)):
            require(Equal(source, value))
            if self.is_active is not None and cls is not int:
                require(Holds(Activity(source), self.is_active(value)))
                if self.is_active(value):
                    raise NotStatic("a text or a default depends on a differentiated value")
            return Const(value)
        typ = type_of_value(value)
        if isinstance(typ, Number):
            return self.leaf(value, typ, source, fetch)
        if self.is_active is not None and issubclass(cls, (np.ndarray, np.void)):
            require(Holds(Activity(Apply(list_of, source)), is_active := self.is_active([value])))
            if is_active:
                raise NotStatic("a differentiated array has records, objects or a class of its own")
        self.defers |= cls is OutlinedLoop
        if self.defers and (same := next((x for x in self.objects if x.value is value), None)):
            require(Same(Apply(operator.is_, source, same.source), True))
            return same
        self.objects.append(x := External(value, source, functools.cache(lambda: fetch(Other(cls)))))
        return self.numbered[cls](x) if cls in self.numbered else x

    @staticmethod
    def is_known_by_identity(value: object) -> bool:
        if (
            issubclass(type(value), BY_IDENTITY)
            or is_jitted(value)
            or rule_for(value) is not None
            or value is np.random.seed
        ):
            return True
        owner = getattr(value, "__self__", None) if type(value) in BOUND else False
        return owner is None or isinstance(owner, (types.ModuleType, np.random.RandomState, np.ufunc))

    def leaf(self, value: object, typ: Type, source: Source, fetch: Callable[[Type], Atom]) -> Value:
        is_active = False
        if self.is_active is not None and is_inexact(typ):
            is_active = self.is_active(value)
            self.guard.require(Holds(Activity(source), is_active))
        var = fetch(with_sizes(with_activity(typ, is_active)))
        assert isinstance(var, Var)
        box = Box(var, list, frozen=True) if isinstance(typ, Seq) else None
        if isinstance(typ, Number) and typ.array is not False:
            box = Array(var, serial=BEFORE_THE_CALL)
        self.note_sizes(var, value, source)
        self.leaves.append(Leaf(source, value, var, box, is_active))
        return box or var

    def note_sizes(self, var: Var, value: object, source: Source) -> None:
        typ, sizes = var.type, self.guard.sizes
        if type(value) is list:
            sizes[var] = Given(Apply(len, source), len(value))
        elif type(value) is int and isinstance(typ, Number) and isinstance(typ.size, Symbol):
            sizes[typ.size] = Given(source, value)
        elif type(value) is np.ndarray and isinstance(typ, Number):
            for axis, dim in enumerate(typ.shape or ()):
                if isinstance(dim, Symbol):
                    sizes[dim] = Given(
                        Apply(operator.getitem, attribute(source, "shape"), axis), value.shape[axis]
                    )

    def as_numbers(self, owner: External) -> Box | None:
        """A list of scalars of one type, whose length is then left to run time."""
        items = owner.value
        if "numbers" not in owner.parts:
            cls = type(items[0]) if type(items) is list and items else type(None)
            typ = type_of_value(items[0]) if cls is not type(None) else None
            if not isinstance(typ, Number) or typ.array or any(type(item) is not cls for item in items):
                return None
            self.guard.require(HasItemsOf(owner.source, cls))

            def fetch(typ: Type) -> Var:
                var = owner.var()
                assert isinstance(var, Var)
                var.type = typ
                return var

            owner.parts["numbers"] = self.leaf(items, Seq(typ), owner.source, fetch)
        return box if isinstance(box := owner.parts["numbers"], Box) else None

    def changeable(self) -> list[Source]:
        """The random generators that a call draws from, and the objects that it changes."""
        compared = (step.value for step in self.guard.steps if isinstance(step, (Same, Equal)))
        found: list[tuple[Source, object]] = [
            (Read(Constant(x), "__self__", True), x.__self__) for x in compared if isinstance(x, BOUND)
        ]
        found += [(x.source, x.value) for x in self.objects]
        generators = [source for source, x in found if isinstance(x, GENERATORS)]
        return [*generators, Constant(np.random.random.__self__), *self.changed]  # type: ignore[attr-defined]
