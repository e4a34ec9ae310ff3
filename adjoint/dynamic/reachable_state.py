"""All that a callback can get at, for the solvers that call it out of the compiler's sight."""

from __future__ import annotations

import array
import contextlib
import functools
import operator
import random
import types
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from adjoint.dynamic.package_state import Globals, changed_state
from adjoint.dynamic.store import CarrierType, named_scopes, referents
from adjoint.frontend.callees import Derived, is_jitted, is_library, is_ours
from adjoint.ops.effects import GENERATORS
from adjoint.runtime import trees
from adjoint.runtime.modules import defining_module
from adjoint.runtime.subclasses import is_subclassed, plain

ABSENT: Any = object()
CACHED: Any = type(functools.cache(len))
SEQUENCES = (list, deque, set, bytearray, array.array)
GLOBAL_GENERATORS = random.random.__self__, np.random.random.__self__  # type: ignore[attr-defined]


def reachable(*roots: object, numbers: bool = True) -> Iterator[Any]:
    """Each object that code given these could get at, once. Runs none of their methods."""
    work: list[Any] = list(roots)
    seen = {}
    skipped = {int, str} if numbers else {int, str, float, bool, np.float64}
    while work:
        x = work.pop()
        if x is None or type(x) in skipped or id(x) in seen:
            continue
        seen[id(x)] = x
        yield x
        if issubclass(type(x), np.ndarray):
            work += plain(x).flat if x.dtype.kind == "O" else ()
            work += [vars(x)] if is_subclassed(x) and hasattr(x, "__dict__") else ()
        elif type(x) is list:  # often a long column of data
            work += () if skipped.issuperset(map(type, x)) else x
        elif issubclass(type(x), Derived):
            work.append(x.function)
        elif type(x) is CACHED:  # its table is not ours to put back
            work.append(x.__wrapped__)
        elif type(x) is types.FunctionType:
            work += [x.__closure__, x.__defaults__, x.__kwdefaults__, *changed_state(defining_module(x))]
            work += [value for scope in _globals_of(x) for value in read(scope).values()]
        elif is_jitted(x):
            work.append(x.py_func)
        elif not isinstance(type(x), CarrierType):
            work += referents(x)


def _globals_of(f: types.FunctionType) -> Iterator[Globals]:
    """The state of a library, or our own, must not be put back, but for what f has changed of it."""
    if is_library(f.__code__) or is_ours(f.__code__):
        return
    names, scopes = named_scopes(f)
    yield from (Globals(scope, names) for scope in scopes)


def read(holder: object) -> Any:
    """What it holds now. A copy keeps the hashes of keys, which may be unhashable while they are put back."""
    if isinstance(holder, set):
        return set.copy(holder)
    if isinstance(holder, dict) and type(holder).__iter__ is dict.__iter__:
        return dict.copy(holder)
    if isinstance(holder, np.ndarray):
        return plain(holder).copy("K")
    if isinstance(holder, SEQUENCES):
        return list(holder)
    if isinstance(holder, np.random.Generator):
        return holder.bit_generator.state
    if isinstance(holder, np.random.SeedSequence):  # it counts its children
        return holder.__reduce__()[2]
    if isinstance(holder, np.random.RandomState):
        return holder.get_state(legacy=False)
    if isinstance(holder, random.Random):
        return holder.getstate()
    if type(holder) is types.CellType:
        with contextlib.suppress(ValueError):
            return {0: holder.cell_contents}
        return {}
    if isinstance(holder, Globals):
        return {name: holder.scope[name] for name in holder.names if name in holder.scope}
    if isinstance(holder, type):
        return dict(vars(holder))
    return trees.children(holder) or {}


def _write(holder: object, state: Any) -> None:
    if isinstance(holder, np.ndarray):
        plain(holder)[...] = state
    elif isinstance(holder, SEQUENCES):
        holder.clear() if isinstance(holder, (set, deque)) else holder.__delitem__(slice(None))
        holder.update(state) if isinstance(holder, set) else holder.extend(state)
    elif isinstance(holder, np.random.Generator):
        holder.bit_generator.state = state
    elif isinstance(holder, np.random.SeedSequence):
        holder.__setstate__(state)  # type: ignore[attr-defined]
    elif isinstance(holder, np.random.RandomState):
        holder.set_state(state)
    elif isinstance(holder, random.Random):
        holder.setstate(state)
    elif type(holder) is types.CellType:
        holder.cell_contents = state.get(0)
    elif isinstance(holder, Globals):
        holder.scope.update(state)
        for name in (holder.scope.keys() & holder.names) - state.keys():
            del holder.scope[name]
    elif isinstance(holder, type):
        for name, value in state.items():
            if vars(holder).get(name, ABSENT) is not value:
                setattr(holder, name, value)
        for name in [name for name in vars(holder) if name not in state and not name.startswith("__")]:
            delattr(holder, name)
    else:
        trees.refill(holder, state)


def differs(holder: object, state: Any) -> bool:
    if isinstance(holder, np.ndarray):
        return plain(holder).tobytes() != state.tobytes()
    if isinstance(holder, GENERATORS):
        return True
    now = read(holder)
    if isinstance(now, set):
        return {*map(id, now)} != {*map(id, state)}
    if isinstance(now, dict):
        now, state = [*now, *now.values()], [*state, *state.values()]
    return len(now) != len(state) or any(map(operator.is_not, now, state))


def holders_among(objects: list[Any]) -> list[Any]:
    """The variables, containers and arrays that can be changed."""
    holders: list[Any] = []
    for x in objects:
        cls = type(x)
        if cls is types.FunctionType:
            holders += _globals_of(x)
        elif issubclass(cls, np.ndarray):
            is_data = not x.flags.writeable and (cls is np.memmap or x.base is None)
            holders += [x] if x.dtype.kind != "O" and not is_data else []
        elif issubclass(cls, type):
            holders += [x] if trees.is_record_class(x) else []
        elif issubclass(cls, (types.CellType, dict, list, deque, Globals)) or trees.is_record_class(cls):
            holders.append(x)
    return holders


class ReachableState:
    """The variables, containers and arrays that some objects can reach, and what they hold now."""

    def __init__(self, *roots: object) -> None:
        self.roots, self.objects = roots, list(reachable(*roots))
        self.states = [(holder, read(holder)) for holder in holders_among(self.objects)]

    def new_floats(self) -> list[Any]:
        """The floats that have been stored since, and the float arrays that have been written to."""
        changed = [holder for holder, state in self.states if differs(holder, state)]
        if not changed:
            return []
        old = set(map(id, self.objects)) - set(map(id, changed))
        return [x for x in reachable(*self.roots) if id(x) not in old and trees.is_inexact(x)]

    @contextlib.contextmanager
    def restored(self) -> Iterator[None]:
        """For a pullback, by whose time a loop may have rebound the variables that a closure reads."""
        later = [(holder, state, read(holder)) for holder, state in self.states]
        try:
            for holder, state, _ in later:
                put(holder, state)
            yield
        finally:
            for holder, _, state in later:
                put(holder, state)


def put(holder: object, state: object) -> None:
    if not differs(holder, state):
        return
    if isinstance(holder, np.ndarray) and not holder.flags.writeable:
        holder = holder.view()
        holder.flags.writeable = True  # it has changed, so its base is writable
    _write(holder, state)
