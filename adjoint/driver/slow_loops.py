"""Warns, once, of a loop that runs in Python where native code was wanted, and of a fault in the compiler."""

from __future__ import annotations

import dis
import functools
import warnings
from collections.abc import Callable, Sequence
from types import CodeType
from typing import Any

from adjoint.analysis.profile import Unprofiled
from adjoint.errors import NotStatic, Position, SlowLoopWarning
from adjoint.frontend.callees import is_installed, is_ours
from adjoint.ir.nodes import Remark

NO_NUMBA = "Numba cannot be imported"
_reported: set[CodeType] = set()
_faults: set[str] = set()


def warn(file: str, line: int, reason: str) -> None:
    warnings.warn_explicit(f"The loop at line {line} stays in Python: {reason}.", SlowLoopWarning, file, line)


def warning_first(function: Callable[..., Any], slow: Sequence[Remark]) -> Callable[..., Any]:
    """The same function, whose first call names the first of these loops."""
    pending = [remark for remark in slow if remark.where][:1]
    others = sorted({remark.where.line for remark in slow if remark.where})[1:]
    also = f". So {'does that at line' if len(others) == 1 else 'do those at lines'} {str(others)[1:-1]}"

    @functools.wraps(function)
    def run(*args: object) -> object:
        for remark in pending[:]:
            pending.clear()
            assert remark.where is not None
            warn(remark.where.file, remark.where.line, remark.text + also * bool(others))
        return function(*args)

    return run if pending else function


def warn_of_fault(name: str, cause: str) -> None:
    if cause not in _faults:
        _faults.add(cause)
        text = f"adjoint could not compile `{name}`, by a fault of its own: {cause}."
        warnings.warn(f"{text} The derivative is right, but slower.", RuntimeWarning, stacklevel=1)


def suggest_numba(name: str, where: Position | None, seconds: float, error: Exception) -> None:
    """Once in a process."""
    if NO_NUMBA not in _faults:
        _faults.add(NO_NUMBA)
        is_missing = isinstance(error, ImportError) and error.name in ("numba", None)
        cure = "Run `pip install numba`" if is_missing else f"It cannot be imported ({error}). Repair it"
        text = (
            f"Numba would save up to about {seconds:.0f} s of the work that `{name}` has been given so far."
        )
        text += f' {cure}, or pass backend="numpy" to do without.'
        warnings.warn_explicit(
            text, SlowLoopWarning, where.file if where else name, where.line if where else 0
        )


def warn_of_general(code: object, reason: NotStatic) -> None:
    """For a function that gets the general translation. Each function that it calls is judged on its own."""
    if not isinstance(code, CodeType) or code in _reported or is_ours(code) or is_installed(code.co_filename):
        return
    steps = list(dis.get_instructions(code))
    jumps = {place for s in steps if "JUMP_BACKWARD" in s.opname for place in (s.offset, s.argval)}
    lines = [s.positions.lineno for s in steps if s.offset in jumps and s.positions and s.positions.lineno]
    if lines:
        _reported.add(code)
        cause = reason.reason + (f" (line {reason.where.line})" if reason.where else "")
        text = f"`{code.co_name}` is not specialised, because {cause}"
        warn(
            code.co_filename,
            min(lines),
            text + ". The next call tries again" * isinstance(reason, Unprofiled),
        )
