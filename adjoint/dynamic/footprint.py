"""The general translation cannot be checkpointed. Its loops look at memory, to refuse rather than be killed."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from adjoint.errors import current_chain
from adjoint.runtime.budgets import OverBudget, in_words, room_left

FIRST_LOOK, NEGLIGIBLE = 4, 2**21
"""A count of iterations; and the bytes below which the system, which is slow to answer, is not asked."""
PER_VALUE = 150
"""The bytes of an active value's object, with its entries on the tape and in the table."""
CANNOT = "and it cannot be checkpointed, since this code is not specialised"
WAY_OUT = "`adjoint.explain` says what keeps it from being specialised. Forward mode saves nothing."


def look(count: int, calls: Any) -> int:
    """Gives the count of iterations after which to look again: at most a third of the way to the limit."""
    if not calls.is_reverse:
        return 2**62
    if (memory := calls.settings.memory) is not None:
        values = calls.store.active.values()
        used = len(values) * PER_VALUE + sum(x.nbytes for x in values if type(x) is np.ndarray)
        left, limit = memory - used, f"the {in_words(memory)} that `memory` allows"
    elif count < (due := NEGLIGIBLE // _largest_of_late(calls.store.active)):
        return due
    else:
        (used, left), limit = room_left(), "nearly all the memory that the process may use"
    if left < 0:
        cause = f"What the derivative saves for its pullback has passed {limit}, {CANNOT}."
        raise OverBudget(cause, WAY_OUT, current_chain())
    return count + min(3 * count, count * left // (3 * used + 1) + count // 64)


def _largest_of_late(active: dict[int, object]) -> int:
    sizes = [x.nbytes for x in itertools.islice(reversed(active.values()), 8) if type(x) is np.ndarray]
    return PER_VALUE + max(sizes, default=0)
