"""Changes of shape and of the order of axes."""

from typing import Any

import numpy as np

from adjoint.rules.registry import ATTRIBUTES, linear, method, methods
from adjoint.runtime.arrays import unbroadcast


def transpose_transpose(d: Any, ans: Any, a: Any, axes: Any = None) -> Any:
    if axes is None:
        return np.transpose(d)
    order = [axis % len(axes) for axis in axes]
    return np.transpose(d, tuple([order.index(k) for k in range(len(axes))]))


linear(np.reshape, lambda d, ans, a, shape: np.reshape(d, np.shape(a)), view=True)
linear(np.ravel, lambda d, ans, a: np.reshape(d, np.shape(a)), view=True)
linear(np.expand_dims, lambda d, ans, a, axis: np.squeeze(d, axis), view=True)
linear(np.squeeze, lambda d, ans, a, axis=None: np.reshape(d, np.shape(a)), view=True)
linear(np.transpose, transpose_transpose, view=True)
linear(np.swapaxes, lambda d, ans, a, axis1, axis2: np.swapaxes(d, axis1, axis2), view=True)
linear(np.broadcast_to, lambda d, ans, array, shape: unbroadcast(d, np.shape(array)), view=True)
methods("ravel", "squeeze", "swapaxes")
ATTRIBUTES.update(T=np.transpose)


@method("reshape")
def reshape(a: Any, *shape: Any, **options: Any) -> Any:
    return np.reshape(a, shape[0] if len(shape) == 1 else shape, **options)


@method("transpose")
def transpose(a: Any, *axes: Any) -> Any:
    return np.transpose(a, axes[0] if len(axes) == 1 else axes) if axes else np.transpose(a)


@method("flatten")
def flatten(a: Any, *args: Any, **kwargs: Any) -> Any:
    return np.ravel(a, *args, **kwargs).copy()
