"""Decides what becomes of each call into scipy.sparse."""

from __future__ import annotations

from typing import Any

from adjoint.adapters.common import Operations
from adjoint.adapters.protocols import Args, Function, Kwargs
from adjoint.adapters.sparse import computing, moving
from adjoint.adapters.sparse.entries import (
    on_copies,
)
from adjoint.adapters.sparse.matrix_type import SHAPE, is_sparse
from adjoint.dynamic.calls import Calls
from adjoint.ops.hooks import DECLINED
from adjoint.runtime.modules import defining_module
from adjoint.runtime.sparse import PADDED

OPERATIONS = Operations(moving.OPERATIONS | computing.OPERATIONS)
PROPERTIES = set(
    """shape get_shape ndim dtype nnz getnnz size format getformat row col blocksize keys issparse isspmatrix
    has_sorted_indices has_canonical_format __len__ __repr__ __str__ __contains__""".split()
)
QUESTIONS = set(
    "nonzero count_nonzero argmax argmin __bool__ __eq__ __ne__ __lt__ __le__ __gt__ __ge__".split()
)
THROUGH_SOURCE = set("T mT H A getH trace __iter__ __getattr__ __iadd__ __isub__".split())


def adapt(calls: Calls, f: Function, args: Args, kwargs: Kwargs) -> Any:
    name = f.__name__
    if name in PROPERTIES or name.startswith("isspmatrix_") or f is SHAPE:
        return f(*args, **kwargs)
    if name in QUESTIONS:
        return on_copies(calls, f, *args, **kwargs)
    if name in THROUGH_SOURCE or defining_module(f).endswith("._sputils"):
        return DECLINED
    if name not in OPERATIONS:
        way_out = "use a sparse operation that has one, or work on `.data` or `.toarray()`."
        calls.refuse(f"`{name}` of scipy.sparse has no derivative rule", way_out)
    if kwargs.get("out") is not None:
        calls.refuse(f"`{name}` of scipy.sparse is given `out`", "leave it out.")
    result = OPERATIONS.run(calls, f, args, kwargs)
    if is_sparse(result) and any(PADDED in vars(x) for x in args if is_sparse(x)):
        setattr(result, PADDED, True)
    return result
