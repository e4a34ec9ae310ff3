"""The table of definitions."""

from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])
DEFINITIONS: dict[Any, Callable[..., Any]] = {}


def defines(*functions: Any) -> Callable[[F], F]:
    def register(definition: F) -> F:
        DEFINITIONS.update(dict.fromkeys(functions, definition))
        return definition

    return register
