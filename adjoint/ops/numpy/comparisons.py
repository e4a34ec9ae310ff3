"""Comparisons, tests and logic. They give booleans, which mask values out, so none is `DENSE`."""

import cmath
import math
import operator
from typing import Any

import numpy as np

from adjoint.ops import batching, expansions
from adjoint.ops.expansions import Expand, SeriesRule
from adjoint.ops.registry import METHODS, constant, like, methods, without_rule
from adjoint.ops.ties import (
    EQUALITY_TEST,
    SIGN_TEST,
    ZERO_TEST,
    Site,
    at_either_zero,
    at_equal,
    holds,
    on_real_axis,
)
from adjoint.ops.traits import Trait
from adjoint.runtime import language, ties
from adjoint.runtime.ties import Tie
from adjoint.series import laurent
from adjoint.series.laurent import Series


def farthest(x: Series) -> Any:
    """How far it gets within reach, on the side to which it starts."""
    change = x.like(np.where(x.powers == 0, 0, x.terms))
    return x.value + change.sign() * np.nansum(np.abs(change.terms) * expansions.REACH**x.powers, 0)


def compared(series: Expand, function: Any, a: Any, b: Any, has_tolerance: bool = False) -> Any:
    x, y = laurent.together(series(a), series(b))
    is_plain = ~(np.isfinite(x.value) & np.isfinite(y.value))
    sign = laurent.subtract(x, y).sign()
    for small, limit, way in ((x, y, 1), (y, x, -1)) if has_tolerance else ():
        centre = np.rint(limit.value)
        is_fixed = laurent.is_constant(limit)
        gap = np.abs(small.value - centre)
        is_near = is_fixed & (gap < ties.tolerance_in(limit.value))
        is_near |= ~is_fixed & (np.abs(small.value) < ties.LARGEST_TOLERANCE * limit.value)
        sign = np.where(is_near, way * np.sign(farthest(small) - limit.value), sign)
    return np.where(is_plain, function(x.value, y.value), function(sign, 0))


OPERATOR = Trait.ELEMENTWISE | Trait.ARITHMETIC | Trait.NEVER_RAISES

constant(
    np.less,
    np.less_equal,
    np.greater,
    np.greater_equal,
    tie=Site(at_equal, steers=True, is_ordering=True),
    traits=Trait.STATIC_TYPE,
    series=SeriesRule(decide=lambda series, function, a, b: compared(series, function, a, b, True)),
)
like(np.less, operator.lt, operator.le, operator.gt, operator.ge, traits=OPERATOR)
constant(
    np.equal,
    np.not_equal,
    tie=Site(at_equal, kind=Tie.EQUAL),
    traits=Trait.STATIC_TYPE,
    series=SeriesRule(decide=compared),
)
like(np.equal, operator.eq, operator.ne, traits=OPERATOR)


def all_equal(series: Expand, function: Any, a: Any, b: Any, **options: Any) -> Any:
    return function(a, b, **options) and np.all(compared(series, operator.eq, a, b))


def array_equal_in_kernel(a1: Any, a2: Any) -> Any:
    return np.shape(a1) == np.shape(a2) and bool(np.all(np.equal(a1, a2)))


constant(
    np.array_equal,
    tie=EQUALITY_TEST,
    traits=Trait.STATIC_TYPE,
    kernel=array_equal_in_kernel,
    series=SeriesRule(decide=all_equal),
)
constant(np.array_equiv, np.isin, float.is_integer, tie=EQUALITY_TEST, traits=Trait.STATIC_TYPE)
constant(np.iscomplex, np.isreal, tie=Site(on_real_axis, kind=Tie.EQUAL), traits=Trait.STATIC_TYPE)
without_rule(language.is_in, tie=EQUALITY_TEST)
METHODS.update(is_integer=float.is_integer)


# With a tolerance


def within(x: Series, tolerance: Any) -> Any:
    return np.nansum(np.abs(x.terms) * expansions.REACH**x.powers, 0) <= tolerance


def is_close(
    series: Expand, function: Any, a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False
) -> Any:
    tolerance = atol + rtol * np.abs(b)
    holds = np.isclose(a, b, rtol, atol, equal_nan)
    return holds & (within(laurent.subtract(series(a), series(b)), tolerance) | ~np.isfinite(tolerance))


def is_close_in_python(
    series: Expand, function: Any, a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0
) -> Any:
    return is_close(series, function, a, b, 0, max(rel_tol * max(abs(a), abs(b)), abs_tol))


def isclose_in_kernel(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    b = np.multiply(b, 1.0) if np.ndim(b) else b * 1.0
    return (np.abs(np.subtract(a, b)) <= atol + rtol * abs(b)) & np.isfinite(b) | np.equal(a, b)


def allclose_in_kernel(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    return bool(np.all(isclose_in_kernel(a, b, rtol, atol)))


def is_close_number_in_kernel(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError
    a, b = float(a), float(b)
    is_near = abs(a - b) <= max(rel_tol * max(abs(a), abs(b)), abs_tol)
    return a == b or (math.isfinite(a) and math.isfinite(b) and is_near)


NEAR = Site(holds, kind=Tie.NEAR)
constant(
    np.isclose,
    tie=NEAR,
    traits=Trait.STATIC_TYPE,
    kernel=isclose_in_kernel,
    series=SeriesRule(decide=is_close),
)
like(
    np.isclose,
    np.allclose,
    kernel=allclose_in_kernel,
    series=SeriesRule(decide=lambda *args, **kwargs: np.all(is_close(*args, **kwargs))),
)
constant(cmath.isclose, tie=NEAR, traits=Trait.STATIC_TYPE, series=SeriesRule(decide=is_close_in_python))
like(cmath.isclose, math.isclose, kernel=is_close_number_in_kernel)

# Tests of one number

constant(np.isnan, cmath.isnan, tie=None, traits=Trait.STATIC_TYPE, scalar=math.isnan)
constant(np.isinf, cmath.isinf, tie=None, traits=Trait.STATIC_TYPE, scalar=math.isinf)
constant(np.isfinite, cmath.isfinite, tie=None, traits=Trait.STATIC_TYPE, scalar=math.isfinite)
constant(np.isposinf, np.isneginf, tie=None, traits=Trait.STATIC_TYPE)
constant(np.signbit, tie=SIGN_TEST, traits=Trait.STATIC_TYPE, series=expansions.ON_SIGNS)

# Logic

constant(np.bool_, operator.truth, tie=ZERO_TEST, traits=Trait.STATIC_TYPE, series=expansions.ON_SIGNS)
like(operator.truth, bool, traits=Trait.TAKES_EITHER | Trait.CONVERTS)
like(
    operator.truth,
    operator.not_,
    traits=Trait.TAKES_EITHER | Trait.CHEAP_ON_SCALARS,
    on_arrays=np.logical_not,
)
like(operator.truth, np.all, np.any, traits=Trait.CALLS_METHOD, batch=batching.over_axes)
constant(np.logical_not, tie=ZERO_TEST, traits=Trait.STATIC_TYPE)
for ufunc in (np.logical_and, np.logical_or, np.logical_xor):
    constant(ufunc, tie=Site(at_either_zero, kind=Tie.EQUAL), traits=Trait.STATIC_TYPE)
    constant(ufunc.outer, ufunc.reduce, ufunc.accumulate, tie=None, traits=Trait.STATIC_TYPE)
methods("all", "any")
