"""Formulas that lose a few digits, and so are evaluated in double precision, as SciPy's own functions are."""

from typing import Any

import numpy as np

from adjoint.ops.registry import Formula, elementwise
from adjoint.ops.ties import Site
from adjoint.ops.traits import Trait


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
