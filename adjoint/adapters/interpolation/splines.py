"""Splines in terms of functions that have rules. The first axis of the values runs along the knots."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import spsolve

from adjoint.runtime.sequences import smooth_piece
from adjoint.runtime.special import frozen

EndCondition = str | tuple[int, np.ndarray | float]
"""`"not-a-knot"`, or the order of a derivative and its value."""


def along(x: np.ndarray, like: np.ndarray) -> Any:
    """A vector, ready to broadcast against the first axis of `like`."""
    return np.reshape(x, (-1,) + (1,) * (np.ndim(like) - 1))


def secants(x: np.ndarray, y: np.ndarray) -> tuple[Any, Any]:
    widths = np.diff(x)
    return widths, np.diff(y, axis=0) / along(widths, y)


def hermite(x: np.ndarray, y: np.ndarray, slopes: np.ndarray) -> Any:
    """The coefficients of each cubic piece, highest power first."""
    widths, m = secants(x, y)
    h = along(widths, y)
    bend = (slopes[:-1] + slopes[1:] - 2 * m) / h
    return np.stack([bend / h, (m - slopes[:-1]) / h - bend, slopes[:-1], y[:-1]])


def end_condition(
    condition: EndCondition, h: np.ndarray, m: np.ndarray, sign: int, is_parabola: bool
) -> tuple[Any, Any, Any]:
    """Its equation: the factors of the end's slope and of the next, and the right side. `h` and `m` start there."""
    if not isinstance(condition, str):
        order, value = condition
        return (1.0, 0.0, value + 0 * m[0]) if order == 1 else (2.0, 1.0, 3 * m[0] - sign * value * h[0] / 2)
    if len(h) == 1:
        return 1.0, 0.0, m[0]
    if is_parabola:
        return 1.0, 1.0, 2 * m[0]
    both = h[0] + h[1]
    return h[1], both, ((h[0] + 2 * both) * h[1] * m[0] + h[0] ** 2 * m[1]) / both


def cubic_slopes(x: np.ndarray, y: np.ndarray, first: EndCondition, last: EndCondition) -> Any:
    """Those that make the second derivative continuous."""
    h, m = secants(x, y)
    is_parabola = len(x) == 3 and first == "not-a-knot" and last == "not-a-knot"
    a, b, top = end_condition(first, h, m, 1, is_parabola)
    d, c, bottom = end_condition(last, h[::-1], m[::-1], -1, is_parabola)
    bands = [np.hstack([0.0, b, h[:-1]]), np.hstack([a, 2 * (h[:-1] + h[1:]), d]), np.hstack([h[1:], c, 0.0])]
    inner = 3 * (along(h[1:], y) * m[:-1] + along(h[:-1], y) * m[1:])
    right = np.concatenate([np.expand_dims(top, 0), inner, np.expand_dims(bottom, 0)])
    return np.reshape(linalg.solve_banded((1, 1), np.stack(bands), np.reshape(right, (len(x), -1))), y.shape)


def solved(values: np.ndarray, rows: np.ndarray, columns: np.ndarray, right: np.ndarray) -> Any:
    matrix = sparse.csc_array((values, (rows, columns)), (len(right), len(right)))
    return np.reshape(spsolve(matrix, np.reshape(right, (len(right), -1))), right.shape)


def periodic_slopes(x: np.ndarray, y: np.ndarray) -> Any:
    h, m = secants(x, y)
    before, k = np.roll(h, 1), np.arange(len(h))
    right = 3 * (along(h, y) * np.roll(m, 1, 0) + along(before, y) * m)
    columns = np.concatenate([k - 1, k, k + 1]) % len(h)
    slopes = solved(np.concatenate([h, 2 * (before + h), before]), np.tile(k, 3), columns, right)
    return np.concatenate([slopes, slopes[:1]])


def monotone_end(h: np.ndarray, m: np.ndarray) -> Any:
    slope = ((2 * h[0] + h[1]) * m[0] - h[0] * m[1]) / (h[0] + h[1])
    overshoots = (np.sign(m[0]) != np.sign(m[1])) & (np.abs(slope) > 3 * np.abs(m[0]))
    return np.where(np.sign(slope) != np.sign(m[0]), 0.0, np.where(overshoots, 3 * m[0], slope))[None]


def monotone_slopes(x: np.ndarray, y: np.ndarray) -> Any:
    """Those of PCHIP: a weighted harmonic mean of the secants, and zero at an extremum."""
    h, m = secants(x, y)
    if len(x) == 2:
        return np.concatenate([m, m])
    u, v = along(2 * h[1:] + h[:-1], y), along(h[1:] + 2 * h[:-1], y)
    agree = np.sign(m[:-1]) * np.sign(m[1:]) > 0
    inner = np.where(agree, (u + v) * m[:-1] * m[1:] / np.where(agree, u * m[1:] + v * m[:-1], 1.0), 0.0)
    return np.concatenate([monotone_end(h, m), inner, monotone_end(h[::-1], m[::-1])])


def piece_of(breaks: np.ndarray, x: np.ndarray) -> Any:
    sign = 1 if breaks[-1] >= breaks[0] else -1
    return np.clip(np.searchsorted(sign * breaks, sign * x, "right") - 1, 0, len(breaks) - 2)


