"""What Numba's rules ask of a route. A value is a real one, or what the specialiser holds in its place."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn, Protocol

from adjoint.ir.types import Number

Value = Any
UNKNOWN: Any = object()
WORD = 63
"""The bits of an integer about which nothing is known but that it fits in an int64."""


class Route(Protocol):
    def call(self, f: Any, /, *args: Value, **kwargs: Value) -> Value:
        """Follows a call of a real function."""

    def as_libm(self, f: Any, /, *args: Value) -> Value:
        """Calls a ufunc on scalars, for which `math` would do too wherever it does not raise."""

    def draw(self, compiled: Any, f: Any, args: Sequence[Value], kwargs: dict[str, Value]) -> Value:
        """Runs a compiled function that makes the random draw `f`."""

    def unfollowed(self, compiled: Any, f: Any, x: Value) -> Value:
        """Runs a compiled function in place of `f`, whose result has no derivative."""

    def constant(self, value: Any) -> Value: ...

    def known(self, x: Value) -> Any:
        """What it is sure to be, or `UNKNOWN`."""

    def type_of(self, x: Value) -> Number | None: ...

    def items(self, x: Value) -> Sequence[Value] | None:
        """Those of a plain tuple."""

    def tuple_of(self, items: Sequence[Value]) -> Value: ...

    def numba_type(self, x: Value) -> Any: ...

    def has_singles(self, x: Value) -> bool:
        """Whether it is of single precision, or holds something that is."""

    def bits(self, x: Value) -> int:
        """How many the magnitude of an integer may need. More than `WORD` only if it is sure to."""

    def varies(self, *values: Value) -> bool: ...

    def may_overlap(self, a: Value, b: Value) -> bool:
        """Whether two arrays have elements in common, at different indices."""

    def refuse(self, cause: str, way_out: str) -> NoReturn: ...
