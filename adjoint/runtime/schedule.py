"""Binomial checkpointing, after Griewank and Walther: where snapshots cost the least recomputation."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from adjoint.errors import UsageError


def next_snapshot(position: int, end: int, free: int) -> int:
    """The pass at which to take one, given one at `position` and `free` more to spare. `end` means never.

    With s snapshots, and no pass run more than r times, C(s + r, r) passes can be reversed.
    """
    passes, snapshots = end - position, free + 1
    if free <= 0 or passes <= 2:
        return end
    repeats, before, reach = 0, 0, 1
    while reach < passes:
        repeats += 1
        before, reach = reach, reach * (snapshots + repeats) // repeats
    with_one_fewer = before * snapshots // (snapshots + repeats - 1)
    return position + max(1, min(before, passes - with_one_fewer))


def own_generator(source: Any) -> Any:
    """A copy of a random generator, given it or one of its methods."""
    return copy.deepcopy(getattr(source, "__self__", source))


def check_snapshots(snapshots: Any) -> None:
    if isinstance(snapshots, bool) or not isinstance(snapshots, (int, np.integer)) or snapshots < 1:
        raise UsageError(f"snapshots must be a positive integer, not {snapshots!r}")
