"""Finds a kernel's syntax tree, and what translating it needs to know in advance."""

from __future__ import annotations

import ast
import itertools
import linecache
from collections import Counter
from collections.abc import Iterable, Sequence
from types import FunctionType


def tree_of(function: FunctionType) -> ast.FunctionDef | None:
    """None if `linecache` does not have its text."""
    code = function.__code__
    lines = linecache.getlines(code.co_filename)[code.co_firstlineno - 1 :]
    text = "".join([*lines[:1], *itertools.takewhile(lambda line: line[0].isspace(), lines[1:])])
    if not text.startswith(f"def {code.co_name}("):
        return None
    (tree,) = ast.parse(text).body
    assert isinstance(tree, ast.FunctionDef)
    return tree


def names_in(nodes: Iterable[ast.AST]) -> list[ast.Name]:
    return [inner for node in nodes for inner in ast.walk(node) if type(inner) is ast.Name]


def length(stmt: ast.stmt) -> int:
    return (stmt.end_lineno or stmt.lineno) - stmt.lineno + 1


def is_reduction(body: Sequence[ast.stmt]) -> bool:
    """Whether an innermost loop keeps a running total. Unless it is unrolled, each step waits for the last."""
    return not any(isinstance(stmt, ast.For) for stmt in body) and any(
        name.id.startswith("running_") for name in names_in(body)
    )


class Variables:
    """How the variables of some statements are used."""

    def __init__(self, params: Sequence[str], stmts: Sequence[ast.stmt]) -> None:
        self.mentions = Counter(params)
        self.changing: set[str] = set()
        """They need memory: each is set twice, or read outside the block that sets it."""
        self._visible, self._seen = set(params), set(params)
        self._block(stmts)

    def is_formula(self, node: ast.AST) -> bool:
        """Whether an assignment has only sums and products, and no variable that changes."""
        if isinstance(node, ast.Name):
            return node.id not in self.changing
        allowed = ast.Assign, ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Constant
        return isinstance(node, allowed) and all(map(self.is_formula, ast.iter_child_nodes(node)))

    def _block(self, stmts: Sequence[ast.stmt], first: Sequence[ast.expr] = ()) -> None:
        own = self._note(first)
        for stmt in stmts:
            if isinstance(stmt, ast.For):
                self._note([stmt.iter])
                self._block(stmt.body, [stmt.target])
            elif isinstance(stmt, (ast.If, ast.While)):
                self._note([stmt.test])
                self._block(stmt.body)
                self._block(stmt.orelse)
            else:
                own += self._note([stmt])
        self._visible.difference_update(own)

    def _note(self, nodes: Sequence[ast.AST]) -> list[str]:
        """The variables that they are the first to set."""
        names, new = names_in(nodes), []
        self.mentions.update(name.id for name in names)
        for name in sorted(names, key=lambda name: type(name.ctx) is ast.Store):
            if type(name.ctx) is ast.Store and name.id not in self._seen:
                new.append(name.id)
            elif type(name.ctx) is ast.Store or name.id not in self._visible:
                self.changing.add(name.id)
            self._seen.add(name.id)
        self._visible.update(new)
        return new
