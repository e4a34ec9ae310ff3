"""Binomial checkpointing, after Griewank and Walther: where snapshots cost the least recomputation.

Its unit is a segment: as many iterations as are taped at a time. With s snapshots, and no segment run more than
r times before it is taped, C(s + r, r) segments can be reversed. Kernels inline these functions.
"""

from __future__ import annotations

import copy
import math
from typing import Any

import numpy as np

from adjoint.errors import UsageError

FEWEST_SNAPSHOTS = 3
"""With fewer, the time grows almost as the square of the iterations."""
NEVER = -1


def plan(memory: int, state: int, iteration: int, passes: int) -> tuple[int, int]:
    """The length of a segment and the number of snapshots, given the bytes of a state and of an iteration's tape.

    A segment's tape is no larger than the snapshots of all the others. To use more would spare no recomputation,
    and fresh memory is slow. Nor is it much smaller than one snapshot, which takes as long to copy.
    """
    room = max(state, min(memory // 2, memory - FEWEST_SNAPSHOTS * state))
    longest = max(1, room // iteration) if passes else 1
    length = min(longest, int(math.sqrt(passes * (state / iteration))) + 1)
    return length, max(FEWEST_SNAPSHOTS, (memory - longest * iteration) // state)


def next_snapshot(position: int, end: int, length: int, free: int) -> int:
    """The pass at which to take one, given one at `position` and `free` more to spare."""
    segments = (end - position + length - 1) // length
    gap = 1
    if 0 < free < segments - 1:
        repeats, before, reach = 0, 0, 1
        while reach < segments:
            repeats += 1
            before, reach = reach, reach * (free + 1 + repeats) // repeats
        gap = max(1, min(before, segments - before * (free + 1) // (free + repeats)))
    return position + gap * length if free > 0 else NEVER


def is_in_reach(gap: int, free: int, passes: int, snapshots: int, length: int) -> bool:
    """Whether `free` snapshots reverse the last `gap` passes in no more repeats than all of them would need.

    It may not be so if the snapshots were placed before the number of passes, or their size, was known.
    """
    repeats, part, whole = 0, 1, 1
    while whole * length < passes:
        repeats += 1
        part, whole = part * (max(free, 0) + repeats) // repeats, whole * (snapshots + repeats) // repeats
    return free > 0 and part * length >= gap


def own_generators(generators: tuple[Any, ...]) -> tuple[Any, ...]:
    """Copies of random generators. Those that shared a stream still do."""
    return copy.deepcopy(generators)


def check_snapshots(snapshots: Any) -> None:
    if isinstance(snapshots, bool) or not isinstance(snapshots, (int, np.integer)) or snapshots < 1:
        raise UsageError(f"snapshots must be a positive integer, not {snapshots!r}")
