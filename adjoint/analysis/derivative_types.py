"""The types of tangents and cotangents."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from adjoint.ir.types import Number, Seq, Type, is_inexact


def derivative_type(typ: Type) -> Type:
    """The type of a tangent or cotangent."""
    if isinstance(typ, Seq):
        item = derivative_type(typ.item or Number(frozenset({float})))
        assert isinstance(item, Number)
        return Seq(item, typ.is_tape)
    assert isinstance(typ, Number)
    dtypes = (
        {dtype for dtype in typ.dtypes if dtype.kind == typ.category}
        if is_inexact(typ)
        else {np.dtype(float)}
    )
    return Number(frozenset(dtype.type for dtype in dtypes), typ.shape, typ.array, True)


def seed_type(typ: Type) -> Type:
    """A seed has its value's dtype at run time. So where the value may be real or complex, so may the seed."""
    own = derivative_type(typ)
    if not (isinstance(typ, Number) and isinstance(own, Number)):
        return own
    return replace(own, scalars=own.scalars | {dtype.type for dtype in typ.dtypes if dtype.kind == "f"})
