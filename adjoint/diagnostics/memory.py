"""Measures what a primal keeps for its pullback."""

from __future__ import annotations

import functools
import gc
import types
from typing import Any

import numpy as np

from adjoint.dynamic.store import CarrierType, Store, referents
from adjoint.runtime.tapes import Tape

HOLDERS = (list, tuple, dict, functools.partial, types.CellType, Tape)


class ByteCounter:
    """Counts the bytes of numbers. Memory counts once, and not at all if it was there before the call."""

    def __init__(self, *existing: object) -> None:
        self.root = Store().root
        self.seen: dict[int, Any] = {}
        work = list(existing)
        while work:
            x = work.pop()
            if self.is_new(x) and not isinstance(x, np.ndarray):
                work += referents(x)

    def is_new(self, x: object) -> bool:
        x = self.root(x) if isinstance(x, np.ndarray) else x
        is_new = id(x) not in self.seen
        self.seen[id(x)] = x
        return is_new

    def bytes_in(self, saved: object) -> int:
        total, work = 0, [saved]
        while work:
            x = work.pop()
            if isinstance(type(x), CarrierType) or not self.is_new(x):
                continue
            if isinstance(x, np.ndarray):
                total += self.root(x).nbytes
            elif isinstance(x, (float, complex, np.generic)):
                total += np.result_type(x).itemsize
            elif isinstance(x, HOLDERS):
                total += 8 * sum(type(item) is int for item in x) if type(x) is list else 0
                work += gc.get_referents(x)
        return total
