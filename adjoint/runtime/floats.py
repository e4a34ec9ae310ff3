"""Lets a scalar loop work on Python's floats."""

from __future__ import annotations

import contextvars
from typing import Any

import numpy as np


def as_floats(array: np.ndarray) -> Any:
    """The same memory, whose elements are then read as Python's floats, unless it is unaligned or swapped."""
    view = array.data
    return view if view.format == "d" else array


def as_array(view: Any) -> Any:
    """The array that `as_floats` was given."""
    return view.obj if type(view) is memoryview else view


def as_numpy(x: Any) -> Any:
    return np.float64(x) if type(x) is float else np.bool_(x) if type(x) is bool else x


def is_numpys(x: Any) -> bool:
    return isinstance(x, (np.generic, np.ndarray))


def as_it_was(x: Any, is_numpys: bool) -> Any:
    return as_numpy(x) if is_numpys else x.item() if isinstance(x, np.generic) else x


def traps_errors() -> bool:
    """Whether NumPy has been told to do more than warn of an overflow, which Python's floats would hide."""
    is_default = not contextvars.copy_context()  # NumPy keeps its settings there, and is slow to tell them
    return not is_default and not {"ignore", "warn"}.issuperset(np.geterr().values())
