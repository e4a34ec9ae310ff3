"""What series arithmetic cannot get from a function's rule: decisions, poles, and the ends of a domain."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from adjoint.ops.expansions import DEFINITIONS
from adjoint.ops.numpy.gaps import is_rounding
from adjoint.ops.numpy.norms import is_euclidean, is_of_matrices
from adjoint.ops.ties import DIVISIONS, POWERS, named
from adjoint.runtime import arrays, products, special, ties, trees
from adjoint.series import laurent
from adjoint.series.laurent import Series

Expand = Callable[[Any], Series]
REACH = 1 / 64
"""A tolerance is taken to be smaller than any change that a relative step of this size would make."""


class Arithmetic(Protocol):
    def series(self, x: Any) -> Series: ...
    def made(self, series: Series, like: Any) -> Any: ...
    def apply(self, f: Any, /, *args: Any) -> Any: ...
    def is_active(self, x: Any) -> bool: ...


DECISIONS: dict[int, Callable[..., Any]] = {}
"""By the identity of a function: `(series_of, *args, **kwargs)` gives its outcome."""
EXPANSIONS: dict[int, Callable[..., Any]] = {}
"""`(arithmetic, function, *args, **kwargs)` gives the result, with its series."""
SUMS = (np.sum, np.mean, np.cumsum, arrays.unbroadcast)


def enter(table: dict[int, Callable[..., Any]], functions: list[Any], entry: Callable[..., Any]) -> None:
    table.update(dict.fromkeys(map(id, functions), entry))


def is_numbers(x: Any) -> bool:
    if isinstance(x, (list, tuple)):
        return all(map(is_numbers, x))
    return isinstance(x, trees.NUMBERS) and np.result_type(x).kind in "biufc"


def plainly(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """The constant terms alone may be outside a function's domain, or divide by zero."""
    try:
        return function(*args, **kwargs)
    except (ArithmeticError, ValueError):
        if not all(map(np.isscalar, args)):
            raise
        return np.float64(np.nan)


# Decisions


def within(x: Series, tolerance: Any) -> Any:
    return np.nansum(np.abs(x.terms) * REACH**x.powers, 0) <= tolerance


