"""Puts functions together as the text of one module."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from adjoint.backends.emit import Emitter
from adjoint.backends.printer import comment_text, to_source
from adjoint.backends.symbols import Symbols
from adjoint.errors import Position
from adjoint.ir import ops
from adjoint.ir.nodes import Function, Op, definitions, walk


@dataclass
class Module:
    header: str
    """Comments and imports. The loader binds those names itself, to the very objects that were compiled."""
    body: str
    bindings: dict[str, Any]
    lines: dict[int, Position]
    calls: Sequence[Position | None] = ()
    """In the general translation, what each of `calls_in` the text stands for."""

    @property
    def text(self) -> str:
        return self.header + self.body


def calls_in(trees: Sequence[ast.AST]) -> Iterator[ast.Call]:
    work = list(trees)
    while work:
        if isinstance(node := work.pop(), ast.Call):
            yield node
        work += ast.iter_child_nodes(node)


def _hints(function: Function) -> Iterator[str]:
    yield from filter(None, (var.name for var in (*function.params, *definitions(function.body))))
    for stmt in walk(function.body):
        if isinstance(stmt, Op) and stmt.fn in ops.SLOT_OPS:
            yield stmt.args[0].value.name  # type: ignore[union-attr]


def print_module(functions: list[Function], notes: Sequence[str] = ()) -> Module:
    symbols = Symbols(name for function in functions for name in _hints(function))
    for function in functions:
        function.name = symbols.unique(function.name)
    trees: list[ast.stmt] = []
    for function in functions:
        tree = Emitter(function, symbols).define()
        tree.decorator_list = [symbols.refer(function.decorator)] if function.decorator else []
        trees.append(tree)
    header = "\n".join([*map(comment_text, notes), *symbols.header()])
    body, lines = to_source(trees, header.count("\n") + 1)
    calls = [getattr(node, "origin", None) for node in calls_in(trees if functions[0].nests_calls else ())]
    return Module(header, body, symbols.bindings, lines, calls)
