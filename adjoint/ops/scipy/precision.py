"""Keeping SciPy's digits: formulas in double precision, as its own functions are, and its values for ours."""

from typing import Any

import numpy as np

from adjoint.errors import refuse
from adjoint.ops.registry import Formula, composite, constant, elementwise
from adjoint.ops.ties import Site
from adjoint.ops.traits import Trait
from adjoint.ops.type_rules import Outcome
from adjoint.runtime.special import frozen


def double(x: Any) -> Any:
    return x * np.float64(1) if is_single(x) else x


def is_single(x: Any) -> bool:
    return np.result_type(x) == np.float32 or np.result_type(x) == np.complex64


def in_double(function: Any, *partials: Formula | None, tie: Site | None = None) -> None:
    """Like `smooth`, for a ufunc. The partials get the result as it was before it was rounded."""

    def widened(partial: Formula) -> Formula:
        def formula(ans: Any, *args: Any) -> Any:
            if is_single(ans):
                wide = [x * np.float64(1) for x in args]
                return partial(function(*wide), *wide)
            return partial(ans, *[double(x) for x in args])

        return formula

    elementwise(
        function, *[partial and widened(partial) for partial in partials], tie=tie, traits=Trait.PLAIN
    )


def helper(function: Any, *partials: Formula | None) -> None:
    """An elementwise function of ours, in which formulas are written."""
    elementwise(function, *partials, tie=None, traits=Trait.STATIC | Trait.FRESH)


def fixed(x: Any) -> Any:
    """An argument without its derivative, for SciPy's own call. A Python number must not widen the result."""
    if x is None or isinstance(x, (int, str)):
        return x
    return float(frozen(x)) if type(x) is float else frozen(x)


def own_value(own: Any, formula: Any) -> Any:
    """SciPy's result, with the derivative of a formula for it. Unlike `with_value`, it may be infinite."""
    return -(-own) if type(own) in (float, complex) else +own  # noqa: B002 (it must be a new object)


helper(own_value, lambda ans, own, formula: 0, lambda ans, own, formula: 1)


def written_as(function: Any, formula: Any) -> None:
    """A ufunc that has its own value, and the derivative of a formula."""

    @composite(function)
    def definition(*args: Any) -> Any:
        own = function(*[fixed(x) for x in args])
        return own_value(own, formula(*[double(np.asarray(x)) for x in args]))


def library_value(like: Any, function: Any, *args: Any) -> Any:
    """`function(*args)` as a constant. It has the type of `like`, which no call on tiny arrays would show."""
    value = np.array(function(*args), np.result_type(like))
    return value if isinstance(like, np.ndarray) else value[()]


def agreeing(own: Any, formula: Any, source: Any) -> Any:
    """`own`, unless SciPy has done something that the formula does not know of."""
    with np.errstate(all="ignore"):
        gap = np.abs(own - formula)
        if np.any(gap > 1e-9 * np.abs(own)):
            size = max(np.max(np.abs(x), initial=0, where=np.isfinite(x)) for x in (own, source))
            if np.any(gap > 1e-6 * size):
                refuse(
                    "the rule for this SciPy function does not cover this call",
                    "write it with NumPy functions.",
                )
    return own.copy()


constant(
    library_value,
    agreeing,
    tie=None,
    traits=Trait.PLAIN,
    type=lambda trial, args, kwargs: Outcome(args[0].type, False),
)


def checked_value(formula: Any, source: Any, function: Any, *args: Any) -> Any:
    """`function(*args)`, with the derivative of a formula whose rounding is relative to `source`."""
    return own_value(agreeing(library_value(formula, function, *args), formula, source), formula)
