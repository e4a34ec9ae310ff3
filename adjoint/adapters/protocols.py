"""The types that the adapters share. SciPy has no annotations, so what is used of its objects is stated here."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

Function = Callable[..., Any]
"""A library's, or the user's."""
Run = Callable[..., Any]
"""`run(f, *args)` makes a call: plainly, or where a derivative follows it."""
Args = tuple[Any, ...]
Kwargs = dict[str, Any]
"""What a library function is called with."""
Numeric = np.ndarray | np.inexact | float | complex
Shape = tuple[int, ...]


class Piecewise(Protocol):
    """A piecewise polynomial: its coefficients, highest power first, and its breaks."""

    c: np.ndarray
    x: np.ndarray
    axis: int
    extrapolate: bool | str


class BSpline(Protocol):
    t: np.ndarray
    c: np.ndarray
    k: int
    axis: int
    extrapolate: bool | str
