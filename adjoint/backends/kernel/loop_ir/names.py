"""The variables of a kernel. Every length, stride and index is a polynomial in those that are integers."""

from __future__ import annotations

from typing import Any

import numpy as np

from adjoint.ir.polynomials import Symbol

INT, BOOL, FLOAT = np.dtype(np.int64), np.dtype(bool), np.dtype(np.float64)


class Name(Symbol):
    """A variable of a kernel."""

    def __init__(self, dtype: np.dtype[Any], scope: Any, hint: str | None = None) -> None:
        super().__init__()
        self.dtype, self.scope, self.hint = dtype, scope, hint
        self.is_bounded = False
        """It is a length, a counter or an argument, which no loop makes grow."""
