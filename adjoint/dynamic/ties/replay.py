"""Lets f run again from the state in which a call found it, so that nobody can tell.

An object is copied just before it first changes, so that what f only reads costs nothing.
"""

from __future__ import annotations

import contextlib
import gc
import io
import itertools
import logging
import operator
import os
import sys
import threading
import types
import weakref
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any, TextIO

import numpy as np
from numpy.random import SeedSequence

from adjoint.dynamic.package_state import CHANGES, Changes, Globals
from adjoint.dynamic.reachable_state import (
    GENERATORS,
    GLOBAL_GENERATORS,
    SEQUENCES,
    holders_among,
    put,
    reachable,
    read,
)
from adjoint.dynamic.store import Sealed
from adjoint.errors import LINE_MAP
from adjoint.frontend.callees import Callee, Kwargs
from adjoint.jitted import generators
from adjoint.ops import effects
from adjoint.runtime.census import Census
from adjoint.runtime.modules import defining_module
from adjoint.runtime.subclasses import is_subclassed, plain
from adjoint.runtime.ties import PROBE, fresh_seed
from adjoint.runtime.trees import is_record_class

SMALL = 2**16
"""Bytes. An array of this size that goes to compiled code is copied, in case that writes to it."""
RESTORABLE = (type(None), types.ModuleType, type, dict, np.ndarray, *SEQUENCES, *GENERATORS)
SOURCES = (types.GeneratorType, io.IOBase, itertools.cycle, itertools.count)
"""The iterators that a loop may well leave unfinished, for the next call."""
REPLAY: ContextVar[Replay | None] = CHANGES
Restore = Callable[[], Any]


def restorer(holder: object) -> Restore:
    return partial(put, holder, read(holder))


def holders_in(x: object) -> list[Any]:
    """Where an object keeps what can be changed."""
    if isinstance(x, np.random.Generator):
        return [x, *holders_in(x.bit_generator.seed_seq)]
    if isinstance(x, (*GENERATORS, SeedSequence, *SEQUENCES, Globals)):
        return [x]
    if isinstance(x, types.FunctionType):
        return [vars(x), *holders_among([x])]
    if isinstance(x, threading.local):
        return [vars(x)]
    if isinstance(x, types.ModuleType):
        return [Globals(vars(x), set(vars(x)))]
    is_ours = defining_module(type(x)).partition(".")[0] in ("adjoint", "builtins", "threading", "numba")
    is_object = (
        type(x).__dictoffset__ and not is_ours and not isinstance(x, (type, logging.Logger, io.IOBase))
    )
    return holders_among([x]) or ([vars(x)] if is_object and not isinstance(x, np.ndarray) else [])


def hides_state(x: object) -> bool:
    """Whether it is an instance of a class that an extension defines, such as the store behind a table."""
    library = defining_module(type(x)).partition(".")[0]
    is_known = library in sys.stdlib_module_names or library in ("numpy", "scipy", "numba", "adjoint")
    return ("ctypes" in library or not is_known) and not isinstance(x, type) and not is_record_class(type(x))


def is_translated(iterator: object) -> bool:
    """Whether it is a generator that the general translation has made."""
    frame = getattr(iterator, "gi_frame", None)
    return frame is not None and (
        LINE_MAP in frame.f_globals or frame.f_globals["__name__"][:8] == "adjoint."
    )


def is_made_of_references(x: object) -> bool:
    """Whether, caches aside, its state is the objects that it refers to. A change then shows, even in an extension."""
    return defining_module(type(x)).partition(".")[0] == "pandas"


def parts_of(x: object) -> list[object]:
    """What it refers to, but for a list of the views of its data, which reading changes."""
    parts = gc.get_referents(x)
    return [p for p in parts if type(p) is not list or any(type(item) is not weakref.ref for item in p)]


def has_parts(x: object, parts: list[object]) -> bool:
    return [*map(id, parts_of(x))] == [*map(id, parts)]


def owner_of(array: np.ndarray) -> np.ndarray:
    base: Any = array
    while (base := getattr(base, "base", None)) is not None:
        array = base if isinstance(base, np.ndarray) else array
    return array


