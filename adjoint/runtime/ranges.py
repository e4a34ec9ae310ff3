"""Repairs for derivatives whose intermediate values overflow or underflow, though they themselves do not.

Each is given the plain formula's result, and returns that unless a cheap test casts doubt on it.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from adjoint.runtime.products import times
from adjoint.runtime.sequences import recur, shift


def safe_range(dtype: Any) -> float:
    """Numbers between this and its reciprocal have all their digits, with some to spare."""
    return 1e30 if dtype in (np.float32, np.complex64) else 1e4 if dtype == np.float16 else 1e290


def norm_divisor(norm: Any, x: Any, axis: Any, p: Any = 2, count: Any = 1) -> Any:
    """`norm`, which is `(sum(abs(x) ** p, axis) / count) ** (1 / p)`, also where those powers are out of range.

    It has 1 in place of 0, since it divides something that is then 0 too.
    """
    if isinstance(norm, float) and p == 2 and 1e-145 < norm < 1e145:
        return norm
    if type(norm) is float:
        return float(norm_divisor(np.float64(norm), x, axis, p, count))
    limit = safe_range(np.result_type(norm)) ** (1 / max(abs(float(p)), 1))
    is_doubtful = (norm < 1 / limit) | (norm > limit)
    if not np.count_nonzero(is_doubtful):
        return norm
    x, found = np.asarray(x), np.array(norm + (norm == 0))
    axes = range(x.ndim) if axis is None else [k % x.ndim for k in (axis if type(axis) is tuple else [axis])]
    rest = [k for k in range(x.ndim) if k not in axes]
    chosen = is_doubtful.reshape([x.shape[k] for k in rest])
    rows = x.transpose([*rest, *axes])[chosen]
    if np.count_nonzero(rows):
        sizes = np.abs(rows).reshape(len(rows), -1).astype(np.promote_types(found.dtype, float))
        scale = sizes.max(1) if p > 0 else sizes.min(1)
        counts = np.broadcast_to(count, [1 if k in axes else n for k, n in enumerate(x.shape)])
        with np.errstate(all="ignore"):
            mean = np.sum((sizes / scale[:, None]) ** p, 1) / counts.reshape(chosen.shape)[chosen]
            exact = (scale * mean ** (1 / p)).astype(found.dtype)
        # One that is well within range differs for another reason, such as the rounding of a mean.
        is_better = ((0 < exact) & (exact < 2 / limit)) | ((limit / 2 < exact) & (exact < math.inf))
        found[is_doubtful] = np.where(is_better, exact, found[is_doubtful])
    return found[()]


def widest_spread(dtype: Any, backwards: bool) -> float:
    """Of running products that are safe. A cotangent is the quotient of two, and a tangent that times a third."""
    return safe_range(dtype) ** (1 if backwards else 0.5)


def cumprod_derivative(estimate: Any, seed: Any, a: Any, ans: Any, axis: int, backwards: bool) -> Any:
    """The tangent or cotangent of `ans = cumprod(a, axis)`, also where a product of some factors is out of range.

    With no seed it is the gradient of the whole product, and is in doubt only if that is 0.
    """
    if not ans.size or (seed is None and np.count_nonzero(ans) == ans.size):
        return estimate
    sizes = np.abs(ans)
    spread = widest_spread(ans.dtype, backwards)
    if max(float(sizes.max()), 1) < min(float(sizes.min()), 1) * spread:
        if np.count_nonzero(np.isfinite(estimate)) == estimate.size:
            return estimate
    if not np.count_nonzero((sizes := np.abs(a)) > 1):  # what only shrinks cannot come back into range
        return estimate
    if seed is None:
        seed = np.zeros_like(ans)
        np.swapaxes(seed, 0, axis)[-1] = 1
    with np.errstate(all="ignore"):
        # Exact powers of two are taken out of the factors, so that each running product is near 1.
        logs = np.log2(np.where((0 < sizes) & (sizes < math.inf), sizes, 1), dtype=float)
        powers = np.rint(np.cumsum(logs, axis)).astype(np.int64)
        steps = powers - shift(powers, 1, axis)
        balanced = _scaled(a, -steps)
        before = shift(np.cumprod(balanced, axis), 1, axis, 1)
        if backwards:
            inner, back = times(recur(balanced, _scaled(seed, powers), axis, True), before), -steps
        else:
            inner, back = recur(balanced, times(_scaled(seed, -steps), before), axis), powers
        is_sound = np.isfinite(inner) & (np.abs(inner) >= np.finfo(inner.dtype).tiny)
        return np.where(is_sound | np.isnan(estimate), _scaled(inner, back), estimate).astype(estimate.dtype)


def _scaled(x: Any, powers: Any) -> Any:
    """`np.ldexp`, for complex numbers too."""
    x, powers = np.multiply(x, 1.0), np.clip(powers, -(2**20), 2**20).astype(np.intc)
    if np.iscomplexobj(x):
        return np.ldexp(x.real, powers) + 1j * np.ldexp(x.imag, powers)
    return np.ldexp(x, powers)
