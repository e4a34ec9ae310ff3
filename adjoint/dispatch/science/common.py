"""What the adapters share."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from adjoint import errors
from adjoint.dispatch.calls import Calls

signature_of = lru_cache(maxsize=512)(inspect.signature)


def levels(calls: Calls | None) -> Iterator[Calls]:
    """A derivative, and those that it is nested in."""
    while calls is not None:
        yield calls
        calls = calls.outer


def varies(calls: Calls | None, *values: Any) -> bool:
    return any(level.store.reaches(*values) for level in levels(calls))


def bind(f: Any, args: Any, kwargs: dict[str, Any]) -> inspect.BoundArguments:
    return signature_of(f).bind(*args, **kwargs)


def named(f: Any, args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    """The arguments of a call by name, defaults included."""
    bound = bind(f, args, kwargs)
    bound.apply_defaults()
    return bound.arguments


def take(calls: Calls, x: Any, index: Any) -> Any:
    return calls.apply(operator.getitem, x, index)


def held(calls: Calls, x: Any) -> Any:
    """A copy of `x` that is a constant to this derivative, though not to those around it."""
    return calls.run(np.array, x)


def change(calls: Calls, x: Any) -> Any:
    """Zeros that have the derivative of `x`."""
    return calls.apply(np.subtract, x, held(calls, x))


def withhold(calls: Calls, values: list[Any], cause: str, way_out: str) -> None:
    """Refuses the derivative if one of these floats or float arrays comes to matter."""
    if values:
        calls.underivable(values, errors.Refusal(cause, way_out, errors.current_chain()))
