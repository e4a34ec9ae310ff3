"""The dtypes in which a kernel keeps its values."""

from __future__ import annotations

import numpy as np

from adjoint.backends.kernel.loop_ir.operations import INT
from adjoint.backends.kernel.unsupported import Unsupported
from adjoint.ir.types import Number, Type

DTYPES = frozenset(map(np.dtype, "? i1 i2 i4 i8 u1 u2 u4 f4 f8 c8 c16".split()))


def dtype_of(typ: Type) -> np.dtype:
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
