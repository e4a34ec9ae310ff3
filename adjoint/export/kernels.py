"""Exports native kernels. Each has a NumPy twin, which serves if Numba is missing or has changed too much."""

from __future__ import annotations

import ast
import os
import warnings
from typing import Any

from adjoint.export import text
from adjoint.export.linker import Linker

WARNING = 'f"{__name__} runs its loops in Python, since Numba cannot be used: {error!r}"'


def split(code: str) -> tuple[str, str]:
    """The NumPy functions; and what follows, where a `name = Kernel(native, ...)` comes after each kernel."""
    stmts = ast.parse(code).body
    first = next((k for k, stmt in enumerate(stmts) if isinstance(stmt, ast.Assign)), None)
    if first is None:
        return code, ""
    lines, end = code.split("\n"), stmts[first - 2].end_lineno
    return "\n".join(lines[:end]), "\n".join(lines[end:])


def section(code: str, bindings: dict[str, Any], linker: Linker) -> str:
    """Link everything else first: whatever this imports and defines may fail to exist."""
    from adjoint.backends.numba import jit, portable  # they import Numba

    caught, warn = linker.spell(Exception), linker.call(warnings.warn, WARNING, "stacklevel=2")
    imports, definitions = linker.imports, linker.definitions
    linker.imports, linker.definitions = set(imports), []
    linker.stand_ins[id(jit.compiled)] = portable.compiled
    code = linker.relinked(_without_unused(_without_folders(code)), bindings).strip("\n")
    linker.imports -= imports
    parts = [*linker.header(), *linker.definitions, code.replace("\n\n\n", "\n\n")]
    linker.imports, linker.definitions = imports, definitions
    return "\n".join(
        [
            "# Native code, and the helpers that it is written in. The functions above are right without it.",
            "try:",
            *text.indented(["\n\n".join(parts)]),
            f"except {caught} as error:",
            *text.indented([warn]),
        ]
    )


def _without_unused(code: str) -> str:
    """Linters object to a variable that nothing reads. Its expression stays, since that may pop or check."""
    edits = []
    for function in ast.parse(code).body:
        read = {x.id for x in ast.walk(function) if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Load)}
        for stmt in ast.walk(function):
            if (
                stmt is not function
                and isinstance(stmt, ast.Assign)
                and isinstance(target := stmt.targets[0], ast.Name)
            ):
                if target.id not in read:
                    start = text.span_of(target)[:2]
                    edits.append(((*start, start[0], start[1] + len(f"{target.id} = ".encode())), ""))
    return text.edited(code, edits)


def _without_folders(code: str) -> str:
    """A kernel knows the file of its loop, but an export must not depend on where that is checked out."""
    options: list[Any] = [
        x for x in ast.walk(ast.parse(code)) if isinstance(x, ast.keyword) and x.arg == "loop"
    ]
    files = [option.value.elts[0] for option in options]
    return text.edited(code, [(text.span_of(file), repr(os.path.basename(file.value))) for file in files])
