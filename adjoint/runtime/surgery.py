"""What compiled custom rules and checkpoints call."""

from __future__ import annotations

from typing import Any

import numpy as np

from adjoint.errors import refuse


def checked(d: Any, shape: tuple[int, ...], what: str, may_broadcast: bool, batch_axes: int = 0) -> Any:
    """A rule's derivative, once it is known to fit a value of this shape. `unbroadcast` then reduces it."""
    found = np.shape(d)[batch_axes:]
    covers = len(found) >= len(shape) and all(n in (1, m) for n, m in zip(shape[::-1], found[::-1]))
    if found != shape and not (may_broadcast and covers):
        wanted = f"the shape {shape}" + (", or one that it broadcasts to" if may_broadcast else "")
        refuse(f"{what} has shape {found}", f"give it {wanted}, or return None for zero.")
    return d


def distinct(x: Any) -> Any:
    """The same number or array, with an identity of its own."""
    return x.copy() if isinstance(x, np.ndarray) else x * 1
