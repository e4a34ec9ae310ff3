"""What Numba's rules ask of a route. A `V` is a real one, or what the specialiser holds in its place."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn, Protocol, TypeVar

import numpy as np

from adjoint.ir.types import Number

V = TypeVar("V")
Function = Callable[..., Any]
UNKNOWN: Any = object()
WORD = 63
"""The bits of an integer about which nothing is known but that it fits in an int64."""


class Route(Protocol[V]):
    def call(self, f: Function, /, *args: V, **kwargs: V) -> V:
        """Follows a call of a real function."""

    def as_libm(self, f: np.ufunc, /, *args: V) -> V:
        """Calls a ufunc on scalars, for which `math` would do too wherever it does not raise."""

    def draw(self, compiled: Function, f: Function, args: Sequence[V], kwargs: dict[str, V]) -> V:
        """Runs a compiled function that makes the random draw `f`."""

    def unfollowed(self, compiled: Function, f: Function, x: V) -> V:
        """Runs a compiled function in place of `f`, whose result has no derivative."""

    def constant(self, value: object) -> V: ...

    def known(self, x: V) -> Any:
        """What it is sure to be, or `UNKNOWN`."""

    def type_of(self, x: V) -> Number | None: ...

    def items(self, x: V) -> Sequence[V] | None:
        """Those of a plain tuple."""

    def tuple_of(self, items: Sequence[V]) -> V: ...

    def numba_type(self, x: V) -> Any: ...

    def has_singles(self, x: V) -> bool:
        """Whether it is of single precision, or holds something that is."""

    def bits(self, x: V) -> int:
        """How many the magnitude of an integer may need. More than `WORD` only if it is sure to."""

    def varies(self, *values: V) -> bool: ...

    def may_overlap(self, a: V, b: V) -> bool:
        """Whether two arrays have elements in common, at different indices."""

    def refuse(self, cause: str, way_out: str) -> NoReturn: ...
