"""Tracebacks in the user's terms: their lines in, and adjoint's own frames out."""

from __future__ import annotations

import ast
import functools
import re
import sys
from collections.abc import Callable, Iterator
from types import FrameType, TracebackType
from typing import Any, TypeVar

from adjoint.errors import LINE_MAP, PACKAGE_FOLDER, AdjointError, Position, is_strict, pulled_chain
from adjoint.runtime.private_names import refuse_if_lost
from adjoint.runtime.quiet import ERROR_STATE

Function = TypeVar("Function", bound=Callable[..., Any])
STAND_IN = "__adjoint_stand_in__"


def in_users_terms(function: Function) -> Function:
    """For what users call. Code on a fast path has the same `try` written out."""

    @functools.wraps(function)
    def call(*args: object, **kwargs: object) -> Any:
        error_state = ERROR_STATE.get()
        try:
            return function(*args, **kwargs)
        except BaseException as error:
            clean_up(error, error_state)
            raise

    return call  # type: ignore[return-value]


def clean_up(error: BaseException, error_state: object) -> None:
    """Ctrl-C may come just as NumPy's warnings are switched off or on, so their state on entry is put back."""
    if isinstance(error, KeyboardInterrupt):
        ERROR_STATE.set(error_state)
    refuse_if_lost(error)
    rewrite(error)
    _let_go(error.__traceback__, sys._getframe())
    del error  # this frame outlives the call too


def _let_go(traceback: TracebackType | None, caller: FrameType) -> None:
    """A stand-in keeps the frames that made it, and they hold the error. That cycle would keep the tape alive."""
    for entry in _entries(traceback):
        makers = []
        frame = entry.tb_frame.f_back if STAND_IN in entry.tb_frame.f_globals else None
        while frame is not None and frame is not caller and frame.f_globals is globals():
            makers.append(frame)
            frame = frame.f_back
        for maker in makers if frame is caller else ():
            maker.clear()


def rewrite(error: BaseException) -> None:
    """Changes nothing but the traceback. A bare `raise` after it adds no frame."""
    entries = list(_entries(error.__traceback__))
    if isinstance(error, AdjointError):  # its message has the user's lines
        kept = [entry for entry in entries if not _is_machinery(entry) and not _is_generated(entry)]
    elif all(_is_machinery(x) and not pulled_chain(x.tb_frame) for x in entries) and not _is_bad_call(error):
        return  # it may be a fault of adjoint's own, and then these are the frames that matter
    else:
        kept = [shown for entry in entries for shown in _shown_for(entry)]
    traceback = None
    for entry in reversed(kept):
        traceback = TracebackType(traceback, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    BaseException.with_traceback(error, traceback)  # its class may forbid setting attributes


def _entries(traceback: TracebackType | None) -> Iterator[TracebackType]:
    while traceback is not None:
        yield traceback
        traceback = traceback.tb_next


def _is_machinery(entry: TracebackType) -> bool:
    frame = entry.tb_frame
    return (
        frame.f_code.co_filename.startswith(PACKAGE_FOLDER) or frame.f_globals.get("__name__") == "contextlib"
    )


def _is_bad_call(error: BaseException) -> bool:
    """Whether it is Python's complaint that arguments do not fit a signature."""
    return type(error) is TypeError and re.match(r"\S+\(\) (got|takes|missing) ", str(error)) is not None


def _is_generated(entry: TracebackType) -> bool:
    return entry.tb_frame.f_globals.get(LINE_MAP) is not None


def _shown_for(entry: TracebackType) -> list[TracebackType]:
    frame, following = entry.tb_frame, entry.tb_next
    if _is_machinery(entry):
        return ([entry] if is_strict() else []) + [
            _stand_in(step, frame, True) for step in pulled_chain(frame)
        ]
    if not _is_generated(entry) or (following is not None and STAND_IN in following.tb_frame.f_globals):
        return [entry]
    lines = frame.f_globals[LINE_MAP]
    where = lines.at(frame.f_code, entry.tb_lasti, entry.tb_lineno)
    chain = [step for step in where.chain() if not step.file.startswith(PACKAGE_FOLDER)] if where else []
    # The general translation's own lines are all alike, and would tell the reader nothing.
    own = [] if lines.is_general and not is_strict() else [entry]
    return own + [_stand_in(step, frame, frame.f_code.co_name in lines.pullbacks) for step in chain]


def _stand_in(where: Position, generated: FrameType, is_pullback: bool) -> TracebackType:
    """A frame at the user's line. It has the generated code's variables, for a post-mortem."""
    line = where.listing.lines[where.line - where.listing.first] if where.listing else where.text
    indent = len(line) - len(line.lstrip())
    start, end = (len(line[: indent + k].encode()) for k in where.span or (0, len(where.text)))
    tree = ast.parse(f"raise {STAND_IN}")
    for node in ast.walk(tree.body[0]):
        vars(node).update(lineno=where.line, end_lineno=where.line, col_offset=start, end_col_offset=end)
    name = f"pullback of {where.function}" if is_pullback else where.function
    code = compile(tree, where.file, "exec", dont_inherit=True).replace(co_name=name, co_qualname=name)
    scope = {**generated.f_globals, LINE_MAP: None, STAND_IN: LookupError}
    try:
        exec(code, scope, dict(generated.f_locals))
    except LookupError as raised:
        *_, entry = _entries(raised.__traceback__)
    return entry
