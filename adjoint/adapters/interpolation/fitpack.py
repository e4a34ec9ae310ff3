"""FITPACK's curves: `splrep`, `splprep`, the `UnivariateSpline` classes, and the functions of a `tck`.

A fit is followed if it interpolates, or if its knots are fixed. Smoothing searches for its knots, and is refused.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import interpolate

from adjoint.adapters.common import change_of, checked_against, orders, take, varies
from adjoint.adapters.interpolation import splines
from adjoint.adapters.interpolation.grids import as_scipys
from adjoint.adapters.interpolation.operations import defines, floats, size_of
from adjoint.dynamic.calls import Calls
from adjoint.dynamic.workspaces import withhold
from adjoint.ops.scipy.precision import own_value
from adjoint.runtime.sequences import smooth_piece

Tck = tuple[np.ndarray, np.ndarray, int]
"""Knots, coefficients and degree."""
SMOOTHED = (
    "a spline of differentiated values is smoothed, for which FITPACK searches for knots",
    "pass `s=0`, or fix the knots with `LSQUnivariateSpline` or the `t` of `splrep`.",
)
RESIDUAL = "the residual of a spline's fit has no derivative", "sum the squares of `spline(x) - y`."
ZEROS, CONSTANT = (1, "zeros"), (3, "const")


# Fitting


def framed(inner: np.ndarray, k: int, low: float, high: float) -> Any:
    return np.concatenate([np.full(k + 1, low), inner, np.full(k + 1, high)])


def periodic_knots(x: np.ndarray, k: int) -> Any:
    t = x if k % 2 else np.concatenate([x[:1], (x[1:-1] + x[:-2]) / 2, x[-1:]])
    return np.concatenate([t[-k - 1 : -1] - (x[-1] - x[0]), t, t[1 : k + 1] + (x[-1] - x[0])])


def periodic(t: np.ndarray, k: int, x: np.ndarray, y: np.ndarray) -> Any:
    """The last point stands for the first, and the last k coefficients repeat the first."""
    n = len(x) - 1
    values, which = splines.basis(t, k, x[:-1], 0)
    c = splines.solved(np.ravel(values), np.repeat(np.arange(n), k + 1), np.ravel(which) % n, y[:-1])
    return c[np.arange(n + k) % n]


def least_squares(t: np.ndarray, k: int, x: np.ndarray, y: np.ndarray, w: np.ndarray) -> Any:
    """By the normal equations, which B-splines keep well conditioned."""
    values, which = splines.basis(t, k, x, 0)
    weighted, right = values * (w * w)[:, None], np.zeros((len(t) - k - 1, *y.shape[1:]))
    np.add.at(right, which, np.reshape(weighted, weighted.shape + (1,) * (y.ndim - 1)) * y[:, None])
    rows, columns = np.repeat(which, k + 1, 1), np.tile(which, k + 1)
    return splines.solved(
        np.ravel(weighted[:, :, None] * values[:, None]), rows.ravel(), columns.ravel(), right
    )


def fitted(
    calls: Calls,
    real: Tck,
    x: np.ndarray,
    y: np.ndarray,
    w: ArrayLike | None,
    ends: Sequence[float | None],
    inner: ArrayLike | None,
    s: float | None,
    is_periodic: bool = False,
) -> Tck:
    """`real` with its derivatives. `inner` are the knots that the user has fixed."""
    apply, (real_t, real_c, k) = calls.apply, real
    if inner is None and len(real_t) == 2 * k + 2 and s != 0:
        inner = ()  # one polynomial was smooth enough
    if inner is None and s != 0:
        calls.refuse(*SMOOTHED)
    if is_periodic and inner is not None:
        calls.refuse(
            "a periodic spline of differentiated values does not interpolate", "pass `s=0` and no `t`."
        )
    if is_periodic:
        c = apply(periodic, t := apply(periodic_knots, x, int(k)), int(k), x, y)
    else:
        low, high = (take(calls, x, side) if end is None else end for side, end in zip((0, -1), ends))
        if inner is None:
            t = apply(
                framed, take(calls, apply(splines.knots, x, int(k)), slice(k + 1, -k - 1)), int(k), low, high
            )
            c = apply(splines.collocated, t, int(k), x, y)
        else:
            t = apply(framed, floats(calls, inner), int(k), low, high)
            c = apply(least_squares, t, int(k), x, y, np.ones(len(x)) if w is None else floats(calls, w))
    c = apply(np.concatenate, [c, real_c[len(c) :]])  # FITPACK pads them
    return (
        as_scipys(calls, t, real_t, "a spline's fit", real_t),
        as_scipys(calls, c, real_c, "a spline's fit", y),
        k,
    )


@defines("UnivariateSpline.__init__", "InterpolatedUnivariateSpline.__init__", "LSQUnivariateSpline.__init__")
def make_curve(
    calls: Calls, _: None, self: Any, x: ArrayLike, y: ArrayLike, w: ArrayLike | None, bbox: Any, **given: Any
) -> None:
    x, y, ends = floats(calls, x), floats(calls, y), [*calls.iterable(bbox)]
    self._eval_args = fitted(calls, self._eval_args, x, y, w, ends, given.get("t"), given.get("s", 0))
    self._data = (*self._data[:8], *self._eval_args[:2], *self._data[10:])
    withhold(calls, [self._data[10]], *RESIDUAL)


@defines("splrep")
def splrep(calls: Calls, real: Any, x: ArrayLike, y: ArrayLike, w: ArrayLike | None, **given: Any) -> Any:
    s = 0 if given["s"] is None and w is None else given["s"]
    x, y, ends = floats(calls, x), floats(calls, y), (given["xb"], given["xe"])
    tck = fitted(calls, real[0] if given["full_output"] else real, x, y, w, ends, given["t"], s, given["per"])
    return reported(calls, tck, real, given["full_output"])


def reported(calls: Calls, result: object, real: Any, is_full: bool) -> Any:
    withhold(calls, [real[1]] if is_full else [], *RESIDUAL)
    return (result, *real[1:]) if is_full else result


def chords(points: np.ndarray) -> Any:
    lengths = np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1))
    return np.concatenate([np.zeros(1), lengths / lengths[-1]])


@defines("splprep")
def splprep(
    calls: Calls, real: Any, x: ArrayLike, w: ArrayLike | None, u: ArrayLike | None, **given: Any
) -> Any:
    (t, c, k), real_u = real[0] if given["full_output"] else real
    if given["per"]:  # SciPy closes the curve, in the caller's own array
        x = calls.apply(np.atleast_1d, x)
        calls.apply(operator.setitem, x, (..., -1), take(calls, x, (..., 0)))
    points, ends = floats(calls, x, 1), (None, None) if u is None else (given["ub"], given["ue"])
    u = (
        as_scipys(calls, calls.apply(chords, points), real_u, "splprep", 1.0)
        if u is None
        else floats(calls, u)
    )
    inner = take(calls, floats(calls, given["t"]), slice(k + 1, -k - 1)) if given["task"] == -1 else None
    t, c, k = fitted(calls, (t, np.stack(c, 1), k), u, points, w, ends, inner, given["s"], given["per"])
    return reported(calls, ([t, [*calls.iterable(floats(calls, c, 1))], k], u), real, given["full_output"])


# The functions of a curve


def parts(calls: Calls, tck: Any) -> Tck:
    t, c, k = tck.tck if isinstance(tck, interpolate.BSpline) else tck
    return floats(calls, t), floats(calls, c), int(k)


def curve_at(t: np.ndarray, c: np.ndarray, k: int, x: np.ndarray, order: int, ext: int | str | None) -> Any:
    at = np.ravel(x)
    if ext in CONSTANT and not order:  # FITPACK extrapolates a derivative
        at = np.clip(at, t[k], t[-k - 1])
    values = splines.b_spline(t, c, k, at, order)
    if ext in ZEROS:
        values = np.where((at < t[k]) | (at > t[-k - 1]), 0.0, values)
    return np.reshape(values, x.shape)


def expansion(calls: Calls, t: np.ndarray, c: np.ndarray, k: int, x: np.ndarray, order: int) -> Any:
    """Taylor's series about x. The pieces meet smoothly, so their choice is kept from the search for jumps and ties."""
    apply, total, count = calls.apply, None, min(orders(calls), k - order) * varies(calls, x)
    step = change_of(calls, x) if count else 0.0
    apply(smooth_piece, t, c, k, x)  # for a solver to hear
    for power in range(count, -1, -1):
        values, which = splines.basis(t, k, np.ravel(x), order + power)
        weights = np.reshape(values / math.factorial(power), (*x.shape, k + 1))
        term = apply(np.sum, apply(np.multiply, weights, take(calls, c, which.reshape(weights.shape))), -1)
        total = term if total is None else apply(np.add, apply(np.multiply, total, step), term)
    return total


