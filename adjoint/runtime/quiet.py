"""Keeps a derivative from adding floating-point warnings."""

import contextvars
import functools
from typing import Any

import numpy as np

# `ERROR_STATE.set(IGNORE_ALL)` switches them all off, for a tenth of what `np.errstate` costs to enter. NumPy keeps
# that state in a context variable, which is the only one that `seterr` sets in an empty context.
_context = contextvars.Context()
_context.run(np.seterr, all="ignore")
((ERROR_STATE, IGNORE_ALL),) = _context.items()
_context.run(np.seterr, all="raise")
RAISE_ALL = _context[ERROR_STATE]


def unwarned(function: Any, *args: Any) -> Any:
    token = ERROR_STATE.set(IGNORE_ALL)
    try:
        return function(*args)
    finally:
        ERROR_STATE.reset(token)


def quietly(function: Any, *args: Any) -> Any:
    """For code that mixes a function's arithmetic with its derivative's, which must add no warnings."""
    token = ERROR_STATE.set(_without_warnings(ERROR_STATE.get()))
    try:
        return function(*args)
    finally:
        ERROR_STATE.reset(token)


@functools.lru_cache(maxsize=8)
def _without_warnings(state: object) -> object:
    """`state` is the present one."""
    silenced: Any = {kind: "ignore" for kind, action in np.geterr().items() if action == "warn"}
    with np.errstate(**silenced):
        return ERROR_STATE.get()
