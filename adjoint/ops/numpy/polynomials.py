"""Polynomials as arrays of coefficients, highest power first."""

from typing import Any

import numpy as np

from adjoint.errors import refuse
from adjoint.ops import type_rules
from adjoint.ops.expansions import SeriesRule
from adjoint.ops.numpy import gaps
from adjoint.ops.registry import composite, constant, primitive
from adjoint.ops.ties import Site
from adjoint.ops.traits import Trait
from adjoint.runtime.products import over, times
from adjoint.runtime.sequences import trimmed
from adjoint.runtime.ties import Tie
from adjoint.series import spectra as series


def coefficients(p: Any) -> Any:
    p = p.coeffs if isinstance(p, np.poly1d) else np.asarray(p)
    return np.reshape(p, (1,)) if p.ndim == 0 else p


def like_operands(result: Any, a: Any, b: Any = None) -> Any:
    return np.poly1d(result) if isinstance(a, np.poly1d) or isinstance(b, np.poly1d) else result


def padded(p: Any, length: Any) -> Any:
    return np.concatenate([np.zeros(max(length - len(p), 0), p.dtype), p])


def untrimmed(d: Any, ans: Any, p: Any) -> Any:
    if len(ans) < len(p):
        cause = "`polymul` drops a leading coefficient that is 0, and with it its derivative"
        refuse(cause, "use `np.convolve`, which keeps it.")
    return d


primitive(trimmed, [untrimmed], [untrimmed], tie=None, traits=Trait.FRESH | Trait.DENSE)


def powers(x: Any, count: Any) -> Any:
    """The Vandermonde matrix."""
    return x[:, None] ** np.arange(count - 1, -1, -1, dtype=np.real(x).dtype)


@composite(np.polyval, traits=Trait.TAKES_INTEGERS)
def polyval(p: Any, x: Any) -> Any:
    p, x = p.coeffs if isinstance(p, np.poly1d) else np.asarray(p), np.asarray(x)
    y = np.zeros_like(x)
    for k in range(len(p)):
        y = y * x + p[k]
    return y


@composite(np.polyadd)
def polyadd(a1: Any, a2: Any) -> Any:
    p, q = coefficients(a1), coefficients(a2)
    return like_operands(padded(p, len(q)) + padded(q, len(p)), a1, a2)


@composite(np.polysub)
def polysub(a1: Any, a2: Any) -> Any:
    p, q = coefficients(a1), coefficients(a2)
    return like_operands(padded(p, len(q)) - padded(q, len(p)), a1, a2)


@composite(np.polymul)
def polymul(a1: Any, a2: Any) -> Any:
    return like_operands(np.convolve(trimmed(coefficients(a1)), trimmed(coefficients(a2))), a1, a2)


def negligible(remainder: Any) -> int:
    """How many leading entries `polydiv` drops."""
    return int(np.argmin(np.append(np.isclose(remainder[:-1], 0), False)))


def significant(remainder: Any) -> Any:
    return np.array(remainder[negligible(remainder) :])


def all_significant(d: Any, ans: Any, remainder: Any) -> Any:
    if len(ans) < len(remainder):
        cause = "`polydiv` drops a near-zero leading coefficient of the remainder, and with it its derivative"
        refuse(cause, "divide in a loop that keeps every coefficient.")
    return d


constant(negligible, tie=None, traits=Trait.STATIC_TYPE)
primitive(significant, [all_significant], [all_significant], tie=None, traits=Trait.FRESH)


@composite(np.polydiv)
def polydiv(u: Any, v: Any) -> Any:
    if isinstance(u, np.poly1d) or isinstance(v, np.poly1d):
        return tuple([np.poly1d(part) for part in polydiv(coefficients(u), coefficients(v))])
    u, v = coefficients(u) + 0.0, coefficients(v) + 0.0
    steps, dtype = len(u) - len(v) + 1, np.result_type(u, v)
    quotient, remainder = np.zeros(max(steps, 1), dtype), np.array(u, dtype)
    scale = 1.0 / v[0]
    for k in range(steps):
        term = scale * remainder[k]
        quotient[k] = term
        remainder[k : k + len(v)] -= term * v
    # The division cancels these entries whatever the coefficients are, so they have no derivative to lose.
    cancelled = min(negligible(remainder), max(steps, 0))
    return quotient, significant(remainder[cancelled:])


