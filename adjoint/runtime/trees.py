"""Nested arguments and results: tuples, lists, dicts and objects, with numbers at the leaves."""

from __future__ import annotations

import contextlib
import copy
import enum
import sys
import types
from collections import ChainMap, UserDict, UserList, deque
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from adjoint.errors import UsageError
from adjoint.runtime.language import assemble
from adjoint.runtime.modules import defining_module

OPAQUE_LIBRARIES = sys.stdlib_module_names | {"numpy", "scipy", "pandas", "numba", "adjoint"}
DEEPEST = 300
MOST_REPEATS = 100_000
NUMBERS = (float, complex, np.ndarray, np.generic, int)
INTEGERS = frozenset({int, np.int64, np.int32})
REALS = frozenset({float, int, bool, np.float64, np.int64})
"""The classes of the scalars whose arithmetic with a double gives a double."""


def is_inexact(x: Any) -> bool:
    """Whether `x` is a float or complex scalar or array."""
    if isinstance(x, np.ndarray):
        return x.dtype.kind in "fc"
    return isinstance(x, (float, complex, np.inexact))


def is_record_class(cls: type) -> bool:
    """Whether instances are nothing but their attributes."""
    if cls in (types.SimpleNamespace, UserDict, UserList, ChainMap) or cls.__qualname__ == "Namespace":
        return True
    if issubclass(cls, (enum.Enum, type, BaseException)):
        return False
    bases = cls.__mro__[:-1]
    own = defining_module(cls).partition(".")[0] not in OPAQUE_LIBRARIES or hasattr(
        cls, "__dataclass_fields__"
    )
    written_in_python = all(base.__flags__ & (1 << 9) or base is types.SimpleNamespace for base in bases)
    return own and written_in_python


def attributes(x: Any) -> dict[str, Any]:
    """An object's own attributes, slots included."""
    found = dict(getattr(x, "__dict__", ()))
    for cls in type(x).__mro__:
        for name, slot in vars(cls).items() if "__slots__" in vars(cls) else ():
            if isinstance(slot, types.MemberDescriptorType):
                with contextlib.suppress(AttributeError):  # it is empty
                    found[name] = slot.__get__(x)
    return found


def children(x: Any) -> dict[Any, Any] | None:
    """What a container holds, by key. None for a leaf."""
    if isinstance(x, NUMBERS):
        return None
    if isinstance(x, dict):
        return dict(x.items())
    if isinstance(x, (tuple, list, deque)):
        return dict(enumerate(x))
    return attributes(x) if is_record_class(type(x)) else None


def blank_like(x: Any) -> Any:
    """A mutable container of the same class, for `refill`."""
    return copy.copy(x) if isinstance(x, (dict, list, deque)) else assemble(type(x), {})


def refill(x: Any, items: dict[Any, Any]) -> None:
    if isinstance(x, (dict, list, deque)):
        x.clear()
        x.update(items) if isinstance(x, dict) else x.extend(items.values())
        return
    for name in attributes(x).keys() - items.keys():
        object.__delattr__(x, name)
    for name, value in items.items():
        if isinstance(getattr(type(x), name, None), types.MemberDescriptorType):
            object.__setattr__(x, name, value)
        else:
            vars(x)[name] = value


def check_depth(depth: int) -> None:
    if depth > DEEPEST:
        raise UsageError(
            f"an argument or a result has containers nested more than {DEEPEST} deep\n"
            "Way out: keep its numbers in a flat list or an array."
        )


def check_repeats(x: Any) -> None:
    """A container counts anew on each path to it, and a graph has exponentially many paths."""
    seen: set[int] = set()
    work: list[tuple[Any, tuple[int, ...]]] = [(x, ())]
    left = MOST_REPEATS
    while work:
        node, ancestors = work.pop()
        if id(node) in ancestors or (items := children(node)) is None:
            continue
        check_depth(len(ancestors))
        left += -1 if id(node) in seen else len(items)
        if left < 0:
            raise UsageError(
                f"an argument reaches the same containers by more than {MOST_REPEATS:,} paths\n"
                "Way out: pass its numbers in a list or an array, and the links between them in another argument."
            )
        seen.add(id(node))
        path = (*ancestors, id(node))
        work += [(item, path) for item in items.values() if not isinstance(item, NUMBERS)]


def map_leaves(function: Callable[[Any], Any], x: Any, made: Callable[[Any, Any], None] | None = None) -> Any:
    """A copy of the containers of `x`, with new leaves. `made` hears of each mutable copy."""
    ancestors: dict[int, Any] = {}

    def visit(node: Any, depth: int = 0) -> Any:
        check_depth(depth)
        if id(node) in ancestors:
            return ancestors[id(node)]
        items = children(node)
        if items is None:
            return function(node)
        if isinstance(node, tuple):
            return tuple.__new__(type(node), [visit(item, depth + 1) for item in items.values()])
        result = ancestors[id(node)] = blank_like(node)
        refill(result, {key: visit(item, depth + 1) for key, item in items.items()})
        del ancestors[id(node)]
        if made is not None:
            made(node, result)
        return result

    try:
        return visit(x)
    finally:
        visit = None  # type: ignore[assignment]  # it refers to itself, and would keep `function` alive until a collection


def leaves(x: Any, ancestors: tuple[int, ...] = ()) -> Iterator[Any]:
    """In the order in which `map_leaves` visits them."""
    check_depth(len(ancestors))
    if id(x) not in ancestors:
        items = children(x)
        if items is None:
            yield x
        else:
            for item in items.values():
                yield from leaves(item, (*ancestors, id(x)))


def is_integers(x: Any) -> bool:
    """Whether an argument is made only of integers, and so is taken as float64."""
    found = False
    for leaf in leaves(x):
        if not (isinstance(leaf, (int, np.generic, np.ndarray)) and np.result_type(leaf).kind in "iu"):
            return False
        found = True
    return found


def to_floats(x: Any) -> Any:
    return map_leaves(lambda leaf: leaf.astype(float) if hasattr(leaf, "astype") else float(leaf), x)


def follow(x: Any, path: tuple[Any, ...]) -> Any:
    for key in path:
        x = x[key] if isinstance(x, (dict, tuple, list)) else attributes(x)[key]
    return x
