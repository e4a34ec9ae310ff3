"""Turns values into operands, or into constants where they must be known while compiling."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from adjoint.errors import NotStatic
from adjoint.ir import ops
from adjoint.ir.nodes import Atom, Const, Effect, Pack, Var, is_static, static_value
from adjoint.ir.types import INT, Number, Other
from adjoint.specialize import prelude
from adjoint.specialize.core.frames import Frame
from adjoint.specialize.core.known_values import example_of, specialize_on_value
from adjoint.specialize.core.opening import NO_ITEMS, opened
from adjoint.specialize.core.plans import Form, site_of
from adjoint.specialize.core.speculation import NeedsConstant
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.tables import LONGEST_UNROLLED
from adjoint.specialize.core.values import (
    Array,
    Box,
    Callee,
    Marker,
    Unreachable,
    Value,
    View,
    lift,
    table,
)
from adjoint.specialize.data.queries import (
    class_of,
    has_columns,
    is_stand_in,
    named_method,
    number_type,
    state_of,
)


def call_prelude(s: Specialiser, definition: Callee, /, *args: Value, **kwargs: Value) -> Value:
    """Inlines a function of the prelude."""
    return s.call(Const(definition), list(args), kwargs)


def as_atom(s: Specialiser, x: Value) -> Atom:
    """A number, or numbers in tuples and lists, as an operand."""
    if has_columns(x := opened(s, x)):
        return _rows_as_arrays(s, x)
    if isinstance(x, (Var, Const)):
        return x
    if isinstance(x, (Array, View)):
        return s.contents(x)
    if is_stand_in(x) and (method := named_method(s, x, "as_operand")):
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
        raise NeedsConstant("a key is known only at run time", s.where)
    return static_value(x)


def dict_key(s: Specialiser, owner: Value, key: Value) -> Any:
    """A key of a dict whose keys are known while compiling. If this one is not, the dict needs another form."""
    try:
        return static_key(s, key)
    except NotStatic:
        if isinstance(owner, Box) and owner.origin is not None:
            s.wish((Form.KEYED, site_of(owner.origin)))
        raise


def as_seq(s: Specialiser, x: Value) -> Atom:
    atom = as_atom(s, x)
    return s.new_list(list(atom.items)) if isinstance(atom, Pack) else atom


def as_numeric(s: Specialiser, x: Value) -> Atom:
    """Lists and tuples become arrays, as NumPy would make them."""
    atom = as_atom(s, x)
    is_ready = isinstance(atom.type, Number) or isinstance(atom, Const)
    return atom if is_ready else s.apply(np.array, atom)


def fail(s: Specialiser, cls: type[Exception], *message: Atom) -> NoReturn:
    """The path ends in an exception of Python's own."""
    error = s.emit(cls, [*message], Other(cls), Effect.OPAQUE)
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


def value_of(s: Specialiser, frame: Frame, atom: Atom) -> Value:
    if isinstance(atom, Pack):
        return Pack(atom.cls, tuple(value_of(s, frame, item) for item in atom.items))
    value = frame.values[atom] if isinstance(atom, Var) else lift(atom.value)
    if isinstance(value, Marker):
        s.give_up(f"a variable {value.name}")
    return value