@composite(np.polyder)
def polyder(p: Any, m: Any = 1) -> Any:
    if m < 0:
        raise ValueError("Order of derivative must be positive (see polyint)")
    if isinstance(p, np.poly1d):
        return np.poly1d(polyder(p.coeffs, m))
    p = coefficients(p)
    for _ in range(int(m)):
        p = p[:-1] * np.arange(len(p) - 1, 0, -1)
    return p


@composite(np.polyint)
def polyint(p: Any, m: Any = 1, k: Any = None) -> Any:
    if m < 0:
        raise ValueError("Order of integral must be positive (see polyder)")
    if isinstance(p, np.poly1d):
        return np.poly1d(polyint(p.coeffs, m, k))
    p, k = coefficients(p), np.zeros(int(m)) if k is None else coefficients(k)
    if len(k) == 1 and m > 1:
        k = k[0] * np.ones(int(m))
    if len(k) < m:
        raise ValueError("k must be a scalar or a rank-1 array of length 1 or >m.")
    for i in range(int(m)):
        p = np.concatenate([p / np.arange(len(p), 0, -1), k[i : i + 1]])
    return p


@composite(np.poly)
def poly(seq_of_zeros: Any) -> Any:
    zeros = coefficients(seq_of_zeros)
    zeros = np.linalg.eigvals(zeros) if zeros.ndim == 2 else zeros + 0.0
    p = np.ones(1, zeros.dtype)
    for k in range(len(zeros)):
        p = np.convolve(p, np.array([1, -zeros[k]], zeros.dtype))
    if np.iscomplexobj(p) and np.all(zeros[np.argsort(zeros)] == np.conj(zeros)[np.argsort(np.conj(zeros))]):
        return np.copy(np.real(p))
    return p


@composite(np.polyfit)
def polyfit(
    x: Any, y: Any, deg: Any, rcond: Any = None, full: Any = False, w: Any = None, cov: Any = False
) -> Any:
    x, y = np.asarray(x) + 0.0, np.asarray(y) + 0.0
    if deg < 0:
        raise ValueError("expected deg >= 0")
    if x.ndim != 1 or x.size == 0 or len(x) != len(y):
        raise TypeError("expected a non-empty 1D vector for x, of the same length as y")
    design = np.asarray(powers(x, int(deg) + 1), np.result_type(x, float))
    if w is not None:
        w = np.asarray(w)
        design, y = design * w[:, None], (y.T * w).T
    scale = np.sqrt(np.sum(design * design, 0))
    cutoff = len(x) * np.finfo(x.dtype).eps if rcond is None else rcond
    design = design / scale
    fit, residuals, rank, s = np.linalg.lstsq(design, y, cutoff)
    fit = (fit.T / scale).T
    if full:
        return fit, residuals, rank, s, cutoff
    if not cov:
        return fit
    spread = np.linalg.inv(design.T @ design) / np.outer(scale, scale)
    if cov != "unscaled" and len(x) <= len(fit):
        raise ValueError("the number of data points must exceed order to scale the covariance matrix")
    variance = 1 if cov == "unscaled" else residuals / (len(x) - len(fit))
    return fit, (spread if y.ndim == 1 else spread[:, :, None]) * variance


def root_slopes(ans: Any, p: Any) -> Any:
    """A root r moves by `-dp(r) / p'(r)`. As a product of gaps, `p'` shares the rounding errors of close roots."""
    gaps = np.where(np.eye(len(ans), dtype=bool), 1, ans[:, None] - ans)
    return over(-powers(ans, len(p)), p[len(p) - len(ans) - 1] * np.prod(gaps, 1, keepdims=True))


primitive(
    np.roots,
    [lambda d, ans, p: np.sum(times(d[:, None], root_slopes(ans, p)), 0)],
    [lambda t, ans, p: np.sum(times(t, root_slopes(ans, p)), 1)],
    tie=Site(lambda ans, p: gaps.repeated_roots(ans), kind=Tie.REPEATED),
    traits=Trait.FRESH | Trait.DENSE,
    type=type_rules.roots,
    series=SeriesRule(taylor=lambda c, closes_gaps: (series.roots(c),)),
)
