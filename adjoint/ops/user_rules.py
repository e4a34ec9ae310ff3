"""The rules that users give. They come before the built-in ones."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from adjoint.errors import UsageError, a_kind_of
from adjoint.ops.registry import key_of
from adjoint.runtime.language import Transparent


class Custom(Transparent):
    """A function, and how to differentiate it. It has at most one rule."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.fwd: Any = None
        self.bwd: Any = None
        self.jvp: Any = None
        self.is_constant = False

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    @property
    def label(self) -> str:
        return f"`{getattr(self.function, '__name__', type(self.function).__name__)}`"


REGISTERED: dict[Any, Custom] = {}
"""The rules for functions that are not wrapped, by identity."""


def registered(function: object) -> Custom | None:
    return REGISTERED.get(key_of(function)) if REGISTERED else None


class Unruled(NamedTuple):
    """A function, for one call without the rule that is registered for it."""

    function: Any


def by_position(
    function: Any, args: Any, kwargs: Any, default: Callable[[int], Any] | None
) -> tuple[Any, Any]:
    """The call as a rule gets it. `default(k)` is the function's k-th default, if they are to be passed."""
    args, kwargs = list(args), dict(kwargs)
    if not kwargs and (default is None or len(args) >= function.__code__.co_argcount):
        return args, kwargs
    try:
        parameters = inspect.signature(function, follow_wrapped=default is None).parameters.values()
    except (TypeError, ValueError):
        return args, kwargs
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    optional = [p.name for p in positional if p.default is not p.empty]
    for parameter in positional[len(args) :]:
        if parameter.name in kwargs:
            args.append(kwargs.pop(parameter.name))
        elif default is not None and parameter.name in optional:
            args.append(default(optional.index(parameter.name)))
        else:
            break
    return args, kwargs


def check_callable(**functions: object) -> None:
    for name, function in functions.items():
        if not callable(function):
            raise UsageError(f"{name} must be a function, not {a_kind_of(function)}")
