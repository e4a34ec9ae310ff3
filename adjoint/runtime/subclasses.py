"""Moves between an instance of a subclass of `ndarray` and its plain numbers, and runs none of the class's code."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from adjoint.runtime.trees import attributes, is_inexact, set_attributes

PLAIN_ARRAYS = frozenset({np.ndarray, np.memmap})


class Bare(np.ndarray):
    """Its instances are laid out as those of most subclasses are."""


def is_subclassed(x: object) -> bool:
    return type(x) not in PLAIN_ARRAYS and issubclass(type(x), np.ndarray)


def plain(x: Any) -> Any:
    """A plain array of the same memory, which therefore has the same derivative. Anything else stays as it is."""
    return np.ndarray.view(x, np.ndarray) if is_subclassed(x) else x


@lru_cache(maxsize=256)
def _bare_class(cls: Any) -> Any:
    if cls.__basicsize__ == Bare.__basicsize__ and not any("__slots__" in vars(c) for c in cls.__mro__):
        return Bare
    members = {"__slots__": (), "__array_finalize__": np.ndarray.__array_finalize__}
    return type(cls.__name__, (cls,), members)


def unfinalised(array: np.ndarray, cls: Any) -> np.ndarray:
    """A view of that class, for which `__array_finalize__` has yet to be called."""
    if cls.__array_finalize__ is np.ndarray.__array_finalize__:
        return np.ndarray.view(array, cls)
    view = np.ndarray.view(array, _bare_class(cls))
    object.__setattr__(view, "__class__", cls)
    return view


def permutation(parent: object, view: np.ndarray) -> list[int] | None:
    """The axes by which a view is its parent's transpose, if that has changed the shape."""
    if not isinstance(parent, np.ndarray) or parent.shape == view.shape:
        return None
    old, new = (sorted(zip(x.shape, x.strides, range(x.ndim))) for x in (parent, view))
    if [step[:2] for step in old] != [step[:2] for step in new] or parent.ctypes.data != view.ctypes.data:
        return None
    return [source for _, source in sorted((b[2], a[2]) for a, b in zip(old, new))]


def transposed(
    array: np.ndarray, axes: list[int], cls: type, finalise: Callable[[Any], object]
) -> np.ndarray:
    """A view of that class. `finalise` is called at the moment when NumPy would call `__array_finalize__`."""

    def hook(view: np.ndarray, parent: object) -> None:
        if parent is not array:
            object.__setattr__(view, "__class__", cls)
            finalise(view)

    hooked = type(cls.__name__, (_bare_class(cls),), {"__slots__": (), "__array_finalize__": hook})
    return np.ndarray.transpose(np.ndarray.view(array, hooked), axes)


def in_class_of(like: object, array: np.ndarray) -> np.ndarray:
    """Other numbers in the place of `like`, with its attributes, such as a unit or a mask."""
    if not is_subclassed(like):
        return array
    set_attributes(twin := unfinalised(array, type(like)), attributes(like))
    return twin


def float_parts(x: Any) -> list[Any]:
    """The floats and plain float arrays that it consists of: its fields, if it has records."""
    if isinstance(x, np.ndarray) and x.dtype.names:
        return [part for name in x.dtype.names for part in float_parts(plain(x)[name])]
    return [plain(x)] if is_inexact(x) else []
