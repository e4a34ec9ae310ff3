"""Watches what dynamic calls change. Compiled code must not miss a change, and a side exit must undo them all."""

from __future__ import annotations

import functools
import io
import itertools
import logging
import queue
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from adjoint.dynamic.reachable_state import SEQUENCES, differs, reachable, read
from adjoint.dynamic.ties.replay import RESTORABLE, SMALL, Replay, is_translated, owner_of
from adjoint.frontend import callees
from adjoint.frontend.callees import Callee, Kwargs
from adjoint.ir.ops import IN_PLACE
from adjoint.ops import effects
from adjoint.ops.effects import GENERATORS
from adjoint.runtime import trees
from adjoint.runtime.modules import defining_module

MOST_WALKED, MOST_SURVEYED = 2_000, 10_000
COMPUTING = ("numpy", "scipy", "math", "cmath")
OUTPUT = frozenset({"print", "write", *effects.LOGGING_FUNCTIONS}) - {"log"}
CHANGING = frozenset(
    "setattr delattr setitem delitem next __setitem__ __delitem__ __setattr__ setdiag insert pop update".split()
    + "acquire release set".split()
    + [f"__{function.__name__}__" for function in IN_PLACE]
)
CALLBACKS = frozenset({types.FunctionType, types.MethodType, functools.partial, np.vectorize})
NO_STATE = (type, types.ModuleType, types.FunctionType, np.ufunc, np.ndarray, logging.Logger)
CHANGED = "it changes an array or a container that the code around it uses"


def is_followed(f: Callee) -> bool:
    """A package's function is followed even on constants, so that what it changes is seen."""
    return (
        type(f) is types.FunctionType and defining_module(f).partition(".")[0] not in trees.OPAQUE_LIBRARIES
    )


def is_irreversible(f: Callee, args: Sequence[object], kwargs: Kwargs) -> bool:
    """Of a call that is not followed."""
    name, owner = getattr(f, "__name__", ""), getattr(f, "__self__", None)
    if isinstance(owner, logging.Logger) and effects.is_silenced(owner, name):
        return False
    if kwargs.get("inplace") or effects.reaches_outside(f, args, kwargs):
        return True
    if name == "spawn" or effects.opens_for_writing(f, args, kwargs):
        return True
    if defining_module(type(owner)).partition(".")[0] not in trees.OPAQUE_LIBRARIES:
        return True  # an extension's object keeps its state out of reach
    return name in CHANGING and not isinstance(_receiver(f, args), RESTORABLE)


def is_command(f: Callee, args: Sequence[object], result: object) -> bool:
    """A method of an extension's object that returns nothing has changed it."""
    if result is not None or is_followed(f):
        return False
    return defining_module(type(_receiver(f, args))).partition(".")[0] not in trees.OPAQUE_LIBRARIES


def has_callback(args: Sequence[object], kwargs: Kwargs) -> bool:
    return not CALLBACKS.isdisjoint(map(type, (*args, *kwargs.values())))


def _receiver(f: Callee, args: Sequence[object]) -> object:
    owner = getattr(f, "__self__", None)
    return args[0] if args and (owner is None or isinstance(owner, types.ModuleType)) else owner


def _is_used_up(x: object) -> bool:
    """Whether to read it is to change it, in a way that the general translation may not see."""
    if isinstance(x, io.IOBase):
        return not x.closed and x.readable()
    if hasattr(type(x), "__next__"):
        return not (trees.is_record_class(type(x)) or type(x) is itertools.count or is_translated(x))
    return type(x) is queue.SimpleQueue


def survey(*roots: object) -> None:
    """Of what a dynamic call is given. It is too slow for every call, so only the first is looked at."""
    if any(map(_is_used_up, itertools.islice(reachable(*roots, numbers=False), MOST_SURVEYED))):
        raise Crossed("it can get at an iterator or a file, which could not be put back")


def _state_of(x: object, depth: int) -> Iterator[object]:
    """What a library's function may well change, given this."""
    if isinstance(x, (dict, *SEQUENCES, *GENERATORS)):
        yield x
    elif type(x) is np.ndarray and x.nbytes <= SMALL:
        yield x
    elif depth and type(x).__dictoffset__ and not isinstance(x, NO_STATE):
        yield x
        for part in vars(x).values():
            yield from _state_of(part, depth - 1)


class Crossed(BaseException):
    """A dynamic call has done, or is about to do, what compiled code cannot allow."""


