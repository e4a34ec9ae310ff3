"""Reads what exists before the call (arguments, globals, cells, attributes), and guards each assumption.

Only what the function reads is looked at. The guard is a generated function that repeats those reads and
checks their types; it returns None if the compiled version does not fit.
"""

from __future__ import annotations

import enum
import functools
import logging
import operator
import random
import types
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from adjoint.errors import NotStatic
from adjoint.frontend.callees import is_jitted
from adjoint.frontend.outlined_loops import OutlinedLoop
from adjoint.ir.guards import Given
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
from adjoint.ops.registry import rule_for
from adjoint.runtime.language import module_of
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
GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
BOUND = (types.BuiltinFunctionType, types.MethodType)


@dataclass(frozen=True)
class Assumed:
    """Stands for an argument of which no example is given."""

    type: Type


@dataclass
class Leaf:
    """A number, or a list of them, that comes from outside."""

    name: str
    value: Any
    var: Var
    box: Box | None
    is_active: bool


@dataclass
class Externals:
    is_active: Callable[[Any], bool] | None
    """At run time, for a call made by general code. At top level the request says what is active."""
    lines: list[str] = field(default_factory=list)
    """The guard's statements."""
    constants: dict[str, Any] = field(default_factory=dict)
    prologue: list[Stmt] = field(default_factory=list)
    """The same reads, as the first operations of the compiled function."""
    leaves: list[Leaf] = field(default_factory=list)
    roots: dict[int, External] = field(default_factory=dict)
    sizes: dict[Symbol | Atom, Given] = field(default_factory=dict)
    """The lengths and integers that the guard can read, by their symbols or by the variable of a list."""
    objects: list[External] = field(default_factory=list)
    has_listed_arrays: bool = False
    """Whether arrays are read whose memory the guard does not compare with that of the others."""
    has_listed_rows: bool = False
    """Likewise, whether lists are read that it does not compare with the others."""
    defers: bool = False
    """Whether changes to objects are returned, rather than made. It is so for a loop nest."""
    is_standalone: bool = False
    """Whether the code is exported, or is one kernel, and so cannot call the user's compiled functions."""
    changed: list[str] = field(default_factory=list)
    """The guard's names for the objects that are changed at once."""
    generators: list[str] | None = None
    """For a nest that must be undone if it stops halfway: the guard's names for its random generators."""

    def reset(self) -> None:
        for found in (
            self.lines,
            self.constants,
            self.prologue,
            self.leaves,
            self.roots,
            self.sizes,
            self.objects,
            self.changed,
        ):
            found.clear()
        self.generators = None

    def measured(self, owner: External) -> Var:
        """A container whose length is about to be read."""
        owner.is_measured = True
        self.sizes[var := owner.var()] = Given(f"len({owner.name})", len(owner.value))
        return var

    def constant(self, value: Any) -> str:
        """A name by which the guard can refer to a value."""
        self.constants[name := f"c{len(self.constants)}"] = value
        return name

    def require(self, condition: str) -> None:
        self.lines.append(f"if not ({condition}): return None")

    def require_same(self, x: External) -> None:
        self.require(f"{x.name} is {self.constant(x.value)}")

    def on_entry(self, var: Var, function: Any, *args: Atom, effect: Effect = Effect.PURE) -> Var:
        """Computes `var` before the function has changed anything."""
        self.prologue.append(Op([var], function, list(args), {}, effect, None, True))
        return var

    def root(self, value: Any) -> External:
        """An object that is known by identity, such as a module, whose parts may change."""
        if id(value) not in self.roots:
            self.roots[id(value)] = External(value, self.constant(value), lambda: Const(value))
            self.objects.append(self.roots[id(value)])
        return self.roots[id(value)]

    def scope(self, module_globals: dict[str, Any]) -> External:
        if id(module_globals) not in self.roots:
            self.roots[id(module_globals)] = self.root(module_of(module_globals))
        return self.roots[id(module_globals)]

    def pin(self, owner: Any, name: str, value: Any) -> None:
        """A library's function is compiled in, but may have been patched by the next call."""
        root = self.root(owner)
        if isinstance(owner, types.ModuleType) and (name, "pinned") not in root.parts:
            root.parts[name, "pinned"] = value
            self.require(f"{root.name}.{name} is {self.constant(value)}" if is_name(name) else "True")

    def part(
        self, owner: External, key: Any, is_attribute: bool, hint: str | None = None, pin: bool = False
    ) -> Value:
        """An attribute or an item. `hint` is what to call it in the generated code."""
        if is_attribute and key in owner.slots:
            state = owner.slots[key].state
            if isinstance(state, Marker) or is_pack(state, Maybe):
                raise NotStatic(f"{key!r} is not assigned alike on every path")
            return state
        if (key, is_attribute) not in owner.parts:
            function = getattr if is_attribute else operator.getitem
            try:
                value = function(owner.value, key)
            except (LookupError, AttributeError, ValueError, TypeError):
                raise NotStatic(f"{key!r} is missing") from None
            spelt = self.constant(key)
            read = f"getattr({owner.name}, {spelt})" if is_attribute else f"{owner.name}[{spelt}]"
            if is_attribute and is_name(key):
                read = f"{owner.name}.{key}"
            self.lines.append(f"{(name := f'v{len(self.lines)}')} = {read}")
            hint = hint or (key if is_name(key) and key[:2] != "__" else None)

            def fetch(typ: Type) -> Var:
                return self.on_entry(Var(typ, hint), function, owner.var(), Const(key), effect=Effect.VIEW)

            owner.parts[key, is_attribute] = self.load(value, name, fetch, pin)
        return owner.parts[key, is_attribute]

    def load(self, value: Any, name: str, fetch: Callable[[Type], Atom], pin: bool = False) -> Value:
        """What the guard calls `name`. `fetch` gives its operand. `pin` compiles a number's value into the code."""
        cls = type(value)
        if isinstance(value, Assumed):
            return self.leaf(value, value.type, name, fetch)
        if value is None or value is ... or cls is bool or self.is_known_by_identity(value):
            self.require(f"{name} {'==' if cls in BOUND else 'is'} {self.constant(value)}")
            return Const(value)
        self.require(f"type({name}) is {self.constant(cls)}")
        is_nonzero_float = (
            cls is float and value == value and value != 0.0
        )  # `==` cannot check NaN or a zero's sign
        if cls is str or (pin and (cls is int or is_nonzero_float)):
            self.require(f"{name} == {self.constant(value)}")
            if self.is_active is not None and cls is not int:
                self.require(f"{'' if self.is_active(value) else 'not '}active({name})")
                if self.is_active(value):
                    raise NotStatic("a text or a default depends on a differentiated value")
            return Const(value)
        typ = type_of_value(value)
        if cls is np.ndarray:
            self.require(f"{name}.dtype == {self.constant(value.dtype)} and {name}.ndim == {value.ndim}")
        if isinstance(typ, Number):
            return self.leaf(value, typ, name, fetch)
        self.defers |= cls is OutlinedLoop
        if self.defers and (same := next((x for x in self.objects if x.value is value), None)):
            self.require(f"{name} is {same.name}")
            return same
        self.objects.append(External(value, name, functools.cache(lambda: fetch(Other(cls)))))
        return self.objects[-1]

    @staticmethod
    def is_known_by_identity(value: Any) -> bool:
        if (
            issubclass(type(value), BY_IDENTITY)
            or is_jitted(value)
            or rule_for(value) is not None
            or value is np.random.seed
        ):
            return True
        owner = getattr(value, "__self__", None) if type(value) in BOUND else False
        return owner is None or isinstance(owner, (types.ModuleType, np.random.RandomState, np.ufunc))

    def leaf(self, value: Any, typ: Type, name: str, fetch: Callable[[Type], Atom]) -> Value:
        is_active = False
        if self.is_active is not None and is_inexact(typ):
            is_active = self.is_active(value)
            self.require(f"{'' if is_active else 'not '}active({name})")
        var = fetch(with_sizes(with_activity(typ, is_active)))
        assert isinstance(var, Var)
        box = Box(var, list, frozen=True) if isinstance(typ, Seq) else None
        if isinstance(typ, Number) and typ.array is not False:
            box = Array(var, serial=BEFORE_THE_CALL)
        self.note_sizes(var, value, name)
        self.leaves.append(Leaf(name, value, var, box, is_active))
        return box or var

    def note_sizes(self, var: Var, value: Any, name: str) -> None:
        typ = var.type
        if type(value) is list:
            self.sizes[var] = Given(f"len({name})", len(value))
        elif type(value) is int and isinstance(typ, Number) and isinstance(typ.size, Symbol):
            self.sizes[typ.size] = Given(name, value)
        elif type(value) is np.ndarray and isinstance(typ, Number):
            for axis, dim in enumerate(typ.shape or ()):
                if isinstance(dim, Symbol):
                    self.sizes[dim] = Given(f"{name}.shape[{axis}]", value.shape[axis])

    def as_numbers(self, owner: External) -> Box | None:
        """A list of scalars of one type, whose length is then left to run time."""
        items = owner.value
        if "numbers" not in owner.parts:
            cls = type(items[0]) if type(items) is list and items else type(None)
            typ = type_of_value(items[0]) if cls is not type(None) else None
            if not isinstance(typ, Number) or typ.array or any(type(item) is not cls for item in items):
                return None
            self.require(f"set(map(type, {owner.name})) == {self.constant({cls})}")

            def fetch(typ: Type) -> Var:
                var = owner.var()
                var.type = typ
                return var

            owner.parts["numbers"] = self.leaf(items, Seq(typ), owner.name, fetch)
        return owner.parts["numbers"]

    def changeable(self) -> list[str]:
        """The guard's names for the objects that a call changes, and for the generators that it draws from."""
        found = {f"{name}.__self__": x.__self__ for name, x in self.constants.items() if type(x) in BOUND}
        found |= {x.name: x.value for x in self.objects}
        found[self.constant(np.random.mtrand._rand)] = np.random.mtrand._rand
        return [*(name for name, x in found.items() if isinstance(x, GENERATORS)), *self.changed]

    def guard(self, parameters: list[str], result: str) -> Callable[..., Any]:
        lines = ["try:", *(f"    {line}" for line in [*self.lines, f"return {result}"])]
        lines += ["except (LookupError, AttributeError, ValueError):", "    return None"]
        scope = dict(self.constants)
        exec(f"def guard({', '.join(parameters)}):\n" + "".join(f"    {line}\n" for line in lines), scope)
        return scope["guard"]
