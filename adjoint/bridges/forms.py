"""Nested arguments and results, as the flat lists of arrays that frameworks deal in."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

from adjoint.api.flatten import Container, Fixed
from adjoint.errors import UsageError, a_kind_of
from adjoint.runtime import trees

T = TypeVar("T")
Path = tuple[object, ...]
Builder = Callable[[Any], Any]
"""Takes values by name to a tree."""
GUESSED_LENGTH = 3


class Spec(NamedTuple):
    """What is known of an array before it has a value. A length may be None."""

    shape: tuple[int | None, ...]
    dtype: np.dtype[Any]

    @property
    def is_inexact(self) -> bool:
        return self.dtype.kind in "fc"

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"

    def admits(self, other: Spec) -> bool:
        return (
            len(self.shape) == len(other.shape)
            and all(n in (None, m) for n, m in zip(self.shape, other.shape))
            and np.can_cast(other.dtype, self.dtype, "same_kind")
        )

    def example(self) -> np.ndarray:
        """Values that most functions accept: positive, increasing, and positive definite if square."""
        shape = tuple(GUESSED_LENGTH if n is None else n for n in self.shape)
        if not self.is_inexact:  # a count, or else indices
            return np.full(shape, not shape, self.dtype)
        x = np.linspace(0.3, 0.7, int(np.prod(shape))).reshape(shape)
        if len(shape) > 1 and shape[-1] == shape[-2]:
            x = (x + np.swapaxes(x, -1, -2)) / (2 * shape[-1]) + np.eye(shape[-1])
        return x.astype(self.dtype)


def name_at(position: int) -> str:
    """Arrays go by name, since the compiler takes a string for a constant and an index for a variable."""
    return f"x{position}"


def named(arrays: Iterable[T]) -> dict[str, T]:
    return {name_at(k): x for k, x in enumerate(arrays)}


class Picked:
    def __init__(self, name: str) -> None:
        self.name = name

    def __call__(self, values: dict[str, object]) -> object:
        return values[self.name]


def split(tree: object, is_array: Callable[[object], bool]) -> tuple[Builder, list[Any], dict[str, object]]:
    """The way back, the arrays, and the constants: the largest parts that hold no array."""
    arrays: list[object] = []
    constants: dict[str, object] = {}
    known: dict[int, tuple[object, Builder | None]] = {}

    def constant(x: object) -> Builder:
        constants[name := f"c{len(constants)}"] = x
        return Picked(name)

    def plan(x: object, depth: int) -> Builder | None:
        if is_array(x):
            arrays.append(x)
            return Picked(name_at(len(arrays) - 1))
        if id(x) not in known and depth < trees.DEEPEST and (items := trees.children(x)):
            known[id(x)] = x, None
            parts = {key: plan(item, depth + 1) for key, item in items.items()}
            if any(parts.values()):
                known[id(x)] = x, Container(x, {key: parts[key] or constant(items[key]) for key in items})
        return known[id(x)][1] if id(x) in known else None

    return plan(tree, 0) or constant(tree), arrays, constants


def private_copy(x: Any) -> Any:
    """Of arrays, and the plain containers around them. Other objects may have an identity that matters."""
    if isinstance(x, np.ndarray):
        return x.copy("K")
    if type(x) is dict:
        return {key: private_copy(item) for key, item in x.items()}
    return type(x)(map(private_copy, x)) if type(x) in (tuple, list) else x


def _is_array(x: object) -> bool:
    return hasattr(x, "shape") and hasattr(x, "dtype")


def entries(tree: object, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """The leaves of a result."""
    trees.check_depth(len(path))
    items = None if _is_array(tree) or trees.is_wrapper(tree) else trees.children(tree)
    if items is None:
        yield path, tree
    for key, item in (items or {}).items():
        yield from entries(item, (*path, key))


def _place(path: Path) -> str:
    return "result" + "".join(f"[{key!r}]" for key in path)


def _is_label(x: object) -> bool:
    return x is None or isinstance(x, str)


def _spec_of(x: Any) -> Spec:
    x = x if _is_array(x) else np.asarray(x)
    return Spec(tuple(x.shape), np.dtype(x.dtype))


def check_result(result: object, name: str) -> None:
    """Anything else might hold a derivative that the framework would never hear of."""
    for path, x in entries(result):
        is_plain = type(x) is np.ndarray or isinstance(x, (int, float, complex, np.generic))
        if not (_is_label(x) or (is_plain and _spec_of(x).dtype.kind in "biufc")):
            raise UsageError(
                f"the {_place(path)} of {name} is {a_kind_of(x)}, which is no plain array of numbers\n"
                "Way out: return `np.asarray` of it, or leave it out."
            )


class Form:
    """A result without its numbers. Its floats have the precision `real`, if that is given."""

    def __init__(self, like: object, real: np.dtype[Any] | None = None) -> None:
        self.specs: dict[Path, Spec] = {}
        self.labels: dict[Path, object] = {}
        for path, x in entries(like):
            if _is_label(x):
                self.labels[path] = x
                continue
            shape, dtype = spec = _spec_of(x)
            if real is not None and spec.is_inexact:
                dtype = real if dtype.kind == "f" else np.result_type(real, np.complex64)
            self.specs[path] = Spec(shape, dtype)
        self.inexact = [path for path, spec in self.specs.items() if spec.is_inexact]
        labels = {path: Fixed(x) for path, x in self.labels.items()}
        self._build = _builder(like, labels | _picked(self.specs))
        self.cotangent = _builder(
            like, dict.fromkeys([*labels, *self.specs], Fixed(None)) | _picked(self.inexact)
        )
        """Takes the cotangents of the floats, by name."""

    def build(self, arrays: Iterable[object]) -> Any:
        return self._build(named(arrays))

    def difference(self, result: object) -> str | None:
        found = dict(entries(result))
        for path in [*self.specs, *self.labels, *found]:
            if (path in found) != (path in self.specs or path in self.labels):
                return f"its {_place(path)} is {'not expected' if path in found else 'missing'}"
            expected = self.specs[path] if path in self.specs else self.labels[path]
            given = found[path] if _is_label(found[path]) else _spec_of(found[path])
            are_arrays = path in self.specs and isinstance(given, Spec)
            if not (self.specs[path].admits(given) if are_arrays else given == expected):
                return f"its {_place(path)} is {given}, where {expected} was expected"
        return None

    def flatten(self, result: object) -> list[np.ndarray]:
        """New arrays, since a pullback may hold f's own."""
        found = dict(entries(result))
        return [np.array(found[path], spec.dtype, order="C") for path, spec in self.specs.items()]


def _picked(paths: Iterable[Path]) -> dict[Path, Builder]:
    return {path: Picked(name) for name, path in named(paths).items()}


def _builder(like: object, places: Mapping[Path, Builder], path: Path = ()) -> Builder:
    if path in places:
        return places[path]
    items = trees.children(like) or {}
    return Container(like, {key: _builder(item, places, (*path, key)) for key, item in items.items()})
