"""Reads a type annotation as a stand-in for an example."""

from __future__ import annotations

import collections.abc
import dataclasses
import re
import sys
import types
import typing
from typing import Any

import numpy as np
import numpy.typing  # noqa: F401

from adjoint.frontend import records
from adjoint.ir.types import Number, is_number_type
from adjoint.runtime.language import assemble
from adjoint.specialize.core.externals import Assumed
from adjoint.specialize.core.values import Callee

DEEPEST = 8


def array_of(dtype: type, rank: int | None = None) -> Assumed:
    return Assumed(Number(frozenset({dtype}), None if rank is None else (None,) * rank, True))


ARRAY = array_of(np.float64)
NUMBER = Assumed(Number(frozenset({np.float64}), None, None))
"""A float, or an array of them."""


def stand_in(annotation: object, scope: dict[str, Any], depth: int = 0) -> Any:
    """None where the annotation says too little."""
    if depth > DEEPEST:
        return None
    if isinstance(annotation, typing.ForwardRef):
        annotation = annotation.__forward_arg__
    if isinstance(annotation, str):
        try:
            names = {"np": np, "NDArray": np.typing.NDArray, **scope}
            return stand_in(eval(annotation, names), scope, depth + 1)
        except Exception:  # its names may be imported only for a type checker
            return ARRAY if re.fullmatch(r"(\w+\.)*(ndarray|NDArray)(\[.*float64\])?", annotation) else None
    origin, args = typing.get_origin(annotation) or annotation, typing.get_args(annotation)

    def inner(part: object, where: dict[str, Any] = scope) -> Any:
        return stand_in(part, where, depth + 1)

    if annotation is np.typing.ArrayLike:
        return NUMBER
    if origin is np.ndarray or getattr(origin, "__name__", "") == "NDArray":
        return _array(args)
    if origin is typing.Annotated or origin is typing.Final:
        return inner(args[0])
    if origin in (typing.Union, types.UnionType):
        parts = [inner(part) for part in args if part is not type(None)]
        is_numeric = all(isinstance(x, Assumed) and x.type.category in "if" for x in parts)
        return parts[0] if len(parts) == 1 else NUMBER if is_numeric and ARRAY in parts else None
    if origin in (list, collections.abc.Sequence) and args in ((float,), (int,)):
        return [args[0](1)]  # a list of numbers is compiled for any length
    if origin is tuple and args and ... not in args:
        return _whole(tuple, [*map(inner, args)])
    if not isinstance(origin, type):
        is_alias = type(origin).__name__ in ("TypeAliasType", "NewType")
        return (
            inner(getattr(origin, "__value__", getattr(origin, "__supertype__", None))) if is_alias else None
        )
    if _is_concrete(origin):
        return Assumed(Number(frozenset({origin})))
    own_scope = getattr(sys.modules.get(origin.__module__), "__dict__", scope)
    if records.is_named_tuple(origin):
        hints = origin.__annotations__
        return _whole(origin._make, [inner(hints.get(name), own_scope) for name in origin._fields])  # type: ignore[attr-defined]
    if dataclasses.is_dataclass(origin):
        fields = {field.name: inner(field.type, own_scope) for field in dataclasses.fields(origin)}
        return _whole(lambda values: assemble(origin, dict(zip(fields, values))), [*fields.values()])
    if typing.is_typeddict(origin):
        hints = origin.__annotations__
        return _whole(lambda values: dict(zip(hints, values)), [inner(x, own_scope) for x in hints.values()])
    return None


def _whole(make: Callee, parts: list[Any]) -> Any:
    return make(parts) if parts and all(part is not None for part in parts) else None


def _is_concrete(cls: object) -> bool:
    """`np.float32` is, and `np.floating` is not."""
    try:
        return (
            isinstance(cls, type)
            and is_number_type(cls)
            and (cls in (bool, int, float, complex) or np.dtype(cls).type is cls)
        )
    except TypeError:
        return False


def _array(args: tuple[Any, ...]) -> Assumed:
    """From `NDArray[dtype]`, or `np.ndarray[tuple[int, int], np.dtype[dtype]]`."""
    dtype = args[-1] if args else None
    dtype = typing.get_args(dtype)[0] if typing.get_origin(dtype) is np.dtype else dtype
    dtype = typing.get_origin(dtype) or dtype
    families = {np.integer: np.int64, np.signedinteger: np.int64, np.complexfloating: np.complex128}
    dtype = families.get(dtype) or (np.dtype(dtype).type if _is_concrete(dtype) else np.float64)  # type: ignore[arg-type]
    lengths = typing.get_args(args[0]) if len(args) == 2 and typing.get_origin(args[0]) is tuple else (...,)
    return array_of(dtype, None if ... in lengths else len(lengths))
