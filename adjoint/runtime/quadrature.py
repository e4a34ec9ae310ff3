"""Integrals for many points at once. A special function's derivative by a parameter is one of these.

The function is the integral of an exponential, so its derivatives are those of the same exponential times a polynomial.
Each point is integrated by itself, so its result does not depend on the others.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from adjoint.errors import refuse

NODES = 40
RESOLVED = 1e-10
"""The size of a panel's last Legendre coefficients. Gauss's rule has twice the degree, so its error is far less."""
NEGLIGIBLE = -46.0
"""An exponent, below that at the start."""
CHUNK = 512
MOST_PANELS, MOST_HALVINGS = 64, 50

Curve = Callable[..., Any]
"""Of the distance along a path, and of the columns that describe each point. It has a row for each point."""


def fill(result: np.ndarray, chosen: Any, function: Callable[..., Any], *columns: Any) -> None:
    """Computes `function(*columns)` where chosen, a cache's worth at a time."""
    which = np.flatnonzero(chosen)
    for start in range(0, len(which), CHUNK):
        part = which[start : start + CHUNK]
        result[..., part] = function(*(column[part] for column in columns))


def as_columns(*args: Any) -> tuple[tuple[int, ...], list[np.ndarray]]:
    """The shape to which they broadcast, and each as a vector of doubles."""
    shape = np.broadcast(*args).shape
    return shape, [np.full(shape, x, float).ravel() for x in args]


@functools.cache
def _gauss() -> tuple[np.ndarray, np.ndarray]:
    """The nodes in (0, 1), and three rows of weights: for the mean, and for the last two coefficients."""
    nodes, weights = np.polynomial.legendre.leggauss(NODES)
    last = np.polynomial.legendre.legvander(nodes, NODES - 1).T[[0, -2, -1]]
    return (nodes + 1) / 2, last * weights * np.array([[0.5], [NODES], [NODES]])


def reach(exponent: Curve, *columns: Any) -> np.ndarray:
    """About how far a falling exponent takes to go from 0 to where the rest of the integral is negligible."""
    length = np.full(len(columns[0]), 2.0**256)
    for k in range(8, -5, -1):
        shorter = length * 2.0 ** -(2.0**k)
        length = np.where(np.real(exponent(shorter, *columns)) > NEGLIGIBLE, length, shorter)
    return length


def integral(
    name: str, integrand: Curve, length: np.ndarray, *columns: Any, noise: Any = 1e-300
) -> np.ndarray:
    """From 0 to `length`. The integrand may have leading axes, for several integrals along one path.

    The variable is `log1p` of the distance, since a long tail may follow a bend near the start. `noise` is what
    rounding may leave of an integral whose integrand cancels.
    """
    (nodes, weights), count = _gauss(), len(length)
    owner, start, width = np.arange(count), np.zeros(count), np.log1p(length)
    for halvings in range(MOST_HALVINGS):
        distance = np.expm1(start[:, None] + width[:, None] * nodes)
        values = integrand(distance, *(column[owner, None] for column in columns)) * (distance + 1)
        area, even, odd = np.einsum("...k,jk->j...", values, weights) * width
        if not halvings:
            total, size = np.zeros_like(area), np.einsum("...k,k", np.abs(values), weights[0]) * width
        is_rough = np.abs(even) + np.abs(odd) > (RESOLVED * size + noise)[..., owner]
        is_rough = is_rough.reshape(-1, len(owner)).any(0)
        np.add.at(total.T, owner[~is_rough], area.T[~is_rough])
        if not is_rough.any():
            return total
        owner, start, width = np.repeat(owner[is_rough], 2), start[is_rough], width[is_rough] / 2
        start, width = np.stack([start, start + width], 1).ravel(), np.repeat(width, 2)
        if np.bincount(owner).max() > MOST_PANELS:
            break
    return out_of_reach(name)


def out_of_reach(name: str) -> Any:
    cause = f"the derivative of `{name}` by a parameter cannot be computed accurately at these arguments"
    refuse(
        cause, "use an asymptotic formula there, or hold the parameter fixed with `adjoint.stop_gradient`."
    )


def exp_excess(d: Any) -> Any:
    """`exp(d) - 1 - d`."""
    excess = np.expm1(d) - d
    if np.count_nonzero(small := np.abs(d) < 1e-4):
        d = d[small]
        excess[small] = d * d * (1 / 2 + d * (1 / 6 + d / 24))
    return excess


def bell(cumulant: Callable[..., Any], *orders: int) -> Any:
    """A partial derivative of `exp(g)`, over `exp(g)`. `cumulant(*orders)` is that derivative of g."""
    if sum(orders) < 2:
        return cumulant(*orders) if any(orders) else 1.0
    first = next(k for k, n in enumerate(orders) if n)
    others = [n - (k == first) for k, n in enumerate(orders)]
    return sum(
        math.prod(map(math.comb, others, left))
        * cumulant(*(n - m for n, m in zip(orders, left)))
        * bell(cumulant, *left)
        for left in itertools.product(*(range(n + 1) for n in others))
    )
