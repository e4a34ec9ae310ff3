"""Keeping SciPy's digits: formulas in double precision, as its own functions are, and its values for ours."""

from typing import Any

import numpy as np

from adjoint.ops.registry import Formula, composite, elementwise
from adjoint.ops.ties import Site
from adjoint.ops.traits import Trait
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
    return +own


helper(own_value, lambda ans, own, formula: 0, lambda ans, own, formula: 1)


def written_as(function: Any, formula: Any) -> None:
    """A ufunc that has its own value, and the derivative of a formula."""

    @composite(function)
    def definition(*args: Any) -> Any:
        own = function(*[fixed(x) for x in args])
        return own_value(own, formula(*[double(np.asarray(x)) for x in args]))
