"""Functions that do not read the values of their arguments: measures, dtypes, and arrays made from a shape."""

from typing import Any

import numpy as np

from adjoint.ir.nodes import Atom, Pack
from adjoint.ir.shapes import dims_given
from adjoint.ir.types import Dims
from adjoint.ops import type_rules
from adjoint.ops.registry import ATTRIBUTES, available, constant, like
from adjoint.ops.traits import Trait

constant(
    len,
    np.shape,
    np.size,
    np.ndim,
    np.result_type,
    np.iscomplexobj,
    np.isrealobj,
    tie=None,
    traits=Trait.STATIC_TYPE | Trait.DENSE | Trait.METADATA,
)
constant(
    *available(np, "isscalar iterable isfortran shares_memory may_share_memory broadcast_shapes"),
    *available(np, "dtype finfo iinfo can_cast issubdtype isdtype promote_types min_scalar_type common_type"),
    tie=None,
    traits=Trait.STATIC_TYPE | Trait.DENSE,
)
ATTRIBUTES.update(shape=np.shape, ndim=np.ndim, size=np.size, dtype=np.result_type)


def batched_like(f: Any, stacked: Any, x: Any, dtype: Any = None) -> Any:
    return f(x) if dtype is None else f(x, dtype)


def eye_lengths(n: Atom, m: Atom | None = None, **kwargs: Atom) -> Dims | None:
    return dims_given(Pack(tuple, (n, m or kwargs.get("M", n))))


constant(np.zeros, tie=None, traits=Trait.STATIC, type=type_rules.filled)
like(np.zeros, np.ones, np.empty, traits=Trait.DENSE)
constant(
    np.ones_like,
    np.empty_like,
    tie=None,
    traits=Trait.STATIC | Trait.DENSE,
    type=type_rules.like_first,
    batch=batched_like,
)
constant(
    np.zeros_like,
    tie=None,
    traits=Trait.STATIC | Trait.LINEAR,
    type=type_rules.like_first,
    batch=batched_like,
)
constant(np.eye, tie=None, traits=Trait.STATIC, type=type_rules.lengths(eye_lengths))
constant(
    np.identity, np.tri, np.hanning, np.hamming, np.blackman, np.bartlett, tie=None, traits=Trait.STATIC_TYPE
)