def horner(c: np.ndarray, offsets: np.ndarray) -> Any:
    total = c[0]
    for k in range(1, len(c)):
        total = total * along(offsets, total) + c[k]
    return total


def piecewise(c: np.ndarray, breaks: np.ndarray, x: np.ndarray) -> Any:
    piece = piece_of(breaks, x)
    return horner(c[:, piece], x - breaks[piece])


def wrapped(x: np.ndarray, low: float, high: float) -> Any:
    return low + (x - low) % (high - low)


def differentiated(c: np.ndarray, breaks: np.ndarray, order: int) -> Any:
    """A negative order integrates, from the first break."""
    for _ in range(order):
        c = c[:-1] * along(np.arange(len(c) - 1, 0, -1), c) if len(c) > 1 else 0 * c
    for _ in range(-order):
        c = c / along(np.arange(len(c), 0, -1), c)
        areas = horner(c, np.diff(breaks)) * along(np.diff(breaks), c[0])
        c = np.concatenate([c, (np.cumsum(areas, 0) - areas)[None]])
    return c


def basis(t: np.ndarray, k: int, x: np.ndarray, order: int, is_smooth: bool = False) -> tuple[Any, Any]:
    """At each point, a derivative of the k + 1 B-splines that are not zero there; and which those are.

    Pieces that are smooth meet with two derivatives, so a point on a knot is no tie.
    """
    n = len(t) - k - 1
    last = np.searchsorted(frozen(t), frozen(t[n]), "left") - 1 if k else n - 1
    after = np.searchsorted(frozen(t), frozen(x), "right") if is_smooth else np.searchsorted(t, x, "right")
    piece = np.clip(after - 1, k, last)[:, None]
    values, edge = np.ones((len(x), 1)), np.zeros((len(x), 1))
    for degree in range(1, k + 1):
        low, high = t[piece + np.arange(1 - degree, 1)], t[piece + np.arange(1, degree + 1)]
        shares = values / (high - low)
        if degree > k - order:
            left, right = -degree * shares, degree * shares
        else:
            left, right = shares * (high - x[:, None]), shares * (x[:, None] - low)
        values = np.concatenate([left, edge], 1) + np.concatenate([edge, right], 1)
    return values * (order <= k), piece + np.arange(-k, 1)


def b_spline(t: np.ndarray, c: np.ndarray, k: int, x: np.ndarray, order: int) -> Any:
    values, which = basis(t, k, x, order)
    return np.sum(np.reshape(values, values.shape + (1,) * (c.ndim - 1)) * c[which], 1)


def is_smooth_curve(tck: tuple[np.ndarray, np.ndarray, int], order: int = 0) -> bool:
    """Whether the pieces of that derivative meet with two more derivatives."""
    t, _, k = tck
    return bool(k - order >= 3 and np.diff(t[k:-k]).all())


def de_boor(t: np.ndarray, c: np.ndarray, k: int, x: np.ndarray | float, order: int) -> Any:
    """`b_spline` for a smooth curve. At one point, as under `quad`, this is arithmetic on scalars."""
    first = smooth_piece(t, c, k, x) - k
    near, points = [t[first + j] for j in range(1, 2 * k + 1)], [c[first + j] for j in range(k + 1)]
    for done in range(k):
        count = k - done
        slopes = [(points[j + 1] - points[j]) / (near[j + k] - near[j + done]) for j in range(count)]
        points = [
            count * slopes[j] if done < order else points[j] + (x - near[j + done]) * slopes[j]
            for j in range(count)
        ]
    return points[0]


def knots(x: np.ndarray, k: int) -> Any:
    """Those with which a spline of degree k interpolates at x, with no further conditions."""
    if k == 0:
        return np.concatenate([x, x[-1:]])
    skipped, sites = math.ceil(k / 2), x if k % 2 else (x[1:] + x[:-1]) / 2
    return np.concatenate([np.repeat(x[:1], k + 1), sites[skipped:-skipped], np.repeat(x[-1:], k + 1)])


def interpolating(t: np.ndarray, k: int, x: np.ndarray, y: np.ndarray) -> Any:
    return np.copy(y) if k < 2 else collocated(t, k, x, y)


def collocated(t: np.ndarray, k: int, x: np.ndarray, y: np.ndarray) -> Any:
    values, which = basis(t, k, x, 0)
    return solved(np.ravel(values), np.repeat(np.arange(len(x)), k + 1), np.ravel(which), y)


def linear(x: np.ndarray, y: np.ndarray, at: np.ndarray) -> Any:
    k = piece_of(x, at)
    return y[k] + (y[k + 1] - y[k]) * along((at - x[k]) / (x[k + 1] - x[k]), y)


def step_of(x: np.ndarray, at: np.ndarray, kind: str) -> Any:
    """Which knot's value a piecewise constant `interp1d` takes."""
    if kind == "previous":
        return np.maximum(np.searchsorted(x, at, "right") - 1, 0)
    if kind == "next":
        return np.minimum(np.searchsorted(x, at, "left"), len(x) - 1)
    return np.searchsorted(x[1:] / 2 + x[:-1] / 2, at, "left" if kind == "nearest" else "right")


def filled(values: np.ndarray, at: np.ndarray, x: np.ndarray, below: np.ndarray, above: np.ndarray) -> Any:
    return np.where((at > x[-1])[:, None], above, np.where((at < x[0])[:, None], below, values))
