"""What is known about a value at compile time.

A type is never changed. The classes are not frozen only because that makes them three times slower to build.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any, TypeAlias

import numpy as np

from adjoint.ir.polynomials import ZERO, Call, Symbol, call, poly

PYTHON_NUMBERS = frozenset({bool, int, float, complex})
SINGLES = frozenset({np.float32, np.complex64})

Dim: TypeAlias = int | Symbol | None
"""A length, or None if nothing is known of it. A computed one is a `Call`, so lengths compare by identity."""
Dims: TypeAlias = tuple[Dim, ...]


@cache
def _category(types: frozenset[type]) -> str:
    return max((np.dtype(t).kind.replace("u", "i") for t in types), key="bifc".index)


@cache
def _dtypes(types: frozenset[type]) -> frozenset[np.dtype[Any]]:
    return frozenset(map(np.dtype, types))


@dataclass(unsafe_hash=True, slots=True)
class Number:
    """A scalar or an array."""

    scalars: frozenset[type]
    """The Python or NumPy scalar types that it, or its elements, may have."""
    shape: Dims | None = ()
    array: bool | None = False
    """None if it may be either."""
    maybe_active: bool = False
    """Whether it may depend on an input that is differentiated at any level."""
    size: Dim = None
    """For an integer, the length that it equals."""

    @property
    def category(self) -> str:
        """The widest of "b", "i", "f" and "c" that it may be."""
        return _category(self.scalars)

    @property
    def dtypes(self) -> frozenset[np.dtype[Any]]:
        return _dtypes(self.scalars)

    @property
    def common_dtype(self) -> np.dtype[Any]:
        """What NumPy would make of one number of each of its types. Python's adapt to the others."""
        return np.result_type(*(cls() if cls in PYTHON_NUMBERS else cls for cls in self.scalars))

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)


@dataclass(unsafe_hash=True, slots=True)
class Seq:
    """A list of numbers whose length only the running program knows."""

    item: Number | None
    is_tape: bool = False
    """A pullback's own: it starts empty, is only pushed to and popped from, and ends empty."""

    @property
    def maybe_active(self) -> bool:
        return self.item is not None and self.item.maybe_active


@dataclass(unsafe_hash=True, slots=True)
class Shape:
    """A tuple of lengths."""

    dims: Dims | None
    maybe_active = False


@dataclass(unsafe_hash=True, slots=True)
class Other:
    """Any other value. With no class, it is unknown."""

    cls: type | None = None
    maybe_active: bool = False


Type: TypeAlias = Number | Seq | Shape | Other

UNKNOWN = Other()
BOOL = Number(frozenset({bool}))
INT = Number(frozenset({int}))
FLOAT = Number(frozenset({float}))
_PLAIN: dict[type, Type] = {bool: BOOL, int: INT, float: FLOAT, type(None): Other(type(None))}


def is_number_type(cls: type) -> bool:
    return cls in PYTHON_NUMBERS or (issubclass(cls, np.generic) and np.dtype(cls).kind in "biufc")


def type_of_value(value: Any) -> Type:
    """The type of a run-time value. It says nothing about lengths."""
    cls = type(value)
    if type(cls) is type and cls in _PLAIN:
        return _PLAIN[cls]
    if cls is np.ndarray and value.dtype.kind in "biufc":
        return Number(frozenset({value.dtype.type}), (None,) * value.ndim, True)
    return Number(frozenset({cls})) if is_number_type(cls) else Other(cls)


def as_number_type(typ: Type) -> Number:
    """For a type that is a `Number` by construction."""
    assert isinstance(typ, Number)
    return typ


def is_inexact(typ: Type) -> bool:
    """Whether a value of this type can carry a derivative."""
    if isinstance(typ, Seq):
        return typ.item is not None and is_inexact(typ.item)
    return isinstance(typ, Number) and typ.category in "fc"


def is_never_whole(typ: Type) -> bool:
    """Whether it cannot be a length, an axis, a count or a mask. `2**i` is inexact, but may well be an integer."""
    if isinstance(typ, Seq):
        return typ.item is not None and is_never_whole(typ.item)
    return isinstance(typ, Number) and all(dtype.kind in "fc" for dtype in typ.dtypes)


def is_single(typ: Type | None) -> bool:
    """Whether it is sure to be of single precision."""
    return isinstance(typ, Number) and typ.scalars <= SINGLES


def may_be_rounded(typ: Type | None) -> bool:
    """Whether it is a Python number on some paths, and of single precision on the others."""
    if not isinstance(typ, Number) or typ.scalars.isdisjoint(SINGLES):
        return False
    return bool(typ.scalars & PYTHON_NUMBERS) and typ.common_dtype.type in SINGLES


def has_two_precisions(typ: Type | None) -> bool:
    """Whether it is of single precision on some paths, and of NumPy's double on others."""
    if not isinstance(typ, Number) or typ.scalars.isdisjoint(SINGLES):
        return False
    return typ.common_dtype.type not in SINGLES


