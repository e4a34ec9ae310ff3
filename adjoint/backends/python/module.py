"""Puts functions together as the text of one module."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

from adjoint.backends.python.assertions import MarkingEmitter
from adjoint.backends.python.emit import Emitter
from adjoint.backends.python.polish import polish
from adjoint.backends.python.printer import comment_text, to_source
from adjoint.backends.python.symbols import Symbols
from adjoint.errors import Position, is_strict
from adjoint.ir import ops
from adjoint.ir.nodes import Function, Op, definitions, walk

Spell: TypeAlias = Callable[[object], str]
"""How a module spells a value from outside it."""


class Appendix(Protocol):
    """What another back end defines after the functions."""

    @property
    def names(self) -> Sequence[str]:
        """The globals that it adds."""

    def definitions(self, spell: Spell, path_of: Callable[[str], str]) -> list[str]:
        """Its top-level statements. `path_of` gives the name by which they mention a file of the user's."""


@dataclass
class Module:
    header: str
    """Comments and imports. The loader binds those names itself, to the very objects that were compiled."""
    body: str
    """The functions."""
    bindings: dict[str, Any]
    lines: dict[int, Position]
    origins: Sequence[Position | None] = ()
    """What each of the `operations_in` the text stands for. One line may fold several of the user's."""
    is_general: bool = False
    functions: Sequence[ast.FunctionDef] = ()
    """The trees that `body` was printed from."""
    is_checked: bool = False
    """Whether those are marked, so as to be run with assertions."""
    notes: Sequence[str] = ()
    """What the header's comments say of the code."""
    pullbacks: frozenset[str] = frozenset()
    """The names of the functions that are pullbacks."""
    appendix: Appendix | None = None
    appendix_text: str = ""

    @property
    def text(self) -> str:
        return self.header + self.body + self.appendix_text


def operations_in(trees: Sequence[ast.AST]) -> Iterator[ast.expr]:
    work = list(trees)
    while work:
        if isinstance(node := work.pop(), (ast.Call, ast.BinOp, ast.Subscript)):
            yield node
        if type(node) is not ast.Name:
            work += ast.iter_child_nodes(node)


def _hints(function: Function) -> Iterator[str]:
    yield from filter(None, (var.name for var in (*function.params, *definitions(function.body))))
    for stmt in walk(function.body):
        if isinstance(stmt, Op) and stmt.fn in ops.SLOT_OPS:
            yield stmt.args[0].value.name  # type: ignore[union-attr]


def print_module(
    functions: list[Function],
    notes: Sequence[str] = (),
    appendix: Callable[[Symbols], Appendix] | None = None,
) -> Module:
    symbols = Symbols(name for function in functions for name in _hints(function))
    for function in functions:
        function.name = symbols.unique(function.name)
    trees: list[ast.FunctionDef] = []
    is_general = functions[0].nests_calls
    is_checked = is_strict() and not is_general
    for function in functions:
        tree = (MarkingEmitter if is_checked else Emitter)(function, symbols).define()
        if not function.nests_calls:
            polish(tree.body)
        tree.decorator_list = [symbols.refer(function.decorator)] if function.decorator else []
        trees.append(tree)
    kernels = appendix(symbols) if appendix else None
    parts = kernels.definitions(lambda value: ast.unparse(symbols.refer(value)), str) if kernels else []
    header = "\n".join([*map(comment_text, notes), *symbols.header()])
    body, lines = to_source([*trees], header.count("\n") + 1)
    origins = [getattr(node, "origin", None) for node in operations_in(trees)]
    pullbacks = frozenset(f.name for f in functions if f.is_pullback)
    after = "".join(f"\n\n{part}\n" for part in parts)
    return Module(
        header,
        body,
        symbols.bindings,
        lines,
        origins,
        is_general,
        trees,
        is_checked,
        notes,
        pullbacks,
        kernels,
        after,
    )
