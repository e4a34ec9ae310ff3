"""What is known of the shapes of operands."""

from __future__ import annotations

import numpy as np

from adjoint.ir.nodes import Atom, Pack, is_static, static_value
from adjoint.ir.types import Dims, Number, Seq, Shape, broadcast


def shape_of(atom: Atom) -> Dims | None:
    typ = atom.type
    if isinstance(atom, Pack) and atom.cls in (tuple, list):
        inner = broadcast(*map(shape_of, atom.items))
        return None if inner is None else (len(atom.items), *inner)
    if isinstance(typ, Seq):
        return None if typ.item is None or typ.item.shape is None else (None, *typ.item.shape)
    return typ.shape if isinstance(typ, Number) else None


def dims_given(atom: Atom) -> Dims | None:
    """The lengths that a `shape` argument asks for."""
    typ = atom.type
    if isinstance(atom, Pack):
        return tuple(getattr(item.type, "size", None) for item in atom.items)
    if isinstance(typ, Shape):
        return typ.dims
    return (typ.size,) if isinstance(typ, Number) and typ.shape == () else None


def element_types(typ: Number) -> frozenset[type]:
    return frozenset(dtype.type for dtype in typ.dtypes)


def axes_of(axis: Atom, rank: int) -> list[int] | None:
    if not is_static(axis) or not rank:
        return None
    value = static_value(axis)
    return list(range(rank)) if value is None else [k % rank for k in np.atleast_1d(value)]
