"""Watches what dynamic calls change. Compiled code must not miss a change, and a side exit must undo them all."""

from __future__ import annotations

import itertools
import logging
import operator
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from adjoint.dynamic.reachable_state import differs, reachable, read
from adjoint.dynamic.ties.replay import RESTORABLE, Replay, owner_of
from adjoint.frontend import callees
from adjoint.frontend.callees import Callee, Kwargs
from adjoint.ops import effects
from adjoint.runtime import trees
from adjoint.runtime.modules import defining_module

MOST_WALKED = 2_000
COMPUTING = ("numpy", "scipy", "math", "cmath")
OUTPUT = frozenset({"print", "write", *effects.LOGGING_FUNCTIONS}) - {"log"}
STORING = (setattr, delattr, operator.setitem, operator.delitem, next)


class Crossed(BaseException):
    """A dynamic call has done, or is about to do, what compiled code cannot allow."""


class Fence(Replay):
    """`outer` keeps the whole call for a probe. `follow` runs a Python function so that its changes are seen."""

    def __init__(self, outer: Replay | None, follow: Callable[..., Any]) -> None:
        super().__init__()
        self.outer, self.follow = outer, follow
        self.shared: dict[int, object] = {}
        """The arrays and containers of which compiled code holds the contents."""
        self.changed: dict[int, object] = {}
        """Since `settle`."""
        self.suspects: list[tuple[object, object]] = []

    def share(self, x: object) -> None:
        x = owner_of(x) if isinstance(x, np.ndarray) else x
        self.shared[id(x)] = x

    def changing(self, x: object) -> None:
        x = owner_of(x) if isinstance(x, np.ndarray) else x
        if id(x) not in self.changed:
            self.changed[id(x)] = x
            self.may_change(x)

    def may_change(self, x: object) -> None:
        x = owner_of(x) if isinstance(x, np.ndarray) else x
        if id(x) in self.shared:
            self.suspects.append((x, read(x)))
        super().changing(x)
        if self.outer is not None:
            self.outer.changing(x)

    def call(self, f: Callee, args: Sequence[object], kwargs: Kwargs) -> Any:
        library = defining_module(f).partition(".")[0]
        if isinstance(logger := getattr(f, "__self__", None), logging.Logger):
            if effects.is_silenced(logger, f.__name__):
                return None
        if effects.reaches_outside(f, args, kwargs) or effects.opens_for_writing(f, args, kwargs):
            self.showing()
        if library not in COMPUTING:
            if type(f) is types.FunctionType and library not in trees.OPAQUE_LIBRARIES:
                return self.follow(f, args, kwargs)
            self.before_unseen(f, args, kwargs)
        for x in (getattr(f, "__self__", None), *args):
            if isinstance(x, (list, np.random.Generator, np.random.RandomState)):
                self.changing(x)
        return f(*args, **kwargs) if effects.is_pure(f) else super().call(f, args, kwargs)

    def showing(self) -> None:
        raise Crossed("it prints, logs or uses a file")

    def calling_back(self, *values: object) -> None:
        callables = [x for x in values if callable(x) and not isinstance(x, type)]
        found = list(reachable(*(values if callables else ()), numbers=False))
        if any(callees.is_users_function(x) and not OUTPUT.isdisjoint(x.__code__.co_names) for x in found):
            self.showing()
        for x in found:
            if not isinstance(x, (tuple, types.ModuleType)):
                self.may_change(x)

    def before_unseen(self, f: Callee, args: Sequence[object], kwargs: Kwargs) -> None:
        is_storing = any(f is function for function in STORING) or getattr(f, "__name__", "") == "__setitem__"
        if kwargs.get("inplace") or (is_storing and not isinstance(args[0], RESTORABLE)):
            raise Crossed("it changes an object that cannot be put back")
        for x in (getattr(f, "__self__", None), *args, *kwargs.values()):
            if isinstance(x, np.ndarray) and id(owner_of(x)) in self.shared:
                self.may_change(x)

    def iterator(self, x: Iterator[Any]) -> Iterator[Any]:
        if super().iterator(x) is not x:
            raise Crossed("it takes items from an iterator that cannot be put back")
        return x

    def settle(self) -> None:
        """After a call."""
        suspects, self.suspects, self.changed = self.suspects, [], {}
        if any(differs(x, state) for x, state in suspects):
            raise Crossed("it changes an array or a container that the code around it uses")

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
