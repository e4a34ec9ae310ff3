"""Hands a call from the user's Numba function over to the ordinary derivative, which can settle a tie."""

from __future__ import annotations

import contextlib
import copy
import pickle
import uuid
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types
from numba.extending import overload

from adjoint.errors import Position, Refusal, UsageError


class Frozen(NamedTuple):
    """A number or an array from outside, as it was compiled into the kernel."""

    read: Callable[[], Any]
    value: Any

    @classmethod
    def of(cls, read: Callable[[], Any]) -> Frozen:
        return cls(read, copy.copy(read()))


class Ordinary(NamedTuple):
    derivative: Callable[..., object]
    frozen: list[Frozen]
    where: Position | None


_known: dict[str, Ordinary] = {}
"""Numba pickles what object mode refers to, so that code holds only a key."""


def register(ordinary: Ordinary) -> str:
    """The key also holds the derivative's pickle, for a caller that another process loads from Numba's cache."""
    pickled = ""
    with contextlib.suppress(Exception):
        pickled = pickle.dumps(ordinary.derivative).hex()
    _known[key := f"{uuid.uuid4().hex}:{pickled}"] = ordinary
    return key


def _find(key: str) -> Ordinary:
    if key not in _known:
        if not (pickled := key.partition(":")[2]):
            raise UsageError(
                "a derivative has met a tie inside a function from Numba's cache, and cannot be found to settle it\n"
                "Way out: define the differentiated function at the top level of a module, or do without `cache=True`."
            )
        _known[key] = Ordinary(pickle.loads(bytes.fromhex(pickled)), [], None)
    return _known[key]


def _like(found: Any, plain: Any) -> object:
    """With the very types that Numba expects."""
    if isinstance(plain, tuple):
        return tuple(map(_like, found, plain))
    if isinstance(plain, np.ndarray):
        result = np.empty_like(plain)
        result[...] = found
        return result
    return plain if plain is None else type(plain)(found)


def settled(key: str, plain: object, args: tuple[object, ...]) -> object:
    """`plain` is what the kernel gave. It has changed none of the arguments."""
    derivative, frozen, where = _find(key)
    if not all(np.array_equal(x.read(), x.value, equal_nan=True) for x in frozen):
        raise Refusal(
            f"{derivative!r} has met a tie, and a global that it reads has changed since Numba compiled it in",
            "pass that value as an argument.",
            [where] if where else [],
        )
    with np.errstate(all="ignore"):  # as in the kernel
        return _like(derivative(*args), plain)


@overload(settled)
def _in_object_mode(key: types.Type, plain: types.Type, args: types.Type) -> Callable[..., object]:
    result_type = plain

    def implementation(key: types.Type, plain: types.Type, args: types.Type) -> object:
        with numba.objmode(result=result_type):
            result = settled(key, plain, args)
        return result

    return implementation
