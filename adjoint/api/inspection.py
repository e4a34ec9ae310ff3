"""`source`: the generated module, as text."""

from __future__ import annotations

import inspect
import textwrap
import types
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from adjoint.api.derivative import Derivative
from adjoint.api.products import Pullback
from adjoint.backends.python.printer import comment_text
from adjoint.diagnostics import display
from adjoint.diagnostics.tracebacks import in_users_terms
from adjoint.driver import arguments
from adjoint.driver.compiler import Settings, Version, compile_call
from adjoint.dynamic.compiling import general
from adjoint.errors import LINE_MAP, AdjointError, Listing, NotStatic, Position, Refusal, UsageError
from adjoint.frontend.callees import Request, name_of, underlying
from adjoint.frontend.lower import lower
from adjoint.frontend.scopes import GENERATOR
from adjoint.frontend.source import NoSource
from adjoint.specialize.guessing.arguments import assume_arguments

GENERAL = (
    "This is the general translation: each call is resolved when it is reached, and returns its pullback."
)


class Source(str):
    """Python source, which a notebook shows highlighted."""

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        return display.code(self)


@dataclass
class Subject:
    """One version of a derivative, to be looked at."""

    derivative: Any
    version: Version | None
    example: tuple[tuple[Any, ...], dict[str, Any]] | None = None
    is_assumed: bool = False

    @property
    def function(self) -> Any:
        return self.derivative.function

    @property
    def specialised(self) -> Version | None:
        return self.version if self.version is not None and self.version.reason is None else None

    @property
    def title(self) -> str:
        f, names = self.derivative, []
        while isinstance(f, (Derivative, Pullback)):
            names.append(f.operator.__name__ if isinstance(f, Derivative) else "pullback")
            f = f.function
        return " of ".join([*names, name_of(f)])

    @property
    def is_forward(self) -> bool:
        """Whether f itself runs in forward mode, as it does not for a Hessian."""
        return getattr(self.derivative, "mode", None) == "jvp" and self.derivative.subject is self.function

    def listing(self) -> list[Listing]:
        """f's own definition, if it has one."""
        function = underlying(self.function)
        try:
            return [x] if (x := lower(function.__code__, function.__globals__).where.listing) else []
        except (AttributeError, NoSource):
            return []

    def __repr__(self) -> str:
        return text_of(self.function, self.version, self.is_forward)

    def _repr_html_(self) -> str:
        text, lines = _generated(self.function, self.version, self.is_forward)
        positions = [*lines.values(), *(self.specialised.roles if self.specialised else ())]
        return display.side_by_side(self.title, display.listings(self.listing(), positions), text, lines)


def subject_of(df: Any, args: tuple[Any, ...], kwargs: dict[str, Any], asker: str) -> Subject:
    if isinstance(df, types.MethodType) and isinstance(df.__func__, Derivative):
        df, args = df.__func__, (df.__self__, *args) if args or kwargs else ()
    if not isinstance(df, (Derivative, Pullback)):
        raise UsageError(f"{asker} takes a derivative, such as `grad(f)`, not {arguments.summary(df)}")
    if isinstance(df, Derivative) and (args or kwargs):
        arguments.check_call(df, args, kwargs)
        return Subject(df, df.prepare(args, kwargs)[0], (args, kwargs))
    if isinstance(df, Pullback) or df.latest is not None:
        return Subject(df, df.latest)
    version = assumed_version(df.subject, getattr(df, "selection", None), df.request, df.settings)
    return Subject(df, version, is_assumed=True)


@in_users_terms
def source(df: Any, /, *example_args: Any, **example_kwargs: Any) -> Source:
    """The module that is generated for a derivative. Nothing is run.

    With example arguments, it is the version for their types. Without, it is the version that was used last,
    or else one that holds for any sizes.
    """
    subject = subject_of(df, example_args, example_kwargs, "source")
    return text_of(subject.function, subject.version, subject.is_forward)


def html_of(df: Any) -> str | None:
    """With None, a notebook shows the plain `repr`."""
    try:
        return subject_of(df, (), {}, "display")._repr_html_()
    except AdjointError:
        return None


def assumed_version(
    f: Any, selection: arguments.Selection | None, request_for: Any, settings: Settings
) -> Version | None:
    if not settings.analyses or not isinstance(underlying(f), types.FunctionType):
        return None
    try:
        args, kwargs, notes = assume_arguments(f, selection.chosen if selection else ())
        request: Request = request_for(len(args), tuple(kwargs))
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
    line = f" (line {where.line})" if where else ""
    return f"{GENERAL} It was not specialised because {version.reason.reason}{line}."


def text_of(f: Any, version: Version | None, is_forward: bool) -> Source:
    return Source(_generated(f, version, is_forward)[0])


def _lines_of(generated: Any) -> Mapping[int, Position]:
    return getattr(inspect.unwrap(generated), "__globals__", {}).get(LINE_MAP, {})


def _generated(f: Any, version: Version | None, is_forward: bool) -> tuple[str, Mapping[int, Position]]:
    """The text, and the user's line for each of its lines that has one."""
    if version is not None and version.reason is None:
        return version.text, _lines_of(version.primal)
    function = underlying(f)
    try:
        if not isinstance(function, types.FunctionType):
            raise NoSource(
                "it is not written in Python", "give example arguments, or call it in a function of yours."
            )
        translation = general(function, is_forward or bool(function.__code__.co_flags & GENERATOR))
    except NoSource as reason:
        cause = f"`{name_of(f)}` cannot be shown: {reason}"
        raise Refusal(cause, reason.way_out, [arguments.position_of(f)]) from None
    note = [f"{comment_text(line)}\n" for line in textwrap.wrap(why_general(version), 100)]
    lines = {line + len(note): where for line, where in _lines_of(translation.primal).items()}
    return "".join(note) + translation.text, lines
