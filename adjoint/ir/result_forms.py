"""What compiled code expects of the result of a dynamic call."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from adjoint.ir.types import Number, is_inexact, join_numbers, type_of_value, with_activity

LONGEST_TUPLE = 16


@dataclass(frozen=True)
class Exactly:
    """None, or one text."""

    value: str | None


@dataclass(frozen=True)
class Items:
    """A tuple."""

    forms: tuple[Form, ...]


@dataclass(frozen=True)
class Object:
    """Anything but None, a number or an array of numbers. Only other dynamic calls can look inside it."""


Form: TypeAlias = Number | Exactly | Items | Object
OBJECT = Object()


def form_of(value: object, is_active: Callable[[object], bool]) -> Form:
    if isinstance(typ := type_of_value(value), Number):
        active = with_activity(typ, is_inexact(typ) and is_active(value))
        assert isinstance(active, Number)
        return active
    if value is None or (type(value) is str and not is_active(value)):
        return Exactly(value)
    if type(value) is tuple and len(value) <= LONGEST_TUPLE:
        return Items(tuple([form_of(item, is_active) for item in value]))
    return OBJECT


def joined(a: Form, b: Form) -> Form | None:
    """One form for both, if there is one."""
    if a == b:
        return a
    if isinstance(a, Number) and isinstance(b, Number):
        return join_numbers(a, b) if a.rank == b.rank and a.array == b.array else None
    if isinstance(a, Items) and isinstance(b, Items) and len(a.forms) == len(b.forms):
        forms = [form for pair in zip(a.forms, b.forms) if (form := joined(*pair)) is not None]
        return Items(tuple(forms)) if len(forms) == len(a.forms) else OBJECT
    return None if any(isinstance(form, Number) or form == Exactly(None) for form in (a, b)) else OBJECT


def take_apart(value: object, form: Form, parts: list[object]) -> bool:
    """Adds the numbers and objects in a value to `parts`. Says whether it has the form, activity aside."""
    if type(form) is Number:
        parts.append(value)
        if type(value) is np.ndarray:
            return bool(form.array) and value.ndim == form.rank and value.dtype.type in form.scalars
        return not form.array and type(value) in form.scalars
    if type(form) is Exactly:
        return type(value) is type(form.value) and value == form.value
    if type(form) is Items:
        if type(value) is not tuple or len(value) != len(form.forms):
            return False
        return all(take_apart(item, inner, parts) for item, inner in zip(value, form.forms))
    parts.append(value)
    return value is not None and not isinstance(type_of_value(value), Number)
