"""What the passes have taken as proved, as checks on running code. `assertions` puts them in place.

Each check is given `seen`: what the present call has met so far, under the keys that tie its values together.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from adjoint.ir.types import Dims, Number, Seq, Shape, Type, is_number_type

Seen: TypeAlias = dict[Hashable, Any]


class BrokenAssumption(AssertionError):
    pass


def lengths_in(typ: Type) -> Dims:
    """An array's lengths, a shape's items, or the length that an integer equals."""
    if isinstance(typ, Seq):
        return lengths_in(typ.item) if typ.item else ()
    if isinstance(typ, Number):
        return (typ.size,) if typ.shape == () and typ.size is not None else typ.shape or ()
    return typ.dims or () if isinstance(typ, Shape) else ()


@dataclass(slots=True)
class HasType:
    """A value has the type, the rank and the lengths of its type."""

    name: str
    type: Type
    keys: Sequence[Hashable]
    """One for each of `lengths_in(type)`. Lengths with one key were proved equal."""
    steady: Hashable | None
    """Its own key, if it was proved to be the same whenever a call computes it."""

    def __call__(self, seen: Seen, value: Any) -> Any:
        typ, item = self.type, value
        if isinstance(typ, Seq):
            if typ.is_tape or typ.item is None or not len(value):
                return value
            typ, item = typ.item, value[-1]
        lengths = item if isinstance(typ, Shape) else self.lengths_of(item, typ)
        if isinstance(typ, Shape) and typ.dims is not None and len(lengths) != len(typ.dims):
            self.fail(f"is {lengths}")
        for key, length in zip(self.keys, lengths):
            if length == 0 and not isinstance(item, (np.ndarray, memoryview)):
                continue  # it may be the placeholder for a loop that does not run
            expected = key if type(key) is int else length if key is None else seen.setdefault(key, length)
            if length != expected:
                self.fail(f"has a length of {length}, which was proved to be {expected}")
        if self.steady is not None and (first := seen.setdefault(self.steady, str(value))) != str(value):
            self.fail(f"has changed from {first} to {value}, and was proved not to")
        return value

    def lengths_of(self, value: Any, typ: Any) -> Sequence[int]:
        """Python's numbers may stand for NumPy's of the same width, and a zero for any."""
        cls = type(value)
        if cls is memoryview:
            value, cls = value.obj, np.ndarray
        if cls is np.ndarray:
            fits = typ.array is not False and typ.rank in (None, value.ndim)
            if not (fits and (value.dtype.type in typ.scalars or np.dtype(value.dtype.type) in typ.dtypes)):
                self.fail(f"is an array of {value.dtype} and shape {value.shape}")
            return value.shape
        fits = cls in typ.scalars or (is_number_type(cls) and (np.dtype(cls) in typ.dtypes or not value))
        if typ.shape or not fits:
            self.fail(f"is {value!r}")
        return (value,)

    def fail(self, what: str) -> None:
        raise BrokenAssumption(f"`{self.name}` {what}. Its type is {self.type}")


@dataclass(slots=True)
class Picks:
    """A subscript picks no element twice, or none that another one picks."""

    is_unique: bool
    apart: Sequence[tuple[Hashable, bool]]
    """For each other subscript: the key that the two share, and which of them this is."""

    def __call__(self, seen: Seen, array: Any, index: Any) -> Any:
        shape = np.shape(array)
        try:
            axes = [np.ravel(np.broadcast_to(k, shape)[index]) for k in np.indices(shape, sparse=True)]
        except IndexError:
            return index  # the subscript itself is about to raise it
        places = np.ravel_multi_index(axes, shape) if axes and len(axes[0]) else np.arange(0)
        if self.is_unique and len(np.unique(places)) < len(places):
            raise BrokenAssumption(f"the index {index} repeats, and was proved not to")
        for key, side in self.apart:
            seen[key, side] = places
            if np.isin(seen.get((key, not side), ()), places).any():
                raise BrokenAssumption(f"the index {index} meets another, and was proved not to")
        return index


@dataclass(slots=True)
class OwnsItsMemory:
    """Nothing that is still needed shares memory with an array that is about to be written to."""

    names: Sequence[str]
    """The array's, and then those of the others."""

    def __call__(self, seen: Seen, target: Any, *others: Any) -> None:
        for name, other in zip(self.names[1:], others) if _is_array(target) else ():
            for x in other[-2:] if type(other) is list else [other]:
                if _is_array(x) and np.shares_memory(x, target):
                    raise BrokenAssumption(f"a write to `{self.names[0]}` may change `{name}`")


def _is_array(x: object) -> bool:
    return type(x) in (np.ndarray, memoryview)


@dataclass(slots=True)
class Forget:
    """An iteration of a loop has ended, and what held within it says nothing of the next."""

    keys: Iterable[Hashable]

    def __call__(self, seen: Seen) -> None:
        for key in self.keys:
            seen.pop(key, None)