class Replay(Changes, Sealed):
    """`roots` are what f can reach, if code that is not followed may change any of that."""

    def __init__(self, *roots: object) -> None:
        super().__init__()
        self.roots = roots
        self.restorers: dict[int, list[Restore]] = {}
        self.restore_numba = generators.restorer()
        self.outside: set[int] = set()
        """The identities of the objects that outlast a call."""
        self.hidden: list[tuple[object, list[object] | None]] = []
        """The objects whose state cannot be put back, each with what it refers to if that is all of its state."""
        self.results: dict[Any, list[Any]] = defaultdict(list)
        """Of the calls that reach outside the program, and the items of iterators: neither can be undone."""
        self.commands: dict[Any, Any] = {}
        """The objects that a method has changed for good, by identity and method."""
        self.queries: set[tuple[int, tuple[str, str]]] = set()
        """The methods that have returned something, by class. From one of those, as from `match`, None is an answer."""
        self.positions: dict[Any, int] = defaultdict(int)
        self.called: set[tuple[str, str]] = set()
        self.on_new_call: Callable[[Callee], None] | None = None
        """Hears of a call that the user's own run did not make, and whose effects are unknown."""

    # While f runs

    def changing(self, x: object) -> None:
        if type(x) is Census:
            for member in itertools.chain(*x.members.values()):
                self.changing(member)
            return
        if id(x) in self.known:
            return
        if is_subclassed(x) and hasattr(x, "__dict__"):
            self.changing(vars(x))
        x = owner_of(x) if isinstance(x, np.ndarray) else x
        key = hash((id(x.scope), *x.names)) if isinstance(x, Globals) else id(x)
        if key in self.known:
            return
        self.order.append(key)
        if type(x) is Globals:
            self.assigning(x)
        if type(x) is list or type(x) is dict:
            self.known[key], self.restorers[key] = x, [partial(put, x, x.copy())]
        elif not isinstance(x, np.ndarray):
            self.known[key], self.restorers[key] = x, [*map(restorer, holders_in(x))]
        elif x.flags.writeable:
            known, restorers = self.known, self.restorers
            array = known[key] = weakref.ref(x, lambda _: (known.pop(key), restorers.pop(key)))
            x = plain(x)
            before = x.copy("K") if x.nbytes <= SMALL or x.dtype.kind not in "biufc" or x.any() else 0

            def restore() -> None:
                if (alive := array()) is not None:  # putting its holder back may just have freed it
                    alive.flags.writeable = True  # as it was: f may have locked it since
                    np.copyto(
                        plain(alive), np.reshape(before, alive.shape) if np.ndim(before) else before, "unsafe"
                    )

            restorers[key] = [restore]

    def made(self, x: object) -> None:
        """f has made this object, so it has no earlier state."""
        self.known[id(x)] = x

    def irreversibly(self) -> None:
        """Something is about to happen that `rewind` cannot undo. A probe holds back output instead."""

    def telling_apart(self, a: np.ndarray, b: np.ndarray) -> None:
        """`is` is about to find that these are two arrays."""

    def adapting(self, f: Callee, args: Sequence[object], kwargs: Kwargs) -> None:
        """An adapter is about to run a library, and any callbacks, out of sight. `now` finds what they change."""

    def recorded(self, key: Hashable, make: Callable[[], Any]) -> Any:
        record = self.results[key]
        if PROBE.get() is None:
            record.append(make())
            return record[-1]
        self.positions[key] += 1
        return record[min(self.positions[key], len(record)) - 1] if record else None

    def call(self, f: Callee, args: Sequence[object], kwargs: Kwargs) -> Any:
        """A call that is not followed. If it reaches outside the program, only the user's own run makes it."""
        name = defining_module(f), str(getattr(f, "__name__", ""))
        if effects.opens_for_writing(f, args, kwargs) and PROBE.get() is not None:
            return open(os.devnull, "wb" if "b" in str(args[1] if len(args) > 1 else kwargs["mode"]) else "w")
        if effects.reaches_outside(f, args, kwargs):
            return self.recorded(name, partial(f, *args, **kwargs))
        if PROBE.get() is None:
            self.called.add(name)
        elif self.on_new_call is not None and name not in self.called and not effects.only_computes(f):
            self.on_new_call(f)
        owner = args[0] if f is setattr or f is operator.setitem else getattr(f, "__self__", None)
        for x in (*GLOBAL_GENERATORS, owner, *args, *kwargs.values()):
            is_small = isinstance(x, np.ndarray) and x.nbytes <= SMALL
            if is_small or isinstance(x, (*GENERATORS, SeedSequence, *SEQUENCES)):
                self.changing(x)
        if effects.takes_seed(f) and all(x is None for x in (*args, *kwargs.values())):
            return f(fresh_seed())
        # A method that returns nothing has changed its object. If that cannot be put back, it is not changed again.
        method = id(type(owner)), name
        if PROBE.get() is not None and (id(owner), name) in self.commands and method not in self.queries:
            return None
        result = f(*args, **kwargs)
        if result is None and PROBE.get() is None and not isinstance(owner, RESTORABLE):
            self.commands[id(owner), name] = owner
        elif result is not None:
            self.queries.add(method)
        return result

    def iterator(self, x: Iterator[Any]) -> Iterator[Any]:
        """A stand-in that remembers the items, if `x` may have come from outside."""
        if is_translated(x):
            return x
        if PROBE.get() is None:
            self.known[id(x)] = x
        elif id(x) not in self.known:
            return x
        return (item for (item,) in iter(partial(self._next, x), ()))

    def _next(self, x: Iterator[Any]) -> Any:
        is_spent = PROBE.get() is not None and self.positions[id(x)] >= len(self.results[id(x)])
        return () if is_spent else self.recorded(id(x), lambda: tuple(itertools.islice(x, 1)))

    # Afterwards

    @property
    def has_state(self) -> bool:
        return bool(self.roots or self.known)

    @property
    def has_hidden_state(self) -> bool:
        """Whether a probe may have left a change that cannot be undone."""
        return any(before is None or not has_parts(x, before) for x, before in self.hidden)

    @property
    def leaves_traces(self) -> bool:
        """Whether f has changed something that the next call can read, other than a random generator."""
        if not self.roots:
            return not all(isinstance(x, GENERATORS) for x in self.known.values())
        return any(
            key in self.outside or isinstance(x, (Globals, types.ModuleType)) for key, x in self.known.items()
        )

    def now(self) -> list[Restore]:
        """The means to put back all that f can change."""
        changed = [x() if type(x) is weakref.ref else x for x in self.known.values()]
        objects = [x for x in reachable(*self.roots, numbers=False) if not isinstance(x, types.ModuleType)]
        self.outside = {id(x) for x in objects if not isinstance(x, GENERATORS)}
        everything = {id(x): x for x in (*changed, *objects, *(GLOBAL_GENERATORS if self.roots else ()))}
        holders = [holder for x in everything.values() for holder in holders_in(x)]
        hidden = filter(hides_state, objects)
        self.hidden = [(x, parts_of(x) if is_made_of_references(x) else None) for x in hidden]
        locked = [x for x in changed if isinstance(x, np.ndarray) and not x.flags.writeable]
        locks = [partial(x.setflags, write=False) for x in locked]
        return [generators.restorer(), *map(restorer, holders), *locks]

    def keep(self, *roots: object) -> None:
        """For a pullback, by whose time the caller may have changed anything."""
        self.roots = roots
        self.restorers = {0: self.now(), **self.restorers}

    def rewind(self) -> None:
        self.positions.clear()
        for restore in [*itertools.chain(*self.restorers.values()), self.restore_numba]:
            restore()

    @contextlib.contextmanager
    def unseen(self) -> Iterator[None]:
        """What f does in here is undone at the end, and what it prints is held back."""
        later, token = self.now(), REPLAY.set(self)
        try:
            with held_streams(), np.errstate(all="ignore"):
                yield
        finally:
            REPLAY.reset(token)
            self.rewind()
            for restore in later:
                restore()


def changing(*objects: object) -> None:
    """Says that these are about to change."""
    if (replay := REPLAY.get()) is not None:
        for x in objects:
            replay.changing(x)


class Held:
    """A stream that drops what a probe writes. Other threads write through it as before."""

    def __init__(self, stream: TextIO | None) -> None:
        self.stream, self.users = stream, 0

    def write(self, text: str) -> int:
        return len(text) if PROBE.get() is not None or self.stream is None else self.stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


_swapping = threading.Lock()


@contextlib.contextmanager
def held_streams() -> Iterator[None]:
    streams = {}
    with _swapping:
        for name in ("stdout", "stderr"):
            stream = getattr(sys, name)
            setattr(sys, name, held := stream if isinstance(stream, Held) else Held(stream))
            streams[name] = held
            held.users += 1
    try:
        yield
    finally:
        with _swapping:
            for name, held in streams.items():
                held.users -= 1
                if not held.users and getattr(sys, name) is held:
                    setattr(sys, name, held.stream)
