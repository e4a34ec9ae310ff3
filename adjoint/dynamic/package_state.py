"""What a call has changed of an installed package's own state, such as its current model or its settings.

A package's code is followed only if it can get at an active value, and its globals are too many to search each time.
But one can only have got there by a write, and those are logged.
"""

from __future__ import annotations

import functools
import gc
import itertools
import operator
import sys
import threading
import types
from collections import deque
from contextvars import ContextVar
from typing import Any

import numpy as np

from adjoint.frontend.callees import is_installed
from adjoint.runtime.modules import defining_module
from adjoint.runtime.trees import OPAQUE_LIBRARIES, is_record_class

BATCH = 32
MOST_UPDATES = 16
"""A state keeps alive what its package has dropped, until it is surveyed afresh after so many changes."""
OPENED = (dict, list, tuple, deque, type(functools.cache(len)), threading.local)
SPECIAL = {"__builtins__", "__loader__", "__spec__"}


class Globals:
    """Those of a module's globals that some function names."""

    def __init__(self, scope: dict[str, Any], names: set[str]) -> None:
        self.scope, self.names = scope, sorted(names)

    def values(self) -> list[object]:
        return [self.scope[name] for name in self.names if name in self.scope]


class Changes:
    """The log of one call."""

    def __init__(self) -> None:
        self.known: dict[int, Any] = {}
        """What has changed, by identity. An array is held weakly, since most are f's own."""
        self.assigned: dict[str, list[Globals]] = {}
        """By package."""
        self.found: dict[str, tuple[State, int, list[object]]] = {}
        """By package: its state, how many of `order` have been looked for in it, and those that are there."""
        self.order: list[int] = []
        """The keys of `known`, as they came."""
        self.readable: dict[str, list[str]] = {}
        """By each package whose code the call has met: that one, and those that it imports."""
        self.latest: dict[str, tuple[tuple[int, int], list[object]]] = {}
        """By package: the last answer of `changed_state`, after the lengths for which it holds."""

    def assigning(self, variables: Globals) -> None:
        self.assigned.setdefault(str(variables.scope.get("__name__")).partition(".")[0], []).append(variables)


CHANGES: ContextVar[Any] = ContextVar("changes", default=None)


class State:
    """The objects that a package's modules lead to, by identity."""

    def __init__(self, package: str) -> None:
        self.package, self.count = package, len(sys.modules)
        self.top = sys.modules.get(package)
        """It may be an object that stands in for the module."""
        modules = [x for name, x in sys.modules.copy().items() if name.partition(".")[0] == package]
        self.objects: dict[int, Any] = {id(x): x for x in modules if isinstance(x, types.ModuleType)}
        scopes = [*map(vars, self.objects.values())]
        self.objects.update((id(scope), scope) for scope in scopes)
        self.opened: list[tuple[list[object], list[object]]] = []
        """Batches of holders, each with what they held."""
        referents = self._open(scopes)
        self.imports = {*map(_package_behind, referents)} - {None, package}
        """The other installed packages, whose state its code may read."""
        self.updates = 0
        self._survey([*referents, *modules])

    def _open(self, holders: list[Any]) -> list[Any]:
        batches = [holders[k : k + BATCH] for k in range(0, len(holders), BATCH)]
        self.opened += (added := [(batch, gc.get_referents(*batch)) for batch in batches])
        return [*itertools.chain.from_iterable(held for _, held in added)]

    def _survey(self, referents: list[Any]) -> None:
        skipped = vars(sys.modules["builtins"]), sys.modules
        while referents:
            classes = {key for key, cls in {id(type(x)): type(x) for x in referents}.items() if may_hold(cls)}
            found = {id(x): x for x in referents if id(type(x)) in classes}
            found.update((id(x.base), x.base) for x in [*found.values()] if type(x) is np.ndarray)
            closures = (x.__closure__ or () for x in referents if type(x) is types.FunctionType)
            found.update((id(cell), cell) for closure in closures for cell in closure)
            new = {key: x for key, x in found.items() if key not in self.objects and x is not None}
            self.objects |= new
            layer = [
                x for x in new.values() if is_opened(x, self.package) and not any(x is y for y in skipped)
            ]
            referents = self._open(layer)

    def update(self) -> bool:
        """Adds what the package has come to hold, as in a cache. False if it must be surveyed afresh."""
        if sys.modules.get(self.package) is not self.top or self.count != len(sys.modules):
            return False
        # Another thread, or a call after Ctrl-C, must not trust it halfway.
        count, self.count = self.count, -1
        gone, come = list[object](), list[object]()
        for batch, held in self.opened:
            now = gc.get_referents(*batch)
            if len(now) != len(held) or any(map(operator.is_not, now, held)):
                gone += _without(held, now)
                come += _without(now, held)
                held[:] = now
        # Counters, texts and the like come and go, and lead to nothing.
        self.updates += any(map(may_hold, {*map(type, gone + come)}))
        self.imports |= {*map(_package_behind, come)} - {None, self.package}
        self._survey(come)
        self.count = count
        return self.updates <= MOST_UPDATES


def _without(items: list[object], others: list[object]) -> list[object]:
    known = {*map(id, others)}
    return [x for x in items if id(x) not in known]


def may_hold(cls: type) -> bool:
    return issubclass(cls, (*OPENED, np.ndarray, type)) or is_record_class(cls)


def is_opened(x: Any, package: str) -> bool:
    return not issubclass(type(x), type) or defining_module(x).partition(".")[0] == package


@functools.lru_cache(maxsize=1024)
def package_of(module: str) -> str | None:
    """If it is installed, and not one of those that adjoint knows."""
    package, file = module.partition(".")[0], getattr(sys.modules.get(module), "__file__", None)
    return package if package not in OPAQUE_LIBRARIES and file and is_installed(file) else None


_states: dict[str, State] = {}


def changed_state(module: str) -> list[Any]:
    """The `Globals` and other holders that this module's code may read, and that the running call has changed."""
    changes: Changes | None = CHANGES.get()
    if changes is None or not changes.known or (package := package_of(module)) is None:
        return []
    if package not in changes.readable:
        changes.found.pop(package, None)
        changes.latest.clear()
        changes.readable[package] = readable = [package]
        for importer in readable:
            _changed_in(changes, importer)
            readable += [x for x in _states[importer].imports if x is not None and x not in readable]
    lengths = len(changes.order), len(sys.modules)
    if changes.latest.get(package, [None])[0] != lengths:
        holders = [x for name in changes.readable[package] for x in _changed_in(changes, name)]
        changes.latest[package] = lengths, holders
    return changes.latest[package][1]


def _package_behind(x: object) -> str | None:
    if type(x) is types.ModuleType:
        return package_of(x.__name__)
    return package_of(defining_module(x)) if issubclass(type(x), (type, types.FunctionType)) else None


def _changed_in(changes: Changes, package: str) -> list[object]:
    """A package that is only imported is looked over once in a call, since most programs import many large ones."""
    state, done, found = changes.found.get(package, (None, 0, []))
    is_met = package in changes.readable
    if state is None or (is_met and state.count != len(sys.modules)):
        if (state := _states.get(package)) is None or not state.update():
            state = _states[package] = State(package)
        done, found = 0, []
    for key in changes.order[done:]:
        if (x := state.objects.get(key)) is not None and key in changes.known:
            found.append(Globals(vars(x), {*vars(x)} - SPECIAL) if isinstance(x, types.ModuleType) else x)
    changes.found[package] = state, len(changes.order), found
    return found + changes.assigned.get(package, [])
