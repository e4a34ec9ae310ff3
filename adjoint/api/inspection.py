"""`source`: the generated module, as text."""

from __future__ import annotations

import html
import textwrap
import types
from typing import Any

from adjoint.api import arguments
from adjoint.api.gradients import Gradient
from adjoint.api.products import Pullback
from adjoint.backends.printer import comment_text
from adjoint.compiler import Settings, Version, compile_call, general
from adjoint.errors import Refusal, UsageError
from adjoint.frontend.callees import Request, name_of, underlying
from adjoint.frontend.scopes import GENERATOR
from adjoint.frontend.source import NO_SOURCE, NoSource
from adjoint.specialize.assumptions import assume_arguments


class Source(str):
    """Python source, which a notebook shows highlighted."""

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        try:
            from pygments import formatters, highlight, lexers
        except ImportError:
            return f"<pre>{html.escape(self)}</pre>"
        return highlight(str(self), lexers.PythonLexer(), formatters.HtmlFormatter(noclasses=True))


def source(df: Any, /, *example_args: Any, **example_kwargs: Any) -> Source:
    """The module that is generated for a derivative. Nothing is run.

    With example arguments, it is the version for their kinds. Without, it is the version that was used last,
    or else one that holds for any shapes.
    """
    if isinstance(df, types.MethodType) and isinstance(df.__func__, Gradient):
        df, example_args = df.__func__, (df.__self__, *example_args) if example_args else ()
    if not isinstance(df, (Gradient, Pullback)):
        raise UsageError(f"source takes a derivative, such as `grad(f)`, not {arguments.summary(df)}")
    if isinstance(df, Pullback):
        return text_of(df.function, df.latest, is_forward=False)
    if example_args or example_kwargs:
        return text_of(df.function, df.prepare(example_args, example_kwargs)[0], is_forward=False)
    if df.latest is not None:
        return text_of(df.function, df.latest, is_forward=False)
    return text_of(df.function, assumed_version(df.function, df.selection, df.request, df.settings), False)


def assumed_version(
    f: Any, selection: arguments.Selection, request_for: Any, settings: Settings
) -> Version | None:
    if not settings.analyses or not isinstance(underlying(f), types.FunctionType):
        return None
    try:
        args, kwargs, notes = assume_arguments(f, selection.chosen)
        request: Request = request_for(len(args), tuple(kwargs))
    except (NoSource, UsageError):
        return None
    return compile_call(f, args, kwargs, request, settings, notes=notes)


def text_of(f: Any, version: Version | None, is_forward: bool) -> Source:
    if version is not None and version.reason is None:
        return Source(version.text)
    function = underlying(f)
    try:
        if not isinstance(function, types.FunctionType):
            raise NoSource(NO_SOURCE)
        text = general(function, is_forward or bool(function.__code__.co_flags & GENERATOR)).text
    except NoSource as reason:
        way_out = "define it in a file or a notebook cell, and import it again after editing it."
        raise Refusal(
            f"`{name_of(f)}` cannot be shown: {reason}", way_out, [arguments.position_of(f)]
        ) from None
    note = (
        "This is the general translation: each call is resolved when it is reached, and returns its pullback."
    )
    if version is not None and version.reason is not None:
        where = version.reason.where
        note += f" It was not specialised because {version.reason.reason}{f' (line {where.line})' if where else ''}."
    return Source("".join(f"{comment_text(line)}\n" for line in textwrap.wrap(note, 100)) + text)
