"""Iteration, and the built-ins that move items about. Taking an item from an array or an object computes."""

from __future__ import annotations

import contextlib
import functools
import itertools
import operator
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from adjoint.dynamic.mode import Mode
from adjoint.dynamic.reachable_state import ReachableState
from adjoint.dynamic.store import Carrier
from adjoint.dynamic.ties.hearing import has_floats, place
from adjoint.dynamic.ties.replay import REPLAY, SOURCES
from adjoint.frontend.callees import python_method
from adjoint.ops.registry import Mover
from adjoint.runtime import ties, trees

ORDERING = ("min", "max", "sorted", "sort", "nsmallest", "nlargest")
DISPLAYS = ("__repr__", "__str__", "__format__")
SEARCHED = (dict, set, frozenset, list, tuple)


def _holds_floats(x: Any) -> bool:
    return (isinstance(x, np.ndarray) and x.dtype.kind in "fc" and x.ndim > 0) or type(x) is np.flatiter


def _is_indexed(cls: type) -> bool:
    """Whether Python iterates over it by trying 0, 1, 2 and so on."""
    return python_method(cls, "__getitem__") is not None and not hasattr(cls, "__iter__")


class Iteration(Mode):
    def move(self, mover: Mover, f: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        args = list(args)
        for k in range(len(args))[mover.iterates] if isinstance(mover.iterates, slice) else mover.iterates:
            if k < len(args) and not hasattr(args[k], "keys"):
                args[k] = self.iterable(args[k])
        for k in mover.calls:
            if k < len(args) and args[k] is not None:
                args[k] = Callback(self, args[k])
        if kwargs.get("key") is not None and mover.keyed:
            kwargs = kwargs | {"key": Callback(self, kwargs["key"])}
        if mover.keyed and f.__name__ in ORDERING:
            key = kwargs.get("key") or (lambda x: x)
            kwargs = kwargs | {"key": lambda x: Ordered(self, key(x))}
        return f(*args, **kwargs)

    def look_up(self, container: Any, key: Any) -> None:
        """A key that is found is equal to another, which is how a cache skips work that has a derivative."""
        if not isinstance(key, (float, complex, np.inexact, tuple, frozenset, str, bytes)):
            return
        is_active = self.store.reaches(key)
        with contextlib.suppress(TypeError, ValueError):  # the look-up itself will raise
            if (is_active or has_floats(key)) and isinstance(container, SEARCHED) and key in container:
                self.hearing.found(is_active)

    @contextlib.contextmanager
    def displaying(self, shown: Any) -> Iterator[None]:
        """Compiled code calls `__repr__` and its kin for us, so a number that they store has no derivative."""
        items = [item for x in shown for item in (x if type(x) in (list, tuple) else [x])]
        objects = [x for x in items if any(python_method(type(x), name) for name in DISPLAYS)]
        objects = [x for x in objects if trees.is_record_class(type(x)) and self.store.reaches(x)]
        before = ReachableState(*objects) if objects else None
        yield
        if before is not None and (stored := [x for x in before.new_floats() if not self.store.is_active(x)]):
            cause = "a number is computed and stored while an object is displayed, so it has no derivative"
            self.underivable(stored, self.refusal(cause, "compute it before the object is displayed."))

    def iterable(self, x: Any) -> Any:
        """`x`, or a stand-in if iterating over it would compute."""
        cls = type(x)
        if isinstance(x, SOURCES):
            return self.iterate(x)
        has_methods = python_method(cls, "__iter__") or python_method(cls, "__next__") or _is_indexed(cls)
        return self.iterate(x) if has_methods or _holds_floats(x) else x

    def iterate(self, x: Any) -> Iterator[Any]:
        cls = type(x)
        if _holds_floats(x):
            return (self.apply(operator.getitem, x, k) for k in range(len(x)))
        if (method := python_method(cls, "__iter__")) is not None:
            x = self.apply(method, x)
        elif _is_indexed(cls):
            return self.until(
                IndexError, (functools.partial(operator.getitem, x, k) for k in itertools.count())
            )
        if (method := python_method(type(x), "__next__")) is not None:
            return self.until(StopIteration, itertools.repeat(functools.partial(method, x)))
        return self.remembered(iter(x)) if isinstance(x, SOURCES) else iter(x)

    @staticmethod
    def remembered(iterator: Iterator[Any]) -> Iterator[Any]:
        replay = REPLAY.get()
        return iterator if replay is None else replay.iterator(iterator)

    def until(self, end: type[Exception], steps: Iterator[Any]) -> Iterator[Any]:
        for step in steps:
            try:
                with self.catches():
                    item = self.apply(step)
            except end:
                return
            yield item


class Ordered:
    """A key for compiled code that sorts or selects. Its comparisons are followed, and their ties noted."""

    __slots__ = "calls", "item"

    def __init__(self, calls: Mode, item: Any) -> None:
        self.calls, self.item = calls, item

    def compare(self, op: Any, other: Ordered) -> Any:
        calls, a, b = self.calls, self.item, other.item
        if calls.spells_out_tests or not (isinstance(a, (float, int)) and isinstance(b, (float, int))):
            return calls.apply(op, a, b)
        if a == b and a is not b and calls.varies(a, b):
            ties.note(ties.Tie.KINK, 1, place())
        return op(a, b)

    def __lt__(self, other: Ordered) -> Any:
        return self.compare(operator.lt, other)

    def __gt__(self, other: Ordered) -> Any:
        return self.compare(operator.gt, other)

    def __eq__(self, other: Any) -> Any:
        return self.item is other.item or self.compare(operator.eq, other)


class Callback(Carrier):
    """A function that compiled code will call. It may outlive the derivative, as a `defaultdict`'s does."""

    def __init__(self, calls: Mode, function: Any) -> None:
        self.calls, self.function = weakref.ref(calls), function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        calls = self.calls()
        return (
            self.function(*args, **kwargs) if calls is None else calls.apply(self.function, *args, **kwargs)
        )
