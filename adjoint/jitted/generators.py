"""The state of Numba's own random generators, of which each thread has two."""

from __future__ import annotations

import ctypes
import functools
import sys
from collections.abc import Callable


class State(ctypes.Structure):
    """`rnd_state_t` of numba/_random.c. Numba's own `rnd_set_state` would lose the spare normal number."""

    _fields_ = (
        ("index", ctypes.c_int),
        ("mt", ctypes.c_uint * 624),
        ("has_gauss", ctypes.c_int),
        ("gauss", ctypes.c_double),
        ("is_initialized", ctypes.c_int),
    )


def _addresses() -> list[int]:
    library = sys.modules.get("numba._helperlib")
    return [library.rnd_get_np_state_ptr(), library.rnd_get_py_state_ptr()] if library else []


def _put(states: list[bytes]) -> None:
    for address, state in zip(_addresses(), states):
        ctypes.memmove(address, state, len(state))


def restorer() -> Callable[[], None]:
    """The means to put them back as they are now. It does not load Numba."""
    return functools.partial(_put, [ctypes.string_at(x, ctypes.sizeof(State)) for x in _addresses()])
