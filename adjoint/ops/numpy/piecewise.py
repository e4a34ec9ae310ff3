"""Absolute values, signs, the larger and the smaller, and clipping."""

import math
import operator
from typing import Any

import numpy as np

from adjoint.ops.expansions import SeriesRule
from adjoint.ops.numpy.arithmetic import nonzero
from adjoint.ops.registry import (
    composite,
    elementwise,
    like,
    method,
    smooth,
    without_rule,
)
from adjoint.ops.ties import (
    KINK_AT_ZERO,
    SIGN_TEST,
    Role,
    Site,
    at_either_zero,
    at_equal,
)
from adjoint.ops.traits import Trait
from adjoint.runtime.special import real_sign


def chosen(condition: Any, x: Any, y: Any) -> Any:
    return np.where(condition, x, y)[()]


def absolute(x: Any) -> Any:
    if np.iscomplexobj(x):
        return np.sqrt(np.real(x) ** 2 + np.imag(x) ** 2)
    return chosen(np.less(x, 0), np.negative(x), x)


elementwise(
    np.absolute,
    lambda ans, x: np.conj(x) / nonzero(ans) if np.iscomplexobj(x) else real_sign(x),
    tie=KINK_AT_ZERO,
    traits=Trait.PLAIN | Trait.NONNEGATIVE,
    series=SeriesRule(definition=absolute),
)
like(np.absolute, abs, operator.abs, traits=Trait.SAME_ON_FLOATS)
like(np.absolute, np.fabs, traits=Trait.TOTAL, scalar=math.fabs)
elementwise(
    np.copysign,
    lambda ans, x, y: real_sign(x) * real_sign(ans),
    lambda ans, x, y: 0,
    tie=Site(at_either_zero, steers=True, steered_by=1, margin=lambda x, y: abs(y)),
    traits=Trait.PLAIN | Trait.TOTAL,
    scalar=math.copysign,
)
smooth([np.nextafter, math.nextafter], lambda ans, x, y: 1, lambda ans, x, y: 0)


def heaviside_in_kernel(x1: Any, x2: Any) -> Any:
    return np.where(x1 == 0, x2, np.maximum(np.sign(x1 * 1.0), 0))


elementwise(
    np.heaviside,
    lambda ans, x, y: 0,
    lambda ans, x, y: x == 0,
    tie=SIGN_TEST,
    traits=Trait.STATIC | Trait.FRESH,
    kernel=heaviside_in_kernel,
)


@composite(np.sign)
def sign(x: Any, /) -> Any:
    if not np.iscomplexobj(x):
        return real_sign(x)
    return np.multiply(x, np.not_equal(x, 0)) / nonzero(np.abs(x))


def share(wins: Any, ties: Any) -> Any:
    """One operand's part in a maximum or a minimum: all where it wins, and half in a tie."""
    return wins + 0.5 * ties


elementwise(
    np.maximum,
    lambda ans, x, y: share(x > y, x == y),
    lambda ans, x, y: share(y > x, x == y),
    tie=Site(at_equal, Role.KINK),
    traits=Trait.PLAIN | Trait.KEEPS_SIGN | Trait.SCALES,
    series=SeriesRule(definition=lambda x, y: chosen(np.less(x, y) | np.isnan(y), y, x)),
)
elementwise(
    np.minimum,
    lambda ans, x, y: share(x < y, x == y),
    lambda ans, x, y: share(y < x, x == y),
    tie=Site(at_equal, Role.KINK),
    traits=Trait.PLAIN | Trait.SCALES,
    series=SeriesRule(definition=lambda x, y: chosen(np.greater(x, y) | np.isnan(y), y, x)),
)
without_rule(max, traits=Trait.DENSE | Trait.CHEAP_ON_SCALARS | Trait.SAME_ON_FLOATS, on_arrays=np.maximum)
like(max, min, on_arrays=np.minimum)
elementwise(
    np.fmax,
    lambda ans, x, y: share((x > y) | (np.isnan(y) & ~np.isnan(x)), x == y),
    lambda ans, x, y: share((y > x) | (np.isnan(x) & ~np.isnan(y)), x == y),
    tie=Site(at_equal, Role.KINK),
    traits=Trait.PLAIN,
)
elementwise(
    np.fmin,
    lambda ans, x, y: share((x < y) | (np.isnan(y) & ~np.isnan(x)), x == y),
    lambda ans, x, y: share((y < x) | (np.isnan(x) & ~np.isnan(y)), x == y),
    tie=Site(at_equal, Role.KINK),
    traits=Trait.PLAIN,
)


def clip_by_value(
    ans: Any, a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
) -> Any:
    return ans == a


def on_bound(
    ans: Any, a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
) -> Any:
    low, high = a_min if min is None else min, a_max if max is None else max
    return (
        np.equal(a, high) if low is None else np.equal(a, low) if high is None else (a == low) | (a == high)
    )


def between(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = a_min if min is None else min, a_max if max is None else max
    a = a if low is None else np.maximum(a, low)
    return a if high is None else np.minimum(a, high)


# Where the bounds cross, the upper one wins.
elementwise(
    np.clip,
    clip_by_value,
    lambda ans, a, a_min, a_max: ans > a if a_max is None else (ans > a) & (a_min <= a_max),
    lambda ans, a, a_min, a_max: ans < a if a_min is None else (ans < a) | ((ans > a) & (a_min > a_max)),
    tie=Site(on_bound),
    traits=Trait.PLAIN,
    series=SeriesRule(definition=between),
)


@method("clip")
def clip(a: Any, min: Any = None, max: Any = None, out: Any = None) -> Any:
    return np.clip(a, min, max) if out is None else np.clip(a, min, max, out=out)


def made_finite(x: Any, nan: Any, posinf: Any, neginf: Any) -> Any:
    limits = np.finfo(x.dtype)
    y = np.where(np.isnan(x), np.asarray(nan, x.dtype), x)
    y = np.where(x == np.inf, limits.max if posinf is None else np.asarray(posinf, x.dtype), y)
    return np.where(x == -np.inf, limits.min if neginf is None else np.asarray(neginf, x.dtype), y)


@composite(np.nan_to_num, writes=True)
def nan_to_num(x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    x = np.asarray(x)
    if np.iscomplexobj(x):
        y = np.empty_like(x)
        y.real[...] = made_finite(x.real, nan, posinf, neginf)
        y.imag[...] = made_finite(x.imag, nan, posinf, neginf)
    else:
        y = made_finite(x, nan, posinf, neginf) if np.issubdtype(x.dtype, np.floating) else np.copy(x)
    if not copy:
        x[...] = y
        y = x
    return y[()] if np.ndim(y) == 0 else y
