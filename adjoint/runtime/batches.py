"""Checks for batches, and for the operators that are called inside compiled code."""

from __future__ import annotations

from typing import Any

import numpy as np

from adjoint.errors import UsageError


def batch_size(lengths: dict[str, int]) -> int:
    """The one length of these arguments' batch axes."""
    if len(set(lengths.values())) > 1:
        found = ", ".join(f"{name} has {length}" for name, length in lengths.items())
        raise UsageError(f"vmap needs batch sizes that agree, but {found}")
    return next(iter(lengths.values()))


def check_not_empty(size: int) -> None:
    if not size:
        raise UsageError("vmap loops over this batch, which is empty, so the shape of the result is unknown")


def check_stackable(results: list[Any]) -> None:
    if len(shapes := sorted({*map(np.shape, results)})) > 1:
        raise UsageError(f"vmap cannot stack a result whose shape differs across the batch: {shapes[:2]}")


def check_shape(found: tuple[int, ...], wanted: tuple[int, ...], what: str) -> None:
    if found != wanted:
        raise UsageError(f"{what} has shape {found}, but must have shape {wanted}")


def integers(x: Any) -> Any:
    """`int` of each element."""
    if not np.all(np.abs(x) < 2.0**63):
        int(np.max(np.abs(x)))  # raises Python's own error for NaN and infinity
        raise UsageError("a float is turned into an integer of more than 64 bits, which a batch cannot hold")
    return x.astype(np.int64)
