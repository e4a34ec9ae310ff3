"""How a function acts on series in a formal ε, where integrating its derivative rule cannot tell.

That is so for decisions, at poles, at the ends of a domain, and for a rule that divides by gaps that may close.
These are the parts that several families share.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from adjoint.runtime import products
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


class SeriesRule(NamedTuple):
    """A `definition` or an `expand` that gives NotImplemented leaves the call to the derivative rule."""

    decide: Callable[..., Any] | None = None
    """`(series_of, function, *args, **kwargs)` gives the outcome of a decision."""
    definition: Callable[..., Any] | None = None
    """In terms of other functions."""
    expand: Callable[..., Any] | None = None
    """`(arithmetic, function, *args, **kwargs)` gives the result, with its series."""
    taylor: Callable[..., tuple[NDArray, ...]] | None = None
    """`(c, closes_gaps, *rest)` gives the coefficients of each result of a decomposition, from the operand's."""
    is_sum: bool = False
    """Terms cancel in it, so that what rounding leaves of them must be cleared."""


SUM = SeriesRule(is_sum=True)


# Decisions


def on_signs(series: Expand, function: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
    return function(series(x).sign()[()], *args, **kwargs)


def on_ranks(series: Expand, function: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
    terms = series(x).terms
    rows = np.nan_to_num(terms.reshape(len(terms), -1).T)
    ranks = np.unique(rows, axis=0, return_inverse=True)[1].reshape(terms.shape[1:])
    return function(x if np.isnan(x).any() or np.iscomplexobj(x) else ranks, *args, **kwargs)


def just_beside(series: Expand, function: Any, x: Any) -> Any:
    change = laurent.subtract(series(x), series(np.array(x))).sign()
    return function(np.where(change == 0, x, np.nextafter(x, np.copysign(np.inf, change)))[()])


ON_SIGNS = SeriesRule(decide=on_signs)
ON_RANKS = SeriesRule(decide=on_ranks)
JUST_BESIDE = SeriesRule(decide=just_beside)


# Arithmetic


def typed(s: Arithmetic, series: Series, *args: Any) -> Any:
    """With the type that NumPy would give the result of arithmetic on these."""
    dtype = np.result_type(*(x if np.isscalar(x) else np.asarray(x) for x in args), 0.0)
    return s.made(series, np.zeros(series.value.shape, dtype)[()])


def binary(operation: Callable[[Series, Series], Series]) -> SeriesRule:
    return SeriesRule(expand=lambda s, function, a, b: typed(s, operation(s.series(a), s.series(b)), a, b))


def bilinear(product: Any = None) -> SeriesRule:
    def expand(s: Arithmetic, function: Any, a: Any, b: Any) -> Any:
        exact = not s.is_active(a), not s.is_active(b)
        is_matrices = function is np.dot and np.ndim(a) > 0 and 0 < np.ndim(b) <= 2
        multiply = product or (products.matrix_times if is_matrices else function)
        return typed(s, laurent.bilinear(s.series(a), s.series(b), multiply, exact), a, b)

    return SeriesRule(expand=expand)
