"""The built-ins that move, order or look up items, and the stand-ins for the functions that they call."""

from __future__ import annotations

import contextlib
import functools
import operator
import weakref
from collections import OrderedDict, deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from adjoint.dynamic.calls import Calls, handles
from adjoint.dynamic.store import CarrierType
from adjoint.dynamic.ties.hearing import has_floats, place
from adjoint.frontend.callees import Callee, python_method
from adjoint.ops import effects
from adjoint.ops.registry import Mover, Primitive
from adjoint.runtime import ties
from adjoint.runtime.trees import INTEGERS

ORDERING = ("min", "max", "sorted", "sort", "nsmallest", "nlargest")
SEARCHED = (dict, set, frozenset, list, tuple)
PLAIN_METHODS = {
    (cls, name): (name in effects.CHANGING_METHODS, name in effects.LOOK_UPS)
    for cls in (list, dict, set, deque)
    for name in "append appendleft pop popleft insert clear copy get setdefault add keys values items".split()
}
"""Those that neither iterate nor call. Of each: whether it changes its container, and whether it looks a key up."""


def is_position(index: Any) -> bool:
    cls = type(index)
    return INTEGERS.issuperset(map(type, index)) if cls is tuple else cls in INTEGERS


def is_plain_key(calls: Calls, key: object) -> bool:
    """Whether it cannot be a tie to find it."""
    return type(key) is int or (id(key) not in calls.active if type(key) is str else is_position(key))


def entries(calls: Calls, source: Any, owner: type = dict) -> Any:
    """What a dict of that class would read from a mapping or from pairs, with any computing followed."""
    cls = type(source)
    is_stored = issubclass(cls, dict) and cls.__iter__ is dict.__iter__ and not issubclass(owner, OrderedDict)
    if cls is dict or is_stored:
        return source
    if hasattr(source, "keys"):
        return [
            (key, calls.apply(operator.getitem, source, key))
            for key in calls.iterable(calls.apply(source.keys))
        ]
    return map(calls.iterable, calls.iterable(source))


def move(calls: Calls, mover: Mover, f: Callee, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    args = list(args)
    if (k := mover.entries) is not None and k < len(args):
        args[k] = entries(calls, args[k], f if isinstance(f, type) else type(getattr(f, "__self__", None)))
    for k in range(len(args))[mover.iterates] if isinstance(mover.iterates, slice) else mover.iterates:
        if k < len(args):
            args[k] = calls.iterable(args[k])
    for k in mover.calls:
        if k < len(args) and args[k] is not None:
            args[k] = Callback(calls, args[k])
    if kwargs.get("key") is not None and mover.keyed:
        kwargs = kwargs | {"key": Callback(calls, kwargs["key"])}
    if calls.keeps_rivals and f in (min, max, sorted) and args and kwargs.get("key") is None:
        return among_rivals(calls, f, [*args[0]] if len(args) == 1 else args, kwargs)
    if mover.keyed and f.__name__ in ORDERING:
        key, steers = kwargs.get("key") or (lambda x: x), f in (min, max) and kwargs.get("key") is not None
        kwargs = kwargs | {"key": lambda x: Ordered(calls, key(x), steers)}
    return f(*args, **kwargs)


def either(chosen: Any, rival: object) -> Any:
    """The first, as a new float."""
    return -(-1.0 * chosen)


EITHER = Primitive(partials=(lambda ans, a, b: 1, lambda ans, a, b: 0), broadcasts=True)
handles(either)(lambda calls, f, *args: calls.primitive(EITHER, f, [*args], {}))


def among_rivals(calls: Calls, f: Callee, items: list[Any], kwargs: dict[str, Any]) -> Any:
    """Each number in the result has a zero derivative by those that could have taken its place."""
    if not all(isinstance(x, (int, float, np.integer, np.floating)) for x in items):
        return f(items, **kwargs | {"key": lambda x: Ordered(calls, x)})
    found = f(items, **kwargs)
    if not calls.varies(items):
        return found
    rivals = functools.reduce(functools.partial(calls.apply, either), items)
    return (
        [calls.apply(either, x, rivals) for x in found] if f is sorted else calls.apply(either, found, rivals)
    )


def look_up(calls: Calls, container: object, key: object) -> None:
    """A key that is found is equal to another, which is how a cache skips work that has a derivative."""
    if not isinstance(key, (float, complex, np.inexact, tuple, frozenset, str, bytes)):
        if python_method(type(key), "__eq__") and isinstance(container, SEARCHED):
            _look_up_object(calls, container, key)
        return
    is_active = calls.store.reaches(key)
    with contextlib.suppress(TypeError, ValueError):  # the look-up itself will raise
        if (is_active or has_floats(key)) and isinstance(container, SEARCHED) and key in container:
            calls.hearing.found(is_active)


def _look_up_object(calls: Calls, container: Any, key: object) -> None:
    """Of a class that compares by value, such as a dataclass of parameters."""
    if not isinstance(container, (list, tuple)):
        if (method := python_method(type(key), "__hash__")) and key in container:
            calls.apply(method, key)  # it notes a differentiated value that it hashes
    elif all(x is not key for x in container) and calls.store.reaches(key):
        with contextlib.suppress(TypeError, ValueError):
            if key in container:
                calls.hearing.found(True)


class Ordered:
    """A key for compiled code that sorts or selects. Its comparisons are followed, and their ties noted."""

    __slots__ = "calls", "item", "steers"

    def __init__(self, calls: Calls, item: object, steers: bool = False) -> None:
        """It `steers` if it picks one of several candidates, as a search may."""
        self.calls, self.item, self.steers = calls, item, steers

    def compare(self, op: Callee, other: Ordered) -> Any:
        calls, a, b = self.calls, self.item, other.item
        if calls.spells_out_tests or not (isinstance(a, (float, int)) and isinstance(b, (float, int))):
            return calls.apply(op, a, b)
        if a == b and a is not b and calls.varies(a, b):
            ties.note(ties.Tie.KINK, 1, place())
        if self.steers and calls.varies(a, b):
            calls.hearing.hear_choice(bool(op(a, b)), abs(a - b))
        return op(a, b)

    def __lt__(self, other: Ordered) -> Any:
        return self.compare(operator.lt, other)

    def __gt__(self, other: Ordered) -> Any:
        return self.compare(operator.gt, other)

    def __eq__(self, other: Any) -> Any:
        return self.item is other.item or self.compare(operator.eq, other)


class Callback(metaclass=CarrierType):
    """A function that compiled code will call. It may outlive the derivative, as a `defaultdict`'s does."""

    def __init__(self, calls: Calls, function: Callee) -> None:
        self.calls, self.function = weakref.ref(calls), function

    def __call__(self, *args: object, **kwargs: object) -> Any:
        calls = self.calls()
        return (
            self.function(*args, **kwargs) if calls is None else calls.apply(self.function, *args, **kwargs)
        )