@defines("splev")
def splev(calls: Calls, real: Any, x: ArrayLike, tck: Any, der: int, ext: int | str | None) -> Any:
    if isinstance(real, list):
        curves = zip(real, calls.iterable(tck[1]))
        return [splev(calls, part, x, (tck[0], c, tck[2]), der, ext) for part, c in curves]
    t, c, k = parts(calls, tck)
    if not real.size:
        return real
    x = floats(calls, x)
    if ext in ZEROS + CONSTANT or not splines.is_smooth_curve((t, c, k), der):
        values = calls.apply(curve_at, t, c, k, x, der, ext)
    elif varies(calls, t):
        values = calls.apply(splines.de_boor, t, c, k, x, der)
    else:
        return calls.apply(np.asarray, calls.apply(own_value, real, expansion(calls, t, c, k, x, der)))
    return as_scipys(calls, values, real, "splev", size_of(c, t, der))


@defines("UnivariateSpline.__call__")
def evaluate(calls: Calls, real: np.ndarray, self: Any, x: ArrayLike, nu: int, ext: int | str | None) -> Any:
    return splev(calls, real, x, self._eval_args, nu, self.ext if ext is None else ext)


def area(t: np.ndarray, c: np.ndarray, k: int, ends: np.ndarray) -> Any:
    """The curve counts as zero outside its knots."""
    sums = np.cumsum(c[: len(t) - k - 1] * (t[k + 1 :] - t[: -k - 1])) / (k + 1)
    knots, at = np.concatenate([t[:1], t, t[-1:]]), np.clip(ends, t[k], t[-k - 1])
    return np.diff(splines.b_spline(knots, np.concatenate([np.zeros(1), sums]), k + 1, at, 0))[0]


