"""A call that compiled code leaves to the general translation. Each is an operation of its own.

Its operands are the route that makes it, and the numbers and objects from which its arguments are built. Its results
are the numbers and objects in what it returns. If any of those is active, an `order` comes before the others.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

from adjoint.errors import NotStatic
from adjoint.ir.nodes import Block, Op, walk
from adjoint.ir.result_forms import Form

Build = Callable[[Iterator[object], dict[int, object]], Any]
"""Makes a value from the next operands. It adds each array, and each container that it makes, to the table."""


class Passing(enum.Enum):
    AS_IS = "a constant, or an object"
    COPY = "an array or a list that compiled code may go on to change"
    ACTIVE = "a copy that has a derivative"


class Route(Protocol):
    def call(self, site: DynamicCall, operands: tuple[object, ...]) -> object: ...

    def record(self, site: DynamicCall, operands: tuple[object, ...]) -> object: ...

    def pull(self, site: DynamicCall, operands: tuple[Any, ...]) -> object: ...

    def push(self, site: DynamicCall, operands: tuple[object, ...]) -> object: ...


@dataclass(eq=False)
class DynamicCall:
    name: str
    statement: int
    """How the profile knows it."""
    reason: NotStatic
    build: Build
    """Gives the callee, its arguments and its keywords."""
    passing: list[Passing]
    form: Form
    active_results: list[bool]
    is_open: bool
    """Whether the callee may get at anything that exists before the call, and not just at its operands."""
    has_objects: bool
    """Whether it is given what another dynamic call has returned."""
    retains: bool
    """Whether the callee may keep hold of its arguments. Compiled code then leaves those as they are."""
    lent: list[int] = field(default_factory=list)
    """The positions of the operands that are written to later."""
    overwritten: list[int] = field(default_factory=list)
    """The same for its results, which must then have no other name."""
    is_surveyed: bool = False
    """Whether what the callee can get at has been searched for state that a side exit could not put back."""

    def __post_init__(self) -> None:
        self.__name__ = self.name

    @property
    def has_order(self) -> bool:
        return Passing.ACTIVE in self.passing or any(self.active_results)

    def __call__(self, route: Route, *operands: object) -> object:
        return route.call(self, operands)


@dataclass(eq=False)
class DynamicStep:
    """What differentiation makes of a dynamic call."""

    name: str
    site: DynamicCall
    method: str
    """Of `Route`."""

    def __post_init__(self) -> None:
        self.__name__ = self.name

    def __call__(self, route: Route, *operands: object) -> object:
        return getattr(route, self.method)(self.site, operands)


def dynamic_calls(block: Block) -> list[Op]:
    return [op for op in walk(block) if isinstance(op, Op) and type(op.fn) is DynamicCall]
