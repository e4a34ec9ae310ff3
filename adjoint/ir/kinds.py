"""What is known about a value at compile time.

A kind is never changed. The classes are not frozen only because that makes them three times slower to build.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

PYTHON_NUMBERS = frozenset({bool, int, float, complex})
SINGLES = frozenset({np.float32, np.complex64})
_symbols = itertools.count()


class Size(NamedTuple):
    """The length `max(symbol - minus, 0)`. Symbols are numbered in order of creation."""

    symbol: int
    minus: int = 0


# A frozenset is the broadcast of its sizes. None is a length about which nothing is known.
Dim: TypeAlias = int | Size | frozenset[Size] | None
Dims: TypeAlias = tuple[Dim, ...]


def fresh_size() -> Size:
    return Size(next(_symbols))


@cache
def _category(types: frozenset[type]) -> str:
    return max((np.dtype(t).kind.replace("u", "i") for t in types), key="bifc".index)


@cache
def _dtypes(types: frozenset[type]) -> frozenset[np.dtype[Any]]:
    return frozenset(map(np.dtype, types))


@dataclass(unsafe_hash=True, slots=True)
class Number:
    """A scalar or an array."""

    types: frozenset[type]
    """The Python or NumPy scalar types that it, or its elements, may have."""
    shape: Dims | None = ()
    array: bool | None = False
    """None if it may be either."""
    varied: bool = False
    """Whether it may depend on an input that is differentiated at any level."""
    size: Dim = None
    """For an integer, the length that it equals."""

    @property
    def category(self) -> str:
        """The widest of "b", "i", "f" and "c" that it may be."""
        return _category(self.types)

    @property
    def dtypes(self) -> frozenset[np.dtype[Any]]:
        return _dtypes(self.types)

    @property
    def common_dtype(self) -> np.dtype[Any]:
        """What NumPy would make of one number of each of its types. Python's adapt to the others."""
        return np.result_type(*(cls() if cls in PYTHON_NUMBERS else cls for cls in self.types))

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
    def varied(self) -> bool:
        return self.item is not None and self.item.varied


@dataclass(unsafe_hash=True, slots=True)
class Shape:
    """A tuple of lengths."""

    dims: Dims | None
    varied = False


@dataclass(unsafe_hash=True, slots=True)
class Other:
    """Any other value. With no class, it is unknown."""

    cls: type | None = None
    varied: bool = False


Kind: TypeAlias = Number | Seq | Shape | Other

UNKNOWN = Other()
BOOL = Number(frozenset({bool}))
INT = Number(frozenset({int}))
FLOAT = Number(frozenset({float}))
_PLAIN: dict[type, Kind] = {bool: BOOL, int: INT, float: FLOAT, type(None): Other(type(None))}


def is_number_type(cls: type) -> bool:
    return cls in PYTHON_NUMBERS or (issubclass(cls, np.generic) and np.dtype(cls).kind in "biufc")


def kind_of_value(value: Any) -> Kind:
    """The kind of a run-time value. It says nothing about lengths."""
    cls = type(value)
    if type(cls) is type and cls in _PLAIN:
        return _PLAIN[cls]
    if cls is np.ndarray and value.dtype.kind in "biufc":
        return Number(frozenset({value.dtype.type}), (None,) * value.ndim, True)
    return Number(frozenset({cls})) if is_number_type(cls) else Other(cls)


def is_inexact(kind: Kind) -> bool:
    """Whether a value of this kind can carry a derivative."""
    if isinstance(kind, Seq):
        return kind.item is not None and is_inexact(kind.item)
    return isinstance(kind, Number) and kind.category in "fc"


def is_never_whole(kind: Kind) -> bool:
    """Whether it cannot be a length, an axis, a count or a mask. `2**i` is inexact, but may well be an integer."""
    if isinstance(kind, Seq):
        return kind.item is not None and is_never_whole(kind.item)
    return isinstance(kind, Number) and all(dtype.kind in "fc" for dtype in kind.dtypes)


def is_single(kind: Kind | None) -> bool:
    """Whether it is sure to be of single precision."""
    return isinstance(kind, Number) and kind.types <= SINGLES


