"""Runs a generated module, so that tracebacks, debuggers and `inspect` can see its text."""

from __future__ import annotations

import itertools
import linecache
from typing import Any

from adjoint.backends.module import Module
from adjoint.errors import LINE_MAP

_serial = itertools.count(1)


def load(module: Module, name: str) -> dict[str, Any]:
    filename = f"<adjoint {name} {next(_serial)}>"
    linecache.cache[filename] = (len(module.text), None, module.text.splitlines(True), filename)
    namespace = {**module.bindings, "__name__": "adjoint.generated", LINE_MAP: module.lines}
    exec(
        compile("\n" * module.header.count("\n") + module.body, filename, "exec", dont_inherit=True),
        namespace,
    )
    return namespace
