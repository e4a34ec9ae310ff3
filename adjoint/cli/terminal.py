"""Output: in colour on a terminal, plain in a pipe, and quiet when the reader has gone."""

from __future__ import annotations

import contextlib
import io
import os
import sys
from collections.abc import Iterator
from typing import TextIO

RED, RESET = "\x1b[1;31m", "\x1b[0m"


def has_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def highlighted(source: str) -> str:
    try:
        from pygments import formatters, highlight, lexers
    except ImportError:
        return source
    return highlight(source, lexers.PythonLexer(), formatters.TerminalFormatter())


def show(text: str, is_python: bool) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        is_saved = is_python and not sys.stdout.isatty()  # Python reads source as UTF-8 in any locale
        sys.stdout.reconfigure(encoding="utf-8" if is_saved else None, errors="backslashreplace")
    try:
        sys.stdout.write(highlighted(text) if is_python and has_colour(sys.stdout) else text)
        sys.stdout.flush()
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def complain(message: object) -> None:
    print(f"{RED}adjoint:{RESET}" if has_colour(sys.stderr) else "adjoint:", message, file=sys.stderr)


@contextlib.contextmanager
def output_diverted() -> Iterator[None]:
    """What the user's code prints goes to standard error, even from C or from a child process."""
    sys.stdout.flush()
    saved, stream = os.dup(1), sys.stdout
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        stream.flush()
        os.dup2(saved, 1)
        os.close(saved)
