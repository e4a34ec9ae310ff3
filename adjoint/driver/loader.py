"""Runs a generated module, so that tracebacks, debuggers and `inspect` can see its text."""

from __future__ import annotations

import ast
import functools
import itertools
import linecache
from types import CodeType
from typing import Any

from adjoint.backends.python.assertions import add_assertions
from adjoint.backends.python.counters import add_counters, find_marks, has_counters
from adjoint.backends.python.module import Module, operations_in
from adjoint.errors import LINE_MAP, Position

_serial = itertools.count(1)


class LineMap(dict[int, Position]):
    """From the lines of a generated module to the user's."""

    def __init__(self, module: Module) -> None:
        super().__init__(module.lines)
        self.text, self.origins, self.is_general = module.text, module.origins, module.is_general
        self.pullbacks = module.pullbacks
        self._known: dict[tuple[int, int, int], Position | None] = {}

    @functools.cached_property
    def _by_extent(self) -> dict[tuple[int | None, ...], Position | None]:
        """Only a parse gives columns, since long lines are broken after printing. It waits until one is asked for.

        An extent has no first line, since Python moves that for a method call.
        """
        nodes = list(operations_in(ast.parse(self.text).body))
        extents = [(node.end_lineno, node.col_offset, node.end_col_offset) for node in nodes]
        return dict(zip(extents, self.origins)) if len(extents) == len(self.origins) else {}

    def at(self, code: CodeType, offset: int, line: int) -> Position | None:
        """What the instruction at this offset stands for. It has a span only if that is exact."""
        key = code.co_firstlineno, offset, line
        if key not in self._known:
            extent = next(itertools.islice(code.co_positions(), offset // 2, None))[1:]
            where = self.get(line)
            self._known[key] = self._by_extent.get(extent) or (where and where.whole_line())
        return self._known[key]


def register(text: str, name: str) -> str:
    """Gives text a file name under which `linecache` finds it."""
    filename = f"<adjoint {name} {next(_serial)}>"
    linecache.cache[filename] = (len(text), None, text.splitlines(True), filename)
    return filename


def load(module: Module, name: str) -> dict[str, Any]:
    filename = register(module.text, name)
    namespace = {**module.bindings, "__name__": "adjoint.generated", LINE_MAP: LineMap(module)}
    text = "\n" * module.header.count("\n") + module.body + module.appendix_text
    code: str | ast.Module = text
    if module.is_checked or has_counters(module.functions):
        code = ast.parse(text)
        marks = find_marks(code, module.functions) if has_counters(module.functions) else []
        namespace |= add_assertions(code, module.functions) if module.is_checked else {}
        namespace |= add_counters(marks)
    exec(compile(code, filename, "exec", dont_inherit=True), namespace)
    return namespace
