"""Asks what a value is, looks inside it, and turns it into an operand."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from adjoint.frontend import records
from adjoint.frontend.callees import class_attribute, python_method
from adjoint.ir import ops
from adjoint.ir.nodes import Atom, Const, Effect, Pack, Var, is_static, pack, static_value
from adjoint.ir.types import Number, Other, Shape
from adjoint.runtime import language, trees
from adjoint.runtime.modules import defining_module
from adjoint.specialize import prelude
from adjoint.specialize.core.columns import is_split
from adjoint.specialize.core.emptiness import Emptiness
from adjoint.specialize.core.externals import Externals
from adjoint.specialize.core.tables import as_columns
from adjoint.specialize.core.values import (
    Array,
    Box,
    External,
    Nullable,
    Partial,
    Unreachable,
    Value,
    View,
    entries,
    is_pack,
    lift,
    table,
)

LONGEST_UNROLLED = 64
"""The most items of a container that are given a variable each."""
STABLE_LIBRARIES = trees.OPAQUE_LIBRARIES
"""Those whose classes are trusted not to change between calls."""


class Operands(Emptiness):
    def __init__(self, externals: Externals | None) -> None:
        super().__init__(externals)
        self.unrollable = 0
        """How many of the open loops will be tried again, unrolled, if this attempt fails."""
        self.in_rule = False
        """Whether the statement at hand is one of ours rather than the user's."""

    def call(self, function: Value, args: list[Value], kwargs: dict[str, Value]) -> Value:
        raise NotImplementedError

    def defined(self, definition: Any, *args: Value, **kwargs: Value) -> Value:
        """Inlines a function of the prelude."""
        return self.call(Const(definition), list(args), kwargs)

    def class_of(self, x: Value) -> type | None:
        """None unless it is the same on every path."""
        if is_pack(x, Nullable):
            self.give_up("this may be None")
        if isinstance(x, (Array, View)):
            return np.ndarray if self.contents(x).type.array else None  # type: ignore[union-attr]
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

    def number_type(self, x: Value) -> Number | None:
        x = self.contents(x) if isinstance(x, (Array, View)) else x
        return x.type if isinstance(x, (Var, Const)) and isinstance(x.type, Number) else None

    def opened(self, x: Value) -> Value:
        """A sequence from outside, or a shape, as a `Pack` or a list box. Anything else, as it is."""
        if isinstance(x, Var) and isinstance(x.type, Shape) and x.type.dims is not None:
            return pack(*(self.length(x, k) for k in range(len(x.type.dims))))
        if isinstance(x, Box) and x.is_absorbed:
            self.note_rows("shared")
        if not isinstance(x, External):
            return x
        cls = type(x.value)
        if cls in (range, slice):
            return Pack(
                cls,
                tuple(self.externals.part(x, n, True, pin=n == "step") for n in ("start", "stop", "step")),
            )
        if not (cls in (list, tuple, dict) or records.is_named_tuple(cls)):
            return x
        if x.opened is None:
            x.opened = self.externals.as_numbers(x) or self._open(x, cls)
        return x.opened

    def _open(self, x: External, cls: type) -> Value:
        externals = self.externals
        if len(x.value) > LONGEST_UNROLLED and not x.is_differentiated:
            return as_columns(externals, x) or self.give_up(
                f"a long {cls.__name__} from outside holds more than plain numbers"
            )
        if cls is dict:
            if not all(type(key) in (str, int, tuple) for key in x.value):
                self.give_up("a dict has keys other than strings and integers")
            externals.require(f"list({x.name}) == {externals.constant(list(x.value))}")
            return Box(table({key: externals.part(x, key, False) for key in x.value}), dict, frozen=True)
        externals.require(f"len({x.name}) == {len(x.value)}")
        hints = getattr(cls, "_fields", None) or [None] * len(x.value)
        items = Pack(cls, tuple(externals.part(x, k, False, hint) for k, hint in enumerate(hints)))
        return Box(items, list, frozen=True) if cls is list else items

    def items(self, x: Value) -> tuple[Value, ...] | None:
        """The items of a tuple or list whose length is known."""
        x = self.opened(x)
        x = x.state if isinstance(x, Box) and x.cls is list else x
        return x.items if isinstance(x, Pack) and issubclass(x.cls, (tuple, list)) else None

    def mapping(self, x: Value) -> dict[Any, Value] | None:
        x = self.opened(x)
        return entries(self.state_of(x)) if isinstance(x, Box) and x.cls is dict else None

    def state_of(self, box: Box) -> Any:
        if is_split(box.state):
            self.give_up("a list of unknown length holds something other than numbers")
        if not isinstance(self.opened(box).state, (Pack, Var)):
            self.give_up("a container holds different things on different paths")
        return box.state

    def atom(self, x: Value) -> Atom:
        """A number, or numbers in tuples and lists, as an operand."""
        if isinstance(x, (Var, Const)):
            return x
        if isinstance(x, (Array, View)):
            return self.contents(x)
        x = self.opened(x)
        if isinstance(x, Box) and (method := self.named_method(x, "as_operand")) and is_stand_in(x):
            return self.atom(self.call(method, [], {}))
        if isinstance(x, Box) and x.cls in (list, dict):
            x = self.state_of(x)
        if isinstance(x, Pack) and self.class_of(x):
            return Pack(x.cls, tuple(map(self.atom, x.items)))
        if isinstance(x, Var):
            return x
        self.give_up("an object goes where numbers are needed")

    def are_fixed(self, values: list[Value]) -> bool:
        """Whether these are plain data that depend on nothing that is differentiated."""
        found: list[Atom] = []
        return self.attempt(lambda: found.extend(map(self.atom, values))) and not any(
            a.type.maybe_active for a in found
        )

    def key(self, x: Value) -> Any:
        """A value that must be known while compiling."""
        x = self.opened(x)
        if isinstance(x, Var) and abs(self.example_of(x, {}) or 0) <= LONGEST_UNROLLED:
            x = self.pinned(x) or x
        if not is_static(x):
            self.give_up("a key is known only at run time")
        return static_value(x)

    def as_seq(self, x: Value) -> Var:
        atom = self.atom(x)
        return self.new_list(list(atom.items)) if isinstance(atom, Pack) else atom  # type: ignore[return-value]

    def named_method(self, x: Value, name: str) -> Value | None:
        """A method of the user's own class."""
        cls = self.class_of(x)
        if cls is None or python_method(cls, name) is None:
            return None
        return Partial(self.class_member(cls, name), [x], {})

    def class_member(self, cls: type, name: str, after: type | None = None) -> Value:
        """What a class holds under this name. The guard checks that it has not been replaced."""
        found = class_attribute(cls, name, after)
        if self._externals is not None and defining_module(cls).partition(".")[0] not in STABLE_LIBRARIES:
            constant = self.externals.constant
            lookup = f"{constant(class_attribute)}({constant(cls)}, {constant(name)}, {constant(after)})"
            self.externals.require(f"{lookup} is {constant(found)}")
        return Const(records.with_source(found, cls))

    def numeric(self, x: Value) -> Atom:
        """Lists and tuples become arrays, as NumPy would make them."""
        atom = self.atom(x)
        is_ready = isinstance(atom.type, Number) or isinstance(atom, Const)
        return atom if is_ready else self.apply(np.array, atom)

    def fail(self, cls: type[Exception], message: Atom) -> NoReturn:
        """The path ends in an exception of Python's own."""
        error = self.emit(cls, [message], Other(cls), Effect.OPAQUE)
        self.do(ops.raise_, error)
        raise Unreachable

    def fold(self, function: Any, args: list[Value], kwargs: dict[str, Value]) -> Value:
        """Calls a function on constants, now."""
        try:
            with np.errstate(all="raise"):
                return lift(
                    function(*map(static_value, args), **{k: static_value(v) for k, v in kwargs.items()})
                )
        except Exception:
            self.give_up("an operation on constants fails")

    def materialise(self, x: Value, seen: set[Box]) -> Atom:
        """A value that leaves the compiled code, as a real object."""
        if isinstance(x, External):
            return x.var()
        if is_stand_in(x):
            self.give_up("a container of the standard library is returned")
        if isinstance(x, Pack) and self.class_of(x):
            return Pack(x.cls, tuple(self.materialise(item, seen) for item in x.items))
        if isinstance(x, Box) and x.cls is not None:
            if x in seen or (x.frozen and isinstance(x.state, Pack)):
                self.give_up("a container is returned under two names")
            seen.add(x)
            state = self.materialise(self.state_of(x), seen)
            if x.cls in (list, dict):
                return state
            return self.emit(
                language.assemble, [Const(x.cls), state], Other(x.cls), Effect.VIEW, generated=True
            )
        return self.atom(x)


def as_tuple(items: Box) -> Box:
    """A list of unknown length, as the stand-in for a tuple."""
    return Box(table({"items": items}), prelude.stand_ins.Tuple)


def is_stand_in(x: Value) -> bool:
    return isinstance(x, Box) and x.cls is not None and issubclass(x.cls, prelude.stand_ins.StandIn)
