"""The type of a function's result, with its lengths where they can be related to those of its operands.

Without a rule, a call on tiny arrays gives the rank and dtype, and the lengths are unknown. Most rules only add
the lengths to that: `lengths(rule)`, where `rule` takes the call's atoms and returns None if it cannot tell.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from adjoint.ir.nodes import NONE, Atom, Const, is_static, static_value
from adjoint.ir.shapes import axes_of, dims_given, element_types, shape_of
from adjoint.ir.types import Dims, Number, Type, broadcast


@dataclass(frozen=True)
class Several:
    """The types of a tuple or list of results."""

    cls: type
    items: tuple[Type, ...]


@dataclass(frozen=True)
class Outcome:
    type: Type | Several
    may_be_view: bool


def each_type(change: Callable[[Type], Type], typ: Type | Several) -> Type | Several:
    return Several(typ.cls, tuple(map(change, typ.items))) if isinstance(typ, Several) else change(typ)


Lengths: TypeAlias = Callable[..., Dims | None]
Trial: TypeAlias = Callable[[list[Atom]], Outcome | None]
"""Calls the function on tiny examples of these arguments."""
TypeRule: TypeAlias = Callable[[Trial, list[Atom], dict[str, Atom]], Outcome | None]


def lengths(rule: Lengths, gives_scalars: bool = False, keeps_arrays: bool = False) -> TypeRule:
    """With `gives_scalars`, a result without axes is no array. With `keeps_arrays`, an array gives an array."""

    def infer(trial: Trial, args: list[Atom], kwargs: dict[str, Atom]) -> Outcome | None:
        outcome = trial(args)
        if outcome is None or not isinstance(typ := outcome.type, Number):
            return outcome
        if keeps_arrays and getattr(args[0].type, "array", False) and typ.shape != ():
            typ = replace(typ, array=True)
        shape = _attempt(rule, args, kwargs)
        if shape is not None and (typ.shape is None or len(shape) == len(typ.shape)):
            typ = replace(typ, shape=shape, array=False if gives_scalars and shape == () else typ.array)
        return Outcome(typ, outcome.may_be_view)

    return infer


def _attempt(rule: Lengths, args: list[Atom], kwargs: dict[str, Atom]) -> Dims | None:
    try:
        return rule(*args, **kwargs)
    except (TypeError, IndexError):
        return None


def first_shape(a: Atom, *args: Atom, **kwargs: Atom) -> Dims | None:
    return shape_of(a)


def given_shape(a: Atom, shape: Atom, *args: Atom, **kwargs: Atom) -> Dims | None:
    return dims_given(shape)


def _reduced(a: Atom, axis: Atom = NONE, *args: Atom, keepdims: Atom = NONE, **kwargs: Atom) -> Dims | None:
    shape = shape_of(a)
    if isinstance(axis, Const) and axis.value is None and is_static(keepdims) and not static_value(keepdims):
        return None if args else ()
    if not shape or args or not is_static(keepdims) or (axes := axes_of(axis, len(shape))) is None:
        return None
    return tuple(
        1 if k in axes else d for k, d in enumerate(shape) if k not in axes or static_value(keepdims)
    )


def _like(a: Atom, *args: Atom, **kwargs: Atom) -> Dims | None:
    return None if "shape" in kwargs or "ndmin" in kwargs or len(args) > 2 else shape_of(a)


broadcasting = lengths(lambda *args: broadcast(*map(shape_of, args)))
shape_kept = lengths(first_shape, keeps_arrays=True)
like_first = lengths(_like)
reduction = lengths(_reduced, gives_scalars=True)


def filled(trial: Trial, args: list[Atom], kwargs: dict[str, Atom]) -> Outcome | None:
    """The first argument is a shape, which may be too large to try."""
    outcome = trial([Const((1,)), *args[1:]] if args else args)
    if outcome is None or not isinstance(outcome.type, Number):
        return outcome
    shape = _attempt(lambda shape, *args, **kwargs: dims_given(shape), args, kwargs)
    return replace(outcome, type=replace(outcome.type, shape=shape))


def reshaping(rule: Lengths, gives_arrays: bool = False, gives_scalars: bool = False) -> TypeRule:
    """It takes a shape, which no small example would fit, and keeps its operand's element type.

    The flags say what a result without axes is. `rule` raises TypeError for a call that cannot be compiled.
    """

    def infer(trial: Trial, args: list[Atom], kwargs: dict[str, Atom]) -> Outcome | None:
        if not (args and isinstance(first := args[0].type, Number)):
            return trial(args)
        try:
            shape = rule(*args, **kwargs)
        except TypeError:
            return None
        is_array = True if shape or gives_arrays else None
        if shape == () and (gives_scalars or first.array is False) and is_array is None:
            is_array = False if first.shape != () else first.array
        types = first.scalars if shape == () == first.shape else element_types(first)
        return Outcome(Number(types, shape, is_array), False)

    return infer


def real_or_complex(trial: Trial, args: list[Atom], kwargs: dict[str, Atom]) -> Outcome | None:
    """The values of real arguments decide whether the results are complex."""

    def widened(typ: Type) -> Type:
        assert isinstance(typ, Number)
        return replace(typ, scalars=typ.scalars | {np.result_type(cls, 1j).type for cls in typ.scalars})

    outcome = trial(args)
    return outcome and replace(outcome, type=each_type(widened, outcome.type))


def complex_or_real(trial: Trial, args: list[Atom], kwargs: dict[str, Atom]) -> Outcome | None:
    """A result is real if its values allow that, even for complex arguments."""
    outcome = trial(args)
    if outcome is None or not isinstance(typ := outcome.type, Number):
        return None
    given = getattr(args[0].type, "dtypes", ())
    kinds = [dtype for dtype in (*typ.dtypes, *given) if dtype.kind == "c"]
    either = {cls for dtype in kinds for cls in (dtype.type, np.finfo(dtype).dtype.type)}
    return replace(outcome, type=replace(typ, scalars=typ.scalars | either))


def roots(trial: Trial, args: list[Atom], kwargs: dict[str, Atom]) -> Outcome | None:
    """Where there are none, or all are 0, NumPy gives float64 whatever the coefficients are."""
    outcome = real_or_complex(trial, args, kwargs)
    if outcome is None or not isinstance(typ := outcome.type, Number):
        return None
    return replace(outcome, type=replace(typ, scalars=typ.scalars | {np.float64}))
