"""For loops that run as array operations, with an element for each iteration."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np


def _passes(start: Any, stop: Any, step: int) -> Any:
    start, stop = np.asarray(start, np.intp), np.asarray(stop, np.intp)
    return np.maximum(stop - start if step == 1 else -((start - stop) // step), 0)


def outer_passes(count: int, start: Any, stop: Any, step: int = 1) -> Any:
    """For each iteration of a loop inside `count` outer iterations, which of those it is in."""
    return np.arange(count).repeat(_passes(start, stop, step))


def inner_counters(count: int, start: Any, stop: Any, step: int = 1) -> Any:
    """The `count` ranges with these bounds, one after another."""
    passes = np.empty(count, np.intp)
    passes[:] = _passes(start, stop, step)
    offsets = (np.asarray(start, np.intp) - step * (passes.cumsum() - passes)).repeat(passes)
    offsets += np.arange(0, step * len(offsets), step)
    return offsets


def add_up(start: Any, terms: Any) -> Any:
    """In order, so that it rounds as the loop does. `np.sum` would add them in pairs."""
    return np.concatenate(([start], terms)).cumsum()[-1] if len(terms) else start


def row_dots(a: Any, b: Any) -> Any:
    """`a[k] @ b[k]` for each k."""
    return (a[:, None, :] @ b[:, :, None])[:, 0, 0]


def check_like_python(function: Callable[..., Any], is_numpys: Any, result: Any, *operands: Any) -> None:
    """Raises what `function` would on Python's numbers, where NumPy has only warned."""
    if is_numpys is True:
        return
    is_fine = np.isfinite(result) if np.asarray(result).dtype.kind in "fc" else np.not_equal(operands[-1], 0)
    if not is_fine.all():
        suspects, *columns = np.broadcast_arrays(~(is_fine | is_numpys), *operands)
        for numbers in zip(*(column[suspects].tolist() for column in columns)):
            function(*numbers)
