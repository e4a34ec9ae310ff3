"""The table of lowerings, and what they share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from adjoint.backends.kernel.library.dtypes import dtype_of
from adjoint.backends.kernel.library.list_stacks import Stack
from adjoint.backends.kernel.loop_ir.builder import Builder
from adjoint.backends.kernel.loop_ir.nodes import Array, Dims, Name, Numeric, Scalar, as_integer, dims_of
from adjoint.backends.kernel.loop_ir.operations import INT, Literal
from adjoint.backends.kernel.unsupported import Unsupported
from adjoint.errors import a_kind_of
from adjoint.ir.nodes import Op
from adjoint.ir.polynomials import Poly, poly

F = TypeVar("F", bound=Callable[..., Any])
LOWERINGS: dict[object, Callable[..., Any]] = {}


def lowers(*functions: object) -> Callable[[F], F]:
    """Registers `lowering(call, *args, **kwargs)`. Arguments that it does not take keep a call in Python."""

    def register(lowering: F) -> F:
        LOWERINGS.update(dict.fromkeys(functions, lowering))
        return lowering

    return register


@dataclass
class Call:
    """A call that is being lowered. Its methods check an argument, which may be any constant, and convert it."""

    b: Builder
    op: Op

    @property
    def dtype(self) -> np.dtype:
        return dtype_of(self.op.results[0].type)

    def number(self, value: object) -> Numeric:
        """A scalar or an array, as NumPy would make of this argument."""
        if isinstance(value, (tuple, list)):
            return self.stack(value)
        if isinstance(value, Stack):
            return value.as_array(self.b)
        if not isinstance(value, (Array, Poly, Name, Literal)):
            raise Unsupported(f"it computes with {a_kind_of(value)}")
        return value

    def array(self, value: object) -> Array:
        return self.b.settled(self.b.as_array(self.number(value)))

    def scalar(self, value: object, dtype: np.dtype) -> Scalar:
        return self.b.cast(self.b.load(self.number(value)), dtype)

    def stack(self, parts: Sequence[object]) -> Array:
        b, items = self.b, [*map(self.number, parts)]
        if len({len(dims_of(item)) for item in items}) != 1:
            raise Unsupported("it makes an array of no items, or of unlike ones")
        for item in items:
            for m, n in zip(dims_of(items[0]), dims_of(item)):
                b.same(m, n)
        dtype = np.result_type(*(item.dtype for item in items))
        result = b.empty((poly(len(items)), *dims_of(items[0])), dtype)
        for k, item in enumerate(items):
            b.assign(Array(result.pointer, result.strides[0] * k, result.dims[1:], result.strides[1:]), item)
        return result

    def integer(self, value: object) -> Poly:
        value = self.number(value)
        if dims_of(value) or value.dtype.kind not in "iu":
            raise Unsupported("it has an index or a length that may not be an integer")
        return self.b.resolve(as_integer(self.scalar(value, INT)))

    def shape(self, value: object) -> Dims:
        return tuple(map(self.integer, value if isinstance(value, (tuple, list)) else [value]))


def static(value: object) -> Any:
    """The Python value of an option."""
    if isinstance(value, (tuple, list)):
        return tuple(map(static, value))
    if isinstance(value, Poly) and value.constant is not None:
        return value.constant
    if isinstance(value, (Poly, Name, Array)):
        raise Unsupported("an axis or an option is known only at run time")
    return value.value if isinstance(value, Literal) else value


def axes_of(axis: object, rank: int) -> list[int]:
    known = static(axis)
    given = range(rank) if known is None else known if isinstance(known, tuple) else [known]
    if not all(-rank <= k < rank for k in given):
        raise Unsupported("an axis is out of range")
    return [k % rank for k in given]
