"""Iteration, and the built-ins that move items about. Taking an item from an array or an object computes."""

from __future__ import annotations

import functools
import itertools
import operator
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from adjoint.dispatch.mode import Mode
from adjoint.dispatch.store import Carrier
from adjoint.frontend.callees import python_method
from adjoint.rules import effects


def _holds_floats(x: Any) -> bool:
    return (isinstance(x, np.ndarray) and x.dtype.kind in "fc" and x.ndim > 0) or type(x) is np.flatiter


def _is_indexed(cls: type) -> bool:
    """Whether Python iterates over it by trying 0, 1, 2 and so on."""
    return python_method(cls, "__getitem__") is not None and not hasattr(cls, "__iter__")


class Iteration(Mode):
    def move(self, mover: effects.Mover, f: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        args = list(args)
        for k in range(len(args))[mover.iterates] if isinstance(mover.iterates, slice) else mover.iterates:
            if k < len(args) and not hasattr(args[k], "keys"):
                args[k] = self.iterable(args[k])
        for k in mover.calls:
            if k < len(args) and args[k] is not None:
                args[k] = Callback(self, args[k])
        if kwargs.get("key") is not None and mover.keyed:
            kwargs = kwargs | {"key": Callback(self, kwargs["key"])}
        if self.spells_out_tests and mover.keyed and f.__name__ in ("min", "max", "sorted", "sort"):
            key, less = kwargs.get("key") or (lambda x: x), self.is_less
            ordered = functools.cmp_to_key(lambda a, b: -1 if less(a, b) else int(less(b, a)))
            kwargs = kwargs | {"key": lambda x: ordered(key(x))}
        return f(*args, **kwargs)

    def is_less(self, a: Any, b: Any) -> Any:
        """For a comparison inside `max` or its kin. It is no test of a library's own, so starts no shortcut."""
        was_running, self.library.is_running = self.library.is_running, False
        try:
            return self.apply(operator.lt, a, b)
        finally:
            self.library.is_running = was_running

    def iterable(self, x: Any) -> Any:
        """`x`, or a stand-in if iterating over it would compute."""
        cls = type(x)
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
        return iter(x)

    def until(self, end: type[Exception], steps: Iterator[Any]) -> Iterator[Any]:
        for step in steps:
            try:
                with self.catches():
                    item = self.apply(step)
            except end:
                return
            yield item


class Callback(Carrier):
    """A function that compiled code will call. It may outlive the derivative, as a `defaultdict`'s does."""

    def __init__(self, calls: Mode, function: Any) -> None:
        self.calls, self.function = weakref.ref(calls), function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        calls = self.calls()
        return (
            self.function(*args, **kwargs) if calls is None else calls.apply(self.function, *args, **kwargs)
        )
