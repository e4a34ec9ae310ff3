"""Where the text of a function may be found. These are only candidates: `source` checks each against the code."""

from __future__ import annotations

import ast
import importlib.util
import itertools
import linecache
import os
import re
import stat
import sys
import textwrap
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

PROMPTS = ("<stdin>", "<console>")
CLAUSES = ("else", "elif", "except", "finally", "#")
LONGEST_SCRIPT = 1 << 24
LONGEST_ENTRY = 500
MOST_REPAIRS = 200
RECEIVED: dict[str, set[str]] = {}
"""The texts of files that came with pickled functions, by name."""
PICKLED = "<dynamic-code>"
"""The file name that newer versions of cloudpickle give to all code."""


def recorded(code: CodeType, module_globals: dict[str, Any]) -> Iterator[str]:
    """What Python itself has for the code: a file, a member of a zip, a notebook cell or a doctest."""
    name = code.co_filename
    if name.startswith("<frozen "):
        name = module_globals.get("__file__") or name
    yield "".join(linecache.getlines(name, module_globals))
    linecache.checkcache(name)
    yield "".join(linecache.getlines(name, module_globals))


def recovered(code: CodeType, module_globals: dict[str, Any]) -> Iterator[str]:
    """Texts that Python does not tie to the code."""
    name = code.co_filename
    yield from list(RECEIVED.get(name, ()))
    made = module_globals.get(code.co_name)  # `exec` leaves it there, and its maker may leave its text on it
    if type(made) is FunctionType and isinstance(text := vars(made).get("__source__"), str):
        yield text
    if lines_of := getattr(linecache, "_getlines_from_code", None):  # the prompt, from Python 3.13
        yield "".join(lines_of(code))
    if name == "<string>":
        yield from _commands()
        yield from _under_magics()
    elif name.startswith(("<timed ", "<magic-")):
        yield from _under_magics()
    elif name in PROMPTS:
        yield (script := _standard_input())
        yield from _entries(code, _history())
        yield from _entries(code, script.split("\n"))  # `python -i < script`
    elif (name == PICKLED or not name.startswith("<")) and isinstance(
        moved := module_globals.get("__file__"), str
    ):
        yield "".join(linecache.getlines(moved, module_globals))


def _commands() -> Iterator[str]:
    """The argument of `python -c`, which may be joined to the option."""
    for option, following in itertools.pairwise([*sys.orig_argv[1:], ""]):
        if option.startswith("-") and not option.startswith("--") and "c" in option:
            command = (option.partition("c")[2] or following).replace("\r\n", "\n")
            yield from (command, textwrap.dedent(command))  # Python 3.14 dedents it


def _under_magics() -> Iterator[str]:
    """What IPython has run for `%%time`, `%time` and the like, newest first."""
    shell: Any = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    for cell in reversed(shell.history_manager.input_hist_raw if shell else []):
        if cell.lstrip().startswith("%%"):
            yield shell.transform_cell(cell.lstrip().partition("\n")[2])
        yield from re.findall(r"(?m)(?:^|=)\s*%\w+ +(?:-\w+ +(?:\d+ +)?)*(.+)", cell)


def _standard_input() -> str:
    """All of it, if it is a file. A pipe or a terminal is never touched."""
    try:
        status = os.fstat(0)
        if not stat.S_ISREG(status.st_mode) or status.st_size > LONGEST_SCRIPT:
            return ""
        position = os.lseek(0, 0, os.SEEK_CUR)
        try:
            os.lseek(0, 0, os.SEEK_SET)
            return importlib.util.decode_source(os.read(0, status.st_size))
        finally:
            os.lseek(0, position, os.SEEK_SET)
    except (OSError, SyntaxError, ValueError):
        return ""


def _history() -> list[str]:
    readline = sys.modules.get("readline")
    if readline is None:
        return []
    items = (readline.get_history_item(k + 1) for k in range(readline.get_current_history_length()))
    return [line for item in items for line in (item or "").split("\n")]


def _entries(code: CodeType, lines: list[str]) -> Iterator[str]:
    """The statements typed at the prompt that may hold the code, newest first. Each counts its lines from 1."""
    word = {"<lambda>": "lambda", "<genexpr>": "for"}.get(code.co_name, code.co_name)
    last = max(filter(None, (end for _, end, _, _ in code.co_positions())), default=0)
    for start in reversed(range(len(lines))):
        if lines[start][:1].strip() and any(word in line for line in lines[start : start + last + 1]):
            if (entry := _entry_at(lines, start)) and any(word in line for line in entry):
                yield from map("\n".join, itertools.islice(_repairs(entry, last), MOST_REPAIRS))


def _entry_at(lines: list[str], start: int) -> list[str]:
    for end in range(start + 1, min(len(lines), start + LONGEST_ENTRY) + 1):
        if end == len(lines) or (lines[end][:1].strip() and not lines[end].startswith(CLAUSES)):
            try:
                ast.parse("\n".join(lines[start:end]))
                return lines[start:end]
            except SyntaxError as error:
                if (error.lineno or 0) < end - start and not _is_unfinished(error):
                    break
            except ValueError:
                break
    return []


def _is_unfinished(error: SyntaxError) -> bool:
    return "never closed" in error.msg or "unterminated" in error.msg


def _repairs(entry: list[str], last: int) -> Iterator[list[str]]:
    """The history drops empty lines, and a line that repeats the one before it. This guesses them back."""
    yield entry
    for count in range(1, 4):
        for places in itertools.combinations_with_replacement(range(len(entry)), count):
            if len(entry) + count > last + 2:  # a closing bracket or two may follow the last instruction
                return
            for is_empty in (False, True):
                yield [
                    line
                    for k, kept in enumerate(entry)
                    for line in [kept, *["" if is_empty else kept] * places.count(k)]
                ]
