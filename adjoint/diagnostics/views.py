"""One version of a derivative as the user sees it: the generated module, alone or beside f."""

from __future__ import annotations

import inspect
import os
import textwrap
import types
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from adjoint.backends.python.printer import comment_text
from adjoint.diagnostics import display
from adjoint.driver import arguments
from adjoint.driver.compiled import Version
from adjoint.driver.compiler import compile_call
from adjoint.driver.settings import Settings
from adjoint.dynamic.compiling import general
from adjoint.errors import LINE_MAP, Listing, NotStatic, Position, Refusal, UsageError
from adjoint.frontend.callees import Args, Kwargs, Request, name_of, underlying
from adjoint.frontend.lower import lower
from adjoint.frontend.source import NoSource
from adjoint.specialize.guessing.arguments import assume_arguments

GENERAL = (
    "This is the general translation: each call is resolved when it is reached, and so is its derivative."
)


class Viewable(Protocol):
    """What reports need of a derivative. `api.derivative.Derivative` describes each member."""

    function: Any
    settings: Settings
    latest: Version | None
    selection: arguments.Selection | None

    @property
    def subject(self) -> Callable[..., Any]: ...

    def request(self, count: int, keywords: tuple[str, ...]) -> Request: ...

    def completed(self, args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs]: ...

    def prepare(self, args: Args, kwargs: Kwargs) -> tuple[Version, Args, Kwargs]: ...

    def __call__(self, /, *args: object, **kwargs: object) -> object: ...


@dataclass(repr=False)
class View:
    """Its `repr` is the generated module."""

    title: str
    function: Callable[..., Any]
    version: Version | None
    derivative: Viewable | None = None
    """None for a pullback."""
    example: tuple[Args, Kwargs] | None = None
    is_assumed: bool = False

    @property
    def specialised(self) -> Version | None:
        return self.version if self.version is not None and self.version.reason is None else None

    def listing(self) -> list[Listing]:
        """f's own definition, if it has one."""
        function = underlying(self.function)
        try:
            return [x] if (x := lower(function.__code__, function.__globals__).where.listing) else []
        except (AttributeError, NoSource):
            return []

    def __repr__(self) -> str:
        return text_of(self.function, self.version)

    def _repr_html_(self) -> str:
        text, lines = _generated(self.function, self.version)
        positions = [*lines.values(), *(self.specialised.roles if self.specialised else ())]
        return display.side_by_side(self.title, display.listings(self.listing(), positions), text, lines)


def view_of(df: Viewable, title: str, args: Args, kwargs: Kwargs) -> View:
    if args or kwargs:
        arguments.check_call(df, args, kwargs)
        return View(title, df.function, df.prepare(args, kwargs)[0], df, (args, kwargs))
    if df.latest is not None:
        return View(title, df.function, df.latest, df)
    version = assumed_version(df.subject, df.selection, df.request, df.settings)
    return View(title, df.function, version, df, is_assumed=True)


def assumed_version(
    f: Callable[..., Any],
    selection: arguments.Selection | None,
    request_for: Callable[[int, tuple[str, ...]], Request],
    settings: Settings,
) -> Version | None:
    if not settings.analyses or not isinstance(underlying(f), types.FunctionType):
        return None
    try:
        args, kwargs, notes = assume_arguments(f, selection.chosen if selection else ())
        request = request_for(len(args), tuple(kwargs))
    except (NoSource, UsageError):
        return None
    version = compile_call(f, args, kwargs, request, settings, notes=notes)
    if (why := version.reason) is not None:
        version.reason = NotStatic(f"there is no example, and without one {why.reason}", why.where)
    return version


def why_general(version: Version | None) -> str:
    if version is None or version.reason is None:
        return GENERAL
    where = version.reason.where
    file = f" of {os.path.basename(where.file)}" if where and where.file != where.chain()[0].file else ""
    line = f" (line {where.line}{file})" if where else ""
    return f"{GENERAL} It was not specialised because {version.reason.reason}{line}."


def text_of(f: Callable[..., Any], version: Version | None) -> str:
    return _generated(f, version)[0]


def _lines_of(generated: Callable[..., Any]) -> Mapping[int, Position]:
    return getattr(inspect.unwrap(generated), "__globals__", {}).get(LINE_MAP, {})


def _generated(f: Callable[..., Any], version: Version | None) -> tuple[str, Mapping[int, Position]]:
    """The text, and the user's line for each of its lines that has one."""
    if version is not None and version.reason is None:
        return version.text, _lines_of(version.primal)
    function = underlying(f)
    try:
        if not isinstance(function, types.FunctionType):
            raise NoSource(
                "it is not written in Python", "give example arguments, or call it in a function of yours."
            )
        translation = general(function)
    except NoSource as reason:
        cause = f"`{name_of(f)}` cannot be shown: {reason}"
        raise Refusal(cause, reason.way_out, [arguments.position_of(f)]) from None
    note = [f"{comment_text(line)}\n" for line in textwrap.wrap(why_general(version), 100)]
    lines = {line + len(note): where for line, where in _lines_of(translation.primal).items()}
    return "".join(note) + translation.text, lines
