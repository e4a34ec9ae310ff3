"""Conversions, copies, and arrays built from differentiable values."""

from typing import Any

import numpy as np

from adjoint.rules.registry import composite, linear, method, primitive



def array_transpose(
    d: Any, ans: Any, object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", ndmin: int = 0
) -> Any:
    return np.reshape(d, np.shape(object)) if ndmin else d


linear(np.array, array_transpose)
linear(
    [np.asarray, np.asanyarray, np.asarray_chkfinite],
    lambda d, ans, a, dtype=None, order=None, *, copy=None: d,
    view=True,
)
linear([np.ascontiguousarray, np.asfortranarray], lambda d, ans, a, dtype=None: d, view=True)
linear(np.copy, lambda d, ans, a, order="K": d)
linear(np.ndarray.copy, lambda d, ans, a, order="C": d)
linear([float, np.float16, np.float32, np.float64, np.complex64, np.complex128], lambda d, ans, x: d, view=True)
primitive(
    complex,
    [lambda d, ans, real, imag=0: d, lambda d, ans, real, imag=0: 1j * d],
    [lambda t, ans, real, imag=0: t, lambda t, ans, real, imag=0: 1j * t],
)


@method("copy")
def copy(a: Any, *args: Any, **kwargs: Any) -> Any:
    return np.ndarray.copy(a, *args, **kwargs) if isinstance(a, np.ndarray) else a


@method("astype")
@composite(np.astype)
def astype(x: Any, dtype: Any, order: Any = "K", *, copy: bool = True) -> Any:
    result = np.array(x, dtype, order=order) if copy else np.asarray(x, dtype, order)
    return result if isinstance(x, np.ndarray) else result[()]


@method("item")
def item(a: Any, *index: Any) -> Any:
    if len(index) == 0:
        value = np.reshape(a, ())[()]
    elif len(index) == 1 and not isinstance(index[0], tuple):
        value = np.ravel(a)[index[0]]
    else:
        value = a[index[0] if len(index) == 1 else index]
    return to_python(value)


def to_python(value: Any) -> Any:
    if isinstance(value, np.complexfloating):
        return complex(value)
    return float(value) if isinstance(value, np.floating) else bool(value) if value.dtype == bool else int(value)


@method("tolist")
def tolist(a: Any) -> Any:
    return to_python(a[()]) if np.ndim(a) == 0 else [tolist(row) for row in a]


@composite(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Any:
    return np.array(np.broadcast_to(fill_value, shape), dtype, order=order)


@composite(np.full_like)
def full_like(a: Any, fill_value: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None) -> Any:
    result = np.empty_like(a, dtype, order, shape=shape)
    result[...] = fill_value
    return result
