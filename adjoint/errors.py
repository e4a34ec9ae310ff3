"""The errors that users see, and the source positions that they quote."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from types import FrameType
from typing import NamedTuple, NoReturn

PACKAGE_FOLDER = os.path.dirname(__file__) + os.sep
LINE_MAP = "__adjoint_lines__"
"""The global of a generated module that maps its line numbers to the user's."""


class Listing(NamedTuple):
    """The text of one definition, as it was compiled."""

    file: str
    function: str
    first: int
    lines: tuple[str, ...]


@dataclass(slots=True, unsafe_hash=True)
class Position:
    """A line of somebody's source. Two positions on one line are equal."""

    file: str
    line: int
    function: str
    text: str
    span: tuple[int, int] | None = field(default=None, compare=False)
    """The part of `text` that is meant. It ends past the text if it goes on in the next line."""
    listing: Listing | None = field(default=None, compare=False, repr=False)
    caller: Position | None = field(default=None, compare=False)
    """The call that this line was inlined into."""

    def called_from(self, caller: Position | None) -> Position:
        if caller is None:
            return self
        return Position(self.file, self.line, self.function, self.text, self.span, self.listing, caller)

    def chain(self) -> list[Position]:
        """The calls that led here, outermost first, and this line."""
        return [*self.caller.chain(), self] if self.caller else [self]

    def __str__(self) -> str:
        return f'  File "{self.file}", line {self.line}, in {self.function}\n    {self.text}'.rstrip()


class AdjointError(Exception):
    """The base of every error that adjoint raises."""


class Refusal(AdjointError):
    """The derivative of this call cannot be produced."""

    def __init__(self, cause: str, way_out: str, chain: Sequence[Position] = ()) -> None:
        super().__init__(cause, way_out, tuple(chain))
        self.cause, self.way_out, self.chain = cause, way_out, tuple(chain)

    def __str__(self) -> str:
        return "\n".join([self.cause, *map(str, self.chain), f"Way out: {self.way_out}"])


class UsageError(AdjointError, TypeError, ValueError):
    """An operator was given options, arguments or a result that it cannot take."""


class MissingBackend(AdjointError, ImportError):
    """The chosen back end is not installed."""


class NotStatic(Exception):
    """The analyses cannot prove enough about a call, so it gets the general translation. Never escapes."""

    def __init__(self, reason: str, where: Position | None = None) -> None:
        super().__init__(reason)
        self.reason, self.where = reason, where


def is_strict() -> bool:
    """In development: verify the IR, and let a fault in a pass be seen rather than fall back to slower code."""
    return os.environ.get("ADJOINT_STRICT") == "1"


def current_chain() -> list[Position]:
    """The user's lines that the generated code on the stack stands for, outermost first."""
    chain: list[Position] = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        where = frame.f_globals.get(LINE_MAP, {}).get(frame.f_lineno)
        if where is not None and not where.file.startswith(PACKAGE_FOLDER):
            chain.append(where)
        frame = frame.f_back
    return chain[::-1]


def refuse(cause: str, way_out: str) -> NoReturn:
    raise Refusal(cause, way_out, current_chain())
