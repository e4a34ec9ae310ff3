"""The table of lowerings, and what they share."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from adjoint.analysis.activity import joins, reachable
from adjoint.backends.kernel.loop_ir.builder import Builder, dims_of
from adjoint.backends.kernel.loop_ir.names import INT, Name
from adjoint.backends.kernel.loop_ir.nodes import Array, Literal, Unsupported
from adjoint.errors import a_kind_of
from adjoint.ir.nodes import Loop, Op, Var, variables, walk
from adjoint.ir.polynomials import Poly, poly
from adjoint.ir.types import PYTHON_NUMBERS, Number, Type

F = TypeVar("F", bound=Callable[..., Any])
DTYPES = frozenset(map(np.dtype, "? i1 i2 i4 i8 u1 u2 u4 f4 f8 c8 c16".split()))
LOWERINGS: dict[Any, Callable[..., Any]] = {}


def lowers(*functions: Any) -> Callable[[F], F]:
    """Registers `lowering(call, *args, **kwargs)`. Arguments that it does not take keep a call in Python."""

    def register(lowering: F) -> F:
        LOWERINGS.update(dict.fromkeys(functions, lowering))
        return lowering

    return register


def dtype_of(typ: Type) -> np.dtype[Any]:
    """The one dtype in which a value of this type is kept."""
    if not isinstance(typ, Number):
        raise Unsupported("it has a value that is not a number or an array")
    dtype = typ.common_dtype
    if dtype not in DTYPES:
        raise Unsupported(f"it has numbers of type {dtype}")
    if typ.array and len({d.kind for d in typ.dtypes}) > 1:
        raise Unsupported("the type of an array's elements changes")
    if np.bool_ in typ.scalars and dtype.kind != "b":  # two of NumPy's booleans add up to one
        raise Unsupported("a variable is a NumPy boolean at one time and a number at another")
    return INT if is_mixed_integer(typ) else dtype


def is_mixed_integer(typ: Type) -> bool:
    """Whether it is Python's integer at one time, and at another one of NumPy's that could not hold it."""
    return isinstance(typ, Number) and int in typ.scalars and typ.category == "i" and typ.common_dtype != INT


def check_carried_precision(loop: Loop) -> None:
    """A Python number that may become a narrower one is kept narrow, so must not be computed on pass after pass."""
    sources: dict[Var, list[Var]] = defaultdict(list)
    for stmt in walk(loop.body):
        for source, target in joins(stmt):
            sources[target] += variables([source])
    carried = reachable(variables(loop.body.outs), sources)
    for op in walk(loop.body):
        for var in carried.intersection(op.results) if isinstance(op, Op) else ():
            if isinstance(typ := var.type, Number) and (wide := typ.scalars & (PYTHON_NUMBERS - {bool})):
                if dtype_of(typ) != np.result_type(*wide, dtype_of(typ)):
                    raise Unsupported(f"`{var.name or 'a value'}` may be a Python number or a narrower one")


@dataclass
class Call:
    b: Builder
    op: Op

    @property
    def dtype(self) -> np.dtype[Any]:
        return dtype_of(self.op.results[0].type)

    def number(self, value: Any) -> Any:
        """A scalar or an array, as NumPy would make of this argument."""
        if isinstance(value, (tuple, list)):
            return self.stack(list(value))
        if hasattr(value, "as_array"):
            return value.as_array(self.b)
        if not isinstance(value, (Array, Poly, Name, Literal)):
            raise Unsupported(f"it computes with {a_kind_of(value)}")
        return value

    def array(self, value: Any) -> Array:
        return self.b.settled(self.b.as_array(self.number(value)))

    def stack(self, items: list[Any]) -> Array:
        b, items = self.b, [*map(self.number, items)]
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

    def integer(self, value: Any) -> Poly:
        value = self.number(value)
        if dims_of(value) or value.dtype.kind not in "iu":
            raise Unsupported("it has an index or a length that may not be an integer")
        return self.b.resolve(self.b.cast(self.b.load(value), INT))

    def shape(self, value: Any) -> tuple[Poly, ...]:
        return tuple(map(self.integer, value if isinstance(value, (tuple, list)) else [value]))


def static(value: Any) -> Any:
    """The Python value of an option."""
    if isinstance(value, (tuple, list)):
        return tuple(map(static, value))
    if isinstance(value, Poly) and value.constant is not None:
        return value.constant
    if isinstance(value, (Poly, Name, Array)):
        raise Unsupported("an axis or an option is known only at run time")
    return value.value if isinstance(value, Literal) else value


def axes_of(axis: Any, rank: int) -> list[int]:
    axis = static(axis)
    given = range(rank) if axis is None else axis if isinstance(axis, tuple) else [axis]
    if not all(-rank <= k < rank for k in given):
        raise Unsupported("an axis is out of range")
    return [k % rank for k in given]
