"""The shortcuts, by the function that each stands for."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from adjoint.frontend.callees import Callee

Shortcut = TypeVar("Shortcut", bound=Callee)

SHORTCUTS: tuple[dict[int, Callee], ...] = ({}, {}, {}, {})
"""By the number of arguments, and then by the identity of the function."""
READS: dict[type, Callee] = {}
WRITES: dict[type, Callee] = {}
"""By class, an adapter's own for a subscript. Each returns `NotImplemented` for what it does not take."""


def shortcut(*functions: object) -> Callable[[Shortcut], Shortcut]:
    def decorate(made: Shortcut) -> Shortcut:
        SHORTCUTS[made.__code__.co_argcount - 1].update((id(function), made) for function in functions)
        return made

    return decorate
