"""What each solver of scipy.optimize makes zero, as a function of the unknowns. Both routes differentiate these."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from adjoint.adapters.protocols import Function, Kwargs, Numeric


def whole(x: Numeric, function: Function, args: Sequence[object]) -> Any:
    return function(x, *args)


def first(x: Numeric, function: Function, args: Sequence[object]) -> Any:
    """For a callback that returns its derivatives too."""
    return function(x, *args)[0]


def displacement(x: Numeric, function: Function, args: Sequence[object]) -> Any:
    return np.asarray(function(x, *args)) - x


def flat(x: np.ndarray, function: Function, *args: object) -> Any:
    return np.ravel(np.asarray(function(x, *args)))


def total(x: Numeric, function: Function, *args: object) -> Any:
    """An objective may return an array of one number."""
    return np.sum(function(x, *args))


def residuals(x: np.ndarray, function: Function, args: Sequence[object], kwargs: Kwargs) -> Any:
    return np.ravel(np.asarray(function(x, *args, **kwargs)))


def linear(x: np.ndarray, a: np.ndarray, b: ArrayLike) -> Any:
    """The residuals of `nnls` and `lsq_linear`."""
    return np.ravel((np.asarray(a) if isinstance(a, (list, tuple)) else a) @ x) - np.ravel(b)


def misfit(x: np.ndarray, model: Function, xdata: object, ydata: ArrayLike, sigma: ArrayLike | None) -> Any:
    """The residuals of `curve_fit`."""
    if isinstance(xdata, (list, tuple, np.ndarray)):
        xdata = np.asarray(xdata, float)
    errors = np.asarray(model(xdata, *x)) - np.asarray(ydata, float)
    if sigma is None:
        return np.ravel(errors)
    sigma = np.asarray(sigma)
    if sigma.ndim == 2 and sigma.size > 1:
        return np.ravel(np.linalg.solve(np.linalg.cholesky(sigma), errors))
    return np.ravel(errors / sigma)


def cost_of(values: np.ndarray, loss: str | Function, scale: float) -> Any:
    """That of `least_squares`."""
    if loss == "linear":
        return np.dot(values, values) / 2
    z = (values / scale) ** 2
    if loss == "huber":
        losses = np.where(z <= 1, z, 2 * np.sqrt(np.where(z <= 1, 1.0, z)) - 1)
    elif loss == "soft_l1":
        losses = 2 * z / (np.sqrt(1 + z) + 1)
    elif loss == "cauchy":
        losses = np.log1p(z)
    elif loss == "arctan":
        losses = np.arctan(z)
    else:
        assert not isinstance(loss, str)
        losses = loss(z)[0]
    return scale**2 * np.sum(losses) / 2


def cost(x: np.ndarray, loss: str | Function, scale: float, function: Function, *args: object) -> Any:
    return cost_of(function(x, *args), loss, scale)