class Fence(Replay):
    """`outer` keeps the whole call for a probe. `follow` runs a Python function so that its changes are seen.

    Compiled code may hold the contents of any object of a class that is `tabled`.
    """

    def __init__(self, outer: Replay | None, follow: Callable[..., Any], tabled: frozenset[type]) -> None:
        super().__init__()
        self.outer: Replay | None = outer
        self.follow, self.tabled = follow, tabled
        self.shared: dict[int, object] = {}
        """The arrays and containers of which compiled code holds the contents."""
        self.changed: dict[int, object] = {}
        """Since `settle`."""
        self.suspects: list[tuple[object, object]] = []
        """What code that is not followed may have changed, and what it held before."""
        self.is_guessing = False

    def share(self, x: object) -> None:
        x = owner_of(x) if isinstance(x, np.ndarray) else x
        self.shared[id(x)] = x

    def changing(self, x: object) -> None:
        x = owner_of(x) if isinstance(x, np.ndarray) else x
        if id(x) in self.shared and not self.is_guessing:  # the same numbers may have other derivatives
            raise Crossed(CHANGED)
        if id(x) not in self.changed:
            self.changed[id(x)] = x
            self.may_change(x)

    def may_change(self, x: object) -> None:
        x = owner_of(x) if isinstance(x, np.ndarray) else x
        if id(x) in self.shared or (type(x) in self.tabled and id(x) not in self.changed):
            self.suspects.append((x, read(x)))
        super().changing(x)
        if self.outer is not None:
            self.outer.changing(x)

    def call(self, f: Callee, args: Sequence[object], kwargs: Kwargs) -> Any:
        if is_followed(f):
            return self.follow(f, args, kwargs)
        if is_irreversible(f, args, kwargs):
            self.irreversibly()
        if has_callback(args, kwargs):
            self.adapting(f, args, kwargs)
        may_write = any(key.startswith(("out", "overwrite")) for key in kwargs)
        if (effects.is_pure(f) and not may_write) or effects.is_sink(f):
            return f(*args, **kwargs)
        may_write |= getattr(f, "__name__", "") in ("shuffle", "at")
        if may_write or defining_module(f).partition(".")[0] not in COMPUTING:
            for x in (getattr(f, "__self__", None), *args, *kwargs.values()):
                if isinstance(x, np.ndarray):
                    self.may_change(x)
        was_guessing, self.is_guessing = self.is_guessing, True
        try:
            if id(receiver := _receiver(f, args)) not in self.changed:
                for x in _state_of(receiver, 2):
                    self.changing(x)
            return super().call(f, args, kwargs)
        finally:
            self.is_guessing = was_guessing

    def irreversibly(self) -> None:
        raise Crossed("it prints, uses a file, or changes an object that cannot be put back")

    def telling_apart(self, a: np.ndarray, b: np.ndarray) -> None:
        if (id(a) in self.shared or id(b) in self.shared) and a.shape == b.shape and not differs(a, b):
            raise Crossed("it asks whether two arrays are one, and may have been given copies")

    def adapting(self, f: Callee, args: Sequence[object], kwargs: Kwargs) -> None:
        values = *args, *kwargs.values()
        may_call = any(callable(x) and not isinstance(x, type) for x in values)
        found = list(reachable(*values, numbers=False)) if may_call else []
        functions = (x for x in found if type(x) is types.FunctionType and callees.is_users_function(x))
        if is_irreversible(f, args, kwargs) or any(OUTPUT & {*x.__code__.co_names} for x in functions):
            self.irreversibly()
        for x in found:
            if not isinstance(x, (tuple, types.ModuleType)):
                self.may_change(x)

    def iterator(self, x: Iterator[Any]) -> Iterator[Any]:
        if super().iterator(x) is not x:
            raise Crossed("it takes items from an iterator that cannot be put back")
        return x

    def settle(self) -> None:
        """After a call."""
        if self.tabled and any(type(x) in self.tabled for x in self.survivors()):
            raise Crossed(CHANGED)
        suspects, self.suspects, self.changed = self.suspects, [], {}
        if any(differs(x, state) for x, state in suspects):
            raise Crossed(CHANGED)

    def survivors(self) -> list[object]:
        """What has changed, but for the lists and dicts to which only this log still refers."""
        changed = self.changed
        if not changed:
            return []
        self.changing([])  # to see how many references the log makes
        counts = {key: sys.getrefcount(changed[key]) for key in changed}
        own = counts[next(reversed(changed))]
        return [x for key, x in changed.items() if type(x) not in (list, dict) or counts[key] > own]

    def holds_any(self, results: list[object], lent: set[int]) -> bool:
        """Whether a call's results, or what it has changed, may lead to one of these objects."""
        found = list(itertools.islice(reachable(*results, *self.survivors(), numbers=False), MOST_WALKED))
        holders = (owner_of(x) if isinstance(x, np.ndarray) else x for x in found)
        return len(found) == MOST_WALKED or not lent.isdisjoint(map(id, holders))