@defines("splint")
def splint(calls: Calls, real: Any, a: float, b: float, tck: Any, full_output: bool) -> Any:
    t, c, k = parts(calls, tck)
    if full_output or c.ndim > 1:
        calls.refuse("`splint` is given `full_output`, or several curves", "ask for one integral at a time.")
    found = calls.apply(area, t, c, k, floats(calls, [a, b]))
    found = checked_against(calls, found, real, "splint", size_of(c) * np.ptp(t))
    return calls.apply(float, found) if type(real) is float else found


@defines("sproot")
def sproot(calls: Calls, real: Any, tck: Any, mest: int) -> Any:
    """Each Newton step, with its value taken out, makes one more order right."""
    t, c, k = parts(calls, tck)
    if c.ndim > 1:
        calls.refuse("`sproot` is given several curves", "ask for one at a time.")
    if not real.size:
        return real
    roots, slopes = real.copy(), splines.b_spline(t, c, k, real, 1)
    if np.any(np.abs(slopes) * np.ptp(t) <= 1e-7 * size_of(c)):
        calls.refuse(
            "a spline only touches zero at one of its roots", "move the input a little off that point."
        )
    for _ in range(orders(calls)):
        step = calls.apply(
            np.divide, change_of(calls, calls.apply(splines.b_spline, t, c, k, roots, 0)), slopes
        )
        roots = calls.apply(np.subtract, roots, step)
    return roots