def compare(op: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def decide(series: Expand, a: Any, b: Any) -> Any:
        x, y = laurent.together(series(a), series(b))
        is_plain = ~(np.isfinite(x.value) & np.isfinite(y.value))
        sign = laurent.subtract(x, y).sign()
        for small, limit, way in ((x, y, 1), (y, x, -1)) if op not in (operator.eq, operator.ne) else ():
            centre = np.rint(limit.value)
            is_fixed = laurent.is_constant(limit)
            gap = np.abs(small.value - centre)
            is_near = is_fixed & (gap < ties.tolerance_in(limit.value))
            is_near |= ~is_fixed & (np.abs(small.value) < ties.LARGEST_TOLERANCE * limit.value)
            sign = np.where(is_near, way * np.sign(farthest(small) - limit.value), sign)
        return np.where(is_plain, op(x.value, y.value), op(sign, 0))

    return decide


def farthest(x: Series) -> Any:
    """How far it gets within reach, on the side to which it starts."""
    change = x.like(np.where(x.powers == 0, 0, x.terms))
    return x.value + change.sign() * np.nansum(np.abs(change.terms) * REACH**x.powers, 0)


def is_close(
    series: Expand, a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False
) -> Any:
    tolerance = atol + rtol * np.abs(b)
    holds = np.isclose(a, b, rtol, atol, equal_nan)
    return holds & (within(laurent.subtract(series(a), series(b)), tolerance) | ~np.isfinite(tolerance))


def is_close_in_python(series: Expand, a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    return is_close(series, a, b, 0, max(rel_tol * max(abs(a), abs(b)), abs_tol))


def on_signs(function: Any) -> Callable[..., Any]:
    return lambda series, x, *args, **kwargs: function(series(x).sign()[()], *args, **kwargs)


def on_ranks(function: Any) -> Callable[..., Any]:
    def decide(series: Expand, x: Any, *args: Any, **kwargs: Any) -> Any:
        terms = series(x).terms
        rows = np.nan_to_num(terms.reshape(len(terms), -1).T)
        ranks = np.unique(rows, axis=0, return_inverse=True)[1].reshape(terms.shape[1:])
        return function(x if np.isnan(x).any() or np.iscomplexobj(x) else ranks, *args, **kwargs)

    return decide


def just_beside(function: Any) -> Callable[..., Any]:
    def decide(series: Expand, x: Any) -> Any:
        change = laurent.subtract(series(x), series(np.array(x))).sign()
        return function(np.where(change == 0, x, np.nextafter(x, np.copysign(np.inf, change)))[()])

    return decide


for short, long in zip(
    "lt le gt ge eq ne".split(), "less less_equal greater greater_equal equal not_equal".split()
):
    enter(DECISIONS, named(f"{short} {long}"), compare(getattr(operator, short)))
for function in (*named("bool truth not_ count_nonzero nonzero flatnonzero signbit"), np.any, np.all):
    enter(DECISIONS, [function], on_signs(function))
for function in named("argmax argmin argsort"):
    enter(DECISIONS, [function], on_ranks(function))
for function in named("int floor ceil trunc"):
    enter(DECISIONS, [function], just_beside(function))
enter(DECISIONS, [special.real_sign], on_signs(np.sign))
enter(DECISIONS, named("isclose"), is_close_in_python)
enter(DECISIONS, [is_rounding], lambda series, b, w: series(b).sign() == 0)
enter(DECISIONS, [np.isclose], is_close)
enter(DECISIONS, [np.allclose], lambda *args, **kwargs: np.all(is_close(*args, **kwargs)))
enter(
    DECISIONS,
    [np.array_equal],
    lambda series, a, b, **options: (
        np.array_equal(a, b, **options) and np.all(compare(operator.eq)(series, a, b))
    ),
)


# Definitions


def chosen(condition: Any, x: Any, y: Any) -> Any:
    return np.where(condition, x, y)[()]


def absolute(x: Any) -> Any:
    if np.iscomplexobj(x):
        return np.sqrt(np.real(x) ** 2 + np.imag(x) ** 2)
    return chosen(np.less(x, 0), np.negative(x), x)


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    if not is_euclidean(ord, is_of_matrices(x, axis)):
        return NotImplemented
    return np.sqrt(np.sum(np.real(np.conj(x) * np.asarray(x)), axis, keepdims=keepdims))


def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = a_min if min is None else min, a_max if max is None else max
    a = a if low is None else np.maximum(a, low)
    return a if high is None else np.minimum(a, high)


def extreme(find: Any) -> Callable[..., Any]:
    def definition(a: Any, axis: Any = None, *, keepdims: Any = False, **options: Any) -> Any:
        if options or isinstance(axis, tuple) or not np.size(a):
            return NotImplemented
        if axis is None:
            found = np.ravel(a)[find(a)]
            return np.reshape(found, (1,) * np.ndim(a)) if keepdims else found
        found = np.take_along_axis(np.asarray(a), find(a, axis, keepdims=True), axis)
        return found if keepdims else np.squeeze(found, axis)[()]

    return definition


enter(DEFINITIONS, named("abs absolute fabs"), absolute)
enter(DEFINITIONS, [np.linalg.norm], norm)
enter(DEFINITIONS, [np.hypot], lambda x, y: np.sqrt(np.square(x) + np.square(y)))
enter(DEFINITIONS, [np.square], lambda x: np.multiply(x, x))
enter(DEFINITIONS, [np.reciprocal], lambda x: np.divide(1, x))
enter(DEFINITIONS, [np.maximum], lambda x, y: chosen(np.less(x, y) | np.isnan(y), y, x))
enter(DEFINITIONS, [np.minimum], lambda x, y: chosen(np.greater(x, y) | np.isnan(y), y, x))
enter(DEFINITIONS, [np.clip], clip)
enter(DEFINITIONS, [np.max, np.amax], extreme(np.argmax))
enter(DEFINITIONS, [np.min, np.amin], extreme(np.argmin))


# Expansions


def typed(s: Arithmetic, series: Series, *args: Any) -> Any:
    """With the type that NumPy would give the result of arithmetic on these."""
    dtype = np.result_type(*(x if np.isscalar(x) else np.asarray(x) for x in args), 0.0)
    return s.made(series, np.zeros(series.value.shape, dtype)[()])


def binary(operation: Callable[[Series, Series], Series]) -> Callable[..., Any]:
    return lambda s, function, a, b: typed(s, operation(s.series(a), s.series(b)), a, b)


def bilinear(product: Any = None) -> Callable[..., Any]:
    def expand(s: Arithmetic, function: Any, a: Any, b: Any) -> Any:
        exact = not s.is_active(a), not s.is_active(b)
        is_matrices = function is np.dot and np.ndim(a) > 0 and 0 < np.ndim(b) <= 2
        multiply = product or (products.matrix_times if is_matrices else function)
        return typed(s, laurent.bilinear(s.series(a), s.series(b), multiply, exact), a, b)

    return expand


def over(s: Arithmetic, function: Any, a: Any, b: Any) -> Any:
    top, bottom = laurent.together(s.series(a), s.series(b))
    return typed(s, laurent.unless_constant(laurent.divide(top, bottom), ~np.any(top.terms != 0, 0), 0), a, b)


def power(s: Arithmetic, function: Any, x: Any, exponent: Any = 0.5) -> Any:
    if np.any(s.series(exponent).leading()[0] < 0):  # as in the limit that defines e
        return s.apply(np.exp, s.apply(np.multiply, exponent, s.apply(np.log, x)))
    if s.is_active(exponent) and not laurent.is_constant(s.series(exponent)).all():
        return NotImplemented
    return typed(s, laurent.power(s.series(x), np.asarray(exponent)), x, exponent)


enter(EXPANSIONS, named("add"), binary(laurent.add))
enter(EXPANSIONS, named("sub subtract"), binary(laurent.subtract))
enter(EXPANSIONS, named("neg negative"), lambda s, f, x: typed(s, s.series(x).like(-s.series(x).terms), x))
enter(EXPANSIONS, [*named("mul multiply"), products.times], bilinear(products.times))
enter(EXPANSIONS, [operator.matmul, np.matmul, products.matrix_times], bilinear(products.matrix_times))
enter(EXPANSIONS, [np.dot, np.vdot], bilinear())
enter(EXPANSIONS, DIVISIONS, binary(laurent.divide))
enter(EXPANSIONS, [products.over], over)
enter(EXPANSIONS, [*POWERS, *named("sqrt")], power)
