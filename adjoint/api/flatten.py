"""`flatten`: nested parameters as the one real vector that optimisers want."""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Callable
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from adjoint.dynamic.calls import Calls, handles
from adjoint.errors import UsageError, a_kind_of
from adjoint.runtime import arrays, language, trees

# Each part is a callable object that takes the vector, in code plain enough for the compiler to inline.


class Fixed:
    """A leaf that is no float."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __call__(self, vector: np.ndarray) -> Any:
        return self.value


class Floats:
    def __init__(self, like: Any, start: int) -> None:
        self.is_array, self.is_complex = isinstance(like, np.ndarray), bool(np.iscomplexobj(like))
        self.type = like.dtype.type if self.is_array else type(like)
        self.shape, self.start = np.shape(like), start
        self.stop = start + int(np.size(like)) * (1 + self.is_complex)

    def __call__(self, vector: np.ndarray) -> Any:
        part = vector[self.start : self.stop]
        if self.is_complex:
            part = part[::2] + 1j * part[1::2]
        return np.reshape(part, self.shape).astype(self.type) if self.is_array else self.type(part[0])


class Container:
    def __init__(self, like: Any, parts: dict[Any, Callable[[np.ndarray], object]]) -> None:
        self.type, self.keys, self.parts = type(like), tuple(parts), tuple(parts.values())
        self.is_sequence = self.type in (tuple, list)
        self.is_named = isinstance(like, tuple) and hasattr(like, "_fields") and not trees.attributes(like)
        self.empty = None
        is_usual = self.is_sequence or self.is_named or self.type is dict
        if isinstance(like, (dict, list, tuple, deque, np.ndarray, MappingProxyType)) and not is_usual:
            self.empty = trees.rebuilt(
                like, dict.fromkeys(parts)
            )  # it keeps such settings as a default factory

    def __call__(self, vector: np.ndarray) -> Any:
        items = [part(vector) for part in self.parts]
        if self.is_sequence:
            return self.type(items)
        if self.is_named:
            return self.type(*items)
        fields = dict(zip(self.keys, items))
        if self.empty is None:
            return fields if issubclass(self.type, dict) else language.assemble(self.type, fields)
        return trees.rebuilt(self.empty, fields)


class Unflatten:
    """Takes a vector to a new tree like the one that was flattened."""

    def __init__(self, tree: object) -> None:
        self.size = 0
        self.build = self._plan(tree, ())

    def _plan(self, x: object, ancestors: tuple[int, ...]) -> Callable[[Any], Any]:
        if id(x) in ancestors:
            raise UsageError(f"flatten is given {a_kind_of(x)} that contains itself")
        if (items := trees.children(x)) is not None:
            return Container(x, {key: self._plan(item, (*ancestors, id(x))) for key, item in items.items()})
        if not trees.is_inexact(x):
            return Fixed(x)
        if isinstance(x, np.ndarray) and type(x) not in (np.ndarray, np.memmap):
            raise UsageError(f"flatten takes plain arrays, not {a_kind_of(x)}")
        part = Floats(x, self.size)
        self.size = part.stop
        return part

    def __call__(self, vector: ArrayLike) -> Any:
        vector = np.asarray(vector)
        if vector.ndim != 1 or len(vector) != self.size:
            raise UsageError(f"unflatten takes a vector of length {self.size}, not shape {vector.shape}")
        return self.build(vector)

    def __reduce__(self) -> Any:
        """It is stored as `flatten(zeros)[1]`, so that no internal layout becomes a format."""
        return operator.getitem, (_Flattened(self(np.zeros(self.size))), 1)


class _Flattened:
    def __init__(self, tree: object) -> None:
        self.tree = tree

    def __reduce__(self) -> Any:
        return flatten, (self.tree,)


def flatten(tree: object) -> tuple[np.ndarray, Callable[[Any], Any]]:
    """Returns `(vector, unflatten)`: the floats of `tree` in one new real vector, and the way back.

    A complex number takes two entries. Other leaves stay out of the vector, and `unflatten` puts them back,
    so a gradient flattens in step with its argument. A tree made only of integers is taken as float64.
    """
    return _flatten(operator.call, tree)


flatten.__module__ = "adjoint"  # what a pickle refers to


@handles(flatten)
def _flatten_inside_a_derivative(calls: Calls, _: object, tree: object) -> Any:
    return _flatten(calls.apply, tree)


def _flatten(call: Callable[..., Any], tree: object) -> tuple[np.ndarray, Callable[[Any], Any]]:
    tree = trees.to_floats(tree) if trees.is_integers(tree) else tree
    unflatten = Unflatten(tree)
    parts = [call(arrays.real_entries, leaf) for leaf in trees.leaves(tree) if trees.is_inexact(leaf)]
    return call(np.concatenate, parts) if parts else np.zeros(0), unflatten
