"""NumPy's questions about an array's shape and type, which are mostly answered while compiling."""

from __future__ import annotations

import itertools
import operator
from typing import Any

import numpy as np

from adjoint.errors import NotStatic
from adjoint.ir.nodes import NONE, WHOLE, Atom, Block, Const, Effect, is_static, pack
from adjoint.ir.types import BOOL, INT, Number
from adjoint.ops.numpy.products import cross, dimension
from adjoint.ops.numpy.shape import memory_order
from adjoint.runtime import trees
from adjoint.specialize.core.known_values import example_of, is_unit, specialize_on_value
from adjoint.specialize.core.regions import emit_branch
from adjoint.specialize.core.speculation import Exit
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import Array, Callee, Value, View, is_none
from adjoint.specialize.data.operands import as_atom, as_numeric, call_prelude, static_key
from adjoint.specialize.data.queries import class_of, named_method, number_type
from adjoint.specialize.data.subscripts import get_item
from adjoint.specialize.interpreter.calls import handles
from adjoint.specialize.library.operators import numeric
from adjoint.specialize.speculation.branches import exit_here

EARLIER_PROTOCOLS = ("__buffer__", "__array_struct__", "__array_interface__", "__getattr__")
IN_THE_PLANE, NOT_IN_SPACE = Block(), "the vectors of a cross product may not have three components"


def as_number(s: Specialiser, x: Value) -> tuple[Atom, Number]:
    atom = as_numeric(s, x)
    return (atom, atom.type) if isinstance(atom.type, Number) else s.give_up("a number is needed here")


@handles(np.shape)
def shape(s: Specialiser, f: object, a: Value) -> Value:
    return s.shape(as_number(s, a)[0])


@handles(np.size)
def size(s: Specialiser, f: object, a: Value, axis: Value = NONE) -> Value:
    atom = as_number(s, a)[0]
    return s.size(atom) if static_key(s, axis) is None else get_item(s, s.shape(atom), axis)


@handles(np.ndim)
def rank(s: Specialiser, f: object, a: Value) -> Value:
    if is_none(a) or class_of(s, a) is str:
        return Const(0)
    atom, typ = as_number(s, a)
    return s.emit(np.ndim, [atom], INT, generated=True) if typ.rank is None else Const(typ.rank)


@handles(np.iscomplexobj, np.isrealobj)
def is_complex(s: Specialiser, f: Callee, x: Value) -> Value:
    atom, typ = as_number(s, x)
    answers = {f(np.zeros(0, dtype)) for dtype in typ.dtypes}
    return Const(answers.pop()) if len(answers) == 1 else s.emit(f, [atom], BOOL, generated=True)


@handles(np.isscalar)
def is_scalar(s: Specialiser, f: Callee, x: Value) -> Value:
    typ = number_type(s, x)
    if typ is not None and typ.array is None:
        return s.emit(f, [as_atom(s, x)], BOOL)
    return Const(not typ.array if typ else class_of(s, x) is str)


@handles(np.result_type)
def result_type(s: Specialiser, f: object, *args: Value) -> Value:
    def choices(x: Value) -> list[Any]:
        return [static_key(s, x)] if is_static(x) else [cls(1) for cls in as_number(s, x)[1].scalars]

    try:
        answers = {np.result_type(*choice) for choice in itertools.product(*map(choices, args))}
    except (TypeError, ValueError):
        answers = set()
    return Const(answers.pop()) if len(answers) == 1 else s.give_up("a dtype is known only at run time")


def as_offered(s: Specialiser, x: Value) -> Value:
    """What an object of the user's gives NumPy."""
    cls = class_of(s, x) or object
    if trees.is_record_class(cls) and not any(hasattr(cls, name) for name in EARLIER_PROTOCOLS):
        if (method := named_method(s, x, "__array__")) is not None:
            found = s.call(method, [], {})
            return found if class_of(s, found) is np.ndarray else s.give_up("`__array__` may give no array")
    return x


@handles(np.asarray, np.asanyarray)
def as_array(
    s: Specialiser, f: Callee, a: Value, dtype: Value = NONE, *args: Value, **kwargs: Value
) -> Value:
    a = as_offered(s, a) if dtype is NONE and not args and not kwargs else a
    typ = number_type(s, a)
    if isinstance(a, (Array, View)) and typ and typ.array and isinstance(dtype, Const) and not args:
        if all(static_key(s, x) is None for x in kwargs.values()):
            if dtype.value is None or typ.dtypes == {np.dtype(dtype.value)}:
                return a
    return numeric(s, f, a, *([] if dtype is NONE and not args else [dtype]), *args, **kwargs)


@handles(np.ndarray)
def new_array(s: Specialiser, f: object, shape: Value, dtype: Value | None = None) -> Value:
    """Without a buffer, it is `np.empty`."""
    return s.call(Const(np.empty), [shape] if dtype is None else [shape, dtype], {})


@handles(np.ndarray.squeeze)
def squeeze(s: Specialiser, f: Callee, a: Value) -> Value:
    """It compiles for which lengths are 1, where the arguments decide that. Otherwise the rank is unknown."""
    atom, typ = as_number(s, a)
    dropped = [is_unit(s, dim) for dim in typ.shape or ()]
    if typ.shape is None or None in dropped:
        return s.wrap(s.emit(f, [atom], Number(typ.scalars, None, True, typ.maybe_active), Effect.VIEW))
    index = [Const(0) if is_dropped else WHOLE for is_dropped in dropped]
    return get_item(s, a, pack(*index, *[Const(...)] * all(dropped))) if any(dropped) else a


@handles(np.cross)
def cross_product(s: Specialiser, f: object, *args: Value, **kwargs: Value) -> Value:
    """It is inlined even for constants, since the rank of a call's result would be unknown.

    If neither length is known, the vectors are taken to be in space, with a side exit for any others.
    """
    restore, result = s.restorer(), call_prelude(s, cross, *args, **kwargs)
    typ, profile = number_type(s, result), s.profile
    if typ is None or typ.rank is not None or profile is None or profile.has_reached(IN_THE_PLANE):
        return result
    if any(as_number(s, x)[1].rank is None for x in args[:2]):
        return result
    s.has_guessed = s.may_gain_by_speculating = True
    if s.speculation is None:
        s.give_up(NOT_IN_SPACE)
    restore()
    s.is_in_space = True
    try:
        return call_prelude(s, cross, *args, **kwargs)
    finally:
        s.is_in_space = False


@handles(dimension)
def known_dimension(s: Specialiser, f: object, n: Value) -> Value:
    """The rank of a cross product depends on it."""
    if (speculation := s.speculation) is None or not s.is_in_space:
        return (example_of(s, n) in (2, 3) and specialize_on_value(s, n)) or n
    exit, differs = (
        Exit(IN_THE_PLANE, NotStatic(NOT_IN_SPACE, s.where)),
        s.apply(operator.ne, as_atom(s, n), Const(3)),
    )
    emit_branch(s, differs, lambda: exit_here(s, speculation, exit), lambda: None)
    return Const(3)


@handles(memory_order)
def layout(s: Specialiser, f: object, a: Value) -> Value:
    s.give_up("the order 'K' follows an array's layout in memory, which is known only at run time")
