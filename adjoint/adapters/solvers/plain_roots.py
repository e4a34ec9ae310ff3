"""A quick test that a point is an isolated root, for compiled code. It is stricter than `isolation`.

Whatever it doubts goes to the general translation, which looks closer, and words the refusal.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from adjoint.adapters.solvers.callbacks import generic
from adjoint.adapters.solvers.isolation import BENDS

Linearise = Callable[[Any], tuple[Any, Any]]
"""Gives the residual at a point, and the transpose of its Jacobian."""
Limits = tuple[Any, Any]

MOST_UNKNOWNS = 300
"""The Jacobian of more is likely to be sparse."""
PROBE = 1e-9
"""How far past the root to look, as a share of it. A multiple root is known only to 1e-8, and bends within that."""
NOISE, CONDITION = 1e-13, 1e9
largest = np.maximum.reduce
"""On so few numbers, the time goes in the calls. This and `dot` are the quickest spellings."""


@functools.lru_cache(8)
def constants(n: int) -> tuple[np.ndarray, np.ndarray]:
    """The identity, and how far to probe each unknown."""
    return np.eye(n), PROBE * generic(n)


def scalar_root(
    linearise: Linearise,
    is_smooth: bool,
    x: np.float64,
    tolerance: float,
    scale: float,
    limits: Limits | None,
) -> tuple[np.float64, np.float64] | None:
    """The root, as well as it is known, and the inverse of the slope there."""
    for _ in range(2):
        residual, slope = linearise(x)
        if not 0 < abs(slope) < math.inf or not abs(step := residual / slope) <= tolerance * scale:
            return None
        beyond = math.copysign(PROBE * x, step)
        value, later = linearise(x - step - beyond)
        noise = max(0.1 * abs(beyond), NOISE * scale) if is_smooth else NOISE * abs(x)
        if not abs(value / slope + beyond) <= max(0.1 * abs(step), noise):  # it may have met a jump
            return None
        x = x - step
        if abs(later / slope - 1) <= BENDS[0]:
            doubt = abs(step) + PROBE * scale
            is_inside = limits is None or limits[0] + doubt < x < limits[1] - doubt
            return (x, np.float64(1 / slope)) if is_inside else None
    return None


def vector_root(
    linearise: Linearise,
    is_smooth: bool,
    x: np.ndarray,
    tolerance: float,
    scale: float,
    limits: Limits | None,
) -> tuple[np.ndarray, np.ndarray] | None:
    """The same, with the inverse of the Jacobian. Given `limits`, it is a minimum, which may rest on some."""
    identity, shares = constants(len(x))
    side = None
    if limits is not None:
        near = 10 * PROBE * np.abs(x) + NOISE * scale
        side = (x - limits[0] <= near) * 1 - (limits[1] - x <= near)
        is_free, bounds = side == 0, np.where(side > 0, limits[0], limits[1])

    def held(x: np.ndarray, residual: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The equation of an unknown that rests on a bound is that it stays there."""
        if side is None:
            return residual, rows.T
        return np.where(is_free, residual, x - bounds), np.where(is_free, rows, identity).T

    for _ in range(2):
        gradient, hessian = linearise(x)
        residual, jacobian = held(x, gradient, hessian)
        inverse = np.linalg.inv(jacobian)
        step, spread = inverse.dot(residual), np.abs(inverse).dot(np.abs(jacobian))
        sizes, length = spread.sum(1), np.abs(step)
        if not (largest(length) <= tolerance * scale and largest(spread.dot(sizes) / sizes) <= CONDITION):
            return None
        beyond, x = np.copysign(shares * x, step), x - step
        value, later = held(x - beyond, *linearise(x - beyond))
        noise = 0.1 * np.abs(beyond) + NOISE * scale if is_smooth else NOISE * np.abs(x)
        if not largest(np.abs(inverse.dot(value) + beyond) - spread.dot(0.1 * length + noise)) <= 0:
            return None
        if largest(np.abs(inverse.dot(later) - identity).dot(sizes) / sizes) <= BENDS[0]:
            break
    else:
        return None
    if limits is None:
        return x, inverse
    doubt = spread.dot(length + PROBE * np.abs(x) + NOISE * scale)
    is_inside = np.minimum(x - limits[0], limits[1] - x) > doubt
    is_pushed = side * (gradient - step.dot(hessian)) > doubt.dot(np.abs(hessian))
    return (
        (x, inverse * is_free * is_free[:, None]) if np.where(is_free, is_inside, is_pushed).all() else None
    )
