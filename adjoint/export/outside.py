"""What a derivative reads besides its arguments, and where each such value lives.

The guard has an access path for every value that the specialiser has read. A value that is reached
from one of the user's modules becomes a parameter of the generated code, so the exported module can choose
between reading it and using a frozen copy.
"""

from __future__ import annotations

import inspect
import itertools
import operator
import sys
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from adjoint.export import helpers
from adjoint.export.linker import is_from_library, is_importable, is_library, lookup
from adjoint.frontend.callees import Derived, is_jitted
from adjoint.ir.guards import Argument, Check, Constant, Read, Source
from adjoint.ir.nodes import Atom, Const, Effect, Op, Pack, Var, definitions, is_name, operands_of, uses, walk
from adjoint.ir.types import SINGLES, Number, Seq
from adjoint.optimize.dead_code import remove_dead_code
from adjoint.runtime.modules import defining_module
from adjoint.specialize.core.externals import Externals
from adjoint.specialize.entry import Program

Step = tuple[Hashable, bool]
"""A key, and whether it is an attribute."""
NARROW_FLOATS = SINGLES | {np.float16}
CHANGES = (setattr, operator.setitem, list.append)
PARTS_OF_CODE = ("__defaults__", "__kwdefaults__", "__closure__", "__func__")


@dataclass(eq=False)
class Place:
    value: Any
    root: str | ModuleType | None
    """An argument, as the exported function spells it; a module; or None if no name leads there."""
    steps: tuple[Step, ...] = ()
    is_code: bool = False
    """It is a definition, or a fixed part of one. Those are frozen, and so need no check."""
    parts: dict[Step, Place] = field(default_factory=dict)

    @property
    def is_argument(self) -> bool:
        return isinstance(self.root, str)

    @property
    def is_users(self) -> bool:
        return self.root is None or (isinstance(self.root, ModuleType) and not is_library(self.root))

    def part(self, key: Hashable, is_attribute: bool) -> Place:
        if (key, is_attribute) not in self.parts:
            value = getattr(self.value, str(key)) if is_attribute else self.value[key]
            self.parts[key, is_attribute] = self._part(value, key, is_attribute)
        return self.parts[key, is_attribute]

    def _part(self, value: object, key: Hashable, is_attribute: bool) -> Place:
        if isinstance(self.value, Derived) and key == "function":
            return Place(value, self.root, (*self.steps, ("__wrapped__", True)), self.is_code)
        if helpers.is_ours(defining_module(type(self.value))) and not self.is_argument:
            return locate(value)  # the attributes of our objects may be renamed
        if isinstance(self.value, ModuleType) and self.is_users and is_from_library(value, str(key)):
            return Place(value, None, ((key, True),), is_code=True)
        is_fixed = value is None or type(value) in (bool, int, float, str) or _is_function(value)
        if self.is_argument:
            is_code = False
        elif isinstance(self.value, (ModuleType, type)):
            is_code = isinstance(value, ModuleType) or _is_ours(value) or getattr(value, "__name__", 0) == key
        elif self.steps and self.steps[-1][0] in ("__defaults__", "__kwdefaults__"):
            is_code = self.is_code and is_fixed
        elif self.steps and self.steps[-1][0] == "__closure__":
            is_code = self.is_code
        else:
            is_code = self.is_code and (
                key in PARTS_OF_CODE or (key in ("cell_contents", "__self__") and _is_function(value))
            )
        return Place(value, self.root, (*self.steps, (key, is_attribute)), is_code)

    def text(self, root: str, spell: Callable[[object], str] = repr) -> str:
        for key, is_attribute in self.steps:
            if not is_attribute:
                root = f"{root}[{spell(key)}]"
            else:
                root = f"{root}.{key}" if is_name(key) else f"{spell(getattr)}({root}, {key!r})"
        return root

    @property
    def variable(self) -> str:
        """The global that it is, or is a part of."""
        return Place(None, self.root, self.steps[:1]).label

    @property
    def label(self) -> str:
        """What to call it in a message."""
        root = getattr(self.root, "__name__", self.root) or ""
        return self.text(str(root), lambda key: "getattr" if key is getattr else repr(key)).lstrip(".")


def _is_ours(value: object) -> bool:
    return helpers.is_ours(defining_module(type(value)))


def _is_function(value: object) -> bool:
    return inspect.isroutine(value) or inspect.isclass(value) or is_jitted(value) or _is_ours(value)


