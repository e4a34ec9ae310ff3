"""Turns the loss of a name that adjoint leans on, in another version of a library, into a refusal.

Such a fault is told from the user's own errors by the instruction that has failed, which is adjoint's and spells the
name. So the code that reads a private name needs no guard of its own.
"""

from __future__ import annotations

import dis
import re
import sys
from types import ModuleType, TracebackType

from adjoint.errors import LINE_MAP, PACKAGE_FOLDER, Position, Refusal, current_chain
from adjoint.runtime.modules import defining_module

PRIVATE = re.compile(r"_[A-Za-z]\w*")
BAD_CALL = re.compile(r"(?:\S+\.)?(_[A-Za-z]\w*)\(\) (?:got|takes|missing) ")
UNDOCUMENTED = ("numba", "llvmlite")
"""Their internals have no underscore."""


def refuse_if_lost(error: BaseException | None) -> None:
    if not isinstance(error, (AttributeError, ImportError, TypeError)):
        return
    entries, entry = list[TracebackType](), error.__traceback__
    while entry is not None:
        entries.append(entry)
        entry = entry.tb_next
    ours = [x for x in entries if x.tb_frame.f_code.co_filename.startswith(PACKAGE_FOLDER)]
    if not ours or (lost := _lost(error, ours[-1])) is None:
        return
    name, library = lost
    version = getattr(sys.modules.get(library), "__version__", "")
    raise Refusal(
        f"adjoint relies on `{name}`, which has changed in {f'{library} {version}'.strip() or 'a library'}",
        f"install an older release of {library or 'it'}, or a newer one of adjoint. "
        "Or give this step a rule with `adjoint.custom_vjp`.",
        current_chain() + _chain_below(entries[1:]),
    ) from None


def uncatchable() -> type[Refusal]:
    """The class in the first handler of each `try`, which keeps the user's handlers from hiding a refusal."""
    refuse_if_lost(sys.exception())
    return Refusal


def _lost(error: Exception, entry: TracebackType) -> tuple[str, str] | None:
    """The name, and its library if that is known."""
    code = entry.tb_frame.f_code
    if isinstance(error, AttributeError):
        if (name := error.name or "") in code.co_names and _instruction(entry).argval == name:
            library = _library_of(error.obj)
            if library in UNDOCUMENTED or (library and PRIVATE.fullmatch(name)):
                return name, library
    elif isinstance(error, ImportError):
        library = (error.name or "").partition(".")[0]
        if library != "adjoint" and sys.modules.get(library) is not None:
            if (step := _instruction(entry)).opname.startswith("IMPORT_"):
                return step.argval, library
    elif entry.tb_next is None and (call := BAD_CALL.match(str(error))) and call[1] in code.co_names:
        return None if call[1] in entry.tb_frame.f_globals else (call[1], "")
    return None


def _instruction(entry: TracebackType) -> dis.Instruction:
    return [step for step in dis.get_instructions(entry.tb_frame.f_code) if step.offset <= entry.tb_lasti][-1]


def _library_of(x: object) -> str:
    """The first that has a version, among those of its classes. The user may have made a subclass."""
    cls = type(x)
    classes = x.__mro__ if issubclass(cls, type) else cls.__mro__  # type: ignore[attr-defined]
    modules = [vars(x).get("__name__", "")] if issubclass(cls, ModuleType) else map(defining_module, classes)
    names = (module.partition(".")[0] for module in modules)
    return next((n for n in names if n != "adjoint" and hasattr(sys.modules.get(n), "__version__")), "")


def _chain_below(entries: list[TracebackType]) -> list[Position]:
    """The user's lines in the frames that the error has left."""
    chain: list[Position] = []
    for entry in entries:
        lines = entry.tb_frame.f_globals.get(LINE_MAP)
        if lines and (where := lines.at(entry.tb_frame.f_code, entry.tb_lasti, entry.tb_lineno)):
            chain += [step for step in where.chain() if not step.file.startswith(PACKAGE_FOLDER)]
    return chain