def with_activity(typ: Type, maybe_active: bool) -> Type:
    if typ.maybe_active == maybe_active or isinstance(typ, Shape):
        return typ
    if isinstance(typ, Other):
        return Other(typ.cls, maybe_active)
    if not is_inexact(typ):
        return typ
    if isinstance(typ, Seq):
        assert typ.item is not None
        return replace(typ, item=replace(typ.item, maybe_active=maybe_active))
    return Number(typ.scalars, typ.shape, typ.array, maybe_active)


def with_sizes(typ: Type) -> Type:
    """Names each unknown length, so that it can be proved equal to itself later."""
    if isinstance(typ, Number):
        if typ.shape and None in typ.shape:
            shape = tuple([Symbol() if d is None else d for d in typ.shape])
            return Number(typ.scalars, shape, typ.array, typ.maybe_active, typ.size)
        if typ.size is None and typ.array is False and typ.category == "i":  # an array may be written to
            return replace(typ, size=Symbol())
    return typ


def stacked_type(example: Type, size: Dim) -> Type:
    """The type of a batch of these. A list stays a list, of batches."""
    if isinstance(example, Seq):
        return replace(example, item=example.item and stacked_type(example.item, size))  # type: ignore[arg-type]
    assert isinstance(example, Number)
    shape = None if example.shape is None else (size, *example.shape)
    return Number(frozenset({example.common_dtype.type}), shape, True, example.maybe_active)


def map_lengths(typ: Type, change: Callable[[Dim], Dim]) -> Type:
    if isinstance(typ, Number):
        return replace(typ, shape=typ.shape and tuple(map(change, typ.shape)), size=change(typ.size))
    if isinstance(typ, Shape):
        return Shape(typ.dims and tuple(map(change, typ.dims)))
    if isinstance(typ, Seq) and typ.item is not None:
        item = map_lengths(typ.item, change)
        assert isinstance(item, Number)
        return replace(typ, item=item)
    return typ


def forget_sizes(typ: Type, since: Symbol | None = None) -> Type:
    """Drops every length, or only those that mention a symbol newer than `since`."""

    def older(dim: Dim) -> Dim:
        if since is None:
            return None
        return None if isinstance(dim, Symbol) and since < max(dim.leaves) else dim

    return map_lengths(typ, older)


def _join_dims(a: Dims | None, b: Dims | None) -> Dims | None:
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple(x if x == y else None for x, y in zip(a, b))


def join_numbers(a: Number, b: Number) -> Number:
    return Number(
        a.scalars | b.scalars,
        _join_dims(a.shape, b.shape),
        a.array if a.array == b.array else None,
        a.maybe_active or b.maybe_active,
        a.size if a.size == b.size else None,
    )


def join(a: Type, b: Type) -> Type | None:
    """A type that covers both, or None if they have nothing in common."""
    if a == b:
        return a
    if isinstance(a, Number) and isinstance(b, Number):
        return join_numbers(a, b)
    if isinstance(a, Seq) and isinstance(b, Seq):
        return Seq(join_numbers(a.item, b.item) if a.item and b.item else a.item or b.item, a.is_tape)
    if isinstance(a, Shape) and isinstance(b, Shape):
        return Shape(_join_dims(a.dims, b.dims))
    if isinstance(a, Other) and isinstance(b, Other) and a.cls is b.cls is str:
        return Other(str, a.maybe_active or b.maybe_active)
    return None


def shortened(dim: Symbol, by: int) -> Dim:
    """`max(dim - by, 0)`, in one form however many steps it is taken in."""
    whole = dim.args[0] if isinstance(dim, Call) and dim.fn is max else poly(dim)
    return call(max, whole - by, ZERO).name if by else dim


def broadcast_length(*lengths: int) -> int:
    return max({*lengths} - {1}, default=1)


def broadcast_dim(a: Dim, b: Dim) -> Dim:
    if a == b or b == 1:
        return a
    if a == 1 or isinstance(b, int):
        return b
    if isinstance(a, int):
        return a
    return None if a is None or b is None else _broadcast_symbols(a, b)


@lru_cache(maxsize=256)
def _broadcast_symbols(a: Symbol, b: Symbol) -> Dim:
    parts = {
        x for d in (a, b) for x in (d.args if isinstance(d, Call) and d.fn is broadcast_length else [poly(d)])
    }
    return call(broadcast_length, *sorted(parts, key=lambda part: part.names[0])).name


def broadcast(*shapes: Dims | None) -> Dims | None:
    result: Dims = ()
    for shape in shapes:
        if shape is None:
            return None
        if not result:
            result = shape
        elif shape:
            pairs = itertools.zip_longest(reversed(result), reversed(shape), fillvalue=1)
            result = tuple(broadcast_dim(a, b) for a, b in pairs)[::-1]
    return result


def same_shape(a: Dims | None, b: Dims | None) -> bool:
    """Whether the two are proved equal."""
    return a is not None and a == b and None not in a