def _is_narrow(atom: Atom) -> bool:
    if isinstance(atom, Pack):
        return any(map(_is_narrow, atom.items))
    typ = atom.type.item if isinstance(atom.type, Seq) else atom.type
    return isinstance(typ, Number) and not typ.scalars.isdisjoint(NARROW_FLOATS)


def reach(module: object, dotted: str) -> Place:
    place = locate(module)
    for name in dotted.split("."):
        place = place.part(name, True)
    return place


def locate(value: object) -> Place:
    """Where to find a module, class or function that the specialiser knew by identity."""
    if is_importable(value):
        return Place(value, value, is_code=is_library(value))
    module = sys.modules.get(getattr(value, "__module__", None))  # type: ignore[arg-type]
    name = getattr(value, "__qualname__", "")
    if is_importable(module) and not helpers.is_ours(module.__name__):
        for dotted in (
            name,
            *(f"{name}.{inner}" for inner in ("py_func", "fget", "__func__", "__wrapped__")),
        ):
            if lookup(module, dotted) is value:
                return Place(value, module, tuple((key, True) for key in dotted.split(".")), True)
    return Place(value, None, is_code=isinstance(value, (FunctionType, type)))


class Outside:
    """Pass `adapt` to the compiler. The guard is then here, as places and checks on them."""

    def __init__(self, function: Place, arguments: list[Place]) -> None:
        self.places: dict[Source, Place] = {Argument(k): x for k, x in enumerate([function, *arguments])}
        """Those of the arguments, and of the guard's reads."""
        self.checks: list[Check] = []
        self.parameters: list[tuple[Place, Var]] = []
        """What the generated code takes after the arguments."""
        self.written: list[Place] = []
        """The arrays, containers, objects and modules that it changes."""
        self.changeable: list[Place] = []
        """Those too that it changes at once, and the random generators that it draws from."""
        self.has_narrow_floats = False
        self._roots: dict[int, Place] = {}

    def root(self, value: object) -> Place:
        return self._roots.get(id(value)) or self._roots.setdefault(id(value), locate(value))

    def adapt(self, program: Program, externals: Externals) -> None:
        self.leaves = externals.leaves
        for step in externals.guard.steps:
            if isinstance(step, Read):
                self.places[step] = self.place_of(step)
            else:
                self.checks.append(step)
        self.written = [self.places[leaf.source] for leaf in program.written]
        self.changeable = [*map(self.place_of, externals.changeable())]
        self._lift(program, externals)
        body = program.function.body
        operands = [x for stmt in walk(body) for x in operands_of(stmt)]
        atoms = [*(leaf.var for leaf in self.leaves), *definitions(body), *operands, *body.outs]
        self.has_narrow_floats = any(map(_is_narrow, atoms))

    def place_of(self, source: Source) -> Place:
        if isinstance(source, Read):
            return self.place_of(source.owner).part(source.key, source.is_attribute)
        return self.root(source.value) if isinstance(source, Constant) else self.places[source]

    def _lift(self, program: Program, externals: Externals) -> None:
        function = program.function
        remove_dead_code(function.body)
        roots = (self.places[Argument(k)] for k in itertools.count(int(not program.takes_function)))
        found = dict(zip([var for var in function.params if var not in program.seeds], roots))

        def place_of(atom: Atom) -> Place | None:
            return self.root(atom.value) if isinstance(atom, Const) else found.get(atom)  # type: ignore[arg-type]

        lifted = set()
        for op in externals.prologue:
            assert isinstance(op, Op)
            if (
                op.results
                and op.fn in (getattr, operator.getitem)
                and (owner := place_of(op.args[0])) is not None
            ):
                found[op.results[0]] = owner.part(op.args[1].value, op.fn is getattr)  # type: ignore[union-attr]
                lifted |= {id(op)} if owner.is_users else set()
        function.body.stmts[:] = [stmt for stmt in function.body.stmts if id(stmt) not in lifted]
        changes = (op for op in walk(function.body) if isinstance(op, Op) and op.fn in CHANGES)
        self.written += filter(None, (place_of(op.args[0]) for op in changes if op.effect is Effect.OPAQUE))

        used = set(uses(function.body))
        self.parameters = [(place, var) for var, place in found.items() if place.is_users and var in used]
        end = len(function.params) - len(program.seeds)
        function.params[end:end] = [var for _, var in self.parameters]
        del function.params[: program.takes_function]
        program.takes_function = False
        for place, _ in self.parameters:
            place.is_code = place.is_code and place.root is None
