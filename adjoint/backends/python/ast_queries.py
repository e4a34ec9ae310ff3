"""Questions about the syntax tree of generated code."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Any


def mentions(node: ast.AST) -> list[ast.Name]:
    """Every name in it. This is several times quicker than `ast.walk`, and much of compiling."""
    found: list[ast.Name] = []
    work: list[Any] = [node]
    for part in work:
        if type(part) is ast.Name:
            found.append(part)
        elif type(part) is list:
            work += part
        elif isinstance(part, ast.AST) and type(part) is not ast.Constant:
            work += [getattr(part, field, None) for field in part._fields]
    return found


def statements_in(stmts: list[ast.stmt]) -> Iterator[Any]:
    for stmt in stmts:
        yield stmt
        for block in blocks_in(stmt):
            yield from statements_in(block)


def assigned(stmt: ast.stmt) -> list[str]:
    targets = getattr(stmt.targets[0], "elts", stmt.targets) if isinstance(stmt, ast.Assign) else []
    return [target.id for target in targets if isinstance(target, ast.Name)]


def blocks_in(stmt: Any) -> list[list[ast.stmt]]:
    if isinstance(stmt, ast.If):
        return [stmt.body, stmt.orelse]
    return [stmt.body] if hasattr(stmt, "body") else []
