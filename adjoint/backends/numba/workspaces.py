"""The memory that a kernel is given to work in."""

from __future__ import annotations

import ctypes

import numpy as np

from adjoint.backends.numba.intrinsics.memory import BLOCKS, FIRST, FREE, HEADER

LEAST_WORKSPACE, LARGEST_KEPT = 2**16, 2**28


def ample(least: int, budget: int) -> int:
    """A kernel starts again each time that its workspace fills, but pages that it never touches cost nothing."""
    most = min(budget // 2, LARGEST_KEPT) if least <= LARGEST_KEPT else budget // 2
    return max(least, min(8 * least, most))


class Workspace:
    __slots__ = ("memory", "header")

    def __init__(self, room: int) -> None:
        self.memory = np.empty(room, np.uint8)
        self.memory[:HEADER] = 0
        self.header = self.memory.data[:HEADER].cast("q")

    def free_blocks(self) -> int:
        """Those that large tapes have grown into. Gives the room that would have held them too."""
        free = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyMem_RawFree", ctypes.pythonapi))
        room = (self.header[FREE] - self.header[FIRST]) * 9 // 8
        while entry := self.header[BLOCKS]:
            self.header[BLOCKS], block, growth = (ctypes.c_int64 * 3).from_address(entry)
            free(block)
            free(entry)
            room += growth + 2 * HEADER
        return room + LEAST_WORKSPACE
