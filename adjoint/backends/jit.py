"""Compiles kernels, and teaches Numba the helpers that they call. Nothing else imports Numba."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.core import types
from numba.core.errors import NumbaError, NumbaWarning
from numba.cpython.unsafe.tuple import tuple_setitem
from numba.extending import overload, register_jitable

from adjoint.errors import is_strict
from adjoint.runtime import arrays, language, products, special, tapes

# NumPy's infinities and NaNs rather than Python's exceptions, and an IndexError rather than a wild read.
HELPER: dict[str, Any] = {"error_model": "numpy"}
KERNEL: dict[str, Any] = {**HELPER, "boundscheck": True, "nogil": True}


class Kernel:
    """A loop nest as native code. For argument types that Numba rejects, it stays Python."""

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self.function, self.native = function, numba.njit(**KERNEL)(function)
        self.rejection: NumbaError | None = None

    def __call__(self, *args: Any) -> Any:
        if self.rejection is None:
            try:
                if self.native.signatures:
                    return self.native(*args)
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore", NumbaWarning)
                    return self.native(*args)
            except NumbaError as error:  # raised while compiling, so nothing has run yet
                if is_strict():
                    raise
                self.rejection = error.with_traceback(None)
        return self.function(*args)


def kernel(function: Callable[..., Any]) -> Kernel:
    return Kernel(function)


def implements(function: Any) -> Any:
    return overload(function, jit_options=HELPER, strict=False)


def is_array(*kinds: Any) -> bool:
    return any(isinstance(kind, types.Array) for kind in kinds)


for helper in (
    tapes.grown,
    tapes.push_complex,
    tapes.pop_complex,
    tapes.push_shape,
    tapes.push_array,
    tapes.pop_array,
):
    register_jitable(**HELPER)(helper)
for helper in (tapes.push, tapes.pop):
    register_jitable(**HELPER, forceinline=True)(helper)


@implements(tapes.pop_shape)
def _pop_shape(tape: Any, like: Any) -> Any:
    def pop_shape(tape: Any, like: Any) -> Any:
        for k in range(len(like)):
            like = tuple_setitem(like, k, int(tapes.pop(tape)))
        return like

    return pop_shape


def _times(a: Any, b: Any) -> Any:
    product = a * b
    return product if product == product or (a != 0 and b != 0) else 0.0


def _over(a: Any, b: Any) -> Any:
    quotient = a / b
    return quotient if quotient == quotient or a != 0 else 0.0


def _elementwise(function: Any, scalar: Any) -> None:
    each = numba.vectorize(scalar)
    implements(function)(lambda a, b: (lambda a, b: each(a, b)) if is_array(a, b) else scalar)


_elementwise(products.times, _times)
_elementwise(products.over, _over)
implements(products.divide)(lambda a, b: lambda a, b: a / b)
for power in (products.power, products.real_power):
    implements(power)(lambda a, b: lambda a, b: (a * 1.0) ** b)
implements(special.real_sign)(lambda x: lambda x: np.sign(x))
implements(arrays.expand)(lambda t, shape: lambda t, shape: np.broadcast_to(t, shape).copy())
for copier in (arrays.snapshot, arrays.own):
    implements(copier)(lambda x: (lambda x: x.copy()) if is_array(x) else (lambda x: x))


@implements(arrays.unbroadcast)
def _unbroadcast(d: Any, shape: Any) -> Any:
    extra = d.ndim - len(shape)

    def unbroadcast(d: Any, shape: Any) -> Any:
        total = np.zeros(shape, d.dtype)
        for index in np.ndindex(d.shape):
            target = shape
            for k in range(len(shape)):
                target = tuple_setitem(target, k, 0 if shape[k] == 1 else index[extra + k])
            total[target] += d[index]
        return total

    return unbroadcast


@implements(products.small_product)
def _small_product(a: Any, b: Any, exact: Any) -> Any:
    """Plain loops: for the sizes that occur inside loops, calling BLAS costs more than it saves."""
    dtype = np.result_type(*(numba.np.numpy_support.as_dtype(x.dtype) for x in (a, b))).type
    times = numba.njit(inline="always")(lambda x, y, exact: products.times(x, y) if exact else x * y)

    def vectors(a: Any, b: Any, exact: Any) -> Any:
        if len(a) != len(b):
            raise ValueError("matmul: the operands have a mismatch in their core dimension")
        total = dtype(0)
        for k in range(len(a)):
            total += times(a[k], b[k], exact)
        return total

    def matrix_first(a: Any, b: Any, exact: Any) -> Any:
        result = np.empty((len(a), *b.shape[1:]), dtype)
        for i in range(len(a)):
            result[i] = products.small_product(a[i], b, exact)
        return result

    def vector_first(a: Any, b: Any, exact: Any) -> Any:
        if len(a) != len(b):
            raise ValueError("matmul: the operands have a mismatch in their core dimension")
        result = np.zeros(b.shape[1], dtype)
        for k in range(len(a)):
            for j in range(len(result)):
                result[j] += times(a[k], b[k, j], exact)
        return result

    return matrix_first if a.ndim == 2 else vector_first if b.ndim == 2 else vectors


@implements(language.check_length)
def _check_length(found: Any, count: Any) -> Any:
    def check_length(found: Any, count: Any) -> None:
        if found > count:
            raise ValueError("too many values to unpack")
        if found < count:
            raise ValueError("not enough values to unpack")

    return check_length


@implements(language.check_bound)
def _check_bound(is_bound: Any, name: Any) -> Any:
    def check_bound(is_bound: Any, name: Any) -> None:
        if not is_bound:
            raise UnboundLocalError("cannot access a local variable where it is not associated with a value")

    return check_bound
