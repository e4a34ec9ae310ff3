"""Joins the statements that a person would have written as one."""

from __future__ import annotations

import ast
from typing import Any

from adjoint.backends.python.printer import Comment

OPPOSITES: dict[type, Any] = {ast.In: ast.NotIn, ast.Is: ast.IsNot, ast.Eq: ast.NotEq, ast.NotEq: ast.Eq}
MOST_TARGETS = 10
MOST_NODES = 16
"""In a conditional expression, beyond which the statement is easier to read."""


def _target(stmt: ast.stmt | None) -> str | None:
    return getattr(stmt.targets[-1], "id", None) if isinstance(stmt, ast.Assign) else None


def _is_name(node: ast.AST | None, name: str | None) -> bool:
    return isinstance(node, ast.Name) and node.id == name


def polish(stmts: list[Any]) -> None:
    out: list[Any] = []
    for stmt in stmts:
        for block in ("body", "orelse"):
            polish(getattr(stmt, block, []))
        if isinstance(stmt, ast.If):
            stmt.test = _without_not(stmt.test)
            stmt = _as_expression(stmt) or stmt
        last = out[-1] if out else None
        name = _target(last)
        if last and name and isinstance(stmt, ast.Raise) and _is_name(stmt.exc, name) and not stmt.cause:
            if len(last.targets) == 1:
                stmt.exc = out.pop().value
        elif last and name and _target(stmt) and _same_literal(last.value, stmt.value):
            if len(last.targets) < MOST_TARGETS:
                last.targets += stmt.targets
                continue
        out.append(stmt)
    stmts[:] = out


def _without_not(test: ast.expr) -> ast.expr:
    """An ordering has no opposite, because of NaN."""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        inner = test.operand
        if isinstance(inner, ast.Compare) and (opposite := OPPOSITES.get(type(inner.ops[0]))):
            return ast.Compare(inner.left, [opposite()], inner.comparators)
    return test


def _same_literal(a: ast.expr, b: ast.expr) -> bool:
    return isinstance(a, ast.Constant) and isinstance(b, ast.Constant) and repr(a.value) == repr(b.value)


def _as_expression(branch: ast.If) -> ast.stmt | None:
    arms: list[Any] = [*branch.body, *branch.orelse]
    if len(branch.body) != 1 or len(arms) != 2 or any(isinstance(arm, Comment) for arm in arms):
        return None
    if not _target(arms[0]) or _target(arms[0]) != _target(arms[1]) or any(len(a.targets) > 1 for a in arms):
        return None
    test, then, orelse = branch.test, arms[0].value, arms[1].value
    nodes = [n for part in (test, then, orelse) for n in ast.walk(part) if isinstance(n, ast.expr)]
    if len(nodes) > MOST_NODES or any(isinstance(node, ast.IfExp) for node in nodes):
        return None
    if _is_name(then, getattr(test, "id", None)):
        arms[0].value = ast.BoolOp(ast.Or(), [test, orelse])
    elif _is_name(orelse, getattr(test, "id", None)):
        arms[0].value = ast.BoolOp(ast.And(), [test, then])
    else:
        arms[0].value = ast.IfExp(test, then, orelse)
    return arms[0]
