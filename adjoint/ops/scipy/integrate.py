"""Integrals of samples."""

from typing import Any

import numpy as np
from scipy import integrate

from adjoint.ops.registry import composite


@composite(integrate.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    return np.trapezoid(y, x, dx, axis)


@composite(integrate.cumulative_trapezoid)
def cumulative_trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1, initial: Any = None) -> Any:
    y = np.swapaxes(np.asarray(y), axis, -1)
    if y.shape[-1] == 0:
        raise ValueError("At least one point is required along `axis`.")
    if x is not None:
        x = np.asarray(x)
        if x.ndim not in (1, y.ndim):
            raise ValueError("If given, shape of x must be 1-D or the same as y.")
        dx = np.diff(x if x.ndim == 1 else np.swapaxes(x, axis, -1))
        if dx.shape[-1] != y.shape[-1] - 1:
            raise ValueError("If given, length of x along axis must be the same as y.")
    elif np.ndim(dx):
        dx = np.swapaxes(np.array(dx, ndmin=y.ndim), axis, -1)
    totals = np.cumsum(dx * (y[..., 1:] + y[..., :-1]) / 2.0, -1)
    if initial is not None:
        if initial != 0:
            raise ValueError("`initial` must be `None` or `0`.")
        totals = np.concatenate([np.zeros((*totals.shape[:-1], 1), totals.dtype), totals], -1)
    return np.swapaxes(totals, axis, -1)
