"""The errors that users see, and the source positions that they quote."""

from __future__ import annotations

import dataclasses
import os
import sys
import unicodedata
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, NamedTuple, NoReturn

PACKAGE_FOLDER = os.path.dirname(__file__) + os.sep
LINE_MAP = "__adjoint_lines__"
"""The global of a generated module that maps its line numbers to the user's."""
PULLED_LINES = "__adjoint_pulled_lines__"
"""The global of the module that runs taped pullbacks. For a frame, it gives the lines of the call that is pulled."""
CALLS_AT_EACH_END = 6
_warned: dict[str, dict[Any, Any]] = {}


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

    def whole_line(self) -> Position:
        return dataclasses.replace(self, span=None)

    def chain(self) -> list[Position]:
        """The calls that led here, outermost first, and this line."""
        return [*self.caller.chain(), self] if self.caller else [self]

    def __str__(self) -> str:
        place = f"Cell {cell}" if (cell := cell_of(self.file)) else f'File "{self.file}"'
        return f"  {place}, line {self.line}, in {self.function}\n    {self.text}".rstrip()

    def marked(self) -> str:
        """With carets under the part that is meant."""
        if not self.text:
            return str(self)
        start, end = self.span or (0, len(self.text))
        return f"{self}\n    {_under(self.text[:start], ' ')}{_under(self.text[start:end], '^')}"


def cell_of(file: str) -> str | None:
    """Such as "In[3]", if IPython has given this file name to a cell."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    label = getattr(getattr(shell, "compile", None), "format_code_name", lambda file: None)(file)
    return label[1] if label else None


def _under(text: str, mark: str) -> str:
    """Marks that take up as much room in a terminal as the text."""
    widths = (0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)
    return "".join(c if c == "\t" else mark * width for c, width in zip(text, widths))


def quoted(chain: Sequence[Position]) -> list[str]:
    """A chain of calls, as a message shows it. The middle of a deep recursion is left out."""
    if len(chain) <= 2 * CALLS_AT_EACH_END + 1:
        return [where.marked() for where in chain]
    gap = f"  [{len(chain) - 2 * CALLS_AT_EACH_END} more calls]"
    return [*quoted(chain[:CALLS_AT_EACH_END]), gap, *quoted(chain[-CALLS_AT_EACH_END:])]


class AdjointError(Exception):
    """The base of every error that adjoint raises."""


class Refusal(AdjointError):
    """The derivative of this call cannot be produced."""

    callees: tuple[Any, ...] = ()
    """The open calls, outermost first, with their arguments. Lines alone cannot name a decorated function."""

    def __init__(self, cause: str, way_out: str, chain: Sequence[Position] = ()) -> None:
        super().__init__(cause, way_out, tuple(chain))
        self.cause, self.way_out, self.chain = cause, way_out, tuple(chain)

    def __str__(self) -> str:
        return "\n".join([self.cause, *quoted(self.chain), f"Way out: {self.way_out}"])


class Shortcut(Refusal):
    """Never raised, but a stored error may be one."""


class UsageError(AdjointError, TypeError, ValueError):
    """An operator was given options, arguments or a result that it cannot take."""


class WrongDerivative(AdjointError, AssertionError):
    """`check_grads` has failed."""


class NotFinite(AdjointError, FloatingPointError):
    """`debug_nans` has found a NaN or an infinity."""


class NotConverged(AdjointError, RuntimeError):
    """`fixed_point` has found none."""


class MissingBackend(AdjointError, ImportError):
    """The chosen back end is not installed."""


class SlowLoopWarning(RuntimeWarning):
    """A loop runs in Python, although the back end is Numba."""


class NotStatic(Exception):
    """The analyses cannot prove enough about a call, so it gets the general translation. Never escapes."""

    def __init__(self, reason: str, where: Position | None = None, oversized: Iterable[object] = ()) -> None:
        super().__init__(reason)
        self.reason, self.where = reason, where
        self.oversized = frozenset(oversized)
        """The blocks of lowered code that were too large to inline."""


def is_strict() -> bool:
    """In development: verify the IR, and let a fault in a pass be seen rather than fall back to slower code."""
    return os.environ.get("ADJOINT_STRICT") == "1"


def current_chain() -> list[Position]:
    """The user's lines that the generated code on the stack stands for, outermost first."""
    chain: list[Position] = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        lines = frame.f_globals.get(LINE_MAP)
        if lines and (where := lines.at(frame.f_code, frame.f_lasti, frame.f_lineno)):
            chain += [step for step in reversed(where.chain()) if not step.file.startswith(PACKAGE_FOLDER)]
        elif PULLED_LINES in frame.f_globals:
            chain += pulled_chain(frame)[::-1]
        frame = frame.f_back
    return chain[::-1]


def pulled_chain(frame: FrameType) -> list[Position]:
    """The user's lines whose pullback this frame runs, outermost first."""
    calls = [*frame.f_globals[PULLED_LINES](frame)] if PULLED_LINES in frame.f_globals else []
    return [
        step for where in calls[::-1] for step in where.chain() if not step.file.startswith(PACKAGE_FOLDER)
    ]


def a_kind_of(x: object) -> str:
    """The name of its class, after "a" or "an"."""
    name = type(x).__name__
    return f"{'an' if name[:1].lower() in 'aeio' or name == 'ndarray' else 'a'} {name}"


def warn_at(where: Position, text: str) -> None:
    """Once for each line, by Python's default filter."""
    warnings.warn_explicit(
        text, RuntimeWarning, where.file, where.line, registry=_warned.setdefault(where.file, {})
    )


def refuse(cause: str, way_out: str) -> NoReturn:
    raise Refusal(cause, way_out, current_chain())
