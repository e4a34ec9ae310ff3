"""Matrix and vector products."""

import operator
from typing import Any

import numpy as np

from adjoint.rules.reductions import count
from adjoint.rules.registry import composite, methods, primitive
from adjoint.runtime.arrays import unbroadcast
from adjoint.runtime.products import matrix_times, times


def swapped(a: Any) -> Any:
    return np.transpose(a) if np.ndim(a) == 2 else np.swapaxes(a, -1, -2)


def matmul_by_left(d: Any, ans: Any, a: Any, b: Any) -> Any:
    if np.ndim(b) == 1:
        return times(d, b) if np.ndim(a) == 1 else times(d[..., None], b)
    if np.ndim(a) == 1:
        if np.ndim(b) == 2:
            return matrix_times(b, d)
        return unbroadcast(matrix_times(b, d[..., None])[..., 0], np.shape(a))
    product = matrix_times(d, swapped(b))
    return product if np.ndim(b) == 2 else unbroadcast(product, np.shape(a))


def matmul_by_right(d: Any, ans: Any, a: Any, b: Any) -> Any:
    if np.ndim(a) == 1:
        return times(d, a) if np.ndim(b) == 1 else times(a[:, None], d[..., None, :])
    if np.ndim(a) > 2 and np.ndim(b) <= 2:
        # One large product, rather than a stack of small ones and their sum.
        rows = count(a, tuple(range(np.ndim(a) - 1)))
        a, d = np.reshape(a, (rows, np.shape(a)[-1])), np.reshape(d, (rows, *np.shape(b)[1:]))
    if np.ndim(b) == 1:
        return matrix_times(d, a)
    product = matrix_times(swapped(a), d)
    return product if np.ndim(a) == 2 else unbroadcast(product, np.shape(b))


primitive(
    [np.matmul, operator.matmul, matrix_times],
    [matmul_by_left, matmul_by_right],
    [lambda t, ans, a, b: matrix_times(t, b), lambda t, ans, a, b: matrix_times(a, t)],
)
primitive(
    np.vdot,
    [
        lambda d, ans, a, b: np.reshape(conjugate(times(d, b)), np.shape(a)),
        lambda d, ans, a, b: np.reshape(times(d, conjugate(a)), np.shape(b)),
    ],
    [lambda t, ans, a, b: np.vdot(t, b), lambda t, ans, a, b: np.vdot(a, t)],
)
methods("dot")


def conjugate(x: Any) -> Any:
    return np.conj(x) if np.iscomplexobj(x) else x


@composite(np.dot)
def dot(a: Any, b: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    if a.ndim == 0 or b.ndim == 0:
        return a * b
    return a @ b if b.ndim <= 2 else np.tensordot(a, b, (-1, -2))
