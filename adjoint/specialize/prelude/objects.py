"""Parts of Python's data model, and objects that are only passed around."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np

from adjoint.ops.registry import decline
from adjoint.specialize.prelude.stand_ins import StandIn


def attribute_or(x: Any, name: str, default: Any) -> Any:
    try:
        return getattr(x, name)
    except AttributeError:
        return default


def has_attribute(x: Any, name: str) -> bool:
    try:
        getattr(x, name)
    except AttributeError:
        return False
    return True


def property_or_fallback(x: Any, name: str) -> Any:
    try:
        return object.__getattribute__(x, name)
    except AttributeError:
        return type(x).__getattr__(x, name)


def are_equal_dicts(a: Any, b: Any) -> bool:
    if len(a.keys()) != len(b.keys()):
        return False
    for key, value in a.items():
        if key not in b:
            return False
        if isinstance(value, (float, complex, np.inexact, np.ndarray)):
            decline("dicts of floats are compared, where identity counts as equality")
        if not value == b[key]:
            return False
    return True


def state_of(x: Any) -> Any:
    if has_slots(x):
        decline("an object with slots is asked for its state")
    return x.__dict__.copy() or None


def copied_by_state(x: Any, is_deep: bool) -> Any:
    state = x.__getstate__()
    made = object.__new__(type(x))
    if state is not None:
        state = copy.deepcopy(state) if is_deep else state
        if hasattr(made, "__setstate__"):
            made.__setstate__(state)
        elif isinstance(state, dict):
            made.__dict__.update(state)
        else:
            decline("an object's state is no dict")
    return made


class Wrapper(StandIn):
    """A function that `functools.wraps` has renamed. It can only be called."""

    def __init__(self, function: Any) -> None:
        self.function = function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)


def wraps(wrapped: Any, /) -> Any:
    return Wrapper


def own_names(x: Any) -> Any:
    """The keys of `x.__dict__`. The specialiser has a handler for it."""


def has_slots(x: Any) -> Any:
    """Likewise."""


def is_stored_plainly(x: Any, name: str) -> Any:
    """Whether no descriptor stands between an attribute and `x.__dict__`. Likewise."""


def mapping_get(mapping: Any, key: Any, default: Any = None) -> Any:
    try:
        return mapping[key]
    except KeyError:
        return default


def mapping_contains(mapping: Any, key: Any) -> bool:
    try:
        mapping[key]
    except KeyError:
        return False
    return True


class View(StandIn):
    """Of a mapping that is written in Python."""

    def __init__(self, mapping: Any) -> None:
        self.mapping = mapping

    def __len__(self) -> int:
        return len(self.mapping)


class Keys(View):
    def __iter__(self) -> Iterator[Any]:
        return iter(self.mapping)

    def __contains__(self, key: Any) -> bool:
        return key in self.mapping


class Values(View):
    def __iter__(self) -> Iterator[Any]:
        return (self.mapping[key] for key in self.mapping)


class Items(View):
    def __iter__(self) -> Iterator[Any]:
        return ((key, self.mapping[key]) for key in self.mapping)


class Attributes(StandIn):
    """An object's `__dict__`."""

    def __init__(self, owner: Any) -> None:
        self.owner = owner

    def keys(self) -> Any:
        return Keys(self)

    def values(self) -> Any:
        return Values(self)

    def items(self) -> Any:
        return Items(self)

    def copy(self) -> Any:
        return dict(self.items())

    def get(self, name: str, default: Any = None, /) -> Any:
        return self[name] if name in self else default

    def update(self, other: Any = (), /, **more: Any) -> None:
        for name, value in dict(other, **more).items():
            self[name] = value

    def __iter__(self) -> Iterator[str]:
        return iter(own_names(self.owner))

    def __len__(self) -> int:
        return len(own_names(self.owner))

    def __contains__(self, name: str) -> bool:
        return name in own_names(self.owner)

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise KeyError(name)
        if not is_stored_plainly(self.owner, name):
            decline("an attribute is a descriptor")
        return object.__getattribute__(self.owner, name)

    def __setitem__(self, name: str, value: Any) -> None:
        if not is_stored_plainly(self.owner, name):
            decline("an attribute is a descriptor")
        object.__setattr__(self.owner, name, value)


class GeneratorManager(StandIn):
    """What a function under `contextlib.contextmanager` returns."""

    def __init__(self, function: Any, args: Any, kwargs: Any) -> None:
        self.generator = function(*args, **kwargs)


class NullContext(StandIn):
    def __init__(self, enter_result: Any = None) -> None:
        self.result = enter_result

    def __enter__(self) -> Any:
        return self.result

    def __exit__(self, *error: Any) -> None:
        pass


class Suppress(NullContext):
    """An exception is left to the general translation, as with any manager that has methods."""

    def __init__(self, *classes: Any) -> None:
        self.result = None
