"""What the rest of `data/` is made of: asking what a value is, making an operand of it, and folding constants."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from adjoint.frontend import records
from adjoint.frontend.callees import class_attribute, python_method
from adjoint.ir import ops
from adjoint.ir.guards import Apply, Constant, Same
from adjoint.ir.nodes import Atom, Const, Effect, Pack, Var, is_static, static_value
from adjoint.ir.types import INT, Number, Other, Shape
from adjoint.runtime import trees
from adjoint.runtime.modules import defining_module
from adjoint.specialize import prelude
from adjoint.specialize.core.columns import is_split
from adjoint.specialize.core.frames import Frame
from adjoint.specialize.core.known_values import example_of, specialize_on_value
from adjoint.specialize.core.opening import LONGEST_UNROLLED, NO_ITEMS, opened, read_state
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import (
    Array,
    Box,
    Callee,
    External,
    Marker,
    Nullable,
    Partial,
    Row,
    Unreachable,
    Value,
    View,
    entries,
    is_pack,
    lift,
    table,
)

STABLE_LIBRARIES = trees.OPAQUE_LIBRARIES
"""Those whose classes are trusted not to change between calls."""


def has_columns(x: Value) -> bool:
    return isinstance(x, Row) or (isinstance(x, Box) and is_split(x.state))


def call_prelude(s: Specialiser, definition: Callee, *args: Value, **kwargs: Value) -> Value:
    """Inlines a function of the prelude."""
    return s.call(Const(definition), list(args), kwargs)


def class_of(s: Specialiser, x: Value) -> type | None:
    """None unless it is the same on every path."""
    if isinstance(x, Row):
        return list
    if is_pack(x, Nullable):
        s.give_up("this may be None")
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
    if is_split(box.state):
        s.give_up("a list of unknown length holds something other than numbers")
    if not isinstance(state := read_state(s, box), (Pack, Var)):
        s.give_up("a container holds different things on different paths")
    return state


def as_atom(s: Specialiser, x: Value) -> Atom:
    """A number, or numbers in tuples and lists, as an operand."""
    if has_columns(x := opened(s, x)):
        return _rows_as_arrays(s, x)
    if isinstance(x, (Var, Const)):
        return x
    if isinstance(x, (Array, View)):
        return s.contents(x)
    if isinstance(x, Box) and (method := named_method(s, x, "as_operand")) and is_stand_in(x):
        return as_atom(s, s.call(method, [], {}))
    if isinstance(x, Box) and x.cls in (list, dict):
        x = state_of(s, x)
    if isinstance(x, Pack) and class_of(s, x):
        return Pack(x.cls, tuple(as_atom(s, item) for item in x.items))
    if isinstance(x, Var):
        return x
    s.give_up("an object goes where numbers are needed")


def are_fixed(s: Specialiser, values: Sequence[Value]) -> bool:
    """Whether these are plain data that depend on nothing that is differentiated."""
    found: list[Atom] = []
    are_data = s.attempt(lambda: found.extend(as_atom(s, x) for x in values))
    return are_data and not any(atom.type.maybe_active for atom in found)


def static_key(s: Specialiser, x: Value) -> Any:
    """A value that must be known while compiling."""
    x = opened(s, x)
    if isinstance(x, Var) and abs(example_of(s, x) or 0) <= LONGEST_UNROLLED:
        x = specialize_on_value(s, x) or x
    if not is_static(x):
        s.give_up("a key is known only at run time")
    return static_value(x)


def as_seq(s: Specialiser, x: Value) -> Atom:
    atom = as_atom(s, x)
    return s.new_list(list(atom.items)) if isinstance(atom, Pack) else atom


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


def as_numeric(s: Specialiser, x: Value) -> Atom:
    """Lists and tuples become arrays, as NumPy would make them."""
    atom = as_atom(s, x)
    is_ready = isinstance(atom.type, Number) or isinstance(atom, Const)
    return atom if is_ready else s.apply(np.array, atom)


def fail(s: Specialiser, cls: type[Exception], message: Atom) -> NoReturn:
    """The path ends in an exception of Python's own."""
    error = s.emit(cls, [message], Other(cls), Effect.OPAQUE)
    s.do(ops.raise_, error)
    raise Unreachable


def fold_constants(
    s: Specialiser, function: Callee, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Value:
    """Calls a function on constants, now."""
    try:
        with np.errstate(all="raise"):
            return lift(function(*map(static_value, args), **{k: static_value(v) for k, v in kwargs.items()}))
    except Exception:
        s.give_up("an operation on constants fails")


def _rows_as_arrays(s: Specialiser, x: Value) -> Atom:
    """To NumPy, a list of tuples or of lists is a list of arrays."""
    arrays = Box(NO_ITEMS, list)

    def add(item: Value) -> None:
        s.append(arrays, item if number_type(s, item) else call_prelude(s, np.array, item))

    s.each(x, add)
    return as_seq(s, arrays)


def loop_arithmetic(s: Specialiser, function: Callable[..., int], a: Atom, b: Atom) -> Atom:
    """Arithmetic on the integers that drive a loop."""
    if isinstance(a, Const) and isinstance(b, Const):
        return Const(function(a.value, b.value))
    for identity, functions in ((0, (operator.add, operator.sub)), (1, (operator.mul,))):
        if function in functions and isinstance(b, Const) and b.value == identity:
            return a
    if function is operator.add and isinstance(a, Const) and a.value == 0:
        return b
    return s.emit(function, [a, b], INT, generated=True)


def as_tuple(items: Value) -> Box:
    """A list of unknown length, as the stand-in for a tuple."""
    return Box(table({"items": items}), prelude.stand_ins.Tuple)


def is_stand_in(x: Value) -> bool:
    return isinstance(x, Box) and x.cls is not None and issubclass(x.cls, prelude.stand_ins.StandIn)


def value_of(s: Specialiser, frame: Frame, atom: Atom) -> Value:
    if isinstance(atom, Pack):
        return Pack(atom.cls, tuple(value_of(s, frame, item) for item in atom.items))
    value = frame.values[atom] if isinstance(atom, Var) else lift(atom.value)
    if isinstance(value, Marker):
        s.give_up(f"a variable {value.name}")
    return value
