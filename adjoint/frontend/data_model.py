"""Python's data model: which code an attribute, an operator or the call of a class runs.

The answers depend only on classes. The specialiser and the general route both ask here, and each carries
the answer out on values of its own.
"""

from __future__ import annotations

import functools
import types
from collections.abc import Callable
from enum import Enum, auto
from typing import Any, NamedTuple

from adjoint.frontend import records
from adjoint.frontend.callees import ABSENT, class_attribute, python_method

MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}
"""The comparisons, each with the one that is tried on the right operand."""


class Via(Enum):
    """What serves an attribute."""

    OVERRIDE = auto()
    """`__getattribute__` or `__setattr__`, written in Python."""
    PROPERTY = auto()
    CACHED_PROPERTY = auto()
    SLOT = auto()
    DESCRIPTOR = auto()
    """Any other, such as a method."""
    CLASS = auto()
    """A plain value in the class."""
    INSTANCE = auto()
    """The instance's `__dict__` alone."""
    FALLBACK = auto()
    """`__getattr__`."""


class Access(NamedTuple):
    via: Via
    found: Any
    """The method, descriptor or value that the class holds; or `ABSENT`."""
    is_shadowed: bool = False
    """Whether an entry in the instance's `__dict__` comes first, if there is one."""


def attribute_read(cls: type, name: str, plainly: bool = False) -> Access:
    """For an instance of `cls`. `plainly` is `object.__getattribute__`."""
    if not plainly and (method := python_method(cls, "__getattribute__")) is not None:
        return Access(Via.OVERRIDE, method)
    found = class_attribute(cls, name)
    if found is ABSENT:
        fallback = ABSENT if plainly else class_attribute(cls, "__getattr__")
        return Access(Via.INSTANCE if fallback is ABSENT else Via.FALLBACK, fallback, True)
    if isinstance(found, property):
        return Access(Via.PROPERTY, found)
    if isinstance(found, types.MemberDescriptorType):
        return Access(Via.SLOT, found)
    if not hasattr(type(found), "__get__"):
        return Access(Via.CLASS, found, True)
    via = Via.CACHED_PROPERTY if isinstance(found, functools.cached_property) else Via.DESCRIPTOR
    return Access(via, found, not _intercepts_writes(found))


def attribute_write(cls: type, name: str, plainly: bool = False) -> Access:
    """For an instance of `cls`. `plainly` is `object.__setattr__`."""
    if not plainly and (method := python_method(cls, "__setattr__")) is not None:
        return Access(Via.OVERRIDE, method)
    found = class_attribute(cls, name)
    if isinstance(found, property) and found.fset is not None:
        return Access(Via.PROPERTY, found)
    if isinstance(found, types.MemberDescriptorType):
        return Access(Via.SLOT, found)
    return Access(Via.DESCRIPTOR if _intercepts_writes(found) else Via.INSTANCE, found)


def _intercepts_writes(found: object) -> bool:
    return hasattr(type(found), "__set__") or hasattr(type(found), "__delete__")


class OperatorMethod(NamedTuple):
    name: str
    function: types.FunctionType
    is_reflected: bool
    """Whether it is the right operand's."""


def operator_methods(op: Callable[..., object], left: type, right: type) -> list[OperatorMethod]:
    """The methods written in Python that a binary operator tries, in order."""
    stem = op.__name__.rstrip("_")
    name, mirrored = f"__{stem}__", f"__{MIRRORED.get(stem, 'r' + stem)}__"
    methods = [OperatorMethod(name, forward, False)] if (forward := python_method(left, name)) else []
    if (left is not right or stem in MIRRORED) and (reflected := python_method(right, mirrored)):
        is_subclass = left is not right and issubclass(right, left)
        is_first = is_subclass and (stem in MIRRORED or reflected is not python_method(left, mirrored))
        methods.insert(0 if is_first else 1, OperatorMethod(mirrored, reflected, True))
    return methods


def is_taken_as_array(cls: type) -> bool:
    """Whether NumPy's numbers turn an instance into an array, rather than leave an operator to its method."""
    if getattr(cls, "__array_ufunc__", False) is None or getattr(cls, "__array_priority__", 0) > 0:
        return False
    is_sequence = hasattr(cls, "__len__") and hasattr(cls, "__getitem__") and not issubclass(cls, dict)
    return is_sequence or hasattr(cls, "__array__")


class Creation(Enum):
    """What makes the instance when a class is called."""

    NAMED_TUPLE = auto()
    METACLASS = auto()
    """Its `__call__`, written in Python."""
    NEW = auto()
    """`__new__`, written in Python."""
    OBJECT = auto()
    """`object.__new__`."""
    EXCEPTION = auto()
    """An exception's `__new__`, which keeps the arguments. `__init__` is written in Python."""
    EMPTY_CONTAINER = auto()
    """That of a dict or a list. `__init__` is written in Python."""
    CONTAINER = auto()
    """A built-in container's own code, which only moves items."""
    COMPILED = auto()


def creation_of(cls: type[Any], past_metaclass: bool = False) -> Creation:
    if records.is_named_tuple(cls):
        return Creation.NAMED_TUPLE
    if not past_metaclass and python_method(type(cls), "__call__") is not None:
        return Creation.METACLASS
    if type(cls.__new__) is types.FunctionType:
        return Creation.NEW
    if cls.__new__ is object.__new__:
        return Creation.OBJECT
    if type(cls.__init__) is not types.FunctionType:
        is_container = issubclass(cls, (dict, list, tuple, types.SimpleNamespace))
        return Creation.CONTAINER if is_container else Creation.COMPILED
    if issubclass(cls, BaseException):
        return Creation.EXCEPTION
    return Creation.EMPTY_CONTAINER if issubclass(cls, (dict, list)) else Creation.COMPILED
