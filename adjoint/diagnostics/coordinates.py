"""The floats in nested values as one real vector, whose entries have names such as `params['w'][2, 0]`."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from adjoint.runtime import trees
from adjoint.runtime.subclasses import in_class_of, plain


def _named_leaves(x: object, name: str, ancestors: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
    """In the order of `trees.leaves`."""
    items = trees.children(x)
    if items is None:
        yield name, x
    elif id(x) not in ancestors:
        for key, item in items.items():
            if type(key) is trees.Attribute:
                step = repr(key)
            elif isinstance(x, tuple) and (fields := getattr(x, "_fields", None)):
                step = f".{fields[key]}"
            else:
                step = f"[{key!r}]" if isinstance(x, (dict, list, tuple, deque, np.ndarray)) else f".{key}"
            yield from _named_leaves(item, name + step, (*ancestors, id(x)))


class Coordinates:
    """A complex number has two: its real part and its imaginary part."""

    def __init__(self, values: list[Any], names: list[str]) -> None:
        self.values = values
        every = [pair for value, name in zip(values, names) for pair in _named_leaves(value, name)]
        self.is_float = [trees.is_inexact(leaf) for _, leaf in every]
        self.leaves = [pair for pair, is_float in zip(every, self.is_float) if is_float]
        sizes = [np.size(leaf) * (2 if np.iscomplexobj(leaf) else 1) for _, leaf in self.leaves]
        self.starts = np.cumsum([0, *sizes])
        self.size = int(self.starts[-1])
        self.precision = max((float(np.finfo(np.result_type(x)).eps) for _, x in self.leaves), default=0.0)

    def vector(self, values: list[Any]) -> Any:
        """For values of the same structure. Raises `ValueError` for others."""
        leaves = [leaf for value in values for leaf in trees.leaves(value)]
        found = [leaf for leaf, is_float in zip(leaves, self.is_float, strict=True) if is_float]
        parts = [np.zeros(0)]
        for (name, like), leaf in zip(self.leaves, found):
            if np.shape(leaf) != np.shape(like):
                raise ValueError(f"{name} has shape {np.shape(like)}, and then {np.shape(leaf)}")
            if np.iscomplexobj(leaf) and not np.iscomplexobj(like):
                raise ValueError(f"{name} is real, and then complex")
            parts.append(np.array(leaf, complex if np.iscomplexobj(like) else float).ravel().view(float))
        return np.concatenate(parts)

    def values_at(self, vector: np.ndarray, widened: bool = False) -> list[Any]:
        """New values that hold these numbers: in their own dtypes, or `widened` to 64 bits."""
        bounds = zip(self.starts, self.starts[1:])

        def filled(like: Any) -> Any:
            if not trees.is_inexact(like):
                return like
            numbers = vector[slice(*next(bounds))].view(complex if np.iscomplexobj(like) else float)
            new = np.empty_like(plain(like), numbers.dtype if widened else None)
            new[...] = numbers.reshape(np.shape(like))
            if isinstance(like, np.ndarray):
                return in_class_of(like, new)
            return new[()] if isinstance(like, np.generic) else new.item()

        return [trees.map_leaves(filled, value) for value in self.values]

    def name_of(self, entry: int) -> str:
        k = int(np.searchsorted(self.starts, entry, "right")) - 1
        (name, leaf), offset, part = self.leaves[k], entry - self.starts[k], ""
        if np.iscomplexobj(leaf):
            offset, part = offset // 2, (".real", ".imag")[offset % 2]
        index = ", ".join(map(str, np.unravel_index(offset, np.shape(leaf))))
        return f"{name}[{index}]{part}" if index else name + part
