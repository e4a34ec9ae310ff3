"""`np.nditer`. The views that it yields do not name the arrays that they are of, so each is made again."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from adjoint.dynamic.calls import Calls, handles
from adjoint.dynamic.store import Alias
from adjoint.frontend.callees import Callee
from adjoint.runtime.subclasses import plain

COPIES = "`nditer` copies differentiated values to a buffer", "convert them first, and leave `buffered` out."


class Cells:
    """It stands in for the iterator."""

    def __init__(self, calls: Calls, real: np.nditer) -> None:
        vars(self).update(_real=real, _calls=calls, operands=real.operands)

    def _located(self, view: np.ndarray, operand: np.ndarray) -> np.ndarray:
        if operand.dtype.names and self._calls.varies(operand):
            self._calls.refuse("`nditer` is given differentiated records", "give it one field at a time.")
        if operand.flags.writebackifcopy or not np.may_share_memory(view, plain(operand)):
            return self._calls.refuse(*COPIES) if self._calls.varies(operand) else view
        alias = Alias(view, None)
        alias.base = operand
        return np.asarray(alias) if view.dtype.kind in "fc" else view

    def _each(self, views: Any) -> Any:
        if type(views) is tuple:
            return tuple(map(self._located, views, self.operands))
        return self._located(views, self.operands[0])

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        return self._each(next(self._real))

    def __len__(self) -> int:
        return len(self._real)

    def __getitem__(self, k: int | slice) -> Any:
        return tuple(map(self._located, self._real[:], self.operands))[k]

    def __setitem__(self, k: int, value: object) -> None:
        self[k][...] = value

    def __getattr__(self, name: str) -> Any:
        if name in ("itviews", "copy"):
            self._calls.refuse(f"`{name}` of an `nditer` has no derivative rule", "index its operands.")
        return self._each(self._real.value) if name == "value" else getattr(self._real, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._real, name, value)

    def __enter__(self) -> Cells:
        return self

    def __exit__(self, *exception: object) -> None:
        self._real.close()


@handles(*(method for name, method in vars(Cells).items() if callable(method) and name != "__setitem__"))
def as_it_is(calls: Calls, f: Callee, *args: object) -> Any:
    """These only make views."""
    return f(*args)


@handles(np.nditer)
def iterate_over(calls: Calls, f: Callee, op: Any, *args: object, **kwargs: object) -> Any:
    given = [*op] if isinstance(op, (list, tuple)) else [op]
    is_read = not args[1:] and "op_flags" not in kwargs and all(x is not None for x in given)
    if is_read and not calls.varies(given):
        return f(op, *args, **kwargs)
    given = [calls.apply(np.asanyarray, x) if calls.varies(x) else x for x in given]
    real = f(given, *args, **kwargs)
    if any(calls.varies(x) and not calls.varies(taken) for x, taken in zip(given, real.operands)):
        calls.refuse(*COPIES)
    return Cells(calls, real)