def may_be_rounded(kind: Kind | None) -> bool:
    """Whether it is a Python number on some paths, and of single precision on the others."""
    if not isinstance(kind, Number) or kind.types.isdisjoint(SINGLES):
        return False
    return bool(kind.types & PYTHON_NUMBERS) and kind.common_dtype.type in SINGLES


def has_two_precisions(kind: Kind | None) -> bool:
    """Whether it is of single precision on some paths, and of NumPy's double on others."""
    if not isinstance(kind, Number) or kind.types.isdisjoint(SINGLES):
        return False
    return kind.common_dtype.type not in SINGLES


def with_varied(kind: Kind, varied: bool) -> Kind:
    if kind.varied == varied or isinstance(kind, Shape):
        return kind
    if isinstance(kind, Other):
        return Other(kind.cls, varied)
    if not is_inexact(kind):
        return kind
    if isinstance(kind, Seq):
        assert kind.item is not None
        return replace(kind, item=replace(kind.item, varied=varied))
    return Number(kind.types, kind.shape, kind.array, varied)


def with_sizes(kind: Kind) -> Kind:
    """Names each unknown length, so that it can be proved equal to itself later."""
    if isinstance(kind, Number):
        if kind.shape and None in kind.shape:
            shape = tuple([fresh_size() if d is None else d for d in kind.shape])
            return Number(kind.types, shape, kind.array, kind.varied, kind.size)
        if kind.size is None and kind.array is False and kind.category == "i":  # an array may be written to
            return replace(kind, size=fresh_size())
    return kind


def stacked_kind(example: Kind, size: Dim) -> Kind:
    """The kind of a batch of these. A list stays a list, of batches."""
    if isinstance(example, Seq):
        return replace(example, item=example.item and stacked_kind(example.item, size))  # type: ignore[arg-type]
    assert isinstance(example, Number)
    shape = None if example.shape is None else (size, *example.shape)
    return Number(frozenset({example.common_dtype.type}), shape, True, example.varied)


def forget_sizes(kind: Kind, since: int | None = None) -> Kind:
    """Drops every length, or only those that mention a symbol newer than `since`."""

    def older(dim: Dim) -> Dim:
        if since is None:
            return None
        sizes = [dim] if isinstance(dim, Size) else dim if isinstance(dim, frozenset) else []
        return None if any(size.symbol > since for size in sizes) else dim

    if isinstance(kind, Number):
        return replace(kind, shape=kind.shape and tuple(map(older, kind.shape)), size=older(kind.size))
    if isinstance(kind, Shape):
        return Shape(kind.dims and tuple(map(older, kind.dims)))
    if isinstance(kind, Seq) and kind.item is not None:
        item = forget_sizes(kind.item, since)
        assert isinstance(item, Number)
        return replace(kind, item=item)
    return kind


def _join_dims(a: Dims | None, b: Dims | None) -> Dims | None:
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple(x if x == y else None for x, y in zip(a, b))


def join_numbers(a: Number, b: Number) -> Number:
    return Number(
        a.types | b.types,
        _join_dims(a.shape, b.shape),
        a.array if a.array == b.array else None,
        a.varied or b.varied,
        a.size if a.size == b.size else None,
    )


def join(a: Kind, b: Kind) -> Kind | None:
    """A kind that covers both, or None if they have nothing in common."""
    if a == b:
        return a
    if isinstance(a, Number) and isinstance(b, Number):
        return join_numbers(a, b)
    if isinstance(a, Seq) and isinstance(b, Seq):
        return Seq(join_numbers(a.item, b.item) if a.item and b.item else a.item or b.item, a.is_tape)
    if isinstance(a, Shape) and isinstance(b, Shape):
        return Shape(_join_dims(a.dims, b.dims))
    if isinstance(a, Other) and isinstance(b, Other) and a.cls is b.cls is str:
        return Other(str, a.varied or b.varied)
    return None


def broadcast_dim(a: Dim, b: Dim) -> Dim:
    if a == b or b == 1:
        return a
    if a == 1 or isinstance(b, int):
        return b
    if isinstance(a, int):
        return a
    if a is None or b is None:
        return None
    return frozenset().union(*(d if isinstance(d, frozenset) else {d} for d in (a, b)))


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
