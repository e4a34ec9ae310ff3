"""`debug_nans`."""

from __future__ import annotations

from contextlib import AbstractContextManager

from adjoint.dynamic import debugging


def debug_nans(enabled: bool = True) -> AbstractContextManager[None]:
    """Within `with debug_nans():`, the first NaN or infinity that a pullback makes raises, naming your line.

    The error is a `FloatingPointError`. A call that may have one runs step by step, which is slower.
    """
    return debugging.setting(debugging.DEBUGGING, bool(enabled))
